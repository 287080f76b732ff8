"""Finds the header of a delimited file, and with it the delimiter, by the names of the model's variables."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tensorve.cases.matching import bare_name
from tensorve.model import Model

MAX_TITLE_ROWS = 100


class Header(NamedTuple):
    """`start` lines come before it, and `stop` lines before the first row."""

    names: list[str]
    delimiter: str
    start: int
    stop: int
    matches: int


def find_header(text: str, delimiters: Sequence[str], model: Model) -> Header | None:
    """The header that names the most variables; the first delimiter wins a tie. None if there is no text.

    If no row names a variable, the result is the first row with the most cells.
    """
    variables = {bare_name(name): name for name in model.variables}
    found = [_best(_rows(text, delimiter, variables), model, variables) for delimiter in delimiters]
    return max(filter(None, found), key=lambda row: (row.matches, 0 if row.matches else len(row.names)), default=None)


def _rows(text: str, delimiter: str, variables: dict[str, str]) -> Iterator[Header]:
    reader, start = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 0
    # Under the wrong delimiter a whole line is one cell, which may be too long for the csv module.
    with suppress(csv.Error):
        for cells in islice(reader, MAX_TITLE_ROWS + 1):
            if any(map(str.strip, cells)):
                matches = len(variables.keys() & map(bare_name, set(cells)))
                yield Header(cells, delimiter, start, reader.line_num, matches)
            start = reader.line_num


def _best(rows: Iterator[Header], model: Model, variables: dict[str, str]) -> Header | None:
    """A title may name a variable too, but the header names more of them or has more cells."""
    best = None
    for row in rows:
        if best is None or (_rank(row) > _rank(best) and not _is_case(row, best, model, variables)):
            best = row
    return best


def _rank(row: Header) -> tuple[int, int]:
    return row.matches, sum(bool(name.strip()) for name in row.names)


def _is_case(row: Header, header: Header, model: Model, variables: dict[str, str]) -> bool:
    """Labels may spell the names of variables, as 0 and 1 do in a UAI model, and that makes no header of a row."""
    cells = [
        (name if name in model.index else variables.get(bare_name(name)), cell)
        for name, cell in zip(header.names, row.names, strict=False)
    ]
    codes = [model.labels_of(name).cell(cell) for name, cell in cells if name is not None]
    return len(row.names) == len(header.names) and bool(codes) and min(codes) >= -1
