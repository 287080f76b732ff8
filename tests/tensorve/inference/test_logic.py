"""Gates, constraints, simplification and lists of live terms, held to enumeration through every question."""

import itertools
import math

import jax
import numpy as np
import pytest

import tensorve as tv
from contract import thresholds as engine
from tensorve import thresholds
from tests.compare import assert_close, assert_marginals
from tests.logic import ROUTES, logical_model, take_route
from tests.oracle import assert_fits, joint, marginal, random_codes, random_evidence, row_evidence

KINDS = pytest.mark.parametrize("kind", ["bayesian", "markov"])
NAMES = [f"x{i}" for i in range(200)]


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    take_route(monkeypatch, request.param)


def weight(table, model, assignment):
    return np.log(table[tuple(model.codes[name][assignment[name]] for name in model.variables)])


@KINDS
def test_every_question_agrees_with_enumeration(kind, route, machine):
    for seed in range(25):
        model, twin = logical_model(seed, kind)
        given = random_evidence(model, seed)
        table, (a, b, *_) = joint(twin, *given), model.variables
        if not table.any():
            with pytest.raises(tv.ImpossibleEvidenceError):
                tv.marginals(model, [], *given)
            continue
        for targets in None, [], [a], [(b, a)]:
            posterior = tv.marginals(model, targets, *given)
            assert_close(posterior.log_evidence, np.log(table.sum()), note=seed)
            for target in posterior:
                assert_marginals(posterior[target], marginal(table, model, target), note=seed)
        best = tv.mpe(model, *given)
        assert_close([best.log_probability, weight(table, model, best.assignment)], np.log(table.max()), note=seed)
        ranked = np.log(np.sort(table[table > 0])[::-1][:4])
        assert_close([weight(table, model, own.assignment) for own in tv.top_k(model, 4, *given)], ranked, note=seed)
        some, sums = tv.marginal_map(model, [a, b], *given), table.sum(axis=tuple(range(2, table.ndim)))
        picked = sums[model.codes[a][some.assignment[a]], model.codes[b][some.assignment[b]]]
        assert_close([some.log_probability, np.log(picked)], np.log(sums.max()), note=seed)
        assert_fits(tv.sample(model, 3000, *given, seed=seed), table)


@KINDS
def test_a_compiled_query_agrees_with_enumeration(kind, setting, monkeypatch):
    take_route(monkeypatch, "both")
    for seed in range(2, 3 if setting.compiles or setting.jit else 14):
        model, twin = logical_model(seed, kind)
        query = tv.compile(model, list(model.variables[:3]), model.variables[2:5], setting.backend)
        codes = random_codes(model, query.observed, 5, seed)
        out, best, drawn = query(codes), query.mpe(codes), np.asarray(query.sample(0, codes, n=400))
        for i, row in enumerate(codes):
            table = joint(twin, row_evidence(query, row))
            assert bool(out.possible[i]) == table.any()
            if table.any():
                assert_close(out.log_evidence[i], np.log(table.sum()), setting.tolerance, note=seed)
                assert_close(out["V1"][i], marginal(table, model, "V1"), setting.tolerance, note=seed)
                assert_close(table[tuple(np.asarray(best.codes[i]))] / table.max(), 1, setting.tolerance, note=seed)
                assert_fits(drawn[i], table)


@KINDS
def test_gradients_and_entropies_agree_with_enumeration(kind, route, x64):
    for seed in range(4):
        model, twin = logical_model(seed, kind)
        rng = np.random.default_rng(seed)
        logs = {name: rng.normal(size=len(model.states[name])) for name in model.variables[::2]}
        table, query = joint(twin, None, {name: np.exp(own) for name, own in logs.items()}), tv.compile(model, [], [])
        if table.any():
            gradient = jax.grad(lambda own, query=query: query(None, own).log_evidence)(logs)
            for name in logs:
                assert_close(gradient[name], marginal(table, model, name), note=seed)
            shares = table[table > 0] / table.sum()
            assert_close(query.entropy(None, logs), -shares @ np.log(shares), note=seed)


def test_a_table_that_a_call_brings_is_not_simplified(route):
    same = tv.Factor(("A", "B"), np.eye(2), "link")
    model = tv.MarkovNetwork(dict.fromkeys("ABC", 2), [same, tv.Factor(("B", "C"), [[1, 2], [0, 4]])])
    query = tv.compile(model, ["C"], [], "numpy")
    assert_close(query().log_evidence, np.log(7))
    assert_close(query(None, None, {"link": np.log([[1, 1], [2, 3]])}).log_evidence, np.log(3 * 3 + 4 * 4))


@KINDS
def test_a_simplified_plan_is_saved_and_used_again(kind, monkeypatch):
    take_route(monkeypatch, "simplified")
    for seed in range(8):
        model, twin = logical_model(seed, kind)
        if not joint(twin).any():
            continue
        plan = tv.Plan.from_json(tv.plan(model, ["V0"]).to_json())
        assert plan.simplified and "simplified" in repr(plan) and len(plan.path) >= len(model.factors) - 1
        for evidence in {}, {"V3": "1"}:
            if (table := joint(twin, evidence)).any():
                for optimize in plan, plan.order, plan.path:
                    assert_marginals(
                        tv.marginals(model, "V0", evidence, optimize=optimize)["V0"], marginal(table, model, "V0")
                    )


def test_the_zeros_of_plain_tables_are_counted_and_sliced_around():
    names = NAMES[:45]
    pairs = [tv.Factor(pair, [[1, 1], [1, 0]]) for pair in itertools.combinations(names, 2)]
    model = tv.MarkovNetwork(dict.fromkeys(names, 2), [*pairs, tv.Factor("x7", [1, 5])])
    plan = tv.plan(model)
    assert plan.operations > 1e13 and plan.live_operations < 1e5 and plan.slices == 1
    assert_marginals(tv.marginals(model, optimize=plan)["x7"], [0.9, 0.1])
    assert [name for name, label in tv.mpe(model, optimize=plan).assignment.items() if label == "1"] == ["x7"]
    assert tv.sample(model, 100, optimize=plan).sum(axis=1).max() == 1

    dense = [
        tv.Factor((f"y{i}", f"y{j}"), [[1, 1], [1, 1 + (i == 0)]]) for i, j in itertools.combinations(range(21), 2)
    ]
    both = tv.MarkovNetwork({**model.states, **{f"y{i}": 2 for i in range(21)}}, [*model.factors, *dense])
    options = {"memory_limit": 2e7, "optimize": "min-fill"}
    assert 1 < tv.plan(both, [], **options).slices <= 64
    assert_close(tv.marginals(both, [], **options).log_evidence, np.log(50 * (2**20 + 3**20)))


def test_large_constraints_are_counted_exactly():
    def total(states, *factors):
        return tv.marginals(tv.MarkovNetwork(states, factors), []).log_evidence

    assert_close(total(dict.fromkeys(NAMES, 2), tv.count(NAMES, 30)), math.log(math.comb(200, 30)))
    assert_close(total(dict.fromkeys(NAMES[:13], 13), tv.all_different(NAMES[:13])), math.lgamma(14))
    assert_close(total(dict.fromkeys(NAMES, 2), tv.clause(dict.fromkeys(NAMES, "0"))), math.log(2**200 - 1))


def test_the_best_permutations_are_found_without_a_table():
    scores = np.random.default_rng(0).uniform(0.1, 1, (8, 8))
    model = tv.MarkovNetwork(dict.fromkeys(NAMES[:8], 8), [tv.all_different(NAMES[:8])])
    weights = np.sort(scores[range(8), list(itertools.permutations(range(8)))].prod(axis=1))
    best = tv.top_k(model, 3, likelihoods=dict(zip(NAMES, scores, strict=False)))
    assert_close([own.log_probability for own in best], np.log(weights[:-4:-1]))


def diagnosis(order, diseases=40, findings=120, leak=0.01):
    rng, names = np.random.default_rng(0), NAMES[:diseases]
    factors = [tv.Factor(name, [1 - p, p]) for name, p in zip(names, 10 ** rng.uniform(-7, -1, diseases), strict=True)]
    for i in range(findings):
        causes = {
            str(name): rng.uniform(0.1, 0.9) for name in rng.permutation(names)[: rng.integers(1, 20 if i % 10 else 2)]
        }
        factors.append(tv.noisy_or([*order(causes), f"f{i}"], causes, leak * (i % 2)))
    return tv.BayesianNetwork(dict.fromkeys((own.variables[-1] for own in factors), 2), factors)


def test_the_order_of_parents_does_not_matter():
    evidence = {f"f{i}": "01"[i < 14] for i in range(18)}
    models = [diagnosis(order, findings=18) for order in (list, sorted)]
    assert max(tv.plan(model, [], evidence).operations for model in models) < 1e8
    assert tv.plan(models[0], [], evidence).simplified
    assert_close(*(tv.marginals(model, [], evidence).log_evidence for model in models))


@pytest.mark.parametrize("products", [8, math.inf])
def test_targets_that_are_too_wide_together_are_asked_in_groups(products, monkeypatch):
    monkeypatch.setattr(thresholds, "FEWEST_PRODUCTS", products)
    model, evidence = diagnosis(sorted, findings=40), {"f3": "1", "f1": "1", "f2": "0"}
    posterior = tv.marginals(model, None, evidence, max_operations=3e5)
    for name in [*model.variables[::5], "f1"]:
        alone = tv.marginals(model, name, evidence)
        assert_marginals(posterior[name], alone[name], note=name)
    assert_close(posterior.log_evidence, alone.log_evidence)
    assert min(posterior[f"f{i}"][1] for i in range(4, 40)) < 1e-4


@pytest.mark.parametrize("off", ["first", "last"])
def test_a_noisy_max_is_the_sum_of_its_products(off):
    rng = np.random.default_rng(0)
    effects, leak = [rng.dirichlet(np.ones(4), size) for size in (2, 3, 2)], rng.dirichlet(np.ones(4))
    factor = tv.NoisyMax(list("ABCY"), effects, leak, off)
    for state in range(4):
        weights, vectors = factor.products(state)
        assert_close(np.einsum("t,ta,tb,tc->abc", weights, *vectors), factor.values[..., state])


def test_a_maximum_needs_no_table_for_certain_or_observed_parents():
    names, states = NAMES[:90], dict.fromkeys([*NAMES[:90], "Y"], 2)
    priors = [tv.Factor(name, [0.99 - i / 1000, 0.01 + i / 1000]) for i, name in enumerate(names)]
    certain = tv.BayesianNetwork(states, [*priors, tv.noisy_or([*names, "Y"], 1.0, 0.001)])
    noisy = tv.BayesianNetwork(states, [*priors, tv.noisy_or([*names, "Y"], 0.5, 0.001)])
    for model, evidence in (certain, {"Y": "1"}), (noisy, {"Y": "1", **dict.fromkeys(names[:84], "0")}):
        found = [tv.mpe(model, evidence), *tv.top_k(model, 2, evidence)]
        assert [[name for name in names if own.assignment[name] == "1"] for own in found] == [["x89"], ["x89"], ["x88"]]
    assert tv.compile(certain, [], ["Y"], "numpy").mpe([1]).codes.sum() == 2


def test_a_long_single_row_is_sliced_for_the_cache(monkeypatch):
    rng = np.random.default_rng(0)
    pairs = [tv.Factor((a, b), rng.uniform(0.5, 2, (2, 2))) for a in NAMES[:14] for b in NAMES[14:30]]
    model = tv.MarkovNetwork(dict.fromkeys(NAMES[:30], 2), pairs)
    expected = tv.marginals(model, ["x0", "x20"], optimize="min-fill")
    monkeypatch.setattr(engine, "SLICED_SECONDS", 0), monkeypatch.setattr(engine, "CACHED_CELLS", 1 << 12)
    monkeypatch.setattr(engine, "OPERATIONS_PER_STEP", 0)
    assert tv.plan(model, ["x0", "x20"], optimize="min-size").slices >= 16
    assert_marginals(tv.marginals(model, ["x0", "x20"], optimize="min-size").flat(), expected.flat())


@pytest.mark.parametrize("name", ["BN_69", "BN_74", "c1908", "log-1"])
def test_wide_instances_match_their_published_totals(name, data):
    published = float((data / "wide" / f"{name}.uai.PR").read_text().split()[1])
    assert_close(tv.marginals(tv.read(data / "wide" / f"{name}.uai.gz"), []).log_evidence / np.log(10), published)
