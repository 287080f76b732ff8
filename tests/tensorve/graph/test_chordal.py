import itertools
import random

import networkx as nx
import pytest

import tensorve as tv
from tensorve import graph


@pytest.mark.parametrize("order", ["A5 A6 A3 A1 A2 A4", "A1 A5 A6 A3 A2 A4", "A6 A1 A3 A5 A2 A4"])
def test_three_perfect_orders_give_the_same_cliques(six, order):
    expected = {frozenset(clique.split()) for clique in ("A1 A2 A3", "A2 A3 A5", "A2 A4", "A3 A6")}
    assert graph.is_perfect(six, order.split()) and graph.fill_ins(six, order.split()) == set()
    assert set(graph.cliques(six, order.split())) == set(graph.cliques(six)) == expected


def test_a_perfect_order_ends_at_a_node_that_is_not_simplicial():
    g = graph.domain_graph([("A1", "A2", "A3"), ("A2", "A3", "A5"), ("A1", "A3", "A4"), ("A5", "A6")])
    assert graph.is_triangulated(g)
    assert graph.simplicial_nodes(g) == ["A4", "A6"]
    order = graph.perfect_order(g, last="A1")
    assert order[-1] == "A1" and sorted(order) == sorted(g) and not graph.fill_ins(g, order)


def test_triangulated_exactly_when_simplicial_nodes_can_be_removed_until_none_is_left(graphs):
    rng = random.Random(0)
    for g, _ in graphs:
        left = g
        while simplicial := graph.simplicial_nodes(left):
            left = graph.eliminate_node(left, rng.choice(simplicial))
        assert (len(left) == 0) == graph.is_triangulated(g) == nx.is_chordal(g)


def test_triangulated_exactly_when_the_cliques_form_a_join_tree(graphs):
    for g, _ in graphs:
        cliques = graph.cliques(g)
        assert sorted(map(sorted, cliques)) == sorted(map(sorted, nx.find_cliques(g)))
        # If any tree over the cliques is a join tree, one with the largest intersections is.
        overlaps = nx.complete_graph(len(cliques))
        nx.set_edge_attributes(overlaps, {(i, j): len(cliques[i] & cliques[j]) for i, j in overlaps.edges}, "weight")
        assert graph.is_join_tree(cliques, nx.maximum_spanning_tree(overlaps).edges) == nx.is_chordal(g)


def test_simplicial_nodes_are_those_in_one_clique(graphs):
    for g, _ in graphs:
        expected = [node for node in g if sum(node in clique for clique in nx.find_cliques(g)) == 1]
        assert graph.simplicial_nodes(g) == [node for node in g if graph.is_simplicial(g, node)] == expected


def test_there_are_two_simplicial_nodes_and_removing_one_keeps_the_graph_triangulated(triangulated):
    for g in triangulated:
        simplicial = graph.simplicial_nodes(g)
        assert len(simplicial) >= min(len(g), 2)
        for node in simplicial:
            smaller = graph.eliminate_node(g, node)
            assert graph.is_triangulated(smaller) and (not smaller or nx.is_chordal(smaller))


def test_a_simplicial_node_can_move_to_the_front_of_a_perfect_order(triangulated):
    for g in triangulated:
        order = graph.perfect_order(g)
        for node in graph.simplicial_nodes(g):
            assert not graph.fill_ins(g, [node, *(other for other in order if other != node)])


def test_any_node_or_clique_can_come_last(triangulated):
    for g in triangulated:
        for last in [[node] for node in g] + list(nx.find_cliques(g)):
            order = graph.perfect_order(g, last=last)
            assert order[-len(last) :] == last and sorted(order) == sorted(g) and not graph.fill_ins(g, order)


def test_all_perfect_orders_are_listed_and_give_the_same_cliques(triangulated):
    for g in [g for g in triangulated if 3 <= len(g) <= 5][:25]:
        perfect = [order for order in itertools.permutations(g) if not graph.fill_ins(g, order)]
        assert sorted(map(tuple, graph.join_tree(g).perfect_orders())) == sorted(perfect)
        assert {frozenset(graph.cliques(g, order)) for order in perfect} == {frozenset(nx.chordal_graph_cliques(g))}
        for last in itertools.permutations(g, 3):
            if any(order[-3:] == last for order in perfect):
                assert tuple(graph.perfect_order(g, last=last)) in perfect
            else:
                with pytest.raises(tv.ModelError, match="No perfect order ends with"):
                    graph.perfect_order(g, last=last)


def test_a_cycle_without_a_chord_is_named(graphs):
    for g, _ in graphs:
        cycle = graph.chordless_cycle(g)
        assert (cycle is None) == nx.is_chordal(g)
        if cycle:
            assert len(cycle) == g.subgraph(cycle).number_of_edges() >= 4
            assert nx.is_path(g, [*cycle, cycle[0]])
    with pytest.raises(tv.ModelError, match=r"not triangulated.*cycle '.' - '.' - '.' - '.' has no chord"):
        graph.perfect_order(nx.cycle_graph("ABCD"))


def test_empty_graphs_loops_and_parallel_edges():
    assert graph.is_triangulated(nx.Graph()) and graph.perfect_order(nx.Graph()) == graph.cliques(nx.Graph()) == []
    g = nx.MultiGraph([("A", "B"), ("A", "B"), ("B", "B"), ("B", "C")])
    assert graph.simplicial_nodes(g) == ["A", "C"]
    assert graph.cliques(g) == [{"A", "B"}, {"B", "C"}]
