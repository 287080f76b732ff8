from dataclasses import asdict
from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.display import print_explanations, print_json
from tensorve.inference import marginal_map


def command(
    model: options.ModelArgument,
    target: Annotated[
        list[str], typer.Option("--target", "-t", metavar="NAME", help="A variable to maximise. Repeat it.")
    ],
    evidence: options.EvidenceOption = None,
    do: options.DoOption = None,
    evidence_file: options.EvidenceFileOption = None,
    as_json: options.JsonOption = False,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Print the most probable assignment of some variables, with the others summed out."""
    network = options.load_model(model, do)
    findings = options.load_evidence(network, evidence, evidence_file)
    best = marginal_map(network, target, findings, **options.limits(optimize, memory_limit, max_operations))
    if as_json:
        print_json({"evidence": findings, **asdict(best)})
    else:
        print_explanations([best], findings)
