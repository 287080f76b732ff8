"""The CPU's kernel. It takes a tile of rows through all instructions while their cells are in cache."""

from typing import Any

import numpy as np

from contract.compiling import inlined, kernel_without_allocation
from contract.machines.numba.across import execute_all
from contract.machines.numba.choosing import follow
from contract.machines.numba.interpreter import HERE
from contract.machines.numba.lanes import lane_count, load, store
from contract.machines.numba.moving import give, take
from contract.machines.numba.underflow import call_with_bit
from contract.program.stage import FIRST_INPUT, ONE

Array = np.ndarray


@inlined
def load_codes(buffer: Array, cells: Array, start: int, sizes: Array, codes: Array, rows: Any) -> None:
    """The vectors of a tile's codes. `rows` gives its first row of `codes`, its last lane, and their stride."""
    lanes, (first, last, stride) = lane_count(buffer), rows
    for part in range(cells.shape[1]):
        zero, one, position = cells[0, part, 0], cells[ONE, part, 0], start
        for column in range(len(sizes)):
            for lane in range(lanes):
                cells[len(cells) - 1, part, lane] = codes[np.uint64(first + min(lane, last) * stride), column]
            for state in range(sizes[column]):
                for lane in range(lanes):
                    code = cells[len(cells) - 1, part, lane]
                    cells[np.uint64(position), part, lane] = one if (code == state) | (code == -1) else zero
                position += 1


@kernel_without_allocation
def run_rows(
    buffer: Array,
    cells: Array,
    handed: Array,
    single: Any,
    instructions: Array,
    pool: Array,
    code_sizes: Array,
    codes: Array,
    inputs: Array,
    runs: Array,
    outputs: Array,
    smallest: Array,
    way: Any,
    flag: Any,
) -> None:
    """`cells` is `buffer` as floats (cells, parts, lanes). `inputs` and `outputs` have shape (parts, rows, cells).

    `single` is as for `execute_all`. `way` is None, or as `choosing.py` describes it. The last cell of the
    buffer is scratch. With the `flag` of `underflow.py`, `smallest` is zero in each tile that raised it.
    """
    lanes, rows, given, found = lane_count(buffer), len(codes), inputs.shape[2], outputs.shape[2]
    for first in range(0, rows, lanes):
        last = min(lanes, rows - first) - 1
        take(buffer, cells, FIRST_INPUT, given, inputs, (first * given, given, rows * given), last)
        load_codes(buffer, cells, FIRST_INPUT + given, code_sizes, codes, (first, last, 1))

        if flag is not None and call_with_bit(flag.test, flag.bit):
            call_with_bit(flag.clear, flag.bit)
        least = execute_all(buffer, single, handed, instructions, pool, load(buffer, buffer, ONE, HERE))
        store(least, buffer, len(buffer) - 1, HERE)
        underflowed = call_with_bit(flag.test, flag.bit) != 0 if flag is not None else False

        start = first * found
        for run in range(len(runs)):
            give(buffer, cells, runs[run, 0], runs[run, 1], outputs, (start, found, rows * found), (2 << last) - 1)
            start += runs[run, 1]
        for lane in range(last + 1):
            smallest[first + lane] = 0 if underflowed else cells[len(cells) - 1, 0, lane]
        if way is not None:
            draws, block = len(way[5]) // rows, way[6][0].shape[1]
            for done in range(0, (last + 1) * draws, block):
                follow(cells, way, first, draws, done, min(block, (last + 1) * draws - done))
