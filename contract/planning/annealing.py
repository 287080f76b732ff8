"""One annealing run on a tree of any size."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from contract.interrupts import uninterrupted
from contract.planning.elimination import Merge, Scope
from contract.planning.tree import Objective, Savings, Tree

# A tree of at most this many operands is solved exactly.
EXACT_OPERANDS = 12

# Larger trees are annealed in pieces, since their bit sets would take memory quadratic in the number of labels.
WHOLE, _PIECE = 6000, 600
_WHOLE_SPAN, _PIECE_SPAN = 8, 5
_STAGES = 50
_NEGLIGIBLE = 1e-4

# The legs of a run: stages, first and last inverse temperature (at least the schedule's), share of the cost per cell.
_QUENCH = (2, 60.0, 1000.0, 1.0)
_DIRECT = ((48, 0.0, 24.0, 1.0), _QUENCH)
_GRADUAL = ((20, 0.0, 10.0, 0.0), (9, 8.0, 10.0, 0.07), (9, 8.0, 10.0, 0.27), (10, 7.0, 24.0, 1.0), _QUENCH)


@dataclass(frozen=True)
class Schedule:
    """`moves` proposals, cooling from the inverse temperature `beta`: 2 forgets the start, and 12 only loosens it.

    A `gradual` run settles the operations before it charges for cells. A small table between two large steps is a
    deep, narrow well, in which a run that charges from the start tends to stick.
    """

    moves: float
    beta: float
    seed: int
    floor: float = 0.0
    gradual: bool = True


def anneal_tree(tree: Tree, objective: Objective, schedule: Schedule, stop: np.ndarray | None = None) -> Tree:
    """Anneal by rotations, then solve small subtrees exactly. A piece that does not improve stays as it was.

    Sliced labels stay sliced. Setting `stop[0]` from another thread ends the run early.
    """
    stop = np.zeros(1, np.uint8) if stop is None else stop
    rng = random.Random(schedule.seed)
    leaves = len(tree.inputs)
    children = dict(enumerate(tree.merges, leaves))
    pieces = list(_cut(tree, rng.randint(_PIECE // 2, _PIECE) if leaves > WHOLE else WHOLE))
    costs = [sum(tree.step_operations[node - leaves] for node in inner) for _, inner in pieces]
    # Most of the moves go where the cost is, but a cheap piece can stand in the way of the next cut.
    total = sum(costs) or 1
    shares = [math.sqrt(cost / total) for cost in costs]
    for (tips, inner), share in zip(pieces, shares, strict=True):
        if len(tips) > 2 and share > _NEGLIGIBLE and not stop[0]:
            part = replace(schedule, moves=schedule.moves * share / sum(shares), seed=rng.getrandbits(62))
            children.update(_anneal_piece(tree, tips, inner, objective, part, stop))
    return replace(tree, merges=_number(children, tree))


def _cut(tree: Tree, limit: int) -> Iterator[tuple[list[int], list[int]]]:
    """Connected pieces of under `2 * limit` tensors each: the tensors joined, and the nodes that join them."""
    pending: dict[int, tuple[list[int], list[int]]] = {}
    for node, merge in enumerate(tree.merges, len(tree.inputs)):
        sides = sorted((pending.pop(child, ([child], [])) for child in merge), key=lambda side: len(side[0]))
        (few_tips, few_inner), (tips, inner) = sides
        tips += few_tips
        inner += [*few_inner, node]
        if len(tips) >= limit or node == len(tree.scopes) - 1:
            yield tips, inner
        else:
            pending[node] = tips, inner


def _anneal_piece(
    tree: Tree, tips: list[int], inner: list[int], objective: Objective, schedule: Schedule, stop: np.ndarray
) -> dict[int, Merge]:
    with uninterrupted():
        from contract.planning import kernels

    nodes = tips + inner
    local = {node: index for index, node in enumerate(nodes)}
    children = np.zeros((len(nodes), 2), np.uint32)
    children[len(tips) :] = [[local[child] for child in tree.merges[node - len(tree.inputs)]] for node in inner]
    sets, sizes, places = _pack([tree.scopes[node] for node in nodes], tree.sizes)
    weights = np.array([round(math.log2(size or 1) * kernels.BIT) for size in sizes], np.int64)
    problem = children, sets, weights, float(objective.per_cell), objective.exponent

    zeros = _savings(objective.savings, places, len(weights), kernels.BIT)

    before = math.inf if objective.savings else kernels.total_cost(*problem)
    if len(tips) <= EXACT_OPERANDS and not objective.savings:
        kernels.solve_subtrees(*problem, len(tips), 0.0)
    else:
        # A move over more than eight words counts for more, so that a number of moves bounds the time.
        sweeps = math.ceil(schedule.moves / (_STAGES * len(inner) * max(1, (8 + len(weights)) / 16)))
        legs = _GRADUAL if schedule.gradual and objective.per_cell else _DIRECT
        for leg, (stages, first, last, share) in enumerate(legs):
            betas = np.geomspace(max(first, schedule.beta), max(last, schedule.beta), stages)
            cost = share * objective.per_cell, objective.exponent
            kernels.anneal(
                children, sets, weights, *cost, betas, sweeps, schedule.floor, schedule.seed + leg, stop, *zeros
            )
        if not stop[0] and not objective.savings:
            span = _WHOLE_SPAN if len(tips) == len(tree.inputs) else _PIECE_SPAN
            kernels.solve_subtrees(*problem, span, _NEGLIGIBLE * kernels.total_cost(*problem))
    if kernels.total_cost(*problem) > before:
        return {}
    return {node: (nodes[a], nodes[b]) for node, (a, b) in zip(inner, children[len(tips) :].tolist(), strict=True)}


def _pack(scopes: list[Scope], sizes: tuple[int, ...]) -> tuple[np.ndarray, list[int], dict[int, int]]:
    """The scopes as rows of 64-bit words, the size that the labels of each word have in common, and each label's bit.

    A label in a single scope is private to an operand and is summed out of it beforehand, so it gets no bit.
    """
    rows = np.repeat(np.arange(len(scopes)), [len(scope) for scope in scopes])
    flat = np.array([label for scope in scopes for label in scope], np.int64)
    labels, index, uses = np.unique(flat, return_inverse=True, return_counts=True)
    word_sizes: list[int] = []
    next_bit: dict[int, int] = {}
    bits = np.full(len(labels), -1)
    for position in np.flatnonzero(uses > 1).tolist():
        size = sizes[labels[position]]
        if next_bit.get(size, 0) % 64 == 0:
            next_bit[size] = 64 * len(word_sizes)
            word_sizes.append(size)
        bits[position] = next_bit[size]
        next_bit[size] += 1
    places = {label: bit for label, bit in zip(labels.tolist(), bits.tolist(), strict=True) if bit >= 0}
    rows, bits = rows[bits[index] >= 0], bits[index][bits[index] >= 0]
    sets = np.zeros((len(scopes), len(word_sizes)), np.int64)
    np.bitwise_or.at(sets, (rows, bits // 64), np.int64(1) << bits % 64)
    return sets, word_sizes, places


def _savings(savings: Savings, places: dict[int, int], words: int, bit: int) -> tuple[np.ndarray, np.ndarray]:
    """As the kernel takes them."""
    own = ((round(bits * bit), [places[x] for x in scope]) for scope, bits in savings if places.keys() >= {*scope})
    rows = np.array(
        sorted([first, bits, *(*rest, *[first] * 3)[:3]] for bits, (first, *rest) in own), np.int64
    ).reshape(-1, 5)
    return rows[:, 0].searchsorted(np.arange(64 * words + 1)), np.ascontiguousarray(rows[:, 1:])


def _number(children: dict[int, Merge], tree: Tree) -> tuple[Merge, ...]:
    """List the merges depth first, the side with more merges first, so that few tables are alive at once."""
    leaves = len(tree.inputs)
    downward = [len(tree.scopes) - 1] if children else []
    for node in downward:
        downward.extend(child for child in children[node] if child >= leaves)
    below = [0] * len(tree.scopes)
    for node in reversed(downward):
        a, b = children[node]
        below[node] = below[a] + below[b] + 1
    # A subtree's merges are consecutive and end at its top, so each position follows from the parent's.
    position = list(range(len(tree.scopes)))
    merges = list(tree.merges)
    for node in downward:
        first, second = sorted(children[node], key=below.__getitem__, reverse=True)
        if second >= leaves:
            position[second] = position[node] - 1
        if first >= leaves:
            position[first] = position[node] - 1 - below[second]
        merges[position[node] - leaves] = position[first], position[second]
    return tuple(merges)
