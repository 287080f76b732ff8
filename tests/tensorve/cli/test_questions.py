import json

import numpy as np
import pyarrow.parquet
import pytest

import tensorve as tv

# The potential ((0, 3), (2, 2)) over 0 and 1, and a third variable that copies 1.
SMALL = "MARKOV 3  2 2 2  2  2 0 1  2 1 2  4 0 3 2 2  4 1 0 0 1"


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.uai").write_text(SMALL)
    return tmp_path / "small.uai"


def numbers(outcome, task):
    head, body = outcome.out.splitlines()
    assert outcome.code == 0 and head == task
    return list(map(float, body.split()))


def test_solve(cli, small, tmp_path):
    (tmp_path / "e").write_text("1 2 1")
    (tmp_path / "q").write_text("1 0")
    given = "solve", small, "--evidence-file", tmp_path / "e", "--task"
    assert numbers(cli(*given, "PR"), "PR") == pytest.approx([np.log10(5)], abs=1e-10)
    assert numbers(cli(*given, "mar"), "MAR") == pytest.approx([3, 2, 0.6, 0.4, 2, 0, 1, 2, 0, 1], abs=1e-10)
    assert numbers(cli("solve", small, "--task", "MPE"), "MPE") == [3, 0, 1, 1]
    assert numbers(cli("solve", small, "--task", "MMAP", "--query-file", tmp_path / "q"), "MMAP") == [1, 0, 1]
    assert "--query-file" in cli("solve", small, "--task", "MMAP").err


def test_solve_keeps_an_earlier_result_after_an_error(cli, small, tmp_path):
    (tmp_path / "e").write_text("2 1 0 2 1")
    given = "solve", small, "-o", tmp_path / "out", "--evidence-file", tmp_path / "e", "--task"
    assert cli(*given, "PR").code == 0
    assert "impossible" in cli(*given, "MAR").err
    assert (tmp_path / "out").read_text() == "PR\n-inf\n"


def test_best_assignments(cli, small):
    (best,) = json.loads(cli("mpe", small, "--json").out)["explanations"]
    assert best == {
        "assignment": {"0": "0", "1": "1", "2": "1"},
        "log_probability": pytest.approx(np.log(3), abs=1e-10),
    }
    assert cli("mpe", small, "-k", 9, "-e", "2=1").out.splitlines()[3].split() == ["2", "1", ".", "observed"]
    assert json.loads(cli("map", small, "-t", "0", "--json").out)["assignment"] == {"0": "1"}
    assert "1.386294" in cli("map", small, "-t", "0").out
    bounds = json.loads(cli("mpe", small, "--max-marginals", "-e", "2=0", "--json").out)["log_max_marginals"]
    assert bounds["0"] == {"0": None, "1": pytest.approx(np.log(2), abs=1e-10)}
    assert "-inf" in cli("mpe", small, "--max-marginals", "-e", "2=0").out


def test_an_intervention(cli):
    result = json.loads(cli("query", "sprinkler", "--do", "Sprinkler=on", "-e", "Rain=on", "--json").out)
    assert result["marginals"]["Wet"]["on"] == pytest.approx(0.99, abs=1e-10)
    assert "one state" in cli("query", "sprinkler", "--do", "Rain=on", "--do", "Rain=off").err


def test_samples(cli, tmp_path):
    expected = tv.sample(tv.example("asia"), 50, {"xray": "yes"}, seed=3, labels=True)
    given = "sample", "asia", "-n", 50, "-e", "xray=yes", "--seed", 3
    assert [line.replace('"', "").split(",") for line in cli(*given).out.splitlines()[1:]] == expected.tolist()
    cli(*given, "-o", tmp_path / "cases.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "cases.parquet")["tub"].to_pylist() == expected[:, 1].tolist()


def test_information_and_sensitivity(cli):
    asia = tv.example("asia")
    found = json.loads(cli("information", "asia", "-t", "lung", "-c", "dysp", "-c", "xray", "--json").out)
    assert list(found["mutual_information"]) == ["xray", "dysp"]
    assert found["mutual_information"]["xray"] == pytest.approx(tv.mutual_information(asia, "lung", "xray"), abs=1e-10)
    assert f"{tv.entropy(asia, 'lung'):.6f} nats" in cli("information", "asia", "-t", "lung").out
    given = "sensitivity", "asia", "-t", "lung=yes", "-e", "smoke=yes", "-k", 1
    assert {entry["table"] for entry in json.loads(cli(*given, "--json").out)["entries"]} == {"lung"}
    assert "+1.000000  0.100000  lung   smoke=yes, lung=yes" in cli(*given).out


def test_a_result_never_replaces_the_model_or_a_folder(cli, tmp_path):
    path, text = tmp_path / "one.uai", "MARKOV 1 2 1 1 0 2 1 3"
    path.write_text(text)
    code, _, err = cli("solve", path, "-o", path)
    assert code == 1 and "would replace the input" in err and path.read_text() == text
    assert "it is a folder" in cli("solve", path, "-o", tmp_path).err
    assert cli("convert", path, path).code == 0
