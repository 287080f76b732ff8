import pickle
from functools import partial

import numpy as np
import pytest

import tensorve as tv
from tests import oracle

CULPRITS = {"either": "yes", "lung": "no", "tub": "no"}


def caught(question, *arguments, **keywords):
    with pytest.raises(tv.ImpossibleEvidenceError) as error:
        question(*arguments, **keywords)
    return error.value


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_no_finding_can_be_spared(kind):
    checked = 0
    for seed in range(120):
        model = oracle.random_model(seed, kind)
        evidence, likelihoods = oracle.random_evidence(model, seed)
        if oracle.joint(model, evidence, likelihoods).any():
            continue
        findings = caught(tv.marginals, model, None, evidence, likelihoods).findings
        assert not oracle.joint(model, findings).any()
        assert all(oracle.joint(model, {k: v for k, v in findings.items() if k != name}).any() for name in findings)
        checked += 1
    assert checked > 10


@pytest.mark.parametrize(
    "question",
    [
        *(tv.marginals, tv.mpe, tv.max_marginals, tv.bounds, tv.entropy),
        *(partial(tv.sample, n=1), partial(tv.top_k, k=2), partial(tv.marginal_map, variables="bronc")),
        *(partial(tv.explain, target="bronc"), partial(tv.sensitivity, target="bronc", state="yes")),
    ],
)
def test_every_question_names_them(question):
    error = caught(question, tv.example("asia"), evidence={"smoke": "yes", "xray": "no", **CULPRITS, "asia": "no"})
    error = pickle.loads(pickle.dumps(error))
    assert error.findings == CULPRITS and "'tub' = 'no'" in str(error) and "smoke" not in str(error)


def test_two_among_many():
    model = tv.chain(300, [[0.5, 0.5], [0, 1]])
    evidence = dict.fromkeys(model.variables, "0") | {model.variables[-2]: "1"}
    assert caught(tv.marginals, model, [], evidence).findings == {model.variables[-2]: "1", model.variables[-1]: "0"}


def test_the_parents_of_a_large_noisy_factor_are_blamed_in_a_maximum():
    causes = [f"C{i}" for i in range(12)]
    factors = [*(tv.Factor(name, [0.5, 0.5]) for name in causes), tv.noisy_or([*causes, "Y"], 0.5)]
    model, evidence = (
        tv.BayesianNetwork(dict.fromkeys([*causes, "Y"], 2), factors),
        dict.fromkeys(causes, "0") | {"Y": "1"},
    )
    assert caught(tv.mpe, model, evidence).findings == evidence


@pytest.mark.slow
def test_a_model_that_is_too_wide_says_so():
    grid = tv.example("grid", rows=40, columns=40)
    a, b = grid.variables[:2]
    model = grid.add({}, tv.Factor([a, b], np.eye(2)))
    error = caught(tv.marginals, model, [], {a: "0", grid.variables[-1]: "0", b: "1"})
    assert error.findings == {a: "0", b: "1"} and "too wide" in str(error)
