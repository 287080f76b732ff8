"""XML as a tree whose elements know their lines. No entity is expanded and nothing is fetched.

Tags and attribute names are put in lower case and lose their namespace.
"""

import codecs
import functools
import re
from collections.abc import Collection, Sequence
from typing import Any, NoReturn
from xml.parsers import expat

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from tensorve.errors import FormatError
from tensorve.io.source import UNDECODED, FilePath, decode, error_at, read_bytes
from tensorve.text import quote

MAX_DEPTH = 256
MAX_ELEMENTS = 2**22
# Expat scans an unfinished tag again with every chunk, and each declared attribute again with every element.
MAX_TAG_BYTES = 2**24
MAX_DECLARED_ATTRIBUTES = 256

_CHUNK = 2**20
_DECLARATION = re.compile(r"\s*+<\?xml\s[^>]*+>", re.IGNORECASE)
_DECLARED_ENCODING = re.compile(rb"""\s*+<\?xml\s[^>]*?encoding\s*+=\s*+["']([\w.-]++)""", re.IGNORECASE)
_REPLACEMENT = re.compile("\ufffd")


class Element:
    """Only an element without children has text. Leaves are many, so they get no list for the collector to scan."""

    __slots__ = ("attributes", "children", "line", "tag", "text")

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag, self.attributes, self.line, self.text = tag, attributes, line, ""
        self.children: Sequence[Element] = ()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def line_of(self, offset: int) -> int:
        """The line of an offset in `text`."""
        return self.line + self.text.count("\n", 0, offset)


class Document:
    """A parsed file. The elements inside one whose tag is in `opaque` are checked but not kept."""

    def __init__(self, path: FilePath, encoding: str | None = None, opaque: Collection[str] = ()) -> None:
        self.path = path
        content = read_bytes(path)
        # Expat stops at a stray byte even in a comment, so it gets a replacement character instead.
        text, strays = UNDECODED.subn("\ufffd", decode(path, content, encoding or _own_encoding(content)))
        del content
        self.undecoded = _REPLACEMENT if strays else UNDECODED
        self._parser = DefusedXMLParser(
            encoding="utf-8", forbid_dtd=False, forbid_entities=True, forbid_external=True
        ).parser
        top = Element("", {}, 1)
        self._collect(top, opaque)
        self._feed(text)
        self.text = text
        # The parser and its handlers form a cycle, which must not keep the tree alive.
        (self.root,) = top.children
        top.children = ()
        del self._parser

    def error(self, line: int, cause: str) -> FormatError:
        return error_at(self.path, line, cause)

    def between(self, start: str, end: str) -> str | None:
        """The text from the first `start` to the next `end`, without these."""
        first = self.text.find(start)
        last = self.text.find(end, first) if first >= 0 else -1
        return self.text[first + len(start) : last] if last >= 0 else None

    def optional(self, parent: Element, tag: str, owner: str) -> Element | None:
        found = parent.all(tag)
        if len(found) > 1:
            raise self.error(found[1].line, f"{owner} has a second <{tag}>. Keep only one.")
        return found[0] if found else None

    def one(self, parent: Element, tag: str, owner: str) -> Element:
        found = self.optional(parent, tag, owner)
        if found is None:
            raise self.error(parent.line, f"{owner} has no <{tag}>. Add one.")
        return found

    def attribute(self, element: Element, name: str) -> str:
        if name not in element.attributes:
            raise self.error(element.line, f'<{element.tag}> has no attribute {name}="...". Add it.')
        return element.attributes[name]

    def _collect(self, top: Element, opaque: Collection[str]) -> None:
        parser, file, count, declared = self._parser, self.path, 0, 0
        path: list[Element | None] = [top]
        parts: list[str] = []
        plain_keys: set[str] = set()
        plain = functools.cache(lambda name: name.rpartition("}")[2].lower())

        def stop(cause: str) -> NoReturn:
            raise error_at(file, parser.CurrentLineNumber, cause)

        def start(name: str, attributes: dict[str, str]) -> None:
            nonlocal count
            count += 1
            if count > MAX_ELEMENTS:
                stop(f"the file is past the limit of {MAX_ELEMENTS:,} elements.")
            if len(path) > MAX_DEPTH:
                stop(f"elements are nested more than {MAX_DEPTH} deep, which is the limit.")
            parts.clear()
            parent = path[-1]
            if parent is None or parent.tag in opaque:
                path.append(None)
                return
            if not plain_keys.issuperset(attributes):
                attributes = {plain(key): value for key, value in attributes.items()}
                plain_keys.update(attributes)
            element = Element(plain(name), attributes, parser.CurrentLineNumber)
            if isinstance(parent.children, list):
                parent.children.append(element)
            else:
                parent.children = [element]
            path.append(element)

        def end(_: str) -> None:
            element = path.pop()
            if parts and element is not None and not element.children:
                element.text = "".join(parts)

        def declare_attribute(*_: Any) -> None:
            nonlocal declared
            declared += 1
            if declared > MAX_DECLARED_ATTRIBUTES:
                stop(f"the DTD declares more than {MAX_DECLARED_ATTRIBUTES} attributes. Remove the DTD.")

        parser.ordered_attributes, parser.specified_attributes = False, True
        parser.StartElementHandler = start
        parser.EndElementHandler = end
        parser.CharacterDataHandler = parts.append
        parser.AttlistDeclHandler = declare_attribute
        parser.SkippedEntityHandler = lambda name, _: stop(f"the entity {quote(name)} is not expanded. Write it out.")
        parser.DefaultHandlerExpand = parser.CommentHandler = parser.ProcessingInstructionHandler = None

    def _feed(self, text: str) -> None:
        parser, done = self._parser, 0
        if match := _DECLARATION.match(text):
            # It has served its purpose, and Expat allows neither blank lines before it nor JavaBayes's capitals.
            text = "\n" * match[0].count("\n") + text[match.end() :]
        content = text.encode(errors="surrogatepass")
        try:
            for start in range(0, len(content), _CHUNK):
                if start - done > MAX_TAG_BYTES:
                    cause = f"a tag or comment is longer than {MAX_TAG_BYTES:,} bytes, which is the limit."
                    raise self.error(parser.CurrentLineNumber, cause)
                parser.Parse(content[start : start + _CHUNK], False)
                done = max(done, parser.CurrentByteIndex)
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise self.error(
                error.lineno,
                f"this is not well-formed XML ({expat.ErrorString(error.code)}, column {error.offset + 1}). Check that "
                "the file is complete, that it is in the encoding it declares, and that & and < in names are escaped.",
            ) from None
        except DefusedXmlException:
            cause = "the file declares an entity, and entities are not expanded. Write out its text and remove it."
            raise self.error(parser.CurrentLineNumber, cause) from None


def _own_encoding(content: bytearray) -> str:
    """The encoding that an XML file states, with a byte-order mark or else in its declaration."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    declared = _DECLARED_ENCODING.match(content)
    return declared[1].decode() if declared else "utf-8"
