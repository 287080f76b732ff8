import json
import subprocess
import sys

import pytest

import tensorve as tv

ODD_LABELS = """
variable "a=b" { type discrete [ 2 ] { <7.5, >=7.5 }; }
variable "[red]c" { type discrete [ 2 ] { no, yes }; }
probability ( "a=b" ) { table 0.25, 0.75; }
probability ( "[red]c" | "a=b" ) { (<7.5) 0.5, 0.5; (>=7.5) 0.1, 0.9; }
"""


def test_a_table_with_bars(cli):
    code, out, _ = cli("query", "asia", "--evidence", "smoke=yes", "--target", "lung", "--target", "bronc")
    assert code == 0
    assert out.splitlines()[1].split() == ["lung", "yes", "0.100000", "██▍"]
    assert "bronc" in out and "tub" not in out and "P(evidence) = 0.5" in out


def test_json_holds_the_full_answer(cli):
    result = json.loads(cli("query", "asia", "-e", "xray=yes", "-e", "tub=yes", "-e", "tub=no", "--json").out)
    post = tv.marginals(tv.example("asia"), evidence={"xray": "yes"})
    assert result["evidence"] == {"xray": "yes", "tub": ["yes", "no"]}
    assert result["log_evidence"] == pytest.approx(post.log_evidence, abs=1e-14)
    assert list(result["marginals"]) == list(post)
    assert list(result["marginals"]["lung"].values()) == pytest.approx(post["lung"], abs=1e-14)


def test_punctuation_in_names_and_labels(cli, tmp_path):
    (tmp_path / "odd.bif").write_text("network odd { }" + ODD_LABELS)
    out = cli("query", tmp_path / "odd.bif", "-e", "a=b=>=7.5", "-t", "[red]c").out
    assert out.splitlines()[1].split()[:3] == ["[red]c", "no", "0.100000"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["asai"], "Did you mean 'asia'"),
        (["nowhere.bif"], "nowhere.bif"),
        (["asia", "-e", "smok=yes"], "Did you mean 'smoke'"),
        (["asia", "-e", "smoke=yse"], "Did you mean 'yes'"),
        (["asia", "-e", "smoke"], "NAME=STATE, as in smoke=yes"),
        (["asia", "-t", "lungs"], "Did you mean 'lung'"),
        (["asia", "-e", "either=no", "-e", "tub=yes"], "impossible"),
        (["asia", "--memory-limit", "lots"], "500MB"),
        (["asia", "--optimize", "none.json"], "none.json"),
        (["asia", "--targte", "tub"], "--target"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    code, out, err = cli("query", *arguments)
    assert code and not out and message in err


def test_a_small_question_loads_no_heavy_library():
    script = """
import atexit, sys
heavy = {"jax", "numba", "networkx", "pandas", "matplotlib", "pyarrow"}
atexit.register(lambda: print(*heavy & set(sys.modules), end="."))
from tensorve.cli import main
main(["query", "asia", "-t", "tub"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "0.010400" in done.stdout and done.stdout.splitlines()[-1] == "."


def test_evidence_that_is_certain_shows_no_minus_sign(cli):
    assert "log P(evidence) = 0.000000," in cli("query", "chain", "-e", "X0=0", "-e", "X0=1").out


def test_likelihoods_may_take_the_evidence_beyond_the_range_of_floats(cli):
    code, out, _ = cli("query", "asia", "-l", "smoke=1e200,1e200", "-l", "xray=1e200,1e200")
    assert code == 0 and out.endswith("log P(evidence) = 921.034037\n")
