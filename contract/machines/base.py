"""What every machine takes and gives."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from contract.algebra.arithmetic import Arithmetic, Array, Number
from contract.program.loop import Leg, Loop
from contract.program.stage import Stage


class Outcome(NamedTuple):
    outputs: Number
    """(rows, cells). They may lie in memory that the machine's next run overwrites."""
    smallest: Array
    """In ordinary arithmetic, each row's smallest positive value, unless the machine was told not to check."""
    states: Array = None
    """If the stage has a trace; shaped as the noise is."""


class Trip(NamedTuple):
    """The rows of one run through a loop. Arrays have the axes (rows, steps, ...) unless it says otherwise."""

    legs: list[Leg]
    ends: Array
    """(any, rows), as in `Leg`."""
    ragged: bool
    """Whether any row may stop early."""
    codes: Array
    registers: Number
    """(rows, cells)"""
    inputs: Number
    noise: Array
    known: Array
    """(rows, draws, axes): the states of the carry after the last step, if the way back has begun already."""


class Arrival(NamedTuple):
    """As `Outcome`, with the registers and the known states as the last leg has left them."""

    registers: Number
    channels: list[Number]
    smallest: Array
    states: Array
    known: Array


class Machine(ABC):
    @abstractmethod
    def run(
        self, arithmetic: Arithmetic, stage: Stage, codes: Array, inputs: Number, shared: Outcome, noise: Array = None
    ) -> Outcome:
        """`inputs` have shape (rows, cells) and `noise` (rows, draws, labels). `shared` is the shared stage's.

        A label that the trace does not choose has the whole part of its noise as its state.
        """

    @abstractmethod
    def walk(self, arithmetic: Arithmetic, loop: Loop, trip: Trip, shared: Outcome) -> Arrival: ...

    def from_mild(self, arithmetic: Arithmetic, logs: Array) -> Number:
        """The numbers with these logarithms, which are near zero or so low that they give zero."""
        return arithmetic.from_log(logs)


def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    """On a multiple of 64 bytes: a SIMD load then stays in one cache line, and JAX takes the array without a copy."""
    itemsize = np.dtype(dtype).itemsize
    memory = np.empty(size + 64 // itemsize, dtype)
    start = -memory.ctypes.data % 64 // itemsize
    return memory[start : start + size]
