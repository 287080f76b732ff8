import pickle

import numpy as np
import opt_einsum
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.compare import assert_close
from tests.oracle import joint, marginal, random_evidence, random_model


def some_targets(model, seed):
    rng = np.random.default_rng(seed)
    names = [str(name) for name in rng.permutation(model.variables)]
    return [None, names[:2], [tuple(names[:3]), names[0]], []][seed % 4]


def check(model, targets, evidence, likelihoods, **options):
    table = joint(model, evidence, likelihoods)
    if not table.sum():
        with pytest.raises(tv.ImpossibleEvidenceError):
            tv.marginals(model, targets, evidence, likelihoods, **options)
        return
    post = tv.marginals(model, targets, evidence, likelihoods, **options)
    assert list(post) == list(model.variables if targets is None else targets)
    assert_close(post.log_evidence, np.log(table.sum()), 1e-12)
    for target in post:
        expected = marginal(table, model, target)
        assert_close(post[target], expected, 1e-12)
        assert_close(np.exp(post.log(target)), expected, 1e-12)
        assert ((post[target] == 0) == (expected == 0)).all()


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_agrees_with_enumeration_however_often_a_model_is_asked(kind, machine):
    for seed in range(60):
        model = random_model(seed, kind)
        for question in range(seed, seed + 6):
            evidence, likelihoods = random_evidence(model, question)
            check(model, some_targets(model, question), evidence, likelihoods if question % 3 else None)


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_every_way_to_give_a_plan(kind):
    for seed in range(40):
        model = random_model(seed, kind)
        path = [(0, 1)] * (len(model.factors) - 1)
        general, narrow = tv.plan(model), tv.plan(model, model.variables[:1])
        for optimize in "min-size", "greedy", model.variables[::-2], path, general, narrow, narrow.path:
            check(model, some_targets(model, seed), *random_evidence(model, seed), optimize=optimize)


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_expression_contracts_to_the_same_joint(kind):
    for seed in range(80):
        model = random_model(seed, kind)
        names = model.variables[::-1][: seed % 3]
        evidence, likelihoods = random_evidence(model, seed)
        expression = tv.expression(model, list(names), evidence, likelihoods)
        table = joint(model, evidence, likelihoods)
        assert len(expression.operands) == max(1, len(model.factors))
        assert_close(
            opt_einsum.contract(expression.equation, *expression.operands),
            np.einsum(table, range(table.ndim), [model.index[name] for name in names]),
            1e-12,
        )


def test_impossible_evidence_outside_the_relevant_part():
    asia = tv.example("asia")
    for targets in ["dysp", "smoke", None] * 2:
        with pytest.raises(tv.ImpossibleEvidenceError, match="'either' = 'yes', 'lung' = 'no' and 'tub' = 'no'"):
            tv.marginals(asia, targets, {"either": "yes", "lung": "no", "tub": "no"})


def test_likelihood_evidence_and_sets():
    model = tv.BayesianNetwork({"A": 2, "B": 3}, [tv.Factor("A", [0.9, 0.1]), tv.Factor("B", [0.2, 0.3, 0.5])])
    assert_close(tv.marginals(model, likelihoods={"A": [0.2, 0.8]})["A"], [9 / 13, 4 / 13])
    assert_close(tv.marginals(model)["A"], [0.9, 0.1])
    assert_close(tv.marginals(model, evidence={"B": {0, 2}})["B"], [2 / 7, 0, 5 / 7])
    assert_close(tv.marginals(model, likelihoods={"B": [1, 0, 1]})["B"], [2 / 7, 0, 5 / 7])
    assert tv.marginals(model, "B", {"B": 2})["B"].tolist() == [0, 0, 1]


def test_potentials_at_the_ends_of_the_float_range(machine):
    factors = [tv.Factor("A", values) for values in ([1e308, 5e-324], [1e-308, 1e308], [1e-17, 1])]
    model = tv.MarkovNetwork({"A": 2}, factors)
    weights = np.array([1e-17, 5e-324 * 1e308])
    for _ in range(3):
        post = tv.marginals(model)
        assert_close(post["A"], weights / weights.sum(), 1e-12)
        assert_allclose(post.log_evidence, np.log(weights.sum()), rtol=1e-12)


def test_many_marginals_are_not_a_joint():
    chain = tv.example("chain", n=1000, states=3)
    assert tv.plan(chain).operations <= 2 * 1000 * 3**2
    post, state = tv.marginals(chain), chain.factors[0].values
    for factor in chain.factors[1:]:
        state = state @ factor.values
    assert_close(post[chain.variables[-1]], state, 1e-12)

    table = np.array([[0.9, 0.1], [0.2, 0.8]])
    children = [tv.Factor(("hub", f"C{i}"), table) for i in range(200)]
    star = tv.BayesianNetwork({"hub": 2} | {f"C{i}": 2 for i in range(200)}, [tv.Factor("hub", [0.3, 0.7]), *children])
    assert tv.plan(star).operations <= 2 * 200 * 2**2
    assert_close(tv.marginals(star)["C199"], [0.3, 0.7] @ table, 1e-12)


def test_too_wide_is_refused_with_the_size_it_needs():
    with pytest.raises(tv.TooLargeError, match=r"needs \d\.\d+e\d+ operations.*largest table .* cells"):
        tv.marginals(tv.example("grid", rows=60, columns=60))


def test_pruning_leaves_out_what_the_question_does_not_need():
    chain = tv.example("chain", n=500)
    assert len(tv.plan(chain, chain.variables[2]).factors) == 3
    assert (
        len(tv.plan(chain, chain.variables[2], {chain.variables[9]: chain.states[chain.variables[9]][0]}).factors) == 10
    )


def test_a_result_is_a_mapping():
    post = tv.marginals(tv.example("asia"), ["tub", "lung", ("xray", "dysp")], {"smoke": "yes"})
    assert "tub" in post and "smoke" not in post and post.get("smoke") is None and len(post) == 3
    assert post.to_dict()["lung"] == pytest.approx({"yes": 0.1, "no": 0.9}, abs=1e-10)
    assert post.to_dict()["xray", "dysp"]["yes", "no"] == post["xray", "dysp"][0, 1]
    assert_close(post.stack(["lung", "tub"]), [post["lung"], post["tub"]])
    assert_close(pickle.loads(pickle.dumps(post))["tub"], post["tub"])
    assert "lung: yes 0.1, no 0.9" in repr(post)
    with pytest.raises(tv.ModelError, match="Did you mean 'lung'"):
        post["lungs"]
    with pytest.raises(tv.ModelError, match="Cannot stack"):
        post.stack(list(post))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"targets": "lungs"}, tv.ModelError, "Did you mean 'lung'"),
        ({"targets": ("tub", "tub")}, tv.ModelError, "named twice"),
        ({"targets": 3}, tv.ModelError, "not a variable"),
        ({"evidence": {"tub": "Yes"}}, tv.EvidenceError, "Did you mean 'yes'"),
        ({"optimize": ["tub", "lungs"]}, tv.PathError, "Did you mean 'lung'"),
        ({"optimize": [(0, 1)]}, tv.PathError, "does not finish"),
        ({"optimize": "minfill"}, tv.PathError, "min-fill"),
        ({"max_operations": 10}, tv.TooLargeError, "max_operations=10"),
        ({"memory_limit": 100}, tv.TooLargeError, "memory_limit=100 B"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        tv.marginals(tv.example("asia"), **options)


def test_a_posterior_for_people():
    model = tv.BayesianNetwork({"A": 30}, [tv.Factor("A", [0.01] * 29 + [0.71])])
    assert "A: 29 0.71, 0 0.01" in repr(found := tv.marginals(model))
    assert found.to_frame().iloc[-1].tolist() == ["A", "29", pytest.approx(0.71)]
    batch = tv.compile(model, backend="numpy")([[3], [-1]]).to_frame()
    assert batch.iloc[3].tolist() == [0, "A", "3", 1] and len(batch) == 60
    steps = tv.compile(tv.chain(None, np.eye(2)), ["Z", ("Z[t-1]", "Z")], backend="numpy")([[1], [-1]]).to_frame()
    assert steps.iloc[-1].tolist() == [1, ("Z[t-1]", "Z"), ("1", "1"), 1] and len(steps) == 8


@pytest.mark.parametrize("seed", range(4))
def test_no_evidence_is_exactly_certain_in_a_bayesian_network(seed):
    model = tv.example("random", states=3, seed=seed)
    assert tv.marginals(model).log_evidence == 0
    assert "log evidence 0\n" in repr(tv.marginals(model, "X19"))
