"""Finds out why an elimination order is slow, then finds a better plan and saves it.

    python examples/compare_paths.py [FOLDER]

The plan and a plot of cost by step go in FOLDER. Without one, nothing is kept.
"""

import sys
import tempfile
from pathlib import Path

import tensorve as tv

SIDE = 12


def main(folder: Path, plot: bool) -> None:
    model = tv.example("grid", rows=SIDE, columns=SIDE, states=2, seed=0)
    distance = {name: abs(i // SIDE - SIDE // 2) + abs(i % SIDE - SIDE // 2) for i, name in enumerate(model.variables)}
    centre_out = sorted(model.variables, key=distance.__getitem__)
    methods = {
        "centre out": centre_out,
        "row by row": model.variables,
        "min-fill": "min-fill",
        "greedy": "greedy",
        "optimal": "optimal",
        "search": tv.PathSearch(moves=2e6),
    }
    comparison = tv.compare_paths(model, methods, measure=True, max_operations=1e8)
    print(comparison)

    slow, best = comparison["centre out"], comparison.best
    worst = max(slow.steps, key=lambda step: step.cells)
    print(
        f"\nEliminating from the centre joins the whole rim of the hole in one table. At step {worst.number} that "
        f"table has {len(worst.variables)} variables and {worst.cells:,} cells."
        f"\nThe largest table of {best.method!r} has {best.largest:,}, and it needs "
        f"{slow.operations / best.operations:,.0f} times fewer operations.\n"
    )

    best.plan.save(folder / "grid.plan.json")
    plan = tv.Plan.load(folder / "grid.plan.json", model)
    print(plan)
    first, last = model.variables[0], model.variables[-1]
    print(tv.marginals(model, last, {first: model.states[first][0]}, optimize=plan))
    if plot:
        comparison.plot(folder / "grid.paths.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        main(folder, plot=bool(sys.argv[1:]))
