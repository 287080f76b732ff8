"""Results in float32 may be computed in float32, as long as that keeps every promise."""

import numpy as np
import pytest

import tensorve as tv
from contract.machines.numba.machine import NumbaMachine
from tests.compare import FLOAT32, assert_close
from tests.oracle import joint, marginal, random_codes, random_model, row_evidence


@pytest.fixture
def runs(monkeypatch):
    """One entry for each chunk that went through lanes of float32."""
    found, usual = [], NumbaMachine.run
    monkeypatch.setattr("contract.thresholds.NUMBA_START_SECONDS", 0)

    def run(*given):
        outcome = usual(*given)
        found.extend([outcome] if outcome.outputs[0].dtype == np.float32 else [])
        return outcome

    monkeypatch.setattr(NumbaMachine, "run", run)
    return found


def star(children, table):
    names = [f"X{i}" for i in range(children)]
    factors = [tv.Factor("C", [0.3, 0.7]), *(tv.Factor(["C", name], table) for name in names)]
    return tv.BayesianNetwork(dict.fromkeys(["C", *names], 2), factors)


def assert_like_float64(model, codes):
    found, expected = (tv.compile(model, backend=backend, threads=1)(codes) for backend in ("jax", "numpy"))
    assert_close(found.flat(), expected.flat(), FLOAT32)
    assert_close(found.log_evidence, expected.log_evidence, FLOAT32)
    assert (np.asarray(found.possible) == expected.possible).all()


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_against_the_oracle(kind, runs):
    for seed in range(15):
        model = random_model(seed, kind)
        query = tv.compile(model, threads=1)
        out = query(codes := random_codes(model, query.observed, 37, seed))
        found = {name: np.asarray(out[name]) for name in model.variables}
        for row, is_possible in enumerate(np.asarray(out.possible)):
            table = joint(model, row_evidence(query, codes[row]))
            assert is_possible == table.any()
            for name in model.variables if is_possible else ():
                assert_close(found[name][row], marginal(table, model, name), FLOAT32, note=seed)
    assert len(runs) >= 5


@pytest.mark.parametrize("rare", [1e-12, 1e-25, 1e-42, 1e-60])
def test_a_rare_row_is_not_taken_for_an_impossible_one(rare, runs):
    """Each cause is nearly ruled out by its own findings, so only digits far below one tell them apart."""
    tables = [[1 - rare, rare], [0.5, 0.5]], [[0.5, 0.5], [1 - 2 * rare, 2 * rare]]
    factors = [tv.Factor("C", [0.3, 0.7]), *(tv.Factor(["C", f"X{i}"], tables[i % 2]) for i in range(8))]
    model = tv.BayesianNetwork(dict.fromkeys(["C", *(f"X{i}" for i in range(8))], 2), factors)
    codes = random_codes(model, model.variables, 100, 0, 0.1)
    codes[50] = [-1, *[1] * 8]
    assert_like_float64(model, codes)
    assert runs or rare < 1e-38


def test_a_long_sum_of_equal_terms(runs):
    factors = [tv.Factor("A", np.full(10_000, 1e-4)), tv.Factor(["A", "B"], np.full((10_000, 3), 1 / 3))]
    model = tv.BayesianNetwork({"A": 10_000, "B": 3}, factors)
    assert_like_float64(model, random_codes(model, model.variables, 40, 0))


@pytest.mark.parametrize(
    "model", [tv.chain(600, [[0.9, 0.1], [0.3, 0.7]]), star(600, [[0.49, 0.51], [0.51, 0.49]])], ids=["chain", "star"]
)
def test_a_table_whose_rounding_would_add_up_stays_in_float64(model, runs):
    assert_like_float64(model, random_codes(model, model.variables, 40, 0, 0.02))
    assert not runs


def test_without_the_processors_flag_all_is_float64(runs, monkeypatch):
    monkeypatch.setattr("contract.machines.numba.machine.find_flag", lambda: None)
    model = tv.example("asia")
    assert_like_float64(model, random_codes(model, model.variables, 40, 0))
    assert not runs
