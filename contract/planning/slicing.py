"""Trading operations for memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from contract.errors import TooLargeError
from contract.planning.tree import Tree


def slice_tree(tree: Tree, max_cells: int, *, keep_all: bool, reorder: bool = True) -> Tree:
    """Slice labels until `peak_cells(keep_all)` is at most `max_cells`."""
    while tree.peak_cells(keep_all) > max_cells:
        weight: Counter[int] = Counter()
        for scope, cells in zip(tree.scopes, tree.node_cells, strict=True):
            weight.update({label: cells for label in scope if label not in tree.output})
        if not weight:
            raise TooLargeError(f"Even fully sliced, this needs {tree.peak_cells(keep_all)} cells, over {max_cells}.")
        tree = replace(tree, sliced=(*tree.sliced, weight.most_common(1)[0][0]))
    return tree
