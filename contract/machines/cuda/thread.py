"""What one thread of the GPU's kernel does with its share of a tile, whether or not the program has a loop."""

from typing import Any, NamedTuple

import numpy as np

from contract.algebra.arithmetic import Arithmetic, Wide
from contract.compiling import inlined
from contract.machines.cuda.job import COLUMNS, FIRST_TASK, TEAM, Variant
from contract.machines.cuda.pointers import meet, view
from contract.machines.numba.interpreter import HERE, execute
from contract.machines.numba.lanes import at, first_lane, load, power_of_two
from contract.program.stage import ONE, ZERO

INT, DOUBLE = np.dtype(np.int32), np.dtype(np.float64)

Array = np.ndarray


@inlined
def run_levels(job: Any, tables: Any, buffer: Array, handed: Array, worker: int, barrier: Any, span: Any) -> float:
    """Runs the levels of a `span`, and returns the smallest positive value that this thread wrote."""
    instructions, pool = view(tables, INT, job.instructions, (0, COLUMNS)), view(tables, INT, job.pool, (0,))
    tasks, levels = view(tables, INT, job.tasks, (0,)), view(tables, INT, job.levels, (0,))
    smallest, workers = load(buffer, buffer, ONE, HERE), job.workers
    for level in range(span[0], span[1]):
        task, end = at(levels, level) + worker, at(levels, level + 1)
        while task < end:
            row = instructions[np.uint64(at(tasks, task))]
            smallest = execute(buffer, handed, row, pool, task - at(row, FIRST_TASK), at(row, TEAM), smallest)
            task += workers
        meet(barrier, False)
    return first_lane(smallest)


@inlined
def way_of(job: Any, tables: Any, handed: Array, best: Any, arrays: Any, tracer: int) -> Any:
    """As `choosing.py` describes it, for blocks of one draw."""
    noise, states, integers, reals = arrays
    trace = (
        view(tables, INT, job.steps, (job.choices, 6)),
        view(tables, INT, job.known, (job.choices, job.most_known, 3)),
        view(tables, INT, job.chosen, (job.choices, job.most_chosen, 4)),
        view(tables, INT, job.terms, (0, 2)),
        view(tables, INT, job.ranks, (0,)),
    )
    own = view(integers, INT, tracer * job.integer_rows, (0, 1)), view(reals, DOUBLE, tracer * job.real_rows, (0, 1))
    for i in range(job.integer_rows):
        own[0][np.uint64(i), 0] = 0
    by_draw = view(noise, DOUBLE, 0, (0, job.labels)), view(states, INT, 0, (0, job.labels))
    return trace, view(tables, INT, job.kept, (job.choices, 2, 2)), handed, best, by_draw[0], by_draw[1], own


class Moves(NamedTuple):
    """Between a buffer as floats (cells, parts, lanes) and the job's arrays. `me` is a thread's lane, its worker and
    the number of workers. Those that return anything tell whether a number is out of range."""

    start: Any
    take: Any
    take_codes: Any
    give: Any


def moves_of(variant: Variant, name: str, dtype: np.dtype) -> Moves:
    """For an attempt in the arithmetic of that name."""
    arithmetic, output_type = Arithmetic.of(name, np, dtype), variant.dtype
    zero, one, floor, parts = arithmetic.zero, arithmetic.one, arithmetic.floor, len(arithmetic.one)
    wide, lowest, tries = variant.redoes, Wide(np, output_type).zero[1], name != variant.arithmetic

    @inlined
    def start(cells: Array, me: Any) -> None:
        for part in range(parts if me[1] == 0 else 0):
            cells[ZERO, part, me[0]], cells[ONE, part, me[0]] = zero[part], one[part]

    @inlined
    def take(cells: Array, me: Any, given: Array, row: int, position: int, values: int) -> bool:
        """A row of `given` (parts, rows, cells). The first so many are `values`, and the rest directions."""
        (own, i, workers), lost = me, False
        while i < given.shape[2]:
            if tries:
                mantissa = given[0, row, np.uint64(i)]
                value = mantissa * power_of_two(min(given[1, row, np.uint64(i)], 1024.0))
                lost |= (i < values) & (mantissa > 0) & ((value < floor) | (value * floor > 1))
                cells[np.uint64(position + i), 0, own] = value
            else:
                for part in range(parts):
                    cells[np.uint64(position + i), part, own] = given[part, row, np.uint64(i)]
            i += workers
        return lost

    @inlined
    def take_codes(cells: Array, me: Any, job: Any, tables: Any, codes: Any, row: int, position: int) -> None:
        (own, i, workers), indicators = me, view(tables, INT, job.indicators, (0,))
        while i < job.indicator_cells:
            code = view(codes, INT, 0, (0, job.columns))[row, np.uint64(at(indicators, 2 * i))]
            allowed = (code == at(indicators, 2 * i + 1)) | (code == -1)
            for part in range(parts):
                cells[np.uint64(position + i), part, own] = one[part] if allowed else zero[part]
            i += workers

    @inlined
    def give(cells: Array, position: int, lane: int, outputs: Any, exponents: Any, place: int) -> bool:
        view(outputs, output_type, 0, (0,))[place] = value = cells[position, 0, lane]
        if wide:
            view(exponents, output_type, 0, (0,))[place] = 0 if tries else max(cells[position, 1, lane], lowest)
        # An overflow leaves a huge number, inf or NaN in a divisor or a result.
        return not abs(value) * floor < 1

    return Moves(start, take, take_codes, give)
