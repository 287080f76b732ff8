import random

import pytest

from contract.errors import PathError
from contract.planning import Tree, attach, drop, find_tree


@pytest.mark.parametrize("seed", range(20))
def test_vectors_widen_nothing_and_drop_undoes_attach(random_problem, seed):
    tree = find_tree(*random_problem(seed), "min-fill")
    vectors = [(label,) for label in random.Random(seed).choices(range(9), k=12)]
    grown = attach(tree, vectors)
    assert grown.inputs == (*tree.inputs, *vectors)
    assert max(grown.node_cells) <= max(*tree.node_cells, *tree.sizes)
    assert drop(grown, range(9, 21)) == tree


def test_the_host_is_the_smallest_and_an_intermediate_wins_a_tie():
    tree = Tree(((0,), (0, 1), (1,)), (), (2, 2), ((0, 1), (3, 2)))
    assert attach(tree, [(1,)]).merges == ((0, 1), (4, 3), (5, 2))
    assert attach(tree, [(0,)]).merges[0] == (0, 3)
    assert attach(tree, [(0,)], kept={0}).merges[0] == (1, 3)


def test_equal_scopes_are_multiplied_first_in_order():
    tree = Tree(((0, 1),), (), (2, 2), ())
    assert attach(tree, [(0,), (0,), (0,)]).merges == ((1, 2), (4, 3), (0, 5))


def test_a_joint_scope_closes_the_output():
    tree = find_tree([(i, i + 1) for i in range(9)], (0, 9), [2] * 10)
    closed = attach(tree, [(9, 0)], output=())
    assert closed.scopes[-1] == ()
    assert closed.operations == tree.operations + 4


def test_attaching_to_a_tree_with_no_operands():
    tree = attach(Tree((), (), (3,) * 100, ()), [(label,) for label in range(100)] * 2)
    assert (len(tree.inputs), tree.largest) == (200, 1)


def test_dropping_operands():
    tree = Tree(((0,), (0, 1), (1,)), (), (2, 2), ((0, 1), (3, 2)), sliced=(0,))
    assert drop(tree, [0, 1]) == Tree(((1,),), (), (2, 2), ())
    assert drop(tree, range(3)).inputs == ()
    with pytest.raises(PathError, match="operand 3"):
        drop(tree, [3])
