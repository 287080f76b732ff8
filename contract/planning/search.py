"""The path search, as an opt_einsum optimiser."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from opt_einsum.paths import PathOptimizer

from contract import thresholds
from contract.errors import PathError, TooLargeError
from contract.expression import Expression
from contract.limits import check_budget, collector_paused
from contract.planning.effort import Effort
from contract.planning.elimination import Scope
from contract.planning.portfolio import improve
from contract.planning.starts import quick_trees
from contract.planning.tree import OBJECTIVES, Tree, check_labels

_MOVES_PER_OPERAND = 200_000
_MOST_MOVES = 200_000_000
_LANES = 8
_GREEDY_MARGIN = 4
"""Greedy is left out only where it could not finish in the time on a machine so many times faster."""


@dataclass(frozen=True)
class PathSearch(PathOptimizer):
    """Searches for a cheap contraction path. Pass it as `optimize` here, to `opt_einsum.contract` or to `jnp.einsum`.

    Args:
        minimize: "flops" for the operations, "size" for the largest intermediate, or "time" for a model of running
            time that also counts the cells read and written.
        max_time: Seconds to search for. Without it the result depends only on the expression, `seed` and `moves`.
        seed: Seeds every random choice.
        moves: How many tree rotations to try. Without `max_time` the default is 200,000 an operand, up to 2e8.
        threads: Defaults to the cores that the process may use.
        progress: Whether a search of over two seconds shows a bar, when standard error is a terminal.

    >>> PathSearch()(["ab", "bc", "c"], "a", {"a": 8, "b": 8, "c": 8})
    [(1, 2), (0, 1)]
    """

    minimize: str = "flops"
    max_time: float | None = None
    seed: int = 0
    _: KW_ONLY
    moves: float | None = None
    threads: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.minimize not in OBJECTIVES:
            raise PathError(f"Cannot minimize {self.minimize!r}. Expected one of {', '.join(map(repr, OBJECTIVES))}.")
        check_budget("max_time", self.max_time, PathError)
        check_budget("moves", self.moves, PathError)
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads > 0):
            raise PathError(f"threads is {self.threads!r}. Expected a positive integer, or None for every core.")
        if not isinstance(self.seed, Integral):
            raise PathError(f"seed is {self.seed!r}. Expected an integer.")

    def __call__(
        self,
        inputs: Sequence[Collection[Hashable]],
        output: Collection[Hashable],
        size_dict: Mapping[Hashable, int],
        memory_limit: int | None = None,
    ) -> list[tuple[int, ...]]:
        """The path, in opt_einsum's format. `memory_limit` bounds the cells of any table but the output."""
        # opt_einsum passes sets of strings, whose order changes from one process to the next.
        scopes = tuple(tuple(sorted(scope, key=repr)) for scope in inputs)
        problem = Expression(scopes, tuple(sorted(output, key=repr)), size_dict).numbered()
        tree = self.tree(*problem)
        largest = max(tree.node_cells[len(scopes) : -1], default=0)
        if memory_limit is not None and 0 <= memory_limit < largest:
            advice = "Raise the limit" + ("." if self.minimize == "size" else ", or search with minimize='size'.")
            raise TooLargeError(
                f"The best path found has a table of {largest} cells, but memory_limit is {memory_limit}. {advice}"
            )
        return list(tree.path)

    @collector_paused()
    def tree(self, inputs: Sequence[Scope], output: Scope, sizes: Sequence[int]) -> Tree:
        """The same search on integer labels."""
        check_labels(inputs, output, sizes)
        default = min(_MOVES_PER_OPERAND * len(inputs), _MOST_MOVES) if self.max_time is None else math.inf
        moves, objective = default if self.moves is None else self.moves, OBJECTIVES[self.minimize]
        with Effort(lambda _: moves, max_time=self.max_time, threads=self.threads, progress=self.progress) as effort:
            seconds = max(
                moves / thresholds.MOVES_PER_SECOND if self.max_time is None else self.max_time,
                thresholds.MOST_RIVAL_SECONDS,
            )
            start = min(quick_trees(inputs, output, sizes, _GREEDY_MARGIN * seconds), key=objective.rank)
            lanes = _LANES if self.max_time is None else max(4, effort.threads)
            return improve(start, objective, effort, seed=int(self.seed), lanes=lanes)
