"""When a row of a conditional table counts as summing to one."""

import numpy as np

# The excess lets in a row such as (0.33, 0.33, 0.33), whose binary sum falls just short of 0.99.
ROW_TOLERANCE = 0.01 + 1e-9
_EPSILON = float(np.finfo(np.float64).eps)


def row_sums(values: np.ndarray) -> np.ndarray:
    """Sums over the last axis, which is kept. One that overflows is infinite."""
    with np.errstate(over="ignore"):
        return values.sum(axis=-1, keepdims=True)


def normalised(values: np.ndarray, sums: np.ndarray | None = None) -> np.ndarray:
    """Divides each row by its sum. Returns `values` itself if all are within rounding of one already."""
    sums = row_sums(values) if sums is None else sums
    # A divided row sums to one within this bound: two sums of k terms and a division, with pairwise summation
    # capping the growth. Such rows are left alone, so normalising twice changes no bit.
    off = np.abs(sums - 1) > _EPSILON * min(values.shape[-1], 64)
    return values / np.where(off, sums, 1.0) if off.any() else values
