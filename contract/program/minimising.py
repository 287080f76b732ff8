"""Merges the cells of a table between two listed steps, as a decision diagram merges its nodes.

Cells that have the same terms are equal, so one is computed. Cells that enter the same terms are only ever needed as
their sum, so they are added up first.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from contract import thresholds
from contract.planning.packing import ranks
from contract.program.circuit import Terms
from contract.program.layout import Layout, SparseJoin, Step
from contract.program.network import UNIT, Network, Port

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9), (0xD6E8FEB86659FD93, 0x94D049BB133111EB)
_X, _Y, _OUT = range(3)


class _Listing(NamedTuple):
    """For x, y and the result: the cell in each term, and the size of the table."""

    cells: list[np.ndarray]
    sizes: list[int]


def minimised(layout: Layout, network: Network) -> Layout:
    """For a network with no trace. A structure that repeats is left as it is, since its steps share their lists."""
    nodes = list(layout.nodes)
    steps = {i: node for i, node in enumerate(nodes) if isinstance(node, Step) and isinstance(node.join, SparseJoin)}
    distinct = {step.join for step in steps.values()}
    if len(steps) > thresholds.MINIMISED_REPEATS * len(distinct) + thresholds.MINIMISED_STEPS:
        return layout
    lists, first_equal = dict[int, _Listing](), cache(lambda block: _first_equal(network.constants[block].ravel()))
    for index, (x, y, join) in steps.items():
        assert isinstance(join, SparseJoin)
        if join.forward.operations <= thresholds.MINIMISED_TERMS:
            cells = [join.forward.x, join.forward.y, join.forward.outs()]
            for side, leaf in enumerate((nodes[x], nodes[y])):
                if not isinstance(leaf, Step) and leaf.port is Port.CONSTANT and leaf != UNIT:
                    cells[side] = first_equal(leaf.block)[cells[side]]
            lists[index] = _Listing(cells, [join.x_size, join.y_size, join.forward.size])

    edges = [(own, i, side) for i in lists for side, own in enumerate(steps[i][:2]) if own in lists]
    for operand, index, side in edges:
        _merge(lists[operand], _OUT, lists[index], side)
    for operand, index, side in reversed(edges):
        if steps[operand].join.forward.maximum == steps[index].join.forward.maximum:
            _merge(lists[index], side, lists[operand], _OUT)
    for index, ((xs, ys, outs), (x_size, y_size, size)) in lists.items():
        forward = Terms.gather(size, outs, xs, ys, steps[index].join.forward.maximum)
        nodes[index] = steps[index]._replace(join=SparseJoin(forward, x_size, y_size))
    return Layout(nodes, [], [], [])


def _first_equal(values: np.ndarray) -> np.ndarray:
    firsts, found = ranks(values)
    return firsts[found].astype(np.int32)


def _merge(step: _Listing, role: int, other: _Listing, other_role: int) -> None:
    """Cells of one table that `step` treats alike become one, also in the `other` step that has that table.

    They are told apart by 128 bits of hash, so that a mistake is less likely than one by the hardware.
    """
    a, b = (step.cells[own].astype(np.uint64) for own in range(3) if own != role)
    cells, hashes = step.cells[role], np.zeros((2, step.sizes[role]), np.uint64)
    for total, multipliers in zip(hashes, _MULTIPLIERS, strict=True):
        mixed = (a << np.uint64(32) | b) + np.uint64(multipliers[0])
        for multiplier in (*multipliers, multipliers[1]):
            mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(multiplier)
        np.add.at(total, cells, mixed ^ mixed >> np.uint64(32))
    chosen, classes = ranks(hashes[0])
    if len(chosen) == len(classes) or (hashes[1][chosen][classes] != hashes[1]).any():
        return
    # The cells keep their order, which keeps reading them near to sequential.
    is_chosen = chosen[classes] == np.arange(len(classes))
    places = (np.cumsum(is_chosen, dtype=np.int32) - 1)[chosen[classes]]
    step.cells[:] = [own[is_chosen[cells]] for own in step.cells]
    for listing, own in (step, role), (other, other_role):
        listing.cells[own], listing.sizes[own] = places[listing.cells[own]], len(chosen)
