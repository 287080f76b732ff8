import random

import networkx as nx
import pytest

from tensorve import graph


@pytest.fixture
def six():
    scopes = ["A1", "A2 A1", "A3 A1", "A4 A2", "A5 A2 A3", "A6 A3"]
    return graph.domain_graph(scope.split() for scope in scopes)


@pytest.fixture(scope="session")
def graphs():
    """Graphs of 1 to 10 nodes, sparse to dense, some disconnected, each with a random order. Half are triangulated."""
    cases = []
    for seed in range(160):
        rng = random.Random(seed)
        g = nx.gnp_random_graph(rng.randint(1, 10), rng.uniform(0.15, 0.6), seed=seed)
        if seed % 4 == 0:
            g = nx.complete_to_chordal_graph(g)[0]
        nx.set_node_attributes(g, {node: rng.randint(1, 4) for node in g}, "size")
        cases.append((g, rng.sample(list(g), len(g))))
    assert 40 < sum(nx.is_chordal(g) for g, _ in cases) < 130
    return cases


@pytest.fixture(scope="session")
def triangulated(graphs):
    return [g if nx.is_chordal(g) else graph.triangulate(g, order) for g, order in graphs]
