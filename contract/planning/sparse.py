"""The search for a tree with few live terms, where the zeros of the operands leave far fewer than there are cells."""

from collections.abc import Callable, Sequence
from typing import Any

from contract import thresholds
from contract.limits import Limits
from contract.planning.live import Live, TooManyTermsError, affordable_terms, relation_of
from contract.planning.tree import Tree


def sparse_tree(first: Tree, tables: Sequence[Any], runs: float, most: float, by_size: Callable[[], Tree]) -> Tree:
    """`first` if its live terms are too few to repay a search. `by_size` is the search that sees only sizes."""
    shapes = (tuple(first.sizes[label] for label in scope) for scope in first.scopes)
    leaves = [
        None if table is None else relation_of(table, shape) for table, shape in zip(tables, shapes, strict=False)
    ]
    leaves += [None] * (len(first.inputs) - len(leaves))
    if any(leaf is not None for leaf in leaves) and (budget := affordable_terms(first, Limits(None, most))):
        try:
            live = Live([*leaves, *first.merges], first.scopes, first.sizes, budget)
            live.prune()
            if runs * sum(map(live.terms, live.merges)) * thresholds.SECONDS_PER_CELL < thresholds.SEARCH_LOAD_SECONDS:
                return first
        except TooManyTermsError:
            pass
    return by_size()
