"""Trading operations for memory: fix a few labels to each of their values in turn."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

from contract import thresholds
from contract.errors import TooLargeError
from contract.planning.annealing import Schedule, anneal_tree
from contract.planning.tree import TIME, Objective, Tree

_MOST_SLICES = 1 << 48

# Beyond this no reordering would give a plan that anyone could run.
_MOST_OPERATIONS = 1e24
_SWEEPS, _MOST_MOVES = 2000, 3e6
_SWAPS = 8
_OBJECTIVES = (TIME, Objective(3.0))


def slice_tree(tree: Tree, max_cells: int, *, keep_all: bool, reorder: bool = True) -> Tree:
    """Slice labels, never the output's, until `peak_cells(keep_all) <= max_cells`, at the least cost found.

    With `reorder` the merges are annealed between choices where slicing alone would waste much, which may leave
    nothing to slice. Without it the merges stay as they are. The same arguments give the same tree.
    """
    if tree.peak_cells(keep_all) <= max_cells:
        return tree
    while (least := replace(tree, sliced=tuple(sorted(tree.sliceable)))).peak_cells(keep_all) > max_cells:
        if least.sliceable == tree.sliceable:
            raise TooLargeError(
                f"Even with every summed label sliced this contraction needs {least.peak_cells(keep_all)} cells, but "
                f"the limit is {max_cells}. Raise the memory limit, or ask for a smaller result."
            )
        tree = least
    slicer = _Slicer(max_cells, keep_all)
    best = slicer.fit(tree)
    wasteful = best is None or (
        best.operations > thresholds.REORDER_OVERHEAD * tree.operations and best.seconds > thresholds.REORDER_SECONDS
    )
    if reorder and wasteful and not tree.phases and tree.operations < _MOST_OPERATIONS:
        best = min(filter(None, [best, slicer.fit_reordering(tree)]), key=TIME.rank, default=None)
    if best is None:
        raise TooLargeError(
            f"This contraction needs {tree.peak_cells(keep_all)} cells, and fitting it into {max_cells} would take "
            f"over {_MOST_SLICES:.0e} slices. Raise the memory limit."
        )
    return best


def slice_for_cache(tree: Tree, *, keep_all: bool) -> Tree:
    """One row of a tree with huge tables waits for memory, on one core. Slices run as rows, on all cores and in cache.

    Returns `tree` itself unless slicing adds little work.
    """
    if 2 * thresholds.SECONDS_PER_OPERATION * tree.operations > tree.seconds:
        return tree
    slicer, best = _Slicer(thresholds.CACHED_CELLS, keep_all), tree
    while not slicer.fits(best) and (label := slicer.choose(best, ())) is not None:
        sliced = replace(best, sliced=(*best.sliced, label))
        work = sliced.operations + thresholds.OPERATIONS_PER_STEP * len(tree.merges) * sliced.slices
        if work > thresholds.SLICED_OVERHEAD * tree.operations:
            break
        best = sliced
    return best if best.slices >= thresholds.SLICES_AS_ROWS else tree


class _Slicer:
    def __init__(self, max_cells: int, keep_all: bool) -> None:
        self.max_cells = max_cells
        self.keep_all = keep_all
        self.runs = 0

    def fits(self, tree: Tree) -> bool:
        return tree.peak_cells(self.keep_all) <= self.max_cells

    def fit(
        self, tree: Tree, between: Callable[[Tree], Tree] = lambda tree: tree, barred: Collection[int] = ()
    ) -> Tree | None:
        """Slice label by label until the tree fits, then restore the labels that later choices made needless."""
        while not self.fits(tree):
            label = self.choose(tree, barred)
            if label is None or tree.slices > _MOST_SLICES:
                return None
            tree = between(replace(tree, sliced=(*tree.sliced, label)))
        earliest = min(map(tree.ranks.__getitem__, tree.sliced), default=0)
        for label in tree.sliced:
            if tree.ranks[label] == earliest and self.fits(restored := _restore(tree, label)):
                tree = restored
        return tree

    def fit_reordering(self, tree: Tree) -> Tree | None:
        """Anneal after every choice, then try another label in place of each: early choices suited another tree."""
        best = self.fit(self.anneal(tree), self.anneal)
        for turn in range(_SWAPS):
            if best is None or not best.sliced:
                break
            label = best.sliced[turn % len(best.sliced)]
            other = self.fit(self.anneal(_restore(best, label)), self.anneal, barred={label} if turn % 2 else ())
            best = min(best, other or best, key=TIME.rank)
        return best

    def anneal(self, tree: Tree) -> Tree:
        def projected_cost(tree: Tree) -> float:
            # Halving the memory again costs between nothing and a factor of two.
            excess = math.log2(tree.peak_cells(self.keep_all)) - math.log2(self.max_cells)
            return math.log2(TIME.rank(tree)[0] or 1) + 0.7 * max(excess, 0) + 0.3 * (excess > 0)

        self.runs += 1
        schedule = Schedule(min(_SWEEPS * len(tree.merges), _MOST_MOVES), beta=5.0, seed=self.runs)
        return min(tree, *(anneal_tree(tree, objective, schedule) for objective in _OBJECTIVES), key=projected_cost)

    def choose(self, tree: Tree, barred: Collection[int]) -> int | None:
        """The label that adds the least work for each halving of the memory.

        The peak itself is a poor guide, as it stays put until every one of the largest tables has shrunk. Memory is
        therefore taken as all cells with `keep_all`, and otherwise as their squares, which stress the large tables.
        """
        leaves, largest, operations = len(tree.inputs), max(tree.node_cells) or 1, sum(tree.step_operations) or 1
        memory: defaultdict[int, float] = defaultdict(float)
        work: defaultdict[int, float] = defaultdict(float)
        total = 0.0
        for node, (scope, cells) in enumerate(zip(tree.scopes, tree.node_cells, strict=True)):
            share = cells / largest
            if not self.keep_all:
                share **= 2
            elif node < leaves:
                # An operand is no working memory, and counts only through the copies made of the largest table.
                share **= 4
            total += share
            for label in scope:
                memory[label] += share
            if node >= leaves:
                step = tree.step_operations[node - leaves] / operations
                for label in (*scope, *tree.summed[node - leaves]):
                    work[label] += step

        def price(label: int) -> tuple[float, int]:
            size = tree.sizes[label]
            added = math.log1p(max(1 - work[label], 0.0) * (size - 1))
            saved = -math.log1p(-min(memory[label] / total * (1 - 1 / size), 1 - 1e-12))
            # The small constant ranks labels that are in every step, and so cost nothing, by what they save.
            return (added + 1e-3) / saved, label

        allowed = tree.sliceable.difference(barred)
        candidates = [x for x, share in memory.items() if share > 1e-100 and x in allowed and tree.sizes[x]]
        return min(candidates, key=price, default=None)


def _restore(tree: Tree, label: int) -> Tree:
    return replace(tree, sliced=tuple(other for other in tree.sliced if other != label))
