"""What the commands that read a table of cases share."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensorve.cli.display import report
from tensorve.text import plural

if TYPE_CHECKING:
    from tensorve.io.tables import TableReader

TableArgument = Annotated[
    Path, typer.Argument(metavar="TABLE", help="Cases in a .csv, .tsv or .parquet file.", show_default=False)
]
DelimiterOption = Annotated[
    str | None,
    typer.Option(
        "--delimiter",
        metavar="CHARACTER",
        help="Of a text table. By default a comma, semicolon, tab or bar, as in its header.",
        callback=lambda text: "\t" if text in ("\\t", "tab") else text,
    ),
]
EncodingOption = Annotated[str, typer.Option("--encoding", metavar="NAME", help="Of a text table, such as cp1252.")]

_SHOWN = 8


def report_reading(reader: "TableReader", used: Collection[int]) -> None:
    """Says what was not taken as evidence, so that a misspelt header does not go unnoticed."""
    taken = set(used)
    if others := [name for position, name in enumerate(reader.schema.names) if position not in taken]:
        more = f" and {len(others) - _SHOWN:,} more" if len(others) > _SHOWN else ""
        report(f"Columns that are not evidence: {', '.join(map(repr, others[:_SHOWN]))}{more}.")
    if reader.title_lines:
        report(f"Skipped {plural(reader.title_lines, 'line')} above the header.")
    if reader.empty_rows:
        report(f"Skipped {plural(reader.empty_rows, 'empty row')}. To keep a case with no findings, put ? in a cell.")
