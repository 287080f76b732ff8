"""A potential: a table with one named axis per variable."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorve.errors import ModelError


class _Checked(bytes):
    """The memory of a table that is known to be finite. Nobody can write to it, so factors may share it."""

    __slots__ = ()


def real_array(values: object) -> np.ndarray:
    """`values` as float64. Raises `ValueError` where NumPy would drop a part or read text as a number."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cSUMm" or np.ma.is_masked(values):
            raise ValueError("found text, dates, complex numbers or masked entries")
        return array.astype(np.float64, copy=False)
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None


def freeze(values: ArrayLike, owner: str) -> np.ndarray:
    """A finite, read-only, C-ordered float64 table. One that came from here is returned as it is."""
    if type(values) is np.ndarray and type(values.base) is _Checked:
        return values
    try:
        array = real_array(values)
    except ValueError as error:
        raise ModelError(f"The values of {owner} must be a rectangular array of real numbers: {error}.") from None
    finite = np.isfinite(array)
    if not finite.all():
        index = tuple(np.argwhere(~finite)[0].tolist())
        raise ModelError(
            f"The values of {owner} must be finite, but entry {index} is {array[index]}. "
            "Give weights rather than logarithms, and 0 for what cannot happen."
        )
    return np.ndarray(array.shape, np.float64, buffer=_Checked(array.tobytes()))


@dataclass(frozen=True, eq=False, init=False, repr=False, slots=True, weakref_slot=True)
class Factor:
    """A table of finite real numbers with one axis per variable, in the order of `variables`.

    `values` is copied and read-only. The `values` of another factor are shared instead, at no cost. Within a model,
    factors with the same `name` have one table between them.

    >>> Factor(("Rain", "Wet"), [[0.9, 0.1], [0.2, 0.8]])
    Factor(('Rain', 'Wet'), shape=(2, 2))
    """

    variables: tuple[str, ...]
    values: np.ndarray
    name: str | None

    def __init__(self, variables: str | Iterable[str], values: ArrayLike, name: str | None = None) -> None:
        scope = _scope(variables)
        if name is not None and not isinstance(name, str):
            raise ModelError(f"The name of the factor over {scope} must be a string or None, not {name!r}.")
        table = freeze(values, f"the factor over {scope}")
        if table.ndim != len(scope):
            raise ModelError(
                f"The factor over {scope} needs one axis per variable, {len(scope)} in all, but its values have shape "
                f"{table.shape}. Reshape them so that the axes follow the variables."
            )
        object.__setattr__(self, "variables", scope)
        object.__setattr__(self, "values", table)
        object.__setattr__(self, "name", name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __reduce__(self) -> tuple[Any, ...]:
        return Factor, (self.variables, self.values, self.name)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Factor({self.variables}, shape={self.values.shape}{name})"


def _scope(variables: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(variables, str):
        return (str(variables),)
    if not isinstance(variables, tuple | list) and (
        isinstance(variables, set | frozenset) or not isinstance(variables, Iterable)
    ):
        raise ModelError(
            f"A factor's variables must be a tuple of names, one per axis and in order, not {variables!r}."
        )
    scope = tuple(variables)
    for variable in scope:
        if not isinstance(variable, str):
            raise ModelError(f"Variable names are strings, but the factor over {scope} has {variable!r}. Use str().")
    if len(set(scope)) < len(scope):
        repeated = Counter(scope).most_common(1)[0][0]
        raise ModelError(f"The factor over {scope} repeats {repeated!r}. List it once, and keep the table's diagonal.")
    return tuple(map(str, scope))
