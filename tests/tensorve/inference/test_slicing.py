import tracemalloc

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.compare import assert_close
from tests.oracle import assert_fits, joint, random_codes, random_model


def sliced(plan, count=2):
    """The same plan, with slices forced on it."""
    saved = tv.Plan.from_json(plan.to_json().replace('"sliced": []', f'"sliced": {list(plan.tree.order[-count:])}'))
    assert saved.slices == np.prod([plan.sizes[label] for label in plan.tree.order[-count:]])
    return saved


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_every_answer_is_the_same_in_slices(kind, setting):
    for seed in range(1, 2 if setting.compiles or setting.jit else 25 if setting.backend == "numpy" else 6):
        model = random_model(seed, kind)
        whole = tv.compile(model, backend="numpy")
        query = tv.compile(model, backend=setting.backend, optimize=sliced(whole.plan))
        codes = random_codes(model, model.variables, 5 if seed % 2 else 20, seed, share=0.25)
        logs = {model.variables[0]: np.random.default_rng(seed).normal(size=(len(codes), model.sizes[0])) * 30}

        def answers(codes, logs, query=query):
            out, best = query(codes, logs), query.mpe(codes, logs)
            return out.flat(), out.log_evidence, out.possible, best.log_probability, query.max_marginals(codes, logs)

        def close(found, expected):
            assert_allclose(found, expected, atol=setting.tolerance, rtol=setting.tolerance)

        jax.tree.map(close, setting.call(answers, codes, logs), answers(codes, logs, whole))
        if setting.backend == "numpy":
            assert_fits(query.sample(seed, n=2000), joint(model))
            assert_fits(tv.sample(model, 2000, optimize=query.plan), joint(model))


@pytest.mark.parametrize("backend", ["jax", "xla"])
def test_derivatives_are_the_same_in_slices(backend, x64):
    asia = tv.example("asia")
    whole = tv.compile(asia)
    query = tv.compile(asia, backend=backend, optimize=sliced(whole.plan, 3))
    codes = whole.encode([{"xray": "yes"}, {"either": "no", "tub": "yes"}, {"either": "no"}])

    def derivatives(query):
        def loss(tables):
            out = query(codes, log_tables=tables)
            return jax.numpy.nansum(out.flat() ** 2) + out.log_evidence[::2].sum() + out.log("bronc")[0, 0]

        tables = whole.log_tables
        if backend == "xla":
            return jax.jit(jax.grad(loss))(tables)
        return jax.jit(lambda x: jax.jvp(jax.grad(loss), (x,), (jax.tree.map(jax.numpy.exp, x),)))(tables)

    jax.tree.map(lambda a, b: assert_close(a, b, nan=False), derivatives(query), derivatives(whole))


def test_samples_in_slices_on_jax():
    model = random_model(3, "markov")
    query = tv.compile(model, optimize=sliced(tv.plan(model)))
    assert_fits(np.asarray(jax.jit(lambda key: query.sample(key, n=2000))(jax.random.key(0))), joint(model))


def measured_peak(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_memory_limit_that_limits():
    grid = tv.example("grid", rows=18, columns=18)
    whole = tv.plan(grid, optimize="min-fill")
    expected, peak = measured_peak(lambda: tv.marginals(grid, optimize=whole))
    assert whole.slices == 1 and whole.peak_memory / 2 < peak < whole.peak_memory * 2

    limit = whole.peak_memory // 8
    plan = tv.plan(grid, optimize="min-fill", memory_limit=limit)
    post, peak = measured_peak(lambda: tv.marginals(grid, optimize=plan, memory_limit=limit))
    assert plan.slices > 1 and plan.peak_memory / 2 < peak < limit
    assert_allclose(
        [*post.flat(), post.log_evidence], [*expected.flat(), expected.log_evidence], rtol=1e-10, atol=1e-10
    )


@pytest.mark.parametrize("backend", ["numpy", "xla"])
def test_rows_are_split_to_fit(backend):
    model = tv.example("grid", rows=8, columns=8)
    free = tv.compile(model, model.variables[0], backend="numpy", optimize="min-fill")
    limit = 8 * free.plan.peak_memory
    query = tv.compile(model, list(free.targets), backend=backend, optimize="min-fill", memory_limit=limit)
    codes = random_codes(model, model.variables, 2001, 0)
    expected = free(codes).flat()
    assert query.plan.slices == 1 and query.peak_memory(2001) <= limit
    if backend == "numpy":
        out, peak = measured_peak(lambda: query(codes))
        assert peak < limit
    else:
        compiled = jax.jit(query).lower(codes).compile()
        out = compiled(codes)
        assert compiled.memory_analysis().temp_size_in_bytes < limit
    assert_close(out.flat(), expected, 1e-5)


@pytest.mark.slow
def test_many_slices_keep_the_accuracy_of_float32():
    grid = tv.example("grid", rows=4, columns=4)
    whole = tv.compile(grid, observed=[], backend="numpy")
    query = tv.compile(grid, observed=[], optimize=sliced(whole.plan, 13))
    logs = tv.Stacked(grid.variables, 0.3 * np.random.default_rng(0).normal(size=(16, 16, 2)))
    out, expected = jax.jit(query)(None, logs), whole(None, logs)
    assert_close(out.flat(), expected.flat(), 1e-6)
    assert_allclose(out.log_evidence, expected.log_evidence, rtol=1e-6)
