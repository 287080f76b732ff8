import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from contract import Expression, PathError
from tensorve.cli import options
from tensorve.cli.display import print_table, printable, report
from tensorve.comparison import DEFAULT_METHODS, compare_paths
from tensorve.comparison.methods import default_methods
from tensorve.errors import FormatError
from tensorve.inference import Plan
from tensorve.io.output import check_output
from tensorve.model import Model

_FIGURES = {"operations": "operations", "memory": "peak_memory", "time": "run_time"}


@click.command()
@click.option(
    "--method",
    "-m",
    multiple=True,
    metavar="METHOD",
    help=f"A method or a saved .json plan. Repeat it. By default {', '.join(DEFAULT_METHODS)}, and cgreedy and "
    "omeco where they are installed.",
)
@click.option("--order", multiple=True, metavar="A,B,...", help="Add your own elimination order. Repeat it.")
@click.option("--path", multiple=True, metavar="STEPS", help="Add an opt_einsum path over the factors: (0,1),(0,2),...")
@options.targets
@options.shapes
@options.model
@options.findings
@click.option("--measure", is_flag=True, help="Run the plans and check their answers.")
@click.option(
    "--max-time", type=click.FloatRange(0), metavar="SECONDS", help="For search, cotengra, cgreedy and omeco."
)
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--plot", type=options.FILE, metavar="FILE", help="Draw cost by step in a .png, .svg or .pdf file.")
@click.option("--save", type=options.FILE, metavar="FILE", help="Store the best plan in a .json file, for --optimize.")
@click.option("--best-by", type=click.Choice(list(_FIGURES)), default="operations", help="Ranking by time measures.")
@options.memory_limit
@options.threads
@click.option("--max-operations", type=float, help="Run no dearer plan. By default 1e10 is measured.")
def command(
    model: Model | Expression,
    method: tuple[str, ...],
    order: tuple[str, ...],
    path: tuple[str, ...],
    targets: tuple[str, ...],
    measure: bool,
    as_json: bool,
    as_csv: bool,
    plot: Path | None,
    save: Path | None,
    best_by: str,
    findings: dict[str, Any],
    **limits: Any,
) -> None:
    """Compare elimination orders and contraction paths.

    MODEL may also be an einsum: an equation with --shapes, or a .json file as cotengra saves it.
    """
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    if save is not None and save.suffix.lower() != ".json":
        raise FormatError(f"{save}: --optimize knows a plan by its extension. End the name in .json.")
    if save is not None:
        check_output(save)
    if plot is not None:
        from tensorve.draw.files import check_picture

        check_picture(plot)
    load = partial(Plan.load, model=model if isinstance(model, Model) else None)
    methods: dict[str, Any] = {
        name: load(name) if name.lower().endswith(".json") else name for name in method or default_methods()
    }
    methods |= _numbered("order", [options.read_order(model, text) for text in order])
    methods |= _numbered("path", [_read_path(text) for text in path])
    comparison = compare_paths(
        model, methods, measure or best_by == "time", targets=list(targets) or None, **findings, **limits
    )
    if as_json or as_csv:
        print(comparison.to_json() if as_json else comparison.to_csv(), end="")
    else:
        header, cells = comparison.table()
        print_table(header, cells, right=range(1, len(header)))
        if notes := comparison.notes():
            print("", *map(printable, notes), sep="\n")
    if plot is not None:
        comparison.plot(plot)
    if save is not None:
        best = comparison.best_by(_FIGURES[best_by])
        assert best.plan is not None
        best.plan.save(save)
        caveat = " It is over the limits too." if best.status == "too large" else ""
        report(f"Saved the plan of {best.method}, the best by {best_by}, in {save}.{caveat}")
    if any(row.status == "disagrees" for row in comparison):
        raise PathError("The plans gave different answers. Please report this as a bug, with the model.")


def _numbered(kind: str, methods: list[Any]) -> dict[str, Any]:
    return {kind if len(methods) == 1 else f"{kind} {i}": method for i, method in enumerate(methods, 1)}


def _read_path(text: str) -> list[Any]:
    """Takes a path as Python prints it, with or without the outer brackets."""
    try:
        steps = json.loads("[" + "".join(text.split()).replace("(", "[").replace(")", "]").replace(",]", "]") + "]")
    except (ValueError, RecursionError):
        steps = []
    if len(steps) == 1 and isinstance(steps[0], list) and all(isinstance(step, list) for step in steps[0]):
        steps = steps[0]
    if not steps or not all(isinstance(step, list) for step in steps):
        raise PathError(f"Cannot read the path {text[:60]!r}. Write its steps as in --path '(0,1),(0,2),(0,1)'.")
    return steps
