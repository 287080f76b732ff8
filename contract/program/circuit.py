"""A straight-line program over flat tables, with the passes that differentiate and simplify it.

An exact program has two operations, `out = base + sum of x * y` along a pattern and `out = x / y` for a single cell y.
A bound also takes inverse square roots. A *pattern* says which cells of two tables are multiplied and summed into which
cell of a third. The operations are closed under differentiation, so a back end that runs them runs derivatives of every
order.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

Axes = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Terms:
    """Listed products: cell i of the result is the sum of the next `counts[i]` products `X[x[t]] * Y[y[t]]`."""

    counts: np.ndarray
    x: np.ndarray
    y: np.ndarray
    maximum: bool = False
    """Whether the largest product is taken, in place of the arithmetic's own sum."""

    @classmethod
    def gather(cls, size: int, out: np.ndarray, x: np.ndarray, y: np.ndarray, maximum: bool = False) -> "Terms":
        """From terms in any order, each with the cell `out` that it adds to."""
        # Sorting packed keys is several times faster than a stable argsort.
        order = np.sort(out.astype(np.int64) << 32 | np.arange(len(out))) & 0xFFFFFFFF
        return cls(np.bincount(out, minlength=size).astype(np.int32), x[order], y[order], maximum)

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def operations(self) -> int:
        return len(self.x)

    @cached_property
    def longest(self) -> int:
        """The most terms of one cell."""
        return int(self.counts.max(initial=0))

    @property
    def terms(self) -> "Terms":
        return self

    def outs(self) -> np.ndarray:
        """The cell that each term adds to."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.counts)

    @cached_property
    def swapped(self) -> "Terms":
        return Terms(self.counts, self.y, self.x, self.maximum)

    def split(self, width: int) -> tuple["Terms", "Terms"]:
        """As two steps: partial sums of at most `width` terms each, and the sums of those times a single one."""
        parts = -(-self.counts // width)
        counts = np.full(parts.sum(), width, np.int32)
        counts[np.cumsum(parts)[parts > 0] - 1] -= (-self.counts % width)[parts > 0]
        cells = np.arange(len(counts), dtype=np.int32)
        return Terms(counts, self.x, self.y, self.maximum), Terms(parts, np.zeros_like(cells), cells, self.maximum)

    def padded(self, cells: np.ndarray, width: int, fill: int) -> tuple[np.ndarray, np.ndarray]:
        """x and y of the given cells, each of shape (width, cells), with `fill` where a cell has no more terms."""
        turn = np.arange(width)[:, None]
        term = np.where(turn < self.counts[cells], (np.cumsum(self.counts) - self.counts)[cells] + turn, -1)
        x, y = (np.append(offsets, np.int32(fill))[term] for offsets in (self.x, self.y))
        return x, y

    def copies_y(self) -> bool:
        """Whether the result is the start of Y, cell for cell, when X is all ones."""
        return len(self.y) == self.size and bool((self.counts == 1).all() and (self.y == np.arange(self.size)).all())


@dataclass(frozen=True, eq=False)
class Dense:
    """The einsum `x, y -> out` over axes that index `dims`. A table is constant along an axis that it lacks."""

    dims: tuple[int, ...]
    x: Axes
    y: Axes
    out: Axes
    maximum: bool = False

    @classmethod
    def of(
        cls, sizes: Sequence[int], x: Sequence[int], y: Sequence[int], out: Sequence[int], maximum: bool = False
    ) -> "Dense":
        """From labels. Labels that lie side by side wherever they occur become one axis, which keeps the rank low."""
        follows: list[dict[Hashable, Hashable]] = [dict(zip(s, (None, *s), strict=False)) for s in (x, y, out)]
        axis: dict[Hashable, int] = {}
        fused = set()
        dims: list[int] = []
        for scope, own in zip((x, y, out), follows, strict=True):
            for label in scope:
                if label in axis:
                    continue
                before = own[label]
                if before is not None and all(f[label] == before if label in f else before not in f for f in follows):
                    axis[label] = axis[before]
                    dims[axis[label]] *= sizes[label]
                    fused.add(label)
                else:
                    axis[label] = len(dims)
                    dims.append(sizes[label])
        in_x, in_y, in_out = (tuple(axis[v] for v in scope if v not in fused) for scope in (x, y, out))
        return cls(tuple(dims), in_x, in_y, in_out, maximum)

    def cells(self, axes: Sequence[int]) -> int:
        return prod([self.dims[axis] for axis in axes])

    @cached_property
    def size(self) -> int:
        return self.cells(self.out)

    @cached_property
    def operations(self) -> int:
        return prod(self.dims)

    @cached_property
    def roles(self) -> tuple[Axes, Axes, Axes, Axes]:
        """The axes of the batched matrix product (batch, m, k) @ (batch, k, n), as (batch, m, n, k)."""
        return (
            tuple(a for a in self.out if a in self.x and a in self.y),
            tuple(a for a in self.out if a in self.x and a not in self.y),
            tuple(a for a in self.out if a not in self.x),
            tuple(a for a in range(len(self.dims)) if a not in self.out),
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The sizes of (batch, m, n, k)."""
        return tuple(self.cells(axes) for axes in self.roles)

    @property
    def longest(self) -> int:
        return self.shape[3]

    @cached_property
    def swapped(self) -> "Dense":
        return Dense(self.dims, self.y, self.x, self.out, self.maximum)

    def copies_y(self) -> bool:
        return self.y == self.out and len(self.out) == len(self.dims)

    def strides(self, axes: Axes) -> list[int]:
        """How far one step along each of `dims` moves in a table over `axes`."""
        strides, step = [0] * len(self.dims), 1
        for axis in reversed(axes):
            strides[axis] = step
            step *= self.dims[axis]
        return strides

    def offsets(self, over: Sequence[int], strides: Sequence[int]) -> np.ndarray:
        """The position under `strides` of every cell of a table over the axes `over`."""
        offsets = np.zeros(1, np.int32)
        for axis in reversed(over):
            offsets = (np.arange(self.dims[axis], dtype=np.int32)[:, None] * strides[axis] + offsets).ravel()
        return offsets

    @cached_property
    def terms(self) -> Terms:
        over = self.out + self.roles[3]
        counts = np.full(self.size, self.shape[3], np.int32)
        x, y = (self.offsets(over, self.strides(axes)) for axes in (self.x, self.y))
        return Terms(counts, x, y, self.maximum)

    def matrices(self, xp: Any, x: Any, y: Any) -> tuple[Any, Any]:
        """Tables of shape (cells, rows) as the matrices (rows, batch, m, k) and (rows, batch, k, n)."""
        batch, m, n, k = self.roles
        return self._arrange(xp, x, self.x, (batch, m, k)), self._arrange(xp, y, self.y, (batch, k, n))

    def _arrange(self, xp: Any, table: Any, axes: Axes, groups: tuple[Axes, Axes, Axes]) -> Any:
        rows, wanted = table.shape[-1], sum(groups, ())
        table = table.reshape(*[self.dims[a] for a in axes], rows)
        table = table.transpose(len(axes), *[axes.index(a) for a in wanted if a in axes])
        if len(wanted) > len(axes):
            table = table.reshape(rows, *[self.dims[a] if a in axes else 1 for a in wanted])
            table = xp.broadcast_to(table, (rows, *[self.dims[a] for a in wanted]))
        return table.reshape(rows, *map(self.cells, groups))

    def table(self, product: Any) -> Any:
        """The matrices (rows, batch, m, n) as a table of shape (cells, rows)."""
        rows, held = product.shape[0], sum(self.roles[:3], ())
        product = product.reshape(rows, *[self.dims[a] for a in held])
        return product.transpose(*[1 + held.index(a) for a in self.out], 0).reshape(self.size, rows)


Pattern = Terms | Dense


NONE = -1


class Operation(NamedTuple):
    """`out = base + sum of x * y`, or, with no pattern, `out = x / y` where dividing by zero gives zero."""

    out: int
    pattern: Pattern | None
    x: int
    y: int
    base: int = NONE


class Circuit:
    """Tables are numbered, and each is written once. One that depends on no row is *shared*: it is computed once."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.sizes: list[int] = []
        self.shared: list[bool] = []
        self.signed: list[bool] = []
        """Directions and their descendants. Their small cells are small beside a value, so they may underflow."""
        self.ones: set[int] = set()
        self.fixed: set[int] = set()
        """Divisors that count as constants: the runtime multiplies them back in."""
        self.one = self.table(1, shared=True)
        self.row_one = self.table(1, shared=False)
        self.minus_one = self.table(1, shared=True, signed=True)
        self.minus_half = self.table(1, shared=True, signed=True)
        self.roots: set[int] = set()
        """The quotients that are inverse square roots, as `algebra/roots.py` describes."""
        self._vector = cache(_vector_pattern)

    def table(self, size: int, *, shared: bool, signed: bool = False) -> int:
        self.sizes.append(size)
        self.shared.append(shared)
        self.signed.append(signed)
        return len(self.sizes) - 1

    def _emit(self, size: int, pattern: Pattern | None, x: int, y: int, base: int) -> int:
        shared, signed = self.shared, self.signed
        out = self.table(
            size,
            shared=shared[x] and shared[y] and (base == NONE or shared[base]),
            signed=signed[x] or signed[y] or (base != NONE and signed[base]),
        )
        self.operations.append(Operation(out, pattern, x, y, base))
        return out

    def dot(self, pattern: Pattern, x: int, y: int, base: int = NONE) -> int:
        """Back ends may rely on this: in an operation by rows, only `x` can be shared."""
        if base != NONE and self.shared[base] != (self.shared[x] and self.shared[y]):
            base, y = self.by_row(base), self.by_row(y) if self.shared[x] else y
        if self.shared[y] and not self.shared[x]:
            pattern, x, y = pattern.swapped, y, x
        return self._emit(pattern.size, pattern, x, y, base)

    def divide(self, x: int, y: int) -> int:
        if self.shared[x] != self.shared[y]:
            x, y = self.by_row(x), self.by_row(y)
        return self._emit(self.sizes[x], None, x, y, NONE)

    def inverse_root(self, x: int) -> int:
        self.roots.add(out := self.divide(x, self.minus_half))
        self.signed[out] = False
        return out

    def copy_pattern(self, x: int) -> Dense:
        """Of one cell times a table like x."""
        return self._vector(self.sizes[x], "", "i", "i")

    def inner_pattern(self, x: int) -> Dense:
        return self._vector(self.sizes[x], "i", "i", "")

    def total_pattern(self, x: int) -> Dense:
        return self._vector(self.sizes[x], "", "i", "")

    def scale(self, factor: int, x: int, base: int = NONE) -> int:
        return self.dot(self.copy_pattern(x), factor, x, base)

    def multiply(self, x: int, y: int) -> int:
        return self.dot(self._vector(self.sizes[x], "i", "i", "i"), x, y)

    def total(self, x: int) -> int:
        return self.dot(self.total_pattern(x), self.one, x)

    def by_row(self, x: int) -> int:
        return self.scale(self.row_one, x) if self.shared[x] else x

    def differentiate(self, seeds: Callable[[], dict[int, int]], outputs: Iterable[int]) -> list[int]:
        """Adds the tangent of each operation just after it. `seeds` emits the tangents of the inputs that have one."""
        primal, self.operations = self.operations, []
        tangent = seeds()
        for operation in primal:
            self.operations.append(operation)
            out, pattern, x, y, base = operation
            if out in self.roots:
                change = tangent.get(x, NONE)
                if change != NONE:
                    change = self.scale(self.minus_half, reduce(self.multiply, [out] * 3, change))
            elif pattern is None:
                change = tangent.get(x, NONE)
                if y in tangent and y not in self.fixed:
                    change = self.scale(self.scale(self.minus_one, tangent[y]), out, change)
                if change != NONE:
                    change = self.divide(change, y)
            else:
                change = tangent.get(base, NONE)
                if x in tangent:
                    change = self.dot(pattern, tangent[x], y, change)
                if y in tangent:
                    change = self.dot(pattern, x, tangent[y], change)
            if change != NONE:
                tangent[out] = change
        return [tangent.get(output, NONE) for output in outputs]

    def simplify(self, outputs: Sequence[int]) -> list[int]:
        """Drops multiplications by ones, then all that the outputs do not need. Returns the outputs' new numbers."""
        ones, copies = self.ones | {self.one}, cache(lambda pattern: pattern.copies_y())
        same: dict[int, int] = {}
        kept = []
        for out, pattern, x, y, base in self.operations:
            x, y, base = same.get(x, x), same.get(y, y), same.get(base, base)
            if pattern is not None and base == NONE:
                if x in ones and self.sizes[out] == self.sizes[y] and copies(pattern):
                    same[out] = y
                    continue
                if y in ones and self.sizes[out] == self.sizes[x] and copies(pattern.swapped):
                    same[out] = x
                    continue
            kept.append(Operation(out, pattern, x, y, base))
        outputs = [same.get(output, output) for output in outputs]
        self.operations = needed(kept, outputs)
        return outputs


def needed(operations: Sequence[Operation], outputs: Iterable[int]) -> list[Operation]:
    """Those that the outputs depend on."""
    wanted, found = set(outputs), []
    for operation in reversed(operations):
        if operation.out in wanted:
            wanted.update(operation[2:])
            found.append(operation)
    return found[::-1]


def _vector_pattern(size: int, x: str, y: str, out: str) -> Dense:
    return Dense((size,), (0,) * len(x), (0,) * len(y), (0,) * len(out))
