"""Circuits, their tangents and their places in a buffer, against the obvious way to run one."""

import numpy as np
import pytest

from contract.algebra.arithmetic import Arithmetic
from contract.machines.base import Outcome
from contract.machines.numba.machine import NumbaMachine
from contract.machines.numpy import NumpyMachine
from contract.program.circuit import NONE, Circuit, Dense
from contract.program.stage import Stage
from contract.program.sums import with_short_sums
from contract.runtime.host import simd_lanes
from tests.compare import assert_close


def random_step(rng, most=6):
    """With axes in any order, among them some that only one operand has, and a maximum now and then."""
    sizes = rng.integers(1, most, size=5).tolist()
    x, y = ([int(v) for v in rng.permutation(5)[: rng.integers(5)]] for _ in "xy")
    out = [int(v) for v in rng.permutation(list({*x, *y})) if rng.random() < 0.6]
    return sizes, x, y, out, bool(rng.random() < 0.3)


def by_terms(pattern, x, y):
    terms = pattern.terms
    cells = np.split(x[terms.x] * y[terms.y], np.cumsum(terms.counts)[:-1])
    return np.array([cell.max(initial=0) if pattern.maximum else cell.sum() for cell in cells])


@pytest.mark.parametrize("seed", range(40))
def test_a_pattern_is_its_einsum(seed):
    rng = np.random.default_rng(seed)
    sizes, x, y, out, maximum = random_step(rng)
    a, b = (rng.random([sizes[v] for v in scope]) for scope in (x, y))
    rest = sorted({*x, *y} - set(out))
    products = np.einsum(a, x, b, y, out + rest).reshape(np.prod([sizes[v] for v in out], dtype=int), -1)
    step, expected = Dense.of(sizes, x, y, out, maximum), (np.max if maximum else np.sum)(products, axis=1)
    assert_close(by_terms(step, a.ravel(), b.ravel()), expected)
    assert_close(by_terms(step.swapped, b.ravel(), a.ravel()), expected)
    first, second = step.terms.split(2)
    assert_close(by_terms(second, np.ones(1), by_terms(first, a.ravel(), b.ravel())), expected)


def random_circuit(seed, *, maxima, most=6):
    """Each step has inputs of its own, is divided by its total, and scales the next."""
    rng, circuit = np.random.default_rng(seed), Circuit()
    inputs, outputs, carried = [], [], circuit.row_one
    for _ in range(6):
        sizes, x, y, out, maximum = random_step(rng, most)
        step = Dense.of(sizes, x, y, out, maximum and maxima)
        inputs += [circuit.table(step.cells(axes), shared=False) for axes in (step.x, step.y)]
        table = circuit.dot(step if rng.random() < 0.7 else step.terms, circuit.scale(carried, inputs[-2]), inputs[-1])
        carried = circuit.dot(circuit.total_pattern(table), circuit.row_one, table)
        outputs.append(circuit.scale(circuit.row_one, table, circuit.divide(table, carried)))
        carried = circuit.divide(carried, circuit.scale(carried, carried, circuit.row_one))
    return circuit, inputs, outputs


def run_plainly(circuit, values, outputs):
    values = {circuit.one: np.ones(1), circuit.row_one: np.ones(1), circuit.minus_one: -np.ones(1), NONE: 0} | values
    for out, pattern, x, y, base in circuit.operations:
        values[out] = by_terms(pattern, values[x], values[y]) + values[base] if pattern else values[x] / values[y]
    return np.concatenate([values[table] for table in outputs])


@pytest.mark.parametrize("seed", range(5))
def test_tangents_are_those_of_a_complex_step(seed):
    (circuit, inputs, outputs), rng = random_circuit(seed, maxima=False), np.random.default_rng(seed)
    values, directions = ({table: rng.random(circuit.sizes[table]) for table in inputs} for _ in range(2))
    expected = run_plainly(circuit, {t: values[t] + 1e-30j * directions[t] for t in inputs}, outputs).imag * 1e30
    seeds = {table: circuit.table(circuit.sizes[table], shared=False, signed=True) for table in inputs}
    tangents = circuit.simplify(circuit.differentiate(lambda: dict(seeds), outputs))
    assert_close(run_plainly(circuit, values | {seeds[t]: directions[t] for t in inputs}, tangents), expected)


@pytest.mark.parametrize("kind", ["numpy", "numba", "exact"])
@pytest.mark.parametrize("seed", range(8))
def test_a_machine_runs_a_stage_as_it_is_written(seed, kind):
    circuit, inputs, outputs = random_circuit(seed, maxima=True, most=5 if kind == "exact" else 11)
    sized = [(table, circuit.sizes[table]) for table in outputs]
    stage = Stage(circuit, circuit.operations, inputs, sized, circuit.row_one, handed=[circuit.one])
    stage = with_short_sums(stage, terms=8, cells=1000) if seed % 2 else stage
    rows = np.random.default_rng(seed).random((19, stage.input_cells))
    ends = np.cumsum([circuit.sizes[table] for table in inputs])[:-1]
    expected = [run_plainly(circuit, dict(zip(inputs, np.split(row, ends), strict=True)), outputs) for row in rows]
    machine = NumbaMachine(simd_lanes()) if kind == "numba" else NumpyMachine()
    for key in ["exact+max"] if kind == "exact" else ["linear+max", "wide+max"]:
        arithmetic = Arithmetic.of(key)
        handed = Outcome(arithmetic.from_real(np.ones((1, 1))), None)
        found = machine.run(arithmetic, stage, np.zeros((19, 0), np.int32), arithmetic.from_real(rows), handed)
        assert_close(arithmetic.to_real(found.outputs), expected)


def test_a_buffer_is_reused_once_a_table_has_been_read():
    circuit = Circuit()
    first = table = circuit.table(1000, shared=False)
    for _ in range(50):
        table = circuit.multiply(table, first)
    stage = Stage(circuit, circuit.operations, [first], [(table, 1000)], circuit.row_one)
    assert max(stage.in_order.cells, stage.by_level.cells) < 3300
