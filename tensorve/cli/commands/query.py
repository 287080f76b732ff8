from math import exp
from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.display import bar, print_json, print_table, probability
from tensorve.inference import marginals
from tensorve.model import BayesianNetwork


def command(
    model: options.ModelArgument,
    evidence: options.EvidenceOption = None,
    target: Annotated[
        list[str] | None, typer.Option("--target", "-t", metavar="NAME", help="Repeat it. By default every variable.")
    ] = None,
    do: options.DoOption = None,
    evidence_file: options.EvidenceFileOption = None,
    as_json: options.JsonOption = False,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Print posterior marginals and the probability of the evidence."""
    network = options.load_model(model, do)
    findings = options.load_evidence(network, evidence, evidence_file)
    posterior = marginals(network, target or None, findings, **options.limits(optimize, memory_limit, max_operations))
    tables, log_evidence = posterior.to_dict(), posterior.log_evidence
    if as_json:
        print_json({"evidence": findings, "log_evidence": log_evidence, "marginals": tables})
        return
    rows = [
        ("" if i else name, label, probability(p), bar(p))
        for name, table in tables.items()
        for i, (label, p) in enumerate(table.items())
    ]
    print_table(("Variable", "State", "Probability", ""), rows, right=[2])
    if not isinstance(network, BayesianNetwork):
        print(f"\nlog Z = {log_evidence:.6f}")
    elif findings:
        print(
            f"\nlog P(evidence) = {log_evidence:.6f}"
            + f", P(evidence) = {exp(log_evidence):.6g}" * (log_evidence > -700)
        )
