"""Training and learning, side by side with Pyro, the plain JAX recipe and pyAgrum.

    python benchmarks/training.py [grid em gradient chains] [--ours]

Each contender runs in a fresh process, and each timed answer is checked against a float64 reference that uses none of
our inference. "Ready" is the time from the model to the first answer: planning, tracing and compiling.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import opt_einsum
from harness import (
    Failed,
    isolated,
    network,
    peak_megabytes,
    print_header,
    print_machine,
    print_row,
    pyagrum_network,
    sampled_codes,
    seconds,
    start_numba,
)

import tensorve as tv

SIDE, EXAMPLES = 10, 64
PIXELS = SIDE * SIDE
EDGES = [(i, i + 1) for i in range(PIXELS) if (i + 1) % SIDE] + [(i, i + SIDE) for i in range(PIXELS - SIDE)]
STEPS, STATES, SEQUENCES = 1000, 32, 64
EM_ROWS, EM_ITERATIONS = 4000, 3
TOLERANCE = 1e-4


class Timing(NamedTuple):
    call: float
    ready: float
    megabytes: float
    answer: list[np.ndarray]


def clocked(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(build: Callable[[], Callable[..., Any]], arguments: Any, wait: Callable[[Any], Any]) -> Timing:
    function, building = clocked(build)
    _, first = clocked(lambda: wait(function(*arguments)))
    # The first calls of ours may run on NumPy, until loading the compiled kernels repays.
    _, call = (seconds(lambda: wait(function(*arguments)), budget=2) for _ in range(2))
    return Timing(call, building + first, peak_megabytes(), list(map(np.asarray, function(*arguments))))


def measure_jax(build: Callable[[], Callable[..., Any]], arguments: Any) -> Timing:
    import jax

    return measure(lambda: jax.jit(build()), jax.device_put(arguments), jax.block_until_ready)


def checked(answer: Any, reference: Any) -> float:
    """The largest error, relative to the largest entry of each array."""
    error = np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(answer, reference, strict=True)])
    if not error < TOLERANCE:
        raise Failed(f"wrong by {error:.0e}")
    return float(error)


def compare(title: str, contenders: dict[str, Callable[[], Timing]], reference: Any, ours: bool) -> None:
    print_header([title, "Time, ms", "Times ours", "Ready, s", "Peak memory, MB", "Error"])
    own = np.nan
    for name, contender in list(contenders.items())[: 1 if ours else None]:
        try:
            timing = isolated(contender)
            error = checked(timing.answer, reference)
        except Failed as failure:
            print_row([name, failure, "", "", "", ""])
            continue
        own = timing.call if name == "tensorve" else own
        print_row([name, 1e3 * timing.call, timing.call / own, timing.ready, timing.megabytes, f"{error:.0e}"])


def grid_inputs() -> tuple[np.ndarray, ...]:
    """Each example's unary scores, the one table of all edges, and one-hot labels."""
    rng = np.random.default_rng(0)
    labels = np.eye(2)[rng.integers(2, size=(EXAMPLES, PIXELS))]
    return tuple(
        a.astype(np.float32) for a in (rng.normal(size=labels.shape), [[0.4, -0.3], [-0.2, 0.3]] * np.ones(2), labels)
    )


def training_step(log_marginals: Callable[..., Any]) -> Callable[..., Any]:
    """The cross-entropy of the marginals, and its gradients with respect to the scores and the table."""
    import jax

    def step(scores: Any, table: Any, labels: Any) -> Any:
        def loss(scores: Any, table: Any) -> Any:
            return -(log_marginals(scores, table) * labels).mean()

        value, gradients = jax.value_and_grad(loss, (0, 1))(scores, table)
        return value, *gradients

    return step


def layer(model: tv.Model, table_name: str) -> Callable[..., Any]:
    query, names = tv.compile(model), model.variables
    return lambda scores, table: query(None, tv.Stacked(names, scores), {table_name: table}).stack(names, log=True)


def grid_layer() -> Callable[..., Any]:
    factors = [tv.Factor((str(i), str(j)), np.ones((2, 2)), "edge") for i, j in EDGES]
    return layer(tv.MarkovNetwork({str(i): 2 for i in range(PIXELS)}, factors), "edge")


def grid_expression(batch: str = "") -> Any:
    """Along the greedy path of the expression without a batch axis."""
    letters = [opt_einsum.get_symbol(i + 1) for i in range(PIXELS)]
    pairs, shapes = [letters[i] + letters[j] for i, j in EDGES], [(2, 2)] * len(EDGES)
    path, _ = opt_einsum.contract_path(
        ",".join(letters + pairs) + "->", *[(2,)] * PIXELS, *shapes, shapes=True, optimize="greedy"
    )
    equation = ",".join([batch + letter for letter in letters] + pairs) + "->" + batch
    return opt_einsum.contract_expression(
        equation, *[(EXAMPLES, 2) if batch else (2,)] * PIXELS, *shapes, optimize=path
    )


def grid_ours() -> Timing:
    return measure_jax(lambda: training_step(grid_layer()), grid_inputs())


def grid_recipe() -> Timing:
    import jax
    import jax.numpy as jnp

    def build() -> Callable[..., Any]:
        expression = grid_expression()

        def log_z(logs: Any, table: Any) -> Any:
            return jnp.log(expression(*jnp.exp(logs), *[jnp.exp(table)] * len(EDGES), backend="jax"))

        # Unless its potentials are scaled, the recipe overflows.
        marginals = jax.vmap(jax.grad(log_z), (0, None))
        return training_step(lambda scores, table: jnp.log(marginals(jax.nn.log_softmax(scores), table - table.mean())))

    return measure_jax(build, grid_inputs())


def grid_pyro() -> Timing:
    import pyro.ops.einsum.torch_log  # noqa: F401
    import torch

    def build() -> Callable[..., Any]:
        expression = grid_expression(opt_einsum.get_symbol(0))

        def step(scores: Any, table: Any, labels: Any) -> Any:
            log_z = expression(*scores.unbind(1), *[table] * len(EDGES), backend="pyro.ops.einsum.torch_log")
            (marginals,) = torch.autograd.grad(log_z.sum(), scores, create_graph=True)
            loss = -(marginals.log() * labels).mean()
            return loss.detach(), *torch.autograd.grad(loss, (scores, table))

        return step

    scores, table, labels = map(torch.tensor, grid_inputs())
    timings = []
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        timings.append(measure(build, (scores.requires_grad_(), table.requires_grad_(), labels), lambda _: None))
    return min(timings, key=lambda timing: timing.call)._replace(ready=timings[0].ready)


def forward_backward(initial: Any, transition: Any, weights: Any) -> tuple[Any, Any]:
    """The smoothed marginals and log Z of chains with `weights` of shape (sequences, steps, states)."""
    import jax
    import jax.numpy as jnp

    def forward(predicted: Any, weight: Any) -> Any:
        total = (predicted * weight).sum(axis=1, keepdims=True)
        return predicted * weight / total @ transition, (predicted * weight, jnp.log(total[:, 0]))

    def backward(message: Any, weight: Any) -> Any:
        earlier = (message * weight) @ transition.T
        return earlier / earlier.sum(axis=1, keepdims=True), message

    by_step = weights.swapaxes(0, 1)
    _, (filtered, logs) = jax.lax.scan(forward, jnp.broadcast_to(initial, by_step.shape[1:]), by_step)
    smoothed = filtered * jax.lax.scan(backward, jnp.ones_like(by_step[0]), by_step, reverse=True)[1]
    return (smoothed / smoothed.sum(axis=2, keepdims=True)).swapaxes(0, 1), logs.sum(axis=0)


def in_float64(function: Callable[..., Any], arguments: Any) -> list[np.ndarray]:
    import jax

    with jax.enable_x64(True):
        return list(map(np.asarray, jax.jit(function)(*(a.astype(np.float64) for a in arguments))))


def grid_by_rows(scores: Any, table: Any) -> Any:
    """The grid's log marginals, from a chain whose states are the 2^10 patterns of a row."""
    import jax.numpy as jnp

    bits = np.indices([2] * SIDE).reshape(SIDE, -1)
    one_hot = np.eye(2)[bits]
    logs = jnp.einsum("brcs,cps->brp", scores.reshape(-1, SIDE, SIDE, 2), one_hot) + table[bits[:-1], bits[1:]].sum(0)
    rows, _ = forward_backward(1.0, reduce(jnp.kron, [jnp.exp(table)] * SIDE), jnp.exp(logs))
    return jnp.log(jnp.einsum("brp,cps->brcs", rows, one_hot)).reshape(scores.shape)


def grid(ours: bool) -> None:
    contenders = {"tensorve": grid_ours, "Plain JAX recipe": grid_recipe, "Pyro": grid_pyro}
    reference = in_float64(training_step(grid_by_rows), grid_inputs())
    compare(f"Training step, {SIDE} x {SIDE} grid CRF, {EXAMPLES} examples", contenders, reference, ours)


def em_inputs() -> tuple[Any, np.ndarray]:
    """The start is halfway between alarm's own tables and flat ones."""
    truth = network("alarm")
    factors = [tv.Factor(f.variables, (f.values + 1 / f.shape[-1]) / 2) for f in truth.factors]
    return tv.BayesianNetwork(truth.states, factors), sampled_codes(truth, EM_ROWS, 0.8)


def em_ours() -> Timing:
    """The whole fit, both as the first thing that the process does and later."""
    start, codes = em_inputs()

    def run() -> Any:
        return tv.fit(start, codes, max_iterations=EM_ITERATIONS, tolerance=0)

    (_, ready), (fitted, later) = clocked(run), clocked(run)
    return Timing(later, ready, peak_megabytes(), list(fitted.model.tables.values()))


def em_pyagrum() -> Timing:
    import pyagrum as gum

    start, codes = em_inputs()
    net = pyagrum_network(start)

    def run(rows: int, threads: int, iterations: int = 1) -> tuple[Any, float]:
        with tempfile.TemporaryDirectory() as folder:
            path, header = Path(folder) / "cases.csv", ",".join(f"v{i}" for i in range(len(start.sizes)))
            np.savetxt(path, np.where(codes < 0, "?", codes.astype(str))[:rows], "%s", ",", header=header, comments="")
            learner = gum.BNLearner(str(path), net, ["?"])
        if rows < EM_ROWS:
            # pyAgrum refuses data in which a configuration of parents never occurs.
            learner.useSmoothingPrior(1e-3)
        learner.useEM(1e-12, 0.0)
        learner.EMsetMaxIter(iterations)
        learner.setNumberOfThreads(threads)
        gum.setNumberOfThreads(threads)
        return clocked(learner.learnParameters, net, False)

    threads = min({1, gum.getNumberOfLogicalProcessors()}, key=lambda threads: run(300, threads)[1])
    learned, spent = run(EM_ROWS, threads, EM_ITERATIONS)
    tables = [
        learned.cpt(f"v{scope[-1]}").reorganize([f"v{v}" for v in scope[::-1]]).toarray() for scope in start.scopes
    ]
    return Timing(spent, spent, peak_megabytes(), tables)


def em_by_einsum(model: Any, codes: np.ndarray) -> Any:
    """The model after one iteration, with a contraction of its own for the counts of each."""
    row, operands = len(model.sizes), []
    for factor, scope in zip(model.factors, model.scopes, strict=True):
        column = codes[:, scope[-1], None]
        operands += [
            factor.values
            * ((column == np.arange(factor.shape[-1])) | (column < 0)).reshape(
                -1, *[1] * (len(scope) - 1), factor.shape[-1]
            ),
            [row, *scope],
        ]
    tables = []
    for scope in model.scopes:
        joint = opt_einsum.contract(*operands, [row, *scope], optimize="greedy")
        counts = (joint / joint.sum(axis=tuple(range(1, joint.ndim)), keepdims=True)).sum(axis=0)
        tables.append(counts / counts.sum(axis=-1, keepdims=True))
    return tv.BayesianNetwork(model.states, map(tv.Factor, (factor.variables for factor in model.factors), tables))


def em(ours: bool) -> None:
    title = f"A fit of {EM_ITERATIONS} iterations, alarm, {EM_ROWS:,} rows, 20% missing"
    model, codes = em_inputs()
    for _ in range(EM_ITERATIONS):
        model = em_by_einsum(model, codes)
    compare(title, {"tensorve": em_ours, "pyAgrum": em_pyagrum}, list(model.tables.values()), ours)


def chain_inputs(steps: int, states: int, sequences: int) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    labels = np.eye(states)[rng.integers(states, size=(sequences, steps))]
    return tuple(
        a.astype(np.float32) for a in (rng.normal(size=labels.shape), rng.normal(size=(states, states)), labels)
    )


def chain_layer(steps: int, states: int) -> Callable[..., Any]:
    return layer(tv.chain(steps, np.ones((states, states)), kind="markov"), "transition")


def chain_by_scan(scores: Any, table: Any) -> Any:
    import jax.numpy as jnp

    return jnp.log(forward_backward(1.0, jnp.exp(table), jnp.exp(scores))[0])


def load_kernels() -> None:
    """Keeps what a process pays once, and the NumPy calls that come before it, out of the figures."""
    import jax

    start_numba()
    jax.block_until_ready(jax.jit(training_step(chain_layer(50, 8)))(*chain_inputs(50, 8, 16)))


def cost(case: str, with_gradient: bool) -> tuple[float, float]:
    """The seconds and bytes of a call: XLA's temporaries and results, and the peak of what the host allocates."""
    import jax

    load_kernels()
    if case == "grid":
        ours, plain, inputs = grid_layer(), grid_by_rows, grid_inputs()
    else:
        ours, plain, inputs = chain_layer(STEPS, STATES), chain_by_scan, chain_inputs(STEPS, STATES, SEQUENCES)
    wrap = training_step if with_gradient else lambda f: lambda scores, table, _: [jax.numpy.exp(f(scores, table))]
    arguments = jax.device_put(inputs)
    compiled = jax.jit(wrap(ours)).lower(*arguments).compile()
    jax.block_until_ready(compiled(*arguments))
    call = seconds(lambda: jax.block_until_ready(compiled(*arguments)))
    tracemalloc.start()
    answer = jax.block_until_ready(compiled(*arguments))
    host, xla = tracemalloc.get_traced_memory()[1], compiled.memory_analysis()
    tracemalloc.stop()
    checked(answer, in_float64(wrap(plain), inputs))
    assert xla is not None
    return call, host + xla.temp_size_in_bytes + xla.output_size_in_bytes


def gradient(ours: bool) -> None:
    print_header(
        ["Loss on all marginals", "Marginals, ms", "Gradient, ms", "Ratio", "Marginals, MB", "Gradient, MB", "Ratio"]
    )
    for case, title in [("grid", f"{SIDE} x {SIDE} grid"), ("chain", f"Chain, {STEPS:,} steps, {STATES} states")]:
        try:
            (call, size), (slope_call, slope_size) = (isolated(cost, case, flag) for flag in (False, True))
            times = [1e3 * call, 1e3 * slope_call, slope_call / call]
            print_row([title, *times, size / 1e6, slope_size / 1e6, slope_size / size])
        except Failed as failure:
            print_row([title, failure, *[""] * 5])


def chain_stages(steps: int) -> list[Any]:
    """The first trace also builds the program, which a second one finds ready."""
    import jax

    load_kernels()
    inputs = chain_inputs(steps, 8, 16)
    ours, planning = clocked(chain_layer, steps, 8)
    _, first_trace = clocked(jax.jit(training_step(ours)).lower, *inputs)
    jax.clear_caches()
    lowered, tracing = clocked(jax.jit(training_step(ours)).lower, *inputs)
    compiled, compiling = clocked(lowered.compile)
    answer, first_call = clocked(lambda: jax.block_until_ready(compiled(*inputs)))
    call, megabytes = seconds(lambda: jax.block_until_ready(compiled(*inputs)), 0.3), peak_megabytes()
    error = checked(answer, in_float64(training_step(chain_by_scan), inputs))
    building = max(0.0, first_trace - tracing + first_call - call)
    return [planning, building, tracing, compiling, 1e3 * call, megabytes, f"{error:.0e}"]


def chains(ours: bool) -> None:
    stages = ["Planning, s", "Building the program, s", "Tracing, s", "XLA, s", "Time, ms", "Peak memory, MB", "Error"]
    print_header(["Training step, unrolled chain CRF, 8 states, 16 sequences", *stages])
    for steps in (100, 1000, 10_000):
        try:
            print_row([f"{steps:,} steps", *isolated(chain_stages, steps)])
        except Failed as failure:
            print_row([f"{steps:,} steps", failure, *[""] * 6])


def main() -> None:
    jobs = {job.__name__: job for job in (grid, em, gradient, chains)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(jobs)}; by default all")
    parser.add_argument("--ours", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(jobs):
        parser.error(f"there is no job {min(unknown)!r}; choose from {', '.join(jobs)}")
    chosen, peers = options.jobs or list(jobs), {"grid": ["torch", "pyro-ppl"], "em": ["pyagrum"]}
    print_machine(*(package for name in chosen if not options.ours for package in peers.get(name, [])))
    for name in chosen:
        jobs[name](options.ours)


if __name__ == "__main__":
    main()
