from typing import Any

import click

from tensorve.cli import options
from tensorve.cli.display import bar, print_json, print_table, printable
from tensorve.inference import entropy, rank_observations
from tensorve.model import Model


@click.command()
@click.option(
    "--target", "-t", multiple=True, required=True, metavar="NAME", help="Repeat it to ask about several together."
)
@click.option(
    "--candidate", "-c", multiple=True, metavar="NAME", help="Repeat it. By default every unobserved variable."
)
@options.question
@options.as_json
def command(
    model: Model,
    findings: dict[str, Any],
    limits: dict[str, Any],
    target: tuple[str, ...],
    candidate: tuple[str, ...],
    as_json: bool,
) -> None:
    """Rank what to observe next to learn most about a target."""
    total = entropy(model, target, **findings, **limits)
    ranking = rank_observations(model, target, candidate or None, **findings, **limits)
    if as_json:
        print_json({**findings, "entropy": total, "mutual_information": dict(ranking)})
        return
    print(printable(f"Entropy of {', '.join(target)}: {total:.6f} nats") + "\n")
    rows = [(name, f"{gain:.6f}", bar(min(1, gain / (total or 1)))) for name, gain in ranking]
    print_table(("Observe", "Information", "Share of the entropy"), rows, right=[1])
