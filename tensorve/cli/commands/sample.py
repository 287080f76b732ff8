from pathlib import Path
from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.inference.planning import Options
from tensorve.inference.question import ask
from tensorve.inference.sampling import generator, sample_chunks


def command(
    model: options.ModelArgument,
    count: Annotated[int, typer.Option("--count", "-n", min=0, help="How many rows.")] = 10,
    evidence: options.EvidenceOption = None,
    do: options.DoOption = None,
    seed: Annotated[int, typer.Option("--seed", min=0)] = 0,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. By default CSV is printed."
        ),
    ] = None,
    evidence_file: options.EvidenceFileOption = None,
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Write exact samples from the posterior as a table of cases."""
    import pyarrow as pa

    from tensorve.io.tables import write_table

    network = options.load_model(model, do)
    findings = options.load_evidence(network, evidence, evidence_file)
    question = ask(
        network, [], findings, None, Options(**options.limits(optimize, memory_limit, max_operations)), follow=True
    )
    labels = [pa.array(own) for own in network.states.values()]
    schema = pa.schema([(name, pa.dictionary(pa.int32(), pa.string())) for name in network.variables])
    with write_table(output, schema) as write:
        for codes in sample_chunks(question, count, generator(seed)):
            write(pa.table(list(map(pa.DictionaryArray.from_arrays, codes.T.copy(), labels)), schema=schema))
