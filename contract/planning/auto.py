"""Planning with an effort in proportion to what it can save.

Every decision rests on counts and fixed rates, never on a clock, so the same question always gets the same tree.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from contract.planning.annealing import Schedule, anneal_tree
from contract.planning.cost import TIME, Objective, avoidable_seconds, estimate_seconds
from contract.planning.effort import MOVES_PER_SECOND, Effort
from contract.planning.forest import Forest, Scope
from contract.planning.portfolio import LOAD_SECONDS, heuristic_tree, improve
from contract.planning.tree import Tree

# What the rival methods take: per label of each operand, and for greedy also per pair of operands that share a label.
_SECONDS_PER_AXIS = 10e-6
_SECONDS_PER_PAIR = 4e-6
_FREE_SECONDS = 0.3e-3
_MOST_RIVAL_SECONDS = 1.5
_OPTIMAL_OPERANDS = 5

# The search, in seconds of one core. Only the first few runs are sure to happen, so the others buy less of it.
_LEAST_SECONDS = 0.2
_LIKELY_SHARE, _MOST_LIKELY_SECONDS = 0.05, 3.0
_SURE_RUNS, _SURE_SHARE, _MOST_SURE_SECONDS = 3, 1.0, 14.0
_LANES = 4

# No search has been seen to close a gap of the first factor from the heuristics, or of the second once under way.
_HOPELESS, _OUT_OF_REACH = 2**40, 2**6


def auto_tree(
    inputs: tuple[Scope, ...], output: Scope, sizes: tuple[int, ...], runs: float, max_operations: float | None
) -> Tree:
    """The fastest tree found among those with no more operations than min-fill and, where it is run, greedy."""
    first = heuristic_tree(inputs, output, sizes, "min-fill")
    if len(inputs) <= 2 or (max_operations is not None and first.operations > max_operations * _HOPELESS**2):
        return first

    rivals = [first]
    stake = runs * estimate_seconds(first)
    heuristic_seconds = _SECONDS_PER_AXIS * sum(map(len, inputs))
    worthwhile = min(max(stake, _FREE_SECONDS), _MOST_RIVAL_SECONDS)
    if heuristic_seconds <= worthwhile and heuristic_seconds + _SECONDS_PER_PAIR * _pairs(inputs) <= worthwhile:
        rivals.append(_greedy_tree(first))
    ceiling = min(tree.operations for tree in rivals)

    def choose() -> Tree:
        return min((tree for tree in rivals if tree.operations <= ceiling), key=TIME.rank)

    if len(inputs) <= _OPTIMAL_OPERANDS and stake > 10 * _FREE_SECONDS:
        from opt_einsum import paths

        path = paths.optimal([frozenset(scope) for scope in inputs], frozenset(output), dict(enumerate(sizes)))
        rivals.append(Tree.from_path(inputs, output, sizes, path))
        return choose()
    for heuristic in "weighted-min-fill", "min-size":
        if runs * avoidable_seconds(choose()) > 4 * heuristic_seconds and heuristic_seconds < _MOST_RIVAL_SECONDS / 4:
            rivals.append(heuristic_tree(inputs, output, sizes, heuristic))

    best = choose()
    if runs * avoidable_seconds(best) < LOAD_SECONDS:
        return best
    if max_operations is not None and best.operations > max_operations * _HOPELESS:
        return best

    with Effort(lambda tree: MOVES_PER_SECOND * _search_seconds(tree, runs, max_operations)) as effort:
        found = improve(best, TIME, effort, seed=0, lanes=_LANES)
    rivals.append(found)
    # The fastest tree may buy fewer cells with more operations than the ceiling allows. Trade some of them back.
    for per_cell in TIME.per_cell / 4, TIME.per_cell / 16, 0.0:
        if rivals[-1].operations > ceiling:
            schedule = Schedule(MOVES_PER_SECOND * _LEAST_SECONDS / 4, beta=8.0, seed=0)
            rivals.append(anneal_tree(rivals[-1], Objective(per_cell), schedule))
    return choose()


def _search_seconds(best: Tree, runs: float, max_operations: float | None) -> float:
    seconds = avoidable_seconds(best)
    likely = min(_LIKELY_SHARE * runs * seconds, _MOST_LIKELY_SECONDS)
    if max_operations is not None and best.operations > max_operations * _OUT_OF_REACH:
        return _MOST_LIKELY_SECONDS / 2
    return max(_LEAST_SECONDS, likely, min(_SURE_SHARE * min(runs, _SURE_RUNS) * seconds, _MOST_SURE_SECONDS))


def _pairs(inputs: tuple[Scope, ...]) -> int:
    """The pairs that opt_einsum's greedy scores at the start. It passes over labels that every operand holds."""
    scopes = set(map(frozenset, inputs))
    uses = Counter(label for scope in scopes for label in scope)
    return sum(count * (count - 1) // 2 for count in uses.values() if count < len(scopes))


def _greedy_tree(like: Tree) -> Tree:
    from opt_einsum import paths

    scopes = [frozenset(scope) for scope in like.inputs]
    forest = Forest(like.inputs, like.output, like.sizes)
    for a, b in paths.ssa_greedy_optimize(scopes, frozenset(like.output), dict(enumerate(like.sizes))):
        forest.merge(a, b)
    return replace(like, merges=tuple(forest.merges))
