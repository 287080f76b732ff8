"""The inner loops of the search. Importing this module loads Numba, so nothing imports it at start-up.

A tree is `children` (nodes, 2), with the leaves first and the root last, and `sets` (nodes, words), the open labels
of each node as bits. All the labels of a word have the same size, whose logarithm is that word's entry in `weights`.
Logarithms are fixed-point integers, and powers come from tables, so no move calls `exp2` or `log`.

A step costs its operations plus `per_cell * cells ** exponent`, where `cells` is the size of its result. The result of
merging a and c, in a tree whose next step takes b and leaves p open, has the labels `(a | c) & (b | p)`.

Indices are cast to unsigned integers, which spares Numba's test for a negative index.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from contract.compiling import kernel

BIT = 1 << 16

_FRACTIONS = 2.0 ** (np.arange(1024) / 1024)
_POWERS = 2.0 ** np.arange(1000)
_QUANTILES = 256

_inline = njit(inline="always", error_model="numpy")


@intrinsic
def _count(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_inline
def _power(bits: int) -> float:
    return _POWERS[np.uint64(min(bits >> 16, 999))] * _FRACTIONS[np.uint64((bits >> 6) & 1023)]


@_inline
def _union(sets: np.ndarray, weights: np.ndarray, a: int, b: int) -> int:
    bits = 0
    for word in range(len(weights)):
        bits += _count(sets[a, word] | sets[b, word]) * weights[word]
    return bits


@intrinsic
def _lowest(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


@_inline
def _saved(labels: np.ndarray, starts: np.ndarray, savings: np.ndarray) -> int:
    """The bits that zeros take from a table. The rows of `savings` from `starts[i]` on are for the label at bit i:
    each has some bits, and three more labels that the table must have for those to be saved."""
    bits = 0
    for word in range(len(labels)):
        left = labels[word]
        while left:
            first, left = np.uint64(64 * word + _lowest(left)), left & (left - 1)
            for row in range(starts[first], starts[first + np.uint64(1)]):
                has = 1
                for column in range(1, 4):
                    other = savings[np.uint64(row), column]
                    has &= labels[np.uint64(other >> 6)] >> (other & 63)
                bits += has * savings[np.uint64(row), 0]
    return bits


@kernel
def total_cost(children: np.ndarray, sets: np.ndarray, weights: np.ndarray, per_cell: float, exponent: int) -> float:
    total = 0.0
    for x in range((len(children) + 1) // 2, len(children)):
        total += _power(_union(sets, weights, children[x, 0], children[x, 1]))
        total += per_cell * _power(exponent * _union(sets, weights, x, x))
    return total


@kernel
def anneal(
    children: np.ndarray,
    sets: np.ndarray,
    weights: np.ndarray,
    per_cell: float,
    exponent: int,
    betas: np.ndarray,
    sweeps: int,
    floor: float,
    seed: int,
    stop: np.ndarray,
    starts: np.ndarray,
    savings: np.ndarray,
) -> None:
    """Propose the rotation ((a, b), c) -> ((a, c), b) at every node, `sweeps` times per inverse temperature.

    The energy is the logarithm of the cost of the two steps that change, so cheap and costly parts of the tree cool
    together. `floor` times the whole tree's cost is added inside the logarithm, which keeps the cheap parts fluid.
    Another thread may set `stop[0]` to end the run early. `_saved` describes the last two arguments.
    """
    nodes = len(children)
    leaves = (nodes + 1) // 2
    parent = np.zeros(nodes, np.uint32)
    step = np.zeros(nodes)
    table = np.zeros(nodes)
    trial = np.zeros((3, len(weights)), np.int64)
    for i in range(leaves, nodes):
        for w in range(len(weights)):
            trial[0, w] = sets[children[i, 0], w] | sets[children[i, 1], w]
        parent[children[i, 0]] = parent[children[i, 1]] = i
        step[i] = _power(max(0, _union(trial, weights, 0, 0) - _saved(trial[0], starts, savings)))
        table[i] = per_cell * _power(exponent * max(0, _union(sets, weights, i, i) - _saved(sets[i], starts, savings)))
    state = np.uint64(seed)
    # Metropolis accepts a ratio r with the chance r ** -beta, that is when r is below u ** (-1 / beta).
    slack = np.zeros(_QUANTILES)
    for beta in betas:
        for i in range(_QUANTILES):
            slack[i] = ((i + 0.5) / _QUANTILES) ** (-1 / beta)
        base = 0.0
        for i in range(leaves, nodes):
            base += floor * (step[i] + table[i])
        for _ in range(sweeps):
            if stop[0]:
                return
            for i in range(leaves, nodes - 1):
                x = np.uint64(i)
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                side = state >> np.uint64(63)
                p = parent[x]
                uncle = np.uint64(children[p, 0] == x)
                a, b, c = children[x, side ^ np.uint64(1)], children[x, side], children[p, uncle]
                lower = upper = result = 0
                for w in range(len(weights)):
                    word = np.uint64(w)
                    pair = sets[a, word] | sets[c, word]
                    kept = pair & (sets[b, word] | sets[p, word])
                    lower += _count(pair) * weights[word]
                    upper += _count(kept | sets[b, word]) * weights[word]
                    result += _count(kept) * weights[word]
                if len(savings):
                    for w in range(len(weights)):
                        trial[0, w] = sets[a, w] | sets[c, w]
                        trial[2, w] = trial[0, w] & (sets[b, w] | sets[p, w])
                        trial[1, w] = trial[2, w] | sets[b, w]
                    lower = max(0, lower - _saved(trial[0], starts, savings))
                    upper = max(0, upper - _saved(trial[1], starts, savings))
                    result = max(0, result - _saved(trial[2], starts, savings))
                first, second, cells = _power(lower), _power(upper), per_cell * _power(exponent * result)
                quantile = (state >> np.uint64(48)) & np.uint64(_QUANTILES - 1)
                if first + second + cells + base <= (step[x] + step[p] + table[x] + base) * slack[quantile]:
                    for w in range(len(weights)):
                        word = np.uint64(w)
                        sets[x, word] = (sets[a, word] | sets[c, word]) & (sets[b, word] | sets[p, word])
                    children[x, side], children[p, uncle] = c, b
                    parent[c], parent[b] = x, p
                    step[x], step[p], table[x] = first, second, cells


@kernel
def solve_subtrees(
    children: np.ndarray,
    sets: np.ndarray,
    weights: np.ndarray,
    per_cell: float,
    exponent: int,
    span: int,
    threshold: float,
) -> None:
    """Below each node, take the costliest steps that join `span` tensors and replace them with the best possible.

    The best comes from dynamic programming over the subsets of those tensors, outer products included. Subtrees that
    cost less than `threshold` are left alone.
    """
    nodes, words = sets.shape
    leaves = (nodes + 1) // 2
    tips = np.zeros(span, np.int64)
    inner = np.zeros(span, np.int64)
    subsets = np.zeros(span, np.int64)
    held = np.zeros((1 << span, words), np.int64)
    kept = np.zeros((1 << span, words), np.int64)
    cost = np.zeros(1 << span)
    split = np.zeros(1 << span, np.int64)
    node_of = np.zeros(1 << span, np.int64)
    for top in range(leaves, nodes):
        tips[0], count, present = top, 1, 0.0
        while count < span:
            chosen, highest = -1, 0.0
            for i in range(count):
                x = tips[i]
                if x >= leaves:
                    own = _power(_union(sets, weights, children[x, 0], children[x, 1]))
                    own += per_cell * _power(exponent * _union(sets, weights, x, x))
                    if own > highest:
                        chosen, highest = i, own
            if chosen < 0:
                break
            x = inner[count - 1] = tips[chosen]
            tips[chosen], tips[count] = children[x, 0], children[x, 1]
            count += 1
            present += highest
        if count < 3 or present < threshold:
            continue

        full = (1 << count) - 1
        for i in range(count):
            node_of[1 << i] = tips[i]
            for subset in range(1 << i):
                for word in range(words):
                    held[subset | 1 << i, word] = held[subset, word] | sets[tips[i], word]
        for subset in range(1, full + 1):
            for word in range(words):
                kept[subset, word] = held[subset, word] & (held[full ^ subset, word] | sets[top, word])
            rest = subset & (subset - 1)
            if rest == 0:
                cost[subset] = 0.0
                continue
            best, part = present, rest
            if _power(_union(kept, weights, subset, subset)) >= present:
                part = 0
            while part:
                below = cost[part] + cost[subset ^ part]
                if below < best:
                    below += _power(_union(kept, weights, part, subset ^ part))
                    if below < best:
                        best, split[subset] = below, part
                part = (part - 1) & rest
            cost[subset] = best + per_cell * _power(exponent * _union(kept, weights, subset, subset))
        if cost[full] >= present * (1 - 1e-9):
            continue

        subsets[0], used = full, 1
        for i in range(count - 1):
            x, subset = inner[i], subsets[i]
            for word in range(words):
                sets[x, word] = kept[subset, word]
            for side in range(2):
                part = split[subset] if side else subset ^ split[subset]
                if part & (part - 1):
                    subsets[used], node_of[part] = part, inner[used]
                    used += 1
                children[x, side] = node_of[part]
