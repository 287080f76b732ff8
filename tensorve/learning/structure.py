"""A network with flat tables, from a list of edges and the labels that a table of cases shows."""

import warnings
from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import numpy as np

from tensorve.cases.columns import column_names, declared_categories, is_frame, is_from_pandas, read_column
from tensorve.cases.matching import match_columns
from tensorve.errors import EvidenceError, ModelError, OptionError, TooLargeError, suggest
from tensorve.model import BayesianNetwork, Factor
from tensorve.model.factor import MAX_TABLE_CELLS
from tensorve.model.labels import MISSING, Labels, folded, read_numbers, spellings, state_labels
from tensorve.text import some

MOST_STATES, MOST_FRACTIONS = 1000, 20
"""A column with more distinct values is taken for an identifier, or for a measurement."""
_RESTARTS = 7


def is_structure(model: Any) -> bool:
    """Whether this is a list of edges, or a graph of networkx or pgmpy that has no tables."""
    if hasattr(model, "is_directed"):
        return not getattr(model, "cpds", None)
    return isinstance(model, Iterable) and not isinstance(model, str | Mapping) and not is_frame(model)


def restarts_for_edges(restarts: int | None, experience: Any) -> int:
    """Flat tables are no guess at all, so by default several starts are tried."""
    if experience is not None:
        raise OptionError("`experience` weighs a model's own tables, and edges have none. Give a prior instead.")
    return _RESTARTS if restarts is None else restarts


def bare_network(graph: Any) -> BayesianNetwork:
    """The network with these edges, in which each variable has one state."""
    if hasattr(graph, "is_directed"):
        if not graph.is_directed():
            raise ModelError("fit learns Bayesian networks, and this graph is not directed. Give its arcs directions.")
        graph = [*map(str, graph.nodes), *((str(a), str(b)) for a, b in graph.edges())]
    parents: dict[str, dict[str, None]] = {}
    for edge in sorted(graph, key=str) if isinstance(graph, set | frozenset) else graph:
        names = [edge] if isinstance(edge, str) else edge
        if not isinstance(names, list | tuple) or len(names) != 2 - isinstance(edge, str):
            raise ModelError(
                f"An edge is a pair (parent, child), and a lone variable is its name, but one is {edge!r}."
            )
        for name in map(str, names):
            parents.setdefault(name, {})
        parents[str(names[-1])].update(dict.fromkeys(map(str, names[:-1])))
    if not parents:
        raise ModelError("The list of edges is empty. Give pairs such as ('Rain', 'Wet').")
    for name, own in parents.items():
        if name in own:
            raise ModelError(f"The edge from {name!r} to itself is a cycle. Remove it.")
    return _flat(dict.fromkeys(parents, 1), parents)


def flat_network(bare: BayesianNetwork, frames: Iterable[Any], states: Any, real_gaps: bool) -> BayesianNetwork:
    """The `bare_network` with the states that are given, and otherwise those that the `frames` of one table show."""
    if not isinstance(states, Mapping | None):
        raise ModelError("`states` must map variables to their labels or their number, as in {'Hidden': 3}.")
    given = {name: state_labels(name, own) for name, own in (states or {}).items()}
    for name in given.keys() - bare.index.keys():
        raise ModelError(f"`states` names {name!r}, which is in no edge. {suggest(name, bare.variables)}")
    seen: dict[str, dict[str, int]] = {name: {} for name in bare.variables if name not in given}
    doubts: dict[str, str] = {}
    for frame in frames if seen else ():
        if not is_frame(frame):
            raise EvidenceError(
                f"To learn the states from the data, it must be a data frame, not a {type(frame).__name__}. For an "
                "array of codes, give all of them in `states`."
            )
        positions = match_columns(bare, headers := column_names(frame), seen)
        for name, own in seen.items():
            if name not in positions:
                raise EvidenceError(
                    f"No column is called {name!r}. {suggest(name, map(str, headers))} If it is hidden, say how many "
                    f"states it has, as in states={{{name!r}: 2}} or --states {name}=2."
                )
            if doubt := _add_labels(name, own, frame, positions[name]):
                doubts[name] = doubt
    for name, doubt in () if real_gaps else doubts.items():
        advice = "If they are gaps, pass real_gaps=True or --real-gaps"
        warnings.warn(f"The column of {name!r} {doubt}. {advice}.", stacklevel=3)
    found = {name: given.get(name) or _labels(name, seen[name]) for name in bare.variables}
    return _flat(found, bare.parents)


def _add_labels(name: str, seen: dict[str, int], frame: Any, position: int) -> str | None:
    """Each with its place among the column's declared categories, or else 0. Returns any doubt about its gaps."""
    column, nothing = read_column(frame, position), Labels(name, {})
    categories = declared_categories(frame, position)
    is_declared, values = categories is not None, categories or column.values
    shown = range(len(values)) if is_declared else np.flatnonzero(np.bincount(column.indices.astype(int) + 1)[1:])
    for index in shown[: 2 * MOST_STATES]:
        value = values[index]
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        if nothing.cell(value) != MISSING:
            texts = spellings(value)
            label = texts[-1] if isinstance(value, float | np.floating) else texts[0].strip()
            seen.setdefault(label, index if is_declared else 0)
    if len(seen) > MOST_STATES:
        raise _too_many(name, f"more than {MOST_STATES:,} distinct values")
    if is_declared or not any(isinstance(value, str) for value in values):
        return None
    if "NA" in values and seen and all(len(label) == 2 and label.isupper() for label in seen):
        return "has cells 'NA', which are read as gaps. If that is a state, list it in `states`"
    if is_from_pandas(frame) and 2 * (column.indices < 0).sum() > len(frame):
        return (
            "is mostly gaps. pandas reads labels such as 'None' as gaps, unless read_csv is given keep_default_na=False"
        )
    return None


def _too_many(name: str, what: str) -> EvidenceError:
    return EvidenceError(
        f"The column of {name!r} has {what}, and so looks like a measurement or an identifier. Cut it into a few "
        "intervals, or list its labels in `states` if each really is a state."
    )


def _labels(name: str, seen: Mapping[str, int]) -> list[str]:
    """Numbers are in the order of their values, and words in that of the alphabet."""
    if not seen:
        raise EvidenceError(f"The column of {name!r} is empty. Say which states it has, as in states={{{name!r}: 2}}.")
    keys: dict[str, Any] = {label: [*read_numbers(label), folded(label)][0] for label in seen}
    if sum(not isinstance(key, str) and key != int(key) for key in keys.values()) > MOST_FRACTIONS:
        raise _too_many(name, f"{len(seen):,} distinct numbers")
    labels = sorted(seen, key=lambda label: (seen[label], isinstance(keys[label], str), keys[label], label))
    first: dict[Any, str] = {}
    for label in labels if not any(seen.values()) else ():
        if first.setdefault(keys[label], label) != label:
            raise EvidenceError(
                f"The column of {name!r} has both {first[keys[label]]!r} and {label!r}, which may be one state or two. "
                f"List its states, as in states={{{name!r}: [...]}} or --states {name}=A,B. It shows {some(labels)}."
            )
    return labels


def _flat(states: Mapping[str, Any], parents: Mapping[str, Iterable[str]]) -> BayesianNetwork:
    sizes, factors = {name: len(state_labels(name, own)) for name, own in states.items()}, []
    for name, own in parents.items():
        shape = [sizes[variable] for variable in (*own, name)]
        if prod(shape) > MAX_TABLE_CELLS or len(shape) > 64:
            raise TooLargeError(
                f"The table of {name!r}, with {len(shape) - 1} parents, would pass the limit of {MAX_TABLE_CELLS:,} "
                "entries or 64 axes. Give it fewer parents; in a classifier, let the arcs lead away from the class."
            )
        factors.append(Factor([*own, name], np.full(shape, 1 / shape[-1])))
    return BayesianNetwork(states, factors)
