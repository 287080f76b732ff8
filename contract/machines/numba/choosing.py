"""The choices of a `Trace`, for a block of draws at a time. The CPU's kernel and the GPU's both run this code.

A `way` is: the `Trace`, `Schedule.kept`, the handed cells as floats, whether to take the best term and whether cells
are logarithms, the noise and the states (rows * draws, labels), and the two
arrays of `scratch_rows`, each with a column for every draw of a block.
"""

from typing import Any

import numpy as np

from contract.compiling import inlined
from contract.machines.numba.lanes import at, power_of_two
from contract.program.trace import CHOSEN, FIRST_TERM, KNOWN, TERMS, X_RANKS

_X, LANE, _NO_LANE, _PICK, STATES = 0, 2, 3, 4, 5
"""Rows of the integer scratch."""

Array = np.ndarray


def scratch_rows(labels: int, terms: int, parts: int) -> tuple[int, int]:
    """Of the integer scratch, which must start as zeros, and of that of float64."""
    return STATES + labels, 3 + parts * terms


@inlined
def _count(block: int | None) -> int:
    """A GPU's thread has one draw, and says so by None. The loops over draws then vanish when it is compiled."""
    return 1 if block is None else block


@inlined
def _gather(cells: Array, way: Any, i: int, side: int, offset: int, part: int, block: Any, into: Array) -> None:
    """One part of one term's x or y, for each draw of a block; zero where the table does not keep that cell."""
    (steps, _, _, _, ranks), places, handed, _, _, _, (own, _) = way
    count, table = _count(block), handed if places[i, side, 1] else cells
    start, first_rank, zero = places[i, side, 0], steps[i, X_RANKS + side], cells[0, part, 0]
    positions, lanes = own[_X + side], own[_NO_LANE if places[i, side, 1] else LANE]
    if first_rank < 0:
        for d in range(count):
            into[d] = table[np.uint64(start + offset + positions[d]), np.uint64(part), np.uint64(lanes[d])]
    else:
        for d in range(count):
            rank = at(ranks, first_rank + offset + positions[d])
            into[d] = table[np.uint64(start + rank), np.uint64(part), np.uint64(lanes[d])] if rank >= 0 else zero


@inlined
def _choose(cells: Array, way: Any, i: int, first: int, block: Any) -> None:
    """`choice.choose` for a block of draws, with each loop running across them. Leaves the terms in `own[_PICK]`."""
    (steps, known, chosen, terms, _), _, _, (best, logarithms), noise, _, (own, reals) = way
    count, parts, width, picks = _count(block), cells.shape[1], steps[i, TERMS], own[_PICK]
    for side in range(2):
        positions = own[_X + side]
        for d in range(count):
            positions[d] = 0
        for j in range(steps[i, KNOWN]):
            states, stride = own[STATES + known[i, j, 0]], known[i, j, 1 + side]
            for d in range(count):
                positions[d] += states[d] * stride

    # `top` is the best score, or in wide arithmetic the largest exponent, of the terms so far.
    top, total, other = reals[0], reals[1], reals[2]
    for d in range(count):
        picks[d], top[d], total[d] = 0, -np.inf, 0.0
    for t in range(width):
        for part in range(parts):
            weights, term = reals[3 + parts * t + part], steps[i, FIRST_TERM] + t
            for side in range(2):
                _gather(cells, way, i, side, terms[term, side], part, block, other if side else weights)
            if logarithms or part:
                for d in range(count):
                    weights[d] += other[d]
                    picks[d] = t if weights[d] > top[d] else picks[d]
                    top[d] = max(top[d], weights[d])
            else:
                for d in range(count):
                    weights[d] *= other[d]
    if logarithms:
        return

    for t in range(width):
        weights, exponents = reals[3 + parts * t], reals[2 + parts * t + parts]
        for d in range(count if parts == 2 else 0):
            weights[d] = weights[d] * power_of_two(exponents[d] - top[d])
        for d in range(count if best else 0):
            picks[d] = t if weights[d] > total[d] or t == 0 else picks[d]
            total[d] = max(total[d], weights[d])
        for d in range(0 if best else count):
            weights[d] = total[d] = total[d] + weights[d]
    if best:
        return
    # A choice that names only spare labels has one term.
    column = np.uint64(min(chosen[i, 0, 0], noise.shape[1] - 1))
    for d in range(count):
        picks[d], total[d] = 0, total[d] * noise[np.uint64(first + d), column]
    for t in range(width - 1):
        running = reals[3 + parts * t]
        for d in range(count):
            picks[d] += running[d] <= total[d]


@inlined
def follow(cells: Array, way: Any, first_row: int, draws: int, done: int, block: Any) -> None:
    """Makes every choice for a block of the draws of a tile's rows, which comes after `done` others."""
    (steps, _, chosen, _, ranks), _, _, _, _, result, (own, _) = way
    first, count = first_row * draws + done, _count(block)
    for d in range(count):
        own[LANE, d] = (done + d) // draws if draws > 1 else done + d
    for i in range(len(steps)):
        _choose(cells, way, i, first, block)
        for j in range(steps[i, CHOSEN]):
            states, picks = own[STATES + chosen[i, j, 0]], own[_PICK]
            stride, size = np.uint32(chosen[i, j, 1]), np.uint32(chosen[i, j, 2])
            if chosen[i, j, 3] >= 0:
                for d in range(count):
                    states[d] = max(0, at(ranks, chosen[i, j, 3] + own[_X, d] + picks[d]))
            elif steps[i, CHOSEN] == 1:
                for d in range(count):
                    states[d] = picks[d]
            else:
                for d in range(count):
                    states[d] = np.uint32(picks[d]) // stride % size
    for d in range(count):
        for label in range(result.shape[1]):
            result[np.uint64(first + d), label] = own[np.uint64(STATES + label), d]


@inlined
def follow_step(cells: Array, way: Any, carry: Any, place: Any, draws: int, done: int, block: Any) -> None:
    """`follow` for one step of a loop, whose noise and states are by step, row and draw.

    `carry` is the labels of the carry as it leaves and enters, and its states by row and draw, which are updated.
    """
    (steps, given, chosen, terms, ranks), places, handed, flags, noise, states, scratch = way
    (labels, known), (first, rows, step, ends, stepped, start, stop), own = carry, place, scratch[0]
    for axis in range(labels.shape[1] if stepped else 0):
        for d in range(_count(block)):
            own[STATES + labels[0, axis], d] = known[np.uint64(first * draws + done + d), axis]
    trace = steps[start:stop], given[start:stop], chosen[start:stop], terms, ranks
    follow(
        cells,
        (trace, places[start:stop], handed, flags, noise, states, scratch),
        step * rows + first,
        draws,
        done,
        block,
    )
    for d in range(_count(block)):
        if not stepped or step < ends[np.uint64(first + own[LANE, d])]:
            for axis in range(labels.shape[1]):
                known[np.uint64(first * draws + done + d), axis] = own[STATES + labels[1, axis], d]
