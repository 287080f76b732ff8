"""A contraction in progress, from which trees are built."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from contract.planning.ordering import elimination_order

Scope = tuple[int, ...]
Merge = tuple[int, int]

# How many of the smallest tensors of a bucket are tried as the partner of the very smallest.
_PARTNERS = 12


class Forest:
    """The tensors not yet merged, and the merges so far. Merge k makes node `len(inputs) + k`.

    Labels of size 1 and labels that one operand holds alone are left out, since they bear on no choice.
    """

    def __init__(self, inputs: Sequence[Scope], output: Iterable[int], sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.output = frozenset(output)
        self.leaves = len(inputs)
        self.merges: list[Merge] = []
        self.scopes: dict[int, frozenset[int]] = {}
        self.holders: dict[int, set[int]] = {}
        uses = Counter(label for scope in inputs for label in scope)
        shared = {label for label, count in uses.items() if sizes[label] != 1 and (count > 1 or label in self.output)}
        for node, scope in enumerate(inputs):
            self.scopes[node] = frozenset(shared.intersection(scope))
            for label in self.scopes[node]:
                self.holders.setdefault(label, set()).add(node)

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
        return [self.merge_evenly(group) for group in groups.values()]

    def merge_all(self, nodes: Sequence[int]) -> int:
        """Merge into one tensor: equal scopes first, then always the smallest with its cheapest partner."""
        if len(nodes) <= 2:
            return self.merge_evenly(nodes)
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

    def finish(self, heuristic: str = "min-fill", max_bits: float = math.inf) -> tuple[Merge, ...]:
        """Eliminate whatever is left, multiply the disconnected parts, and return every merge."""
        if len(self.scopes) > 2 and self.holders.keys() - self.output:
            scopes = self.scopes.values()
            self.eliminate(elimination_order(scopes, self.sizes, heuristic, last=self.output, max_bits=max_bits))
        if self.scopes:
            self.merge_all(list(self.scopes))
        return tuple(self.merges)
