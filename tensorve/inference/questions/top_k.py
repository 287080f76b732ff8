"""The k most probable assignments for one case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import Backend, Progress, Semiring, whole_number
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.inference.asking import Asked, naming_culprits
from tensorve.inference.lowering import Lowered
from tensorve.inference.question import Given, Keywords, Options, Question
from tensorve.inference.questions.explanations import Explanation
from tensorve.inference.ranking import Ranking
from tensorve.model import Model
from tensorve.model.networks import check_model


class _Search(Ranking):
    """Over the states that the evidence leaves. It records each assignment as it is found."""

    def __init__(self, tracer: Asked, bounder: Lowered, model: Model, sizes: Sequence[int]) -> None:
        super().__init__(Backend(), sizes)
        self.tracer, self.bounder, self.model, self.found = tracer, bounder, model, list[Explanation]()
        # A variable with one state left is no target.
        self.is_target = np.array(sizes, np.intp)[self.variable] > 1

    def best(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_probability, (codes,) = self.tracer.assign(arguments=[np.where(allowed[0], 0, -np.inf)])
        self.found.append(Explanation.of(self.model, range(len(self.model.variables)), codes, log_probability))
        for variable, left in self.bounder.states.items():
            codes[variable : variable + 1] = left.searchsorted(codes[variable : variable + 1])
        return codes[None, None], np.array(log_probability)

    def bounds(self, *allowed: np.ndarray) -> list[np.ndarray]:
        masks = np.where(np.concatenate(allowed), 0, -np.inf)
        logs = np.full(masks.shape, -np.inf)
        logs[:, self.is_target] = self.bounder.compiled.run(arguments=[masks], batch=(len(masks),)).log_shares
        return list(logs[:, None])


@naming_culprits
def top_k(
    model: Model,
    k: int,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> list[Explanation]:
    """The k most probable assignments of all variables, best first. Those of probability zero are left out."""
    check_model(model)
    k, limits = whole_number("k", k), Options(**options)
    # Two programs are held at once.
    limits = replace(limits, memory_limit=limits.memory_limit and max(1, limits.memory // 2))
    weights, masks = evidence_weights(model, evidence, likelihoods), (Given.side_by_side(model.variables),)
    question = Question((), Semiring.MAX, True, given=masks, runs=7 * k, reused=k > thresholds.REUSED_FROM_K)
    tracer = Asked(model, question, weights, limits)
    lowering = tracer.lowering()
    tracer.lowered = lowering.compile()
    bounder = Asked(model, question._replace(targets=None, traced=False), weights, limits, lowering.factor_tree).lowered

    search = _Search(tracer, bounder, model, lowering.sizes[: len(model.variables)])
    parts, found = search.first()[0], search.found
    with Progress("Assignments", k) as progress:
        while len(found) < k and parts.next_value.max() > -np.inf:
            # There may be far fewer than k.
            parts = search.with_room(parts, len(found)) if len(found) == parts.value.shape[1] else parts
            parts = search.split(len(found) - 1, parts)
            progress.advance()
    return sorted(found, key=lambda explanation: -explanation.log_probability)[:k]
