from math import exp
from typing import Any

import click

from tensorve import inference
from tensorve.cli import options
from tensorve.cli.display import (
    bar,
    explanation_json,
    json_logarithm,
    print_explanations,
    print_json,
    print_table,
    proof_text,
)
from tensorve.model import Model


@click.command()
@click.option("--top", "-k", type=click.IntRange(1), default=1, help="How many of the best assignments.")
@click.option("--max-marginals", is_flag=True, help="Print instead the best that can be had with each state.")
@options.max_time
@options.question
@options.as_json
def command(
    model: Model,
    findings: dict[str, Any],
    limits: dict[str, Any],
    top: int,
    max_marginals: bool,
    max_time: float | None,
    as_json: bool,
) -> None:
    """Print the best assignments of all variables."""
    if max_marginals and top > 1:
        raise click.UsageError("Give --top or --max-marginals, not both.")
    if max_time is not None and (max_marginals or top > 1):
        raise click.UsageError("--max-time is for the one best assignment. Leave out --top and --max-marginals.")
    if max_marginals:
        _print_max_marginals(model, findings, limits, as_json)
        return
    if top == 1:
        best = [inference.mpe(model, **findings, max_time=max_time, **limits)]
    else:
        best = list(inference.top_k(model, top, **findings, **limits))
    if as_json:
        print_json({**findings, "explanations": [explanation_json(own, max_time is not None) for own in best]})
        return
    print_explanations(best, findings["evidence"])
    if max_time is not None:
        print("\n" + proof_text(best[0]))


def _print_max_marginals(model: Model, findings: dict[str, Any], limits: dict[str, Any], as_json: bool) -> None:
    logs = inference.max_marginals(model, **findings, **limits).values()
    tables = {
        name: dict(zip(labels, own.tolist(), strict=True))
        for (name, labels), own in zip(model.states.items(), logs, strict=True)
    }
    if as_json:
        nulled = {name: {s: json_logarithm(x) for s, x in table.items()} for name, table in tables.items()}
        print_json({**findings, "log_max_marginals": nulled})
        return
    best = {name: max(table.values()) for name, table in tables.items()}
    rows = [
        ("" if i else name, label, f"{x:.6f}", bar(exp(x - best[name])))
        for name, table in tables.items()
        for i, (label, x) in enumerate(table.items())
    ]
    print_table(("Variable", "State", "Best log probability", "Share of the best"), rows, right=[2])
