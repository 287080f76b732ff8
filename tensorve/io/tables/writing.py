"""Writes a table a batch at a time, to a file that appears whole or not at all."""

import gzip
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.csv

from tensorve.errors import FormatError
from tensorve.io.output import atomic_write
from tensorve.io.source import FilePath
from tensorve.io.tables.base import Format, format_of
from tensorve.io.tables.spreadsheet import as_text, column_as_text

Write = Callable[[pa.Table], None]


@contextmanager
def write_table(path: FilePath | None, schema: pa.Schema) -> Iterator[Write]:
    """Yields a function that adds rows. The extension names the format; with no path, CSV goes to standard output."""
    form = Format(",", False) if path is None else format_of(path)
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path is None else stack.enter_context(atomic_write(path))
        if form.compressed:
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0))
        writer = _parquet(file, schema) if form.delimiter is None else _delimited(file, schema, form.delimiter)
        yield stack.enter_context(writer)


@contextmanager
def _parquet(file: Any, schema: pa.Schema) -> Iterator[Write]:
    import pyarrow.parquet

    for name, count in Counter(schema.names).items():
        if count > 1:
            raise FormatError(f"Parquet cannot hold {count} columns called {name!r}. Rename them, or write a CSV file.")
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        yield writer.write_table


@contextmanager
def _delimited(file: Any, schema: pa.Schema, delimiter: str) -> Iterator[Write]:
    names, started = list(map(as_text, schema.names)), False

    def write(table: pa.Table) -> None:
        nonlocal started
        for batch in table.to_batches() or [pa.RecordBatch.from_pylist([], schema)]:
            columns = list(map(_writable, batch.columns, schema.names))
            text = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=not started, delimiter=delimiter)
            pyarrow.csv.write_csv(pa.record_batch(columns, names=names), text, options)
            file.write(text.getvalue())
            started = True

    # The header waits for the first rows, so that a table that fails at once puts nothing on standard output.
    yield write
    if not started:
        write(schema.empty_table())
    file.flush()


def _writable(column: pa.Array, name: str) -> pa.Array:
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
        if any(is_kind(column.type) for is_kind in (*kinds, pa.types.is_temporal)):
            return column
        return column_as_text(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise FormatError(
            f"The column {name!r} holds {column.type}, which a text file cannot. Drop it, or write a .parquet file."
        ) from None
