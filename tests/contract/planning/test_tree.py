import math
import pickle
import random
from dataclasses import replace

import pytest

from contract.errors import PathError
from contract.planning import Tree

CHAIN = ((0, 1), (1, 2), (2, 3)), (0, 3), (2, 3, 4, 5)


def depth(tree):
    depths = [0] * len(tree.inputs)
    for a, b in tree.merges:
        depths.append(max(depths[a], depths[b]) + 1)
    return depths[-1]


def test_the_costs_of_a_matrix_chain():
    tree = Tree(*CHAIN, ((0, 1), (3, 2)))
    assert tree.scopes[3:] == ((0, 2), (0, 3))
    assert tree.step_operations == (24, 40)
    assert (tree.operations, tree.cells, tree.largest, tree.width, tree.order) == (64, 18, 10, 2, (1, 2))
    assert (tree.peak_cells(True), tree.peak_cells(False)) == (18 + 4 * 20, 18 + 2 * 20)
    assert tree.path == ((0, 1), (0, 1))
    assert pickle.loads(pickle.dumps(tree)) == tree
    sliced = replace(tree, sliced=(2,))
    assert (sliced.slices, sliced.step_operations, sliced.operations) == (4, (6, 10), 64)


@pytest.mark.parametrize("seed", range(30))
def test_the_path_costs_what_the_tree_says(random_problem, seed):
    inputs, output, sizes = random_problem(seed)
    tree = Tree.from_order(inputs, output, sizes, random.Random(seed).sample(range(9), 5))
    live, operations, results = [set(scope) for scope in inputs], 0, []
    for step in tree.path:
        labels = set().union(*(live.pop(position) for position in reversed(step)))
        operations += math.prod(sizes[label] for label in labels)
        live.append(labels & set(output).union(*live))
        if len(step) == 2:
            results.append({label for label in live[-1] if sizes[label] > 1})
    assert live == [set(output)]
    assert operations == tree.operations
    assert results == [set(scope) for scope in tree.scopes[len(inputs) :]]
    assert sorted(tree.order) == sorted(set().union(*inputs) - set(output))
    assert Tree.from_path(inputs, output, sizes, tree.path).step_operations == tree.step_operations


def test_steps_of_one_and_of_many_operands():
    inputs = (0, 1), (0,), (0,), (1,), (0,)
    tree = Tree.from_path(inputs, (), (10, 10), ["einsum_path", (2,), (0, 1, 2, 3, 4)])
    assert tree.operations == 10 + 10 + 100 + 10


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ([(0, 1)], "leaves 2 of 3 operands over"),
        ([], "leaves 3 of 3"),
        ([(0, 1), (0, 2)], "Step 1 .* 2 operands are left"),
        ([(0, -1), (0, 1)], "out of range"),
        ([(1, 1), (0, 1)], "twice"),
        ([(), (0, 1, 2)], "Expected a tuple"),
        ([0, 1], "Expected a tuple"),
    ],
)
def test_a_bad_path_names_its_fault(path, message):
    with pytest.raises(PathError, match=message):
        Tree.from_path(*CHAIN, path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"merges": ((0, 1), (0, 2))}, "merged twice"),
        ({"merges": ((0, 4), (1, 2))}, "does not exist yet"),
        ({"merges": ((0, 1, 2),)}, "not a pair"),
        ({"sliced": (0,)}, "Cannot slice"),
        ({"sizes": (2, 3)}, "not valid"),
    ],
)
def test_a_bad_tree_is_refused(change, message):
    with pytest.raises(PathError, match=message):
        replace(Tree(*CHAIN, ((0, 1), (3, 2))), **change)


def test_trees_of_no_operand_and_of_one():
    assert Tree.from_order((), (), (), ()).path == ()
    one = Tree.from_order(((0, 1),), (1,), (2, 3), ())
    assert (one.path, one.order, one.operations) == (((0,),), (0,), 0)


@pytest.mark.parametrize("scope", [lambda i: (0,), lambda i: (0, i + 1), lambda i: (i,)])
def test_equal_scopes_and_disconnected_parts_make_a_low_tree(scope):
    tree = Tree.from_order([scope(i) for i in range(4096)], (), [3] * 4097, ())
    assert depth(tree) == 12
    assert sum(len(step) == 2 for step in tree.path) == 4095
