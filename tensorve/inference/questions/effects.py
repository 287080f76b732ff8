"""Why a posterior is what it is: the effect of each finding, and whether the findings agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import TooLargeError
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.errors import library
from tensorve.inference.asking import Asked, naming_culprits
from tensorve.inference.lowering import Lowering
from tensorve.inference.question import Given, Keywords, Options, Question
from tensorve.inference.restriction import impossible
from tensorve.model import Model
from tensorve.model.networks import check_model
from tensorve.model.structure import position_of
from tensorve.text import aligned, plain, plural

_SHOWN = 40


class Effect(NamedTuple):
    """What one finding does to the probability of the state that is explained."""

    variable: str
    finding: str
    change: float
    """The probability with all findings, less that without this one."""
    without: float
    alone: float
    """The probability if this were the only finding."""
    conflict: float
    """log P(it) - log P(it | the others): above zero if the others speak against it."""


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """What `explain` found.

    Attributes:
        prior, posterior: The probability that the `target` has the `state`, with no findings and with all.
        effects: For each variable that has a finding, its `Effect`, the largest change first.
        conflict: The sum of the logarithms of the findings' own probabilities, less that of all together. It is above
            zero if they are rarer together than independent findings would be, which hints at an error or a rare case.
    """

    target: str
    state: str
    prior: float
    posterior: float
    effects: Mapping[str, Effect]
    conflict: float

    def to_frame(self) -> Any:
        """The effects, as a pandas frame."""
        return library("pandas").DataFrame(list(self.effects.values()), columns=Effect._fields)

    def text(self, most: int | None = None) -> str:
        rows = [
            (plain(f"{name}={finding}"), f"{change:+.4g}", f"{without:.4g}", f"{alone:.4g}", f"{conflict:+.3f}")
            for name, finding, change, without, alone, conflict in list(self.effects.values())[:most]
        ]
        lines = [f"{plain(f'P({self.target}={self.state})')} goes from {self.prior:.4g} to {self.posterior:.4g}."]
        lines += aligned(("Finding", "Change", "Without it", "Alone", "Conflict"), rows, range(1, 5)) * bool(rows)
        lines += [f"and {plural(len(self.effects) - len(rows), 'more finding')}"] * (len(self.effects) > len(rows))
        verdict = "are rarer together than apart" if self.conflict >= 5e-4 else "do not conflict"
        return "\n".join(lines + [f"The findings {verdict} (conflict {self.conflict:+.3f})."] * (len(rows) > 1))

    def __repr__(self) -> str:
        return self.text(_SHOWN)


@naming_culprits
def explain(
    model: Model,
    target: str,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    state: Any = None,
    **options: Unpack[Keywords],
) -> Effects:
    """How far each finding moves the probability of one `state` of the target, and whether the findings conflict.

    By default the state is the one that the findings raise most.
    """
    check_model(model)
    variable, weights = position_of(model, target, "target"), evidence_weights(model, evidence, likelihoods)
    code = None if state is None else model.labels_of(target).code(state)
    totals, shares = _cases(model, variable, weights, Options(**options))
    code = int((shares[0] - shares[1]).argmax() if weights else shares[0].argmax()) if code is None else code
    (posterior, prior), without, alone = np.split(shares[:, code], [2, 2 + len(weights)])
    (together, nothing), others, own = np.split(totals, [2, 2 + len(weights)])
    columns = posterior - without, without, alone, (own - nothing) - (together - others)
    effects = [
        Effect(model.variables[v], _described(model.states[model.variables[v]], weights[v]), *numbers)
        for v, numbers in zip(weights, np.transpose(columns).tolist(), strict=True)
    ]
    ranked = {effect.variable: effect for effect in sorted(effects, key=lambda effect: -abs(effect.change))}
    conflict = float((own - nothing).sum() - (together - nothing))
    return Effects(target, model.states[target][code], float(prior), float(posterior), ranked, conflict)


def _cases(model: Model, target: int, weights: dict[int, np.ndarray], options: Options) -> tuple[Any, Any]:
    """The log evidence and the target's posterior with all findings, with none, without each, and with each alone."""
    count = len(weights)

    def used(rows: np.ndarray) -> np.ndarray:
        """(rows, findings)"""
        is_own = (rows[:, None] - 2) % max(1, count) == np.arange(count)
        return np.where(rows[:, None] < 2, rows[:, None] == 0, is_own ^ (rows[:, None] < 2 + count))

    rows, names = np.arange(2 + 2 * count), tuple(model.variables[variable] for variable in weights)
    question = Question(((target,),), given=(Given.side_by_side(names),) * bool(names), runs=3 * len(rows))
    try:
        compiled = Lowering(model, question, options).compile().compiled
    except TooLargeError:
        # A question of its own is pruned and cut to its findings, and so may be far narrower than the batch.
        subsets = ({v: weights[v] for v, on in zip(weights, used(row)[0], strict=True) if on} for row in rows[:, None])
        each = [Asked(model, Question(((target,),)), own, options).run() for own in subsets]
        return np.array([own.log_total for own in each]), np.array([own.shares for own in each])
    with np.errstate(divide="ignore"):
        logs = np.log(np.concatenate([[], *weights.values()]))
    step, results = max(2, thresholds.PRODUCT_CELLS // max(1, len(logs))), []
    for part in np.split(rows, range(step, len(rows), step)):
        scores = np.where(used(part).repeat(list(map(len, weights.values())), axis=1), logs, 0)
        results.append(compiled.run(arguments=[scores] * bool(names), batch=part.shape))
        if not results[0].nonzero[0]:
            raise impossible()
    return np.concatenate([own.log_total for own in results]), np.concatenate([own.shares for own in results])


def _described(labels: tuple[str, ...], weights: np.ndarray) -> str:
    if len(set(weights[weights > 0])) > 1:
        return ":".join(f"{weight:.3g}" for weight in weights)
    return " or ".join(labels[code] for code in np.flatnonzero(weights))
