"""Exponentials in float64. Without AVX-512 NumPy takes them one at a time, which can cost as much as a contraction."""

from functools import partial
from math import factorial, log

import numpy as np

from contract.compiling import kernel

_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds to a whole number, and leaves it in the low bits."""
_LN2, _LN2_HIGH, _LN2_LOW = log(2), 0xB17217F7 / 2**32, 0xD1CF79ABC9E3B398 / 2**96
_SERIES = tuple(1 / factorial(n) for n in reversed(range(14)))
_LEAST = -700.0


@partial(kernel, fastmath={"contract"})
def exponentiate(values: np.ndarray) -> None:
    """In place, and within two roundings. No value is above 700, and those below -700 give zero."""
    for i in range(len(values)):
        x = values[i]
        rounded = np.float64(x * (1 / _LN2) + _ROUNDER)
        twos = rounded - _ROUNDER
        rest, total = x - twos * _LN2_HIGH - twos * _LN2_LOW, 0.0
        for coefficient in _SERIES:
            total = total * rest + coefficient
        power = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
        values[i] = total * power if x >= _LEAST else 0.0
