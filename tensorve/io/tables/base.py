"""What the readers of all table formats share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tensorve.errors import FormatError
from tensorve.io.source import FilePath

MAX_COLUMNS = 50_000
DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_PARQUET = (".parquet", ".pq")
_CELLS_PER_BATCH, _MOST_ROWS = 1 << 21, 1 << 17


class Format(NamedTuple):
    delimiter: str | None
    """None for Parquet."""
    compressed: bool


def format_of(path: FilePath) -> Format:
    name = Path(path).name.lower()
    if name.endswith(_PARQUET):
        return Format(None, False)
    extension = Path(name.removesuffix(".gz")).suffix
    if extension not in DELIMITERS:
        advice = " A workbook's sheet can be saved as CSV." if extension in (".xlsx", ".xls", ".ods") else ""
        raise FormatError(
            f"{os.fspath(path)}: cannot tell the format from the name. Expected the extension .parquet, or .csv or "
            f".tsv with or without .gz after it.{advice}"
        )
    return Format(DELIMITERS[extension], name.endswith(".gz"))


class Batch(NamedTuple):
    table: pa.Table
    first_row: int
    share: float
    """About how much of the file this is, from 0 to 1."""


class TableReader(ABC):
    """Attributes:
    schema: The columns, known before any row is read.
    title_lines: The lines above the header.
    empty_rows: How many rows of empty cells have been left out so far.
    """

    path: str
    schema: pa.Schema
    title_lines = 0
    empty_rows = 0

    def batches(self, added_columns: int = 0) -> Iterator[Batch]:
        """The rows in order. Batches are shorter for a caller that will widen them by `added_columns`."""
        rows = max(1, min(_CELLS_PER_BATCH // max(1, len(self.schema) + added_columns), _MOST_ROWS))
        first = 0
        for table, share in self._tables(rows):
            for start in range(0, len(table), rows):
                part = table.slice(start, rows)
                yield Batch(part, first + start, share * len(part) / len(table))
            first += len(table)

    @abstractmethod
    def _tables(self, rows: int) -> Iterator[tuple[pa.Table, float]]:
        """Tables of about so many rows, each with its share of the file."""

    def locate(self, row: int) -> str:
        """The file and the place in it of a row that counts from 0. This may read the file again."""
        return f"{self.path}, row {row + 1}"

    def _check_width(self) -> None:
        if len(self.schema) > MAX_COLUMNS:
            raise FormatError(
                f"{self.path} has {len(self.schema):,} columns; the limit is {MAX_COLUMNS:,}. Drop those that are not "
                "variables."
            )
