"""The Bayesian network interchange format, as bnlearn, JavaBayes, pgmpy, aGrUM and others write it.

The text is first cut into declarations, one pattern match per statement. Tables are built afterwards, when every
variable is known, with the numbers of a whole table converted at once. All repeats in the patterns are possessive, so
no input makes them backtrack.
"""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tensorve.errors import FormatError, suggest
from tensorve.io import export
from tensorve.io.assembly import Assembly, wrong_length
from tensorve.io.source import Cursor, FilePath, Source, first_non_number, parse_numbers, start_of, statement
from tensorve.model import BayesianNetwork, Model
from tensorve.text import quote

# A row costs far more memory than its few bytes of text, so the limit on the file is not enough.
MAX_ROWS = 2**22

_QUOTED = r'"[^"\n]*+"'
_NUMBERS = r"[-+.0-9eE,\s]*+"

# A colon before two slashes marks an address in a property, not a comment.
_COMMENT = re.compile(rf"{_QUOTED}|//(?<!://)[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_NETWORK = statement(rf'network\b(?:{_QUOTED}|[^{{}};"])*+\{{')
_VARIABLE = statement(rf'variable\b\s*+({_QUOTED}|[^{{}};"\n]++)\s*+\{{')
_TYPE = statement(
    r"type\s++discrete\s*+(?:\[\s*+([0-9]{1,18}+)\s*+\]\s*+)?(?:=\s*+)?"
    rf'\{{((?:{_QUOTED}|[^{{}};"]++)*+)\}}\s*+;?'
)
_OTHER_TYPE = statement(r"type\s++(?!discrete)(\w++)")
_PROBABILITY = statement(rf'probability\s*+\(((?:{_QUOTED}|[^){{}};"]++|\)(?!\s*+\{{))*+)\)\s*+\{{')
_ROW_START = rf'\(((?:{_QUOTED}|[^(){{}};"]++)*+)\)|(table|default)\b'
_ROW = statement(rf"(?:{_ROW_START})((?-i:{_NUMBERS}));")
# The slower pattern, for bare labels that hold round brackets, whether or not these pair up.
_BRACKETED_ROW = statement(rf'\(((?:{_QUOTED}|[^){{}};"]++|\)(?!{_NUMBERS};))*+)\)()({_NUMBERS});')
_BROKEN_ROW = statement(rf"(?:{_ROW_START})([^;(}}]*+)")
_ROW_END = re.compile(r"\)\s*+[-+.0-9][-+.0-9eE,\s]*+\(")
_CLOSE = statement(r"\}\s*+;?")
_WORD = re.compile(rf'{_QUOTED}|[^\s,"]++')
# What lies between commas; and the same, but with an interval such as (0, 5] in one piece.
_PHRASES = [
    re.compile(rf'(?:\A|,)\s*+({_QUOTED}|(?:{interval}[^,"])*+)\s*+') for interval in ("", r'[(\[][^()\[\]"]*+[)\]]|')
]
_BEFORE_BAR = re.compile(rf'((?:{_QUOTED}|[^|"]++)*+)\|')

_BARE = re.compile(r'(?:[^\s,;|"(){}\[\]/]|/(?![/*]))++')
_FORBIDDEN = re.compile(rf'["{export.CONTROL}]')


def _property(following: str) -> re.Pattern[str]:
    """A property is free text. With no semicolon, it ends where its block closes or `following` starts a statement."""
    end = rf"{following}|\n[ \t]*+\}}|\}}\s*+(?:\}}\s*+)?(?:variable\b|probability\b|\Z)"
    return statement(rf"property\b(?:(?!{end})(?:{_QUOTED}|\{{[^{{}};]*+\}}|[^;]))*+;?")


_PROPERTY = _property(r"\btype\s++discrete\s*+[\[={]|\n[ \t]*+(?:variable\b[^\n{};]*+\s*+\{|probability\s*+\()")
_PROPERTY_AMONG_ROWS = _property(
    r"\n[ \t]*+(?:\([^\n;]*\)|table|default)\s*+[-+.0-9]"
    r"|(?:\([^();]*+\)|\btable|\bdefault)\s*+[.0-9][-+.0-9e]*+[\s,]++[.0-9]"
)


@dataclass
class _Block:
    """A `probability` block. A row is a match of `_ROW`: its labels or its keyword, then its numbers."""

    offset: int
    header: str
    rows: list[re.Match[str]] = field(default_factory=list)


def read(path: FilePath, encoding: str | None) -> BayesianNetwork:
    """The network in a BIF file, with its variables in declared order and one factor for each, in that order."""
    source = _without_comments(Source.load(path, encoding))
    declarations = _Declarations(source)
    tables = _Tables(source, declarations.assembly)
    for block in declarations.blocks:
        tables.add(block)
    return declarations.assembly.finish("a 'probability' block")


def write(model: Model) -> Iterator[str]:
    factors = export.conditionals(model, "BIF")
    export.check_text(
        model.states, "BIF", _FORBIDDEN, "its text has no double quote or control character", "write .xmlbif"
    )
    if sum(math.prod(factor.shape[:-1]) for factor in factors) > MAX_ROWS:
        raise export.Unwritable(f"the model is past the limit of {MAX_ROWS:,} rows in a BIF file. Write .xmlbif.")
    states = {name: list(map(_token, labels)) for name, labels in model.states.items()}
    yield "network unknown {\n}\n"
    for name, labels in states.items():
        yield f"variable {_token(name)} {{\n  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};\n}}\n"
    for factor in factors:
        *parents, child = factor.variables
        given = f" | {', '.join(map(_token, parents))}" if parents else ""
        yield f"probability ( {_token(child)}{given} ) {{\n"
        # Programs disagree on the order of a whole table; labelled rows leave no doubt.
        configurations = itertools.product(*(states[name] for name in parents))
        for configuration, row in zip(configurations, export.rows(factor.values, ", "), strict=True):
            yield f"  ({', '.join(configuration)}) {row};\n" if parents else f"  table {row};\n"
        yield "}\n"


def _token(text: str) -> str:
    """Quoted only where it must be, since some programs read no quotes."""
    return text if _BARE.fullmatch(text) else f'"{text}"'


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


def _readings(text: str) -> Iterator[list[str]]:
    """The ways to cut a list, from most pieces to fewest. Some writers quote no name or label, whatever it holds."""
    yield _words(text)
    for pattern in _PHRASES:
        matches = list(pattern.finditer(text))
        if sum(len(match[0]) for match in matches) == len(text) and all(match[1] for match in matches):
            yield [match[1].strip().strip('"') for match in matches]


def _labels(text: str, count: int) -> list[str]:
    """The reading that has `count` labels, if there is one."""
    words = _words(text)
    return words if len(words) == count else next((own for own in _readings(text) if len(own) == count), words)


class _Declarations(Cursor):
    """The variables and the `probability` blocks of a file."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.assembly = Assembly(source.error)
        self.states = self.assembly.states
        self.blocks: list[_Block] = []
        self.row_count = 0
        # Some writers close the network block only at the end of the file, around everything else.
        network_open = self.take(_NETWORK) is not None
        while not self.at_end():
            if match := self.take(_VARIABLE):
                self._variable(match)
            elif match := self.take(_PROBABILITY):
                self._probability(match)
            elif network_open and self.take(_CLOSE):
                network_open = False
            elif not self.take(_PROPERTY):
                raise self.expected("'variable NAME {' or 'probability ( CHILD | PARENTS ) {'")
        if network_open:
            raise self.expected("'}' to close the network")
        if not self.states:
            raise self.expected("at least one 'variable NAME {'")

    def _variable(self, header: re.Match[str]) -> None:
        name = header[1].strip().strip('"')
        labels = None
        while labels is None or not self.take(_CLOSE):
            if labels is None and (match := self.take(_TYPE)):
                labels = self._states(name, match)
                self.assembly.declare(start_of(header if name in self.states else match), name, labels)
            elif match := self.take(_OTHER_TYPE):
                raise self.source.error(
                    start_of(match), f"{name!r} has the type {quote(match[1])}. Only discrete variables can be read."
                )
            elif not self.take(_PROPERTY):
                wanted = "'}' to close" if labels else "'type discrete [ N ] { STATES };' in"
                raise self.expected(f"{wanted} the variable {name!r}")

    def _states(self, name: str, match: re.Match[str]) -> list[str]:
        if match[1] is None:
            words, *others = _readings(match[2])
            return next((labels for labels in reversed(others) if len(labels) > 1), words)
        count = int(match[1])
        self.assembly.check_room(start_of(match), name, count)
        labels = _labels(match[2], count)
        if len(labels) != count:
            raise self.source.error(
                start_of(match),
                f"{name!r} declares {count} states but lists {len(labels)}. Correct the count, or put double quotes "
                "around labels that hold commas or spaces.",
            )
        return labels

    def _probability(self, header: re.Match[str]) -> None:
        block = _Block(start_of(header), header[1])
        self.blocks.append(block)
        while True:
            while row := self.take(_ROW) or self.take(_BRACKETED_ROW):
                block.rows.append(row)
                self.row_count += 1
                if self.row_count > MAX_ROWS:
                    raise self.source.error(start_of(row), f"the file is past the limit of {MAX_ROWS:,} rows.")
            if self.take(_CLOSE):
                return
            if row := self.take(_BROKEN_ROW):
                raise _bad_number(self.source, row) or self.source.error(
                    row.start(3) + len(row[3].rstrip()), "expected ';' after the probabilities."
                )
            if not self.take(_PROPERTY_AMONG_ROWS):
                raise self.expected("'( PARENT STATES )', 'table', 'default' or '}' in a probability block")


def _bad_number(source: Source, row: re.Match[str]) -> FormatError | None:
    word = first_non_number(row[3].replace(",", " "))
    if word is None:
        return None
    return source.error(row.start(3) + word.start(), f"expected a probability or ';', found {quote(word[0])}.")


class _Tables:
    """The factor of each child, built from its block."""

    def __init__(self, source: Source, assembly: Assembly) -> None:
        self.source, self.assembly, self.states = source, assembly, assembly.states
        self.codes = {name: {label: code for code, label in enumerate(own)} for name, own in self.states.items()}

    def add(self, block: _Block) -> None:
        child, *parents = self._family(block)
        shape = self.assembly.reserve(block.offset, (*parents, child))

        def locate_row(index: int) -> int:
            labelled, whole = self._sort_rows(block, child, parents)
            return start_of(labelled.get(index) or whole.get("table") or whole["default"])

        values = self._values(block, child, parents, shape)
        self.assembly.add(block.offset, (*parents, child), values.reshape(shape), locate_row)

    def _family(self, block: _Block) -> list[str]:
        """The child, then its parents."""
        bar = _BEFORE_BAR.match(block.header)
        header = f"{bar[1]},{block.header[bar.end() :]}" if bar else block.header
        known = (names for names in _readings(header) if all(name in self.states for name in names))
        names = next(known, None) or _words(header)
        if not names or (bar and names[:1] not in _readings(bar[1])):
            raise self.source.error(block.offset, f"expected one child before any '|', found {quote(block.header)}.")
        return names

    def _values(self, block: _Block, child: str, parents: list[str], shape: list[int]) -> np.ndarray:
        """The table, with one row per parent configuration and the last parent fastest."""
        count, width = math.prod(shape[:-1]), shape[-1]
        labelled, whole = self._sort_rows(block, child, parents)
        if "table" in whole:
            if labelled:
                raise self.source.error(
                    start_of(whole["table"]), f"{child!r} has both a whole table and single rows. Keep one kind."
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
                    raise self.source.error(start_of(row), f"{child!r} has a second {row[2]!r}. Keep only one.")
                continue
            labels = _labels(row[1], len(parents))
            index = 0
            try:
                for known, label in zip(codes, labels, strict=True):
                    index = index * len(known) + known[label]
            except (KeyError, ValueError):
                raise self._bad_labels(row, labels, child, parents) from None
            if labelled.setdefault(index, row) is not row:
                raise self.source.error(
                    start_of(row), f"{child!r} has a second row for {tuple(labels)}. Keep only one."
                )
        return labelled, whole

    def _bad_labels(self, row: re.Match[str], labels: list[str], child: str, parents: list[str]) -> FormatError:
        if _ROW_END.search(row[0]):
            cause = "expected ';' after the probabilities."
        elif len(labels) != len(parents):
            cause = f"a row of {child!r} needs one state for each of its parents {parents}, found {quote(row[1])}."
        else:
            name, label = next(pair for pair in zip(parents, labels, strict=True) if pair[1] not in self.codes[pair[0]])
            cause = f"the parent {name!r} has no state {quote(label)}. {suggest(label, self.states[name])}"
        return self.source.error(start_of(row), cause)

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
            raise self.source.error(start_of(rows[first]), wrong_length(what, width, found, rows[first][3]))
        return values.reshape(len(rows), width + 1)[:, :width]
