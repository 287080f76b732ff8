"""Boxes, text and curves, placed in points with y downwards. The figure takes its size from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contract import TooLargeError
from tensorve.errors import MissingPackageError
from tensorve.text import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, MUTED, LINE, FAINT, WHITE = "#1f2933", "#616e7c", "#8793a1", "#dfe3e8", "#ffffff"
BLUE, PALE_BLUE, ORANGE, PALE_ORANGE, RED = "#3574c4", "#e6effa", "#d9730d", "#fdebd3", "#cf3345"
GREEN, PALE_GREEN, PURPLE, PALE_PURPLE = "#2f855a", "#e3f4ea", "#805ad5", "#f0eafb"

SIZE, SMALL = 9.0, 7.5
_MARGIN = 12.0
_LONGEST_LABEL = 32
_HEAD = 6.0


def backend() -> Any:
    try:
        return import_module("tensorve.draw.figure")
    except ImportError as error:
        raise MissingPackageError(
            f"Drawing needs matplotlib, which cannot be imported ({error}). Install the `plot` extra: "
            "pip install 'tensorve[plot]'."
        ) from None


def check_limit(count: int, limit: int, things: str, advice: str) -> None:
    if count > limit:
        raise TooLargeError(f"A drawing of {count:,} {things} would not be legible; the limit is {limit:,}. {advice}")


def label(name: object) -> str:
    return plain(name, _LONGEST_LABEL)


def text_width(text: str, size: float = SIZE, bold: bool = False) -> float:
    advance = backend().advance
    return size * sum(advance(character, bold) for character in text)


def wrapped(names: Iterable[object], width: float, size: float = SIZE) -> list[str]:
    """A list of names with commas, broken into lines only between names."""
    lines: list[str] = []
    for name in map(label, names):
        if lines and text_width(f"{lines[-1]}, {name}", size) <= width:
            lines[-1] += f", {name}"
        else:
            lines.append(name)
    return [f"{line}," for line in lines[:-1]] + lines[-1:]


class Box(NamedTuple):
    """A rectangle by its centre and size."""

    x: float
    y: float
    width: float
    height: float

    @property
    def left(self) -> float:
        return self.x - self.width / 2

    @property
    def right(self) -> float:
        return self.x + self.width / 2

    @property
    def top(self) -> float:
        return self.y - self.height / 2

    @property
    def bottom(self) -> float:
        return self.y + self.height / 2


class Canvas:
    """Curves lie under boxes, and boxes under text. `origin` is added to everything that is placed."""

    def __init__(self) -> None:
        self._backend = backend()
        self.origin = np.zeros(2)
        self._low, self._high = np.full(2, np.inf), np.full(2, -np.inf)
        self._artists: list[Callable[[Any], object]] = []

    @property
    def bounds(self) -> Box:
        if not self._artists:
            return Box(0, 0, 0, 0)
        return Box(*(self._low + self._high) / 2, *(self._high - self._low))

    def _place(self, points: ArrayLike) -> np.ndarray:
        placed = np.asarray(points, float) + self.origin
        self._low, self._high = np.minimum(self._low, placed.min(axis=0)), np.maximum(self._high, placed.max(axis=0))
        return placed

    def box(self, box: Box, fill: Any, edge: str = "none", *, radius: float = 4.0, role: str | None = None) -> None:
        """`role` becomes the artist's label, by which callers can find it in the figure."""
        corner, _ = self._place([(box.left, box.top), (box.right, box.bottom)])
        style = f"round,pad=0,rounding_size={min(radius, box.width / 2, box.height / 2)}"
        patch = self._backend.FancyBboxPatch(
            corner, box.width, box.height, style, fc=fill, ec=edge, lw=0.9, zorder=2, label=role, clip_on=False
        )
        self._artists.append(lambda axes: axes.add_artist(patch))

    def diamond(self, box: Box, fill: str, edge: str, point: float) -> None:
        """A box whose left and right ends are points, of this length."""
        top = [(box.left, box.y), (box.left + point, box.top), (box.right - point, box.top), (box.right, box.y)]
        bottom = [(box.right - point, box.bottom), (box.left + point, box.bottom)]
        self._path(self._place([*top, *bottom, *top[:2]]), fc=fill, ec=edge, lw=0.9, label="node")

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = SIZE,
        colour: str = INK,
        align: str = "center",
        bold: bool = False,
    ) -> None:
        width = text_width(text, size, bold)
        left = x - width * {"left": 0.0, "center": 0.5, "right": 1.0}[align]
        self._place([(left, y - size * 0.6), (left + width, y + size * 0.6)])
        anchor = self.origin + np.array([x, y + size * 0.35])
        font = self._backend.font(size, bold)
        options = {"color": colour, "ha": align, "va": "baseline", "parse_math": False, "usetex": False, "zorder": 3}
        self._artists.append(lambda axes: axes.text(*anchor, text, fontproperties=font, **options))

    def lines(self, x: float, y: float, lines: Sequence[str], size: float = SIZE, colour: str = INK) -> None:
        for row, line in enumerate(lines):
            self.text(x, y + (row - (len(lines) - 1) / 2) * size * 1.3, line, size, colour)

    def curve(
        self,
        points: ArrayLike,
        colour: str = LINE,
        *,
        width: float = 1.0,
        dashed: bool = False,
        arrow: bool = False,
        role: str = "edge",
    ) -> None:
        """A line through `points`, which are close enough together to look smooth."""
        placed = self._place(points)
        style = {"ec": colour, "lw": width, "ls": (0, (3.5, 2)) if dashed else "-", "fill": False, "label": role}
        if arrow:
            tip = placed[-1]
            far = np.flatnonzero(np.hypot(*(placed - tip).T) >= _HEAD)
            placed = placed[: far[-1] + 1 if len(far) else 1]
            back = (placed[-1] - tip) * _HEAD / (np.hypot(*(placed[-1] - tip)) or 1.0)
            side = back[::-1] * (0.4, -0.4)
            self._path([tip, tip + back + side, tip + back - side, tip], fc=colour, ec="none")
            placed = np.vstack([placed, tip + 0.9 * back])
        self._path(placed, **style)

    def _path(self, points: ArrayLike, **style: Any) -> None:
        patch = self._backend.PathPatch(self._backend.Path(points), zorder=1, clip_on=False, snap=False, **style)
        self._artists.append(lambda axes: axes.add_artist(patch))

    def caption(self, text: str) -> None:
        """A line below all that has been placed."""
        self.origin, bounds = np.zeros(2), self.bounds
        self.text(bounds.left, bounds.bottom + 16, text, 8.0, MUTED, "left")

    def figure(self) -> Figure:
        bounds = self.bounds
        page = Box(bounds.x, bounds.y, bounds.width + 2 * _MARGIN, bounds.height + 2 * _MARGIN)
        figure = self._backend.Drawing((page.width / 72, page.height / 72), facecolor=WHITE, layout="none")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(page.left, page.right), ylim=(page.bottom, page.top))
        axes.set_axis_off()
        for add in self._artists:
            add(axes)
        return figure


def bezier(controls: ArrayLike, samples: int = 25) -> np.ndarray:
    """Points along the Bézier curve with these control points."""
    t = np.linspace(0, 1, samples)[:, None, None]
    points = np.asarray(controls, float)[None]
    while points.shape[1] > 1:
        points = (1 - t) * points[:, :-1] + t * points[:, 1:]
    return points[:, 0]
