import pickle
import weakref

import numpy as np
import pytest

import tensorve as tv
from tensorve import Factor
from tests.oracle import joint, random_model

HALF = [0.5, 0.5]
EYE = np.eye(2)


def test_names_and_positions():
    factors = [Factor(("B", "A"), np.ones((3, 2))), Factor((), 2, "scale"), Factor("A", [1, 0])]
    model = tv.MarkovNetwork({"A": [False, True], "B": 3, "alone": 1}, iter(factors))
    assert model.variables == ("A", "B", "alone")
    assert model.states == {"A": ("False", "True"), "B": ("0", "1", "2"), "alone": ("0",)}
    assert model.index == {"A": 0, "B": 1, "alone": 2}
    assert model.sizes == (2, 3, 1)
    assert model.scopes == ((1, 0), (), (0,))
    assert [factor.name for factor in model.factors] == list(model.tables) == ["f0", "scale", "f2"]
    assert repr(model) == "<MarkovNetwork: 3 variables (A, B, alone), 3 factors, 9 values>"


def test_bayesian_structure():
    factors = [Factor("C", HALF), Factor(("C", "B", "A"), np.full((2, 2, 2), 0.5)), Factor(("C", "B"), EYE)]
    model = tv.BayesianNetwork(dict.fromkeys("ABC", 2), factors)
    assert model.parents == {"A": ("C", "B"), "B": ("C",), "C": ()}
    assert model.topological_order == (2, 1, 0)
    assert model.cpt_positions == (1, 2, 0)
    assert list(model.tables) == ["C", "A", "B"]


def test_a_model_is_immutable_and_equal_only_to_itself():
    model = tv.example("asia")
    assert len({model, model, tv.example("asia")}) == 2
    assert weakref.ref(model)() is model
    with pytest.raises(AttributeError, match="immutable"):
        model.factors = ()
    with pytest.raises(AttributeError, match="immutable"):
        del model.factors
    for mapping in (model.states, model.tables, model.index, model.parents, model.codes["asia"]):
        with pytest.raises(TypeError):
            mapping["asia"] = None


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_pickling_changes_no_bit(kind):
    for seed in range(10):
        model = random_model(seed, kind)
        copy = pickle.loads(pickle.dumps(model))
        assert type(copy) is type(model) and copy.states == model.states and list(copy.tables) == list(model.tables)
        assert np.array_equal(joint(copy), joint(model))


@pytest.mark.parametrize(
    ("states", "factors", "message"),
    [
        (["A"], [], "must map each variable"),
        ({0: 2}, [], "names are strings"),
        ({"A": 0}, [], "'A' has no states"),
        ({"A": []}, [], "'A' has no states"),
        ({"A": "yes"}, [], "list of labels"),
        ({"A": 2.0}, [], "list of labels"),
        ({"A": {"x", "y"}}, [], "in order"),
        ({"A": [1, "1"]}, [], "'A' has the state '1' more than once"),
        ({"A": 2}, Factor("A", HALF), "in a list"),
        ({"A": 2}, [HALF], "Factor 0 is of type list"),
        ({"Rain": 2}, [Factor("rain", HALF)], "Did you mean 'Rain'"),
        ({"A": 2, "B": 3}, [Factor(("A", "B"), np.ones((3, 2)))], r"\(3, 2\).*call for \(2, 3\)"),
        ({"A": ["x", "y"]}, [Factor("A", [1.5, -0.5])], "negative value -0.5 at A=y"),
    ],
)
@pytest.mark.parametrize("network", [tv.MarkovNetwork, tv.BayesianNetwork])
def test_bad_networks_are_refused(network, states, factors, message):
    with pytest.raises(tv.ModelError, match=message):
        network(states, factors)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([Factor("A", HALF)], "'B' has no probability table"),
        ([Factor("A", HALF), Factor(("B", "A"), EYE)], "'A' is the child.*factor 0 and factor 1"),
        ([Factor((), 1)], "no child"),
        ([Factor(("B", "A"), EYE), Factor(("A", "B"), EYE)], "A -> B -> A"),
        ([Factor("A", HALF), Factor(("A", "B"), [HALF, [0.5, 0.4]])], "'B' given A=1 sum to 0.9;"),
        ([Factor("A", [0, 0]), Factor("B", HALF)], "'A' sum to 0;"),
        ([Factor("A", [1e308, 1e308]), Factor("B", HALF)], "'A' sum to inf;"),
        ([Factor("A", HALF), Factor("B", HALF, "A")], "also the default name"),
    ],
)
def test_bad_bayesian_networks_are_refused(factors, message):
    with pytest.raises(tv.ModelError, match=message) as caught:
        tv.BayesianNetwork({"A": 2, "B": 2}, factors)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_long_cycle_is_shown_along_its_arcs_without_what_hangs_from_it():
    n = 3000
    factors = [Factor((f"X{i}", f"X{(i + 1) % n}"), EYE) for i in range(n)] + [Factor(("X0", "leaf"), EYE)]
    with pytest.raises(tv.ModelError, match=r"cycle: X0 -> X1 -> X2 .* more\) .* X2999 -> X0\."):
        tv.BayesianNetwork(dict.fromkeys(["leaf", *(f"X{i}" for i in range(n))], 2), factors)


@pytest.mark.parametrize("third", [0.3333, 0.33, 0.3366])
def test_rounded_rows_are_normalised_and_others_are_left_alone(third):
    exact = [0.7, 0.2, 0.1]
    model = tv.BayesianNetwork({"A": 2, "B": 3}, [Factor("A", HALF), Factor(("A", "B"), [[third] * 3, exact])])
    assert model.tables["B"][0] == pytest.approx([1 / 3] * 3, abs=1e-15)
    assert model.tables["B"][1].tolist() == exact


@pytest.mark.parametrize("k", [1, 2, 3, 7, 8, 63, 127, 1000, 20000])
def test_normalising_twice_changes_no_bit(k):
    rng = np.random.default_rng(k)
    rows = 100_000 // k
    table = rng.dirichlet(np.ones(k), rows) * rng.uniform(0.991, 1.009, (rows, 1))
    states = {"A": rows, "B": k}
    once = tv.BayesianNetwork(states, [Factor("A", np.full(rows, 1 / rows)), Factor(("A", "B"), table)])
    twice = tv.BayesianNetwork(states, once.factors)
    assert np.abs(once.tables["B"].sum(axis=1) - 1).max() < 2e-14
    assert twice.tables["B"] is once.tables["B"] and twice.tables["A"] is once.tables["A"]


def test_factors_of_one_name_hold_one_array():
    table = [[0.333, 0.666], HALF]
    factors = [Factor("A", HALF), Factor(("A", "B"), table, "step"), Factor(("B", "C"), table, "step")]
    model = tv.BayesianNetwork(dict.fromkeys("ABC", 2), factors)
    longer = tv.BayesianNetwork(dict.fromkeys("ABCD", 2), [*model.factors, Factor(("C", "D"), table, "step")])
    for network in (model, longer, pickle.loads(pickle.dumps(longer))):
        assert list(network.tables) == ["A", "step"]
        assert all(factor.values is network.tables["step"] for factor in network.factors[1:])
    assert "3 factors sharing 2 tables" in repr(model)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([Factor("A", [1, 2], "w"), Factor("A", [1, 3], "w")], "both named 'w'.*different values"),
        ([Factor("A", [1, 1], "w"), Factor((), 1, "w")], r"different shapes, \(2,\) and \(\)"),
        ([Factor("A", [1, 2], "f1"), Factor("A", [1, 2])], "'f1', which is also the default name"),
        ([Factor("A", [1, 2]), Factor("A", [1, 2], "f0")], "'f0', which is also the default name"),
    ],
)
def test_bad_ties_are_refused(factors, message):
    with pytest.raises(tv.ModelError, match=message):
        tv.MarkovNetwork({"A": 2}, factors)


def test_among_many_small_tables_only_the_rounded_one_is_divided():
    factors = [tv.Factor(name, [0.499, 0.499] if name == "C" else [0.25, 0.75]) for name in "ABCD"]
    model = tv.BayesianNetwork(dict.fromkeys("ABCD", 2), factors)
    assert [model.tables[f.variables[0]] is f.values for f in factors] == [True, True, False, True]
    assert model.tables["C"].tolist() == [0.5, 0.5]


def test_factors_from_one_array_are_tied_by_their_values_at_the_time():
    table = np.array([[1.0, 0.0], [2.0, 3.0]])
    first, second = (Factor(pair, table, "arc") for pair in (("A", "B"), ("B", "C")))
    table[0, 1] = -0.0
    model = tv.MarkovNetwork(dict.fromkeys("ABC", 2), [first, second, Factor(("A", "C"), table, "arc")])
    assert all(factor.values is model.tables["arc"] for factor in model.factors)
    table[0, 0] = 5
    assert second.values[0, 0] == model.tables["arc"][0, 0] == 1
    for other in Factor(("A", "B"), table, "arc"), Factor("D", first.values.ravel(), "arc"):
        with pytest.raises(tv.ModelError, match="both named 'arc'"):
            tv.MarkovNetwork({"A": 2, "B": 2, "D": 4}, [first, other])
