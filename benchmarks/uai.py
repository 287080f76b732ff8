"""Solves the UAI 2014 instances with default settings, each in a fresh process, and checks the published answers.

python benchmarks/uai.py [INSTANCE ...]
"""

import math
import sys
import time
from typing import Any

import harness
import numpy as np
import opt_einsum

import tensorve as tv


def solve(name: str) -> list[Any]:
    path = harness.DATA / "uai" / f"{name}.uai"
    start = time.perf_counter()
    model = tv.read(f"{path}.gz")
    evidence = tv.read_evidence(f"{path}.evid", model)
    plan = tv.plan(model, evidence=evidence)
    planned, before = time.perf_counter() - start, harness.peak_megabytes()
    posterior = tv.marginals(model, evidence=evidence, optimize=plan)
    total, peak = time.perf_counter() - start, harness.peak_megabytes()

    published = np.array(path.with_suffix(".uai.MAR").read_text().split()[2:], float)
    error = np.abs(np.concatenate([[len(table), *table] for table in posterior.values()]) - published).max()
    log10 = float(path.with_suffix(".uai.PR").read_text().split()[1])
    if not (error <= 1e-6 and math.isclose(posterior.log_evidence / math.log(10), log10, rel_tol=5e-6)):
        expression = tv.expression(model, (), evidence)
        second = math.log10(opt_einsum.contract(expression.equation, *expression.operands, optimize=plan.path))
        raise harness.Failed(
            f"differs after {total:.1f} s and {peak:,.0f} MB: log10 Z is {posterior.log_evidence / math.log(10):.6f}, "
            f"published {log10}, by opt_einsum {second:.6f}"
        )
    return [math.log2(plan.operations), plan.slices, planned, total, plan.peak_memory / 1e6, peak - before, peak]


def main() -> None:
    harness.print_machine()
    titles = "log2 operations", "slices", "read and plan, s", "in all, s", "estimate, MB", "growth, MB", "process, MB"
    harness.print_header(["Instance", *titles])
    for name in sys.argv[1:] or sorted(path.name.removesuffix(".uai.gz") for path in harness.DATA.glob("uai/*.uai.gz")):
        try:
            harness.print_row([name, *harness.isolated(solve, name)])
        except harness.Failed as failure:
            harness.print_row([name, str(failure)])


if __name__ == "__main__":
    main()
