"""Between arrays that hold one row after another and a buffer that has the rows in its lanes.

That is a transposition, which is done in registers, a square of `ACROSS` cells and lanes at a time. Arrays must be in
C order, and are addressed as if they were flat.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from contract.compiling import inlined
from contract.machines.numba.instructions import ACROSS
from contract.machines.numba.lanes import Typed, lane_count, part_count
from contract.program.stage import ZERO

Array = np.ndarray

_LONG, _INT = ir.IntType(64), ir.IntType(32)
_MASK = ir.VectorType(ir.IntType(1), ACROSS)
_PLACE = types.UniTuple(types.int64, 4)
_ALL = (1 << ACROSS) - 1


def _flat(array: Any, like: Any) -> Any:
    """As the type of an argument, it refuses any array but one in C order with the floats of `like`."""
    return array.copy(dtype=like.dtype, layout="C")


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Each round exchanges one bit of a number's vector with the same bit of its lane."""
    for bit in (1 << i for i in range(ACROSS.bit_length() - 1)):
        masks = [[ACROSS * bool(lane & bit) + (lane & ~bit | own) for lane in range(ACROSS)] for own in (0, bit)]
        vectors = [
            builder.shuffle_vector(vectors[i & ~bit], vectors[i | bit], ir.VectorType(_INT, ACROSS)(masks[i & bit > 0]))
            for i in range(ACROSS)
        ]
    return vectors


@intrinsic
def _transpose(_: Any, source: Any, read: Any, target: Any, written: Any) -> Typed:
    """`read` is where the first vector starts, their stride, their length, and the last one, which stands for those
    after it. `written` is the same, but ends with a bit for each vector that is to be stored."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        floats, width = ir.VectorType(context.get_value_type(source.dtype), ACROSS), source.dtype.bitwidth

        def side(i: int) -> tuple[Any, Any, Any]:
            start, stride, length, which = cgutils.unpack_tuple(b, arguments[i + 1])
            data = context.make_array(signature.args[i])(context, b, arguments[i]).data
            mask = b.bitcast(b.trunc(b.sub(b.shl(_LONG(1), length), _LONG(1)), ir.IntType(ACROSS)), _MASK)
            # Older releases of LLVM have typed pointers.
            return (
                lambda row: b.bitcast(b.gep(data, [b.add(start, b.mul(row, stride))]), floats.as_pointer()),
                mask,
                which,
            )

        def masked(name: str, result: Any, *given: Any) -> Any:
            kind = ir.FunctionType(result, [own.type for own in given])
            return b.call(
                cgutils.get_or_insert_function(b.module, kind, f"llvm.masked.{name}.v{ACROSS}f{width}.p0"), given
            )

        address, mask, last = side(0)
        rows = (b.select(b.icmp_signed("<", last, _LONG(i)), last, _LONG(i)) for i in range(ACROSS))
        vectors = [masked("load", floats, address(row), _INT(width // 8), mask, floats(None)) for row in rows]
        address, mask, bits = side(2)
        is_whole = b.icmp_signed("==", b.extract_value(arguments[3], 2), _LONG(ACROSS))
        for i, vector in enumerate(_transposed(b, vectors)):
            is_stored = b.trunc(b.lshr(bits, _LONG(i)), cgutils.bool_t)
            # On some processors a masked store takes as long as twenty plain ones.
            with b.if_then(is_stored), b.if_else(is_whole) as (whole, part):
                with whole:
                    b.store(vector, address(_LONG(i)), align=width // 8)
                with part:
                    masked("store", ir.VoidType(), vector, address(_LONG(i)), _INT(width // 8), mask)

    return types.none(_flat(source, target), _PLACE, _flat(target, source), _PLACE), emit


@intrinsic
def _copy(_: Any, source: Any, start: Any, target: Any, first: Any) -> Typed:
    """One number."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        old, new = (
            b.gep(context.make_array(signature.args[i])(context, b, arguments[i]).data, [arguments[i + 1]])
            for i in (0, 2)
        )
        b.store(b.load(old), new)

    return types.none(_flat(source, target), types.int64, _flat(target, source), types.int64), emit


@inlined
def take(buffer: Array, cells: Array, position: int, size: int, source: Array, rows: Any, last: int) -> None:
    """Fills `size` cells from `position` on. `cells` is `buffer` as floats (cells, parts, lanes).

    `rows` is where the first row starts in `source`, the stride of the rows, and that of the parts. Lanes past the
    `last` repeat it, so that they hold ordinary numbers.
    """
    (start, stride, apart), lanes, parts = rows, lane_count(buffer), part_count(buffer)
    for part in range(parts):
        for cell in range(size if lanes == 1 else 0):
            _copy(source, start + part * apart + cell, cells, (position + cell) * parts + part)
        for lane in range(0, lanes if lanes > 1 else 0, ACROSS):
            first = start + part * apart + min(lane, last) * stride
            for cell in range(0, size, ACROSS):
                count, own = min(ACROSS, size - cell), ((position + cell) * parts + part) * lanes + lane
                read = first + cell, stride, count, max(0, last - lane)
                _transpose(source, read, cells, (own, parts * lanes, ACROSS, (1 << count) - 1))


@inlined
def give(buffer: Array, cells: Array, position: int, size: int, target: Array, rows: Any, live: int) -> None:
    """The reverse of `take`, for the lanes that have a bit in `live`. A `position` of -1 gives zeros."""
    (start, stride, apart), lanes, parts = rows, lane_count(buffer), part_count(buffer)
    position, step = (position, 1) if position >= 0 else (ZERO, 0)
    for part in range(parts):
        for cell in range(size if lanes == 1 and live else 0):
            _copy(cells, (position + cell * step) * parts + part, target, start + part * apart + cell)
        for lane in range(0, lanes if lanes > 1 else 0, ACROSS):
            first, bits = start + part * apart + lane * stride, live >> lane & _ALL
            for square in range(0, size if bits else 0, ACROSS):
                # The last square overlaps the one before it, and so is whole too.
                cell = max(0, min(square, size - ACROSS))
                count, own = min(ACROSS, size - cell), ((position + cell * step) * parts + part) * lanes + lane
                read = own, step * parts * lanes, ACROSS, count - 1
                _transpose(cells, read, target, (first + cell, stride, count, bits))
