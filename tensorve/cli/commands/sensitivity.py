from typing import Any

import click

from tensorve.cli import options
from tensorve.cli.display import print_json, print_table, printable, probability
from tensorve.cli.findings import split_finding
from tensorve.inference import sensitivity
from tensorve.model import Model


@click.command()
@click.option("--target", "-t", required=True, metavar="NAME=STATE", help="The probability to examine.")
@click.option("--top", "-k", type=click.IntRange(1), default=10, show_default=True, help="How many entries.")
@options.question
@options.as_json
def command(
    model: Model, findings: dict[str, Any], limits: dict[str, Any], target: str, top: int, as_json: bool
) -> None:
    """Print the entries on which a probability depends most."""
    name, label = split_finding(model, target)
    found = sensitivity(model, name, label, **findings, **limits)
    ranking = found.ranked(top)
    if as_json:
        print_json({**findings, "probability": found.probability, "entries": [row._asdict() for row in ranking]})
        return
    print(printable(f"Posterior of {name}={label}: {probability(found.probability)}") + "\n")
    rows = [
        (f"{derivative:+.6f}", probability(value), table, ", ".join(map("=".join, states.items())))
        for table, states, value, derivative in ranking
    ]
    print_table(("Derivative", "Value", "Table", "Entry"), rows, right=[0, 1])
