"""Both programs compiled for an H100, which needs `jax[cuda13]` but no card."""

import re
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import tensorve as tv
from benchmarks import h100
from benchmarks.recipe import our_job, recipe_job
from contract.machines.cuda import ptx
from contract.machines.cuda.job import Variant

pytestmark = pytest.mark.skipif(not h100.available(), reason="it needs jax[cuda13] 0.11.2 or later")

KERNELS = [("wide", 32, False), *((name, 64, traced) for name in ("wide", "max") for traced in (False, True))]
KERNELS += [(*variant, True) for variant in KERNELS[1:]]


def standard_job(model, backend, rows=4096):
    query = tv.compile(model, backend=backend, memory_limit=32e9)
    return h100.census(our_job(query), np.zeros((rows, len(model.variables)), np.int32))


def training_step(backend):
    """The gradient of a loss on the marginals of a 10 x 10 grid whose edges share one table."""
    names = [str(i) for i in range(100)]
    edges = [(i, i + 1) for i in range(100) if (i + 1) % 10] + [(i, i + 10) for i in range(90)]
    factors = [tv.Factor((names[i], names[j]), np.ones((2, 2)), "edge") for i, j in edges]
    query = tv.compile(tv.MarkovNetwork(dict.fromkeys(names, 2), factors), backend=backend, memory_limit=32e9)

    def loss(scores, table):
        return -query(None, tv.Stacked(names, scores), {"edge": table}).stack(names, log=True)[..., 0].mean()

    given = np.zeros((64, 100, 2), np.float32), np.zeros((2, 2), np.float32)
    return h100.census(jax.value_and_grad(loss, (0, 1)), *given)


def test_a_model_whose_range_is_proved_never_waits_and_is_near_the_recipe():
    model, rows = tv.example("random", n=30), 1 << 16
    ours = standard_job(model, "jax", rows)
    recipe = h100.census(recipe_job(model, tv.compile(model).plan.path), np.zeros((rows, 30), np.int32))
    assert (ours.waits, ours.open_loops) == (0, 0)
    assert ours.kernels <= 2 * recipe.kernels and ours.seconds <= 3 * recipe.seconds


def test_a_model_that_is_checked_waits_once():
    found = standard_job(tv.example("chain", n=600), "jax")
    assert (found.waits, found.open_loops) == (1, 0) and found.kernels < 15 * 600


def test_the_kernel_compiles_with_roots():
    query = tv.compile(tv.example("grid", rows=4, columns=4), backend="cuda", max_width=2, memory_limit=32e9)
    assert h100.census(our_job(query), np.zeros((64, 16), np.int32)).waits == 0


def test_a_training_step_waits_once_for_each_pass():
    found = training_step("jax")
    assert (found.waits, found.open_loops) == (2, 0) and found.kernels < 2000


@pytest.mark.parametrize("job", [lambda backend: standard_job(tv.example("random", n=60), backend), training_step])
def test_the_kernel_takes_few_launches_and_no_wait(job):
    found = job("cuda")
    assert found.kernels <= 20 and (found.waits, found.open_loops) == (0, 0)


@pytest.mark.parametrize("backend", ["jax", "cuda"])
def test_the_training_step_of_a_chain_has_no_open_loop(backend):
    query = tv.compile(tv.chain(None, np.ones((17, 17)), kind="markov"), backend=backend, memory_limit=32e9)

    def log_z(scores, table, lengths):
        return query(None, {"Z": scores}, {"transition": table}, lengths=lengths).log_evidence.sum()

    given = np.zeros((64, 200, 17), np.float32), np.zeros((17, 17), np.float32), np.ones(64, np.int32)
    found = h100.census(jax.value_and_grad(log_z, (0, 1)), *given)
    assert (found.waits, found.open_loops) == (backend == "jax", 0) and (backend == "jax" or found.kernels <= 20)


def find_ptxas():
    import nvidia

    bundled = (str(file) for folder in nvidia.__path__ for file in Path(folder).rglob("ptxas"))
    return next(bundled, None) or shutil.which("ptxas")


@pytest.mark.parametrize("on_chip", [True, False])
@pytest.mark.parametrize("variant", [*KERNELS, ("linear", 64, False)], ids=str)
def test_ptxas_accepts_the_kernel_without_spills(variant, on_chip, tmp_path):
    (tmp_path / "kernel.ptx").write_text(ptx.ptx_of(Variant(*variant), on_chip))
    command = [find_ptxas(), "-v", "-arch=sm_90", "kernel.ptx", "-o", "kernel.cubin"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report
