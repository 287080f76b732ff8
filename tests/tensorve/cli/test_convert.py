import numpy as np

import tensorve as tv
from tests.oracle import joint


def test_a_model_passes_through_every_format(cli, tmp_path):
    source = "asia"
    for name in ("a.bif", "a.net.gz", "a.xmlbif"):
        outcome = cli("convert", source, source := tmp_path / name)
        assert (outcome.code, outcome.err) == (0, "") and "8 variables" in outcome.out
    assert tv.read(source).states == tv.example("asia").states
    assert np.array_equal(joint(tv.read(source)), joint(tv.example("asia")))


def test_lost_names_are_noted(cli, tmp_path):
    outcome = cli("convert", "asia", tmp_path / "a.uai")
    assert outcome.code == 0 and outcome.err.startswith("Note: A UAI file holds no names")


def test_a_refusal_writes_nothing(cli, tmp_path):
    (source := tmp_path / "a.uai").write_text("MARKOV 1 2 1 1 0 2 3 4")
    outcome = cli("convert", source, tmp_path / "a.bif")
    assert outcome.code == 1 and "only Bayesian networks" in outcome.err
    assert list(tmp_path.iterdir()) == [source]
