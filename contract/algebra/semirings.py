"""What "add" and "multiply" mean in a contraction. To add a semiring, subclass `Semiring` and list it at the end."""

from functools import cache
from math import log
from typing import Any, ClassVar

import numpy as np

from contract.algebra.arithmetic import Arithmetic, Array, FirstAxis, Linear, MaxPlus, Number, Wide
from contract.algebra.exact import Exact, ExactMax
from contract.algebra.roots import LinearWithRoots, WideWithRoots
from contract.errors import OptionError

DEEPEST = 2.0**40
"""Down to minus this, wide arithmetic keeps all digits of a logarithm and of whatever is added to it."""
_UNDERFLOW = -800
"""The exponential of anything lower is zero."""


class Semiring:
    """`Semiring.SUM` takes any real values. `LOG` and `MAX` take and return logarithms, with -inf for zero."""

    SUM: ClassVar["Semiring"]
    LOG: ClassVar["Semiring"]
    MAX: ClassVar["Semiring"]
    POWER: ClassVar["Semiring"]
    """`LOG`, for a tree whose phases have power sums."""

    name: str
    arithmetics: tuple[type[Arithmetic], ...]
    """Fastest first. Each of the others redoes the rows that the one before it could not hold."""
    zero = 0.0
    logarithmic = False
    differentiable = False

    @staticmethod
    def named(name: "str | Semiring") -> "Semiring":
        for semiring in SEMIRINGS:
            if name in (semiring, semiring.name):
                return semiring
        raise OptionError(f"Unknown semiring {name!r}. Expected one of {', '.join(repr(s.name) for s in SEMIRINGS)}.")

    def __repr__(self) -> str:
        return f"Semiring.{self.name.upper()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Semiring.named, (self.name,)

    @cache  # noqa: B019  Semirings live as long as the process.
    def ladder(self, xp: Any, dtype: Any, mixed: bool) -> tuple[Arithmetic, ...]:
        """Those of `arithmetics` that this array library can run."""
        return tuple(kind(xp, dtype, mixed=mixed) for kind in self.arithmetics if kind.compiles or xp is np)

    def depth(self, dtype: Any) -> float:
        """How far a total may lie below its operands' largest entries before its terms can no longer be told apart."""
        return DEEPEST

    def add(self, backend: Any, values: Array) -> Array:
        """Of results, over the first axis."""
        return FirstAxis(backend.xp).reduce(self.arithmetics[0].plus, values)

    def pack(self, arithmetic: Arithmetic, shares: Number, dtype: Any) -> Array:
        """Shares of the total as one array. Unless a semiring knows better, it holds their logarithms."""
        return arithmetic.to_log(shares)

    def pack_logs(self, xp: Any, logs: Array, dtype: Any) -> Array:
        return logs

    def unpack_logs(self, xp: Any, packed: Array) -> Array:
        return packed

    def unpack(self, xp: Any, packed: Array) -> Array:
        return xp.exp(packed)


class _Sum(Semiring):
    name, arithmetics, differentiable = "sum", (Linear,), True


class _Log(Semiring):
    """A share is packed as itself, unless it is so small that its logarithm, which is negative, is stored instead."""

    name, arithmetics, zero, logarithmic, differentiable = "log", (Linear, Wide, Exact), -np.inf, True, True

    def add(self, backend: Any, values: Array) -> Array:
        """Where all are -inf so is the result, and its derivatives are zero."""
        xp, fold = backend.xp, FirstAxis(backend.xp)
        top = fold.reduce("maximum", backend.constant(values))
        finite = xp.isfinite(top)
        shifted = values - xp.where(finite, top, 0)
        shifted = xp.where(finite & (shifted > _UNDERFLOW), shifted, -np.inf)
        # The largest term is kept apart from the rest, so that a result near zero keeps its digits.
        largest = shifted == 0
        terms, ties = xp.where(largest, xp.expm1(shifted), xp.exp(shifted)), largest.astype(top.dtype)
        return top + xp.log1p(xp.where(finite, fold.reduce("add", terms) + (fold.reduce("add", ties) - 1), 0))

    def pack(self, arithmetic: Arithmetic, shares: Number, dtype: Any) -> Array:
        values = arithmetic.to_real(shares)
        small = values < _smallest_plain(dtype)
        if arithmetic.xp is not np:
            return arithmetic.xp.where(small & (shares[0] > 0), arithmetic.to_log(shares), values)
        if small.any() and (small := small & (shares[0] > 0)).any():
            values = values.copy()
            values[small] = arithmetic.to_log(tuple(part[small] for part in shares))
        return values

    def pack_logs(self, xp: Any, logs: Array, dtype: Any) -> Array:
        small = (logs < log(_smallest_plain(dtype))) & (logs > -np.inf)
        return xp.where(small, logs, xp.exp(logs))

    def unpack_logs(self, xp: Any, packed: Array) -> Array:
        """With derivatives of zero at -inf."""
        large = packed > 0
        return xp.where(large, xp.log(xp.where(large, packed, 1)), xp.where(packed == 0, -np.inf, packed))

    def unpack(self, xp: Any, packed: Array) -> Array:
        if xp is np and not np.fmin.reduce(packed, axis=None, initial=0) < 0:
            return packed
        small = packed < 0
        if xp is np:
            shares = np.array(packed)
            shares[small] = np.exp(shares[small])
            return shares
        return xp.where(small, xp.exp(xp.where(small & (packed > _UNDERFLOW), packed, -np.inf)), packed)


class _Power(_Log):
    name, arithmetics = "power", (LinearWithRoots, WideWithRoots)  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (Semiring, "POWER")


class _Max(Semiring):
    name, arithmetics, zero, logarithmic = "max", (MaxPlus, ExactMax), -np.inf, True

    def depth(self, dtype: Any) -> float:
        """Sums in float64 then still differ by 1e-8, or by 1e-5 for a result in float32."""
        return 2.0**26 if dtype == np.float64 else 2.0**35


@cache
def _smallest_plain(dtype: Any) -> float:
    """Its fourth power is a normal number, so derivatives of its logarithm can be taken as they come."""
    return 2.0 ** (np.finfo(dtype).minexp // 4)


Semiring.SUM, Semiring.LOG, Semiring.MAX, Semiring.POWER = _Sum(), _Log(), _Max(), _Power()
SEMIRINGS = [Semiring.SUM, Semiring.LOG, Semiring.MAX]
