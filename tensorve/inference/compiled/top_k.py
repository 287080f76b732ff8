"""The k most probable assignments of each row of a batch."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from contract import Backend, Semiring, backend_for
from tensorve.cases.codes import Array
from tensorve.inference.compiled.arguments import Inputs
from tensorve.inference.compiled.runner import MPE, Runner
from tensorve.inference.question import Given, Question
from tensorve.inference.ranking import Ranking


class Explanations(NamedTuple):
    """The most probable assignments of each row. Where there is none, so that `possible` is false, the codes are -1."""

    codes: Array
    """(..., len(model.variables)), with an axis of steps before the last for a sequence."""
    log_probability: Array
    """(...), of the assignment together with the evidence."""
    possible: Array


class _Search(Ranking):
    def __init__(self, runner: Runner, backend: Backend, name: Any, inputs: Inputs) -> None:
        sizes, by_step = runner.model.sizes, inputs.steps is not None
        super().__init__(backend, sizes, prod(inputs.batch), inputs.steps or 1)
        self.runner, self.name, self.fixed, self.batch = runner, name, inputs.mapped(backend.constant), inputs.batch
        self.shape = *self.batch, *[self.steps] * by_step, sum(sizes)
        self.mask = Given.side_by_side(runner.model.variables, by_step)
        self.max_marginals = Question(tuple((variable,) for variable in range(len(sizes))), Semiring.MAX)

    def call(self, kind: Question, allowed: Array) -> Any:
        mask = self.xp.where(allowed, 0.0, -np.inf).reshape(self.shape)
        return self.runner.call(kind, self.fixed.plus(self.mask, mask), self.name)

    def best(self, allowed: Array) -> tuple[Array, Array]:
        result = self.call(MPE, allowed)
        return result.output.reshape(self.rows, self.steps, result.output.shape[-1]), result.log_total

    def bounds(self, *allowed: Array) -> list[Array]:
        return [self.call(self.max_marginals, own).log_shares.reshape(own.shape) for own in allowed]


def top_k(runner: Runner, k: int, inputs: Inputs) -> Explanations:
    backend, name = backend_for(runner.backend, inputs.leaves())
    xp, search, count = backend.xp, _Search(runner, backend, name, inputs.mapped(backend.array)), max(1, k)
    parts, total = search.first()
    parts = search.with_room(parts, count - 1)
    parts = backend.loop(count - 1, search.split, parts) if count > 1 else parts  # type: ignore[assignment, arg-type]

    # The scores are looked up afresh, which makes them exact and differentiable.
    lowered, call = runner.ready(MPE, inputs.plus(search.mask, xp.zeros(search.shape, total.dtype)), name)
    states = parts.best.reshape(*search.batch, count, *search.shape[len(search.batch) : -1], parts.best.shape[-1])
    possible, scores = (parts.value > -np.inf).reshape(*search.batch, count), lowered.compiled.weigh(states, **call)
    scores = xp.where(possible, scores.log_total, xp.where(xp.isnan(total), np.nan, -np.inf)[..., None])
    order = xp.argsort(-backend.constant(scores), axis=-1, stable=True)[..., :k]
    picks = order.reshape(*order.shape, *[1] * (states.ndim - order.ndim))
    codes = xp.take_along_axis(states, picks, axis=order.ndim - 1)
    found = runner.codes_of(codes), *(xp.take_along_axis(own, order, axis=-1) for own in (scores, possible))
    return Explanations(*map(backend.deliver, found))
