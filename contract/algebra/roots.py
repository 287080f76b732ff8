"""Arithmetics with one more operation, from which power sums are made: the inverse square root.

No divisor is ever negative, so a division by a negative number stands for it, and every machine runs it as it is. Its
derivative is a product of its own results, which keeps the operations closed under differentiation. It takes 0 to 0.
"""

from typing import Any

import numpy as np

from contract.algebra.arithmetic import Array, Linear, Number, Wide


def _inverse_root(xp: Any, x: Array) -> Array:
    return xp.sqrt(x) / xp.where(x == 0, np.inf, x)


class LinearWithRoots(Linear):
    name = "linear with roots"

    def quotient(self, a: Number, b: Number) -> Number:
        return (self.xp.where(b[0] < 0, _inverse_root(self.xp, a[0]), super().quotient(a, b)[0]),)


class WideWithRoots(Wide):
    name = "wide with roots"

    def quotient(self, a: Number, b: Number) -> Number:
        xp, half = self.xp, self.xp.floor(a[1] * 0.5)
        root = _inverse_root(xp, a[0] * (a[1] - half * 2.0 + 1.0)), half * -1.0
        return tuple(xp.where(b[0] < 0, *pair) for pair in zip(root, super().quotient(a, b), strict=True))
