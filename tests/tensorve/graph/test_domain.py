import pytest

import tensorve as tv
from tensorve import graph
from tensorve.errors import ModelError


def test_a_bayesian_network_gives_its_moral_graph():
    model = tv.example("asia")
    g = graph.domain_graph(model)
    assert tuple(g) == model.variables
    assert g.has_edge("lung", "tub")
    assert g.number_of_edges() == 10


def test_nodes_carry_their_sizes_even_without_a_factor():
    model = tv.MarkovNetwork({"A": 3, "B": 4}, [tv.Factor(("A",), [1, 2, 3])])
    assert dict(graph.domain_graph(model).nodes(data="size")) == {"A": 3, "B": 4}


def test_any_iterable_of_scopes():
    g = graph.domain_graph(iter([{"C", "B", "A"}, ["D"], ("C", "C"), ()]))
    assert list(g.nodes(data="size")) == [("A", 2), ("B", 2), ("C", 2), ("D", 2)]
    assert list(g.edges) == [("A", "B"), ("A", "C"), ("B", "C")]


@pytest.mark.parametrize("source", ["asia", ["rain", "wet"], 3, [1, 2]])
def test_names_are_not_mistaken_for_scopes(source):
    with pytest.raises(ModelError, match="scope"):
        graph.domain_graph(source)


def test_neighbours_and_families(six):
    six.add_edge("A3", "A3")
    assert graph.neighbours(six, "A3") == {"A1", "A2", "A5", "A6"}
    assert graph.family(six, "A4") == {"A2", "A4"}
    with pytest.raises(ModelError, match="'A9', which is not a node"):
        graph.family(six, "A9")
    with pytest.raises(ModelError, match="domain_graph"):
        graph.neighbours(tv.example("asia"), "tub")
