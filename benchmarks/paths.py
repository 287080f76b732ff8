"""Contraction paths from `PathSearch` beside those of opt_einsum, cotengra and omeco, on one core.

    python benchmarks/paths.py                  # the 18 instances of peer_paths.csv, about 8 minutes
    python benchmarks/paths.py link --seconds 2
    python benchmarks/paths.py --auto           # what optimize="auto" spends and gets

The models are read from the folder TENSORVE_DATA, by default ../shared/data. A peer that is not installed is left out.
"""

import argparse
import csv
import importlib.util
import math
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import opt_einsum

import tensorve as tv
from contract.planning import find_tree

DATA = Path(os.environ.get("TENSORVE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))

Inputs = list[tuple[int, ...]]
Steps = Sequence[Sequence[int]]


def load(name: str) -> tuple[Inputs, list[int]]:
    """The scopes of a model's factors, without observed and one-state variables, and every variable's size."""
    network, instance = DATA / "networks" / f"{name}.bif.gz", DATA / "uai" / f"{name}.uai.gz"
    model = tv.read(network if network.exists() else instance)
    observed = {} if network.exists() else tv.read_evidence(instance.with_suffix(".evid"), model)
    sizes = [len(model.states[variable]) for variable in model.variables]
    index = {v: number for number, v in enumerate(model.variables) if sizes[number] > 1 and v not in observed}
    return [tuple(index[v] for v in factor.variables if v in index) for factor in model.factors], sizes


def cost(inputs: Inputs, sizes: list[int], path: Steps) -> int:
    """The sum over steps of the product of the sizes of all labels in the step. Shares no code with any planner."""
    live = [set(scope) for scope in inputs]
    holders = Counter(label for scope in live for label in scope)
    total = 0
    for step in path:
        operands = [live.pop(position) for position in sorted(step, reverse=True)]
        labels = set().union(*operands)
        total += math.prod(sizes[label] for label in labels)
        holders.subtract(label for scope in operands for label in scope)
        live.append({label for label in labels if holders[label]})
        holders.update(live[-1])
    if live != [set()]:
        raise ValueError(f"The path leaves {len(live)} operands, not one scalar.")
    return total


def ours(inputs: Inputs, sizes: list[int], seconds: float) -> Steps:
    return tv.PathSearch("flops", max_time=seconds, progress=False)(inputs, (), dict(enumerate(sizes)))


def greedy(inputs: Inputs, sizes: list[int], seconds: float) -> Steps:
    return opt_einsum.paths.greedy([frozenset(scope) for scope in inputs], frozenset(), dict(enumerate(sizes)))


def cotengra_hyper(inputs: Inputs, sizes: list[int], seconds: float) -> Steps:
    import cotengra

    symbols = [tuple(map(opt_einsum.get_symbol, scope)) for scope in inputs]
    size_dict = {opt_einsum.get_symbol(label): sizes[label] for scope in inputs for label in scope}
    optimizer = cotengra.HyperOptimizer(max_time=seconds, reconf_opts={}, parallel=False)
    return optimizer.search(symbols, (), size_dict).get_path()


def omeco_tree_sa(inputs: Inputs, sizes: list[int], seconds: float) -> Steps:
    import omeco

    size_dict = {label: sizes[label] for scope in inputs for label in scope}
    nested = omeco.optimize_code([list(scope) for scope in inputs], [], size_dict, omeco.TreeSA(ntrials=1, niters=50))
    steps: list[tuple[int, ...]] = []

    def visit(node: dict[str, Any]) -> int:
        if "tensor_index" in node:
            return node["tensor_index"]
        steps.append(tuple([visit(child) for child in node["args"]]))
        return len(inputs) + len(steps) - 1

    sys.setrecursionlimit(max(sys.getrecursionlimit(), 4 * len(inputs)))
    visit(nested.to_dict())
    return opt_einsum.paths.ssa_to_linear(steps)


PEERS = {"opt_einsum": greedy, "cotengra": cotengra_hyper, "omeco": omeco_tree_sa}


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(cells: Sequence[str]) -> None:
    print_row(cells)
    print_row(["---", *["---:"] * (len(cells) - 1)])


def compare(names: list[str], seconds: float) -> None:
    stored: dict[str, float] = {}
    with (DATA / "peer_paths.csv").open() as file:
        for row in csv.DictReader(file):
            stored[row["instance"]] = min(stored.get(row["instance"], math.inf), 2 ** float(row["log2_cost"]))
    peers = {name: method for name, method in PEERS.items() if importlib.util.find_spec(name)}
    print("log2 of the cost (seconds of search). A ratio above 1 means that our path is cheaper.\n")
    print_header(["Instance", "PathSearch", *peers, "Best peer / ours", "Best stored / ours"])
    ratios, stored_ratios = [], []
    for name in names or stored:
        inputs, sizes = load(name)
        results = [timed(method, inputs, sizes, seconds) for method in (ours, *peers.values())]
        costs = [cost(inputs, sizes, path) for path, _ in results]
        cells = [f"{math.log2(value):.2f} ({taken:.1f})" for value, (_, taken) in zip(costs, results, strict=True)]
        ratios.append(min(costs[1:]) / costs[0])
        if name in stored:
            stored_ratios.append(stored[name] / costs[0])
        print_row([name, *cells, f"{ratios[-1]:.2f}", f"{stored_ratios[-1]:.2f}" if name in stored else ""])
    for title, summary in ("Geometric mean", statistics.geometric_mean), ("Worst", min):
        figures = [f"{summary(values):.2f}" if values else "" for values in (ratios, stored_ratios)]
        print_row([title, *[""] * (1 + len(peers)), *figures])


def report_auto(names: list[str]) -> None:
    networks, instances = (
        sorted(path.name.split(".")[0] for path in (DATA / folder).glob("*.gz")) for folder in ("networks", "uai")
    )
    print("log2 of the operations, and of the cells that auto's tree writes.\n")
    print_header(["Model", "runs", "min-fill", "greedy", "auto", "Cells", "Planning, s"])
    for name in names or networks + instances:
        inputs, sizes = load(name)
        runs = 3000 if name in networks else 3
        tree, taken = timed(find_tree, inputs, (), sizes, runs=runs, max_operations=1e13)
        counts = [find_tree(inputs, (), sizes, method).operations for method in ("min-fill", "greedy")]
        logarithms = [f"{math.log2(count):.1f}" for count in (*counts, tree.operations, tree.cells)]
        print_row([name, str(runs), *logarithms, f"{taken:.3f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("instances", nargs="*", help="names of networks or UAI instances")
    parser.add_argument("--seconds", type=float, default=10.0, help="search time for PathSearch and cotengra")
    parser.add_argument("--auto", action="store_true", help="report optimize='auto' instead of the comparison")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"{DATA} is not a folder. Set TENSORVE_DATA to the folder of the public models.")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    # Loading Numba is paid once a process, so no single instance should bear it.
    tv.PathSearch(moves=1e5)([(i, i + 1) for i in range(20)], (), dict.fromkeys(range(21), 2))
    if options.auto:
        report_auto(options.instances)
    else:
        compare(options.instances, options.seconds)


if __name__ == "__main__":
    main()
