import itertools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.compare import assert_close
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
    assert_close(factor.values, expected, 1e-15)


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
            assert_close([*post["B"], post.log_evidence], [*marginal(table, model, "B"), np.log(table.sum())], 1e-12)
            assert_close(np.exp(tv.mpe(model, *evidence, optimize=optimize).log_probability), table.max())
            best = [np.exp(found.log_probability) for found in tv.top_k(model, 3, *evidence, optimize=optimize)]
            assert_close(best, np.sort(table[table > 0])[::-1][:3])
        assert_close(np.exp(tv.marginal_map(model, "A", *evidence).log_probability), table.sum((1, 2, 3, 4)).max())
        assert_fits(tv.sample(model, 3000, *evidence), table)
        query = tv.compile(model, backend="numpy")
        assert_close(np.exp(query.mpe().log_probability), joint(model).max())
        assert query.sample(0, n=2).shape == (2, 5) and query.observed == model.variables
        assert all(
            set(entry.states) <= set(model.variables) for entry in tv.sensitivity(model, "A", 0, *evidence).ranked(None)
        )


def many_parents(count):
    parents = [f"P{i}" for i in range(count)]
    factors = [*(tv.Factor(name, [0.5, 0.5]) for name in parents), tv.noisy_or([*parents, "Y"], 0.1)]
    return tv.BayesianNetwork(dict.fromkeys([*parents, "Y"], 2), factors)


@pytest.mark.slow
def test_many_parents_take_linear_time():
    model = many_parents(100)
    assert_allclose(tv.marginals(model, "Y")["Y"][0], 0.95**100, rtol=1e-12)
    assert tv.plan(many_parents(400)).operations <= 4.1 * tv.plan(model).operations
    assert abs(tv.sample(model, 2000, {"Y": 0})[:, :100].mean() - 0.45 / 0.95) < 0.005
    for ask in tv.mpe, lambda model: tv.top_k(model, 2), lambda model: model.factors[-1].values:
        with pytest.raises(tv.TooLargeError):
            ask(model)
    assert tv.mpe(model, {f"P{i}": 1 for i in range(97)}).assignment["Y"] == "1"


def test_a_best_assignment_over_many_parents_is_refused_only_where_nothing_parts_them():
    model, limit = many_parents(30), 1e6
    with pytest.raises(tv.TooLargeError, match="unobserved parents of 'Y'"):
        tv.mpe(model, max_operations=limit)
    assert_close(tv.mpe(model, {"Y": 0}, max_operations=limit).log_probability, 30 * np.log(0.5))
    # Each parent stays on once an earlier one is, so zeros leave only 31 assignments of them.
    ordered = model.replace([tv.Factor((f"P{i}", f"P{i + 1}"), [[0.5, 0.5], [0, 1]]) for i in range(29)])
    assert_close(tv.mpe(ordered, max_operations=limit).log_probability, np.log(0.5 * (1 - 0.9**30)))


def test_the_small_tables_are_parameters():
    query = tv.compile(many_parents(100), [], ["Y"])
    gradient = jax.grad(lambda tables: query([0], log_tables=tables).log_evidence)(query.log_tables)
    assert len(gradient) == 201
    assert_close(gradient["Y.effect7"], [[0, 0], [0.045 / 0.95, -0.045 / 0.95]], 1e-6)
    small = tv.compile(many_parents(2))
    with pytest.raises(tv.ModelError, match="decomposed factor"):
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
    assert tv.marginals(model, "Y")["Y"] == pytest.approx([0.9, 0.1], abs=1e-10)


@pytest.mark.parametrize("arguments", [({"A", "Y"}, 0.1), (None, 0.1), (("A", "Y"), 0.1, "0.1")], ids=range(3))
def test_a_noisy_or_refuses_unordered_variables_and_text(arguments):
    with pytest.raises(tv.ModelError):
        tv.noisy_or(*arguments)


def fever(flu, own, factor):
    return tv.BayesianNetwork({"flu": flu, "fever": own}, [tv.Factor("flu", [0.5, 0.5]), factor])


@pytest.mark.parametrize(
    ("flu", "own", "on"),
    [
        (["yes", "no"], ["yes", "no"], "yes"),
        (["no", "yes"], ["yes", "no"], "yes"),
        (["yes", "no"], ["no", "yes"], "yes"),
        ([True, False], ["true", "false"], True),
        (["1", "0"], 2, 1),
        (["ja", "nein"], ["cold", "hot"], {"flu": "ja", "fever": "hot"}),
    ],
)
def test_on_names_the_label_that_counts_as_true(flu, own, on):
    factor = pickle.loads(pickle.dumps(tv.noisy_or(["flu", "fever"], 0.8, leak=0.01, on=on)))
    model, labels = fever(flu, own, factor), on if isinstance(on, dict) else dict.fromkeys(["flu", "fever"], on)
    for form in model, model.written_out, pickle.loads(pickle.dumps(model)), fever(flu, own, model.factors[1]):
        assert_allclose(np.exp(tv.marginals(form, [], labels).log_evidence), 0.5 * 0.802, rtol=1e-12)
    assert_allclose(factor.restrict(labels, model).values, 0.802, rtol=1e-12)
    later = tv.marginals(tv.unroll(model, [factor], 2), [], {f"{name}[1]": label for name, label in labels.items()})
    assert_allclose(np.exp(later.log_evidence), 0.5 * 0.802, rtol=1e-12)


@pytest.mark.parametrize(
    "labels", ["no yes", "False True", "0 1", "s1 s2", "ok failed", "healthy flu", "no_flu flu", "NotWet Wet", "- +"]
)
def test_on_may_be_left_out_only_where_the_labels_run_from_off_to_on(labels):
    labels, factor = labels.split(), tv.noisy_or(["flu", "fever"], 0.8, 0.01)
    assert_allclose(fever(labels, labels, factor).factors[1].values[1, 1], 0.802, rtol=1e-12)
    for flu, own in (labels[::-1], labels), (labels, labels[::-1]), (labels, ["ja", "nein"]):
        with pytest.raises(tv.ModelError, match="Pass on="):
            fever(flu, own, factor)


def test_strengths_are_read_by_name():
    for make in dict, pd.Series:
        factor = tv.noisy_or(["A", "B", "Y"], make({"B": 0.25, "A": 0.5}))
        assert [effect[1, 1] for effect in factor.effects] == [0.5, 0.25]


GRADES = ["severe", "mild", "none"]


@pytest.mark.parametrize("off", ["last", "none"])
def test_a_noisy_max_is_told_its_least_severe_state(off):
    effect = {"no": {"none": 1, "mild": 0, "severe": 0}, "yes": {"none": 0.2, "mild": 0.5, "severe": 0.3}}
    for effects in {"flu": effect}, [pd.DataFrame(effect).T], [[[0.3, 0.5, 0.2], [0, 0, 1]]]:
        factor = tv.noisy_max(["flu", "fever"], effects, {"mild": 0.5, "none": 0.5, "severe": 0}, off=off)
        table = fever(["yes", "no"], GRADES, factor).factors[1].values
        assert_allclose(table, [[0.3, 0.6, 0.1], [0, 0.5, 0.5]], rtol=1e-12)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (GRADES, {}, "Pass off='severe' or off='none'"),
        (["red", "amber", "green"], {}, "Pass off="),
        (GRADES, {"off": "mild"}, "in the middle"),
        (GRADES, {"off": "non"}, "Did you mean 'none'"),
    ],
)
def test_a_noisy_max_does_not_guess_its_least_severe_state(labels, options, message):
    with pytest.raises(tv.ModelError, match=message):
        fever(2, labels, tv.noisy_max(["flu", "fever"], [[[0, 0, 1], [0.3, 0.5, 0.2]]], **options))


def test_effects_may_show_that_the_first_state_is_off():
    factor = tv.noisy_max(["flu", "fever"], [[[1, 0, 0], [0.2, 0.5, 0.3]]])
    assert fever(2, ["green", "amber", "red"], factor).factors[1].off == "first"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fever(2, ["no", "yes"], tv.noisy_or(["flu", "fever"], 0.8, on="yes")), "'flu' has no state.*dict"),
        (lambda: tv.noisy_or(["flu", "fever"], 0.8, on={"flue": "yes"}), "Did you mean 'flu'"),
        (lambda: tv.noisy_or(["flu", "fever"], {"flue": 0.8}), "Did you mean 'flu'"),
        (lambda: tv.noisy_or(["flu", "fever"], 0.8, on="yes") * tv.Factor("flu", [1, 0]), "model.factors"),
    ],
)
def test_bad_labels(build, message):
    with pytest.raises(tv.ModelError, match=message):
        build()
