from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.display import print_json, print_table, printable, probability
from tensorve.inference import sensitivity


def command(
    model: options.ModelArgument,
    target: Annotated[str, typer.Option("--target", "-t", metavar="NAME=STATE", help="The probability to examine.")],
    evidence: options.EvidenceOption = None,
    top: Annotated[int, typer.Option("--top", "-k", min=1, help="How many entries.")] = 10,
    do: options.DoOption = None,
    evidence_file: options.EvidenceFileOption = None,
    as_json: options.JsonOption = False,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Print the table entries on which a posterior probability depends most."""
    network = options.load_model(model, do)
    name, label = options.split_finding(network, target)
    findings = options.load_evidence(network, evidence, evidence_file)
    found = sensitivity(network, name, label, findings, **options.limits(optimize, memory_limit, max_operations))
    ranking = found.ranked(top)
    if as_json:
        print_json(
            {"evidence": findings, "probability": found.probability, "entries": [row._asdict() for row in ranking]}
        )
        return
    print(printable(f"Posterior of {name}={label}: {probability(found.probability)}") + "\n")
    rows = [
        (f"{derivative:+.6f}", probability(value), table, ", ".join(map("=".join, states.items())))
        for table, states, value, derivative in ranking
    ]
    print_table(("Derivative", "Value", "Table", "Entry"), rows, right=[0, 1])
