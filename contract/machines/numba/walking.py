"""The CPU's kernel for a loop. It takes a tile of rows through all steps, forward and then back."""

from typing import Any

import numpy as np

from contract.compiling import inlined, kernel_without_allocation
from contract.machines.numba.across import execute_all
from contract.machines.numba.choosing import follow_step
from contract.machines.numba.interpreter import HERE
from contract.machines.numba.itinerary import (
    BACKWARD,
    FIRST,
    FIRST_CHOICE,
    FIRST_MOVE,
    LAST,
    LAST_CHOICE,
    LAST_MOVE,
    RESTORED,
    STEPPED,
)
from contract.machines.numba.kernels import load_codes
from contract.machines.numba.lanes import at, blend, lane_count, load, store
from contract.machines.numba.moving import give, take
from contract.program.loop import REGISTERS, STACK
from contract.program.stage import FIRST_INPUT, ONE, ZERO

Array = np.ndarray


@inlined
def _move(buffer: Array, source: Array, start: int, target: Array, first: int, size: int, all_take_part: bool) -> None:
    """In the lanes that take part in this step, which the last cell of the buffer marks. A `start` of -1 is zeros."""
    if all_take_part and start >= 0:
        for cell in range(size):
            store(load(buffer, source, start + cell, HERE), target, first + cell, HERE)
        return
    taking_part = load(buffer, buffer, len(buffer) - 1, HERE)
    for cell in range(size):
        new = load(buffer, source, start + cell if start >= 0 else ZERO, HERE)
        new = new if all_take_part else blend(taking_part, new, load(buffer, target, first + cell, HERE))
        store(new, target, first + cell, HERE)


@inlined
def _begin_step(memory: Any, code_sizes: Array, given: Any, tile: Any, step: int, restored: int) -> None:
    """Loads its arguments, what it saved on the way forward, and its codes."""
    (buffer, cells, _, stack, saved), (codes, registers, inputs), (first, last, _) = memory, given, tile
    (_, rows, steps, width), position = inputs.shape, FIRST_INPUT + registers.shape[2]
    place = (first * steps + step) * width, steps * width, rows * steps * width
    take(buffer, cells, position, width, inputs, place, last)
    _move(buffer, stack, step * saved, buffer, position + width, restored, True)
    load_codes(buffer, cells, position + width + restored, code_sizes, codes, (first * steps + step, last, steps))


@inlined
def _end_step(memory: Any, moves: Array, widths: Array, outputs: Array, first: int, turn: Any) -> None:
    """Puts its outputs in their places. `live` has a bit for each row that takes part."""
    (buffer, cells, _, stack, saved), (rows, steps, step, all_take_part, live) = memory, turn
    for i in range(len(moves)):
        where, target, source, size = at(moves[i], 0), at(moves[i], 1), at(moves[i], 2), at(moves[i], 3)
        if where == REGISTERS:
            _move(buffer, buffer, source, buffer, target, size, all_take_part)
        elif where == STACK:
            _move(buffer, buffer, source, stack, step * saved + target, size, all_take_part)
        else:
            before, width = at(widths, where), at(widths, where + 1) - at(widths, where)
            start = rows * steps * before + (first * steps + step) * width + target
            give(buffer, cells, source, size, outputs, (start, steps * width, outputs.shape[1]), live)


@inlined
def _leg(
    memory: Any, single: Any, code: Any, leg: Array, tile: Any, given: Any, found: Any, way: Any, least: Any
) -> Any:
    """Returns the least of `least` and what the rows that took part have written."""
    (buffer, cells, handed, _, _), (instructions, pool, stretches, moves, labels, code_sizes, widths) = memory, code
    (first, last, ends), (_, rows, steps, _), (outputs, _, known) = tile, given[2].shape, found
    stretch, start, stop, scratch = stretches[leg[0]], at(leg, 1), at(leg, 2), len(buffer) - 1
    own, own_moves = instructions[stretch[FIRST] : stretch[LAST]], moves[stretch[FIRST_MOVE] : stretch[LAST_MOVE]]
    stepped, shortest, longest = stretch[STEPPED] != 0, stop, 0
    for lane in range(last + 1):
        end = at(ends, first + lane) if stepped else stop
        shortest, longest = min(shortest, end), max(longest, end)
    stop = min(stop, longest)
    for turn in range(stop - start):
        step = stop - 1 - turn if stretch[BACKWARD] else start + turn
        if stepped:
            _begin_step(memory, code_sizes, given, tile, step, at(stretch, RESTORED))
        after = execute_all(buffer, single, handed, own, pool, least)
        live = (2 << last) - 1
        if step >= shortest:
            for lane in range(lane_count(buffer)):
                cells[scratch, 0, lane] = takes_part = step < ends[np.uint64(first + min(lane, last))]
                live &= ~((not takes_part) << lane)
            after = blend(load(buffer, buffer, scratch, HERE), after, least)
        least = after
        # The way back ends with the start, which has nothing to choose.
        if way is not None and stretch[BACKWARD] and leg[0] < len(stretches) - 1:
            place = first, rows, step, ends, stepped, at(stretch, FIRST_CHOICE), at(stretch, LAST_CHOICE)
            draws, block = len(known) // rows, way[6][0].shape[1]
            for done in range(0, (last + 1) * draws, block):
                count = min(block, (last + 1) * draws - done)
                follow_step(cells, way, (labels[leg[0]], known), place, draws, done, count)
        _end_step(memory, own_moves, widths, outputs, first, (rows, steps, step, step < shortest, live))
    return least


@kernel_without_allocation
def walk_rows(memory: Any, single: Any, code: Any, legs: Array, ends: Array, given: Any, found: Any, way: Any) -> None:
    """`memory` is the buffer, the same as floats (cells, parts, lanes), the handed cells, the stack, and its
    cells for each step. The last cell of the buffer is scratch.

    `registers` (parts, rows, cells) are changed in place, and `inputs` have the axes (parts, rows, steps, cells).
    `outputs` (parts, cells) holds the channels one after another, each as (rows, steps, width). `way` is None, or as
    `choosing.py` describes it.
    """
    (buffer, cells, _, _, _), registers, smallest = memory, given[1], found[1]
    lanes, (_, rows, size) = lane_count(buffer), registers.shape
    for first in range(0, rows, lanes):
        last, place = min(lanes, rows - first) - 1, (first * size, size, rows * size)
        take(buffer, cells, FIRST_INPUT, size, registers, place, last)
        least = load(buffer, buffer, ONE, HERE)
        for leg in range(len(legs)):
            least = _leg(memory, single, code, legs[leg], (first, last, ends[legs[leg, 3]]), given, found, way, least)
        store(least, buffer, len(buffer) - 1, HERE)
        for lane in range(last + 1):
            smallest[first + lane] = cells[len(buffer) - 1, 0, lane]
        give(buffer, cells, FIRST_INPUT, size, registers, place, (2 << last) - 1)
