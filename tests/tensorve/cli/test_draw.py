import pytest


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-e", "smoke=yes"], "P(evidence) = 0.5"),
        (["--no-bars"], "either"),
        (["-k", "graph", "--order", "min-fill"], "1 fill-in, width 2"),
        (["-k", "elimination", "--order", "either, tub", "--order", "asia"], "3. asia"),
        (["-k", "join-tree"], "total table size 40"),
        (["-k", "contraction", "--order", "either"], "Operations in a step"),
    ],
)
def test_each_kind(cli, tmp_path, arguments, expected):
    assert cli("draw", "asia", "-o", tmp_path / "a.svg", *arguments).code == 0
    assert expected in (tmp_path / "a.svg").read_text()


def test_png(cli, tmp_path):
    assert cli("draw", "sprinkler", "-o", tmp_path / "a.png", "--dpi", 50).out.startswith("Wrote")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "arguments", "code", "message"),
    [
        ("a.gif", [], 1, ".svg, .png or .pdf"),
        ("missing/a.svg", ["--no-bars"], 1, "Cannot write"),
        ("a.png", ["--no-bars", "--dpi", "0"], 1, "10 or more"),
        ("a.svg", ["-k", "graph", "--order", "smok"], 1, "Did you mean 'smoke'"),
        ("a.svg", ["-k", "graph", "-e", "smoke=yes"], 2, "structure"),
        ("a.svg", ["-e", "lung=yes", "-e", "either=no"], 1, "lung"),
    ],
)
def test_mistakes_leave_no_file(cli, tmp_path, name, arguments, code, message):
    outcome = cli("draw", "asia", "-o", tmp_path / name, *arguments)
    assert outcome.code == code and message in outcome.err
    assert not list(tmp_path.iterdir())
