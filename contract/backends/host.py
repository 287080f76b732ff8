"""Runs a program on the CPU, in float64: chunks of rows on threads, redone where they lose range."""

import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from contract.backends.arithmetic import Wide
from contract.backends.evaluation import Arguments, Evaluation, Machine, draws_of, fast_arithmetic
from contract.backends.numpy_machine import NumpyMachine
from contract.backends.workload import shared_machine, split_rows
from contract.engine import Engine
from contract.program import Form
from contract.progress import Progress

_WIDE_COST = 8
_IDLE_BYTES = 1 << 26
"""A thread keeps up to this much of its buffers for the next call."""


class _Call:
    def __init__(self, engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray]) -> None:
        self.engine, self.form, self.arguments, self.results = engine, form, arguments, results
        self.rows = len(arguments.codes)
        engine.check_memory(form, np.float64, 1)
        self.split = split_rows(engine, form, self.rows, draws_of(engine.network, arguments))
        arithmetic = fast_arithmetic(engine.network.semiring, np, np.float64)
        self.fast = Evaluation(engine.program(form), arithmetic, arguments)
        self.shared_machine = shared_machine(engine, form, self.rows)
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
            split = split_rows(
                self.engine, self.form, len(arguments.codes), draws_of(self.engine.network, arguments), _WIDE_COST
            )
            machine = split.machine()
        return self.wide.rows(machine, arguments, self.results[0].dtype)[0]


def run_on_host(engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray]) -> None:
    """Fills `results`, which have the shapes of `result_types`."""
    _Call(engine, form, arguments, results).run()
