"""Cuts out of a model's tables the states that the evidence of one question, and the zeros, rule out."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from contract import Limits
from tensorve import thresholds
from tensorve.errors import ImpossibleEvidenceError
from tensorve.model import Model


def impossible() -> ImpossibleEvidenceError:
    """The question that the user called adds the findings that are to blame."""
    return ImpossibleEvidenceError("The evidence is impossible: the model gives it probability exactly zero.")


def _nonzero(table: Any) -> Any:
    return table != 0 if isinstance(table, np.ndarray) else table


def cut_table(table: np.ndarray, scope: Sequence[int], states: Mapping[int, np.ndarray]) -> np.ndarray:
    """With only these states of these variables."""
    for axis, variable in enumerate(scope):
        if variable in states:
            table = table.take(states[variable], axis)
    return table


def sizes_given(sizes: Sequence[int], evidence: Mapping[int, np.ndarray]) -> list[int]:
    """How many states each variable has left."""
    return [int(np.count_nonzero(evidence[v])) if v in evidence else size for v, size in enumerate(sizes)]


class Restriction:
    """With `follow_zeros` it also drops each state that has only zeros in some table, until none is left to drop.

    Attributes:
        states: For each variable that lost states, the codes of those that are left.
        sizes: The numbers of states that are left.
        tables: For each factor position, its table over those states. Tied factors that are cut alike share one.
        weights: For each variable whose evidence is not all in the cut, its weights over the states that are left.
    """

    def __init__(
        self,
        model: Model,
        factors: Sequence[int],
        evidence: Mapping[int, np.ndarray],
        limits: Limits,
        follow_zeros: bool,
        scopes: Sequence[tuple[int, ...]],
    ) -> None:
        self.model, self.scopes = model, scopes
        self.states: dict[int, np.ndarray] = {}
        own = {position: model.factors[position] for position in factors}
        self._values = {position: f.table if f.decomposes else f.values for position, f in own.items()}
        for variable, weights in evidence.items():
            self._keep(variable, weights > 0)
        if follow_zeros:
            self._follow_zeros()
        self._spare_tied_tables(limits)

        self.sizes = tuple(len(self.states[v]) if v in self.states else size for v, size in enumerate(model.sizes))
        cuts: dict[Hashable, np.ndarray] = {}
        self.tables = {}
        for position, table in self._values.items():
            key = self._key(position)
            self.tables[position] = cuts[key] if key in cuts else cuts.setdefault(key, self._cut(position, table))
        left = ((v, w[self.states[v]] if v in self.states else w) for v, w in evidence.items())
        self.weights = {variable: weights for variable, weights in left if (weights != 1).any()}

    def codes(self, variable: int) -> np.ndarray:
        return self.states[variable] if variable in self.states else np.arange(self.model.sizes[variable])

    def _key(self, position: int) -> Hashable:
        scope = self.scopes[position]
        return id(self._values[position]), *(self.states[v].tobytes() if v in self.states else None for v in scope)

    def _cut(self, position: int, table: np.ndarray) -> np.ndarray:
        return cut_table(table, self.scopes[position], self.states)

    def _keep(self, variable: int, allowed: np.ndarray) -> bool:
        """Whether any state went."""
        (left,) = allowed.nonzero()
        if len(left) == len(allowed):
            return False
        if not len(left):
            raise impossible()
        self.states[variable] = self.states[variable][left] if variable in self.states else left
        return True

    def _follow_zeros(self) -> None:
        distinct = {id(table): table for table in self._values.values()}
        nonzero = {key: _nonzero(table) for key, table in distinct.items() if not table.all()}
        pending = dict.fromkeys(position for position, table in self._values.items() if id(table) in nonzero)
        holders = defaultdict(list)
        for position in pending:
            for variable in self.scopes[position]:
                holders[variable].append(position)
        while pending:
            position, _ = pending.popitem()
            table = self._cut(position, nonzero[id(self._values[position])])
            for axis, variable in enumerate(self.scopes[position] if not table.all() else ()):
                others = tuple(other for other in range(table.ndim) if other != axis)
                if self._keep(variable, np.asarray(table.any(axis=others))):
                    pending.update(dict.fromkeys(other for other in holders[variable] if other != position))

    def _spare_tied_tables(self, limits: Limits) -> None:
        """Each different cut of a tied table is a copy. Where those add up, only single states are cut from it."""
        uses = Counter(map(id, self._values.values()))
        tied = {self._key(position): position for position, table in self._values.items() if uses[id(table)] > 1}
        scopes = [self.scopes[position] for position in tied.values()]
        copies = 8 * sum(prod(len(self.codes(v)) for v in scope) for scope in scopes if self.states.keys() & scope)
        own = sum({id(table): table.nbytes for table in self._values.values()}.values())
        if copies > min(max(thresholds.TIED_COPIES * own, thresholds.TIED_BYTES), limits.memory // 16):
            for position, table in self._values.items():
                for variable in self.scopes[position] if uses[id(table)] > 1 else ():
                    if len(self.states.get(variable, ())) > 1:
                        del self.states[variable]
