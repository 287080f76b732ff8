"""Which states of a variable are on, and whether its labels say so by themselves.

The words only ever confirm or refuse that order. They never turn a table round, so a word that is absent here costs
the user an argument and not a wrong number.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.model.labels import SETS, Labels
from tensorve.text import some

_OFF = """0 off no n not non false f absent none nil never neg negative - low lo down closed inactive disabled ok okay
    normal nominal good fine well healthy working works intact safe clear without"""
_ON = """on yes y true t present pos positive + high hi up open active enabled fail fails failed failure fault faulty
    broken bad abnormal sick ill infected diseased severe with"""
_SIDES = dict.fromkeys(_OFF.split(), -1) | dict.fromkeys(_ON.split(), 1)
_NUMBERED = re.compile(r"(\D*?)(-?\d+(?:\.\d+)?)")


def on_by_variable(scope: Sequence[str], on: Any, kind: str) -> dict[str, Any]:
    """From one label for all, or a dict for some."""
    given = dict(on.items()) if hasattr(on, "items") else dict.fromkeys(scope, on)
    for unknown in given.keys() - scope:
        raise ModelError(f"`on` names {unknown!r}, which is not in this {kind}. {suggest(unknown, scope)}")
    return {name: given.get(name) for name in scope}


def states_on(name: str, on: Any, labels: Sequence[str], kind: str) -> np.ndarray:
    """1 for each state that is on, and 0 for the others."""
    if on is None and (len(labels) != 2 or not runs_upward(labels)):
        raise ModelError(
            f"A {kind} must know which state of {name!r} is on, and {some(labels)} do not plainly run from off to "
            f"on. Pass on={labels[0]!r} or on={labels[-1]!r}, or a dict from each variable to its label."
        )
    advice = " Where variables differ, give `on` a dict from each name to its label."
    named = [labels[1]] if on is None else on if isinstance(on, SETS) else [on]
    found = np.zeros(len(labels), int)
    found[[code_of(name, labels, label, "on", advice) for label in named]] = 1
    return found


def code_of(name: str, labels: Sequence[str], label: Any, argument: str, advice: str) -> int:
    try:
        return Labels.of(name, labels).code(label, advice)
    except EvidenceError as error:
        raise ModelError(f"`{argument}` is {label!r}, but {error}") from None


def runs_upward(labels: Sequence[str]) -> bool | None:
    """True for (no, yes), (none, mild, severe) and (s1, s2), False for their reverses, and None for (red, green)."""
    numbered = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
    if len(numbered) == len(labels) and len({match[1] for match in numbered}) == 1:
        numbers = [float(match[2]) for match in numbered]
        return numbers == sorted(numbers)
    first, last = _side(labels[0]), _side(labels[-1])
    return None if first == last else first < last


@lru_cache(maxsize=1024)
def _side(label: str) -> int:
    """-1 for off, 1 for on and 0 for neither. A label such as "no fever" or "NotWorking" is its first word's."""
    first, *rest = re.split(r"[\s_]+|(?<=[a-z])(?:-|(?=[A-Z]))", label.strip())
    side = _SIDES.get(first.casefold(), 0)
    if not rest:
        return side
    is_negation = first.casefold() in ("no", "not", "non", "without")
    return -(_side(" ".join(rest)) or 1) if is_negation else 0
