from math import prod
from typing import Any

import click
import numpy as np

from contract import TooLargeError, readable_bytes, readable_count
from contract.planning import find_tree
from tensorve.cases.evidence import evidence_weights
from tensorve.cli import options
from tensorve.cli.display import print_json, printable
from tensorve.inference import plan
from tensorve.inference.restriction import sizes_given
from tensorve.model import BayesianNetwork, Model

# JSON readers take numbers for floats, and Python refuses to print an integer of thousands of digits.
_LARGEST_JSON_NUMBER = 10**300


@click.command()
@options.question
@options.as_json
def command(model: Any, findings: dict[str, Any], limits: dict[str, Any], as_json: bool) -> None:
    """Print a model's size, width and cost."""
    diagram, model, evidence = model, getattr(model, "network", model), findings["evidence"]
    facts = _size(model) | _cost(model, findings, limits)
    if diagram is not model:
        facts |= {"kind": "Influence diagram", "decisions": len(diagram.decisions), "utilities": len(diagram.utilities)}
    if as_json:
        huge = {key: readable_count(x) for key, x in facts.items() if isinstance(x, int) and x > _LARGEST_JSON_NUMBER}
        print_json(facts | huge)
        return
    low, high = facts["fewest_states"], facts["most_states"]
    rows = {
        "Kind": facts["kind"],
        "Variables": f"{facts['variables']:,}" + f", {len(evidence):,} observed" * bool(evidence),
        "Decisions": facts.get("decisions"),
        "Utilities": facts.get("utilities"),
        "States": f"{low:,} each" if low == high else f"{low:,} to {high:,}",
        "Arcs": None if facts["arcs"] is None else f"{facts['arcs']:,}",
        "Factors": f"{facts['factors']:,}, the widest over {facts['widest_scope']}",
        "Table entries": f"{facts['entries']:,}, of which {facts['zeros']:,} are zero",
        "Joint states": readable_count(facts["joint_states"]),
        "Width": f"{facts['width']:,}" + ("" if facts["solvable"] else " or less"),
        "Operations": readable_count(facts["operations"]),
        "Largest table": f"{readable_count(facts['largest_table'])} cells",
        "Peak memory": readable_bytes(facts["peak_memory"]) if facts["solvable"] else None,
        "Slices": readable_count(facts["slices"]) if facts["slices"] > 1 else None,
    }
    print(*(f"{name:<15}{value}" for name, value in rows.items() if value is not None), sep="\n")
    if not facts["solvable"]:
        print(f"\nToo large to solve within the limits; the figures are for min-fill. {printable(facts['refusal'])}")


def _size(model: Model) -> dict[str, Any]:
    directed = isinstance(model, BayesianNetwork)
    entries = sum(table.size for table in model.tables.values())
    return {
        "kind": "Bayesian network" if directed else "Markov network",
        "variables": len(model.variables),
        "fewest_states": min(model.sizes, default=0),
        "most_states": max(model.sizes, default=0),
        "arcs": sum(len(scope) - 1 for scope in model.scopes) if directed else None,
        "factors": len(model.factors),
        "widest_scope": max(map(len, model.scopes), default=0),
        "entries": entries,
        "zeros": entries - sum(int(np.count_nonzero(table)) for table in model.tables.values()),
        "joint_states": prod(model.sizes),
    }


def _cost(model: Model, findings: dict[str, Any], limits: dict[str, Any]) -> dict[str, Any]:
    try:
        found = plan(model, None, **findings, **limits)
        tree, peak_memory, refusal = found.tree, found.peak_memory, None
    except TooLargeError as error:
        model = model.decomposed
        sizes = sizes_given(model.sizes, evidence_weights(model, **findings))
        tree, peak_memory, refusal = find_tree(model.scopes, (), sizes, "min-fill"), None, str(error)
    return {
        "observed": len(findings["evidence"]),
        "width": tree.width,
        "operations": tree.operations,
        "largest_table": tree.largest,
        "peak_memory": peak_memory,
        "slices": tree.slices,
        "solvable": refusal is None,
        "refusal": refusal,
    }
