"""Elimination: greedy orders, and the merges that an order stands for."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from contract.errors import PathError

Scope = tuple[int, ...]
Merge = tuple[int, int]

HEURISTICS = ("min-degree", "min-size", "min-fill", "weighted-min-fill")

# Logarithms are held as integers, so that adding and removing a neighbour cancel exactly.
_BIT = 1 << 24
# How many of the smallest tensors of a bucket are tried as the partner of the very smallest.
_PARTNERS = 12
# About a tenth of a second's worth.
_SPARE_EDGES = 20_000


def strides_of(scope: Sequence[int], sizes: Sequence[int]) -> dict[int, int]:
    """How many cells apart the states of each label lie in a flat table."""
    strides, step = {}, 1
    for label in reversed(scope):
        strides[label], step = step, step * sizes[label]
    return strides


@dataclass(frozen=True)
class Order:
    """Marks integer labels as an elimination order, which a bare list could not tell from a path."""

    labels: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))


def elimination_order(
    scopes: Iterable[Iterable[int]],
    sizes: Sequence[int],
    heuristic: str = "min-fill",
    *,
    last: Iterable[int] = (),
    max_bits: float = math.inf,
) -> tuple[int, ...]:
    """Every label of `scopes`, each chosen as the cheapest to eliminate next, and then `last` as given.

    The cost of a label is the number of its neighbours ("min-degree"), the size of the table over it and them
    ("min-size"), the number of its fill-ins ("min-fill"), or the sum over its fill-ins of the product of the two
    sizes ("weighted-min-fill"). Ties go to the smaller table, then to the smaller label.

    Once the tables have more than `2 ** max_bits` cells, only so many more edges are added, and the remaining labels
    follow by their present cost. That bounds the time spent on an order that could never be run.
    """
    if heuristic not in HEURISTICS:
        raise PathError(f"Unknown heuristic {heuristic!r}. Expected one of {', '.join(HEURISTICS)}.")
    last = tuple(dict.fromkeys(last))
    graph, order, spare = _Graph(scopes, sizes, heuristic), [], _SPARE_EDGES
    for label in graph.cheapest_in_turn(last):
        if graph.table[label] > max_bits * _BIT and (spare := spare - graph.added_by(label)) < 0:
            order.extend(sorted(graph.neighbours.keys() - last, key=graph.score))
            break
        order.append(label)
    return (*order, *last)


def is_narrow(scopes: Iterable[Iterable[int]], sizes: Sequence[int], cells: float) -> bool:
    """Whether min-fill's tables have at most so many `cells` in all. The work ends as soon as they have more."""
    graph = _Graph(scopes, sizes, "min-fill")
    tables = (2 ** min(graph.table[label] / _BIT, 1000) for label in graph.cheapest_in_turn(()))
    return all(total <= cells for total in accumulate(tables))


class _Graph:
    """A domain graph that keeps every label's score current, edge by edge, so that a hub is never rescanned."""

    def __init__(self, scopes: Iterable[Iterable[int]], sizes: Sequence[int], heuristic: str) -> None:
        self.neighbours: dict[int, set[int]] = {}
        for scope in map(tuple, scopes):
            for label in scope:
                self.neighbours.setdefault(label, set()).update(scope)
        for label, around in self.neighbours.items():
            around.discard(label)
        self.weighted = heuristic == "weighted-min-fill"
        self.counts_fill = heuristic.endswith("fill")
        self.weight = {label: sizes[label] if self.weighted else 1 for label in self.neighbours}
        self.bits = {label: round(math.log2(sizes[label] or 1) * _BIT) for label in self.neighbours}
        self.degree = {label: self._weigh(around) for label, around in self.neighbours.items()}
        self.table = {
            label: self.bits[label] + sum(map(self.bits.__getitem__, around))
            for label, around in self.neighbours.items()
        }
        self.fill = {label: self._count_fill(label) for label in self.neighbours} if self.counts_fill else {}
        self.cost = {"min-degree": self.degree, "min-size": self.table}.get(heuristic, self.fill)

    def score(self, label: int) -> tuple[int, int, int]:
        return self.cost[label], self.table[label], label

    def cheapest_in_turn(self, last: Iterable[int]) -> Iterator[int]:
        """Each label is eliminated when the next is asked for."""
        scores = {label: self.score(label) for label in self.neighbours.keys() - last}
        heap = list(scores.values())
        heapq.heapify(heap)
        while scores:
            score = heapq.heappop(heap)
            if scores.get(label := score[-1]) != score:
                continue
            yield label
            del scores[label]
            for other in self.eliminate(label):
                if other in scores:
                    scores[other] = score = self.score(other)
                    heapq.heappush(heap, score)

    def added_by(self, label: int) -> int:
        """The edges that its elimination adds."""
        around = self.neighbours[label]
        return sum(len(around - self.neighbours[a]) - 1 for a in around) // 2

    def eliminate(self, label: int) -> set[int]:
        """Join the neighbours of `label` and remove it. Returns the labels whose score may have changed."""
        neighbours, degree, weight, table, fill = self.neighbours, self.degree, self.weight, self.table, self.fill
        around = neighbours[label]
        changed = set(around)
        if fill.get(label) != 0:
            for a in around:
                for b in around - neighbours[a]:
                    if a != b:
                        self._join(a, b, changed)
        own, bits = weight[label], self.bits[label]
        for a in around:
            neighbours[a].remove(label)
            degree[a] -= own
            table[a] -= bits
            if self.counts_fill:
                # `around` is a clique by now, so `label` lacked an edge only to the neighbours of `a` outside it.
                fill[a] -= own * (degree[a] - degree[label] + weight[a])
        del neighbours[label]
        return changed

    def _join(self, a: int, b: int, changed: set[int]) -> None:
        neighbours, degree, weight, fill = self.neighbours, self.degree, self.weight, self.fill
        if self.counts_fill:
            common = neighbours[a] & neighbours[b]
            edge, shared = weight[a] * weight[b], self._weigh(common)
            for label in common:
                fill[label] -= edge
            fill[a] += weight[b] * (degree[a] - shared)
            fill[b] += weight[a] * (degree[b] - shared)
            changed |= common
        for one, other in (a, b), (b, a):
            neighbours[one].add(other)
            degree[one] += weight[other]
            self.table[one] += self.bits[other]

    def _weigh(self, labels: set[int]) -> int:
        return sum(map(self.weight.__getitem__, labels)) if self.weighted else len(labels)

    def _count_fill(self, label: int) -> int:
        around, total, weight = self.neighbours[label], self.degree[label], self.weight
        if not self.weighted:
            return (total * (total - 1) - sum([len(around & self.neighbours[a]) for a in around])) // 2
        return sum(weight[a] * (total - weight[a] - self._weigh(around & self.neighbours[a])) for a in around) // 2


class Forest:
    """The tensors not yet merged, and the merges so far. Merge k makes node `len(inputs) + k`.

    Labels of size 1 and labels that one operand holds alone are left out, since they bear on no choice.
    """

    def __init__(self, inputs: Sequence[Scope], output: Iterable[int], sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.output = frozenset(output)
        self.leaves = len(inputs)
        self.merges: list[Merge] = []
        uses = Counter(chain(*inputs, self.output))
        shared = frozenset([label for label, count in uses.items() if count > 1 and sizes[label] != 1])
        self.scopes = dict(enumerate(map(shared.intersection, inputs)))
        holders = defaultdict(set)
        for node, scope in self.scopes.items():
            for label in scope:
                holders[label].add(node)
        self.holders: dict[int, set[int]] = dict(holders)

    def cells(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def merge(self, a: int, b: int) -> int:
        node = self.leaves + len(self.merges)
        self.merges.append((a, b))
        kept = []
        for label in self.scopes.pop(a) | self.scopes.pop(b):
            holders = self.holders[label]
            holders.discard(a)
            holders.discard(b)
            if holders or label in self.output:
                holders.add(node)
                kept.append(label)
            else:
                del self.holders[label]
        self.scopes[node] = frozenset(kept)
        return node

    def merge_evenly(self, nodes: Sequence[int]) -> int:
        """Merge as a balanced tree: executors run the steps of one level together."""
        queue = list(nodes)
        for index in range(0, 2 * len(nodes) - 2, 2):
            queue.append(self.merge(queue[index], queue[index + 1]))
        return queue[-1]

    def merge_equals(self, nodes: Iterable[int]) -> list[int]:
        """Merge the tensors that have the same scope, and return what is left."""
        groups: dict[frozenset[int], list[int]] = {}
        for node in nodes:
            groups.setdefault(self.scopes[node], []).append(node)
        return [self.merge_evenly(group) if len(group) > 1 else group[0] for group in groups.values()]

    def merge_all(self, nodes: Sequence[int]) -> int:
        """Merge into one tensor: equal scopes first, then always the smallest with its cheapest partner."""
        if len(nodes) <= 2:
            return self.merge(*nodes) if len(nodes) == 2 else nodes[0]
        heap = [(self.cells(self.scopes[node]), node) for node in self.merge_equals(nodes)]
        heapq.heapify(heap)
        while len(heap) > 2:
            _, smallest = heapq.heappop(heap)
            scope = self.scopes[smallest]
            partners = [heapq.heappop(heap) for _ in range(min(_PARTNERS, len(heap)))]
            # Of two equal steps, the one with the larger partner leaves the smaller tensor for later.
            best = min(partners, key=lambda entry: (entry[0] * self.cells(scope - self.scopes[entry[1]]), -entry[0]))
            for entry in partners:
                if entry is not best:
                    heapq.heappush(heap, entry)
            node = self.merge(smallest, best[1])
            heapq.heappush(heap, (self.cells(self.scopes[node]), node))
        return self.merge_evenly([node for _, node in heap])

    def eliminate(self, order: Iterable[int]) -> None:
        """Merge the bucket of each label in turn, skipping labels that are gone or in the output."""
        for label in order:
            if label in self.holders and label not in self.output:
                self.merge_all(sorted(self.holders[label]))

    def followed_by(self, merges: Sequence[Merge]) -> tuple[Merge, ...]:
        """Every merge, given those of a tree whose operands are the tensors that are left."""
        first = self.leaves + len(self.merges)
        nodes = [*self.scopes, *range(first, first + len(merges))]
        return (*self.merges, *((nodes[a], nodes[b]) for a, b in merges))

    def finish(self, heuristic: str = "min-fill", max_bits: float = math.inf) -> tuple[Merge, ...]:
        """Eliminate whatever is left, multiply the disconnected parts, and return every merge."""
        if len(self.scopes) > 2 and self.holders.keys() - self.output:
            scopes = self.scopes.values()
            self.eliminate(elimination_order(scopes, self.sizes, heuristic, last=self.output, max_bits=max_bits))
        if self.scopes:
            self.merge_all(list(self.scopes))
        return tuple(self.merges)
