"""Bayesian networks and Markov networks: named variables and a product of factors, validated once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from math import prod
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from contract import cached
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.model.arrays import freeze, same_table
from tensorve.model.editing import Editable, with_origin
from tensorve.model.factor import Factor, factor_tuple, unchecked_factor
from tensorve.model.labels import Labels, state_labels
from tensorve.model.rows import ROW_TOLERANCE, normalised, row_sums, sound_tables
from tensorve.model.structure import Structured, acyclic_order, children_of, reached
from tensorve.presentation import Presentable
from tensorve.text import abridged, plural

States = Mapping[str, int | Iterable[Any]]
_LARGE_CELLS = 1024
"""A smaller table is as good written out."""


class Model(Editable, Structured, Presentable):
    """What the two kinds of network have in common. A model is immutable, and equal only to itself.

    Attributes:
        variables: The names, in declared order.
        states: Each variable's labels.
        factors: The factors in the order given, each with its final name.
        tables: The table of each factor name. Factors that share a name hold this same array. One that decomposes has
            its small tables here instead, as `name.leak`, `name.effect0` and so on.
        index: Each variable's position in `variables`.
        codes: For each variable, the position of each label.
        sizes: The numbers of states, by position.
        scopes: For each factor, the positions of its variables.
        decomposes: Whether any factor does.
        summed_helpers: The positions in `decomposed` of the helpers that may not be maximised over.
        chains: In a model of pieces, the slots of each original factor that has some, as the position of the piece,
            its axis, and the position of the original variable.
    """

    variables: tuple[str, ...]
    states: Mapping[str, tuple[str, ...]]
    factors: tuple[Factor, ...]
    tables: Mapping[str, np.ndarray]
    index: Mapping[str, int]
    codes: Mapping[str, Mapping[str, int]]
    sizes: tuple[int, ...]
    scopes: tuple[tuple[int, ...], ...]
    decomposes: bool
    summed_helpers: frozenset[int]
    chains: Mapping[int, list[tuple[int, int, int]]]

    def __init__(self, states: States, factors: Iterable[Factor]) -> None:
        if type(self) is Model:
            raise ModelError("Model is only a base class. Build a BayesianNetwork or a MarkovNetwork.")
        labels, codes = _declare(states)
        vars(self).update(
            variables=tuple(labels),
            states=MappingProxyType(labels),
            index=MappingProxyType({name: position for position, name in enumerate(labels)}),
            codes=MappingProxyType(codes),
            sizes=tuple(map(len, labels.values())),
        )
        given = factor_tuple(factors)
        vars(self).update(scopes=tuple(self.scope_of(position, factor) for position, factor in enumerate(given)))
        self._check_structure()
        named = self._tie([factor.ordered(self.states) for factor in given])
        tables = {name: table for factor in named for name, table in factor.parameters.items()}
        vars(self).update(factors=named, tables=MappingProxyType(tables))
        decomposes = any(factor.decomposes for factor in named)
        decomposed, summed = self._decompose(lambda factor: True) if decomposes else (None, frozenset())
        vars(self).update(_decomposed=decomposed, decomposes=decomposes, summed_helpers=summed, chains={})

    def _decompose(self, chosen: Callable[[Factor], bool]) -> tuple["Model | None", frozenset[int]]:
        """With the `chosen` factors in pieces and the others written out; and the helpers that must be summed."""
        states: dict[str, Any] = {}
        kept, added, chains = list(self.factors), list[Factor](), {}
        summed: set[int] = set()

        def helper(child: str, number: int, size: int) -> str:
            name = f"{child}~{number}"
            while name in self.states or name in states:
                name += "'"
            states[name] = size
            return name

        for position, factor in enumerate(self.factors):
            if factor.decomposes:
                first, whole = len(self.states) + len(states), not chosen(factor)
                *more, kept[position] = (
                    [Factor(factor.variables, factor.values, factor.name)] if whole else factor.pieces(helper)
                )
                places = [*range(len(kept) + len(added), len(kept) + len(added) + len(more)), position]
                if not whole and (slots := factor.slots):
                    chains[position] = [(places[piece], axis, self.index[name]) for piece, axis, name in slots]
                added += more
                summed.update(() if factor.helpers_may_be_maximised else range(first, len(self.states) + len(states)))
        if kept == list(self.factors):
            return None, frozenset()
        pieces = type(self)({**self.states, **states}, kept + added)
        vars(pieces).update(chains=MappingProxyType(chains))
        return pieces, frozenset(summed)

    @property
    def decomposed(self) -> "Model":
        """The same distribution with each factor that decomposes as its small pieces. Its helper variables, `Y~0`,
        `Y~1`, ... for the child `Y`, and their factors come after this model's own. With none it is this model."""
        return vars(self)["_decomposed"] or self

    @property
    def written_out(self) -> "Model":
        """The same distribution with each factor as a whole table, which may be too large."""
        return self._partly_decomposed(False) if self.decomposes else self

    @property
    def for_maxima(self) -> "Model":
        """The same with only those factors in pieces whose helpers may be maximised over."""
        model = self.given({})
        return model._partly_decomposed(True) if model.summed_helpers else model.decomposed

    def given(self, codes: Mapping[str, int]) -> "Model":
        """With each large factor whose helpers must be summed as it is where these variables have these states."""

        def make() -> Any:
            large = (f.decomposes and prod(f.shape) > _LARGE_CELLS for f in self.factors)
            factors = tuple(f.given(codes) if is_large else f for f, is_large in zip(self.factors, large, strict=True))
            return factors != self.factors and type(self)(self.states, factors)

        return (self.summed_helpers and cached(self, ("given", *codes.items()), make)) or self

    def _partly_decomposed(self, for_maxima: bool) -> "Model":
        def make() -> Any:
            return self._decompose(lambda factor: for_maxima and factor.helpers_may_be_maximised)[0]

        return cached(self, ("decomposed", for_maxima), make)

    @cached_property
    def table_scopes(self) -> Mapping[str, list[tuple[str, ...]]]:
        """For each of `tables`, the variables along its axes in each factor that uses it."""
        uses: dict[str, list[tuple[str, ...]]] = {}
        for factor in self.factors:
            for name, scope in factor.parameter_scopes.items():
                uses.setdefault(name, []).append(scope)
        return MappingProxyType(uses)

    @property
    def axes(self) -> Mapping[str, tuple[str, ...]]:
        """The states of each name that may stand for an axis of a table."""
        return self.states

    @property
    def is_bayesian(self) -> bool:
        return isinstance(self, BayesianNetwork)

    def labels_of(self, name: str) -> Labels:
        """Those of a variable that evidence names."""
        if isinstance(name, str) and name in self.index:
            return Labels(name, self.codes[name])
        strings = "" if isinstance(name, str) else " Names are strings."
        raise EvidenceError(f"The model has no variable {name!r}.{strings} {suggest(name, self.variables)}")

    def scope_of(self, position: int, factor: Factor) -> tuple[int, ...]:
        """Raises an error, at `position`, if the factor does not fit the states."""
        try:
            scope = tuple([self.index[name] for name in factor.variables])
        except KeyError as error:
            (unknown,) = error.args
            raise FactorError.at(
                position,
                f"The factor over {factor.variables} uses {unknown!r}, which is not declared in the states. "
                f"{suggest(unknown, self.variables)}",
            ) from None
        shape = tuple([self.sizes[variable] for variable in scope])
        if not factor.awaits_states and factor.shape != shape:
            # Labels tell better than a shape what is amiss.
            factor.ordered(self.states)
            raise FactorError.at(
                position,
                f"The factor over {factor.variables} has shape {factor.shape}, but the states of these "
                f"variables call for {shape}. Give one axis per variable, in that order.",
            )
        return scope

    def _tie(self, factors: Sequence[Factor]) -> tuple[Factor, ...]:
        """Name every factor, and give those of one name the same array, which is validated once."""
        first: dict[str, tuple[Factor, np.ndarray]] = {}
        named: list[Factor] = []
        names = [self._default_name(at, f) if f.name is None else f.name for at, f in enumerate(factors)]
        pairs = list(zip(names, factors, strict=True))
        earliest = {name: factor.values for name, factor in reversed(pairs) if not factor.decomposes}
        sound = sound_tables(earliest.values(), conditional=self.is_bayesian)
        for position, (name, factor) in enumerate(pairs):
            if factor.decomposes:
                if self.is_bayesian and not factor.is_conditional:
                    raise FactorError.at(
                        position,
                        f"{factor!r} is a constraint, and no conditional table. Put it in a MarkovNetwork, or use "
                        "tv.gate or an automaton with an output.",
                    )
                named.append(factor.renamed(factor.variables, name))
                continue
            if name not in first:
                first[name] = factor, factor.values if id(factor.values) in sound else self._table(position, factor)
            owner, table = first[name]
            if (owner.name is None) != (factor.name is None):
                explicit, default = (factor, owner) if owner.name is None else (owner, factor)
                raise FactorError.at(
                    position,
                    f"The factor over {explicit.variables} is named {name!r}, which is also the default name of the "
                    f"factor over {default.variables}. Give either another name, or name both to tie their tables.",
                )
            if not (same_table(factor.values, owner.values) or same_table(self._table(position, factor), table)):
                shapes = owner.values.shape, factor.values.shape
                difference = "values" if shapes[0] == shapes[1] else f"shapes, {shapes[0]} and {shapes[1]}"
                raise FactorError.at(
                    position,
                    f"The factors over {owner.variables} and {factor.variables} are both named {name!r}, so they "
                    f"share one table, but they have different {difference}. Give them one table or two names.",
                )
            finished = factor.name is not None and factor.values is table
            named.append(factor if finished else unchecked_factor(factor.variables, table, name))
        for position, factor in enumerate(named):
            if factor.decomposes and factor.name in first:
                raise FactorError.at(
                    position, f"A decomposed and a plain factor are both named {factor.name!r}. Rename one."
                )
        return tuple(named)

    def _check_structure(self) -> None:
        """Any scopes will do, unless the kind of network says otherwise."""

    def _default_name(self, position: int, factor: Factor) -> str:
        return f"f{position}"

    def _table(self, position: int, factor: Factor) -> np.ndarray:
        """The table that the model keeps for a factor."""
        values = factor.values
        if values.min() < 0:
            index = tuple(np.argwhere(values < 0)[0].tolist())
            place = f" at {self._describe(factor.variables, index)}" if index else ""
            raise FactorError.at(
                position,
                f"The factor over {factor.variables} has the negative value {values[index]:g}{place}. "
                "Expected weights of 0 or more; if these are logarithms, take their exponential.",
                index[:-1],
            )
        return values

    def _describe(self, variables: Sequence[str], index: Sequence[int]) -> str:
        return ", ".join(f"{name}={self.states[name][code]}" for name, code in zip(variables, index, strict=True))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"A {type(self).__name__} is immutable. Its methods replace, add and remove give new ones."
        )

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        scopes = [f if f.decomposes else (f.variables, f.name) for f in self.factors]
        return _restore, (type(self), dict(self.states), scopes, dict(self.tables), dict(self.origin))

    def __repr__(self) -> str:
        entries = sum(table.size for table in self.tables.values())
        distinct = len({factor.name for factor in self.factors})
        tied = f" sharing {plural(distinct, 'table')}" if distinct < len(self.factors) else ""
        return (
            f"<{type(self).__name__}: {plural(len(self.variables), 'variable')} ({abridged(self.variables)}), "
            f"{plural(len(self.factors), 'factor')}{tied}, {plural(entries, 'value')}>"
        )


class MarkovNetwork(Model):
    """A distribution proportional to the product of non-negative factors.

    `states` maps each variable to its labels, or to a number: 3 means "0", "1", "2". A factor with no name is called
    `f0`, `f1`, ... by its position. A variable may be in no factor.

    >>> MarkovNetwork({"A": ["no", "yes"], "B": 2}, [Factor(("A", "B"), [[0, 3], [2, 2]])])
    <MarkovNetwork: 2 variables (A, B), 1 factor, 4 values>
    """


class BayesianNetwork(Model):
    """A product of conditional probability tables, one per variable, over an acyclic graph.

    A factor's last variable is its child and its default name; the others are the parents. A row within 1% of
    summing to one is divided by its sum, unless it is already within rounding of one. Any other row is an error.

    Attributes:
        parents: Each variable's parents, in the order of its table's axes.
        children: Each variable's children, in declared order.
        topological_order: Variable positions, parents before children and otherwise as declared.
        cpt_positions: For each variable position, the position in `factors` of its table.
    """

    parents: Mapping[str, tuple[str, ...]]
    topological_order: tuple[int, ...]
    cpt_positions: tuple[int, ...]
    _families: Sequence[Sequence[int]]

    def _check_structure(self) -> None:
        cpts = self._find_cpts()
        parents = [self.scopes[position][:-1] for position in cpts]
        order = acyclic_order(
            self.variables,
            parents,
            lambda cycle, shown: FactorError.at(
                max(cpts[variable] for variable in cycle),
                f"The network has a cycle: {shown}. Remove one of these arcs; note that a factor's last variable is "
                "its child.",
            ),
        )
        named = {
            name: tuple([self.variables[parent] for parent in positions])
            for name, positions in zip(self.variables, parents, strict=True)
        }
        vars(self).update(
            parents=MappingProxyType(named), topological_order=order, cpt_positions=cpts, _families=parents
        )

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        return MappingProxyType(children_of(self.parents))

    def ancestors(self, variables: Iterable[int]) -> set[int]:
        """The positions of these variables and of all that lie above them."""
        seen = set(variables)
        return seen if len(seen) == len(self.variables) else reached(seen, self._families.__getitem__)

    def needed_factors(self, variables: Iterable[int]) -> tuple[int, ...]:
        """The table of any variable that is not their ancestor sums to one. Ancestors of the evidence are always kept,
        however far from the targets, so pruning cannot hide that it is impossible."""
        return tuple(sorted([self.cpt_positions[variable] for variable in self.ancestors(variables)]))

    def _find_cpts(self) -> tuple[int, ...]:
        cpts: dict[int, int] = {}
        for position, scope in enumerate(self.scopes):
            if not scope:
                raise FactorError.at(
                    position,
                    f"Factor {position} has no variables, so it has no child. Remove it or use a MarkovNetwork.",
                )
            if cpts.setdefault(scope[-1], position) != position:
                raise FactorError.at(
                    position,
                    f"{self.variables[scope[-1]]!r} is the child, that is the last variable, of both factor "
                    f"{cpts[scope[-1]]} and factor {position}. Give each variable exactly one table.",
                )
        for variable, name in enumerate(self.variables):
            if variable not in cpts:
                raise ModelError(f"{name!r} has no probability table. Add a factor whose last variable is {name!r}.")
        return tuple(cpts[variable] for variable in range(len(cpts)))

    def _default_name(self, position: int, factor: Factor) -> str:
        return factor.variables[-1]

    def _table(self, position: int, factor: Factor) -> np.ndarray:
        values = super()._table(position, factor)
        sums = row_sums(values)
        error = np.abs(sums - 1)
        if error.max() > ROW_TOLERANCE:
            *parents, child = factor.variables
            row = tuple(np.argwhere(error > ROW_TOLERANCE)[0].tolist())
            given = f" given {self._describe(parents, row[:-1])}" if parents else ""
            raise FactorError.at(
                position,
                f"The probabilities of {child!r}{given} sum to {sums[row]:.6g}; expected 1, within 1%. "
                "Correct the row, or the order of the table's axes.",
                row[:-1],
            )
        return freeze(normalised(values, sums), "a normalised table")


class FactorError(ModelError):
    """A `ModelError` that knows which factor and row are at fault, so that a reader can point to their line."""

    position: int
    row: tuple[int, ...] | None

    @classmethod
    def at(cls, position: int, message: str, row: tuple[int, ...] | None = None) -> "FactorError":
        error = cls(message)
        error.position, error.row = position, row
        return error


def check_model(model: Any) -> None:
    if isinstance(model, Model):
        return
    if hasattr(type(model), "unroll"):
        raise ModelError(
            "A DynamicNetwork has no length, and this needs one. Pass model.unroll(n). tv.compile and tv.fit take it "
            "as it is."
        )
    if hasattr(model, "utilities"):
        raise ModelError(
            "An InfluenceDiagram has probabilities only once its decisions are made. Pass tv.decide(diagram).network, "
            "which follows the best policies, or diagram.network, which decides at random."
        )
    raise ModelError(
        f"Expected a model, not {type(model).__name__}. Get one from tv.read or tv.example, or from another library's "
        "with tv.from_pgmpy or tv.from_pyagrum."
    )


def _declare(states: States) -> tuple[dict[str, tuple[str, ...]], dict[str, Mapping[str, int]]]:
    """Each variable's labels and their codes. Variables that are declared alike share both."""
    if not isinstance(states, Mapping):
        raise ModelError(
            f"The states must map each variable to its labels, as in {{'A': ['no', 'yes'], 'B': 3}}; "
            f"got {type(states).__name__}."
        )
    labels, codes = {}, {}
    # Each entry holds on to the declaration, so that its id cannot be reused.
    known: dict[int, tuple[object, tuple[str, ...], Mapping[str, int]]] = {}
    for name, declared in states.items():
        if not isinstance(name, str):
            raise ModelError(f"Variable names are strings, but the states declare {name!r}. Use {str(name)!r}.")
        if id(declared) not in known:
            own = state_labels(name, declared)
            known[id(declared)] = declared, own, MappingProxyType({label: code for code, label in enumerate(own)})
        _, labels[str(name)], codes[str(name)] = known[id(declared)]
    return labels, codes


def _restore(kind: type[Model], states: States, scopes: list[Any], tables: dict[str, Any], origin: Any = ()) -> Model:
    shared = {name: freeze(table, name) for name, table in tables.items()}
    factors = [f if isinstance(f, Factor) else Factor(f[0], shared[f[1]], f[1]) for f in scopes]
    return with_origin(kind(states, factors), origin)
