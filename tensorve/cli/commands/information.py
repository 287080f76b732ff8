from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.display import bar, print_json, print_table, printable
from tensorve.inference import entropy, rank_observations


def command(
    model: options.ModelArgument,
    target: Annotated[
        list[str], typer.Option("--target", "-t", metavar="NAME", help="Repeat it to ask about several together.")
    ],
    candidate: Annotated[
        list[str] | None,
        typer.Option("--candidate", "-c", metavar="NAME", help="Repeat it. By default every unobserved variable."),
    ] = None,
    evidence: options.EvidenceOption = None,
    do: options.DoOption = None,
    evidence_file: options.EvidenceFileOption = None,
    as_json: options.JsonOption = False,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Print a target's entropy, and rank what to observe next by its mutual information with the target."""
    network = options.load_model(model, do)
    arguments = options.limits(optimize, memory_limit, max_operations)
    arguments["evidence"] = findings = options.load_evidence(network, evidence, evidence_file)
    total = entropy(network, tuple(target), **arguments)
    ranking = rank_observations(network, tuple(target), candidate or None, **arguments)
    if as_json:
        print_json({"evidence": findings, "entropy": total, "mutual_information": dict(ranking)})
        return
    print(printable(f"Entropy of {', '.join(target)}: {total:.6f} nats") + "\n")
    rows = [(name, f"{gain:.6f}", bar(min(1, gain / (total or 1)))) for name, gain in ranking]
    print_table(("Observe", "Information", "Share of the entropy"), rows, right=[1])
