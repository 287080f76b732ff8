"""Trees in which one tensor takes in the others, always the neighbour that enlarges it least.

Elimination starts in many places at once, and on a lattice or a circuit those fronts meet badly. Annealing cannot undo
that, but it soon improves a single front.
"""

import heapq
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from contract.planning.elimination import Scope
from contract.planning.tree import Tree

_HEAD_STARTS = (1e-6, -1e-6, 0.0, 3.0, 10.0)
"""The bits by which a neighbour that was met first is preferred to one that is met last. The small ones break ties."""


def front_tree(like: Tree, rng: random.Random, tries: int) -> Tree:
    first, *others = sweep(like.inputs, like.output, like.sizes, rng, tries)
    leaves = len(like.inputs)
    return replace(like, merges=tuple((leaves + i - 1 if i else first, leaf) for i, leaf in enumerate(others)))


def sweep(inputs: Sequence[Scope], output: Scope, sizes: Sequence[int], rng: random.Random, tries: int) -> list[int]:
    """The operands in the order of the cheapest of so many fronts. Every other one starts where the last ended, which
    is at an edge of the network."""
    leaves, bits = len(inputs), [math.log2(size or 1) for size in sizes]
    uses = Counter(label for scope in (*inputs, output) for label in scope)
    best, order = (math.inf, list(range(leaves))), list[int]()
    for turn in range(tries):
        first = order[-1] if turn % 2 else rng.randrange(leaves)
        cost, order = _advance(inputs, bits, uses.copy(), first, rng.choice(_HEAD_STARTS) / leaves, rng)
        best = min(best, (cost, order))
    return best[1]


def _advance(
    inputs: Sequence[Scope], bits: list[float], left: Counter[int], first: int, head_start: float, rng: random.Random
) -> tuple[float, list[int]]:
    """About the operations, and the operands in turn. `left` counts the uses of each label that are still to come."""
    holders: dict[int, list[int]] = {}
    for leaf, scope in enumerate(inputs):
        for label in scope:
            holders.setdefault(label, []).append(leaf)
    growth = [sum(bits[label] for label in scope if left[label] > 1) for scope in inputs]
    heap, unreached = [(0.0, first)], iter(range(len(inputs)))
    order, opened, met, width, cost = dict[int, None](), set[int](), dict[int, float](), 0.0, 0.0
    while len(order) < len(inputs):
        if (leaf := heapq.heappop(heap)[1] if heap else next(unreached)) in order:
            continue
        order[leaf], closed = None, 0.0
        for label in inputs[leaf]:
            left[label] -= 1
            is_new = label not in opened
            opened.add(label)
            width, closed = width + is_new * bits[label], closed + (not left[label]) * bits[label]
            # The others need not open this label, and the last of them closes it.
            gain = bits[label] * (is_new + (left[label] == 1))
            for other in holders[label] if gain else ():
                if other not in order:
                    growth[other] -= gain
                    delay = met.setdefault(other, head_start * len(order) + 1e-12 * rng.random())
                    heapq.heappush(heap, (growth[other] + delay, other))
        cost, width = cost + 2 ** min(width, 1000), width - closed
    return cost, list(order)
