from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from tensorve.cli import options
from tensorve.errors import ImpossibleEvidenceError
from tensorve.inference import marginal_map, marginals, mpe
from tensorve.io import uai_tasks
from tensorve.io.output import atomic_write
from tensorve.model import Model


class Task(StrEnum):
    PR = "PR"
    MAR = "MAR"
    MPE = "MPE"
    MMAP = "MMAP"


def command(
    model: options.ModelArgument,
    task: Annotated[Task, typer.Option("--task", case_sensitive=False, help="What to compute.")] = Task.MAR,
    evidence_file: options.EvidenceFileOption = None,
    query_file: Annotated[
        Path | None, typer.Option("--query-file", help="For MMAP, the variables to maximise.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default printed.")] = None,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Solve a task of the UAI inference competitions, and write the result in their format."""
    if (task is Task.MMAP) != (query_file is not None):
        raise typer.BadParameter("--task MMAP needs it, and no other task takes it.", param_hint="--query-file")
    network = options.load_model(model)
    arguments = options.limits(optimize, memory_limit, max_operations)
    arguments["evidence"] = options.load_evidence(network, None, evidence_file)
    if output is None:
        print(_solve(network, task, query_file, arguments), end="")
        return
    # Opened first, so that a path that cannot be written is reported before the work and not after it.
    with atomic_write(output) as file:
        file.write(_solve(network, task, query_file, arguments).encode())


def _solve(model: Model, task: Task, query_file: Path | None, arguments: dict[str, Any]) -> str:
    if query_file is not None:
        best = marginal_map(model, uai_tasks.read_query(query_file, model), **arguments)
        return uai_tasks.marginal_map_result(model, best.assignment)
    if task is Task.MPE:
        return uai_tasks.mpe_result(model, mpe(model, **arguments).assignment)
    if task is Task.MAR:
        return uai_tasks.marginals_result(marginals(model, **arguments))
    try:
        return uai_tasks.partition_result(marginals(model, [], **arguments).log_evidence)
    except ImpossibleEvidenceError:
        return uai_tasks.partition_result(float("-inf"))
