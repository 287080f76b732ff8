"""Guaranteed bounds on the probability of the evidence, with estimates, for a model of any width."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contract import Bucket, PathSearch, Progress, Semiring, TooLargeError, generator, mini_buckets, whole_number
from contract.planning import Tree
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.errors import OptionError
from tensorve.inference.asking import Asked, naming_culprits
from tensorve.inference.posterior import Targets
from tensorve.inference.question import Options, Question
from tensorve.inference.restriction import impossible
from tensorve.inference.wide.bounding import Samples, Tightening, lower_bound, propagate
from tensorve.inference.wide.clock import Clock
from tensorve.inference.wide.product import Product, Reduced
from tensorve.inference.wide.proving import Search
from tensorve.model import Model
from tensorve.model.networks import check_model

_ROUNDING = 1e-13
_FIRST_CELLS, _MOST_ATTEMPTS = 1 << 14, 24
_PASSES = 7
"""The tables are as large as leaves time for so many passes."""


@dataclass(frozen=True, eq=False, repr=False)
class Bounds:
    """What `bounds` found.

    Attributes:
        lower, upper: log P(e), or log Z(e), is certain to lie between these. `lower` is -inf if nothing possible was
            found.
        estimate: The best guess at it, which lies between them too.
        exact: Whether all three, and the marginals, are the exact answer.
        marginals: An estimate of each variable's posterior, which has no guarantee.
        method: Where the estimates come from: "exact", "importance sampling" or "belief propagation".
    """

    lower: float
    estimate: float
    upper: float
    exact: bool
    marginals: dict[str, np.ndarray]
    method: str

    def __repr__(self) -> str:
        if self.exact:
            return f"<Bounds: log evidence is exactly {self.estimate:.6g}>"
        return (
            f"<Bounds: log evidence is from {self.lower:.6g} to {self.upper:.6g}, estimated at {self.estimate:.6g}; "
            f"marginals estimated by {self.method}>"
        )


@naming_culprits
def bounds(
    model: Model,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    max_time: float = 10.0,
    max_width: int | None = None,
    max_cells: int | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    seed: int | np.random.Generator | None = 0,
) -> Bounds:
    """Bounds on log P(e) by weighted mini-buckets, and estimates of it and of all marginals.

    If the exact answer fits the time and the limits, that is the answer.

    Args:
        max_time: Seconds. A first, coarse result is made however short this is.
        max_width, max_cells: No table has more than `max_width + 1` variables, or more cells, but the model's own.

    Raises:
        ImpossibleEvidenceError: If the evidence is found to have probability zero.
    """
    check_model(model)
    if max_time is None:
        raise OptionError(
            "tv.bounds needs a max_time, in seconds. For the exact answer however long, call tv.marginals."
        )
    clock, options = Clock(max_time), Options(memory_limit, None, threads)
    random = generator(seed)
    labels = inf if max_width is None else whole_number("max_width", max_width) + 1
    cells = inf if max_cells is None else whole_number("max_cells", max_cells, 1)
    with Progress("Bounds", max_time) as progress:
        job = _Job(model, evidence_weights(model, evidence, likelihoods), options, clock, cells, labels, progress)
        return job.exact() or job.bounds(random)


class _Guess(NamedTuple):
    log_total: float
    marginals: list[np.ndarray]
    has_converged: bool
    is_exact: bool


class _Job:
    def __init__(
        self,
        model: Model,
        evidence: Mapping[int, np.ndarray],
        options: Options,
        clock: Clock,
        cells: float,
        labels: float,
        progress: Progress,
    ) -> None:
        self.model, self.evidence, self.options, self.clock, self.progress = model, evidence, options, clock, progress
        self.cells, self.labels, self.lower, self.upper = cells, labels, -inf, inf
        self.reduced = Reduced(model, evidence, options, Semiring.LOG, whole=False)
        self.tree = self._tree(self.reduced.product, 0.1)
        self.order: Sequence[int] = self.tree.order

    def _after(self, share: float) -> float:
        """The time at which this share of what is left will have gone."""
        self.progress.advance(self.clock.spent - self.progress.done, f"Bounds: {self.lower:.6g} to {self.upper:.6g}")
        return self.clock.spent + share * self.clock.left

    def _tree(self, product: Product, share: float) -> Tree:
        """A search is worth its time unless the tree is cheap already, or far beyond any help."""
        seconds, tree = share * self.clock.left, product.tree
        is_fine = tree.seconds < seconds and tree.largest * 4 <= self.cells and tree.width < self.labels
        if is_fine or seconds < thresholds.LEAST_ORDER_SECONDS or tree.operations > thresholds.BEYOND_ORDERING:
            return tree
        search = PathSearch(max_time=seconds, threads=self.options.cores, progress=False)
        return search.tree(product.scopes, (), product.sizes)

    def exact(self) -> Bounds | None:
        product, seconds, is_held = self.reduced.product, self.clock.left, min(self.cells, self.labels) < inf
        has_zeros = seconds >= thresholds.SECONDS_TO_TRY_ZEROS and not all(table.all() for table in product.tables)
        if is_held or not (3 * self.tree.seconds < max(seconds, thresholds.AT_ONCE_SECONDS) or has_zeros):
            return None
        operations = max(seconds, thresholds.AT_ONCE_SECONDS) * thresholds.EXACT_OPERATIONS_PER_SECOND
        # The memory also bounds how many live terms are listed before that is given up.
        options = replace(
            self.options, memory_limit=min(self.options.memory, operations / 4), max_operations=operations
        )
        with suppress(TooLargeError):
            result = Asked(self.model, Question(None), self.evidence, options).run()
            marginals: Any = Targets.of(self.model, None).split(result.shares)
            return Bounds(result.log_total, result.log_total, result.log_total, True, marginals, "exact")
        return None

    def _buckets(self, product: Product, order: Sequence[int], seconds: float, **ties: Any) -> list[Bucket]:
        """As large as leaves time for some passes, or for the one pass each way that they need if nothing is split."""
        room = self.options.memory // thresholds.BYTES_PER_RELAXED_CELL
        most = max(_FIRST_CELLS, seconds / thresholds.SECONDS_PER_SUMMED_CELL / _PASSES)
        whole = mini_buckets(product.scopes, product.sizes, order, self.cells, self.labels)
        is_unsplit = len(whole) == len({bucket.scope[0] for bucket in whole})
        if is_unsplit and product.cells(whole) <= min(most * _PASSES / 2, room):
            return whole
        return product.buckets(order, min(most, room), self.cells, labels=self.labels, **ties)

    def _tightened(self, random: np.random.Generator) -> Tightening:
        """The bound depends much on the order and on ties, so a first pass picks the best of several."""
        product, clock, (sooner, until) = self.reduced.product, self.clock, map(self._after, (0.22, 0.6))
        orders, seconds = list(dict.fromkeys([self.tree.order, product.tree.order])), until - clock.spent

        def attempt(turn: int) -> Tightening:
            order, ties = orders[turn % len(orders)], random.random(len(product.sizes) * (turn >= len(orders))).tolist()
            return Tightening(product.relaxed(self._buckets(product, order, seconds, priorities=ties)), order)

        best = attempt(0)
        for turn in range(1, _MOST_ATTEMPTS):
            if best.relaxation.is_exact or clock.spent > (until if turn < len(orders) else sooner):
                break
            best = min(best, attempt(turn), key=lambda own: (not own.relaxation.is_exact, own.bound))
        best.run(clock, until)
        return best

    def bounds(self, random: np.random.Generator) -> Bounds:
        product, clock, samples = self.reduced.product, self.clock, Samples(self.reduced, random)
        best = self._tightened(random)
        self.order, self.upper, is_exact = best.order, best.bound + product.log_scale, best.relaxation.is_exact
        if self.upper == -inf:
            raise impossible()
        guess = self._propagated(0.5) if is_exact else None
        if guess and guess.is_exact:
            return self._result(self.upper, guess.marginals, "exact")
        samples.draw(best.relaxation, clock, self._after(0.25))
        self.lower = self.upper if is_exact else self._lower(samples.heaviest)
        # The rest of the time would make three times the samples.
        if not guess and (not samples.total or 3 * samples.effective < thresholds.ACCURATE_SAMPLES):
            guess = self._propagated(0.7)
        if clock.left > 0:
            samples.draw(best.relaxation, clock, clock.limit)

        sampled = samples.log_total + product.log_scale
        if guess and (not samples.total or (guess.has_converged and samples.effective < thresholds.ACCURATE_SAMPLES)):
            estimate = sampled if samples.effective >= thresholds.FEWEST_SAMPLES else guess.log_total
            return self._result(estimate, guess.marginals, "belief propagation")
        return self._result(sampled, samples.marginals(), "importance sampling")

    def _lower(self, states: np.ndarray | None) -> float:
        """Around the better of these states and the first that a search for the best assignment finds."""
        product, seconds = self.reduced.product, max(0, self.clock.left)
        (search := Search(product, self.options, Clock(0.2 * seconds))).run(until_found=True)
        if search.upper_bound == -inf:
            raise impossible()
        if not (found := [own for own in (states, search.states) if own is not None]):
            return -inf
        cells = max(_FIRST_CELLS, 0.1 * seconds * thresholds.EXACT_OPERATIONS_PER_SECOND / len(product.scopes))
        best = max(found, key=product.log_weight)
        return min(
            self.upper, lower_bound(product, self.order, best, min(self.cells, cells), self.labels, self.options)
        )

    def _propagated(self, share: float) -> _Guess:
        """Belief propagation on all variables, for this share of the time that is left."""
        whole, order = self.reduced, self.order
        if whole.followers:
            whole = Reduced(self.model, self.evidence, self.options, Semiring.LOG, whole=True)
            order = whole.product.tree.order
        product, until = whole.product, self._after(share)
        relaxation = product.relaxed(self._buckets(product, order, (until - self.clock.spent) / 2), loopy=True)
        total, logs, has_converged = propagate(relaxation, self.clock, until)
        if total == -inf:
            raise impossible()
        own = (logs.get(variable, np.zeros(1)) for variable in range(whole.count))
        marginals = [np.exp(logs - np.logaddexp.reduce(logs)) for logs in own]
        return _Guess(total + product.log_scale, marginals, has_converged, relaxation.is_exact)

    def _result(self, estimate: float, marginals: list[np.ndarray], method: str) -> Bounds:
        tables = {name: np.zeros(len(labels)) for name, labels in self.model.states.items()}
        for variable, (table, shares) in enumerate(zip(tables.values(), marginals, strict=False)):
            table[self.reduced.states.get(variable, slice(None))] = shares
        if method == "exact":
            return Bounds(estimate, estimate, estimate, True, tables, method)
        slack = _ROUNDING * (1 + abs(self.upper) + len(self.model.factors))
        estimate = float(min(max(estimate, self.lower), self.upper))
        return Bounds(self.lower - slack, estimate, self.upper + slack, False, tables, method)
