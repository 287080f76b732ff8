"""The rows that a fit learns from: checked, weighted, and handed out in chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tensorve.cases.codes import read_codes
from tensorve.cases.columns import column_names, is_frame
from tensorve.cases.frames import Encoder, ignored_names
from tensorve.cases.weights import read_weights, weight_column
from tensorve.errors import EvidenceError
from tensorve.model import Model
from tensorve.model.arrays import plain_array, real_array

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

    `model` has its factors decomposed. Their helpers come last, and are missing in every row.
    """

    model: Model
    codes: np.ndarray
    weights: np.ndarray
    skipped: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))

    def without(self, rows: np.ndarray) -> "Cases":
        return replace(self, skipped=rows)

    def mostly_observed(self) -> np.ndarray:
        """For each variable, whether at least half of the rows show it."""
        return sum(rows.weights @ np.where(rows.codes >= 0, 1.0, -1.0) for _, rows in self.chunks()) >= 0  # type: ignore[return-value]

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
                given: Any = self.codes[part][used]
                codes[:, : given.shape[1]] = given.astype(dtype).filled(-1) if hasattr(given, "mask") else given
                yield part.start + used, Rows(codes, weights[used])


def read_cases(model: Model, data: Any, weights: Any, ignore: Any, real_gaps: bool) -> Cases:
    ignore = ignored_names(ignore)
    if is_frame(data):
        headers = column_names(data)
        if isinstance(weights, str):
            column = weight_column(model, headers, weights)
            ignore, weights = [*ignore, headers[column]], read_weights(data, column)
        encoder = Encoder(model, headers, model.variables, ignore, real_gaps)
        codes, weights = encoder(data, model.variables), _by_index(weights, data)
        encoder.finish()
    elif isinstance(weights, str):
        raise EvidenceError(f"weights={weights!r} names a column, but the data is not a frame. Pass an array of them.")
    elif ignore:
        raise EvidenceError("`ignore` names columns, but the data is not a frame. Set their codes to -1 instead.")
    else:
        codes = _checked_codes(model, data)
    if not codes.size:
        raise EvidenceError("The data is empty. Give at least one row.")
    weights = np.broadcast_to(1.0, len(codes)) if weights is None else checked_weights(weights, len(codes))
    return Cases(model.decomposed.written_out, codes, weights)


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
        codes = plain_array(data)
    except (TypeError, ValueError) as error:
        raise EvidenceError(f"The data is not an array: {error} {expected}") from None
    if codes.dtype.kind not in "iu" or codes.shape[1:] != (len(model.variables),):
        found = f" of type {codes.dtype} and shape {codes.shape}" if codes.ndim else ""
        raise EvidenceError(f"The data is a {type(data).__name__}{found}. {expected}")
    sizes = np.array(model.sizes)
    for part in _slices(*codes.shape):
        read_codes(model.variables, sizes, codes[part], part.start)
    return codes


def _by_index(weights: Any, frame: Any) -> Any:
    """A pandas Series of weights goes with the rows of a pandas frame by their index, unless it only counts rows."""
    if not (hasattr(weights, "iloc") and hasattr(frame, "iloc")) or weights.index.equals(frame.index):
        return weights
    if weights.index.is_unique and frame.index.isin(weights.index).all():
        return weights.reindex(frame.index)
    if list(weights.index) == list(range(len(frame))):
        return weights
    raise EvidenceError(
        "The weights are a Series whose index does not name each row of the data once. Give it the frame's index, or "
        "pass weights.to_numpy() to take them in order."
    )


def checked_weights(weights: Any, rows: int) -> np.ndarray:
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
