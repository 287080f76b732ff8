"""How one posterior probability moves with every entry of every table."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from tensorve.cases.evidence import evidence_weights
from tensorve.inference.asking import Asked
from tensorve.inference.question import Given, Keywords, Options, Question
from tensorve.inference.questions.marginals import marginals
from tensorve.model import BayesianNetwork, Model
from tensorve.model.networks import check_model
from tensorve.model.structure import position_of

_UNDERFLOW = 2000.0
_ROUNDING = 64 * np.finfo(float).eps


class Influence(NamedTuple):
    """One entry of a table."""

    table: str
    states: dict[str, str]
    """The entry's labels by variable, the child last; of the first factor, if the table is tied."""
    value: float
    derivative: float


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """What `sensitivity` found.

    Attributes:
        probability: The posterior probability that was asked about.
        derivatives: Its derivative with respect to each entry, by the table's name and in its shape.
    """

    model: Model
    probability: float
    derivatives: dict[str, np.ndarray]

    def ranked(self, count: int | None = 10) -> list[Influence]:
        """The entries with the largest derivatives in magnitude, largest first. None is all.

        In a Bayesian network they are only those that one would revise: a row of two is listed once, by its smaller
        entry, and the logic of a gate not at all.
        """
        model, names = self.model, list(self.derivatives)
        flat = np.concatenate([np.zeros(0), *(table.ravel() for table in self.derivatives.values())])
        ends = np.cumsum([table.size for table in self.derivatives.values()])
        ranking = []
        order = np.argsort(-np.abs(flat), kind="stable")
        for cell in (order[self._revisable()[order]] if model.is_bayesian else order)[:count]:
            which = int(ends.searchsorted(cell, side="right"))
            name, table = names[which], model.tables[names[which]]
            index = np.unravel_index(cell - ends[which] + table.size, table.shape)
            variables = model.table_scopes[name][0]
            states = {variable: model.states[variable][code] for variable, code in zip(variables, index, strict=True)}
            ranking.append(Influence(name, states, float(table[index]), float(flat[cell])))
        return ranking

    def _revisable(self) -> np.ndarray:
        free = {name: rows for factor in self.model.factors for name, rows in factor.free_rows.items()}
        found = [np.zeros(0, bool)]
        for name in self.derivatives:
            table = self.model.tables[name]
            is_gate = table.ndim > 1 and bool((table.max(axis=-1) == 1).all())
            own = np.full(table.shape, not is_gate) & free.get(name, True)
            if table.shape[-1] == 2:
                own &= np.arange(2) == (table[..., 1:] <= table[..., :1])
            found.append(own.ravel())
        return np.concatenate(found)

    def __repr__(self) -> str:
        lines = [f"<Sensitivity of a probability of {self.probability:.6g}"]
        for table, states, value, derivative in self.ranked():
            entry = ", ".join(f"{variable}={label}" for variable, label in states.items())
            lines.append(f"  {derivative:+10.4g}  {table}[{entry}] = {value:.4g}")
        return "\n".join(lines) + ">"


def sensitivity(
    model: Model,
    target: str,
    state: Any,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> Sensitivity:
    """The derivative of P(target = state | evidence) with respect to every table entry, zeros included.

    In a Bayesian network the rest of the entry's row moves in proportion, so that the row still sums to one; if the
    rest is all zero, in equal shares. A tied table moves everywhere at once.
    """
    check_model(model)
    variable, code = position_of(model, target, "target"), model.labels_of(target).code(state)
    posterior, limits = marginals(model, [target], evidence, likelihoods, **options), Options(**options)
    work, weights = limits.working_model(model), evidence_weights(model, evidence, likelihoods)
    derivatives = {name: np.zeros(table.shape) for name, table in model.tables.items()}
    allowed = weights.get(variable, np.ones(model.sizes[variable])) > 0
    if allowed[code] and allowed.sum() > 1:
        families = [at for at in _connected_factors(work, variable, weights) if work.factors[at].name in derivatives]
        question = Question(((variable,),), given=(Given.side_by_side((target,)),), families=frozenset(families))
        asked = Asked(model, question, weights, limits)
        for position, cells, partial in _partials(asked, work, code, posterior.log_evidence):
            derivatives[str(work.factors[position].name)][cells] += partial
    if isinstance(model, BayesianNetwork):
        with np.errstate(invalid="ignore"):
            derivatives = {name: _covaried(model.tables[name], partial) for name, partial in derivatives.items()}
    return Sensitivity(model, float(posterior[target][code]), derivatives)


def _connected_factors(model: Model, target: int, evidence: Mapping[int, np.ndarray]) -> set[int]:
    """Those that the evidence does not separate from the target. Any other cancels from its posterior."""
    holders = defaultdict(list)
    for position in model.needed_factors([target, *evidence]):
        for variable in model.scopes[position]:
            if variable not in evidence or np.count_nonzero(evidence[variable]) > 1:
                holders[variable].append(position)
    found = holders.pop(target, [])
    for position in found:
        found += [other for variable in model.scopes[position] for other in holders.pop(variable, ())]
    return set(found)


def _partials(asked: Asked, work: Model, code: int, log_evidence: float) -> list[tuple[int, Any, np.ndarray]]:
    """For each table as the evidence cut it: a factor's position, the cells that are left, and their derivatives.

    With P the probability, that is `P (1 - P) / entry` times how much more often the entry is used given the state than
    given any other. So that this is defined at a zero, a zero is given a logarithm so low that whatever passes through
    it is below the smallest float.
    """
    lowered, ((variable,),) = asked.lowered, asked.question.targets or ()

    def left(variable: int) -> np.ndarray:
        return lowered.states.get(variable, np.arange(work.sizes[variable]))

    tops = (table.max() for table in (*(factor.values for factor in work.factors), *asked.evidence.values()))
    zero = min(0, log_evidence) - sum(np.log(max(1, top)) for top in tops) - np.log(work.sizes).sum() - _UNDERFLOW
    logs = [np.log(table, np.full(table.shape, zero), where=table > 0) for _, table, _ in lowered.families]
    is_state = left(variable) == code
    result = lowered.compiled.run(arguments=[np.where([is_state, ~is_state], 0, zero), *logs], batch=(2,))
    both = result.log_total.sum() - 2 * np.logaddexp(*result.log_total)

    found, start = [], len(is_state)
    for (position, table, uses), log in zip(lowered.families, logs, strict=True):
        (given, other), start = result.log_shares[:, start : start + table.size], start + table.size
        with np.errstate(all="ignore"):
            larger, gap = np.maximum(given, other), given - other
            # A gap within the rounding of two equal terms is none, however large they are.
            gap = np.where(abs(gap) > _ROUNDING * (1 - larger), gap, 0)
            size = both + np.log(uses) + larger + np.log(-np.expm1(-abs(gap)))
            # The differences add up to zero, which gives the digits of the entry that is used most.
            most = np.minimum(given, other).argmax()
            partial = np.sign(gap) * np.exp(size - log.ravel())
            if table.flat[most] > 0:
                partial[most] = -np.delete(np.sign(gap) * np.exp(size - log.flat[most]), most).sum()
        found.append((position, np.ix_(*map(left, work.scopes[position])), partial.reshape(table.shape)))
    return found


def _covaried(table: np.ndarray, partial: np.ndarray) -> np.ndarray:
    def others(values: np.ndarray) -> np.ndarray:
        """The sum of the rest of the row, without the cancellation of a total less one entry."""
        before, after = np.zeros_like(values), np.zeros_like(values)
        before[..., 1:] = values[..., :-1].cumsum(axis=-1)
        after[..., :-1] = values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        return before + after

    if table.shape[-1] == 1:
        return np.zeros_like(table)
    rest = others(table)
    evenly = others(partial) / (table.shape[-1] - 1)
    return partial - np.divide(others(np.where(table > 0, partial * table, 0)), rest, out=evenly, where=rest > 0)
