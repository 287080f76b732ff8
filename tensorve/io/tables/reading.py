"""Opens a table of cases by its extension, and reads one whole as codes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from contract.progress import Progress
from tensorve.errors import EvidenceError, FormatError, suggest
from tensorve.io.frames import CellError, encode_columns, fold_name, match_columns
from tensorve.io.source import FilePath, quote
from tensorve.io.tables.base import Batch, TableReader, format_of
from tensorve.io.tables.delimited import DelimitedReader
from tensorve.io.tables.parquet import ParquetReader
from tensorve.model import Model

_NUMBER = r"^\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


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
    if not os.path.isfile(name):
        cause = (
            "is not a regular file. Save its content to one"
            if os.path.exists(name)
            else "does not exist. Check the path"
        )
        raise FormatError(f"{name} {cause}.")
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise FormatError(f"{delimiter!r} cannot be the delimiter. Expected one ASCII character, such as ';'.")
    reader = ParquetReader(name) if form.delimiter is None else DelimitedReader(name, form, model, delimiter, encoding)
    try:
        yield reader
    except CellError as error:
        raise CellError(error.row, reader.locate(error.row), error.cause) from None


def read_cases(reader: TableReader, model: Model, weights: str | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """The codes (rows, len(model.variables)) of a whole table, and the numbers in its column `weights`."""
    headers = reader.schema.names
    positions = match_columns(model, headers, model.variables)
    column = None if weights is None else _weight_column(headers, weights, positions)
    # These grow in place, where joining a list of parts would hold everything twice.
    codes, numbers, rows = bytearray(), bytearray(), 0
    dtype = encode_columns(model, reader.schema.empty_table(), model.variables, {}).dtype
    with Progress("Reading", 1) as progress:
        for batch in reader.batches(len(model.variables) // 8):
            codes += encode_columns(model, batch.table, model.variables, positions, batch.first_row).tobytes()
            if column is not None:
                numbers += _weights(batch, column).tobytes()
            rows += len(batch.table)
            progress.advance(batch.share)
    return np.frombuffer(codes, dtype).reshape(rows, len(model.variables)), (
        None if column is None else np.frombuffer(numbers)
    )


def _weight_column(headers: list[str], name: str, positions: dict[str, int]) -> int:
    found = [i for i, header in enumerate(headers) if header == name]
    found = found or [i for i, header in enumerate(headers) if fold_name(header) == fold_name(name)]
    if not found:
        raise EvidenceError(f"The table has no column {name!r} to take the weights from. {suggest(name, headers)}")
    if len(found) > 1:
        raise EvidenceError(f"The table has {len(found)} columns called {name!r}. Keep one for the weights.")
    if found[0] in positions.values():
        raise EvidenceError(f"The column {name!r} is a variable of the model. Give the weights a column of their own.")
    return found[0]


def _weights(batch: Batch, column: int) -> np.ndarray:
    cells, name = batch.table.column(column), batch.table.column_names[column]
    try:
        numbers = cells
        if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
            text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
            numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
        values: np.ndarray = numbers.cast(pa.float64(), safe=False).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise EvidenceError(f"The column {name!r} holds {cells.type}. Expected numbers as weights.") from None
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        row = int(valid.argmin())
        value = cells[row].as_py()
        raise CellError(
            batch.first_row + row,
            f"Row {batch.first_row + row}",
            f"column {name!r}: {'an empty cell' if value is None else quote(str(value))} is not a weight. Expected a "
            "number of 0 or more, such as 2 or 0.5, with a point for decimals and nothing between thousands.",
        )
    return values
