"""The encoder from a data frame to codes. Labels are matched once per distinct value, never once per cell."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorve.cases.columns import (
    column_names,
    describe_row,
    index_names,
    is_from_pandas,
    read_column,
    slice_rows,
)
from tensorve.cases.guessed import DroppedLabel, check_numbers
from tensorve.cases.matching import NearMiss, bare_name, match_columns, named_columns, near_misses
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.model import Model
from tensorve.model.labels import MISSING, UNKNOWN
from tensorve.text import quote, some

_ROWS_PER_TILE = 2048
_ROWS_LOOKED_AT = 1000


class CellError(EvidenceError):
    """A cell that cannot be read. A reader of files replaces `place` with the line that holds the row `row`."""

    def __init__(self, row: int, place: str, cause: str) -> None:
        super().__init__(row, place, cause)
        self.row, self.place, self.cause = row, place, cause

    def __str__(self) -> str:
        return f"{self.place}, {self.cause}"


def encode_frame(
    model: Model,
    frame: Any,
    variables: str | Iterable[str] | None = None,
    *,
    ignore: Any = (),
    real_gaps: bool = False,
    first_row: int = 0,
) -> np.ndarray:
    """The state codes in a pandas, Polars or Arrow frame, of shape (rows, len(variables)), with -1 for missing.

    Cells are read by `Labels.cell`. A variable with no column is missing throughout, and other columns are ignored.
    The type is the smallest signed integer that holds every variable's number of states.

    Args:
        variables: The variables to encode, in order; by default all of the model's.
        ignore, real_gaps: As for `Encoder`.
        first_row: The number that messages give to the frame's first row, for a frame that is part of a longer table.
    """
    names = model.variables if variables is None else (variables,) if isinstance(variables, str) else tuple(variables)
    encoder = Encoder(model, column_names(frame), names, ignore, real_gaps)
    codes = encoder(frame, names, first_row)
    encoder.finish()
    return codes


class Encoder:
    """Encodes the batches of one table that has the columns `headers`. Call `finish` after the last.

    Args:
        variables: Those whose columns are evidence.
        ignore: Variables and columns that are not.
        real_gaps: Take nulls for gaps even where they may be a label that pandas dropped.
        required: Whether it is an error if no column is evidence.

    Attributes:
        positions: For each of `variables` that has a column and is not ignored, in order, the column's position.
    """

    def __init__(
        self,
        model: Model,
        headers: Sequence[Any],
        variables: Sequence[str],
        ignore: Any = (),
        real_gaps: bool = False,
        *,
        required: bool = True,
    ) -> None:
        ignored, skipped = _ignored(model, headers, ignore)
        self._model, self._headers = model, headers
        self._labels = {name: model.labels_of(name) for name in variables if name not in ignored}
        found = match_columns(model, headers, self._labels, skipped)
        self.positions = {name: found[name] for name in self._labels if name in found}
        self._absent = tuple(name for name in self._labels if name not in found)
        spare = sorted(set(range(len(headers))) - {*found.values(), *skipped}) if self._absent else ()
        self._near_misses = near_misses(tuple((at, str(headers[at])) for at in spare), self._absent)
        for miss in self._near_misses:
            if miss.is_sure or not (self.positions or required):
                raise self._misnamed(miss)
        if required and self._labels and not self.positions:
            hints = [
                f" Did you mean {miss.variable!r} by {headers[miss.position]!r}?" for miss in self._near_misses[:1]
            ]
            raise EvidenceError(
                f"No column matches a variable that is evidence. The columns are {some(headers, 6)}, and the variables "
                f"are {some(list(self._labels), 6)}.{''.join(hints)} Rename the columns, or check how the header and "
                "the delimiter were read."
            )
        self._from_pandas = False
        self._watched = {
            name: DroppedLabel(self._labels[name], headers[position])
            for name, position in self.positions.items()
            if self._labels[name].dropped_by_pandas and not real_gaps
        }

    def __call__(self, frame: Any, names: Sequence[str], first_row: int = 0) -> np.ndarray:
        """The codes (rows, len(names)). Messages number the rows from `first_row`."""
        self._check_spare(frame)
        self._from_pandas = is_from_pandas(frame)
        dtype = np.min_scalar_type(-1 - max((len(self._model.states[name]) for name in names), default=1))
        by_variable = np.full((len(names), len(frame)), MISSING, dtype)
        errors = []
        for name, codes in zip(names, by_variable, strict=True):
            if name not in self.positions:
                continue
            position, labels = self.positions[name], self._labels[name]
            indices, values = column = read_column(frame, position)
            lookup = list(map(labels.cell, values))
            # The last entry serves the index -1.
            _translate(np.array([*lookup, MISSING], dtype), indices, codes)
            if UNKNOWN in lookup and UNKNOWN in codes:
                row = int(codes.argmin())
                errors.append((row, position, name, values[indices[row]]))
            check_numbers(labels, self._headers[position], values, lookup)
            if name in self._watched:
                self._watched[name].add(column, lookup)
        if errors:
            row, position, name, value = min(errors)
            shown = quote(value) if isinstance(value, str) else str(value)[:80]
            raise CellError(
                first_row + row,
                describe_row(frame, row, first_row),
                f"column {self._headers[position]!r}: {shown} is not a state of {name!r}. "
                f"{suggest(str(value)[:80], self._model.states[name])} Leave a cell empty if its value is not known.",
            )
        result = np.empty(by_variable.shape[::-1], dtype)
        # Transposed in one go, a long table misses the cache at every cell.
        for start in range(0, len(result), _ROWS_PER_TILE):
            result[start : start + _ROWS_PER_TILE] = by_variable[:, start : start + _ROWS_PER_TILE].T
        return result

    def finish(self) -> None:
        """Raises what only the whole table shows."""
        for watched in self._watched.values():
            watched.check(self._from_pandas)

    def _check_spare(self, frame: Any) -> None:
        """Refuses evidence that would go unused: in a pandas index, or under a name that is only like a variable's."""
        if self._absent and (levels := {bare_name(level) for level in index_names(frame)}):
            for name in self._absent:
                if bare_name(name) in levels:
                    raise EvidenceError(
                        f"The variable {name!r} is in the frame's index, and only columns are evidence. Call "
                        "reset_index() to use it, or rename the index."
                    )
        for miss in self._near_misses:
            values = read_column(slice_rows(frame, 0, _ROWS_LOOKED_AT), miss.position).values
            codes = list(map(self._labels[miss.variable].cell, values))
            if sum(code >= 0 for code in codes) > codes.count(UNKNOWN):
                raise self._misnamed(miss)

    def _misnamed(self, miss: NearMiss) -> EvidenceError:
        header = self._headers[miss.position]
        return EvidenceError(
            f"The column {header!r} matches no variable, and the variable {miss.variable!r} has no column. Did you "
            f"mean {miss.variable!r}? If so, rename the column. If not, drop it, or pass ignore={header!r} to tv.score "
            "or tv.fit (--ignore on the command line)."
        )


def ignored_names(ignore: Any) -> list[Any]:
    """From one name or several. The name of a pandas column need not be a string."""
    return list(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]


def _ignored(model: Model, headers: Sequence[Any], ignore: Any) -> tuple[set[str], set[int]]:
    """The variables that `ignore` names, and the positions of the other columns that it names."""
    variables, positions = set(), set()
    for name in ignored_names(ignore):
        if isinstance(name, str) and name in model.index:
            variables.add(name)
        elif own := named_columns(headers, name):
            positions.update(own)
        else:
            known = dict.fromkeys([*model.variables, *map(str, headers)])
            raise ModelError(f"The ignored name {name!r} is neither a variable nor a column. {suggest(name, known)}")
    return variables, positions


def _translate(lookup: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = lookup[indices]`."""
    if lookup.dtype == np.int8 and len(lookup) <= 256:
        # Indexing would first widen every index to 8 bytes, and take twice as long.
        table = lookup[:-1].tobytes().ljust(256, lookup[-1:].tobytes())
        out[:] = np.frombuffer(indices.astype(np.int8, copy=False).tobytes().translate(table), np.int8)
    else:
        out[:] = lookup[indices]
