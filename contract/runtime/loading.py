"""From the arguments of a call to the numbers that a stage starts with."""

from itertools import groupby
from math import log
from typing import Any, NamedTuple

import numpy as np

from contract.algebra.arithmetic import Arithmetic, Array, FirstAxis, Number
from contract.algebra.semirings import DEEPEST
from contract.machines.base import Machine
from contract.program import Network, Port, Program

_DEEPEST_IN_FLOAT32 = 2.0**22
_FLUSHED = -750
"""The exponential of this is zero, so centring would not bring it within range."""
_SMALL_TOP = 1024
"""Taking away no more than this rounds a logarithm by 1e-13 at most."""
_LARGEST_SHIFT = 2.0**30
"""Of an open network in ordinary arithmetic, whose outputs must not lose digits to each other's operands."""


class Centring(NamedTuple):
    """What has been taken out of the logarithms, by row."""

    shift: Array = 0.0
    """From the logarithm of the total. It is NaN if an argument is not valid."""
    size: Array = None
    """What `shift` would be if none of it cancelled, or None if nothing was centred."""
    lost: Array = np.zeros(1, bool)

    def plus(self, other: "Centring") -> "Centring":
        size = self.size if other.size is None else other.size if self.size is None else self.size + other.size
        return Centring(self.shift + other.shift, size, self.lost | other.lost)

    def by_row(self, rows: int, steps: int) -> "Centring":
        """From that of each step of each row."""
        lost = self.lost.reshape(rows, steps).any(axis=1) if self.lost.shape == (rows * steps,) else self.lost
        if self.size is None:
            return Centring(lost=lost)
        return Centring(*(own.reshape(rows, steps).sum(axis=1) for own in self[:2]), lost=lost)  # type: ignore[misc]

    def too_deep(self, evaluation: Any, own: Array, dtype: Any) -> Array:
        """The rows whose total, of which `own` is left after centring, was forced through a huge logarithm.

        Slices are judged by their sum instead, in which such a one seldom matters.
        """
        network, working = evaluation.network, evaluation.arithmetic.dtype
        if network.open or network.tree.sliced:
            return np.zeros(1, bool)
        depth = network.semiring.depth(dtype) if working == np.float64 else _DEEPEST_IN_FLOAT32
        cancelled = (self.size > 2.0 ** np.finfo(working).nmant) & (self.size / 1024 > abs(self.shift))
        return (own < -depth) | cancelled


def load_operands(
    program: Program,
    arithmetic: Arithmetic,
    machine: Machine,
    port: Port,
    values: Array,
    codes: Array,
    uses: Array,
    *,
    checks: bool,
) -> tuple[Number, Centring]:
    """`values` has shape (rows, cells), and `uses` says how often each block counts, for all rows or for each.

    With `checks`, a row is lost if its numbers are out of range.
    """
    network, xp = program.network, arithmetic.xp
    if not network.semiring.logarithmic:
        return arithmetic.from_real(values.astype(arithmetic.dtype)), Centring()
    if values.dtype != arithmetic.dtype and (runs := network.normalised_runs[port]):
        values = _renormalised(xp, values.astype(arithmetic.dtype), runs)
    if not arithmetic.compiles or (xp is np and _is_mild(values, network.mild, -np.inf)):
        return machine.from_mild(arithmetic, values), Centring()
    if xp is np and checks and network.parts and _is_mild(values, network.mild, _FLUSHED):
        return machine.from_mild(arithmetic, values), Centring(lost=np.ones(1, bool))
    logs = values.astype(arithmetic.dtype, copy=False)
    if network.open and not checks:
        return arithmetic.from_log(logs), Centring(lost=_may_cancel(logs)) if xp is np else Centring()

    by_codes = Port.STEPS if network.parts else Port.ROWS
    if port is by_codes and (cells := network.coded_cells).max() >= 0 and (xp is not np or _has_mask(logs)):
        # A block is centred on the entries that its code leaves, so that a mask which the code selects drops out.
        logs = logs + xp.where(program.rows.allowed(codes).T[:, cells] | (cells < 0), 0, -np.inf)
    tops, each = _tops(xp, network, port, logs)
    valid, uses = (tops < np.inf).all(axis=1), uses.astype(tops.dtype)
    if xp is not np or not valid.all():
        # A row that holds NaN or +inf becomes all -inf, so that it adds nothing to a sum over rows.
        logs, each = xp.where(valid[:, None], logs, -np.inf), xp.where(valid[:, None], each, 0)
    centring = Centring(xp.where(valid, (tops * uses).sum(axis=1), np.nan), (abs(tops) * uses).sum(axis=1))
    if not arithmetic.ordinary and (xp is not np or abs(tops).max(initial=0, where=valid[:, None]) > _SMALL_TOP):
        return arithmetic.from_log(logs, -each), centring
    logs = logs - each
    if checks:
        lost = ((logs < log(arithmetic.floor)) & (logs > -np.inf)).any(axis=1)
        centring = centring._replace(lost=lost | ~(centring.size < _LARGEST_SHIFT) if network.open else lost)
    return arithmetic.from_log(logs), centring


def _is_mild(logs: np.ndarray, bound: float, mask: float) -> bool:
    """Whether each is within `bound` of zero, or else no more than `mask`."""
    if not logs.max() < bound:
        return False
    return logs.min() > -bound or np.count_nonzero(logs <= -bound) == np.count_nonzero(logs <= mask)


def _has_mask(logs: np.ndarray) -> bool:
    return bool(logs.min(initial=0, where=logs > -np.inf) < -_DEEPEST_IN_FLOAT32)


def _may_cancel(logs: np.ndarray) -> np.ndarray:
    huge = np.isfinite(logs) & (abs(logs) > DEEPEST)
    return (huge & (logs > 0)).any(axis=1) & (huge & (logs < 0)).any(axis=1)


def _renormalised(xp: Any, logs: Array, runs: list[tuple[slice, int]]) -> Array:
    """What was normalised in float32 misses one by 1e-7, which each use of it adds to the total's logarithm."""
    pieces, done = [], 0
    for cells, length in runs:
        run = logs[:, cells]
        table = run.reshape(run.shape[0], run.shape[1] // length, length)
        table = table - xp.log(xp.exp(table).sum(axis=2, keepdims=True))
        pieces += [logs[:, done : cells.start], table.reshape(run.shape)]
        done = cells.stop
    return xp.concatenate([*pieces, logs[:, done:]], axis=1)


def _tops(xp: Any, network: Network, port: Port, logs: Array) -> tuple[Array, Array]:
    """The largest logarithm of each block, rounded: by block, and again for each of its cells."""
    rows, tops, each, start = logs.shape[0], [], [], 0
    for size, run in groupby(network.sizes(port)):
        count = len(list(run))
        blocks = logs[:, start : start + count * size].reshape(rows, count, size)
        if xp is np and size > 4:
            top = np.maximum.reduceat(blocks.reshape(rows, -1), np.arange(0, count * size, size), axis=1)
        else:
            top = FirstAxis(xp).reduce("maximum", xp.moveaxis(blocks, 2, 0))
        tops.append(xp.where(top == -np.inf, 0, xp.round(top)))
        each.append(xp.broadcast_to(tops[-1][:, :, None], blocks.shape).reshape(rows, count * size))
        start += count * size
    return (tops[0], each[0]) if len(tops) == 1 else (xp.concatenate(tops, axis=1), xp.concatenate(each, axis=1))
