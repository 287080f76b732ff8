from pathlib import Path
from typing import Any

import click

from tensorve import inference
from tensorve.cli import options
from tensorve.cli.display import bounds_text, proof_text
from tensorve.errors import ImpossibleEvidenceError
from tensorve.inference import marginal_map, marginals, mpe
from tensorve.io import uai_tasks
from tensorve.io.output import atomic_write
from tensorve.model import Model


@click.command()
@click.option(
    "--task",
    type=click.Choice(["PR", "MAR", "MPE", "MMAP"], case_sensitive=False),
    default="MAR",
    metavar="PR|MAR|MPE|MMAP",
    help="By default MAR.",
)
@click.option("--query-file", type=options.FILE, help="For MMAP, the variables to maximise.")
@options.output("By default the result is printed.")
@options.max_time
@options.question
def command(
    model: Model,
    findings: dict[str, Any],
    limits: dict[str, Any],
    task: str,
    query_file: Path | None,
    output: Path | None,
    max_time: float | None,
) -> None:
    """Solve a task of the UAI competitions, in their format."""
    if (task == "MMAP") != (query_file is not None):
        raise click.UsageError("--task MMAP needs --query-file, and no other task takes it.")
    if task == "MMAP" and max_time is not None:
        raise click.UsageError("--task MMAP is always exact, and takes no --max-time.")
    if max_time is not None:
        limits = {"max_time": max_time, **(limits if task == "MPE" else options.for_bounds(limits))}
    arguments = {**findings, **limits}
    if output is None:
        print(_solve(model, task, query_file, arguments), end="")
        return
    # Opened first, so that a path that cannot be written is reported before the work and not after it.
    with atomic_write(output) as file:
        file.write(_solve(model, task, query_file, arguments).encode())


def _solve(model: Model, task: str, query_file: Path | None, arguments: dict[str, Any]) -> str:
    if query_file is not None:
        best = marginal_map(model, uai_tasks.read_query(query_file, model), **arguments)
        return uai_tasks.marginal_map_result(model, best.assignment)
    # The result keeps to its format, so what is known of its quality goes to standard error.
    if task == "MPE":
        best = mpe(model, **arguments)
        if "max_time" in arguments:
            click.echo(proof_text(best), err=True)
        return uai_tasks.mpe_result(model, best.assignment)
    try:
        if "max_time" in arguments:
            found = inference.bounds(model, **arguments)
            click.echo(bounds_text(found, "ln Z"), err=True)
            log_evidence, tables = found.estimate, found.marginals
        else:
            posterior = marginals(model, None if task == "MAR" else [], **arguments)
            log_evidence, tables = posterior.log_evidence, posterior  # type: ignore[assignment]
    except ImpossibleEvidenceError:
        if task == "MAR":
            raise
        log_evidence = float("-inf")
    return uai_tasks.marginals_result(tables) if task == "MAR" else uai_tasks.partition_result(log_evidence)
