"""Users' numbers as NumPy arrays, with nothing dropped on the way."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorve.errors import ModelError


class _Checked(bytes):
    """The memory of a table that is known to be finite. Nobody can write to it, so factors may share it."""

    __slots__ = ()


def plain_array(values: Any) -> np.ndarray:
    """As `np.asarray`, except that a masked array, or a list that holds some, keeps its mask."""
    if not _has_mask(values):
        return np.asarray(values)
    return values if isinstance(values, np.ndarray) else np.ma.stack(list(map(plain_array, values)))


def _has_mask(values: Any) -> bool:
    if isinstance(values, list | tuple):
        # The types are gathered at the speed of C, which spares a list of numbers a call for each.
        return not set(map(type, values)) <= {int, float} and any(map(_has_mask, values))
    return isinstance(values, np.ndarray) and hasattr(values, "mask")


def unmasked(array: Any) -> Any:
    """Raises `ValueError` for a masked entry."""
    if not _has_mask(array):
        return array
    if np.ma.is_masked(array):
        raise ValueError("found masked entries. Fill them with numbers")
    return array.data


def without_masked_rows(likelihoods: Any, neutral: float) -> Any:
    """A likelihood that is masked for every state is missing, and so has the same value for all."""
    if not _has_mask(likelihoods):
        return likelihoods
    array = plain_array(likelihoods)
    return np.ma.where(np.ma.getmaskarray(array).all(axis=-1, keepdims=True), neutral, array) if array.ndim else array


def real_array(values: object) -> np.ndarray:
    """`values` as float64. Raises `ValueError` where NumPy would drop a part or read text as a number."""
    try:
        array: np.ndarray = unmasked(plain_array(values))
        if array.dtype.kind in "cSUMm":
            raise ValueError("found text, dates or complex numbers")
        return array.astype(np.float64, copy=False)
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None


def freeze(values: ArrayLike, owner: str) -> np.ndarray:
    """A finite, read-only, C-ordered float64 table. One that came from here is returned as it is."""
    if type(values) is np.ndarray and type(values.base) is _Checked:
        return values
    try:
        array = values if type(values) is np.ndarray and values.dtype == np.float64 else real_array(values)
    except ValueError as error:
        raise ModelError(f"The values of {owner} must be a rectangular array of real numbers: {error}.") from None
    finite = np.isfinite(array)
    # On a small table, counting takes a fraction of the time of `all`.
    if np.count_nonzero(finite) < array.size:
        index = tuple(np.argwhere(~finite)[0].tolist())
        raise ModelError(
            f"The values of {owner} must be finite, but entry {index} is {array[index]}. "
            "Give weights rather than logarithms, and 0 for what cannot happen."
        )
    return np.ndarray(array.shape, np.float64, buffer=_Checked(array.tobytes()))


def same_table(first: np.ndarray, second: np.ndarray) -> bool:
    """Frozen tables are compared as bytes first, which is far quicker for small ones."""
    if first is second or (type(first.base) is type(second.base) is _Checked and first.base == second.base):
        return first.shape == second.shape
    return np.array_equal(first, second)
