"""The Bayesian network interchange format, as bnlearn, JavaBayes, pgmpy, aGrUM and others write it.

The text is first cut into declarations, one pattern match per statement. Tables are built afterwards, when every
variable is known, with the numbers of a whole table converted at once. All repeats in the patterns are possessive, so
no input makes them backtrack.
"""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from tensorve.errors import FormatError, ModelError, suggest
from tensorve.io.source import MAX_STATES, Source, first_non_number, oversize, parse_numbers, quote
from tensorve.model import BayesianNetwork, Factor
from tensorve.model.networks import FactorError, state_labels

# A row costs far more memory than its few bytes of text, so the limit on the file is not enough.
MAX_ROWS = 2**22

_QUOTED = r'"[^"\n]*+"'
_NUMBERS = r"[-+.0-9eE,\s]*+"


def _statement(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*+(?:{pattern})", re.IGNORECASE)


# A colon before two slashes marks an address in a property, not a comment.
_COMMENT = re.compile(rf"{_QUOTED}|//(?<!://)[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_NETWORK = _statement(rf'network\b(?:{_QUOTED}|[^{{}};"])*+\{{')
_VARIABLE = _statement(rf'variable\b\s*+({_QUOTED}|[^{{}};"\n]++)\s*+\{{')
_TYPE = _statement(rf'type\s++discrete\s*+\[\s*+([0-9]{{1,18}}+)\s*+\]\s*+\{{((?:{_QUOTED}|[^{{}};"]++)*+)\}}\s*+;?')
_OTHER_TYPE = _statement(r"type\s++(?!discrete)(\w++)")
_PROBABILITY = _statement(rf'probability\s*+\(((?:{_QUOTED}|[^(){{}};"]++)*+)\)\s*+\{{')
_ROW_START = rf'\(((?:{_QUOTED}|[^(){{}};"]++)*+)\)|(table|default)\b'
_ROW = _statement(rf"(?:{_ROW_START})((?-i:{_NUMBERS}));")
_BROKEN_ROW = _statement(rf"(?:{_ROW_START})([^;(}}]*+)")
_PROPERTY = _statement(rf"property\b(?:{_QUOTED}|[^;])*+;")
_CLOSE = _statement(r"\}\s*+;?")
_END = _statement(r"\Z")
_NEXT = _statement(r"([^\n]*+)")
_WORD = re.compile(rf'{_QUOTED}|[^\s,"]++')
_BEFORE_BAR = re.compile(rf'((?:{_QUOTED}|[^|"]++)*+)\|')


@dataclass
class _Block:
    """A `probability` block. A row is a match of `_ROW`: its labels or its keyword, then its numbers."""

    offset: int
    header: str
    rows: list[re.Match[str]] = field(default_factory=list)


def parse(source: Source) -> BayesianNetwork:
    """The network in a BIF file, with its variables in declared order and one factor for each, in that order."""
    source = _without_comments(source)
    declarations = _Declarations(source)
    tables = _Tables(source, declarations.states)
    for block in declarations.blocks:
        tables.add(block)
    for name, offset in declarations.offsets.items():
        if name not in tables.factors:
            raise source.error(
                offset, f"{name!r} has no probabilities. Add a block 'probability ( {name} ) {{ ... }}'."
            )
    try:
        return BayesianNetwork(declarations.states, [tables.factors[name] for name in declarations.states])
    except FactorError as error:
        child = list(declarations.states)[error.position]
        raise source.error(tables.offset(child, error.row), str(error)) from None


def _without_comments(source: Source) -> Source:
    def blank(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            return match[0]
        if match[0].startswith("/*") and not match[0].endswith("*/", 2):
            raise source.error(match.start(), "this comment is never closed. End it with */.")
        return "\n" * match[0].count("\n") or " "

    if "//" not in source.text and "/*" not in source.text:
        return source
    return Source(source.path, _COMMENT.sub(blank, source.text))


def _words(text: str) -> list[str]:
    """Names or labels, quoted or bare, between commas or spaces."""
    if '"' not in text:
        return text.replace(",", " ").split()
    return [word.strip('"') for word in _WORD.findall(text)]


def _phrases(text: str) -> list[str]:
    """Names or labels between commas, for the writers that leave those with spaces unquoted."""
    return [phrase.strip().strip('"') for phrase in text.split(",")]


def _labels(text: str, count: int) -> list[str]:
    words = _words(text)
    if len(words) > count and '"' not in text and len(phrases := _phrases(text)) == count and all(phrases):
        return phrases
    return words


def _start(match: re.Match[str]) -> int:
    """The offset of a statement's first word."""
    return match.end() - len(match[0].lstrip())


class _Declarations:
    """The variables and the `probability` blocks of a file."""

    def __init__(self, source: Source) -> None:
        self.source, self.position = source, 0
        self.states: dict[str, tuple[str, ...]] = {}
        self.offsets: dict[str, int] = {}
        self.blocks: list[_Block] = []
        self.state_count = self.row_count = 0
        # Some writers close the network block only at the end of the file, around everything else.
        network_open = self._take(_NETWORK) is not None
        while not self._take(_END):
            if match := self._take(_VARIABLE):
                self._variable(match)
            elif match := self._take(_PROBABILITY):
                self._probability(match)
            elif network_open and self._take(_CLOSE):
                network_open = False
            elif not self._take(_PROPERTY):
                raise self._expected("'variable NAME {' or 'probability ( CHILD | PARENTS ) {'")
        if network_open:
            raise self._expected("'}' to close the network")
        if not self.states:
            raise self._expected("at least one 'variable NAME {'")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.source.text, self.position)
        if match:
            self.position = match.end()
        return match

    def _expected(self, what: str) -> FormatError:
        rest = self._take(_NEXT)
        assert rest is not None
        found = quote(rest[1].rstrip()) if rest[1] else "the end of the file"
        return self.source.error(rest.start(1), f"expected {what}, found {found}.")

    def _variable(self, header: re.Match[str]) -> None:
        name = header[1].strip().strip('"')
        if name in self.states:
            raise self.source.error(_start(header), f"the variable {name!r} is declared twice. Rename one of the two.")
        self.offsets[name] = _start(header)
        while not (name in self.states and self._take(_CLOSE)):
            if name not in self.states and (match := self._take(_TYPE)):
                self.states[name] = self._states(name, match)
            elif match := self._take(_OTHER_TYPE):
                raise self.source.error(
                    _start(match), f"{name!r} has the type {quote(match[1])}. Only discrete variables can be read."
                )
            elif not self._take(_PROPERTY):
                wanted = "'}' to close" if name in self.states else "'type discrete [ N ] { STATES };' in"
                raise self._expected(f"{wanted} the variable {name!r}")

    def _states(self, name: str, match: re.Match[str]) -> tuple[str, ...]:
        count = int(match[1])
        self.state_count += count
        if self.state_count > MAX_STATES:
            raise self.source.error(_start(match), f"{name!r} takes the file past the limit of {MAX_STATES:,} states.")
        labels = _labels(match[2], count)
        if len(labels) != count:
            raise self.source.error(
                _start(match),
                f"{name!r} declares {count} states but lists {len(labels)}. Correct the count, or put double quotes "
                "around labels that hold commas or spaces.",
            )
        try:
            return state_labels(name, labels)
        except ModelError as error:
            raise self.source.error(_start(match), str(error)) from None

    def _probability(self, header: re.Match[str]) -> None:
        block = _Block(_start(header), header[1])
        self.blocks.append(block)
        while True:
            while row := self._take(_ROW):
                block.rows.append(row)
                self.row_count += 1
                if self.row_count > MAX_ROWS:
                    raise self.source.error(_start(row), f"the file is past the limit of {MAX_ROWS:,} rows.")
            if self._take(_CLOSE):
                return
            if row := self._take(_BROKEN_ROW):
                raise _bad_number(self.source, row) or self.source.error(
                    row.start(3) + len(row[3].rstrip()), "expected ';' after the probabilities."
                )
            if not self._take(_PROPERTY):
                raise self._expected("'( PARENT STATES )', 'table', 'default' or '}' in a probability block")


def _bad_number(source: Source, row: re.Match[str]) -> FormatError | None:
    word = first_non_number(row[3].replace(",", " "))
    if word is None:
        return None
    return source.error(row.start(3) + word.start(), f"expected a probability or ';', found {quote(word[0])}.")


class _Tables:
    """The factor of each child, built from its block."""

    def __init__(self, source: Source, states: dict[str, tuple[str, ...]]) -> None:
        self.source, self.states = source, states
        self.codes = {name: {label: code for code, label in enumerate(labels)} for name, labels in states.items()}
        self.factors: dict[str, Factor] = {}
        self.blocks: dict[str, _Block] = {}
        self.entries = 0

    def add(self, block: _Block) -> None:
        child, *parents = self._family(block)
        if child in self.factors:
            raise self.source.error(block.offset, f"{child!r} has a second probability block. Keep only one.")
        shape = [len(self.states[name]) for name in (*parents, child)]
        if cause := oversize(shape, self.entries):
            raise self.source.error(block.offset, f"the table of {child!r} {cause}")
        self.entries += math.prod(shape)
        values = self._values(block, child, parents, shape)
        try:
            self.factors[child] = Factor((*parents, child), values.reshape(shape))
        except ModelError as error:
            raise self.source.error(block.offset, str(error)) from None
        self.blocks[child] = block

    def offset(self, child: str, row: tuple[int, ...] | None) -> int:
        """Where the file gives a row of the child's table, or else its block."""
        block, factor = self.blocks[child], self.factors[child]
        if row is None:
            return block.offset
        index = 0
        for code, size in zip(row, factor.values.shape, strict=False):
            index = index * size + code
        labelled, whole = self._sort_rows(block, child, list(factor.variables[:-1]))
        return _start(labelled.get(index) or whole.get("table") or whole["default"])

    def _family(self, block: _Block) -> list[str]:
        """The child, then its parents."""
        bar = _BEFORE_BAR.match(block.header)
        header = f"{bar[1]},{block.header[bar.end() :]}" if bar else block.header
        names = _words(header)
        children = _words(bar[1]) if bar else names[:1]
        if not all(name in self.states for name in names) and all(name in self.states for name in _phrases(header)):
            names, children = _phrases(header), _phrases(bar[1] if bar else header.partition(",")[0])
        for name in names:
            if name not in self.states:
                raise self.source.error(block.offset, f"no variable {name!r} is declared. {suggest(name, self.states)}")
        if len(children) != 1:
            raise self.source.error(block.offset, f"expected one child before any '|', found {quote(block.header)}.")
        return names

    def _values(self, block: _Block, child: str, parents: list[str], shape: list[int]) -> np.ndarray:
        """The table, with one row per parent configuration and the last parent fastest."""
        count, width = math.prod(shape[:-1]), shape[-1]
        labelled, whole = self._sort_rows(block, child, parents)
        if "table" in whole:
            if labelled:
                raise self.source.error(
                    _start(whole["table"]), f"{child!r} has both a whole table and single rows. Keep one kind."
                )
            return self._numbers([whole["table"]], count * width, f"the table of {child!r}").reshape(width, count).T
        if len(labelled) < count and "default" not in whole:
            absent = next(index for index in range(count) if index not in labelled)
            codes = np.unravel_index(absent, shape[:-1]) if parents else ()
            given = ", ".join(f"{name}={self.states[name][code]}" for name, code in zip(parents, codes, strict=True))
            advice = f" given {given}. Add that row, or a 'default' row." if parents else ". Add a 'table'."
            raise self.source.error(block.offset, f"{child!r} has no probabilities{advice}")
        values = np.empty((count, width))
        if "default" in whole:
            values[:] = self._numbers([whole["default"]], width, f"the default row of {child!r}")
        if labelled:
            values[list(labelled)] = self._numbers(list(labelled.values()), width, f"this row of {child!r}")
        return values

    def _sort_rows(
        self, block: _Block, child: str, parents: list[str]
    ) -> tuple[dict[int, re.Match[str]], dict[str, re.Match[str]]]:
        """The labelled rows by their index in the table, and the other statements by keyword."""
        labelled: dict[int, re.Match[str]] = {}
        whole: dict[str, re.Match[str]] = {}
        codes = [self.codes[name] for name in parents]
        for row in block.rows:
            if row[2]:
                if whole.setdefault(row[2].casefold(), row) is not row:
                    raise self.source.error(_start(row), f"{child!r} has a second {row[2]!r}. Keep only one.")
                continue
            labels = _labels(row[1], len(parents))
            index = 0
            try:
                for known, label in zip(codes, labels, strict=True):
                    index = index * len(known) + known[label]
            except (KeyError, ValueError):
                raise self._bad_labels(row, labels, child, parents) from None
            if labelled.setdefault(index, row) is not row:
                raise self.source.error(_start(row), f"{child!r} has a second row for {tuple(labels)}. Keep only one.")
        return labelled, whole

    def _bad_labels(self, row: re.Match[str], labels: list[str], child: str, parents: list[str]) -> FormatError:
        if len(labels) != len(parents):
            cause = f"a row of {child!r} needs one state for each of its parents {parents}, found {quote(row[1])}."
        else:
            name, label = next(pair for pair in zip(parents, labels, strict=True) if pair[1] not in self.codes[pair[0]])
            cause = f"the parent {name!r} has no state {quote(label)}. {suggest(label, self.states[name])}"
        return self.source.error(_start(row), cause)

    def _numbers(self, rows: list[re.Match[str]], width: int, what: str) -> np.ndarray:
        """The numbers of the rows, in shape (len(rows), width)."""
        # No row can spell NaN, so one after each row lets a single conversion check the length of them all.
        try:
            values = parse_numbers(" nan ".join([*(row[3] for row in rows), ""]).replace(",", " "))
        except ValueError:
            raise next(error for row in rows if (error := _bad_number(self.source, row))) from None
        ends = np.isnan(values).nonzero()[0]
        wrong = ends != np.arange(width, len(rows) * (width + 1), width + 1)
        if wrong.any():
            first = int(wrong.argmax())
            found = ends[first] - first * (width + 1)
            raise self.source.error(
                _start(rows[first]),
                f"{what} is too {'short' if found < width else 'long'}: expected {width} numbers, found {found}.",
            )
        return values.reshape(len(rows), width + 1)[:, :width]
