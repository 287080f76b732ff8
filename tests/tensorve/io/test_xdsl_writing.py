import numpy as np
import pytest

import tensorve as tv
from tensorve.io.xdsl import notes
from tests import decisions, oracle
from tests.compare import assert_close

pytestmark = pytest.mark.filterwarnings("error::tensorve.FormatWarning")


def again(model, path):
    tv.write(model, path)
    return tv.read(path)


def as_genie_sees_it(path):
    path.write_text("\n".join(line for line in path.read_text().splitlines() if not line.startswith(notes.START)))
    return tv.read(path)


def assert_same(first, second):
    assert type(first) is type(second) and list(first.states.items()) == list(second.states.items())
    assert first.tables.keys() == second.tables.keys()
    assert all(np.array_equal(table, second.tables[name]) for name, table in first.tables.items())


def test_random_networks_and_diagrams(tmp_path):
    for seed in range(30):
        model, diagram = oracle.random_model(seed, "bayesian"), decisions.random_diagram(seed)
        assert_same(model, again(model, tmp_path / "m.xdsl"))
        assert_same(diagram, back := again(diagram, tmp_path / "d.xdsl.gz"))
        assert back.decisions == diagram.decisions and back.weights == diagram.weights
        plain = tv.InfluenceDiagram(diagram.states, diagram.factors, diagram.decisions, diagram.utilities)
        for own, read in (diagram, back), (plain, again(plain, tmp_path / "d.net")):
            assert_close(tv.decide(read).expected_utility, tv.decide(own).expected_utility)


def test_any_text_stays_text(tmp_path):
    states = {"a b": ["<5", "-->", "(1,999, 20]"], "</genie>\x01": ["é", "", "s0__5"]}
    model = tv.BayesianNetwork(states, [tv.Factor("a b", [0.2, 0.3, 0.5]), tv.Factor(list(states), np.eye(3))])
    assert_same(model, again(model, tmp_path / "m.xdsl"))
    assert all(name.isidentifier() for name in as_genie_sees_it(tmp_path / "m.xdsl").variables)


@pytest.mark.parametrize("labels", [("no", "yes"), ("yes", "no")])
@pytest.mark.parametrize(("inputs", "at_least"), [(3, None), (100, None), (4, 1), (4, 3), (80, 1), (80, 80)])
def test_noisy_factors_and_gates_survive(inputs, at_least, labels, tmp_path):
    scope = [*(f"X{i}" for i in range(inputs)), "Y"]
    own = tv.gate(scope, at_least, on="yes") if at_least else tv.noisy_or(scope, 0.1, 0.01, on="yes")
    priors = [tv.Factor(name, {"no": 0.01, "yes": 0.99}, "prior") for name in scope[:-1]]
    below = tv.noisy_or(["Y", "Z"], 0.7, on="yes")
    model = tv.BayesianNetwork(dict.fromkeys([*scope, "Z"], labels), [*priors, own, below])
    back, expected = again(model, tmp_path / "m.xdsl"), tv.marginals(model, "Z").to_dict()["Z"]
    assert_same(model, back)
    assert list(map(repr, back.factors)) == list(map(repr, model.factors))
    for read in back, as_genie_sees_it(tmp_path / "m.xdsl"):
        assert tv.marginals(read, "Z").to_dict()["Z"] == pytest.approx(expected, rel=1e-12)


def test_an_edit_in_the_file_wins_over_the_comment(tmp_path):
    tv.write(tv.chain(3, [[0.25, 0.75], [0.5, 0.5]]), path := tmp_path / "m.xdsl")
    path.write_text("0.125 0.875".join(path.read_text().rsplit("0.25 0.75", 1)))
    with pytest.warns(tv.FormatWarning, match="was edited"):
        assert [factor.values[0, 0] for factor in tv.read(path).factors[1:]] == [0.25, 0.125]
    path.write_text(path.read_text().replace('"names": {', '"names": ['))
    with pytest.warns(tv.FormatWarning, match="no longer fits"):
        assert len(tv.read(path).variables) == 3


def test_dynamic_networks(tmp_path):
    model = tv.chain(None, [[0.25, 0.75], [0.5, 0.5]], emission=[[0.1, 0.9], [0.6, 0.4]])
    assert_same(model.unroll(3), again(model, tmp_path / "m.xdsl").unroll(3))
    first = tv.BayesianNetwork({"A": 2}, [tv.Factor("A", [0.5, 0.5])])
    deep = tv.DynamicNetwork(first, [tv.Factor(["A[t-2]", "A[t-1]", "A"], np.full((2, 2, 2), 0.5))])
    with pytest.raises(tv.FormatError, match="several earlier slices"):
        tv.write(deep, tmp_path / "m.xdsl")


def test_losses_are_told(tmp_path):
    states, priors = dict.fromkeys("ABC", 2), [tv.Factor(name, [0.5, 0.5]) for name in "AB"]
    parity = tv.automaton(["A", "B", "C"], 0, lambda total, _, label: total ^ int(label), output=str)
    for factor in parity, tv.noisy_max(["A", "B", "C"], [[[0.9, 0.1], [0.5, 0.5]]] * 2, off="first"):
        with pytest.warns(tv.FormatWarning, match="no node for the factor of 'C'"):
            back = again(model := tv.BayesianNetwork(states, [*priors, factor]), tmp_path / "m.xdsl")
        assert_close(oracle.joint(back), oracle.joint(model))
    with pytest.raises(tv.ModelError, match=r"as \.xdsl"):
        tv.write(decisions.oil(), tmp_path / "m.bif")


def test_genies_drawing_outlives_an_edit(data, tmp_path):
    source = data / "formats" / "xdsl" / "genie_farm_submodels_decision.xdsl"
    diagram = tv.read(source).add({"New": 2}, tv.Factor("New", [0.5, 0.5]))
    assert_same(diagram, again(diagram, path := tmp_path / "m.xdsl"))
    before, after = source.read_text("latin-1"), path.read_text()
    assert [after.count(tag) - before.count(tag) for tag in ("<submodel", "<position", "<comment")] == [0, 1, 0]
