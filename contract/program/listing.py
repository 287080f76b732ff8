"""A layout from lists of live cells, for a tree whose tables may be far too large to hold a byte for each cell.

A table between two listed steps keeps its live rows, each followed by all states of its free labels.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy as np

from contract import thresholds
from contract.errors import TooLargeError
from contract.limits import Limits
from contract.planning.elimination import strides_of
from contract.planning.live import Live, TooManyTermsError, affordable_terms, most_terms, relation_of
from contract.planning.tree import Counts, Tree
from contract.program.circuit import Terms
from contract.program.layout import Layout, Listed, SparseJoin, Step, dense_layout, listed_share
from contract.program.network import UNIT, Network, Port, Source
from contract.relations import Relation
from contract.text import readable_bytes, readable_count


def listings(network: Network, limits: Limits, *, reused: bool, must: bool) -> list["Listing"]:
    """One for each part. Unless it `must` be listed, none if that takes too long or leaves most of the work."""
    most = most_terms(limits) if must or reused else affordable_terms(network.tree, limits)
    try:
        found = [Listing(part, most, reused=reused) for part in network.each] if most else []
        if sum(own.terms for own in found) > most_terms(limits):
            raise TooManyTermsError
    except TooManyTermsError:
        if not must:
            return []
        raise TooLargeError(
            f"This contraction has over {readable_count(most)} live terms, the most that can be listed within "
            f"memory_limit={readable_bytes(limits.memory)} (width {network.tree.width}). Ask for less."
        ) from None
    saves = 2 * sum(own.counted().operations for own in found) < sum(part.tree.operations for part in network.each)
    return found if must or saves else []


class Listing:
    """Raises `TooManyTermsError` if finding the live terms would take over `most` of them."""

    def __init__(self, network: Network, most: float, *, reused: bool) -> None:
        self.network, self.dense, self.sizes = network, dense_layout(network), network.tree.sizes
        nodes, scopes = self.dense.nodes, self.dense.scopes
        relation = cache(self._relation)
        shapes = (tuple(self.sizes[label] for label in scope) for scope in scopes)
        own = [n[:2] if isinstance(n, Step) else relation(n, shape) for n, shape in zip(nodes, shapes, strict=True)]
        self.live = live = Live(own, scopes, self.sizes, most)
        live.prune()

        self.compact = {i for i, node in enumerate(nodes) if not isinstance(node, Step) and network.keeps_few(node)}
        self.listed = {index for index in live.merges if self._is_worth_listing(index, reused)}
        self.compact.update(node for index in self.listed for node in live.merges[index] if node in self.listed)

    def _is_worth_listing(self, index: int, reused: bool) -> bool:
        step: Any = self.dense.nodes[index]
        dense = step.join.forward
        if step.join.halvings:
            return False
        if step.y in self.compact or (reused and dense.operations <= thresholds.ALWAYS_LISTED):
            return True
        return self.live.terms(index) / dense.operations <= (
            listed_share(dense) if reused else thresholds.DENSE_SHARE_ONCE
        )

    def _relation(self, source: Source, shape: tuple[int, ...]) -> Relation | None:
        network = self.network
        if source in network.supports:
            return Relation.of(np.frombuffer(network.supports[source], bool).reshape(shape))
        if source == UNIT or source.port is not Port.CONSTANT:
            return None
        return relation_of(network.relations.get(source, network.constants[source.block]), shape)

    def cells(self, node: int) -> int:
        own, scope = self.live.cells[node], self.dense.scopes[node]
        if node in self.compact:
            return own.count * self.live.dense_cells(frozenset(scope) - own.bound)
        return self.live.dense_cells(scope)

    @cached_property
    def terms(self) -> int:
        return sum(map(self.live.terms, self.listed))

    def counted(self) -> Tree:
        """The network's tree, which now counts only what is kept of its tables and steps."""
        tree, live, tops = self.network.tree, self.live, self.dense.tops
        steps = tops[len(tree.inputs) :]
        terms = (live.terms(top) if top in self.listed else live.dense_cells(live.labels(top)) for top in steps)
        return replace(tree, counts=Counts(tuple(map(self.cells, tops)), tuple(terms)))

    def layout(self) -> Layout:
        nodes, listed = list(self.dense.nodes), {}
        for index in sorted(self.listed):
            step = nodes[index]
            assert isinstance(step, Step)
            join, listed[index] = self._join(index, step)
            nodes[index] = step._replace(join=join)
        return self.dense._replace(nodes=nodes, listed=listed)

    def _join(self, index: int, step: Step) -> tuple[SparseJoin, Listed]:
        live, pairs, scopes = self.live, self.live.pairs[index], self.dense.scopes
        rows, bound = live.cells[step.x].rows[:, pairs.x] | live.cells[step.y].rows[:, pairs.y], live.bound(index)
        labels = dict.fromkeys(scopes[index] + scopes[step.x] + scopes[step.y])
        free = [label for label in labels if label not in bound]

        def along(strides: dict[int, int], starts: np.ndarray | None = None) -> np.ndarray:
            """For each term, the sum of its labels' states times their strides."""
            own = np.zeros(rows.shape[1], np.int32) if starts is None else starts
            for label in bound.intersection(strides):
                own = own + live.packing.codes(rows, label) * strides[label]
            offsets = np.zeros(1, np.int32)
            for label in free:
                offsets = (offsets[:, None] + np.arange(self.sizes[label]) * strides.get(label, 0)).ravel()
            return (own.astype(np.int32)[:, None] + offsets.astype(np.int32)).ravel()

        xs, ys, outs = (self._places(*own, along) for own in zip((step.x, step.y, index), pairs, strict=True))
        summed = [label for label in labels if label not in scopes[index]] if self.network.traced else []
        order = Terms.gather(self.cells(index), outs, numbers := np.arange(len(outs), dtype=np.int32), numbers)
        forward = Terms(order.counts, xs[order.x], ys[order.x], step.join.forward.maximum)
        states = {label: along({label: 1})[order.x] for label in summed}
        return SparseJoin(forward, self.cells(step.x), self.cells(step.y)), Listed(index in self.compact, states)

    def _places(self, node: int, rows: np.ndarray, along: Callable[..., np.ndarray]) -> np.ndarray:
        """Where each term has its cell in the table of a node."""
        bound = self.live.cells[node].bound if node in self.compact else frozenset()
        labels = [label for label in self.dense.scopes[node] if label not in bound]
        cells = prod(self.sizes[label] for label in labels)
        return along(strides_of(labels, self.sizes), rows * cells if node in self.compact else None)
