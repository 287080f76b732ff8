"""Runs a stage as XLA operations, for accelerators and for export.

The whole stage is one loop over a buffer of shape (cells, rows). A turn is either a fixed-size piece of the tape or
one large step, so XLA compiles one body for the tape and one for each distinct shape of large step, however many
steps there are.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from contract.backends.arithmetic import Arithmetic, FirstAxis, Number, Wide
from contract.backends.choice import Choice, Tables, choose
from contract.backends.dense import table_sizes, whole_instruction
from contract.backends.evaluation import Arguments, Evaluation, Outcome, draws_of, fast_arithmetic
from contract.engine import Engine
from contract.program import Form
from contract.program.circuit import NONE
from contract.program.levels import HANDED_PRODUCT, QUOTIENT, Tape, split
from contract.program.patterns import Dense
from contract.program.stage import FIRST_INPUT, ONE, ZERO, Instruction, Stage
from contract.program.trace import TERMS

_MIN_DENSE = 1 << 14
_MAX_SHAPES = 24
_MAX_TAPE = 1 << 24
_TURN_CELLS = 1 << 17
"""The fixed cost of a turn, in cells of all rows."""
_CHUNK_CELLS = 1 << 29

State = tuple[Number, Any]
"""The buffer, and each row's smallest positive value so far."""
Body = Callable[[State, Any], State]


class _Pieces(NamedTuple):
    """A tape in which every cell has the same number of terms. A negative x is the complement of a handed cell."""

    out: Any
    x: Any
    y: Any
    quotient: Any
    checked: Any


def _narrow(tape: Tape, width: int, scratch: int) -> tuple[np.ndarray, _Pieces, int]:
    """Pads short sums, and splits long ones into rounds of partial sums that go to cells from `scratch` on.

    Returns each cell's turn in order, the cells, and the size that the buffer needs.
    """
    x = np.where(np.repeat(tape.kind == HANDED_PRODUCT, tape.counts), ~tape.x, tape.x)
    based = tape.base != ZERO
    at = np.cumsum(tape.counts)[based]
    x, y, counts = np.insert(x, at, ONE), np.insert(tape.y, at, tape.base[based]), tape.counts + based
    level, out, quotient, checked = tape.level, tape.out, tape.kind == QUOTIENT, tape.checked
    turns: list[np.ndarray] = []
    rounds = []
    while True:
        parts = -(-counts // width)
        owner = np.repeat(np.arange(len(counts)), parts)
        done = (np.arange(len(owner)) - (np.cumsum(parts) - parts)[owner]) * width
        term = (np.cumsum(counts) - counts)[owner] + done + np.arange(width)[:, None]
        real = done + np.arange(width)[:, None] < counts[owner]
        split_up, long = parts[owner] > 1, parts > 1
        levels = level[owner][split_up]
        cells = out[owner]
        cells[split_up] = scratch + np.arange(len(levels)) - np.searchsorted(levels, levels)
        xs, ys = (np.where(real, v.take(term, mode="clip"), ZERO).T for v in (x, y))
        rounds.append(_Pieces(cells, xs, ys, quotient[owner], checked[owner] & ~split_up))
        turns.append(level[owner] * 64 + len(turns))
        if not long.any():
            break
        y = cells[split_up]
        x, scratch = np.full_like(y, ONE), int(y.max()) + 1
        level, out, quotient, checked, counts = level[long], out[long], quotient[long], checked[long], parts[long]
    turn = np.concatenate(turns)
    order = np.argsort(turn, kind="stable")
    return turn[order], _Pieces(*(np.concatenate(field)[order] for field in zip(*rounds, strict=True))), scratch


def _min_dense(stage: Stage) -> int:
    """The size from which steps stay whole: raised while there are many shapes to compile and the tape has room."""
    uses = Counter(operation.pattern for operation in stage.operations)
    large = sorted((p for p in uses if isinstance(p, Dense) and p.operations >= _MIN_DENSE), key=lambda p: p.operations)
    threshold, terms = _MIN_DENSE, 0
    for pattern in large[:-_MAX_SHAPES]:
        terms += uses[pattern] * pattern.operations
        if terms > _MAX_TAPE:
            break
        threshold = pattern.operations
    return threshold


class _Turns(NamedTuple):
    cells: int
    pieces: _Pieces
    """Each field has the leading axes (pieces, cells of a piece)."""
    shapes: list[Instruction]
    table: np.ndarray
    """For each turn: 0 and a piece, or 1 + an index into `shapes` and the positions out, x, y, base; then `checked`."""


def _prepare(stage: Stage, rows: int) -> _Turns:
    schedule = stage.by_level
    tape, whole = split(schedule, _min_dense(stage))
    width = min((2, 4, 8), key=lambda w: (w + 1) * int((-(-(tape.counts - 1) // (w - 1))).clip(min=1).sum()))
    turn, cells, size = _narrow(tape, width, schedule.cells)
    keys, first, lengths = np.unique(turn, return_index=True, return_counts=True)
    length = min((1 << p for p in range(17)), key=lambda n: int((-(-lengths // n)).sum()) * (n * rows + _TURN_CELLS))
    counts = -(-lengths // length)
    slot = np.arange(len(turn)) + np.repeat((np.cumsum(counts) - counts) * length - first, lengths)
    total = max(1, int(counts.sum()))

    def padded(field: np.ndarray, fill: int) -> np.ndarray:
        array = np.full((total * length, *field.shape[1:]), fill, bool if field.dtype == bool else np.int32)
        array[slot] = field
        return array.reshape(total, length, *field.shape[1:])

    pieces = _Pieces(padded(cells.out, size), *(padded(field, ZERO) for field in cells[1:]))
    table = [(level, 0, piece, 0, 0, 0, 0) for piece, level in enumerate(np.repeat(keys // 64, counts).tolist())]
    shapes: dict[Instruction, int] = {}
    for level, instructions in whole.items():
        for i in instructions:
            shape = i._replace(out=0, x=0, y=0, base=min(i.base, 0), checked=True)
            table.append((level, 1 + shapes.setdefault(shape, len(shapes)), i.out, i.x, i.y, i.base, i.checked))
    table.sort(key=lambda row: row[:2])
    return _Turns(size, pieces, list(shapes), np.array(table, np.int32).reshape(-1, 7)[:, 1:])


def _least(arithmetic: Arithmetic, smallest: Any, result: Number, checked: Any) -> Any:
    if arithmetic.name != "linear":
        return smallest
    return jnp.minimum(smallest, arithmetic.smallest((jnp.where(checked, result[0], 0),)))


def _run_piece(arithmetic: Arithmetic, handed: Number, pieces: _Pieces, state: State, turn: Any) -> State:
    buffer, smallest = state
    out, x, y, quotient, checked = (lax.dynamic_index_in_dim(field, turn[1], keepdims=False) for field in pieces)
    x, y = x.T, y.T

    def take(table: Any, cells: Any) -> Any:
        return table.at[cells].get(mode="promise_in_bounds", wrap_negative_indices=False)

    xs = tuple(
        jnp.where(x[..., None] < 0, take(shared, jnp.maximum(~x, 0)), take(own, jnp.maximum(x, 0)))
        for shared, own in zip(handed, buffer, strict=True)
    )
    ys = tuple(take(part, y) for part in buffer)
    sums = arithmetic.total(arithmetic.multiply(xs, ys), FirstAxis(jnp))
    quotients = arithmetic.divide(tuple(part[0] for part in xs), tuple(part[0] for part in ys))
    result = tuple(jnp.where(quotient[:, None], *pair) for pair in zip(quotients, sums, strict=True))
    buffer = tuple(part.at[out].set(values, mode="drop") for part, values in zip(buffer, result, strict=True))
    return buffer, _least(arithmetic, smallest, result, checked[:, None])


def _run_whole(arithmetic: Arithmetic, handed: Number, shape: Instruction, state: State, turn: Any) -> State:
    buffer, smallest = state
    _, out, x, y, base, checked = turn

    def table(source: Number, start: Any, size: int) -> Number:
        return tuple(lax.dynamic_slice_in_dim(part, start, size) for part in source)

    x_size, y_size = table_sizes(shape)
    xs, ys = table(handed if shape.handed else buffer, x, x_size), table(buffer, y, y_size)
    result = whole_instruction(arithmetic, shape, xs, ys, partial(lax.fori_loop, 0))
    if shape.base != NONE:
        result = arithmetic.add(result, table(buffer, base, shape.size))
    buffer = tuple(lax.dynamic_update_slice_in_dim(*pair, out, 0) for pair in zip(buffer, result, strict=True))
    return buffer, _least(arithmetic, smallest, result, checked != 0)


def _take_turns(bodies: list[Body], table: np.ndarray, state: State) -> State:
    """Each body has a loop of its own, which runs while the next turn is one of its kind.

    XLA updates a buffer in place through nested loops, but copies all of it in each branch of a `switch`.
    """
    kinds = np.unique(table[:, 0]).tolist()
    if len(kinds) == 1:
        return lax.scan(lambda state, turn: (bodies[kinds[0]](state, turn), None), state, table)[0]
    turns = jnp.asarray(np.pad(table, ((0, 1), (0, 0)), constant_values=NONE))

    def while_of_kind(carry: tuple[Any, State], kind: int) -> tuple[Any, State]:
        return lax.while_loop(
            lambda carry: turns[carry[0], 0] == kind,
            lambda carry: (carry[0] + 1, bodies[kind](carry[1], turns[carry[0]])),
            carry,
        )

    return lax.while_loop(lambda carry: carry[0] < len(table), partial(reduce, while_of_kind, kinds), (0, state))[1]


class XlaMachine:
    def run(
        self, arithmetic: Arithmetic, stage: Stage, codes: Any, inputs: Number, handed: Number, noise: Any = None
    ) -> Outcome:
        rows, dtype = len(codes), arithmetic.dtype
        key = "xla", rows.bit_length()
        if key not in stage.prepared:
            stage.prepared[key] = _prepare(stage, rows)
        turns, allowed = stage.prepared[key], stage.allowed(jnp.asarray(codes))
        rest = turns.cells - FIRST_INPUT - stage.input_cells - len(allowed)

        def start(given: Any, zero: float, one: float) -> Any:
            zero, one = dtype.type(zero), dtype.type(one)
            ends = jnp.broadcast_to(jnp.array([[zero], [one]]), (2, rows)), jnp.full((rest, rows), zero)
            return jnp.concatenate([ends[0], given.T, jnp.where(allowed, one, zero), ends[1]])

        state = tuple(map(start, inputs, arithmetic.zero, arithmetic.one)), jnp.ones(rows, dtype)
        handed = tuple(part.T if part.size else jnp.zeros((1, 1), dtype) for part in handed)
        bodies: list[Body] = [
            partial(_run_piece, arithmetic, handed, _Pieces(*map(jnp.asarray, turns.pieces))),
            *(partial(_run_whole, arithmetic, handed, shape) for shape in turns.shapes),
        ]
        state = _take_turns(bodies, turns.table, state)
        outputs = stage.by_level.output_cells()
        states = _follow(arithmetic, stage, state[0], handed, noise) if stage.trace else None
        return Outcome(tuple(part[outputs].T for part in state[0]), state[1], states)


def _follow(arithmetic: Arithmetic, stage: Stage, buffer: Number, handed: Number, noise: Any) -> Any:
    """A scan over the choices, with one body for each power of four that their numbers of terms round up to."""
    assert stage.trace
    (rows, draws, labels), trace = noise.shape, stage.trace
    states = jnp.zeros((labels + 1, rows * draws), np.int32)
    tables, row = (
        Tables(buffer, handed, jnp.asarray(trace.terms), jnp.asarray(trace.ranks)),
        jnp.arange(rows).repeat(draws),
    )
    rounded = np.minimum(4 ** np.ceil(np.log2(trace.steps[:, TERMS]) / 2).astype(np.int64), trace.widest)
    widths, which = np.unique(rounded, return_inverse=True)
    bodies = [partial(choose, arithmetic, tables, width) for width in widths.tolist()]
    by_label = noise.reshape(rows * draws, labels).T

    def turn(states: Any, given: tuple[Any, Choice]) -> tuple[Any, None]:
        labels = given[1].chosen[:, 0]
        return states.at[labels].set(lax.switch(given[0], bodies, given[1], states, by_label[labels[0]], row)), None

    if bodies:
        choices = Choice(trace.steps, trace.known, trace.chosen, stage.by_level.kept)
        states, _ = lax.scan(turn, states, (which.astype(np.int32), choices))
    return states[:labels].T.reshape(noise.shape)


def run_as_xla(engine: Engine, form: Form, arguments: Arguments) -> list[jax.Array]:
    """Takes the rows in chunks that fit the memory limit, and redoes a chunk in wide arithmetic if it lost range."""
    dtype, rows, machine = arguments.shared.dtype, len(arguments.codes), XlaMachine()
    engine.check_memory(form, dtype, 1)
    program, footprint = engine.program(form, dtype), engine.footprint(form, dtype)
    draws = draws_of(engine.network, arguments)
    choices = 64 * draws * program.rows.trace.widest if program.rows.trace else 0
    row_bytes = 8 * program.rows.by_level.cells + footprint.step + footprint.for_draws(draws).ports + choices
    row_bytes = row_bytes * dtype.itemsize // 8
    room = min(footprint.spare(engine.memory_limit) // 2, _CHUNK_CELLS * dtype.itemsize)
    chunks = -(-rows // max(1, room // row_bytes))
    size = -(-rows // chunks)
    summed = [i for i, port in enumerate(form.hole) if not form.by_row(port)]
    fast = Evaluation(program, fast_arithmetic(engine.network.semiring, jnp, dtype), arguments)
    fast.shared(machine)

    def redo(chunk: Arguments, results: list[Any], lost: Any) -> list[Any]:
        redone, _ = Evaluation(program, Wide(jnp, dtype), arguments).rows(machine, chunk, dtype)
        return [jnp.where(lost.reshape(-1, *[1] * (a.ndim - 1)), a, b) for a, b in zip(redone, results, strict=True)]

    def run_chunk(chunk: Arguments) -> list[Any]:
        results, lost = fast.rows(machine, chunk, dtype)
        if fast.can_lose:
            results = lax.cond(lost.any(), partial(redo, chunk), lambda results, _: results, results, lost)
        return [FirstAxis(jnp).sum(result) if i in summed else result for i, result in enumerate(results)]

    if chunks == 1:
        return run_chunk(arguments)
    # Added rows have directions and weights of zero, so they add nothing to a sum over rows.
    padded = Arguments.of(
        [jnp.pad(a, ((0, chunks * size - rows), (0, 0))) if a.ndim == 2 else a for a in arguments.flat()]
    )

    def step(totals: list[Any], i: Any) -> tuple[list[Any], list[Any]]:
        arrays = [lax.dynamic_slice_in_dim(a, i * size, size) if a.ndim == 2 else a for a in padded.flat()]
        results = run_chunk(Arguments.of(arrays))
        totals = [total + results[i] for total, i in zip(totals, summed, strict=True)]
        return totals, [result for i, result in enumerate(results) if i not in summed]

    zeros = [jnp.zeros(engine.network.cells[form.hole[i]], dtype) for i in summed]
    totals, stacked = lax.scan(step, zeros, jnp.arange(chunks))
    results = [array.reshape(chunks * size, *array.shape[2:])[:rows] for array in stacked]
    for i, total in zip(summed, totals, strict=True):
        results.insert(i, total)
    return results
