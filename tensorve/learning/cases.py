"""The rows that a fit learns from: checked, weighted, and handed out in chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tensorve.errors import EvidenceError, suggest
from tensorve.io.columns import column_names, read_column
from tensorve.io.frames import encode_frame, is_frame
from tensorve.model import Model
from tensorve.model.factor import real_array

CHUNK_CELLS = 1 << 22


class Rows(NamedTuple):
    """Codes (rows, columns) and weights (rows,)."""

    codes: np.ndarray
    weights: np.ndarray

    def take(self, rows: Any) -> "Rows":
        return Rows(self.codes[rows], self.weights[rows])

    def merged(self) -> "Rows":
        """Each distinct row once, with the sum of its weights."""
        codes = np.ascontiguousarray(self.codes)
        keys = codes.view(f"V{codes.shape[1] * codes.itemsize}")[:, 0]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return Rows(codes[first], np.bincount(inverse, self.weights, len(first)))


def joined(parts: Iterable[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Cases:
    """The caller's arrays are never copied whole, so they may be mapped from a file.

    `model` has its noisy factors decomposed. Their inner variables come last, and are missing in every row.
    """

    model: Model
    codes: np.ndarray
    weights: np.ndarray
    skipped: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))

    def without(self, rows: np.ndarray) -> "Cases":
        return replace(self, skipped=rows)

    def chunks(self) -> Iterator[tuple[np.ndarray, Rows]]:
        """The rows that count, with their positions in the data."""
        dtype = np.min_scalar_type(-1 - max(self.model.sizes))
        for part in _slices(len(self.codes), len(self.model.sizes)):
            weights = self.weights[part].astype(np.float64)
            first, last = np.searchsorted(self.skipped, [part.start, part.stop])
            weights[self.skipped[first:last] - part.start] = 0
            used = np.flatnonzero(weights)
            if len(used):
                codes = np.full((len(used), len(self.model.sizes)), -1, dtype)
                codes[:, : self.codes.shape[1]] = self.codes[part][used]
                yield part.start + used, Rows(codes, weights[used])


def read_cases(model: Model, data: Any, weights: Any) -> Cases:
    codes = encode_frame(model, data) if is_frame(data) else _checked_codes(model, data)
    if not codes.size:
        raise EvidenceError("The data is empty. Give at least one row.")
    if isinstance(weights, str):
        weights = _weight_column(data, weights)
    weights = np.broadcast_to(1.0, len(codes)) if weights is None else _checked(weights, len(codes))
    return Cases(model.decomposed, codes, weights)


def _slices(rows: int, columns: int) -> Iterator[slice]:
    # Each row also has a weight and a position.
    step = max(1, CHUNK_CELLS // (columns + 16))
    return (slice(start, start + step) for start in range(0, rows, step))


def _checked_codes(model: Model, data: Any) -> np.ndarray:
    expected = (
        f"Expected a data frame of labels, or integer codes of shape (rows, {len(model.variables)}) with one column "
        "for each of model.variables and -1 for a gap."
    )
    try:
        codes = np.asarray(data)
    except (TypeError, ValueError) as error:
        raise EvidenceError(f"The data is not an array: {error} {expected}") from None
    if codes.dtype.kind not in "iu" or codes.shape[1:] != (len(model.variables),):
        found = f" of type {codes.dtype} and shape {codes.shape}" if codes.ndim else ""
        raise EvidenceError(f"The data is a {type(data).__name__}{found}. {expected}")
    sizes = np.array(model.sizes)
    for part in _slices(*codes.shape):
        chunk = codes[part]
        if chunk.size and (chunk.min() < -1 or (chunk.max(axis=0) >= sizes).any()):
            row, column = np.argwhere((chunk < -1) | (chunk >= sizes))[0]
            raise EvidenceError(
                f"The code {chunk[row, column]} in row {part.start + row} is out of range for "
                f"{model.variables[column]!r}. Expected 0 to {sizes[column] - 1}, or -1 for a gap."
            )
    return codes


def _weight_column(data: Any, name: str) -> np.ndarray:
    if not is_frame(data):
        raise EvidenceError(f"weights={name!r} names a column, but the data is not a frame. Pass an array of weights.")
    headers = column_names(data)
    if name not in headers:
        raise EvidenceError(f"The data has no column {name!r} for the weights. {suggest(name, map(str, headers))}")
    indices, values = read_column(data, headers.index(name))
    try:
        # Files are read as text, so that labels stay labels. The last entry serves the index -1.
        return np.array([*(np.nan if value in (None, "") else float(value) for value in values), np.nan])[indices]
    except (TypeError, ValueError) as error:
        raise EvidenceError(f"The column {name!r} must hold the rows' weights as numbers: {error}.") from None


def _checked(weights: Any, rows: int) -> np.ndarray:
    try:
        array = real_array(weights)
    except ValueError as error:
        raise EvidenceError(f"The weights must be numbers, or the name of a column: {error}.") from None
    if array.shape != (rows,):
        raise EvidenceError(f"The weights have shape {array.shape}; expected ({rows},), one for each row.")
    if not (array.min() >= 0 and array.max() < np.inf):
        row = np.flatnonzero(~((array >= 0) & (array < np.inf)))[0]
        raise EvidenceError(f"Row {row} has the weight {array[row]}. Expected a finite number of 0 or more.")
    if not array.any():
        raise EvidenceError("Every row has the weight 0, so there is nothing to learn from. Give some a positive one.")
    return array
