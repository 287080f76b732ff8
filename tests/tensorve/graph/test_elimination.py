import networkx as nx
import pytest

import tensorve as tv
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


def edge_set(edges):
    return set(map(frozenset, edges))


def test_eliminating_a3_first_adds_four_fill_ins(six):
    added = [("A1", "A5"), ("A1", "A6"), ("A2", "A6"), ("A5", "A6")]
    assert graph.fill_ins(six, ["A3"]) == graph.fill_ins(six, "A3") == edge_set(added)
    assert list(graph.elimination_steps(six, ["A3"])) == [("A3", ("A1", "A2", "A5", "A6"), tuple(added))]
    smaller = graph.eliminate_node(six, "A3")
    assert edge_set(smaller.edges) - edge_set(six.edges) == edge_set(added)
    assert "A3" in six and "A3" not in smaller


def test_fill_ins_are_what_eliminating_node_by_node_adds(graphs):
    for g, order in graphs:
        left, added = g, set()
        for count, step in enumerate(graph.elimination_steps(g, order), 1):
            assert set(step.neighbours) == set(left[step.node])
            left = graph.eliminate_node(left, step.node)
            assert edge_set(step.fill_ins) == edge_set(left.edges) - edge_set(g.edges) - added
            added |= edge_set(step.fill_ins)
            assert graph.fill_ins(g, order[:count]) == added
            assert graph.is_perfect(g, order[:count]) == (not added)


def test_triangulating_adds_the_marked_fill_ins_to_a_copy(graphs):
    for g, order in graphs:
        filled = graph.triangulate(g, order)
        assert nx.is_chordal(filled) and graph.is_perfect(filled, order)
        assert edge_set((a, b) for a, b, new in filled.edges(data="fill_in") if new) == graph.fill_ins(g, order)
        assert edge_set(filled.edges) - graph.fill_ins(g, order) == edge_set(g.edges)
        assert dict(filled.nodes(data=True)) == dict(g.nodes(data=True))
        partly = graph.triangulate(g, order[:2])
        assert nx.is_chordal(partly) and graph.is_perfect(partly, order[:2])
    assert graph.triangulate(nx.cycle_graph(7)).number_of_edges() == 11


@pytest.mark.parametrize("function", [graph.fill_ins, graph.triangulate, graph.join_tree, graph.elimination_steps])
def test_bad_orders(six, function):
    with pytest.raises(ModelError, match="'A1' twice"):
        function(six, ["A1", "A1"])
    with pytest.raises(ModelError, match="'B', which is not a node"):
        function(six, ["A1", "B"])


@pytest.mark.parametrize("size", [0, 2.5, "3"])
def test_bad_sizes(six, size):
    six.nodes["A2"]["size"] = size
    with pytest.raises(ModelError, match="'A2' has size"):
        graph.elimination_order(six)


def test_a_method_stands_for_its_order():
    g = tv.graph.domain_graph(tv.example("grid", rows=3, columns=3))
    order = tv.graph.elimination_order(g, "min-degree")
    assert tv.graph.fill_ins(g, "min-degree") == tv.graph.fill_ins(g, order)
    assert tv.graph.join_tree(g, "min-degree").cliques == tv.graph.join_tree(g, order).cliques
    with pytest.raises(tv.ModelError, match="Did you mean 'min-fill'"):
        tv.graph.triangulate(g, "minfill")
