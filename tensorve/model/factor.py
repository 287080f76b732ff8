"""A potential: a table with one named axis per variable, and the algebra of such tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contract.errors import TooLargeError
from contract.resources import host_memory, readable_bytes, readable_count
from tensorve.errors import EvidenceError, ModelError, suggest

_MAX_AXES = 64
_SURELY_FITS = 1 << 24


class _Checked(bytes):
    """The memory of a table that is known to be finite. Nobody can write to it, so factors may share it."""

    __slots__ = ()


def real_array(values: object) -> np.ndarray:
    """`values` as float64. Raises `ValueError` where NumPy would drop a part or read text as a number."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cSUMm" or (hasattr(values, "mask") and np.ma.is_masked(values)):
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

    The algebra works on plain float64 numbers of either sign, and each result is a new factor with no name. Unlike
    `marginals`, it does not guard against underflow.

    >>> Factor(("Rain", "Wet"), [[0.9, 0.1], [0.2, 0.8]])
    Factor(('Rain', 'Wet'), shape=(2, 2))
    """

    variables: tuple[str, ...]
    values: np.ndarray
    name: str | None

    def __init__(self, variables: str | Iterable[str], values: ArrayLike, name: str | None = None) -> None:
        scope = read_scope(variables)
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

    # Makes a NumPy scalar on the left defer to `__rmul__`.
    __array_ufunc__ = None

    def __mul__(self, other: Factor | float) -> Factor:
        """The product, over this factor's variables and then the other's new ones."""
        if isinstance(other, Real):
            other = Factor((), float(other))
        if not isinstance(other, Factor):
            return NotImplemented
        sizes = scope_sizes([self, other])
        _check_fits(sizes)
        with np.errstate(over="ignore"):
            return _result(sizes, self._spread(sizes) * other._spread(sizes), "product")

    __rmul__ = __mul__

    def sum_out(self, variables: str | Iterable[str]) -> Factor:
        """The sum over all states of one variable or several."""
        axes = self._axes(variables)
        with np.errstate(over="ignore", invalid="ignore"):
            return _result(self._without(axes), self.values.sum(axis=axes), "sum")

    def max_out(self, variables: str | Iterable[str]) -> Factor:
        """The maximum over all states of one variable or several."""
        axes = self._axes(variables)
        return _result(self._without(axes), self.values.max(axis=axes, initial=-np.inf), "maximum")

    def project(self, variables: str | Iterable[str]) -> Factor:
        """The sum over all other variables, with the axes in the order given. A set keeps this factor's order."""
        kept = [self.variables[axis] for axis in self._axes(variables)]
        rest = self.sum_out([name for name in self.variables if name not in kept])
        return Factor(kept, rest._spread(kept))

    def normalise(self, variables: str | Iterable[str] | None = None) -> Factor:
        """Divided by its sum, or by its sums over `variables`, which gives their table conditional on the others."""
        axes = self._axes(self.variables if variables is None else variables)
        # A power of two scales exactly, and keeps the sum of huge entries finite.
        _, exponents = np.frexp(np.abs(self.values).max(axis=axes, keepdims=True, initial=0.0))
        scaled = np.ldexp(self.values, -exponents)
        sums = np.asarray(scaled.sum(axis=axes, keepdims=True))
        if not sums.all():
            index = np.argwhere(sums == 0)[0].tolist()
            row = {name: index[axis] for axis, name in enumerate(self.variables) if axis not in axes}
            raise ModelError(
                f"The factor over {self.variables} sums to 0{f' at the positions {row}' if row else ''}, so it cannot "
                "be normalised. If it was restricted to evidence, that evidence is impossible."
            )
        with np.errstate(over="ignore"):
            return _result(self.variables, scaled / sums, "normalised table")

    def restrict(self, evidence: Mapping[str, Any], states: Any = None) -> Factor:
        """The part that agrees with `evidence`. Findings on other variables are passed over.

        A label removes its variable's axis. A set of labels keeps the axis, with zeros at the other states. A factor
        holds no labels, so `states` gives them: a model, or a mapping such as `model.states`. Without it they are
        "0", "1", ...

        >>> Factor(("Rain", "Wet"), [[0.9, 0.1], [0.2, 0.8]]).restrict({"Wet": "yes"}, {"Wet": ["no", "yes"]}).values
        array([0.1, 0.8])
        """
        if not isinstance(evidence, Mapping):
            raise EvidenceError(f"The evidence must be a dict from names to labels; got {type(evidence).__name__}.")
        values, fixed = self.values, {}
        for axis, name in enumerate(self.variables):
            finding = evidence.get(name)
            if isinstance(finding, set | frozenset | list | tuple):
                allowed = np.isin(np.arange(self.shape[axis]), self._codes(axis, finding, states))
                values = np.where(allowed.reshape(-1, *[1] * (values.ndim - axis - 1)), values, 0.0)
            elif finding is not None:
                (fixed[axis],) = self._codes(axis, [finding], states)
        return Factor(self._without(fixed), values[tuple(fixed.get(axis, slice(None)) for axis in range(values.ndim))])

    def _codes(self, axis: int, findings: Iterable[Any], states: Any) -> list[int]:
        # That module builds on this one.
        from tensorve.model.evidence import match_label

        name, labels = self.variables[axis], axis_labels(self, axis, states)
        codes = {label: code for code, label in enumerate(labels)}
        found = []
        for finding in findings:
            if (code := match_label(codes, finding)) is None:
                advice = " A factor holds no labels of its own: pass the model as `states`." * (states is None)
                raise EvidenceError(f"{name!r} has no state {finding!r}. {suggest(finding, labels)}{advice}")
            found.append(code)
        return found

    def _axes(self, variables: str | Iterable[str]) -> tuple[int, ...]:
        names = list(variables) if isinstance(variables, Iterable) and not isinstance(variables, str) else [variables]
        for name in names:
            if name not in self.variables:
                raise ModelError(f"The factor over {self.variables} lacks {name!r}. {suggest(name, self.variables)}")
            if names.count(name) > 1:
                raise ModelError(f"{name!r} is named twice. Name each variable once.")
        axes = [self.variables.index(name) for name in names]
        return tuple(sorted(axes) if isinstance(variables, set | frozenset) else axes)

    def _without(self, axes: Iterable[int]) -> list[str]:
        return [name for axis, name in enumerate(self.variables) if axis not in axes]

    def _spread(self, scope: Iterable[str]) -> np.ndarray:
        """The values with one axis per variable of a larger scope, of length one where this factor lacks it."""
        axes = {name: axis for axis, name in enumerate(self.variables)}
        table = self.values.transpose([axes[name] for name in scope if name in axes])
        return table.reshape([self.shape[axes[name]] if name in axes else 1 for name in scope])

    def _repr_html_(self) -> str:
        from tensorve.notebook import factor_html

        return factor_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Factor, (self.variables, self.values, self.name)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Factor({self.variables}, shape={self.shape}{name})"


def scope_sizes(factors: Iterable[Factor]) -> dict[str, int]:
    """The number of states of each variable, in order of first appearance. The factors must agree on it."""
    sizes: dict[str, int] = {}
    for factor in factors:
        for name, size in zip(factor.variables, factor.shape, strict=True):
            if sizes.setdefault(name, size) != size:
                raise ModelError(
                    f"{name!r} has {size} states in the factor over {factor.variables}, but {sizes[name]} in an "
                    "earlier one. Give it the same states in both, or another name in one."
                )
    return sizes


def axis_labels(factor: Factor, axis: int, states: Any) -> tuple[str, ...]:
    """The labels along an axis, from a model or a mapping of states, or "0", "1", ... for None."""
    from tensorve.model.networks import state_labels

    name, size = factor.variables[axis], factor.shape[axis]
    declared = {name: size} if states is None else getattr(states, "states", states)
    if not isinstance(declared, Mapping) or name not in declared:
        raise ModelError(f"`states` gives no labels for {name!r}. Pass a model that has it, or {{{name!r}: [...]}}.")
    labels = state_labels(name, declared[name])
    if len(labels) != size:
        raise ModelError(
            f"`states` gives {name!r} {len(labels)} labels, but it has {size} states in the factor over "
            f"{factor.variables}. Give one label per state."
        )
    return labels


def _check_fits(sizes: Mapping[str, int]) -> None:
    cells = prod(sizes.values())
    # A result is held twice while it is frozen, and may take half of the memory.
    if len(sizes) > _MAX_AXES or (cells > _SURELY_FITS and 32 * cells > host_memory()):
        raise TooLargeError(
            f"The product would have {len(sizes)} axes and {readable_count(cells)} cells "
            f"({readable_bytes(8 * cells)}); an array is limited to {_MAX_AXES} axes and a quarter of the memory. "
            "Sum variables out first, or use tv.marginals, which plans the work and slices it."
        )


def _result(variables: Iterable[str], values: np.ndarray, what: str) -> Factor:
    if not np.isfinite(values).all():
        raise ModelError(
            f"The {what} over {tuple(variables)} is beyond the range of float64. Scale the factors first, or use "
            "tv.marginals, which has no such limit."
        )
    return Factor(tuple(variables), values)


def read_scope(variables: str | Iterable[str]) -> tuple[str, ...]:
    """Distinct names in a definite order, which a set does not have."""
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
