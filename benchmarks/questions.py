"""One question at a time, beside the peers, with new evidence in each call and every answer checked.

python benchmarks/questions.py [all] [one] [process] [mpe] [sample]
"""

import compileall
import gzip
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import harness
import numpy as np

import contract
import tensorve as tv

MPE_SET = "alarm", "hepar2", "insurance", "andes", "water", "pathfinder", "pigs"


def labelled(model: Any, row: np.ndarray) -> dict[str, str]:
    return {
        name: model.states[name][code] for name, code in zip(model.variables, row.tolist(), strict=True) if code >= 0
    }


def mean_seconds(ask: Callable[[Any], Any], questions: Sequence[Any], budget: float) -> tuple[float, list[Any]]:
    answers, start = [], time.perf_counter()
    while len(answers) < len(questions) and (len(answers) < 8 or time.perf_counter() - start < budget):
        answers.append(ask(questions[len(answers)]))
    return (time.perf_counter() - start) / len(answers), answers


def marginals(name: str, one_target: bool) -> list[Any]:
    """The mean from the very first call, over as many as take pyAgrum a second; and then over as many later ones."""
    model = harness.network(name)
    codes, net = harness.sampled_codes(model, 2050, 0.2), harness.pyagrum_network(model)
    target = model.topological_order[len(model.sizes) // 2] if one_target else None
    names = model.variables if target is None else [model.variables[target]]
    if target is not None:
        codes[:, target] = -1
    cases, others = ([labelled(model, row) for row in rows[:1000]] for rows in (codes, codes[1000:]))

    def ours(case: dict[str, str]) -> list[np.ndarray]:
        posterior = tv.marginals(model, None if target is None else names, case)
        return [posterior[name] for name in names]

    def theirs(engine: Any, row: np.ndarray) -> list[np.ndarray]:
        return harness.pyagrum_marginals(engine, row, target, evidence_probability=False)[0]

    # pyAgrum is imported by now, so our modules are too.
    tv.marginals(tv.example("asia"), evidence={"smoke": "yes"})
    make, start = harness.fastest_pyagrum(net, codes, theirs, target), time.perf_counter()
    engine, making = make(), time.perf_counter() - start
    peer, expected = mean_seconds(lambda row: theirs(engine, row), codes[:1000], 1)
    cases, peer = cases[: len(expected)], peer + making / len(expected)
    own, found = mean_seconds(ours, cases, np.inf)
    mean_seconds(ours, [labelled(model, row) for row in codes[-50:]], np.inf)
    later, again = mean_seconds(ours, others[: len(cases)], np.inf)
    steady, more = mean_seconds(lambda row: theirs(engine, row), codes[1000 : 1000 + len(cases)], np.inf)
    for pair in zip(found + again, expected + more, strict=True):
        np.testing.assert_allclose(*map(np.concatenate, pair), atol=1e-10)
    return [len(cases), own * 1e3, peer * 1e3, peer / own, later * 1e3, steady * 1e3, steady / later]


PYAGRUM_PROCESS = """
import json, sys
import pyagrum as gum
path, name, label, target = sys.argv[1:]
engine = gum.LazyPropagation(gum.loadBN(path))
engine.addTarget(target)
engine.setEvidence({name: label})
print(json.dumps(engine.posterior(target).tolist()))
"""


def process(name: str) -> list[Any]:
    model = harness.network(name)
    row = harness.sampled_codes(model, 1, 1.0)[0]
    seen, target = (model.variables[model.topological_order[i]] for i in (-1, len(model.sizes) // 2))
    label = labelled(model, row)[seen]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.bif"
        path.write_bytes(gzip.decompress(harness.network_file(name).read_bytes()))
        command = shutil.which("tensorve", path=Path(sys.executable).parent)
        commands = (
            [command, "query", path, "-e", f"{seen}={label}", "-t", target, "--json"],
            [sys.executable, "-c", PYAGRUM_PROCESS, path, seen, label, target],
        )
        found, expected = (json.loads(subprocess.check_output(command)) for command in commands)
        # pyAgrum reads a BIF file in float32, and does not normalise its rows.
        np.testing.assert_allclose(list(found["marginals"][target].values()), expected, atol=1e-4)
        own, peer = (harness.seconds(lambda c=command: subprocess.check_output(c), 0.5) for command in commands)
    return [own, peer, own / peer]


def scores(model: Any, assignments: np.ndarray) -> np.ndarray:
    pairs = zip(model.factors, model.scopes, strict=True)
    return sum(np.log(factor.values[tuple(assignments[:, list(scope)].T)]) for factor, scope in pairs)


def mpe(name: str) -> list[Any]:
    import pyagrum as gum

    model = harness.network(name)
    codes = harness.sampled_codes(model, 500, 0.2)
    engine = gum.LazyPropagation(harness.pyagrum_network(model), 0, 0, False)

    def theirs(row: np.ndarray) -> list[int]:
        engine.setEvidence({i: code for i, code in enumerate(row.tolist()) if code >= 0})
        best = engine.mpe()
        return [best[f"v{i}"] for i in range(len(row))]

    peer, expected = mean_seconds(theirs, codes, 1)
    picks = np.arange(8192) % len(expected)
    start, batch = time.perf_counter(), codes[picks]
    query = tv.compile(model, backend="numpy")
    best = query.mpe(batch)
    first, own = time.perf_counter() - start, harness.seconds(lambda: query.mpe(batch)) / len(batch)
    assert ((best.codes == batch) | (batch < 0)).all()
    for found in best.log_probability, scores(model, best.codes):
        np.testing.assert_allclose(found, scores(model, np.array(expected))[picks], rtol=1e-10)
    return [first, own * 1e6, peer * 1e6, peer / own, harness.peak_megabytes()]


def sample(name: str) -> list[Any]:
    from pgmpy.factors.discrete import State
    from pgmpy.sampling import BayesianModelSampling

    model, count = harness.network(name), 100_000
    evidence = labelled(model, harness.sampled_codes(model, 1, 0.2)[0])
    exact, sampler = tv.marginals(model, None, evidence), BayesianModelSampling(tv.to_pgmpy(model))
    found: dict[str, Any] = {}

    def theirs() -> None:
        states = [State(*finding) for finding in evidence.items()]
        found["pgmpy"] = sampler.likelihood_weighted_sample(states, count, seed=0, show_progress=False)

    first = harness.seconds(lambda: tv.sample(model, count, evidence), 0, 1)
    own, peer = harness.seconds(lambda: found.update(ours=tv.sample(model, count, evidence))), harness.seconds(theirs)
    weights = found["pgmpy"]["_weight"].to_numpy() / found["pgmpy"]["_weight"].sum()
    for column, (variable, labels) in enumerate(model.states.items()):
        np.testing.assert_allclose(
            np.bincount(found["ours"][:, column], minlength=len(labels)) / count, exact[variable], atol=0.008
        )
        weighted = [weights[found["pgmpy"][variable] == label].sum() for label in labels]
        np.testing.assert_allclose(weighted, exact[variable], atol=2.5 * np.sqrt((weights**2).sum()))
    return [first * 1e3, own * 1e3, peer * 1e3, peer / own, harness.peak_megabytes()]


def report(header: list[str], job: Callable[..., list[Any]], names: Sequence[str], *arguments: Any) -> None:
    harness.print_header(header)
    rows = []
    for name in names:
        try:
            rows.append([name, *harness.isolated(job, name, *arguments, timeout=90)])
            harness.print_row(rows[-1])
        except harness.Failed as failure:
            harness.print_row([name, failure, *[""] * (len(header) - 2)])
    if len(rows) > 1:
        columns = zip(header, *rows, strict=True)
        means = [harness.geometric_mean(cells) if " / " in title else "" for title, *cells in columns]
        harness.print_row(["geometric mean", *means[1:]])


def main() -> None:
    networks = [word for word in sys.argv[1:] if word in harness.BENCHMARK_SET] or harness.BENCHMARK_SET
    jobs = [word for word in sys.argv[1:] if word not in networks] or ["all", "one", "process", "mpe", "sample"]
    harness.print_machine("pyagrum")
    columns = ["calls", "from the start, ms", "pyAgrum's", "pyAgrum / ours", "later, ms", "pyAgrum's", "pyAgrum / ours"]
    if "all" in jobs:
        report(["All marginals", *columns], marginals, networks, False)
    if "one" in jobs:
        report(["One target", *columns], marginals, networks, True)
    if "process" in jobs:
        # pip compiles what it installs, the peer included, but not a checkout that is installed in place.
        for package in tv, contract:
            compileall.compile_dir(package.__path__[0], quiet=1)
        report(["Whole process", "ours, s", "pyAgrum, s", "ours / pyAgrum"], process, networks)
    if "mpe" in jobs:
        report(
            ["Batched MPE", "first answer, s", "µs a row", "pyAgrum, µs", "pyAgrum / ours", "peak MB, both"],
            mpe,
            MPE_SET,
        )
    if "sample" in jobs:
        columns = ["first call, ms", "later calls, ms", "pgmpy, ms", "pgmpy / ours", "peak MB, both"]
        report(["100,000 samples", *columns], sample, ["alarm"])


if __name__ == "__main__":
    main()
