"""Scoring alarm for one target, encoding included, beside a pyAgrum loop; and the memory of `tensorve score`.

    python benchmarks/scoring.py
    python benchmarks/scoring.py --rows 100000 --only speed

The model is read from the folder TENSORVE_DATA, by default ../shared/data. The part on memory scores `--rows` rows
and ten times as many, and needs about 2 GB in the temporary folder.
"""

import argparse
import io
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import (
    Failed,
    network,
    network_file,
    print_header,
    print_machine,
    print_row,
    pyagrum_network,
    sampled_codes,
    seconds,
)

import tensorve as tv

TARGET, OBSERVED, PEER_ROWS = "HYPOVOLEMIA", 0.7, 2000
WATCHED = """
import atexit, harness, tensorve.cli
atexit.register(lambda: print(harness.peak_megabytes()))
tensorve.cli.main()
"""


def cases(model: tv.Model, rows: int) -> tuple[np.ndarray, pd.DataFrame]:
    """Every variable but the target has a column, in which 30% of the cells are missing."""
    codes = sampled_codes(model, rows, OBSERVED)
    codes[:, model.index[TARGET]] = -1
    columns = {
        name: pd.Categorical.from_codes(codes[:, i].copy(), model.states[name])
        for i, name in enumerate(model.variables)
        if name != TARGET
    }
    return codes, pd.DataFrame(columns)


def pyagrum_loop(model: tv.Model, codes: np.ndarray) -> tuple[str, float, np.ndarray]:
    """The fastest engine and thread count, its seconds a row and its answers. Its evidence is encoded beforehand."""
    import pyagrum as gum

    net, target = pyagrum_network(model), model.index[TARGET]
    findings = [{i: code for i, code in enumerate(row) if code >= 0} for row in codes.tolist()]
    results = []
    for kind in gum.VariableElimination, gum.LazyPropagation, gum.ShaferShenoyInference:
        for threads in sorted({1, gum.getNumberOfLogicalProcessors()}):
            engine = kind(net)
            engine.setNumberOfThreads(threads)
            engine.setTargets({target})

            def loop(rows: list[dict[int, int]], engine: Any = engine) -> np.ndarray:
                answers = []
                for evidence in rows:
                    engine.setEvidence(evidence)
                    engine.makeInference()
                    answers.append(engine.posterior(target).tolist())
                return np.array(answers)

            results.append((seconds(partial(loop, findings[:100]), 0), kind.__name__, loop))
    _, name, fastest = min(results, key=lambda result: result[0])
    return name, seconds(partial(fastest, findings)) / len(findings), fastest(findings)


def speed(model: tv.Model, codes: np.ndarray, frame: pd.DataFrame) -> None:
    checked = np.linspace(0, len(frame) - 1, min(PEER_ROWS, len(frame))).astype(int)
    engine, peer, expected = pyagrum_loop(model, codes[checked])
    arrow = pa.table(frame)
    strings = arrow.cast(pa.schema(dict.fromkeys(arrow.column_names, pa.string()))).replace_schema_metadata()
    frames: list[tuple[str, int, Callable[[], Any]]] = [
        ("pandas, categorical", 100, lambda: frame),
        ("Polars, categorical", 100, lambda: pl.from_arrow(arrow)),
        ("Arrow, dictionary", 100, lambda: arrow),
        ("pandas, strings", 30, lambda: strings.to_pandas()),
        ("pandas, Python strings", 30, lambda: frame.astype(object)),
        ("Polars, strings", 30, lambda: pl.from_arrow(strings)),
        ("Arrow, strings", 30, lambda: strings),
    ]
    print_header([f"{len(frame):,} rows of alarm", "Microseconds a row", "Times faster", "Target", "Largest error"])
    print_row([f"pyAgrum {engine}, {len(checked):,} of the rows", peer * 1e6, "1", "", ""])
    for name, goal, make in frames:
        score = partial(tv.score, model, make(), TARGET)
        scored = score()
        found = np.stack([np.asarray(scored[f"{TARGET}={label}"])[checked] for label in model.states[TARGET]], axis=1)
        if not (error := np.abs(found - expected).max()) < 1e-10:
            raise Failed(f"{name}: the answers are {error:.1e} from pyAgrum's")
        ours = seconds(score, least=1) / len(frame)
        print_row([name, ours * 1e6, peer / ours, goal, f"{error:.0e}"])


def run_command(table: Path, output: Path) -> tuple[float, float, str]:
    """The peak megabytes, the seconds and the report of `tensorve score`, in a process that holds nothing else."""
    arguments = ["score", network_file("alarm").resolve(), table, "-t", TARGET, "-o", output]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, *arguments], capture_output=True, text=True, cwd=Path(__file__).parent
    )
    if done.returncode:
        raise Failed(done.stderr)
    return float(done.stdout), time.perf_counter() - start, done.stderr


def write_copies(table: pa.Table, path: Path, copies: int) -> None:
    if path.suffix == ".parquet":
        with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
            for _ in range(copies):
                writer.write_table(table)
        return
    text = io.BytesIO()
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        for _ in range(copies):
            file.write(text.getbuffer())


def memory(frame: pd.DataFrame) -> None:
    table, rows = pa.table(frame).replace_schema_metadata(), len(frame)
    print_header(["tensorve score", f"MB, {rows:,} rows", f"MB, {10 * rows:,} rows", "Ratio", "Target", "Seconds"])
    for name, extension in ("Parquet", "parquet"), ("CSV", "csv"):
        peaks, taken = [], math.nan
        for copies in 1, 10:
            with tempfile.TemporaryDirectory() as folder:
                source = Path(folder, f"cases.{extension}")
                write_copies(table, source, copies)
                peak, taken, report = run_command(source, Path(folder, "scored.parquet"))
            if f"Scored {copies * rows:,} rows" not in report:
                raise Failed(report)
            peaks.append(peak)
        print_row([f"{name} to Parquet", *peaks, peaks[1] / peaks[0], "1.2", taken])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["speed", "memory"])
    options = parser.parse_args()
    model = network("alarm")
    print_machine("pandas", "polars", "pyarrow", "pyagrum")
    codes, frame = cases(model, options.rows)
    if options.only != "memory":
        speed(model, codes, frame)
    if options.only != "speed":
        memory(frame)


if __name__ == "__main__":
    main()
