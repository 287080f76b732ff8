"""A `Loop` of the schedule as one `lax.scan` over a buffer of its own.

The buffer holds the tables that the loop reads from outside, then those of its large steps, which take each other's
place, and then the cells of the tape in the order in which they are computed. A window of the tape is therefore written
as one block. Its end may run past the cells that are due; those get rubbish, which a later turn overwrites.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from contract.algebra.arithmetic import Arithmetic, Array, Number
from contract.machines.xla.schedule import TAPE, Loop
from contract.machines.xla.steps import Sums, apply, select, smallest, take
from contract.machines.xla.tables import Tables, joined
from contract.program.circuit import NONE, Dense, Operation, Pattern
from contract.program.stage import FIRST_INPUT, ONE, ZERO, stretches

_OUT, _X, _Y, _BASE, _CHECKED = range(5)
"""What a turn gives the slot of a large step. The tape gets only `_OUT`, the start of its window."""


class _Tape(NamedTuple):
    """Cell i is `base[i]` plus the sum over t of `x[t, i] * y[t, i]`, or the largest such product, or else
    `x[0, i] / y[0, i]`.

    A negative x is the complement of a handed cell.
    """

    x: Array
    y: Array
    base: Array
    quotient: Array
    maximum: Array


def _rounds(pattern: Pattern | None, size: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """x and y, relative to their tables, for each round of partial sums; -1 is padding."""
    terms, rounds = (pattern or Dense((size,), (0,), (), (0,))).terms, []
    while terms.longest > width:
        partial, terms = terms.split(width)
        rounds.append(partial)
    return [own.padded(np.arange(own.size), width, -1) for own in (*rounds, terms)]


class _Layout:
    """Where each table lies in the buffer, and what each slot does in each turn."""

    def __init__(
        self, loop: Loop, tables: Tables, given: dict[int, int], kept: Collection[int], checked: Collection[int]
    ) -> None:
        self.loop, self.sizes, self.handed, self.checked = loop, tables.sizes, tables.handed_starts, checked
        self.position = {table: FIRST_INPUT + start for table, start in given.items()} | {NONE: ZERO}
        self.first_free = FIRST_INPUT + sum(self.sizes[table] for table in given)
        self.steps = {
            item.slot: item.operations[0] for item in sorted(loop.items, key=itemgetter(0)) if item.slot != TAPE
        }
        self.idle = self._place_steps(kept)
        """Where a slot with nothing to do writes."""
        self.first_tape = self.end = self.idle + max((self.sizes[step.out] for step in self.steps.values()), default=0)
        self._rounds = cache(_rounds)
        self._terms: list[tuple[np.ndarray, np.ndarray]] = []
        self._rows: list[tuple[int, ...]] = []
        self.turns = self._take_turns()

    def _place_steps(self, kept: Collection[int]) -> int:
        items, end = self.loop.items, self.first_free
        last_read = {table: i for i, item in enumerate(items) for own in item.operations for table in own[2:]}
        free: dict[int, list[int]] = defaultdict(list)
        expiring: dict[int, list[int]] = defaultdict(list)
        for i, (slot, (first, *_)) in enumerate(items):
            if slot != TAPE:
                size = self.sizes[first.out]
                self.position[first.out], end = (free[size].pop(), end) if free[size] else (end, end + size)
                if first.out not in kept:
                    expiring[last_read[first.out]].append(first.out)
            for table in expiring.pop(i, ()):
                free[self.sizes[table]].append(self.position[table])
        return end

    def _take_turns(self) -> np.ndarray:
        """(turns, slots, 5), with the tape's slot first."""
        column = {slot: i for i, slot in enumerate([TAPE, *self.steps])}
        idle = [[self.idle, self.handed.get(step.x, 0), 0, 0, False] for step in self.steps.values()]
        turns: list[list[list[int]]] = []
        previous = len(column)
        for slot, operations in self.loop.items:
            before = self.end
            for work in self._windows(operations) if slot == TAPE else [self._step(*operations)]:
                if column[slot] <= previous:
                    turns.append([[before - self.first_tape, 0, 0, 0, 0], *idle])
                turns[-1][column[slot]], previous = work, column[slot]
        return np.array(turns, np.int32)

    def _step(self, operation: Operation) -> list[int]:
        out, _, x, y, base = operation
        where = self.handed[x] if x in self.handed else self.position[x]
        return [self.position[out], where, self.position[y], self.position[base], out in self.checked]

    def _windows(self, operations: list[Operation]) -> list[list[int]]:
        """Puts the operations on the tape, one round of all of them after another."""
        pending = []
        for own in operations:
            x = ~self.handed[own.x] if own.x in self.handed else self.position[own.x]
            rounds = self._rounds(own.pattern, self.sizes[own.out], self.loop.width)
            pending.append((own, rounds, x, self.position[own.y]))
        windows = []
        while pending:
            first, later = self.end, []
            for own, (terms, *rest), x, y in pending:
                cells, base = terms[0].shape[1], NONE if rest or own.base == NONE else self.position[own.base]
                self._terms.append(terms)
                self._rows.append((cells, x, y, base, own.pattern is None, bool(own.pattern and own.pattern.maximum)))
                later += [(own, rest, ONE, self.end)] if rest else []
                self.position[own.out], self.end = self.end, self.end + cells
            windows += [[start - self.first_tape, 0, 0, 0, 0] for start in range(first, self.end, self.loop.length)]
            pending = later
        return windows

    def tape(self) -> _Tape | None:
        if not self._rows:
            return None
        cells, x, y, base, quotient, maximum = np.array(self._rows, np.int32).T
        in_x, in_y = (np.concatenate(own, axis=1) for own in zip(*self._terms, strict=True))
        x, y = np.repeat(x, cells), np.repeat(y, cells)
        fields = (
            np.where(in_x < 0, ZERO, np.where(x < 0, x - in_x, x + in_x)),
            np.where(in_y < 0, ZERO, y + in_y),
            np.where(np.repeat(base == NONE, cells), ZERO, stretches(base, cells)),
            np.repeat(quotient != 0, cells),
            np.repeat(maximum != 0, cells),
        )
        return _Tape(*(np.pad(field, [(0, 0)] * (field.ndim - 1) + [(0, self.loop.length)]) for field in fields))


def run_loop(
    arithmetic: Arithmetic,
    sums: Sums,
    loop: Loop,
    tables: Tables,
    kept: Collection[int],
    checked: Collection[int],
    rows: Any,
) -> Array:
    """Adds the loop's tables to `tables`; of the large steps' only those that are `kept` are whole afterwards.

    Returns each row's smallest positive value among the large steps' tables that are `checked`.
    """
    operations = loop.operations
    inside = {NONE, *tables.handed_starts, *(operation.out for operation in operations)}
    pieces, given = tables.pieces(sorted({table for own in operations for table in own[2:]} - inside))
    layout = _Layout(loop, tables, given, kept, checked)
    tape, handed, dtype = layout.tape(), tuple(map(jnp.asarray, tables.handed)), arithmetic.dtype
    rest = layout.end + loop.length * (tape is not None) - layout.first_free

    def filled(cells: int, number: tuple[float, ...]) -> Number:
        return tuple(jnp.full((cells, rows), part, dtype) for part in number)

    def read(array: Number, start: Array, size: int) -> Number:
        return tuple(lax.dynamic_slice_in_dim(part, start, size, allow_negative_indices=False) for part in array)

    def write(buffer: Number, values: Number, start: Array) -> Number:
        pairs = zip(buffer, values, strict=True)
        return tuple(lax.dynamic_update_slice_in_dim(*pair, start, 0, allow_negative_indices=False) for pair in pairs)

    def turn(state: tuple[Number, Array], work: Array) -> tuple[tuple[Number, Array], None]:
        buffer, least = state
        if tape is not None:
            start = work[0, _OUT]
            buffer = write(
                buffer, _window(arithmetic, tape, start, loop.length, buffer, handed), layout.first_tape + start
            )
        for i, (out, pattern, x, y, base) in enumerate(layout.steps.values(), 1):
            own, sizes = layout.turns[:, i], tables.sizes
            if x in tables.handed_starts and (own[:, _X] == own[0, _X]).all():
                xs = tables[x]
            else:
                xs = read(handed if x in tables.handed_starts else buffer, work[i, _X], sizes[x])
            result = apply(arithmetic, sums, pattern, xs, read(buffer, work[i, _Y], sizes[y]))
            if base != NONE:
                result = arithmetic.add(result, read(buffer, work[i, _BASE], sizes[out]))
            if own[:, _CHECKED].any():
                least = jnp.where(work[i, _CHECKED] != 0, jnp.minimum(least, smallest(arithmetic, result)), least)
            buffer = write(buffer, result, work[i, _OUT])
        return (buffer, least), None

    buffer = joined([filled(1, arithmetic.zero), filled(1, arithmetic.one), *pieces, filled(rest, arithmetic.zero)])
    (buffer, least), _ = lax.scan(turn, (buffer, jnp.ones(rows, dtype)), layout.turns)
    for operation in operations:
        tables.put(operation.out, buffer, layout.position[operation.out])
    return least


def _window(arithmetic: Arithmetic, tape: _Tape, start: Array, length: int, buffer: Number, handed: Number) -> Number:
    x, y, base, quotient, maximum = (
        lax.dynamic_slice_in_dim(field, start, length, field.ndim - 1, allow_negative_indices=False) for field in tape
    )

    def left(cells: Array) -> Number:
        if (tape.x >= 0).all():
            return take(buffer, cells)
        return select(cells[..., None] < 0, take(handed, jnp.maximum(~cells, 0)), take(buffer, jnp.maximum(cells, 0)))

    width = 1 + int(np.flatnonzero(tape.y.any(axis=1)).max(initial=0))
    if len(buffer) == 1:
        pairs = [(left(x[t]), take(buffer, y[t])) for t in range(width)]
    else:
        # One gather for all terms compiles sooner, though XLA then stores what it has gathered.
        xs, ys = left(x[:width]), take(buffer, y[:width])
        pairs = [(tuple(part[t] for part in xs), tuple(part[t] for part in ys)) for t in range(width)]
    terms = [arithmetic.multiply(*pair) for pair in pairs] + ([take(buffer, base)] if tape.base.any() else [])
    sums = arithmetic.add(*terms)
    if tape.maximum.any():
        sums = select(maximum[:, None], arithmetic.maximising.add(*terms), sums)
    if tape.quotient.any():
        sums = select(quotient[:, None], arithmetic.divide(*pairs[0]), sums)
    # Or XLA would store each term apart, to add them up in the kernel that writes the window.
    return lax.optimization_barrier(sums)
