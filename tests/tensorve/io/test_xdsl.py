import itertools

import numpy as np
import pytest

import tensorve as tv

GARDEN = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="garden"><nodes>
<cpt id="sun"><state id="dim"/><state id="bright"/><probabilities>0.25 0.75</probabilities></cpt>
<cpt id="soil"><state id="dry"/><state id="damp"/><state id="wet"/><parents>sun</parents>
<probabilities>0.1 0.3 0.6 0.5 0.25 0.25</probabilities></cpt>
<cpt id="crop"><state id="poor"/><state id="good"/><parents>sun soil</parents><property id="a">b</property>
<probabilities>0.9 0.1 0.5 0.5 0.5 0.5 0.8 0.2 0.3 0.7 0.4 0.6</probabilities></cpt>
</nodes><extensions><genie app="GeNIe"><submodel id="bed"><node id="sun"/></submodel></genie></extensions></smile>
"""
GATES = GARDEN.replace(
    "</nodes>",
    """<deterministic id="water"><state id="no"/><state id="yes"/><parents>sun soil</parents>
<resultingstates>yes no no yes yes no</resultingstates></deterministic>
<noisymax id="rot"><state id="bad"/><state id="mild"/><state id="none"/><parents>soil sun</parents>
<strengths>2 0 1 0 1</strengths>
<parameters>.5 .3 .2  .1 .2 .7  0 0 1  .05 .15 .8  0 0 1  .01 .04 .95</parameters></noisymax></nodes>""",
)


def test_tables_have_the_child_fastest_and_then_the_last_parent(save, assert_garden):
    assert_garden(tv.read(save("garden.xdsl", GARDEN)))


def test_the_parents_in_a_file_of_agrum_are_turned_round(save, assert_garden):
    assert_garden(tv.read(save("a.xdsl", GARDEN.replace("GeNIe", "aGrUM 3.3.1").replace("sun soil", "soil sun"))))


def test_deterministic_nodes(save):
    table = tv.read(save("gates.xdsl", GATES)).tables["water"]
    assert table[..., 1].tolist() == [[1, 0, 0], [1, 1, 0]]


def test_noisy_max_follows_the_strengths(save):
    rot = tv.read(save("gates.xdsl", GATES)).factors[-1]
    soil, sun, leak = [[0.1, 0.2, 0.7], [0, 0, 1], [0.5, 0.3, 0.2]], [[0.05, 0.15, 0.8], [0, 0, 1]], [0.01, 0.04, 0.95]
    expected = np.zeros((3, 2, 3))
    for i, j, a, b, c in itertools.product(range(3), range(2), range(3), range(3), range(3)):
        expected[i, j, min(a, b, c)] += soil[i][a] * sun[j][b] * leak[c]
    assert rot.variables == ("soil", "sun", "rot")
    np.testing.assert_allclose(rot.values, expected, rtol=1e-13)


def test_a_noisy_or_of_100_parents_is_answered_but_not_written(save, tmp_path):
    names, states = [f"p{i}" for i in range(100)], '<state id="on"/><state id="off"/>'
    causes = "".join(f'<cpt id="{name}">{states}<probabilities>.5 .5</probabilities></cpt>' for name in names)
    text = f"""<smile><nodes>{causes}<noisymax id="y">{states}<parents>{" ".join(names)}</parents>
        <strengths>{"0 1 " * 100}</strengths><parameters>{".1 .9 0 1 " * 100} 0 1</parameters>
        </noisymax></nodes></smile>"""
    model = tv.read(save("wide.xdsl", text))
    assert tv.marginals(model, "y")["y"][1] == pytest.approx(0.95**100, rel=1e-10)
    with pytest.raises(tv.FormatError, match="'y' has 101 variables"):
        tv.write(model, tmp_path / "wide.bif")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("deterministic", "equation", 8, "'water' is a continuous node"),
        ("noisymax", "noisyadder", 10, "'rot' is a node of type 'noisyadder'"),
        ('<cpt id="soil"', '<cpt id="soil" dynamic="plate"', 6, "'crop' is a terminal node"),
        ("</nodes>", '</nodes><dynamic><cpt id="soil" order="1"/></dynamic>', 12, "'soil' .* no node in the plate"),
        ("GeNIe", "aGrUM 9", 6, "'crop' is ambiguous"),
        ('id="damp"', "", 4, "no attribute id"),
        ("<parents>sun<", "<parents>moon<", 4, "no variable 'moon'"),
        ("0.8 0.2", "0.8 0.1", 7, "given sun=bright, soil=dry sum to 0.9"),
        ("yes no no", "yes no", 9, "needs 6 resulting states.*has 5"),
        ("yes no no", "yes no no no", 9, "needs 6 resulting states.*has more"),
        ("yes no no", "yes no not", 9, "no state 'not'"),
        ("2 0 1 0 1", "2 0 0 0 1", 11, "each of 0 to 2 once for 'soil'"),
        ("2 0 1 0 1", "2 0 1 0", 11, "too short"),
        (".01 .04 .95", "", 12, "too short"),
        (".5 .3 .2", ".5 .3 .1", 12, "effect of 'soil' on 'rot'"),
        (GATES, "<BIF/>", 1, "name the file .xmlbif"),
        (GATES, "<smile><nodes/></smile>", 1, "no nodes"),
    ],
)
def test_errors_give_the_line_and_the_cause(save, old, new, line, message):
    with pytest.raises(tv.FormatError, match=rf"gates.xdsl, line {line}: .*{message}"):
        tv.read(save("gates.xdsl", GATES.replace(old, new)))


def test_mutations_are_read_or_refused(fuzz):
    assert min(fuzz("gates.xdsl", GATES)) > 5


def test_names_with_spaces(save):
    assert tv.read(save("garden.xdsl", GARDEN.replace("soil", "top soil"))).parents["crop"] == ("sun", "top soil")


SEASONS = (
    GARDEN.replace('id="soil"', 'id="soil" dynamic="plate"')
    .replace('id="crop"', 'id="crop" dynamic="plate"')
    .replace(
        "</nodes>",
        """</nodes><dynamic numslices="3"><cpt id="soil" order="2"><parents>crop</parents>
<probabilities>1 0 0  0 1 0  0 0 1  .5 .5 0</probabilities></cpt></dynamic>""",
    )
)


def test_a_dynamic_network_has_its_ordinary_parents_first(save, cli):
    model = tv.read(path := save("seasons.xdsl", SEASONS))
    assert (model.shared, model.lag) == (("sun",), 2)
    unrolled = model.unroll(4)
    assert unrolled.parents["soil[1]"] == ("sun",) and unrolled.parents["soil[3]"] == ("sun", "crop[1]")
    assert model.tables["soil[t]"][1, 0].tolist() == [0, 0, 1]
    assert "--steps" in cli("query", path).err and "not dynamic" in cli("query", "asia", "--steps", 2).err
    assert "soil[2]" in cli("query", path, "--steps", 3).out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</dynamic>", '<cpt id="soil" order="1"/></dynamic>', "several earlier slices"),
        ('order="2"', 'order="0"', "an order from 1"),
        ("<parents>crop</parents>", "<parents>sun</parents>", "not in the plate"),
        (".5 .5 0", ".5 .9 0", "line 9.*sum"),
        (".5 .5 0", "", "too short"),
    ],
)
def test_a_faulty_dynamic_network(save, old, new, message):
    with pytest.raises(tv.FormatError, match=message):
        tv.read(save("seasons.xdsl", SEASONS.replace(old, new)))


def test_the_dynamic_network_that_smile_saved(data):
    model = tv.read(data / "formats" / "xdsl" / "smile_dynamic.xdsl")
    rain = tv.compile(model, "Rain", backend="numpy")(None, {"Location": [-np.inf, 0]}, lengths=2)["Rain"]
    assert np.allclose(rain[:, 0], [0.01, 0.01 * 0.001 + 0.99 * 0.01])
