import itertools

import networkx as nx
import numpy as np

from tensorve.draw.layered import layered_layout
from tensorve.draw.stress import stress_layout


def random_case(seed):
    rng = np.random.default_rng(seed)
    g = nx.gnp_random_graph(int(rng.integers(1, 20)), rng.uniform(0.05, 0.3), seed=seed)
    return list(map(tuple, rng.uniform((20, 15), (120, 70), (len(g), 2)))), list(g.edges)


def assert_apart(boxes):
    for a, b in itertools.combinations(boxes, 2):
        assert a.right < b.left or b.right < a.left or a.bottom < b.top or b.bottom < a.top


def assert_clear(boxes, edges, curves):
    for edge, curve in zip(edges, curves, strict=True):
        points = np.linspace(curve[:-1], curve[1:], 6).reshape(-1, 2)
        for box in np.delete(boxes, edge, axis=0):
            assert not (np.abs(points - box[:2]) < box[2:] / 2).all(axis=1).any()


def test_arcs_run_downwards_and_meet_no_other_box():
    for seed in range(8):
        sizes, edges = random_case(seed)
        boxes, curves = layered_layout(sizes, edges)
        assert_apart(boxes)
        assert_clear(boxes, edges, curves)
        for (a, b), curve in zip(edges, curves, strict=True):
            assert curve[0, 1] == boxes[a].bottom < boxes[b].top == curve[-1, 1]
            assert boxes[a].left < curve[0, 0] < boxes[a].right and boxes[b].left < curve[-1, 0] < boxes[b].right


def test_a_forest_has_no_crossings():
    for seed in range(10):
        sizes, _ = random_case(seed)
        rng = np.random.default_rng(seed)
        edges = [(int(rng.integers(child)), child) for child in range(1, len(sizes)) if rng.random() < 0.85]
        boxes, _ = layered_layout(sizes, edges, forest=True)
        assert_apart(boxes)
        for (a, b), (c, d) in itertools.combinations(edges, 2):
            assert boxes[a].y != boxes[c].y or (boxes[a].x - boxes[c].x) * (boxes[b].x - boxes[d].x) >= 0


def test_undirected_boxes_never_overlap():
    for sizes, edges in [*map(random_case, range(6)), ([(80, 20)] * 41, list(nx.star_graph(40).edges))]:
        assert_apart(stress_layout(sizes, edges)[0])


def test_a_grid_is_square_to_the_page_and_its_diagonal_bends():
    edges = list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4)).edges)
    boxes, curves = stress_layout([(30, 20)] * 12, edges, [(0, 10)])
    centres = np.array(boxes)[:, :2].reshape(3, 4, 2)
    assert np.ptp(centres[..., 0], axis=0).max() < 0.1 and np.ptp(centres[..., 1], axis=1).max() < 0.1
    assert_clear(boxes, [*edges, (0, 10)], curves)
