"""Guaranteed bounds on the probability of the evidence, with estimates, for a model of any width."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contract import Bucket, PathSearch, Progress, Semiring, TooLargeError, generator, mini_buckets, whole_number
from contract.planning import Tree
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.errors import OptionError
from tensorve.inference.asking import Asked
from tensorve.inference.lowering import Options, Question, check_model
from tensorve.inference.posterior import Targets
from tensorve.inference.restriction import impossible
from tensorve.inference.wide.bounding import Samples, Tightening, lower_bound, propagate
from tensorve.inference.wide.clock import Clock
from tensorve.inference.wide.product import Product, Reduced
from tensorve.inference.wide.proving import Search
from tensorve.model import Model

_ROUNDING = 1e-13
_FIRST_CELLS = 1 << 14
_PASSES = 7
"""The tables are as large as leaves time for so many passes."""


@dataclass(frozen=True, eq=False, repr=False)
class Bounds:
    """Attributes:
    lower, upper: log P(e), or log Z(e), is certain to lie between these. `lower` is -inf if nothing possible was found.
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
    labels = inf if max_width is None else whole_number("max_width", max_width) + 1
    cells = inf if max_cells is None else whole_number("max_cells", max_cells, 1)
    with Progress("Bounds", max_time) as progress:
        job = _Job(model, evidence_weights(model, evidence, likelihoods), options, clock, cells, labels, progress)
        bounds.job = job
        return job.exact() or job.bounds(generator(seed))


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

    def _buckets(self, product: Product, order: Sequence[int], until: float, passes: int) -> list[Bucket]:
        most = min(
            max(_FIRST_CELLS, (until - self.clock.spent) / (passes * thresholds.SECONDS_PER_SUMMED_CELL)),
            self.options.memory // thresholds.BYTES_PER_RELAXED_CELL,
        )
        whole = mini_buckets(product.scopes, product.sizes, order, self.cells, self.labels)
        is_whole = len(whole) == len({bucket.scope[0] for bucket in whole})
        # With nothing split, one pass each way is all.
        if is_whole and product.cells(whole) <= min(
            most * passes / 2, self.options.memory // thresholds.BYTES_PER_RELAXED_CELL
        ):
            return whole
        return product.buckets(order, most, self.cells, self.labels)

    def bounds(self, random: np.random.Generator) -> Bounds:
        product, clock, samples = self.reduced.product, self.clock, Samples(self.reduced, random)
        until = self._after(0.6)
        # The cheapest tree can split more than min-fill's does, so one pass on each decides.
        buckets = {order: self._buckets(product, order, until, _PASSES) for order in (self.order, product.tree.order)}
        best = min(
            (Tightening(product.relaxed(own), order) for order, own in buckets.items()), key=lambda own: own.bound
        )
        best.run(clock, until)
        relaxation, self.order, self.upper = best.relaxation, best.order, best.bound + product.log_scale
        if self.upper == -inf:
            raise impossible(self.model, self.evidence)
        samples.draw(relaxation, clock, self._after(0.25))
        self.lower = self.upper if relaxation.is_exact else self._lower(samples.heaviest)

        # Belief propagation is tried unless sampling will be accurate by the end.
        estimate, marginals, method = samples.log_total + product.log_scale, None, "importance sampling"
        is_exact = relaxation.is_exact
        if is_exact or 3 * samples.effective < thresholds.ACCURATE_SAMPLES:
            guess, marginals, is_exact_too = self._propagated(self._after(0.8))
            is_exact, method = is_exact and is_exact_too, "belief propagation"
        if not is_exact and clock.left > 0:
            samples.draw(relaxation, clock, clock.limit)
        if marginals is None or (not is_exact and samples.effective >= thresholds.ACCURATE_SAMPLES):
            marginals, method = samples.marginals(), "importance sampling"
        is_sampled = method != "belief propagation" or samples.effective >= thresholds.FEWEST_SAMPLES
        estimate = samples.log_total + product.log_scale if is_sampled else guess
        self.debug = (
            samples.effective,
            samples.log_total + product.log_scale,
            locals().get("guess"),
            samples.marginals() if samples.total else None,
        )

        slack = 0 if is_exact else _ROUNDING * (abs(self.upper) + len(product.scopes))
        estimate = min(max(estimate, self.lower), self.upper)
        posteriors = {
            name: self._over_all_states(v, own)
            for v, (name, own) in enumerate(zip(self.model.variables, marginals, strict=False))
        }
        return Bounds(
            self.lower - slack, estimate, self.upper + slack, is_exact, posteriors, "exact" if is_exact else method
        )

    def _lower(self, states: np.ndarray | None) -> float:
        """Around the better of these states and the first that a search for the best assignment finds."""
        product, search = (
            self.reduced.product,
            Search(self.reduced.product, self.options, Clock(max(0, 0.3 * self.clock.left))),
        )
        search.run(until_found=True)
        if search.upper_bound == -inf:
            raise impossible(self.model, self.evidence)
        found = [own for own in (states, search.states) if own is not None]
        if not found:
            return -inf
        cells = min(
            self.cells,
            max(_FIRST_CELLS, 0.1 * self.clock.left * thresholds.EXACT_OPERATIONS_PER_SECOND / len(product.scopes)),
        )
        best = max(found, key=product.log_weight)
        return min(self.upper, lower_bound(product, self.order, best, cells, self.labels, self.options))

    def _propagated(self, until: float) -> tuple[float, list[np.ndarray], bool]:
        """Belief propagation on all variables: its total, its marginals, and whether it was exact."""
        whole, order = self.reduced, self.order
        if whole.followers:
            whole = Reduced(self.model, self.evidence, self.options, Semiring.LOG, whole=True)
            order = whole.product.tree.order
        relaxation = whole.product.relaxed(self._buckets(whole.product, order, until, 2 * _PASSES), loopy=True)
        total, logs = propagate(relaxation, self.clock, until)
        if total == -inf:
            raise impossible(self.model, self.evidence)
        marginals = [
            np.exp(logs[v] - np.logaddexp.reduce(logs[v])) if v in logs else np.ones(1) for v in range(whole.count)
        ]
        return total + whole.product.log_scale, marginals, relaxation.is_exact

    def _over_all_states(self, variable: int, shares: np.ndarray) -> np.ndarray:
        table = np.zeros(self.model.sizes[variable])
        table[self.reduced.states.get(variable, slice(None))] = shares
        return table
