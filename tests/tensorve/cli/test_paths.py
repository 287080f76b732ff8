import json

import pytest

import tensorve as tv

ASIA = tv.example("asia")


def test_the_table_shows_methods_orders_and_notes(cli):
    code, out, _ = cli("paths", "grid", "-m", "greedy", "-m", "optimal", "--order", "X1_1, X2_2", "--measure")
    header, greedy, optimal, order, _, note = out.splitlines()
    assert code == 0 and header.endswith("Difference") and greedy.startswith("greedy") and order.startswith("order")
    assert optimal.endswith("skipped") and note.startswith("optimal: Its search")


@pytest.mark.parametrize("path", ["(0,1)," * 6 + "(0,1)", str([(0, 1)] * 7), str([[0, 1]] * 7)])
def test_json_has_the_costs_of_the_question(cli, path):
    question = "-t", "lung", "-e", "dysp=yes"
    out = cli("paths", "asia", "-m", "auto", "--order", "either tub", "--path", path, *question, "--json").out
    for record, way in zip(json.loads(out), ["auto", ["either", "tub"], [(0, 1)] * 7], strict=True):
        assert record["operations"] == tv.plan(ASIA, "lung", {"dysp": "yes"}, optimize=way).operations


def test_the_best_plan_is_saved_and_can_be_used(cli, tmp_path):
    file = tmp_path / "best.json"
    code, out, err = cli("paths", "asia", "-m", "min-fill", "--order", "either", "--csv", "--save", file)
    assert code == 0 and out.startswith("method,status,") and len(out.splitlines()) == 3 and "min-fill" in err
    assert tv.Plan.load(file) == tv.plan(ASIA, optimize="min-fill")
    assert cli("query", "asia", "--optimize", file).out == cli("query", "asia").out
    assert str(file) in cli("paths", "asia", "-m", file).out
    assert "another model" in cli("paths", "sprinkler", "-m", file).err
    assert "Run" in cli("paths", "asia", "-m", "greedy", "--best-by", "time", "--save", file).out


def test_a_plot_is_written(cli, tmp_path):
    pytest.importorskip("matplotlib")
    assert cli("paths", "asia", "-m", "greedy", "--plot", tmp_path / "cost.svg").code == 0
    assert "<svg" in (tmp_path / "cost.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "gredy"], "Did you mean 'greedy'"),
        (["--order", "smoke,lugn"], "Did you mean 'lung'"),
        (["--order", ","], "--order is empty"),
        (["--path", "0 1"], "Cannot read the path"),
        (["--plot", "cost.doc"], ".png"),
        (["--save", "plan.txt"], ".json"),
        (["--save", "no/such/plan.json"], "no folder"),
        (["--json", "--csv"], "not both"),
    ],
)
def test_mistakes_are_explained(cli, arguments, message):
    code, out, err = cli("paths", "asia", *arguments)
    assert code and not out and message in err
