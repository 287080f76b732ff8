"""A model as XDSL, with every value exact."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorve.io import export
from tensorve.io.markup import MAX_ELEMENTS
from tensorve.io.source import warn
from tensorve.io.xdsl.drawing import drawing
from tensorve.io.xdsl.notes import as_stored, comment, tables_of
from tensorve.model import DynamicNetwork, Factor
from tensorve.model.noisy import effects_of
from tensorve.text import some


def write(model: Any) -> Iterator[str]:
    export.conditionals(export.network_of(model), "XDSL")
    if sum(model.sizes) + 4 * len(model.variables) > MAX_ELEMENTS:
        raise export.Unwritable(f"the model is past the limit of {MAX_ELEMENTS:,} XML elements. Write .net.")
    origin, later = getattr(model, "first", model).origin, getattr(model, "transition", ())
    if len({factor.variables[-1] for factor in later}) < len(later):
        raise _needs_unrolling("several tables for the later slices of one variable")
    own, notes, functions = as_stored(model)
    tables, parents = tables_of(own), dict(getattr(own, "first", own).parents)
    export.check_tables([factor for factor in tables.values() if not factor.decomposes])
    functions.update(origin.get("deterministic", ()))
    kinds = _kinds(own) if isinstance(own, DynamicNetwork) else {}

    yield '<?xml version="1.0" encoding="UTF-8"?>\n' + (comment(notes) + "\n") * bool(notes)
    title = _identifier(origin.get("id", "Network"))
    yield f'<smile version="1.0" id="{title}" numsamples="10000" discsamples="10000">\n\t<nodes>\n'
    for name, labels in own.states.items():
        attributes = f' dynamic="{kinds[name]}"' if name in kinds else ""
        tag, body = _definition(tables[name], labels, name in functions) if name in tables else ("decision", [])
        yield from _node(tag, name, attributes, labels, parents[name], body)
    for factor in getattr(own, "utilities", ()):
        parents[factor.name] = factor.variables
        yield from _node("utility", factor.name, "", (), factor.variables, _numbers("utilities", factor.values))
    if (weights := getattr(own, "weights", {})) and ("total" in origin or set(weights.values()) != {1}):
        total = export.unused(_identifier(origin.get("total", "Total")), parents)
        parents[total] = tuple(weights)
        yield from _node("mau", total, "", (), parents[total], _numbers("weights", np.array([*weights.values()])))
    yield "\t</nodes>\n"
    if isinstance(own, DynamicNetwork):
        yield f'\t<dynamic numslices="{max(10, own.lag + 1)}">\n'
        for factor in own.transition:
            yield from _later_node(own, factor, kinds, f"{factor.variables[-1]}[t]" in functions)
        yield "\t</dynamic>\n"
    plate = {name for name, kind in kinds.items() if kind == "plate"}
    yield f"\t<extensions>\n\t\t{drawing(origin.get('genie'), parents, notes.get('names', {}), plate)}\n"
    yield "\t</extensions>\n</smile>\n"
    if "lost" in origin:
        warn(f"The model's own file also had {some(origin['lost'])}, which are not kept. No answer depends on them.")


def _identifier(name: str) -> str:
    return export.identifiers([name], "n")[name]


def _node(
    tag: str, name: str, attributes: str, labels: Sequence[str], parents: Sequence[str], body: Iterable[str]
) -> Iterator[str]:
    yield f'\t\t<{tag} id="{name}"{attributes}>\n' + "".join(f'\t\t\t<state id="{label}" />\n' for label in labels)
    yield f"\t\t\t<parents>{' '.join(parents)}</parents>\n" * bool(parents)
    yield from body
    yield f"\t\t</{tag}>\n"


def _numbers(tag: str, values: np.ndarray) -> Iterator[str]:
    yield f"\t\t\t<{tag}>"
    yield from (" " * bool(i) + row for i, row in enumerate(export.rows(values)))
    yield f"</{tag}>\n"


def _definition(factor: Factor, labels: Sequence[str], is_function: bool) -> tuple[str, Iterable[str]]:
    if found := effects_of(factor):
        effects, leak, _ = found
        # Each parent's states are listed so that one with no effect comes last.
        orders = [np.argsort(effect[:, -1] == 1, kind="stable") for effect in effects]
        strengths = " ".join(str(code) for order in orders for code in order)
        rows = np.vstack([*(effect[order] for effect, order in zip(effects, orders, strict=True)), leak])
        return "noisymax", [f"\t\t\t<strengths>{strengths}</strengths>\n", *_numbers("parameters", rows)]
    if is_function and np.isin(factor.values, (0, 1)).all():
        results = " ".join(labels[code] for code in np.ravel(factor.values.argmax(axis=-1)))
        return "deterministic", [f"\t\t\t<resultingstates>{results}</resultingstates>\n"]
    return "cpt", _numbers("probabilities", factor.values)


def _kinds(model: DynamicNetwork) -> dict[str, str]:
    """An anchor is a shared variable that is a parent in the first slice alone."""
    later = {name for factor in model.slices[-1].factors for name in factor.variables}
    first = {parent for name in model.axes.moving for parent in model.first.parents[name]}  # type: ignore[attr-defined]
    anchors = {name: "anchor" for name in model.shared if name in first and name not in later}
    return dict.fromkeys(model.axes.moving, "plate") | anchors


def _later_node(model: DynamicNetwork, factor: Factor, kinds: Mapping[str, str], is_function: bool) -> Iterator[str]:
    """Its table has the parents of the first slice, and then the earlier ones."""
    *parents, child = factor.variables
    earlier = {name: pair for name in parents if (pair := model.axes.split(name))[1]}
    usual = [name for name in model.first.parents[child] if kinds.get(name) != "anchor"]  # type: ignore[attr-defined]
    if len(lags := {lag for _, lag in earlier.values()} or {1}) > 1:
        raise _needs_unrolling(f"parents of {child!r} in several earlier slices")
    if (scope := (*usual, *earlier, child)) != factor.variables:
        if set(scope) != set(factor.variables):
            raise _needs_unrolling(f"other parents of {child!r} within a later slice than within the first")
        export.check_tables([factor])
        if factor.decomposes:
            warn(f"XDSL puts the parents of {child!r} in another order, so the file gets its full table.")
        factor = Factor(scope, factor.values.transpose(list(map(factor.variables.index, scope))))
    tag, body = _definition(factor, model.states[child], is_function)
    return _node(tag, child, f' order="{lags.pop()}"', (), [name for name, _ in earlier.values()], body)


def _needs_unrolling(what: str) -> export.Unwritable:
    return export.Unwritable(f"XDSL cannot hold {what}. Write model.unroll(n), or pickle the model.")
