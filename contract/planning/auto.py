"""Planning with an effort in proportion to what it can save."""

from __future__ import annotations

from contract.planning.forest import Forest, Scope
from contract.planning.tree import Tree


def auto_tree(
    inputs: tuple[Scope, ...], output: Scope, sizes: tuple[int, ...], runs: float, max_operations: float | None
) -> Tree:
    best = Tree(inputs, output, sizes, Forest(inputs, output, sizes).finish())
    if best.operations < 1e7 / runs:
        return best
    others = [
        Tree(inputs, output, sizes, Forest(inputs, output, sizes).finish(h)) for h in ("weighted-min-fill", "min-size")
    ]
    return min([best, *others], key=lambda tree: tree.operations)
