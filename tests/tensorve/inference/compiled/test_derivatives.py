import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.oracle import random_model


def close(found, expected, tolerance):
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=tolerance, rtol=tolerance, equal_nan=False), found, expected)


def enumerated(model, codes, likelihoods, tables):
    """log Z and the marginals of one row, by JAX's own operations on the whole joint."""
    operands = []
    for factor, scope in zip(model.factors, model.scopes, strict=True):
        table = jnp.exp(tables[factor.name]) if factor.name in tables else factor.values
        if isinstance(model, tv.BayesianNetwork):
            table = table / table.sum(axis=-1, keepdims=True)
        operands += [table, scope]
    for variable, (name, size) in enumerate(zip(model.variables, model.sizes, strict=True)):
        allowed = (codes[variable] == np.arange(size)) | (codes[variable] < 0)
        operands += [allowed * jnp.exp(likelihoods.get(name, 0.0)), [variable]]
    table = jnp.einsum(*operands, range(len(model.sizes)))
    possible = table.sum() > 0
    total = jnp.where(possible, table.sum(), 1)
    marginals = [jnp.einsum(table, range(table.ndim), [axis]) / total for axis in range(table.ndim)]
    return jnp.log(total), jnp.concatenate(marginals)


def loss(log_evidence, marginals, logs):
    """Cotangents reach zeros and impossible rows, and many of them are NaN."""
    weights = np.cos(np.arange(marginals.shape[-1]))
    terms = jnp.sin(log_evidence), marginals**2 * weights, jnp.sin(logs * 0.3) * weights
    return sum(jnp.where(jnp.isfinite(term), term, 0).sum() for term in terms)


@pytest.mark.parametrize(
    ("kind", "backend", "seeds"),
    [("bayesian", "jax", [0, 2]), ("markov", "jax", [1, 3]), ("markov", "xla", [0]), ("bayesian", "cuda", [1])],
)
def test_gradients_and_hessian_products_agree_with_the_oracle(kind, backend, seeds, x64):
    for seed in seeds:
        model, rng = random_model(seed + 1, kind), np.random.default_rng(seed)
        query = tv.compile(model, backend=backend)
        codes = np.where(
            rng.random((5, len(model.sizes))) < 0.3, rng.integers(model.sizes, size=(5, len(model.sizes))), -1
        )
        likelihoods = {name: rng.normal(size=(5, len(model.states[name]))) for name in model.variables[::2]}
        tables = {name: table for name, table in query.log_tables.items() if rng.random() < 0.6}

        def ours(arguments, query=query, codes=codes):
            out = query(codes, *arguments)
            return loss(out.log_evidence, out.flat(), jnp.concatenate([out.log(name) for name in out], axis=1))

        def oracle(arguments, model=model, codes=codes):
            rows = jax.vmap(lambda *row: enumerated(model, *row, arguments[1]))
            log_evidence, marginals = rows(codes, arguments[0])
            return loss(log_evidence, marginals, jnp.log(jnp.where(marginals > 0, marginals, 1)))

        point = likelihoods, tables
        direction = jax.tree.map(lambda x, rng=rng: rng.normal(size=x.shape), point)
        found, expected = (
            jax.jit(lambda x, v, f=f: jax.jvp(jax.value_and_grad(f), (x,), (v,)))(point, direction)
            for f in (ours, oracle)
        )
        close(found, expected, 1e-9)


@pytest.fixture(scope="module")
def small():
    model = tv.example("grid", rows=2, columns=2, states=2, seed=1)
    query, name, table = tv.compile(model), model.variables[0], model.factors[-1].name
    codes = np.array([[-1, 0, -1, -1], [-1, -1, -1, 1], [-1] * 4])

    def ours(x):
        out = query(codes, {name: x[4:].reshape(3, 2)}, {table: x[:4].reshape(2, 2)})
        return jnp.concatenate([out.log_evidence, out.flat().ravel(), out.log(name).ravel()])

    def oracle(x):
        rows = jax.vmap(lambda row, logs: enumerated(model, row, {name: logs}, {table: x[:4].reshape(2, 2)}))
        log_evidence, marginals = rows(codes, x[4:].reshape(3, 2))
        return jnp.concatenate([log_evidence, marginals.ravel(), jnp.log(marginals[:, :2]).ravel()])

    return ours, oracle, np.random.default_rng(0).normal(size=10)


@pytest.fixture(scope="module")
def hessian(small):
    return jax.jit(jax.jacfwd(jax.jacfwd(small[1])))


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, pytest.param(jax.jacrev, marks=pytest.mark.slow)])
def test_every_combination_of_modes(outer, inner, small, hessian, x64):
    ours, _, x = small
    close(jax.jit(outer(inner(ours)))(x), hessian(x), 1e-10)


def test_finite_differences(small, x64):
    from jax.test_util import check_grads

    ours, _, x = small
    check_grads(jax.jit(ours), (x,), order=2)


def test_gradients_through_vmap_scan_and_checkpoint(small, x64):
    ours, oracle, x = small

    def chained(function):
        step = jax.checkpoint(lambda x, _: (x + 0.1 * function(x)[:10], None))
        return jax.jit(jax.vmap(jax.grad(lambda x: jax.lax.scan(step, x, length=3)[0].prod())))(np.stack([x, -x]))

    close(chained(ours), chained(oracle), 1e-10)


def test_gradients_for_each_example(x64):
    query = tv.compile(tv.example("asia"), "tub")
    codes = query.encode([{"xray": "yes"}, {"dysp": "no"}])

    def objective(tables, codes):
        out = query(codes, log_tables=tables)
        return out.log_evidence + out["tub"][0]

    each = jax.vmap(jax.grad(objective), (None, 0))(query.log_tables, codes)
    for row in range(2):
        close(
            {name: value[row] for name, value in each.items()}, jax.grad(objective)(query.log_tables, codes[row]), 1e-12
        )


@pytest.mark.parametrize("backend", ["jax", "xla", "cuda"])
def test_confident_logits(backend):
    query = tv.compile(tv.MarkovNetwork({"A": 2}, [tv.Factor("A", [1, 1])] * 2), backend=backend)
    for d in 20, 120, 800:
        check_confident_logits(query, d)


def check_confident_logits(query, d):
    tables = {"f0": jnp.array([0.0, -d]), "f1": jnp.array([-d, 0.0])}
    value, gradient = jax.value_and_grad(lambda tables: query(log_tables=tables).log_evidence)(tables)
    assert_allclose(value, np.log(2) - d, rtol=1e-6)
    close(gradient, {"f0": 0.5, "f1": 0.5}, 1e-5)

    def surprise(logs):
        return query(log_likelihoods={"A": logs}).log("A")[1]

    assert_allclose(surprise(tables["f0"]), -d, rtol=1e-6)
    close(jax.grad(surprise)(tables["f0"]), np.array([-1, 1]), max(1e-5, 1e-7 * d))
    if query.backend == "jax":
        close(jax.hessian(surprise)(tables["f0"]), 0, max(1e-5, 1e-7 * d))


@pytest.mark.parametrize("backend", ["jax", "xla", "cuda"])
def test_a_whole_slice_at_minus_infinity(backend):
    query = tv.compile(tv.MarkovNetwork({"A": 2, "B": 2}, [tv.Factor(("A", "B"), np.ones((2, 2)))]), backend=backend)
    table = jnp.array([[-np.inf, -np.inf], [0.0, 0.0]])

    def log_z(table):
        return query(log_tables={"f0": table}).log_evidence

    close(jax.value_and_grad(log_z)(table), (np.log(2), np.array([[0, 0], [0.5, 0.5]])), 1e-6)
    close(jax.hessian(log_z)(table).reshape(4, 4), np.pad([[0.25, -0.25], [-0.25, 0.25]], (2, 0)), 1e-6)


@pytest.mark.parametrize("backend", ["jax", "xla", "cuda"])
def test_a_long_chain_with_a_tied_table(backend):
    steps, states, rng = 1000, 4, np.random.default_rng(0)
    names = [f"z{t}" for t in range(steps)]
    transition = rng.dirichlet(np.ones(states), states)
    factors = [tv.Factor(names[t : t + 2], transition, "step") for t in range(steps - 1)]
    query = tv.compile(tv.MarkovNetwork(dict.fromkeys(names, states), factors), backend=backend)
    emissions = (8 + rng.normal(size=(steps, states))).astype(np.float32)

    weights, forward, backward = np.exp(emissions.astype(float)), np.ones((steps, states)), np.ones((steps, states))
    for t in range(steps):
        forward[t] = weights[t] * (forward[t - 1] @ transition / forward[t - 1].sum() if t else 1)
    for t in reversed(range(steps - 1)):
        backward[t] = transition @ (weights[t + 1] * backward[t + 1])
        backward[t] /= backward[t].sum()
    smoothed = forward * backward / (forward * backward).sum(axis=1, keepdims=True)
    pairs = forward[:-1, :, None] * transition * (weights * backward)[1:, None]

    def log_z(emissions, table):
        out = query(None, tv.Stacked(names, emissions), {"step": table})
        return out.log_evidence, out.stack(names)

    (value, marginals), gradients = jax.value_and_grad(log_z, (0, 1), has_aux=True)(emissions, np.log(transition))
    assert_allclose(value, np.log(forward.sum(axis=1)).sum(), rtol=1e-5)
    close((marginals, gradients[0]), (smoothed, smoothed), 1e-5)
    close(gradients[1], (pairs / pairs.sum(axis=(1, 2), keepdims=True)).sum(axis=0), 1e-5)


def test_the_tangent_of_a_result_reads_like_a_result(x64):
    query = tv.compile(tv.example("sprinkler"))
    out, tangent = jax.jvp(lambda x: query(None, {"Wet": x}), (jnp.zeros(2),), (jnp.array([0.0, 1.0]),))
    p = out["Wet"].prod()
    close((tangent["Wet"], tangent.log("Wet")), (np.array([-p, p]), np.array([-p, p]) / out["Wet"]), 1e-12)


@pytest.mark.parametrize("backend", ["jax", "xla", "cuda"])
def test_a_tied_conditional_table_stays_normalised_in_float32(backend):
    tables = np.random.default_rng(0).normal(size=(2, 3, 3))
    query = tv.compile(tv.chain(3000, jax.nn.softmax(tables[0]).tolist()), [], backend=backend, optimize="min-fill")
    assert abs(query(np.full((2, 3000), -1)).log_evidence).max() < 1e-6
    for table in tables:
        assert abs(jax.jit(query)(log_tables={"transition": table}).log_evidence) < 1e-6


@pytest.mark.slow
def test_many_tables_compile_to_a_few_kernels(x64):
    model = tv.example("chain", n=60, states=2)
    query = tv.compile(model, model.variables[-1], [])

    def last(tables):
        return query(log_tables=tables).flat()[0]

    def plain(tables):
        first, *others = (jax.nn.softmax(tables[name]) for name in model.variables)
        return jax.lax.scan(lambda state, table: (state @ table, None), first, jnp.stack(others))[0][0]

    tables = jax.tree.map(lambda table: 9 * table, query.log_tables)
    compiled = jax.jit(jax.grad(last)).lower(tables).compile()
    assert compiled.as_text().count(" fusion(") < 40
    expected = jax.grad(plain)(tables)
    close(compiled(tables), expected, 1e-10)
    close(
        jax.vmap(jax.grad(last))(jax.tree.map(lambda x: x[None], tables)),
        jax.tree.map(lambda x: x[None], expected),
        1e-10,
    )
