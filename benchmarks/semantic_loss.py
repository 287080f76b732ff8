"""A semantic loss with its gradient, side by side with KLay on a minimised SDD.

    python benchmarks/semantic_loss.py [--rows N] [CONSTRAINT ...]

The loss is minus the logarithm of the chance that independent bits with the given logits meet the constraint. KLay runs
in JAX and in PyTorch, on logarithms and on plain numbers, and its fastest right way counts. The reference is PySDD's
weighted count. Each contender has a fresh process, and "ready" is from the constraint to the first answer.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from harness import Failed, isolated, peak_megabytes, print_header, print_machine, print_row, seconds

CONSTRAINTS = {
    "30 of 200": (200, 30),
    "5 of 50": (50, 5),
    "3-CNF, 30 by 60": (30, 60),
    "3-CNF, 40 by 80": (40, 80),
    "3-CNF, 40 by 140": (40, 140),
    "3-CNF, 80 by 40": (80, 40),
}
CHECKED_ROWS, TOLERANCE = 3, 1e-4


def clauses(variables: int, count: int) -> list[list[int]]:
    rng = np.random.default_rng(0)
    return [((rng.choice(variables, 3, replace=False) + 1) * rng.choice([-1, 1], 3)).tolist() for _ in range(count)]


def logits_of(name: str, rows: int) -> np.ndarray:
    variables, count = CONSTRAINTS[name]
    centre = 0 if "CNF" in name else np.log(count / (variables - count))
    return np.random.default_rng(1).normal(centre, 1, (rows, variables)).astype(np.float32)


def minimised(name: str) -> tuple[Any, Any]:
    from pysdd.sdd import SddManager, Vtree

    variables, count = CONSTRAINTS[name]
    is_cnf = "CNF" in name
    manager = SddManager.from_vtree(Vtree(variables, vtree_type="balanced" if is_cnf else "right"))
    if is_cnf:
        manager.auto_gc_and_minimize_on()
        node = manager.true()
        for a, b, c in clauses(variables, count):
            node = node & (manager.literal(a) | manager.literal(b) | manager.literal(c))
    else:
        exactly = [manager.true()] + [manager.false()] * count
        for literal in map(manager.literal, range(variables, 0, -1)):
            fewer = [manager.false(), *exactly]
            exactly = [(literal & one) | (~literal & none) for one, none in zip(fewer, exactly, strict=False)]
        node = exactly[count]
        del exactly, fewer
    node.ref()
    manager.auto_gc_and_minimize_off()
    manager.minimize_limited()
    return manager, node


def reference(name: str, file: str) -> tuple[float, tuple[np.ndarray, np.ndarray]]:
    """Saves the circuit. Returns the seconds that it took, and the answers."""
    start, (_manager, node) = time.perf_counter(), minimised(name)
    compiling, losses, gradients = time.perf_counter() - start, [], []
    node.save(file.encode())
    for logits in logits_of(name, CHECKED_ROWS).astype(float):
        chances, counter = 1 / (1 + np.exp(-logits)), node.wmc(log_mode=False)
        for variable, chance in enumerate(chances, 1):
            counter.set_literal_weight(variable, chance)
            counter.set_literal_weight(-variable, 1 - chance)
        losses.append(-np.log(counter.propagate()))
        gradients.append(chances - [counter.literal_pr(variable) for variable in range(1, len(chances) + 1)])
    return compiling, (np.array(losses), np.array(gradients))


def with_gradient(loss: Callable[[Any], Any]) -> Callable[[Any], Any]:
    import jax

    def step(logits: Any) -> Any:
        losses, back = jax.vjp(loss, logits)
        return losses, back(jax.numpy.ones_like(losses))[0]

    jitted = jax.jit(step)
    return lambda logits: jax.block_until_ready(jitted(logits))


def ours(name: str) -> Callable[[Any], Any]:
    import jax

    import tensorve as tv

    variables, count = CONSTRAINTS[name]
    names = [str(variable) for variable in range(1, variables + 1)]
    factors = (
        [tv.count(names, count)]
        if "CNF" not in name
        else [tv.clause({str(abs(literal)): int(literal > 0) for literal in own}) for own in clauses(variables, count)]
    )
    query = tv.compile(tv.MarkovNetwork(dict.fromkeys(names, 2), factors), [], [])

    def loss(logits: Any) -> Any:
        logs = jax.nn.log_sigmoid(jax.numpy.stack([-logits, logits], axis=-1))
        return -query(None, tv.Stacked(names, logs)).log_evidence

    return with_gradient(loss)


def theirs(file: str, library: str, semiring: str) -> Callable[[Any], Any]:
    import klay

    circuit = klay.Circuit()
    circuit.set_root(circuit.add_sdd_from_file(file))
    if library == "JAX":
        import jax

        function = jax.vmap(circuit.to_jax_function(semiring))
        if semiring == "log":
            return with_gradient(lambda x: -function(jax.nn.log_sigmoid(x), jax.nn.log_sigmoid(-x))[:, -1])
        return with_gradient(lambda x: -jax.numpy.log(function(jax.nn.sigmoid(x), jax.nn.sigmoid(-x))[:, -1]))
    import torch

    module = circuit.to_torch_module(semiring, compile=False)
    weigh = torch.nn.functional.logsigmoid if semiring == "log" else torch.sigmoid

    def step(logits: np.ndarray) -> Any:
        own = torch.from_numpy(logits).requires_grad_()
        total = module(weigh(own), weigh(-own))[:, -1]
        losses = -(total if semiring == "log" else total.log())
        return losses.detach(), torch.autograd.grad(losses.sum(), own)[0]

    return step


def measure(name: str, rows: int, expected: Any, *way: str) -> tuple[float, float, float]:
    start, logits = time.perf_counter(), logits_of(name, rows)
    step = theirs(*way) if way else ours(name)
    step(logits)
    ready = time.perf_counter() - start
    _, call = (seconds(lambda: step(logits)) for _ in range(2))
    for found, right in zip(step(logits), expected, strict=True):
        if not np.allclose(np.asarray(found)[:CHECKED_ROWS], right, TOLERANCE, TOLERANCE):
            raise Failed("wrong answer")
    return 1e3 * call, ready, peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constraints", nargs="*", default=list(CONSTRAINTS))
    parser.add_argument("--rows", type=int, default=256)
    arguments = parser.parse_args()
    print_machine("klaycircuits", "pysdd", "torch")
    titles = "ms", "ready, s", "MB"
    print_header(["Constraint", *(f"ours, {t}" for t in titles), *(f"KLay, {t}" for t in titles), "its way", "ratio"])
    # PySDD recurses deeply.
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 29, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    for name in arguments.constraints:
        with tempfile.NamedTemporaryFile() as file:
            (compiling, expected), peers = isolated(reference, name, file.name), {}
            for way in ("JAX", "log"), ("JAX", "real"), ("PyTorch", "log"), ("PyTorch", "real"):
                with suppress(Failed):
                    peers[way] = isolated(measure, name, arguments.rows, expected, file.name, *way, timeout=90)
        own, way = isolated(measure, name, arguments.rows, expected), min(peers, key=peers.__getitem__)
        call, ready, megabytes = peers[way]
        print_row([name, *own, call, compiling + ready, megabytes, ", ".join(way), call / own[0]])


if __name__ == "__main__":
    main()
