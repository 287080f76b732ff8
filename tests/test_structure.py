"""The rules of the layout that docs/architecture.md states."""

import ast
import re
import sys
from pathlib import Path

import networkx as nx
import pytest

import contract
import tensorve as tv

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("contract", "tensorve")
    for path in sorted((ROOT / package).rglob("*.py"))
}


def imports(module):
    """Each as (module, name), also those within functions."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)


IMPORTS = {module: list(imports(module)) for module in SOURCES}


def test_tensorve_imports_only_the_public_names_of_contract():
    public = {"contract": contract.__all__, "contract.planning": contract.planning.__all__}
    for module, found in IMPORTS.items():
        for source, name in found:
            if module.startswith("tensorve") and source.startswith("contract"):
                assert name in public.get(source, ()), (module, source, name)
            assert not (module.startswith("contract") and source.startswith("tensorve"))


def test_contract_knows_nothing_of_probability():
    words = re.compile("probabilit|posterior|evidence|likelihood|marginal|bayesian", re.IGNORECASE)
    assert [m for m in SOURCES if m.startswith("contract.") and words.search(SOURCES[m].read_text())] == []


def test_no_module_imports_itself_through_others():
    graph = nx.DiGraph(
        (module, f"{source}.{name}" if f"{source}.{name}" in SOURCES else source)
        for module, found in IMPORTS.items()
        for source, name in found
        if source in SOURCES
    )
    assert [cycle for cycle in nx.strongly_connected_components(graph) if len(cycle) > 1] == []


def test_the_model_layer_stands_on_numpy_alone():
    allowed = "numpy", "contract", "lazy_loader", "tensorve.model", "tensorve.errors", "tensorve.text"
    for module in filter(lambda module: module.startswith("tensorve.model"), SOURCES):
        for source, _ in IMPORTS[module]:
            assert (
                source.startswith((*allowed, "tensorve.presentation"))
                or source.split(".")[0] in sys.stdlib_module_names
            )


def test_no_module_is_named_or_imports_a_name_with_an_underscore():
    assert [module for module in SOURCES if "._" in module.removesuffix(".__main__")] == []
    assert [pair for found in IMPORTS.values() for pair in found if pair[0] in SOURCES and pair[1][0] == "_"] == []


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r"jax\.experimental|jax\._src|jax\.ffi|primitive_batchers|manual_axis_type", "contract.jax.internals"),
        (r"global_compiler_lock|CompileResult|_nrt|_compile_for_args", "contract.compiling"),
        (r"_PATH_OPTIONS", "contract.planning.optimisers"),
        (r"ssa_greedy_optimize", "contract.planning.tree"),
        (r"NoisyMax", "tensorve.model.noisy"),
    ],
)
def test_a_name_that_may_change_has_one_home(pattern, home):
    users = [module for module, path in SOURCES.items() if re.search(pattern, path.read_text())]
    assert users and all(module.startswith(home) for module in users), users


def test_the_route_of_a_question_is_short_and_in_the_manual():
    def files_entered(model):
        """Apart from the model's own methods."""
        seen = set()
        sys.setprofile(lambda frame, event, _: seen.add(frame.f_code.co_filename) if event == "call" else None)
        try:
            tv.marginals(model, ["lung"], {"smoke": "yes", "xray": "yes"})
        finally:
            sys.setprofile(None)
        return seen & {str(path) for module, path in SOURCES.items() if not module.startswith("tensorve.model")}

    tv.marginals(tv.example("asia"))
    model = tv.example("asia")
    calls = [files_entered(model) for _ in range(30)]
    assert max(map(len, calls)) <= 25
    manual = (ROOT / "docs" / "architecture.md").read_text()
    assert [file for file in set().union(*calls) if Path(file).name not in manual] == []
