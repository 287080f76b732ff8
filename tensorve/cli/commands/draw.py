from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from contract.planning import HEURISTICS
from tensorve import draw, graph
from tensorve.cli import options
from tensorve.cli.display import printable
from tensorve.draw.files import file_kind
from tensorve.model import Model


class Kind(StrEnum):
    NETWORK = "network"
    GRAPH = "graph"
    ELIMINATION = "elimination"
    JOIN_TREE = "join-tree"
    CONTRACTION = "contraction"


def command(
    model: options.ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .svg, .png or .pdf file.")],
    kind: Annotated[Kind, typer.Option("--kind", "-k", help="What to draw.")] = Kind.NETWORK,
    evidence: options.EvidenceOption = None,
    evidence_file: options.EvidenceFileOption = None,
    order: Annotated[
        list[str] | None,
        typer.Option(
            "--order", metavar="NAMES", help="Variables with commas between, or a heuristic such as min-fill."
        ),
    ] = None,
    bars: Annotated[bool, typer.Option(help="Show a network's posteriors, or only its names.")] = True,
    dpi: Annotated[float | None, typer.Option(help="Pixels an inch in a PNG. By default 150.")] = None,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Draw a network with its posteriors, its domain graph, an elimination, a join tree or a contraction tree."""
    file_kind(output)
    solves = kind in (Kind.NETWORK, Kind.CONTRACTION)
    if not solves and (evidence or evidence_file or optimize != "auto"):
        raise typer.BadParameter(
            f"--kind {kind} shows structure alone, and takes --order but no evidence or --optimize."
        )
    if order and optimize != "auto":
        raise typer.BadParameter("--order and --optimize both choose the order. Give one of them.")
    network = options.load_model(model)
    names = _read_order(network, order) if order else None
    if solves:
        findings = options.load_evidence(network, evidence, evidence_file)
        limits = options.limits(optimize, memory_limit, max_operations)
        if names:
            limits["optimize"] = names
        if kind is Kind.NETWORK:
            figure = draw.network(network, findings, bars=bars, **limits)
        else:
            figure = draw.contraction_tree(network, findings, **limits)
    elif kind is Kind.JOIN_TREE:
        figure = draw.join_tree(network, names)
    else:
        figure = (draw.domain_graph if kind is Kind.GRAPH else draw.elimination)(network, names)
    draw.save(figure, output, dpi=dpi)
    print(f"Wrote {printable(str(output))}")


def _read_order(model: Model, texts: list[str]) -> list[Any]:
    if len(texts) == 1 and texts[0] in HEURISTICS and texts[0] not in model.index:
        return graph.elimination_order(graph.domain_graph(model), texts[0])
    # A name may hold a comma, so a text is split only if it is not a name as it stands.
    return [name for text in texts for name in ([text] if text in model.index else map(str.strip, text.split(",")))]
