import io
import sys
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import tensorve as tv
from tensorve import draw, graph
from tests.compare import assert_close

DRAWINGS = [draw.network, draw.domain_graph, draw.elimination, draw.join_tree, draw.contraction_tree]
ASIA = tv.example("asia")


def patches(figure, *roles):
    return [patch for patch in figure.axes[0].patches if patch.get_label() in roles]


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def assert_legible(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    for artists in figure.axes[0].texts, patches(figure, "node", "clique", "separator", "factor", "step"):
        extents = np.array([artist.get_window_extent(renderer).extents for artist in artists])
        overlaps = (extents[:, None, :2] + 0.5 < extents[:, 2:]).all(axis=2)
        assert (overlaps & overlaps.T).sum() == len(artists)
        assert extents.min() >= 0 and (extents[:, 2:] <= figure.bbox.max).all()


@pytest.mark.parametrize("drawing", DRAWINGS)
def test_nothing_overlaps_on_a_grid(drawing):
    assert_legible(drawing(tv.example("grid", rows=2, columns=3)))


@pytest.mark.parametrize("drawing", DRAWINGS)
def test_nothing_overlaps_on_alarm(data, drawing):
    assert_legible(drawing(tv.read(data / "networks" / "alarm.bif.gz")))


def test_bars_have_the_lengths_of_the_posteriors():
    evidence = {"smoke": "yes", "dysp": "yes"}
    figure = draw.network(ASIA, evidence)
    lengths = np.array([bar.get_width() for bar in patches(figure, "bar")])
    expected = tv.marginals(ASIA, evidence=evidence).flat()
    assert_close(np.sort(lengths / lengths.max()), np.sort(expected[expected > 0]))
    assert len(patches(figure, "edge")) == 8 and "P(evidence) = 0.2764" in texts(figure)
    assert sorted(texts(draw.network(ASIA, bars=False, max_operations=1))) == sorted(ASIA.variables)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_many_states_are_pooled_and_a_rare_one_is_not_zero():
    model = tv.MarkovNetwork({"A": 20, "B": 2}, [tv.Factor("A", np.arange(20)), tv.Factor("B", [1, 1e-9])])
    assert {"19", "13 others", "41.1%", "1e-9", ">99%"} <= set(texts(draw.network(model)))


def test_fill_ins_are_drawn():
    g = graph.domain_graph(ASIA)
    count = len(graph.fill_ins(g, ["either", "lung"]))
    for figure in (
        draw.domain_graph(ASIA, ["either", "lung"]),
        draw.elimination(g, ["either", "lung"], columns=1),
        draw.elimination(g, ["either", "lung"], whole=False),
    ):
        assert len(patches(figure, "fill-in")) == count
    assert len(patches(figure, "panel")) == 2 and len(patches(figure, "node")) == 12
    assert len(patches(draw.domain_graph(graph.triangulate(g)), "fill-in")) == 1


def test_a_forest_of_cliques_shows_its_separators():
    figure = draw.join_tree([("A", "B", "C"), ("B", "C", "D"), ("E",)])
    assert {"A, B, C", "B, C, D", "B, C", "E"} <= set(texts(figure))
    assert (len(patches(figure, "clique")), len(patches(figure, "separator"))) == (3, 1)


def test_costlier_steps_are_darker():
    plan = tv.plan(ASIA)
    lightness = [sum(step.get_facecolor()) for step in patches(draw.contraction_tree(plan), "step")]
    ranked = [light for _, light in sorted(zip(plan.tree.step_operations, lightness, strict=True))]
    assert ranked == sorted(ranked, reverse=True) and ranked[0] > ranked[-1]


@pytest.mark.parametrize("drawing", DRAWINGS)
def test_names_stay_text(drawing, tmp_path):
    names = ["$\\frac{$", "<a>&\x01\n"]
    model = tv.MarkovNetwork(dict.fromkeys(names, ("$1$", "x" * 500)), [tv.Factor(names, np.ones((2, 2)))])
    figure = drawing(model)
    draw.save(figure, tmp_path / "picture.svg")
    text = "".join(ElementTree.parse(tmp_path / "picture.svg").getroot().itertext())
    assert "$\\frac{$" in text and "<a>&\\x01\\n" in text
    assert figure.get_figwidth() < 10


@pytest.mark.parametrize("drawing", DRAWINGS)
@pytest.mark.parametrize("states", [{}, {"A": 1}])
def test_the_smallest_models(drawing, states):
    buffer = io.BytesIO()
    drawing(tv.BayesianNetwork(states, [tv.Factor(name, [1]) for name in states])).savefig(buffer, format="png")
    assert buffer.getvalue().startswith(b"\x89PNG")


@pytest.mark.parametrize("drawing", DRAWINGS)
def test_large_drawings_are_refused(drawing):
    with pytest.raises(tv.TooLargeError, match=r"would not be legible; the limit is \d+\. \S"):
        drawing(tv.example("chain", n=400))


def test_a_file_is_the_same_each_time(tmp_path):
    for name in "a.svg", "b.SVG":
        draw.save(draw.domain_graph(nx.petersen_graph()), tmp_path / name)
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.SVG").read_bytes()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "tensorve.draw.figure", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for drawing in DRAWINGS:
        with pytest.raises(tv.Error, match=r"tensorve\[plot\]"):
            drawing(ASIA)
