"""A call does not wait for a kernel that another process can compile."""

import numpy as np
import pytest

import tensorve as tv
from contract import background, compiling
from contract.machines.numba.machine import NumbaMachine
from contract.runtime.host import Host
from tests.compare import assert_marginals
from tests.oracle import joint, marginal

ASIA = tv.example("asia")


def double(x):
    return 2 * x


KERNEL = compiling.kernel(double)


@pytest.fixture(autouse=True)
def _a_fresh_install(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(background, "_started", {})


def test_another_process_writes_the_kernel():
    kernel = compiling.kernel(double)
    with background.skipping_compilation(True):
        with pytest.raises(background.NotCompiled) as missing:
            kernel(3)
        missing.value.kernel = f"{__name__}:KERNEL"
        assert missing.value.is_on_its_way()
        (process,) = background._started.values()
        assert process.wait(120) == 0
        assert not missing.value.is_on_its_way() and kernel(3) == 6


@pytest.mark.parametrize("executable", ["", "/opt/application", "/absent/python"])
def test_no_process_is_started_without_a_python_to_run(executable, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", executable)
    assert not background.NotCompiled("module:name", (), [tmp_path]).is_on_its_way()


@pytest.mark.parametrize("reason", ["on its way", "cannot start", "has waited long enough", "told to wait"])
def test_numpy_answers_only_while_the_kernel_is_on_its_way(reason, monkeypatch):
    usual, compiled = NumbaMachine.run, []

    def run(*given):
        if background.may_skip_compiling():
            raise background.NotCompiled("module:name", (), [])
        compiled.append(True)
        return usual(*given)

    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setattr(NumbaMachine, "run", run)
    monkeypatch.setattr(Host, "waits", reason == "told to wait")
    monkeypatch.setattr(background.NotCompiled, "is_on_its_way", lambda _: reason != "cannot start")
    monkeypatch.setattr("contract.thresholds.NUMBA_START_SECONDS", 0)
    monkeypatch.setattr("contract.thresholds.COMPILING_SECONDS", 0 if reason == "has waited long enough" else 12)
    codes = np.random.default_rng(0).integers(2, size=(5000, 1))
    expected = np.array([marginal(joint(ASIA, {"dysp": state}), ASIA, "lung") for state in ASIA.states["dysp"]])
    assert_marginals(tv.compile(ASIA, "lung", ["dysp"], backend="numpy")(codes)["lung"], expected[codes[:, 0]])
    assert bool(compiled) == (reason != "on its way")
