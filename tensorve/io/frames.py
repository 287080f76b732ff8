"""The encoder from a data frame to codes. Labels are matched once per distinct value, never once per cell."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from tensorve.errors import EvidenceError, suggest
from tensorve.io.columns import column_names, describe_row, is_frame, read_column
from tensorve.io.source import quote
from tensorve.model import Model
from tensorve.model.evidence import match_label, variable_position
from tensorve.text import some

__all__ = ["CellError", "cell_code", "encode_columns", "encode_frame", "fold_name", "is_frame", "match_columns"]

_MISSING_MARKS = ("", "*", "?", "NA")
_MISSING, _UNKNOWN = -1, -2
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_ROWS_PER_TILE = 2048


class CellError(EvidenceError):
    """A cell that cannot be read. A reader of files replaces `place` with the line that holds the row `row`."""

    def __init__(self, row: int, place: str, cause: str) -> None:
        super().__init__(row, place, cause)
        self.row, self.place, self.cause = row, place, cause

    def __str__(self) -> str:
        return f"{self.place}, {self.cause}"


def encode_frame(
    model: Model, frame: Any, variables: str | Iterable[str] | None = None, *, first_row: int = 0
) -> np.ndarray:
    """The state codes in a pandas, Polars or Arrow frame, of shape (rows, len(variables)), with -1 for missing.

    Cells are read by `cell_code`. A variable with no column is missing throughout, and other columns are ignored.
    The type is the smallest signed integer that holds every variable's number of states.

    Args:
        variables: The variables to encode, in order; by default all of the model's.
        first_row: The number that messages give to the frame's first row, for a frame that is part of a longer table.
    """
    names = model.variables if variables is None else (variables,) if isinstance(variables, str) else tuple(variables)
    headers = column_names(frame)
    positions = match_columns(model, headers, names)
    return encode_columns(model, frame, names, positions, first_row)


def encode_columns(
    model: Model, frame: Any, names: Sequence[str], positions: Mapping[str, int], first_row: int = 0
) -> np.ndarray:
    """`encode_frame` for a caller that has the result of `match_columns` already."""
    dtype = np.min_scalar_type(-1 - max((len(model.states[name]) for name in names), default=1))
    by_variable = np.full((len(names), len(frame)), _MISSING, dtype)
    errors = []
    for name, codes in zip(names, by_variable, strict=True):
        if name not in positions:
            continue
        indices, values = read_column(frame, positions[name])
        # The last entry serves the index -1.
        lookup = [*(cell_code(model.codes[name], value) for value in values), _MISSING]
        _translate(np.array(lookup, dtype), indices, codes)
        if _UNKNOWN in lookup and _UNKNOWN in codes:
            row = int(codes.argmin())
            errors.append((row, positions[name], name, values[indices[row]]))
    if errors:
        row, position, name, value = min(errors)
        shown = quote(value) if isinstance(value, str) else str(value)[:80]
        raise CellError(
            first_row + row,
            describe_row(frame, row, first_row),
            f"column {column_names(frame)[position]!r}: {shown} is not a state of {name!r}. "
            f"{suggest(str(value)[:80], model.states[name])} Leave a cell empty if its value is not known.",
        )
    result = np.empty(by_variable.shape[::-1], dtype)
    # Transposed in one go, a long table misses the cache at every cell.
    for start in range(0, len(result), _ROWS_PER_TILE):
        result[start : start + _ROWS_PER_TILE] = by_variable[:, start : start + _ROWS_PER_TILE].T
    return result


def match_columns(model: Model, headers: Sequence[Any], variables: Sequence[str]) -> dict[str, int]:
    """The position among `headers` of the column of each of `variables` that has one.

    A header names a variable exactly or, failing that, up to letter case and spaces.
    """
    wanted = {model.variables[variable_position(model, name)] for name in variables}
    # All of the model's variables compete, so that a column `a` is never taken for `A` in a model that has both.
    similar: dict[str, list[str]] = {}
    for name in model.variables:
        similar.setdefault(fold_name(name), []).append(name)
    positions: dict[str, int] = {}
    for position, header in enumerate(headers):
        exact = match_label(model.index, header)
        candidates = similar.get(fold_name(header), []) if exact is None else [model.variables[exact]]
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
            f"No column matches a variable. The columns are {some(headers, 6)}, and the variables are "
            f"{some(variables, 6)}. Rename the columns, or check how the header and the delimiter were read."
        )
    return positions


def cell_code(codes: Mapping[str, int], value: Any) -> int:
    """The code of the label in a cell, -1 if the cell is missing, or -2 if it is neither.

    A value is a label by the rules of `state_code`. Null, NaN and empty cells are missing, and so are `*`, `?` and
    `NA` unless the variable has that label. Text that is no label as it stands is read as people and spreadsheets
    rewrite labels, if that leaves only one.
    """
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return codes[value] if value in codes else _rewritten_code(codes, value.strip())
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return _MISSING
    code = match_label(codes, value)
    return _UNKNOWN if code is None else code


def _rewritten_code(codes: Mapping[str, int], text: str) -> int:
    if text in codes:
        return codes[text]
    if text in _MISSING_MARKS:
        return _MISSING
    # An apostrophe keeps a spreadsheet from reading a formula, and pandas writes integers beside gaps as 1.0.
    number = _WHOLE_NUMBER.fullmatch(text)
    plain = number[1] if number else text.removeprefix("'")
    if plain in codes:
        return codes[plain]
    spellings = _fold_label(text), _fold_label(plain)
    alike = [code for label, code in codes.items() if _fold_label(label) in spellings]
    if not alike and text.upper() in _MISSING_MARKS:
        return _MISSING
    return alike[0] if len(alike) == 1 else _UNKNOWN


def _fold_label(label: str) -> str:
    return normalize("NFC", " ".join(label.split())).casefold()


def _translate(lookup: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = lookup[indices]`."""
    if lookup.dtype == np.int8 and len(lookup) <= 256:
        # Indexing would first widen every index to 8 bytes, and take twice as long.
        table = lookup[:-1].tobytes().ljust(256, lookup[-1:].tobytes())
        out[:] = np.frombuffer(indices.astype(np.int8, copy=False).tobytes().translate(table), np.int8)
    else:
        out[:] = lookup[indices]


def fold_name(name: object) -> str:
    """What a header and a variable's name must share to match."""
    return normalize("NFC", "".join(str(name).lstrip("\ufeff'").split())).casefold()
