"""The value of a sliced network, added up over its slices. The same code serves NumPy and JAX."""

from collections.abc import Callable
from functools import partial

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Array, Number, halve
from contract.errors import TooLargeError
from contract.program import Form, Port
from contract.runtime.backend import Backend
from contract.runtime.engine import Engine
from contract.runtime.evaluation import Arguments


class Slices:
    """The slices of a network, in `turns` groups of `group`. Those of a group run together, as rows.

    The labels of the earliest phase vary fastest from one slice to the next.
    """

    def __init__(self, engine: Engine, backend: Backend, arguments: Arguments) -> None:
        tree, xp = engine.network.tree, backend.xp
        if tree.slices >= 2**31:
            raise TooLargeError(f"This contraction would take {tree.slices:,} slices. Raise memory_limit.")
        self.engine, self.backend, self.count = engine, backend, arguments.count
        # Under `jax.export` the number of rows may be symbolic.
        is_light = tree.operations < thresholds.LIGHT_SLICE * tree.slices and engine.footprint(Form()).ports < 1 << 16
        rows = thresholds.LIGHT_SLICES_AS_ROWS if is_light and xp is np else thresholds.SLICES_AS_ROWS * backend.devices
        wanted = rows // max(1, self.count) if isinstance(self.count, int) else 1
        self.group = max(n for n in range(1, max(1, wanted) + 1) if tree.slices % n == 0)
        self.turns = tree.slices // self.group
        self._sizes = np.array([tree.sizes[label] for label in tree.sliced], np.int32)
        order = np.argsort([tree.ranks[label] for label in tree.sliced], kind="stable")
        self._strides = (np.cumprod(self._sizes[order]) // self._sizes[order])[np.argsort(order)].astype(np.int32)
        codes, rows = (xp.tile(array, (self.group, 1)) for array in (arguments.codes.astype(np.int32), arguments.rows))
        self._arguments = Arguments.for_value(codes, arguments.shared, rows)
        self._directions = tuple(
            xp.tile(own, (self.group, 1)) if own.ndim == 2 else own for own in arguments.directions
        )

    def with_slice(self, codes: Array, number: Array) -> Array:
        """`codes`, and the columns that select the slice `number` of each row."""
        selectors = number[:, None] // self._strides % self._sizes
        return self.backend.xp.concatenate([codes.astype(np.int32), selectors], axis=1)

    def arguments(self, turn: Array) -> Arguments:
        within = self.backend.xp.broadcast_to(np.arange(self.group, dtype=np.int32)[:, None], (self.group, self.count))
        return self._arguments._replace(
            codes=self.with_slice(self._arguments.codes, turn * self.group + within.ravel())
        )

    def values(self, turn: Array) -> Number:
        """With the leading axes (group, rows)."""
        value = self.backend.evaluate(self.engine, self.arguments(turn), self.backend.dtype)
        return tuple(array.reshape(self.group, self.count, *array.shape[1:]) for array in value)

    def shares(self, turn: Array, whole: Array, part: Array) -> Array:
        """Of the whole network's total, for each slice of a turn."""
        xp, (wholes, parts, _) = self.backend.xp, self.values(turn)
        with np.errstate(all="ignore"):
            return xp.exp(xp.where(parts > -np.inf, log_ratio(wholes, whole) + parts - part, -np.inf))

    def mean(self, form: Form) -> Array:
        """Of a derivative by row, over the slices in proportion to their totals."""
        backend, (whole, part, _) = self.backend, self.total()

        def step(turn: Array, so_far: Number) -> Number:
            arguments = self.arguments(turn)._replace(directions=self._directions)
            own = backend.evaluate(self.engine, arguments, backend.dtype, form)[0].reshape(self.group, self.count)
            return (so_far[0] + (self.shares(turn, whole, part) * own).sum(axis=0),)

        return backend.loop(self.turns, step, (backend.xp.zeros(self.count, backend.dtype),))[0]

    def total(self) -> Number:
        """The value of the whole network."""
        backend, network, xp = self.backend, self.engine.network, self.backend.xp
        semiring, add = network.semiring, partial(network.semiring.add, backend)

        def added(whole: Array, part: Array, last: Array) -> Number:
            return (whole[0], part[0], add(last)) if network.open else add_slices(backend, add, whole, part, last)

        def total(turn: Array, runs: list[int]) -> Number:
            """Over nested runs of turns, since one long run would let its rounding add up."""
            if runs:

                def step(i: Array, so_far: Number) -> Number:
                    return added(*map(xp.stack, zip(so_far, total(turn * runs[0] + i, runs[1:]), strict=True)))

                return backend.loop(runs[0], step, nothing)
            whole, part, last = self.values(turn)
            if not network.open:
                last = xp.where((part > -np.inf)[..., None], semiring.unpack_logs(xp, last) + part[..., None], -np.inf)
            return added(whole, part, last)

        starts = ((3,), 0), ((), 0 if network.open else -np.inf), ((network.cells[Port.TARGETS],), semiring.zero)
        nothing = tuple(xp.full((self.count, *shape), start, backend.dtype) for shape, start in starts)
        with np.errstate(all="ignore"):
            whole, part, last = total(0, _runs(self.turns))
            if network.open:
                return whole, part, last
            part = self.resolved(whole, part)
            nonzero = (part > -np.inf)[:, None]
            # Where the total is unresolved, this makes the derivatives NaN too.
            logs = (last - xp.where(nonzero, part[:, None], 0)) * xp.where(self._too_deep(whole), np.nan, 1)[:, None]
            return whole, part, xp.where(nonzero, semiring.pack_logs(xp, logs, backend.dtype), np.nan)

    def _too_deep(self, whole: Array) -> Array:
        return whole[:, 1] + whole[:, 2] < -self.engine.network.semiring.depth(self.backend.dtype)

    def resolved(self, whole: Array, part: Array) -> Array:
        """`part`, or NaN where even the largest slice was forced through a huge logarithm."""
        return part * self.backend.xp.where(self._too_deep(whole) & (part > -np.inf), np.nan, 1)


def _runs(turns: int) -> list[int]:
    """Short factors of `turns`, where it has such."""
    if turns == 1:
        return []
    run = max((n for n in range(2, thresholds.LONGEST_CHAIN + 1) if turns % n == 0), default=turns)
    return [run, *_runs(turns // run)]


def log_ratio(whole: Array, other: Array) -> Array:
    """The difference of two wholes, taken piece by piece so that what they share cancels exactly."""
    difference = whole - other
    return difference[..., 0] + difference[..., 1] + difference[..., 2]


def add_slices(backend: Backend, add: Callable[[Array], Array], whole: Array, part: Array, logs: Array) -> Number:
    """Over the first axis. `part` and the unnormalised `logs` are both relative to `whole`."""
    xp, nonzero, whole = backend.xp, part > -np.inf, backend.constant(whole)

    def larger(a: Number, b: Number) -> Number:
        first = a[1] & (~b[1] | (log_ratio(a[0], b[0]) >= 0))
        return xp.where(first[..., None], a[0], b[0]), a[1] | b[1]

    top, _ = halve(xp, larger, (whole, nonzero))
    shift = xp.where(nonzero, log_ratio(whole, top), -np.inf)
    # The whole number takes up the growth of the sum, so that the rest stays small and keeps its digits.
    growth = xp.round(add(backend.constant(xp.where(nonzero, part + shift, -np.inf))))
    growth = xp.where(growth == -np.inf, 0, growth)
    top, shift = top + growth[..., None] * np.array([0, 0, 1], top.dtype), shift - growth
    total = add(xp.where(nonzero, part + shift, -np.inf))
    return top, xp.where(xp.isnan(part).any(axis=0), np.nan, total), add(logs + shift[..., None])
