from pathlib import Path
from typing import Any

import click

from contract import generator
from tensorve.cli import options
from tensorve.inference.question import Options
from tensorve.inference.questions.sampling import sample_chunks
from tensorve.model import Model


@click.command()
@click.option("--count", "-n", type=click.IntRange(0), default=10, show_default=True, help="How many rows.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@options.output("A .csv, .tsv or .parquet file. By default CSV is printed.")
@options.question
def command(
    model: Model, findings: dict[str, Any], limits: dict[str, Any], count: int, seed: int, output: Path | None
) -> None:
    """Write exact samples as a table of cases."""
    import pyarrow as pa

    from tensorve.io.tables import write_table

    labels = [pa.array(own) for own in model.states.values()]
    schema = pa.schema([(name, pa.dictionary(pa.int32(), pa.string())) for name in model.variables])
    with write_table(output, schema) as write:
        for codes in sample_chunks(
            model, count, findings["evidence"], findings.get("likelihoods"), generator(seed), Options(**limits)
        ):
            write(pa.table(list(map(pa.DictionaryArray.from_arrays, codes.T.copy(), labels)), schema=schema))
