import numpy as np
import pytest

import tensorve as tv
from contract.machines.xla.checks import tables_to_check
from contract.program import Form
from contract.runtime.bounds import float32_suffices, stays_in_range
from tests import engines
from tests.compare import assert_close


def engine_of(model):
    return engines.engine_of(model, optimize="min-fill")


def star(children, small):
    tables = [tv.Factor(("C", f"X{i}"), [[0.5, 0.5], [small, 1 - small]]) for i in range(children)]
    states = dict.fromkeys(["C", *(table.variables[1] for table in tables)], 2)
    return tv.BayesianNetwork(states, [tv.Factor("C", [0.5, 0.5]), *tables])


@pytest.mark.parametrize(("children", "proved"), [(9, True), (11, False)])
def test_the_proof_ends_where_float64_does(children, proved, x64):
    model = star(children, 2.0**-100)
    assert stays_in_range(engine_of(model).program(Form()), np.dtype(np.float64)) == proved
    out = tv.compile(model, backend="xla")(np.array([[-1] + [0] * children]))
    assert_close(out.log("C")[0], [0, -99 * children * np.log(2)])


def test_small_entries_that_exclude_each_other_do_not_add_up():
    rare = [tv.Factor("A", np.where(np.arange(12) == i, 2.0**-100, 1)) for i in range(12)]
    assert stays_in_range(engine_of(tv.MarkovNetwork({"A": 12}, rare)).program(Form()), np.dtype(np.float64))


def test_sums_that_may_overflow_are_not_proved():
    model = tv.chain(400, np.ones((4, 4)), kind="markov")
    assert not stays_in_range(engine_of(model).program(Form()), np.dtype(np.float64))


def test_most_tables_need_no_check():
    program = engine_of(tv.example("chain", n=600)).program(Form())
    checked = tables_to_check(program.rows, np.full((program.shared.output_cells, 1), 0.05), 2.0**-510)
    assert 0 < len(checked) < len(program.rows.operations) / 2


def test_float32_is_for_mild_tables_whose_rounding_does_not_add_up():
    models = tv.example("asia"), star(3, 1e-30), tv.chain(400, [[0.9, 0.1], [0.3, 0.7]])
    assert [float32_suffices(engine_of(model), Form()) for model in models] == [True, False, False]
