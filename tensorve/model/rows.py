"""When a row of a conditional table counts as summing to one."""

from collections.abc import Iterable

import numpy as np

# The excess lets in a row such as (0.33, 0.33, 0.33), whose binary sum falls just short of 0.99.
ROW_TOLERANCE = 0.01 + 1e-9
_EPSILON = float(np.finfo(np.float64).eps)
_SMALL_TABLE = 1 << 10


def row_sums(values: np.ndarray) -> np.ndarray:
    """Sums over the last axis, which is kept. One that overflows is infinite."""
    with np.errstate(over="ignore"):
        return values.sum(axis=-1, keepdims=True)


def normalised(values: np.ndarray, sums: np.ndarray | None = None) -> np.ndarray:
    """Divides each row by its sum. Returns `values` itself if all are within rounding of one already."""
    sums = row_sums(values) if sums is None else sums
    off = _is_off(sums, values.shape[-1])
    return values / np.where(off, sums, 1.0) if off.any() else values


def proportions(weights: np.ndarray) -> np.ndarray:
    """Rows of finite weights, on any scale, as probabilities.

    A row of zeros, or a table with a negative entry, stays as it is, for the model to refuse.
    """
    if weights.min() < 0:
        return weights
    sums = row_sums(weights)
    if np.isinf(sums).any():
        # A power of two scales exactly, and makes the sum of huge weights finite.
        weights = np.ldexp(weights, np.where(np.isinf(sums), -64, 0))
        sums = row_sums(weights)
    return normalised(weights, np.where(sums > 0, sums, 1.0))


def _is_off(sums: np.ndarray, width: int) -> np.ndarray:
    # A divided row sums to one within this bound: two sums of k terms and a division, with pairwise summation
    # capping the growth. Such rows are left alone, so normalising twice changes no bit.
    return np.abs(sums - 1) > _EPSILON * min(width, 64)


def sound_tables(tables: Iterable[np.ndarray], *, conditional: bool) -> set[int]:
    """The ids of the small tables that have no negative entry and, if `conditional`, no row to divide.

    They are checked together, since a call of NumPy costs more than a small table's arithmetic.
    """
    by_width: dict[int, dict[int, np.ndarray]] = {}
    for table in tables:
        if table.ndim and table.size <= _SMALL_TABLE:
            by_width.setdefault(table.shape[-1], {})[id(table)] = table
    sound: set[int] = set()
    for width, group in by_width.items():
        cells = np.concatenate(list(group.values()), axis=None)
        (faulty,) = (cells < 0).nonzero()
        if conditional:
            faulty = np.append(faulty, width * np.flatnonzero(_is_off(row_sums(cells.reshape(-1, width)), width)))
        sound.update(group)
        if len(faulty):
            owners = np.searchsorted(np.cumsum([table.size for table in group.values()]), faulty, side="right")
            sound.difference_update(np.array(list(group))[owners].tolist())
    return sound
