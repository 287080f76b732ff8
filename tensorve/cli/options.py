"""The arguments and options that several commands share, and how they are read."""

import os
import re
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from contract import Expression
from tensorve import model as models
from tensorve.cli.findings import load_evidence, load_likelihoods
from tensorve.errors import EvidenceError, FormatError, ModelError, OptionError, PathError, suggest
from tensorve.inference import Plan
from tensorve.io import read, read_expression
from tensorve.model import Model

Command = Callable[..., None]
_ON_DIAGRAMS = "decide", "draw", "convert", "info"
FILE = click.Path(path_type=Path, readable=False)


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def model(command: Command) -> Command:
    """Gives a command the argument MODEL, and calls it with the `model`. With `shapes`, that may be an einsum,
    and with `states` a list of edges."""
    # A command that also reads a table keeps --encoding for that.
    taken = any(option.name == "encoding" for option in getattr(command, "__click_params__", ()))
    flags = ["--model-encoding"] if taken else ["--model-encoding", "--encoding"]

    @click.argument("model")
    @click.option(*flags, "model_encoding", metavar="NAME", help="Of the model file, such as cp1252.")
    @click.option("--steps", type=click.IntRange(1), metavar="N", help="Of a dynamic network: the slices to unroll.")
    @wraps(command)
    def loaded(
        model: str, model_encoding: str | None, steps: int | None, do: Sequence[str] = (), **others: Any
    ) -> None:
        _keep_inputs(others.get("output") or others.get("save"), model, others)
        if "shapes" in others and (found := _load_einsum(model, others.pop("shapes"))):
            if do or steps or any(map(others.get, ("evidence", "likelihood", "evidence_file"))):
                raise click.UsageError("An einsum takes no evidence, --do or --steps.")
            command(model=found, **others)
        elif "states" in others and "->" in model and not os.path.isfile(model):
            command(model=_read_edges(model), **others)
        else:
            command(model=_load_model(model, do, model_encoding, steps), **others)

    return loaded


def _read_edges(text: str) -> list[Any]:
    """From "A->B->C, A->D, E"."""
    paths = [[name.strip() for name in path.split("->")] for path in re.split(r"[,;\n]", text) if path.strip()]
    if not all(map(all, paths)):
        raise OptionError(f"An arrow in {text!r} has nothing at one end. Write edges as 'Rain->Wet, Sprinkler->Wet'.")
    return [edge for path in paths for edge in (path[0], *pairwise(path))]


def _load_einsum(text: str, shapes: str | None) -> Expression | None:
    if text.lower().endswith((".json", ".json.gz")) and shapes is None:
        return read_expression(text)
    if shapes is None and ("->" not in text or os.path.isfile(text)):
        return None
    if shapes is None or not re.fullmatch(r"[\dxX*,\s]*", shapes):
        raise OptionError("An equation needs the shapes of its operands, as in 'ab,bc->ac' --shapes 2x3,3x4.")
    return Expression.parse(text, [list(map(int, re.findall(r"\d+", shape))) for shape in shapes.split(",")])


def _keep_inputs(output: Path | None, model: str, others: dict[str, Any]) -> None:
    """A model may replace a model and a table a table, but no result may replace what it cannot stand for."""
    inputs = [others.get(name) for name in ("evidence_file", "query_file", "optimize")]
    if click.get_current_context().info_name not in ("convert", "fit"):
        inputs.append(model)
    for path in filter(None, inputs):
        if output and os.path.isfile(output) and os.path.isfile(path) and os.path.samefile(output, path):
            raise FormatError(f"The output {output} would replace the input {path}. Choose another name.")


def findings(command: Command) -> Command:
    """Gives a command the options that observe and intervene. Goes below `model`.

    It is called with `findings`, a dict of the keyword `evidence`, and of `likelihoods` if there are any.
    """

    @click.option(
        "--evidence",
        "-e",
        multiple=True,
        metavar="NAME=STATE",
        help="A finding. Repeat it; several for one variable mean any of them.",
    )
    @click.option(
        "--likelihood",
        "-l",
        multiple=True,
        metavar="NAME=0.8,0.2",
        help="An uncertain finding, as a weight for each state. Or name them: NAME=yes:0.8,no:0.2.",
    )
    @click.option("--evidence-file", type=FILE, help="Findings in the UAI format.")
    @click.option("--do", multiple=True, metavar="NAME=STATE", help="Set a variable, cut from its causes. Repeat it.")
    @wraps(command)
    def loaded(
        model: Model, evidence: Sequence[str], likelihood: Sequence[str], evidence_file: Path | None, **others: Any
    ) -> None:
        found = {"evidence": load_evidence(model, evidence, evidence_file)}
        found |= {"likelihoods": load_likelihoods(model, likelihood)} if likelihood else {}
        command(model=model, findings=found, **others)

    return loaded


def limits(command: Command) -> Command:
    """Gives a command the options that every question takes, and calls it with them as the dict `limits`."""

    @click.option(
        "--optimize",
        default="auto",
        metavar="METHOD",
        help="A method such as min-fill or search, or a saved .json plan.",
    )
    @memory_limit
    @max_operations
    @threads
    @wraps(command)
    def loaded(optimize: str, **others: Any) -> None:
        plan = Plan.load(optimize) if optimize.lower().endswith(".json") else optimize
        own = {name: others.pop(name) for name in ("memory_limit", "max_operations", "threads")}
        command(limits={"optimize": plan, **own}, **others)

    return loaded


memory_limit = click.option(
    "--memory-limit",
    metavar="SIZE",
    help="Such as 500MB or 8GB. By default half of what the process may use.",
    callback=lambda context, option, text: None if text is None else _read_size(text),
)
max_operations = click.option("--max-operations", type=float, help="Refuse more work. By default 1e13.")
threads = click.option("--threads", type=click.IntRange(1), help="By default as many as the process may use.")
max_time = click.option(
    "--max-time",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="For a model that may be too wide: give the best answer found in this time, with its bounds.",
)
question = together(model, findings, limits)
shapes = click.option(
    "--shapes", metavar="2x3,3x4", help="Of the operands, if MODEL is an equation such as 'ab,bc->ac'."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
targets = click.option(
    "--target", "-t", "targets", multiple=True, metavar="NAME", help="Repeat it. By default every variable."
)


def output(description: str, *, required: bool = False) -> Callable[[Command], Command]:
    return click.option("--output", "-o", type=FILE, required=required, metavar="FILE", help=description)


def for_bounds(limits: dict[str, Any]) -> dict[str, Any]:
    """Those that `bounds` takes."""
    if limits["optimize"] != "auto" or limits["max_operations"] is not None:
        raise click.UsageError("--max-time chooses its own orders and work. Leave out --optimize and --max-operations.")
    return {name: limits[name] for name in ("memory_limit", "threads")}


def _load_model(text: str, interventions: Sequence[str], encoding: str | None, steps: int | None) -> Model:
    if Path(text).suffix or os.path.isfile(text):
        model = read(text, encoding=encoding)
    elif text in models.EXAMPLES:
        model = models.example(text)
    else:
        raise FormatError(f"{text!r} is neither a file nor an example. {suggest(text, models.EXAMPLES)}")
    if hasattr(model, "unroll"):
        if steps is None:
            raise ModelError(f"{text} is a dynamic network. Say with --steps how many slices to unroll.")
        model = model.unroll(steps)
    elif steps is not None:
        raise ModelError(f"{text} is not dynamic. Leave out --steps.")
    if hasattr(model, "utilities") and click.get_current_context().info_name not in _ON_DIAGRAMS:
        if model.decisions:
            raise ModelError(f"{text} is an influence diagram, with decisions to make. Run `tensorve decide` on it.")
        model = model.network
    settings = load_evidence(model, interventions)
    for name, label in settings.items():
        if isinstance(label, list):
            raise EvidenceError(f"--do sets {name!r} to {' and '.join(map(repr, label))}. Give it one state.")
    return models.do(model, settings) if settings else model


def _read_size(text: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d{1,2})?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not found:
        raise OptionError(f"Cannot read the size {text!r}. Write it as 500MB, 8GB, 2GiB or a number of bytes.")
    return float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")


def read_order(model: Model | Expression, text: str) -> list[str]:
    """Names between commas, quoted as in a CSV file if they hold one; or, with no comma, between spaces."""
    import csv

    known = model.index if isinstance(model, Model) else dict.fromkeys(map(str, model.labels))
    if text in known:
        return [text]
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True)) if "," in text else text.split()
    names = [cell if cell in known else cell.strip() for cell in cells if cell.strip()]
    if not names:
        raise PathError(f"--order is empty. List variables, as in --order {','.join(list(known)[:3])}.")
    return names
