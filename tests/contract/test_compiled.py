"""The door to the engine, used as any client would use it, on every machine."""

import itertools

import jax
import numpy as np
import pytest

import contract
from contract import Compiled, Limits, Operands, Semiring
from contract.algebra.arithmetic import Arithmetic
from contract.planning import Phase, Tree, attach, find_tree
from tests.compare import assert_close

SIZES, SCOPES = (2, 3, 4, 3, 2), [(0, 1), (1, 2), (2, 3, 4), (4, 0), (3,)]


def joint(tables, scopes=SCOPES):
    return np.einsum(*itertools.chain(*zip(tables, scopes, strict=True)), range(len(SIZES)))


def random_tables(seed, scopes=SCOPES):
    rng = np.random.default_rng(seed)
    return [rng.random([SIZES[label] for label in scope]) + 0.01 for scope in scopes]


class Bottleneck(Arithmetic):
    name, zero, one, plus = "bottleneck", (np.inf,), (-np.inf,), "minimum"

    def multiply(self, a, b):
        return (self.xp.maximum(a[0], b[0]),)

    def constant(self, values):
        return (np.where(values == 1, -np.inf, np.inf).astype(self.dtype),)


class Widest(Semiring):
    name, arithmetics, zero = "bottleneck", (Bottleneck,), np.inf


@pytest.mark.slow
def test_a_new_semiring_runs_on_every_machine(setting, monkeypatch, tmp_path):
    monkeypatch.setattr("contract.algebra.semirings.SEMIRINGS", [Widest()])
    a, b, c = (np.random.default_rng(0).normal(size=shape) for shape in ((5, 3, 4), (4, 40), (40, 2)))
    operands, tree = Operands(), Tree([(0, 1), (1, 2), (2, 3), (0, 3)], (), (3, 4, 40, 2), [(0, 1), (4, 2), (5, 3)])
    sources = [*operands.argument((3, 4), by_row=True), *operands.argument((4, 40)), *operands.argument((40, 2))]
    compiled = Compiled(tree, [*sources, operands.target(6)], operands, semiring=Semiring.named("bottleneck"))
    found = setting.call(
        lambda *given: compiled.run(arguments=given, batch=(5,), backend=setting.backend).output, a, b, c
    )
    expected = np.maximum(np.maximum(a[..., None], b)[..., None], c).min(axis=(2, 3))
    assert_close(found, expected.reshape(5, 6), setting.tolerance)


def in_phases(phases, method, **options):
    operands, tree = Operands(), find_tree(SCOPES, (), SIZES, method, phases=phases)
    sources = [operands.argument(tuple(SIZES[label] for label in scope), by_row=True)[0] for scope in SCOPES]
    return Compiled(tree, sources, operands, **options)


@pytest.mark.parametrize("method", ["auto", [(0, 2), (0, 1), (0, 1), (0, 1)]], ids=["planned", "any path"])
def test_the_best_of_a_sum(method, setting):
    if setting.compiles and method != "auto":
        pytest.skip("the machines see no difference")
    compiled, rows = in_phases([Phase(frozenset({1, 3}))], method, traced=True), [random_tables(s) for s in range(6)]
    # This row loses range.
    rows[0][0][:, 0] *= 1e-200
    rows[0][1][1:] *= 1e-200

    def best(*logs):
        result = compiled.assign(arguments=logs, batch=(6,), backend=setting.backend)
        return result.log_total, result.output[:, 0]

    totals, states = setting.call(best, *(np.log(tables) for tables in zip(*rows, strict=True)))
    for row, tables in enumerate(rows):
        table = joint(tables).sum(axis=(0, 2, 4))
        assert_close(totals[row], np.log(table.max()), setting.tolerance)
        assert_close(np.log(table[states[row, 1], states[row, 3]]), np.log(table.max()), setting.tolerance)


def test_sums_and_maxima_may_alternate(machine):
    phases = [Phase(frozenset({4})), Phase(frozenset({0, 2}), maximum=False), Phase(frozenset({1}))]
    tables = random_tables(0)
    result = in_phases(phases, "min-fill", traced=True).assign(arguments=[np.log(table) for table in tables])
    expected = joint(tables).sum(axis=3).max(axis=3).sum(axis=(0, 2))
    assert_close(result.log_total, np.log(expected.max()))
    assert result.output[0, 1] == expected.argmax()


@pytest.mark.parametrize("sliced", [(), (1,), (3, 1), (2, 1, 3), (1, 3, 0, 4)])
def test_phases_are_sliced_from_the_last(sliced):
    tables, operands = random_tables(1), Operands()
    tree = find_tree(SCOPES, (), SIZES, phases=[Phase(frozenset({1, 3}))])
    tree = Tree(tree.inputs, (), SIZES, tree.merges, sliced, tree.phases)
    result = Compiled(tree, list(map(operands.constant, tables)), operands, traced=True).assign()
    expected = joint(tables).sum(axis=(0, 2, 4))
    assert_close(result.log_total, np.log(expected.max()))
    assert tuple(result.output[0, [1, 3]]) == np.unravel_index(expected.argmax(), expected.shape)
    with pytest.raises(contract.PathError, match="Cannot slice"):
        Tree(tree.inputs, (), SIZES, tree.merges, (1, 2), tree.phases)


@pytest.mark.parametrize("sliced", [(), (2, 0)])
def test_derivatives_on_numpy_are_those_of_jax(sliced, machine, x64):
    operands, tables = Operands(), [np.log(table) for table in random_tables(2)]
    sources = [
        operands.argument(table.shape, by_row=i == 3, normalised=i in (1, 3))[0] for i, table in enumerate(tables)
    ]
    tree = attach(find_tree(SCOPES, (), SIZES), [(3,)])
    compiled = Compiled(Tree(tree.inputs, (), SIZES, tree.merges, sliced), [*sources, operands.code(3)], operands)
    tables[3], tables[4][1] = tables[3] * np.arange(1, 5)[:, None, None], -np.inf
    codes, weights = np.array([[0], [-1], [1], [2]]), np.array([0.5, 2, 7, -1])

    def weighted(tables):
        result = compiled.run(codes=codes, arguments=tables, batch=(4,), backend="jax")
        return jax.numpy.where(result.nonzero, result.log_total, 0) @ weights

    result, gradients = compiled.derivative(codes=codes, arguments=tables, weights=weights)
    assert result.nonzero.tolist() == [True, True, False, True]
    for found, expected in zip(gradients, jax.jit(jax.grad(weighted))(tables), strict=True):
        assert_close(found, expected)


def test_too_much_work_is_refused_before_any_is_done():
    with pytest.raises(contract.TooLargeError, match="max_operations=10"):
        in_phases([], "greedy", limits=Limits(max_operations=10))
