"""An influence diagram: a Bayesian network in which some variables are chosen, and whose outcomes have utilities."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import isfinite
from numbers import Real
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from tensorve.errors import ModelError, suggest
from tensorve.model.editing import Factors, listed, with_origin
from tensorve.model.factor import Factor, factor_tuple
from tensorve.model.networks import BayesianNetwork, MarkovNetwork, States
from tensorve.model.rows import ROW_TOLERANCE, row_sums
from tensorve.model.structure import Names, acyclic_order, children_of, positions_of
from tensorve.model.table import Table
from tensorve.presentation import Presentable
from tensorve.text import abridged, plural, some, unused


class InfluenceDiagram(Presentable):
    """Chance variables, decisions and utilities. It is immutable, and equal only to itself.

    Args:
        states: The labels of every chance variable, and the options of every decision.
        factors: A conditional table for each chance variable. Decisions may be among its parents.
        decisions: For each decision, the variables that are known when it is made. Nothing is forgotten, so what an
            earlier decision knew need not be listed again.
        utilities: Tables of any sign, which add up. One with no name is called `U0`, `U1`, ... by its position.
        weights: For a utility's name, what it is multiplied by in that sum, if not 1.

    Attributes:
        variables, states, index, codes, sizes: Of the chance variables and the decisions together.
        parents: Each variable's causes, or for a decision what it knows.
        tables: As for a `Model`, of the chance variables alone.
        network: The Bayesian network in which every decision is made at random.
        topological_order: Variable positions, each after its `parents`.
    """

    factors: tuple[Factor, ...]
    decisions: Mapping[str, tuple[str, ...]]
    utilities: tuple[Factor, ...]
    weights: Mapping[str, float]
    network: BayesianNetwork
    parents: Mapping[str, tuple[str, ...]]
    tables: Mapping[str, np.ndarray]
    topological_order: tuple[int, ...]
    origin: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        states: States,
        factors: Iterable[Factor],
        decisions: Mapping[str, Names] | None = None,
        utilities: Iterable[Factor] = (),
        weights: Mapping[str, float] | None = None,
    ) -> None:
        declared, chances = MarkovNetwork(states, ()), factor_tuple(factors)
        known = _inputs(decisions)
        positions_of(declared, known, "decision")
        for name, own in known.items():
            positions_of(declared, own, f"input of {name!r} called")
        for factor in chances:
            if known.keys() & factor.variables[-1:] or factor.name in known:
                name = factor.name if factor.name in known else factor.variables[-1]
                raise ModelError(f"{name!r} is a decision, so it has no table. Remove the table, or the decision.")
        at_random = (_at_random(name, declared.states) for name in known)
        network = BayesianNetwork(declared.states, [*chances, *at_random])
        parents = {**network.parents, **known}
        vars(self).update(
            network=network,
            factors=network.factors[: len(chances)],
            decisions=MappingProxyType(known),
            parents=MappingProxyType(parents),
            tables=MappingProxyType({name: table for name, table in network.tables.items() if name not in known}),
            topological_order=acyclic_order(
                network.variables,
                [[network.index[parent] for parent in own] for own in parents.values()],
                lambda _, cycle: ModelError(
                    f"The diagram has a cycle: {cycle}. A decision cannot know a variable that comes after it."
                ),
            ),
        )
        vars(self).update(utilities=self._named_utilities(factor_tuple(utilities)))
        vars(self).update(weights=MappingProxyType(self._weights(weights or {})))

    def _named_utilities(self, utilities: tuple[Factor, ...]) -> tuple[Factor, ...]:
        taken, found = {*self.variables, *(factor.name for factor in self.factors)}, []
        reserved = taken | {factor.name for factor in utilities}
        for position, factor in enumerate(utilities):
            name = factor.name or unused(f"U{position}", reserved)
            if name in taken:
                raise ModelError(f"The utility {name!r} has the name of another node or table. Give it its own.")
            taken.add(name)
            self.network.scope_of(position, factor)
            found.append(Factor(factor.variables, factor.ordered(self.states).values, name))
        return tuple(found)

    def _weights(self, given: Mapping[str, float]) -> dict[str, float]:
        weights = {str(factor.name): 1.0 for factor in self.utilities}
        for name, weight in given.items():
            if name not in weights:
                raise ModelError(f"`weights` names {name!r}, which is not a utility. {suggest(name, weights)}")
            if not isinstance(weight, Real) or not isfinite(weight):
                raise ModelError(f"The weight of {name!r} is {weight!r}. Expected a finite number.")
            weights[name] = float(weight)
        return weights

    def __getattr__(self, name: str) -> Any:
        if name not in ("variables", "states", "index", "codes", "sizes", "labels_of"):
            raise AttributeError(f"An InfluenceDiagram has no attribute {name!r}.")
        return getattr(self.network, name)

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        return MappingProxyType(children_of(self.parents))

    def table(self, name: str) -> Table:
        """The table of a chance variable or a utility, with its labels."""
        own = {factor.name: factor for factor in (*self.factors, *self.utilities)}
        if name in self.decisions or not (name in own or name in self.index):
            raise ModelError(f"The diagram has no table {name!r}. {suggest(name, map(str, own))}")
        return Table.of(own[name], self.states) if name in self.weights else self.network.table(name)

    def replace(self, *factors: Factors) -> "InfluenceDiagram":
        """As for a `Model`. A utility is replaced by a factor with its name, or with no name and its variables."""
        chances, utilities = self._split(listed(factors))
        return self.rebuilt(self.network.replace(chances), self.decisions, utilities)

    def add(
        self,
        states: States | None = None,
        *factors: Factors,
        decisions: Mapping[str, Names] | None = None,
        utilities: Iterable[Factor] = (),
        weights: Mapping[str, float] | None = None,
    ) -> "InfluenceDiagram":
        """As for a `Model`, and with more utilities or other weights. `decisions` may give old ones more inputs."""
        more = {**self.decisions}
        for name, own in _inputs(decisions).items():
            if name in self.index and name not in self.decisions:
                raise ModelError(f"{name!r} is a chance variable. `decisions` maps a decision to what it knows.")
            more[name] = tuple(dict.fromkeys([*more.get(name, ()), *own]))
        fresh = MarkovNetwork(states or {}, ()).states
        at_random = [_at_random(name, fresh) for name in more if name in fresh]
        network = self.network.add(states, *listed(factors), *at_random)
        return self.rebuilt(network, more, (*self.utilities, *factor_tuple(utilities)), weights)

    def remove(self, names: Names, *factors: Factors) -> "InfluenceDiagram":
        """As for a `Model`. The names may be those of decisions and utilities too."""
        gone = dict.fromkeys([names] if isinstance(names, str) else names)
        chances, utilities = self._split(listed(factors))
        utilities = [factor for factor in utilities if factor.name not in gone]
        if broken := [factor.name for factor in utilities if gone.keys() & factor.variables]:
            raise ModelError(f"The utility {some(broken)} needs what would be removed. Remove it too, or replace it.")
        network = self.network.remove([name for name in gone if name not in self.weights], chances)
        known = {name: [v for v in own if v not in gone] for name, own in self.decisions.items() if name not in gone}
        return self.rebuilt(network, known, utilities)

    def _split(self, factors: tuple[Factor, ...]) -> tuple[list[Factor], list[Factor]]:
        """The chance tables among these, and the diagram's utilities with the others in their places."""
        chances, utilities = [], {factor.name: factor for factor in self.utilities}
        for factor in factors:
            scope, names = set(factor.variables), [factor.name] * (factor.name in utilities)
            if factor.name is None:
                names = [own.name for own in self.utilities if set(own.variables) == scope]
                ends_in_chance = factor.variables and factor.variables[-1] not in self.decisions
                if names and ends_in_chance and _is_conditional(factor):
                    names.append(factor.variables[-1])
            if len(names) > 1:
                raise ModelError(f"The factor over {factor.variables} could replace {some(names)}. Name it after one.")
            if names and utilities[names[0]] not in self.utilities:
                raise ModelError(f"Two factors would replace the utility {names[0]!r}. Give only one.")
            if names:
                utilities[names[0]] = factor.called(names[0])
            elif self.decisions.keys() & factor.variables[-1:]:
                raise ModelError(
                    f"The factor over {factor.variables} is no chance variable's table, and does not have the name "
                    f"of a utility. {suggest(factor.name, self.weights)}"
                )
            else:
                chances.append(factor)
        return chances, list(utilities.values())

    def rebuilt(
        self, network: Any, decisions: Mapping[str, Any], utilities: Iterable[Factor], changed: Any = None
    ) -> "InfluenceDiagram":
        """A diagram with the same origin, the same weights unless `changed`, and the chance tables of `network`."""
        utilities = list(utilities)
        chances = [factor for factor in network.factors if factor.name not in decisions]
        weights = {own.name: self.weights.get(own.name, 1) for own in utilities if own.name}
        weights.update(changed or {})
        return with_origin(InfluenceDiagram(network.states, chances, decisions, utilities, weights), self.origin)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("An InfluenceDiagram is immutable. Its methods replace, add and remove give new ones.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = dict(self.states), self.factors, dict(self.decisions), self.utilities, dict(self.weights)
        return _restore, (parts, dict(self.origin))

    def __repr__(self) -> str:
        names = abridged(list(self.decisions))
        decisions = plural(len(self.decisions), "decision") + f" ({names})" * bool(names)
        counts = plural(len(self.factors), "chance variable"), decisions, f"utilities {some(list(self.weights))}"
        return f"<InfluenceDiagram: {', '.join(counts)}>"


def _inputs(decisions: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(decisions, Mapping | None) or not all(map(np.iterable, (decisions or {}).values())):
        raise ModelError("`decisions` must map each decision to a list of what it knows, as in {'Drill': ['Result']}.")
    return {name: (own,) if isinstance(own, str) else tuple(own) for name, own in (decisions or {}).items()}


def _is_conditional(factor: Factor) -> bool:
    return factor.decomposes or bool(abs(row_sums(factor.values) - 1).max() <= ROW_TOLERANCE)


def _at_random(name: str, states: Mapping[str, tuple[str, ...]]) -> Factor:
    return Factor(name, np.full(len(states[name]), 1 / len(states[name])), name)


def _restore(parts: tuple[Any, ...], origin: Mapping[str, Any]) -> InfluenceDiagram:
    return with_origin(InfluenceDiagram(*parts), origin)
