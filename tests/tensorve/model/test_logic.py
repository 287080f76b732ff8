import pickle

import numpy as np
import pytest

import tensorve as tv
from tests.compare import assert_close, assert_marginals
from tests.logic import logical_model, take_route
from tests.oracle import joint, marginal


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_each_factor_has_the_table_of_its_definition_also_after_pickling(kind):
    for seed in range(30):
        model, twin = logical_model(seed, kind)
        for own, plain in zip(pickle.loads(pickle.dumps(model)).factors, twin.factors, strict=True):
            assert_close(own.values, plain.values, note=seed)


def test_a_machine_has_no_state_to_spare():
    names = [f"x{i}" for i in range(40)]
    parity = tv.automaton(names, 0, lambda total, _, label: total + int(label), accept=lambda total: total % 2)
    model = tv.MarkovNetwork(dict.fromkeys(names, 2), [parity, tv.count(names, range(39, 10**9))])
    assert max(model.decomposed.sizes) == 2 and not model.tables


def test_an_input_may_have_several_labels_that_are_on():
    states = {"Pump": ["ok", "worn", "dead"], "Valve": ["failed", "ok"], "Flood": ["no", "yes"]}
    gate = tv.gate(list(states), 2, {"Pump": {"worn", "dead"}, "Valve": "failed"})
    assert tv.MarkovNetwork(states, [gate]).factors[0].values[..., 1].tolist() == [[0, 0], [1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tv.gate(["A"]), "then its output"),
        (lambda: tv.gate(["A", "B", "C"], 3), "from 1 to 2"),
        (lambda: tv.gate(["A", "B", "C"], on={"D": "1"}), "'D', which is not in this gate"),
        (lambda: tv.gate(["A", "B"], on="failed"), "`on` is 'failed'"),
        (lambda: tv.gate(["A", "C"], on="1"), "output of a gate"),
        (lambda: tv.count(["A", "C"], 1), "which state of 'C' is on"),
        (lambda: tv.count(["A", "B"], 3), "none of those is allowed"),
        (lambda: tv.count(["A", "B"], 0.5), "whole numbers"),
        (lambda: tv.count({"A", "B"}, 1), "in order"),
        (lambda: tv.clause(["A"]), "a dict"),
        (lambda: tv.all_different(["A", "A"]), "repeats 'A'"),
        (lambda: tv.automaton(["A"], None, max), "start is None"),
        (lambda: tv.automaton(["A"], 0, lambda *_: []), "tuple or a frozenset"),
        (lambda: tv.automaton(["A", "B"], 0, lambda *_: 7, output=str), "ends in the state 7"),
        (lambda: tv.automaton(["A", "B"], 0, lambda *_: None, output=str), "nothing may be rejected"),
        (lambda: tv.automaton(["A", "B"], 0, max, accept={0}, output=str), "either `accept`"),
        (lambda: tv.count(["A"], 1).values, "until a model gives it labels"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(tv.ModelError, match=message):
        tv.MarkovNetwork({"A": 2, "B": 2, "C": 3}, [make()])


def test_a_constraint_is_no_conditional_table():
    with pytest.raises(tv.ModelError, match="is a constraint"):
        tv.BayesianNetwork({"A": 2, "B": 2}, [tv.Factor("A", [0.5, 0.5]), tv.count(["A", "B"], 1)])


def test_a_machine_that_grows_too_large_is_refused(monkeypatch):
    monkeypatch.setattr("tensorve.model.machines.MAX_MOVES", 1000)
    with pytest.raises(tv.TooLargeError, match="all-different has 84 states after 3 of its 9"):
        tv.MarkovNetwork(dict.fromkeys("ABCDEFGHI", 9), [tv.all_different(list("ABCDEFGHI"))])


def test_a_constraint_that_nothing_meets_makes_the_model_impossible():
    with pytest.raises(tv.ImpossibleEvidenceError):
        tv.marginals(tv.MarkovNetwork(dict.fromkeys("ABCDE", 4), [tv.all_different(list("ABCDE"))]))


@pytest.mark.parametrize("route", ["simplified", "listed"])
def test_a_gate_serves_in_a_sequence_and_in_a_fit(route, monkeypatch):
    take_route(monkeypatch, route)
    priors = [tv.Factor(name, [0.6, 0.4]) for name in "ABCD"]
    first = tv.BayesianNetwork(dict.fromkeys("ABCDY", 2), [*priors, tv.gate(list("ABCDY"), 2)])
    dbn = tv.DynamicNetwork(first, [tv.gate(["Y[t-1]", "A", "B", "C", "Y"], 2)])
    unrolled, query, codes = dbn.unroll(2), tv.compile(dbn, ["A"], ["Y"], "numpy"), np.array([[-1], [1]])
    table = joint(unrolled, {"Y[1]": "1"})
    assert_marginals(query(codes)["A"][0], marginal(table, unrolled, "A[0]"))
    assert_close(table[tuple(query.mpe(codes).codes.ravel())], table.max())

    codes = tv.sample(first, 200)
    fitted = tv.fit(first, codes, prior=0).model
    assert_close(fitted.tables["B"][1], codes[:, 1].mean())
    assert fitted.factors[-1].decomposes


def test_sensitivity_ranks_only_what_one_would_revise():
    either = tv.Factor(("A", "G", "T"), [[[1, 0], [0, 1]], [[0, 1], [0, 1]]])
    priors = [tv.Factor(name, [1 - p, p]) for name, p in zip("ABC", (0.01, 0.2, 0.7), strict=True)]
    model = tv.BayesianNetwork(dict.fromkeys("ABCGT", 2), [*priors, tv.gate(list("BCG"), 2), either])
    found = tv.sensitivity(model, "T", "1")
    assert [row.states for row in found.ranked(None)] == [{"A": "1"}, {"B": "1"}, {"C": "0"}]
    assert_close([row.derivative for row in found.ranked()], [1 - 0.14, 0.99 * 0.7, -0.99 * 0.2])
    assert found.derivatives["T"].any()
