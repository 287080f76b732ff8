import math
import random

import networkx as nx

from contract.planning.cliques import _EliminationTree, higher_neighbours


def test_fill_ins_are_handed_on():
    cycle = [{1, 3}, {0, 2}, {1, 3}, {0, 2}]
    assert higher_neighbours(cycle, [0, 1, 2, 3]) == {0: {1, 3}, 1: {2, 3}, 2: {3}, 3: set()}
    assert higher_neighbours(cycle, [2, 1]) == {2: {1, 3}, 1: {0, 3}}


def test_moves_keep_the_tree_and_its_total_exact():
    for seed in range(30):
        rng, g = random.Random(seed), nx.gnp_random_graph(14, 0.25, seed=seed)
        adjacency, sizes = [set(g[node]) for node in g], [rng.randint(1, 5) for _ in g]
        tree = _EliminationTree(adjacency, sizes, list(g))
        tree.anneal(list(g), 200, 1e4, rng, math.inf)
        rebuilt = _EliminationTree(adjacency, sizes, tree.order(set(g)))
        assert (tree.higher, tree.parent, tree.total) == (rebuilt.higher, rebuilt.parent, rebuilt.total)
        g.add_edges_from((a, b) for a, around in tree.higher.items() for b in around)
        assert tree.total == sum(math.prod(sizes[node] for node in clique) for clique in nx.find_cliques(g))
