"""Changing a model. Each method gives a new one, which is checked as a whole, and leaves the old one as it was."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from tensorve.errors import ModelError, suggest
from tensorve.model.factor import Factor, factor_tuple
from tensorve.model.structure import Names, positions_of
from tensorve.model.table import Table
from tensorve.text import some

Factors = Factor | Sequence[Factor]


class Editable:
    """The part of a model that makes others from it.

    Attributes:
        origin: What its file held beside the model, such as GeNIe's drawing. Edits keep it, and `write` puts it back.
    """

    states: Mapping[str, tuple[str, ...]]
    factors: tuple[Factor, ...]
    origin: Mapping[str, Any] = MappingProxyType({})

    @property
    def is_bayesian(self) -> bool:
        raise NotImplementedError

    def rebuilt(self, states: Mapping[str, Any], factors: Iterable[Factor]) -> Self:
        """A model of the same kind and origin."""
        return with_origin(type(self)(states, factors), self.origin)  # type: ignore[call-arg]

    def table(self, name: str) -> Table:
        """The factor of this name, or in a Bayesian network that of this variable, with its labels."""
        if isinstance(name, str) and name in self._by_name:
            return Table.of(self.factors[self._by_name[name][0]], self.states)
        if isinstance(name, str) and self.is_bayesian and name in self.states:
            (position,) = self._by_key[name,]
            # With no name, `replace` asks whether a change to a tied table is meant for all its uses.
            return Table.of(self.factors[position], self.states).called(None)  # type: ignore[return-value]
        raise self._unknown(name)

    def replace(self, *factors: Factors) -> Self:
        """A model with these factors in place of those that have the same names.

        A factor with no name takes the place of its child's table, or in a Markov network of the one factor over the
        same variables. It may have other parents than before. The name of a tied table replaces every use of it.
        """
        return self.rebuilt(self.states, self._replaced(factors))

    def add(self, states: Mapping[str, Any] | None = None, *factors: Factors) -> Self:
        """A model with more variables and factors. A factor whose child has a table already takes that one's place."""
        if not isinstance(states, Mapping | None):
            raise ModelError("add takes the new variables' states first, and then factors. With no new ones, pass {}.")
        for name in self.states.keys() & (states or {}):
            raise ModelError(f"The model has a variable {name!r} already. Choose another name, or call replace.")
        added, changed = list[Factor](), list[Factor]()
        for factor in listed(factors):
            (changed if self.is_bayesian and self.states.keys() & factor.variables[-1:] else added).append(factor)
        every = {**self.states, **(states or {})}
        return self.rebuilt(every, self._replaced(changed) + self._named(added))

    def remove(self, variables: Names, *factors: Factors) -> Self:
        """A model without these variables and their factors.

        In a Bayesian network each child that stays needs a new table among `factors`, which act as in `replace`.
        """
        names = list(self.states)
        gone = {names[position] for position in positions_of(self, variables, "name")}
        kept = self._replaced(factors)
        orphans = [f.variables[-1] for f in kept if self.is_bayesian and gone.intersection(f.variables[:-1])]
        if orphans := [name for name in orphans if name not in gone]:
            raise ModelError(
                f"Removing {some(sorted(gone))} would leave {some(orphans)} without a parent. Remove those too, or "
                "pass their new tables after the names."
            )
        states = {name: labels for name, labels in self.states.items() if name not in gone}
        return self.rebuilt(states, [factor for factor in kept if gone.isdisjoint(factor.variables)])

    def _named(self, added: list[Factor]) -> list[Factor]:
        """After a removal, the name that a factor's position would give it may be taken."""
        taken = {factor.name for factor in (*self.factors, *added)}
        names = (f"f{i}" for i in range(len(self.factors), 2 * len(taken) + len(self.factors) + len(added)))
        free = (name for name in names if name not in taken)
        return added if self.is_bayesian else [f if f.name else f.called(next(free)) for f in added]

    def _replaced(self, factors: Sequence[Any]) -> list[Factor]:
        result, given, done = list(self.factors), listed(factors), set[int]()
        for new in given:
            positions = self._by_name.get(new.name) or self._matched_by_scope(new)
            if not done.isdisjoint(positions):
                raise ModelError(f"Two factors would replace the table {result[positions[0]].name!r}. Give only one.")
            done.update(positions)
            if isinstance(new, Table) and (old := self.factors[positions[0]]).decomposes:
                if old.variables == new.variables and np.array_equal(old.values, new.ordered(self.states).values):
                    continue
                warnings.warn(f"{old!r} becomes a plain table, with no parameters or rule of its own.", stacklevel=3)
            if len(positions) == 1:
                result[positions[0]] = new.called(new.name or self.factors[positions[0]].name)
                continue
            if new.variables not in (self.factors[position].variables for position in positions):
                raise ModelError(
                    f"The table {new.name!r} is tied, so its new values must be over the variables of one of its uses, "
                    f"such as {self.factors[positions[0]].variables}, and not over {new.variables}."
                )
            ordered = new.ordered(self.states)
            for position in positions:
                result[position] = ordered.renamed(self.factors[position].variables, new.name)
        return result

    def _key(self, factor: Factor) -> Any:
        """What a factor shares with one that it may replace: its child, or in a Markov network its variables."""
        return factor.variables[-1:] if self.is_bayesian else frozenset(factor.variables)

    @cached_property
    def _by_name(self) -> dict[Any, list[int]]:
        return _positions(factor.name for factor in self.factors)

    @cached_property
    def _by_key(self) -> dict[Any, list[int]]:
        return _positions(map(self._key, self.factors))

    def _matched_by_scope(self, new: Factor) -> list[int]:
        """For a factor whose name, if it has one, is not the model's."""
        positions = self._by_key.get(self._key(new), [])
        if new.name is not None and not (self.is_bayesian and positions and new.name == new.variables[-1]):
            raise self._unknown(new.name)
        if len(positions) != 1:
            raise ModelError(
                f"The model has {len(positions) or 'no'} tables that the factor over {new.variables} could replace. "
                "Give it the name of one, or call add."
            )
        if new.name is None and len(self._by_name[name := self.factors[positions[0]].name]) > 1:
            alone = f", or {new.variables[-1]!r} to change this use alone" * self.is_bayesian
            raise ModelError(
                f"The factor over {new.variables} would replace one use of the tied table {name!r}. Give it the name "
                f"{name!r} to change all of them{alone}, as factor.called(name) does."
            )
        return positions

    def _unknown(self, name: Any) -> ModelError:
        names = dict.fromkeys(str(factor.name) for factor in self.factors)
        return ModelError(f"The model has no table {name!r}. {suggest(name, names)}")


def _positions(keys: Iterable[Any]) -> dict[Any, list[int]]:
    found: dict[Any, list[int]] = {}
    for position, key in enumerate(keys):
        found.setdefault(key, []).append(position)
    return found


def listed(factors: Sequence[Any]) -> tuple[Factor, ...]:
    """From separate arguments, or from one list."""
    return factor_tuple(factors[0] if len(factors) == 1 and isinstance(factors[0], list | tuple) else factors)


def with_origin(model: Any, origin: Mapping[str, Any]) -> Any:
    """For a model that nobody has seen yet."""
    if origin:
        vars(model).update(origin=MappingProxyType(dict(origin)))
    return model
