"""Opens a table of cases by its extension, and reads one whole as codes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from contract import Progress
from tensorve.cases.frames import CellError, Encoder
from tensorve.cases.weights import read_weights, weight_column
from tensorve.errors import FormatError
from tensorve.io.source import FilePath
from tensorve.io.tables.base import TableReader, format_of
from tensorve.io.tables.delimited import DelimitedReader
from tensorve.io.tables.parquet import ParquetReader
from tensorve.model import Model


@contextmanager
def open_table(
    path: FilePath, model: Model, *, delimiter: str | None = None, encoding: str = "utf-8"
) -> Iterator[TableReader]:
    """A reader of a CSV, TSV or Parquet file. Within the block, a `CellError` is given the file and its line.

    The header of a text file is the line that names the most variables of `model`, which also tells the delimiter.
    """
    name = os.fspath(path)
    if os.path.isdir(name):
        raise FormatError(f"{name} is a folder. Give one file; a partitioned data set is scored a part at a time.")
    form = format_of(name)
    if not os.path.exists(name):
        raise FormatError(f"{name} does not exist. Check the path.")
    if not os.path.isfile(name):
        raise FormatError(f"{name} is not a regular file. Save its content to one.")
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise FormatError(f"{delimiter!r} cannot be the delimiter. Expected one ASCII character, such as ';'.")
    reader = ParquetReader(name) if form.delimiter is None else DelimitedReader(name, form, model, delimiter, encoding)
    try:
        yield reader
    except CellError as error:
        raise CellError(error.row, reader.locate(error.row), error.cause) from None


class Table(NamedTuple):
    codes: np.ndarray
    """(rows, len(model.variables))"""
    weights: np.ndarray | None
    positions: dict[str, int]
    """The column of each variable that has one."""
    weight_position: int | None


def read_cases(
    reader: TableReader, model: Model, weights: str | None = None, ignore: Sequence[str] = (), real_gaps: bool = False
) -> Table:
    """A whole table, with the numbers in its column `weights`. The other arguments are those of `Encoder`."""
    headers, names = reader.schema.names, model.variables
    column = None if weights is None else weight_column(model, headers, weights)
    encoder = Encoder(model, headers, names, ignore if column is None else [*ignore, headers[column]], real_gaps)
    # These grow in place, where joining a list of parts would hold everything twice.
    codes, numbers, rows = bytearray(), bytearray(), 0
    dtype = encoder(reader.schema.empty_table(), names).dtype
    with Progress("Reading", 1) as progress:
        for batch in reader.batches(len(names) // 8):
            codes += encoder(batch.table, names, batch.first_row).tobytes()
            if column is not None:
                numbers += read_weights(batch.table, column, batch.first_row).tobytes()
            rows += len(batch.table)
            progress.advance(batch.share)
    encoder.finish()
    found = None if column is None else np.frombuffer(numbers)
    return Table(np.frombuffer(codes, dtype).reshape(rows, len(names)), found, encoder.positions, column)
