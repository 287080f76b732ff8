"""The standard job beside pyAgrum and the same-path recipe: all marginals and log P(e), with 20% of cells observed.

    python benchmarks/batch.py [NETWORK ...] [--backends jax numpy xla cuda] [--recipe-limit SECONDS]

Each contender runs in a fresh process, on JAX's default device, so this is the GPU benchmark too. A timed batch is a
shuffle of copies of the rows that pyAgrum answered, and every answer in it is compared with pyAgrum's. We and the
recipe get the same batch.
"""

import argparse
import itertools
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import harness
import numpy as np
from recipe import our_job, paths_for, recipe_cells, recipe_job

import contract
import tensorve as tv
from contract.limits import usable_cores
from contract.program import Form

Reference = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Codes, all marginals side by side, and log P(e)."""


class Result(NamedTuple):
    row_seconds: float
    first_answer: float
    megabytes: float
    error: float = 0.0
    operations: float = 0.0
    cells: float = 0.0
    in_float32: bool = False


def pyagrum_worker(name: str, barrier: Any) -> tuple[Result, Reference]:
    model = harness.network(name)
    codes, net = harness.sampled_codes(model, 1000, 0.2), harness.pyagrum_network(model)
    make = harness.fastest_pyagrum(net, codes, harness.pyagrum_marginals, cores=1)
    barrier.wait(300)
    start, engine, answers = time.perf_counter(), make(), []
    harness.pyagrum_marginals(engine, codes[0])
    first, start = time.perf_counter() - start, time.perf_counter()
    while len(answers) < 8 or (len(answers) < len(codes) and time.perf_counter() - start < 1.5):
        answers.append(harness.pyagrum_marginals(engine, codes[len(answers)]))
    result = Result((time.perf_counter() - start) / len(answers), first, harness.peak_megabytes())
    tables, logs = zip(*answers, strict=True)
    return result, (codes[: len(answers)], np.array([np.concatenate(row) for row in tables]), np.array(logs))


def pyagrum(name: str) -> tuple[Result, Reference]:
    """One process for each core, all at once and on the same rows."""
    cores = usable_cores()
    with multiprocessing.get_context("spawn").Manager() as manager, ThreadPoolExecutor(cores) as pool:
        barrier = manager.Barrier(cores)
        found = list(pool.map(lambda _: harness.isolated(pyagrum_worker, name, barrier), range(cores)))
    results, references = zip(*found, strict=True)
    rate, megabytes = sum(1 / own.row_seconds for own in results), sum(own.megabytes for own in results)
    return Result(1 / rate, results[0].first_answer, megabytes), references[0]


def checked(reference: Reference, picks: np.ndarray, marginals: Any, log_evidence: Any, tolerance: float) -> float:
    _, tables, logs = reference
    marginals, worst = (
        np.asarray(marginals),
        np.abs((log_evidence - logs[picks]) / np.maximum(1, abs(logs[picks]))).max(),
    )
    for start in range(0, len(picks), 4096):
        worst = np.maximum(worst, np.abs(marginals[start : start + 4096] - tables[picks[start : start + 4096]]).max())
    if not worst <= tolerance:
        raise harness.Failed("underflow" if not np.isfinite(worst) else f"wrong by {worst:.1e}")
    return float(worst)


def shuffled(reference: Reference, rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.arange(rows) % len(reference[0]))


class Way(NamedTuple):
    """For the recipe."""

    chunk: int
    """It takes so many rows at a time, which keeps its tables near the cache."""
    cells: int
    path: list[tuple[int, ...]]


def batch_for(name: str) -> tuple[int, list[Way]]:
    """The rows, and a way for each path that the recipe may follow."""
    import jax

    model, on_cpu, ways = harness.network(name), jax.default_backend() == "cpu", []
    for path in paths_for(model):
        cells = recipe_cells(model, path)
        chunk = np.clip(2 ** int(np.log2((2**25 if on_cpu else 2**31) / cells)), 2, 4096 if on_cpu else 1 << 18)
        ways.append(Way(int(chunk), cells, path))
    return max(128, ways[0].chunk * (8 if on_cpu else 2)), ways


def started_jax() -> Any:
    import jax

    jax.block_until_ready(jax.jit(lambda x: x + 1)(1))
    return jax


def ours(name: str, backend: str, reference: Reference, rows: int, timed: bool = True) -> Result:
    """Under `jit`, as the recipe is, unless the back end is NumPy."""
    model, jax, picks = harness.network(name), backend != "numpy" and started_jax(), shuffled(reference, rows)
    codes, tolerance = reference[0][picks], 1e-5 if jax else 1e-10
    start = time.perf_counter()
    query = tv.compile(model, backend=backend)
    answer, codes = (jax.jit(our_job(query)), jax.device_put(codes)) if jax else (our_job(query), codes)
    run = (lambda: jax.block_until_ready(answer(codes))) if jax else lambda: answer(codes)
    found, first = run(), time.perf_counter() - start
    checked(reference, picks, *found, tolerance)
    if not timed:
        return Result(np.nan, first, np.nan)
    del found
    contract.load_kernels()
    harness.seconds(run, 0.3, 1)
    row_seconds, megabytes = harness.seconds(run) / rows, harness.peak_megabytes()
    program = harness.engine_of(query).program(Form())
    written = sum(program.rows.circuit.sizes[operation.out] for operation in program.rows.operations)
    in_float32 = "float32" in program.rows.prepared and program.rows.prepared["float32"].is_worth_trying
    error = checked(reference, picks, *run(), tolerance)
    return Result(row_seconds, first, megabytes, error, 2 * program.rows.work, written, in_float32)


def recipe(name: str, reference: Reference, rows: int, way: Way) -> Result:
    if 8 * way.cells > 16e9:
        raise harness.Failed(f"memory: {4 * way.cells / 1e9:,.0f} GB a row")
    if reference[2].min() < np.log(np.finfo(np.float32).smallest_subnormal):
        raise harness.Failed("underflow")
    model, jax, picks = harness.network(name), started_jax(), shuffled(reference, rows)
    start = time.perf_counter()
    chunks = jax.device_put(list(reference[0][picks].astype(np.int32).reshape(-1, way.chunk, len(model.sizes))))
    answer = jax.jit(recipe_job(model, way.path))

    def run() -> list[Any]:
        return [jax.block_until_ready(answer(chunk)) for chunk in chunks]

    found, first = run(), time.perf_counter() - start
    # The recipe is held to a looser bound than ours, so that a GPU's reduced precision does not put it out of the race.
    error = checked(reference, picks, *map(np.concatenate, zip(*found, strict=True)), 1e-2)
    return Result(harness.seconds(run, 2, 1) / rows, first, harness.peak_megabytes(), error)


def machine_peaks() -> tuple[list[float], float]:
    """Operations a second in a large matrix product of each float type, and bytes a second in a large copy."""
    squares, pairs = [np.ones((2048, 2048), dtype) for dtype in "df"], np.ones((usable_cores(), 2, 1 << 25))
    with ThreadPoolExecutor(usable_cores()) as pool:
        copying = harness.seconds(lambda: list(pool.map(lambda pair: np.copyto(*pair), pairs)))
    return [2 * 2048**3 / harness.seconds(lambda a=a: a @ a) for a in squares], pairs.nbytes / copying


def contest(name: str, backends: list[str], recipe_limit: float) -> dict[str, Any]:
    """Each contender's result, or why it has none."""
    (peer, reference), (rows, ways) = pyagrum(name), harness.isolated(batch_for, name)
    row = {backend: harness.isolated(ours, name, backend, reference, rows) for backend in backends}
    with harness.fresh_install():
        row["fresh install"] = harness.isolated(ours, name, backends[0], reference, rows, False)
    for way in ways:
        try:
            found = harness.isolated(recipe, name, reference, rows, way, timeout=recipe_limit)
            row["recipe"] = min(found, row.get("recipe", found))
        except harness.Failed as failure:
            row["failure"] = str(failure)
    return {**row, "pyAgrum": peer, "rows": rows}


def print_limits(results: dict[str, Result]) -> None:
    peaks, copying = harness.isolated(machine_peaks)
    print(
        f"\nThe host reaches {peaks[0] / 1e9:.0f} GFLOP/s in a float64 matrix product, {peaks[1] / 1e9:.0f} in float32,"
    )
    print(f"and {copying / 1e9:.0f} GB/s in a copy.")
    harness.print_header(["", "bits", "operations a row", "GFLOP/s", "% of peak", "GB/s", "% of copy"])
    for name, own in results.items():
        size = 4 if own.in_float32 else 8
        rate, traffic = own.operations / own.row_seconds, 2 * size * own.cells / own.row_seconds
        shares = rate / 1e9, round(100 * rate / peaks[own.in_float32]), traffic / 1e9, round(100 * traffic / copying)
        harness.print_row([name, 8 * size, float(own.operations), *shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", default=harness.BENCHMARK_SET)
    parser.add_argument("--backends", nargs="+", default=["jax"], help="the first is compared with the peers")
    parser.add_argument("--recipe-limit", type=float, default=600, help="seconds; 0 leaves the recipe out")
    arguments = parser.parse_args()
    harness.print_machine("pyagrum")

    table: dict[str, dict[str, Any]] = {}
    backends, first = arguments.backends, arguments.backends[0]
    ratios = ["recipe / ours", "pyAgrum / ours"]
    harness.print_header(["µs a row", "rows", *backends, "recipe", "pyAgrum", *ratios, "our error"])
    for name in arguments.networks:
        row = table[name] = contest(name, backends, arguments.recipe_limit)
        times = [
            row[who].row_seconds * 1e6 if who in row else row["failure"] for who in (*backends, "recipe", "pyAgrum")
        ]
        shares = [row[who].row_seconds / row[first].row_seconds if who in row else "" for who in ("recipe", "pyAgrum")]
        harness.print_row([name, f"{row['rows']:,}", *times, *shares, f"{row[first].error:.0e}"])

    def mean_ratio(peer: str, field: str, who: str = first) -> float:
        rows = (row for row in table.values() if peer in row)
        return harness.geometric_mean(getattr(row[peer], field) / getattr(row[who], field) for row in rows)

    means = mean_ratio("recipe", "row_seconds"), mean_ratio("pyAgrum", "row_seconds")
    harness.print_row(["geometric mean", *[""] * (len(backends) + 3), *means, ""])
    for backend in backends[1:]:
        ratio, worst = mean_ratio("recipe", "row_seconds", backend), max(row[backend].error for row in table.values())
        print(f"\nbackend={backend}: recipe / ours {harness.figure(ratio)} in the mean, largest error {worst:.0e}")

    columns = [
        *itertools.product(["first_answer"], ["fresh install", first, "recipe"]),
        *itertools.product(["megabytes"], [first, "recipe", "pyAgrum"]),
    ]
    titles = ["first batch, s: fresh install", "kernels on disk", "recipe", "peak MB: ours", "recipe", "pyAgrum"]
    harness.print_header(["", *titles])
    for name, row in table.items():
        harness.print_row([name, *(getattr(row[who], field) if who in row else "" for field, who in columns)])
    ratio = harness.figure(mean_ratio("recipe", "first_answer", "fresh install"))
    print(f"\nFirst batch on a fresh install, recipe / ours, geometric mean: {ratio}")
    print_limits({name: row[first] for name, row in table.items()})


if __name__ == "__main__":
    main()
