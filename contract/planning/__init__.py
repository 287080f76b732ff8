"""From shapes to a contraction tree: ordering heuristics, search and slicing, on integer labels."""

from contract.planning.editing import attach, drop
from contract.planning.methods import Order, find_tree
from contract.planning.ordering import HEURISTICS, elimination_order
from contract.planning.search import PathSearch
from contract.planning.slicing import slice_tree
from contract.planning.tree import Tree

__all__ = [
    "HEURISTICS",
    "Order",
    "PathSearch",
    "Tree",
    "attach",
    "drop",
    "elimination_order",
    "find_tree",
    "slice_tree",
]
