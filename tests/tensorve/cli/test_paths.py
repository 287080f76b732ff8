import json

import pytest

import tensorve as tv

ASIA = tv.example("asia")


def test_the_table_shows_methods_orders_and_notes(cli):
    code, out, _ = cli("paths", "grid", "-m", "greedy", "-m", "optimal", "--order", "X1_1, X2_2", "--measure")
    header, greedy, optimal, order, _, note, *_ = out.splitlines()
    assert code == 0 and header.endswith("Run") and greedy.startswith("greedy") and order.startswith("order")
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


def test_an_equation_or_a_file_stands_in_for_the_model(cli, tmp_path):
    equation = "ab,bc,cd->ad", "--shapes", "10x200, 200x5, 5x300"
    found = json.loads(cli("paths", *equation, "-m", "auto", "--order", "c,b", "--measure", "--json").out)
    assert [(row["operations"], row["status"]) for row in found] == [(25_000, "ok"), (900_000, "ok")]
    (tmp_path / "chain.json").write_text(
        '{"inputs": [[0, 1], [1, 2], [2, 3]], "output": [0, 3], "sizes": [10, 200, 5, 300]}'
    )
    assert "25,000" in cli("paths", tmp_path / "chain.json", "-m", "greedy", "--save", tmp_path / "plan.json").out
    assert "25,000" in cli("paths", *equation, "-m", tmp_path / "plan.json").out
    assert "--shapes 2x3,3x4" in cli("paths", "ab,bc->ac").err
    assert "no evidence" in cli("paths", *equation, "-e", "a=1").err
    assert "takes no targets" in cli("paths", *equation, "-t", "a").err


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


def test_a_plan_does_not_replace_the_einsum_that_it_is_for(cli, tmp_path):
    file, text = tmp_path / "einsum.json", '{"inputs": [[0, 1], [1, 2]], "output": [0, 2], "sizes": [2, 3, 4]}'
    file.write_text(text)
    code, _, err = cli("paths", file, "-m", "greedy", "--save", file)
    assert code == 1 and "would replace the input" in err and file.read_text() == text
