import json
import pickle

import numpy as np
import pytest

import tensorve as tv
from tensorve.inference.decisions.stages import Stages
from tensorve.inference.question import Options
from tests import decisions, oracle
from tests.compare import assert_close


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_against_enumeration(first):
    for seed in range(first, first + 100):
        diagram, rng = decisions.random_diagram(seed), np.random.default_rng(seed)
        made = {name: rng.choice(diagram.states[name]) for name in diagram.decisions if rng.random() < 0.2}
        free = decisions.observable(diagram, made)
        evidence, likelihoods = (
            {k: v for k, v in own.items() if k in free} for own in oracle.random_evidence(diagram, seed)
        )
        evidence |= made
        expected, probability = decisions.best_utility(diagram, evidence, likelihoods)
        if not probability:
            with pytest.raises(tv.ImpossibleEvidenceError):
                tv.decide(diagram, evidence, likelihoods)
            continue
        choice = tv.decide(diagram, evidence, likelihoods)
        assert_close([choice.expected_utility, choice.log_evidence], [expected, np.log(probability)])
        followed = oracle.joint(choice.network, evidence, likelihoods)
        assert_close((followed * decisions.weights_and_utility(diagram)[1]).sum() / followed.sum(), expected)
        for name in list(choice.policies)[:1]:
            for option, utility in choice.options.items():
                assert_close(utility, decisions.best_utility(diagram, evidence | {name: option}, likelihoods)[0])


def test_the_public_diagrams(data):
    for name, expected in json.loads((data / "decisions" / "utilities.json").read_text()).items():
        assert tv.decide(tv.read(data / name)).expected_utility == pytest.approx(expected, abs=1e-9)
    # 0.6 * 81 + 0.4 * 61.5, for the job in the forest.
    assert tv.decide(tv.read(data / "decisions" / "figure_4.31.xdsl")).expected_utility == pytest.approx(73.2)
    with pytest.raises(tv.ModelError, match="'B', 'G', 'I', 'D' have no fixed order"):
        tv.decide(tv.read(data / "decisions" / "figure_3.08.xdsl"))


def test_a_policy_is_a_table():
    choice = pickle.loads(pickle.dumps(tv.decide(decisions.oil())))
    policy = choice.policies["Drill"]
    assert choice.options == pytest.approx({"yes": 22.5, "no": 20}) and choice.policies["Test"]() == "yes"
    assert policy({"Test": "yes", "Result": "diffuse", "Weather": "fine"}) == "no" == policy.to_dict()["yes", "diffuse"]
    assert policy.to_frame().iloc[0].tolist() == ["yes", "closed", "yes", pytest.approx(87.5), 0]
    assert "yes   closed   yes              87.5         0" in repr(choice)
    with pytest.raises(tv.EvidenceError, match="depends on 'Result'"):
        policy({"Test": "yes"})


def test_a_chain_takes_linear_work_and_forgets_what_does_not_matter():
    diagram = decisions.chain(50)
    choice, value = tv.decide(diagram), np.zeros(3)
    for _ in range(50):
        value = (diagram.utilities[0].values + diagram.tables["move"] @ value).max(axis=1)
    assert_close(choice.expected_utility, value.mean())
    assert [policy.variables for policy in choice.policies.values()] == [(f"S{t}",) for t in range(50)]
    a, b, c = (Stages(decisions.chain(n), [], (), Options()).cells for n in (50, 100, 150))
    assert b - a == c - b


def test_a_past_that_cannot_be_summed_up_is_refused():
    diagram = decisions.chain(60)
    sensors = [tv.Factor([f"S{t}", f"O{t}"], np.eye(3) * 0.7 + 0.1) for t in range(60)]
    known = {f"D{t}": [f"O{t}", *[f"D{t - 1}"] * bool(t)] for t in range(60)}
    states = {**diagram.states, **{f"O{t}": 3 for t in range(60)}}
    with pytest.raises(tv.TooLargeError, match="'D59' depends on"):
        tv.decide(tv.InfluenceDiagram(states, [*diagram.factors, *sensors], known, diagram.utilities))


def test_rare_evidence_rare_situations_and_huge_penalties():
    signs = {f"E{i}": 2 for i in range(300)}
    diagram = tv.InfluenceDiagram(
        {"C": 2, "D": 3, "Seen": 2, **signs},
        [tv.Factor("C", [0.3, 0.7]), tv.Factor(["C", "Seen"], np.eye(2))]
        + [tv.Factor(["C", name], [[0.999, 0.001], [1 - 1e-6, 1e-6]]) for name in signs],
        {"D": ["Seen"]},
        [tv.Factor(["C", "D"], [[1e-3, 0, -1e30], [0, 2e-3, -1e30]])],
    )
    choice = tv.decide(diagram, dict.fromkeys(signs, "1"))
    assert choice.policies["D"].to_dict() == {("0",): "0", ("1",): "1"}
    assert choice.expected_utility == pytest.approx(1e-3, rel=1e-12)
    query = tv.compile(diagram, backend="numpy")
    assert query(query.encode([dict.fromkeys(signs, "1")])).policies["D"].tolist() == [[0, 1]]


def test_the_value_of_information():
    diagram = decisions.oil()
    assert tv.value_of_information(diagram, "Oil", before="Drill") == pytest.approx(55 - 22.5)
    assert tv.value_of_information(diagram, "Oil", evidence={"Test": "no"}) == pytest.approx(55 - 20)
    assert tv.value_of_information(diagram, "Result", before="Drill") == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: tv.decide(d, {"Result": "open"}), "'Result' cannot be observed yet.*'Test'"),
        (lambda d: tv.decide(d, likelihoods={"Drill": [1, 2]}), "'Drill' is a decision"),
        (lambda d: tv.decide(d.network), "Expected an InfluenceDiagram"),
        (lambda d: tv.marginals(d), r"tv.decide\(diagram\).network"),
        (lambda d: tv.value_of_information(d, "Result", "Test"), "'Result' cannot be known before 'Test'"),
        (lambda d: tv.value_of_information(d, "Oil", "Dril"), "Did you mean 'Drill'"),
        (lambda d: d.add(decisions={"Test": "Result"}), "cycle"),
        (lambda d: d.add(utilities=[tv.Factor("Oil", [1, 2])]), "shape"),
        (lambda d: d.replace(tv.Factor(["Oil", "Test"], np.ones((3, 2)))), "name of a utility"),
        (lambda d: d.remove("Drill"), "'Yield' needs"),
        (lambda d: tv.do(d, {"Drill": "yes"}), "as evidence"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tv.Error, match=message):
        call(decisions.oil())


def test_editing_a_diagram():
    diagram = pickle.loads(pickle.dumps(decisions.oil()))
    dear = diagram.replace(diagram.table("Cost").updated({"Test": "yes"}, -20))
    assert tv.decide(dear).policies["Test"]() == "no" and diagram.table("Cost").to_dict() == {"yes": -10, "no": 0}
    assert tv.decide(diagram.replace(tv.Factor("Oil", [0, 0, 1]))).expected_utility == pytest.approx(200)
    assert tv.decide(tv.do(diagram, {"Oil": "wet"})).expected_utility == pytest.approx(50)
    blind = diagram.remove(["Test", "Result", "Cost"])
    assert blind.decisions == {"Drill": ()} and tv.decide(blind).expected_utility == pytest.approx(20)
    more = blind.add({"Sell": 2}, decisions={"Sell": "Drill"}, utilities=[tv.Factor("Sell", [0, 3])])
    assert tv.decide(more).expected_utility == pytest.approx(23)


def test_what_is_ambiguous_is_refused():
    diagram = decisions.oil()
    with pytest.raises(tv.EvidenceError, match="other evidence on 'Result'"):
        tv.decide(diagram, {"Test": "yes", "Result": "open"}).policies["Drill"]({"Result": "diffuse"})
    with pytest.raises(tv.ModelError, match="could replace 'Yield', 'Oil'"):
        diagram.replace(tv.Factor(["Drill", "Oil"], [[0.5, 0.5, 0], [0, 0, 1]]))
    with pytest.raises(tv.ModelError, match="'Result' is a chance variable"):
        diagram.add(decisions={"Result": ["Drill"]})
    with pytest.raises(tv.ModelError, match="Two factors"):
        diagram.replace(diagram.table("Cost"), diagram.table("Cost"))
    assert tv.decide(diagram.add(weights={"Cost": 0})).expected_utility == pytest.approx(32.5)
