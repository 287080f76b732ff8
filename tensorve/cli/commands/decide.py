from typing import Any

import click

from tensorve.cli import options
from tensorve.cli.display import print_json, print_lines, print_table
from tensorve.inference import decide, value_of_information


@click.command()
@click.option("--value-of", multiple=True, metavar="NAME", help="Say what knowing this is worth. Repeat it.")
@click.option("--before", metavar="DECISION", help="When it would be known. By default before the next decision.")
@options.question
@options.as_json
def command(
    model: Any,
    findings: dict[str, Any],
    limits: dict[str, Any],
    value_of: tuple[str, ...],
    before: str | None,
    as_json: bool,
) -> None:
    """Print the best decisions in an influence diagram."""
    if before and not value_of:
        raise click.UsageError("--before goes with --value-of.")
    choice = decide(model, **findings, **limits)
    values = {name: value_of_information(model, name, before, **findings, **limits) for name in value_of}
    if not as_json:
        print_lines(choice.text())
        if values:
            print()
            print_table(("Knowing", "Is worth"), [(name, f"{x:.6g}") for name, x in values.items()], right=[1])
        return
    policies = {
        name: [
            {
                "given": dict(zip(own.states, given, strict=True)),
                "best": best,
                "utilities": dict(zip(own.options, each, strict=True)),
            }
            for given, best, each in own.rows()
        ]
        for name, own in choice.policies.items()
    }
    totals = {"expected_utility": choice.expected_utility, "options": choice.options}
    print_json(findings | totals | {"policies": policies} | ({"value_of_information": values} if values else {}))
