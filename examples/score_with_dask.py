"""Scores a partitioned Parquet data set with Dask, on a cluster on this machine.

    pip install "dask[dataframe,distributed]"
    python examples/score_with_dask.py

For a real cluster, give `Client` the scheduler's address, and use paths that its workers can reach.
"""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import tensorve as tv

CLINICS, PATIENTS = ("east", "north", "south", "west"), 25_000
TARGETS = ["lung", "tub"]


def write_cases(model: tv.BayesianNetwork, folder: Path) -> None:
    """Draws patients from the model, and keeps most of what a clinic would know of each."""
    rng, rows = np.random.default_rng(0), len(CLINICS) * PATIENTS
    codes: dict[int, np.ndarray] = {}
    for variable in model.topological_order:
        position = model.cpt_positions[variable]
        table = model.factors[position].values[tuple(codes[parent] for parent in model.scopes[position][:-1])]
        codes[variable] = (table.cumsum(axis=-1)[..., :-1] < rng.random((rows, 1))).sum(axis=-1)
    cases = pd.DataFrame({"patient": np.arange(rows), "clinic": np.repeat(CLINICS, PATIENTS)})
    for name in "asia", "smoke", "xray", "dysp":
        known = np.where(rng.random(rows) < 0.8, codes[model.index[name]], -1)
        cases[name] = pd.Categorical.from_codes(known, model.states[name])
    cases.to_parquet(folder, partition_cols=["clinic"], index=False)


def score_part(part: pd.DataFrame, model: tv.Model) -> pd.DataFrame:
    return tv.score(model, part, TARGETS)


def main(folder: Path) -> None:
    model = tv.example("asia")
    write_cases(model, folder / "cases")
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # The scheduler serves HTTP even with no dashboard, by default on every interface.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
        ) as cluster,
        Client(cluster) as client,
    ):
        cases = dd.read_parquet(folder / "cases")
        # Each worker gets the model once and keeps that object, so it plans once for all of its partitions.
        shared = client.scatter(model, broadcast=True)
        scored = cases.map_partitions(score_part, shared, meta=score_part(cases.head(0), model))
        scored.to_parquet(folder / "scored", partition_on=["clinic"], write_index=False)

        result = dd.read_parquet(folder / "scored")
        print(f"Scored {len(result):,} patients in {cases.npartitions} partitions. Expected cases in each clinic:")
        print(result.groupby("clinic", observed=True)[["lung=yes", "tub=yes"]].sum().compute().sort_index().round(1))
        print("\nMost likely to have tuberculosis:")
        print(result.nlargest(3, "tub=yes").compute().drop(columns=["lung=no", "tub=no"]).to_string(index=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
