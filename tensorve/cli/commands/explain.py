from typing import Any

import click

from tensorve.cli import options
from tensorve.cli.display import print_json, print_lines
from tensorve.cli.findings import split_finding
from tensorve.inference import explain
from tensorve.model import Model


@click.command()
@click.option("--target", "-t", required=True, metavar="NAME[=STATE]", help="By default the state that rises most.")
@options.question
@options.as_json
def command(model: Model, findings: dict[str, Any], limits: dict[str, Any], target: str, as_json: bool) -> None:
    """Print how far each finding moves a target, and any conflict."""
    name, state = (target, None) if target in model.index or "=" not in target else split_finding(model, target)
    found = explain(model, name, **findings, state=state, **limits)
    if as_json:
        print_json(findings | vars(found) | {"effects": [effect._asdict() for effect in found.effects.values()]})
    else:
        print_lines(found.text())
