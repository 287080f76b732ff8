"""Working memory, as Python's allocator counts it."""

import gc
import tracemalloc

import jax
import numpy as np
import pytest

import tensorve as tv
from tests.compare import assert_close
from tests.oracle import assert_fits, joint

pytestmark = pytest.mark.parametrize("machine", ["numpy"], indirect=True)


def peak_of(function):
    function()
    tv.clear_cache()
    gc.collect()
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("question", ["marginals", "mpe", "marginal_map", "sensitivity", "sample"])
def test_a_tied_table_is_not_copied_for_each_use(question, machine):
    states, steps, rng = 150, 100, np.random.default_rng(0)
    emission = rng.dirichlet(np.ones(40), states) * (1 - np.eye(states, 40))
    hmm = tv.chain(steps, rng.dirichlet(np.ones(states), states), emission=emission / emission.sum(1, keepdims=True))
    evidence = {f"X[{t}]": str(label) for t, label in enumerate(rng.integers(40, size=steps))}
    first = {"marginals": [None], "mpe": [], "marginal_map": [["Z[0]"]], "sensitivity": ["Z[9]", "77"], "sample": [3]}
    # One copy for each step would take 18 MB.
    _, peak = peak_of(lambda: getattr(tv, question)(hmm, *first[question], evidence, memory_limit=14e6))
    assert peak < 14e6


def test_what_is_not_cut_gives_the_same_answer(machine, monkeypatch):
    hmm = tv.chain(4, [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.2, 0, 0.8]], emission=[[1, 0], [0.5, 0.5], [0.1, 0.9]])
    evidence = {"X[1]": "1", "Z[2]": {"0", "2"}, "X[3]": "0"}
    expected = tv.marginals(hmm, None, evidence)
    monkeypatch.setattr("tensorve.thresholds.TIED_COPIES", 0)
    monkeypatch.setattr("tensorve.thresholds.TIED_BYTES", 0)
    assert_close(tv.marginals(hmm, None, evidence, optimize="greedy").flat(), expected.flat())


@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize(("rows", "draws"), [(301, 200), (1, 60_000), pytest.param(30_000, 1, marks=pytest.mark.slow)])
def test_a_query_draws_within_its_limit(rows, draws, backend, machine):
    query, codes = tv.compile(tv.example("asia"), backend=backend, memory_limit=2e6), np.full((rows, 8), -1, np.int32)
    codes[:, query.model.index["dysp"]] = 0
    samples, peak = peak_of(lambda: query.sample(0, codes, n=draws))
    assert peak - samples.nbytes < 2e6
    assert_fits(np.asarray(samples).reshape(-1, 8), joint(query.model, {"dysp": "yes"}))
    if backend == "jax" and rows == 301:
        assert (jax.jit(lambda key: query.sample(key, codes, n=draws))(jax.random.key(0)) == samples).all()


def test_a_query_does_not_grow_with_the_names_that_calls_bring(machine, monkeypatch):
    monkeypatch.setattr("contract.thresholds.ENTRIES_PER_OWNER", 5)
    query, sizes = tv.compile(tv.example("chain", n=30), backend="numpy"), []
    tracemalloc.start()
    for name in query.observed:
        query(None, {name: np.zeros(2)})
        gc.collect() if name in query.observed[9::20] else None
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[29] < 1.2 * sizes[9]
