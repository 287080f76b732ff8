"""Tables of cases in CSV, TSV and Parquet files, read and written a batch at a time."""

from tensorve.io.tables.base import Batch, TableReader
from tensorve.io.tables.reading import open_table, read_cases
from tensorve.io.tables.writing import write_table

__all__ = ["Batch", "TableReader", "open_table", "read_cases", "write_table"]
