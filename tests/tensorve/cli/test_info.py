import itertools
import json

import tensorve as tv


def test_size_width_and_cost(cli):
    plan = tv.plan(tv.example("asia"))
    facts = json.loads(cli("info", "asia", "--json").out)
    assert [facts[key] for key in ("variables", "arcs", "entries", "zeros", "joint_states")] == [8, 8, 36, 4, 256]
    assert [facts[key] for key in ("width", "operations", "solvable")] == [2, plan.operations, True]
    assert "Width          2\n" in cli("info", "asia").out


def test_evidence_lowers_the_cost(cli):
    facts = json.loads(cli("info", "asia", "-e", "either=no", "--json", "--optimize", "min-fill").out)
    assert facts["observed"] == 1 and facts["operations"] < tv.plan(tv.example("asia")).operations


def test_a_model_that_is_too_wide_is_still_described(cli, tmp_path):
    pairs = list(itertools.combinations(range(44), 2))
    lines = [
        "MARKOV",
        44,
        "9 " * 44,
        len(pairs),
        *(f"2 {a} {b}" for a, b in pairs),
        *["81 2 " + "1 " * 80] * len(pairs),
    ]
    (tmp_path / "wide.uai").write_text("\n".join(map(str, lines)))
    outcome = cli("info", tmp_path / "wide.uai")
    assert outcome.code == 0 and "43 or less" in outcome.out and "Too large to solve" in outcome.out
    facts = json.loads(cli("info", "grid", "--json", "--max-operations", 10).out)
    assert not facts["solvable"] and facts["peak_memory"] is None and "max_operations" in facts["refusal"]


def test_counts_beyond_a_float_are_text_in_json(cli, tmp_path):
    (tmp_path / "free.uai").write_text("MARKOV 400 " + "10 " * 400 + "0")
    assert json.loads(cli("info", tmp_path / "free.uai", "--json").out)["joint_states"] == "1.00e400"
