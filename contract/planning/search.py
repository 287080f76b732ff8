"""The path search."""

from __future__ import annotations

from dataclasses import dataclass

from opt_einsum.paths import PathOptimizer

from contract.planning.auto import auto_tree
from contract.planning.forest import Scope
from contract.planning.tree import Tree


@dataclass(frozen=True)
class PathSearch(PathOptimizer):
    minimize: str = "flops"
    max_time: float | None = None
    seed: int = 0

    def tree(self, inputs: tuple[Scope, ...], output: Scope, sizes: tuple[int, ...]) -> Tree:
        return auto_tree(inputs, output, sizes, 1e9, None)
