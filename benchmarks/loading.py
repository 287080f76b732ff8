"""The time to load a model file, beside pyAgrum's, and how it grows with the file. Every load is checked.

Both read the same uncompressed file, which tensorve wrote. For XDSL, which it does not write, this script does.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
import pyagrum as gum

import tensorve as tv
from tensorve.io import FormatWarning
from tensorve.io.export import rows

FORMATS = ("bif", "bifxml", "net", "xdsl", "uai")
SLACK = 0.005


def save(model: tv.Model, path: Path) -> None:
    if path.suffix != ".xdsl":
        tv.write(model, path)
        return
    nodes = []
    for position in model.topological_order:
        factor = model.factors[model.cpt_positions[position]]
        *parents, child = factor.variables
        states = "".join(f'<state id="{label}" />' for label in model.states[child])
        given = f"<parents>{' '.join(parents)}</parents>" if parents else ""
        numbers = " ".join(rows(factor.values))
        nodes.append(f'<cpt id="{child}">{states}{given}<probabilities>{numbers}</probabilities></cpt>\n')
    drawing = "".join(f'<node id="{name}"><name>{name}</name></node>\n' for name in model.variables)
    path.write_text(
        f'<?xml version="1.0"?>\n<smile version="1.0" id="a">\n<nodes>\n{"".join(nodes)}</nodes>\n'
        f'<extensions><genie version="1.0" name="a">\n{drawing}</genie></extensions>\n</smile>\n'
    )


def plainly_labelled(model: tv.Model) -> tv.Model:
    """With labels that every reader of pyAgrum accepts."""
    states = {name: [f"s{code}" for code in range(len(labels))] for name, labels in model.states.items()}
    return tv.BayesianNetwork(states, model.factors)


def timed(load: Callable[[], object]) -> tuple[float, object]:
    """A long load is timed once, to keep the run short. In a short one a single pause would decide the figure."""
    start = time.perf_counter()
    result = load()
    seconds = time.perf_counter() - start
    return seconds if seconds > 0.15 else harness.seconds(load, budget=0.02), result


def ours(model: tv.Model, path: Path) -> float:
    seconds, found = timed(lambda: tv.read(path))
    names = dict(zip(model.variables, found.variables, strict=True)) if path.suffix == ".uai" else {}
    for name in model.variables:
        if not np.array_equal(model.tables[name], found.tables[names.get(name, name)]):
            raise harness.Failed(f"{path.name}: the table of {name} changed")
    return seconds


def theirs(model: tv.Model, path: Path) -> float | None:
    try:
        seconds, network = timed(lambda: gum.loadBN(str(path)))
    except gum.GumException:
        return None
    # Its values are not compared: it reads some formats in float32, and UAI tables in another order.
    if network.size() != len(model.variables):
        raise harness.Failed(f"{path.name}: pyAgrum found {network.size()} variables")
    return seconds


def compare(folder: Path, names: list[str]) -> None:
    harness.print_header(["Network", *(f"{extension}: ms, tensorve / pyAgrum" for extension in FORMATS)])
    ratios: dict[str, list[float]] = {extension: [] for extension in FORMATS}
    slower = []
    for name in names:
        model, cells = plainly_labelled(harness.network(name)), []
        for extension in FORMATS:
            save(model, path := folder / f"{name}.{extension}")
            own, other = ours(model, path), theirs(model, path)
            cells.append(f"{harness.figure(own * 1e3)} / {harness.figure(other * 1e3) if other else 'refused'}")
            if other:
                ratios[extension].append(other / own)
                slower += [path.name] * (own > other + SLACK)
        harness.print_row([name, *cells])
    harness.print_row(["Times faster, geometric mean", *map(harness.geometric_mean, ratios.values())])
    print(f"\nSlower than pyAgrum by more than {SLACK * 1e3:.0f} ms: {', '.join(slower) or 'none'}")


def one_wide_table(parents: int) -> tv.Model:
    names = [f"v{i}" for i in range(parents + 1)]
    table = np.random.default_rng(0).dirichlet([1, 1], (2,) * parents)
    priors = [tv.Factor(name, [0.5, 0.5]) for name in names[:-1]]
    return tv.BayesianNetwork(dict.fromkeys(names, 2), [*priors, tv.Factor(names, table)])


def growth(folder: Path) -> None:
    harness.print_header(["Generated file", *(f"{extension}: ms per MB" for extension in FORMATS)])
    models = {f"Chain of {n:,} variables": tv.example("chain", n=n) for n in (500, 2_000, 8_000)}
    models |= {f"Table of {2**k:,} rows": one_wide_table(k) for k in (12, 14, 16)}
    for title, model in models.items():
        cells = []
        for extension in FORMATS:
            save(model, path := folder / f"generated.{extension}")
            cells.append(ours(model, path) * 1e9 / path.stat().st_size)
        harness.print_row([title, *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help="By default all that are in the data folder.")
    every = sorted(path.name.partition(".")[0] for path in (harness.DATA / "networks").glob("*.bif.gz"))
    names = parser.parse_args().networks or every or ["asia"]
    warnings.simplefilter("ignore", FormatWarning)
    harness.print_machine("pyagrum")
    with tempfile.TemporaryDirectory() as scratch:
        for extension in FORMATS:
            save(tv.example("asia"), path := Path(scratch) / f"warm.{extension}")
            ours(tv.example("asia"), path)
            theirs(tv.example("asia"), path)
        compare(Path(scratch), names)
        growth(Path(scratch))


if __name__ == "__main__":
    main()
