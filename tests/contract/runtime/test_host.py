import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorve as tv
from contract.machines.numba.machine import NumbaMachine
from contract.machines.numpy import NumpyMachine
from contract.runtime.host import Host
from tests.compare import assert_close, assert_marginals
from tests.oracle import joint, marginal, random_codes

ASIA = tv.example("asia")


@pytest.fixture
def machines(monkeypatch):
    """The machine of each stage that takes rows."""
    used = []
    for kind in NumpyMachine, NumbaMachine:

        def run(self, arithmetic, stage, *given, usual=kind.run):
            used.extend([type(self)] if stage.handed else [])
            return usual(self, arithmetic, stage, *given)

        monkeypatch.setattr(kind, "run", run)
    return used


def test_a_process_moves_from_numpy_to_numba_once_and_its_answers_stay(machines, monkeypatch):
    monkeypatch.setattr("contract.thresholds.NUMBA_START_SECONDS", 0.01)
    monkeypatch.setattr("contract.thresholds.DIRECT_RUNS", 0)
    model, expected = tv.example("asia"), marginal(joint(ASIA, {"dysp": "yes"}), ASIA, "lung")
    for _ in range(40):
        assert_marginals(tv.marginals(model, "lung", {"dysp": "yes"})["lung"], expected)
    first = machines.index(NumbaMachine)
    assert first > 2 and machines == [NumpyMachine] * first + [NumbaMachine] * (40 - first)


def test_a_large_job_starts_on_numba(machines):
    tv.compile(ASIA, [], backend="numpy")(np.zeros((1 << 20, 8), np.int8))
    assert set(machines) == {NumbaMachine}


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [8, 16])
def test_the_tile_of_any_processor(lanes, machines, monkeypatch):
    monkeypatch.setattr("contract.thresholds.NUMBA_START_SECONDS", 0)
    monkeypatch.setattr("contract.runtime.host.simd_lanes", lambda: lanes)
    query = tv.compile(ASIA, "lung", ["dysp"], backend="numpy")
    expected = np.array([marginal(joint(ASIA, {"dysp": state}), ASIA, "lung") for state in ASIA.states["dysp"]])
    codes = np.random.default_rng(0).integers(2, size=(37, 1))
    assert_marginals(query(codes)["lung"], expected[codes[:, 0]])
    assert machines[-1] is NumbaMachine


def test_threads_may_share_one_query(machine):
    query, rng = tv.compile(tv.example("random", n=30), backend="numpy"), np.random.default_rng(0)
    calls = [
        (random_codes(query.model, query.observed, rows, rows), {"X3": rng.normal(size=2) - [0, 900 * (rows % 2)]})
        for rows in (1, 2, 17, 300, 64, 5) * 3
    ]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda call: (query(*call).flat(), query.mpe(*call).log_probability), calls))
    alone = tv.compile(query.model, backend="numpy")
    for (marginals, best), call in zip(found, calls, strict=True):
        assert_marginals(marginals, alone(*call).flat())
        assert_close(best, alone.mpe(*call).log_probability)


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_one_thread_stops_the_other_before_it_is_raised(failing):
    host, stopped = Host.__new__(Host), []
    host.failure = None

    def work(thread):
        if thread == failing:
            raise KeyboardInterrupt
        while host.failure is None:
            threading.Event().wait(0.001)
        stopped.append(thread)

    with pytest.raises(KeyboardInterrupt):
        host.on_threads(work, 2)
    assert stopped == [1 - failing]
