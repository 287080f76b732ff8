"""Marginals for one question, and its plan."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from tensorve.cases.evidence import evidence_weights
from tensorve.inference.asking import Asked, naming_culprits
from tensorve.inference.posterior import Posterior, Targets, TargetsLike
from tensorve.inference.question import Options, Question
from tensorve.model import Model
from tensorve.model.networks import check_model


@naming_culprits
def marginals(
    model: Model,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    optimize: Any = "auto",
    memory_limit: float | None = None,
    max_operations: float | None = None,
    threads: int | None = None,
) -> Posterior:
    """The posterior of each target and the probability of the evidence, in float64.

    Targets that are too wide together are asked in groups.

    Args:
        targets: Names, and tuples of names for joint tables. None is every variable.
        evidence: For each observed variable, its label or a set of labels that it may have.
        likelihoods: For each variable with uncertain evidence, one weight per state.
        optimize: A method's name, an elimination order, an opt_einsum path or optimiser, or a `Plan`.
        memory_limit: Bytes of working memory, by default half of what the process may use. Larger work is sliced.
        max_operations: Work beyond this, by default 1e13, raises `TooLargeError`.
        threads: The most that may run at once on the CPU, by default as many as the process may use.

    Raises:
        ImpossibleEvidenceError: If the evidence has probability zero.
    """
    options = Options(memory_limit, max_operations, threads, optimize)
    layout, asked = ask(model, targets, evidence, likelihoods, options, may_hurry=True)
    if asked.call or len(layout.scopes) < 2 or not options.automatic:
        return Posterior(layout, asked.run())
    from tensorve.inference.questions.groups import together_or_in_groups

    return Posterior(layout, together_or_in_groups(asked, layout.scopes))


def ask(
    model: Model,
    targets: TargetsLike,
    evidence: Any,
    likelihoods: Any,
    options: Options,
    may_hurry: bool = False,
    **kind: Any,
) -> tuple[Targets, Asked]:
    """From names and labels. `kind` holds other fields of the `Question`."""
    check_model(model)
    layout, weights = Targets.of(model, targets), evidence_weights(model, evidence, likelihoods)
    question = Question(None if targets is None else layout.scopes, **kind)
    if not layout.scopes:
        # With no target there is no adjoint pass.
        question = question._replace(runs=1)
    return layout, Asked(model, question, weights, options, may_hurry=may_hurry)
