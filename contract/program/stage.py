"""Places the tables of a list of operations in one buffer of cells, reusing a table's cells after its last reader."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from contract.program.circuit import NONE, Circuit, Operation, Pattern, needed
from contract.program.trace import TERMS, Trace

ZERO, ONE, FIRST_INPUT = 0, 1, 2
"""Every buffer starts with these two constants, then its inputs, then the vectors that its codes stand for."""
_SMALL_OUTPUT = 64


def stretches(starts: Any, sizes: Any) -> np.ndarray:
    """The cells from each start on, one stretch after another."""
    starts, sizes = np.asarray(starts, np.int64), np.asarray(sizes, np.int64)
    return (np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())).astype(np.int32)


class Instruction(NamedTuple):
    """An `Operation` on positions in the buffer. If `handed`, x is a position in the shared stage's outputs."""

    pattern: Pattern | None
    size: int
    out: int
    x: int
    y: int
    base: int
    handed: bool
    checked: bool
    """Whether the result is a value, whose positive cells must stay far from underflow."""


class Schedule(NamedTuple):
    levels: list[list[Instruction]]
    """No instruction reads or overwrites what another of its level writes."""
    cells: int
    outputs: np.ndarray
    """(runs, 2): position and size of each output; a position of `NONE` stands for zeros."""
    kept: np.ndarray
    """(choices, 2, 2): for x and y of each choice of the trace, its position and whether it is handed."""

    @property
    def output_runs(self) -> list[list[int]]:
        """`outputs`, with those that lie side by side as one."""
        runs: list[list[int]] = []
        for start, size in self.outputs.tolist():
            if runs and start > ZERO and sum(runs[-1]) == start and runs[-1][0] != NONE:
                runs[-1][1] += size
            else:
                runs.append([start, size])
        return runs

    def output_cells(self) -> np.ndarray:
        starts, sizes = self.outputs.T
        return np.where(np.repeat(starts == NONE, sizes), ZERO, stretches(starts, sizes))


@dataclass(frozen=True, eq=False)
class Stage:
    circuit: Circuit
    operations: list[Operation]
    inputs: list[int]
    outputs: list[tuple[int, int]]
    """(table, size); the table is `NONE` where the output is zero."""
    one: int
    codes: Sequence[int] = ()
    handed: Sequence[int] = ()
    """The shared stage's outputs."""
    trace: Trace | None = None
    kept: Sequence[int] = ()
    """The tables that the trace reads."""
    prepared: dict = field(default_factory=dict, repr=False)
    """What each back end has made of this stage."""

    def only(self, count: int) -> "Stage":
        """For the first so many outputs alone."""
        operations = needed(self.operations, [table for table, _ in self.outputs[:count]])
        return replace(self, operations=operations, outputs=self.outputs[:count], trace=None, kept=(), prepared={})

    @cached_property
    def input_cells(self) -> int:
        return sum(self.circuit.sizes[table] for table in self.inputs)

    @cached_property
    def output_cells(self) -> int:
        return sum(size for _, size in self.outputs)

    @cached_property
    def output_runs(self) -> np.ndarray:
        """(runs, 2), for the schedule `in_order`."""
        return np.array(self.in_order.output_runs, np.int64).reshape(-1, 2)

    @cached_property
    def handed_starts(self) -> dict[int, int]:
        """Where each handed table begins among the shared stage's outputs."""
        starts = accumulate((self.circuit.sizes[table] for table in self.handed), initial=0)
        return dict(zip(self.handed, starts, strict=False))

    @cached_property
    def code_sizes(self) -> np.ndarray:
        return np.array([self.circuit.sizes[table] for table in self.codes], np.int64)

    @cached_property
    def code_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """For each cell that the codes stand for, its column and its state."""
        sizes = self.code_sizes
        return np.repeat(np.arange(len(sizes)), sizes), stretches(0, sizes)[:, None]

    def allowed(self, codes: Any) -> Any:
        """The vectors that codes of shape (rows, columns) stand for, as booleans of shape (cells, rows)."""
        columns, states = self.code_cells
        picked = codes.T[columns]
        return (picked == states) | (picked == -1)

    @cached_property
    def work(self) -> int:
        """Multiplications and divisions for one row."""
        sizes = self.circuit.sizes
        return sum(sizes[out] if pattern is None else pattern.operations for out, pattern, *_ in self.operations)

    @cached_property
    def draw_work(self) -> int:
        """The same for one assignment."""
        return int(self.trace.steps[:, TERMS].sum()) + 8 * len(self.trace.steps) if self.trace else 0

    @cached_property
    def depths(self) -> list[int]:
        depth: dict[int, int] = defaultdict(int)
        for out, _, x, y, base in self.operations:
            depth[out] = 1 + max(depth[x], depth[y], depth[base])
        return [depth[operation.out] for operation in self.operations]

    @cached_property
    def in_order(self) -> Schedule:
        """One instruction at a time: the least memory and the best use of a cache."""
        return self._place([[operation] for operation in self.operations])

    @cached_property
    def by_level(self) -> Schedule:
        """Each instruction as early as it can run: the fewest calls into an array library."""
        depths = self.depths
        order = sorted(range(len(depths)), key=depths.__getitem__)
        return self._place([[self.operations[i] for i in level] for _, level in groupby(order, depths.__getitem__)])

    def _place(self, levels: list[list[Operation]]) -> Schedule:
        sizes, signed = self.circuit.sizes, self.circuit.signed
        given = [*self.inputs, *self.codes]
        *starts, end = accumulate((sizes[table] for table in given), initial=FIRST_INPUT)
        position = {NONE: NONE, self.one: ONE} | dict(zip(given, starts, strict=True))
        handed, written = self.handed_starts, {operation.out for operation in self.operations}
        # Small outputs lie side by side, so that they can be moved together.
        for table, size in self.outputs:
            if table in written and table not in position and size < _SMALL_OUTPUT:
                position[table], end = end, end + size
        last_read = {table: i for i, level in enumerate(levels) for operation in level for table in operation[2:]}
        for table in (*position, *handed, *self.kept, *(table for table, _ in self.outputs)):
            last_read.pop(table, None)
        expiring = defaultdict(list)
        for table, i in last_read.items():
            expiring[i].append(table)

        free: dict[int, list[int]] = defaultdict(list)
        placed = []
        for i, level in enumerate(levels):
            instructions = []
            for out, pattern, x, y, base in level:
                if out not in position:
                    room = _room(sizes[out])
                    position[out], end = (free[room].pop(), end) if free[room] else (end, end + room)
                is_handed = x in handed
                where = position[out], handed[x] if is_handed else position[x], position[y], position[base]
                instructions.append(Instruction(pattern, sizes[out], *where, is_handed, not signed[out]))
            placed.append(instructions)
            for table in expiring.get(i, ()):
                free[_room(sizes[table])].append(position[table])
        outputs = np.array([(position[table], size) for table, size in self.outputs], np.int64).reshape(-1, 2)
        kept = [(handed[table], True) if table in handed else (position[table], False) for table in self.kept]
        return Schedule(placed, end, outputs, np.array(kept, np.int32).reshape(-1, 2, 2))


@lru_cache(maxsize=4096)
def _room(size: int) -> int:
    """Rounds up by at most an eighth, so that tables of nearly equal size can take each other's place.

    The result is odd, or tables whose sizes are powers of two would all compete for the same sets of a cache.
    """
    shift = max(0, size.bit_length() - 4)
    return -(-size >> shift) << shift | (size >= 8)
