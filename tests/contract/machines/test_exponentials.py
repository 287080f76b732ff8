"""The kernel for exponentials, against NumPy's in extended precision."""

import numpy as np
from numpy.testing import assert_allclose

from contract.algebra.arithmetic import Linear
from contract.machines.numba.machine import NumbaMachine
from contract.thresholds import MANY_EXPONENTIALS


def exponentials(logs):
    assert logs.size >= MANY_EXPONENTIALS
    return NumbaMachine(1).from_mild(Linear(np, np.float64), logs)[0]


def test_they_are_right_to_rounding_in_any_layout():
    logs = np.random.default_rng(0).uniform(-100, 100, (70, 301))
    for own in logs, logs.T, logs[:, 5:].astype(np.float32):
        assert_allclose(exponentials(own), np.exp(own.astype(np.longdouble)), rtol=5e-16)


def test_a_mask_gives_zero_and_zero_gives_one():
    logs = np.tile([-np.inf, -np.finfo(float).max, -1e9, -750, 0], (MANY_EXPONENTIALS, 1))
    assert (exponentials(logs) == [0, 0, 0, 0, 1]).all()
    assert (logs[:, -1] == 0).all()
