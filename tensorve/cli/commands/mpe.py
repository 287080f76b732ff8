from dataclasses import asdict
from math import exp, isfinite
from typing import Annotated

import typer

from tensorve import inference
from tensorve.cli import options
from tensorve.cli.display import bar, print_explanations, print_json, print_table


def command(
    model: options.ModelArgument,
    evidence: options.EvidenceOption = None,
    top: Annotated[int, typer.Option("--top", "-k", min=1, help="How many of the best assignments.")] = 1,
    max_marginals: Annotated[
        bool, typer.Option("--max-marginals", help="Print instead the best that can be had with each state.")
    ] = False,
    do: options.DoOption = None,
    evidence_file: options.EvidenceFileOption = None,
    as_json: options.JsonOption = False,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Print the most probable assignments of all variables."""
    if max_marginals and top > 1:
        raise typer.BadParameter("it does not go with --max-marginals.", param_hint="--top")
    network = options.load_model(model, do)
    arguments = options.limits(optimize, memory_limit, max_operations)
    arguments["evidence"] = findings = options.load_evidence(network, evidence, evidence_file)
    if not max_marginals:
        best = [inference.mpe(network, **arguments)] if top == 1 else inference.top_k(network, top, **arguments)
        if as_json:
            print_json({"evidence": findings, "explanations": list(map(asdict, best))})
        else:
            print_explanations(best, findings)
        return

    logs = inference.max_marginals(network, **arguments).values()
    tables = {
        name: dict(zip(labels, own.tolist(), strict=True))
        for (name, labels), own in zip(network.states.items(), logs, strict=True)
    }
    if as_json:
        # JSON has no -inf.
        nulled = {name: {s: x if isfinite(x) else None for s, x in table.items()} for name, table in tables.items()}
        print_json({"evidence": findings, "log_max_marginals": nulled})
        return
    rows = [
        ("" if i else name, label, f"{x:.6f}", bar(exp(x - max(table.values()))))
        for name, table in tables.items()
        for i, (label, x) in enumerate(table.items())
    ]
    print_table(("Variable", "State", "Best log probability", "Share of the best"), rows, right=[2])
