"""The plan of a question, or of any einsum."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from numpy.typing import ArrayLike

from contract import Expression
from tensorve.inference.asking import naming_culprits
from tensorve.inference.einsums import contraction_of, is_einsum, plan_of
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import TargetsLike
from tensorve.inference.question import Keywords, Options
from tensorve.inference.questions.expression import Einsum
from tensorve.inference.questions.marginals import ask
from tensorve.model import Model


@naming_culprits
def plan(
    model: Model | str | Expression | Einsum,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    shapes: Sequence[Sequence[int]] | None = None,
    **options: Unpack[Keywords],
) -> Plan:
    """The plan that `marginals` runs for these arguments, without running it.

    For an equation with `shapes`, or another einsum, it is the one that `contract.einsum` runs in float64.
    """
    if is_einsum(model, shapes, targets=targets, evidence=evidence, likelihoods=likelihoods):
        contraction = contraction_of(model, shapes, Options(**options))
        return plan_of(contraction, contraction.fitted())
    lowering = ask(model, targets, evidence, likelihoods, Options(**options))[1].lowering()  # type: ignore[arg-type]
    return lowering.plan(lowering.compile())
