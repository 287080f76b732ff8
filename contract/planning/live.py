"""The live cells and terms of a tree, found as a database joins relations, at a cost that follows their number.

A cell is *live* unless the zeros of the operands show that it adds nothing to the total. A table's live cells are
listed over the labels that those zeros *bind*. Its other labels are *free*: they take every state with each row.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import permutations
from math import inf, prod
from typing import NamedTuple

import numpy as np

from contract import thresholds
from contract.limits import Limits
from contract.planning.elimination import Merge, Scope
from contract.planning.packing import Packing, ranks
from contract.planning.tree import Tree
from contract.relations import Relation

_BYTES_PER_TERM = 100
_FEW_ZEROS, _COMPARED_AT_ONCE = 4, 1 << 16


class TooManyTermsError(Exception):
    """Listing was given up."""


class Cells(NamedTuple):
    bound: frozenset[int]
    rows: np.ndarray

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.rows.shape[1]


class Pairs(NamedTuple):
    """For each live term of a step, over its bound labels: the row of each operand and of the result."""

    x: np.ndarray
    y: np.ndarray
    out: np.ndarray


class _Constraint(NamedTuple):
    """A small operand that has zeros. If they are few, `zeros` has them as rows and `masks` its bits for each."""

    scope: Scope
    allowed: np.ndarray
    masks: np.ndarray | None
    zeros: np.ndarray | None


def relation_of(table: np.ndarray | Relation, shape: tuple[int, ...]) -> Relation | None:
    """The cells that are not zero, unless listing them would gain nothing. `shape` lacks the axes of length one."""
    if isinstance(table, Relation):
        return Relation(shape, table.codes[[axis for axis, size in enumerate(table.shape) if size > 1]])
    if table.size < thresholds.FORGOTTEN_CELLS:
        return _small_relation((table != 0).tobytes(), shape) if shape else None
    return (
        Relation.of(table.reshape(shape))
        if np.count_nonzero(table) < thresholds.DENSE_SHARE_OF_SHORT_SUMS * table.size
        else None
    )


@lru_cache(maxsize=256)
def _small_relation(ones: bytes, shape: tuple[int, ...]) -> Relation | None:
    return None if all(ones) else Relation.of(np.frombuffer(ones, bool).reshape(shape))


def affordable_terms(tree: Tree, limits: Limits) -> float:
    """How many may be spent on finding out whether a tree is mostly zeros: a small part of its time as it stands."""
    seconds = thresholds.LISTING_SHARE * tree.seconds if tree.operations <= limits.operations else inf
    seconds -= thresholds.SECONDS_PER_LISTED_STEP * len(tree.merges) + thresholds.LEAST_LISTING_SECONDS
    return max(0, min(seconds / thresholds.SECONDS_PER_LISTED_TERM, most_terms(limits)))


def most_terms(limits: Limits) -> int:
    return min(thresholds.MOST_LISTED_TERMS, limits.memory // _BYTES_PER_TERM)


class Live:
    """Each of `nodes` is a leaf's relation, None for a leaf with no zero, or a merge of two earlier nodes.

    Raises:
        TooManyTermsError: Before it has made more than `most` terms.
    """

    def __init__(
        self, nodes: Sequence[Relation | Merge | None], scopes: Sequence[Scope], sizes: Sequence[int], most: float
    ) -> None:
        self.scopes, self.sizes, self.most, self.made = scopes, sizes, most, 0
        self.merges = {index: node for index, node in enumerate(nodes) if isinstance(node, tuple)}
        self.packing = Packing(map(self.labels, reversed(range(len(nodes)))), sizes)
        self.everything = Cells(frozenset(), np.zeros((self.packing.words, 1), np.uint64))
        self.cells = [self.everything] * len(nodes)
        self.pairs: dict[int, Pairs] = {}
        self.constraints: dict[int, dict[int, list[_Constraint]]] = defaultdict(lambda: defaultdict(list))
        """Those that hold each two labels."""
        looked_up = cache(lambda relation: (allowed := relation.any(()), np.argwhere(~allowed).T))
        for index, node in enumerate(nodes):
            if isinstance(node, Relation):
                self.cells[index] = Cells(frozenset(scopes[index]), self.packing.rows(scopes[index], node.codes))
                if node.size <= thresholds.LOOKED_UP_CELLS:
                    self._add_constraint(scopes[index], *looked_up(node))
        for index, (x, y) in self.merges.items():
            self._join(index, self.cells[x], self.cells[y])

    def _add_constraint(self, scope: Scope, allowed: np.ndarray, zeros: np.ndarray) -> None:
        constraint = _Constraint(scope, allowed, None, None)
        if zeros.shape[1] <= _FEW_ZEROS:
            masks = self.packing.mask(scope).repeat(zeros.shape[1], axis=1)
            constraint = _Constraint(scope, allowed, masks, self.packing.rows(scope, zeros))
        for one, other in permutations(scope, 2):
            self.constraints[one][other].append(constraint)

    def labels(self, index: int) -> frozenset[int]:
        """Of a step, or of a leaf."""
        return frozenset().union(*(self.scopes[node] for node in self.merges.get(index, (index,))))

    def dense_cells(self, labels: frozenset[int] | Scope) -> int:
        return prod(map(self.sizes.__getitem__, labels))

    def bound(self, index: int) -> frozenset[int]:
        """The labels that the pairs of a step bind."""
        x, y = self.merges[index]
        return self.cells[x].bound | self.cells[y].bound

    def terms(self, index: int) -> int:
        return len(self.pairs[index].x) * self.dense_cells(self.labels(index) - self.bound(index))

    def _join(self, index: int, x: Cells, y: Cells) -> None:
        xs, ys = self._matches(x, y)
        rows, bound = x.rows[:, xs] | y.rows[:, ys], x.bound | y.bound
        if constraints := self._newly_covered(x.bound, y.bound):
            kept = self._allowed(rows, constraints)
            xs, ys, rows = xs[kept], ys[kept], rows[:, kept]
        left, outs = bound.intersection(self.scopes[index]), np.arange(len(xs), dtype=np.int32)
        if left != bound:
            firsts, outs = ranks(*self.packing.keys(left, rows))
            rows = rows[:, firsts] & self.packing.mask(left)
        # To take more cells for live than there are is always safe.
        full = self.dense_cells(left)
        if len(xs) and rows.shape[1] >= (
            full if full < thresholds.FORGOTTEN_CELLS else thresholds.DENSE_SHARE_OF_SHORT_SUMS * full
        ):
            self.pairs[index] = Pairs(xs, ys, np.zeros(len(xs), np.int32))
        else:
            self.pairs[index], self.cells[index] = Pairs(xs, ys, outs), Cells(left, rows)

    def _matches(self, x: Cells, y: Cells) -> tuple[np.ndarray, np.ndarray]:
        if x.count < y.count:
            return self._matches(y, x)[::-1]
        in_x, in_y = self.packing.keys(x.bound & y.bound, x.rows, y.rows)
        order = np.argsort(in_y).astype(np.int32)
        firsts = (in_y := in_y[order]).searchsorted(in_x)
        counts = in_y.searchsorted(in_x, "right") - firsts
        self.made += max(x.count, total := int(counts.sum())) * self.packing.words
        if self.made > self.most:
            raise TooManyTermsError
        xs = np.repeat(np.arange(x.count, dtype=np.int32), counts)
        return xs, order[(firsts - (np.cumsum(counts) - counts))[xs] + np.arange(total)]

    def _newly_covered(self, x: frozenset[int], y: frozenset[int]) -> list[_Constraint]:
        """Those, from anywhere in the tree, that have all their labels in x and y together but not in one."""
        (few, many), both = sorted((x - y, y - x), key=len), x | y
        around = (self.constraints[label] for label in few)
        held = {id(own): own for near in around for other in many.intersection(near) for own in near[other]}
        return [own for own in held.values() if both.issuperset(own.scope)]

    def _allowed(self, rows: np.ndarray, constraints: list[_Constraint]) -> np.ndarray:
        """The positions of the rows that meet them all."""
        kept, few = np.arange(rows.shape[1]), [own[2:] for own in constraints if own.zeros is not None]
        masks, zeros = np.concatenate(few, axis=2)[..., None] if few else np.zeros((2, 0, 0))  # type: ignore[arg-type]
        start = 0
        while start < zeros.shape[1]:
            own = slice(start, start := start + max(1, _COMPARED_AT_ONCE // (len(kept) + 1)))
            if not (allowed := (rows[:, None] & masks[:, own] != zeros[:, own]).any(axis=0).all(axis=0)).all():
                kept, rows = kept[allowed], rows[:, allowed]
        for scope, table, _, _ in (own for own in constraints if own.zeros is None):
            allowed = table[tuple(self.packing.codes(rows, label) for label in scope)]
            kept, rows = kept[allowed], rows[:, allowed]
        return kept

    def prune(self) -> None:
        """From the root down, drops the terms and the rows that lead to nothing. Leaves keep all their rows."""
        wanted: dict[int, np.ndarray] = {}
        for index, operands in reversed(self.merges.items()):
            pairs = self.pairs[index]
            if not (own := wanted.pop(index, np.ones(1, bool))).all():
                kept = own[pairs.out]
                pairs = Pairs(pairs.x[kept], pairs.y[kept], (np.cumsum(own, dtype=np.int32) - 1)[pairs.out[kept]])
                self.cells[index] = self.cells[index]._replace(rows=self.cells[index].rows[:, own])
            renumbered = list(pairs)
            for side, operand in enumerate(operands):
                if operand in self.merges:
                    wanted[operand] = np.zeros(self.cells[operand].count, bool)
                    wanted[operand][pairs[side]] = True
                    renumbered[side] = (np.cumsum(wanted[operand], dtype=np.int32) - 1)[pairs[side]]
            self.pairs[index] = Pairs(*renumbered)
