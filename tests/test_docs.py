"""Every example runs, and so does every block of code and every `tensorve` command in the README and the docs."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import contract
import tensorve as tv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_code_of_a_page(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            if "import torch" in code:
                pytest.importorskip("torch")
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("tensorve "):
                outcome = cli(*shlex.split(line, comments=True)[1:])
                assert outcome.code == 0, f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_reference_names_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [*(f"tv.{name}" for name in tv.__all__), *(f"contract.{name}" for name in contract.__all__)]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def example(script):
    is_slow = any(word in script.name for word in ("nuts", "dask", "wide"))
    return pytest.param(script, id=script.name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("script", list(map(example, sorted((ROOT / "examples").glob("*.py")))))
def test_an_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if "dask" in script.name:
        # Its workers import the script again, so it needs a process of its own.
        printed = subprocess.check_output([sys.executable, script], text=True)
    else:
        if "torch" in script.name:
            pytest.importorskip("torch")
        monkeypatch.syspath_prepend(script.parent)
        monkeypatch.setattr(sys, "argv", [str(script)])
        runpy.run_path(str(script), run_name="__main__")
        printed = capsys.readouterr().out
    assert printed.strip() and not re.search(r"\bnan\b", printed)
