"""Models that look wide and are easy, each in a fresh process: from the model or the file to a checked answer.

python benchmarks/logic.py [JOB ...]

pyganak counts the solutions of the instances that are formulas, in one thread.
"""

import itertools
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import harness
import numpy as np

import tensorve as tv

NAMES = [f"x{i}" for i in range(700)]
FORMULAS = "c1908", "ra", "log-1", "2bitmax_6", "logistics_a"
UNPUBLISHED = {"rus_20_40_0_2": 791.573778, "rus2_20_40_1_3": 101.617661}
"""log10 Z, as release 0.1.0 computes it."""


def total(states: dict[str, int], factors: list[tv.Factor], right: float, evidence: Any = None) -> float:
    start = time.perf_counter()
    found = tv.marginals(tv.MarkovNetwork(states, factors), [], evidence).log_evidence
    return checked(start, found, right)


def checked(start: float, found: Any, right: Any, tolerance: float = 1e-9) -> float:
    seconds = time.perf_counter() - start
    if not np.allclose(found, right, tolerance, tolerance):
        raise harness.Failed(f"gives {found}, not {right}")
    return seconds


def exactly() -> float:
    return total(dict.fromkeys(NAMES[:200], 2), [tv.count(NAMES[:200], 30)], math.log(math.comb(200, 30)))


def at_most_one() -> float:
    pairs = [tv.Factor(pair, [[1, 1], [1, 0]]) for pair in itertools.combinations(NAMES[:70], 2)]
    return total(dict.fromkeys(NAMES[:70], 2), pairs, math.log(71))


def all_different() -> float:
    return total(dict.fromkeys(NAMES[:13], 13), [tv.all_different(NAMES[:13])], math.lgamma(14))


def circuit(inputs: int = 24, observed: int = 5) -> float:
    """The reference runs the circuit on all inputs, eight to a byte."""
    rng, gates = np.random.default_rng(0), []
    values = [np.packbits(np.arange(1 << inputs) >> i & 1) for i in range(inputs)]
    for i in range(inputs, inputs + 600):
        own, is_and = rng.choice(i, rng.integers(2, 4), replace=False), rng.random() < 0.5
        gates.append(tv.gate([*(NAMES[j] for j in own), NAMES[i]], len(own) if is_and else 1))
        values.append((np.bitwise_and if is_and else np.bitwise_or).reduce([values[j] for j in own]))
    last = [np.unpackbits(own) for own in values[-observed:]]
    evidence = {name: int(own[12345]) for name, own in zip(NAMES[len(values) - observed :], last, strict=False)}
    right = math.log(np.all([own == own[12345] for own in last], axis=0).sum())
    return total(dict.fromkeys(NAMES[: len(values)], 2), gates, right, evidence)


def diagnosis(everything: bool) -> float:
    """600 diseases and 4,000 findings, 15 of them positive and 30 negative. Some posteriors are checked against the
    ratio of two probabilities of evidence."""
    rng, diseases = np.random.default_rng(1), NAMES[:600]
    factors = [tv.Factor(name, [1 - p, p]) for name, p in zip(diseases, 10 ** rng.uniform(-4, -2, 600), strict=True)]
    for i, degree in enumerate(np.clip(rng.lognormal(1.7, 1.1, 4000).astype(int), 1, 200)):
        causes = [diseases[j] for j in rng.choice(600, degree, replace=False)]
        factors.append(tv.noisy_or([*causes, f"f{i}"], rng.choice([0.025, 0.2, 0.5, 0.8, 0.985], degree), 0.005))
    model = tv.BayesianNetwork(dict.fromkeys((factor.variables[-1] for factor in factors), 2), factors)
    signs = [factor.variables[-1] for factor in factors[600:] if {"x0", "x1"} & {*factor.variables}]
    evidence = {str(name): int(i < 15) for i, name in enumerate(rng.permutation(signs)[:45])}
    start = time.perf_counter()
    posterior = tv.marginals(model, None if everything else diseases, evidence)
    seconds, some = time.perf_counter() - start, [name for name in list(posterior)[::1500] if name not in evidence]
    totals = [tv.marginals(model, [], {**evidence, name: 1}).log_evidence for name in some]
    checked(start, [posterior.log(name)[1] + posterior.log_evidence for name in some], totals)
    return seconds


def published(name: str) -> float:
    return UNPUBLISHED.get(name) or float((harness.DATA / "wide" / f"{name}.uai.PR").read_text().split()[1])


def instance(name: str) -> float:
    start, path = time.perf_counter(), harness.DATA / "wide" / f"{name}.uai"
    model = tv.read(f"{path}.gz")
    try:
        found = tv.marginals(model, [], tv.read_evidence(f"{path}.evid", model)).log_evidence
    except tv.TooLargeError:
        raise harness.Failed(f"refused after {time.perf_counter() - start:.1f}") from None
    return checked(start, found / math.log(10), published(name), 1e-8)


def ganak(name: str) -> float:
    import pyganak

    model, counter = tv.read(harness.DATA / "wide" / f"{name}.uai.gz"), pyganak.Counter()
    for scope, factor in zip(model.scopes, model.factors, strict=True):
        for zero in np.argwhere(factor.values == 0).tolist():
            counter.add_clause([(variable + 1) * (1 - 2 * code) for variable, code in zip(scope, zero, strict=True)])
    start = time.perf_counter()
    return checked(start, math.log10(counter.count()), published(name), 1e-8)


JOBS: dict[str, Callable[[], float]] = {
    "Exactly 30 of 200": exactly,
    "At most one of 70, by pairs": at_most_one,
    "All different on 13": all_different,
    "600 random gates, 5 observed": circuit,
    "QMR, the diseases": partial(diagnosis, False),
    "QMR, all variables": partial(diagnosis, True),
    **{name: partial(instance, name) for name in ("BN_69", "BN_74", *FORMULAS, *UNPUBLISHED)},
}


def measured(job: Callable[[], float]) -> list[Any]:
    return [job(), harness.peak_megabytes()]


def cells(job: Callable[[], float]) -> list[Any]:
    try:
        return harness.isolated(measured, job, timeout=120)
    except harness.Failed as failure:
        return [str(failure), ""]


def main() -> None:
    harness.print_machine("pyganak")
    harness.print_header(["Job", "ours, s", "ours, MB", "pyganak, s", "pyganak, MB"])
    for name in sys.argv[1:] or JOBS:
        harness.print_row([name, *cells(JOBS[name]), *(cells(partial(ganak, name)) if name in FORMULAS else ["", ""])])


if __name__ == "__main__":
    main()
