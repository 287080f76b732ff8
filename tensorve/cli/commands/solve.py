from pathlib import Path
from typing import Any

import click

from tensorve.cli import options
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
@options.question
def command(
    model: Model,
    evidence: dict[str, Any],
    limits: dict[str, Any],
    task: str,
    query_file: Path | None,
    output: Path | None,
) -> None:
    """Solve a task of the UAI competitions, in their format."""
    if (task == "MMAP") != (query_file is not None):
        raise click.UsageError("--task MMAP needs --query-file, and no other task takes it.")
    arguments = {"evidence": evidence, **limits}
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
    if task == "MPE":
        return uai_tasks.mpe_result(model, mpe(model, **arguments).assignment)
    if task == "MAR":
        return uai_tasks.marginals_result(marginals(model, **arguments))
    try:
        return uai_tasks.partition_result(marginals(model, [], **arguments).log_evidence)
    except ImpossibleEvidenceError:
        return uai_tasks.partition_result(float("-inf"))
