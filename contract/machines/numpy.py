"""Runs a stage with NumPy alone: one indexed sum a level, and a matrix product for each large step."""

from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Arithmetic, Number
from contract.machines.base import Arrival, Machine, Outcome, Trip
from contract.machines.choice import Choice, Tables, choose
from contract.machines.dense import table_sizes, whole_instruction
from contract.program.circuit import NONE, Dense
from contract.program.loop import Loop
from contract.program.stage import FIRST_INPUT, ONE, ZERO, Instruction, Schedule, Stage, stretches
from contract.program.trace import TERMS

_PRODUCT, _HANDED_PRODUCT, _QUOTIENT, _MAXIMUM, _KINDS = 0, 1, 2, 4, 8
"""The kinds of cell. `_MAXIMUM` is added to that of a product."""
_CHECK_EVERY = 1 << 15
_REDUCEAT_CELLS = 2000
"""`reduceat` is slow in two dimensions, so it serves only where another call would cost more."""


class _Segments:
    """Groups of neighbouring cells."""

    def __init__(self, starts: np.ndarray, counts: np.ndarray) -> None:
        self.starts, self.counts = starts, counts

    @cached_property
    def _by_length(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The groups of each length, and their cells as (length, groups)."""
        groups = (np.flatnonzero(self.counts == length) for length in set(self.counts.tolist()))
        return [(own, self.starts[own] + np.arange(self.counts[own[0]])[:, None]) for own in groups]

    def reduce(self, ufunc: str, x: np.ndarray) -> np.ndarray:
        if len(x) == len(self.starts):
            return x
        if x.ndim == 1 or x.size < _REDUCEAT_CELLS or x.size < _REDUCEAT_CELLS * len(self._by_length):
            return getattr(np, ufunc).reduceat(x, self.starts)
        result = np.empty((len(self.starts), x.shape[1]), x.dtype)
        for groups, cells in self._by_length:
            result[groups] = getattr(np, ufunc).reduce(x.take(cells, 0))
        return result

    def expand(self, x: np.ndarray) -> np.ndarray:
        return np.repeat(x, self.counts, axis=0)


class _Group(NamedTuple):
    kind: int
    out: np.ndarray
    x: np.ndarray
    y: np.ndarray
    segments: _Segments
    base: np.ndarray | None
    checked: np.ndarray | None
    """None if all are."""


class _Tally(NamedTuple):
    calls: int
    """Turns of the loop in `NumpyMachine.run`, with a whole step counted as several."""
    terms: int
    whole_seconds: float


def _tally(stage: Stage) -> _Tally:
    if "tally" not in stage.prepared:
        calls, terms, seconds = 2 * max(stage.depths, default=0), 0, 0.0
        for out, pattern, *_ in stage.operations:
            if isinstance(pattern, Dense) and pattern.operations >= thresholds.NUMPY_DENSE:
                calls += 5
                seconds += thresholds.NUMPY_SECONDS_PER_CELL * (
                    pattern.size + pattern.cells(pattern.x) + pattern.cells(pattern.y)
                )
                seconds += thresholds.SECONDS_PER_OPERATION * pattern.operations
            else:
                terms += stage.circuit.sizes[out] + (pattern.operations if pattern else 0)
        stage.prepared["tally"] = _Tally(calls, terms, seconds)
    return stage.prepared["tally"]


def numpy_seconds(stage: Stage, rows: int, draws: int = 0) -> float:
    """A rough forecast, so that the choice of a machine does not depend on a clock."""
    calls, terms, whole_seconds = _tally(stage)
    terms *= thresholds.NUMPY_BATCH_COST if rows > 1 else 1
    return (
        1e-4
        + thresholds.NUMPY_SECONDS_PER_CALL * (calls + 6 * len(stage.kept))
        + rows * (thresholds.NUMPY_SECONDS_PER_TERM * (terms + 8 * draws * stage.draw_work) + whole_seconds)
    )


def numpy_bytes(stage: Stage, draws: int = 0) -> tuple[int, int]:
    """What the tape takes, and each row apart from copies of whole steps."""
    terms = _tally(stage).terms
    return 72 * terms, 8 * (stage.by_level.cells + 4 * terms + (10 * draws * stage.trace.widest if stage.trace else 0))


class _Tape(NamedTuple):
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


def _split(schedule: Schedule) -> tuple[_Tape, dict[int, list[Instruction]]]:
    """The tape, and by level the instructions that are large enough to stay whole."""
    whole: dict[int, list[Instruction]] = {}
    rows, listings = [], []
    quotients: dict[int, Dense] = {}
    for level, instructions in enumerate(schedule.levels):
        for instruction in sorted(instructions, key=_kind):
            pattern, size = instruction.pattern, instruction.size
            if pattern is None:
                pattern = quotients.get(size) or quotients.setdefault(size, Dense((size,), (0,), (), (0,)))
            if isinstance(pattern, Dense) and pattern.operations >= thresholds.NUMPY_DENSE:
                whole.setdefault(level, []).append(instruction)
            else:
                listings.append(pattern.terms)
                rows.append((level, _kind(instruction), instruction.checked, *instruction[1:6], pattern.operations))
    level_of, kind, checked, sizes, out, x, y, base, terms = np.array(rows, np.int64).reshape(-1, 9).T
    empty = [np.zeros(0, np.int32)]
    counts = np.concatenate([listing.counts for listing in listings] + empty)
    x = np.concatenate([listing.x for listing in listings] + empty) + np.repeat(x, terms)
    y = np.concatenate([listing.y for listing in listings] + empty) + np.repeat(y, terms)
    within = stretches(0, sizes)
    base = np.where(np.repeat(base == NONE, sizes), ZERO, np.repeat(base, sizes) + within)
    kind = np.repeat(kind, sizes)
    if not counts.all():
        # A cell with no term gets one that is zero: y is the zero cell, and x any cell that holds a finite number.
        dead = np.flatnonzero(counts == 0)
        at = np.cumsum(counts)[dead]
        x, y = np.insert(x, at, np.where(kind[dead] & _HANDED_PRODUCT == 0, ONE, 0)), np.insert(y, at, ZERO)
        counts = np.maximum(counts, 1)
    cells = np.repeat(level_of, sizes), kind, np.repeat(checked != 0, sizes), np.repeat(out, sizes) + within
    return _Tape(*cells, base, counts, x, y), whole


def _kind(instruction: Instruction) -> int:
    if instruction.pattern is None:
        return _QUOTIENT
    return (_HANDED_PRODUCT if instruction.handed else _PRODUCT) + _MAXIMUM * instruction.pattern.maximum


def _prepare(stage: Stage) -> list[_Group | Instruction]:
    tape, whole = _split(stage.by_level)
    turns: list[tuple[int, _Group | Instruction]] = [(level, i) for level, many in whole.items() for i in many]
    first = np.concatenate([[0], np.cumsum(tape.counts)])
    bounds = [*np.flatnonzero(np.diff(tape.level * _KINDS + tape.kind, prepend=-1)).tolist(), len(tape.out)]
    for start, stop in pairwise(bounds):
        cells, terms = slice(start, stop), slice(first[start], first[stop])
        base, checked = tape.base[cells], tape.checked[cells]
        group = _Group(
            int(tape.kind[start]),
            tape.out[cells],
            tape.x[terms],
            tape.y[terms],
            _Segments(first[cells] - first[start], tape.counts[cells]),
            base if base.any() else None,
            None if checked.all() else checked,
        )
        turns.append((int(tape.level[start]), group))
    return [turn for _, turn in sorted(turns, key=lambda pair: pair[0])]


def run_whole(arithmetic: Arithmetic, instruction: Instruction, buffer: Number, handed: Number) -> Number:
    """Runs one large instruction in a buffer of shape (cells, rows), and returns what it wrote."""
    _, size, out, x, y, base, is_handed, _ = instruction
    x_size, y_size = table_sizes(instruction)
    xs = tuple(part[x : x + x_size] for part in (handed if is_handed else buffer))
    result = whole_instruction(arithmetic, instruction, xs, tuple(part[y : y + y_size] for part in buffer))
    if base != NONE:
        result = arithmetic.add(result, tuple(part[base : base + size] for part in buffer))
    for part, values in zip(buffer, result, strict=True):
        part[out : out + size] = values
    return result


class NumpyMachine(Machine):
    def run(
        self,
        arithmetic: Arithmetic,
        stage: Stage,
        codes: np.ndarray,
        inputs: Number,
        shared: Outcome,
        noise: Any = None,
    ) -> Outcome:
        if "numpy" not in stage.prepared:
            stage.prepared["numpy"] = _prepare(stage), stage.by_level.output_cells()
        turns, outputs = stage.prepared["numpy"]
        rows, linear = len(codes), arithmetic.ordinary
        buffer = tuple(np.empty((stage.by_level.cells, rows), dtype) for dtype in arithmetic.dtypes)
        allowed = stage.allowed(codes)
        first_code = FIRST_INPUT + stage.input_cells
        for part, given, zero, one in zip(buffer, inputs, arithmetic.zero, arithmetic.one, strict=True):
            part[ZERO], part[ONE], part[FIRST_INPUT:first_code] = zero, one, given.T
            part[first_code : first_code + len(allowed)] = np.where(allowed, one, zero)
        handed = tuple(part.T for part in shared.outputs)
        # Indexing is several times faster in one dimension.
        cells, scalars = (tuple(part[:, 0] if rows == 1 else part for part in parts) for parts in (buffer, handed))

        smallest, unchecked, waiting = np.ones(rows), [], 0
        for turn in turns:
            if isinstance(turn, Instruction):
                result = run_whole(arithmetic, turn, buffer, handed)
                if linear and turn.checked:
                    smallest = np.minimum(smallest, arithmetic.smallest(result))
                continue
            kind, out, x, y, segments, base, checked = turn
            xs = tuple([part.take(x, 0) for part in (scalars if kind & _HANDED_PRODUCT else cells)])
            ys = tuple([part.take(y, 0) for part in cells])
            if kind == _QUOTIENT:
                result = arithmetic.divide(xs, ys)
            else:
                own = arithmetic.maximising if kind & _MAXIMUM else arithmetic
                result = own.total(own.multiply(xs, ys), segments)
                if base is not None:
                    result = arithmetic.add(result, tuple([part.take(base, 0) for part in cells]))
            for part, values in zip(cells, result, strict=True):
                part[out] = values
            if linear:
                unchecked.append(result[0] if checked is None else result[0][checked])
                waiting += result[0].size
                if waiting > _CHECK_EVERY:
                    smallest = np.minimum(smallest, arithmetic.smallest((np.concatenate(unchecked),)))
                    unchecked, waiting = [], 0
        if unchecked:
            smallest = np.minimum(smallest, arithmetic.smallest((np.concatenate(unchecked),)))
        states = _follow(arithmetic, stage, buffer, handed, noise) if stage.trace else None
        return Outcome(tuple(part[outputs].T for part in buffer), smallest, states)

    def walk(self, arithmetic: Arithmetic, loop: Loop, trip: Trip, shared: Outcome) -> Arrival:
        from contract.machines.turns import python_scan, walk

        return walk(self, python_scan, arithmetic, loop, trip, shared)


def _follow(arithmetic: Arithmetic, stage: Stage, buffer: Number, handed: Number, noise: np.ndarray) -> np.ndarray:
    assert stage.trace
    (rows, draws, labels), trace = noise.shape, stage.trace
    tables, row = Tables(buffer, handed, trace.terms, trace.ranks), np.repeat(np.arange(rows), draws)
    states = np.zeros((trace.spares, rows * draws), np.int32)
    states[:labels] = noise.reshape(rows * draws, labels).T
    for choice in map(Choice, trace.steps, trace.known, trace.chosen, stage.by_level.kept):
        own = noise[:, :, min(choice.chosen[0, 0], labels - 1)].ravel()
        states[choice.chosen[:, 0]] = choose(arithmetic, tables, choice.step[TERMS], choice, states, own, row)
    return states[:labels].T.reshape(noise.shape)
