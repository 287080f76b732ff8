"""Domain graphs, elimination orders, triangulation, cliques and join trees, by name, on networkx graphs.

Wherever an order is taken, the name of a heuristic such as "min-fill" stands for the order that it gives.
"""

from tensorve.graph.chordal import (
    chordless_cycle,
    is_perfect,
    is_simplicial,
    is_triangulated,
    perfect_order,
    simplicial_nodes,
)
from tensorve.graph.domain import domain_graph, family, neighbours
from tensorve.graph.elimination import (
    NodeElimination,
    eliminate_node,
    elimination_order,
    elimination_steps,
    fill_ins,
    triangulate,
)
from tensorve.graph.intersection import RunningIntersectionError, check_running_intersection, is_join_tree
from tensorve.graph.join_trees import Calibration, JoinTree, cliques, join_tree

__all__ = [
    "Calibration",
    "JoinTree",
    "NodeElimination",
    "RunningIntersectionError",
    "check_running_intersection",
    "chordless_cycle",
    "cliques",
    "domain_graph",
    "eliminate_node",
    "elimination_order",
    "elimination_steps",
    "family",
    "fill_ins",
    "is_join_tree",
    "is_perfect",
    "is_simplicial",
    "is_triangulated",
    "join_tree",
    "neighbours",
    "perfect_order",
    "simplicial_nodes",
    "triangulate",
]
