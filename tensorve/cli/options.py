"""The arguments and options that several commands share, and how they are read."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from contract.errors import ExpressionError
from tensorve.errors import EvidenceError, FormatError, suggest
from tensorve.inference import Plan
from tensorve.io import read, read_evidence
from tensorve.model import EXAMPLES, Model, do, example
from tensorve.model.evidence import state_code, variable_position

ModelArgument = Annotated[
    str,
    typer.Argument(metavar="MODEL", help=f"A model file, or an example: {', '.join(EXAMPLES)}.", show_default=False),
]
EvidenceOption = Annotated[
    list[str] | None,
    typer.Option(
        "--evidence",
        "-e",
        metavar="NAME=STATE",
        help="A finding. Repeat it; several for one variable mean any of them.",
    ),
]
DoOption = Annotated[
    list[str] | None,
    typer.Option("--do", metavar="NAME=STATE", help="An intervention: set it, cut from its causes. Repeat it."),
]
EvidenceFileOption = Annotated[Path | None, typer.Option("--evidence-file", help="Findings in the UAI format.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OptimizeOption = Annotated[
    str,
    typer.Option("--optimize", metavar="METHOD", help="A method such as min-fill or search, or a saved .json plan."),
]
MemoryLimitOption = Annotated[
    str | None,
    typer.Option("--memory-limit", metavar="SIZE", help="Such as 500MB or 8GB. By default half the machine's."),
]
MaxOperationsOption = Annotated[
    float | None, typer.Option("--max-operations", help="Refuse more work. By default 1e13.")
]


def load_model(text: str, interventions: Sequence[str] | None = None) -> Model:
    path = Path(text)
    if text not in EXAMPLES and not path.suffix and not path.exists():
        raise FormatError(f"{text!r} is neither a file nor an example. {suggest(text, EXAMPLES)}")
    model = example(text) if text in EXAMPLES and not path.is_file() else read(path)
    settings = load_evidence(model, interventions)
    for name, label in settings.items():
        if isinstance(label, list):
            raise EvidenceError(f"--do sets {name!r} to {' and '.join(map(repr, label))}. Give it one state.")
    return do(model, settings) if settings else model


def split_finding(model: Model, text: str) -> tuple[str, str]:
    """A name and a label may both hold "=", so the cut is where the left side names a variable."""
    cuts = [(text[:i].strip(), text[i + 1 :]) for i, character in enumerate(text) if character == "="]
    if not cuts:
        raise EvidenceError(f"{text!r} has no '='. Write NAME=STATE, as in {_sample_finding(model, text)}.")
    name, label = next((cut for cut in cuts if cut[0] in model.index), cuts[0])
    variable_position(model, name)
    return name, model.states[name][state_code(model, name, label if label in model.codes[name] else label.strip())]


def _sample_finding(model: Model, text: str) -> str:
    name = text if text in model.index else next(iter(model.variables), None)
    return "smoke=yes" if name is None else f"{name}={model.states[name][0]}"


def load_evidence(model: Model, findings: Sequence[str] | None, file: Path | None = None) -> dict[str, Any]:
    """For each variable its label, or the list of its labels if it was given several."""
    labels: dict[str, dict[str, None]] = {}
    for text in findings or ():
        name, label = split_finding(model, text)
        labels.setdefault(name, {})[label] = None
    evidence: dict[str, Any] = dict(read_evidence(file, model)) if file else {}
    for name, own in labels.items():
        if name in evidence and evidence[name] not in own:
            raise EvidenceError(f"{name!r} is {evidence[name]!r} in {file} but not in --evidence. Keep one of the two.")
        evidence.setdefault(name, list(own) if len(own) > 1 else next(iter(own)))
    return evidence


def limits(
    optimize: str = "auto", memory_limit: str | None = None, max_operations: float | None = None
) -> dict[str, Any]:
    """The keyword arguments that every question takes."""
    return {
        "optimize": Plan.load(optimize) if optimize.lower().endswith(".json") else optimize,
        "memory_limit": None if memory_limit is None else read_size(memory_limit),
        "max_operations": max_operations,
    }


def read_size(text: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d{1,2})?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not found:
        raise ExpressionError(f"Cannot read the size {text!r}. Write it as 500MB, 8GB, 2GiB or a number of bytes.")
    return float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
