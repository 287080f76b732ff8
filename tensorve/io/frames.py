"""The encoder from a data frame to codes. Labels are matched once per distinct value, never once per cell."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorve.errors import EvidenceError, suggest
from tensorve.io.columns import column_names, describe_row, is_frame, read_column
from tensorve.model import Model
from tensorve.model.evidence import match_label, variable_position

__all__ = ["encode_frame", "is_frame", "match_columns"]

_MISSING_MARKS = ("", "*", "?", "NA")
_MISSING, _UNKNOWN = -1, -2


def encode_frame(
    model: Model, frame: Any, variables: str | Iterable[str] | None = None, *, first_row: int = 0
) -> np.ndarray:
    """The state codes in a pandas, Polars or Arrow frame, of shape (rows, len(variables)), with -1 for missing.

    A cell is a label, by the rules of `state_code`. Null, NaN and empty cells are missing, and so are `*`, `?` and
    `NA` unless the variable has that label. A variable with no column is missing throughout, and other columns are
    ignored. The type is the smallest signed integer that holds every variable's number of states.

    Args:
        variables: The variables to encode, in order; by default all of the model's.
        first_row: The number that messages give to the frame's first row, for a frame that is part of a longer table.
    """
    names = model.variables if variables is None else (variables,) if isinstance(variables, str) else tuple(variables)
    headers = column_names(frame)
    positions = match_columns(model, headers, names)
    dtype = np.min_scalar_type(-1 - max((len(model.states[name]) for name in names), default=1))
    by_variable = np.full((len(names), len(frame)), _MISSING, dtype)
    for name, codes in zip(names, by_variable, strict=True):
        if name not in positions:
            continue
        indices, values = read_column(frame, positions[name])
        # The last entry serves the index -1.
        lookup = np.array([*(_cell_code(model.codes[name], value) for value in values), _MISSING], dtype)
        _translate(lookup, indices, codes)
        if _UNKNOWN in lookup and _UNKNOWN in codes:
            row = int(codes.argmin())
            value = values[indices[row]]
            shown = repr(value) if isinstance(value, str) else str(value)
            raise EvidenceError(
                f"{describe_row(frame, row, first_row)}, column {headers[positions[name]]!r}: {shown} is not a state "
                f"of {name!r}. {suggest(value, model.states[name])} Leave a cell empty if its value is not known."
            )
    return np.ascontiguousarray(by_variable.T)


def match_columns(model: Model, headers: Sequence[Any], variables: Sequence[str]) -> dict[str, int]:
    """The position among `headers` of the column of each of `variables` that has one.

    A header names a variable exactly or, failing that, up to letter case and spaces.
    """
    wanted = {model.variables[variable_position(model, name)] for name in variables}
    # All of the model's variables compete, so that a column `a` is never taken for `A` in a model that has both.
    similar: dict[str, list[str]] = {}
    for name in model.variables:
        similar.setdefault(_fold(name), []).append(name)
    positions: dict[str, int] = {}
    for position, header in enumerate(headers):
        exact = match_label(model.index, header)
        candidates = similar.get(_fold(header), []) if exact is None else [model.variables[exact]]
        if wanted.isdisjoint(candidates):
            continue
        if len(candidates) > 1:
            raise EvidenceError(
                f"The column {header!r} could be {' or '.join(map(repr, candidates))}. Give it the exact name of one."
            )
        (name,) = candidates
        if positions.setdefault(name, position) != position:
            raise EvidenceError(
                f"The columns {headers[positions[name]]!r} and {header!r}, at positions {positions[name]} and "
                f"{position}, both match the variable {name!r}. Drop or rename one."
            )
    if wanted and not positions:
        raise EvidenceError(
            f"No column matches a variable. The columns are {_some(headers)}, and the variables are "
            f"{_some(variables)}. Rename the columns, or check how the header and the delimiter were read."
        )
    return positions


def _cell_code(codes: Mapping[str, int], value: Any) -> int:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return _MISSING
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    code = match_label(codes, value)
    if code is None and isinstance(value, str):
        text = value.strip()
        code = codes.get(text)
        if code is None and text in _MISSING_MARKS:
            return _MISSING
        # Spreadsheets rewrite True and true as TRUE.
        if code is None and text.lower() in ("true", "false"):
            code = match_label(codes, text.lower() == "true")
    return _UNKNOWN if code is None else code


def _translate(lookup: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = lookup[indices]`."""
    if lookup.dtype == np.int8 and len(lookup) <= 256:
        # Indexing would first widen every index to 8 bytes, and take twice as long.
        table = lookup[:-1].tobytes().ljust(256, lookup[-1:].tobytes())
        out[:] = np.frombuffer(indices.astype(np.int8, copy=False).tobytes().translate(table), np.int8)
    else:
        out[:] = lookup[indices]


def _fold(name: object) -> str:
    return "".join(str(name).lstrip("\ufeff").split()).casefold()


def _some(names: Sequence[Any]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(map(repr, names[:6])) + more if len(names) else "none"
