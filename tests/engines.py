"""The engine behind a compiled query, for the tests of programs and machines."""

import numpy as np

import tensorve as tv
from contract import Semiring
from tensorve.inference.compiled.arguments import read_arguments
from tensorve.inference.question import Question

MARGINALS, SAMPLE, MPE = Question(None), Question(traced=True), Question(semiring=Semiring.MAX, traced=True)


def engine_of(model, kind=MARGINALS, scored=(), tables=(), **options):
    """With likelihoods by row for the variables `scored`, and the named `tables` as arguments."""
    likelihoods = {name: np.zeros((1, len(model.states[name]))) for name in scored}
    given, _ = read_arguments(model, likelihoods, {name: model.tables[name] for name in tables})
    return tv.compile(model, backend="numpy", **options).runner.lowered(kind, True, given).compiled.engine
