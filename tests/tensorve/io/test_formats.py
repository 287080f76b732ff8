import gzip
import json
import subprocess
import sys
import warnings

import numpy as np
import pytest

import tensorve as tv
from tensorve.io import FormatWarning, bif, source
from tests.compare import assert_close
from tests.oracle import joint, random_model

NAMED = ["bif", "net", "xmlbif"]
PUNCTUATED = ["Asy/Patch", "<5", ">=7.5", "(1,999, 20]", "a b", "a;b", "a|b", "}", "50%", "// c", "/* c", "*/", "#1"]
PUNCTUATED += ["&amp;", "]]>", "<!--", "it's", "01", "None", "table", "node", "data", "a=b", "très", "雨", "n0_", "a/"]
AWKWARD = {
    'a"b': {"xmlbif"},
    "a\\": {"bif", "xmlbif"},
    "a\nb": {"xmlbif"},
    "a\r\tb": {"xmlbif"},
    " a": {"bif", "net"},
    "": {"bif"},
    "a\0": set(),
    "\ud800": set(),
}

pytestmark = pytest.mark.filterwarnings("ignore::tensorve.io.FormatWarning")


def using(text):
    """A model with `text` as the name of a parent and as a label of both its variables."""
    factors = [tv.Factor((text,), [0.1, 0.9]), tv.Factor((text, "child"), [[0.3, 0.7], [1, 0]])]
    return tv.BayesianNetwork({text: [text, "other"], "child": ["other", text]}, factors)


def assert_same(found, model, by_position=False):
    assert by_position or list(found.states.items()) == list(model.states.items())
    for ours, theirs in zip(model.cpt_positions, found.cpt_positions, strict=True):
        assert found.scopes[theirs] == model.scopes[ours]
        assert found.factors[theirs].values.tobytes() == model.factors[ours].values.tobytes()


@pytest.fixture
def again(tmp_path):
    def again(model, extension):
        tv.write(model, tmp_path / f"model.{extension}")
        return tv.read(tmp_path / f"model.{extension}")

    return again


@pytest.mark.parametrize("extension", [*NAMED, "uai", "BIF.GZ", "xbif.gz", "bifxml", "xml"])
def test_bayesian_networks_come_back_bit_for_bit(again, extension):
    extremes = tv.BayesianNetwork({"a": 3}, [tv.Factor("a", [5e-324, 1e-17, 1])])
    for model in (extremes, *(random_model(seed, "bayesian") for seed in range(15))):
        assert_same(again(model, extension), model, by_position=extension == "uai")


def test_markov_networks_come_back_from_uai(again):
    for seed in range(20):
        model = random_model(seed, "markov")
        found = again(model, "uai")
        assert isinstance(found, tv.MarkovNetwork) and np.array_equal(joint(found), joint(model))


@pytest.mark.parametrize("extension", NAMED)
def test_punctuation_survives(again, extension):
    for text in PUNCTUATED:
        assert_same(again(using(text), extension), using(text))


@pytest.mark.parametrize("extension", NAMED)
def test_other_text_survives_or_is_refused_by_name(again, extension):
    for text, holders in AWKWARD.items():
        if extension in holders:
            assert_same(again(using(text), extension), using(text))
        else:
            with pytest.raises(tv.FormatError, match="cannot hold the name") as refusal:
                again(using(text), extension)
            assert repr(text) in str(refusal.value)


def test_names_that_are_no_net_identifiers_stay_distinct(again):
    names = ["a b", "a-b", "n0_a_b", "n0_a_b_", "1"]
    model = tv.BayesianNetwork(dict.fromkeys(names, 2), [tv.Factor(name, [0.5, 0.5]) for name in names])
    assert_same(again(model, "net"), model)


@pytest.mark.parametrize("extension", NAMED)
def test_a_refusal_leaves_the_earlier_file(save, extension):
    path = save(f"model.{extension}", "earlier")
    with pytest.raises(tv.FormatError, match=r"Markov network\. Write it as \.uai"):
        tv.write(random_model(0, "markov"), path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


def test_bad_arguments(tmp_path):
    with pytest.raises(tv.FormatError, match="no format that can be written"):
        tv.write(tv.example("asia"), tmp_path / "a.cnf")
    with pytest.raises(tv.FormatError, match="Cannot write"):
        tv.write(tv.example("asia"), tmp_path / "absent" / "a.bif")
    with pytest.raises(tv.FormatError, match="no variables"):
        tv.write(tv.MarkovNetwork({}, []), tmp_path / "a.uai")
    with pytest.raises(tv.ModelError, match="a model and then a path"):
        tv.write("a.bif", tv.example("asia"))


@pytest.mark.parametrize(
    ("module", "limit"), [(source, "MAX_BYTES"), (source, "MAX_ENTRIES"), (source, "MAX_STATES"), (bif, "MAX_ROWS")]
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(tv.FormatError, match=r"Cannot write .* 10 "):
        tv.write(tv.example("asia"), tmp_path / "a.bif.gz")
    assert not list(tmp_path.iterdir())


def test_losses_are_announced(again):
    tied = tv.BayesianNetwork({"a": 2, "b": 2}, [tv.Factor(name, [0.2, 0.8], "coin") for name in "ab"])
    with pytest.warns(FormatWarning, match="shares 'coin'"):
        assert_same(again(tied, "bif"), tied)
    with pytest.warns(FormatWarning, match="no names or labels"):
        numbered = again(tv.example("asia"), "uai")
    with warnings.catch_warnings(action="error"):
        assert_same(again(numbered, "uai"), numbered)


@pytest.mark.parametrize("extension", [*NAMED, "uai"])
def test_lost_names_of_factors_and_lost_parameters_are_announced(again, extension):
    prior, states = tv.Factor("0", [0.2, 0.8]), {"0": 2, "1": 2}
    with pytest.warns(FormatWarning, match="'link' will be known by the child"):
        again(tv.BayesianNetwork(states, [prior, tv.Factor(("0", "1"), np.eye(2), "link")]), extension)
    noisy = tv.BayesianNetwork(states, [prior, tv.noisy_max(("0", "1"), [[[1, 0], [0.25, 0.75]]])])
    with pytest.warns(FormatWarning, match="full table of each decomposed factor, for '1'"):
        plain = again(noisy, extension)
    assert plain.tables["1"].tolist() == [[1, 0], [0.25, 0.75]]
    with warnings.catch_warnings(action="error"):
        again(plain, extension)


def test_only_chosen_names_of_markov_factors_are_a_loss(again):
    with pytest.warns(FormatWarning, match="'bias' will be known by position"):
        plain = again(tv.MarkovNetwork({"0": 2}, [tv.Factor("0", [1, 2], "bias")]), "uai")
    with warnings.catch_warnings(action="error"):
        again(plain, "uai")


def test_compressed_files_are_reproducible(tmp_path):
    for name in ("a.net", "a.net.gz", "b.net.gz"):
        tv.write(tv.example("asia"), tmp_path / name)
    packed = (tmp_path / "a.net.gz").read_bytes()
    assert packed == (tmp_path / "b.net.gz").read_bytes()
    assert gzip.decompress(packed) == (tmp_path / "a.net").read_bytes()


@pytest.mark.parametrize("extension", [*NAMED, "uai"])
def test_mutations_of_what_we_write_are_read_or_refused(tmp_path, fuzz, extension):
    tv.write(using("(1,999, 20]"), path := tmp_path / f"written.{extension}")
    assert min(fuzz(path.name, path.read_text())) > 3


def test_no_format_is_loaded_before_it_is_used():
    code = "import sys, tensorve.io.adapters; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    formats = {f"tensorve.io.{name}" for name in ("bif", "uai", "net", "xdsl", "xmlbif")}
    assert not {"defusedxml", "pgmpy", "pyagrum", *formats} & set(loaded)


def test_files_of_other_programs_have_the_published_priors(data):
    priors = json.loads((data / "formats" / "priors.json").read_text())
    assert priors
    for file, expected in priors.items():
        posterior = tv.marginals(tv.read(data / "formats" / file))
        assert set(posterior) == set(expected)
        for name in expected:
            assert_close(posterior[name], expected[name], 1e-4, note=f"{file}: {name}")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("net/amidst_continuous.net", "'E' is a continuous node"),
        ("xdsl/smile_equation.xdsl", "'tra' is a continuous node"),
        ("xmlbif/unbbayes_asia.xml", "UnBBayes's own XML dialect"),
    ],
)
def test_files_of_other_programs_that_are_refused(data, file, message):
    with pytest.raises(tv.FormatError, match=rf"line \d+: .*{message}"):
        tv.read(data / "formats" / file)


@pytest.mark.parametrize(
    ("file", "twin"),
    [
        ("xmlbif/javabayes_dog.xml", "xmlbif/javabayes03_dog.xml"),
        ("xmlbif/javabayes02_asia.xml", "bif/javabayes_asia.bif"),
        ("xdsl/noisymax_CancerOR2.xdsl", "xdsl/noisymax_CancerOR2_CPT.xdsl"),
    ],
)
def test_one_model_in_two_dialects(data, file, twin):
    np.testing.assert_allclose(*(joint(tv.read(data / "formats" / name)) for name in (file, twin)), rtol=1e-12)


def test_the_rounded_row_of_another_program_is_normalised(data):
    table = tv.read(data / "formats" / "xmlbif" / "bnj_burglary.xml").tables["Alarm"]
    assert table[1, 1] == pytest.approx([0.001 / 0.991, 0.99 / 0.991], abs=1e-10)


@pytest.mark.slow
def test_published_networks_survive_every_format(data, again):
    paths = sorted((data / "networks").glob("*.bif.gz"))
    assert paths
    for model in map(tv.read, paths):
        for extension in (*NAMED, "uai"):
            assert_same(again(model, extension), model, by_position=extension == "uai")
