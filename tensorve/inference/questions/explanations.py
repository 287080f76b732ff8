"""The most probable assignment, and the best one that has each state."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isnan, nan
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import Semiring
from tensorve.cases.evidence import evidence_weights
from tensorve.errors import OptionError
from tensorve.inference.asking import BEST_ASSIGNMENT, Asked, naming_culprits
from tensorve.inference.posterior import Target, TargetsLike
from tensorve.inference.question import Keywords, Options
from tensorve.inference.questions.marginals import ask
from tensorve.model import Model
from tensorve.model.networks import check_model
from tensorve.model.structure import positions_of


@dataclass(frozen=True)
class Explanation:
    """An assignment and its probability.

    Attributes:
        assignment: Each variable's label, observed ones included.
        log_probability: Of the assignment together with the evidence; not normalised in a Markov network.
        upper_bound: No assignment that could take its place has a higher one. It is the same, if this one is `proved`.
    """

    assignment: dict[str, str]
    log_probability: float
    upper_bound: float = nan

    def __post_init__(self) -> None:
        if isnan(self.upper_bound):
            object.__setattr__(self, "upper_bound", self.log_probability)

    @property
    def proved(self) -> bool:
        """It is, unless `max_time` ran out."""
        return self.upper_bound <= self.log_probability

    def __repr__(self) -> str:
        doubt = "" if self.proved else f", upper_bound={self.upper_bound!r}, proved=False"
        return f"Explanation(assignment={self.assignment!r}, log_probability={self.log_probability!r}{doubt})"

    @classmethod
    def of(cls, model: Model, variables: Iterable[int], codes: np.ndarray, *logs: float) -> "Explanation":
        names = {model.variables[variable]: variable for variable in variables}
        return cls({name: model.states[name][codes[v]] for name, v in names.items()}, *map(float, logs))


@naming_culprits
def mpe(
    model: Model,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    max_time: float | None = None,
    **options: Unpack[Keywords],
) -> Explanation:
    """The most probable assignment of all variables. Among ties it is one optimum, the same on every run.

    A wide model is pruned before it is contracted. Without `max_time` the answer is proved, or `TooLargeError` is
    raised. With it, the search stops after about so many seconds, and the result says whether it is `proved`.
    """
    check_model(model)
    limits, weights = Options(**options), evidence_weights(model, evidence, likelihoods)
    if max_time is not None and not limits.automatic:
        raise OptionError("max_time is for a search that chooses its own orders. Leave out `optimize`, or max_time.")
    asked = Asked(model, BEST_ASSIGNMENT, weights, limits)
    if limits.automatic and (max_time is not None or not asked.call):
        from tensorve.inference.wide.best import best_assignment

        codes, log_probability, upper_bound = best_assignment(asked, max_time)
        return Explanation.of(model, range(len(model.variables)), codes, log_probability, upper_bound)
    log_probability, (codes,) = asked.assign()
    return Explanation.of(model, range(len(model.variables)), codes, log_probability)


@naming_culprits
def marginal_map(
    model: Model,
    variables: str | Iterable[str],
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> Explanation:
    """The most probable assignment of the named variables, with all others summed out.

    Sums must come before maxima, so this can be far wider than `mpe`; too wide a question raises `TooLargeError`.
    """
    check_model(model)
    positions = positions_of(model, variables, "name")
    _, asked = ask(model, [], evidence, likelihoods, Options(**options), traced=True, maximised=frozenset(positions))
    log_probability, (codes,) = asked.assign()
    return Explanation.of(model, positions, codes, log_probability)


@naming_culprits
def max_marginals(
    model: Model,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> dict[Target, np.ndarray]:
    """For each target and state, the log probability of the best assignment of all variables that has that state."""
    layout, asked = ask(model, targets, evidence, likelihoods, Options(**options), semiring=Semiring.MAX)
    result = asked.run()
    return layout.split(result.log_total + result.log_shares)
