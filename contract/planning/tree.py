"""Contraction trees and what they cost."""

from __future__ import annotations

import bisect
import math
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from contract import thresholds
from contract.errors import PathError
from contract.limits import collector_paused
from contract.planning.elimination import Forest, Merge, Scope

# Counts are exact integers of any size, and a float ends at 2 ** 1024.
_HUGE = 1 << 900
# Heuristics soon stop choosing with care once a table passes 2 ** MAX_BITS cells.
MAX_BITS = 48


Savings = tuple[tuple[Scope, float], ...]
"""Sets of up to four labels, each with the bits that zeros are expected to take from a table that has them all."""


class Phase(NamedTuple):
    """Labels that are reduced after all that come before them, by a maximum or else by the semiring's own sum."""

    labels: frozenset[int]
    maximum: bool = True
    halvings: int = 0
    """With weight `w = 2 ** -halvings`, the sum is the power sum `sum(x ** (1 / w)) ** w`."""


class Counts(NamedTuple):
    """The most cells that each node keeps, and the most terms that each merge has, once zeros are left out."""

    cells: tuple[int, ...]
    terms: tuple[int, ...]


class _Steps(NamedTuple):
    scopes: tuple[Scope, ...]
    summed: tuple[Scope, ...]
    private: dict[int, Scope]


@dataclass(frozen=True, repr=False)
class Tree:
    """A pairwise contraction of `inputs` to `output`, on integer labels that index `sizes`.

    Nodes `0 .. len(inputs) - 1` are the operands, and merge k makes node `len(inputs) + k` from two earlier nodes.
    The `sliced` labels are fixed to each of their values in turn, and the results are added.

    `phases` constrain the order. The labels in none of them go first, and a label stays open for as long as its table
    has one of an earlier phase. So any merges are valid, though not all are cheap. A phase is sliced only once all
    later ones are.

    A label that one operand holds alone is summed out of it before its merge where that is no dearer (`presummed`).
    Without this no tree over a pairwise model with k states could cost less than k^3.

    With `counts`, which hold for these merges alone, every cost is that of the live cells and terms.
    """

    inputs: tuple[Scope, ...]
    output: Scope
    sizes: tuple[int, ...]
    merges: tuple[Merge, ...]
    sliced: Scope = ()
    phases: tuple[Phase, ...] = ()
    counts: Counts | None = None

    def __post_init__(self) -> None:
        for name in "inputs", "merges":
            object.__setattr__(self, name, tuple(map(tuple, getattr(self, name))))
        for name in "output", "sliced":
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "sizes", tuple(map(int, self.sizes)))
        check_labels(self.inputs, self.output, self.sizes)
        self._check_merges()
        if self.sliced and len(self.sliceable.intersection(self.sliced)) < len(self.sliced):
            raise PathError(f"Cannot slice {self.sliced}. Expected distinct labels of the operands, not of the output.")

    def _check_merges(self) -> None:
        used: set[int] = set()
        suspects = () if _are_pairs_in_order(self.merges, len(self.inputs)) else self.merges
        for node, merge in enumerate(suspects, len(self.inputs)):
            if len(merge) != 2:
                raise PathError(f"The merge {merge} is not a pair. Use Tree.from_path for other steps.")
            for child in merge:
                if not 0 <= child < node or child in used:
                    cause = "is merged twice" if child in used else "does not exist yet"
                    raise PathError(f"The merge {merge} that makes node {node} takes node {child}, which {cause}.")
                used.add(child)
        if len(self.inputs) - len(self.merges) > 1:
            raise PathError(
                f"The path does not finish: it leaves {len(self.inputs) - len(self.merges)} of {len(self.inputs)} "
                "operands over. Add steps until one is left."
            )

    def __reduce__(self) -> tuple[type[Tree], tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return (
            f"Tree({len(self.inputs)} operands, width {self.width}, "
            f"2^{math.log2(self.operations or 1):.2f} operations, {self.slices} slices)"
        )

    @classmethod
    @collector_paused()
    def from_heuristic(cls, inputs: Sequence[Scope], output: Scope, sizes: Sequence[int], heuristic: str) -> Tree:
        return cls(tuple(inputs), output, tuple(sizes), Forest(inputs, output, sizes).finish(heuristic, MAX_BITS))

    @classmethod
    def from_greedy(cls, inputs: Sequence[Scope], output: Scope, sizes: Sequence[int]) -> Tree:
        """opt_einsum's, in its form of single assignments, which unlike a path is read in linear time."""
        from opt_einsum.paths import ssa_greedy_optimize

        merges = ssa_greedy_optimize(list(map(frozenset, inputs)), frozenset(output), dict(enumerate(sizes)))
        return cls(tuple(inputs), output, tuple(sizes), merges)

    @classmethod
    def from_order(cls, inputs: Sequence[Scope], output: Scope, sizes: Sequence[int], order: Iterable[int]) -> Tree:
        """Bucket elimination. Labels that need no summing are skipped, and missing ones follow by min-fill."""
        check_labels(inputs, output, sizes)
        forest = Forest(inputs, output, sizes)
        forest.eliminate(order)
        return cls(tuple(inputs), output, tuple(sizes), forest.finish())

    @classmethod
    def from_path(cls, inputs: Sequence[Scope], output: Scope, sizes: Sequence[int], path: Iterable[Any]) -> Tree:
        """Read an opt_einsum path: each step removes the operands at its positions and appends their product."""
        check_labels(inputs, output, sizes)
        steps = list(path)
        if steps and isinstance(steps[0], str) and steps[0] == "einsum_path":
            del steps[0]
        forest = Forest(inputs, output, sizes)
        live = list(range(len(inputs)))
        for number, step in enumerate(steps):
            positions = _read_step(number, step, len(live))
            nodes = [live[position] for position in positions]
            for position in sorted(positions, reverse=True):
                del live[position]
            live.append(forest.merge_all(nodes))
        return cls(tuple(inputs), output, tuple(sizes), tuple(forest.merges))

    @cached_property
    def _uses(self) -> Counter[int]:
        return Counter(chain.from_iterable(self.inputs))

    @cached_property
    def ranks(self) -> Counter[int]:
        """The phase of each label, counted from 1; it is 0 for a label in none."""
        return Counter({label: rank for rank, phase in enumerate(self.phases, 1) for label in phase.labels})

    @property
    def sliceable(self) -> set[int]:
        """The summed labels that have only sliced ones in later phases."""
        summed, ranks = self._uses.keys() - self.output, self.ranks
        last = max((ranks[label] for label in summed.difference(self.sliced) if self.sizes[label] > 1), default=0)
        powered = {label for phase in self.phases if phase.halvings for label in phase.labels}
        return {label for label in summed - powered if ranks[label] >= last}

    @cached_property
    def _steps(self) -> _Steps:
        uses, ranks, sizes = dict(self._uses), self.ranks, self.sizes
        uses.update({label: uses.get(label, 0) + 1 for label in self.output})
        fixed = {label for label in uses if sizes[label] == 1}.union(self.sliced)
        scopes = [s if fixed.isdisjoint(s) else tuple([x for x in s if x not in fixed]) for s in self.inputs]
        lone = {label for label, count in uses.items() if count == 1 and label not in ranks}
        private = {
            leaf: tuple([x for x in scope if x in lone])
            for leaf, scope in enumerate(scopes)
            if not lone.isdisjoint(scope)
        }
        # Per unmerged node, how many uses of each open label lie inside its subtree.
        inside = dict(enumerate([dict.fromkeys(scope, 1) for scope in scopes]))
        summed = []
        for node, (a, b) in enumerate(self.merges, len(self.inputs)):
            counts = inside[node] = inside.pop(a)
            closed = [*private.get(a, ()), *private.get(b, ())] if a in private or b in private else []
            for label, count in inside.pop(b).items():
                if label in counts and (count := count + counts[label]) == uses[label]:
                    closed.append(label)
                counts[label] = count
            if ranks:
                earliest = min((ranks[x] for x, count in counts.items() if count < uses[x]), default=len(self.phases))
                closed = [x for x, count in counts.items() if count == uses[x] and ranks[x] <= earliest]
                closed.sort(key=ranks.__getitem__)
            for label in closed:
                del counts[label]
            scopes.append(tuple(counts))
            summed.append(tuple(closed))
        return _Steps(tuple(scopes), tuple(summed), private)

    def _cells_of(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """Per node, the labels still open after it (for a leaf, its own), without sliced ones or those of size 1."""
        return self._steps.scopes

    @property
    def summed(self) -> tuple[Scope, ...]:
        """Per merge, the labels of its two operands that its result lacks."""
        return self._steps.summed

    @cached_property
    def node_cells(self) -> tuple[int, ...]:
        """Per node, the size of its table in one slice."""
        return tuple(map(min, self._dense_cells, self.counts.cells)) if self.counts else self._dense_cells

    @cached_property
    def _dense_cells(self) -> tuple[int, ...]:
        size = self.sizes.__getitem__
        return tuple([math.prod(map(size, scope)) if scope else 1 for scope in self.scopes])

    @cached_property
    def _costs(self) -> tuple[tuple[int, ...], dict[int, Scope]]:
        cells, private = self._dense_cells, self._steps.private
        costs, presummed = [], {}
        for node, (merge, summed) in enumerate(zip(self.merges, self.summed, strict=True), len(self.inputs)):
            product, before = cells[node] * self._cells_of(summed) if summed else cells[node], 0
            for leaf in merge:
                if leaf in private and product:
                    reduced = product // self._cells_of(private[leaf])
                    if cells[leaf] + reduced <= product:
                        presummed[leaf] = private[leaf]
                        product, before = reduced, before + cells[leaf]
            costs.append(before + product)
        return tuple(map(min, costs, self.counts.terms) if self.counts else costs), presummed

    @property
    def presummed(self) -> dict[int, Scope]:
        """For each leaf that is reduced alone before its merge, the labels summed out of it."""
        return dict(self._costs[1])

    @property
    def step_operations(self) -> tuple[int, ...]:
        """Per merge and slice, the product of the sizes of all its labels, plus the cells of presummed leaves."""
        return self._costs[0]

    @cached_property
    def slices(self) -> int:
        return self._cells_of(self.sliced)

    @cached_property
    def operations(self) -> int:
        """The multiply-adds of all steps, over all slices."""
        return sum(self.step_operations) * self.slices

    @cached_property
    def cells(self) -> int:
        """The cells that the merges write, in one slice."""
        return sum(self.node_cells[len(self.inputs) :])

    @cached_property
    def largest(self) -> int:
        """The cells of the largest result of a merge."""
        return max(self.node_cells[len(self.inputs) :], default=self._cells_of(self.output))

    @cached_property
    def width(self) -> int:
        """The most labels in one step, less one: the width of the tree decomposition that the steps form."""
        leaves, presummed = len(self.inputs), self._costs[1]
        steps = (
            len(scope) + len(summed) - sum(len(presummed.get(child, ())) for child in merge)
            for merge, scope, summed in zip(self.merges, self.scopes[leaves:], self.summed, strict=True)
        )
        return max(1, 1, *map(len, self.scopes[:leaves]), *steps) - 1

    @cached_property
    def order(self) -> Scope:
        """The labels as they are summed out: those of size 1 first, the sliced ones last."""
        pending = dict.fromkeys(self._uses)
        for label in (*self.output, *self.sliced):
            pending.pop(label, None)
        trivial = [label for label in pending if self.sizes[label] == 1]
        summed = [label for labels in self.summed for label in labels]
        return (*dict.fromkeys([*trivial, *summed, *pending]), *self.sliced)

    @cached_property
    def path(self) -> tuple[tuple[int, ...], ...]:
        """The opt_einsum path: a pair per merge, each preceded by a step of one operand per presummed leaf."""
        if len(self.inputs) == 1:
            return ((0,),)
        presummed = self._costs[1]
        # An operand's ticket is its time of arrival in the list, which therefore stays sorted.
        live = list(range(len(self.inputs)))
        tickets = dict(enumerate(live))
        path: list[tuple[int, ...]] = []

        def take(children: Iterable[int], node: int) -> None:
            positions = sorted(bisect.bisect_left(live, tickets.pop(child)) for child in children)
            for position in reversed(positions):
                del live[position]
            tickets[node] = len(self.inputs) + len(path)
            live.append(tickets[node])
            path.append(tuple(positions))

        for node, merge in enumerate(self.merges, len(self.inputs)):
            for child in merge:
                if child in presummed:
                    take((child,), child)
            take(merge, node)
        return tuple(path)

    @cached_property
    def seconds(self) -> float:
        """The modelled time of one forward pass, over all slices."""
        traffic = (sum(self.node_cells) + self.cells) * self.slices
        return _seconds(self.operations, traffic, len(self.merges) * self.slices)

    @property
    def avoidable_seconds(self) -> float:
        """The part of that which a better tree might save. Every tree has to read the operands."""
        operands = sum(self.node_cells[: len(self.inputs)])
        if self.operations <= 2 * min(operands, _HUGE):
            return 0.0
        return max(self.seconds - _seconds(operands, operands, len(self.merges)), 0.0)

    def peak_cells(self, keep_all: bool) -> int:
        """The working memory of one slice, with room for the copies that a step makes of its operands and result.

        With `keep_all` every intermediate is stored for the adjoint pass. Otherwise each is freed once merged.
        """
        cells, leaves = self.node_cells, len(self.inputs)
        largest = max(cells, default=1)
        if keep_all:
            return self.cells + 4 * largest
        live = peak = 0
        for node, merge in enumerate(self.merges, leaves):
            live += cells[node]
            peak = max(peak, live)
            live -= sum(cells[child] for child in merge if child >= leaves)
        return peak + 2 * largest


def greedy_seconds(inputs: Sequence[Scope]) -> float:
    """opt_einsum's greedy scores each pair of scopes that share a label, unless every operand holds that."""
    scopes = set(map(frozenset, inputs))
    uses = Counter(label for scope in scopes for label in scope)
    return thresholds.SECONDS_PER_PAIR * sum(n * (n - 1) // 2 for n in uses.values() if n < len(scopes))


def _seconds(operations: int, cells: int, steps: int) -> float:
    rates = thresholds.SECONDS_PER_OPERATION, thresholds.SECONDS_PER_CELL, thresholds.SECONDS_PER_STEP
    return sum(min(count, _HUGE) * rate for count, rate in zip((operations, cells, steps), rates, strict=True))


@dataclass(frozen=True)
class Objective:
    """A step costs its operations plus `per_cell * cells ** exponent`, for the cells of its result.

    An exponent above 1 is a smooth stand-in for the largest table, by which finished trees are then ranked.
    """

    per_cell: float = 0.0
    exponent: int = 1
    savings: Savings = ()
    """An estimate that guides the annealer alone."""

    def rank(self, tree: Tree) -> tuple[int, int]:
        """A key that sorts better trees first."""
        if self.exponent > 1:
            return tree.largest, tree.operations
        numerator, denominator = float(self.per_cell).as_integer_ratio()
        return tree.operations + tree.cells * tree.slices * numerator // denominator, tree.cells


# Every intermediate is written once and read once. Reading the operands costs the same in every tree.
TIME = Objective(2 * thresholds.SECONDS_PER_CELL / thresholds.SECONDS_PER_OPERATION)
OBJECTIVES = {"flops": Objective(), "size": Objective(1.0, 2), "time": TIME}


def check_labels(inputs: Iterable[Scope], output: Scope, sizes: Sequence[int]) -> None:
    """Raise `PathError` unless every scope holds distinct indices into `sizes`."""
    scopes = (*inputs, output)
    labels = set().union(*scopes)
    is_distinct = sum(map(len, scopes)) == sum(map(len, map(set, scopes)))
    if is_distinct and min(labels, default=0) >= 0 and max(labels, default=-1) < len(sizes):
        return
    for scope in scopes:
        if scope and (min(scope) < 0 or max(scope) >= len(sizes) or len(set(scope)) < len(scope)):
            raise PathError(f"The scope {scope} is not valid. Expected distinct labels from 0 to {len(sizes) - 1}.")


def _are_pairs_in_order(merges: Sequence[Merge], leaves: int) -> bool:
    """Whether each takes two earlier nodes that no other takes. This is far quicker than to find one that does not."""
    nodes = set(chain.from_iterable(merges))
    are_pairs = set(map(len, merges)) <= {2} and len(nodes) == 2 * len(merges)
    return (
        are_pairs
        and min(nodes, default=0) >= 0
        and all(map(operator.lt, map(max, merges), range(leaves, leaves + len(merges))))
    )


def _read_step(number: int, step: Any, operands: int) -> list[int]:
    try:
        positions = [operator.index(position) for position in step]
    except TypeError:
        positions = []
    if not positions:
        raise PathError(f"Step {number} of the path is {step!r}. Expected a tuple of operand positions, as in (0, 1).")
    if len(set(positions)) < len(positions):
        raise PathError(f"Step {number} of the path, {step!r}, names an operand twice.")
    if min(positions) < 0 or max(positions) >= operands:
        raise PathError(
            f"Step {number} of the path, {step!r}, is out of range: {operands} operands are left by then. "
            "Each step removes its operands from the list and appends their product."
        )
    return positions
