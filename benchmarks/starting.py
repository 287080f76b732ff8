"""What a new user meets first, beside the peers, with every answer checked.

python benchmarks/starting.py [first] [trees] [install] [uses]
"""

import copy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import harness
import numpy as np
from questions import labelled, report

import tensorve as tv

TREES, TAGS, LONGEST = 32, 17, 30


def clocked(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def first_question(name: str) -> list[Any]:
    """All marginals on a model that has had no question, beside a new engine of the fastest kind."""
    model, times = harness.network(name), []
    net = harness.pyagrum_network(model)
    tv.marginals(tv.example("asia"), evidence={"smoke": "yes"})
    codes = harness.sampled_codes(model, 7, 0.2)

    def peer(engine: Any, row: np.ndarray) -> Any:
        return harness.pyagrum_marginals(engine, row, evidence_probability=False)[0]

    make = harness.fastest_pyagrum(net, codes, peer)
    for row in codes:
        fresh, case = copy.copy(model), labelled(model, row)
        ours, found = clocked(lambda fresh=fresh, case=case: list(tv.marginals(fresh, None, case).values()))
        theirs, expected = clocked(lambda row=row: peer(make(), row))
        np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-10)
        times.append((ours, theirs))
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return [ours * 1e3, theirs * 1e3, theirs / ours]


def trees() -> list[Any]:
    """The marginals of new dependency trees, each a model of its own, beside one scan over padded arrays of parents."""
    import jax
    import jax.numpy as jnp

    rng = np.random.default_rng(0)
    pairs = np.exp(rng.normal(size=(TAGS, TAGS)))

    def log_z(scores: Any, parents: Any, is_word: Any) -> Any:
        def send(beliefs: Any, i: Any) -> Any:
            top = beliefs[i].max()
            message = jnp.log(pairs @ jnp.exp(beliefs[i] - top)) + top
            return beliefs.at[parents[i]].add(jnp.where(is_word[i], message, 0)), None

        return jax.nn.logsumexp(jax.lax.scan(send, scores, jnp.arange(LONGEST - 1, 0, -1))[0][0])

    scan, times = jax.jit(jax.vmap(jax.grad(log_z))), []

    def ours(scores: np.ndarray, parents: np.ndarray, length: int) -> np.ndarray:
        names = list(map(str, range(length)))
        arcs = [tv.Factor((names[parents[i]], names[i]), pairs, "arc") for i in range(1, length)]
        query = tv.compile(tv.MarkovNetwork(dict.fromkeys(names, TAGS), arcs), backend="numpy")
        return query(None, tv.Stacked(names, scores[:length])).stack(names)

    for _ in range(12):
        scores, lengths = rng.normal(size=(TREES, LONGEST, TAGS)), rng.integers(10, LONGEST + 1, TREES)
        parents, is_word = (
            rng.integers(np.arange(LONGEST).clip(1), size=(TREES, LONGEST)),
            np.arange(LONGEST) < lengths[:, None],
        )
        batch = scores, parents, lengths.tolist()
        theirs, expected = clocked(lambda given=(scores, parents, is_word): np.asarray(scan(*given)))
        own, found = clocked(lambda batch=batch: list(map(ours, *batch)))
        np.testing.assert_allclose(np.concatenate(found), expected[is_word], atol=1e-4)
        times.append((own, theirs))
    own, theirs = map(statistics.median, zip(*times[1:], strict=True))
    return [own * 1e3, theirs * 1e3, own / theirs]


JAX_ALONE = "import jax; jax.block_until_ready(jax.jit(lambda x: x + 1)(1))"
LARGE_BATCH = """
import sys
import numpy as np
import tensorve as tv
model, codes, expected = tv.read(sys.argv[1]), np.load(sys.argv[2]), np.load(sys.argv[3])
assert abs(np.asarray(tv.compile(model)(codes).flat()) - expected).max() < 1e-5
"""


def install(name: str) -> list[Any]:
    model = harness.network(name)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/codes", codes := harness.sampled_codes(model, 50_000, 0.2))
        np.save(f"{folder}/expected", tv.compile(model, backend="numpy")(codes).flat().astype(np.float32))
        job = [
            sys.executable,
            "-c",
            LARGE_BATCH,
            harness.network_file(name),
            f"{folder}/codes.npy",
            f"{folder}/expected.npy",
        ]
        alone = harness.seconds(lambda: subprocess.check_call([sys.executable, "-c", JAX_ALONE]))
        with harness.fresh_install():
            cold = clocked(lambda: subprocess.check_call(job))[0]
            harness.wait_for_compilers()
            warm = harness.seconds(lambda: subprocess.check_call(job))
    return [alone, cold, cold / alone, warm, warm / alone]


def uses() -> list[list[Any]]:
    """One process that meets each kind of work in turn. Every answer is held to the one that the kernels give."""
    import jax

    rng, rows = np.random.default_rng(0), []
    crf = tv.compile(tv.chain(None, np.ones((TAGS, TAGS)), kind="markov"))
    scores, tags = rng.normal(size=(32, 100, TAGS)).astype(np.float32), rng.integers(TAGS, size=(32, 100, 1))
    table = {"transition": rng.normal(size=(TAGS, TAGS)).astype(np.float32)}
    masked = {"transition": np.where(rng.random((TAGS, TAGS)) < 0.3, np.float32(-1e4), table["transition"])}
    step = jax.jit(jax.grad(lambda table: -crf.log_probability(tags, {"Z": scores}, table).mean()))
    jobs = {
        "A jitted training step": lambda: step(table)["transition"],
        "Viterbi": lambda: crf.mpe(None, {"Z": scores}, table).log_probability / 100,
        "A mask of -1e4": lambda: crf(None, {"Z": scores}, masked)["Z"],
    }
    found = {title: [clocked(lambda job=job: np.asarray(job())) for _ in range(50)] for title, job in jobs.items()}
    harness.wait_for_compilers()
    for title, job in jobs.items():
        times, answers = zip(*found[title], strict=True)
        np.testing.assert_allclose(answers, np.broadcast_to(job(), np.shape(answers)), rtol=1e-4, atol=1e-4)
        rows.append(
            [
                title,
                times[0] * 1e3,
                times[1] * 1e3,
                max(times[1:]) * 1e3,
                1e3 * harness.seconds(lambda job=job: np.asarray(job()), 0.3),
            ]
        )
    return rows


def main() -> None:
    jobs = sys.argv[1:] or ["first", "trees", "install", "uses"]
    harness.print_machine("pyagrum")
    if "first" in jobs:
        report(["First question", "ours, ms", "pyAgrum, ms", "pyAgrum / ours"], first_question, harness.BENCHMARK_SET)
    if "trees" in jobs:
        harness.print_header(["", "ours, ms", "padded scan, ms", "ours / scan"])
        harness.print_row([f"{TREES} new trees", *harness.isolated(trees)])
    if "install" in jobs:
        harness.print_header(
            ["50,000 rows", "starting JAX, s", "fresh install, s", "ratio", "next process, s", "ratio"]
        )
        for name in "alarm", "hepar2":
            harness.print_row([name, *install(name)])
    if "uses" in jobs:
        harness.print_header(["K17 T100 B32", "first call, ms", "second", "slowest later one of 50", "steady"])
        with harness.fresh_install():
            for disk in "fresh install", "next process":
                for title, *times in harness.isolated(uses):
                    harness.print_row([f"{title}, {disk}", *times])


if __name__ == "__main__":
    main()
