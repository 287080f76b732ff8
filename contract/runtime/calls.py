"""A call on its way into the engine, as flat ports, and on its way out, as a result."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from contract.algebra.arithmetic import Array
from contract.algebra.semirings import Semiring
from contract.program import Form
from contract.program.network import ARGUMENT_PORTS, Argument, Network, Port
from contract.runtime.backend import NUMPY, Backend, is_traced
from contract.runtime.direct import run_directly
from contract.runtime.engine import Engine
from contract.runtime.evaluation import Arguments
from contract.runtime.slices import Slices


class Call(NamedTuple):
    """The arrays of one call, whose batch axes broadcast. In a loop, codes and arguments by step then have an axis of
    steps, of full length or of length one."""

    codes: Array | None = None
    """(..., columns)"""
    arguments: Sequence[Array] = ()
    lengths: Array | None = None
    """(...): how many of the steps each row takes, if not all."""
    before: Array | None = None
    """(...): how many it has taken in earlier calls, if the network is resumed."""
    random: Any = None
    states: Array = None
    of: Sequence[Array] = ()
    less: Sequence[Array] = ()

    def arrays(self) -> list[Array]:
        lists = (own if isinstance(own, list | tuple) else [own] for own in self)
        return [array for own in lists for array in own if array is not None]

    def mapped(self, function: Callable[[Array], Array]) -> "Call":
        """All but `random`."""
        found = (
            list(map(function, own)) if isinstance(own, list | tuple) else None if own is None else function(own)
            for own in self._replace(random=None)
        )
        return Call(*found)._replace(random=self.random)  # type: ignore[arg-type]


class Extent(NamedTuple):
    batch: tuple[int, ...] = ()
    steps: Any = None
    """For a loop."""
    draws: int = 1


def checked(backend: Backend, network: Network, extent: Extent, call: Call) -> tuple[Call, Array | None]:
    """Nothing can be raised while tracing. So a row with a code or a length out of range is given a total of zero,
    and a mask of the others is returned. The code -2 allows no state."""
    if backend.xp is np:
        return call, None
    codes, lengths, in_range = backend.on_integers(partial(_in_range, network, extent), call.codes, call.lengths)
    return call._replace(codes=codes, lengths=lengths), in_range


def _in_range(network: Network, extent: Extent, xp: Any, codes: Array, lengths: Array) -> list[Array]:
    in_range = None
    if lengths is not None:
        lengths = xp.where((lengths >= 1) & (lengths <= extent.steps), lengths, 0).astype(np.int32)
    if codes is not None:
        sizes = np.array(network.blocks[Port.CODES], np.int32)
        valid = codes < sizes.astype(np.uint32) if codes.dtype.kind == "u" else (codes < sizes) & (codes >= -1)
        codes, in_range = xp.where(valid, codes.astype(np.int32), -2), valid.all(axis=-1)
        if network.parts:
            ignored = False if lengths is None else xp.arange(extent.steps) >= lengths[..., None]
            in_range = (in_range | ignored).all(axis=-1)
    return [codes, lengths, in_range]


def ports_of(backend: Backend, network: Network, extent: Extent, call: Call) -> Arguments:
    xp, batch, rows = backend.xp, extent.batch, prod(extent.batch)
    by_step, spans = (*batch, extent.steps) if network.parts else batch, None
    if call.codes is None:
        codes = xp.zeros((rows, 0), np.int32)
    else:
        codes = _spread(xp, call.codes, (*by_step, call.codes.shape[-1]))
        codes = codes.reshape(rows, prod(codes.shape[len(batch) :]))
    if network.parts:
        given = (call.before, 0), (call.lengths, extent.steps)
        columns = [xp.full(batch, usual, np.int32) if own is None else _spread(xp, own, batch) for own, usual in given]
        spans = xp.stack([column.astype(np.int32) for column in columns], axis=-1).reshape(rows, 2)
    if not network.arguments:
        return Arguments.for_value(codes, xp.zeros(0, backend.dtype), xp.zeros((rows, 0), backend.dtype), spans)
    found = {}
    for port, own in zip(ARGUMENT_PORTS, ((), batch, by_step), strict=True):
        if pairs := [pair for pair in zip(network.arguments, call.arguments, strict=True) if pair[0].port is port]:
            found[port] = _port_array(backend, pairs, own)
    shared = found.pop(Port.SHARED)[0] if Port.SHARED in found else xp.zeros(0, backend.dtype)
    by_row = [
        array.reshape(rows, array.shape[1] * (extent.steps if port is Port.STEPS else 1))
        for port, array in found.items()
    ]
    return Arguments.for_value(codes, shared, backend.join(by_row or [xp.zeros((rows, 0), backend.dtype)]), spans)


def _spread(xp: Any, array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else xp.broadcast_to(array, shape)


def _port_array(backend: Backend, pairs: Sequence[tuple[Argument, Array]], batch: tuple[int, ...]) -> Array:
    """The arrays side by side, (rows, cells)."""
    xp, rows, pieces = backend.xp, prod(batch), []
    for length, group in groupby(pairs, lambda pair: pair[0].normalised and pair[0].kept[-1]):
        whole = ((_spread(xp, _kept(xp, own, array), batch + own.kept), own) for own, array in group)
        piece = backend.join([array.reshape(rows, prod(own.kept)) for array, own in whole])
        if length:
            piece = _log_softmax(backend, piece.reshape(rows * (piece.shape[1] // length), length).T).T.reshape(
                piece.shape
            )
        pieces.append(piece)
    return pieces[0] if len(pieces) == 1 else xp.concatenate(pieces, axis=1)


def _kept(xp: Any, own: Argument, array: Array) -> Array:
    if own.cells is not None:
        array = array.reshape(*array.shape[: array.ndim - len(own.shape)], prod(own.shape))[..., own.cells]
    return array if own.allowed is None else xp.where(own.allowed, array, -np.inf)


def _log_softmax(backend: Backend, logs: Array) -> Array:
    """Over the first axis. It is centred first, so that a large common offset costs no digits."""
    xp = backend.xp
    logs = logs.astype(np.float64 if xp is np else backend.dtype)
    top = backend.constant(logs).max(axis=0)
    valid = xp.isfinite(top)
    logs = xp.where(valid, logs - xp.where(valid, top, 0), 0)
    return xp.where(valid, logs - Semiring.LOG.add(backend, logs), np.nan)


class Value(NamedTuple):
    """As `evaluation.py` describes it, with the batch's axes."""

    log_total: Array
    nonzero: Array
    whole: Array
    part: Array
    last: Array = None
    fine: Array = None
    """`last` again, if its logarithms are to be taken from another array."""


class Result:
    """Each array has the batch's axes first, and `deliver` makes it one of the back end's own.

    Attributes:
        log_total: The logarithm of the total. It is NaN in a row with a code or a length out of range, with an argument
            that is NaN or +inf, or with a total that was forced through a logarithm too huge to be resolved.
        whole, part: The same as a whole number and a rest, so that the difference of two totals keeps its digits.
        nonzero: Whether that is above -inf. In other rows, shares are NaN and states are -1.
    """

    ZERO, ONE = -2, -1
    """Cells that `take` knows beside those of the targets."""

    def __init__(self, semiring: Semiring, backend: Backend, value: Value) -> None:
        self.log_total, self.nonzero, self.whole, self.part, self._last, self._fine = value
        self._semiring, self.backend = semiring, backend
        if backend is not NUMPY and is_traced(self._last) and self._last.dtype.kind == "f":
            # JAX may flatten a result after its trace has ended. Under jit, what is not used costs nothing.
            _ = self.shares, self.log_shares

    @property
    def deliver(self) -> Callable[[Array], Array]:
        return self.backend.deliver

    @cached_property
    def shares(self) -> Array:
        """(..., cells): each cell of each target as a share of the total. In a loop, those of each step follow."""
        return self.backend.elementwise(self._semiring.unpack, self._last)

    @cached_property
    def log_shares(self) -> Array:
        """Their logarithms, which are accurate also where the shares underflow."""
        return self.backend.elementwise(self._semiring.unpack_logs, self._last if self._fine is None else self._fine)

    @property
    def may_underflow(self) -> bool:
        """On NumPy, whether any of `shares` is so small that its digits are safe only in `log_shares`."""
        return self.shares is not self._last

    @property
    def output(self) -> Array:
        """Of an open network, (..., cells). Of `Compiled.assign`, the states (..., draws, [steps,] labels)."""
        return self._last

    def mapped(self, function: Callable[[Array], Any]) -> "Result":
        """With the same totals, and the shares that `function` picks from these."""
        arrays = (None if own is None else function(own) for own in (self._last, self._fine))
        return Result(self._semiring, self.backend, Value(self.log_total, self.nonzero, self.whole, self.part, *arrays))

    def times(self, whole: Array, part: Array) -> "Result":
        """With each total multiplied by another, which has this logarithm."""
        xp, part = self.backend.xp, self.part + self.backend.array(part)
        more = xp.round(xp.where(part > -np.inf, self.backend.constant(part), 0))
        whole, part = self.whole + self.backend.array(whole) + more, part - more
        return Result(
            self._semiring, self.backend, Value(whole + part, part > -np.inf, whole, part, self._last, self._fine)
        )

    def take(self, cells: np.ndarray) -> "Result":
        """With the shares of these cells only, for a single row on NumPy."""
        ends = self._semiring.pack_logs(np, np.array([-np.inf, 0]), np.float64) if (cells < 0).any() else []
        return self.mapped(lambda last: np.append(last, ends)[cells])


class Calls:
    """Runs an engine by code that NumPy runs, and that JAX and PyTorch can trace and differentiate."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.network = engine, engine.network

    def ports(self, backend: Backend, extent: Extent, call: Call) -> tuple[Arguments, Array | None]:
        call, in_range = checked(backend, self.network, extent, call)
        return ports_of(backend, self.network, extent, call), in_range

    def value(self, backend: Backend, ports: Arguments, form: Form = Form()) -> Any:  # noqa: B008
        if self.network.tree.sliced:
            return Slices(self.engine, backend, ports).total()
        is_one_row = backend.xp is np and not backend.differentiates and ports.count == 1 and form == Form()
        if is_one_row and self.engine.direct_runs > 0:
            self.engine.direct_runs -= 1
            if found := run_directly(self.network, ports, backend.dtype):
                return found
        return backend.evaluate(self.engine, ports, backend.dtype, form)

    def shaped(self, backend: Backend, batch: tuple[int, ...], in_range: Array, *value: Array) -> Value:
        whole, part, *rest = value
        whole = whole[:, 0] if whole.shape[1] == 1 else whole[:, 0] + whole[:, 1] + whole[:, 2]
        whole, part = whole.reshape(batch)[()], part.reshape(batch)[()]
        part = part if in_range is None else backend.xp.where(in_range, part, np.nan)
        rest = [rest[0], rest[0] + rest[1]] if len(rest) > 1 and backend.differentiates else rest[:1]
        return Value(whole + part, part > -np.inf, whole, part, *(a.reshape(*batch, *a.shape[1:]) for a in rest))

    def run(self, backend: Backend, extent: Extent, call: Call) -> Value:
        ports, in_range = self.ports(backend, extent, call)
        return self.shaped(backend, extent.batch, in_range, *self.value(backend, ports))
