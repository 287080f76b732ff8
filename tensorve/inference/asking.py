"""Asks one question whose evidence is known.

A narrow model has one *general* tree, which takes the evidence as codes, so that its questions share a compiled
program. On a wide one the evidence is cut out of the tables, and the tree is planned for what is left. A question's
plan depends on that question alone. But a model's first few marginals are cut, and do not wait for its general tree.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property, partial, wraps
from inspect import signature
from itertools import accumulate
from typing import Any, ParamSpec, TypeVar

import numpy as np

from contract import Result, Semiring, cached
from contract.planning import is_narrow
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.errors import ImpossibleEvidenceError
from tensorve.inference.culprits import blamed
from tensorve.inference.lowering import FactorTree, Lowered, Lowering
from tensorve.inference.pruning import Pruning
from tensorve.inference.question import Given, Options, Question
from tensorve.inference.restriction import impossible, uncut_codes
from tensorve.model import Model

BEST_ASSIGNMENT = Question((), Semiring.MAX, True, runs=1)
_MOST_COUNTED = 1000

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class _General:
    """What the questions to one model share."""

    def __init__(self, model: Model, options: Options) -> None:
        most = min(thresholds.GENERAL_OPERATIONS, thresholds.OPERATIONS_PER_FACTOR * len(model.factors))
        self.starts, self.tree = list(accumulate(model.sizes, initial=0)), None
        if is_narrow(model.scopes, model.sizes, 4 * most):
            question = Question(None, runs=thresholds.RUNS_OF_A_GENERAL_TREE)
            found = Lowering(model, question, options).factor_tree
            self.tree = found if found.tree.operations <= most else None
            self.is_light = found.tree.operations <= thresholds.LIGHT_OPERATIONS * len(model.factors)


class _Repeats:
    """How often each question has been put to one model."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.frequent: set[Question] = set()

    def count(self, question: Question) -> int:
        if len(self.counts) > _MOST_COUNTED:
            self.counts.clear()
        self.counts[key := hash(question)] += 1
        return self.counts[key]

    def is_frequent(self, question: Question) -> bool:
        has_room = question.targets is None or len(self.frequent) < thresholds.OWN_PROGRAMS
        if has_room and question not in self.frequent and self.count(question) > thresholds.REPEATS:
            self.frequent.add(question)
        return question in self.frequent


def _as_observed(model: Model, evidence: Mapping[int, np.ndarray]) -> Model:
    """Without the observed parents of large noisy factors, which a maximum would otherwise have to write out."""
    certain = (v for v, weights in evidence.items() if np.count_nonzero(weights) == 1) if model.summed_helpers else ()
    return model.given({model.variables[v]: int(evidence[v].argmax()) for v in certain})


class Asked:
    """`evidence` holds weights by variable. `known` is a tree to use in place of a search.

    With `may_hurry`, a model's first few questions are cut, which is quicker than preparing for many.
    """

    def __init__(
        self,
        model: Model,
        question: Question,
        evidence: Mapping[int, np.ndarray],
        options: Options,
        known: FactorTree | None = None,
        *,
        may_hurry: bool = False,
    ) -> None:
        if question.is_about_all and options.automatic:
            model = _as_observed(model, evidence)
        if model.summed_helpers and question == BEST_ASSIGNMENT:
            # Helpers that must be summed make it a marginal MAP over all other variables.
            maximised = frozenset(range(len(options.working_model(model).sizes))) - model.summed_helpers
            question = Question(traced=True, maximised=maximised, runs=1)
        self.model, self.question, self.evidence, self.options = model, question, evidence, options
        is_early = may_hurry and cached(model, "repeats", _Repeats).count(Question(None)) <= thresholds.REPEATS
        self.general = None if is_early else self._general(question)
        self.known = known or (self.general.tree if self.general else None)
        # A sample prunes what has no evidence, and arrays that are given have only the states that the evidence leaves.
        is_plain = not question.given and (question.semiring is Semiring.MAX or not question.traced)
        self.call = self._as_codes() if self.known and is_plain else None
        """The evidence as the arguments of the general program, if that can take it."""

    def _general(self, question: Question) -> _General | None:
        options, targets = self.options, question.targets
        if not options.automatic or options.memory_limit or options.max_operations or question.maximised is not None:
            return None
        work = options.working_model(self.model, question.is_about_all)
        if targets is not None:
            if any(len(scope) != 1 for scope in targets):
                return None
            if len(work.factors) > thresholds.SMALL_MODEL and question.semiring is not Semiring.MAX:
                needed = work.needed_factors([*self.evidence, *(variable for (variable,) in targets)])
                if thresholds.PRUNED_SHARE * len(needed) < len(work.factors):
                    return None
        return cached(work, "general", lambda: _General(work, options))

    def _as_codes(self) -> dict[str, Any]:
        assert self.general
        codes, starts = np.full(len(self.model.sizes), -1, np.int32), self.general.starts
        logs: list[np.ndarray] = []
        for variable, weights in self.evidence.items():
            values = weights.tolist()
            if 1 in values and values.count(0) == len(values) - 1:
                codes[variable] = values.index(1)
                continue
            logs = logs or [np.zeros(starts[len(codes)])]
            with np.errstate(divide="ignore"):
                logs[0][starts[variable] : starts[variable + 1]] = np.log(weights)
        return {"codes": codes, "arguments": logs}

    def _with_codes(self, targets: Any, reused: bool = False) -> Question:
        given = (Given.side_by_side(self.model.variables),) if self.call and self.call["arguments"] else ()
        semiring, traced, observed = self.question.semiring, self.question.traced, range(len(self.model.sizes))
        return Question(() if traced else targets, semiring, traced, observed=observed, given=given, reused=reused)

    def cut_question(self) -> Question:
        return self.question.with_findings(self.evidence)

    def lowering(self) -> Lowering:
        """That whose plan is the question's. `lowered` may be a faster program on the same tree."""
        question = self._with_codes(self.question.targets) if self.call else self.cut_question()
        return Lowering(self.model, question, self.options, self.known)

    @cached_property
    def lowered(self) -> Lowered:
        """A program is built once it has been asked for often enough to repay that."""
        repeats = cached(self.model, "repeats", _Repeats)
        if self.call and self.general:
            own, shared = self._with_codes(self.question.targets, True), self._with_codes(None, True)
            if repeats.is_frequent(own):
                return self._cached(own)
            if own != shared and repeats.is_frequent(shared):
                return self._cached(shared)
            if self.general.is_light:
                return self._cached(self._with_codes(None))
        question = self.cut_question()
        return self._cached(question, keep=repeats.count(question) > 1)

    def _cached(self, question: Question, keep: bool = True) -> Lowered:
        key = self.options.key(question) if keep else None
        return cached(self.model, key, lambda: Lowering(self.model, question, self.options, self.known).compile())

    def _arguments(self) -> dict[str, Any]:
        return self.call if self.call and self.lowered.question.findings is None else {}

    def run(self) -> Result:
        """With the targets over all their states."""
        (question, compiled, *_), cells = self.lowered, self.lowered.cells
        result = self._possible(compiled.run(**self._arguments()))
        if not self.evidence and self.model.is_bayesian and question.semiring is Semiring.LOG:
            # The total is one, which the contraction gives only to within rounding.
            result.log_total = 0.0
        if question.targets != self.question.targets and self.general:
            starts = self.general.starts
            cells = np.array([c for (v,) in self.question.targets or () for c in range(starts[v], starts[v + 1])], int)
        return result if cells is None else result.take(cells)

    def assign(self, **call: Any) -> tuple[float, np.ndarray]:
        """For one row: the logarithm of the total, and codes (draws, variables)."""
        result = self._possible(self.lowered.compiled.assign(**self._arguments(), **call))
        codes = uncut_codes(result.output, self.lowered.states)
        return result.log_total, codes[:, : len(self.model.variables)]

    def _possible(self, result: Result) -> Result:
        if not result.nonzero:
            raise impossible()
        result.log_total, result.nonzero = float(result.log_total), True
        return result


def naming_culprits(question: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """For a function with the arguments `model`, `evidence` and `likelihoods`: its errors know their `findings`."""

    @wraps(question)
    def ask(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        try:
            return question(*arguments, **keywords)
        except ImpossibleEvidenceError as error:
            given: dict[str, Any] = signature(question).bind(*arguments, **keywords).arguments | keywords
            model, most = given["model"], given.get("max_operations") or thresholds.BLAMING_OPERATIONS
            options = Options(given.get("memory_limit"), most, given.get("threads"))
            weights = evidence_weights(model, given.get("evidence"), given.get("likelihoods"))
            error.blame = partial(blamed, model, weights, partial(_is_impossible, model, options))
            raise

    return ask


def _is_impossible(model: Model, options: Options, evidence: Mapping[int, np.ndarray], quickly: bool) -> bool:
    """`quickly`, it only follows the zeros of single tables, and so may miss that it is."""
    asked = Asked(model, Question(runs=1), evidence, options)
    try:
        if quickly:
            Pruning(model, asked.cut_question(), options)
        else:
            asked.run()
    except ImpossibleEvidenceError:
        return True
    return False
