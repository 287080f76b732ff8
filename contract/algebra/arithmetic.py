"""The kinds of number that a program runs on. Each is written once: its `xp` is NumPy, JAX or the kernels' vectors.

`Linear` is plain floating point. It is fast, and exact to rounding as long as every value is zero or at least `floor`,
the square root of the smallest normal number, for then no product underflows. Machines report the smallest positive
value that they wrote. Where it is below the floor the work is redone in `Wide`, which gives each cell an exponent of
its own. That has the range of logarithms, but keeps full precision at any magnitude and can hold signed tangents.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property, reduce
from math import log
from typing import Any, ClassVar, Protocol, Self

import numpy as np

Array = Any
Number = tuple[Array, ...]
"""Arrays of one shape that together hold a table: one array, or mantissas and exponents."""

LN2 = log(2)
_LN2_PIECES = 0xB1 / 2**8, 0x72 / 2**16, 0x17 / 2**24, 0xF7D1CF79ABC9E3B3 / 2**88
"""The first three have eight bits each, so that their products with an exponent are exact."""
_MIXED = "+max"
FLOAT32_RUN = 128
"""In float32 the kernels add up a long sum in runs of this many terms, which bounds its rounding."""


class Fold(Protocol):
    """A way to group cells for adding."""

    def reduce(self, ufunc: str, x: Array) -> Array:
        """By the function of that name: "add", "maximum" or "minimum"."""

    def expand(self, x: Array) -> Array:
        """One value a group, made to broadcast against the group's cells."""


def halve(xp: Any, combine: Callable[[Number, Number], Number], number: Number) -> Number:
    """Folds the first axis pairwise. This rounds less than a loop, and needs no reduction of the array library."""
    while (size := len(number[0])) > 1:
        half = size // 2
        paired = combine(tuple(a[:half] for a in number), tuple(a[half : 2 * half] for a in number))
        if size % 2:
            paired = tuple(xp.concatenate([p, a[-1:]]) for p, a in zip(paired, number, strict=True))
        number = paired
    return tuple(a[0] for a in number)


class FirstAxis:
    """Groups cells along the first axis, as written-out sums: JAX 0.10 miscompiles some fused reductions on a CPU."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def reduce(self, ufunc: str, x: Array) -> Array:
        return halve(self.xp, lambda a, b: (getattr(self.xp, ufunc)(a[0], b[0]),), (x,))[0]

    def expand(self, x: Array) -> Array:
        return x


class Arithmetic:
    """One float a cell. A subclass gives `name`, `zero`, `one`, `plus` and `multiply`, and then runs on every machine.

    The kernels run `multiply`, `accumulate`, `quotient` and `normal`, which may use operators, `where`, `maximum` and
    `minimum`. A `mixed` arithmetic also has steps that take a maximum in place of its own sum.
    """

    name: ClassVar[str]
    zero: tuple[Any, ...] = (0.0,)
    one: tuple[Any, ...] = (1.0,)
    plus = "add"
    """The NumPy function that adds."""
    ordinary = False
    """Whether it is floating point as it stands, which can lose range and has matrix products."""
    logarithms = False
    """Whether a cell holds the logarithm of its value."""
    compiles = True
    """Whether any machine can run it, and not NumPy alone."""
    doubting = False
    """Whether it runs a program that bounds what underflow takes, and so may accept some."""
    single = False
    """Whether a machine may run the rows in float32, and give its outputs in that type."""
    _kinds: ClassVar[dict[str, type["Arithmetic"]]] = {}

    def __init_subclass__(cls) -> None:
        Arithmetic._kinds[cls.name] = cls

    def __init__(self, xp: Any, dtype: Any, *, mixed: bool = False) -> None:
        self.xp, self.dtype, self.mixed = xp, np.dtype(dtype), mixed
        self.dtypes: tuple[Any, ...] = (self.dtype,) * len(self.one)
        self.floor = 2.0 ** (np.finfo(dtype).minexp // 2 + 1)
        self.key = self.name + _MIXED * mixed
        """What a kernel is compiled for."""
        self.picks_best = mixed or self.plus != "add"
        """Whether a trace takes the largest term, and not a random one."""

    @staticmethod
    def of(key: str, xp: Any = np, dtype: Any = np.float64) -> "Arithmetic":
        return Arithmetic._kinds[key.removesuffix(_MIXED)](xp, dtype, mixed=key.endswith(_MIXED))

    @cached_property
    def maximising(self) -> Self:
        twin = copy(self)
        twin.plus = "maximum"
        return twin

    @cached_property
    def with_doubt(self) -> Self:
        twin = copy(self)
        twin.doubting = True
        return twin

    @cached_property
    def in_float32(self) -> Self:
        twin = copy(self)
        twin.single = True
        return twin

    def constant(self, values: np.ndarray) -> Number:
        """From float64 on the host, which may hold more than `dtype` can."""
        return (values.astype(self.dtype, copy=False),)

    def from_real(self, values: Array) -> Number:
        return (values,)

    def from_log(self, logs: Array, offset: Array = None) -> Number:
        """Of `logs + offset`."""
        logs = logs if offset is None else logs + offset
        if self.logarithms:
            return (logs.astype(self.dtype),)
        return (np.exp(logs, dtype=self.dtype) if self.xp is np else self.xp.exp(logs),)

    def to_real(self, a: Number) -> Array:
        return a[0]

    def to_log(self, a: Number) -> Array:
        return a[0] if self.logarithms else self.xp.log(a[0])

    def split_log(self, a: Number) -> tuple[Array, Array]:
        """A whole number and a rest, whose sum is the logarithm without its rounding."""
        return 0.0, self.to_log(a)

    def log_product(self, a: Number, exponent: int) -> tuple[Array, Array]:
        """`split_log` of the product along the second axis, times `2 ** exponent`."""
        if self.logarithms:
            return self._split(exponent, FirstAxis(self.xp).reduce("add", a[0].T))
        if self.dtype != np.float64:
            return (wide := Wide(self.xp, self.dtype)).log_product(wide.from_real(a[0]), exponent)
        return self._split(exponent, self.xp.log(a[0]).sum(axis=1))

    def _split(self, exponent: Array, logs: Array) -> tuple[Array, Array]:
        """Of `2 ** exponent * exp(logs)`."""
        whole = self.xp.where(self.xp.isfinite(logs), logs + exponent * LN2, 0).round()
        return whole, logs - (whole if isinstance(exponent, int) and not exponent else _less_ln2(whole, exponent))

    def multiply(self, a: Number, b: Number) -> Number:
        """It need not be `normal`, since a sum follows."""
        raise NotImplementedError

    def quotient(self, a: Number, b: Number) -> Number:
        """Zero where b is zero. Only a semiring of logarithms divides."""
        return a

    def accumulate(self, *terms: Number) -> Number:
        return (reduce(getattr(self.xp, self.plus), (term[0] for term in terms)),)

    def normal(self, a: Number) -> Number:
        """The form in which a number is stored."""
        return a

    def add(self, *terms: Number) -> Number:
        return self.normal(self.accumulate(*terms))

    def divide(self, a: Number, b: Number) -> Number:
        return self.normal(self.quotient(a, b))

    def total(self, a: Number, fold: Fold) -> Number:
        return (fold.reduce(self.plus, a[0]),)

    def smallest(self, a: Number) -> Array:
        """The smallest positive cell of each column, or one."""
        return self.xp.where(a[0] > 0, a[0], 1).min(axis=0, initial=1)


class Linear(Arithmetic):
    name, ordinary = "linear", True

    def multiply(self, a: Number, b: Number) -> Number:
        return (a[0] * b[0],)

    def quotient(self, a: Number, b: Number) -> Number:
        return (a[0] / self.xp.where(b[0] == 0, np.inf, b[0]),)


class MaxPlus(Arithmetic):
    """Logarithms, where a sum is a maximum. It cannot lose range."""

    name, zero, one, plus, logarithms = "max", (-np.inf,), (0.0,), "maximum", True

    def constant(self, values: np.ndarray) -> Number:
        scaled, exponent = _without_subnormals(values)
        with np.errstate(divide="ignore"):
            return ((np.log(scaled) + exponent * LN2).astype(self.dtype),)

    def multiply(self, a: Number, b: Number) -> Number:
        return (a[0] + b[0],)

    def quotient(self, a: Number, b: Number) -> Number:
        return (a[0] - self.xp.where(b[0] == -np.inf, np.inf, b[0]),)


class Wide(Arithmetic):
    """Pairs (m, e) that stand for `m * 2 ** e`. The exponent is a whole float, and far below any other for zero.

    Logarithms beyond `_knee` are squeezed, so that those near the ends of the float type have exponents too.
    """

    name, one = "wide", (0.5, 1.0)
    _SQUEEZE = 128

    def __init__(self, xp: Any, dtype: Any, *, mixed: bool = False) -> None:
        super().__init__(xp, dtype, mixed=mixed)
        self._info, self._integer = np.finfo(dtype), np.dtype(f"i{self.dtype.itemsize}")
        self.zero, self._knee = (0.0, float(self._info.min) / 8), float(self._info.max) / 1024

    def normal(self, a: Number) -> Number:
        xp, (m, more) = self.xp, np.frexp(a[0]) if self.xp is np else self._split_bits(a[0])
        return m, xp.where(m == 0, self.zero[1], xp.maximum(a[1] + more, self.zero[1] / 2))

    def _split_bits(self, x: Array) -> tuple[Array, Array]:
        """`frexp` with no conversion between integers and floats; a subnormal number counts as zero."""
        xp, digits, bias, bits = self.xp, self._info.nmant, self._info.maxexp - 1, x.view(self._integer)
        field = (bits >> digits) & (2 * bias + 1)
        m = ((bits & ~(2 * bias + 1 << digits)) | (bias - 1 << digits)).view(self.dtype)
        e = (field | (bias + digits << digits)).view(self.dtype) - (2.0**digits + bias - 1)
        return xp.where(field == 0, 0.0, xp.where(field == 2 * bias + 1, x, m)), e

    def power(self, e: Array) -> Array:
        """2 ** e, or zero below the normal numbers. Adding 2 ** 52 leaves the biased exponent in the low bits."""
        digits, bias = self._info.nmant, self._info.maxexp - 1
        return ((self.xp.maximum(e, -bias) + (2.0**digits + bias)).view(self._integer) << digits).view(self.dtype)

    def _shift(self, m: Array, by: Array) -> Array:
        """`m * 2 ** by`, where only NumPy allows a power that is itself too large."""
        return np.ldexp(m, np.clip(by, -2200, 2200).astype(np.int32)) if self.xp is np else m * self.power(by)

    def constant(self, values: np.ndarray) -> Number:
        scaled, exponent = _without_subnormals(values)
        m, e = np.frexp(scaled)
        return m.astype(self.dtype), np.where(m == 0, self.zero[1], (e + exponent).astype(self.dtypes[1]))

    def from_real(self, values: Array) -> Number:
        return self.normal((values, 0.0))

    def from_log(self, logs: Array, offset: Array = None) -> Number:
        """The sum of `logs` and `offset` is not rounded."""
        xp, logs = self.xp, logs.astype(self.dtype)
        total, error = logs, 0.0
        if offset is not None:
            total = logs + offset
            error = (logs - (total - (total - logs))) + (offset - (total - logs))
        # What is not finite gets its mantissa from the exponential alone.
        finite = xp.isfinite(total)
        squeezed, special = xp.where(finite, total, 0), xp is not np or not total.max(initial=0) < np.inf
        if xp is not np or abs(squeezed).max(initial=0) > self._knee:
            within = xp.clip(squeezed, -self._knee, self._knee)
            squeezed = within + (squeezed - within) / self._SQUEEZE
        e = xp.round(squeezed / LN2)
        # The remainder is out of bounds only where the logarithm is too large to hold any digits of it.
        m = xp.exp(xp.where(finite, xp.clip(_less_ln2(squeezed, e) + error, -1, 1), total))
        return self.normal((m, xp.where(total == np.inf, self._knee, e) if special else e))

    def to_real(self, a: Number) -> Array:
        if self.xp is np:
            return self._shift(*a)
        # The power alone may be out of range where the product is not.
        e = self.xp.minimum(a[1], 2 * self._info.maxexp - 2)
        half = self.xp.floor(e / 2)
        return self._shift(self._shift(a[0], half), e - half)

    def to_log(self, a: Number) -> Array:
        return self.xp.log(a[0]) + self._unsqueezed(a[1] * LN2)

    def _unsqueezed(self, logs: Array) -> Array:
        within = self.xp.clip(logs, -self._knee, self._knee)
        return self.xp.clip(within + (logs - within) * self._SQUEEZE, self._info.min, self._info.max)

    def split_log(self, a: Number) -> tuple[Array, Array]:
        return self._split(a[1], self.xp.log(a[0]))

    def _split(self, exponent: Array, logs: Array) -> tuple[Array, Array]:
        exponent = self.xp.where(self.xp.isfinite(logs), self.xp.maximum(exponent, self.zero[1]), 0)
        whole, rest = super()._split(exponent, logs)
        return self._unsqueezed(whole), rest

    def log_product(self, a: Number, exponent: int) -> tuple[Array, Array]:
        if self.dtype == np.float64:
            return self._split(a[1].sum(axis=1) + exponent, self.xp.log(a[0]).sum(axis=1))
        # In float32 a sum of many logarithms would lose the digits that a product of mantissas keeps.
        m, e = halve(self.xp, lambda p, q: self.normal(self.multiply(p, q)), (a[0].T, a[1].T))
        return self.split_log((m, e + exponent))

    def multiply(self, a: Number, b: Number) -> Number:
        return a[0] * b[0], a[1] + b[1]

    def quotient(self, a: Number, b: Number) -> Number:
        return a[0] / self.xp.where(b[0] == 0, np.inf, b[0]), a[1] - b[1]

    def accumulate(self, *terms: Number) -> Number:
        top = reduce(self.xp.maximum, (e for _, e in terms))
        return reduce(getattr(self.xp, self.plus), (self._shift(m, e - top) for m, e in terms)), top

    def total(self, a: Number, fold: Fold) -> Number:
        e = fold.reduce("maximum", a[1])
        return self.normal((fold.reduce(self.plus, self._shift(a[0], a[1] - fold.expand(e))), e))


def _less_ln2(x: Array, times: Array) -> Array:
    for piece in _LN2_PIECES:
        x = x - times * piece
    return x


def _without_subnormals(values: np.ndarray) -> tuple[np.ndarray, Any]:
    """Normal numbers, and powers of two to multiply them by. It goes by bits: within XLA a subnormal reads as zero."""
    bits = values.view(np.int64)
    tiny = (bits > 0) & (bits < 1 << 52)
    return (np.where(tiny, bits, values), -1074 * tiny) if tiny.any() else (values, 0)
