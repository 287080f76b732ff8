import sys
from pathlib import Path
from typing import Any

import click

from contract import Progress
from tensorve.cli import cases, options
from tensorve.cli.cases import report_reading
from tensorve.cli.display import report
from tensorve.inference.question import Options
from tensorve.model import Model
from tensorve.scoring import Scorer
from tensorve.text import plural


@click.command()
@options.model
@cases.table
@options.targets
@options.output("A .csv, .tsv or .parquet file. By default CSV is printed.")
@click.option("--fill", is_flag=True, help="Take the targets' own columns as evidence, and so predict only their gaps.")
@click.option("--best", is_flag=True, help="Add each target's likeliest label, and whether its own column agrees.")
@click.option("--prefix", default="", help="Goes before the name of each new column.")
@options.limits
def command(
    model: Model,
    table: Path,
    targets: tuple[str, ...],
    output: Path | None,
    delimiter: str | None,
    encoding: str,
    limits: dict[str, Any],
    **settings: Any,
) -> None:
    """Add posteriors to every row of a table of cases.

    TABLE is a .csv, .tsv or .parquet file. A target that is named is predicted from the other columns.
    """
    from tensorve.io.tables import open_table, write_table

    rows = impossible = first_impossible = 0
    with open_table(table, model, delimiter=delimiter, encoding=encoding) as reader:
        scorer = Scorer(model, reader.schema.names, list(targets) or None, options=Options(**limits), **settings)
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
            scorer.finish()

    report(f"Scored {plural(rows, 'row')}" + (f" into {output}." if output else "."))
    if impossible:
        report(
            f"{plural(impossible, 'row')} {'is' if impossible == 1 else 'are'} impossible under the model, and marked "
            f"false in the column {scorer.names[-1]!r}. The first is row {first_impossible + 1:,} of the result."
        )
    report_reading(reader, scorer.encoder.positions.values())
