"""The best decisions for one case, and what more knowledge would be worth."""

from collections.abc import Iterable, Mapping
from math import log
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import Backend
from tensorve.cases.evidence import evidence_weights
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.inference.decisions.choice import Choice, Policy
from tensorve.inference.decisions.induction import Solution, conditional, solve
from tensorve.inference.decisions.stages import Stages
from tensorve.inference.plans import Scope
from tensorve.inference.posterior import Posterior
from tensorve.inference.question import Keywords, Options
from tensorve.inference.questions.marginals import marginals
from tensorve.model import InfluenceDiagram
from tensorve.model.labels import Labels
from tensorve.model.structure import positions_of, reached

_ROUNDING = 16 * np.finfo(float).eps


def decide(
    diagram: InfluenceDiagram,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> Choice:
    """The policies with the greatest expected utility, for someone who forgets nothing.

    The evidence is known to every decision. A decision in it has been made, and the others are pending.

    Raises:
        ModelError: If two pending decisions have no fixed order.
        EvidenceError: For evidence on a variable that depends on a pending decision.
    """
    limits = Options(**options)
    findings = _findings(diagram, evidence, likelihoods)
    stages = _stages(diagram, findings, limits)
    situations = [stage.scope for stage in stages.stages if stage.scope]
    (expected, first, utilities), posterior = _solved(stages, situations, evidence, likelihoods, options)
    policies, given = {}, {}
    for variable, weights in findings.items():
        name = diagram.variables[variable]
        given[name] = Labels.of(name, diagram.states[name]), np.flatnonzero(weights).tolist()
    for decision, _, scope in reversed(stages.stages):
        possible = posterior.log(_names(diagram, scope))[..., None] > -np.inf if scope else True
        table = np.where(possible, utilities[decision][..., 0], np.nan)
        policies[diagram.variables[decision]] = _policy(diagram, decision, scope, table, given)
    labels = next((policy.options for policy in policies.values()), ())
    by_option = {} if first is None else dict(zip(labels, first[:, 0].tolist(), strict=True))
    at_random = sum(log(diagram.sizes[decision]) for decision in stages.decisions.difference(stages.pending))
    return Choice(diagram, float(expected[0]), policies, by_option, posterior.log_evidence + at_random)


def _findings(diagram: Any, evidence: Any, likelihoods: Any) -> dict[int, np.ndarray]:
    if not isinstance(diagram, InfluenceDiagram):
        raise ModelError(
            f"Expected an InfluenceDiagram, not {type(diagram).__name__}. Build one from states, factors, decisions "
            "and utilities, or read one from a .xdsl or .net file."
        )
    return evidence_weights(diagram.network, evidence, likelihoods)


def _stages(diagram: InfluenceDiagram, weights: Mapping[int, np.ndarray], options: Options) -> Stages:
    certain = {variable for variable, own in weights.items() if np.count_nonzero(own) <= 1}
    return Stages(diagram, [(variable,) for variable in weights], certain, options)


def _names(diagram: InfluenceDiagram, scope: Iterable[int]) -> tuple[str, ...]:
    return tuple(diagram.variables[variable] for variable in scope)


def _solved(
    stages: Stages, also: Iterable[Scope], evidence: Any, likelihoods: Any, options: Keywords
) -> tuple[Solution, Posterior]:
    """The posterior is that of the stages' conditionals, and of the scopes `also`."""
    diagram, backend = stages.diagram, Backend()
    keys = {scope: _names(diagram, scope) for scope in (*stages.conditionals, *also)}
    posterior = marginals(diagram.network, list(keys.values()), evidence, likelihoods, **options)
    chances = {
        scope: conditional(backend, posterior.log(keys[scope]), log=True)[..., None] for scope in stages.conditionals
    }
    return solve(backend, stages, chances, [own.values[..., None] for own in diagram.utilities]), posterior


def _policy(diagram: InfluenceDiagram, decision: int, scope: Scope, utilities: np.ndarray, evidence: Any) -> Policy:
    """Without the variables that the graph connects but the numbers ignore."""
    names = list(_names(diagram, scope))
    for axis in reversed(range(len(names))):
        if np.allclose(utilities, first := utilities.take([0], axis), _ROUNDING, 0, equal_nan=True):
            utilities = first.squeeze(axis)
            del names[axis]
    name = diagram.variables[decision]
    return Policy(name, diagram.states[name], {own: diagram.states[own] for own in names}, utilities, evidence)


def value_of_information(
    diagram: InfluenceDiagram,
    variables: str | Iterable[str],
    before: str | None = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> float:
    """How much the best expected utility rises if these variables are known when the decision `before` is made.

    That is the most that learning them is worth. By default it is the first of the pending decisions.
    """
    limits = Options(**options)
    findings = _findings(diagram, evidence, likelihoods)
    stages = _stages(diagram, findings, limits)
    pending = _names(diagram, stages.pending)
    if not pending:
        raise ModelError("No decision is left to make, so nothing can be learned in time for one.")
    if (before := pending[0] if before is None else before) not in pending:
        raise ModelError(f"{before!r} is not a decision that is still to be made. {suggest(before, pending)}")
    names = _names(diagram, positions_of(diagram, variables, "name"))
    later = reached([before], diagram.children.__getitem__)
    for name in filter(later.__contains__, names):
        raise EvidenceError(
            f"{name!r} cannot be known before {before!r}, because it comes after that decision. Ask about one of its "
            "other causes, or about a later decision."
        )
    informed = _stages(diagram.add(decisions={before: names}), findings, limits)
    better, base = (_solved(own, (), evidence, likelihoods, options)[0].expected_utility for own in (informed, stages))
    # Knowledge can be ignored, so any loss is rounding.
    return max(0.0, float(better[0] - base[0]))
