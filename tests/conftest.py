import gc
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

from contract import thresholds
from contract.jax import primitive
from contract.runtime.host import Host
from tensorve.cli import main
from tests.compare import FLOAT32, FLOAT64

# No test leaves a compiler running behind it.
os.environ["TENSORVE_COMPILE"], Host.waits = "wait", True
NUMBA_START = {"numpy": math.inf, "numba": 0.0}
# Tests run each program once, on a few rows. This skips LLVM's optimiser, but none of XLA's own rewrites.
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_traceback_in_locations_limit", 0)
# Compilers make many objects, and with all libraries loaded each full collection is slow.
gc.set_threshold(200_000, 20, 20)


def pytest_configure(config):
    """In the quick tests XLA compiles mostly oracles, which its older emitters do in two thirds of the time."""
    if config.option.markexpr == "not slow" and jax.__version__.startswith("0.10."):
        os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.fixture(autouse=True, scope="module")
def _collect_once():
    """What outlives a module is not walked again by each later collection."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of public models and reference answers, which is not part of the project."""
    folder = Path(os.environ.get("TENSORVE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public models are absent: set TENSORVE_DATA to their folder")
    return folder


@pytest.fixture(autouse=True)
def _as_in_a_new_process(monkeypatch):
    """Unless a test names its machine, the size of its own work chooses one, whatever other tests have run."""
    monkeypatch.setattr(Host, "numpy_seconds", 0.0)
    monkeypatch.setattr(primitive, "load_kernels", lambda wait: None)


@pytest.fixture(params=["numpy", "numba"])
def machine(request, monkeypatch):
    """Runs a test on each of the host's machines."""
    monkeypatch.setattr(thresholds, "NUMBA_START_SECONDS", NUMBA_START[request.param])
    monkeypatch.setattr(thresholds, "DIRECT_RUNS", 0)
    return request.param


class Setting(NamedTuple):
    backend: str
    machine: str
    bits: int
    """Of the results."""
    jit: bool = False

    @property
    def tolerance(self):
        return FLOAT32 if self.bits == 32 else FLOAT64

    @property
    def compiles(self):
        """Whether each new model costs a compilation of its whole program."""
        return self.backend in ("xla", "cuda")

    def call(self, query, *args, **kwargs):
        return (jax.jit(query) if self.jit else query)(*args, **kwargs)


SETTINGS = {
    "numpy": Setting("numpy", "numpy", 64),
    "numba": Setting("numpy", "numba", 64),
    "numba-to-32": Setting("jax", "numba", 32),
    "numba-jit-to-32": Setting("jax", "numba", 32, jit=True),
    "numpy-jit-64": Setting("jax", "numpy", 64, jit=True),
    "xla-to-32": Setting("xla", "numpy", 32),
    "cuda-64": Setting("cuda", "numpy", 64),
}


@pytest.fixture(params=SETTINGS)
def setting(request, monkeypatch):
    """Each back end, machine and float type, with the tolerance that is promised for it."""
    setting = SETTINGS[request.param]
    monkeypatch.setattr(thresholds, "NUMBA_START_SECONDS", NUMBA_START[setting.machine])
    monkeypatch.setattr(thresholds, "DIRECT_RUNS", 0)
    with jax.enable_x64(setting.bits == 64):
        yield setting


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """No machine sees the kind of a model. So where each model must be compiled, Markov networks stand for both.

    A case that compiles one of the GPU's programs is slow.
    """

    def is_needless(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        own = SETTINGS.get(given.get("setting"))
        return own and (own.compiles or own.jit) and given.get("kind") == "bayesian"

    items[:] = [item for item in items if not is_needless(item)]
    for item in items:
        if re.search(r"\[.*\b(xla|cuda)\b", item.name):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs `tensorve ARGUMENTS` in this process. Any exception other than an exit fails the test."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        code = stop.value.code
        return Outcome(1, out, err + code) if isinstance(code, str) else Outcome(code or 0, out, err)

    return run
