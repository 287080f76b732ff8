"""Which findings make evidence impossible."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorve.errors import TooLargeError
from tensorve.model import Model

_NAMED = 20
_NOTHING_IS_POSSIBLE = (
    "Every assignment of this model has weight zero, so all is impossible. Check the zeros in its tables."
)


def blamed(
    model: Model, evidence: Mapping[int, np.ndarray], is_impossible: Callable[[dict[int, np.ndarray], bool], bool]
) -> tuple[dict[str, Any], str]:
    """Impossible findings with none to spare, and a message that names them.

    The findings are halved, and a half is dropped if the others are impossible without it (Junker's QuickXplain). So k
    culprits among n findings take about 2k log(n / k) questions. Once one is too large, the others
    are asked of `is_impossible` quickly, which may leave findings to spare.
    """
    allowed = {variable: 1.0 * (weights > 0) for variable, weights in evidence.items() if not weights.all()}
    is_sure = True

    def contradict(variables: list[int]) -> bool:
        nonlocal is_sure
        try:
            return is_impossible({variable: allowed[variable] for variable in variables}, not is_sure)
        except TooLargeError:
            is_sure = False
            return contradict(variables)

    def needed(kept: list[int], candidates: list[int]) -> list[int]:
        """Of the candidates, which are impossible together with those that are kept."""
        if len(candidates) < 2:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        second = [] if contradict(kept + first) else needed(kept + first, second)
        return second if second and contradict(kept + second) else needed(kept + second, first) + second

    if not allowed or (not model.is_bayesian and contradict([])):
        return {}, _NOTHING_IS_POSSIBLE
    findings: dict[str, Any] = {}
    for variable in needed([], list(allowed)):
        labels = [model.states[model.variables[variable]][code] for code in np.flatnonzero(allowed[variable])]
        findings[model.variables[variable]] = labels[0] if len(labels) == 1 else set(labels)
    return findings, _message(findings, is_sure)


def _message(findings: dict[str, Any], is_sure: bool) -> str:
    named = [
        f"{name!r} = {own!r}" if isinstance(own, str) else f"{name!r} in {sorted(own)}"
        for name, own in findings.items()
    ]
    if len(named) == 1:
        return f"The finding {named[0]} is impossible: the model gives it probability exactly zero."
    *shown, last = named if len(named) <= _NAMED else [*named[:_NAMED], f"{len(named) - _NAMED:,} more"]
    spare = "None of them can be spared for that" if is_sure else "The model is too wide to tell if all are to blame"
    return (
        f"The findings {', '.join(shown)} and {last} are impossible together: the model gives them probability exactly "
        f"zero. {spare}. Correct one of them, or the zeros in the tables."
    )
