"""Noisy-OR and noisy-max as users state them. Which state is off is settled by the labels of the model they join."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorve.errors import ModelError
from tensorve.model.arrays import freeze
from tensorve.model.factor import Factor, States
from tensorve.model.labelled import Axis, ordered_table, read_table
from tensorve.model.noisy_table import NoisyMax, check_effects, noisy_scope
from tensorve.model.polarity import code_of, on_by_variable, runs_upward, states_on
from tensorve.text import some

_ENDS = ("first", "last")


def noisy_or(
    variables: Iterable[str], strengths: Any, leak: float = 0.0, on: Any = None, *, name: str | None = None
) -> NoisyMax:
    """The table of a child that each parent which is on may switch on. Every variable has two states.

    Args:
        variables: The parents, then the child.
        strengths: The probability that a parent alone switches the child on: one number for all, a list with one for
            each, or a dict or a Series by the parents' names.
        leak: The probability that the child is on with no parent on.
        on: The label that counts as on, or a dict of them by variable. It may be left out for a variable whose labels
            plainly run from off to on, such as (no, yes) or (0, 1).
    """
    scope = noisy_scope(variables)
    parents, owner = scope[:-1], "the strengths of a noisy-OR"
    chances = ordered_table(*read_table(strengths, ["parents"], owner), [("parents", parents)], owner)
    if chances.shape not in ((), (len(parents),)):
        raise ModelError(f"A noisy-OR of {len(parents)} parents needs one strength or one each; got {chances.shape}.")
    spontaneous = freeze(leak, "the leak of a noisy-OR")
    if spontaneous.ndim or not all(0 <= p <= 1 for p in np.append(chances, spontaneous)):
        raise ModelError("The strengths and the leak of a noisy-OR are probabilities. Give numbers from 0 to 1.")
    labels = on_by_variable(scope, on, "noisy-OR")
    effects = [[[1, 0], [1 - p, p]] for p in np.broadcast_to(chances, len(parents))]
    upward = NoisyMax(scope, effects, [1 - spontaneous, spontaneous], "first", name)
    return upward.awaiting(partial(_or_in_model, upward, labels), is_labelled=on is not None)


def _or_in_model(upward: NoisyMax, on: Mapping[str, Any], states: States) -> NoisyMax:
    """`upward` has every variable's states as off and then on."""
    *parents, child = orders = [_off_and_on(name, states[name], on.get(name)) for name in upward.variables]
    if all(order == [0, 1] for order in orders):
        return upward
    effects = [effect[np.ix_(parent, child)] for effect, parent in zip(upward.effects, parents, strict=True)]
    idle = [(parent[0],) for parent in parents]
    return NoisyMax(upward.variables, effects, upward.leak[child], _ENDS[child[0]], upward.name, idle)


def _off_and_on(name: str, labels: Sequence[str], on: Any) -> list[int]:
    if len(labels) != 2:
        raise ModelError(
            f"A noisy-OR has the shape of variables with two states, but {name!r} has {len(labels)}. Use tv.noisy_max."
        )
    if (order := states_on(name, on, labels, "noisy-OR")).sum() != 1:
        raise ModelError(f"In a noisy-OR one state of {name!r} is on and the other off, but `on` is {on!r}.")
    return order.tolist()


def noisy_max(
    variables: Iterable[str], effects: Any, leak: Any = None, *, off: Any = None, name: str | None = None
) -> NoisyMax:
    """The table of a child that takes the most severe of independent effects, one from each parent and a leak.

    Args:
        variables: The parents, then the child, whose states are in order of severity, upward or downward.
        effects: For each parent a table (its states, the child's states), in a list or in a dict by name. A row is the
            child's distribution if that parent, in that state, acted alone.
        leak: The child's distribution if no parent acts. By default it is then off.
        off: The child's least severe state: "first", "last" or its label. It may be left out where the labels, or
            failing that the effects, show that it is the first.
    """
    *parents, child = scope = noisy_scope(variables)
    if isinstance(effects, Mapping):
        if effects.keys() != set(parents):
            raise ModelError(f"The effects on {child!r} name {some(list(effects))}; its parents are {some(parents)}.")
        effects = [effects[parent] for parent in parents]
    check_effects(scope, effects, leak)
    given: dict[tuple[str, ...], Any] = {
        (parent, child): effect for parent, effect in zip(parents, effects, strict=True)
    }
    tables = {
        own: read_table(values, own, _owner(own))
        for own, values in (given if leak is None else {**given, (child,): leak}).items()
    }
    is_labelled = off not in (None, *_ENDS) or any(isinstance(a, tuple) for _, axes in tables.values() for a in axes)
    as_given = _assembled(scope, {own: table for own, (table, _) in tables.items()}, off == "last", name)
    return as_given.awaiting(partial(_max_in_model, scope, tables, off, name), is_labelled)


def effects_of(factor: Factor) -> tuple[tuple[np.ndarray, ...], np.ndarray, str] | None:
    """For a noisy table, the `effects`, `leak` and `off` from which `noisy_max` makes it."""
    return (factor.effects, factor.leak, factor.off) if isinstance(factor, NoisyMax) else None


def _max_in_model(
    scope: tuple[str, ...],
    given: Mapping[tuple[str, ...], tuple[np.ndarray, list[Axis]]],
    off: Any,
    name: str | None,
    states: States,
) -> NoisyMax:
    tables = {
        own: ordered_table(table, found, [(variable, states[variable]) for variable in own], _owner(own))
        for own, (table, found) in given.items()
    }
    child, labels = scope[-1], states[scope[-1]]
    if off is None:
        upward = runs_upward(labels)
        if upward is None:
            effects = [table for table in tables.values() if table.ndim == 2]
            upward = all((effect[:, 0] == 1).any() for effect in effects)
        if not upward:
            raise ModelError(
                f"A noisy-max must know which state of {child!r} is the least severe, and {some(labels)} do not "
                f"plainly begin with it. Pass off={labels[0]!r} or off={labels[-1]!r}."
            )
    elif off not in _ENDS:
        code = code_of(child, labels, off, "off", " It may also be 'first' or 'last'.")
        if 0 < code < len(labels) - 1:
            raise ModelError(f"off={off!r} is in the middle of {some(labels)}. Declare {child!r} in order of severity.")
        off = _ENDS[code > 0]
    return _assembled(scope, tables, off == "last", name)


def _assembled(
    scope: tuple[str, ...], tables: Mapping[tuple[str, ...], np.ndarray], is_downward: bool, name: str | None
) -> NoisyMax:
    effects = [tables[parent, scope[-1]] for parent in scope[:-1]]
    return NoisyMax(scope, effects, tables.get(scope[-1:]), _ENDS[is_downward], name)


def _owner(scope: tuple[str, ...]) -> str:
    return f"the effect of {scope[0]!r} on {scope[1]!r}" if len(scope) > 1 else f"the leak of {scope[0]!r}"
