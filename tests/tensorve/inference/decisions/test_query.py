import pickle

import jax
import numpy as np
import pytest

import tensorve as tv
from tensorve import thresholds
from tests import decisions, oracle
from tests.compare import assert_close


def check_rows(diagram, query, codes, out, tolerance):
    for row, own in enumerate(codes):
        evidence = {
            name: diagram.states[name][code] for name, code in zip(query.observed, own, strict=True) if code >= 0
        }
        expected, probability = decisions.best_utility(diagram, evidence)
        assert out.possible[row] == (probability > 0)
        if not probability:
            assert np.isnan(out.expected_utility[row]) and all((p[row] == -1).all() for p in out.policies.values())
            continue
        assert_close(out.expected_utility[row] / 10, expected / 10, tolerance)
        assert_close(out.log_evidence[row], np.log(probability), tolerance)
        tables = [
            tv.Factor([*out.variables[name], name], np.eye(len(diagram.states[name]))[np.asarray(policy[row])])
            for name, policy in out.policies.items()
        ]
        followed = oracle.joint(diagram.network.replace(tables), evidence)
        assert_close((followed * decisions.weights_and_utility(diagram)[1]).sum() / followed.sum(), expected, tolerance)


def test_batches_against_enumeration(monkeypatch):
    monkeypatch.setattr(thresholds, "DECIDED_CELLS", 1)
    monkeypatch.setattr(thresholds, "FEWEST_DECIDED_ROWS", 2)
    for seed in range(60):
        diagram = decisions.random_diagram(seed)
        made = list(diagram.decisions)[: seed % 2]
        query = tv.compile(diagram, observed=[*made, *decisions.observable(diagram, made)], backend="numpy")
        codes = oracle.random_codes(diagram, query.observed, 5, seed)
        codes[:, : len(made)] = codes[:, : len(made)].clip(0)
        check_rows(diagram, query, codes, query(codes), 1e-10)


def test_each_back_end(setting):
    diagram = decisions.random_diagram(7)
    query = tv.compile(diagram, backend=setting.backend)
    codes = oracle.random_codes(diagram, query.observed, 4, 0)
    check_rows(diagram, query, codes, setting.call(query, codes), setting.tolerance)


def test_derivatives(x64):
    diagram = decisions.oil()
    query, plain = tv.compile(diagram), pickle.loads(pickle.dumps(tv.compile(diagram, backend="numpy")))
    given = {"Oil": np.array([[0.0, 0.2, -0.1], [-np.inf] * 3])}, query.log_tables, query.utilities

    def utility(given):
        return query(None, *given).expected_utility[0]

    gradients = jax.jit(jax.grad(utility))(given)
    direction = jax.tree.map(lambda x: np.random.default_rng(0).normal(size=x.shape), given)
    above, below = (
        plain(None, *jax.tree.map(lambda x, d, h=h: np.asarray(x) + h * d, given, direction)).expected_utility[0]
        for h in (1e-6, -1e-6)
    )
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradients, direction)))
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-6)
    # The derivative by a utility, zeros included, is the probability of meeting it.
    assert_close(gradients[2]["Yield"].sum(), 1)


def test_batch_axes_broadcast():
    query = tv.compile(decisions.oil(), backend="numpy")
    costs = np.array([[-10, 0], [-20, 0]])[:, None]
    out = query(query.encode([{}, {"Oil": "dry"}, {"Oil": "wet"}]), utilities={"Cost": costs})
    assert_close(out.expected_utility, [[22.5, 0, 50], [20, 0, 50]])
    assert out.policies["Test"][:, 0].tolist() == [0, 1] and out.utilities["Drill"].shape == (2, 3, 2, 3, 2)
    assert query(np.zeros((0, 1), int)).options.shape == (0, 2)
    assert_close(query(utilities={"Cost": {"no": 0, "yes": 0}}).expected_utility, 32.5)


def test_every_row_may_have_its_own_tables(monkeypatch):
    monkeypatch.setattr(thresholds, "DECIDED_CELLS", 1)
    monkeypatch.setattr(thresholds, "FEWEST_DECIDED_ROWS", 2)
    diagram, priors = decisions.oil(), np.random.default_rng(0).dirichlet(np.ones(3), 5)
    out = tv.compile(diagram, observed=[], backend="numpy")(log_tables={"Oil": np.log(priors)})
    assert_close(
        out.expected_utility, [tv.decide(diagram.replace(tv.Factor("Oil", p))).expected_utility for p in priors]
    )


def test_mistakes():
    query = tv.compile(decisions.oil(), observed=["Test", "Result"])
    assert not jax.jit(query)(np.array([[0, 1], [-1, 1]])).possible[1]
    for arguments, message in [
        ({"codes": [[-1, 0]]}, "'Test' is in `observed`"),
        ({"codes": [0, 0], "utilities": {"Cots": [0, 0]}}, "Did you mean 'Cost'"),
        ({"codes": [0, 0], "utilities": {"Cost": [0, 0, 0]}}, r"shape \(2,\)"),
        ({"codes": [0, 0], "utilities": {"Cost": [0, -np.inf]}}, "not finite"),
        ({"codes": [0, 0], "log_tables": {"Drill": [0, 0]}}, "is a decision"),
    ]:
        with pytest.raises(tv.Error, match=message):
            query(**arguments)
    with pytest.raises(tv.EvidenceError, match="'Result' cannot be observed yet"):
        tv.compile(decisions.oil(), observed=["Result"])


def test_a_small_lead_counts_in_float32():
    query = tv.compile(tv.InfluenceDiagram({"D": 2}, [], {"D": []}, [tv.Factor("D", [1e6, 1e6 + 1])]))
    assert jax.jit(query)(np.zeros((1, 0), int)).policies["D"].tolist() == [1]
