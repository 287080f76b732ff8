"""What all benchmarks share: the data, fresh processes, clocks, peak memory, the peers' standard forms and tables."""

import itertools
import math
import multiprocessing
import os
import platform
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import contract
import tensorve as tv

# A steady speed is that of the kernels. Only starting.py, and the first answers in batch.py, go without them.
os.environ.setdefault("TENSORVE_COMPILE", "wait")

DATA = Path(os.environ.get("TENSORVE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
BENCHMARK_SET = "alarm hepar2 insurance andes water pathfinder pigs mildew diabetes munin link barley munin1".split()  # noqa: SIM905


class Failed(Exception):
    """A contender ran out of time or memory, crashed, or gave a wrong answer."""


def network_file(name: str) -> Path:
    path = DATA / "networks" / f"{name}.bif.gz"
    if not path.exists():
        sys.exit(f"{path} is missing. Set TENSORVE_DATA to the folder of the public models.")
    return path


def network(name: str) -> tv.Model:
    return tv.read(network_file(name))


def engine_of(query: tv.Query) -> Any:
    """What runs a call with codes alone."""
    return query.runner.lowered().compiled.engine


def start_numba() -> None:
    """As in a process that has done one large job."""
    contract.load_kernels()
    tv.compile(tv.example("asia"), [], backend="numpy")(np.zeros((1 << 20, 8), np.int8))


def sampled_codes(model: Any, rows: int, observed: float, seed: int = 0) -> np.ndarray:
    """Rows drawn from a Bayesian network, each cell kept with probability `observed`. Uses none of our inference."""
    rng = np.random.default_rng(seed)
    codes = np.empty((len(model.variables), rows), np.int8 if max(model.sizes) < 128 else np.int32)
    for variable in model.topological_order:
        position = model.cpt_positions[variable]
        cumulative = model.factors[position].values.cumsum(axis=-1)[
            tuple(codes[p] for p in model.scopes[position][:-1])
        ]
        codes[variable] = (cumulative <= rng.random((rows, 1)) * cumulative[..., -1:]).sum(axis=-1)
    return np.ascontiguousarray(np.where(rng.random(codes.shape) < observed, codes, -1).T)


def pyagrum_network(model: Any) -> Any:
    """The same tables in float64; node i is variable i. pyAgrum's own BIF reader rounds to float32."""
    import pyagrum as gum

    net = gum.BayesNet()
    for i, size in enumerate(model.sizes):
        net.add(gum.RangeVariable(f"v{i}", "", 0, size - 1))
    for scope, factor in zip(model.scopes, model.factors, strict=True):
        for parent in reversed(scope[:-1]):
            net.addArc(parent, scope[-1])
        net.cpt(scope[-1]).fillWith(factor.values.ravel().tolist())
    return net


def pyagrum_marginals(
    engine: Any, row: np.ndarray, target: int | None = None, *, evidence_probability: bool = True
) -> tuple[list[np.ndarray], float]:
    engine.setEvidence({i: code for i, code in enumerate(row.tolist()) if code >= 0})
    tables = [engine.posterior(i).toarray() for i in (range(len(row)) if target is None else [target])]
    return tables, math.log(engine.evidenceProbability()) if evidence_probability else math.nan


def fastest_pyagrum(
    net: Any, codes: np.ndarray, ask: Callable[[Any, np.ndarray], Any], target: int | None = None, cores: int = 0
) -> Callable[[], Any]:
    """What makes the engine, at one thread or all `cores`, that is fastest on the first rows."""
    import pyagrum as gum

    def make(kind: Any, threads: int) -> Any:
        engine = kind(net)
        engine.setNumberOfThreads(threads)
        if target is not None:
            engine.addTarget(target)
        return engine

    kinds = [gum.LazyPropagation, gum.ShaferShenoyInference] + [gum.VariableElimination] * (target is not None)
    best, least, rows = None, math.inf, 50
    for kind, threads in itertools.product(kinds, sorted({1, cores or os.cpu_count() or 1})):
        engine, times = make(kind, threads), []
        for row in codes[:rows]:
            times.append(seconds(partial(ask, engine, row), 0, 1))
            if sum(times) > 1.5 * least or (best is None and len(times) > 2 and sum(times) > 0.2):
                break
        if sum(times) < least:
            best, least, rows = partial(make, kind, threads), sum(times), len(times)
    assert best is not None
    return best


def seconds(function: Callable[[], Any], budget: float = 1.0, least: int = 3) -> float:
    """The median time of a call, over at least `least` calls and about `budget` seconds. Warm it up first."""
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_megabytes() -> float:
    """The most memory that this process has held. Linux's `ru_maxrss` would include its parent's."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def resident_megabytes(*, reset_peak: bool = False) -> float:
    """What this process holds now. On Linux the peak can be set back to that."""
    import psutil

    if reset_peak and (refs := Path("/proc/self/clear_refs")).exists():
        refs.write_text("5")
    return psutil.Process().memory_info().rss / 1e6


def _serve(pipe: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    try:
        pipe.send(function(*arguments))
    except Exception as error:
        pipe.send(Failed(str(error) if isinstance(error, Failed) else f"{type(error).__name__}: {error}"[:200]))


def isolated(function: Callable[..., Any], *arguments: Any, timeout: float = 600, max_bytes: float = 16e9) -> Any:
    """Calls a module-level function in a fresh process, so that no contender warms or crowds another."""
    import psutil

    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, function, arguments))
    process.start()
    theirs.close()
    start = time.monotonic()
    try:
        while not ours.poll(0.25):
            if time.monotonic() - start > timeout:
                raise Failed(f"over {timeout:.0f} s")
            if psutil.Process(process.pid).memory_info().rss > max_bytes:
                raise Failed(f"over {max_bytes / 1e9:.0f} GB")
        result = ours.recv()
    except EOFError:
        raise Failed("crashed") from None
    finally:
        # A contender's own workers would outlive it.
        with suppress(psutil.Error):
            for worker in psutil.Process(process.pid).children(recursive=True):
                worker.kill()
        process.kill()
        process.join()
    if isinstance(result, Failed):
        raise result
    return result


def wait_for_compilers() -> None:
    """For the processes that compile kernels into the present cache."""
    import psutil

    def is_compiling(process: Any) -> bool:
        words = process.info["cmdline"] or [""]
        return "contract.background" in " ".join(words) and words[-1].startswith(os.environ["NUMBA_CACHE_DIR"])

    while any(map(is_compiling, psutil.process_iter(["cmdline"]))):
        time.sleep(0.2)


@contextmanager
def fresh_install() -> Iterator[None]:
    """Processes that start within find nothing compiled on disk. It ends when their compilers have."""
    usual = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NUMBA_CACHE_DIR=folder, TENSORVE_COMPILE="")
        try:
            yield
        finally:
            wait_for_compilers()
            os.environ.clear()
            os.environ.update(usual)


def geometric_mean(values: Iterable[float]) -> float:
    values = list(values)
    return statistics.geometric_mean(values) if values else math.nan


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    if not math.isfinite(value) or not value:
        return str(value)
    return f"{float(f'{value:.3g}'):,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def print_row(cells: Iterable[Any]) -> None:
    print("| " + " | ".join(figure(c) if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def print_header(names: Sequence[str]) -> None:
    print()
    print_row(names)
    print("|---" * len(names) + "|", flush=True)


def print_machine(*packages: str) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "jax", *packages))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}", flush=True)
