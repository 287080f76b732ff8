"""Runs a stage or a loop as one launch of the kernel, from within a JAX program."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from contract.algebra.arithmetic import Arithmetic, Array, Linear, Number, Wide
from contract.errors import TooLargeError
from contract.limits import collector_paused
from contract.machines.base import Arrival, Machine, Outcome, Trip
from contract.machines.cuda.addresses import Extents, check_addresses, check_loop
from contract.machines.cuda.code import encode, for_workers
from contract.machines.cuda.job import HEADER, Tables, Variant
from contract.machines.cuda.launch import Card, Launch, plan_launch
from contract.machines.numba.choosing import scratch_rows
from contract.program.loop import DIVISORS, Loop
from contract.program.stage import Stage

Launcher = Callable[[Variant, Launch, Sequence[Any], Sequence[Array]], Sequence[Array]]
"""Takes the types of `job.RESULTS` and the arrays of `job.OPERANDS`."""


class CudaMachine(Machine):
    """`bits` is as in `Variant`, and `room` the bytes of scratch that it may take.

    Launches are shaped for `rows` rows, so that a trial on a few goes through the kernel as the real call does.
    """

    def __init__(self, card: Card, launcher: Launcher, *, bits: int, rows: int, room: int) -> None:
        self.card, self.launcher, self.bits, self.rows, self.room = card, launcher, bits, rows, room

    def shape(self, arithmetic: Arithmetic, work: Stage | Loop, draws: int, steps: int = 1) -> tuple[Variant, Launch]:
        stages, stack = _stages(work), steps * work.stack if isinstance(work, Loop) else 0
        variant = Variant(arithmetic.key, self.bits, any(stage.trace for stage in stages), isinstance(work, Loop))
        (integers, reals), rows = _scratch(stages, arithmetic), self.rows if stages[0].handed else 1
        return variant, plan_launch(self.card, variant, stages, rows, draws, 4 * integers + 8 * reals, self.room, stack)

    def run(
        self, arithmetic: Arithmetic, stage: Stage, codes: Array, inputs: Number, shared: Outcome, noise: Array = None
    ) -> Outcome:
        """In wide arithmetic, a row that did not need it has plain numbers for mantissas, and a `smallest` of one."""
        noise = noise[:, None] if stage.trace else np.zeros((len(codes), 1, 0, 0))
        nothing = tuple(np.zeros((len(codes), 1, 0)) for _ in inputs)
        trip = Trip([], np.zeros((0, len(codes)), np.int32), False, codes[:, None], inputs, nothing, noise, None)
        outputs, stayed, states = self._launch(arithmetic, stage, trip, shared, stage.output_cells)
        outputs = tuple(part.reshape(len(codes), stage.output_cells) for part in outputs)
        return Outcome(outputs, stayed, states[0] if stage.trace else None)

    def walk(self, arithmetic: Arithmetic, loop: Loop, trip: Trip, shared: Outcome) -> Arrival:
        (rows, steps, _), own = trip.codes.shape, sum(loop.registers)
        outputs, stayed, states = self._launch(arithmetic, loop, trip, shared, own + steps * sum(loop.channels))
        taken, start, channels = (jnp.arange(steps) < trip.ends[0][:, None])[..., None], rows * own, []
        for i, width in enumerate(loop.channels):
            found = (part[start : start + rows * steps * width].reshape(rows, steps, width) for part in outputs)
            blank = arithmetic.one if i == DIVISORS else arithmetic.zero
            channels.append(tuple(jnp.where(taken, *pair) for pair in zip(found, blank, strict=True)))
            start += rows * steps * width
        registers = tuple(part[: rows * own].reshape(rows, own) for part in outputs)
        return Arrival(
            registers, channels, stayed, states.swapaxes(0, 1) if loop.stretches[-1].stage.trace else None, None
        )

    def _launch(
        self, arithmetic: Arithmetic, work: Stage | Loop, trip: Trip, shared: Outcome, cells: int
    ) -> tuple[Number, Array, Array]:
        """So many output `cells` for each row, flat; `stayed`; and the states (steps, rows, draws, labels)."""
        stages, loop, (rows, steps, columns) = _stages(work), work if isinstance(work, Loop) else None, trip.codes.shape
        draws, labels = trip.noise.shape[2:] if any(stage.trace for stage in stages) else (0, 0)
        variant, launch = self.shape(arithmetic, work, draws, steps)
        launch, parts = launch._replace(blocks=min(launch.blocks, -(-rows // launch.lanes))), len(trip.registers)
        (integers, reals), own, each = _scratch(stages, arithmetic), trip.registers[0].shape[1], trip.inputs[0].shape[2]
        widest = max(stage.trace.widest if stage.trace else 0 for stage in stages)
        buffer = max(stage.by_level.cells for stage in stages)
        spares = max(stage.trace.spares if stage.trace else 0 for stage in stages)
        extents = Extents(buffer, shared.outputs[0].size, own + each, columns, spares, widest)
        (tables, joined), legs = _tables(work, launch.workers, extents), np.array(trip.legs, np.int32).reshape(-1, 4)
        if loop:
            check_loop(tables, extents, legs, len(trip.ends), steps, loop.stack)

        starts = accumulate((table.size for table in tables), initial=0)
        header = launch._asdict() | dict(zip(Tables._fields, starts, strict=False))
        header |= {"rows": rows, "parts": parts, "columns": columns, "cells": buffer, "input_cells": own}
        header |= {"value_cells": _values(stages[0], 0, own), "step_values": _values(stages[0], own, own + each)}
        header |= {"indicator_cells": len(tables.indicators), "output_cells": len(tables.outputs)}
        header |= {
            "level_count": len(tables.levels) - 1,
            "choices": len(tables.steps),
            "labels": labels,
            "draws": draws,
        }
        header |= {"most_known": tables.known.shape[1], "most_chosen": tables.chosen.shape[1]}
        header |= {"integer_rows": integers, "real_rows": reals, "turns": steps, "leg_count": len(legs)}
        header |= {"step_cells": each, "saved": loop.stack if loop else 0, "axes": tables.carried.shape[-1]}
        if max(header.values()) >= 2**31:
            raise TooLargeError('One row of this job is too large for backend="cuda". Use backend="jax".')
        operands = (
            np.array([header[name] for name in HEADER.names or ()], np.int32),
            joined,
            trip.codes.astype(np.int32),
            jnp.stack(trip.registers),
            *_handed(variant, shared),
            trip.noise.swapaxes(0, 1).astype(np.float64) if labels and not arithmetic.picks_best else np.zeros(0),
            jnp.concatenate([legs.ravel(), trip.ends.ravel().astype(np.int32)]) if loop else legs,
            jnp.stack(trip.inputs),
        )
        tracers = launch.blocks * launch.tracers
        results: tuple[tuple[tuple[int, ...], Any], ...] = (
            ((rows * cells,), variant.dtype),
            ((rows * cells * (parts - 1),), variant.dtype),
            ((rows,), variant.dtype),
            ((steps, rows, draws, labels), np.int32),
            ((launch.blocks, launch.block_doubles), np.float64),
            ((tracers, integers), np.int32),
            ((tracers, reals), np.float64),
            ((rows * draws, header["axes"]), np.int32),
        )
        # An empty array has no address.
        kinds = [jax.ShapeDtypeStruct(shape if prod(shape) else (1,), dtype) for shape, dtype in results]
        found = self.launcher(variant, launch, kinds, [a if a.size else np.zeros(1, a.dtype) for a in operands])
        *outputs, stayed, states = (
            a if prod(s) else jnp.zeros(s, t) for a, (s, t) in zip(found[:4], results, strict=False)
        )
        return tuple(part.astype(np.float64) for part in outputs[:parts]), stayed, states


def _stages(work: Stage | Loop) -> list[Stage]:
    return [for_workers(own.stage) for own in work.stretches] if isinstance(work, Loop) else [for_workers(work)]


def _values(stage: Stage, start: int, stop: int) -> int:
    """Of the input cells from `start` to `stop`, how many come before the directions at their end."""
    ends = accumulate(stage.circuit.sizes[table] for table in stage.inputs)
    values = (end for table, end in zip(stage.inputs, ends, strict=True) if not stage.circuit.signed[table])
    return max([start, *(end for end in values if end <= stop)]) - start


def _scratch(stages: list[Stage], arithmetic: Arithmetic) -> tuple[int, int]:
    """The integers and the floats of one tracer."""
    traces = [stage.trace for stage in stages if stage.trace]
    return scratch_rows(traces[0].spares, max(own.widest for own in traces), len(arithmetic.one)) if traces else (0, 0)


def _tables(work: Stage | Loop, workers: int, extents: Extents) -> tuple[Tables, np.ndarray]:
    """They are made and checked once. Also returns them as one array."""
    if (key := (workers, extents)) not in work.prepared:
        with collector_paused():
            tables = encode(_stages(work), workers, work if isinstance(work, Loop) else None)
        check_addresses(tables, extents)
        joined = np.concatenate([table.ravel() for table in tables])
        views = np.split(joined, list(accumulate(table.size for table in tables[:-1])))
        work.prepared[key] = Tables(*(v.reshape(t.shape) for v, t in zip(views, tables, strict=True))), joined
    return work.prepared[key]


def _handed(variant: Variant, shared: Outcome) -> tuple[Array, Array, Array]:
    """The operands `plain`, `handed` and `fits`."""
    cells, fits = tuple(part[0] for part in shared.outputs), np.ones(1, variant.dtype)
    if not variant.redoes:
        return cells[0], np.zeros(0), fits
    if not isinstance(cells[0], np.ndarray):
        return cells[0], jnp.stack(Wide(jnp, np.float64).normal(cells), axis=1), shared.smallest
    with np.errstate(all="ignore"):
        plain, floor = Wide(np, np.float64).to_real(cells), Linear(np, variant.dtype).floor
        fits[0] = not ((cells[0] > 0) & ((plain < floor) | (plain * floor > 1))).any()
        return plain.astype(variant.dtype), np.stack(cells, axis=1), fits
