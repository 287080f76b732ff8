import numpy as np
import pytest

import tensorve as tv
from contract.program import Form, Port
from tests.engines import engine_of


def banded(states, steps=12):
    return tv.chain(steps, (np.eye(states) + np.eye(states, k=1)) / 2, kind="markov")


def test_the_work_follows_the_terms_that_zeros_leave():
    sparse, dense = (
        engine_of(model).program(Form()).rows.work
        for model in (banded(80), tv.chain(12, np.random.default_rng(0).random((80, 80)), kind="markov"))
    )
    assert sparse < dense / 10


def test_a_table_that_is_replaced_keeps_all_its_terms():
    work = [engine_of(banded(80), tables=names).program(Form()).rows.work for names in ([], ["transition"])]
    assert work[1] > 10 * work[0]


def test_what_no_row_changes_is_computed_once():
    program = engine_of(tv.example("grid", rows=5, columns=5), targets=[], observed=[]).program(Form())
    assert program.rows.work < 10 < program.shared.work


def test_a_tied_table_is_stored_once():
    assert len(engine_of(tv.chain(200, np.ones((30, 30)), kind="markov")).program(Form()).constants) < 900 + 200 * 31


@pytest.mark.parametrize("given", [((Port.WEIGHT,),), ((Port.TARGETS,),), ((Port.TARGETS,), (Port.ROWS,))])
def test_a_derivative_costs_a_few_times_the_value(given):
    engine = engine_of(model := tv.example("grid", rows=5, columns=5), scored=model.variables)
    assert engine.program(Form(given, (Port.ROWS,))).rows.work <= 3 ** len(given) * engine.program(Form()).rows.work
