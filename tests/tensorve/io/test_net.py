import re

import pytest

import tensorve as tv

GARDEN = """net {
  name = "garden";
}
node sun {
  states = ("dim" "bright");
}
node soil {
  states = ("dry" "damp" "wet");
}
node crop {
  states = ("poor" "good");
}
potential (sun) {
  data = (0.25 0.75);
}
potential (soil | sun) {
  data = ((0.1 0.3 0.6) (0.5 0.25 0.25));
}
potential (crop | sun soil) {
  data = (((0.9 0.1) (0.5 0.5) (0.5 0.5))
          ((0.8 0.2) (0.3 0.7) (0.4 0.6)));
}
"""
EXTRAS = r"""{ label = "100% \"a\"; } = \\"; position = (1 -2); experience = ((3) (4)); model_nodes = ();"""
DIALECTS = {
    "plain": GARDEN,
    "comments": '% 5" {\n' + GARDEN.replace("\n", ' % "; }\n'),
    "attributes": GARDEN.replace("{", EXTRAS),
    "bare labels": GARDEN.replace('"', ""),
    "commas": re.sub(r'(?<=[\d"]) (?=[\d"])', ", ", GARDEN).replace("sun soil", "sun, soil"),
    "flat": GARDEN.replace(") (", " "),
    "deep brackets": GARDEN.replace("(0.25 0.75)", "(" * 5000 + "0.25 0.75" + ")" * 5000),
    "discrete node": GARDEN.replace("node", "discrete node"),
    "empty bar": GARDEN.replace("(sun)", "( sun | )"),
    "class": GARDEN.replace("net {", "class garden { inputs = ();").replace("}\n", "", 1) + "} % garden",
    "table beside its expression": GARDEN.replace("data", "model_data = (if (a == 1, 2, 3)); data"),
    "capitals": re.sub("net|node|states|potential|data", lambda match: match[0].upper(), GARDEN),
    "windows": "\ufeff\r\n" + GARDEN.replace("\n", " \t\r\n\r\n"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_network(save, assert_garden, dialect):
    assert_garden(tv.read(save("garden.net", DIALECTS[dialect])))


@pytest.mark.parametrize(
    ("attributes", "labels"),
    [
        ('states = ("" ""); subtype = number; state_values = (0 2.5);', ("0", "2.5")),
        ('states = ("" ""); subtype = interval; state_values = (0 5 infinity);', ("0 - 5", "5 - infinity")),
        ('states = ("" ""); subtype = boolean;', ("false", "true")),
        ('states = ("" "");', ("0", "1")),
        ('states = ("lo" "hi"); subtype = number; state_values = (0 1);', ("lo", "hi")),
        ("states = ([1;2.5[ [2.5;4] );", ("[1;2.5[", "[2.5;4]")),
        (r'states = ("5\" % a" "(b; c)");', ('5" % a', "(b; c)")),
    ],
)
def test_labels(save, attributes, labels):
    model = tv.read(save("garden.net", GARDEN.replace('states = ("dim" "bright");', attributes)))
    assert model.states["sun"] == labels


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("node soil", "continuous node soil", 7, "'soil' is a continuous node"),
        ("node soil", "discrete function soil", 7, "'soil' is a function node"),
        ("node soil", "instance bed : Bed (); node soil", 7, "'bed' is an instance"),
        ("node soil", "nod soil", 7, "found 'nod soil {'"),
        ("node soil", "node sun", 7, "'sun' is declared twice"),
        ('states = ("dim" "bright");', "", 4, "'sun' has no states"),
        ('states = ("dim"', 'label = "a"\n states = ("dim"', 5, "expected ';' after the value of 'label'"),
        ('"damp"', '"dry"', 7, "'dry' more than once"),
        ("(soil | sun)", "(soil | Sun)", 16, "Did you mean 'sun'"),
        ("(soil | sun)", "(soil crop | sun)", 16, "one child"),
        ("(soil | sun)", "(sun | soil)", 16, "second probability block"),
        ("data = (0.25 0.75);", "", 13, "'sun' has no probabilities"),
        ("data = (0.25 0.75);", "model_data = (Distribution (1, 3));", 13, "only by expressions"),
        ("(0.25 0.75);", "(0.25 0.75); data = (1 0);", 14, "given twice"),
        ("potential (sun) {\n  data = (0.25 0.75);\n}", "", 4, "'sun' has no probabilities"),
        ("(0.25 0.75)", "(0.25)", 14, "too short: expected 2 numbers, found 1"),
        ("(0.25 0.75)", "(0,25 0,75)", 14, "too long.*with a point"),
        ("(0.25 0.75)", "(0.25 0.75", 14, "do not pair up"),
        ("(0.25 0.75)", "(-1 -3)", 14, "negative value -1"),
        ("(0.25 0.75)", "(1 1e999)", 13, "finite"),
        ("data = (0.25 0.75);", "model_data = (Distribution (1, 3)); data = (1 1);", 13, "only by expressions"),
        ("(0.1 0.3 0.6) (0.5 0.25 0.25)", "(0.1 0.5) (0.3 0.25) (0.6 0.25)", 17, "3 states, but .* holds 2 numbers"),
        ("0.8 0.2", "0.8 nan", 21, "found 'nan'"),
        ("0.8 0.2", "0.8 0.2_0", 21, "found '0.2_0'"),
        ("0.8 0.2", "0 0", 21, "'crop' given sun=bright, soil=dry sum to 0;"),
        ("0.6)));\n}", "0.6)));", 21, "the end of the file"),
        (GARDEN, "net { }", 1, "at least one"),
    ],
)
def test_errors_give_the_line_and_the_cause(save, old, new, line, message):
    with pytest.raises(tv.FormatError, match=rf"garden.net, line {line}: .*{message}"):
        tv.read(save("garden.net", GARDEN.replace(old, new)))


def test_one_class_is_read_as_oobn(save, assert_garden):
    assert_garden(tv.read(save("garden.oobn", DIALECTS["class"])))
    with pytest.raises(tv.FormatError, match="its one class"):
        tv.read(save("garden.oobn", DIALECTS["class"] + "\nclass other { }"))


@pytest.mark.parametrize("name", ["top soil", "sun lit soil", "soil (top)", "soil, top"])
def test_names_that_are_no_identifiers(save, name):
    assert tv.read(save("garden.net", GARDEN.replace("soil", name))).parents["crop"] == ("sun", name)


def test_a_list_of_names_with_two_readings_is_refused(save):
    with pytest.raises(tv.FormatError, match="line 19: 'sun soil' can be cut into names in more than one way"):
        tv.read(save("garden.net", GARDEN + 'node sun soil { states = ("a"); }'))


def pair(first, second):
    nodes = "".join(f'node {name} {{ states = ("x" "y"); }}' for name in "AB")
    return f"{nodes} potential (A) {{ data = {first}; }} potential (B | A) {{ model_data = (); data = {second}; }}"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("(1 3)", "((1 1) (9 1))"),
        ("(0.25 0.75)", "((1 1) (0.9 0.1))"),
        ("(25 75)", "(0.01 0.01 0.45 0.05)"),
        ("(0.5e308 1.5e308)", "((5e-324 5e-324) (1.71e308 1.9e307))"),
    ],
)
def test_rows_are_weights(save, first, second):
    model = tv.read(save("weights.net", pair(first, second)))
    assert isinstance(model, tv.BayesianNetwork)
    assert tv.marginals(model)["B"] == pytest.approx([0.8, 0.2], rel=1e-14)


def test_a_table_of_ones_is_uniform(save):
    assert tv.read(save("ones.net", pair("(0 2)", "((1 1) (1 1))"))).tables["B"].tolist() == [[0.5, 0.5]] * 2


@pytest.mark.parametrize(
    ("file", "name", "first"), [("agrum_test1.net", "C2", 0.65824675), ("hugin_weeduk.net.gz", "udbr", 0.15747275)]
)
def test_weights_that_hugin_saved(data, file, name, first):
    assert tv.marginals(tv.read(data / "formats" / "net" / file))[name][0] == pytest.approx(first, abs=1e-8)


def test_a_huge_declared_table_is_refused(save):
    names = [f"v{i}" for i in range(40)]
    nodes = "".join(f'node {name} {{ states = ("a" "b"); }}' for name in names)
    with pytest.raises(tv.FormatError, match=r"'v0'.*table entries"):
        tv.read(save("wide.net", f"{nodes} potential (v0 | {' '.join(names[1:])}) {{ data = (1); }}"))


@pytest.mark.parametrize("dialect", ["attributes", "class"])
def test_mutations_are_read_or_refused(fuzz, dialect):
    assert min(fuzz("garden.net", DIALECTS[dialect])) > 5


def test_captions_are_written_again(data, tmp_path):
    tv.write(tv.read(data / "decisions" / "oilwildcatter.net"), tmp_path / "m.net")
    assert 'label = "Oil contents";\n  position = (70 240);' in (tmp_path / "m.net").read_text()
