"""Merges all small instructions of a level into one indexed sum, so that an array library runs them in one call."""

from typing import NamedTuple

import numpy as np

from contract.program.circuit import NONE
from contract.program.patterns import Dense
from contract.program.stage import ONE, ZERO, Instruction, Schedule

PRODUCT, HANDED_PRODUCT, QUOTIENT = range(3)


class Tape(NamedTuple):
    """Cell `out[i]` gets the sum of the next `counts[i] >= 1` terms `x * y` (one term `x / y` for a quotient), plus
    the cell `base[i]`. The cells are sorted by `level`, then by `kind`."""

    level: np.ndarray
    kind: np.ndarray
    checked: np.ndarray
    out: np.ndarray
    base: np.ndarray
    counts: np.ndarray
    x: np.ndarray
    y: np.ndarray


def split(schedule: Schedule, min_dense: int) -> tuple[Tape, dict[int, list[Instruction]]]:
    """The tape, and by level the instructions of at least `min_dense` operations, which stay whole."""
    whole: dict[int, list[Instruction]] = {}
    rows, listings = [], []
    quotients: dict[int, Dense] = {}
    for level, instructions in enumerate(schedule.levels):
        for instruction in sorted(instructions, key=_kind):
            pattern, size = instruction.pattern, instruction.size
            if pattern is None:
                pattern = quotients.get(size) or quotients.setdefault(size, Dense((size,), (0,), (), (0,)))
            if isinstance(pattern, Dense) and pattern.operations >= min_dense:
                whole.setdefault(level, []).append(instruction)
            else:
                listings.append(pattern.terms)
                rows.append((level, _kind(instruction), instruction.checked, *instruction[1:6], pattern.operations))
    level_of, kind, checked, sizes, out, x, y, base, terms = np.array(rows, np.int64).reshape(-1, 9).T
    empty = [np.zeros(0, np.int32)]
    counts = np.concatenate([listing.counts for listing in listings] + empty)
    x = np.concatenate([listing.x for listing in listings] + empty) + np.repeat(x, terms)
    y = np.concatenate([listing.y for listing in listings] + empty) + np.repeat(y, terms)
    within = np.arange(len(counts)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    base = np.where(np.repeat(base == NONE, sizes), ZERO, np.repeat(base, sizes) + within)
    kind = np.repeat(kind, sizes)
    if not counts.all():
        # A cell with no term gets one that is zero: y is the zero cell, and x any cell that holds a finite number.
        dead = np.flatnonzero(counts == 0)
        at = np.cumsum(counts)[dead]
        x, y = np.insert(x, at, np.where(kind[dead] == PRODUCT, ONE, 0)), np.insert(y, at, ZERO)
        counts = np.maximum(counts, 1)
    cells = np.repeat(level_of, sizes), kind, np.repeat(checked != 0, sizes), np.repeat(out, sizes) + within
    return Tape(*cells, base, counts, x, y), whole


def _kind(instruction: Instruction) -> int:
    return QUOTIENT if instruction.pattern is None else HANDED_PRODUCT if instruction.handed else PRODUCT
