"""SIMD values for the Numba kernels: any `Arithmetic` on several rows at once, in registers.

A buffer is an array of records. The record's one field is named after the arithmetic and has shape (parts, lanes), so
Numba compiles a kernel once for each. A `Tile` is a few cells of such a buffer. Numba's own vectoriser does not keep
sums in registers across a loop with indexed loads, which is where all the time goes; hence these intrinsics.

On a GPU a thread has one lane. Its buffer is a strided view, in which the other threads' lanes lie between the parts.

A pair of a buffer with one lane and a stride stands for `ACROSS` lanes, which are cells that far apart.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from contract.algebra.arithmetic import FLOAT32_RUN, Arithmetic, Wide
from contract.machines.numba.instructions import ACROSS
from contract.machines.numba.vectors import Vectors

Cell = tuple[Any, ...]
"""One vector for each part of a number."""
Typed = tuple[Any, Callable[..., Any]]

_LONG, _INT = ir.IntType(64), ir.IntType(32)


@cache
def record(arithmetic: str, lanes: int, dtype: Any = np.float64) -> np.dtype:
    """The type of a buffer's cells. Wide numbers must be of float64."""
    return np.dtype([(arithmetic, dtype, (len(Arithmetic.of(arithmetic).one), lanes))])


class Tile(types.Type):
    def __init__(self, arithmetic: str, lanes: int, count: int, bits: int = 64) -> None:
        self.arithmetic, self.lanes, self.count, self.bits = arithmetic, lanes, count, bits
        self.parts = len(Arithmetic.of(arithmetic).one)
        super().__init__(f"Tile({arithmetic}, {lanes}, {count}, {bits})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.bits == 64 else ir.FloatType(), self.lanes)

    @property
    def llvm(self) -> Any:
        return ir.ArrayType(self.vector, self.parts * self.count)


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.llvm)


def _tile_of(buffer: Any, count: int) -> Tile:
    is_across = not isinstance(buffer, types.Array)
    ((name, field),) = (buffer[0] if is_across else buffer).dtype.members
    return Tile(name, ACROSS if is_across else field.shape[1], count, field.dtype.bitwidth)


class _Emitter:
    """Writes the LLVM instructions of one arithmetic, by running that on `Vectors`."""

    def __init__(self, builder: Any, tile: Tile) -> None:
        self.b, self.tile, self.floats = builder, tile, tile.vector
        self.xp = Vectors(builder, tile.lanes, tile.bits)
        self.arithmetic = Arithmetic.of(tile.arithmetic, self.xp, f"f{tile.bits // 8}")

    def cells(self, tile: Any) -> list[Cell]:
        vectors, parts = list(map(self.xp.wrap, cgutils.unpack_tuple(self.b, tile))), self.tile.parts
        return [tuple(vectors[i : i + parts]) for i in range(0, len(vectors), parts)]

    def pack(self, cells: list[Cell]) -> Any:
        return cgutils.pack_array(self.b, [self.xp.unwrap(vector) for cell in cells for vector in cell])

    def pointers(self, context: Any, kind: Any, array: Any, cell: Any) -> list[Any]:
        """To each part of one cell of `array`, which may have fewer lanes than the tile."""
        b, view, stored = self.b, context.make_array(kind)(context, self.b, array), _tile_of(kind, 1)
        if kind.layout == "C":
            start, part_bytes = b.gep(view.data, [cell], inbounds=True), _INT(stored.lanes * stored.bits // 8)
        else:
            # A product of two 32-bit numbers is one instruction on a GPU.
            stride = b.trunc(b.extract_value(view.strides, 0), _INT)
            offset = b.mul(*(b.zext(factor, _LONG) for factor in (b.trunc(cell, _INT), stride)))
            start, part_bytes = self._moved(view.data, offset), b.udiv(stride, _INT(stored.parts))
        parts = (self._moved(start, b.mul(part_bytes, _INT(part))) for part in range(stored.parts))
        return [b.bitcast(part, stored.vector.as_pointer()) for part in parts]

    def across(self, context: Any, kind: Any, pair: Any, positions: list[Any], cells: list[Cell] | None) -> Any:
        """Loads a tile from a buffer and a stride, or stores `cells` there. Neighbours are moved as one vector."""
        b, parts, scalar = self.b, self.tile.parts, self.floats.element
        data = b.bitcast(context.make_array(kind[0])(context, b, b.extract_value(pair, 0)).data, scalar.as_pointer())
        stride, tile = b.extract_value(pair, 1), cgutils.alloca_once(b, self.tile.llvm)

        def address(position: Any, part: int, lane: int) -> Any:
            cell = b.add(position, b.mul(stride, _LONG(lane)))
            return b.gep(data, [b.add(b.mul(cell, _LONG(parts)), _LONG(part))], inbounds=True)

        def whole(position: Any, part: int, vector: Any) -> Any:
            pointer = b.bitcast(address(position, part, 0), self.floats.as_pointer())
            return b.load(pointer, align=8) if cells is None else b.store(vector, pointer, align=8)

        def by_lane(position: Any, part: int, vector: Any) -> Any:
            for lane in range(ACROSS):
                if cells is None:
                    vector = b.insert_element(vector, b.load(address(position, part, lane)), _INT(lane))
                else:
                    b.store(b.extract_element(vector, _INT(lane)), address(position, part, lane))
            return vector

        with b.if_else(b.and_(b.icmp_signed("==", stride, _LONG(1)), cgutils.bool_t(parts == 1))) as branches:
            for branch, move in zip(branches, (whole, by_lane), strict=True):
                with branch:
                    given = cells or [(self.xp.wrap(self.floats(None)),) * parts] * len(positions)
                    pairs = zip(positions, given, strict=True)
                    moved = [move(at, part, own.value) for at, cell in pairs for part, own in enumerate(cell)]
                    if cells is None:
                        b.store(cgutils.pack_array(b, moved), tile)
        return b.load(tile)

    def _moved(self, pointer: Any, offset: Any) -> Any:
        return self.b.gep(self.b.bitcast(pointer, cgutils.voidptr_t), [offset], inbounds=True)

    def widen(self, vector: Any) -> Any:
        if vector.type == self.floats:
            return vector
        return self.b.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, self.tile.lanes), None))

    def add_product(self, total: Cell, x: Cell, y: Cell, maximum: Any) -> Cell:
        product = self.arithmetic.multiply(x, y)
        usual = self.arithmetic.accumulate(product, total)
        if not self.arithmetic.mixed:
            return usual
        largest = self.arithmetic.maximising.accumulate(product, total)
        return tuple(self.xp.where(self.xp.wrap(maximum), *pair) for pair in zip(largest, usual, strict=True))


def _positions(context: Any, builder: Any, kinds: Any, start: Any, offsets: Any) -> list[Any]:
    start = context.cast(builder, start, kinds[0], types.int64)
    offsets = cgutils.unpack_tuple(builder, offsets)
    return [builder.add(start, context.cast(builder, offset, kinds[1].dtype, types.int64)) for offset in offsets]


@intrinsic
def at(_: Any, array: Any, index: Any) -> Typed:
    """An item of a flat array of integers. It spares the test for a negative index, and takes little to compile."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        item = cgutils.get_item_pointer(context, builder, array, view, [arguments[1]])
        return context.cast(builder, builder.load(item), array.dtype, types.int64)

    return types.int64(array, types.int64), emit


@intrinsic
def lane_count(_: Any, buffer: Any) -> Typed:
    return types.int64(buffer), lambda *_: _LONG(_tile_of(buffer, 1).lanes)


@intrinsic
def part_count(_: Any, buffer: Any) -> Typed:
    return types.int64(buffer), lambda *_: _LONG(_tile_of(buffer, 1).parts)


@intrinsic
def run_length(_: Any, buffer: Any) -> Typed:
    """The most terms that are added one after another, or zero for any number."""
    return types.int64(buffer), lambda *_: _LONG(FLOAT32_RUN * (_tile_of(buffer, 1).bits == 32))


@intrinsic
def first_lane(_: Any, tile: Any) -> Typed:
    """The first part of the first cell, as a float."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(builder.extract_value(arguments[0], 0), _INT(0))

    return (types.float64 if tile.bits == 64 else types.float32)(tile), emit


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Typed:
    """For one float64, as `Wide.power`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        xp = Vectors(builder, 1, 64)
        vector = xp.wrap(builder.insert_element(xp.unwrap(0.0), arguments[0], _INT(0)))
        return builder.extract_element(Wide(xp, np.float64).power(vector).value, _INT(0))

    return types.float64(types.float64), emit


@intrinsic
def zeros(_: Any, buffer: Any, offsets: Any) -> Typed:
    """As many zero cells as there are offsets."""
    tile = _tile_of(buffer, len(offsets))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(builder, tile)
        return emitter.pack([emitter.arithmetic.zero] * tile.count)

    return tile(buffer, offsets), emit


@intrinsic
def load(_: Any, buffer: Any, source: Any, start: Any, offsets: Any) -> Typed:
    """The cells `start + offsets` of `source`, with as many lanes as `buffer` has."""
    tile = _tile_of(buffer, len(offsets))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(builder, tile)
        positions = _positions(context, builder, signature.args[2:], *arguments[2:])
        if not isinstance(source, types.Array):
            return emitter.across(context, source, arguments[1], positions, None)
        cells = [emitter.pointers(context, source, arguments[1], position) for position in positions]
        return emitter.pack(
            [
                tuple(emitter.xp.wrap(emitter.widen(builder.load(p, align=tile.bits // 8))) for p in cell)
                for cell in cells
            ]
        )

    return tile(buffer, source, start, offsets), emit


@intrinsic
def store(_: Any, tile: Any, buffer: Any, start: Any, offsets: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emitter = _Emitter(builder, tile)
        positions = _positions(context, builder, signature.args[2:], *arguments[2:])
        cells = list(map(emitter.arithmetic.normal, emitter.cells(arguments[0])))
        if not isinstance(buffer, types.Array):
            emitter.across(context, buffer, arguments[1], positions, cells)
            return
        for cell, position in zip(cells, positions, strict=True):
            for vector, pointer in zip(cell, emitter.pointers(context, buffer, arguments[1], position), strict=True):
                builder.store(vector.value, pointer, align=tile.bits // 8)

    return types.none(tile, buffer, start, offsets), emit


@intrinsic
def add_products(_: Any, total: Any, x: Any, y: Any, maximum: Any) -> Typed:
    """`total` plus the outer product of x and y. Only a mixed arithmetic heeds `maximum`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(builder, total)
        totals, xs, ys = map(emitter.cells, arguments[:3])
        pairs = [(p, q) for p in xs for q in ys]
        return emitter.pack(
            [emitter.add_product(cell, p, q, arguments[3]) for cell, (p, q) in zip(totals, pairs, strict=True)]
        )

    return total(total, x, y, maximum), emit


@intrinsic
def add(_: Any, x: Any, y: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(builder, x)
        return emitter.pack(list(map(emitter.arithmetic.accumulate, *map(emitter.cells, arguments))))

    return x(x, y), emit


@intrinsic
def divide(_: Any, x: Any, y: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(builder, x)
        return emitter.pack([emitter.arithmetic.quotient(*(emitter.cells(tile)[0] for tile in arguments))])

    return x(x, y), emit


@intrinsic
def blend(_: Any, flags: Any, x: Any, y: Any) -> Typed:
    """x in the lanes where the first part of `flags` is positive, and y in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(builder, x)
        (flag, *_), a, b = (emitter.cells(tile)[0] for tile in arguments)
        return emitter.pack([tuple(emitter.xp.where(flag > 0, *pair) for pair in zip(a, b, strict=True))])

    return x(flags, x, y), emit


@intrinsic
def smaller(_: Any, smallest: Any, tile: Any) -> Typed:
    """In ordinary arithmetic, the least of `smallest` and the positive cells of `tile`; in the others, `smallest`.

    If that has one lane, it takes the least of all of the tile's. Lanes of float32 have the flag of `underflow.py`.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter, own = _Emitter(builder, smallest), _Emitter(builder, tile)
        if not emitter.arithmetic.ordinary or (tile.bits == 32 and tile.lanes > 1):
            return arguments[0]
        # Taking one from the bits keeps the order of positive floats, and makes zero a NaN, which is never less.
        (least,), others = (
            [(cell.view(np.dtype(np.int64)) - 1).view(np.dtype(np.float64)).value for (cell,) in kind.cells(value)]
            for kind, value in zip((emitter, own), arguments, strict=True)
        )

        def lesser(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", b, a), b, a)

        least = reduce(lesser, others, own.widen(least))
        while (half := least.type.count // 2) >= smallest.lanes:
            masks = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
            least = lesser(*(builder.shuffle_vector(least, least, mask) for mask in masks))
        return emitter.pack([((emitter.xp.wrap(least).view(np.dtype(np.int64)) + 1).view(np.dtype(np.float64)),)])

    return smallest(smallest, tile), emit
