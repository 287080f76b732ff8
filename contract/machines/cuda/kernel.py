"""The GPU's kernel: what one thread does. The same source runs on the threads of a CPU.

A block takes a tile of rows, its *lanes*, through the whole stage, and then the next tile that is its turn. Each lane
has several *workers*, which share the tasks of a level and meet at a barrier after it. A block ends by redoing, in wide
arithmetic, those of its tiles that lost range, so the host never waits to hear of it.

No code and no float is ever used as an address. All addresses come from `Tables`, which the host has checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from contract.algebra.arithmetic import Arithmetic
from contract.compiling import inlined
from contract.machines.cuda.job import HEADER, OPERANDS, RESULTS, Variant
from contract.machines.cuda.pointers import meet, moved, strided, view
from contract.machines.cuda.thread import DOUBLE, INT, moves_of, run_levels, way_of
from contract.machines.cuda.walking import walk_of
from contract.machines.numba.choosing import follow
from contract.machines.numba.lanes import at, record
from contract.program.stage import FIRST_INPUT

ARGUMENTS = (types.int64, types.int64, types.boolean, types.UniTuple(types.voidptr, 2 + len(OPERANDS) + len(RESULTS)))
"""The thread, the block, whether the buffer is on the chip; the chip's memory, the barrier, and the job's arrays."""


def _attempt(variant: Variant, name: str, dtype: np.dtype) -> Any:
    """The function that takes one tile through the stage in one arithmetic, and tells whether it lost range."""
    arithmetic, cell = Arithmetic.of(name, np, dtype), record(name, 1, dtype)
    (start, take, take_codes, give), floor = moves_of(variant, name, dtype), arithmetic.floor
    size, parts, best = dtype.itemsize, len(arithmetic.one), (arithmetic.picks_best, arithmetic.logarithms)
    tries, traced = name != variant.arithmetic, variant.traced

    @inlined
    def attempt(
        job: Any, thread: int, block: int, first: int, memory: Any, handed: Any, barrier: Any, arrays: Any
    ) -> bool:
        tables, codes, inputs, noise, outputs, exponents, states, integers, reals = arrays[:9]
        lanes, workers, rows = job.lanes, job.workers, job.rows
        worker = int(np.int64(np.uint32(thread) // np.uint32(lanes)))
        lane = thread - worker * lanes
        # Lanes past the last row repeat it, so that they hold ordinary numbers.
        row, cells = np.uint64(min(first + lane, rows - 1)), view(memory, dtype, 0, (0, parts, lanes))
        me = np.uint64(lane), worker, workers
        start(cells, me)
        lost = take(cells, me, view(inputs, DOUBLE, 0, (0, rows, job.input_cells)), row, FIRST_INPUT, job.value_cells)
        take_codes(cells, me, job, tables, codes, row, FIRST_INPUT + job.input_cells)
        meet(barrier, False)

        buffer, span = (
            strided(moved(memory, lane * size), cell, job.cells, parts * lanes * size),
            (np.int64(0), np.int64(job.level_count)),
        )
        lost |= run_levels(job, tables, buffer, view(handed, cell, 0, (0,)), worker, barrier, span) < floor

        # Neighbouring threads write neighbouring cells of the results, whichever rows they have worked on.
        i, width, live = thread, job.output_cells, min(lanes, rows - first)
        while i < live * width:
            which, place = np.uint32(i) // np.uint32(width), np.uint64(first * width + i)
            position = np.uint64(at(view(tables, INT, job.outputs, (0,)), i - which * width))
            lost |= give(cells, position, which, outputs, exponents, place)
            i += lanes * workers
        lost = meet(barrier, lost and tries)

        if traced and not lost:
            if thread < job.tracers:
                # A number of parts that the compiler knows would unroll its loops, at a high cost in registers.
                count, tracer = 1 if parts == 1 else job.parts, block * job.tracers + thread
                scalars = view(handed, dtype, 0, (0, count, 1))
                way = way_of(job, tables, scalars, best, (noise, states, integers, reals), tracer)
                done = thread
                while done < live * job.draws:
                    follow(view(memory, dtype, 0, (0, count, lanes)), way, first, job.draws, done, None)
                    done += job.tracers
            meet(barrier, False)
        return lost

    return attempt


def thread_of(variant: Variant) -> Callable[..., None]:
    """The kernel as a Python function of `ARGUMENTS`."""
    attempt_of, dtype, redoes = walk_of if variant.looped else _attempt, variant.dtype, variant.redoes
    first_try, in_wide = attempt_of(variant, variant.first, dtype), attempt_of(variant, variant.arithmetic, DOUBLE)

    def thread_of_block(thread: int, block: int, on_chip: bool, pointers: Any) -> None:
        chip, barrier, header, tables, codes, inputs, plain, handed, fits, noise, trip, by_step = pointers[:12]
        outputs, exponents, stayed, states, spare, integers, reals, known = pointers[12:]
        job = view(header, HEADER, 0, (1,))[0]
        arrays = tables, codes, inputs, noise, outputs, exponents, states, integers, reals, trip, by_step, spare, known
        memory, flags = moved(spare, 8 * block * job.block_doubles), view(stayed, dtype, 0, (0,))
        first = block * job.lanes
        while first < job.rows:
            lost = True
            if view(fits, dtype, 0, (1,))[0] != 0:
                lost = first_try(job, thread, block, first, chip if on_chip else memory, plain, barrier, arrays)
            if thread < job.lanes and first + thread < job.rows:
                flags[np.uint64(first + thread)] = not lost
            first += job.blocks * job.lanes

        # In a loop of its own, so that the two attempts do not compete for registers.
        meet(barrier, False)
        first = block * job.lanes
        while redoes and first < job.rows:
            if flags[np.uint64(first)] == 0:
                in_wide(job, thread, block, first, memory, handed, barrier, arrays)
            first += job.blocks * job.lanes

    return thread_of_block
