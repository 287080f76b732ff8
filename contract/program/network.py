"""What a program computes: one scalar, the total Z, and derivatives of it.

Every contraction is put in this one shape. A *target* is an operand of ones, which changes nothing in Z, and a result
is the derivative with respect to it. Usually the function is F = log Z of arguments that are logarithms, so that the
result is each cell's *share* of the total. In an *open* network it is Z itself, and the result is an einsum's output.

A *looped* network is a row of trees, each of which takes one table, the *carry*, from the one before it. One of them
is repeated for as many steps as the arguments have.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from math import frexp, prod
from typing import NamedTuple

import numpy as np

from contract import thresholds
from contract.algebra.semirings import Semiring
from contract.planning import Tree
from contract.relations import Relation


class Port(IntEnum):
    """Where an operand's cells come from. A port is a flat array that is cut into numbered blocks."""

    CONSTANT = 0
    CODES = 1
    SHARED = 2
    """The arguments that are the same for every row, with shape (cells,)."""
    ROWS = 3
    """The others, with shape (rows, cells)."""
    TARGETS = 4
    WEIGHT = 5
    """No operand: one number a row, which multiplies that row's F in a `Form`."""
    STEPS = 6
    """Arguments that each step has its own of. In a row's array, those of all steps follow the cells of `ROWS`."""
    STEP_TARGETS = 7
    """They follow `TARGETS` likewise."""
    CARRY = 8


BY_STEP = {Port.ROWS: Port.STEPS, Port.TARGETS: Port.STEP_TARGETS}
ARGUMENT_PORTS = Port.SHARED, Port.ROWS, Port.STEPS


class Source(NamedTuple):
    """The block that fills one operand. Operands with the same source are tied."""

    port: Port
    block: int


UNIT = Source(Port.CONSTANT, -1)
"""The scalar one. Merging a table with it sums labels out of that table alone."""
CARRY = Source(Port.CARRY, 0)


class Argument(NamedTuple):
    shape: tuple[int, ...]
    port: Port
    normalised: bool
    cells: np.ndarray | None = None
    """If only some of its flat positions are kept, those: the same number for each run along its last axis."""
    allowed: np.ndarray | None = None
    """Which of the kept cells may be other than zero, if not all."""

    @property
    def kept(self) -> tuple[int, ...]:
        """The shape of what reaches the port."""
        return self.shape if self.cells is None else self.cells.shape


class Part(NamedTuple):
    """One tree of a loop. Its output is the next one's `CARRY`, axis for axis. All parts have the same sizes."""

    tree: Tree
    sources: Sequence[Source]

    @property
    def entering(self) -> tuple[int, ...]:
        return self.tree.inputs[self.sources.index(CARRY)] if CARRY in self.sources else ()


class Operands:
    """Declares what fills the leaves of a tree. Codes, arguments and targets are later given, or returned, in the
    order in which they were declared. Arguments run faster if those of one size and kind are side by side."""

    def __init__(self) -> None:
        self.constants: dict[int, tuple[Source, np.ndarray]] = {}
        self.blocks: dict[Port, list[int]] = {port: [] for port in Port}
        self.arguments: list[Argument] = []
        self.mirrored: dict[Source, Source] = {}
        self.supports: dict[Source, bytes] = {}
        self.relations: dict[Source, Relation] = {}

    def constant(self, table: np.ndarray | Relation) -> Source:
        """Fixed, non-negative values (never logarithms), whose zeros may be exploited. One array has one source."""
        if id(table) not in self.constants:
            source = Source(Port.CONSTANT, len(self.constants))
            self.constants[id(table)] = source, np.ones(len(table)) if isinstance(table, Relation) else table
            self.relations |= {source: table} if isinstance(table, Relation) else {}
        return self.constants[id(table)][0]

    def code(self, size: int) -> Source:
        """A column of integers. Each stands for a one-hot vector, and -1 for a vector of ones. In a loop, each step
        has its own."""
        return self._block(Port.CODES, size)

    def target(self, cells: int, *, by_step: bool = False) -> Source:
        return self._block(Port.STEP_TARGETS if by_step else Port.TARGETS, cells)

    def carry(self, cells: int) -> Source:
        self.blocks[Port.CARRY] = [cells]
        return CARRY

    def target_like(self, argument: Source) -> None:
        """A result that needs no leaf: the shares of an argument's cells, in the mean of its uses. JAX cannot
        differentiate it."""
        self.mirrored[self.target(self.blocks[argument.port][argument.block])] = argument

    def argument(
        self,
        shape: tuple[int, ...],
        *,
        by_row: bool = False,
        by_step: bool = False,
        normalised: bool = False,
        blocks: Sequence[int] = (),
        allowed: np.ndarray | None = None,
    ) -> list[Source]:
        """An array of this shape, after batch axes if it is `by_row`, and after those and one of steps if `by_step`.
        It may be cut into `blocks` of so many cells.

        It is taken as zero outside `allowed`, and those zeros may be exploited. If `normalised`, it then goes through a
        log-softmax over its last axis.
        """
        port, cells = Port.STEPS if by_step else Port.ROWS if by_row else Port.SHARED, None
        if allowed is not None and allowed.ndim:
            runs = allowed.reshape(-1, shape[-1] if normalised else allowed.size)
            if (width := max(1, runs.sum(axis=1).max())) <= thresholds.DENSE_SHARE * runs.shape[1]:
                cells = np.sort(np.argsort(~runs, kind="stable")[:, :width]).astype(np.int32)
                cells += np.arange(0, runs.size, runs.shape[1], dtype=np.int32)[:, None]
                support, allowed = np.isin(np.arange(runs.size), cells), runs.ravel()[cells]
                self.supports[Source(port, len(self.blocks[port]))] = support.tobytes()
        argument = Argument(shape, port, normalised, cells, None if allowed is None or allowed.all() else allowed)
        self.arguments.append(argument)
        return [self._block(port, size) for size in blocks or [prod(argument.kept)]]

    def _block(self, port: Port, cells: int) -> Source:
        self.blocks[port].append(cells)
        return Source(port, len(self.blocks[port]) - 1)


Slot = tuple[Port, ...]


class Form(NamedTuple):
    """A derivative of any order, as the gradient of a multilinear form with respect to one of its slots.

    The form is the sum over rows of `w * D^n F[v_1, ..., v_n]`, where each direction `v_i` covers the ports of one
    slot, and `w` is 1 unless there is a slot `(Port.WEIGHT,)`. `given` lists the slots that are arguments and `hole`
    is the one that is the result. The form is symmetric, so transposing swaps the hole with a given slot, and
    differentiating adds a slot.
    """

    given: tuple[Slot, ...] = ()
    hole: Slot = ()
    spread: bool = False
    """Whether the shared port has a row axis after all, in every argument and result."""
    remainders: bool = False
    """Whether a value also gives what rounding took from its logarithms, without which they have no derivatives."""
    totals_only: bool = False
    """Whether a value leaves out the targets."""
    coarse: bool = False
    """Whether nothing reads the logarithms of a value's shares, so that one which underflows may be given as zero."""
    with_totals: bool = False
    """Whether this is the gradient of each row apart, also for the shared port, followed by the row's total."""

    @property
    def is_value(self) -> bool:
        """Whether this asks for F and the targets themselves, not for a derivative."""
        return not self.hole

    @property
    def ports(self) -> Slot:
        """Those of the result."""
        return self.hole or (() if self.totals_only else (Port.TARGETS,))

    @property
    def summed(self) -> list[int]:
        """Which of the results are sums over the rows."""
        return [i for i, port in enumerate(self.hole) if not self.by_row(port) and not self.with_totals]

    def by_row(self, port: Port) -> bool:
        return self.spread or port not in (Port.SHARED, Port.CONSTANT)


@dataclass(frozen=True, eq=False)
class Network:
    """A contraction tree with no output, and the source of each of its leaves. `Compiled` describes the options.

    Each sliced label of the tree takes one more column of codes, after those of `blocks[Port.CODES]`, that says which
    slice a row computes.

    The `parts` of a looped network are the start, one for each of the first steps, the one that is repeated, and the
    end. The start and the end take no step. `tree` and `sources` are those of the repeated one.
    """

    semiring: Semiring
    tree: Tree
    sources: tuple[Source, ...]
    blocks: Mapping[Port, Sequence[int]]
    constants: tuple[np.ndarray, ...]
    arguments: tuple[Argument, ...]
    mirrored: Mapping[Source, Source]
    open: bool
    traced: bool
    followers: tuple[tuple[tuple[int, ...], Source], ...]
    supports: Mapping[Source, bytes]
    """For an argument of which only some cells are kept, one byte for each cell of its table."""
    relations: Mapping[Source, Relation]
    """For a constant that holds only its ones, where they lie."""
    parts: tuple[Part, ...] = ()
    causal: bool = False
    resumed: bool = False

    @cached_property
    def each(self) -> list["Network"]:
        """The parts, as networks with the same blocks."""
        return [replace(self, tree=tree, sources=tuple(sources), parts=()) for tree, sources in self.parts] or [self]

    def keeps_few(self, source: Source) -> bool:
        """Whether a block holds only some cells of its table."""
        return source in self.supports or source in self.relations

    def head_and_step(self, port: Port) -> tuple[int, int]:
        """A row of the array of a port has so many columns of its own, and then so many for each step."""
        if port is Port.CODES:
            return (0, len(self.sizes(port))) if self.parts else (len(self.sizes(port)), 0)
        return self.cells[port], self.cells[BY_STEP[port]] if port in BY_STEP else 0

    def width(self, port: Port, steps: int) -> int:
        head, each = self.head_and_step(port)
        return head + steps * each if each else head

    def sizes(self, port: Port) -> tuple[int, ...]:
        if port is Port.WEIGHT:
            return (1,)
        if port is Port.CONSTANT:
            return tuple([table.size for table in self.constants])
        sliced = [self.tree.sizes[label] for label in self.tree.sliced] if port is Port.CODES else []
        return (*self.blocks[port], *sliced)

    @cached_property
    def mixed(self) -> bool:
        """Whether some steps take a maximum in place of the semiring's sum."""
        return any(phase.maximum for phase in self.tree.phases)

    @cached_property
    def picks_best(self) -> bool:
        return self.semiring.ladder(np, np.float64, self.mixed)[0].picks_best

    @cached_property
    def cells(self) -> dict[Port, int]:
        return {port: sum(self.sizes(port)) for port in Port}

    @cached_property
    def block_uses(self) -> dict[Port, np.ndarray]:
        """How many operands each block fills; in a loop, (parts, blocks)."""
        ports = Port.CONSTANT, *ARGUMENT_PORTS
        if self.parts:
            return {port: np.array([part.block_uses[port] for part in self.each]) for port in ports}
        uses = Counter(self.sources)
        counts = {port: len(self.constants) if port is Port.CONSTANT else len(self.blocks[port]) for port in ports}
        return {port: np.array([uses[Source(port, i)] for i in range(n)], np.int64) for port, n in counts.items()}

    @cached_property
    def mild(self) -> float:
        """Logarithms within this of zero need no centring in float64. A loop is rescaled after each step."""
        uses = sum(self.block_uses[port].sum(axis=1) for port in ARGUMENT_PORTS) if self.parts else np.inf
        return max(thresholds.MILD, thresholds.MILD_IN_A_STEP / max(1, np.max(uses)))

    @cached_property
    def normalised_runs(self) -> dict[Port, list[tuple[slice, int]]]:
        """The cells of each run of normalised arguments with one length of last axis, and that length."""
        runs: dict[Port, list[tuple[slice, int]]] = {}
        for port in ARGUMENT_PORTS:
            runs[port], start = [], 0
            own = (argument for argument in self.arguments if argument.port is port)
            for length, run in groupby(own, lambda argument: argument.normalised and argument.kept[-1]):
                stop = start + sum(prod(argument.kept) for argument in run)
                runs[port] += [(slice(start, stop), length)] if length else []
                start = stop
        return runs

    @cached_property
    def coded_cells(self) -> np.ndarray:
        """For each cell of the port `ROWS`, or in a loop of `STEPS`, the cell of a code's vector that it is always
        multiplied by, or -1."""
        own = Port.STEPS if self.parts else Port.ROWS
        starts = {port: np.cumsum((0, *self.sizes(port))) for port in (Port.CODES, own)}
        leaves, uses = list(zip(self.tree.inputs, self.sources, strict=True)), Counter(self.sources)
        coded = {scope: starts[port][block] for scope, (port, block) in leaves if port is Port.CODES}
        cells = np.full(self.cells[own], -1, np.int32)
        for scope, source in leaves:
            if source.port is own and scope in coded and uses[source] == 1 and source not in self.supports:
                first, stop = starts[own][source.block : source.block + 2]
                cells[first:stop] = coded[scope] + np.arange(stop - first)
        return cells

    @cached_property
    def magnitudes(self) -> list[tuple[int, int]]:
        """For each constant, the power of two to take out of it, and how many bits its positive entries span.

        That scaling is exact, and brings entries such as 1e300 within range.
        """
        magnitudes = []
        for table in self.constants:
            largest = table.max(initial=0)
            top, bottom = frexp(largest)[1], frexp(table.min(initial=largest, where=table > 0))[1]
            # The smallest entry must not lose digits, nor the largest overflow.
            magnitudes.append((min(top, max(0, bottom + 1000)) if abs(top) > 2 else 0, top - bottom))
        return magnitudes
