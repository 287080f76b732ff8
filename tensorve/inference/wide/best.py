"""Chooses between contracting a model whole for its best assignment, and pruning it first."""

from contextlib import suppress
from math import inf

import numpy as np

from contract import Semiring, TooLargeError
from contract.planning import is_narrow
from tensorve import thresholds
from tensorve.inference.asking import Asked
from tensorve.inference.restriction import impossible, sizes_given
from tensorve.inference.wide.clock import Clock
from tensorve.inference.wide.product import Reduced
from tensorve.inference.wide.proving import Search


def best_assignment(asked: Asked, max_time: float | None) -> tuple[np.ndarray, float, float]:
    """Its codes, the logarithm of its weight, and a bound on that of any other. `asked` is the plain question."""
    model, options, clock = asked.model, asked.options, Clock(max_time, thresholds.PROOF_SECONDS)

    def whole() -> tuple[np.ndarray, float, float]:
        log_weight, (codes,) = asked.assign()
        return codes, log_weight, log_weight

    maximised = model if model.summed_helpers else model.decomposed
    scopes, sizes = maximised.scopes, sizes_given(maximised.sizes, asked.evidence)
    cells = min(
        thresholds.PRUNED_CELLS,
        max(thresholds.AT_ONCE_SECONDS, clock.left) * thresholds.EXACT_OPERATIONS_PER_SECOND / 4,
    )
    if asked.call or is_narrow(
        ([v for v in scope if sizes[v] > 1] for scope in scopes), sizes, min(cells, options.operations / 4)
    ):
        return whole()
    try:
        reduced = Reduced(model, asked.evidence, options, Semiring.MAX, whole=False)
    except TooLargeError:
        # Some table is too large to be written out, though its pieces may be contracted.
        return whole()
    if max_time is None:
        clock.limit = min(
            clock.limit, reduced.product.tree.seconds if reduced.product.tree.operations <= options.operations else inf
        )
    (search := Search(reduced.product, options, clock)).run()
    if search.upper_bound == -inf:
        raise impossible()
    if search.states is not None and (max_time is not None or search.upper_bound == search.best):
        reduced.complete(states := search.states[None])
        return reduced.codes(states[0]), search.best, search.upper_bound
    if max_time is not None:
        raise TooLargeError(f"No possible assignment was found in {max_time:g} s, nor ruled out. Raise max_time.")
    with suppress(TooLargeError):
        return whole()
    raise TooLargeError(
        f"This model is too wide to contract (width {reduced.product.tree.width}), and pruning has only shown that its "
        f"best log probability is from {search.best:.6g} to {search.upper_bound:.6g}. Pass max_time, in seconds, to "
        "get the best assignment found, or to search for longer."
    )
