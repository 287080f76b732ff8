"""XMLBIF 0.3, and the 0.2 that early JavaBayes wrote.

Version 0.3 has `OUTCOME` and `DEFINITION`, with the child fastest. Version 0.2 has `VALUE` and `PROBABILITY`, with the
child slowest.
"""

import re
from collections.abc import Iterator

from tensorve.io import export
from tensorve.io.assembly import Assembly
from tensorve.io.markup import MAX_ELEMENTS, Document, Element
from tensorve.io.source import FilePath
from tensorve.model import BayesianNetwork, Model
from tensorve.text import quote

_CHANCE = ("nature", "chance", "discrete")
_FORBIDDEN = re.compile(r"\A\s|\s\Z|\A\Z|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"})


def read(path: FilePath, encoding: str | None) -> BayesianNetwork:
    document = Document(path, encoding)
    network = _network(document)
    assembly = Assembly(document.error, document.undecoded)
    for variable in network.all("variable"):
        name = _word(document, document.one(variable, "name", "this variable"))
        kinds = [variable.attributes.get("type", "nature"), *(kind.text for kind in variable.all("type"))]
        for kind in kinds:
            if kind.strip().lower() not in _CHANCE:
                raise assembly.refuse(variable.line, name, f"a node of type {quote(kind.strip())}")
        assembly.declare(variable.line, name, [_word(document, label) for label in variable.all("outcome", "value")])
    if not assembly.states:
        raise document.error(network.line, "the network has no <VARIABLE>. Expected at least one.")
    for definition in network.all("definition", "probability"):
        child = _word(document, document.one(definition, "for", "this definition"))
        for row in definition.all("entry", "default"):
            raise document.error(
                row.line,
                f"{child!r} uses <{row.tag.upper()}> of XMLBIF 0.2, which is not read. Give one whole <TABLE>.",
            )
        scope = [*(_word(document, parent) for parent in definition.all("given")), child]
        table = document.one(definition, "table", f"the definition of {child!r}")
        old = definition.tag == "probability"
        assembly.add_flat(definition.line, scope, table.text, table.line_of, child_slowest=old)
    return assembly.finish("a <DEFINITION>")


def _network(document: Document) -> Element:
    root = document.root
    if root.tag != "bif":
        advice = "This is GeNIe's format: name the file .xdsl." if root.tag == "smile" else "Save the model as XMLBIF."
        raise document.error(root.line, f"expected <BIF> as the root element, found {quote(root.tag)}. {advice}")
    network = document.one(root, "network", "<BIF>")
    if network.all("variables", "potential"):
        # Its sample lists the parents of one table in another order than its numbers follow, so no reading is safe.
        raise document.error(
            network.line, "this is UnBBayes's own XML dialect, not XMLBIF 0.3. Save the model as a Hugin .net file."
        )
    return network


def _word(document: Document, element: Element) -> str:
    if element.children or not (word := element.text.strip()):
        raise document.error(element.line, f"expected plain text in <{element.tag.upper()}>. Write < as &lt;.")
    return word


def write(model: Model) -> Iterator[str]:
    factors = export.conditionals(model, "XMLBIF")
    rule = "its text is not empty, and has no space at either end and no control character"
    export.check_text(model.states, "XMLBIF", _FORBIDDEN, rule, "write .uai, which keeps positions only")
    if 3 + sum(model.sizes) + sum(4 + len(factor.variables) for factor in factors) > MAX_ELEMENTS:
        raise export.Unwritable(f"the model is past the limit of {MAX_ELEMENTS:,} XML elements. Write .net.")
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>\n'
    for name, labels in model.states.items():
        outcomes = "".join(_leaf("OUTCOME", label) for label in labels)
        yield f'<VARIABLE TYPE="nature">\n{_leaf("NAME", name)}{outcomes}</VARIABLE>\n'
    for factor in factors:
        *parents, child = factor.variables
        yield f"<DEFINITION>\n{_leaf('FOR', child)}{''.join(_leaf('GIVEN', name) for name in parents)}  <TABLE>\n"
        yield from (f"    {row}\n" for row in export.rows(factor.values))
        yield "  </TABLE>\n</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"


def _leaf(tag: str, text: str) -> str:
    return f"  <{tag}>{text.translate(_ESCAPES)}</{tag}>\n"
