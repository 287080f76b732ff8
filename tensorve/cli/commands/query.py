from math import exp
from typing import Any

import click

from tensorve.cli import options
from tensorve.cli.display import bar, print_json, print_table, probability
from tensorve.inference import marginals
from tensorve.model import BayesianNetwork, Model


@click.command()
@options.targets
@options.question
@options.as_json
def command(
    model: Model, evidence: dict[str, Any], limits: dict[str, Any], targets: tuple[str, ...], as_json: bool
) -> None:
    """Print marginals and the probability of the evidence."""
    posterior = marginals(model, list(targets) or None, evidence, **limits)
    tables, log_evidence = posterior.to_dict(), posterior.log_evidence
    if as_json:
        print_json({"evidence": evidence, "log_evidence": log_evidence, "marginals": tables})
        return
    rows = [
        ("" if i else name, label, probability(p), bar(p))
        for name, table in tables.items()
        for i, (label, p) in enumerate(table.items())
    ]
    print_table(("Variable", "State", "Probability", ""), rows, right=[2])
    if not isinstance(model, BayesianNetwork):
        print(f"\nlog Z = {log_evidence:.6f}")
    elif evidence:
        print(
            f"\nlog P(evidence) = {log_evidence:.6f}"
            + f", P(evidence) = {exp(log_evidence):.6g}" * (log_evidence > -700)
        )
