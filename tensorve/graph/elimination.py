"""The planner's ordering heuristics on named variables."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from contract import planning
from tensorve.errors import ModelError, suggest
from tensorve.graph.domain import DEFAULT_SIZE

if TYPE_CHECKING:
    import networkx as nx


def elimination_order(
    g: nx.Graph, heuristic: str = "min-fill", *, last: Hashable | Iterable[Hashable] | None = None
) -> list[Hashable]:
    """Every node of `g`, ordered by "min-degree", "min-size", "min-fill" or "weighted-min-fill".

    `last` is a name or a list of names that end the order, as given. A node without a `size` has 2 states.
    """
    if g.is_directed():
        raise ModelError("Expected an undirected graph. Use domain_graph(model), or networkx.moral_graph(g).")
    names = list(g)
    index = {name: number for number, name in enumerate(names)}
    sizes = [size for _, size in g.nodes(data="size", default=DEFAULT_SIZE)]
    scopes = [*((number,) for number in index.values()), *((index[a], index[b]) for a, b in g.edges())]
    order = planning.elimination_order(scopes, sizes, heuristic, last=[index[name] for name in _read_last(g, last)])
    return [names[number] for number in order]


def _read_last(g: nx.Graph, last: Any) -> list[Hashable]:
    if last is None:
        return []
    names = list(last) if isinstance(last, Iterable) and not isinstance(last, str) and last not in g else [last]
    for name in names:
        if name not in g:
            raise ModelError(f"`last` names {name!r}, which is not a node of the graph. {suggest(name, map(str, g))}")
    return names
