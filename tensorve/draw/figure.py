"""The one module that imports matplotlib. Reach it through `canvas.backend`, which explains a missing package."""

import io
from functools import cache

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

__all__ = ["Drawing", "FancyBboxPatch", "MaxNLocator", "Path", "PathPatch", "advance", "colormaps", "font", "render"]

_DPI, _MOST_PIXELS, _LONGEST_SIDE = 150, 40e6, 30_000


class Drawing(Figure):
    """A figure that shows itself in a notebook, whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", 100)


def font(size: float, bold: bool) -> FontProperties:
    """The font that comes with matplotlib, so that boxes fit their text on every machine."""
    weight = "bold" if bold else "normal"
    return FontProperties(family=["DejaVu Sans", "sans-serif"], style="normal", weight=weight, size=size)


@cache
def advance(character: str, bold: bool) -> float:
    """The width of a character at size 1. One that the font lacks is taken to be as wide as its empty box."""
    properties = font(100, bold)
    if not get_font(findfont(properties)).get_char_index(ord(character)):
        return 1.2
    framed, frame = (
        text_to_path.get_text_width_height_descent(s, properties, False)[0] for s in (f"|{character}|", "||")
    )
    return (framed - frame) / 100


def render(figure: Figure, kind: str, dpi: float | None = None) -> bytes:
    """The same figure gives the same bytes. Text in an SVG stays text, which can be searched and selected."""
    width, height = figure.get_size_inches()
    dpi = min(dpi or _DPI, (_MOST_PIXELS / (width * height)) ** 0.5, _LONGEST_SIDE / max(width, height))
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorve", "savefig.bbox": "standard"}):
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=metadata)
    return buffer.getvalue()
