"""The GPU's kernel, on this machine's device: a card if there is one, and otherwise threads of the CPU."""

import jax
import numpy as np
import pytest

import tensorve as tv
from contract.jax import cuda
from contract.machines.cuda import threads
from contract.machines.cuda.addresses import Extents, check_addresses, check_loop
from contract.machines.cuda.code import encode, for_workers
from contract.machines.cuda.job import FIRST_TASK, Variant
from contract.machines.cuda.launch import H100, Card, plan_launch
from contract.machines.numba.instructions import BLOCKS, KIND, OUT, PATTERN, X, Y
from contract.program import Form
from contract.runtime.host import run_on_host
from tests.compare import FLOAT32, assert_close
from tests.contract.machines.test_xla import GRADIENT, sparse_model, tied_chain
from tests.engines import MPE, SAMPLE, engine_of
from tests.oracle import joint, marginal, random_codes, random_model, row_evidence

pytestmark = pytest.mark.slow
CARDS = {
    "many workers": Card(multiprocessors=8, chip_bytes=1 << 20, warp=1, threads=7),
    "many lanes": Card(multiprocessors=1, chip_bytes=1 << 20, warp=4, threads=8),
    "off the chip": Card(multiprocessors=2, chip_bytes=64, warp=2, threads=6),
}
on_threads = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it shapes or watches the CPU's threads")


@pytest.fixture
def launches(monkeypatch):
    """The variant of each launch, and the rows that stayed in range."""
    seen, run = [], threads.run_on_threads

    def watched(variant, launch, results, operands):
        run(variant, launch, results, operands)
        seen.append((variant, results[2].tolist()))

    monkeypatch.setattr(threads, "run_on_threads", watched)
    return seen


def kernel_site(engine, form):
    return lambda arguments: cuda.KernelDevice(cuda.CPU, engine, form, arguments)


@on_threads
@pytest.mark.parametrize("card", CARDS)
def test_any_shape_of_block(card, agrees_with_host, monkeypatch):
    monkeypatch.setattr(cuda, "THREADS", CARDS[card])
    engine = engine_of(sparse_model(), scored=["B"], tables=["f1"])
    agrees_with_host(engine, kernel_site(engine, GRADIENT), GRADIENT, repeats=2)


@on_threads
@pytest.mark.parametrize("kind", [MPE, SAMPLE], ids=["best", "drawn"])
def test_choices_are_those_of_the_host(kind, agrees_with_host, monkeypatch):
    monkeypatch.setattr(cuda, "THREADS", CARDS["many lanes"])
    engine = engine_of(sparse_model(), kind, scored=["B"])
    arguments, found = agrees_with_host(engine, kernel_site(engine, Form()), draws=1 if kind is MPE else 5)
    expected = list(map(np.empty_like, found))
    run_on_host(engine, Form(), arguments, expected)
    assert (found[2] == expected[2]).all()


@on_threads
def test_small_models_run_in_float32_and_agree_with_enumeration(launches):
    for seed in range(5):
        model = random_model(seed, ["bayesian", "markov"][seed % 2])
        query, codes = tv.compile(model, backend="cuda"), random_codes(model, model.variables, 5, seed, share=0.2)
        out = jax.tree.map(np.asarray, query(codes))
        for row, case in enumerate(codes):
            table = joint(model, row_evidence(query, case))
            assert_close(out.log_evidence[row], np.log(table.sum()) if table.sum() else -np.inf, FLOAT32)
            assert_close(out.flat()[row], np.concatenate([marginal(table, model, name) for name in out]), FLOAT32)
    assert {variant.bits for variant, _ in launches} == {32}


@on_threads
def test_only_a_tile_that_loses_range_is_redone(launches):
    children = [tv.Factor(("C", f"X{i}"), [[0.5, 0.5], [0.002, 0.998]]) for i in range(20)]
    states = dict.fromkeys(["C", *(factor.variables[1] for factor in children)], 2)
    model = tv.BayesianNetwork(states, [tv.Factor("C", [0.5, 0.5]), *children])
    codes = np.full((6, 21), -1)
    codes[3, 1:] = 0
    out = tv.compile(model, "C", backend="cuda")(codes)
    assert launches[-1] == (Variant("wide", 32, False), [1, 1, 0, 0, 1, 1])
    assert_close(out.log("C"), tv.compile(model, "C", backend="numpy")(codes).log("C"), FLOAT32)


def test_a_launch_fills_the_card_and_keeps_to_its_memory():
    stage = for_workers(engine_of(tv.example("random", n=40)).program(Form()).rows)
    variant = Variant("wide", 32, False)
    few, many, tight = (
        plan_launch(H100, variant, [stage], rows, 0, 0, room)
        for rows, room in ((64, 1 << 32), (1 << 20, 1 << 32), (1 << 20, 1 << 20))
    )
    assert (few.lanes, few.blocks) == (1, 64) and few.workers >= 32
    assert many.lanes == 32 and many.blocks >= H100.multiprocessors
    assert 8 * tight.blocks * tight.block_doubles <= 1 << 20
    for launch in few, many, tight:
        assert 0 < launch.chip_bytes <= H100.chip_bytes and launch.threads <= variant.threads


def test_a_large_dense_step_is_not_listed():
    stage = for_workers(engine_of(tied_chain(4, 512), optimize="min-fill").program(Form()).rows)
    tables = encode([stage], 16)
    # A listing would take two integers for each term.
    assert sum(table.size for table in tables) < stage.work / 10
    assert set(tables.instructions[:, KIND]) & set(BLOCKS)


@pytest.mark.parametrize(
    ("table", "place"),
    [
        *(("instructions", (-1, column)) for column in (OUT, X, Y, FIRST_TASK)),
        *(("instructions", (0, column)) for column in (KIND, PATTERN)),
        *((table, -1) for table in ("pool", "tasks", "levels", "outputs")),
        *((table, (0, 0)) for table in ("indicators", "terms")),
        *((table, (0, 0, 0)) for table in ("chosen", "kept")),
    ],
)
@pytest.mark.parametrize("value", [-5, 1 << 28])
def test_an_index_out_of_bounds_stops_the_launch(table, place, value):
    program = engine_of(tv.example("asia"), SAMPLE).program(Form())
    stage = for_workers(program.rows)
    extents = Extents(stage.by_level.cells, program.shared.output_cells, 0, 8, 8, stage.trace.widest)
    tables = encode([stage], 4)
    check_addresses(tables, extents)
    getattr(tables, table)[place] = value
    with pytest.raises(tv.DeviceError, match=r'out of bounds.*backend="jax"'):
        check_addresses(tables, extents)


@pytest.mark.parametrize(
    ("table", "place"),
    [
        *(("stretches", (2, i)) for i in (0, 3, 5, 8)),
        *(("moves", (0, i)) for i in range(4)),
        ("carried", (2, 0, 0)),
        ("legs", 1),
    ],
)
def test_an_index_out_of_bounds_stops_the_launch_of_a_loop(table, place):
    program = engine_of(tv.chain(None, np.eye(3)), SAMPLE).program(Form())
    loop, stages = program.loop, [for_workers(stage) for stage in program.stages]
    cells = max(stage.by_level.cells for stage in stages)
    extents = Extents(cells, program.shared.output_cells, sum(loop.registers), 1, 2, program.widest)
    tables, legs = encode(stages, 4, loop), np.array(loop.legs(0, 5, resumed=False, finishes=True, returns=True))
    check_loop(tables, extents, legs, 1, 5, loop.stack)
    getattr(tables, table, legs)[place] = 1 << 28
    with pytest.raises(tv.DeviceError, match="out of bounds"):
        check_loop(tables, extents, legs, 1, 5, loop.stack)


@on_threads
@pytest.mark.parametrize("fault", ["wrong numbers", "no launch"])
def test_a_kernel_that_fails_its_trial_is_not_used(fault, monkeypatch):
    run = threads.run_on_threads

    def faulty(variant, launch, results, operands):
        run(variant, launch, results, operands)
        results[0][:, -1] *= 1.001

    def unknown_call(variant, launch, results, operands):
        return jax.ffi.ffi_call("no such call", results)(*operands)

    monkeypatch.setattr(cuda, "_passed", set())
    monkeypatch.setattr(
        *((threads, "run_on_threads", faulty), (cuda, "_on_threads", unknown_call))[fault == "no launch"]
    )
    for _ in range(2):
        with pytest.raises(tv.DeviceError, match=r'(fails its trial|cannot launch).*backend="jax"'):
            tv.compile(tv.example("asia"), backend="cuda")(np.full(8, -1))


def test_a_symbolic_batch_size_is_refused():
    kind = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 8"), np.int32)
    query = tv.compile(tv.example("asia"), backend="cuda")
    with pytest.raises(tv.DeviceError, match='backend="xla"'):
        jax.export.export(jax.jit(lambda codes: query(codes).flat()))(kind)
