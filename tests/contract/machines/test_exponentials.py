"""The kernel for exponentials, against NumPy's in extended precision."""

import numpy as np
from numpy.testing import assert_allclose

from contract.machines.numba.machine import NumbaMachine


def test_they_are_right_to_rounding_in_any_layout():
    logs = np.random.default_rng(0).uniform(-100, 100, (70, 301))
    for own in logs, logs.T, logs[:, 5:].astype(np.float32):
        assert_allclose(NumbaMachine(1).exponentials(own), np.exp(own.astype(np.longdouble)), rtol=5e-16)


def test_a_mask_gives_zero_and_zero_gives_one():
    logs = np.array([-np.inf, -np.finfo(float).max, -1e9, -750, 0])
    assert NumbaMachine(1).exponentials(logs).tolist() == [0, 0, 0, 0, 1]
    assert logs[-1] == 0
