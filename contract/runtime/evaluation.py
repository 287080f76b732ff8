"""What happens around a stage, once for every machine: arguments become numbers, and numbers become results.

The value of a network has up to five arrays. The logarithm of its total is the sum of `whole`, which holds whole
numbers so that totals can be compared without rounding, and `part`. That is -inf in a row whose total is zero, and NaN
where an argument is NaN or +inf. In a row that no arithmetic at hand could resolve, `whole` is NaN too. `last` holds
the shares as the semiring packs them, or an open network's output, or a traced network's states, which are -1 where
there are none. `remainder` is as in `Form`. `fine` is a column of zeros on which the logarithms of the shares are made
to depend, so that a compiler can tell whether anything reads them.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Arithmetic, Array, Number
from contract.machines.base import Machine, Outcome
from contract.machines.numpy import NumpyMachine
from contract.program import Form, Network, Port, Program
from contract.runtime.engine import Engine
from contract.runtime.loading import Centring, load_operands
from contract.runtime.rounding import rounding_share
from contract.runtime.scaling import Scaling

_FIXED = 7


class Arguments(NamedTuple):
    """Arrays of the shared port have shape (cells,) unless it is spread, others (rows, cells)."""

    codes: Array
    shared: Array
    rows: Array
    noise: Array
    """For a traced network, a uniform number from [0, 1) for each of a row's steps, draws and labels."""
    scale: Array
    remainder: Array
    """A direction or result on the targets is multiplied by `exp(scale + remainder)`, unless they have no columns."""
    spans: Array
    """For a looped network, two integers: the steps that a row has taken before, and those that it takes now. With
    none to take, its total is NaN."""
    directions: tuple[Array, ...] = ()
    window: Any = None
    """On the host, if these are only some of the steps."""

    @classmethod
    def for_value(cls, codes: Array, shared: Array, rows: Array, spans: Array = None) -> "Arguments":
        nothing = rows[:, :0]
        return cls(codes, shared, rows, nothing, nothing, nothing, codes[:, :0] if spans is None else spans)

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> "Arguments":
        return cls(*arrays[:_FIXED], directions=tuple(arrays[_FIXED:]))  # type: ignore[misc]

    @property
    def count(self) -> int:  # type: ignore[override]
        """Of the rows. Under `jax.export` it may be symbolic."""
        return self.codes.shape[0]

    def flat(self) -> list[Array]:
        return [*self[:_FIXED], *self.directions]

    def select(self, rows: Any) -> "Arguments":
        return self.of([array[rows] if array.ndim == 2 else array for array in self.flat()])

    def steps(self, network: Network) -> int:
        """That the arrays have room for. A looped network must have codes or an argument by step."""
        if not network.parts:
            return 1
        port, array = (Port.ROWS, self.rows) if network.cells[Port.STEPS] else (Port.CODES, self.codes)
        head, each = network.head_and_step(port)
        return (array.shape[1] - head) // each

    def layouts(self, network: Network, form: Form) -> list[tuple[int, int]]:
        """`Network.head_and_step` for each array of `flat`. An array with no columns has neither."""
        return [
            *(network.head_and_step(port) for port in (Port.CODES, Port.SHARED, Port.ROWS)),
            (0, self.noise.shape[1] // self.steps(network)),
            *[network.head_and_step(Port.TARGETS)] * 2,
            (2, 0),
            *(network.head_and_step(port) for slot in form.given for port in slot),
        ]

    def draws(self, network: Network) -> int:
        return self.noise.shape[1] // (self.steps(network) * max(1, len(network.tree.sizes))) if network.traced else 0


def value_names(network: Network, form: Form, dtype: Any) -> list[str]:
    """The arrays that a value has. Only in float32 may a share that is out of range be given as zero."""
    if form.totals_only:
        return ["whole", "part"]
    fine = network.parts and not form.coarse and dtype == np.float32 and network.semiring.differentiable
    return ["whole", "part", "last", *["remainder"] * form.remainders, *["fine"] * bool(fine and not network.traced)]


def result_types(network: Network, form: Form, given: Arguments, dtype: Any) -> list[tuple[tuple[int, ...], Any]]:
    """The shape and type of each result."""
    rows, steps = given.count, given.steps(network)
    if not form.is_value:
        kinds = [
            ((rows,) * (i not in form.summed) + (network.width(p, steps),), dtype) for i, p in enumerate(form.hole)
        ]
        return kinds + [((rows, 1), dtype), ((rows,), dtype)] * form.with_totals
    targets = (rows, network.width(Port.TARGETS, steps)), dtype
    named = {
        "whole": ((rows, 3 if network.tree.sliced else 1), dtype),
        "part": ((rows,), dtype),
        "last": (given.noise.shape, np.dtype(np.int32)) if network.traced else targets,
        "remainder": targets,
        "fine": ((rows, 1), dtype),
    }
    return [named[name] for name in value_names(network, form, dtype)]


class Ran(NamedTuple):
    """What a machine has made of some rows. The total is the product of `divisors` with `2 ** exponent`."""

    divisors: Number
    exponent: Any
    results: list[Number]
    """For each port."""
    states: Array
    centring: Centring


class Evaluation:
    """One program in one arithmetic. It runs the shared stage at once, on `machine`, and `rows` takes each chunk.

    It tells which rows it has lost, unless it is the `last` that can be tried; those rows are then unresolved.
    """

    def __init__(
        self, engine: Engine, program: Program, arithmetic: Arithmetic, given: Arguments, machine: Machine, last: bool
    ) -> None:
        self.engine, self.program, self.arithmetic, self.last = engine, program, arithmetic, last
        self.xp, self.network, self.checks = arithmetic.xp, program.network, arithmetic.ordinary and not last
        stage, key = program.shared, ("shared", arithmetic.key, self.checks)
        # A shared stage that reads no argument is run once for all calls, and on the host unless it is large.
        fixed = stage.input_cells == len(program.constants) and arithmetic.dtype == np.float64
        if not fixed or (self.xp is not np and stage.work > thresholds.HOST_WORK):
            self.handed, self.centring = self._shared(machine, given)
            return
        if key not in stage.prepared and self.xp is np:
            stage.prepared[key] = self._shared(machine, given)
        elif key not in stage.prepared:
            with np.errstate(all="ignore"):
                Evaluation(engine, program, Arithmetic.of(arithmetic.key), given, NumpyMachine(), last)
        self.handed, self.centring = stage.prepared[key]

    def _shared(self, machine: Machine, arguments: Arguments) -> tuple[Outcome, Centring]:
        arithmetic, stage, constants = self.arithmetic, self.program.shared, self.program.constants
        numbers, centring = [tuple(part[None] for part in arithmetic.constant(constants))], Centring()
        if not self.program.form.spread and arguments.shared.shape[0]:
            number, centring = self.load(machine, Port.SHARED, arguments.shared[None], arguments.codes)
            numbers.append(number)
        numbers += [tuple(part[None] for part in own) for _, own in self.directions(arguments, by_row=False)]
        if stage.operations or self.xp is not np:
            inputs = self.joined(numbers)
            nothing = Outcome(tuple(part[:, :0] for part in numbers[0]), None)
            handed, smallest, _ = machine.run(arithmetic, stage, np.zeros((1, 0), np.int32), inputs, nothing)
            handed = tuple(part.copy() for part in handed)
        else:
            handed, smallest = self._passed_on(numbers), np.ones(1)
        if self.checks:
            least, largest = self.program.span_of_constants
            extreme = least < arithmetic.floor or largest * arithmetic.floor > 1
            centring = centring._replace(lost=centring.lost | (smallest < arithmetic.floor) | extreme)
        return Outcome(handed, smallest), centring

    def _passed_on(self, numbers: list[Number]) -> Number:
        """The outputs of a shared stage that computes nothing."""
        arithmetic, pieces = self.arithmetic, []
        fixed = zip(arithmetic.zero, arithmetic.one, arithmetic.dtypes, strict=True)
        buffer = self.joined([tuple(np.array([[zero, one]], dtype) for zero, one, dtype in fixed), *numbers])
        for start, size in self.program.shared.in_order.output_runs:
            pieces.append(tuple(part[:, start : start + size] for part in buffer))
        return self.joined(pieces)

    def load(
        self, machine: Machine, port: Port, values: Array, codes: Array, uses: Array = None
    ) -> tuple[Number, Centring]:
        uses = self.network.block_uses[port] if uses is None else uses
        return load_operands(self.program, self.arithmetic, machine, port, values, codes, uses, checks=self.checks)

    def directions(
        self, given: Arguments, *, by_row: bool, scaling: Scaling | None = None
    ) -> list[tuple[Port, Number]]:
        form, arithmetic, found = self.program.form, self.arithmetic, []
        for port, array in zip((port for slot in form.given for port in slot), given.directions, strict=True):
            if form.by_row(port) == by_row:
                direction = arithmetic.from_real(array.astype(arithmetic.dtype))
                found.append((port, scaling.applied(direction) if scaling and port is Port.TARGETS else direction))
        return found

    def joined(self, numbers: Iterable[Number], *shape: int) -> Number:
        """Along the last axis. `shape` is that of the others, in case there is nothing to join."""
        numbers = [number for number in numbers if number[0].shape[-1]] or list(numbers)[:1]
        if len(numbers) > 1:
            return tuple(self.xp.concatenate(parts, axis=-1) for parts in zip(*numbers, strict=True))
        return numbers[0] if numbers else tuple(self.xp.zeros((*shape, 0), dtype) for dtype in self.arithmetic.dtypes)

    def run(self, machine: Machine, arguments: Arguments, scaling: Scaling | None = None) -> Ran:
        program, network, centring, numbers = self.program, self.network, self.centring, list[Number]()
        for port, array in (Port.SHARED, arguments.shared), (Port.ROWS, arguments.rows):
            if array.ndim == 2 and array.shape[1]:
                number, own = self.load(machine, port, array, arguments.codes)
                numbers, centring = [*numbers, number], centring.plus(own)
        numbers += [direction for _, direction in self.directions(arguments, by_row=True, scaling=scaling)]
        inputs = self.joined(numbers, arguments.count)
        noise = arguments.noise.reshape(arguments.count, arguments.draws(network), len(network.tree.sizes))
        outputs, least, states = machine.run(self.arithmetic, program.rows, arguments.codes, inputs, self.handed, noise)
        divisors, results, start = tuple(part[:, : program.divisors] for part in outputs), [], program.divisors
        divisors = (divisors[0].astype(np.float64),) if self.arithmetic.single else divisors
        for port in program.form.ports:
            results.append(tuple(part[:, start : start + network.cells[port]] for part in outputs))
            start += network.cells[port]
        if self.checks:
            lost = centring.lost | (least < self.arithmetic.floor) | self.overflowed(divisors, [outputs])
            centring = centring._replace(lost=lost)
        return Ran(divisors, program.exponent, results, states, centring)

    def overflowed(self, divisors: Number, outputs: Iterable[Number]) -> Array:
        """The rows with a huge divisor, or with inf or NaN in a result."""
        lost, is_signed = ~(divisors[0].max(axis=1) < 1 / self.arithmetic.floor), bool(self.program.form.given)
        for values, *_ in outputs:
            if (
                self.xp is not np
                or not values.max(initial=0) < np.inf
                or (is_signed and values.min(initial=0) == -np.inf)
            ):
                lost |= ~self.xp.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        return lost

    def rows(self, machine: Machine, arguments: Arguments, dtype: Any) -> tuple[list[Array], Array]:
        """The results for output as `dtype`; and which rows are lost.

        That is a NumPy array wherever it is known without running, also on a device. A result that is to be summed
        over the rows has a row axis, of length one if it has been summed already; then no row is lost.
        """
        form = self.program.form
        if not form.is_value:
            return self._derivative(machine, arguments, dtype)
        ran, names = self.run(machine, arguments), value_names(self.network, form, dtype)
        found, lost = (self._open_output if self.network.open else self._value)(ran, arguments, dtype)
        found["fine"] = found["whole"] * 0 if "fine" in names else None
        return [found[name] for name in names], lost

    def _value(self, ran: Ran, arguments: Arguments, dtype: Any) -> tuple[dict[str, Array], Array]:
        arithmetic, network, xp, centring = self.arithmetic, self.network, self.xp, ran.centring
        own, part = arithmetic.log_product(ran.divisors, ran.exponent)
        whole, lost = self._whole(centring.shift, own, dtype), centring.lost
        if arithmetic.single and (share := rounding_share(self.program)) > 1:
            # The bound on a logarithm's error grows with its size.
            lost = lost | (abs(own + part) < share)
        if centring.size is not None:
            lost = lost | centring.too_deep(self, own, dtype)
            whole, part = xp.where(xp.isnan(whole), 0, whole), xp.where(xp.isnan(centring.shift), np.nan, part)
        if self.last and (not isinstance(lost, np.ndarray) or lost.any()):
            whole, part = xp.where(lost[:, None], np.nan, whole), xp.where(lost, np.nan, part)
        found = {"whole": whole, "part": part}
        for cells in ran.results:
            if network.traced:
                last = ran.states.reshape(arguments.noise.shape)
            else:
                last = (
                    arithmetic.to_real(cells)
                    if self.program.form.coarse
                    else network.semiring.pack(arithmetic, cells, dtype)
                )
            found["last"] = last = without_zero_rows(xp, last, part)
            if self.program.form.remainders and xp is np and not (last < 0).any():
                found["remainder"] = np.zeros(last.shape, dtype)
            elif self.program.form.remainders:
                high, low = arithmetic.split_log(cells)
                found["remainder"] = xp.where(last < 0, (high - last.astype(dtype)) + low, 0)
        return found, lost

    def _open_output(self, ran: Ran, arguments: Arguments, dtype: Any) -> tuple[dict[str, Array], Array]:
        """What was divided out is multiplied back in, so there is no total."""
        arithmetic, xp, (cells,), rows = self.arithmetic, self.xp, ran.results, arguments.count
        found = {"whole": xp.zeros((rows, 3 if self.network.tree.sliced else 1), dtype), "part": xp.zeros(rows, dtype)}
        if not self.network.semiring.logarithmic:
            return found | {"last": arithmetic.to_real(cells)}, ran.centring.lost
        high, low = arithmetic.split_log(cells)
        if self.checks:
            own, part = arithmetic.log_product(ran.divisors, ran.exponent)
            high, low = (ran.centring.shift + own)[:, None], low + part[:, None]
        found["last"] = output = high + low
        if self.program.form.remainders:
            found["remainder"] = xp.where(xp.isfinite(output), (high - output.astype(dtype)) + low, 0)
        return found, ran.centring.lost

    def _whole(self, shift: Array, own: Array, dtype: Any) -> Array:
        """Slices share their shift, and differ in what is their own. A total too small for `dtype` is not zero."""
        xp, info = self.xp, np.finfo(dtype)
        if not self.network.tree.sliced:
            return xp.maximum(shift + own, info.min)[:, None]
        high = xp.maximum(own, info.min).astype(dtype)
        return xp.stack([xp.maximum(shift + 0 * own, info.min), high, xp.maximum(own - high, info.min)], axis=1)

    def _derivative(self, machine: Machine, arguments: Arguments, dtype: Any) -> tuple[list[Array], Array]:
        arithmetic = self.arithmetic
        scaling = Scaling(self, machine, arguments) if arguments.scale.shape[1] else None
        divisors, exponent, results, _, centring = ran = self.run(machine, arguments, scaling)
        lost = centring.lost
        if centring.size is not None and not (self.last or self.checks):
            lost = lost | centring.too_deep(self, arithmetic.log_product(divisors, exponent)[0], dtype)
        if scaling and self.network.open and self.checks:
            own, part = arithmetic.log_product(divisors, exponent)
            total = arithmetic.from_log((centring.shift + own + scaling.taken_out)[:, None], part[:, None])
            results = [arithmetic.multiply(cells, total) for cells in results]
            lost = lost | ~self.xp.isfinite(total[0][:, 0])
        pairs = zip(self.program.form.hole, results, strict=True)
        found = [arithmetic.to_real(scaling.applied(r) if scaling and port is Port.TARGETS else r) for port, r in pairs]
        if self.program.form.with_totals:
            totals, lost = self._value(ran._replace(results=[]), arguments, dtype)
            found += totals.values()
        return found, lost | scaling.lost if scaling else lost

    def targets(self, machine: Machine, arguments: Arguments) -> Number:
        """Those of the network's value, in this arithmetic."""
        program = self.engine.program(Form(spread=self.program.form.spread), wide=True)
        arguments = arguments._replace(directions=())
        evaluation = type(self)(self.engine, program, self.arithmetic, arguments, machine, True)
        return evaluation.run(machine, arguments).results[0]


def without_zero_rows(xp: Any, last: Array, part: Array) -> Array:
    """Shares become NaN, and states -1, in a row whose total is not positive."""
    if xp is np and (part > -np.inf).all():
        return last
    return xp.where((part > -np.inf)[:, None], last, -1 if last.dtype.kind == "i" else np.nan)
