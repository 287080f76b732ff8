"""The most probable assignment, and the best one that has each state."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import Semiring
from tensorve.cases.evidence import evidence_weights
from tensorve.inference.asking import as_observed
from tensorve.inference.lowering import Keywords, Options, check_model
from tensorve.inference.posterior import Target, TargetsLike, positions_of
from tensorve.inference.questions.marginals import ask
from tensorve.model import Model


@dataclass(frozen=True)
class Explanation:
    """Attributes:
    assignment: Each variable's label, observed ones included.
    log_probability: Of the assignment together with the evidence; not normalised in a Markov network.
    """

    assignment: dict[str, str]
    log_probability: float

    @classmethod
    def of(cls, model: Model, variables: Iterable[int], codes: np.ndarray, log_probability: float) -> "Explanation":
        names = {model.variables[variable]: variable for variable in variables}
        return cls({name: model.states[name][codes[v]] for name, v in names.items()}, float(log_probability))


def mpe(
    model: Model,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Keywords],
) -> Explanation:
    """The most probable assignment of all variables. Among ties it is one optimum, the same on every run."""
    check_model(model)
    kind: dict[str, Any] = {"semiring": Semiring.MAX}
    if model.summed_helpers and Options(**options).automatic:
        model = as_observed(model, evidence_weights(model, evidence, likelihoods))
    if model.summed_helpers:
        work = Options(**options).working_model(model)
        kind = {"maximised": frozenset(range(len(work.sizes))) - model.summed_helpers}
    log_probability, (codes,) = ask(model, [], evidence, likelihoods, Options(**options), traced=True, **kind)[
        1
    ].assign()
    return Explanation.of(model, range(len(model.variables)), codes, log_probability)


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
