from math import exp
from typing import Any

import click

from tensorve import inference, thresholds
from tensorve.cli import options
from tensorve.cli.display import bar, bounds_text, json_logarithm, print_json, print_table, probability
from tensorve.model import Model
from tensorve.model.structure import positions_of


@click.command()
@options.targets
@options.max_time
@options.question
@options.as_json
def command(
    model: Model,
    findings: dict[str, Any],
    limits: dict[str, Any],
    targets: tuple[str, ...],
    max_time: float | None,
    as_json: bool,
) -> None:
    """Print marginals and the probability of the evidence."""
    if max_time is not None:
        _print_bounds(model, findings, targets, as_json, {"max_time": max_time, **options.for_bounds(limits)})
        return
    posterior = inference.marginals(model, list(targets) or None, **findings, **limits)
    tables, log_evidence = posterior.to_dict(), posterior.log_evidence
    if as_json:
        print_json({**findings, "log_evidence": log_evidence, "marginals": tables})
        return
    _print_tables(tables)
    if not model.is_bayesian:
        print(f"\nlog Z = {log_evidence:z.6f}")
    elif any(findings.values()):
        is_in_range = abs(log_evidence) < thresholds.LARGEST_SHOWN_EXPONENT
        plain = f", P(evidence) = {exp(log_evidence):.6g}" if is_in_range else ""
        print(f"\nlog P(evidence) = {log_evidence:z.6f}{plain}")


def _print_tables(tables: dict[Any, dict[str, float]]) -> None:
    rows = [
        ("" if i else name, label, probability(p), bar(p))
        for name, table in tables.items()
        for i, (label, p) in enumerate(table.items())
    ]
    print_table(("Variable", "State", "Probability", ""), rows, right=[2])


def _print_bounds(model: Model, findings: Any, targets: tuple[str, ...], as_json: bool, limits: dict[str, Any]) -> None:
    names = [model.variables[v] for v in positions_of(model, dict.fromkeys(targets), "target")] or model.variables
    found = inference.bounds(model, **findings, **limits)
    tables = {name: dict(zip(model.states[name], found.marginals[name].tolist(), strict=True)) for name in names}
    if as_json:
        numbers = {"lower": json_logarithm(found.lower), "estimate": found.estimate, "upper": found.upper}
        print_json({**findings, **numbers, "exact": found.exact, "method": found.method, "marginals": tables})
        return
    _print_tables(tables)
    print("\n" + bounds_text(found, "log P(evidence)" if model.is_bayesian else "log Z"))
