"""The processor's own flag for underflow, which the C library reads.

Float32 has too little range to spare half of it for a floor. The flag tells exactly whether any digit was lost, and
costs nothing for each cell.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from contract.machines.numba.lanes import Typed

_EVERY_FLAG = 0x3F


class Flag(NamedTuple):
    """The addresses of `fetestexcept` and `feclearexcept`, and the bit."""

    test: int
    clear: int
    bit: int


@cache
def find_flag() -> Flag | None:
    """The bit differs between processors, so it is found by trying."""
    try:
        library = ctypes.CDLL(None)
        test, clear = library.fetestexcept, library.feclearexcept
    except (OSError, AttributeError, TypeError):
        return None

    def raised_by_squaring(x: float) -> int:
        clear(_EVERY_FLAG)
        x *= x
        return test(_EVERY_FLAG)

    bit = raised_by_squaring(1e-200) & ~raised_by_squaring(0.1)
    return Flag(*(ctypes.cast(own, ctypes.c_void_p).value or 0 for own in (test, clear)), bit) if bit else None  # type: ignore[call-arg]


@intrinsic
def call_with_bit(_: Any, address: Any, bit: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(32)
        function = builder.inttoptr(arguments[0], ir.FunctionType(integer, [integer]).as_pointer())
        return builder.call(function, [builder.trunc(arguments[1], integer)])

    return types.int32(types.int64, types.int64), emit
