"""Posteriors of children whose tables are short sums of products over their parents, such as noisy-OR's.

Each product is a likelihood on each parent. So the children need no place in the contraction: all their products are
rows of one batch over the parents, and thousands of children cost no more width than none.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from contract import TooLargeError
from tensorve import thresholds
from tensorve.inference.asking import Asked
from tensorve.inference.plans import Scope
from tensorve.inference.question import Given, Options, Question
from tensorve.inference.restriction import impossible
from tensorve.model import BayesianNetwork

Evidence = Mapping[int, np.ndarray]

_COMPLEMENT = 1e-3
"""A probability of this size keeps its digits when it is taken as one less the others."""


def as_products(
    model: BayesianNetwork, targets: Sequence[Scope], evidence: Evidence, options: Options
) -> dict[Scope, np.ndarray]:
    """The logarithms of the posteriors of those targets that are such children and have no evidence below them."""
    above = set(model.needed_factors(evidence))
    children = [scope[0] for scope in targets if len(scope) == 1 and model.cpt_positions[scope[0]] not in above]
    orders = {child: order for child in children if (order := model.factors[model.cpt_positions[child]].product_order)}
    if len(orders) < thresholds.FEWEST_PRODUCTS:
        return {}
    try:
        batch = _Batch(model, list(orders), evidence, options)
    except TooLargeError:
        return {}
    found = {child: np.full(model.sizes[child], -np.inf) for child in orders}

    def fill(wanted: list[tuple[int, int]]) -> None:
        for (child, state), log in zip(wanted, batch.logs(wanted), strict=True):
            found[child][state] = log

    with np.errstate(divide="ignore"):
        fill([(child, state) for child, order in orders.items() for state in order[:-1]])
        rests = {child: 1 - np.exp(logs).sum() for child, logs in found.items()}
        for child in (child for child, rest in rests.items() if rest >= _COMPLEMENT):
            found[child][orders[child][-1]] = np.log(rests[child])
        fill([(child, orders[child][-1]) for child, rest in rests.items() if rest < _COMPLEMENT])
    return {(child,): logs - np.logaddexp.reduce(logs) for child, logs in found.items()}


class _Batch:
    """The question with a likelihood on each parent of these children."""

    def __init__(self, model: BayesianNetwork, children: Sequence[int], evidence: Evidence, options: Options) -> None:
        parents = sorted({v for child in children for v in model.scopes[model.cpt_positions[child]][:-1]})
        given = Given.side_by_side(tuple(model.variables[variable] for variable in parents))
        lowered = Asked(model, Question(given=(given,), runs=len(children), reused=True), evidence, options).lowered
        self.model, self.compiled = model, lowered.compiled
        self.left = {v: lowered.states.get(v, np.arange(model.sizes[v])) for v in parents}
        *starts, self.width = accumulate(map(len, self.left.values()), initial=0)
        self.starts = dict(zip(parents, starts, strict=True))
        self.plain = self.compiled.run(arguments=[np.zeros((1, self.width))], batch=(1,))
        if not self.plain.nonzero.all():
            raise impossible()

    def _rows(self, child: int, state: int) -> tuple[np.ndarray, np.ndarray]:
        position = self.model.cpt_positions[child]
        weights, vectors = self.model.factors[position].products(state)
        rows = np.zeros((len(weights), self.width))
        for parent, own in zip(self.model.scopes[position], vectors, strict=False):
            start, left = self.starts[parent], self.left[parent]
            rows[:, start : start + len(left)] = np.log(own[:, left])
        return np.log(weights), rows

    def logs(self, wanted: Iterable[tuple[int, int]]) -> Iterator[float]:
        """The logarithm of the posterior of each child's state."""
        pending = deque(wanted)
        while pending:
            own, cells = [], 0
            while pending and cells < thresholds.PRODUCT_CELLS:
                own.append(self._rows(*pending.popleft()))
                cells += own[-1][1].size
            weights, rows = map(np.concatenate, zip(*own, strict=True))
            result = self.compiled.run(arguments=[rows], batch=rows.shape[:1])
            logs = weights + (result.whole - self.plain.whole) + (result.part - self.plain.part)
            yield from np.logaddexp.reduceat(logs, np.cumsum([0, *(len(weights) for weights, _ in own[:-1])]))
