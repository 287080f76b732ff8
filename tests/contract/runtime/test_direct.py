"""A model's first questions run straight from the tree, and hand over to a program where they must."""

import numpy as np
import pytest

import tensorve as tv
from contract import thresholds
from contract.runtime import calls
from tests.compare import assert_close, assert_marginals
from tests.oracle import joint, marginal, random_codes, random_model, row_evidence


@pytest.fixture
def answered(monkeypatch):
    """For each direct run, whether it gave the answer."""
    found, usual = [], calls.run_directly

    def run(*given):
        found.append((arrays := usual(*given)) is not None)
        return arrays

    monkeypatch.setattr(calls, "run_directly", run)
    return found


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_against_the_oracle(kind, answered):
    for seed in range(40):
        model = random_model(seed, kind)
        query = tv.compile(model, backend="numpy")
        codes = random_codes(model, query.observed, 1, seed)[0]
        table = joint(model, evidence := row_evidence(query, codes))
        assert bool(query(codes).possible) == table.any()
        for out in (query(codes), tv.marginals(model, None, evidence)) if table.any() else ():
            assert_close(out.log_evidence, np.log(table.sum()), note=seed)
            for name in model.variables:
                assert_marginals(out[name], marginal(table, model, name), note=seed)
    assert sum(answered) > 30


def test_a_row_that_loses_range_goes_to_a_program(answered):
    tables = [1, 1e-140], [1, 1e-140], [1, 1e-140], [1e-140, 1], [1e-140, 1], [2e-140, 1]
    model = tv.MarkovNetwork({"A": 2}, [tv.Factor("A", table) for table in tables])
    assert_marginals(tv.marginals(model, "A")["A"], [2 / 3, 1 / 3])
    assert not any(answered)


def test_a_question_that_is_repeated_gets_a_program(answered):
    query, codes = tv.compile(tv.example("asia"), backend="numpy"), np.array([0, -1, 1, -1, -1, -1, -1, 0])
    found = [query(codes).flat() for _ in range(thresholds.DIRECT_RUNS + 3)]
    assert answered == [True] * thresholds.DIRECT_RUNS
    assert_marginals(found[0], found[-1])
