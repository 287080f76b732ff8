from pathlib import Path
from typing import Any

import click

from contract import Expression
from contract.planning import HEURISTICS
from tensorve import draw
from tensorve.cli import options
from tensorve.cli.display import printable
from tensorve.draw.files import check_picture


@click.command()
@options.output("A .svg, .png or .pdf file.", required=True)
@click.option(
    "--kind",
    "-k",
    type=click.Choice(["network", "graph", "elimination", "join-tree", "contraction"]),
    help="What to draw. By default a model's network, or an einsum's contraction.",
)
@click.option(
    "--order", multiple=True, metavar="NAMES", help="Variables with commas between, or a heuristic such as min-fill."
)
@click.option("--bars/--no-bars", default=True, help="Show a network's posteriors, or only its names.")
@click.option("--around", multiple=True, metavar="NAME", help="Show only the part near this variable. Repeat it.")
@click.option("--depth", type=click.IntRange(0), default=1, show_default=True, help="How many arcs away that reaches.")
@click.option("--dpi", type=float, help="Pixels an inch in a PNG. By default 150.")
@options.shapes
@options.question
def command(
    model: Any,
    findings: dict[str, Any],
    limits: dict[str, Any],
    output: Path,
    kind: str | None,
    order: tuple[str, ...],
    bars: bool,
    around: tuple[str, ...],
    depth: int,
    dpi: float | None,
) -> None:
    """Draw a network, its graph, or how it is solved."""
    check_picture(output)
    kind = kind or ("contraction" if isinstance(model, Expression) else "network")
    if around and kind != "network":
        raise click.UsageError("--around is for --kind network.")
    model = model if kind == "network" else getattr(model, "network", model)
    if kind != "contraction" and isinstance(model, Expression):
        raise click.UsageError(f"--kind {kind} needs a model. Of an einsum only the contraction is drawn.")
    solves = kind in ("network", "contraction")
    if not solves and (any(findings.values()) or limits["optimize"] != "auto"):
        raise click.UsageError(f"--kind {kind} shows structure alone, and takes --order but no evidence or --optimize.")
    if order and limits["optimize"] != "auto":
        raise click.UsageError("--order and --optimize both choose the order. Give one of them.")
    names = _read_order(model, order) if order else None
    if solves:
        if names:
            limits["optimize"] = names
        if kind == "network":
            figure = draw.network(model, **findings, bars=bars, around=around or None, depth=depth, **limits)
        else:
            figure = draw.contraction_tree(model, **findings, **limits)
    elif kind == "join-tree":
        figure = draw.join_tree(model, names)
    else:
        figure = (draw.domain_graph if kind == "graph" else draw.elimination)(model, names)
    draw.save(figure, output, dpi=dpi)
    print(f"Wrote {printable(str(output))}")


def _read_order(model: Any, texts: tuple[str, ...]) -> Any:
    if len(texts) == 1 and texts[0] in HEURISTICS and texts[0] not in getattr(model, "index", ()):
        return texts[0]
    return [name for text in texts for name in options.read_order(model, text)]
