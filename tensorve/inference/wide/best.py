"""Chooses between contracting a model whole for its best assignment, and pruning it first."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf, prod

import numpy as np

from contract import Semiring, TooLargeError, readable_count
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
    in_time = max(thresholds.AT_ONCE_SECONDS, clock.left) * thresholds.EXACT_OPERATIONS_PER_SECOND
    cells = min(thresholds.PRUNED_CELLS, in_time / 4, options.operations / 4)
    if asked.call or is_narrow(([v for v in scope if sizes[v] > 1] for scope in scopes), sizes, cells):
        return whole()
    try:
        reduced = Reduced(model, asked.evidence, options, Semiring.MAX, whole=False)
    except TooLargeError:
        # Some table is too large to be written out, though its pieces may be contracted.
        _refuse_many_free_parents(asked, sizes)
        return whole()
    if max_time is None and reduced.product.tree.operations <= options.operations:
        clock.limit = min(clock.limit, reduced.product.tree.seconds)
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


def _refuse_many_free_parents(asked: Asked, sizes: Sequence[int]) -> None:
    """The engine would spend seconds on finding out that zeros cannot shrink a table over the parents of a noisy
    factor. That is known in advance for those parents whose other tables have no zeros."""
    model, most = asked.model, asked.options.operations

    def is_free(parent: int, position: int) -> bool:
        others = (model.factors[other] for other in model.holders[parent] if other != position)
        return all(not factor.decomposes and factor.values.all() for factor in others)

    tree = None
    for position, factor in enumerate(model.factors):
        if not factor.decomposes or factor.helpers_may_be_maximised:
            continue
        free = {parent for parent in model.scopes[position][:-1] if sizes[parent] > 1 and is_free(parent, position)}
        if prod(sizes[parent] for parent in free) <= most:
            continue
        # Evidence may part them, as it does if the child is off.
        tree = tree or asked.lowering().factor_tree.tree
        if (cells := max(prod(tree.sizes[v] for v in scope if v in free) for scope in tree.scopes)) > most:
            raise TooLargeError(
                f"A best assignment must weigh the unobserved parents of {factor.variables[-1]!r} together, in a table "
                f"of {readable_count(cells)} cells, over max_operations={readable_count(most)}. Observe more of them, "
                "or call tv.marginal_map for a few. Marginals and samples do not need that table."
            )
