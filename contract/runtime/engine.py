"""A network made to fit its limits: refused if too large, sliced if too wide, and built once for each form."""

from dataclasses import replace
from functools import cached_property
from math import isqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Arithmetic
from contract.algebra.semirings import Semiring
from contract.errors import TooLargeError
from contract.limits import Limits, collector_paused
from contract.planning import Tree
from contract.program import Builder, Form, Layout, Network, Port, Program, lay_out
from contract.program.circuit import Dense, Terms
from contract.program.stage import Stage
from contract.text import readable_bytes, readable_count

if TYPE_CHECKING:
    from contract.program.listing import Listing

_MAX_CELLS = 2**31 - 1
"""Positions in a buffer are 32-bit integers."""
_SLICING_ROUNDS = 6
_SURELY_FITS = 8
_BYTES_PER_OPERATION = 1500
"""The Python objects that describe one operation, from the tree's node to a machine's instruction."""
_BYTES_PER_TERM = 20
_COPIES_OF_PORTS, _COPIES_OF_A_STEP, _COPIES_OF_A_TURN = 4, 1.5, 3


class Footprint(NamedTuple):
    """Bytes of a program. All but `description` are for plain float64, and double in wide arithmetic."""

    description: int
    shared: int
    """What the shared stage takes while it runs."""
    handed: int
    buffer: int
    """For each row in flight."""
    step: int
    """For each row in flight, where an array library copies the tables of a large step."""
    ports: int
    """For each row of a chunk: its arguments and results on their way."""
    draw: int
    """The same for each assignment that a row traces."""
    turn: int = 0
    """In a loop, for each step of a row of a chunk: what it takes, saves and gives."""

    @classmethod
    def of(cls, program: Program) -> "Footprint":
        shared, rows = program.shared, program.rows
        operations = [operation for stage in (shared, *program.stages) for operation in stage.operations]
        terms = sum(p.operations for p in {operation.pattern for operation in operations} if isinstance(p, Terms))
        trace = sum(array.nbytes for array in rows.trace.arrays) + 16 * program.widest if rows.trace else 0
        listed = _BYTES_PER_OPERATION * len(operations) + _BYTES_PER_TERM * terms
        footprint = cls(
            description=listed + program.constants.nbytes + trace,
            shared=8 * (shared.in_order.cells + shared.input_cells + shared.output_cells) + _step_bytes(shared),
            handed=8 * shared.output_cells,
            buffer=8 * rows.in_order.cells,
            step=_step_bytes(rows),
            ports=8 * _COPIES_OF_PORTS * (rows.input_cells + rows.output_cells + len(rows.codes)),
            draw=16 * len(program.network.tree.sizes),
        )
        if not (loop := program.loop):
            return footprint
        own = sum(loop.registers) + sum(block.size for blocks, _ in loop.results for block in blocks if block.products)
        turn = loop.stack + _COPIES_OF_A_TURN * (loop.step_cells + sum(loop.channels) + len(rows.codes))
        return footprint._replace(ports=8 * _COPIES_OF_PORTS * own, turn=8 * turn)

    def for_draws(self, draws: int) -> "Footprint":
        if draws and self.turn:
            return self._replace(turn=self.turn + 2 * draws * self.draw)
        return self._replace(ports=self.ports + draws * self.draw) if draws else self

    def for_steps(self, steps: int) -> "Footprint":
        """With so many in flight."""
        return self._replace(ports=self.ports + steps * self.turn, turn=0)

    def one_row(self, parts: int = 1) -> int:
        """The least that a call needs."""
        return self.description + parts * max(self.shared, self.handed + self.buffer + self.step + self.ports)

    def spare(self, limit: int) -> int:
        """What is left of `limit` for rows, counted in plain float64, if they may have to be redone in wide."""
        return (limit - self.description) // 2 - self.handed


def _step_bytes(stage: Stage) -> int:
    steps = {operation.pattern for operation in stage.operations}
    cells = (s.size + s.cells(s.x) + s.cells(s.y) for s in steps if isinstance(s, Dense))
    return int(8 * _COPIES_OF_A_STEP * max(cells, default=0))


def _rough_bytes(network: Network) -> int:
    """Without writing a program."""
    tree = network.tree
    return 8 * (sum(tree.node_cells) + tree.peak_cells(True)) + 4 * _BYTES_PER_OPERATION * len(tree.inputs)


def _is_plain(network: Network) -> bool:
    """Whether `run_directly` can take it."""
    tree = network.tree
    special = network.open, network.traced, network.supports, network.relations, network.mirrored
    is_whole = not (tree.sliced or tree.phases or tree.counts) and len(tree.inputs) > 1
    return network.semiring is Semiring.LOG and is_whole and not any(special)


class Engine:
    """Equal only to itself, so that JAX can hold it as a static value. `Compiled` describes the options."""

    def __init__(self, network: Network, limits: Limits, *, reorder: bool, reused: bool, differentiable: bool) -> None:
        self.memory_limit, self.threads = limits.memory, limits.cores
        self.network, self.reused, self.limits = network, reused, limits
        self.underflows = False
        """Whether most rows of a loop came near underflow in the last call. That only decides what is tried first."""
        self.seconds_without_kernels = 0.0
        """A forecast of what NumPy has taken while they were being compiled."""
        self.idle_machines: list[Any] = []
        self._programs: dict[tuple[Any, ...], tuple[Program, Footprint]] = {}
        self._listings = self._listed(network)
        if self._listings and not network.parts:
            self.network = network = replace(network, tree=self._listings[0].counted())
        trees = [own.counted() for own in self._listings] if network.parts else []
        for tree in (trees := trees or [part.tree for part in network.each]):
            refuse_if_too_large(tree, limits)
        # Lost range doubles every cell, and so does a tangent.
        parts = (
            2 if network.semiring.logarithmic and network.semiring.arithmetics[0].ordinary else 1
        ) << differentiable
        keep_all = differentiable or network.traced or (not network.open and bool(network.cells[Port.TARGETS]))
        is_single = not (reused or network.open or self._listings) and (network.picks_best or not network.traced)
        if is_single and not network.parts and network.tree.seconds >= thresholds.SLICED_SECONDS:
            from contract.planning import slice_for_cache

            self.network = replace(network, tree=slice_for_cache(network.tree, keep_all=keep_all))
        tree = self.network.tree
        self.rough_bytes = 0 if network.parts else _rough_bytes(self.network)
        is_roomy = not network.parts and _SURELY_FITS * parts * self.rough_bytes <= self.memory_limit
        is_cheap = not reused or tree.operations <= thresholds.DIRECT_OPERATIONS * len(tree.inputs)
        self.direct_runs = thresholds.DIRECT_RUNS if is_roomy and is_cheap and _is_plain(self.network) else 0
        """How many more single rows may run without a program."""
        if self.direct_runs:
            return
        if not network.parts:
            self._slice_to_fit(limits, parts, keep_all=keep_all, reorder=reorder and not self._listings)
        elif (need := 8 * parts * max(tree.peak_cells(True) for tree in trees)) > min(limits.memory, 8 * _MAX_CELLS):
            raise self._too_wide(need)

    def _listed(self, network: Network, *, must: bool = False) -> list["Listing"]:
        """One for each part; or none, where dense tables or masks of them serve as well."""
        must = must or bool(network.relations)
        is_short = network.tree.seconds < thresholds.LEAST_LISTING_SECONDS
        is_short = is_short and network.tree.operations <= self.limits.operations
        if not must and (is_short or network.open or (all(map(np.all, network.constants)) and not network.supports)):
            return []
        from contract.program.listing import listings

        with collector_paused():
            return listings(network, self.limits, reused=self.reused, must=must)

    def _too_wide(self, need: int) -> TooLargeError:
        return TooLargeError(
            f"One row of this sequence needs {readable_bytes(need)} (width {self.network.tree.width}), over "
            f"memory_limit={readable_bytes(self.memory_limit)}. Its steps cannot be sliced. Raise the limit, or unroll "
            "the model."
        )

    @cached_property
    def has_moderate_constants(self) -> bool:
        """Whether none is much above one, once its power of two is taken out."""
        pairs = zip(self.network.constants, self.network.magnitudes, strict=True)
        return all(np.ldexp(table.max(initial=0), -exponent) <= 4 for table, (exponent, _) in pairs)

    def gradient_form(self, form: Form, hole: tuple[Port, ...], rows: Any, steps: Any) -> Form | None:
        """One that gives the totals and their gradients in one run, unless each row's own gradient of the shared
        port would cost more than the pass that this saves."""
        if not hole or not (self.network.parts or self._has_only_a_total(hole)):
            return None
        cells = self.network.cells[Port.SHARED] * (Port.SHARED in hole and not form.spread)
        if cells > thresholds.FEW_CELLS:
            is_known = isinstance(rows, int) and isinstance(steps, int)
            saved = is_known and steps * self.network.tree.operations * (rows > 1 or thresholds.STEPS_TO_KEEP_APART)
            if saved < thresholds.STEPS_TO_KEEP_APART * cells or 8 * rows * cells > self.memory_limit // 16:
                return None
        return Form((), hole, form.spread, with_totals=True)

    def _has_only_a_total(self, hole: tuple[Port, ...]) -> bool:
        network = self.network
        return hole == (Port.ROWS,) and not (network.open or network.tree.sliced or network.cells[Port.TARGETS])

    def check_steps(self, steps: Any) -> None:
        if isinstance(steps, int) and (operations := steps * self.network.tree.operations) > self.limits.operations:
            raise TooLargeError(
                f"These {steps:,} steps need {readable_count(operations)} operations a row, over max_operations="
                f"{readable_count(self.limits.operations)}. Ask for less, or raise the limit."
            )

    def window(self, form: Form, rows: int, steps: int, draws: int) -> int:
        """How many steps of so many rows the host takes at a time."""
        loop, footprint = self.program(form).loop, self.footprint(form).for_draws(draws)
        room = footprint.spare(self.memory_limit) // (self.threads if rows > 1 else 1) // rows
        room -= footprint.buffer + footprint.step + footprint.ports
        if steps * footprint.turn <= min(room, (thresholds.RETRACED_BYTES if loop.returns else 0) // rows):
            return steps
        fitting = min(room // 2, max(thresholds.WINDOW_BYTES // rows, footprint.ports)) // footprint.turn
        # The registers at the start of each window are kept for the way back.
        return max(fitting, isqrt(steps * 8 * loop.registers[1] // footprint.turn) * loop.returns, loop.parts)

    def least_for_steps(self, form: Form, steps: int, draws: int) -> Footprint:
        """That of the shortest window. Raises `TooLargeError` if one row does not fit even so."""
        loop, footprint = self.program(form).loop, self.footprint(form).for_draws(draws)
        least = 2 * isqrt(steps * 8 * loop.registers[1] // footprint.turn) * loop.returns
        return self.checked(footprint.for_steps(min(steps, max(least, loop.parts))))

    def checked(self, footprint: Footprint) -> Footprint:
        if footprint.one_row(2) > self.memory_limit:
            raise self._too_wide(footprint.one_row(2))
        return footprint

    def _slice_to_fit(self, limits: Limits, parts: int, *, keep_all: bool, reorder: bool) -> None:
        tree = whole = self.network.tree
        cells = min(self.memory_limit // (8 * parts), _MAX_CELLS)
        for _ in range(_SLICING_ROUNDS):
            if tree.peak_cells(keep_all) > cells:
                from contract.planning import slice_tree

                try:
                    tree = slice_tree(whole, cells, keep_all=keep_all, reorder=reorder)
                except TooLargeError:
                    break
                refuse_if_too_large(tree, limits, self.memory_limit)
                self.network, self._programs = replace(self.network, tree=tree), {}
                self._listings = self._listings and self._listed(self.network, must=True)
                vars(self).pop("_layouts", None)
            if sum(table.nbytes for table in self.network.constants) > self.memory_limit:
                break
            footprint = self.footprint(Form())
            fixed = footprint.description + parts * footprint.ports
            if footprint.one_row(parts) <= self.memory_limit:
                return
            if fixed >= self.memory_limit:
                break
            share = (self.memory_limit - fixed) / (footprint.one_row(parts) - fixed)
            cells = int(min(cells, tree.peak_cells(keep_all)) * share * 0.9)
        raise TooLargeError(
            f"No slicing fits this contraction in memory_limit={readable_bytes(self.memory_limit)}, which must also "
            f"hold its tables, its results and the description of its {len(whole.merges):,} steps. Unsliced, its "
            f"intermediate tables take {readable_bytes(8 * whole.peak_cells(keep_all))}. Raise the limit."
        )

    @cached_property
    def _layouts(self) -> list[Layout]:
        network = self.network
        sparse = min(self.memory_limit // 4, 3 << 30) if self.reused and not network.tree.sliced else 0
        layouts = [own.layout() for own in self._listings] or [lay_out(p, sparse_memory=sparse) for p in network.each]
        if network.traced or not (sparse or self._listings) or network.tree.operations < thresholds.ALWAYS_LISTED:
            return layouts
        from contract.program.minimising import minimised
        from contract.program.views import without_views

        layouts = [without_views(layout, network) for layout in layouts]
        return [minimised(layout, network) for layout in layouts] if self.reused else layouts

    def _built(self, form: Form, dtype: Any, wide: bool, doubts: bool = False) -> tuple[Program, Footprint]:
        network = self.network
        # Rescaling would tie an open network's outputs together, so it is done only where range is checked.
        rescales = network.semiring.logarithmic and not (
            network.open and (wide or not network.semiring.arithmetics[0].ordinary)
        )
        # A quarter of the exponent's range is half the way to the floor of linear arithmetic.
        bits = (256 if dtype == np.float64 else 32) if rescales else None
        defers = bool(network.parts) and Port.SHARED in form.hole and not wide
        if (key := (form, bits, defers, doubts)) in self._programs:
            return self._programs[key]
        if form.remainders or form.coarse:
            program, footprint = self._built(form._replace(remainders=False, coarse=False), dtype, wide, doubts)
            return self._programs.setdefault(key, (replace(program, form=form), footprint))
        with collector_paused():
            if network.parts:
                from contract.program.repeating import LoopBuilder

                program = LoopBuilder(network, self._layouts, form, bits, defers=defers, doubts=doubts).program()
            else:
                program = Builder(network, self._layouts, form, bits).program()
            return self._programs.setdefault(key, (program, Footprint.of(program)))

    def program(self, form: Form, dtype: Any = np.float64, *, wide: bool = False) -> Program:
        """`wide` says that it is for redoing rows."""
        return self._built(form, dtype, wide)[0]

    def program_for(self, form: Form, arithmetic: Arithmetic) -> Program:
        """For an arithmetic after the first of a ladder."""
        return self._built(form, arithmetic.dtype, not arithmetic.doubting, arithmetic.doubting)[0]

    # JAX's caches hold a callable parameter of a primitive weakly, and keep any other alive with all its buffers.
    __call__ = program

    def footprint(self, form: Form, dtype: Any = np.float64) -> Footprint:
        return self._built(form, dtype, False)[1]

    def check_memory(self, form: Form, dtype: Any, parts: int) -> None:
        """Slicing leaves room for first derivatives of the targets; higher ones may not fit."""
        need = self.footprint(form, dtype).one_row(parts)
        if need > self.memory_limit and not form.is_value:
            raise TooLargeError(
                f"This derivative needs {readable_bytes(need)} for one row, over memory_limit="
                f"{readable_bytes(self.memory_limit)}. Raise the limit, or pass a plan that was made for a lower one."
            )


def refuse_if_too_large(tree: Tree, limits: Limits, sliced_for: int | None = None) -> None:
    """Raises `TooLargeError`, with what the tree would need, if it has more operations than allowed."""
    if tree.operations <= limits.operations:
        return
    largest = tree.largest
    cause = f"width {tree.width}, largest table {readable_count(largest)} cells or {readable_bytes(8 * largest)}"
    advice = "Ask for less, search for a better path, or raise the limit."
    if sliced_for is not None:
        cause = f"in {readable_count(tree.slices)} slices, to fit memory_limit={readable_bytes(sliced_for)}"
        advice = "Raise either limit, or search for a better path."
    raise TooLargeError(
        f"This contraction needs {readable_count(tree.operations)} operations a row ({cause}), "
        f"over max_operations={readable_count(limits.operations)}. {advice}"
    )
