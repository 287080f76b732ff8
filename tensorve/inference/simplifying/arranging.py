"""Chooses the order in which each chain of pieces takes its variables, where that order makes no difference to it.

Chains that share variables are narrow together only if they meet them in the same order. One sweep through the model
gives all of them theirs.
"""

import random
from collections.abc import Sequence

from contract.planning import sweep
from tensorve import thresholds
from tensorve.inference.plans import Scope
from tensorve.model import Model


def arranged(model: Model, work: Model, factors: Sequence[int], sizes: Sequence[int]) -> Sequence[Scope]:
    """New scopes for `work`, which is `model` in pieces. Only `factors` are needed, over so many states."""
    own = [position for position in factors if position < len(model.factors)]
    chains = {position: work.chains[position] for position in own if position in work.chains}
    # Each variable is an operand of the sweep, and each factor a label that links its variables.
    links: dict[int, list[int]] = {}
    widths: list[int] = []
    for position in own:
        scope = [variable for variable in model.scopes[position] if sizes[variable] > 1]
        carried = (work.scopes[piece][0] for piece, _, _ in chains.get(position, ())[1:])
        width = max(map(sizes.__getitem__, carried), default=min(map(sizes.__getitem__, scope), default=1))
        for variable in scope if width > 1 else ():
            links.setdefault(variable, []).append(len(widths))
        widths.append(width)
    if not chains or not links:
        return work.scopes
    variables = sorted(links, key=model.variables.__getitem__)
    tries = max(2, min(thresholds.MOST_SWEEPS, thresholds.SWEPT_LINKS // sum(map(len, links.values()))))
    order = sweep([tuple(links[variable]) for variable in variables], (), widths, random.Random(0), tries)
    ranks = {variables[i]: rank for rank, i in enumerate(order)}

    scopes = list(work.scopes)
    for slots in chains.values():
        entering = sorted(slots, key=lambda slot: ranks.get(slot[2], -1))
        for (piece, axis, _), (source, source_axis, _) in zip(slots, entering, strict=True):
            scopes[piece] = (*scopes[piece][:axis], work.scopes[source][source_axis], *scopes[piece][axis + 1 :])
    return scopes
