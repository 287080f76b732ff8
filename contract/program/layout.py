"""From a tree to tables and patterns, leaving out the cells and terms that constant zeros kill.

A cell is *live* if some assignment through it has no constant zero. Other cells add nothing to Z or to any derivative
of log Z, so a table between sparse steps stores its live cells only.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from contract import thresholds
from contract.program.circuit import Dense, Pattern, Terms
from contract.program.network import UNIT, Network, Port, Source

Support = bytes | None
"""One byte a cell, or None for all cells. Bytes are hashable, so a repeated structure is worked out once."""

_BYTES_PER_TERM = 80
"""Three listings of a term, their copies in a back end, and the temporaries that build them."""
_BYTES_PER_CELL = 24


@dataclass(frozen=True, eq=False)
class DenseJoin:
    """One step `out = x * y` and its adjoints. Each adjoint multiplies the other operand, as X, by that of `out`."""

    forward: Dense
    halvings: int = 0
    """If not zero, x is one, and the step is a power sum of y, as in `Phase`."""

    @cached_property
    def to_x(self) -> Dense:
        return Dense(self.forward.dims, self.forward.y, self.forward.out, self.forward.x)

    @cached_property
    def to_y(self) -> Dense:
        return Dense(self.forward.dims, self.forward.x, self.forward.out, self.forward.y)

    @cached_property
    def spread(self) -> Dense:
        """Multiplies a table like y by one like the result."""
        return Dense(self.forward.dims, self.forward.out, self.forward.y, self.forward.y)


@dataclass(frozen=True, eq=False)
class SparseJoin:
    """The same as `DenseJoin`, over the live terms of tables that keep so many cells."""

    forward: Terms
    x_size: int
    y_size: int

    @cached_property
    def to_x(self) -> Terms:
        return Terms.gather(self.x_size, self.forward.x, self.forward.y, self.forward.outs())

    @cached_property
    def to_y(self) -> Terms:
        return Terms.gather(self.y_size, self.forward.y, self.forward.x, self.forward.outs())


class Step(NamedTuple):
    x: int
    y: int
    join: DenseJoin | SparseJoin

    def adjoints(self) -> tuple[tuple[int, Pattern, int], tuple[int, Pattern, int]]:
        """For each operand: its node, the pattern of its adjoint and the other operand's node."""
        return (self.x, self.join.to_x, self.y), (self.y, self.join.to_y, self.x)


Node = Source | Step


class Listed(NamedTuple):
    """What a trace must know of a step whose tables may have no dense index."""

    compact: bool
    """Whether its result keeps only some cells."""
    states: dict[int, np.ndarray]
    """For each label that it sums out, the state in each term."""


class Layout(NamedTuple):
    nodes: list[Node]
    """Depth first, so that a table is used while it is still in the cache; the root is last."""
    scopes: list[tuple[int, ...]]
    stored: list[Support]
    """The cells that each node's table keeps, unless it is `listed`."""
    tops: list[int]
    """The node that stands for each one of the tree."""
    listed: Mapping[int, Listed] = MappingProxyType({})


def lay_out(network: Network, *, sparse_memory: int) -> Layout:
    """Listing live terms may take up to `sparse_memory` bytes; with 0, every step is dense."""
    nodes, scopes, stored, tops, _ = dense = dense_layout(network)
    if not sparse_memory and not network.supports:
        return dense
    cells = [prod([network.tree.sizes[label] for label in scope]) for scope in scopes]
    given = [None if isinstance(node, Step) else network.supports.get(node) for node in nodes]
    has_zeros = network.supports or not all(table.all() for table in network.constants)
    if 0 < sum(cells) * _BYTES_PER_CELL <= sparse_memory and has_zeros:
        live = [own or found for own, found in zip(given, _live_cells(network, nodes), strict=True)]
        nodes, stored = _sparse_nodes(nodes, cells, live, given, sparse_memory // _BYTES_PER_TERM)
    elif network.supports:
        nodes, stored = _sparse_nodes(nodes, cells, given, given, 0)
    return Layout(nodes, scopes, stored, tops)


def dense_layout(network: Network) -> Layout:
    tree = network.tree
    sizes, leaves, presummed = tree.sizes, len(tree.inputs), tree.presummed
    # Labels that go soonest lie innermost in every intermediate, so all steps run through memory in one direction.
    place = {label: -position for position, label in enumerate((*tree.order, *tree.output[::-1]))}
    first_selector = len(network.blocks[Port.CODES])
    selectors = {label: Source(Port.CODES, first_selector + i) for i, label in enumerate(tree.sliced)}
    nodes: list[Node] = []
    scopes: list[tuple[int, ...]] = []
    joins: dict[tuple, DenseJoin] = {}

    def add(node: Node, scope: tuple[int, ...]) -> int:
        nodes.append(node)
        scopes.append(scope)
        return len(nodes) - 1

    def join(x: int, y: int, scope: tuple[int, ...], maximum: bool = False, halvings: int = 0) -> int:
        local = {label: i for i, label in enumerate(dict.fromkeys(scopes[x] + scopes[y]))}
        key = (
            tuple([sizes[label] for label in local]),
            range(len(scopes[x])),
            tuple([local[label] for label in scopes[y]]),
            tuple([local[label] for label in scope]),
            maximum,
        )
        if (key, halvings) not in joins:
            joins[key, halvings] = DenseJoin(Dense.of(*key), halvings)
        return add(Step(x, y, joins[key, halvings]), scope)

    def merge(x: int, y: int, scope: tuple[int, ...]) -> int:
        """One step for each phase that has labels to be reduced."""
        if not tree.phases:
            return join(x, y, scope)
        going = [label for label in dict.fromkeys(scopes[x] + scopes[y]) if label not in scope]
        phase = min(map(tree.ranks.__getitem__, going), default=0)
        later = tuple(label for label in going if tree.ranks[label] > phase)
        _, maximum, halvings = tree.phases[phase - 1] if phase else (None, False, 0)
        if halvings:
            y = join(x, y, (*(label for label in going if label not in later), *scope, *later))
            x = add(UNIT, ())
        node = join(x, y, scope + later, maximum, halvings)
        return merge(add(UNIT, ()), node, scope) if later else node

    def leaf(index: int) -> int:
        node = add(network.sources[index], tuple([label for label in tree.inputs[index] if sizes[label] > 1]))
        if network.keeps_few(network.sources[index]):
            # The block holds only some cells. This step puts them in a table that the others can treat as any.
            node = join(add(UNIT, ()), node, scopes[node])
        for label in scopes[node]:
            if label in selectors:
                node = merge(add(selectors[label], (label,)), node, tuple(v for v in scopes[node] if v != label))
        if index in presummed:
            node = merge(add(UNIT, ()), node, tuple(v for v in scopes[node] if v not in presummed[index]))
        return node

    done: dict[int, int] = {}
    pending = [leaves + len(tree.merges) - 1] if leaves else []
    while pending:
        top = pending[-1]
        if top < leaves:
            done[pending.pop()] = leaf(top)
            continue
        x, y = tree.merges[top - leaves]
        if x in done:
            done[pending.pop()] = merge(done[x], done[y], tuple(sorted(tree.scopes[top], key=place.__getitem__)))
        else:
            pending += sorted((x, y))
    if tree.phases and nodes and scopes[-1]:
        root = len(nodes) - 1
        merge(add(UNIT, ()), root, ())
    elif tree.output and scopes[-1] != (output := tuple(label for label in tree.output if sizes[label] > 1)):
        root = len(nodes) - 1
        join(add(UNIT, ()), root, output)
    return Layout(nodes, scopes, [None] * len(nodes), [done[node] for node in range(len(done))])


def listed_share(step: Dense) -> float:
    """The share of live terms up to which a step that is run many times is faster as a list."""
    moved = step.size + min(step.cells(step.x), step.cells(step.y))
    return (
        thresholds.DENSE_SHARE_OF_SHORT_SUMS
        if step.operations <= thresholds.SHORT_SUMS * moved
        else thresholds.DENSE_SHARE
    )


def _mask(support: Support, size: int) -> np.ndarray:
    return np.ones(size, bool) if support is None else np.frombuffer(support, bool)


def _support(mask: np.ndarray) -> Support:
    return None if mask.all() else mask.tobytes()


def _count(step: Dense, x: Support, y: Support) -> np.ndarray:
    """For each cell of the result, how many of its terms have both operands in their supports."""
    masks = (_mask(s, step.cells(axes))[:, None] for s, axes in ((x, step.x), (y, step.y)))
    a, b = (matrix.astype(np.float32) for matrix in step.matrices(np, *masks))
    return step.table(a * b if step.shape[3] == 1 else a @ b)[:, 0]


def _live_cells(network: Network, nodes: list[Node]) -> list[Support]:
    @cache
    def reach(step: Dense, x: Support, y: Support, within: Support) -> Support:
        if x is None and y is None:
            return within
        return _support((_count(step, x, y) > 0) & _mask(within, step.size))

    constants = {Source(Port.CONSTANT, i): _support(table != 0) for i, table in enumerate(network.constants)}
    constants.update(network.supports)
    live: list[Support] = []
    for node in nodes:
        if isinstance(node, Step):
            live.append(reach(node.join.forward, live[node.x], live[node.y], None))
        else:
            live.append(constants.get(node))
    for index in reversed(range(len(nodes))):
        if isinstance(step := nodes[index], Step):
            for operand, pattern, other in step.adjoints():
                live[operand] = reach(pattern, live[other], live[index], live[operand])
    return live


def _sparse_nodes(
    nodes: list[Node], cells: list[int], live: list[Support], given: list[Support], max_terms: int
) -> tuple[list[Node], list[Support]]:
    """`given` holds the support of each leaf that keeps only some cells."""

    @cache
    def candidates(step: Dense, x: Support, y: Support) -> int:
        return int(_count(step, x, y).sum(dtype=np.float64))

    listed = set()
    compact = [isinstance(node, Step) or bool(own) for node, own in zip(nodes[:-1], given, strict=False)] + [False]
    for index, node in enumerate(nodes):
        if not isinstance(node, Step):
            continue
        step, family = node.join.forward, (node.x, node.y, index)
        assert isinstance(step, Dense)
        if all(live[i] is None for i in family):
            continue
        if given[node.y]:
            listed.add(index)
            continue
        terms = candidates(step, live[node.x], live[node.y]) if step.operations > thresholds.ALWAYS_LISTED else 0
        if not getattr(node.join, "halvings", 0) and terms <= min(listed_share(step) * step.operations, max_terms):
            listed.add(index)
            max_terms -= terms
        else:
            for i in family:
                compact[i] = False

    join = cache(_join)
    result = list(nodes)
    for index in listed:
        node = nodes[index]
        assert isinstance(node, Step)
        tables = (_Table(cells[i], live[i], compact[i]) for i in (node.x, node.y, index))
        result[index] = node._replace(join=join(node.join.forward, *tables))
    return result, [support if keeps_few else None for support, keeps_few in zip(live, compact, strict=True)]


class _Table(NamedTuple):
    cells: int
    live: Support
    compact: bool

    def stored(self, cells: np.ndarray) -> tuple[int, np.ndarray]:
        """The stored size of this table, and where it keeps the given live cells."""
        if self.live is None or not self.compact:
            return self.cells, cells.astype(np.int32)
        rank = np.cumsum(_mask(self.live, self.cells), dtype=np.int32)
        return int(rank[-1]), rank[cells] - 1


def _join(step: Dense, x: _Table, y: _Table, out: _Table) -> SparseJoin:
    """Pairs the live cells of x and y that agree on their common axes, and keeps those whose result is live."""
    common = tuple(axis for axis in step.x if axis in step.y)
    by_key, by_out = step.strides(common), step.strides(step.out)
    by_own = [0 if axis in common else stride for axis, stride in enumerate(by_out)]
    xs, ys = np.flatnonzero(_mask(x.live, x.cells)), np.flatnonzero(_mask(y.live, y.cells))
    x_keys = step.offsets(step.x, by_key)[xs]
    partners = Terms.gather(step.cells(common), step.offsets(step.y, by_key)[ys], ys, ys)
    repeats = partners.counts[x_keys]
    first = (np.cumsum(partners.counts) - partners.counts)[x_keys] - (np.cumsum(repeats) - repeats)
    xs = np.repeat(xs, repeats)
    ys = partners.x[np.repeat(first, repeats) + np.arange(len(xs))]
    outs = step.offsets(step.x, by_out)[xs] + step.offsets(step.y, by_own)[ys]
    if out.live is not None:
        keep = _mask(out.live, out.cells)[outs]
        xs, ys, outs = xs[keep], ys[keep], outs[keep]
    (x_size, xs), (y_size, ys), (out_size, outs) = x.stored(xs), y.stored(ys), out.stored(outs)
    return SparseJoin(Terms.gather(out_size, outs, xs, ys, step.maximum), x_size, y_size)
