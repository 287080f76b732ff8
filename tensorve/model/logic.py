"""Gates and constraints. Each is a finite-state machine, so its cost is linear in its number of variables."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from tensorve.errors import EvidenceError, ModelError
from tensorve.model.factor import Factor, read_scope
from tensorve.model.labels import SETS, Labels
from tensorve.model.machines import Machine, Rule, explore
from tensorve.model.polarity import on_by_variable, states_on

AllLabels = list[Sequence[str]]


def gate(variables: Iterable[str], at_least: int = 1, on: Any = None, *, name: str | None = None) -> Factor:
    """The conditional table of an output that is on exactly when at least so many of its inputs are.

    Args:
        variables: The inputs, then the output, which has two states.
        at_least: 1 is OR, and the number of inputs is AND.
        on: The label that counts as on, or a dict of them by variable. An input may have a set of them. It may be left
            out for a variable whose two labels plainly run from off to on, such as (no, yes) or (0, 1).

    >>> gate(["Pump", "Valve", "Pipe", "Flood"], at_least=2, on="failed")
    <gate over 4 variables>
    """
    scope = _scope(variables, "gate", 2)
    if isinstance(at_least, bool) or not isinstance(at_least, Integral) or not 1 <= int(at_least) < len(scope):
        raise ModelError(
            f"The gate of {scope[-1]!r} has {len(scope) - 1} inputs, so at_least must be a whole number from 1 to "
            f"{len(scope) - 1}, not {at_least!r}."
        )
    return Rule(scope, name, kind="gate", bind=partial(_gate, on_by_variable(scope, on, "gate"), int(at_least)))


def _gate(on: Mapping[str, Any], at_least: int, labels: AllLabels) -> Machine:
    *inputs, output = (states_on(*pair, own, "gate") for pair, own in zip(on.items(), labels, strict=True))
    if len(output) != 2 or output.sum() != 1:
        raise ModelError(f"The output of a gate has one state that is on and one that is off, but not {[*on][-1]!r}.")

    def step(so_far: int, i: int, symbol: int) -> int:
        # All counts that can no longer reach the threshold are the same.
        return max(min(so_far + symbol, at_least), at_least - len(inputs) + i)

    def finish(total: int) -> np.ndarray:
        return output == (total == at_least)

    return explore("gate", inputs, [2] * len(inputs), 0, step, finish, has_output=True, is_symmetric=True)


def gate_arguments(factor: Factor) -> tuple[int, list[list[int]]] | None:
    """For a gate in a model, `at_least`, and for each variable whether each of its states is on."""
    if not isinstance(factor, Machine) or factor.kind != "gate" or factor.outputs is None:
        return None
    # Entry k follows the inputs of which the first k are on.
    counts = np.arange(len(factor.moves) + 1)
    states = np.zeros_like(counts)
    for i, moves in enumerate(factor.moves):
        states = moves[states, (i < counts).astype(int)]
    flags = [symbols.tolist() for symbols in (*factor.symbols, factor.outputs[states[-1]].astype(int))]
    return int((states == states[-1]).argmax()), flags


def count(variables: Iterable[str], allowed: int | Iterable[int], on: Any = None, *, name: str | None = None) -> Factor:
    """A factor of a Markov network that is 1 where the number of variables that are on is allowed, and otherwise 0.

    Args:
        allowed: One number, or a set or a range of them.
        on: As for `gate`.
    """
    scope = _scope(variables, "count")
    numbers = allowed if isinstance(allowed, range) else list(allowed) if isinstance(allowed, Iterable) else [allowed]
    for number in (*numbers[:1], *numbers[-1:]) if isinstance(numbers, range) else numbers:
        if isinstance(number, bool) or not isinstance(number, Integral) or int(number) < 0:
            raise ModelError(f"A count allows whole numbers of 0 or more, not {number!r}. Give one, or a set of them.")
    known = numbers if isinstance(numbers, range) else set(numbers)
    is_allowed = [number in known for number in range(len(scope) + 1)]
    if not any(is_allowed):
        raise ModelError(f"A count of {len(scope)} variables is from 0 to {len(scope)}, and none of those is allowed.")
    return Rule(
        scope, name, kind="count", bind=partial(_count, "count", on_by_variable(scope, on, "count"), is_allowed)
    )


def clause(literals: Mapping[str, Any], *, name: str | None = None) -> Factor:
    """A factor of a Markov network that is 0 unless some variable has the label, or one of those, that it is given.

    >>> clause({"Rain": "no", "Wet": "yes"})
    <clause over 2 variables>
    """
    if not isinstance(literals, Mapping) or any(label is None for label in literals.values()):
        raise ModelError("A clause is a dict from each of its variables to the label that satisfies it.")
    scope = _scope(list(literals), "clause")
    return Rule(
        scope, name, kind="clause", bind=partial(_count, "clause", dict(literals), [False] + [True] * len(scope))
    )


def _count(kind: str, on: Mapping[str, Any], is_allowed: list[bool], labels: AllLabels) -> Machine:
    inputs = [states_on(*pair, own, kind) for pair, own in zip(on.items(), labels, strict=True)]
    changes = [number for number in range(1, len(is_allowed)) if is_allowed[number] != is_allowed[number - 1]] or [0]

    def step(so_far: int, i: int, symbol: int) -> int:
        # Counts past the last change are the same, and so are those that can no longer reach the first.
        return max(min(so_far + symbol, changes[-1]), changes[0] - len(inputs) + i)

    return explore(
        kind, inputs, [2] * len(inputs), 0, step, is_allowed.__getitem__, has_output=False, is_symmetric=True
    )


def all_different(variables: Iterable[str], *, name: str | None = None) -> Factor:
    """A factor of a Markov network that is 1 where no two variables have the same label, and otherwise 0."""
    return Rule(_scope(variables, "all-different"), name, kind="all-different", bind=_all_different)


def _all_different(labels: AllLabels) -> Machine:
    is_alike = all(set(own) == set(labels[0]) for own in labels)
    bits = {label: 1 << i for i, label in enumerate(dict.fromkeys(label for own in labels for label in own))}
    alphabets = [[bits[label] for label in (labels[0] if is_alike else own)] for own in labels]
    inputs = [
        np.array([alphabet.index(bits[label]) for label in own])
        for alphabet, own in zip(alphabets, labels, strict=True)
    ]
    later = [0] * len(labels)
    for i in reversed(range(len(labels) - 1)):
        later[i] = later[i + 1] | sum(alphabets[i + 1])

    def step(taken: int, i: int, symbol: int) -> int | None:
        return None if taken & (bit := alphabets[i][symbol]) else (taken | bit) & later[i]

    widths = list(map(len, alphabets))
    return explore("all-different", inputs, widths, 0, step, lambda _: True, has_output=False, is_symmetric=is_alike)


def automaton(
    variables: Iterable[str],
    start: Hashable,
    step: Callable[[Any, str, str], Hashable],
    *,
    accept: Callable[[Any], bool] | Collection[Hashable] | None = None,
    output: Callable[[Any], Any] | None = None,
    name: str | None = None,
) -> Factor:
    """A factor that is 1 where a finite-state machine accepts the labels of its variables, read in order.

    Args:
        start: The first state. A state is any hashable value but None.
        step: `step(state, variable, label)` gives the next state, or None to reject.
        accept: The final states that are accepted, or a function that tells them. By default all are.
        output: In place of `accept`, a function from the final state to a label. The last variable is then not read
            but has that label, and the factor is a conditional table.

    >>> automaton(["A", "B", "Sum"], 0, lambda total, name, label: total + int(label), output=str)
    <automaton over 3 variables>
    """
    scope = _scope(variables, "automaton", 1 + (output is not None))
    if not callable(step) or not (output is None or callable(output)):
        raise ModelError("An automaton's `step` and `output` are functions. The order is variables, start, step.")
    if start is None or not isinstance(start, Hashable):
        raise ModelError(f"An automaton's state is any hashable value but None, and its start is {start!r}.")
    if accept is not None and (output or not (callable(accept) or isinstance(accept, (*SETS, range)))):
        raise ModelError("Give an automaton either `accept`, which is a set of states or a function, or else `output`.")
    return Rule(scope, name, kind="automaton", bind=partial(_automaton, scope, start, step, accept, output))


def _automaton(
    scope: tuple[str, ...], start: Hashable, step: Any, accept: Any, output: Any, labels: AllLabels
) -> Machine:
    def checked_step(state: Any, i: int, symbol: int) -> Hashable:
        after = step(state, scope[i], labels[i][symbol])
        if not isinstance(after, Hashable) or (output and after is None):
            rule = "With an output nothing may be rejected." if after is None else "Use a tuple or a frozenset."
            raise ModelError(f"From {state!r} at {scope[i]}={labels[i][symbol]}, an automaton gave {after!r}. {rule}")
        return after

    def finish(state: Any) -> Any:
        if not output:
            return accept is None or (accept(state) if callable(accept) else state in accept)
        try:
            return np.arange(len(labels[-1])) == last.code(output(state))
        except EvidenceError as error:
            raise ModelError(f"An automaton ends in the state {state!r}, but {error}") from None

    last, widths = Labels.of(scope[-1], labels[-1]), list(map(len, labels[:-1] if output else labels))
    inputs = [np.arange(width) for width in widths]
    return explore(
        "automaton", inputs, widths, start, checked_step, finish, has_output=bool(output), is_symmetric=False
    )


def _scope(variables: Iterable[str], kind: str, least: int = 1) -> tuple[str, ...]:
    if len(scope := read_scope(variables)) < least:
        raise ModelError(f"This {kind} has {len(scope)} variables. List its inputs{', then its output' * (least - 1)}.")
    return scope
