"""Every way of naming a contraction, turned into a tree in one place.

"auto" plans with an effort in proportion to what it can save. Its decisions rest on counts and fixed rates, never on a
clock, so the same expression always gets the same tree.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from contract import thresholds
from contract.errors import PathError
from contract.limits import Limits, collector_paused
from contract.planning import optimisers
from contract.planning.elimination import HEURISTICS, Forest, Order, Scope
from contract.planning.phases import tree_in_phases
from contract.planning.starts import without_repeats
from contract.planning.tree import TIME, Objective, Phase, Tree, check_labels, greedy_seconds

_LANES, _FRONTS = 4, 4
_NAMED_BITS = 128
"""A heuristic that is asked for by name chooses with care up to tables of this size."""


def find_tree(
    inputs: Sequence[Scope],
    output: Scope,
    sizes: Sequence[int],
    optimize: Any = "auto",
    *,
    phases: Iterable[Phase] = (),
    runs: float = 1.0,
    max_operations: float | None = None,
    threads: int | None = None,
    tables: Sequence[Any] = (),
    min_fill: Tree | None = None,
) -> Tree:
    """A tree that contracts `inputs` to `output`, and takes the labels of `phases` last, in that order.

    `optimize` is "auto", "search", one of `HEURISTICS`, the name of an opt_einsum method, an `Order`, an opt_einsum
    path, or an opt_einsum optimiser. The last arguments guide "auto" alone.

    Args:
        runs: How many times the caller expects to pay the tree's cost.
        max_operations: Little is spent on a tree far above it, which the caller is left to refuse.
        tables: For the first operands, the values of those that are constant and None for others. Zeros then count.
        min_fill: That heuristic's tree, if the caller has made it already.
    """
    inputs, output, sizes, phases = tuple(map(tuple, inputs)), tuple(output), tuple(map(int, sizes)), tuple(phases)
    check_labels(inputs, output, sizes)
    name = optimize if isinstance(optimize, str) else None
    if name is None and isinstance(optimize, Iterable) and not callable(optimize):
        tree = Tree.from_path(inputs, output, sizes, optimize)
        return replace(tree, phases=phases) if phases else tree
    if phases:
        find = partial(find_tree, runs=runs, max_operations=max_operations, threads=threads)
        return tree_in_phases(inputs, output, sizes, phases, optimize, find)
    if name == "search":
        from contract.planning.search import PathSearch

        return PathSearch(threads=threads and Limits(threads=threads).cores).tree(inputs, output, sizes)
    if name in ("auto", *HEURISTICS) or isinstance(optimize, Order):
        with collector_paused():
            if name == "auto":
                most = max_operations or float("inf")
                find = partial(_automatic, runs=runs, most=most, threads=threads, first=min_fill)
                if len(inputs) >= thresholds.MANY_OPERANDS:
                    find = partial(without_repeats, find=find)
                is_open = min_fill and min_fill.operations <= most * thresholds.HOPELESS
                if min_fill and is_open and tables and runs * min_fill.seconds > thresholds.LEAST_LISTING_SECONDS:
                    from contract.planning.sparse import sparse_tree

                    return sparse_tree(
                        min_fill,
                        tables,
                        runs,
                        Limits(None, max_operations, threads),
                        partial(find, inputs, output, sizes),
                    )
                return find(inputs, output, sizes)
            if name:
                return Tree(inputs, output, sizes, Forest(inputs, output, sizes).finish(name, _NAMED_BITS))
            return Tree.from_order(inputs, output, sizes, optimize.labels)
    if name is not None or callable(optimize):
        return optimisers.tree_by(optimize, inputs, output, sizes)
    raise PathError(
        f"Cannot plan with optimize={optimize!r}. Expected a method's name, an elimination order, an opt_einsum path "
        "or an opt_einsum PathOptimizer."
    )


def _automatic(
    inputs: tuple[Scope, ...],
    output: Scope,
    sizes: tuple[int, ...],
    runs: float,
    most: float,
    threads: int | None,
    first: Tree | None,
) -> Tree:
    """The fastest tree found among those with no more operations than min-fill and, where it is run, greedy."""
    if not first or first.inputs != inputs:
        first = Tree.from_heuristic(inputs, output, sizes, "min-fill")
    if len(inputs) > 2 and first.operations > most:
        from contract.planning.fronts import front_tree

        front = front_tree(first, random.Random(0), _FRONTS)
        hopeless = first.operations > most * thresholds.HOPELESS and front.operations > most * thresholds.FROM_A_FRONT
        first = min(first, front, key=lambda tree: tree.operations)
        if hopeless and first is front:
            return first
    if len(inputs) <= 2 or first.operations > most * thresholds.HOPELESS**2:
        return first

    rivals, stake = [first], runs * first.seconds if first.avoidable_seconds else 0.0
    heuristic_seconds = thresholds.SECONDS_PER_AXIS * sum(map(len, inputs))
    worthwhile = min(max(stake, thresholds.FREE_SECONDS), thresholds.MOST_RIVAL_SECONDS) - heuristic_seconds
    if worthwhile >= 0 and greedy_seconds(inputs) <= worthwhile:
        rivals.append(Tree.from_greedy(inputs, output, sizes))
    ceiling = min(tree.operations for tree in rivals)

    def best() -> Tree:
        return min((tree for tree in rivals if tree.operations <= ceiling), key=TIME.rank)

    if len(inputs) <= thresholds.OPTIMAL_OPERANDS and stake > 10 * thresholds.FREE_SECONDS:
        rivals.append(optimisers.tree_by("optimal", inputs, output, sizes))
        return best()
    for heuristic in ("weighted-min-fill", "min-size") if 4 * heuristic_seconds < thresholds.MOST_RIVAL_SECONDS else ():
        if runs * best().avoidable_seconds > 4 * heuristic_seconds:
            rivals.append(Tree.from_heuristic(inputs, output, sizes, heuristic))
    if (
        runs * best().avoidable_seconds < thresholds.SEARCH_LOAD_SECONDS
        or best().operations > most * thresholds.HOPELESS
    ):
        return best()

    from contract.planning.annealing import Schedule, anneal_tree
    from contract.planning.effort import Effort
    from contract.planning.portfolio import improve

    def search(objective: Objective) -> None:
        with Effort(partial(_moves, runs, most), threads=Limits(threads=threads).cores) as effort:
            rivals.append(improve(best(), objective, effort, seed=0, lanes=_LANES))

    is_in_reach = (fastest := best()).operations <= most * thresholds.OUT_OF_REACH
    if is_in_reach and runs <= thresholds.SURE_RUNS and fastest.seconds > thresholds.SHORT_RUN_SECONDS:
        from contract.planning.slicing import slice_for_cache

        # Tables that can be sliced into the cache at no cost take little time beyond their operations.
        if slice_for_cache(fastest, keep_all=runs > 1).peak_cells(runs > 1) <= thresholds.CACHED_CELLS:
            runs *= thresholds.SECONDS_PER_OPERATION * fastest.operations / fastest.seconds
            search(Objective(TIME.per_cell / 8))
            return min(rivals, key=lambda tree: tree.operations)
    search(TIME)
    # The fastest tree may buy fewer cells with more operations than the ceiling allows. Trade some of them back.
    schedule = Schedule(thresholds.MOVES_PER_SECOND * thresholds.LEAST_SEARCH_SECONDS / 4, beta=8.0, seed=0)
    for per_cell in TIME.per_cell / 4, TIME.per_cell / 16, 0.0:
        if rivals[-1].operations > ceiling:
            rivals.append(anneal_tree(rivals[-1], Objective(per_cell), schedule))
    if best().seconds > thresholds.SECOND_SEARCH * min(tree.seconds for tree in rivals):
        search(Objective(TIME.per_cell / 8))
    return best()


def _moves(runs: float, most: float, best: Tree) -> float:
    if best.operations > most * thresholds.OUT_OF_REACH:
        return thresholds.MOVES_PER_SECOND * thresholds.MOST_LIKELY_SECONDS / 2
    seconds = best.avoidable_seconds
    likely = min(thresholds.LIKELY_SHARE * runs * seconds, thresholds.MOST_LIKELY_SECONDS)
    run = min(runs, thresholds.SURE_RUNS) * seconds
    sure = min(max(thresholds.SURE_SHARE * run, min(run, thresholds.SHORT_RUN_SECONDS)), thresholds.MOST_SURE_SECONDS)
    return thresholds.MOVES_PER_SECOND * max(thresholds.LEAST_SEARCH_SECONDS, likely, sure)
