"""Evidence by name and label, turned into codes and weights. Every rule for matching a label is here."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorve.errors import EvidenceError, suggest
from tensorve.model.factor import real_array
from tensorve.model.networks import Model


def match_label(codes: Mapping[str, int], value: object) -> int | None:
    """The code of the label that `value` spells, or None. A number is a label too, never a position."""
    if isinstance(value, str):
        return codes.get(value)
    for spelling in _spellings(value):
        if spelling in codes:
            return codes[spelling]
    return None


def _spellings(value: Any) -> tuple[str, ...]:
    """The labels that a value other than a string may stand for, the closest first."""
    if isinstance(value, bool | np.bool_):
        return ("True", "true", "TRUE") if value else ("False", "false", "FALSE")
    if isinstance(value, int | Integral):
        return str(int(value)), f"{int(value)}.0"
    if isinstance(value, float | np.floating):
        return (str(value), str(int(value))) if float(value).is_integer() else (str(value),)
    if value is None:
        return ()
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        if np.ndim(value):
            return ()
        scalar = np.asarray(value)[()]
        return (scalar,) if isinstance(scalar, str) else _spellings(scalar)
    return (str(value),)


def state_code(model: Model, name: str, label: object) -> int:
    """The position of `label` among the states of the variable `name`.

    2 means the label "2". 2.0 means "2.0" if there is such a label, and otherwise "2". True means "True" or "true".
    """
    try:
        return model.codes[name][label]  # type: ignore[index]
    except (KeyError, TypeError):
        variable_position(model, name)
    code = match_label(model.codes[name], label)
    if code is None:
        number = " A number is read as a label, never as a position." if isinstance(label, Integral) else ""
        raise EvidenceError(f"{name!r} has no state {label!r}. {suggest(label, model.states[name])}{number}")
    return code


def variable_position(model: Model, name: str) -> int:
    """The position of a variable that evidence names."""
    if isinstance(name, str) and name in model.index:
        return model.index[name]
    strings = "" if isinstance(name, str) else " Names are strings."
    raise EvidenceError(f"The model has no variable {name!r}.{strings} {suggest(name, model.variables)}")


def evidence_weights(
    model: Model,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike | None] | None = None,
) -> dict[int, np.ndarray]:
    """For the position of each variable that has evidence, a new float64 vector of weights over its states.

    A label gives a one-hot vector, and a set, list or tuple of labels gives ones at those labels. A likelihood
    multiplies that vector. None, in either argument, means that the variable is unobserved.
    """
    weights = {}
    for name, value in _mapping(evidence, "evidence", "a label or a set of labels").items():
        position = variable_position(model, name)
        if value is None:
            continue
        weights[position] = vector = np.zeros(model.sizes[position])
        for label in value if isinstance(value, set | frozenset | list | tuple) else (value,):
            vector[state_code(model, name, label)] = 1.0
    for name, value in _mapping(likelihoods, "likelihoods", "one weight per state").items():
        position = variable_position(model, name)
        if value is not None:
            weights[position] = _likelihood(name, model.states[name], value) * weights.get(position, 1.0)
    return weights


def _mapping(argument: Mapping[str, Any] | None, role: str, values: str) -> Mapping[str, Any]:
    if argument is None:
        return {}
    if not hasattr(argument, "items"):
        raise EvidenceError(
            f"The {role} must be a dict from a variable's name to {values}; got {type(argument).__name__}."
        )
    return argument


def _likelihood(name: str, labels: tuple[str, ...], value: object) -> np.ndarray:
    try:
        vector = real_array(value)
    except ValueError as error:
        raise EvidenceError(f"The likelihood of {name!r} must be a list of one number per state: {error}.") from None
    if vector.shape != (len(labels),):
        raise EvidenceError(
            f"The likelihood of {name!r} has shape {vector.shape}; expected ({len(labels)},). "
            "Give one weight per state, in the model's order."
        )
    valid = np.isfinite(vector) & (vector >= 0)
    if not valid.all():
        code = int(valid.argmin())
        raise EvidenceError(
            f"The likelihood of {name!r} is {vector[code]} for state {labels[code]!r}. "
            "Give finite weights of 0 or more, not their logarithms."
        )
    return vector
