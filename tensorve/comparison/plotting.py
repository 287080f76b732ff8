"""The cost of each plan, step by step."""

import math
import os
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from contract.errors import Error, PathError
from tensorve.comparison.results import Row
from tensorve.errors import FormatError
from tensorve.io.output import atomic_write

_FORMATS = ("png", "svg", "pdf")
_MOST_LEVELS = 50
_DASHES = ("-", "--", "-.", ":")


def check_plot(path: str | os.PathLike[str] | None) -> None:
    """Raises now what would stop `plot`, so that a caller need not search first."""
    if path is not None and Path(path).suffix[1:].lower() not in _FORMATS:
        raise FormatError(f"{path}: cannot tell the format of the picture. End the name in .png, .svg or .pdf.")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise Error("Plotting needs matplotlib. Get it with: pip install 'tensorve[plot]'") from None


def plot(rows: Sequence[Row], path: str | os.PathLike[str] | None) -> Any:
    check_plot(path)
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    planned = [row for row in rows if row.plan]
    if not planned:
        raise PathError("No method gave a plan, so there is nothing to plot. Add one that always does, as 'min-fill'.")
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    total, table = figure.subplots(2, sharex=True)
    plans = [row.steps for row in planned]
    # Small and large steps alternate, so a line through each of hundreds would fill the panel.
    span = max(1, math.ceil(max(map(len, plans)) / _MOST_LEVELS))
    for i, steps in enumerate(plans):
        numbers = [step.number for step in steps]
        # Plans often coincide, and dashes let one show through another.
        style = {"linestyle": _DASHES[i % len(_DASHES)], "color": f"C{i % 10}", "drawstyle": "steps-mid"}
        # The exponents are plotted, since the cost of a poor order can be beyond any float.
        total.plot(numbers, [math.log10(max(1, n)) for n in accumulate(step.operations for step in steps)], **style)
        peaks = [max(step.cells for step in steps[start : start + span]) for start in range(0, len(steps), span)]
        table.plot(numbers, [math.log10(max(1, peaks[k // span])) for k in range(len(steps))], **style)
    cells = "Cells in the step's table" if span == 1 else f"Cells in the largest table of {span:,} steps"
    for axes, label in (total, "Operations so far"), (table, cells):
        axes.set_ylabel(label)
        axes.set_ylim(0, max(1, math.ceil(axes.get_ylim()[1])))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(lambda exponent, _: f"$10^{{{exponent:.0f}}}$")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    table.set_xlabel("Step")
    table.xaxis.set_major_locator(MaxNLocator(integer=True))
    labels = [row.method + ("" if row.status == "ok" else f" ({row.status})") for row in planned]
    for text in figure.legend(total.lines, labels, loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    if path is not None:
        with atomic_write(path) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=130)
    return figure
