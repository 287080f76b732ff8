import itertools
import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.oracle import assert_fits, joint, marginal, random_evidence


def noisy_model(seed):
    rng = np.random.default_rng(seed)
    sizes = {"A": 2, "B": 3, "C": 2, "Y": 3, "Z": 2}

    def noisy(*scope):
        effects = [rng.dirichlet(np.ones(sizes[scope[-1]]), sizes[parent]) for parent in scope[:-1]]
        leak = rng.dirichlet(np.ones(sizes[scope[-1]])) if seed % 3 else None
        return tv.noisy_max(scope, effects, leak, off=("first", "last")[seed % 2])

    roots = [tv.Factor(name, rng.dirichlet(np.ones(sizes[name]))) for name in "ABC"]
    return tv.BayesianNetwork(sizes, [*roots, noisy("A", "B", "C", "Y"), noisy("Y", "A", "Z")])


@pytest.mark.parametrize("seed", [1, 2])
def test_the_table_is_that_of_the_most_severe_effect(seed):
    factor = noisy_model(seed).factors[3]
    expected = np.zeros(factor.shape)
    for parents in np.ndindex(factor.shape[:-1]):
        rows = [factor.leak, *(effect[state] for effect, state in zip(factor.effects, parents, strict=True))]
        for outcomes in itertools.product(range(3), repeat=4):
            worst = max(outcomes) if factor.off == "first" else min(outcomes)
            expected[(*parents, worst)] += np.prod([row[i] for row, i in zip(rows, outcomes, strict=True)])
    assert_allclose(factor.values, expected, atol=1e-15)


def test_every_question_is_exact_over_the_users_variables():
    for seed in range(12):
        model = pickle.loads(pickle.dumps(noisy_model(seed)))
        evidence = random_evidence(model, seed)
        if not (table := joint(model, *evidence)).any():
            continue
        plan = tv.plan(model)
        assert sorted(plan.order) == sorted(model.variables)
        for optimize in "auto", "auto", "auto", tv.Plan.from_json(plan.to_json()), plan.path, plan.order:
            post = tv.marginals(model, None, *evidence, optimize=optimize)
            assert list(post) == list(model.variables)
            assert_allclose(
                [*post["B"], post.log_evidence], [*marginal(table, model, "B"), np.log(table.sum())], atol=1e-12
            )
            assert_allclose(np.exp(tv.mpe(model, *evidence, optimize=optimize).log_probability), table.max())
            best = [np.exp(found.log_probability) for found in tv.top_k(model, 3, *evidence, optimize=optimize)]
            assert_allclose(best, np.sort(table[table > 0])[::-1][:3])
        assert_allclose(np.exp(tv.marginal_map(model, "A", *evidence).log_probability), table.sum((1, 2, 3, 4)).max())
        assert_fits(tv.sample(model, 3000, *evidence), table)
        query = tv.compile(model, backend="numpy")
        assert_allclose(np.exp(query.mpe().log_probability), joint(model).max())
        assert query.sample(0, n=2).shape == (2, 5) and query.observed == model.variables
        assert all(
            set(entry.states) <= set(model.variables) for entry in tv.sensitivity(model, "A", 0, *evidence).ranked(None)
        )


def many_parents(count):
    parents = [f"P{i}" for i in range(count)]
    factors = [*(tv.Factor(name, [0.5, 0.5]) for name in parents), tv.noisy_or([*parents, "Y"], 0.1)]
    return tv.BayesianNetwork(dict.fromkeys([*parents, "Y"], 2), factors)


def test_many_parents_take_linear_time():
    model = many_parents(100)
    assert_allclose(tv.marginals(model, "Y")["Y"][0], 0.95**100, rtol=1e-12)
    assert tv.plan(many_parents(400)).operations <= 4.1 * tv.plan(model).operations
    assert abs(tv.sample(model, 2000, {"Y": 0})[:, :100].mean() - 0.45 / 0.95) < 0.005
    for ask in tv.mpe, lambda model: tv.top_k(model, 2), lambda model: model.factors[-1].values:
        with pytest.raises(tv.TooLargeError):
            ask(model)
    assert tv.mpe(model, {f"P{i}": 1 for i in range(97)}).assignment["Y"] == "1"


def test_the_small_tables_are_parameters():
    query = tv.compile(many_parents(100), [], ["Y"])
    gradient = jax.grad(lambda tables: query([0], log_tables=tables).log_evidence)(query.log_tables)
    assert len(gradient) == 201
    assert_allclose(gradient["Y.effect7"], [[0, 0], [0.045 / 0.95, -0.045 / 0.95]], atol=1e-6)
    small = tv.compile(many_parents(2))
    with pytest.raises(tv.ModelError, match="noisy factor"):
        small.mpe(log_tables=small.log_tables)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tv.noisy_or(["A", "Y"], 1.5), "from 0 to 1"),
        (lambda: tv.noisy_or(["A", "Y"], [0.1, 0.2]), "one strength or one each"),
        (lambda: tv.noisy_max(["A", "Y"], []), "1 parents but 0 effects"),
        (lambda: tv.noisy_max(["A", "Y"], [[[1, 0], [0.5, 0.1]]]), "effect of 'A' on 'Y'"),
        (lambda: tv.noisy_max(["A", "Y"], [np.eye(2)], [1, 0, 0]), "disagree"),
        (lambda: tv.BayesianNetwork({"A": 3, "Y": 2}, [tv.noisy_or(["A", "Y"], 0.1)]), "shape"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(tv.ModelError, match=message):
        build()


def test_helpers_are_named_after_the_child_and_avoid_the_models_names():
    model = tv.BayesianNetwork({"Y~0": 2, "Y": 2}, [tv.Factor("Y~0", [0.5, 0.5]), tv.noisy_or(("Y~0", "Y"), 0.2)])
    assert model.decomposed.variables == ("Y~0", "Y", "Y~0'", "Y~1")
    assert tv.marginals(model, "Y")["Y"] == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize("arguments", [({"A", "Y"}, 0.1), (None, 0.1), (("A", "Y"), 0.1, "0.1")], ids=range(3))
def test_a_noisy_or_refuses_unordered_variables_and_text(arguments):
    with pytest.raises(tv.ModelError):
        tv.noisy_or(*arguments)
