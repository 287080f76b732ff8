"""Reading CSV and TSV files. Every cell is text, so that no label is taken for a number or a gap."""

import csv
import io
import os
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorve.cases.matching import bare_name
from tensorve.errors import FormatError
from tensorve.io.tables.base import Format, TableReader
from tensorve.io.tables.header import find_header
from tensorve.model import Model
from tensorve.model.labels import read_numbers
from tensorve.text import plural, quote

MAX_ROW_BYTES = 1 << 20
_MOST_BLOCKS = 16
_USUAL_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class DelimitedReader(TableReader):
    def __init__(self, path: str, form: Format, model: Model, delimiter: str | None, encoding: str) -> None:
        self.path, self._compressed, self._encoding = path, form.compressed, encoding
        with self._explained(), self._text() as file:
            head = file.read(MAX_ROW_BYTES).removeprefix("\ufeff")
            is_whole = not file.read(1)
        if "\0" in head[:4096]:
            raise self._not_text(" It holds a NUL character, as UTF-16 and damaged files do.")
        header = find_header(head, list(dict.fromkeys(delimiter or f"{form.delimiter}{_USUAL_DELIMITERS}")), model)
        if header is None:
            raise FormatError(
                f"{path} has no header. Expected a line that names the variables, and then one line for each case."
            )
        self._header, self.title_lines = header, header.start
        self.schema = pa.schema([(name, pa.string()) for name in header.names])
        self._check_width()
        variables = set(map(bare_name, model.variables))
        self._variable_columns = [i for i, name in enumerate(header.names) if bare_name(name) in variables]
        # A case would have filled a column such as an id. With no such column, an empty row is a case with no findings.
        self._keeps_empty_rows = len(self._variable_columns) == sum(bool(name.strip()) for name in header.names)
        self._has_rows = not is_whole or any(map(str.strip, islice(io.StringIO(head, newline=""), header.stop, None)))

    @contextmanager
    def _bytes(self) -> Iterator[pa.NativeFile]:
        with pa.input_stream(self.path, "gzip" if self._compressed else None) as stream:
            yield stream

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        with self._bytes() as stream:
            yield io.TextIOWrapper(stream, self._encoding, newline="")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self._not_text() from None
        except LookupError:
            raise FormatError(f"Unknown encoding {self._encoding!r}. Expected one such as utf-8 or cp1252.") from None
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise self._not_text() from None
            if "CSV parse error" in str(error):
                self._check_records()
            cause = str(error)[:200]
            if re.search("straddl|Could not skip", str(error)):
                cause = f"a row is over the limit of {MAX_ROW_BYTES:,} bytes, or a quote is never closed"
            raise FormatError(f"{self.path}: {cause}. Mend the file, or use Parquet.") from None
        except OSError as error:
            advice = "Copy it again, or drop .gz from the name if it is plain text." if self._compressed else ""
            raise FormatError(f"{self.path}: cannot read the file ({error}). {advice or 'Check the path.'}") from None

    def _not_text(self, sign: str = "") -> FormatError:
        return FormatError(
            f"{self.path} is not {self._encoding} text.{sign} Save it as CSV in UTF-8, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        )

    def _tables(self, rows: int) -> Iterator[tuple[pa.Table, float]]:
        if not self._has_rows:
            return
        size, done, count, last = os.path.getsize(self.path), 0, 0, None
        with self._explained():
            # Arrow reads ahead on a thread of its own, so it is left to close the file when that has ended.
            raw = pa.OSFile(self.path)
            blocks = self._blocks(pa.CompressedInputStream(raw, "gzip") if self._compressed else raw)
            while group := _next_blocks(blocks, rows):
                table = self._without_empty_rows(pa.Table.from_batches(group).rename_columns(self._header.names))
                position = raw.tell()
                yield table, (position - done) / size
                done, count, last = position, count + len(table), table if len(table) else last
            if last is not None:
                self._check_last_row([column[-1].as_py() or "" for column in last.columns], count - 1)

    def _check_last_row(self, cells: list[str], row: int) -> None:
        # A quote that is opened in the last column and never closed takes in the rest of the file, and Arrow does
        # not complain.
        if re.search("[\r\n]", cells[-1]):
            self._check_records()
        findings = filter(str.strip, (cells[column] for column in self._variable_columns))
        if _TOTAL.fullmatch(cells[0]) and all(map(read_numbers, findings)):
            raise FormatError(f"{self.locate(row)}: {quote(cells[0])} begins a row of totals, not a case. Remove it.")

    def _blocks(self, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        # Headers may repeat, and types are given by name.
        names = list(map(str, range(len(self.schema))))
        blank = string.whitespace + self._header.delimiter
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=MAX_ROW_BYTES,
                skip_rows=self._header.stop,
                column_names=names,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        return filter(len, reader)

    def _without_empty_rows(self, table: pa.Table) -> pa.Table:
        if self._keeps_empty_rows:
            return table
        empty: Any = None
        for column in table.columns:
            blank = pc.fill_null(pc.utf8_is_space(column), True)
            empty = blank if empty is None else pc.and_(empty, blank)
            if not pc.any(empty).as_py():
                return table
        self.empty_rows += pc.sum(empty).as_py()
        return table.filter(pc.invert(empty))

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not skipped, with its first line. This is the slow way, for when something is wrong."""
        ended = False

        def lines() -> Iterator[str]:
            nonlocal ended
            yield from islice(file, self._header.stop, None)
            ended = True

        with self._text() as file:
            reader, line = csv.reader(lines(), delimiter=self._header.delimiter), self._header.stop + 1
            for cells in reader:
                if ended:
                    raise FormatError(
                        f'{self.path}, line {line}: a quote is never closed. Close it, or write it as "".'
                    )
                cells = cells or [""]
                if any(map(str.strip, cells)) or (self._keeps_empty_rows and len(cells) == len(self.schema)):
                    yield line, cells
                line = self._header.stop + reader.line_num + 1

    def _check_records(self) -> None:
        delimiter, expected = self._header.delimiter, len(self.schema)
        with suppress(csv.Error, UnicodeError, OSError):
            for line, cells in self._records():
                if len(cells) != expected:
                    raise FormatError(
                        f"{self.path}, line {line}: {quote(delimiter.join(cells))} has "
                        f"{plural(len(cells), 'cell')}, but the header on line {self._header.start + 1} has "
                        f"{expected}. Give each row one cell per column, put quotes around any cell that holds "
                        f"{delimiter!r}, and remove notes and totals."
                    )

    def locate(self, row: int) -> str:
        with suppress(csv.Error, UnicodeError, OSError):
            for line, _ in islice(self._records(), row, None):
                return f"{self.path}, line {line}"
        return super().locate(row)


def _next_blocks(blocks: Iterator[pa.RecordBatch], rows: int) -> list[pa.RecordBatch]:
    """Enough for half of `rows`, so that they seldom need splitting; fewer if the rows are long."""
    group, count = [], 0
    for block in islice(blocks, _MOST_BLOCKS):
        group.append(block)
        count += len(block)
        if 2 * count >= rows:
            break
    return group
