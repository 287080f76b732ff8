"""The graph that links variables which share a potential."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from tensorve.errors import ModelError
from tensorve.graph.numbering import DEFAULT_SIZE, check_graph, check_node

if TYPE_CHECKING:
    import networkx as nx


def domain_graph(source: Any) -> nx.Graph:
    """The domain graph of a model, or of any iterable of scopes. For a Bayesian network it is the moral graph.

    Each node carries `size`, its number of states, which is 2 where only scopes are given.

    >>> sorted(domain_graph([("A", "B"), ("B", "C")]).edges)
    [('A', 'B'), ('B', 'C')]
    """
    import networkx as nx

    graph = nx.Graph()
    if hasattr(source, "factors"):
        graph.add_nodes_from((name, {"size": len(source.states[name])}) for name in source.variables)
        scopes = [factor.variables for factor in source.factors]
    else:
        scopes = _read_scopes(source)
        graph.add_nodes_from(itertools.chain.from_iterable(scopes), size=DEFAULT_SIZE)
    for scope in scopes:
        graph.add_edges_from(itertools.combinations(scope, 2))
    return graph


def neighbours(g: nx.Graph, node: Hashable) -> frozenset[Hashable]:
    """The nodes that share a potential with `node`: the scope of the potential that eliminating it makes."""
    check_graph(g)
    check_node(g, node, "`node`")
    return frozenset(g.adj[node]) - {node}


def family(g: nx.Graph, node: Hashable) -> frozenset[Hashable]:
    """`node` and its neighbours."""
    return neighbours(g, node) | {node}


def _read_scopes(source: Any) -> list[tuple[Hashable, ...]]:
    if isinstance(source, str) or not isinstance(source, Iterable):
        raise ModelError(f"Expected a model or an iterable of scopes, as in [('A', 'B'), ('B', 'C')], not {source!r}.")
    scopes = []
    for scope in source:
        # A string would silently fall apart into one variable per character.
        if isinstance(scope, str) or not isinstance(scope, Iterable):
            raise ModelError(f"The scope {scope!r} is not a collection of variables. For one, write ({scope!r},).")
        # A set's own order changes from run to run, and the order of the nodes breaks the heuristics' ties.
        scopes.append(tuple(sorted(scope, key=str) if isinstance(scope, set | frozenset) else dict.fromkeys(scope)))
    return scopes
