"""The standard job compiled for an H100, with no card: what each program would launch, move and wait for.

    JAX_PLATFORMS=cpu python benchmarks/gpu_programs.py [NETWORK ...] [--no-recipe]

It needs `jax[cuda13]` 0.11.2 or later. Nothing runs on a GPU, and modelled times are good for ratios only; see h100.py.
`batch.py` is the benchmark that runs on one.
"""

import argparse
import sys

import h100
import harness
import numpy as np
from recipe import our_job, recipe_cells, recipe_job

import tensorve as tv
from contract.program import Form
from contract.runtime.evaluation import Arguments, Evaluation
from contract.runtime.host import Host

_CHECKED_ROWS = 256


def rows_of(name: str) -> int:
    """As many as keep the recipe's tables within some 8 GB."""
    model = harness.network(name)
    return int(np.clip(2 ** int(np.log2(2**31 / recipe_cells(model, tv.compile(model).plan.path))), 64, 1 << 18))


def count(name: str, contender: str, rows: int) -> h100.Census:
    model = harness.network(name)
    query = tv.compile(model, backend="cuda" if contender == "cuda" else "jax", memory_limit=32e9)
    path = query.plan.path
    job = recipe_job(model, path) if contender == "recipe" else our_job(query)
    return h100.census(job, np.zeros((rows, len(model.variables)), np.int32))


def lost_share(name: str) -> tuple[float, bool]:
    """The share of rows that float64's range check sends back, and whether float32 could hold P(e) in all rows."""
    model = harness.network(name)
    codes, query = harness.sampled_codes(model, _CHECKED_ROWS, 0.2).astype(np.int32), tv.compile(model, backend="numpy")
    engine, arguments = harness.engine_of(query), Arguments.for_value(codes, np.zeros(0), np.zeros((len(codes), 0)))
    host = Host(engine, Form(), arguments, [np.empty(0)], on_numpy=False)
    with np.errstate(all="ignore"):
        evaluation = Evaluation(engine, host.program, host.ladder[0], arguments, host.machine, last=False)
        lost = evaluation.rows(host.machine, arguments, np.float64)[1]
    return float(np.mean(lost)), bool(query(codes).log_evidence.min() > np.log(np.finfo(np.float32).tiny))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", default=harness.BENCHMARK_SET)
    parser.add_argument("--no-recipe", action="store_true")
    arguments = parser.parse_args()
    if not h100.available():
        sys.exit("This needs jax[cuda13] 0.11.2 or later, and JAX_PLATFORMS=cpu.")
    harness.print_machine()

    titles = "rows", "redone", "kernels", "waits", "compile, s", "recipe: kernels", "modelled time, ours / recipe"
    harness.print_header(["", *titles, "cuda: launches", "cuda: waits"])
    ratios = []
    for name in arguments.networks:
        rows, (lost, recipe_works) = rows_of(name), lost_share(name)
        xla, cuda = (harness.isolated(count, name, contender, rows) for contender in ("xla", "cuda"))
        assert not xla.open_loops and not cuda.open_loops
        rival: list[object] = ["not run" if arguments.no_recipe else "underflow", ""]
        if recipe_works and not arguments.no_recipe:
            recipe = harness.isolated(count, name, "recipe", rows)
            ratios.append(xla.seconds / recipe.seconds)
            rival = [recipe.kernels, ratios[-1]]
        ours = xla.kernels, xla.waits, xla.compile_seconds
        harness.print_row([name, rows, f"{lost:.0%}", *ours, *rival, cuda.kernels, cuda.waits])
    harness.print_row(["geometric mean", *[""] * 6, harness.geometric_mean(ratios), "", ""])


if __name__ == "__main__":
    main()
