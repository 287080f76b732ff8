"""An `Evaluation` of a looped network: what is loaded, checked and added up over its steps."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from contract.algebra.arithmetic import Array, Number
from contract.machines.base import Arrival, Machine, Trip
from contract.program import Port
from contract.program.loop import DIVISORS, Block, Leg, Product
from contract.runtime.evaluation import Arguments, Evaluation, Ran
from contract.runtime.loading import Centring
from contract.runtime.scaling import Scaling

_HARMLESS = 1e-30
"""An error of this share of the total shows in no result."""
_SMALLEST_SHARE, _DIGITS = 1e-120, 1e-15
"""Where underflow may have happened, a share of at least the first size is kept to the second share of itself."""


@dataclass
class Window:
    """Where a run begins within the steps of a call, which legs it takes, and what other runs have left for it."""

    first: int = 0
    finishes: bool = True
    returns: bool = True
    alone: bool = True
    forward: Number | None = None
    backward: Number | None = None
    known: Array = None


class Stepping(Evaluation):
    """With a `doubting` arithmetic, underflow loses a row only if the program's own bound says that it may matter."""

    def run(self, machine: Machine, arguments: Arguments, scaling: Scaling | None = None) -> Ran:
        xp, loop, network, window = self.xp, self.program.loop, self.network, arguments.window or Window()
        rows, steps, lengths = arguments.count, arguments.steps(network), arguments.spans[:, 1]
        legs = loop.legs(window.first, steps, resumed=network.resumed, finishes=window.finishes, returns=window.returns)
        ends = self._ends(arguments.spans, window.first, legs)
        active = None if xp is np and lengths.min() >= window.first + steps else xp.arange(steps) < ends[0][:, None]
        registers, inputs, centring = self._inputs(machine, arguments, scaling, window, active, legs, ends)
        codes = arguments.codes.reshape(rows, steps, network.head_and_step(Port.CODES)[1])
        noise = arguments.noise.reshape(rows, steps, arguments.draws(network), len(network.tree.sizes))
        trip = Trip(legs, ends, active is not None, codes, registers, inputs, noise, window.known)
        arrival = machine.walk(self.arithmetic, loop, trip, self.handed)

        own, ahead, back, ones, _ = accumulate(loop.registers)
        if not window.alone:
            window.forward, window.backward = (
                _cut(arrival.registers, *at, copy=True) for at in ((own, ahead), (ahead, back))
            )
            window.known = arrival.known
        divisors = self.joined([_cut(arrival.registers, back, ones), _flat(arrival.channels[DIVISORS])])
        if xp is not np or not lengths.all():
            size = xp.zeros(rows) if centring.size is None else centring.size
            centring = centring._replace(shift=xp.where(lengths > 0, centring.shift, np.nan), size=size)
        if self.checks:
            centring = centring._replace(lost=self._lost(arguments, arrival, centring, divisors))
        exponent = self.program.exponent
        exponent = self._counts(legs, ends).astype(self.arithmetic.dtype) @ exponent if exponent.any() else 0
        together = xp is np and window.alone and not centring.lost.any()
        results = [
            self._result(arrival, blocks, channel, together and i in self.program.form.summed)
            for i, (blocks, channel) in enumerate(loop.results)
        ]
        states = arrival.states
        if states is not None and active is not None:
            states = xp.where(active[:, :, None, None], states, -1)
        return Ran(divisors, exponent, results, states, centring)

    def _ends(self, spans: Array, first: int, legs: list[Leg]) -> Array:
        """As `Loop.legs` numbers them."""
        xp, parts, ends = self.xp, self.program.loop.parts, (spans[:, 1] - first)[None]
        if not (most := max(leg.which for leg in legs)):
            return ends
        steps, own = np.divmod(np.arange(most, dtype=np.int32)[:, None], parts)
        return xp.concatenate([ends, xp.where(self._part_at(spans[:, 0], first + steps) == own, ends, 0)])

    def _part_at(self, before: Array, step: Array) -> Array:
        return self.xp.minimum(before + step + 1, self.program.loop.parts - 2)

    def _counts(self, legs: list[Leg], ends: Array) -> Array:
        """(rows, parts): how often each row takes each part."""
        xp, loop = self.xp, self.program.loop
        counts = [ends[0] * 0] * loop.parts
        for part, start, stop, which in legs:
            if part < loop.parts:
                taken = xp.clip(ends[which], start, stop) - start if loop.stretches[part].stepped else 1
                counts[part] = counts[part] + taken
        return xp.stack(counts, axis=1)

    def _inputs(
        self,
        machine: Machine,
        given: Arguments,
        scaling: Scaling | None,
        window: Window,
        active: Array,
        legs: list[Leg],
        ends: Array,
    ) -> tuple[Number, Number, Centring]:
        """The registers, and the arguments of the steps. Whatever lies past a row's length is never read."""
        xp, network, arithmetic, centring = self.xp, self.network, self.arithmetic, self.centring
        uses = network.block_uses
        rows, steps, (head, each) = given.count, given.steps(network), network.head_and_step(Port.ROWS)
        heads = [(Port.SHARED, given.shared), (Port.ROWS, given.rows[:, :head])]
        heads = [(port, array) for port, array in heads if array.ndim == 2 and array.shape[1]]
        counts = self._counts(legs, ends).astype(arithmetic.dtype) if heads or centring.size is not None else None
        if centring.size is not None:
            centring = Centring(counts @ centring.shift, counts @ centring.size, centring.lost)
        registers, inputs = list[Number](), list[Number]()
        for port, array in heads:
            number, own = self.load(machine, port, array, None, counts @ uses[port])
            registers, centring = [*registers, number], centring.plus(own)
        if each:
            values = given.rows[:, head:].reshape(rows, steps, each)
            values = values if active is None else xp.where(active[:, :, None], values, 0)
            used = uses[Port.STEPS][-2]
            if (uses[Port.STEPS][1:-1] != used).any():
                used = xp.asarray(uses[Port.STEPS])[self._part_at(given.spans[:, :1], window.first + xp.arange(steps))]
                used = used.reshape(rows * steps, used.shape[2])
            codes = given.codes.reshape(rows * steps, network.head_and_step(Port.CODES)[1])
            number, own = self.load(machine, Port.STEPS, values.reshape(rows * steps, each), codes, used)
            inputs, centring = (
                [tuple(part.reshape(values.shape) for part in number)],
                centring.plus(own.by_row(rows, steps)),
            )
        for port, direction in self.directions(given, by_row=True, scaling=scaling):
            head, each = network.head_and_step(port)
            registers.append(_cut(direction, 0, head))
            inputs += [tuple(part[:, head:].reshape(rows, steps, each) for part in direction)] if each else []
        _, ahead, back, ones, sums = self.program.loop.registers
        registers += [window.forward or self._filled(rows, ahead), window.backward or self._filled(rows, back)]
        registers += [self._filled(rows, ones, arithmetic.one), self._filled(rows, sums)]
        return self.joined(registers, rows), self.joined(inputs, rows, steps), centring

    def _filled(self, rows: int, cells: int, number: Any = None) -> Number:
        pairs = zip(number or self.arithmetic.zero, self.arithmetic.dtypes, strict=True)
        return tuple(self.xp.full((rows, cells), value, dtype) for value, dtype in pairs)

    def _lost(self, given: Arguments, arrival: Arrival, centring: Centring, divisors: Number) -> Array:
        loop, form, floor = self.program.loop, self.program.form, self.arithmetic.floor
        small, sums = centring.lost | (arrival.smallest < floor), _cut(arrival.registers, sum(loop.registers[:4]), None)
        overflowed = self.overflowed(divisors, [sums, *arrival.channels[1:]])
        if self.xp is np:
            self.engine.underflows = 2 * int(np.count_nonzero(small)) > len(small)
        if not self.arithmetic.doubting:
            return small | overflowed
        harmless = _HARMLESS / np.exp(given.scale.max(initial=0))
        for direction in given.directions:
            harmless /= np.fmax.reduce(abs(direction), axis=None, initial=1).astype(np.float64)
        doubted = ~(divisors[0] > 0).all(axis=1)
        if form.is_value and not (form.coarse or form.totals_only) and (sums[0].size or loop.results[0][1]):
            doubted, harmless = doubted | self._has_tiny_share(given, arrival, sums), _SMALLEST_SHARE * _DIGITS
        return overflowed | (small & (doubted | ~(arrival.registers[0][:, loop.registers[0]] < harmless)))

    def _has_tiny_share(self, given: Arguments, arrival: Arrival, sums: Number) -> Array:
        window, ((_, channel),) = given.window or Window(), self.program.loop.results
        tiny = (sums[0] < _SMALLEST_SHARE).any(axis=1) & window.finishes
        if channel is None:
            return tiny
        taken = window.first + np.arange(given.steps(self.network)) < given.spans[:, 1:]
        return tiny | ((arrival.channels[channel][0] < _SMALLEST_SHARE).any(axis=2) & taken).any(axis=1)

    def _result(self, arrival: Arrival, blocks: list[Block], channel: int | None, together: bool) -> Number:
        """If `together`, the sum over all rows."""
        arithmetic, rows, pieces = self.arithmetic, arrival.registers[0].shape[0], []
        together = together and arithmetic.ordinary
        for size, start, products in blocks:
            terms = [self._product(arrival, product, 1 if together else rows) for product in products]
            if start >= 0:
                own = _cut(arrival.registers, start, start + size)
                terms.append((own[0].sum(axis=0, keepdims=True),) if together else own)
            terms = terms or [self._filled(1 if together else rows, size)]
            pieces.append(terms[0] if len(terms) == 1 else arithmetic.add(*terms))
        return self.joined(pieces if channel is None else [*pieces, _flat(arrival.channels[channel])], rows)

    def _product(self, arrival: Arrival, product: Product, groups: int) -> Number:
        """One matrix product for each group of rows, over all their steps."""
        step, (rows, steps, _) = product.pattern, arrival.channels[product.x][0].shape
        x, y = (arrival.channels[i][0] for i in (product.x, product.y))
        a, b = step.matrices(self.xp, *(own.reshape(rows * steps, own.shape[2]).T for own in (x, y)))
        (batch, m, n, k), each = step.shape, rows * steps // groups
        a = a.reshape(groups, each, batch, m, k).transpose(0, 2, 3, 1, 4).reshape(groups, batch, m, each * k)
        b = b.reshape(groups, each, batch, k, n).transpose(0, 2, 1, 3, 4).reshape(groups, batch, each * k, n)
        table = step.table(np.matmul(a, b) if self.xp is np else self.xp.matmul(a, b, precision="highest")).T
        for start in product.factors:
            table *= self.handed.outputs[0][:, start : start + step.size]
        return (table,)


def _cut(number: Number, start: int, stop: int | None, *, copy: bool = False) -> Number:
    return tuple(part[:, start:stop].copy() if copy else part[:, start:stop] for part in number)


def _flat(number: Number) -> Number:
    return tuple(part.reshape(part.shape[0], part.shape[1] * part.shape[2]) for part in number)
