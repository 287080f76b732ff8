"""Checks every address that the kernel can form. One stray access would spoil the CUDA context of the whole process.

It reads the encoded tables as the kernel does, not the program that they were made from.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from contract.errors import DeviceError
from contract.machines.cuda.job import FIRST_TASK, TEAM, Tables
from contract.machines.numba.instructions import BLOCK_HEADER, BLOCKS, IN_OUT, IN_X, IN_Y, LISTED, PATTERN, QUOTIENT
from contract.machines.numba.itinerary import FIRST, FIRST_CHOICE, FIRST_MOVE, RESTORED, STEPPED
from contract.program.loop import REGISTERS
from contract.program.stage import FIRST_INPUT
from contract.program.trace import CHOSEN, FIRST_TERM, KNOWN, TERMS, X_RANKS


class Extents(NamedTuple):
    """The sizes of what the tables point into."""

    cells: int
    handed: int
    inputs: int
    columns: int
    labels: int
    widest: int
    """The terms that a tracer's scratch holds."""


def _require(condition: object, what: str) -> None:
    if not condition:
        raise DeviceError(
            f"The kernel was not launched, since {what} of its program is out of bounds. This is a fault in tensorve; "
            'please report it. Use backend="jax" instead.'
        )


def _within(values: np.ndarray, stop: object, what: str) -> None:
    _require(((values >= 0) & (values < stop)).all(), what)


def check_addresses(tables: Tables, extents: Extents) -> None:
    _require(FIRST_INPUT + extents.inputs + len(tables.indicators) <= extents.cells, "an input")
    _within(tables.indicators[:, 0], extents.columns, "a column")
    _within(tables.outputs, extents.cells, "an output")
    _within(tables.levels, len(tables.tasks) + 1, "a level")
    _within(tables.tasks, len(tables.instructions), "a task")
    own = tables.instructions[tables.tasks]
    _within(np.arange(len(own)) - own[:, FIRST_TASK], own[:, TEAM], "a task's rank")

    reach = cache(lambda kind, size, start: _reach(tables.pool, kind, size, start))
    for kind, size, out, x, y, base, handed, *_, start in tables.instructions[:, : PATTERN + 1].tolist():
        in_out, in_x, in_y = reach(kind, size, start)
        x_cells = extents.handed if handed and kind != QUOTIENT else extents.cells
        _require(min(out, x, y) >= 0 and max(out + in_out, base + in_out, y + in_y) < extents.cells, "a table")
        _require(x + in_x < x_cells, "a table")
    _check_trace(tables, extents)


def check_loop(tables: Tables, extents: Extents, legs: np.ndarray, ends: int, steps: int, saved: int) -> None:
    """`ends` is how many each row has, and `saved` the cells of the stack for each of the `steps`."""
    stretches, (where, target, source, size) = tables.stretches, tables.moves.T
    _within(legs[:, 0], len(stretches), "a leg")
    _within(legs[:, 1:3], steps + 1, "a leg")
    _within(legs[:, 3], ends, "a leg")
    for column, count in (FIRST, len(tables.levels) - 1), (FIRST_MOVE, len(size)), (FIRST_CHOICE, len(tables.steps)):
        _within(stretches[:, column : column + 2], count + 1, "a stretch")
    _within(stretches[:, RESTORED], saved + 1, "the stack")
    end = FIRST_INPUT + extents.inputs + stretches[:, RESTORED].max() + len(tables.indicators)
    _require(end <= extents.cells and (np.diff(tables.widths) >= 0).all() and tables.widths[0] == 0, "an input")
    _within(where - REGISTERS, len(tables.widths) - 1 - REGISTERS, "a move")
    room = np.append([extents.cells, saved], np.diff(tables.widths))[where - REGISTERS]
    _require(((target >= 0) & (target + size <= room) & (source + size <= extents.cells)).all(), "a move")
    if extents.labels:
        # No carry leaves the end, which is the first stretch on the way back.
        stepped = tables.carried[stretches[:, STEPPED] != 0]
        _within(np.append(stepped, tables.carried[len(stretches) // 2, 1]), extents.labels, "a label")


def _stretch(array: np.ndarray, start: int, count: int, what: str) -> np.ndarray:
    _require(start >= 0 and count >= 0 and start + count <= len(array), what)
    return array[start : start + count]


def _reach(pool: np.ndarray, kind: int, size: int, start: int) -> tuple[int, int, int]:
    """The furthest that a pattern goes into the result, x and y."""

    def offsets(at: int, count: int, columns: int = 1) -> np.ndarray:
        found = _stretch(pool, start + at, count * columns, "a pattern").reshape(count, columns)
        _require(found.min(initial=0) >= 0, "an offset")
        return found

    if kind == QUOTIENT:
        return size - 1, size - 1, 0
    if kind == LISTED:
        firsts = offsets(0, size + 1)[:, 0]
        _require((np.diff(firsts) >= 0).all() and not (np.diff(firsts) % 2).any(), "a sum")
        in_x, in_y = offsets(int(firsts[0]), int(firsts[-1] - firsts[0]) // 2, 2).max(axis=0, initial=0).tolist()
        return size - 1, in_x, in_y
    _require(kind in BLOCKS, "the kind of an instruction")
    (outer, inner, summed), (high, wide) = offsets(0, 3)[:, 0].tolist(), BLOCKS[kind]
    loops = (BLOCK_HEADER, outer, 3), (BLOCK_HEADER + 3 * outer, inner, 3)
    furthest: Any = np.sum([offsets(*loop).max(axis=0, initial=0) for loop in loops], axis=0, dtype=np.int64)
    furthest += [0, *offsets(BLOCK_HEADER + 3 * (outer + inner), summed, 2).max(axis=0, initial=0)]
    furthest += [offsets(*block).max() for block in ((IN_OUT, high * wide), (IN_X, high), (IN_Y, wide))]
    return tuple(furthest.tolist())


def _check_trace(tables: Tables, extents: Extents) -> None:
    """A state is below the size that its choice gives it, whatever the weights are, and is zero until it is chosen."""
    _require(len(tables.steps) == len(tables.known) == len(tables.chosen) == len(tables.kept), "a choice")
    _within(tables.steps[:, KNOWN], tables.known.shape[1] + 1, "a choice")
    _within(tables.steps[:, CHOSEN] - 1, tables.chosen.shape[1], "a choice")
    _within(tables.steps[:, TERMS] - 1, extents.widest, "a choice")
    largest = np.zeros(extents.labels, np.int64)
    for step, chosen in zip(tables.steps, tables.chosen, strict=True):
        _within(chosen[: step[CHOSEN], 0], extents.labels, "a label")
        for label, stride, size, first in chosen[: step[CHOSEN]].tolist():
            _require(stride > 0 and size > 0, "a label's size")
            largest[label] = max(largest[label], (size if step[CHOSEN] > 1 or first >= 0 else step[TERMS]) - 1)
    for step, known, chosen, kept in zip(tables.steps, tables.known, tables.chosen, tables.kept, strict=True):
        known, terms = known[: step[KNOWN]], _stretch(tables.terms, step[FIRST_TERM], step[TERMS], "a choice")
        _within(known[:, 0], extents.labels, "a label")
        _require(min(known.min(initial=0), terms.min()) >= 0, "an offset")
        for _, _, size, first in chosen[: step[CHOSEN]].tolist():
            cells = largest[known[:, 0]] @ known[:, 1] + step[TERMS]
            _require(first < 0 or _stretch(tables.ranks, first, cells, "a state").max() < size, "a state")
        for side, (start, handed) in enumerate(kept):
            furthest = largest[known[:, 0]] @ known[:, 1 + side] + terms[:, side].max()
            if step[X_RANKS + side] >= 0:
                furthest = _stretch(tables.ranks, step[X_RANKS + side], furthest + 1, "a rank").max()
            _require(start >= 0 and start + furthest < (extents.handed if handed else extents.cells), "a table")
