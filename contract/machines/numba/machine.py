"""Runs a stage with the Numba kernels, and keeps the buffer that they work in."""

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Arithmetic, Number
from contract.background import NotCompiled
from contract.machines.base import Arrival, Machine, Outcome, Trip, aligned_empty
from contract.machines.numba import kernels
from contract.machines.numba.choosing import scratch_rows
from contract.machines.numba.code import encode, encode_loop
from contract.machines.numba.exponentials import exponentiate
from contract.machines.numba.instructions import ACROSS
from contract.machines.numba.lanes import record
from contract.machines.numba.underflow import find_flag
from contract.machines.numba.walking import walk_rows
from contract.machines.numpy import run_whole
from contract.program.loop import DIVISORS, Loop
from contract.program.stage import ONE, ZERO, Stage
from contract.program.trace import Trace

_LONGEST_LEAD = 1024


def _way(arithmetic: Arithmetic, trace: Trace, kept: Any, scalars: np.ndarray, noise: Any, states: np.ndarray) -> Any:
    """As `choosing.py` describes it."""
    best, parts, shape = arithmetic.picks_best, scalars.shape[1], (prod(states.shape[:-1]), trace.labels)
    uniform = np.zeros((0, 0)) if best else np.require(noise, np.float64, ["C", "W"]).reshape(shape)
    block = min(max(1, (1 << 15) // (trace.widest + trace.spares)), 128)
    integers, reals = scratch_rows(trace.spares, trace.widest, parts)
    scratch = np.zeros((integers, block), np.int32), np.empty((reals, block))
    handed = scalars.reshape(-1, parts, 1)
    return trace.arrays, kept, handed, (best, arithmetic.logarithms), uniform, states.reshape(shape), scratch


def _aligned(cells: int) -> int:
    return -(-cells // ACROSS) * ACROSS


def _scalars(shared: Outcome) -> np.ndarray:
    """(cells, parts)"""
    parts = shared.outputs
    return (parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)).reshape(-1, len(parts))


def _stacked(number: Number) -> np.ndarray:
    return np.ascontiguousarray(number[0])[None] if len(number) == 1 else np.ascontiguousarray(np.stack(number))


class _Float32:
    """The handed cells of a stage that takes no arguments, and by how many its rows in range outnumber the others."""

    def __init__(self, handed: np.ndarray) -> None:
        self.handed, self.lead = handed.astype(np.float32), 0
        self.fits = bool(((handed == 0) | (self.handed >= np.finfo(np.float32).tiny) & (self.handed < np.inf)).all())

    @classmethod
    def of(cls, stage: Stage, shared: Outcome) -> "_Float32 | None":
        if "float32" not in stage.prepared:
            stage.prepared["float32"] = cls(shared.outputs[0][0])
        return stage.prepared["float32"] if stage.prepared["float32"].is_worth_trying and find_flag() else None

    @property
    def is_worth_trying(self) -> bool:
        return self.fits and self.lead > -thresholds.LOST_IN_FLOAT32


class NumbaMachine(Machine):
    """Takes `lanes` rows at a time, or the one row of a shared stage. Each thread needs its own."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self._memory: dict[str, np.ndarray] = {}
        self._copied: tuple[Any, ...] = None, None

    @property
    def nbytes(self) -> int:
        return sum(memory.nbytes for memory in self._memory.values())

    def from_mild(self, arithmetic: Arithmetic, logs: np.ndarray) -> Number:
        if not arithmetic.ordinary or logs.size < thresholds.MANY_EXPONENTIALS:
            return arithmetic.from_log(logs)
        values = logs.astype(np.float64, order="C")
        try:
            exponentiate(values.reshape(-1))
        except NotCompiled as missing:
            missing.is_on_its_way()
            np.exp(values, out=values)
        return (values,)

    def _array(self, use: str, *shape: int, dtype: Any = np.float64) -> np.ndarray:
        """Fresh memory costs a page fault every few cells, so each use keeps its own from run to run."""
        size = prod(shape) * np.dtype(dtype).itemsize
        if use not in self._memory or len(self._memory[use]) < size:
            self._memory.pop(use, None)
            self._memory[use] = aligned_empty(size, np.uint8)
        return np.ndarray(shape, dtype, self._memory[use])

    def _buffer(
        self, arithmetic: Arithmetic, size: int, lanes: int, use: str = "buffer", dtype: Any = np.float64
    ) -> tuple[np.ndarray, ...]:
        """As records, and as floats (cells, parts, lanes)."""
        cells = self._array(use, size, len(arithmetic.one), lanes, dtype=dtype)
        if use == "buffer":
            cells[ZERO].T[:], cells[ONE].T[:] = arithmetic.zero, arithmetic.one
        return np.ndarray(size, record(arithmetic.key, lanes, dtype), cells), cells

    def _with_copies(self, shared: Outcome, cells: np.ndarray) -> np.ndarray:
        """The handed cells and then these of them again. They are kept for the other chunks of a call."""
        scalars = _scalars(shared)
        if not len(cells):
            return scalars
        both = self._array("handed", _aligned(len(scalars)) + len(cells), scalars.shape[1])
        if self._copied[0] is not shared or self._copied[1] is not cells:
            both[: len(scalars)], self._copied = scalars, (shared, cells)
            np.take(scalars, cells, axis=0, out=both[-len(cells) :], mode="clip")
        return both

    def walk(self, arithmetic: Arithmetic, loop: Loop, trip: Trip, shared: Outcome) -> Arrival:
        (rows, steps, draws, labels), parts, lanes = trip.noise.shape, len(arithmetic.one), self.lanes
        handed = _aligned(shared.outputs[0].size) if steps >= thresholds.STEPS_TO_COPY else 0
        code, itinerary, copied = encode_loop(loop, single=lanes == 1, handed=handed)
        scalars, widths = self._with_copies(shared, copied), code[-1].tolist()
        buffer, cells = self._buffer(arithmetic, 1 + max(own.stage.in_order.cells for own in loop.stretches), lanes)
        stack = self._buffer(arithmetic, steps * loop.stack, lanes, "stack")[0]
        outputs = self._array("outputs", parts, rows * steps * widths[-1])
        channels = [outputs[:, rows * steps * a : rows * steps * b] for a, b in pairwise(widths)]
        for i, channel in enumerate(channels if trip.ragged else ()):
            channel.T[:] = arithmetic.one if i == DIVISORS else arithmetic.zero

        registers, smallest, axes = np.array(trip.registers, order="C"), np.empty(rows), itinerary.labels.shape[2]
        known = np.zeros((rows * draws, axes), np.int32) if trip.known is None else trip.known
        states = way = None
        if itinerary.trace:
            states, noise = np.empty((steps, rows, draws, labels), np.int32), trip.noise.swapaxes(0, 1)
            way = _way(arithmetic, itinerary.trace, itinerary.kept, scalars, noise, states)
        memory = buffer, cells, scalars.reshape(-1).view(record(arithmetic.key, 1)), stack, loop.stack
        codes = np.array(trip.codes, np.int32, order="C").reshape(rows * steps, trip.codes.shape[2])
        given, legs, ends = (
            (codes, registers, _stacked(trip.inputs)),
            np.array(trip.legs),
            np.array(trip.ends, np.int32),
        )
        walk_rows(memory, buffer if lanes == 1 else None, code, legs, ends, given, (outputs, smallest, known), way)
        found = [
            tuple(own.reshape(parts, rows, steps, width)) for own, width in zip(channels, loop.channels, strict=True)
        ]
        return Arrival(tuple(registers), found, smallest, None if states is None else states.swapaxes(0, 1), known)

    def run(
        self,
        arithmetic: Arithmetic,
        stage: Stage,
        codes: np.ndarray,
        inputs: Number,
        shared: Outcome,
        noise: Any = None,
    ) -> Outcome:
        """In float32 a tile takes twice the rows, unless too many of this stage's have underflowed there."""
        rows, parts, schedule, handed = len(codes), len(inputs), stage.in_order, shared.outputs
        lanes = self.lanes if stage.handed else 1
        single = _Float32.of(stage, shared) if arithmetic.single and lanes > 1 else None
        scalars, lanes = (single.handed, 2 * lanes) if single else (_scalars(shared), lanes)
        code, dtype = encode(stage, single=lanes == 1, linear=arithmetic.ordinary), scalars.dtype
        records, cells = self._buffer(arithmetic, schedule.cells + 1, lanes, dtype=dtype)
        as_records = scalars.reshape(-1).view(record(arithmetic.key, 1, dtype))
        buffers = records, cells, as_records, records if lanes == 1 else None
        codes, values = np.array(codes, np.int32, order="C"), _stacked(inputs).astype(dtype, copy=False)
        outputs, smallest = self._array("outputs", parts, rows, stage.output_cells, dtype=dtype), np.empty(rows)
        states = np.empty(noise.shape, np.int32) if stage.trace else None

        def way(rows: slice) -> Any:
            if states is None or not stage.trace:
                return None
            return _way(arithmetic, stage.trace, schedule.kept, scalars, noise[rows], states[rows])

        if not code.breaks:
            given = code.instructions, code.pool, stage.code_sizes, codes, values
            results = stage.output_runs, outputs, smallest, way(slice(None))
            kernels.run_rows(*buffers, *given, *results, single and find_flag())
            if single:
                single.lead = min(single.lead + 2 * int(np.count_nonzero(smallest)) - rows, _LONGEST_LEAD)
            return Outcome(tuple(outputs), smallest, states)

        # The kernel loads a row in the first stretch of instructions, and stores it in the last.
        buffer, columns = tuple(cells[:, part] for part in range(parts)), tuple(part.T for part in handed)
        least, result = np.empty(1), np.empty((parts, 1, stage.output_cells))
        for row in range(rows):
            one_row, done, smallest[row] = slice(row, row + 1), 0, 1
            start = stage.code_sizes, codes[one_row], values[:, one_row].copy()
            for stop, instruction in (*code.breaks, (len(code.instructions), None)):
                end = (
                    stage.output_runs[: 0 if instruction else None],
                    result,
                    least,
                    None if instruction else way(one_row),
                )
                kernels.run_rows(*buffers, code.instructions[done:stop], code.pool, *start, *end, None)
                start, done = (stage.code_sizes[:0], start[1], start[2][:, :, :0]), stop
                if instruction:
                    written = run_whole(arithmetic, instruction, buffer, columns)
                    if instruction.checked and arithmetic.ordinary:
                        np.minimum(least, arithmetic.smallest(written), out=least)
                smallest[row] = min(smallest[row], least[0])
            outputs[:, row] = result[:, 0]
        return Outcome(tuple(outputs), smallest, states)
