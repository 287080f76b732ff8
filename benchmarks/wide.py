"""Models that are too wide to contract: proofs beside toulbar2, and estimates beside loopy belief propagation.

    python benchmarks/wide.py [proofs upper estimates]

Each instance runs in a fresh process, and is timed once it has been read. Totals and errors are in log10.
"""

import gzip
import json
import math
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import harness
import numpy as np

import tensorve as tv

PEERS = {"Grids_17": 0.65, "DBN_13": 7.8, "linkage_11": 8.2, "c1908": 5.2}
"""The excess of the better of Merlin's and pyGMs' upper bounds at an i-bound of 16, as measured on another machine."""
OWN_TOTALS = {"linkage_15": -73.872907, "rus_20_40_0_2": 791.573778, "rus2_20_40_1_3": 101.617661}
"""Where the published answer is wrong or absent, the exact one of release 0.1.0."""


def load(path: Path) -> tuple[tv.Model, dict[str, str]]:
    model, findings = tv.read(path), path.with_suffix(".evid")
    return model, tv.read_evidence(findings, model) if findings.exists() else {}


def our_proof(path: Path) -> list[Any]:
    (model, evidence), start = load(path), time.perf_counter()
    best = tv.mpe(model, evidence, max_time=20)
    seconds, codes = time.perf_counter() - start, [model.codes[name][label] for name, label in best.assignment.items()]
    entries = [f.values[tuple(codes[v] for v in scope)] for f, scope in zip(model.factors, model.scopes, strict=True)]
    if not math.isclose(np.log(entries).sum(), best.log_probability) or not evidence.items() <= best.assignment.items():
        raise harness.Failed("the assignment does not have its weight")
    return [best.log_probability, best.proved, seconds, harness.peak_megabytes()]


def their_proof(path: Path) -> list[Any]:
    import pytoulbar2

    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, path.stem)).write_bytes(gzip.decompress(path.read_bytes()))
        if load(path)[1]:
            shutil.copy(path.with_suffix(".evid"), folder)
        solver, start = pytoulbar2.CFN(), time.perf_counter()
        solver.Read(str(plain))
        solver.Solve(timeLimit=10)
    return [time.perf_counter() - start]


def proofs() -> None:
    known = json.loads((harness.DATA / "mpe" / "toulbar2.json").read_text())
    harness.print_header(["Instance", "ours less toulbar2's", "proved", "s", "MB", "toulbar2 proves", "its s"])
    for name, theirs in sorted(known.items()):
        path = harness.DATA / "mpe" / f"{name}.uai.gz"
        weight, proved, seconds, megabytes = harness.isolated(our_proof, path)
        try:
            (peer,) = harness.isolated(their_proof, path, timeout=15)
        except harness.Failed as failure:
            peer = str(failure)
        gain, words = round(weight - theirs["log_probability"], 6) + 0.0, ("no", "yes")
        harness.print_row([name, f"{gain:g}", words[proved], seconds, megabytes, words[theirs["proved"]], peer])


def loopy(model: tv.Model, evidence: dict[str, str], passes: int = 200) -> list[np.ndarray]:
    """Plain belief propagation with damping, on the factors of each shape at once."""
    starts, shapes = np.cumsum([0, *model.sizes]), defaultdict(list)
    for factor, scope in zip(model.factors, model.scopes, strict=True):
        shapes[factor.shape].append((factor.values / factor.values.max(), scope))
    prior, groups = np.zeros(starts[-1]), []
    for name, label in evidence.items():
        prior[starts[model.index[name]] : starts[model.index[name] + 1]] = [
            -1e3 * (s != label) for s in model.states[name]
        ]
    for shape, members in shapes.items():
        tables, scopes = map(np.array, zip(*members, strict=True))
        cells = [starts[scopes[:, axis], None] + np.arange(size) for axis, size in enumerate(shape)]
        groups.append((tables, cells, [np.zeros(own.shape) for own in cells]))
    belief = prior
    for _ in range(passes):
        total = prior.copy()
        for tables, cells, messages in groups:
            logs = [belief[own] - message for own, message in zip(cells, messages, strict=True)]
            inputs = [np.exp(own - own.max(axis=1, keepdims=True)) for own in logs]
            for axis, own in enumerate(cells):
                others = [x for i, vector in enumerate(inputs) if i != axis for x in (vector, [0, i + 1])]
                sent = np.einsum(tables, range(tables.ndim), *others, [0, axis + 1]) + 1e-300
                messages[axis] = np.log((np.exp(messages[axis]) + sent / sent.sum(axis=1, keepdims=True)) / 2)
                np.add.at(total, own, messages[axis])
        belief = total
    return [np.exp(own - np.logaddexp.reduce(own)) for own in np.split(belief, starts[1:-1])]


def bounded(path: Path, limit: dict[str, int]) -> list[Any]:
    """The errors of the bounds and the estimate; then the mean total variation of our marginals, and of loopy's."""
    name, (model, evidence) = path.name.removesuffix(".uai.gz"), load(path)
    truth = OWN_TOTALS.get(name) or float(path.with_suffix(".PR").read_text().split()[1])
    found = tv.bounds(model, evidence, max_time=5, **limit)
    errors = [own / math.log(10) - truth for own in (found.lower, found.estimate, found.upper)]
    if max(errors[0], -errors[2]) > 5e-6 * max(1, abs(truth)):
        raise harness.Failed(f"the bounds of {name} miss the truth by {errors}")
    if name in OWN_TOTALS or not path.with_suffix(".MAR").exists():
        return errors
    published = np.array(path.with_suffix(".MAR").read_text().split()[2:], float)
    for marginals in found.marginals.values(), loopy(model, evidence):
        errors.append(
            abs(np.concatenate([[len(own), *own] for own in marginals]) - published).sum() / 2 / len(model.sizes)
        )
    return errors


def instances() -> dict[str, Path]:
    paths = (path for folder in ("uai", "wide") for path in sorted((harness.DATA / folder).glob("*.uai.gz")))
    return {path.name.removesuffix(".uai.gz"): path for path in paths}


def upper() -> None:
    harness.print_header(["Instance", "ours, max_cells=2^16", "ours, max_width=16", "the better peer"])
    for name, theirs in PEERS.items():
        limits = {"max_cells": 2**16}, {"max_width": 16}
        harness.print_row(
            [name, *(round(harness.isolated(bounded, instances()[name], own)[2], 3) for own in limits), theirs]
        )


def estimates() -> None:
    harness.print_header(["Instance", "lower", "estimate", "upper", "marginals", "loopy's marginals"])
    rows = []
    for name, path in instances().items():
        rows.append(harness.isolated(bounded, path, {"max_cells": 2**16}))
        harness.print_row([name, *(f"{error:.4f}" for error in rows[-1])])
    for title, average in ("median", statistics.median), ("mean", statistics.mean):
        columns = ([abs(row[i]) for row in rows if i < len(row)] for i in range(5))
        harness.print_row([title, *(f"{average(column):.4f}" for column in columns)])


if __name__ == "__main__":
    harness.print_machine("pytoulbar2")
    for section in sys.argv[1:] or ["proofs", "upper", "estimates"]:
        {"proofs": proofs, "upper": upper, "estimates": estimates}[section]()
