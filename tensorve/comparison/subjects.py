"""What paths are compared on: a question to a model, or an einsum. Each plans by a method, and times the plan."""

import copy
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from contract import Contraction, TooLargeError, load_kernels
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.inference.asking import Asked
from tensorve.inference.einsums import contraction_of, expression_of, plan_of
from tensorve.inference.lowering import Lowering
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Targets, TargetsLike
from tensorve.inference.question import Options
from tensorve.inference.questions.expression import Einsum
from tensorve.inference.questions.marginals import ask
from tensorve.model import Model
from tensorve.model.networks import check_model

Measure = Callable[[], tuple[float, np.ndarray]]
"""Gives the seconds that depend on the path, and the answer."""


class Planned(NamedTuple):
    plan: Plan
    search_time: float
    measure: Measure | None
    refusal: str = ""


class Subject(Protocol):
    names: Collection[str]
    operands: Sequence[Sequence[Any]]

    def plan(self, options: Options) -> Planned: ...


class OfAModel:
    def __init__(
        self,
        model: Any,
        targets: TargetsLike,
        evidence: Mapping[str, Any] | None,
        likelihoods: Mapping[str, Any] | None,
    ) -> None:
        check_model(model)
        targets = list(targets) if isinstance(targets, Iterator) else targets
        scopes, work = Targets.of(model, targets).scopes, Options().working_model(model)
        self.model: Model = model
        self.arguments, weights = (targets, evidence, likelihoods), evidence_weights(model, evidence, likelihoods)
        factors = work.needed_factors([*weights, *(variable for scope in scopes for variable in scope)])
        self.names: Collection[str] = model.index
        self.operands: Sequence[Sequence[Any]] = [*(work.scopes[at] for at in factors), *(s for s in scopes if s[1:])]

    def plan(self, options: Options) -> Planned:
        # "auto" remembers its tree for each model, which would hide the time of its search.
        model, start = copy.copy(self.model) if options.automatic else self.model, time.perf_counter()
        asked = ask(model, *self.arguments, options)[1]
        lowering = asked.lowering()
        seconds = time.perf_counter() - start
        try:
            return Planned(lowering.plan(lowering.compile()), seconds, lambda: _measure_question(asked, lowering))
        except TooLargeError as error:
            return Planned(lowering.plan(None), seconds, None, str(error))


def _measure_question(asked: Asked, lowering: Lowering) -> tuple[float, np.ndarray]:
    """The time is that of a row in a batch, so that the cost of a call does not count. Each variable takes a code,
    which keeps any step from being done once for all rows."""
    load_kernels()
    asked.lowered, tree = lowering.compile(), lowering.factor_tree.tree
    result, own = asked.run(), range(len(asked.model.sizes))
    observed = lowering.question.observed or sorted({v for scope in tree.inputs for v in scope if v in own})
    question, call = lowering.question._replace(observed=observed), asked.call or {}
    compiled = Lowering(asked.model, question, asked.options, lowering.factor_tree).compile().compiled
    codes = call.get("codes", np.full(len(observed), -1, np.int32))
    rows = int(thresholds.TIMED_SECONDS / compiled.tree.seconds) if compiled.tree.merges else 0
    rows = min(rows, thresholds.MOST_TIMED_CELLS // sum(tree.sizes)) // 16 * 16 or 1
    run = partial(compiled.run, codes=np.tile(codes, (rows, 1)), arguments=call.get("arguments", ()), batch=(rows,))
    if rows > 1:
        # The kernel for a batch may have to be compiled first.
        run()
    return _shortest(run) / rows, np.append(result.log_total, result.shares)


class OfAnEinsum:
    def __init__(self, source: Any, shapes: Any) -> None:
        self.source, self.shapes, self.expression = source, shapes, expression_of(source, shapes)
        self.names: Collection[str] = set(map(str, self.expression.labels))
        self.operands: Sequence[Sequence[Any]] = self.expression.inputs

    @cached_property
    def arrays(self) -> Sequence[np.ndarray]:
        """Unless it has its own, positive ones, scaled so that each sum is a mean."""
        if isinstance(self.source, Einsum):
            return self.source.operands
        random, sizes, seen, arrays = np.random.default_rng(0), self.expression.sizes, set(self.expression.output), []
        for scope, shape in zip(self.operands, self.shapes or self.expression.shapes, strict=True):
            arrays.append(random.uniform(0.5, 1.5, shape) / np.prod([sizes[x] or 1 for x in set(scope) - seen]))
            seen.update(scope)
        return arrays

    def plan(self, options: Options) -> Planned:
        start = time.perf_counter()
        contraction = contraction_of(self.source, self.shapes, options)
        seconds = time.perf_counter() - start
        try:
            return Planned(plan_of(contraction, contraction.fitted()), seconds, lambda: self._measure(contraction))
        except TooLargeError as error:
            return Planned(plan_of(contraction, contraction.tree), seconds, None, str(error))

    def _measure(self, contraction: Contraction) -> tuple[float, np.ndarray]:
        """The time is what it takes beyond the same steps on tables of one cell."""
        ones = [np.ones([1] * len(shape)) for shape in contraction.shapes]
        tiny = Contraction(self.expression, *(own.shape for own in ones), optimize=contraction.path)
        answer = np.ravel(contraction(*self.arrays))
        return max(0.0, _shortest(lambda: contraction(*self.arrays)) - _shortest(lambda: tiny(*ones))), answer


def _shortest(run: Callable[[], object]) -> float:
    """Of several runs, unless the first is long."""
    times: list[float] = []
    while sum(times) < (thresholds.LONGEST_TIMING if len(times) < 4 else thresholds.TIMED_SECONDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)
