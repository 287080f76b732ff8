"""The search for a tree with few live terms, where the zeros of the operands leave far fewer than there are cells."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import combinations
from math import inf, log2, prod
from typing import Any

import numpy as np

from contract import thresholds
from contract.limits import Limits
from contract.planning.elimination import Scope
from contract.planning.live import Live, TooManyTermsError, affordable_terms, most_terms, relation_of
from contract.planning.tree import Objective, Savings, Tree
from contract.relations import Relation

_TRIALS = (0.7, 6.0), (0.5, 4.0), (0.7, 4.0), (0.85, 10.0), (0.6, 8.0), (1.0, 14.0), (0.7, 14.0), (0.5, 10.0)
"""How far each run trusts the estimate, which takes the zeros to be independent, and how cold it starts."""
_MOVES, _PER_CELL, _AT_A_TIME, _WORTH_KEEPING = 1.5e6, 2.0, 2, 0.97
_MOST_GROWTH = 16
"""Of the dense operations, which count again where there is no memory for lists or a call brings the tables."""
_MOST_AXES, _NEGLIGIBLE_BITS = 6, 0.02


def sparse_tree(first: Tree, tables: Sequence[Any], runs: float, limits: Limits, by_size: Callable[[], Tree]) -> Tree:
    """`first` is a quick tree, and `by_size` the search that sees only sizes."""
    shapes = (tuple(first.sizes[label] for label in scope) for scope in first.scopes)
    leaves = [
        None if table is None else relation_of(table, shape) for table, shape in zip(tables, shapes, strict=False)
    ]
    leaves += [None] * (len(first.inputs) - len(leaves))
    if all(leaf is None for leaf in leaves):
        return by_size()

    def seconds(tree: Tree, most: float) -> float:
        """Of one pass, with each step dense or listed, whichever is faster."""
        try:
            live = Live([*leaves, *tree.merges], tree.scopes, tree.sizes, most)
        except TooManyTermsError:
            return inf
        live.prune()
        steps = (
            min(live.dense_cells(live.labels(i)), thresholds.LISTED_COST * live.terms(i), 1e300) for i in live.merges
        )
        return thresholds.SECONDS_PER_OPERATION * sum(steps)

    most = affordable_terms(first, limits)
    if most and runs * seconds(first, most) < thresholds.LEAST_SEARCH_SECONDS:
        return first
    best = by_size()
    if runs <= thresholds.SURE_RUNS or runs * best.avoidable_seconds < thresholds.LIVE_SEARCH_SECONDS:
        return best
    savings, dense = savings_of(leaves, first.scopes), best.operations
    if len(best.inputs) > thresholds.MANY_OPERANDS or (least := seconds(best, most_terms(limits))) == inf:
        return best

    from contract.planning.annealing import Schedule, anneal_tree

    def rival(start: Tree, seed: int) -> tuple[float, Tree]:
        trust, beta = _TRIALS[seed % len(_TRIALS)]
        objective = Objective(_PER_CELL, savings=tuple((scope, trust * bits) for scope, bits in savings))
        tree = anneal_tree(start, objective, Schedule(_MOVES, beta, seed, gradual=False))
        if tree.operations > _MOST_GROWTH * dense:
            return inf, tree
        return seconds(tree, min(most_terms(limits), 2 * least / thresholds.SECONDS_PER_OPERATION)), tree

    with ThreadPoolExecutor(min(limits.cores, _AT_A_TIME)) as pool:
        for seed in range(0, len(_TRIALS), _AT_A_TIME):
            own, tree = min(pool.map(partial(rival, best), range(seed, seed + _AT_A_TIME)), key=lambda pair: pair[0])
            if own > _WORTH_KEEPING * least:
                break
            least, best = own, tree
    return best


def savings_of(leaves: Sequence[Relation | None], scopes: Sequence[Scope]) -> Savings:
    """Each small set of an operand's labels saves what its zeros rule out beyond what the set's own parts do.

    The operands are taken to be independent. Where several have zeros on one set, the most telling counts.
    """
    own_savings, found = cache(_own_savings), dict[Scope, float]()
    for leaf, scope in zip(leaves, scopes, strict=False):
        for axes, bits in own_savings(leaf).items() if leaf is not None else ():
            labels = tuple(sorted(scope[axis] for axis in axes))
            found[labels] = max(bits, found.get(labels, bits))
    return tuple(found.items())


def _own_savings(relation: Relation) -> dict[Scope, float]:
    found: dict[Scope, float] = {}
    for length in range(1, 5 if relation.ndim <= _MOST_AXES and len(relation) else 0):
        for axes in combinations(range(relation.ndim), length):
            shape = [relation.shape[axis] for axis in axes]
            live = len(np.unique(np.ravel_multi_index(tuple(relation.codes[list(axes)]), shape)))
            bits = log2(prod(shape) / live) - sum(own for part, own in found.items() if {*part} < {*axes})
            found |= {axes: bits} if abs(bits) > _NEGLIGIBLE_BITS else {}
    return found
