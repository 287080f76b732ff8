import sys
from pathlib import Path
from typing import Annotated

import typer

from contract.progress import Progress
from tensorve.cli import options
from tensorve.cli.cases import DelimiterOption, EncodingOption, TableArgument, report_reading
from tensorve.cli.display import report
from tensorve.inference.planning import Options
from tensorve.scoring import Scorer
from tensorve.text import plural


def command(
    model: options.ModelArgument,
    table: TableArgument,
    target: Annotated[
        list[str] | None, typer.Option("--target", "-t", metavar="NAME", help="Repeat it. By default every variable.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. By default CSV is printed."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore", metavar="NAME", help="A variable whose column is kept but is not evidence. Repeat it."
        ),
    ] = None,
    prefix: Annotated[str, typer.Option("--prefix", help="Goes before the name of each new column.")] = "",
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    optimize: options.OptimizeOption = "auto",
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Add posteriors to every row of a table of cases."""
    from tensorve.io.tables import open_table, write_table

    network, limits = options.load_model(model), Options(**options.limits(optimize, memory_limit, max_operations))
    rows = impossible = first_impossible = 0
    with open_table(table, network, delimiter=delimiter, encoding=encoding) as reader:
        scorer = Scorer(
            network, reader.schema.names, target or None, ignore=ignore or (), prefix=prefix, options=limits
        )
        schema = scorer(reader.schema.empty_table()).schema
        # A bar would be drawn over rows that go to the same terminal.
        show = output is not None or not sys.stdout.isatty()
        with write_table(output, schema) as write, Progress("Scoring", 1, enabled=show) as progress:
            for batch in reader.batches(len(scorer.names)):
                scored = scorer(batch.table, batch.first_row, progress, batch.share / len(batch.table))
                write(scored)
                possible = scored.column(len(schema) - 1).to_numpy()
                if not impossible:
                    first_impossible = rows + int(possible.argmin())
                rows, impossible = rows + len(possible), impossible + len(possible) - int(possible.sum())

    report(f"Scored {plural(rows, 'row')}" + (f" into {output}." if output else "."))
    if impossible:
        report(
            f"{plural(impossible, 'row')} {'is' if impossible == 1 else 'are'} impossible under the model, and marked "
            f"false in the column {scorer.names[-1]!r}. The first is row {first_impossible + 1:,} of the result."
        )
    report_reading(reader, scorer.positions.values())
    if seen := [name for name in target or () if name in scorer.positions]:
        report(f"The column of the target {seen[0]!r} was evidence too. To predict it instead, add --ignore {seen[0]}")
