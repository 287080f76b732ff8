"""Removes the listed steps that only pick cells out of a table, as multiplying it by a table of ones does.

The result of such a step is a *view*. If the next step is listed too, it reads the cells where they already are.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from contract import thresholds
from contract.program.circuit import Pattern, Terms
from contract.program.layout import Layout, Node, SparseJoin, Step
from contract.program.network import UNIT, Network, Port


@dataclass(frozen=True, eq=False)
class _Cells:
    """An array that is equal only to itself, so that a repeated structure is worked out once."""

    array: np.ndarray
    source_size: int = 0


def without_views(layout: Layout, network: Network) -> Layout:
    """For a network with no trace, which would need every step."""
    leaf_ones, step_ones, composed, view_of = cache(_leaf_ones), cache(_step_ones), cache(_composed), cache(_view_of)
    nodes, ones, views = list(layout.nodes), dict[int, _Cells | None](), dict[int, tuple[int, _Cells]]()
    for index, node in enumerate(nodes):
        if not isinstance(node, Step):
            is_constant = node.port is Port.CONSTANT
            ones[index] = leaf_ones(network, node.block if node != UNIT else None) if is_constant else None
            continue
        if isinstance(node.join, SparseJoin):
            (x, in_x), (y, in_y) = (views.get(operand, (operand, None)) for operand in (node.x, node.y))
            nodes[index] = node = Step(x, y, composed(node.join, in_x, in_y))
            if node.join.forward.longest <= 1 and (ones[x] is None) != (ones[y] is None):
                views[index] = x if ones[y] else y, view_of(node.join, ones[x], ones[y])
        ones[index] = step_ones(node.join.forward, ones[node.x], ones[node.y])
    if not views:
        return layout

    needed = {len(nodes) - 1}
    for index in reversed(range(len(nodes))):
        if index in needed and isinstance(node := nodes[index], Step):
            needed.update((node.x, node.y))
    places = {index: place for place, index in enumerate(sorted(needed))}
    kept: list[Node] = [nodes[index] for index in places]
    kept = [own._replace(x=places[own.x], y=places[own.y]) if isinstance(own, Step) else own for own in kept]
    return Layout(kept, [], [], [])


def _leaf_ones(network: Network, block: int | None) -> _Cells | None:
    """Which cells are one, if all the others are zero."""
    table = np.ones(1) if block is None else network.constants[block].ravel()
    return _Cells(table == 1) if ((table == 0) | (table == 1)).all() else None


def _step_ones(pattern: Pattern, x: _Cells | None, y: _Cells | None) -> _Cells | None:
    if not x or not y or pattern.longest > 1 or pattern.size > thresholds.VIEWED_CELLS:
        return None
    found, terms = np.zeros(pattern.size, bool), pattern.terms
    found[terms.outs()] = x.array[terms.x] & y.array[terms.y]
    return _Cells(found)


def _view_of(join: SparseJoin, x: _Cells | None, y: _Cells | None) -> _Cells:
    """For each cell of the result, the cell of the operand that is not ones, or -1 where it is zero."""
    terms, ones = join.forward.swapped if x else join.forward, x or y
    assert ones
    places = np.full(terms.size, -1, np.int32)
    places[terms.outs()] = np.where(ones.array[terms.y], terms.x, -1)
    return _Cells(places, join.y_size if x else join.x_size)


def _composed(join: SparseJoin, x: _Cells | None, y: _Cells | None) -> SparseJoin:
    if not x and not y:
        return join
    terms = join.forward
    xs, ys = x.array[terms.x] if x else terms.x, y.array[terms.y] if y else terms.y
    live = (xs >= 0) & (ys >= 0)
    counts = np.bincount(terms.outs()[live], minlength=terms.size).astype(np.int32)
    sizes = x.source_size if x else join.x_size, y.source_size if y else join.y_size
    return SparseJoin(Terms(counts, xs[live], ys[live], terms.maximum), *sizes)
