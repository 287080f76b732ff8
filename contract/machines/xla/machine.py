"""Runs a stage as XLA operations, for accelerators and for export."""

from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from contract import thresholds
from contract.algebra.arithmetic import Arithmetic, Array, Number
from contract.limits import collector_paused
from contract.machines.base import Arrival, Machine, Outcome, Trip
from contract.machines.turns import walk
from contract.machines.xla import steps
from contract.machines.xla.checks import tables_to_check
from contract.machines.xla.loop import run_loop
from contract.machines.xla.schedule import TAPE, Costs, Loop, schedule
from contract.machines.xla.tables import Tables, cells_of, joined
from contract.machines.xla.trace import follow
from contract.program.circuit import NONE, Operation
from contract.program.stage import Stage, stretches


class XlaMachine(Machine):
    """`launch` is as in `Costs`. Without `checks`, every row's smallest value is reported as one."""

    def __init__(self, launch: float, sums: steps.Sums, *, checks: bool) -> None:
        self.launch, self.sums, self.checks = 2.0 ** round(np.log2(launch)), sums, checks

    def _parts(self, stage: Stage, arithmetic: Arithmetic) -> list[Operation | Loop]:
        costs = Costs(
            self.launch,
            thresholds.CHECKED_KERNELS if self.checks else thresholds.KERNELS,
            thresholds.TERMS_PER_KERNEL,
            self.sums,
        )
        if len(arithmetic.one) > 1:
            costs = costs._replace(kernels=thresholds.WIDE_KERNELS, terms=10 * thresholds.TERMS_PER_KERNEL)
        if ("xla", costs) not in stage.prepared:
            with collector_paused():
                stage.prepared["xla", costs] = schedule(stage, costs)
        return stage.prepared["xla", costs]

    def cells(self, stage: Stage, arithmetic: Arithmetic) -> int:
        """What one row may hold at once: its tables, and all that is written to a tape."""
        loops = (part for part in self._parts(stage, arithmetic) if isinstance(part, Loop))
        return stage.by_level.cells + sum(loop.cells for loop in loops)

    def run(
        self, arithmetic: Arithmetic, stage: Stage, codes: Array, inputs: Number, shared: Outcome, noise: Array = None
    ) -> Outcome:
        rows, dtype = codes.shape[0], arithmetic.dtype
        zero, one = (tuple(map(dtype.type, number)) for number in (arithmetic.zero, arithmetic.one))
        tables = Tables(stage, tuple(part.T for part in shared.outputs))
        tables.put(stage.one, tuple(jnp.full((1, rows), part) for part in one))
        tables.put_all(stage.inputs, tuple(jnp.asarray(part).T for part in inputs))
        tables.put_all(stage.codes, steps.select(stage.allowed(jnp.asarray(codes)), one, zero))

        checks = self.checks and arithmetic.ordinary
        checked = tables_to_check(stage, tables.handed[0], arithmetic.floor) if checks else set()
        smallest = reduce(jnp.minimum, self._compute(arithmetic, stage, tables, checked, rows), jnp.ones(rows, dtype))

        pieces, starts = tables.pieces(table for table, _ in stage.outputs if table != NONE)
        if (blank := max((size for table, size in stage.outputs if table == NONE), default=0)) or not pieces:
            starts[NONE] = sum(len(piece[0]) for piece in pieces)
            pieces.append(tuple(jnp.full((blank, rows), part) for part in zero))
        cells = stretches([starts[table] for table, _ in stage.outputs], [size for _, size in stage.outputs])
        states = follow(arithmetic, stage, tables, noise) if stage.trace else None
        return Outcome(tuple(part.T for part in cells_of(joined(pieces), cells)), smallest, states)

    def walk(self, arithmetic: Arithmetic, loop: Any, trip: Trip, shared: Outcome) -> Arrival:
        return walk(self, lax.scan, arithmetic, loop, trip, shared)

    def _compute(
        self, arithmetic: Arithmetic, stage: Stage, tables: Tables, checked: set[int], rows: Any
    ) -> list[Array]:
        """Fills `tables`, and returns the smallest positive values, by row, of those that are `checked`."""
        parts, minima, unchecked = self._parts(stage, arithmetic), [], set(checked)
        runs = [part.operations if isinstance(part, Loop) else [part] for part in parts]
        last_read = {table: i for i, run in enumerate(runs) for operation in run for table in operation[2:]}
        last_read |= dict.fromkeys([*stage.kept, *(table for table, _ in stage.outputs)], len(parts))
        for i, part in enumerate(parts):
            if isinstance(part, Loop):
                large = {operations[0].out for slot, operations in part.items if slot != TAPE}
                kept = {table for table in large if last_read[table] > i}
                minima.append(run_loop(arithmetic, self.sums, part, tables, kept, checked, rows))
                unchecked -= large
                continue
            result = steps.apply(arithmetic, self.sums, part.pattern, tables[part.x], tables[part.y])
            tables.put(part.out, result if part.base == NONE else arithmetic.add(result, tables[part.base]))
        pieces, _ = tables.pieces(sorted(unchecked))
        small = [piece for piece in pieces if len(piece[0]) < self.launch]
        pieces = [piece for piece in pieces if len(piece[0]) >= self.launch] + ([joined(small)] if small else [])
        return minima + [steps.smallest(arithmetic, piece) for piece in pieces]
