import networkx as nx
import pytest

from tensorve import graph
from tensorve.errors import ModelError


def test_last_is_a_name_or_a_list():
    g = nx.path_graph(["A1", "A2", "A3", "A4"])
    assert graph.elimination_order(g, last="A1") == ["A4", "A3", "A2", "A1"]
    assert graph.elimination_order(g, last=["A3", "A2"])[2:] == ["A3", "A2"]
    assert graph.elimination_order(nx.grid_2d_graph(2, 2), last=(0, 0))[-1] == (0, 0)


def test_sizes_steer_the_weighted_heuristics_and_lone_nodes_are_kept():
    g = nx.cycle_graph("ABCD")
    g.nodes["B"]["size"] = g.nodes["D"]["size"] = 10
    g.add_node("lone")
    assert graph.elimination_order(g, "weighted-min-fill")[:2] == ["lone", "B"]


def test_bad_input():
    with pytest.raises(ModelError, match="Did you mean 'rain'"):
        graph.elimination_order(nx.path_graph(["rain", "wet"]), last="rian")
    with pytest.raises(ModelError, match="undirected"):
        graph.elimination_order(nx.DiGraph([("A", "B")]))
