"""Triangulated graphs: simplicial nodes, perfect orders, and the cycle that shows that there is none."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from typing import TYPE_CHECKING

from tensorve.errors import ModelError
from tensorve.graph.domain import neighbours
from tensorve.graph.numbering import Numbered

if TYPE_CHECKING:
    import networkx as nx


def is_simplicial(g: nx.Graph, node: Hashable) -> bool:
    """Whether the neighbours of `node` are all linked, so that eliminating it adds no fill-in."""
    around = neighbours(g, node)
    return all(a == b or g.has_edge(a, b) for a in around for b in around)


def simplicial_nodes(g: nx.Graph) -> list[Hashable]:
    """The nodes whose neighbours are all linked, in the graph's order."""
    graph = Numbered(g)
    return graph.named(a for a, around in enumerate(graph.adjacency) if _is_complete(graph.adjacency, around))


def is_triangulated(g: nx.Graph) -> bool:
    """Whether some order adds no fill-in, which is when every cycle of four or more nodes has a chord."""
    return find_perfect_order(Numbered(g).adjacency) is not None


def is_perfect(g: nx.Graph, order: Iterable[Hashable]) -> bool:
    """Whether a whole or partial order adds no fill-in."""
    graph = Numbered(g)
    for number in graph.order(order):
        if not _is_complete(graph.adjacency, graph.adjacency[number]):
            return False
        for other in graph.adjacency[number]:
            graph.adjacency[other].remove(number)
    return True


def perfect_order(g: nx.Graph, *, last: Hashable | Iterable[Hashable] | None = None) -> list[Hashable]:
    """An order that adds no fill-in and ends with `last`, a name or a list of names.

    In a triangulated graph any one node can come last, and so can the nodes of any clique, in any order.

    Raises:
        ModelError: If `g` is not triangulated, or no perfect order ends with `last`.
    """
    graph = Numbered(g)
    end = graph.numbers(last, "`last`")
    order = find_perfect_order(graph.adjacency, end)
    if order is not None:
        return graph.named(order)
    cycle = chordless_cycle(g)
    if cycle is None:
        raise ModelError(
            f"No perfect order ends with {graph.named(end)}. Name one node, or nodes of one clique, or accept "
            "fill-ins and use elimination_order(g, last=...)."
        )
    shown = " - ".join(map(repr, cycle[:12])) + f" - ... ({len(cycle):,} nodes)" * (len(cycle) > 12)
    raise ModelError(
        f"The graph is not triangulated, so it has no perfect order: the cycle {shown} has no chord. "
        "Use triangulate(g) first."
    )


def chordless_cycle(g: nx.Graph) -> list[Hashable] | None:
    """The nodes along a cycle of four or more that has no chord, or None if `g` is triangulated."""
    graph = Numbered(g)
    adjacency, visits = graph.adjacency, _maximum_cardinality_search(graph.adjacency, ())
    step = _first_failure(adjacency, visits)
    if step is None:
        return None
    # The nodes visited before `node` are triangulated, so a cycle leaves it and returns through its non-neighbours.
    node, earlier = visits[step], set(visits[:step])
    near, far = earlier & adjacency[node], earlier - adjacency[node]
    while True:
        part = _reach(adjacency, min(far), far)
        far -= part.keys()
        ends = near & {b for a in part for b in adjacency[a]}
        for a in sorted(ends):
            if strangers := ends - adjacency[a] - {a}:
                cycle = [node, min(strangers)]
                came_from = _reach(adjacency, a, {*part, cycle[-1]})
                while cycle[-1] != a:
                    cycle.append(came_from[cycle[-1]])
                return graph.named(cycle)


def find_perfect_order(adjacency: Sequence[Set[int]], last: Sequence[int] = ()) -> list[int] | None:
    visits = _maximum_cardinality_search(adjacency, last[::-1])
    return visits[::-1] if _first_failure(adjacency, visits) is None else None


def all_perfect_orders(adjacency: list[set[int]]) -> Iterator[list[int]]:
    """In lexicographic order, by backtracking. In a triangulated graph no branch is a dead end."""
    waiting = list(range(len(adjacency)))[::-1]
    order: list[int] = []
    places: list[int] = []
    place = len(waiting) - 1
    while True:
        if not waiting:
            yield order.copy()
        while place >= 0 and not _is_complete(adjacency, adjacency[waiting[place]]):
            place -= 1
        if place >= 0:
            order.append(waiting.pop(place))
            places.append(place)
            for other in adjacency[order[-1]]:
                adjacency[other].remove(order[-1])
            place = len(waiting) - 1
        elif order:
            number, place = order.pop(), places.pop()
            waiting.insert(place, number)
            for other in adjacency[number]:
                adjacency[other].add(number)
            place -= 1
        else:
            return


def _is_complete(adjacency: Sequence[Set[int]], nodes: Set[int]) -> bool:
    return all(len(nodes & adjacency[a]) == len(nodes) - 1 for a in nodes)


def _maximum_cardinality_search(adjacency: Sequence[Set[int]], start: Sequence[int]) -> list[int]:
    """Visits `start`, then always the node with the most visited neighbours.

    Reversed, this is a perfect order whenever one ends with `start` reversed (Tarjan and Yannakakis's search).
    """
    counts: dict[int, int] = dict.fromkeys(range(len(adjacency)), 0)
    heap = [(0, -number) for number in reversed(counts)]
    visits: list[int] = []
    while counts:
        number = start[len(visits)] if len(visits) < len(start) else -heapq.heappop(heap)[1]
        if counts.pop(number, None) is not None:
            visits.append(number)
            for other in adjacency[number]:
                if other in counts:
                    counts[other] += 1
                    heapq.heappush(heap, (-counts[other], -other))
    return visits


def _first_failure(adjacency: Sequence[Set[int]], visits: Sequence[int]) -> int | None:
    """The first step whose visited neighbours are not all linked. Until then, checking the latest one suffices."""
    steps: dict[int, int] = {}
    for step, number in enumerate(visits):
        earlier = {other for other in adjacency[number] if other in steps}
        if earlier and len(earlier - adjacency[max(earlier, key=steps.__getitem__)]) > 1:
            return step
        steps[number] = step
    return None


def _reach(adjacency: Sequence[Set[int]], source: int, allowed: Set[int]) -> dict[int, int]:
    """For each node that `source` reaches through `allowed`, the one before it on a shortest path."""
    came_from, queue = {source: source}, [source]
    for a in queue:
        for b in adjacency[a]:
            if b in allowed and b not in came_from:
                came_from[b] = a
                queue.append(b)
    return came_from
