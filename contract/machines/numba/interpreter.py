"""One instruction, for the rows of a tile. The CPU's kernel and the GPU's both run this code.

An instruction may be shared by a `team` of threads, of which this one has the given `rank`. Each then takes every
`team`-th cell or block. On a CPU a thread is a team of its own.
"""

from typing import Any

import numpy as np

from contract.compiling import inlined
from contract.machines.numba.instructions import (
    BASE,
    BLOCK_1X1,
    BLOCK_1X4,
    BLOCK_2X2,
    BLOCK_4X1,
    BLOCK_HEADER,
    CHECKED,
    HANDED,
    IN_OUT,
    IN_X,
    IN_Y,
    KIND,
    LISTED,
    MAXIMUM,
    OUT,
    PATTERN,
    QUOTIENT,
    SIZE,
    X,
    Y,
)
from contract.machines.numba.lanes import add, add_products, at, divide, load, run_length, smaller, store, zeros
from contract.program.stage import ONE

HERE = (0,)

Array = np.ndarray


@inlined
def _quotients(buffer: Array, row: Array, rank: int, team: int) -> Any:
    smallest, divisor = load(buffer, buffer, ONE, HERE), load(buffer, buffer, row[Y], HERE)
    out, x, size, cell = row[OUT], row[X], row[SIZE], rank
    while cell < size:
        quotient = divide(load(buffer, buffer, x + cell, HERE), divisor)
        store(quotient, buffer, out + cell, HERE)
        smallest = smaller(smallest, quotient)
        cell += team
    return smallest


@inlined
def _sum(places: Any, cells: Any, pool: Array, term: int, stop: int, block: Any, maximum: bool) -> Any:
    """Stores one block of the result, whose terms lie in the pool from `term` to `stop`, and returns it.

    A long sum in float32 is added up in runs, with the result itself holding those that are done.
    """
    (buffer, outs, xs, ys), (out, x, y, base), (in_x, in_y, in_out) = places, cells, block
    total = load(outs, outs, base, in_out) if base >= 0 else zeros(outs, in_out)
    first, run = term, 2 * run_length(buffer)
    while True:
        pause = min(stop, term + run) if run else stop
        while term < pause:
            column = load(outs, xs, x + at(pool, term), in_x)
            total = add_products(total, column, load(outs, ys, y + at(pool, term + 1), in_y), maximum)
            term += 2
        if run and term > first + run:
            total = add(total, load(outs, outs, out, in_out))
        store(total, outs, out, in_out)
        if not run or term == stop:
            return total
        total = zeros(outs, in_out)


@inlined
def _listed(buffer: Array, xs: Array, tables: Any, pool: Array, size: int) -> Any:
    out, x, y, base, start, cell, team, maximum = tables
    smallest, places = load(buffer, buffer, ONE, HERE), (buffer, buffer, xs, buffer)
    while cell < size:
        cells = out + cell, x, y, base + cell if base >= 0 else base
        first, stop = start + at(pool, start + cell), start + at(pool, start + cell + 1)
        smallest = smaller(smallest, _sum(places, cells, pool, first, stop, (HERE, HERE, HERE), maximum))
        cell += team
    return smallest


@inlined
def blocks(buffer: Array, outs: Any, xs: Any, ys: Any, tables: Any, pool: Array, block: Any) -> Any:
    """`outs`, `xs` and `ys` are where those tables lie, as `lanes.load` takes them."""
    out, x, y, base, start, rank, team, maximum = tables
    smallest, places = load(outs, buffer, ONE, HERE), (buffer, outs, xs, ys)
    outer = start + BLOCK_HEADER
    inner = outer + 3 * at(pool, start)
    summed = inner + 3 * at(pool, start + 1)
    end = summed + 2 * at(pool, start + 2)
    j = inner + 3 * rank
    for i in range(outer, inner, 3):
        outer_cell, outer_x, outer_y = at(pool, i), x + at(pool, i + 1), y + at(pool, i + 2)
        while j < summed:
            cell, a, b = outer_cell + at(pool, j), outer_x + at(pool, j + 1), outer_y + at(pool, j + 2)
            cells = out + cell, a, b, base + cell if base >= 0 else base
            smallest = smaller(smallest, _sum(places, cells, pool, summed, end, block, maximum))
            j += 3 * team
        j -= summed - inner
    return smallest


@inlined
def four(pool: Array, start: int) -> tuple[int, int, int, int]:
    return at(pool, start), at(pool, start + 1), at(pool, start + 2), at(pool, start + 3)


@inlined
def _products(buffer: Array, xs: Array, row: Array, pool: Array, rank: int, team: int) -> Any:
    kind, start = row[KIND], at(row, PATTERN)
    tables = at(row, OUT), at(row, X), at(row, Y), at(row, BASE), start, rank, team, row[MAXIMUM] != 0
    if kind == LISTED:
        return _listed(buffer, xs, tables, pool, row[SIZE])
    if kind == BLOCK_1X1:
        return blocks(buffer, buffer, xs, buffer, tables, pool, (HERE, HERE, HERE))
    in_x, in_y, in_out = four(pool, start + IN_X), four(pool, start + IN_Y), four(pool, start + IN_OUT)
    if kind == BLOCK_4X1:
        return blocks(buffer, buffer, xs, buffer, tables, pool, (in_x, HERE, in_out))
    if kind == BLOCK_1X4:
        return blocks(buffer, buffer, xs, buffer, tables, pool, (HERE, in_y, in_out))
    if kind == BLOCK_2X2:
        return blocks(buffer, buffer, xs, buffer, tables, pool, ((in_x[0], in_x[1]), (in_y[0], in_y[1]), in_out))
    return blocks(
        buffer, buffer, xs, buffer, tables, pool, (in_x, (in_y[0], in_y[1]), in_out + four(pool, start + IN_OUT + 4))
    )


@inlined
def execute(buffer: Array, handed: Array, row: Array, pool: Array, rank: int, team: int, smallest: Any) -> Any:
    """Returns the least of `smallest` and, if the instruction is checked, the positive cells that this thread wrote."""
    if row[KIND] == QUOTIENT:
        least = _quotients(buffer, row, rank, team)
    elif row[HANDED]:
        least = _products(buffer, handed, row, pool, rank, team)
    else:
        least = _products(buffer, buffer, row, pool, rank, team)
    return smaller(smallest, least) if row[CHECKED] else smallest
