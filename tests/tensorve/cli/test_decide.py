import json

import pytest

import tensorve as tv
from tests import decisions


@pytest.fixture
def oil(tmp_path):
    tv.write(decisions.oil(), tmp_path / "oil.xdsl")
    return tmp_path / "oil.xdsl"


def test_decide(cli, oil):
    assert "Best expected utility: 22.5" in cli("decide", oil).out
    found = json.loads(cli("decide", oil, "-e", "Test=no", "--value-of", "Oil", "--json").out)
    assert found["value_of_information"] == {"Oil": pytest.approx(35)}
    assert found["policies"]["Drill"] == [
        {"given": {}, "best": "yes", "utilities": pytest.approx({"yes": 20, "no": 0})}
    ]


def test_other_commands_on_a_diagram(cli, oil, tmp_path):
    assert "Influence diagram" in cli("info", oil).out and "tensorve decide" in cli("query", oil).err
    assert cli("convert", oil, tmp_path / "oil.net").code == 0 and "22.5" in cli("decide", tmp_path / "oil.net").out
    assert cli("draw", oil, "--around", "Drill", "-o", tmp_path / "oil.svg").code == 0
    drawn = (tmp_path / "oil.svg").read_text()
    assert ">Yield<" in drawn and ">Oil<" not in drawn and "expected utility 22.5" in drawn


def test_explain(cli):
    found = json.loads(cli("explain", "asia", "-t", "lung=no", "-e", "smoke=yes", "--json").out)
    assert found["effects"][0]["change"] == pytest.approx(-0.045)
    assert "smoke=yes" in cli("explain", "asia", "-t", "lung", "-e", "smoke=yes").out


@pytest.mark.parametrize("text", ["smoke=0.2,0.8", "smoke=no:0.8, yes:0.2", "smoke=0,2;0,8"])
def test_a_likelihood(cli, text):
    found = json.loads(cli("query", "asia", "--likelihood", text, "--json").out)
    assert found["marginals"]["smoke"]["yes"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "command", ["mpe", "map -t lung", "info", "information -t lung", "sample", "solve", "paths -m min-fill"]
)
def test_every_command_takes_a_likelihood(cli, command):
    assert cli(*command.split(), "asia", "-l", "smoke=1,0").code == 0
    assert "Cannot read the likelihood" in cli(*command.split(), "asia", "-l", "smoke=yes").err


def test_from_edges_to_best_labels(cli, tmp_path):
    table, model = tmp_path / "cases.csv", tmp_path / "m.xdsl"
    table.write_text("Survey\n\nid;a;B\n1;x;0\n2;y;1\n3;y;1\n4;NA;1\n")
    assert cli("fit", "A->B, H->B", table, "--states", "H=1", "-o", model).code == 0
    assert dict(tv.read(model).states) == {"A": ("x", "y"), "B": ("0", "1"), "H": ("0",)}
    lines = cli("score", model, table, "-t", "A", "--best").out.replace('"', "").splitlines()
    assert [line.split(",")[3:5] for line in lines[::2]] == [["A_best", "A_correct"], ["y", "true"], ["y", ""]]
