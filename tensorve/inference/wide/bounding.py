"""Bounds on the total of a wide product, and estimates of it and of its marginals."""

from collections import Counter
from collections.abc import Sequence
from math import inf, log

import numpy as np

from contract import Relaxation, TooLargeError, mini_buckets
from contract.planning import Tree
from tensorve import thresholds
from tensorve.inference.question import Options
from tensorve.inference.wide.clock import Clock
from tensorve.inference.wide.product import Product, Reduced

_SETTLED, _CONVERGED, _WEIGHT_STEP = 1e-4, 0.05, 6.0
_DRAWN_CELLS = 1 << 21


class Tightening:
    """`bound` is the least of all passes so far. Each time that one raises it, the steps get smaller."""

    def __init__(self, relaxation: Relaxation, order: Sequence[int]) -> None:
        self.relaxation, self.order, self._step = relaxation, order, 0.6
        self._bounds = [relaxation.forward()]

    @property
    def bound(self) -> float:
        return min(self._bounds)

    def run(self, clock: Clock, until: float) -> None:
        """Until so many seconds have been spent, or the passes settle."""
        bounds, each = self._bounds, 0.0
        while not self.relaxation.is_exact and bounds[-1] > -inf and clock.spent + each < until:
            start = clock.spent
            self.relaxation.backward(_WEIGHT_STEP * self._step)
            bounds.append(self.relaxation.forward(self._step))
            each = clock.spent - start
            if bounds[-1] > bounds[-2]:
                self._step *= 0.6
            elif self._step < 0.6:
                self._step *= 1.05
            if len(bounds) > 3 and abs(bounds[-4] - bounds[-1]) < _SETTLED:
                return


def propagate(relaxation: Relaxation, clock: Clock, until: float) -> tuple[float, dict[int, np.ndarray], bool]:
    """Belief propagation: its estimate of the total, the logarithms of its marginals, and whether it has converged."""
    totals, start = [relaxation.forward()], clock.spent
    while (
        not relaxation.is_exact and totals[-1] > -inf and clock.spent + 2 * (clock.spent - start) / len(totals) < until
    ):
        relaxation.backward()
        totals.append(relaxation.forward(1.0 if len(totals) < 4 else 0.5))
        if len(totals) > 3 and np.ptp(totals[-3:]) < _SETTLED**2:
            break
    if totals[-1] == -inf:
        return -inf, {}, True
    return totals[-1], relaxation.profiles()[0], bool(np.ptp(totals[-3:]) < _CONVERGED)


class Samples:
    """Importance sampling from a relaxation, whose weights are never above its bound.

    Attributes:
        heaviest: The states with the largest weight so far, or None if all had none.
    """

    def __init__(self, reduced: Reduced, seed: np.random.Generator) -> None:
        self.reduced, self.random, self.count = reduced, seed, 0
        sizes = reduced.product.sizes[: reduced.count]
        self.starts = np.cumsum([0, *sizes])
        self.shift, self.sums, self.total, self.squares = -inf, np.zeros(sum(sizes)), 0.0, 0.0
        self.heaviest: np.ndarray | None = None

    def draw(self, relaxation: Relaxation, clock: Clock, until: float) -> None:
        draws = 16
        while True:
            start, (states, logs) = clock.spent, relaxation.assign(draws, self.random)
            self.count += draws
            if logs.max() > self.shift:
                fall = np.exp(self.shift - logs.max())
                self.shift, self.heaviest = logs.max(), states[logs.argmax()].copy()
                self.sums, self.total, self.squares = fall * self.sums, fall * self.total, fall**2 * self.squares
            if (kept := logs > self.shift - 30).any():
                states, weights = states[kept], np.exp(logs[kept] - self.shift)
                self.reduced.complete(states, self.random)
                cells = states[:, : self.reduced.count] + self.starts[:-1]
                self.sums += np.bincount(cells.ravel(), weights.repeat(cells.shape[1]), len(self.sums))
                self.total, self.squares = self.total + weights.sum(), self.squares + weights @ weights
            fitting = draws * (until - clock.spent) / max(clock.spent - start, 1e-6)
            draws = int(min(4 * draws, fitting, 1 + _DRAWN_CELLS // (1 + states.shape[1])))
            if draws < 1 or self.effective > thresholds.ENOUGH_SAMPLES:
                return

    @property
    def effective(self) -> float:
        """The number of exact samples that these are worth."""
        return self.total**2 / self.squares if self.total else 0.0

    @property
    def log_total(self) -> float:
        return self.shift + log(self.total / self.count) if self.total else -inf

    def marginals(self) -> list[np.ndarray]:
        return np.split(self.sums / self.total, self.starts[1:-1])


def lower_bound(
    product: Product, order: Sequence[int], states: np.ndarray, cells: float, labels: float, options: Options
) -> float:
    """The exact total over the assignments that share with `states` just enough variables to fit the limits."""
    bits, held = [log(size) for size in product.sizes], dict[int, np.ndarray]()
    cliques = [set(bucket.scope) for bucket in mini_buckets(product.scopes, product.sizes, order)]
    while cliques := [own for own in cliques if len(own) > labels or sum(bits[v] for v in own) > log(cells) + 1e-9]:
        uses = Counter(variable for own in cliques for variable in own)
        # Where there is far to go, many are held at a time.
        excess = max(map(len, cliques)) - min(labels, log(cells) / log(2))
        chosen = sorted(uses, key=lambda v: -uses[v] * bits[v])[: max(1, int(excess / 8))]
        held |= {variable: states[variable : variable + 1] for variable in chosen}
        cliques = [own.difference(chosen) for own in cliques]
    part = product.held_to(held)
    try:
        total = part.compiled(Tree.from_order(part.scopes, (), part.sizes, order), options, best=False).run().log_total
    except TooLargeError:
        return product.log_weight(states)
    return part.log_scale + float(total)
