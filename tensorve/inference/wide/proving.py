"""Proves a best assignment: bound it, drop the states that cannot beat the best so far, and contract the rest."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from contract import Progress, Relaxation, TooLargeError, uninterrupted
from contract.planning import is_narrow
from tensorve import thresholds
from tensorve.inference.question import Options
from tensorve.inference.wide.clock import Clock
from tensorve.inference.wide.product import Product

_TIE = 1e-11
"""An assignment must be better by this part of the logarithm to count as better. Rounding is far below it."""
_STALL_PASSES, _STALL_SHARE, _MOST_PASSES = 4, 0.04, 600
"""Messages are passed until so many passes close less than this share of the gap."""
_FIRST_CELLS, _GROWTH, _GOOD_PRUNING = 1 << 12, 8, 0.8
_BISECTIONS, _MOST_FRUITLESS, _LOOKUPS_PER_CELL, _LEAST_LOOKUPS = 3, 2, 40, 2e7
_MANY_ZEROS, _OPERATIONS_PER_SECOND = 0.02, 5e7


class _Part(NamedTuple):
    """Some of the assignments. None is better than `ceiling`, and their next relaxation may have so many `cells`."""

    ceiling: float
    product: Product
    cells: float


class Search:
    """Works through parts of the space, each of which may hold a better assignment than the best so far.

    Attributes:
        states, best: The best assignment so far, or None, and the logarithm of its weight.
    """

    def __init__(self, product: Product, options: Options, clock: Clock) -> None:
        self.product, self.options, self.clock = product, options, clock
        self.states: np.ndarray | None = None
        self.best, self.parts = -inf, [_Part(inf, product, _FIRST_CELLS)]
        self.seed, self.fruitless, self.next_attempt = 0, 0, 0.0
        self.most_cells = min(thresholds.RELAXED_CELLS, options.memory // thresholds.BYTES_PER_RELAXED_CELL)

    @property
    def to_beat(self) -> float:
        return self.best + _TIE * max(1, abs(self.best)) if self.best > -inf else -inf

    @property
    def upper_bound(self) -> float:
        return max((part.ceiling for part in self.parts if part.ceiling > self.to_beat), default=self.best)

    def run(self, *, until_found: bool = False) -> None:
        """Until nothing better is left or the time is up, but for one step at least."""
        with Progress("Best assignment", self.clock.limit) as progress:
            while self.parts:
                if (part := self.parts.pop()).ceiling > self.to_beat:
                    self.parts += self._narrowed(part)
                if self.clock.left <= 0 or (until_found and self.states is not None):
                    return
                text = f"Best assignment: {self.best:.6g}, at most {self.upper_bound:.6g}"
                progress.advance(self.clock.spent - progress.done, text)

    def _offer(self, product: Product, states: np.ndarray) -> None:
        if (weight := self.product.log_weight(states := product.original(states))) > self.best:
            self.best, self.states = weight, states

    def _contract(self, product: Product, operations: float) -> bool:
        """Whether it was within the limits, and within so many operations."""
        if product.tree.operations > operations:
            return False
        self.clock.charge(product.tree.seconds + thresholds.SECONDS_TO_RELAX * len(product.scopes))
        try:
            result = product.compiled(product.tree, self.options, best=True).assign()
        except TooLargeError:
            return False
        if result.nonzero:
            self._offer(product, result.output[0])
        return True

    def _contract_cells(self, product: Product, ceilings: np.ndarray, level: float, operations: float) -> bool:
        """Whether it can be contracted once the cells with a ceiling up to `level` are zeros, and have been followed
        up. That is how penalties turn into constraints. Each failure makes the next attempt wait longer."""
        is_dropped = ceilings <= level
        if self.clock.spent < self.next_attempt or np.mean(is_dropped & (ceilings > -inf)) < _MANY_ZEROS:
            return False
        self.clock.charge(thresholds.SECONDS_TO_SIMPLIFY * len(product.scopes))
        self.next_attempt = 2 * self.clock.spent
        return self.clock.left > 0 and self._contract(product.without(is_dropped).simplified(), operations)

    def _branch(self, product: Product, relaxation: Relaxation, total: float, lookups: float) -> bool:
        """Whether branch and bound finishes it. If not, annealing may still find a better assignment."""
        states, is_done = relaxation.branch(self.to_beat - product.log_scale, _TIE * max(1, abs(total)), lookups)
        self.clock.charge(thresholds.SECONDS_PER_TOUCH * lookups)
        if states is not None:
            self._offer(product, states)
        if not is_done and self.fruitless < _MOST_FRUITLESS and self.clock.left > 0:
            self.clock.charge(thresholds.SECONDS_PER_TOUCH * lookups)
            with uninterrupted():
                from contract import annealed

            before, self.seed = self.best, self.seed + 1
            self._offer(product, annealed(product.scopes, product.logs, product.sizes, lookups, self.seed))
            self.fruitless = 0 if self.best > before else self.fruitless + 1
        return is_done

    def _narrowed(self, part: _Part) -> list[_Part]:
        """What is left of it after one round."""
        ceiling, product, cells = part
        in_time = self.clock.left / (_STALL_PASSES * thresholds.SECONDS_PER_RELAXED_CELL)
        cells = max(1, min(cells, self.most_cells, in_time))
        operations = thresholds.OPERATIONS_PER_RELAXED_CELL * max(cells, _FIRST_CELLS)
        operations = min(operations, max(thresholds.AT_ONCE_SECONDS, self.clock.left) * _OPERATIONS_PER_SECOND)
        if self._contract(product, operations):
            return []
        self.clock.charge(thresholds.SECONDS_TO_RELAX * len(product.scopes))
        relaxation = product.relaxed(product.buckets(product.tree.order, cells), maximum=True)
        if (total := self._tighten(product, relaxation)) <= self.to_beat:
            return []
        lookups = _LOOKUPS_PER_CELL * max(cells, relaxation.cells) + _LEAST_LOOKUPS
        lookups = min(lookups, max(0, self.clock.left) / thresholds.SECONDS_PER_TOUCH / 2)
        if self._branch(product, relaxation, total, lookups):
            return []
        profiles, of_cells = relaxation.profiles()
        ceilings = {variable: total + own for variable, own in profiles.items()}
        ceiling = min(ceiling, *(own.max() for own in ceilings.values()))
        if ceiling > self.to_beat and self.clock.left > 0:
            ceiling = min(ceiling, self._contract_core(product, ceilings, operations))
        if ceiling <= self.to_beat:
            return []

        left = _above(ceilings, self.to_beat)
        of_cells = np.minimum(total + of_cells, product.plain_ceilings())
        smaller = product.without(of_cells <= self.to_beat).held_to(left)
        if self._contract_cells(product, of_cells, level := max(self.to_beat, (total + self.best) / 2), operations):
            return [_Part(min(ceiling, level), smaller, cells)]
        if _volume(smaller) < _GOOD_PRUNING * _volume(product):
            return [_Part(ceiling, smaller, cells)]
        if cells < self.most_cells and part.cells <= cells:
            return [_Part(ceiling, smaller, _GROWTH * max(cells, relaxation.cells))]
        # The variable that was split most often is the one whose copies are likeliest to disagree.
        ceilings = {v: own[left[v]] if v in left else own for v, own in ceilings.items() if smaller.sizes[v] > 1}
        if not ceilings:
            return [_Part(ceiling, smaller, cells)]
        variable = max(ceilings, key=lambda v: (relaxation.splits[v], np.sort(ceilings[v])[-2]))
        halves = np.array_split(np.argsort(ceilings[variable]), 2)
        tops = [min(ceiling, ceilings[variable][half].max()) for half in halves]
        products = [smaller.held_to({variable: np.sort(half)}) for half in halves]
        return [_Part(top, own, cells / _GROWTH) for top, own in zip(tops, products, strict=True)]

    def _tighten(self, product: Product, relaxation: Relaxation) -> float:
        """Returns the bound of its last pass. Each time that a pass raises the bound, the shifts get smaller."""
        totals, step, seconds = list[float](), 1.0, thresholds.SECONDS_PER_TOUCH * relaxation.work
        # Passes that take less time than the rest of a round get more patience.
        window = int(np.clip(thresholds.SECONDS_TO_RELAX * len(product.scopes) / seconds / 2, _STALL_PASSES, 50))
        while True:
            totals.append(total := relaxation.forward(step) + product.log_scale)
            self.clock.charge(seconds)
            (states,), (weight,) = relaxation.assign()
            if weight + product.log_scale > self.to_beat:
                self._offer(product, states)
            gap = total - self.best if self.best > -inf else totals[0] - total
            has_stalled = len(totals) > window and totals[-1 - window] - total <= _STALL_SHARE * gap
            if total <= self.to_beat or relaxation.is_exact or self.clock.left <= 0:
                return total
            if (has_stalled and step < 0.3) or len(totals) > _MOST_PASSES:
                return total
            step *= 0.7 if has_stalled or total > min(totals) else 1
            relaxation.backward()

    def _contract_core(self, product: Product, ceilings: dict[int, np.ndarray], operations: float) -> float:
        """Contracts as many of the most promising states as it can. Returns the highest ceiling of the others."""
        top = min(own.max() for own in ceilings.values())
        levels = np.unique(
            np.concatenate([[self.to_beat], *(own[(own > self.to_beat) & (own < top)] for own in ceilings.values())])
        )

        def fits(level: float) -> bool:
            sizes = [int((ceilings[v] > level).sum()) if v in ceilings else 1 for v in range(len(product.sizes))]
            scopes = ([variable for variable in scope if sizes[variable] > 1] for scope in product.scopes)
            self.clock.charge(thresholds.SECONDS_TO_RELAX * len(product.scopes) / 4)
            return is_narrow(scopes, sizes, operations)

        low, high, found = 0, len(levels), None
        for turn in range(_BISECTIONS + 1):
            middle = (low + high) // 2 if turn else 0
            if low < high and fits(levels[middle]):
                found = high = middle
            else:
                low = middle + 1
            if low >= high:
                break
        if found is None or not self._contract(product.held_to(_above(ceilings, levels[found])), 4 * operations):
            return inf
        return levels[found]


def _above(ceilings: dict[int, np.ndarray], level: float) -> dict[int, np.ndarray]:
    """The states that are left, for each variable that loses some."""
    return {variable: np.flatnonzero(own > level) for variable, own in ceilings.items() if own.min() <= level}


def _volume(product: Product) -> float:
    return sum(log(product.sizes[variable]) for variable in frozenset().union(*product.scopes))
