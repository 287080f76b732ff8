"""Marginals of targets that are too wide together, though each alone is not."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from contract import Progress, Result, TooLargeError
from contract.planning import is_narrow
from tensorve import thresholds
from tensorve.inference.asking import Asked
from tensorve.inference.plans import Scope
from tensorve.inference.posterior import Leaves
from tensorve.inference.question import Question
from tensorve.inference.questions.products import as_products
from tensorve.inference.restriction import sizes_given
from tensorve.model import BayesianNetwork, Model


def together_or_in_groups(asked: Asked, targets: Sequence[Scope]) -> Result | Leaves:
    model, operations = asked.model, inf
    if not (model.is_bayesian and model.decomposes and _is_plainly_too_wide(asked, targets)):
        try:
            operations = asked.lowered.compiled.tree.operations
        except TooLargeError:
            if not _may_shed_factors(model):
                raise
    if operations < thresholds.LONG_QUESTION * thresholds.GROUP_OPERATIONS or not _may_shed_factors(model):
        return asked.run()
    try:
        alone = Asked(model, Question(runs=1), asked.evidence, asked.options)
        most = max(thresholds.GROUP_OPERATIONS, thresholds.GROUP_GROWTH * alone.lowered.compiled.tree.operations)
        if operations >= thresholds.LONG_QUESTION * most:
            logs = _in_groups(alone, targets, most)
            return Leaves(np.exp(logs), logs, alone.run().log_total, True)
    except TooLargeError:
        if operations == inf:
            raise
    return asked.run()


def _may_shed_factors(model: Model) -> bool:
    """Whether some factors are likely to sum out when nothing asks about them: conditional tables, or gates."""
    return len(model.factors) <= len(model.variables) or any(f.decomposes or not f.values.all() for f in model.factors)


def _is_plainly_too_wide(asked: Asked, targets: Sequence[Scope]) -> bool:
    """Whether they are so even if each decomposed factor only linked its last variable to each of the others."""
    model, evidence, scopes = asked.model, asked.evidence, list[Scope]()
    for position in model.needed_factors([*evidence, *(variable for scope in targets for variable in scope)]):
        own = model.scopes[position]
        scopes += [(variable, own[-1]) for variable in own] if model.factors[position].decomposes else [own]
    sizes = sizes_given(model.sizes, evidence)
    return not is_narrow(scopes, sizes, asked.options.operations)


def _in_groups(alone: Asked, targets: Sequence[Scope], most: int) -> np.ndarray:
    """The logarithms of their posteriors, side by side. A group takes at `most` so many operations."""
    model, evidence, options = alone.model, alone.evidence, alone.options
    found = as_products(model, targets, evidence, options) if isinstance(model, BayesianNetwork) else {}
    # A target that is too wide by itself is most likely to be a late one, and is best met at once.
    order = model.topological_order if isinstance(model, BayesianNetwork) else range(len(model.sizes))
    ranks = {variable: rank for rank, variable in enumerate(order)}
    left = sorted(set(targets) - found.keys(), key=lambda scope: sorted(map(ranks.__getitem__, scope))[::-1])[::-1]
    size, quick = len(left) if found else 1, replace(options, max_operations=min(most, options.operations))
    with Progress("Targets", len(left)) as progress:
        while group := tuple(left[:size]):
            if len(group) == 1:
                asked = Asked(model, Question(group), evidence, options)
            else:
                asked = Asked(model, Question(group, runs=0), evidence, quick)
                if (lowering := asked.lowering()).factor_tree.tree.operations > quick.operations:
                    size = max(1, len(group) // 4)
                    continue
                asked.lowered = lowering.compile()
            cells = np.cumsum([np.prod([model.sizes[v] for v in scope], dtype=int) for scope in group])
            found.update(zip(group, np.split(asked.run().log_shares, cells[:-1]), strict=True))
            room = quick.operations // max(1, asked.lowered.compiled.tree.operations)
            left, size = left[size:], size * (8 if room > 32 else 2 if room > 4 else 1) + (room > 1)
            progress.advance(len(group))
    return np.concatenate([found[scope] for scope in targets])
