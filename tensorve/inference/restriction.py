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


def _nonzero_cells(table: Any) -> int:
    return int(np.count_nonzero(table)) if isinstance(table, np.ndarray) else len(table)


def cut_table(table: np.ndarray, scope: Sequence[int], states: Mapping[int, np.ndarray]) -> np.ndarray:
    """With only these states of these variables."""
    for axis, variable in enumerate(scope):
        if variable in states:
            table = table.take(states[variable], axis)
    return table


def uncut_codes(codes: np.ndarray, states: Mapping[int, np.ndarray]) -> np.ndarray:
    """Turns positions among the `states` that are left, (..., variables), into the codes before the cut, in place."""
    for variable, left in states.items():
        codes[..., variable] = left[codes[..., variable]] if len(left) > 1 else left[0]
    return codes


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
        self.tables: dict[int, Any] = {}
        for variable, weights in evidence.items():
            self._keep(variable, weights)
        uses = Counter(map(id, self._values.values()))
        if follow_zeros:
            self._follow_zeros(uses)
        tied = [position for position, table in self._values.items() if uses[id(table)] > 1]
        if tied and self._spare_tied_tables(tied, limits):
            self.tables = {}

        self.sizes = tuple([len(self.states[v]) if v in self.states else size for v, size in enumerate(model.sizes)])
        cuts: dict[Hashable, np.ndarray] = {}
        for position in tied:
            key = self._key(position)
            self.tables[position] = cuts[key] if key in cuts else cuts.setdefault(key, self._cut(position))
        self.tables = {at: self.tables[at] if at in self.tables else self._cut(at) for at in self._values}
        left = ((v, w[self.states[v]] if v in self.states else w) for v, w in evidence.items())
        self.weights = {variable: weights for variable, weights in left if set(weights.tolist()) != {1}}

    def codes(self, variable: int) -> np.ndarray:
        return self.states[variable] if variable in self.states else np.arange(self.model.sizes[variable])

    def _key(self, position: int) -> Hashable:
        scope = self.scopes[position]
        return id(self._values[position]), *(self.states[v].tobytes() if v in self.states else None for v in scope)

    def _cut(self, position: int) -> np.ndarray:
        return cut_table(self._values[position], self.scopes[position], self.states)

    def _keep(self, variable: int, allowed: np.ndarray) -> bool:
        """Whether any state went."""
        (left,) = allowed.nonzero()
        if len(left) == len(allowed):
            return False
        if not len(left):
            raise impossible()
        self.states[variable] = self.states[variable][left] if variable in self.states else left
        return True

    def _follow_zeros(self, uses: Counter[int]) -> None:
        """Leaves in `tables` the last cut of each table that has zeros and is not tied."""
        distinct = {id(table): table for table in self._values.values()}
        has_zeros = {key for key, table in distinct.items() if _nonzero_cells(table) < table.size}
        pending = dict.fromkeys(at for at, table in reversed(self._values.items()) if id(table) in has_zeros)
        holders = defaultdict(list)
        for position in pending:
            for variable in self.scopes[position]:
                holders[variable].append(position)
        while pending:
            position, _ = pending.popitem()
            scope, table = self.scopes[position], self._cut(position)
            if not (cells := _nonzero_cells(table)):
                raise impossible()
            if uses[id(self._values[position])] == 1:
                self.tables[position] = table
            for axis, size in enumerate(table.shape):
                # No state goes unless there are zeros enough to fill its slice.
                if (table.size - cells) * size >= table.size:
                    others = (*range(axis), *range(axis + 1, table.ndim))
                    if self._keep(scope[axis], np.asarray(table.any(axis=others))):
                        self.tables.pop(position, None)
                        pending.update(dict.fromkeys(other for other in holders[scope[axis]] if other != position))

    def _spare_tied_tables(self, tied: list[int], limits: Limits) -> bool:
        """Each different cut of a tied table is a copy. Where those add up, only single states are cut from it."""
        scopes = [self.scopes[position] for position in {self._key(position): position for position in tied}.values()]
        copies = 8 * sum(prod(len(self.codes(v)) for v in scope) for scope in scopes if self.states.keys() & scope)
        own = sum({id(table): table.nbytes for table in self._values.values()}.values())
        if copies <= min(max(thresholds.TIED_COPIES * own, thresholds.TIED_BYTES), limits.memory // 16):
            return False
        for variable in {variable for position in tied for variable in self.scopes[position]}:
            if len(self.states.get(variable, ())) > 1:
                del self.states[variable]
        return True
