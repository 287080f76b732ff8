"""Posterior entropy, mutual information, and what to observe next. All are in nats."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from tensorve.cases.evidence import evidence_weights
from tensorve.inference.posterior import Target, TargetsLike
from tensorve.inference.question import Keywords
from tensorve.inference.questions.marginals import marginals
from tensorve.model import Model
from tensorve.model.labels import SETS
from tensorve.model.networks import check_model
from tensorve.model.structure import positions_of

_ROUNDING = 16 * np.finfo(float).eps


class Informativeness(NamedTuple):
    variable: str
    information: float
    """Its mutual information with the target, given the evidence: the expected fall in the target's entropy."""


def _entropy(logs: np.ndarray) -> float:
    """The logarithm of the likeliest state is taken from the sum of the others, which keeps it where they are tiny."""
    others = np.delete(logs, logs.argmax())
    others = others[others > -np.inf]
    rest = np.exp(others).sum()
    return abs(float(np.exp(others) @ others + (1 - rest) * np.log1p(-rest)))


def _information(logs: np.ndarray) -> float:
    """Between the rows and the columns of a joint table, as a sum of terms none of which is negative.

    A cell p whose marginals have the product q adds `p log(p / q) - p + q`, which is computed from `p - q`.
    """
    logs = logs[np.ix_((logs > -np.inf).any(axis=1), (logs > -np.inf).any(axis=0))]
    rows, columns = np.logaddexp.reduce(logs, axis=1), np.logaddexp.reduce(logs, axis=0)
    ratio = logs - rows[:, None] - columns
    ratio[abs(ratio) < _ROUNDING * (1 - rows[:, None] - columns)] = 0
    p, q = np.exp(logs), np.exp(rows[:, None] + columns)
    excess = np.where(ratio < 1, q * np.expm1(np.minimum(ratio, 1)), p - q)
    # That sums to zero along each row and column, which gives its digits in the likeliest ones.
    row, column = rows.argmax(), columns.argmax()
    excess[:, column] = -np.delete(excess, column, axis=1).sum(axis=1)
    excess[row] = -np.delete(excess, row, axis=0).sum(axis=0)
    near = (abs(ratio) < 1e-3) & (q > 0)
    relative = np.where(near, excess, 0) / np.where(near, q, 1)
    series = q * relative**2 * (1 / 2 - relative * (1 / 6 - relative * (1 / 12 - relative / 20)))
    return float(np.where(near, series, p * np.where(p > 0, ratio, 0) - excess).clip(0).sum())


def _names(model: Model, target: str | Iterable[str]) -> tuple[str, ...]:
    check_model(model)
    return tuple(model.variables[variable] for variable in positions_of(model, target, "target"))


def entropy(
    model: Model,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """The posterior entropy of one target (a name, or a tuple for a joint), or a dict for a list of them or None."""
    posterior = marginals(model, targets, evidence, likelihoods, **options)
    entropies = {target: _entropy(posterior.log(target)) for target in posterior}
    return entropies[targets] if isinstance(targets, str | tuple) else entropies


def mutual_information(
    model: Model,
    first: Target,
    second: Target,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> float:
    """Between two variables, or tuples of variables, given the evidence."""
    x, y = _names(model, first), _names(model, second)
    both = tuple(dict.fromkeys(x + y))
    logs = marginals(model, [both], evidence, likelihoods, **options).log(both)
    # Each state of the variables that the two have in common is known from either, and leaves a table of the others.
    common, own = [name for name in x if name in y], [name for name in x if name not in y]
    logs = logs.transpose([both.index(name) for name in dict.fromkeys([*common, *own, *y])])
    logs = logs.reshape(*(prod(len(model.states[name]) for name in names) for names in (common, own)), -1)
    totals = np.logaddexp.reduce(logs.reshape(len(logs), -1), axis=1)
    given = (
        np.exp(total) * _information(table - total)
        for table, total in zip(logs, totals, strict=True)
        if total > -np.inf
    )
    return _entropy(totals) + float(sum(given))


def rank_observations(
    model: Model,
    target: Target,
    candidates: Iterable[str] | None = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> list[Informativeness]:
    """The candidates by how much observing each would tell about the target, most first.

    By default they are all variables other than the target whose state is not given. The cost is one question for
    each state of the target, however many candidates there are.
    """
    names = _names(model, target)
    if candidates is None:
        found = (model.variables[variable] for variable in evidence_weights(model, evidence))
        given = {name for name in found if not isinstance((evidence or {})[name], SETS)}
        candidates = [name for name in model.variables if name not in names and name not in given]
    tests = list(_names(model, candidates))
    before = marginals(model, [names], evidence, likelihoods, **options).log(names)
    joints: dict[str, list[np.ndarray]] = {test: [] for test in tests}
    for codes in np.argwhere(before > -np.inf):
        supposed = {name: model.states[name][code] for name, code in zip(names, codes, strict=True)}
        after = marginals(model, tests, {**(evidence or {}), **supposed}, likelihoods, **options)
        for test in tests:
            joints[test].append(before[tuple(codes)] + after.log(test))
    ranking = [Informativeness(test, _information(np.array(rows))) for test, rows in joints.items()]
    return sorted(ranking, key=lambda row: -row.information)
