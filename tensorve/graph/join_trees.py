"""Cliques, and the join tree that an elimination order gives them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike

from contract import readable_count
from contract.planning import Tree, higher_neighbours
from tensorve.errors import ModelError
from tensorve.graph.chordal import all_perfect_orders, find_perfect_order
from tensorve.graph.elimination import whole_order
from tensorve.graph.numbering import Numbered
from tensorve.inference import marginals
from tensorve.model import Factor, Model
from tensorve.model.networks import check_model
from tensorve.text import aligned, plain, plural

if TYPE_CHECKING:
    import networkx as nx

_SHOWN = 40


class Calibration(NamedTuple):
    """The posterior of each clique and separator, by index, and log P(e), or log Z(e) for a Markov network."""

    cliques: dict[int, Factor]
    separators: dict[int, Factor]
    log_evidence: float


@dataclass(frozen=True, repr=False)
class JoinTree:
    """The cliques of a triangulated graph, as a tree in which those that hold any one node are connected.

    A disconnected graph gives a forest.

    Attributes:
        cliques: By index, rising. A clique's index is the number of nodes eliminated by the time it is done.
        separators: What each clique shares with its parent. A root has none.
        edges: Pairs of a clique and its parent, which has the larger index.
        order: The nodes as they are eliminated. `optimize` accepts it.
        sizes: Each node's number of states, in the graph's order.
    """

    cliques: Mapping[int, frozenset[Hashable]]
    separators: Mapping[int, frozenset[Hashable]]
    edges: list[tuple[int, int]]
    order: list[Hashable]
    sizes: Mapping[Hashable, int]

    @property
    def roots(self) -> list[int]:
        """The last clique of each connected part."""
        return [index for index in self.cliques if index not in self.separators]

    @property
    def width(self) -> int:
        """The most nodes in one clique, less one."""
        return max(map(len, self.cliques.values()), default=1) - 1

    @property
    def total_size(self) -> int:
        """The cells of all the cliques' tables."""
        return sum(map(self.table_size, self.cliques))

    def table_size(self, index: int) -> int:
        return prod(self.sizes[name] for name in self.cliques[index])

    def scope(self, nodes: Iterable[Hashable]) -> tuple[Any, ...]:
        """A clique or separator in the graph's order, which is the order of its axes in a `Calibration`."""
        return tuple(sorted(nodes, key=self._positions.__getitem__))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.sizes)}

    def to_networkx(self) -> nx.Graph:
        """The tree over the indices. Its nodes carry `clique`, and its edges `separator`."""
        import networkx as nx

        tree = nx.Graph()
        tree.add_nodes_from((index, {"clique": clique}) for index, clique in self.cliques.items())
        tree.add_edges_from((i, j, {"separator": self.separators[i]}) for i, j in self.edges)
        return tree

    def perfect_orders(self) -> Iterator[list[Hashable]]:
        """Every order that adds no fill-in to the graph of these cliques, one at a time, starting with `order`."""
        step = {name: number for number, name in enumerate(self.order)}
        adjacency: list[set[int]] = [set() for _ in step]
        for clique in self.cliques.values():
            numbers = {step[name] for name in clique}
            for number in numbers:
                adjacency[number] |= numbers - {number}
        for order in all_perfect_orders(adjacency):
            yield [self.order[number] for number in order]

    def homes(self, model: Model) -> list[int]:
        """For each factor of `model`, the index of a clique that holds its scope.

        Raises:
            ModelError: If this is not a join tree for `model`.
        """
        check_model(model)
        advice = "Build the tree with join_tree(domain_graph(model))."
        for name in itertools.chain(model.variables, self.sizes):
            if (name in self.sizes) != (name in model.index):
                lacking = "model" if name in self.sizes else "join tree"
                raise ModelError(f"The {lacking} lacks the variable {name!r}. {advice}")
        done = {name: i for i, clique in self.cliques.items() for name in clique - self.separators.get(i, frozenset())}
        homes = []
        for factor in model.factors:
            home = min((done[name] for name in factor.variables), default=len(self.order))
            if factor.variables and not self.cliques[home].issuperset(factor.variables):
                raise ModelError(f"No clique of the join tree holds the scope {factor.variables}. {advice}")
            homes.append(home)
        return homes

    def path(self, model: Model) -> list[tuple[int, ...]]:
        """An opt_einsum path over `model.factors` whose every result lies within a clique. `optimize` accepts it."""
        self.homes(model)
        order = [model.index[name] for name in map(str, self.order)]
        return list(Tree.from_order(model.scopes, (), model.sizes, order).path)

    def calibrate(
        self,
        model: Model,
        evidence: Mapping[str, Any] | None = None,
        likelihoods: Mapping[str, ArrayLike] | None = None,
        *,
        memory_limit: float | None = None,
        max_operations: float | None = None,
        threads: int | None = None,
    ) -> Calibration:
        """The posterior of every clique and separator, from one call of `marginals` along this tree."""
        self.homes(model)
        groups = [{i: self.scope(nodes) for i, nodes in group.items()} for group in (self.cliques, self.separators)]
        targets = [scope for group in groups for scope in group.values()]
        limits: dict[str, Any] = {"memory_limit": memory_limit, "max_operations": max_operations, "threads": threads}
        posterior = marginals(model, targets, evidence, likelihoods, optimize=self.order, **limits)
        tables = [{i: Factor(scope, posterior[scope]) for i, scope in group.items()} for group in groups]
        return Calibration(tables[0], tables[1], posterior.log_evidence)

    def __repr__(self) -> str:
        def listed(nodes: Iterable[Hashable]) -> str:
            return ", ".join(map(plain, self.scope(nodes)))

        parents = dict(self.edges)
        rows = [
            (
                i,
                listed(clique),
                listed(self.separators.get(i, ())),
                parents.get(i, ""),
                readable_count(self.table_size(i)),
            )
            for i, clique in itertools.islice(self.cliques.items(), _SHOWN)
        ]
        title = (
            f"Join tree of {plural(len(self.cliques), 'clique')}, width {self.width}, "
            f"total table size {readable_count(self.total_size)}"
        )
        more = [f"and {len(self.cliques) - _SHOWN:,} more"] * (len(self.cliques) > _SHOWN)
        return "\n".join([title, *aligned(("Index", "Clique", "Separator", "Parent", "Cells"), rows), *more])


def join_tree(
    g: nx.Graph,
    order: Iterable[Hashable] | None = None,
    *,
    moves: int | None = None,
    max_time: float | None = None,
    seed: int = 0,
) -> JoinTree:
    """The join tree of `g` as triangulated by `order`. Nodes that the order lacks follow by min-fill.

    The family of the next node is a clique. Those of its nodes that have no neighbour outside it are eliminated, and
    the rest are its separator. A family within earlier cliques is merged into the latest, which takes the new index
    and separator. A clique's parent is the one in which the first node of its separator is eliminated.

    Without an order, a search looks for the smallest total table size. It ends after `moves` or `max_time` seconds.
    With neither it is short, and like any search without `max_time` it depends on the graph and `seed` alone.
    """
    if order is not None and (moves is not None or max_time is not None):
        raise ModelError("`moves` and `max_time` limit the search for an order. Leave out either them or `order`.")
    graph = Numbered(g)
    return _build(graph, whole_order(graph, order, moves=moves, max_time=max_time, seed=seed))


def cliques(g: nx.Graph, order: Iterable[Hashable] | None = None) -> list[frozenset[Hashable]]:
    """The maximal cliques of `g`, or with an `order`, of `g` as triangulated by it.

    A triangulated graph has at most one per node. Any other graph may have exponentially many.
    """
    graph = Numbered(g)
    numbers = find_perfect_order(graph.adjacency) if order is None else whole_order(graph, order)
    if numbers is not None:
        return list(_build(graph, numbers).cliques.values())

    import networkx as nx

    found = sorted(sorted(map(graph.index.__getitem__, clique)) for clique in nx.find_cliques(g))
    return [frozenset(graph.named(clique)) for clique in found]


@dataclass(eq=False)
class _Clique:
    nodes: frozenset[int]
    index: int = 0
    separator: frozenset[int] = frozenset()


def _build(graph: Numbered, order: list[int]) -> JoinTree:
    higher = higher_neighbours(graph.adjacency, order)
    position = {number: step for step, number in enumerate(order)}
    degree = {number: len(around) for number, around in higher.items()}
    for around in higher.values():
        for other in around:
            degree[other] += 1
    owners: dict[int, _Clique] = {}
    # Of the cliques that hold a family, the latest has exactly that family for its separator.
    latest: dict[frozenset[int], _Clique] = {}
    for number in order:
        if number in owners:
            continue
        family = frozenset([number, *(other for other in higher[number] if other not in owners)])
        clique = latest.pop(family, None) or _Clique(family)
        inner = sorted((other for other in family if degree[other] == len(family) - 1), key=position.__getitem__)
        owners.update(dict.fromkeys(inner, clique))
        clique.index, clique.separator = len(owners), family.difference(inner)
        latest[clique.separator] = clique
        for other in clique.separator:
            degree[other] -= len(inner)

    step = {number: count for count, number in enumerate(owners)}
    done = sorted(set(owners.values()), key=lambda clique: clique.index)
    linked = [clique for clique in done if clique.separator]
    return JoinTree(
        {clique.index: frozenset(graph.named(clique.nodes)) for clique in done},
        {clique.index: frozenset(graph.named(clique.separator)) for clique in linked},
        [(clique.index, owners[min(clique.separator, key=step.__getitem__)].index) for clique in linked],
        graph.named(owners),
        dict(zip(graph.names, graph.sizes(), strict=True)),
    )
