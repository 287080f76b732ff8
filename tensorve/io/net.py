"""Hugin's NET language, as Hugin, SamIam, bnlearn, aGrUM, pgmpy and others write it.

A file is a run of blocks, each a list of `attribute = value;`. The rows of a table are weights, and each is divided by
its sum. The brackets within a table only guide the eye, so nothing here recurses. All repeats in the patterns are
possessive, so no input makes them backtrack.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tensorve.io import export, net_agrum
from tensorve.io.assembly import Assembly
from tensorve.io.name_lists import NameLists
from tensorve.io.source import MAX_STATES, Cursor, FilePath, Source, start_of, statement, warn
from tensorve.model import Factor
from tensorve.model.editing import with_origin
from tensorve.model.rows import ROW_TOLERANCE, proportions, row_sums, sound_tables
from tensorve.text import quote, some

# Holds a name that is not a NET identifier. Other programs skip it and show the label.
_FULL_NAME = "tensorve_name"
_CAPTIONS = {"label": "label", "position": "position", "hr_desc": "HR_Desc"}
"""The attributes of a node that are kept for `write`, with their spelling."""

_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_NAME = r'[^\s(){}|;=",]++'
# pgmpy and aGrUM write a name as it is, even with spaces or brackets in it.
_NODE_NAME = r'[^{}|;="\n]++'
_NAMES = r"(?:[^){};|]++|\)(?!\s*+\{))*+"
_COMMENT = re.compile(rf'({_STRING}|"(?s:.*+))|%[^\n]*+')
_NET = statement(r"net\s*+\{")
_CLASS = statement(rf"class\s++{_NAME}\s*+\{{")
_NODE = statement(rf"(?:(discrete|continuous)\s++)?(node|decision|utility|function)\s++({_NODE_NAME})\s*+\{{")
_INSTANCE = statement(rf"instance\s++({_NAME})")
_POTENTIAL = statement(rf"potential\s*+\(({_NAMES})(?:\|({_NAMES}))?\)\s*+\{{")
# aGrUM leaves labels bare, even an interval such as [1;2.5[, whose semicolon ends nothing.
_ATTRIBUTE = statement(rf'({_NAME})\s*+=((?:[^;"{{}}]++|{_STRING}|;(?=[-0-9]))*+);')
_CLOSE = statement(r"\}")
_ITEM = re.compile(rf'{_STRING}|[^\s(),"]++')
_ESCAPE = re.compile(r'\\(["\\nt])')
_TERM = re.compile(r"[^\s(),]++")
_STRAY_EQUALS = re.compile(rf"(?:[^=\"]++|{_STRING})*+=")

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = frozenset(
    "class continuous data decision discrete experience function instance label net node normal position potential "  # noqa: SIM905
    "states utility".split()
)
_FORBIDDEN = re.compile(rf'\A\Z|["\\{export.CONTROL}]')

HOLDS = ("diagrams",)

Attributes = dict[str, re.Match[str]]


def read(path: FilePath, encoding: str | None) -> Any:
    source = net_agrum.with_quoted_labels(Source.load(path, encoding))
    if "%" in source.text:
        source = Source(source.path, _COMMENT.sub(r"\1", source.text))
    return _Reader(source).model()


class _Reader(Cursor):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.assembly = Assembly(source.error)
        self.names: dict[str, str] = {}
        self.utilities: set[str] = set()
        self.captions: dict[str, dict[str, str]] = {}

    def model(self) -> Any:
        potentials = []
        in_class = self.take(_CLASS) is not None
        while not (self.take(_CLOSE) if in_class else self.at_end()):
            if match := self.take(_NODE):
                self._node(match)
            elif match := self.take(_POTENTIAL):
                potentials.append((match, self._attributes("data", "model_data")))
            elif self.take(_NET):
                self._attributes()
            elif match := self.take(_INSTANCE):
                raise self.assembly.refuse(start_of(match), match[1], "an instance of another class")
            elif not (in_class and self.take(_ATTRIBUTE)):
                raise self.expected("'node NAME {' or 'potential ( CHILD | PARENTS ) {'")
        if not self.at_end():
            raise self.expected("the end of the file after its one class")
        if not self.names:
            raise self.expected("at least one 'node NAME {'")
        lists = NameLists(self.names, self.source.error)
        tables = dict(self._potential(header, attributes, lists) for header, attributes in potentials)
        for name in sorted(self.utilities - tables.keys()):
            raise self.source.error(self.position, f"the utility {name!r} has no table. Add a 'potential' for it.")
        factors = self.assembly.factors
        sound = sound_tables((factor.values for factor in factors.values()), conditional=True)
        for child in [child for child, factor in factors.items() if id(factor.values) not in sound]:
            self._divide(child, tables[child])
        return with_origin(self.assembly.finish("a 'potential'"), {"hugin": self.captions})

    def _attributes(self, *wanted: str) -> Attributes:
        """The wanted attributes of the block that has just opened."""
        found: Attributes = {}
        while match := self.take(_ATTRIBUTE):
            # Without this, a lost semicolon would let one attribute swallow the next.
            if "=" in match[2] and not match[1].lower().startswith("model_") and _STRAY_EQUALS.match(match[2]):
                raise self.source.error(start_of(match), f"expected ';' after the value of {quote(match[1])}.")
            if (key := match[1].lower()) in wanted and found.setdefault(key, match) is not match:
                raise self.source.error(start_of(match), f"{key!r} is given twice in this block. Keep only one.")
        if not self.take(_CLOSE):
            raise self.expected("'ATTRIBUTE = VALUE;' or '}'")
        return found

    def _node(self, header: re.Match[str]) -> None:
        place, identifier = start_of(header), header[3].strip()
        kind = "continuous" if (header[1] or "").lower() == "continuous" else header[2].lower()
        if kind in ("continuous", "function"):
            raise self.assembly.refuse(place, identifier, f"a {kind} node")
        attributes = self._attributes("states", "state_values", "subtype", _FULL_NAME, *_CAPTIONS)
        if identifier in self.names:
            raise self.source.error(place, f"the node {identifier!r} is declared twice. Rename one of the two.")
        name = self.names[identifier] = "".join(_items(attributes.get(_FULL_NAME))) or identifier
        self.captions[name] = {
            key: own[2].strip() for key, own in attributes.items() if key in _CAPTIONS and own[2].isprintable()
        }
        if kind == "utility":
            self.utilities.add(name)
            return
        self.assembly.declare(place, name, _labels(attributes))
        if kind == "decision":
            self.assembly.add_decision(place, name, ())

    def _potential(self, header: re.Match[str], attributes: Attributes, lists: NameLists) -> tuple[str, Any]:
        """Adds a table as it is written. Returns its child and its `data`."""
        place = start_of(header)
        children, parents = (lists.split(place, part) for part in (header[1], header[2] or ""))
        if len(children) != 1:
            raise self.source.error(place, f"expected one child before any '|', found {quote(header[1].strip())}.")
        scope = [self.names.get(identifier, identifier) for identifier in (*parents, *children)]
        data, expressions = attributes.get("data"), attributes.get("model_data")
        if scope[-1] in self.assembly.decisions:
            # Its numbers are a policy to start from.
            self.assembly.add_decision(place, scope[-1], scope[:-1])
            return scope[-1], None
        if data:
            if data[2].count("(") != data[2].count(")"):
                raise self.source.error(start_of(data), f"the brackets in the table of {scope[-1]!r} do not pair up.")
            text = data[2].replace("(", " ").replace(")", " ")
            if scope[-1] in self.utilities:
                self.assembly.add_utility(place, scope[-1], scope[:-1], text, lambda offset: data.start(2) + offset)
            else:
                self.assembly.add_flat(place, scope, text, lambda offset: data.start(2) + offset)
        if expressions and _TERM.search(expressions[2]) and (not data or self._is_unfilled(scope[-1])):
            raise self.source.error(
                place, f"{scope[-1]!r} is given only by expressions. Have Hugin generate its table, and save again."
            )
        if not data:
            kind = "utilities" if scope[-1] in self.utilities else "probabilities"
            raise self.source.error(place, f"{scope[-1]!r} has no {kind}. Add 'data = ( ... );' to this block.")
        return scope[-1], data

    def _is_unfilled(self, child: str) -> bool:
        """Hugin starts each table with ones, or a utility with zeros, which say nothing of the expressions."""
        if child in self.utilities:
            return not self.assembly.utilities[child].values.any()
        table = self.assembly.factors[child].values
        return table.shape[-1] > 1 and bool((table == 1).all())

    def _divide(self, child: str, data: re.Match[str]) -> None:
        """Turns the weights of a table into probabilities."""
        factor = self.assembly.factors[child]
        if (table := proportions(factor.values)) is factor.values:
            return
        # Any numbers are weights, so only the brackets can show that a table is laid out the wrong way round.
        found, width = len(_TERM.findall(data[2].partition(")")[0])), factor.shape[-1]
        if found % width and abs(row_sums(factor.values) - 1).max() > ROW_TOLERANCE:
            raise self.source.error(
                start_of(data),
                f"{child!r} has {width} states, but the first bracket of its table holds {found} numbers. "
                "Give one row over its states for each configuration of its parents.",
            )
        self.assembly.factors[child] = Factor(factor.variables, table, child)


def _items(attribute: re.Match[str] | None) -> list[str]:
    """The strings and bare words of a value, up to one more than a file may have states."""
    if attribute is None:
        return []
    words = (match[0] for match in itertools.islice(_ITEM.finditer(attribute[2]), MAX_STATES + 1))
    return [_unescaped(word[1:-1]) if word[0] == '"' else word for word in words]


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), text) if "\\" in text else text


def _labels(attributes: Attributes) -> list[str]:
    """The labels of a node. Hugin leaves them all empty for numbered, interval and Boolean nodes."""
    labels = _items(attributes.get("states"))
    if any(labels):
        return labels
    values = _items(attributes.get("state_values"))
    subtype = "".join(_items(attributes.get("subtype"))).lower()
    if subtype == "boolean":
        values = ["false", "true"]
    elif subtype == "interval":
        values = [f"{low} - {high}" for low, high in itertools.pairwise(values)]
    return values if len(values) == len(labels) or not labels else list(map(str, range(len(labels))))


def write(model: Any) -> Iterator[str]:
    network, decisions = export.network_of(model), getattr(model, "decisions", {})
    factors = export.conditionals(network, "NET")
    utilities = {factor.name: factor for factor in getattr(model, "utilities", ())}
    rule = "its text is not empty, and has no double quote, backslash or control character"
    export.check_text(
        {**network.states, **dict.fromkeys(utilities, ())}, "NET", _FORBIDDEN, rule, "write .xmlbif or .xdsl"
    )
    identifiers = export.identifiers([*model.variables, *utilities], "n", _is_identifier)
    yield "net\n{\n}\n"
    for name, own in identifiers.items():
        kind = "utility" if name in utilities else "decision" if name in decisions else "node"
        captions = {_CAPTIONS[key]: text for key, text in model.origin.get("hugin", {}).get(name, {}).items()}
        captions |= {} if own == name else dict.fromkeys(("label", _FULL_NAME), f'"{name}"')
        naming = "".join(f"  {key} = {text};\n" for key, text in captions.items())
        labels = " ".join(f'"{label}"' for label in model.states.get(name, ()))
        yield f"{kind} {own}\n{{\n{naming}" + f"  states = ({labels});\n" * bool(labels) + "}\n"

    def potential(child: str, parents: Sequence[str], values: Any) -> Iterator[str]:
        names = [identifiers[child], *"|" * bool(parents), *(identifiers[name] for name in parents)]
        yield f"potential ({' '.join(names)})\n{{\n"
        yield from () if values is None else _data(values)
        yield "}\n"

    for factor in factors:
        *parents, child = factor.variables
        yield from potential(child, decisions.get(child, parents), None if child in decisions else factor.values)
    for name, factor in utilities.items():
        yield from potential(name, factor.variables, factor.values * model.weights[name])
    if weighted := [name for name in utilities if model.weights[name] != 1]:
        warn(f"NET has no weights, so that of {some(weighted)} is multiplied into its table.")


def _data(values: Any) -> Iterator[str]:
    yield "  data ="
    # A bracket spans the rows of each tail of the parents.
    spans = [math.prod(values.shape[axis:-1]) for axis in range(max(1, values.ndim))]
    opened = len(spans)
    for number, row in enumerate(export.rows(values), 1):
        closed = sum(number % span == 0 for span in spans)
        indent = " " if number == 1 else "\n" + " " * (9 + len(spans) - opened)
        yield f"{indent}{'(' * opened}{row}{')' * closed}"
        opened = closed
    yield ";\n"


def _is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) and name.lower() not in _KEYWORDS
