"""Triangulation on integer labels, and the search for the order whose cliques have the smallest total table size."""

from __future__ import annotations

import itertools
import math
import random
import time
from collections.abc import Iterable, Sequence, Set

from contract.errors import PathError
from contract.limits import check_budget
from contract.planning.elimination import elimination_order

Adjacency = Sequence[Set[int]]

_MOST_DEFAULT_MOVES = 100_000
_STAGES = 24
# In units of the size of the clique that a random cell lies in.
_HOT, _COLD = (0.5, 0.1, 2.0, 0.02), 0.002
# No search brings such tables within reach, and their sizes would soon overflow a float.
_HOPELESS_BITS = 100
_LARGE_GRAPH = 2000


def higher_neighbours(adjacency: Adjacency, order: Sequence[int]) -> dict[int, set[int]]:
    """For each label of a whole or partial order, its neighbours at the time it is eliminated.

    Fill-ins are handed on to the first neighbour to go, and never written out, so the time is linear in the result.
    """
    position = [len(order)] * len(adjacency)
    for step, label in enumerate(order):
        position[label] = step
    higher = {label: {x for x in adjacency[label] if position[x] > step} for step, label in enumerate(order)}
    for around in higher.values():
        heir = min(around, key=position.__getitem__, default=-1)
        if heir in higher:
            higher[heir] |= around
            higher[heir].remove(heir)
    return higher


def smallest_order(
    adjacency: Adjacency,
    sizes: Sequence[int],
    *,
    moves: float | None = None,
    max_time: float | None = None,
    seed: int = 0,
) -> list[int]:
    """An order of all labels whose maximal cliques have a small total table size: the best heuristic's, annealed.

    The search ends after `moves` or `max_time` seconds, whichever is first. With neither, the moves follow the size
    of the part of the graph that is not triangulated already, up to 100,000. Only `max_time` reads a clock.
    """
    check_budget("moves", moves, PathError)
    check_budget("max_time", max_time, PathError)
    deadline = math.inf if max_time is None else time.perf_counter() + max_time
    scopes = [(a,) for a in range(len(sizes))] + [(a, b) for a, near in enumerate(adjacency) for b in near if a < b]

    def greedy(heuristic: str) -> _EliminationTree:
        order = elimination_order(scopes, sizes, heuristic, max_bits=_HOPELESS_BITS)
        return _EliminationTree(adjacency, sizes, order)

    tree = greedy("min-fill")
    # Min-fill takes simplicial labels while there are any, and some best order starts with just those.
    settled = tree.perfect_prefix()
    core = tree.start[len(settled) :]
    if not core or tree.total.bit_length() > _HOPELESS_BITS:
        return tree.start
    rivals = ["min-size"] + ["weighted-min-fill"] * (len(set(sizes)) > 1 and len(sizes) < _LARGE_GRAPH)
    tree = min([tree, *map(greedy, rivals)], key=lambda rival: rival.total)
    free = set(core)
    best, least = [label for label in tree.start if label in free], tree.total

    default = min(100 * len(core) ** 2, _MOST_DEFAULT_MOVES)
    if moves is None:
        moves = default if max_time is None else math.inf
    rng, spent = random.Random(seed), 0
    for attempt in itertools.count():
        # Longer and longer runs, so that a budget of any size sees some of them cool down.
        length = min(100 * len(core) * 1.3 ** min(attempt, 16), moves - spent)
        # A larger budget starts with the default's very moves, and so cannot end worse.
        if default - spent >= _STAGES:
            length = min(length, default - spent)
        if length < _STAGES or time.perf_counter() >= deadline:
            break
        tree = _EliminationTree(adjacency, sizes, settled + best)
        hot = _HOT[attempt % len(_HOT)] * min(1.0, (length / (100 * len(core))) ** 2)
        for stage in range(_STAGES):
            temperature = hot * min(_COLD / hot, 0.1) ** (stage / (_STAGES - 1)) * tree.typical_size(core)
            spent += tree.anneal(core, int(length / _STAGES), temperature, rng, deadline)
            if tree.total < least:
                best, least = tree.order(free), tree.total
            if time.perf_counter() >= deadline:
                break
    return settled + best


class _EliminationTree:
    """Each label hangs below the first of its higher neighbours to go. Orders with one tree have the same cliques.

    A label's family is a maximal clique unless it is all the higher neighbours of a child; then its `cost` is 0.
    A move lifts a label above its parent, which changes the families of those two alone.
    """

    def __init__(self, adjacency: Adjacency, sizes: Sequence[int], order: Sequence[int]) -> None:
        self.adjacency, self.sizes, self.start = adjacency, sizes, list(order)
        self.higher = higher = higher_neighbours(adjacency, order)
        position = {label: step for step, label in enumerate(order)}
        self.parent = {label: min(around, key=position.__getitem__, default=-1) for label, around in higher.items()}
        self.children: dict[int, list[int]] = {label: [] for label in (-1, *order)}
        for label, parent in self.parent.items():
            self.children[parent].append(label)
        self.cost = {label: self._cost(label, higher[label], self.children[label]) for label in order}
        self.total = sum(self.cost.values())

    def _cost(self, label: int, around: set[int], children: Iterable[int]) -> int:
        family, higher = len(around) + 1, self.higher
        for child in children:
            if len(higher[child]) == family:
                return 0
        return math.prod(map(self.sizes.__getitem__, around), start=self.sizes[label])

    def perfect_prefix(self) -> list[int]:
        """The labels that `start` eliminates before its first fill-in."""

        def adds_nothing(label: int) -> bool:
            around = self.higher[label]
            return all(len(around & self.adjacency[other]) == len(around) - 1 for other in around)

        return list(itertools.takewhile(adds_nothing, self.start))

    def typical_size(self, labels: Sequence[int]) -> float:
        costs = [self.cost[label] for label in labels]
        return min(sum(cost * cost for cost in costs) // max(sum(costs), 1), 1 << 2 * _HOPELESS_BITS)

    def order(self, labels: Set[int]) -> list[int]:
        """`labels`, children before parents."""
        downwards = [-1]
        for label in downwards:
            downwards.extend(self.children[label])
        return [label for label in reversed(downwards) if label in labels]

    def anneal(self, labels: Sequence[int], moves: int, temperature: float, rng: random.Random, deadline: float) -> int:
        """Try Metropolis moves on `labels`. Returns the number made, with one at a hub counted as several."""
        higher, parent, children, cost = self.higher, self.parent, self.children, self.cost
        uniform, count, made, checkpoint = rng.random, len(labels), 0, 0
        while made < moves:
            if made >= checkpoint:
                checkpoint = made + 1000
                if time.perf_counter() >= deadline:
                    break
            made += 1
            rising = labels[int(uniform() * count)]
            sinking = parent[rising]
            if sinking < 0:
                continue
            outer = higher[sinking]
            below = children[sinking].copy()
            below.remove(rising)
            beside = [sinking]
            for child in children[rising]:
                (below if sinking in higher[child] else beside).append(child)
            made += (len(below) + len(beside)) >> 4
            inner = outer & self.adjacency[sinking]
            for child in below:
                inner |= higher[child]
            inner.discard(sinking)
            inner.add(rising)
            higher[sinking] = inner
            lower, upper = self._cost(sinking, inner, below), self._cost(rising, outer, beside)
            change = lower + upper - cost[sinking] - cost[rising]
            if change > 0 and change > -temperature * math.log(1.0 - uniform()):
                higher[sinking] = outer
                continue
            above = parent[sinking]
            siblings = children[above]
            siblings[siblings.index(sinking)] = rising
            for child in below:
                parent[child] = sinking
            parent[rising], parent[sinking] = above, rising
            children[rising], children[sinking] = beside, below
            higher[rising], cost[rising], cost[sinking] = outer, upper, lower
            self.total += change
        return made
