"""The instructions of a single row, which fill the SIMD lanes with neighbouring cells of their result."""

from typing import Any

import numpy as np

from contract.compiling import inlined
from contract.machines.numba.instructions import (
    ACROSS,
    ACROSS_4X1,
    ACROSS_BOTH,
    ACROSS_QUOTIENT,
    BASE,
    CHECKED,
    HANDED,
    IN_OUT,
    IN_X,
    IN_Y,
    KIND,
    MAXIMUM,
    OUT,
    PATTERN,
    SIZE,
    STRIDES,
    X,
    Y,
)
from contract.machines.numba.interpreter import HERE, blocks, execute, four
from contract.machines.numba.lanes import at, divide, lane_count, load, smaller, store
from contract.program.stage import ONE

Array = np.ndarray


@inlined
def _quotients(buffer: Array, row: Array) -> Any:
    cells = buffer, 1
    smallest, divisor = load(cells, buffer, ONE, HERE), load(cells, buffer, row[Y], HERE)
    for start in range(0, row[SIZE], ACROSS):
        cell = min(start, row[SIZE] - ACROSS)
        quotient = divide(load(cells, cells, row[X] + cell, HERE), divisor)
        store(quotient, cells, row[OUT] + cell, HERE)
        smallest = smaller(smallest, quotient)
    return smallest


@inlined
def _across(buffer: Array, handed: Array, row: Array, pool: Array) -> Any:
    """x has the axis of the lanes. It may have changed places with y for that, so either may be handed."""
    kind, start = row[KIND], at(row, PATTERN)
    if kind == ACROSS_QUOTIENT:
        return _quotients(buffer, row)
    tables = at(row, OUT), at(row, X), at(row, Y), at(row, BASE), start, 0, 1, row[MAXIMUM] != 0
    out, ys = (buffer, at(pool, start + STRIDES)), handed if row[HANDED] == 2 else buffer
    xs = (handed if row[HANDED] == 1 else buffer), at(pool, start + STRIDES + 1)
    if kind == ACROSS_BOTH:
        return blocks(buffer, out, xs, (ys, at(pool, start + STRIDES + 2)), tables, pool, (HERE, HERE, HERE))
    in_out = four(pool, start + IN_OUT)
    if kind == ACROSS_4X1:
        return blocks(buffer, out, xs, ys, tables, pool, (four(pool, start + IN_X), HERE, in_out))
    return blocks(buffer, out, xs, ys, tables, pool, (HERE, four(pool, start + IN_Y), in_out))


@inlined
def execute_all(buffer: Array, single: Any, handed: Array, instructions: Array, pool: Array, smallest: Any) -> Any:
    """`single` is the buffer again if it has one lane, and otherwise None."""
    for i in range(len(instructions)):
        row = instructions[i]
        if single is not None and lane_count(buffer) == 1 and row[KIND] >= ACROSS_QUOTIENT:
            least = _across(single, handed, row, pool)
            smallest = smaller(smallest, least) if row[CHECKED] else smallest
        else:
            smallest = execute(buffer, handed, row, pool, 0, 1, smallest)
    return smallest
