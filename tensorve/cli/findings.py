"""Findings and likelihoods as they are typed on the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorve.errors import EvidenceError
from tensorve.io import read_evidence
from tensorve.model import Model
from tensorve.text import some


def _split(model: Model, text: str) -> tuple[str, str]:
    """A name and a label may both hold "=", so the cut is where the left side names a variable."""
    cuts = [(text[:i].strip(), text[i + 1 :]) for i, character in enumerate(text) if character == "="]
    if not cuts:
        raise EvidenceError(f"{text!r} has no '='. Write NAME=STATE, as in {_sample_finding(model, text)}.")
    return next((cut for cut in cuts if cut[0] in model.index), cuts[0])


def split_finding(model: Model, text: str) -> tuple[str, str]:
    name, label = _split(model, text)
    labels = model.labels_of(name)
    return name, model.states[name][labels.code(label if label in labels.codes else label.strip())]


def _sample_finding(model: Model, text: str) -> str:
    name = text if text in model.index else next(iter(model.variables), None)
    return "smoke=yes" if name is None else f"{name}={model.states[name][0]}"


def load_evidence(model: Model, findings: Sequence[str], file: Path | None = None) -> dict[str, Any]:
    """For each variable its label, or the list of its labels if it was given several."""
    labels: dict[str, dict[str, None]] = {}
    for text in findings:
        name, label = split_finding(model, text)
        labels.setdefault(name, {})[label] = None
    evidence: dict[str, Any] = dict(read_evidence(file, model)) if file else {}
    for name, own in labels.items():
        if name in evidence and evidence[name] not in own:
            raise EvidenceError(f"{name!r} is {evidence[name]!r} in {file} but not in --evidence. Keep one of the two.")
        evidence.setdefault(name, list(own) if len(own) > 1 else next(iter(own)))
    return evidence


def load_likelihoods(model: Model, texts: Sequence[str]) -> dict[str, Any]:
    """For each variable a list of weights, or a dict of them by label."""
    found: dict[str, Any] = {}
    for text in texts:
        name, listed = _split(model, text)
        entries = [entry.rpartition(":") for entry in listed.split(";" if ";" in listed else ",")]
        labels = [label.strip() for label, _, _ in entries]
        if model.labels_of(name).name in found or (any(labels) and len(set(labels)) < len(labels)):
            raise EvidenceError(f"--likelihood gives {name!r} or one of its states twice. Keep one.")
        try:
            weights = [float(number.replace(",", ".")) for _, _, number in entries]
        except ValueError:
            raise EvidenceError(
                f"Cannot read the likelihood {text!r}. Give a number for each of {some(model.states[name])}, with "
                "commas or semicolons between."
            ) from None
        found[name] = dict(zip(labels, weights, strict=True)) if any(labels) else weights
    return found
