"""What the adapters share: loading the other library, and a Markov network in the form that both require."""

import numpy as np

from tensorve.errors import ModelError
from tensorve.io.export import warn_of_losses
from tensorve.model import Factor, Model


def check_export(model: Model, holder: str) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"Expected a tensorve BayesianNetwork or MarkovNetwork, not {type(model).__name__}.")
    if not model.variables:
        raise ModelError(f"The model has no variables, and {holder} needs at least one.")
    warn_of_losses(model, holder)


def distinct_potentials(model: Model) -> list[Factor]:
    """Factors with the same product, in which each variable occurs and no scope is empty or repeated.

    pyAgrum refuses a repeated scope, and pgmpy keeps factors in sets, where two equal ones count once.
    """
    merged: dict[frozenset[str], Factor] = {}
    covered = {name for factor in model.factors for name in factor.variables}
    factors = [factor for factor in model.factors if factor.variables]
    factors += [Factor(name, np.ones(len(labels))) for name, labels in model.states.items() if name not in covered]
    first = factors[0]
    factors += [
        Factor(first.variables, np.full(first.shape, factor.values)) for factor in model.factors if not factor.variables
    ]
    for factor in factors:
        key = frozenset(factor.variables)
        merged[key] = _product(merged[key], factor) if key in merged else factor
    return list(merged.values())


def _product(first: Factor, second: Factor) -> Factor:
    aligned = second.values.transpose([second.variables.index(name) for name in first.variables])
    try:
        with np.errstate(over="raise", under="raise"):
            return Factor(first.variables, first.values * aligned)
    except FloatingPointError:
        raise ModelError(
            f"The factors over {first.variables} must become one table, but their product is outside the range of "
            "float64. Rescale them."
        ) from None
