"""Bounds and proofs, held to enumeration on small models that are made to count as wide."""

import itertools
import json
import pickle

import jax
import numpy as np
import pytest

import tensorve as tv
from tensorve import thresholds
from tensorve.inference.wide import proving
from tests.compare import assert_close, assert_marginals
from tests.logic import logical_model
from tests.oracle import joint, marginal, random_codes, random_evidence, random_model, row_evidence


def dense_model(seed, count=7):
    """Most pairs are linked. Entries are small whole numbers, so there are zeros and ties."""
    rng = np.random.default_rng(seed)
    sizes = {f"V{i}": int(rng.integers(2, 4)) for i in range(count)}
    scopes = [pair for pair in itertools.combinations(sizes, 2) if rng.random() < 0.8]
    chances = [0.1, 0.5, 0.2, 0.2] if seed % 2 else [0, 0.6, 0.2, 0.2]
    return tv.MarkovNetwork(sizes, [tv.Factor(s, rng.choice(4, [sizes[v] for v in s], p=chances)) for s in scopes])


def cases(count):
    for seed in range(count):
        kind = ["bayesian", "markov"][seed % 2]
        for model in dense_model(seed), random_model(seed, kind), logical_model(seed, kind)[0]:
            given = random_evidence(model, seed) if seed % 3 else ({}, {})
            yield model, given, joint(model, *given)


def test_the_bounds_hold_the_truth_and_close_on_it():
    gaps = np.zeros(3)
    for model, given, table in cases(12):
        for i, width in enumerate([0, 3, 40]):
            try:
                found = tv.bounds(model, *given, max_time=0.02, max_width=width)
            except tv.ImpossibleEvidenceError:
                assert not table.any()
                continue
            truth = np.log(table.sum()) if table.any() else -np.inf
            assert found.lower <= found.estimate <= found.upper
            assert found.lower - 1e-12 * found.exact <= truth <= found.upper + 1e-12 * found.exact
            assert_close([own.sum() for own in found.marginals.values()], 1)
            assert found.exact or width < 40
            for name in model.variables if found.exact else ():
                assert_marginals(found.marginals[name], marginal(table, model, name))
            gaps[i] += min(found.upper - found.lower, 10)
    assert gaps[0] > 2 * gaps[1] > gaps[2] == 0


@pytest.mark.parametrize(("accurate", "method"), [(0, "importance sampling"), (np.inf, "belief propagation")])
def test_the_estimates_are_near_the_truth(accurate, method, monkeypatch):
    monkeypatch.setattr(thresholds, "ACCURATE_SAMPLES", accurate)
    monkeypatch.setattr(thresholds, "FEWEST_SAMPLES", accurate)
    rng, names = np.random.default_rng(0), [f"V{i}" for i in range(12)]
    pairs = [tv.Factor(pair, rng.uniform(0.7, 1.3, (2, 2))) for pair in itertools.combinations(names, 2)]
    model = tv.MarkovNetwork(dict.fromkeys(names, 2), pairs)
    tv.bounds(model, max_time=0, max_width=4)
    exact, found = tv.marginals(model), tv.bounds(model, max_time=0.5, max_width=4)
    assert found.method == method and not found.exact and "from" in repr(found)
    assert abs(found.estimate - exact.log_evidence) < 0.02 < found.upper - exact.log_evidence
    assert max(abs(found.marginals[name] - exact[name]).max() for name in names) < 0.03


def test_an_exact_answer_that_fits_is_the_answer():
    model, evidence = tv.example("asia"), {"dysp": "yes"}
    found, exact = tv.bounds(model, evidence), tv.marginals(model, None, evidence)
    assert found.exact and found.lower == found.upper
    assert_close(found.estimate, exact.log_evidence)
    assert_marginals(found.marginals["lung"], exact["lung"])


@pytest.fixture(params=["branching", "splitting"])
def as_if_wide(request, monkeypatch):
    for name, value in ("PRUNED_CELLS", 0), ("GENERAL_OPERATIONS", -1), ("RELAXED_CELLS", 30), ("SECONDS_TO_RELAX", 0):
        monkeypatch.setattr(thresholds, name, value)
    monkeypatch.setattr(thresholds, "OPERATIONS_PER_RELAXED_CELL", 1)
    monkeypatch.setattr(proving, "_FIRST_CELLS", 20)
    monkeypatch.setattr(proving, "_LEAST_LOOKUPS", 1000 if request.param == "branching" else 0)
    monkeypatch.setattr(proving, "_LOOKUPS_PER_CELL", 0)


def test_no_proof_is_false(as_if_wide):
    for model, given, table in cases(30):
        for max_time in None, 0, 60:
            try:
                best = tv.mpe(model, *given, max_time=max_time)
            except tv.ImpossibleEvidenceError:
                assert not table.any()
                continue
            except tv.TooLargeError:
                assert max_time == 0
                continue
            codes = tuple(model.codes[name][label] for name, label in best.assignment.items())
            assert_close(best.log_probability, np.log(table[codes]))
            assert best.upper_bound >= np.log(table.max()) - 1e-10
            assert best.proved or (max_time == 0 and "proved=False" in repr(best))


def frustrated(count):
    rng, names = np.random.default_rng(0), [f"V{i}" for i in range(count)]
    spins = [tv.Factor(pair, np.exp(rng.normal() * (2 * np.eye(2) - 1))) for pair in itertools.combinations(names, 2)]
    return tv.MarkovNetwork(dict.fromkeys(names, 2), spins)


def counted(model):
    return tv.MarkovNetwork(model.states, [*model.factors, tv.count(model.variables, 2)])


@pytest.mark.slow
def test_what_cannot_be_proved_is_refused_or_comes_with_its_bound(monkeypatch):
    monkeypatch.setattr(thresholds, "PROOF_SECONDS", 0.1)
    with pytest.raises(tv.TooLargeError, match="Pass max_time"):
        tv.mpe(model := frustrated(70))
    best = tv.mpe(model, max_time=0.1)
    assert not best.proved and best.upper_bound > best.log_probability > 0
    with pytest.raises(tv.TooLargeError, match=r"tv\.bounds"):
        tv.marginals(model)


@pytest.mark.parametrize("name", ["Segmentation_11", "ImageAlignment_12", "pdb1b2v", "Promedas_36"])
def test_public_instances_are_proved(name, data):
    model, path = tv.read(data / "mpe" / f"{name}.uai.gz"), data / "mpe" / f"{name}.uai.evid"
    best = tv.mpe(model, tv.read_evidence(path, model) if path.exists() else None)
    assert_close(
        best.log_probability, json.loads((data / "mpe" / "toulbar2.json").read_text())[name]["log_probability"], 1e-8
    )


def test_a_compiled_bound_holds_the_truth_and_closes_on_it(machine):
    gaps = np.zeros(3)
    for seed, (model, _, _) in enumerate(cases(8)):
        codes = random_codes(model, model.variables, 3, seed, 0.2)
        queries = [tv.compile(model, backend="numpy", max_width=width) for width in (1, 3, 40)]
        totals = np.array([joint(model, row_evidence(queries[0], row)).sum() for row in codes])
        for i, out in enumerate(query(codes) for query in queries):
            excess = out.log_evidence[totals > 0] - np.log(totals[totals > 0])
            assert (excess > -1e-10).all() and (not out.exact or (excess < 1e-10).all())
            gaps[i] += excess.sum()
        assert out.exact
    assert gaps[0] > 2 * gaps[1] > 0.1


def test_a_bayesian_network_is_held_to_its_width_whatever_is_pruned():
    model, codes = tv.example("asia"), np.ones(8, int)
    query = tv.compile(model, ["asia"], [], "numpy", max_width=1)
    assert_close(query().log_evidence, 0)
    assert not query().exact and query(None, {"dysp": np.log([1, 0.5])}).log_evidence > np.log(0.5)
    bounded = tv.compile(model, backend="numpy", max_width=1)
    assert_close(bounded.log_probability(codes), np.log(joint(model)[tuple(codes)]))


def test_a_power_sum_is_that_of_its_definition():
    tables = np.random.default_rng(0).uniform(0.1, 2, (3, 3, 3))
    model = tv.MarkovNetwork(
        dict.fromkeys("ABC", 3), list(map(tv.Factor, [("A", "B"), ("A", "C"), ("B", "C")], tables))
    )
    out = tv.compile(model, backend="numpy", optimize=list("ABC"), max_width=1)()
    assert_close(
        out.log_evidence, np.log(np.linalg.norm(tables[0], axis=0) @ tables[2] @ np.linalg.norm(tables[1], axis=0))
    )


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 400], ids=["mild", "beyond the range"])
def test_its_marginals_are_its_gradients_on_every_machine(setting, scale):
    model = frustrated(5)
    scores = scale * np.random.default_rng(0).normal(size=(4, 5, 2)).astype(np.float32).astype(float)
    query, plain = (tv.compile(model, backend=name, max_width=1) for name in (setting.backend, "numpy"))

    def bound(scores):
        return plain(None, tv.Stacked(model.variables, scores)).log_evidence

    out, step = query(None, tv.Stacked(model.variables, scores)), 1e-4 * np.eye(10)[3].reshape(5, 2)
    assert not out.exact and "not exact" in repr(out)
    assert_close(out.log_evidence, bound(scores), setting.tolerance)
    assert_close(
        out["V1"][:, 1], (bound(scores + step) - bound(scores - step)) / 2e-4, max(1e-7, scale * setting.tolerance)
    )


def test_it_has_second_derivatives_and_trains_tables(x64):
    model = frustrated(6)
    query = pickle.loads(pickle.dumps(tv.compile(model, max_width=2)))
    tables, step = query.log_tables, 1e-5 * np.eye(2)

    def chance(table):
        return query(None, None, {**tables, "f3": table})["V2"][0]

    slope = (chance(tables["f3"] + step) - chance(tables["f3"] - step)) / 2e-5
    assert_close(np.trace(jax.grad(chance)(tables["f3"])), slope, 1e-7)
    assert not jax.jit(lambda: query())().exact
    codes = np.zeros(6, int)
    assert query.log_probability(codes) < tv.compile(model).log_probability(codes)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: tv.compile(model, max_width=1).mpe(),
        lambda model: tv.compile(model, max_width=1).sample(0),
        lambda model: tv.compile(model, max_width=1).entropy(),
        lambda model: tv.compile(model, max_width=-1),
        lambda model: tv.compile(model, [("V0", "V1", "V2")], max_width=1),
        lambda model: tv.compile(counted(frustrated(5)), max_width=2).log_probability([0] * 5),
        lambda model: tv.compile(tv.chain(None, np.eye(2)), max_width=1),
        lambda model: tv.bounds(model, max_time=None),
        lambda model: tv.bounds(model, max_time=np.inf),
        lambda model: tv.bounds(model, max_cells=0),
        lambda model: tv.mpe(model, max_time=-1),
        lambda model: tv.mpe(model, max_time=1, optimize="min-fill"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(call):
    with pytest.raises(tv.OptionError):
        call(frustrated(4))


def test_the_commands_say_how_good_their_answers_are(cli, tmp_path):
    with pytest.warns(tv.FormatWarning):
        tv.write(frustrated(70), wide := tmp_path / "wide.uai")
    assert "Not exact" in cli("query", wide, "-t", "3", "--max-time", 0).out
    assert json.loads(cli("query", "asia", "--max-time", 1, "--json").out)["exact"]
    assert not json.loads(cli("mpe", wide, "--max-time", 0, "--json").out)["explanations"][0]["proved"]
    for task, model, words in ("PR", wide, "ln Z is from"), ("MAR", "asia", "exactly"), ("MPE", "asia", "Proved best"):
        outcome = cli("solve", model, "--task", task, "--max-time", 0)
        assert outcome.out.startswith(task) and words in outcome.err
    assert cli("query", "asia", "--max-time", 1, "--optimize", "greedy").code == 2
