"""The host as a site: on NumPy or Numba, with chunks of rows on threads and results written in place."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from math import prod
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Arithmetic
from contract.algebra.semirings import Semiring
from contract.background import NotCompiled, may_skip_compiling, skipping_compilation
from contract.interrupts import uninterrupted
from contract.limits import usable_cores
from contract.machines.base import Machine, aligned_empty
from contract.machines.numpy import NumpyMachine, numpy_bytes, numpy_seconds
from contract.program import Form
from contract.progress import Progress
from contract.runtime.driver import Results, Run, drive
from contract.runtime.engine import Engine
from contract.runtime.evaluation import Arguments, Evaluation, result_types
from contract.runtime.rounding import rounding_share

_LOOP_HOST = "contract.runtime.loop_host:LoopHost"
_named = cache(resolve_name)


class Split(NamedTuple):
    machine: Callable[[], Machine]
    chunk: int
    threads: int


class Host:
    evaluation = Evaluation
    numpy_seconds = 0.0
    """A forecast, never a reading, of what this process would have spent on NumPy."""
    waits = os.environ.get("TENSORVE_COMPILE") == "wait"

    def __init__(
        self, engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray], on_numpy: bool
    ) -> None:
        self.on_numpy = on_numpy
        """Whether to use NumPy wherever that fits, because a kernel is still being compiled."""
        self.engine, self.form, self.results, self.rows = engine, form, list(results), arguments.count
        network, self.program, self.draws = engine.network, engine.program(form), arguments.draws(engine.network)
        self.steps, self.footprint = arguments.steps(network), engine.footprint(form).for_draws(self.draws)
        self.ladder: Sequence[Arithmetic] = network.semiring.ladder(np, np.float64, network.mixed)
        whole = self.footprint.for_steps(self.steps) if network.parts else self.footprint
        self.exact_rows = engine.memory_limit // (thresholds.EXACT_BYTES * whole.one_row())
        work = self.program.shared.work + self.program.work(self.steps)
        if not self.exact_rows or work > thresholds.EXACT_WORK or (network.tree.sliced and not network.open):
            self.ladder = [arithmetic for arithmetic in self.ladder if arithmetic.compiles]
        # The kernels drop a NaN from a maximum and make NaN of +inf. In an open network both must reach the output.
        self.needs_numpy = (
            network.open
            and network.semiring.logarithmic
            and not all(array.max() < np.inf for array in (arguments.shared, arguments.rows) if array.size)
        )
        self.split = self._split(self.rows, 1)
        if self._suits_float32():
            self.ladder = [self.ladder[0].in_float32, *self.ladder]
            self.split = self._split(self.rows, 1)
        self.machine = self.split.machine()
        """That of the calling thread."""
        self.failure: BaseException | None = None

    def _suits_float32(self) -> bool:
        """Lanes of float32 take twice the rows in the same time. Rows that underflow in them are redone."""
        network, form = self.engine.network, self.form
        if self.results[0].dtype != np.float32 or self.split.machine is NumpyMachine or not form.is_value:
            return False
        if network.traced or network.tree.sliced or network.semiring is not Semiring.LOG or form.remainders:
            return False
        if self.rows <= simd_lanes() * self.split.threads or max(network.tree.sizes, default=0) >= 1 << 24:
            return False
        return rounding_share(self.program) <= 2

    def seconds_on_numpy(self, rows: int) -> float:
        program = self.program
        stages = program.loop.repeated if program.loop else program.stages
        return numpy_seconds(program.shared, 1) + self.steps * sum(numpy_seconds(s, rows, self.draws) for s in stages)

    def _split(self, rows: int, cost: float) -> Split:
        program, footprint = self.program, self.footprint
        if self.needs_numpy:
            return Split(NumpyMachine, 1, 1)
        if Host.numpy_seconds < thresholds.NUMBA_START_SECONDS:
            Host.numpy_seconds += cost * self.seconds_on_numpy(rows)
        if self.on_numpy or Host.numpy_seconds < thresholds.NUMBA_START_SECONDS:
            (shared_tape, shared), (tape, row) = numpy_bytes(program.shared), numpy_bytes(program.rows, self.draws)
            room = footprint.spare(self.engine.memory_limit) - shared_tape - tape
            row += footprint.step + footprint.ports + self.steps * footprint.turn
            if max(row, shared + footprint.shared) <= room:
                # NumPy's calls are short, so more threads would wait for each other at the interpreter's lock.
                return Split(NumpyMachine, max(1, min(room, 16 * thresholds.CHUNK_BYTES) // row), 1)
        lanes, tiles, threads = tiling(self.engine, self.form, rows, self.draws, self.steps)
        tiles += tiles % 2 * (self.ladder[0].single and lanes > 1)
        return Split(partial(_kernels, self.engine, lanes), lanes * tiles, threads)

    def machine_for(self, arithmetic: Arithmetic, rows: int, beside: Machine | None) -> Machine:
        if not arithmetic.compiles:
            return NumpyMachine()
        if arithmetic is not self.ladder[0] and not arithmetic.doubting:
            self.engine.check_memory(self.form, np.float64, 2)
            # Any thread may ask for this. Wide arithmetic is dear in NumPy, so that choice is made again.
            again = beside is None or isinstance(beside, NumpyMachine)
            return self._split(rows, thresholds.WIDE_COST).machine() if again else beside  # type: ignore[return-value]
        if beside or self.rows < thresholds.FEWEST_ROWS_FOR_LANES:
            return beside or self.machine
        stage, room = self.program.shared, self.footprint.spare(self.engine.memory_limit) // 2
        once = stage.input_cells == len(self.program.constants)
        quick = numpy_seconds(stage, 1) < (thresholds.SHARED_ONCE_SECONDS if once else thresholds.SHARED_EACH_SECONDS)
        return NumpyMachine() if quick and sum(numpy_bytes(stage)) < room else self.machine

    def replace(self, lost: np.ndarray, results: Results, arguments: Arguments, run: Run, by: Arithmetic) -> Results:
        if by.compiles and lost.all():
            return run(arguments)
        results, rows = [result.copy() for result in results], np.flatnonzero(np.broadcast_to(lost, arguments.count))
        size = len(rows) if by.compiles else min(self.exact_rows, thresholds.LANES)
        for start in range(0, len(rows), size):
            own = rows[start : start + size]
            for result, redone in zip(results, run(arguments.select(own)), strict=True):
                # What is to be summed over the rows may have been summed already.
                result[own[len(redone) :]], result[own[: len(redone)]] = 0, redone
        return results

    def blas_threads(self) -> int | None:
        """The most, if that must be set. Only a large matrix product is given threads of its own."""
        is_large = self.footprint.step > thresholds.BLAS_OPERATIONS // 8
        return self.engine.threads if is_large and self.engine.threads < usable_cores() else None

    def chunks(self, arguments: Arguments) -> Sequence[Any]:
        return range(0, self.rows, self.split.chunk)

    def chunk_of(self, arguments: Arguments, start: Any) -> Arguments:
        return arguments.select(slice(start, start + self.split.chunk)) if self.rows > self.split.chunk else arguments

    def store(self, result: np.ndarray, start: Any, values: np.ndarray) -> None:
        result[start : start + self.split.chunk] = values

    def over_chunks(self, arguments: Arguments, run: Callable[[Machine, Arguments], Results]) -> Results:
        chunks, threads = self.chunks(arguments), self.split.threads
        totals = [dict.fromkeys(self.form.summed, 0.0) for _ in range(threads)]
        progress = Progress("Rows", self.rows) if len(chunks) > 1 else None

        def work(thread: int) -> None:
            machine = self.split.machine() if thread else self.machine
            with np.errstate(all="ignore"):
                for chunk in chunks[thread::threads]:
                    if self.failure:
                        return
                    own = self.chunk_of(arguments, chunk)
                    for i, values in enumerate(run(machine, own)):
                        if i in totals[thread]:
                            totals[thread][i] = totals[thread][i] + (
                                values.sum(axis=0) if len(values) > 1 else values[0]
                            )
                        else:
                            self.store(self.results[i], chunk, values)
                    if progress:
                        progress.advance(own.count)
            if (
                0
                < getattr(machine, "nbytes", 0)
                <= min(thresholds.IDLE_BYTES, self.engine.memory_limit // 8 // threads)
            ):
                self.engine.idle_machines.append(machine)

        if progress:
            with progress:
                self.on_threads(work, threads)
        else:
            work(0)
        for i in self.form.summed:
            self.results[i][...] = sum(own[i] for own in totals)
        return self.results

    def on_threads(self, work: Callable[[int], None], threads: int) -> None:
        """`work(0)` runs on the calling thread. The first failure stops the others, and is raised once they have."""

        def guarded(thread: int) -> None:
            try:
                with skipping_compilation(skips):
                    work(thread)
            except BaseException as error:
                self.failure = error

        skips = may_skip_compiling()
        others = [threading.Thread(target=guarded, args=(i,)) for i in range(1, threads)]
        try:
            for thread in others:
                thread.start()
            work(0)
            for thread in others:
                thread.join()
        except BaseException as error:
            # The others write to memory that the caller may free, so they must stop before it returns.
            self.failure = error
            for thread in filter(threading.Thread.is_alive, others):
                thread.join()
        if self.failure:
            raise self.failure


def load_kernels(*, wait: bool = True) -> None:
    """From now on this process computes as one does that has run for a while, on the compiled kernels. With `wait`, a
    call also waits for any that are not on disk."""
    Host.waits = Host.waits or wait
    Host.numpy_seconds = max(Host.numpy_seconds, thresholds.NUMBA_START_SECONDS)


def _kernels(engine: Engine, lanes: int) -> Machine:
    with suppress(IndexError):
        if (idle := engine.idle_machines.pop()).lanes == lanes:
            return idle
    return _numba_machine()(lanes)


@cache
def _numba_machine() -> Any:
    with uninterrupted():
        from contract.machines.numba.machine import NumbaMachine
    return NumbaMachine


@cache
def simd_lanes() -> int:
    """The rows of a full tile on this processor."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    present = *extensions.get("baseline", ()), *extensions.get("found", ())
    has_avx512 = any(name.startswith(("AVX512", "X86_V4")) for name in present)
    return thresholds.LANES_WITH_AVX512 if has_avx512 else thresholds.LANES


def tiling(engine: Engine, form: Form, rows: int, draws: int = 0, steps: int = 1) -> tuple[int, int, int]:
    """For Numba: the rows of a tile, the tiles of a chunk, and the threads."""
    program, footprint = engine.program(form), engine.footprint(form).for_draws(draws)
    row_work, spare = program.work(steps, draws), footprint.spare(engine.memory_limit)
    lane = footprint.buffer + (engine.least_for_steps(form, steps, draws) if program.loop else footprint).ports
    footprint = footprint.for_steps(steps)
    lanes = simd_lanes() if rows >= thresholds.FEWEST_ROWS_FOR_LANES and simd_lanes() * lane <= spare else 1
    tile, tiles = lanes * lane + (footprint.step if lanes == 1 else 0), -(-rows // lanes)
    work = tiles * max(lanes, 8) * (row_work + footprint.ports)
    threads = max(1, min(engine.threads, tiles, spare // tile, work // thresholds.WORK_PER_THREAD))
    room = min(thresholds.LOOP_CHUNK_BYTES if program.loop else thresholds.CHUNK_BYTES, spare // threads - tile)
    most = min(room // max(1, lanes * footprint.ports), thresholds.CHUNK_WORK // max(1, row_work))
    turns = -(-tiles // (threads * max(1, most)))
    return lanes, max(1, -(-tiles // (threads * max(1, turns)))), threads


def blas_threads(most: int | None) -> AbstractContextManager[Any]:
    return nullcontext() if most is None else _thread_pools().limit(limits=int(most), user_api="blas")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def run_on_host(engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray]) -> Results:
    """Fills `results`, which have the shapes of `result_types`."""
    engine.check_memory(form, np.float64, 1)
    kind = _named(_LOOP_HOST) if engine.network.parts else Host

    def run(host: Host) -> Results:
        with blas_threads(host.blas_threads()):
            return drive(host, arguments, results[0].dtype)

    with np.errstate(all="ignore"):
        host = kind(engine, form, arguments, results, False)
        try:
            with skipping_compilation(not Host.waits):
                return run(host)
        except NotCompiled as missing:
            engine.seconds_without_kernels += host.seconds_on_numpy(host.rows)
            on_numpy = engine.seconds_without_kernels < thresholds.COMPILING_SECONDS and missing.is_on_its_way()
        return run(kind(engine, form, arguments, results, on_numpy))


def evaluate_on_host(engine: Engine, arguments: Arguments, dtype: Any, form: Form = Form()) -> Results:  # noqa: B008
    """A large result is aligned, so that JAX can take it without a copy."""
    kinds = result_types(engine.network, form, arguments, dtype)
    results = [np.empty(s, t) if prod(s) < 4096 else aligned_empty(prod(s), t).reshape(s) for s, t in kinds]
    return run_on_host(engine, form, arguments, results)
