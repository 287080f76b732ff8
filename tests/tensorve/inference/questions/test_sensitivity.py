import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.compare import assert_close
from tests.oracle import joint, random_evidence, random_model


def moved(model, name, index):
    """The model's joint is linear in each table, so its derivative is the joint with that table's tangent."""
    table = model.tables[name]
    tangent = np.zeros(table.shape)
    if isinstance(model, tv.BayesianNetwork):
        rest = np.where(np.arange(table.shape[-1]) == index[-1], 0, table[index[:-1]])
        rest = rest if rest.any() else np.ones(len(rest)) - (np.arange(len(rest)) == index[-1])
        tangent[index[:-1]] = -rest / (rest.sum() or 1)
    tangent[index] = table.shape[-1:] != (1,) or not isinstance(model, tv.BayesianNetwork)
    return tangent


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_agrees_with_the_differentiated_joint(kind):
    for seed in range(40):
        model = random_model(seed, kind)
        evidence = random_evidence(model, seed)
        if not (table := joint(model, *evidence)).any():
            continue
        weights = joint(tv.MarkovNetwork(model.states, []), *evidence)
        found = tv.sensitivity(model, model.variables[0], "a", *evidence)
        assert_close(found.probability, table[0].sum() / table.sum(), 1e-12)
        for name, derivatives in found.derivatives.items():
            for index in list(np.ndindex(derivatives.shape))[:: 1 + derivatives.size // 6]:
                tables = [moved(model, name, index) if f.name == name else f.values for f in model.factors]
                operands = [x for pair in zip(tables, model.scopes, strict=True) for x in pair]
                change = np.einsum(weights, range(table.ndim), *operands, range(table.ndim))
                expected = (change[0].sum() - found.probability * change.sum()) / table.sum()
                assert_allclose(derivatives[index], expected, atol=1e-10, rtol=1e-10)


def test_a_tied_table_moves_everywhere():
    def model(p):
        return tv.chain(6, [[p, 1 - p], [0.3, 0.7]])

    high, low = (tv.marginals(model(0.8 + h), "Z[2]", {"Z[5]": 1})["Z[2]"][0] for h in (1e-6, -1e-6))
    found = tv.sensitivity(model(0.8), "Z[2]", 0, {"Z[5]": 1})
    assert_allclose(found.derivatives["transition"][0, 0], (high - low) / 2e-6, rtol=1e-6)


def test_entries_are_ranked_and_named():
    found = tv.sensitivity(tv.example("asia"), "lung", "yes", {"smoke": "yes"})
    first, second = found.ranked(2)
    assert first.table == "lung" and first.states["smoke"] == "yes"
    assert_close([first.derivative, second.derivative], [1, 0], 1e-12)
    assert len(found.ranked(None)) == 14 and "lung[smoke=yes, lung=yes] = 0.1" in repr(found)


@pytest.mark.parametrize("linked", [False, True], ids=["no arc", "an arc with no effect"])
@pytest.mark.parametrize("children", [20, 100, 2000])
def test_what_the_target_is_independent_of_has_no_derivative(children, linked):
    names = [f"X{i}" for i in range(children)]
    target = tv.Factor(("C", "T"), [[0.3, 0.7]] * 2) if linked else tv.Factor("T", [0.3, 0.7])
    signs = [tv.Factor(("C", name), [[0.5, 0.5], [0.9, 0.1]], "sign") for name in names]
    model = tv.BayesianNetwork(dict.fromkeys(["C", "T", *names], 2), [tv.Factor("C", [1, 0]), target, *signs])
    found = tv.sensitivity(model, "T", "0", dict.fromkeys(names, "0"))
    assert not found.derivatives["C"].any() and not found.derivatives["sign"].any()
    assert found.ranked(1)[0].table == "T"


def test_a_probability_near_one_keeps_its_tiny_derivative():
    every = np.zeros((2, 2, 2, 2))
    every[..., 0], every[1, 1, 1] = 1, [0, 1]
    events = [tv.Factor(name, [1 - 1e-9, 1e-9]) for name in "ABC"]
    model = tv.BayesianNetwork(dict.fromkeys("ABCT", 2), [*events, tv.Factor(tuple("ABCT"), every)])
    assert_close(tv.sensitivity(model, "T", "0").derivatives["A"] * 1e18, [1, -1])
    assert_close(tv.sensitivity(model, "T", "1").derivatives["A"] * 1e18, [-1, 1])


def test_a_rare_entry_that_the_evidence_nearly_forces():
    rare, miss = 1e-12, 1e-21
    factors = [tv.Factor("C", [1 - rare, rare]), tv.Factor(("C", "E"), [[1, miss], [0, 1]])]
    model = tv.BayesianNetwork(dict.fromkeys("CET", 2), [*factors, tv.Factor(("C", "T"), [[0.3, 0.7], [0.8, 0.2]])])
    exact = 0.5 * miss / (rare + miss * (1 - rare)) ** 2
    assert_close(tv.sensitivity(model, "T", "0", {"E": "1"}).derivatives["C"], [-exact, exact])


def test_a_joint_target_is_refused_by_name():
    with pytest.raises(tv.ModelError, match="is not a variable"):
        tv.sensitivity(tv.example("asia"), ("lung", "tub"), "yes")
