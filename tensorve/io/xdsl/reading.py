"""Reading XDSL. A chance node is given by a table, by a function of its parents, or as a noisy-max."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorve.errors import ModelError, suggest
from tensorve.io.assembly import Assembly
from tensorve.io.markup import Document, Element
from tensorve.io.name_lists import NameLists
from tensorve.io.source import FilePath, warn
from tensorve.io.xdsl import notes
from tensorve.model import BayesianNetwork, DynamicNetwork
from tensorve.model.dynamic import MAX_LAG, lagged
from tensorve.model.editing import with_origin
from tensorve.model.noisy import noisy_max
from tensorve.text import quote

# In the tables that this release saves, the first parent is the fastest.
_KNOWN_AGRUM = "aGrUM 3.3.1"
_UNROLL = "Unroll the network in GeNIe and save the result."
_PAYOFFS = "utility", "mau"
_KEPT = frozenset(
    {"id", "dynamic", "state", "parents", "probabilities", "resultingstates", "strengths", "parameters"}
    | {"utilities", "weights"}
)
"""The attributes and parts of a node that are written again."""


def read(path: FilePath, encoding: str | None) -> Any:
    # <genie> holds the drawing, and with it the submodels, which only group nodes for display.
    document = Document(path, encoding, opaque=("genie", "cases"))
    root = document.root
    if root.tag != "smile":
        advice = "This is XMLBIF: name the file .xmlbif." if root.tag == "bif" else "Save the model from GeNIe again."
        raise document.error(root.line, f"expected <smile> as the root element, found {quote(root.tag)}. {advice}")
    nodes = document.one(root, "nodes", "<smile>")
    if not nodes.children:
        raise document.error(nodes.line, "the network has no nodes. Expected at least one.")
    assembly = Assembly(document.error, document.undecoded)
    named = [(document.attribute(node, "id"), node) for node in nodes.children]
    for name, node in named:
        if node.tag in (*_DEFINITIONS, "decision"):
            assembly.declare(node.line, name, [document.attribute(state, "id") for state in node.all("state")])
        elif node.tag not in _PAYOFFS:
            kind = "a continuous node, given by an equation" if node.tag == "equation" else None
            raise assembly.refuse(node.line, name, kind or f"a node of type {quote(node.tag)}")
    agrum, lists, sums = _agrum_release(root), NameLists(dict(named), document.error), dict[str, Any]()
    for name, node in named:
        listed = document.optional(node, "parents", repr(name))
        parents = lists.split(listed.line, listed.text) if listed else []
        if len(parents) > 1 and agrum:
            if agrum != _KNOWN_AGRUM:
                raise document.error(
                    node.line,
                    f"{quote(agrum)} saved this file, and aGrUM has listed parents in the opposite order to GeNIe, "
                    f"so the table of {name!r} is ambiguous. Save the model as BIF, or use from_pyagrum.",
                )
            parents = parents[::-1]
        if node.tag == "decision":
            assembly.add_decision(node.line, name, parents)
        elif node.tag == "utility":
            table = document.one(node, "utilities", repr(name))
            assembly.add_utility(node.line, name, parents, table.text, table.line_of)
        elif node.tag == "mau":
            sums[name] = _summed(document, assembly, node, parents, sums)
        else:
            _DEFINITIONS[node.tag](document, assembly, node, [*parents, name])
    assembly.weights = _weights(assembly, sums)
    model = assembly.finish("a definition")
    has_plate = any(node.attributes.get("dynamic", "normal") != "normal" for node in nodes.children)
    if has_plate or any(section.children for section in root.all("dynamic")):
        if not isinstance(model, BayesianNetwork):
            raise document.error(nodes.line, f"this is a dynamic network with decisions or utilities. {_UNROLL}")
        model = _dynamic(document, nodes, model)
    model = _with_notes(document, model)
    with_origin(getattr(model, "first", model), _origin(document, named, list(sums)))
    return model


def _summed(
    document: Document, assembly: Assembly, node: Element, parents: list[str], earlier: Mapping[str, Any]
) -> dict[str, float]:
    """The weight of each parent of a `mau` node."""
    name = node.attributes["id"]
    if node.all("expressions", "expression"):
        raise document.error(node.line, f"{name!r} combines its utilities by a formula. Only weighted sums are read.")
    for parent in parents:
        if parent not in assembly.utilities and parent not in earlier:
            raise document.error(node.line, f"{name!r} adds up {parent!r}, which is no utility that comes before it.")
    if not parents:
        return {}
    listed = document.one(node, "weights", repr(name))
    weights = assembly.numbers(listed.text, len(parents), f"the weights of {name!r}", listed.line_of)
    return dict(zip(parents, weights.tolist(), strict=True))


def _weights(assembly: Assembly, sums: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """Every node that no other adds up counts once in the total."""
    weights: dict[str, float] = {}
    for name, parts in reversed(list(sums.items())):
        for part, weight in parts.items():
            weights[part] = weights.get(part, 0) + weight * weights.get(name, 1)
    return {name: weights.get(name, 1) for name in assembly.utilities}


def _with_notes(document: Document, model: Any) -> Any:
    text = document.between(notes.START, notes.END)
    try:
        return model if text is None else notes.restored(model, json.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        warn(f"The comment that tensorve left in {document.path} no longer fits the nodes, and is passed over.")
        return model


def _origin(document: Document, named: list[tuple[str, Element]], sums: list[str]) -> dict[str, Any]:
    drawn = document.between("<genie", "</genie>")
    parts = {part.tag for part in document.root.children} - {"nodes", "dynamic", "extensions"}
    for _, node in named:
        parts.update(node.attributes, (part.tag for part in node.children))
        parts.update(key for state in node.all("state") for key in state.attributes)
    origin = {
        "id": document.root.attributes.get("id"),
        "genie": drawn and f"<genie{drawn}</genie>",
        "deterministic": tuple(name for name, node in named if node.tag == "deterministic"),
        "total": sums[-1] if sums else None,
        "lost": tuple(sorted(parts - _KEPT) + sums[:-1]),
    }
    return {key: value for key, value in origin.items() if value}


def _agrum_release(root: Element) -> str | None:
    programs = (genie.attributes.get("app", "") for part in root.all("extensions") for genie in part.all("genie"))
    return next((program for program in programs if program.startswith("aGrUM")), None)


def _dynamic(document: Document, nodes: Element, first: BayesianNetwork) -> DynamicNetwork:
    """A node's own table serves slice 0. One under <dynamic> has its ordinary parents and then the earlier ones."""
    kinds = {
        name: node.attributes.get("dynamic", "normal")
        for name, node in zip(first.variables, nodes.children, strict=True)
    }
    for node, (name, kind) in zip(nodes.children, kinds.items(), strict=True):
        if kind not in ("normal", "plate", "anchor") or (
            kind != "plate" and "plate" in map(kinds.get, first.parents[name])
        ):
            raise document.error(node.line, f"{name!r} is a terminal node, which only the last slice has. {_UNROLL}")
    factors, lists = {}, NameLists(first.states, document.error)
    for node in (node for section in document.root.all("dynamic") for node in section.children):
        name, order = document.attribute(node, "id"), document.attribute(node, "order")
        if kinds.get(name) != "plate":
            raise document.error(node.line, f"{name!r} has a table for later slices, but is no node in the plate.")
        if node.tag not in _DEFINITIONS or not (order.isascii() and order.isdigit() and 0 < int(order[:9]) <= MAX_LAG):
            raise document.error(node.line, f"expected a chance node with an order from 1 to {MAX_LAG} for {name!r}.")
        if name in factors:
            raise document.error(
                node.line,
                f"{name!r} has parents in several earlier slices, whose order in its table is not known. {_UNROLL}",
            )
        parents = document.optional(node, "parents", repr(name))
        earlier = lists.split(parents.line, parents.text) if parents else []
        if outside := [parent for parent in earlier if kinds.get(parent) != "plate"]:
            raise document.error(
                node.line, f"{name!r} has the earlier parent {outside[0]!r}, which is not in the plate."
            )
        if not earlier and int(order) > 1:
            raise document.error(node.line, f"the table of order {order} of {name!r} names no earlier parent.")
        states = {parent: first.states[parent] for parent in first.parents[name] if kinds[parent] != "anchor"}
        states |= {lagged(parent, int(order)): first.states[parent] for parent in earlier} | {name: first.states[name]}
        assembly = Assembly(document.error, document.undecoded)
        for variable, labels in states.items():
            assembly.declare(node.line, variable, labels)
        # With flat tables for the parents it is a network of its own, whose faults are traced to this place.
        for parent in list(states)[:-1]:
            assembly.add(node.line, [parent], np.full(len(states[parent]), 1 / len(states[parent])))
        _DEFINITIONS[node.tag](document, assembly, node, list(states))
        factors[name] = assembly.finish("a definition").factors[-1].renamed(states, None)
    try:
        return DynamicNetwork(first, factors.values(), [name for name, kind in kinds.items() if kind != "plate"])
    except ModelError as error:
        raise document.error(nodes.line, str(error)) from None


def _table(document: Document, assembly: Assembly, node: Element, scope: list[str]) -> None:
    table = document.one(node, "probabilities", repr(scope[-1]))
    assembly.add_flat(node.line, scope, table.text, table.line_of)


def _deterministic(document: Document, assembly: Assembly, node: Element, scope: list[str]) -> None:
    child, shape = scope[-1], assembly.reserve(node.line, scope)
    element = document.one(node, "resultingstates", repr(child))
    count = math.prod(shape[:-1])
    results = element.text.split(maxsplit=count)
    if len(results) != count:
        raise document.error(
            element.line,
            f"{child!r} needs {count} resulting states, one per configuration of its parents, but has "
            f"{'more' if len(results) > count else len(results)}.",
        )
    codes = {label: code for code, label in enumerate(assembly.states[child])}
    values = np.zeros((count, shape[-1]))
    try:
        values[np.arange(count), [codes[label] for label in results]] = 1
    except KeyError as error:
        (label,) = error.args
        raise document.error(element.line, f"{child!r} has no state {quote(label)}. {suggest(label, codes)}") from None
    assembly.add(node.line, scope, values.reshape(shape))


def _noisy_max(document: Document, assembly: Assembly, node: Element, scope: list[str]) -> None:
    """The table is never expanded, so only the parameters in the file take memory."""
    *parents, child = scope
    *sizes, width = assembly.shape(node.line, scope)
    total = sum(sizes)
    element = document.one(node, "parameters", repr(child))
    rows = assembly.numbers(element.text, (total + 1) * width, f"the parameter list of {child!r}", element.line_of)
    rows = rows.reshape(-1, width)
    effects, start = [], 0
    if parents:
        listed = document.one(node, "strengths", repr(child))
        strengths = assembly.numbers(listed.text, total, f"the strength list of {child!r}", listed.line_of)
    for parent, size in zip(parents, sizes, strict=True):
        # The rows come in the order of the strengths; sorting these puts them in the order of the states.
        own = strengths[start : start + size]
        if not np.array_equal(np.sort(own), np.arange(size)):
            raise document.error(
                listed.line, f"the strengths of {child!r} must list each of 0 to {size - 1} once for {parent!r}."
            )
        effects.append(rows[start + own.argsort()])
        start += size
    try:
        factor = noisy_max(scope, effects, rows[-1], off="last")
    except ModelError as error:
        raise document.error(element.line, str(error)) from None
    assembly.add_factor(node.line, factor)


_DEFINITIONS = {"cpt": _table, "deterministic": _deterministic, "noisymax": _noisy_max}
