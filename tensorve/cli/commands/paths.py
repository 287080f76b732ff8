import csv
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from contract.errors import PathError
from tensorve.cli import options
from tensorve.cli.display import print_table, printable
from tensorve.comparison import DEFAULT_METHODS, compare_paths
from tensorve.comparison.plotting import check_plot
from tensorve.errors import FormatError
from tensorve.inference import Plan
from tensorve.model import Model


class Ranking(StrEnum):
    operations = "operations"
    memory = "memory"
    time = "time"


_FIGURES = {Ranking.operations: "operations", Ranking.memory: "peak_memory", Ranking.time: "run_time"}


def command(
    model: options.ModelArgument,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "-m",
            metavar="METHOD",
            help=f"A method or a saved .json plan. Repeat it. By default {', '.join(DEFAULT_METHODS)}.",
        ),
    ] = None,
    order: Annotated[
        list[str] | None, typer.Option("--order", metavar="A,B,...", help="Add your own elimination order. Repeat it.")
    ] = None,
    path: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="STEPS", help="Add an opt_einsum path over the factors: (0,1),(0,2),..."),
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option("--target", "-t", metavar="NAME", help="Repeat it. By default every variable.")
    ] = None,
    evidence: options.EvidenceOption = None,
    evidence_file: options.EvidenceFileOption = None,
    measure: Annotated[bool, typer.Option("--measure", help="Run the plans and check their answers.")] = False,
    max_time: Annotated[
        float | None, typer.Option("--max-time", metavar="SECONDS", min=0, help="For each of search and cotengra.")
    ] = None,
    as_json: options.JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    plot: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Draw cost by step in a .png, .svg or .pdf file.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option("--save", metavar="FILE", help="Store the best plan in a .json file, for --optimize.")
    ] = None,
    best_by: Annotated[Ranking, typer.Option("--best-by", help="Ranking by time measures.")] = Ranking.operations,
    memory_limit: options.MemoryLimitOption = None,
    max_operations: Annotated[
        float | None, typer.Option("--max-operations", help="Run no dearer plan. By default 1e10 is measured.")
    ] = None,
) -> None:
    """Compare elimination orders and contraction paths."""
    if as_json and as_csv:
        raise typer.BadParameter("Give --json or --csv, not both.")
    if save is not None and save.suffix.lower() != ".json":
        raise FormatError(f"{save}: --optimize knows a plan by its extension. End the name in .json.")
    for file in save, plot:
        if file is not None and not file.parent.is_dir():
            raise FormatError(f"Cannot write {file}: there is no folder {file.parent}. Make it first.")
    if plot is not None:
        check_plot(plot)
    network = options.load_model(model)
    methods: dict[str, Any] = {
        name: Plan.load(name, network) if name.lower().endswith(".json") else name for name in method or DEFAULT_METHODS
    }
    methods |= _numbered("order", [_read_order(network, text) for text in order or ()])
    methods |= _numbered("path", [_read_path(text) for text in path or ()])
    comparison = compare_paths(
        network,
        methods,
        measure or best_by is Ranking.time,
        targets=target or None,
        evidence=options.load_evidence(network, evidence, evidence_file),
        memory_limit=None if memory_limit is None else options.read_size(memory_limit),
        max_operations=max_operations,
        max_time=max_time,
    )
    if as_json or as_csv:
        print(comparison.to_json() if as_json else comparison.to_csv(), end="")
    else:
        header, cells = comparison.table()
        print_table(header, cells, right=range(1, len(header) - 1))
        if notes := comparison.notes():
            print("", *map(printable, notes), sep="\n")
    if plot is not None:
        comparison.plot(plot)
    if save is not None:
        best = comparison.best_by(_FIGURES[best_by])
        assert best.plan is not None
        best.plan.save(save)
        caveat = " It is over the limits too." if best.status == "too large" else ""
        print(printable(f"Saved the plan of {best.method}, the best by {best_by}, in {save}.{caveat}"), file=sys.stderr)
    if any(row.status == "disagrees" for row in comparison):
        raise PathError("The plans gave different answers. Please report this as a bug, with the model.")


def _numbered(kind: str, methods: list[Any]) -> dict[str, Any]:
    return {kind if len(methods) == 1 else f"{kind} {i}": method for i, method in enumerate(methods, 1)}


def _read_order(model: Model, text: str) -> list[str]:
    """Names between commas, quoted as in a CSV file if they hold one; or, with no comma, between spaces."""
    if text in model.index:
        return [text]
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True)) if "," in text else text.split()
    names = [cell if cell in model.index else cell.strip() for cell in cells if cell.strip()]
    if not names:
        raise PathError(f"--order is empty. List variables, as in --order {','.join(model.variables[:3])}.")
    return names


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
