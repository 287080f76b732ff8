"""What XDSL cannot say, as JSON in a comment that other programs skip: names and labels that are not identifiers, the
order of variables and states, the names that tie tables, and which nodes are gates.

The file is a whole model without it. `as_stored` gives that model and the notes, and `restored` undoes this.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tensorve.io import export
from tensorve.io.source import warn
from tensorve.model import BayesianNetwork, DynamicNetwork, Factor, InfluenceDiagram, gate
from tensorve.model.dynamic import lagged
from tensorve.model.logic import gate_arguments
from tensorve.model.noisy import effects_of, noisy_max
from tensorve.text import some

START, END = "<!-- tensorve ", " -->"
_GATE_CELLS = 1 << 12
"""A larger AND or OR is written as a noisy-max."""

States = Mapping[str, Sequence[str]]


def comment(notes: Mapping[str, Any]) -> str:
    return START + json.dumps(notes).replace("--", "-\\u002d") + END


def tables_of(model: Any) -> dict[str, Factor]:
    """Each conditional table, by its child; for a later slice, with "[t]" after that."""
    if isinstance(model, DynamicNetwork):
        return tables_of(model.first) | {f"{factor.variables[-1]}[t]": factor for factor in model.transition}
    return {factor.variables[-1]: factor for factor in model.factors}


def as_stored(model: Any) -> tuple[Any, dict[str, Any], set[str]]:
    """The model as XDSL holds it, the notes, and the keys of the tables that are functions of their parents."""
    own = tables_of(model)
    utilities = [factor.name for factor in getattr(model, "utilities", ())]
    ids = export.identifiers([*model.variables, *utilities], "n")
    forms = {key: _as_node(factor) for key, factor in own.items()}
    # The child of a noisy-max has its least severe state last.
    flipped = {factor.variables[-1] for factor in forms.values() if getattr(factor, "off", None) == "first"}
    labels = {name: export.identifiers(states, "s") for name, states in model.states.items()}
    orders = {name: list(range(len(labels[name])))[:: -1 if name in flipped else 1] for name in model.variables}
    order = getattr(model, "first", model).topological_order
    states = {
        ids[name]: [labels[name][model.states[name][code]] for code in orders[name]]
        for name in map(model.variables.__getitem__, order)
    }
    result = _converted(model, states, ids, orders, lambda key, factor, convert: convert(forms[key], None))

    def key_of(key: str) -> str:
        return ids[child := own[key].variables[-1]] + key[len(child) :]

    notes = {
        "names": {new: name for name, new in ids.items() if new != name},
        "states": {
            ids[name]: {new: label for label, new in labels[name].items()}
            for name in model.variables
            if tuple(states[ids[name]]) != model.states[name]
        },
        "order": [ids[name] for name in model.variables] if list(order) != sorted(order) else [],
        "tables": {key_of(key): factor.name for key, factor in own.items() if factor.name != key},
        "gates": {key_of(key): found for key, factor in own.items() if (found := gate_arguments(factor))},
    }
    if lost := [key for key, f in own.items() if f.decomposes and not (forms[key].decomposes or gate_arguments(f))]:
        warn(
            f"XDSL has no node for the factor of {some(lost, 1)}, so the file gets its full table and not its "
            "parameters. Queries give the same answers, but may cost more."
        )
    functions = {key_of(key) for key, factor in own.items() if factor.decomposes and not factor.parameters}
    return result, {kind: entries for kind, entries in notes.items() if entries}, functions


def _as_node(factor: Factor) -> Factor:
    """A noisy-max in which each parent has a state with no effect, or else a plain table."""
    if (found := effects_of(factor)) and all(factor.idle):  # type: ignore[attr-defined]
        return factor
    if not found and prod(factor.shape) > _GATE_CELLS and (arguments := gate_arguments(factor)):
        at_least, (*inputs, output) = arguments
        if at_least in (1, len(inputs)):
            # An AND is an OR of the states that are off.
            acting, result = int(at_least == 1), np.eye(2)[output]
            effects = [
                np.where(np.array(own)[:, None] == acting, result[:, acting], 1 - result[:, acting]) for own in inputs
            ]
            noisy = noisy_max(factor.variables, effects, off="last" if result[0, acting] else "first")
            return noisy.renamed(factor.variables, factor.name)
    export.check_tables([factor])
    return Factor(factor.variables, factor.values, factor.name)


def restored(model: Any, notes: Mapping[str, Any]) -> Any:
    """A gate or a tie that the tables no longer bear out, because the file was edited, is left out."""
    ids = [*model.variables, *(factor.name for factor in getattr(model, "utilities", ()))]
    names = {own: notes.get("names", {}).get(own, own) for own in ids}
    labels = {own: dict(zip(states, states, strict=True)) for own, states in model.states.items()}
    labels |= {own: new for own, new in notes.get("states", {}).items() if new.keys() == labels.get(own, {}).keys()}
    orders = {own: [model.codes[own][label] for label in labels[own]] for own in model.variables}
    listed = dict.fromkeys([*filter(labels.__contains__, notes.get("order", ())), *model.variables])
    states = {names[own]: list(labels[own].values()) for own in listed}
    first: dict[str, Factor] = {}
    changed = []

    def finished(key: str, factor: Factor, convert: Callable[[Factor, Any], Factor]) -> Factor:
        factor = convert(factor, name := notes.get("tables", {}).get(key))
        if key in notes.get("gates", {}):
            at_least, on = notes["gates"][key]
            own = {v: states[v if v in states else v.rpartition("[t-")[0]] for v in factor.variables}
            labelled = {v: {own[v][i] for i in np.flatnonzero(flags)} for v, flags in zip(own, on, strict=True)}
            rebuilt = gate(factor.variables, at_least, labelled, name=name).ordered(own)
            if _same(_as_node(rebuilt), factor):
                return rebuilt
            changed.append(key)
        tie = name or factor.variables[-1] + "[t]" * key.endswith("[t]")
        if not _same(first.setdefault(tie, factor), factor):
            changed.append(key)
            return factor.called(f"{factor.variables[-1]} (edited)")
        return factor

    result = _converted(model, states, names, orders, finished)
    if changed:
        warn(f"The table of {some(changed)} was edited, so it is no longer a gate or tied to others.")
    return result


def _same(first: Factor, second: Factor) -> bool:
    a, b = (list(factor.parameters.values()) for factor in (first, second))
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def _converted(
    model: Any, states: States, names: Mapping[str, str], orders: Mapping[str, list[int]], finish: Callable[..., Factor]
) -> Any:
    """With other `names`, and each variable's states in `orders`. `finish(key, factor, convert)` makes a table."""

    def convert(factor: Factor, name: str | None) -> Factor:
        pairs = [model.axes.split(v) if isinstance(model, DynamicNetwork) else (v, 0) for v in factor.variables]
        scope, own = [lagged(names[v], lag) for v, lag in pairs], [orders[v] for v, _ in pairs]
        if not (found := effects_of(factor)):
            return Factor(scope, factor.values[np.ix_(*own)], name)
        (effects, leak, off), (*parents, child) = found, own
        off = off if child == sorted(child) else {"first": "last", "last": "first"}[off]
        tables = [effect[np.ix_(parent, child)] for effect, parent in zip(effects, parents, strict=True)]
        return noisy_max(scope, tables, leak[child], off=off).renamed(scope, name)

    tables = {key: finish(key, factor, convert) for key, factor in tables_of(model).items()}
    ranks = {name: rank for rank, name in enumerate(states)}
    factors = sorted((tables.pop(v) for v in model.variables if v in tables), key=lambda f: ranks[f.variables[-1]])
    if isinstance(model, DynamicNetwork):
        return DynamicNetwork(BayesianNetwork(states, factors), tables.values(), [names[v] for v in model.shared])
    if not isinstance(model, InfluenceDiagram):
        return BayesianNetwork(states, factors)
    decisions = {names[name]: [names[v] for v in known] for name, known in model.decisions.items()}
    utilities = [convert(factor, names[str(factor.name)]) for factor in model.utilities]
    return InfluenceDiagram(states, factors, decisions, utilities, {names[n]: w for n, w in model.weights.items()})
