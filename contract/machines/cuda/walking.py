"""The GPU's kernel for a loop: a block takes a tile of rows through all steps, forward and then back.

A row's length only ever shortens a leg that the host has checked, so it can lead to no other address.
"""

from typing import Any

import numpy as np

from contract.algebra.arithmetic import Arithmetic
from contract.compiling import inlined
from contract.machines.cuda.job import Variant
from contract.machines.cuda.pointers import meet, moved, strided, view
from contract.machines.cuda.thread import DOUBLE, INT, moves_of, run_levels, way_of
from contract.machines.numba.choosing import follow_step
from contract.machines.numba.itinerary import (
    BACKWARD,
    COLUMNS,
    FIRST,
    FIRST_CHOICE,
    FIRST_MOVE,
    LAST,
    LAST_CHOICE,
    LAST_MOVE,
    RESTORED,
    STEPPED,
)
from contract.machines.numba.lanes import at, record
from contract.program.loop import REGISTERS, STACK
from contract.program.stage import FIRST_INPUT, ZERO

_STRETCH, _START, _STOP, _WHICH = range(4)
"""The fields of a `Leg`."""


@inlined
def _entry(trip: Any, leg: int, field: int) -> int:
    return at(view(trip, INT, 4 * leg, (0,)), field)


@inlined
def _of_leg(job: Any, tables: Any, trip: Any, leg: int, column: int) -> int:
    """A column of its stretch."""
    return at(view(tables, INT, job.stretches + COLUMNS * _entry(trip, leg, _STRETCH), (0,)), column)


@inlined
def _ends(job: Any, trip: Any, leg: int) -> int:
    """Where `trip` has the step at which each row leaves this leg."""
    return 4 * job.leg_count + _entry(trip, leg, _WHICH) * job.rows


@inlined
def _stack(job: Any, spare: Any, block: int) -> Any:
    return moved(spare, 8 * (block * job.block_doubles + job.stack_start))


@inlined
def _seat(job: Any, thread: int, first: int) -> Any:
    """The thread's row, whether it is live, and `me` as `Moves` takes it. Lanes past the last row repeat that row, so
    that they hold ordinary numbers, and write nothing."""
    worker = np.int64(np.uint32(thread) // np.uint32(job.lanes))
    lane = thread - worker * job.lanes
    return min(first + lane, job.rows - 1), first + lane < job.rows, (np.uint64(lane), worker, np.int64(job.workers))


def walk_of(variant: Variant, name: str, dtype: np.dtype) -> Any:
    """The function that takes one tile through the loop in one arithmetic, and tells whether it lost range.

    Each phase of a step finds its own arrays from the job, since to keep them all would overflow the registers.
    """
    arithmetic, cell = Arithmetic.of(name, np, dtype), record(name, 1, dtype)
    (start, take, take_codes, give), floor = moves_of(variant, name, dtype), arithmetic.floor
    size, parts, best = dtype.itemsize, len(arithmetic.one), (arithmetic.picks_best, arithmetic.logarithms)
    tries, traced = name != variant.arithmetic, variant.traced

    @inlined
    def begin_step(job: Any, arrays: Any, memory: Any, who: Any, leg: int, step: int) -> bool:
        """Loads its arguments, what it saved on the way forward, and its codes."""
        (thread, block, first), (tables, codes, _, _, _, _, _, _, _, trip, by_step, spare, _) = who, arrays
        (row, _, me), restored = _seat(job, thread, first), _of_leg(job, tables, trip, leg, RESTORED)
        cells = view(memory, dtype, 0, (0, parts, job.lanes))
        stack = view(_stack(job, spare, block), dtype, 0, (0, parts, job.lanes))
        given, position = view(by_step, DOUBLE, 0, (0, job.rows * job.turns, job.step_cells)), job.input_cells
        lost = take(cells, me, given, row * job.turns + step, FIRST_INPUT + position, job.step_values)
        position, (lane, i, workers) = FIRST_INPUT + position + job.step_cells, me
        while i < restored:
            for part in range(parts):
                cells[np.uint64(position + i), part, lane] = stack[np.uint64(step * job.saved + i), part, lane]
            i += workers
        take_codes(cells, me, job, tables, codes, row * job.turns + step, position + restored)
        return lost

    @inlined
    def compute(job: Any, arrays: Any, memory: Any, handed: Any, barrier: Any, who: Any, leg: int) -> bool:
        (lane, worker, _), tables, trip = _seat(job, who[0], who[2])[2], arrays[0], arrays[9]
        buffer = strided(moved(memory, np.int64(lane) * size), cell, job.cells, parts * job.lanes * size)
        span = _of_leg(job, tables, trip, leg, FIRST), _of_leg(job, tables, trip, leg, LAST)
        return run_levels(job, tables, buffer, view(handed, cell, 0, (0,)), worker, barrier, span) < floor

    @inlined
    def choose(job: Any, arrays: Any, memory: Any, handed: Any, who: Any, leg: int, step: int) -> None:
        (thread, block, first), (tables, _, _, noise, _, _, states, integers, reals, trip, _, _, known) = who, arrays
        # A number of parts that the compiler knows would unroll its loops, at a high cost in registers.
        count, done, rows = 1 if parts == 1 else job.parts, thread, np.int64(job.rows)
        scalars, own = view(handed, dtype, 0, (0, count, 1)), (noise, states, integers, reals)
        way = way_of(job, tables, scalars, best, own, block * job.tracers + thread)
        labels = view(tables, INT, job.carried + 2 * job.axes * _entry(trip, leg, _STRETCH), (2, job.axes))
        carry, ends = (labels, view(known, INT, 0, (0, job.axes))), view(trip, INT, _ends(job, trip, leg), (0,))
        choices = _of_leg(job, tables, trip, leg, FIRST_CHOICE), _of_leg(job, tables, trip, leg, LAST_CHOICE)
        place = first, rows, step, ends, _of_leg(job, tables, trip, leg, STEPPED) != 0, choices[0], choices[1]
        while done < min(job.lanes, rows - first) * job.draws:
            follow_step(view(memory, dtype, 0, (0, count, job.lanes)), way, carry, place, job.draws, done, None)
            done += job.tracers

    @inlined
    def put_away(job: Any, arrays: Any, memory: Any, who: Any, leg: int, step: int, registers: bool) -> bool:
        """A stretch's outputs, either those that go to `registers` or the others."""
        (thread, block, first), (tables, _, _, _, outputs, exponents, _, _, _, trip, _, spare, _) = who, arrays
        (row, _, (lane, worker, workers)), lost = _seat(job, thread, first), False
        cells = view(memory, dtype, 0, (0, parts, job.lanes))
        stack = view(_stack(job, spare, block), dtype, 0, (0, parts, job.lanes))
        moves, widths = view(tables, INT, job.moves, (0, 4)), view(tables, INT, job.widths, (0,))
        for move in range(_of_leg(job, tables, trip, leg, FIRST_MOVE), _of_leg(job, tables, trip, leg, LAST_MOVE)):
            where, target, source = at(moves[move], 0), at(moves[move], 1), at(moves[move], 2)
            i = worker if (where == REGISTERS) == registers else at(moves[move], 3)
            while i < at(moves[move], 3):
                position = np.uint64(source + i if source >= 0 else ZERO)
                if where >= 0:
                    before, width = at(widths, where), at(widths, where + 1) - at(widths, where)
                    place = job.rows * (job.input_cells + job.turns * before) + (row * job.turns + step) * width
                    lost |= give(cells, position, lane, outputs, exponents, np.uint64(place + target + i))
                for part in range(parts if where < 0 else 0):
                    if where == STACK:
                        stack[np.uint64(step * job.saved + target + i), part, lane] = cells[position, part, lane]
                    else:
                        cells[np.uint64(target + i), part, lane] = cells[position, part, lane]
                i += workers
        return lost

    @inlined
    def take_step(job: Any, arrays: Any, memory: Any, handed: Any, barrier: Any, who: Any, leg: int, step: int) -> bool:
        (thread, _, first), tables, trip = who, arrays[0], arrays[9]
        stepped = _of_leg(job, tables, trip, leg, STEPPED) != 0
        lost = stepped and begin_step(job, arrays, memory, who, leg, step)
        meet(barrier, False)
        lost |= compute(job, arrays, memory, handed, barrier, who, leg)
        # The way back ends with the start, which has nothing to choose.
        if traced and _of_leg(job, tables, trip, leg, BACKWARD) and leg < job.leg_count - 1 and thread < job.tracers:
            choose(job, arrays, memory, handed, who, leg, step)
        row, live, _ = _seat(job, thread, first)
        takes_part = live and (not stepped or step < at(view(trip, INT, _ends(job, trip, leg), (0,)), row))
        # A register is overwritten only once all else has been read.
        for registers in range(2):
            if takes_part:
                lost |= put_away(job, arrays, memory, who, leg, step, registers == 1)
            meet(barrier, False)
        return lost and takes_part

    @inlined
    def walk(
        job: Any, thread: int, block: int, first: int, memory: Any, handed: Any, barrier: Any, arrays: Any
    ) -> bool:
        tables, _, inputs, _, outputs, exponents, _, _, _, trip, _, _, _ = arrays
        (row, live, me), cells = _seat(job, thread, first), view(memory, dtype, 0, (0, parts, job.lanes))
        start(cells, me)
        registers = view(inputs, DOUBLE, 0, (0, job.rows, job.input_cells))
        lost = take(cells, me, registers, row, FIRST_INPUT, job.value_cells)
        for leg in range(job.leg_count):
            begin, stop = _entry(trip, leg, _START), _entry(trip, leg, _STOP)
            if _of_leg(job, tables, trip, leg, STEPPED):
                ends, longest = view(trip, INT, _ends(job, trip, leg) + first, (0,)), 0
                for other in range(min(job.lanes, job.rows - first)):
                    longest = max(longest, at(ends, other))
                stop = min(stop, longest)
            for turn in range(stop - begin):
                step = stop - 1 - turn if _of_leg(job, tables, trip, leg, BACKWARD) else begin + turn
                lost |= take_step(job, arrays, memory, handed, barrier, (thread, block, first), leg, step)

        (row, live, (lane, i, workers)), cells = (
            _seat(job, thread, first),
            view(memory, dtype, 0, (0, parts, job.lanes)),
        )
        while live and i < job.input_cells:
            place = np.uint64(row * job.input_cells + i)
            lost |= give(cells, np.uint64(FIRST_INPUT + i), lane, outputs, exponents, place)
            i += workers
        return meet(barrier, lost and tries)

    return walk
