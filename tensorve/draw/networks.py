"""A model as boxes with posterior bars."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from math import exp
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import whole_number
from tensorve import thresholds
from tensorve.cases.evidence import evidence_weights
from tensorve.draw import canvas as ink
from tensorve.draw.canvas import SIZE, SMALL, Box, Canvas, check_limit, label, text_width
from tensorve.draw.layered import layered_layout
from tensorve.draw.stress import stress_layout
from tensorve.inference import decide, marginals
from tensorve.inference.question import Keywords
from tensorve.model import BayesianNetwork, InfluenceDiagram, Model
from tensorve.model.networks import check_model
from tensorve.model.structure import positions_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_NODES, MAX_EDGES = 250, 1500
_MOST_STATES = 8
_HEAD, _ROW, _PAD, _BAR, _NUMBER, _POINT = 17.0, 11.0, 6.0, 34.0, 31.0, 12.0

Rows = Sequence[tuple[str, float]]


def network(
    model: Model | InfluenceDiagram,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    bars: bool = True,
    around: str | Iterable[str] | None = None,
    depth: int = 1,
    **options: Unpack[Keywords],
) -> Figure:
    """Each variable with a bar per state for its posterior. Variables with evidence are orange.

    A Bayesian network runs from parents down to children. Of more than 8 states, the 7 likeliest are shown. In an
    influence diagram, decisions are green and square, with dashed arcs from what they know, and utilities are pointed.
    Its numbers are those of the best policies.

    Args:
        bars: If false, only names are drawn and nothing is solved.
        around, depth: Draw only these variables, and those within so many arcs of them. All evidence still counts.
        options: As for `marginals`.
    """
    is_diagram = isinstance(model, InfluenceDiagram)
    solved: Any = model.network if isinstance(model, InfluenceDiagram) else model
    check_model(solved)
    names, links = _part(model, around, whole_number("depth", depth))
    advice = "Draw a part of it with around=[names], or --around NAME. `tensorve query` takes a model of any size."
    check_limit(len(names), MAX_NODES, "variables", advice)
    check_limit(len(links), MAX_EDGES, "edges", advice)
    utilities = {factor.name: factor for factor in getattr(model, "utilities", ()) if factor.name in names}
    observed = {model.variables[variable] for variable in evidence_weights(solved, evidence, likelihoods)}
    canvas, texts = Canvas(), {name: [label(name)] for name in utilities}
    rows: dict[str, Rows] = {name: () for name in names if name not in utilities}
    captions = [] if around is None else [f"{len(rows):,} of {len(model.variables):,} variables"]
    if bars:
        if isinstance(model, InfluenceDiagram):
            choice = decide(model, evidence, likelihoods, **options)
            solved, captions = choice.network, [*captions, f"Best expected utility {choice.expected_utility:.6g}"]
        joints = [factor.variables for factor in utilities.values() if factor.variables]
        posterior = marginals(solved, [*rows, *joints], evidence, likelihoods, **options)
        rows = {name: _rows(model.states[name], posterior[name]) for name in rows}
        for name, factor in utilities.items():
            texts[name].append(f"{np.sum(factor.values * posterior.get(factor.variables, 1)):.6g}")
        captions += [_weight_of_evidence(solved, (choice if is_diagram else posterior).log_evidence)] * bool(observed)

    place, decisions = {name: number for number, name in enumerate(names)}, getattr(model, "decisions", ())
    edges = [(place[a], place[b]) for a, b in links]
    sizes = [_diamond_size(texts[name]) if name in texts else _size(label(name), rows[name]) for name in names]
    boxes, curves = layered_layout(sizes, edges, 26.0) if solved.is_bayesian else stress_layout(sizes, edges)
    for (_, child), curve in zip(links, curves, strict=True):
        canvas.curve(curve, arrow=solved.is_bayesian, dashed=child in decisions)
    for name, box in zip(names, boxes, strict=True):
        if name in texts:
            canvas.diamond(box, ink.PALE_PURPLE, ink.PURPLE, _POINT)
            canvas.lines(box.x, box.y, texts[name])
        else:
            _card(canvas, box, label(name), rows[name], name in observed, name in decisions)
    for caption in captions:
        canvas.caption(caption)
    return canvas.figure()


def _part(model: Any, around: Any, depth: int) -> tuple[list[str], list[tuple[str, str]]]:
    """The nodes to draw, parents first, and the links between them."""
    if hasattr(model, "parents"):
        parents = {name: model.parents[name] for name in map(model.variables.__getitem__, model.topological_order)}
        parents |= {factor.name: factor.variables for factor in getattr(model, "utilities", ())}
        names, links = list(parents), [(parent, child) for child, own in parents.items() for parent in own]
    else:
        pairs = sorted({pair for scope in model.scopes for pair in itertools.combinations(sorted(scope), 2)})
        names, links = list(model.variables), [(model.variables[a], model.variables[b]) for a, b in pairs]
    if around is None:
        return names, links
    near = {around} if isinstance(around, str) else set(around)
    positions_of(model, near.difference(names), "name")
    for _ in range(min(depth, MAX_NODES)):
        near |= {name for link in links if not near.isdisjoint(link) for name in link}
    return [name for name in names if name in near], [link for link in links if near.issuperset(link)]


def _diamond_size(lines: list[str]) -> tuple[float, float]:
    return max(*map(text_width, lines), 20.0) + 2 * (_POINT + 2), 8 + 12.0 * len(lines)


def _weight_of_evidence(model: Model, log_evidence: float) -> str:
    if not isinstance(model, BayesianNetwork):
        return f"log Z(evidence) = {log_evidence:.6g}"
    if abs(log_evidence) < thresholds.LARGEST_SHOWN_EXPONENT:
        return f"P(evidence) = {exp(log_evidence):.4g}"
    return f"log P(evidence) = {log_evidence:.6g}"


def _rows(labels: Sequence[str], probabilities: np.ndarray) -> Rows:
    if len(labels) <= _MOST_STATES:
        return list(zip(map(label, labels), probabilities.tolist(), strict=True))
    ranked = np.argsort(-probabilities, kind="stable")
    shown, rest = np.sort(ranked[: _MOST_STATES - 1]), ranked[_MOST_STATES - 1 :]
    rows = [(label(labels[code]), float(probabilities[code])) for code in shown]
    return [*rows, (f"{len(rest):,} others", float(probabilities[rest].sum()))]


def _size(name: str, rows: Rows) -> tuple[float, float]:
    title = text_width(name, SIZE, bold=bool(rows)) + 2 * _PAD
    if not rows:
        return max(title + 2, 26.0), 20.0
    body = max(text_width(state, SMALL) for state, _ in rows) + 4 + _BAR + _NUMBER + 2 * _PAD
    return max(title, body), _HEAD + len(rows) * _ROW + 6


def _card(canvas: Canvas, box: Box, name: str, rows: Rows, observed: bool, is_decision: bool) -> None:
    strong, pale = (ink.GREEN, ink.PALE_GREEN) if is_decision else (ink.BLUE, ink.PALE_BLUE)
    strong, pale = (ink.ORANGE, ink.PALE_ORANGE) if observed else (strong, pale)
    canvas.box(box, pale, strong, radius=0 if is_decision else 4, role="node")
    if not rows:
        canvas.text(box.x, box.y, name)
        return
    canvas.text(box.x, box.top + _HEAD / 2 + 0.5, name, bold=True)
    body = Box(box.x, box.y + _HEAD / 2 - 0.5, box.width - 2, box.height - _HEAD - 1)
    canvas.box(body, ink.WHITE, radius=0 if is_decision else 3)
    start = box.left + _PAD + max(text_width(state, SMALL) for state, _ in rows) + 4
    length = box.right - _PAD - _NUMBER - start
    for row, (state, p) in enumerate(rows):
        y = box.top + _HEAD + 2.5 + (row + 0.5) * _ROW
        canvas.text(box.left + _PAD, y, state, SMALL, align="left")
        canvas.box(Box(start + length / 2, y, length, 6.5), "#edf0f3", radius=0)
        if p > 0:
            canvas.box(Box(start + p * length / 2, y, p * length, 6.5), strong, radius=0, role="bar")
        canvas.text(box.right - _PAD + 1, y, _percentage(p), SMALL, ink.MUTED, "right")


def _percentage(p: float) -> str:
    """A small probability is given as itself, with an exponent."""
    if p == 0 or p > 1 - 1e-12:
        return f"{p:.0%}"
    if p < 0.001:
        return np.format_float_scientific(p, int(p > 1e-9), trim="-", exp_digits=1)
    return ">99%" if p >= 0.9995 else f"{p:.1%}"
