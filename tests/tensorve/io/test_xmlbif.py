import re

import pytest

import tensorve as tv

GARDEN = """<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME>sun</NAME><OUTCOME>dim</OUTCOME><OUTCOME>bright</OUTCOME></VARIABLE>
<VARIABLE><NAME>soil</NAME><OUTCOME>dry</OUTCOME><OUTCOME>damp</OUTCOME><OUTCOME>wet</OUTCOME></VARIABLE>
<VARIABLE><NAME>crop</NAME><OUTCOME>poor</OUTCOME><OUTCOME>good</OUTCOME><PROPERTY>at = 1</PROPERTY></VARIABLE>
<DEFINITION><FOR>sun</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>soil</FOR><GIVEN>sun</GIVEN><TABLE>0.1 0.3 0.6 0.5 0.25 0.25</TABLE></DEFINITION>
<DEFINITION><FOR>crop</FOR><GIVEN>sun</GIVEN><GIVEN>soil</GIVEN><TABLE>
0.9 0.1 0.5 0.5 0.5 0.5
0.8 0.2 0.3 0.7 0.4 0.6
</TABLE></DEFINITION>
</NETWORK></BIF>
"""
DTD = '<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*> <!ATTLIST VARIABLE TYPE (nature|decision) "nature">]>'
OLD = (
    GARDEN.replace("xml version", "XML VERSION")
    .replace("OUTCOME", "VALUE")
    .replace("DEFINITION", "PROBABILITY")
    .replace("<NAME>soil</NAME>", "<NAME>soil</NAME><TYPE>discrete</TYPE>")
    .replace("0.1 0.3 0.6 0.5 0.25 0.25", "0.1 0.5 0.3 0.25 0.6 0.25")
    .replace("0.9 0.1 0.5 0.5 0.5 0.5\n0.8 0.2 0.3 0.7 0.4 0.6", ".9 .5 .5 .8 .3 .4 .1 .5 .5 .2 .7 .6")
)
DIALECTS = {
    "plain": GARDEN,
    "version 0.2": OLD,
    "inline DTD": GARDEN.replace("<BIF", DTD + "<BIF"),
    "default namespace": GARDEN.replace("<BIF", '<BIF xmlns="urn:bif"'),
    "prefixes": re.sub("<(/?)(?=[A-Z])", r"<\1b:", GARDEN).replace("<b:BIF", '<b:BIF xmlns:b="urn:bif"'),
    "lower case": GARDEN.lower(),
    "padded": GARDEN.replace("</", "\n </").replace("<NAME>", "<NAME> "),
    "escapes": GARDEN.replace("dry", "&#100;r<!-- a -->y").replace("wet", "<![CDATA[wet]]>"),
    "commas": GARDEN.replace(" 0.", ", 0."),
    "windows": "\ufeff\r\n" + GARDEN.replace("\n", " \r\n\r\n"),
    "utf-16": GARDEN.encode("utf-16"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_network(save, assert_garden, dialect):
    assert_garden(tv.read(save("garden.xml", DIALECTS[dialect])))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ('"nature"', '"decision"', 3, "'sun' is a node of type 'decision'"),
        ("<NAME>soil</NAME>", "<NAME>soil</NAME><TYPE>continuous</TYPE>", 4, "'soil' is a node of type 'continuous'"),
        ("<NAME>soil</NAME>", "", 4, "has no <name>"),
        ("<NAME>soil", "<NAME>sun", 4, "declared twice"),
        ("damp", "da<b/>mp", 4, "plain text"),
        ("damp", "", 4, "plain text"),
        ("damp", "<5", 4, "not well-formed"),
        ("<GIVEN>soil", "<GIVEN>soils", 8, "Did you mean 'soil'"),
        ("<GIVEN>soil</GIVEN>", "", 8, "too long: expected 4 numbers, found 12"),
        ("<TABLE>0.25 0.75</TABLE>", "", 6, "'sun' has no <table>"),
        ("<TABLE>0.25 0.75</TABLE>", "<TABLE>1 0</TABLE><TABLE>0 1</TABLE>", 6, "second <table>"),
        ("<TABLE>0.25 0.75</TABLE>", "<DEFAULT/>", 6, "XMLBIF 0.2"),
        ("<DEFINITION><FOR>sun</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>", "", 3, "'sun' has no probabilities"),
        ("0.8 0.2", "0.8 x", 10, "found 'x'"),
        ("0.8 0.2", "0.8 0.1", 10, "given sun=bright, soil=dry sum to 0.9"),
        ("</BIF>", "<NETWORK/></BIF>", 12, "second <network>"),
        ("</NETWORK>", "<VARIABLES/></NETWORK>", 2, "UnBBayes"),
        (GARDEN, "<smile/>", 1, "name the file .xdsl"),
        (GARDEN, "<BIF><NETWORK/></BIF>", 1, "at least one"),
    ],
)
def test_errors_give_the_line_and_the_cause(save, old, new, line, message):
    with pytest.raises(tv.FormatError, match=rf"garden.xml, line {line}: .*{message}"):
        tv.read(save("garden.xml", GARDEN.replace(old, new)))


@pytest.mark.parametrize("dialect", ["inline DTD", "version 0.2"])
def test_mutations_are_read_or_refused(fuzz, dialect):
    assert min(fuzz("garden.xml", DIALECTS[dialect])) > 3
