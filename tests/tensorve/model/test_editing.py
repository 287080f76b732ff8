import itertools
import pickle

import networkx as nx
import numpy as np
import pytest

import tensorve as tv
from tests import oracle
from tests.compare import assert_close

ASIA = tv.example("asia")


def test_a_table_is_shown_changed_and_put_back_by_label():
    table = pickle.loads(pickle.dumps(ASIA.table("lung")))
    assert table.to_dict()["yes"] == {"yes": 0.1, "no": 0.9} == table.to_frame().loc["yes"].to_dict()
    assert repr(table).splitlines()[:2] == ["smoke  lung=yes  lung=no", "yes         0.1      0.9"]
    changed = ASIA.replace(table.updated({"smoke": "yes"}, {"no": 0.7, "yes": 0.3}))
    assert_close(tv.marginals(changed, "lung", {"smoke": "yes"})["lung"], [0.3, 0.7])
    assert ASIA.tables["lung"][0, 0] == 0.1
    for name in ASIA.variables:
        for values in ASIA.table(name).to_frame(), ASIA.table(name).to_dict():
            again = ASIA.replace(tv.Factor(ASIA.table(name).variables, values))
            assert np.array_equal(again.tables[name], ASIA.tables[name])


def test_a_new_table_may_have_other_parents_or_another_kind():
    model = ASIA.replace(tv.noisy_or(["smoke", "asia", "lung"], [0.1, 0.2], on="yes"))
    assert model.parents["lung"] == ("smoke", "asia") and model.children["asia"] == ("tub", "lung")
    assert_close(tv.marginals(model, "lung", {"smoke": "yes", "asia": "yes"})["lung"], [0.28, 0.72])
    model = ASIA.replace(tv.gate(["tub", "lung", "either"], 2, on="yes"))
    assert_close(tv.marginals(model, "either")["either"][0], 0.0104 * 0.055)


def test_tied_tables_change_together_or_on_request_alone():
    model = tv.chain(4, np.eye(2))
    scope = model.factors[-1].variables
    assert model.replace(tv.Factor(scope, np.eye(2)[::-1], "transition")).factors[1].values[0, 0] == 0
    alone = model.replace(tv.Factor(scope, np.eye(2)[::-1], scope[-1]))
    assert [factor.values[0, 0] for factor in alone.factors[1:]] == [1, 1, 0]
    with pytest.raises(tv.ModelError, match="one use of the tied table"):
        model.replace(tv.Factor(scope, np.eye(2)))


def test_adding_and_removing():
    cough = tv.Factor(["bronc", "cough"], {"yes": {"yes": 0.8, "no": 0.2}, "no": {"yes": 0.1, "no": 0.9}})
    model = ASIA.add({"cough": ["no", "yes"]}, cough)
    assert_close(tv.marginals(model, "cough")["cough"][1], 0.45 * 0.8 + 0.55 * 0.1)
    assert_close(oracle.joint(model.remove("cough")), oracle.joint(ASIA))
    assert "asia" not in ASIA.remove("asia", tv.Factor("tub", [0.01, 0.99])).variables
    grid = tv.example("grid", rows=2, columns=2)
    smaller = grid.remove(grid.variables[0]).add({"X": 2}, tv.Factor("X", [1, 3]))
    assert_close(tv.marginals(smaller, "X")["X"], [0.25, 0.75])
    assert smaller.replace(tv.Factor("X", [1, 1])).factors[-1].values.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ASIA.remove("smoke"), "'lung', 'bronc' without a parent"),
        (lambda: ASIA.add({"lung": 2}), "already"),
        (lambda: ASIA.add(tv.Factor("A", [1])), "states first"),
        (lambda: ASIA.replace(tv.Factor("lung", [0.5, 0.5], "lungs")), "Did you mean 'lung'"),
        (lambda: ASIA.replace(tv.Factor("Lung", [0.5, 0.5])), "no tables"),
        (lambda: ASIA.replace(ASIA.table("tub"), ASIA.table("tub")), "Two factors"),
        (lambda: ASIA.replace(tv.Factor(["dysp", "smoke"], np.eye(2))), "cycle"),
        (lambda: ASIA.replace(ASIA.table("lung").updated({"smoke": "yes", "lung": "yes"}, 0.5)), "sum to 1.4"),
        (lambda: ASIA.table("lung").updated({"smoker": "yes"}, [1, 0]), "Did you mean 'smoke'"),
        (lambda: ASIA.table("lung").updated({"smoke": "yes"}, [1]), "shape"),
        (lambda: ASIA.table("lungs"), "Did you mean 'lung'"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tv.ModelError, match=message):
        call()


@pytest.mark.skipif(not hasattr(nx, "is_d_separator"), reason="the reference needs networkx 3.3")
def test_blankets_and_separation_against_networkx():
    for seed in range(30):
        model, rng = oracle.random_model(seed, "bayesian"), np.random.default_rng(seed)
        graph = nx.DiGraph({name: list(children) for name, children in model.children.items()})
        for a, b in itertools.combinations(model.variables, 2):
            given = {name for name in model.variables if name not in (a, b) and rng.random() < 0.3}
            assert model.d_separated(a, b, given) == nx.is_d_separator(graph, a, b, given)
            assert set(model.markov_blanket(a)) == set(nx.moral_graph(graph)[a])
    line = tv.chain(3, np.ones((2, 2)), kind="markov")
    assert line.d_separated("Z[0]", "Z[2]", "Z[1]") and not line.d_separated("Z[0]", "Z[2]")


@pytest.mark.parametrize("chances", [[0.25, 0.75], {"no": 0.75, "yes": 0.25}, tv.Factor("lung", [0.25, 0.75])])
def test_an_intervention_with_a_distribution(chances):
    found = tv.marginals(tv.do(ASIA, {"lung": chances}), ["lung", "smoke"], {"bronc": "yes"})
    assert_close([*found["lung"], *found["smoke"]], [0.25, 0.75, 2 / 3, 1 / 3])


def test_a_table_that_is_put_back_loses_no_structure_unawares():
    model = ASIA.replace(tv.noisy_or(["smoke", "lung"], 0.1, on="yes"))
    assert model.replace(model.table("lung")).decomposes
    with pytest.warns(UserWarning, match="becomes a plain table"):
        model.replace(model.table("lung").updated({"smoke": "no"}, [0.5, 0.5]))
    tied = tv.chain(3, np.eye(2))
    with pytest.raises(tv.ModelError, match="tied"):
        tied.replace(tied.table("Z[2]"))
