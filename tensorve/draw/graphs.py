"""A domain graph with its fill-ins, at once or step by step."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorve import graph
from tensorve.draw import canvas as ink
from tensorve.draw.canvas import Box, Canvas, check_limit, label, text_width
from tensorve.draw.networks import MAX_EDGES, MAX_NODES
from tensorve.draw.stress import stress_layout
from tensorve.errors import ModelError
from tensorve.graph.numbering import Numbered, check_graph
from tensorve.text import plural

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.figure import Figure

MAX_PANELS, MAX_PANEL_NODES = 150, 2500
_WHOLE_NODES = 300
_SHORTEN = "Give only the start of the order."

Pair = tuple[Hashable, Hashable]


def as_graph(source: Any) -> nx.Graph:
    g = source if hasattr(source, "is_directed") else graph.domain_graph(source)
    check_graph(g)
    return g


def _drawable(source: Any) -> nx.Graph:
    g = as_graph(source)
    advice = "Draw a part of it, such as networkx.ego_graph(g, node, radius=2)."
    check_limit(len(g), MAX_NODES, "nodes", advice)
    check_limit(g.number_of_edges(), MAX_EDGES, "edges", advice)
    return g


class _Picture:
    """One layout of a graph and the fill-ins of some steps, any part of which can be drawn."""

    def __init__(self, g: nx.Graph, steps: list[graph.NodeElimination]) -> None:
        self.index = {name: number for number, name in enumerate(g)}
        flagged = [(a, b, bool(flag)) for a, b, flag in g.edges(data="fill_in") if a != b]
        self.edges: list[Pair] = [(a, b) for a, b, flag in flagged if not flag]
        self.marked: list[Pair] = [(a, b) for a, b, flag in flagged if flag]
        self.fill_ins = [*self.marked, *(pair for step in steps for pair in step.fill_ins)]
        pairs = [*self.edges, *self.fill_ins]
        check_limit(len(pairs), MAX_EDGES, "edges and fill-ins", _SHORTEN)
        links = [(self.index[a], self.index[b]) for a, b in pairs]
        sizes = [(max(text_width(label(name)) + 14, 24.0), 20.0) for name in g]
        self.boxes, curves = stress_layout(sizes, links[: len(self.edges)], links[len(self.edges) :])
        self.curves = dict(zip(pairs, curves, strict=True))

    def frame(self) -> Box:
        corners = [[(box.left, box.top), (box.right, box.bottom)] for box in self.boxes]
        points = np.vstack([*corners, *self.curves.values()])
        return Box(*(points.min(axis=0) + points.max(axis=0)) / 2, *np.ptp(points, axis=0))

    def node(self, canvas: Canvas, name: Hashable, fill: str, edge: str, colour: str = ink.INK) -> Box:
        box = self.boxes[self.index[name]]
        canvas.box(box, fill, edge, radius=10, role="node")
        canvas.text(box.x, box.y, label(name), colour=colour)
        return box


def domain_graph(source: Any, order: Iterable[Hashable] | None = None) -> Figure:
    """The domain graph of a model, a networkx graph or scopes, with the fill-ins of a whole or partial `order`.

    Fill-ins are dashed and red, as are those that `graph.triangulate` has marked. A badge gives each node's turn.
    """
    g = _drawable(source)
    steps = [] if order is None else list(graph.elimination_steps(g, order))
    canvas, picture = Canvas(), _Picture(g, steps)
    added = picture.fill_ins
    for pair in picture.edges:
        canvas.curve(picture.curves[pair])
    for pair in added:
        canvas.curve(picture.curves[pair], ink.RED, width=1.2, dashed=True, role="fill-in")
    boxes = {name: picture.node(canvas, name, ink.PALE_BLUE, ink.BLUE) for name in g}
    for turn, step in enumerate(steps, 1):
        box = boxes[step.node]
        badge = Box(box.right - 1, box.top - 1, max(text_width(str(turn), 6.5) + 5, 11.0), 11.0)
        canvas.box(badge, ink.INK, radius=5.5)
        canvas.text(badge.x, badge.y, str(turn), 6.5, ink.WHITE)
    if steps or added:
        width = f", width {max(len(step.neighbours) for step in steps)}" if steps else ""
        canvas.caption(plural(len(added), "fill-in") + width)
    return canvas.figure()


def elimination(
    source: Any, order: Iterable[Hashable] | None = None, *, whole: bool | None = None, columns: int | None = None
) -> Figure:
    """One panel per node of a whole or partial `order`, by default min-fill's.

    The node that goes is orange, its neighbours are blue, and the new fill-ins are dashed and red. A panel shows the
    `whole` graph, or only that node's family. By default it is whole if all panels together hold at most 300 nodes.
    """
    g = as_graph(source)
    if columns is not None and not (isinstance(columns, int) and columns > 0):
        raise ModelError(f"`columns` is {columns!r}. Expected a whole number, 1 or more.")
    canvas = Canvas()
    names = graph.elimination_order(g) if order is None else (nodes := Numbered(g)).named(nodes.order(order))
    check_limit(len(names), MAX_PANELS, "panels", _SHORTEN)
    steps = list(graph.elimination_steps(g, names))
    if not steps:
        return domain_graph(g)
    if whole is None:
        whole = len(steps) * len(g) <= _WHOLE_NODES and len(g) <= MAX_NODES
    if whole:
        check_limit(len(steps) * len(g), MAX_PANEL_NODES, f"nodes, in {len(steps)} panels,", _SHORTEN)
        pictures = [_Picture(_drawable(g), steps)] * len(steps)
    else:
        links = sum(math.comb(len(step.neighbours) + 1, 2) for step in steps)
        check_limit(links, 2 * MAX_EDGES, f"edges, in {len(steps)} panels,", _SHORTEN)
        pictures = [_Picture(_family(step), [step]) for step in steps]

    titles = [f"{turn}. {label(step.node)}" for turn, step in enumerate(steps, 1)]
    notes = [plural(len(step.fill_ins), "fill-in") if step.fill_ins else "no fill-in" for step in steps]
    frames = [picture.frame() for picture in pictures]
    widths = [
        max(frame.width, text_width(title, bold=True) + text_width(note) + 12) + 24
        for frame, title, note in zip(frames, titles, notes, strict=True)
    ]
    if columns is None:
        aspect = sum(frame.height + 46 for frame in frames) / sum(widths)
        rows = math.ceil(len(steps) / max(1, round((1.5 * len(steps) * aspect) ** 0.5)))
        columns = math.ceil(len(steps) / rows)
    widths = [max(widths[column::columns]) for column in range(min(columns, len(steps)))]
    heights = [max(frame.height for frame in frames[i : i + columns]) + 46 for i in range(0, len(steps), columns)]

    gone: set[Hashable] = set()
    edges: list[Pair] = []
    for number, (step, picture, frame) in enumerate(zip(steps, pictures, frames, strict=True)):
        row, column = divmod(number, columns)
        panel = Box(frame.x, frame.y - 11, widths[column], heights[row])
        corner = sum(widths[:column]) + 8 * column, sum(heights[:row]) + 8 * row
        canvas.origin = np.subtract(corner, (panel.left, panel.top))
        canvas.box(panel, "none", ink.FAINT, radius=6, role="panel")
        canvas.text(panel.left + 12, panel.top + 15, titles[number], align="left", bold=True)
        colour = ink.RED if step.fill_ins else ink.MUTED
        canvas.text(panel.right - 12, panel.top + 15, notes[number], colour=colour, align="right")
        if not whole or not number:
            edges = [*picture.edges, *picture.marked]
        _panel(canvas, picture, step, edges, gone)
        gone.add(step.node)
        edges = [pair for pair in (*edges, *step.fill_ins) if step.node not in pair]
    return canvas.figure()


def _family(step: graph.NodeElimination) -> nx.Graph:
    """A node and its neighbours, as they are linked just before it goes."""
    g = graph.domain_graph([(step.node, *step.neighbours)])
    g.remove_edges_from(step.fill_ins)
    return g


def _panel(
    canvas: Canvas, picture: _Picture, step: graph.NodeElimination, edges: list[Pair], gone: set[Hashable]
) -> None:
    for pair in edges:
        own = step.node in pair
        canvas.curve(picture.curves[pair], ink.ORANGE if own else ink.LINE, width=1.6 if own else 1.0)
    for pair in step.fill_ins:
        canvas.curve(picture.curves[pair], ink.RED, width=1.4, dashed=True, role="fill-in")
    styles = dict.fromkeys(gone, ("none", ink.FAINT, "#b8c0c9"))
    styles |= dict.fromkeys(step.neighbours, (ink.PALE_BLUE, ink.BLUE, ink.INK))
    styles[step.node] = ink.PALE_ORANGE, ink.ORANGE, ink.INK
    for name in picture.index:
        picture.node(canvas, name, *styles.get(name, (ink.WHITE, ink.LINE, ink.INK)))
