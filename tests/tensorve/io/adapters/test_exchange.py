import sys

import numpy as np
import pytest

import tensorve as tv
from tensorve.io.adapters.exchange import distinct_potentials
from tests.oracle import joint, random_model


def test_distinct_potentials_keep_the_product():
    for seed in range(30):
        model = random_model(seed, "markov")
        factors = distinct_potentials(model)
        scopes = {frozenset(factor.variables) for factor in factors}
        assert len(scopes) == len(factors) and all(scopes) and set().union(*scopes) == set(model.variables)
        merged = tv.MarkovNetwork(model.states, [tv.Factor(factor.variables, factor.values) for factor in factors])
        np.testing.assert_allclose(joint(merged), joint(model), rtol=1e-14)


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_a_product_out_of_range_is_refused(weight):
    with pytest.raises(tv.ModelError, match="outside the range"):
        distinct_potentials(tv.MarkovNetwork({"a": 2}, [tv.Factor("a", [1, weight])] * 2))


def test_an_absent_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyagrum", None)
    with pytest.raises(tv.Error, match="pip install pyagrum"):
        tv.to_pyagrum(tv.example("asia"))
