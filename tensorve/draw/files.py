"""Writing a drawing to a file."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tensorve.draw.canvas import backend
from tensorve.errors import FormatError
from tensorve.io.output import atomic_write, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _file_kind(path: str | os.PathLike[str]) -> str:
    kind = Path(path).suffix[1:].lower()
    if kind not in ("svg", "png", "pdf"):
        raise FormatError(f"Cannot tell a picture format from the name {path}. End it with .svg, .png or .pdf.")
    return kind


def check_picture(path: str | os.PathLike[str]) -> None:
    """Raises now what would stop `save`, so that a caller need not solve or search first."""
    _file_kind(path)
    check_output(path)
    backend()


def save(figure: Figure, path: str | os.PathLike[str], *, dpi: float | None = None) -> None:
    """Writes SVG, PNG or PDF, by extension. The file appears whole or not at all.

    A PNG has `dpi` pixels an inch, by default 150, or fewer where it would exceed 40 million pixels.
    """
    if dpi is not None and not 10 <= dpi < math.inf:
        raise FormatError(f"Cannot write {path} at {dpi} pixels an inch. Expected 10 or more.")
    content = backend().render(figure, _file_kind(path), dpi)
    with atomic_write(path) as file:
        file.write(content)
