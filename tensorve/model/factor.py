"""A potential: a table with one named axis per variable, and the algebra of such tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from contract import TooLargeError, readable_bytes, readable_count, usable_memory
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.model.labelled import Axis, as_labels, ordered_table, read_table
from tensorve.model.labels import SETS, Labels, state_labels
from tensorve.presentation import Presentable

_MAX_AXES = 64
_SURELY_FITS = 1 << 24
MAX_TABLE_CELLS = 1 << 26

States = Mapping[str, Sequence[str]]


class Slot(NamedTuple):
    """The axis of a piece at which one of a factor's variables enters, itself or through a helper."""

    piece: int
    axis: int
    variable: str


@dataclass(frozen=True, eq=False, init=False, repr=False, slots=True, weakref_slot=True)
class Factor(Presentable):
    """A table of finite real numbers with one axis per variable, in the order of `variables`.

    `values` is copied and read-only. The `values` of another factor are shared instead, at no cost. Within a model,
    factors with the same `name` have one table between them.

    Values that have labels, such as a pandas object or a dict, keep them in `labels`, with None for an axis that has
    none. A model puts such a factor into the order of its own states.

    The algebra works on plain float64 numbers of either sign, and each result is a new factor with no name. A product
    beyond their range is an error.

    >>> Factor(("Rain", "Wet"), [[0.9, 0.1], [0.2, 0.8]])
    Factor(('Rain', 'Wet'), shape=(2, 2))
    """

    variables: tuple[str, ...]
    values: np.ndarray
    name: str | None
    labels: tuple[Axis, ...]

    decomposes: ClassVar[bool] = False
    """Whether inference takes its `pieces` in place of its `values`. A new kind of factor sets this in a subclass, and
    overrides the members from `shape` to `pieces`."""
    helpers_may_be_maximised: ClassVar[bool] = False
    """Whether its own variables leave only one assignment of its helpers, so that a maximum over them is their sum."""
    awaits_states: ClassVar[bool] = False
    """Whether it has no shape until it is `ordered`."""
    is_conditional: ClassVar[bool] = True
    """For one that decomposes, whether a Bayesian network may have it."""

    def __init__(self, variables: str | Iterable[str], values: Any, name: str | None = None) -> None:
        scope = read_scope(variables)
        check_name(name, scope)
        table, labels = read_table(values, scope, f"the factor over {scope}")
        if table.ndim != len(scope):
            raise ModelError(
                f"The factor over {scope} needs one axis per variable, {len(scope)} in all, but its values have shape "
                f"{table.shape}. Reshape them so that the axes follow the variables."
            )
        _fill(self, scope, table, name, tuple(labels))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def table(self) -> Any:
        """Its values as inference takes them: an array, or a `contract.Relation`."""
        return self.values

    def ordered(self, states: States) -> Factor:
        """This factor with no labels of its own, and with each axis in the order of `states`."""
        if not any(self.labels):
            return self
        axes = [(name, states[name]) for name in self.variables]
        table = ordered_table(self.values, self.labels, axes, f"the factor over {self.variables}")
        return Factor(self.variables, table, self.name)

    def renamed(self, variables: Iterable[str], name: str | None) -> Factor:
        return Factor(variables, self.values, name)

    def called(self, name: str | None) -> Factor:
        """Under another name. Unlike `renamed`, it keeps its labels for a model to read."""
        twin = copy(self)
        object.__setattr__(twin, "name", name)
        return twin

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """Its tables, by the names that `log_tables` and `fit` know them by."""
        return {str(self.name): self.values}

    @property
    def parameter_scopes(self) -> dict[str, tuple[str, ...]]:
        """The variables whose states lie along the axes of each of `parameters`."""
        return {str(self.name): self.variables}

    def with_parameters(self, tables: Mapping[str, np.ndarray]) -> Factor:
        """With each of `parameters` that is in `tables` taken from there."""
        return Factor(self.variables, tables[str(self.name)], self.name) if self.name in tables else self

    @property
    def free_rows(self) -> dict[str, np.ndarray]:
        """For those of `parameters` that have rows which a fit may not change, whether it may change each."""
        return {}

    @property
    def stuck_parameters(self) -> list[str]:
        """Those whose zeros a fit could never leave, though complete data would lift them in a whole table."""
        return []

    def given(self, codes: Mapping[str, int]) -> Factor:
        """One that is no harder to maximise over, and is the same wherever these variables have these states."""
        return self

    @property
    def slots(self) -> list[Slot]:
        """Those of its pieces whose variables may change places with each other."""
        return []

    @property
    def product_order(self) -> Sequence[int]:
        """If it has `products`, the states of its last variable, of which the one with the most comes last."""
        return ()

    def products(self, state: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Its table at one state of its last variable, as a short sum of products with no negative term: the weight
        of each product, and for each other variable an array (products, states)."""
        raise NotImplementedError

    def pieces(self, helper: Callable[[str, int, int], str]) -> list[Factor]:
        """Factors with the same product, once the helpers are summed out. The last takes this one's place.

        `helper(child, number, states)` declares a new variable and returns its name.
        """
        return [self]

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
        left, right = self._broadcastable(sizes), other._matched_to(self)._broadcastable(sizes)
        with np.errstate(over="ignore", under="ignore"):
            product = left * right
        if not product.all() and ((product == 0) & (left != 0) & (right != 0)).any():
            raise _out_of_range("product", sizes)
        return self._result(sizes, product, "product", other)

    __rmul__ = __mul__

    def _matched_to(self, other: Factor) -> Factor:
        """With the variables that both have in the order of the other's labels."""
        if not any(self.labels) and not any(other.labels):
            return self
        theirs = dict(zip(other.variables, other.labels, strict=True))
        found, axes = [], []
        for name, own in zip(self.variables, self.labels, strict=True):
            wanted = theirs.get(name, own)
            if isinstance(own, tuple) != isinstance(wanted, tuple):
                raise ModelError(
                    f"Of the factors over {other.variables} and {self.variables}, only one has labels for {name!r}, so "
                    "their states cannot be matched. Put both in a model, and multiply those in `model.factors`."
                )
            found.append(own if wanted else None)
            axes.append((name, wanted or ()))
        return Factor(self.variables, ordered_table(self.values, found, axes, f"the factor over {self.variables}"))

    def _result(self, variables: Iterable[str], values: np.ndarray, what: str, *others: Factor) -> Factor:
        """A new factor, whose variables keep the labels that they have here or else in the others."""
        if not np.isfinite(values).all():
            raise _out_of_range(what, variables)
        labels = {name: own for f in (*others, self) for name, own in zip(f.variables, f.labels, strict=True)}
        return _restore(tuple(variables), values, None, tuple(map(labels.__getitem__, variables)))

    def sum_out(self, variables: str | Iterable[str]) -> Factor:
        """The sum over all states of one variable or several."""
        axes = self._axes(variables)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._result(self._without(axes), self.values.sum(axis=axes), "sum")

    def max_out(self, variables: str | Iterable[str]) -> Factor:
        """The maximum over all states of one variable or several."""
        axes = self._axes(variables)
        return self._result(self._without(axes), self.values.max(axis=axes, initial=-np.inf), "maximum")

    def project(self, variables: str | Iterable[str]) -> Factor:
        """The sum over all other variables, with the axes in the order given. A set keeps this factor's order."""
        kept = [self.variables[axis] for axis in self._axes(variables)]
        rest = self.sum_out([name for name in self.variables if name not in kept])
        return self._result(kept, rest._broadcastable(kept), "sum")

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
            return self._result(self.variables, scaled / sums, "normalised table")

    def restrict(self, evidence: Mapping[str, Any], states: Any = None) -> Factor:
        """The part that agrees with `evidence`. Findings on other variables are passed over.

        A label removes its variable's axis. A set of labels keeps the axis, with zeros at the other states. `states`
        gives the labels: a model or its `states`, in which every name of the evidence must be, or a dict of some
        variables' labels. Without it they are the factor's own, or else "0", "1", ...

        >>> Factor(("Rain", "Wet"), [[0.9, 0.1], [0.2, 0.8]]).restrict({"Wet": "yes"}, {"Wet": ["no", "yes"]}).values
        array([0.1, 0.8])
        """
        if not isinstance(evidence, Mapping):
            raise EvidenceError(f"The evidence must be a dict from names to labels; got {type(evidence).__name__}.")
        declared = getattr(states, "states", states)
        # A model's own mapping is complete, which a dict need not be.
        for name in evidence if isinstance(declared, MappingProxyType) else ():
            if name not in declared:
                raise EvidenceError(f"The model has no variable {name!r}. {suggest(name, declared)}")
        factor = self
        if isinstance(declared, Mapping) and (any(self.labels) or declared.keys() >= set(self.variables)):
            factor = self.ordered({name: _declared_labels(name, declared) for name in self.variables})
        values, fixed = factor.values, {}
        for axis, name in enumerate(self.variables):
            if (finding := evidence.get(name)) is None:
                continue
            is_bare = states is None and not self.labels[axis]
            advice = " This factor holds no labels of its own: pass the model as `states`." * is_bare
            codes = Labels.of(name, axis_labels(factor, axis, states)).allowed(finding, advice)
            if codes is not None and isinstance(finding, SETS):
                allowed = np.isin(np.arange(self.shape[axis]), codes)
                values = np.where(allowed.reshape(-1, *[1] * (values.ndim - axis - 1)), values, 0.0)
            elif codes is not None:
                (fixed[axis],) = codes
        part = values[tuple(fixed.get(axis, slice(None)) for axis in range(values.ndim))]
        return factor._result(self._without(fixed), part, "part")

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

    def _broadcastable(self, scope: Iterable[str]) -> np.ndarray:
        """The values with one axis per variable of a larger scope, of length one where this factor lacks it."""
        axes = {name: axis for axis, name in enumerate(self.variables)}
        table = self.values.transpose([axes[name] for name in scope if name in axes])
        return table.reshape([self.shape[axes[name]] if name in axes else 1 for name in scope])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.variables, self.values, self.name, self.labels)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Factor({self.variables}, shape={self.shape}{name})"


def _fill(
    factor: Factor, variables: tuple[str, ...], values: np.ndarray, name: str | None, labels: tuple[Axis, ...]
) -> Factor:
    object.__setattr__(factor, "variables", variables)
    object.__setattr__(factor, "values", values)
    object.__setattr__(factor, "name", name)
    object.__setattr__(factor, "labels", labels)
    return factor


def unchecked_factor(variables: tuple[str, ...], table: np.ndarray, name: str) -> Factor:
    """From the variables of a factor and a frozen table of its shape, which need no second check."""
    return _fill(object.__new__(Factor), variables, table, name, (None,) * len(variables))


def check_name(name: object, scope: tuple[str, ...]) -> None:
    if name is not None and not isinstance(name, str):
        raise ModelError(f"The name of the factor over {scope} must be a string or None, not {name!r}.")


def factor_tuple(factors: Iterable[Factor]) -> tuple[Factor, ...]:
    """The factors of an argument that should hold nothing else."""
    if not isinstance(factors, Iterable):
        raise ModelError(f"Expected a list of factors, not {type(factors).__name__}. Put a single factor in a list.")
    given = tuple(factors)
    for position, factor in enumerate(given):
        if not isinstance(factor, Factor):
            raise ModelError(f"Factor {position} is of type {type(factor).__name__}. Use Factor(variables, values).")
    return given


def check_can_be_written_out(factor: Factor) -> None:
    if (cells := prod(factor.shape)) > MAX_TABLE_CELLS or len(factor.shape) > _MAX_AXES:
        raise TooLargeError(
            f"The decomposed table of {factor.name or factor.variables[-1]!r} would have {readable_count(cells)} "
            f"entries over {len(factor.shape)} variables when written out, and the limit is {MAX_TABLE_CELLS:,} over "
            f"{_MAX_AXES}. Marginals, gradients and samples do not need that."
        )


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
    """The labels along an axis: the factor's own, or those of a model or a mapping of states, or "0", "1", ..."""
    name, size, own = factor.variables[axis], factor.shape[axis], factor.labels[axis]
    if isinstance(own, tuple) or states is None:
        return as_labels(own or range(size))
    labels = _declared_labels(name, getattr(states, "states", states))
    if len(labels) != size:
        raise ModelError(
            f"`states` gives {name!r} {len(labels)} labels, but it has {size} states in the factor over "
            f"{factor.variables}. Give one label per state."
        )
    return labels


def _declared_labels(name: str, states: Any) -> tuple[str, ...]:
    if not isinstance(states, Mapping) or name not in states:
        raise ModelError(f"`states` gives no labels for {name!r}. Pass a model that has it, or {{{name!r}: [...]}}.")
    return state_labels(name, states[name])


def _restore(variables: tuple[str, ...], values: np.ndarray, name: str | None, labels: tuple[Axis, ...]) -> Factor:
    factor = Factor(variables, values, name)
    object.__setattr__(factor, "labels", labels)
    return factor


def _check_fits(sizes: Mapping[str, int]) -> None:
    cells = prod(sizes.values())
    # A result is held twice while it is frozen, and may take half of the memory.
    if len(sizes) > _MAX_AXES or (cells > _SURELY_FITS and 32 * cells > usable_memory()):
        raise TooLargeError(
            f"The product would have {len(sizes)} axes and {readable_count(cells)} cells "
            f"({readable_bytes(8 * cells)}); an array is limited to {_MAX_AXES} axes and a quarter of the memory. "
            "Sum variables out first, or use tv.marginals, which plans the work and slices it."
        )


def _out_of_range(what: str, variables: Iterable[str]) -> ModelError:
    return ModelError(
        f"The {what} over {tuple(variables)} is beyond the range of float64. Scale the factors first, or use "
        "tv.marginals, which has no such limit."
    )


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
