"""Domain graphs and elimination orders, by name, on networkx graphs."""

from tensorve.graph.domain import domain_graph
from tensorve.graph.elimination import elimination_order

__all__ = ["domain_graph", "elimination_order"]
