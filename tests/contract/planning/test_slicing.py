from dataclasses import replace

import pytest

from contract.errors import TooLargeError
from contract.planning import find_tree, slice_tree


@pytest.mark.parametrize("keep_all", [True, False])
@pytest.mark.parametrize(("share", "overhead"), [(8, 3), (20, 5)])
def test_a_grid_fits_at_a_modest_cost_with_no_needless_slice(grid, keep_all, share, overhead):
    tree = find_tree(*grid(18, 18), "min-fill")
    limit = tree.peak_cells(keep_all) // share
    sliced = slice_tree(tree, limit, keep_all=keep_all, reorder=False)
    assert sliced.merges == tree.merges
    assert sliced.peak_cells(keep_all) <= limit
    assert sliced.operations <= overhead * tree.operations
    for label in sliced.sliced:
        assert replace(sliced, sliced=set(sliced.sliced) - {label}).peak_cells(keep_all) > limit


@pytest.mark.slow
def test_reordering_is_cheaper_and_repeatable(grid):
    tree = find_tree(*grid(18, 18), "min-fill")
    limit = tree.peak_cells(True) // 20
    sliced = slice_tree(tree, limit, keep_all=True)
    assert sliced.peak_cells(True) <= limit
    assert sliced.operations < slice_tree(tree, limit, keep_all=True, reorder=False).operations / 2
    assert sliced == slice_tree(tree, limit, keep_all=True)


@pytest.mark.parametrize("keep_all", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_the_least_possible_memory_is_reached_and_less_is_refused(random_problem, seed, keep_all):
    tree = find_tree(*random_problem(seed), "min-fill")
    least = replace(tree, sliced=tree.order).peak_cells(keep_all)
    assert slice_tree(tree, least, keep_all=keep_all).peak_cells(keep_all) == least
    assert slice_tree(tree, tree.peak_cells(keep_all), keep_all=keep_all) is tree
    with pytest.raises(TooLargeError, match=f"needs {least} cells"):
        slice_tree(tree, least - 1, keep_all=keep_all)


def test_endless_slicing_is_refused():
    tree = find_tree([(i, i + 1) for i in range(300)], (), [4] * 301)
    with pytest.raises(TooLargeError, match="slices"):
        slice_tree(tree, 400, keep_all=True)
