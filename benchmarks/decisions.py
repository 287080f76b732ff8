"""Deciding for a batch of cases beside pyAgrum, and the time of a chain of decisions against its length.

    python benchmarks/decisions.py

Each row has its own evidence on the variables that no decision causes. Both sides have one core, find every policy, and
give the best expected utility, which is compared in every row.
"""

import time
from typing import Any

import harness
import numpy as np

import tensorve as tv

FILES = [
    *(f"decisions/{name}.net" for name in ("oilwildcatter", "car_buyer", "spoof_a")),
    *(f"decisions/figure_{name}.xdsl" for name in ("4.29", "5.06")),
    "formats/net/unbbayes_mildew3_id.net",
    "formats/xdsl/genie_farm_submodels_decision.xdsl",
]
ROWS, PEER_ROWS = 1 << 15, 64


def chain(steps: int, states: int = 5, options: int = 3) -> tv.InfluenceDiagram:
    """Each decision sees the present state, and moves it."""
    rng, families = np.random.default_rng(0), [[f"S{t}", f"D{t}", f"S{t + 1}"] for t in range(steps)]
    return tv.InfluenceDiagram(
        {f"S{t}": states for t in range(steps + 1)} | {f"D{t}": options for t in range(steps)},
        [tv.Factor("S0", np.ones(states) / states)]
        + [tv.Factor(own, rng.dirichlet(np.ones(states), (states, options))) for own in families],
        {decision: [state] for state, decision, _ in families},
        [tv.Factor(own[:2], rng.normal(size=(states, options))) for own in families],
    )


def pyagrum_engine(diagram: tv.InfluenceDiagram) -> Any:
    import pyagrum as gum

    net, names = gum.InfluenceDiagram(), {name: f"v{i}" for i, name in enumerate(diagram.variables)}
    for name, size in zip(diagram.variables, diagram.sizes, strict=True):
        add = net.addDecisionNode if name in diagram.decisions else net.addChanceNode
        add(gum.RangeVariable(names[name], "", 0, size - 1))
    for name, parents in diagram.parents.items():
        for parent in reversed(parents):
            net.addArc(names[parent], names[name])
    for factor in diagram.factors:
        net.cpt(names[factor.variables[-1]]).fillWith(factor.values.ravel().tolist())
    for i, factor in enumerate(diagram.utilities):
        net.addUtilityNode(gum.RangeVariable(f"u{i}", "", 0, 0))
        for parent in reversed(factor.variables):
            net.addArc(names[parent], f"u{i}")
        net.utility(f"u{i}").fillWith((diagram.weights[factor.name] * factor.values).ravel().tolist())
    gum.setNumberOfThreads(1)
    engine = gum.ShaferShenoyLIMIDInference(net)
    if not engine.isSolvable():
        order = (diagram.variables[v] for v in diagram.topological_order)
        engine.addNoForgettingAssumption([names[name] for name in order if name in diagram.decisions])
    return net, engine


def compare(name: str) -> list[Any]:
    harness.start_numba()
    diagram = tv.read(harness.DATA / name) if "/" in name else chain(int(name))
    start = time.perf_counter()
    query = tv.compile(diagram, backend="numpy", threads=1)
    columns = [diagram.index[own] for own in query.observed]
    cases = harness.sampled_codes(diagram.network, PEER_ROWS, 0.5)[:, columns]
    codes = np.tile(cases, (ROWS // PEER_ROWS, 1))
    query(codes)
    first = time.perf_counter() - start
    ours, megabytes = harness.seconds(lambda: query(codes)) / ROWS, harness.peak_megabytes()
    _, engine = pyagrum_engine(diagram)

    def peer() -> list[float]:
        found = []
        for row in cases.tolist():
            engine.setEvidence({f"v{column}": code for column, code in zip(columns, row, strict=True) if code >= 0})
            engine.makeInference()
            found.append(engine.MEU()["mean"])
        return found

    theirs, expected = harness.seconds(peer, least=1) / PEER_ROWS, np.tile(peer(), ROWS // PEER_ROWS)
    error = np.max(abs(query(codes).expected_utility - expected) / np.maximum(1, abs(expected)))
    title = name.rpartition("/")[2] if "/" in name else f"chain of {name}"
    return [title, ours * 1e6, theirs * 1e6, theirs / ours, first, megabytes, f"{error:.0e}"]


def main() -> None:
    harness.print_machine("pyagrum")
    harness.print_header(["", "ours, µs a row", "pyAgrum", "pyAgrum / ours", "first batch, s", "peak MB", "difference"])
    for name in (*FILES, "10", "50"):
        harness.print_row(harness.isolated(compare, name))
    harness.print_header(["decisions in a chain", "tv.decide on a new diagram, ms"])
    for steps in 25, 50, 100, 200, 400, 800:
        fresh = [chain(steps) for _ in range(3)]
        harness.print_row([steps, 1e3 * harness.seconds(lambda fresh=fresh: tv.decide(fresh.pop()), 0)])


if __name__ == "__main__":
    main()
