"""Marginals for one question."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from contract.backends.base import Backend
from contract.engine import Engine
from contract.program import Port
from tensorve.inference.planning import Assembly, Options, Skeleton, check_model, needed_factors
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Posterior
from tensorve.inference.question import Question, ask, evaluate_once, general_skeleton
from tensorve.inference.restriction import impossible
from tensorve.inference.targets import Targets, TargetsLike, target_keys
from tensorve.model import Model
from tensorve.model.evidence import evidence_weights


def marginals(
    model: Model,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    optimize: Any = "auto",
    memory_limit: float | None = None,
    max_operations: float | None = None,
) -> Posterior:
    """The posterior of each target and the probability of the evidence, in float64.

    Args:
        targets: Names, and tuples of names for joint tables. None is every variable.
        evidence: For each observed variable, its label or a set of labels that it may have.
        likelihoods: For each variable with uncertain evidence, one weight per state.
        optimize: A method's name, an elimination order, an opt_einsum path or optimiser, or a `Plan`.
        memory_limit: Bytes of working memory, by default half the machine's. Larger work is sliced.
        max_operations: Work beyond this, by default 1e13, raises `TooLargeError`.

    Raises:
        ImpossibleEvidenceError: If the evidence has probability zero.
    """
    check_model(model)
    options = Options(optimize, memory_limit, max_operations)
    regular = _regulars.get(model) or _regulars.setdefault(model, _Regular(model))
    layout = regular.everything if targets is None else Targets(model, target_keys(model, targets))
    weights = evidence_weights(model, evidence, likelihoods)
    answer = (
        regular.answer(model, layout, weights, options) or Question(model, layout.scopes, weights, options).answer()
    )
    return Posterior(layout, answer[1], answer[0], True, Backend())


def plan(
    model: Model,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    optimize: Any = "auto",
    memory_limit: float | None = None,
    max_operations: float | None = None,
) -> Plan:
    """The plan that `marginals` follows for these arguments, without running it."""
    check_model(model)
    scopes = Targets(model, target_keys(model, targets)).scopes
    return ask(model, scopes, evidence, likelihoods, Options(optimize, memory_limit, max_operations)).plan()


class _Regular:
    """For a model that is asked often: its general tree as a program that takes the evidence as an argument.

    The tree is the one that `Question` would use, so the plan is the same. This holds no reference to the model.
    """

    def __init__(self, model: Model) -> None:
        self.everything = Targets(model, model.variables)
        self.questions = 0
        self.engines: dict[bool, Engine] = {}

    def answer(
        self, model: Model, layout: Targets, weights: Mapping[int, np.ndarray], options: Options
    ) -> tuple[float, np.ndarray] | None:
        asked = [variable for scope in layout.scopes for variable in scope] if layout is not self.everything else None
        if asked is not None and any(len(scope) != 1 for scope in layout.scopes):
            return None
        model, own = options.working_model(model), model
        factors = range(len(model.factors)) if asked is None else needed_factors(model, [*asked, *weights])
        skeleton = general_skeleton(model, factors, (), options)
        if skeleton is None:
            return None
        self.questions += 1
        # Building the program costs about as much as this many questions without it.
        if self.questions <= 1 + min(8, skeleton.tree.operations // (3000 * len(model.factors) + 1)):
            return None

        codes, soft = np.full(len(own.variables), -1, np.int32), False
        for variable, vector in weights.items():
            values = vector.tolist()
            if 1 in values and values.count(0) == len(values) - 1:
                codes[variable] = values.index(1)
            else:
                soft = True
        if soft not in self.engines:
            self.engines[soft] = self._engine(model, skeleton, soft)
        value = evaluate_once(self.engines[soft], codes, self._logs(weights) if soft else None)
        if not value.part[0] > -np.inf:
            raise impossible(model, weights)
        packed, starts = value.targets[0], self.everything.starts
        if asked is not None:
            packed = np.concatenate([packed[:0], *(packed[starts[v] : starts[v] + model.sizes[v]] for v in asked)])
        return float(value.whole[0] + value.part[0]), packed

    def _logs(self, weights: Mapping[int, np.ndarray]) -> np.ndarray:
        cells, starts = np.ones(self.everything.cells), self.everything.starts
        for variable, vector in weights.items():
            cells[starts[variable] : starts[variable] + len(vector)] = vector
        with np.errstate(divide="ignore"):
            return np.log(cells)

    def _engine(self, model: Model, skeleton: Skeleton, soft: bool) -> Engine:
        assembly = Assembly(model, skeleton, Options())
        for variable, size in enumerate(self.everything.sizes):
            for port in (Port.CODES, Port.ROWS)[: 1 + soft]:
                assembly.vector(variable, assembly.block(port, size))
        tables = {position: assembly.constant(factor.values) for position, factor in enumerate(model.factors)}
        return assembly.engine(tables, self.everything.scopes, reused=True)


_regulars: WeakKeyDictionary[Model, _Regular] = WeakKeyDictionary()
