"""The boundary at which the nodes of a networkx graph become integers."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from contract.planning import HEURISTICS, elimination_order
from tensorve.errors import ModelError, suggest

if TYPE_CHECKING:
    import networkx as nx

DEFAULT_SIZE = 2


def check_graph(g: Any) -> None:
    if not hasattr(g, "is_directed"):
        raise ModelError(f"Expected a networkx graph, not {type(g).__name__}. Get one from domain_graph(model).")
    if g.is_directed():
        raise ModelError("Expected an undirected graph. Use domain_graph(model), or networkx.moral_graph(g).")


def check_node(g: nx.Graph, name: Any, role: str) -> None:
    if name not in g:
        raise ModelError(f"{role} names {name!r}, which is not a node of the graph. {suggest(name, map(str, g))}")


def read_nodes(g: nx.Graph, nodes: Any, role: str) -> list[Hashable]:
    """One node, or a sequence of distinct ones, as a list. A tuple that is a node stands for itself."""
    if nodes is None:
        return []
    names = list(nodes) if isinstance(nodes, Iterable) and not isinstance(nodes, str) and nodes not in g else [nodes]
    seen = set()
    for name in names:
        check_node(g, name, role)
        if name in seen:
            raise ModelError(f"{role} names {name!r} twice. A node can be eliminated only once.")
        seen.add(name)
    return names


class Numbered:
    """A graph whose nodes are their positions in `names`. Loops and parallel edges are dropped."""

    def __init__(self, g: nx.Graph) -> None:
        check_graph(g)
        self.graph = g
        self.names: list[Hashable] = list(g)
        self.index = {name: number for number, name in enumerate(self.names)}
        self.adjacency = [set(map(self.index.__getitem__, g.adj[name])) for name in self.names]
        for number, around in enumerate(self.adjacency):
            around.discard(number)

    def sizes(self) -> list[int]:
        sizes = []
        for name, size in self.graph.nodes(data="size", default=DEFAULT_SIZE):
            if not isinstance(size, Integral) or size < 1:
                raise ModelError(f"The node {name!r} has size {size!r}. Expected its number of states, 1 or more.")
            sizes.append(int(size))
        return sizes

    def scopes(self) -> list[tuple[int, ...]]:
        edges = [(a, b) for a, around in enumerate(self.adjacency) for b in around if a < b]
        return [*((number,) for number in range(len(self.names))), *edges]

    def numbers(self, nodes: Any, role: str) -> list[int]:
        return [self.index[name] for name in read_nodes(self.graph, nodes, role)]

    def order(self, order: Any) -> list[int]:
        """A whole or partial order, or that of a heuristic whose name is no node's."""
        if isinstance(order, str) and order not in self.index:
            if order in HEURISTICS:
                return list(elimination_order(self.scopes(), self.sizes(), order))
            known = [*HEURISTICS, *map(str, self.names)]
            raise ModelError(
                f"The order names {order!r}, which is no heuristic and not a node of the graph. {suggest(order, known)}"
            )
        return self.numbers(order, "The order")

    def named(self, numbers: Iterable[int]) -> list[Hashable]:
        return [self.names[number] for number in numbers]
