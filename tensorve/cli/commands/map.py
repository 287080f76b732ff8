from typing import Any

import click

from tensorve.cli import options
from tensorve.cli.display import explanation_json, print_explanations, print_json
from tensorve.inference import marginal_map
from tensorve.model import Model


@click.command()
@click.option(
    "--target", "-t", "targets", multiple=True, required=True, metavar="NAME", help="A variable to maximise. Repeat it."
)
@options.question
@options.as_json
def command(
    model: Model, findings: dict[str, Any], limits: dict[str, Any], targets: tuple[str, ...], as_json: bool
) -> None:
    """Print the best assignment of some variables (marginal MAP)."""
    best = marginal_map(model, targets, **findings, **limits)
    if as_json:
        print_json({**findings, **explanation_json(best)})
    else:
        print_explanations([best], findings["evidence"])
