import re

import jax
import numpy as np
import pytest

import tensorve as tv
from contract.jax import device
from contract.jax.device import CPU, GPU, OTHER, Device
from contract.machines.xla.schedule import TAPE, Costs, Loop, schedule
from contract.machines.xla.steps import REDUCED
from contract.program import Form, Port
from tests.compare import FLOAT32, assert_close
from tests.engines import SAMPLE, engine_of
from tests.oracle import random_codes

pytestmark = pytest.mark.slow
GRADIENT = Form(((Port.WEIGHT,),), (Port.SHARED, Port.ROWS))


def sparse_model():
    """With dense steps and listed ones, and sums that are short and long."""
    rng, sizes = np.random.default_rng(0), dict(zip("ABCDE", (5, 37, 4, 3, 6), strict=True))
    factors = []
    for scope, zeros in ("ABC", 0.8), ("BCD", 0), ("ADE", 0.7), ("CE", 0):
        shape = [sizes[name] for name in scope]
        factors.append(tv.Factor(tuple(scope), rng.random(shape) * (rng.random(shape) >= zeros)))
    return tv.MarkovNetwork(sizes, factors)


def tied_chain(steps, states):
    return tv.chain(steps, np.random.default_rng(0).random((states, states)), kind="markov")


@pytest.mark.parametrize(
    "platform",
    [GPU._replace(launch_bytes=1), CPU._replace(launch_bytes=1), GPU, OTHER],
    ids=["a GPU's own kernels", "a CPU's own kernels", "a tape", "float32 alone"],
)
def test_each_way_to_write_a_step(platform, agrees_with_host):
    engine = engine_of(sparse_model(), scored=[] if platform.launch_bytes == 1 else ["B"])
    dtype = np.float64 if platform.doubles else np.float32
    agrees_with_host(engine, lambda arguments: Device(platform, engine, Form(), arguments), dtype=dtype)


def test_large_steps_of_one_shape_share_a_loop(agrees_with_host):
    model = tied_chain(60, 150)
    engine = engine_of(model, scored=model.variables, tables=["transition"], optimize="min-fill")
    parts = schedule(engine.program(GRADIENT).rows, Costs(64, 40, 1 << 18, REDUCED))
    assert len(parts) < 60
    assert any(item.slot != TAPE for part in parts if isinstance(part, Loop) for item in part.items)
    platform = CPU._replace(launch_bytes=1 << 10)
    agrees_with_host(engine, lambda arguments: Device(platform, engine, GRADIENT, arguments), GRADIENT)


def test_chunks_that_overlap_and_rows_that_are_redone_in_groups(agrees_with_host, monkeypatch):
    monkeypatch.setattr("contract.thresholds.REDO_FAN", 3)
    engine = engine_of(tv.example("sprinkler"), scored=["Wet"], tables=["Rain"])

    def site_of(arguments):
        site = Device(CPU._replace(launch_bytes=1), engine, GRADIENT, arguments)
        site.most_rows = 24
        return site

    agrees_with_host(engine, site_of, GRADIENT, repeats=13)


def test_only_the_groups_that_hold_a_lost_row_are_redone():
    calls, rows = [], 1000

    def run(some):
        jax.debug.callback(lambda codes: calls.append(len(codes)), some.codes)
        return [some.codes + 1]

    codes, lost = np.arange(rows, dtype=np.int32)[:, None], np.arange(rows) % 200 == 7
    arguments = device.Arguments.of([jax.numpy.asarray(codes)] * 7)
    (redone,) = jax.block_until_ready(device._in_groups(run, arguments, jax.numpy.asarray(lost), 4, [codes]))
    assert (redone[lost] == codes[lost] + 1).all() and calls == [4, 4]


def test_choices_in_wide_arithmetic(agrees_with_host):
    engine = engine_of(sparse_model(), SAMPLE, scored=["B"])
    agrees_with_host(engine, lambda arguments: Device(GPU, engine, Form(), arguments), draws=3)


def test_the_program_does_not_grow_with_the_model_and_never_waits_where_range_is_proved():
    def text(n):
        query = tv.compile(tv.example("chain", n=n), [], backend="xla", optimize="min-fill")
        return jax.jit(lambda codes: query(codes).log_evidence).lower(np.zeros((4, n), np.int32)).as_text()

    assert len(text(4000).splitlines()) < 1.5 * len(text(1000).splitlines())
    assert not re.search("stablehlo.(case|if)", text(50)) and "stablehlo.case" in text(1000)


@pytest.mark.parametrize("question", ["marginals", "gradient", "mpe"])
def test_export_with_a_symbolic_batch_size(question):
    model = tv.example("sprinkler")
    platforms = ["cpu", "cuda"] if question == "mpe" else [jax.export.default_export_platform()]

    def ask(query, codes, scores):
        if question == "gradient":
            tables = {"Rain": np.log(model.tables["Rain"]).astype(np.float32)}
            found = jax.grad(lambda s, t: query(codes, {"Wet": s}, t).log_evidence.sum(), (0, 1))(scores, tables)
            return found[0], found[1]["Rain"]
        out = (query if question == "marginals" else query.mpe)(codes, {"Wet": scores})
        return (out.flat(), out.log_evidence) if question == "marginals" else out[:2]

    (rows,) = jax.export.symbolic_shape("rows")
    kinds = jax.ShapeDtypeStruct((rows, 4), np.int32), jax.ShapeDtypeStruct((rows, 2), np.float32)
    query = tv.compile(model, backend="xla")
    exported = jax.export.export(jax.jit(lambda *given: ask(query, *given)), platforms=platforms)(*kinds)
    for count in (1, 300)[question != "marginals" :]:
        codes, scores = np.full((count, 4), -1, np.int32), np.random.default_rng(0).normal(size=(count, 2))
        codes[:, 0], scores[::50, 0] = random_codes(model, ["Cloudy"], count, 0)[:, 0], -2000
        given = codes, scores.astype(np.float32)
        for found, expected in zip(exported.call(*given), ask(tv.compile(model), *given), strict=True):
            assert_close(found, expected, FLOAT32)
