"""LLVM's vectors with the operators and the few functions of NumPy that an `Arithmetic` uses in a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir


class Vectors:
    """Stands in for the module `numpy`. Each operation writes its instruction with `builder`."""

    def __init__(self, builder: Any, lanes: int, bits: int) -> None:
        self.builder = builder
        self.floats = ir.VectorType(ir.DoubleType() if bits == 64 else ir.FloatType(), lanes)
        self.integers = ir.VectorType(ir.IntType(bits), lanes)

    def wrap(self, value: Any) -> "Vector":
        return Vector(self, value)

    def unwrap(self, x: Any, kind: Any = None) -> Any:
        """A Python number becomes a constant of the type `kind`, by default of floats."""
        if isinstance(x, Vector):
            return x.value
        kind = kind or self.floats
        return ir.Constant(kind, [float(x) if kind == self.floats else int(x)] * kind.count)

    def where(self, condition: "Vector", x: Any, y: Any) -> "Vector":
        return self.wrap(self.builder.select(condition.value, self.unwrap(x), self.unwrap(y)))

    def add(self, x: "Vector", y: Any) -> "Vector":
        return x + y

    def _intrinsic(self, name: str, x: "Vector") -> "Vector":
        name = f"llvm.{name}.v{self.floats.count}f{self.integers.element.width}"
        module, kind = self.builder.module, ir.FunctionType(self.floats, [self.floats])
        return self.wrap(self.builder.call(module.globals.get(name) or ir.Function(module, kind, name), [x.value]))

    def sqrt(self, x: "Vector") -> "Vector":
        return self._intrinsic("sqrt", x)

    def floor(self, x: "Vector") -> "Vector":
        return self._intrinsic("floor", x)

    def maximum(self, x: "Vector", y: Any) -> "Vector":
        return self.where(x > y, x, y)

    def minimum(self, x: "Vector", y: Any) -> "Vector":
        return self.where(x < y, x, y)


def _operator(on_floats: str, on_integers: str, *symbol: str, **options: Any) -> Callable[..., Any]:
    def apply(x: "Vector", y: Any) -> "Vector":
        xp, kind = x.xp, x.value.type
        write = getattr(xp.builder, on_floats if kind == xp.floats else on_integers)
        return xp.wrap(write(*symbol, x.value, xp.unwrap(y, kind), **options if kind == xp.floats else {}))

    return apply


class Vector:
    def __init__(self, xp: Vectors, value: Any) -> None:
        self.xp, self.value = xp, value

    def view(self, dtype: np.dtype) -> "Vector":
        """The same bits as floats or as integers."""
        return self.xp.wrap(
            self.xp.builder.bitcast(self.value, self.xp.floats if dtype.kind == "f" else self.xp.integers)
        )

    # A product and a sum may be fused into one instruction.
    __add__, __mul__ = _operator("fadd", "add", flags=("contract",)), _operator("fmul", "mul", flags=("contract",))
    __sub__, __truediv__ = _operator("fsub", "sub"), _operator("fdiv", "")
    __and__, __or__ = _operator("", "and_"), _operator("", "or_")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __eq__, __lt__, __gt__ = (_operator("fcmp_ordered", "icmp_signed", symbol) for symbol in ("==", "<", ">"))
