"""Cuts out of a model's tables the states that the evidence of one question, and the zeros, rule out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from tensorve.errors import ImpossibleEvidenceError
from tensorve.model import Model

_NAMED = 6


def impossible(model: Model, observed: Mapping[int, object]) -> ImpossibleEvidenceError:
    if not observed:
        return ImpossibleEvidenceError("Every assignment of this model has weight zero. Check the zeros in its tables.")
    names = [model.variables[variable] for variable in observed]
    shown = ", ".join(map(repr, names[:_NAMED])) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
    return ImpossibleEvidenceError(
        f"The evidence on {shown} is impossible: the model gives it probability exactly zero. "
        "Check the findings against the zeros in its tables, or leave some out."
    )


class Restriction:
    """Attributes:
    states: For each variable that lost states, the codes of those that are left.
    tables: For each factor position, its table over the states that are left.
    weights: For each variable whose evidence does more than rule states out, its weights over those that are left.
    """

    def __init__(self, model: Model, factors: Sequence[int], evidence: Mapping[int, np.ndarray]) -> None:
        self.model, self.evidence = model, evidence
        self.states: dict[int, np.ndarray] = {}
        self.tables = {position: model.factors[position].values for position in factors}
        self._holders: dict[int, list[int]] = defaultdict(list)
        for position in factors:
            for variable in model.scopes[position]:
                self._holders[variable].append(position)
        for variable, weights in evidence.items():
            self._keep(variable, weights > 0)

    @property
    def sizes(self) -> tuple[int, ...]:
        sizes = list(self.model.sizes)
        for variable, codes in self.states.items():
            sizes[variable] = len(codes)
        return tuple(sizes)

    @property
    def weights(self) -> dict[int, np.ndarray]:
        left = ((v, w[self.states[v]] if v in self.states else w) for v, w in self.evidence.items())
        return {variable: weights for variable, weights in left if (weights != 1).any()}

    def codes(self, variable: int) -> np.ndarray:
        return self.states[variable] if variable in self.states else np.arange(self.model.sizes[variable])

    def restore(self, states: np.ndarray) -> np.ndarray:
        """Turns assignments (draws, variables) over the states that are left into the model's codes, in place."""
        for variable, codes in self.states.items():
            states[:, variable] = codes[states[:, variable]] if len(codes) > 1 else codes[0]
        return states

    def _keep(self, variable: int, allowed: np.ndarray) -> bool:
        """Whether any state went."""
        (left,) = allowed.nonzero()
        if len(left) == len(allowed):
            return False
        if not len(left):
            raise impossible(self.model, self.evidence)
        self.states[variable] = self.states[variable][left] if variable in self.states else left
        for position in self._holders[variable]:
            self.tables[position] = self.tables[position].take(left, self.model.scopes[position].index(variable))
        return True

    def follow_zeros(self) -> None:
        """Drops each state that has only zeros in some table, until none is left to drop."""
        pending = dict.fromkeys(self.tables)
        while pending:
            position, _ = pending.popitem()
            for axis, variable in enumerate(self.model.scopes[position]):
                table = self.tables[position]
                if not axis and table.all():
                    break
                others = tuple(other for other in range(table.ndim) if other != axis)
                if self._keep(variable, np.asarray(table.any(axis=others))):
                    pending.update(dict.fromkeys(other for other in self._holders[variable] if other != position))
