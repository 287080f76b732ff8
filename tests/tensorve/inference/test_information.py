import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.oracle import joint, marginal, random_evidence, random_model


def entropy(table, model, names):
    p = marginal(table, model, list(dict.fromkeys(names))).ravel()
    return -(p[p > 0] * np.log(p[p > 0])).sum()


@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_agrees_with_enumeration(kind):
    for seed in range(40):
        model = random_model(seed, kind)
        evidence, names = random_evidence(model, seed), model.variables
        if not (table := joint(model, *evidence)).any():
            continue

        def shared(x, y, table=table, model=model):
            return entropy(table, model, x) + entropy(table, model, y) - entropy(table, model, (*x, *y))

        assert_allclose(tv.entropy(model, names[:2], *evidence), entropy(table, model, names[:2]), atol=1e-12)
        assert_allclose(tv.entropy(model, None, *evidence)[names[-1]], entropy(table, model, names[-1:]), atol=1e-12)
        assert_allclose(
            tv.mutual_information(model, names[:2], names[-1], *evidence), shared(names[:2], names[-1:]), atol=1e-12
        )
        target = names[: 1 + seed % 2]
        ranking = tv.rank_observations(model, target, None, *evidence)
        assert {row.variable for row in ranking} == {
            n for n in names[len(target) :] if not isinstance(evidence[0].get(n), str)
        }
        assert_allclose(
            [row.information for row in ranking], [shared(target, [row.variable]) for row in ranking], atol=1e-12
        )
        assert sorted(ranking, key=lambda row: -row.information) == ranking
