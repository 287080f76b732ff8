"""Elimination orders, and the fill-ins that they add to a graph."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from contract import planning
from contract.planning import higher_neighbours, smallest_order
from tensorve.graph.domain import neighbours
from tensorve.graph.numbering import Numbered

if TYPE_CHECKING:
    import networkx as nx


class NodeElimination(NamedTuple):
    """A node, its neighbours when it goes, and the pairs of them that were not linked yet, in the graph's order."""

    node: Hashable
    neighbours: tuple[Hashable, ...]
    fill_ins: tuple[tuple[Hashable, Hashable], ...]


def elimination_order(
    g: nx.Graph, heuristic: str = "min-fill", *, last: Hashable | Iterable[Hashable] | None = None
) -> list[Hashable]:
    """Every node of `g`, ordered by "min-degree", "min-size", "min-fill" or "weighted-min-fill".

    `last` is a name or a list of names that end the order, as given. A node without a `size` has 2 states.
    """
    graph = Numbered(g)
    end = graph.numbers(last, "`last`")
    return graph.named(planning.elimination_order(graph.scopes(), graph.sizes(), heuristic, last=end))


def eliminate_node(g: nx.Graph, node: Hashable) -> nx.Graph:
    """A new graph without `node`, in which its neighbours are all linked."""
    around = neighbours(g, node)
    result = g.copy()
    result.remove_node(node)
    pairs = itertools.combinations([name for name in g if name in around], 2)
    result.add_edges_from(pair for pair in pairs if not g.has_edge(*pair))
    return result


def elimination_steps(g: nx.Graph, order: Iterable[Hashable]) -> Iterator[NodeElimination]:
    """What happens at each node of a whole or partial order."""
    graph = Numbered(g)
    return _steps(graph, graph.order(order))


def _steps(graph: Numbered, order: list[int]) -> Iterator[NodeElimination]:
    adjacency, names = graph.adjacency, graph.names
    for number in order:
        around = adjacency[number]
        added = []
        for a in around:
            missing = around - adjacency[a] - {a}
            added += [(a, b) for b in missing if a < b]
            adjacency[a] |= missing
            adjacency[a].remove(number)
        pairs = tuple((names[a], names[b]) for a, b in sorted(added))
        yield NodeElimination(names[number], tuple(graph.named(sorted(around))), pairs)


def fill_ins(g: nx.Graph, order: Iterable[Hashable]) -> set[frozenset[Hashable]]:
    """The edges that a whole or partial order adds to `g`.

    >>> from tensorve.graph import domain_graph
    >>> [sorted(edge) for edge in fill_ins(domain_graph([("A", "B"), ("B", "C")]), ["B"])]
    [['A', 'C']]
    """
    graph = Numbered(g)
    return {frozenset(graph.named(pair)) for pair in _added(graph, graph.order(order))}


def triangulate(g: nx.Graph, order: Iterable[Hashable] | None = None) -> nx.Graph:
    """A copy of `g` with the fill-ins of `order`, each of which carries `fill_in=True`.

    Nodes that the order lacks follow by min-fill. Without an order it is the one that `join_tree(g)` finds.
    """
    graph = Numbered(g)
    result = g.copy()
    result.add_edges_from(map(graph.named, sorted(_added(graph, whole_order(graph, order)))), fill_in=True)
    return result


def whole_order(graph: Numbered, order: Iterable[Hashable] | None, **search: Any) -> list[int]:
    """`order` completed by min-fill or, for None, the result of the search for the smallest total table size."""
    if order is None:
        return smallest_order(graph.adjacency, graph.sizes(), **search)
    start = graph.order(order)
    if len(start) == len(graph.names):
        return start
    gone = set(start)
    scopes = [scope for scope in (*graph.scopes(), *_added(graph, start)) if gone.isdisjoint(scope)]
    return [*start, *planning.elimination_order(scopes, graph.sizes())]


def _added(graph: Numbered, order: list[int]) -> set[tuple[int, int]]:
    higher, adjacency = higher_neighbours(graph.adjacency, order), graph.adjacency
    added: set[tuple[int, int]] = set()
    for a, around in higher.items():
        added.update((a, b) if a < b else (b, a) for b in around - adjacency[a])
        # Otherwise the links among `around` are counted at the first of them to go.
        if higher.keys().isdisjoint(around):
            added.update((x, y) for x in around for y in around - adjacency[x] if x < y)
    return added
