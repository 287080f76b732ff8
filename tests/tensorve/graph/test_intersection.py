import itertools
import random

import networkx as nx
import pytest

import tensorve as tv
from tensorve import graph


def test_the_pair_that_breaks_the_property_is_named():
    cliques = {"left": "AB", "middle": "BC", "right": "CDA"}
    with pytest.raises(graph.RunningIntersectionError, match=r"'left' and 'right' both hold 'A', but clique 'middle'"):
        graph.check_running_intersection(cliques, [("left", "middle"), ("middle", "right")])
    with pytest.raises(graph.RunningIntersectionError, match="no path joins them") as raised:
        graph.check_running_intersection(["AB", "BC"], [])
    assert (raised.value.pair, raised.value.node, raised.value.gap) == ((0, 1), "B", None)


def test_the_check_agrees_with_the_definition():
    failures = 0
    for seed in range(200):
        rng = random.Random(seed)
        cliques = [set(rng.sample("ABCDEFGH", rng.randint(1, 3))) for _ in range(rng.randint(2, 6))]
        names = rng.sample(range(len(cliques)), len(cliques))
        tree = nx.Graph((names[i], names[rng.randrange(i)]) for i in range(1, len(cliques)))
        holds = all(
            cliques[i] & cliques[j] <= cliques[k]
            for i, j in itertools.combinations(tree, 2)
            for k in nx.shortest_path(tree, i, j)
        )
        assert graph.is_join_tree(cliques, tree.edges) == holds
        if not holds:
            failures += 1
            with pytest.raises(graph.RunningIntersectionError) as raised:
                graph.check_running_intersection(cliques, tree.edges)
            error = raised.value
            assert error.node in (cliques[error.pair[0]] & cliques[error.pair[1]]) - cliques[error.gap]
            assert error.gap in nx.shortest_path(tree, *error.pair)
    assert 50 < failures < 150


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 1), (1, 2), (2, 0)], "closes a cycle"),
        ([(0, 1), (1, 0)], "closes a cycle"),
        ([(1, 1)], "closes a cycle"),
        ([(0, 3)], "names 3, which is no clique"),
        ([(0, 1, 2)], "not a pair"),
    ],
)
def test_edges_must_form_a_forest(edges, message):
    with pytest.raises(tv.ModelError, match=message):
        graph.is_join_tree(["AB", "BC", "BD"], edges)
