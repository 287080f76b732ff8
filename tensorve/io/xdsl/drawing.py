"""GeNIe's drawing of a model: the one that its file had, with any new nodes below it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml.ElementTree import fromstring

from tensorve.text import plain

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 120, 40, 150, 80
_PLATE_LEFT = 400


def drawing(
    earlier: str | None, parents: Mapping[str, Sequence[str]], captions: Mapping[str, str], plate: set[str]
) -> str:
    """`parents` has every node, after its parents. Those in `plate` are drawn inside one."""
    root = Element("genie", version="1.0", name="Network")
    with suppress(ParseError):
        root = fromstring(earlier) if earlier else root
    # A reader takes the order of a table's parents from the name of the program.
    root.set("app", "tensorve")
    for holder in list(root.iter()):
        holder[:] = [part for part in holder if not _is_stale(part, parents)]
    drawn, bottoms = {node.get("id") for node in root.iter("node")}, [0]
    for position in root.iter("position"):
        with suppress(ValueError, IndexError):
            bottoms.append(int((position.text or "").split()[3]))
    depths, filled, top = dict[str, int](), Counter[tuple[int, bool]](), max(bottoms) + _DOWN
    outside = _PLATE_LEFT + _ACROSS * len(plate) if plate else 0
    for name in (name for name in parents if name not in drawn):
        depths[name] = 1 + max((depths.get(parent, -1) for parent in parents[name]), default=-1)
        filled[row := (depths[name], name in plate)] += 1
        x, y = 40 + _ACROSS * (filled[row] - 1) + (_ACROSS if name in plate else outside), top + _DOWN * depths[name]
        node = SubElement(root, "node", id=name)
        SubElement(node, "name").text = plain(captions.get(name, name))
        SubElement(node, "interior", color="e5f6f7")
        SubElement(node, "outline", color="000080")
        SubElement(node, "font", color="000000", name="Arial", size="8")
        SubElement(node, "position").text = f"{x} {y} {x + _WIDTH} {y + _HEIGHT}"
    if plate and root.find("plate") is None:
        root.insert(0, frame := Element("plate", leftwidth="120", rightwidth="120"))
        frame.text = f"20 20 {outside} {top + _DOWN * (max(depths.values(), default=0) + 1)}"
    indent(root, "\t", 2)
    return tostring(root, encoding="unicode")


def _is_stale(part: Element, parents: Mapping[str, Sequence[str]]) -> bool:
    if part.tag == "arccomment":
        return part.get("parent") not in parents.get(part.get("child", ""), ())
    return part.tag == "node" and part.get("id") not in parents
