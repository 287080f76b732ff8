"""Runs a program on the CPU, in float64: picks NumPy or Numba, and spreads chunks of rows over threads."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contract.backends.arithmetic import Wide
from contract.backends.evaluation import Arguments, Evaluation, Machine, draws_of, fast_arithmetic
from contract.backends.numpy_machine import NumpyMachine, numpy_bytes, numpy_seconds
from contract.engine import Engine
from contract.program import Form
from contract.progress import Progress
from contract.resources import cores

LANES = 16
_MIN_ROWS_FOR_LANES = 4
_WIDE_COST = 8
_CHUNK_BYTES = 1 << 22
_IDLE_BYTES = 1 << 26
"""A thread keeps up to this much of its buffers for the next call."""
_WORK_PER_THREAD = 1 << 22


class _Split(NamedTuple):
    machine: Callable[[], Machine]
    chunk: int
    threads: int


def _numba_start() -> float:
    """The seconds that it would still take to import Numba and load its cached kernels."""
    return 0.0 if "contract.backends.numba_machine" in sys.modules else 0.3


def _split(engine: Engine, form: Form, rows: int, draws: int, cost: float = 1) -> _Split:
    program, footprint = engine.program(form), engine.footprint(form).for_draws(draws)
    spare = footprint.spare(engine.memory_limit)
    if (allowance := _numba_start()) > 0:
        seconds = cost * (numpy_seconds(program.shared, 1) + numpy_seconds(program.rows, rows, draws))
        if engine.numpy_seconds + seconds < allowance:
            (shared_tape, shared), (tape, row) = numpy_bytes(program.shared), numpy_bytes(program.rows, draws)
            room, row = spare - shared_tape - tape, row + footprint.step + footprint.ports
            if max(row, shared + footprint.shared) <= room:
                engine.numpy_seconds += seconds
                return _Split(NumpyMachine, max(1, min(room, 4 * _CHUNK_BYTES) // row), 1)

    from contract.backends.numba_machine import NumbaMachine

    lanes, tiles, threads = _tiling(engine, form, rows, draws)

    def machine() -> Machine:
        with suppress(IndexError):
            if (idle := engine.idle_machines.pop()).lanes == lanes:
                return idle
        return NumbaMachine(lanes)

    return _Split(machine, lanes * tiles, threads)


def _shared_machine(engine: Engine, form: Form) -> Machine | None:
    """A small shared stage beside a batch goes to NumPy, which spares compiling or loading a second kernel."""
    program = engine.program(form)
    stage, room = program.shared, engine.footprint(form).spare(engine.memory_limit) // 2
    once = stage.input_cells == len(program.constants)
    small = numpy_seconds(stage, 1) < (0.05 if once else 2e-4) and sum(numpy_bytes(stage)) < room
    return NumpyMachine() if small else None


def _tiling(engine: Engine, form: Form, rows: int, draws: int = 0) -> tuple[int, int, int]:
    """The rows of a tile, the tiles of a chunk, and the threads."""
    stage, footprint = engine.program(form).rows, engine.footprint(form).for_draws(draws)
    row_work = stage.work + 16 * draws * stage.draw_work
    spare = footprint.spare(engine.memory_limit)
    lanes = LANES if rows >= _MIN_ROWS_FOR_LANES and LANES * (footprint.buffer + footprint.ports) <= spare else 1
    tile = lanes * (footprint.buffer + footprint.ports) + (footprint.step if lanes == 1 else 0)
    tiles = -(-rows // lanes)
    work = tiles * max(lanes, 8) * (row_work + footprint.ports)
    threads = max(1, min(cores() if tiles > 1 else 1, tiles, spare // tile, work // _WORK_PER_THREAD))
    room = min(_CHUNK_BYTES, spare // threads - tile)
    # Short chunks let a long run be interrupted and report its progress.
    most = min(room // max(1, lanes * footprint.ports), (1 << 27) // max(1, row_work))
    turns = -(-tiles // (threads * max(1, most)))
    return lanes, max(1, -(-tiles // (threads * max(1, turns)))), threads


def expect_draws(engine: Engine, draws: int) -> None:
    """Announces work that will come in many calls, so that the first of them already takes the right machine."""
    engine.numpy_seconds += numpy_seconds(engine.program(Form()).rows, 1, draws)


def host_bytes(engine: Engine, rows: int) -> int:
    """The working memory of the value of so many rows, where no range is lost."""
    footprint, (lanes, tiles, threads) = engine.footprint(Form()), _tiling(engine, Form(), rows)
    each = lanes * (footprint.buffer + tiles * footprint.ports) + (footprint.step if lanes == 1 else 0)
    return footprint.description + max(footprint.shared, footprint.handed + threads * each)


class _Call:
    def __init__(self, engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray]) -> None:
        self.engine, self.form, self.arguments, self.results = engine, form, arguments, results
        self.rows = len(arguments.codes)
        engine.check_memory(form, np.float64, 1)
        self.split = _split(engine, form, self.rows, draws_of(engine.network, arguments))
        arithmetic = fast_arithmetic(engine.network.semiring, np, np.float64)
        self.fast = Evaluation(engine.program(form), arithmetic, arguments)
        self.shared_machine = _shared_machine(engine, form) if self.rows >= _MIN_ROWS_FOR_LANES else None
        self.failure: BaseException | None = None
        self.progress = Progress("Rows", self.rows, enabled=self.rows > self.split.chunk)
        self.totals = [
            {i: np.zeros(results[i].shape) for i, port in enumerate(form.hole) if not form.by_row(port)}
            for _ in range(self.split.threads)
        ]

    @cached_property
    def wide(self) -> Evaluation:
        self.engine.check_memory(self.form, np.float64, 2)
        return Evaluation(self.fast.program, Wide(np, np.float64), self.arguments)

    def run(self) -> None:
        others = [threading.Thread(target=self.work, args=(i,)) for i in range(1, self.split.threads)]
        with self.progress:
            try:
                for thread in others:
                    thread.start()
                self.work(0)
                for thread in others:
                    thread.join()
            except BaseException as error:
                # The others write to memory that the caller may free, so they must stop before it returns.
                self.failure = error
                for thread in filter(threading.Thread.is_alive, others):
                    thread.join()
        if self.failure:
            raise self.failure
        for i in self.totals[0]:
            self.results[i][...] = sum(totals[i] for totals in self.totals)

    def work(self, thread: int) -> None:
        machine, (_, chunk, threads), totals = self.split.machine(), self.split, self.totals[thread]
        try:
            with np.errstate(all="ignore"):
                for start in range(thread * chunk, self.rows, threads * chunk):
                    if self.failure:
                        return
                    rows = slice(start, start + chunk)
                    for i, values in enumerate(self.chunk(machine, self.arguments.select(rows))):
                        if i in totals:
                            totals[i] += values.sum(axis=0)
                        else:
                            self.results[i][rows] = values
                    self.progress.advance(chunk)
        except BaseException as error:
            self.failure = error
        if 0 < getattr(machine, "nbytes", 0) <= min(_IDLE_BYTES, self.engine.memory_limit // (8 * threads)):
            self.engine.idle_machines.append(machine)

    def chunk(self, machine: Machine, arguments: Arguments) -> list[np.ndarray]:
        dtype = self.results[0].dtype
        if self.fast.shared(self.shared_machine or machine).lost[0]:
            return self.redo(machine, arguments)
        results, lost = self.fast.rows(machine, arguments, dtype)
        if lost.any():
            results = [result.copy() for result in results]
            for result, redone in zip(results, self.redo(machine, arguments.select(lost)), strict=True):
                result[lost] = redone
        return results

    def redo(self, machine: Machine, arguments: Arguments) -> list[np.ndarray]:
        if isinstance(machine, NumpyMachine):
            # Wide arithmetic is dear in NumPy, so the choice of machine is made again.
            split = _split(
                self.engine, self.form, len(arguments.codes), draws_of(self.engine.network, arguments), _WIDE_COST
            )
            machine = split.machine()
        return self.wide.rows(machine, arguments, self.results[0].dtype)[0]


def run_on_host(engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray]) -> None:
    """Fills `results`, which have the shapes of `result_types`."""
    _Call(engine, form, arguments, results).run()
