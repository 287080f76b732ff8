import numpy as np
import pytest

import tensorve as tv
from contract import TooLargeError
from tensorve import thresholds
from tensorve.inference.questions import effects
from tests import oracle
from tests.compare import assert_close


def too_large(*_):
    raise TooLargeError


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_against_enumeration(kind, is_wide, monkeypatch):
    monkeypatch.setattr(thresholds, "PRODUCT_CELLS", 20)
    if is_wide:
        monkeypatch.setattr(effects, "Lowering", too_large)
    for seed in range(25):
        model = oracle.random_model(seed, kind)
        given, target = oracle.random_evidence(model, seed), model.variables[0]
        names = {*given[0], *given[1]}

        def ask(kept, model=model, given=given, target=target):
            joint = oracle.joint(model, *({k: v for k, v in own.items() if k in kept} for own in given))
            return oracle.marginal(joint, model, target)[0], joint.sum() / oracle.joint(model).sum()

        (posterior, together), prior = ask(names), ask(())[0]
        if not together:
            with pytest.raises(tv.ImpossibleEvidenceError):
                tv.explain(model, target, *given)
            continue
        found = tv.explain(model, target, *given, state="a")
        conflict = np.log(np.prod([ask({name})[1] for name in names]) / together)
        assert_close([found.prior, found.posterior, found.conflict], [prior, posterior, conflict])
        assert found.effects.keys() == names
        for name, effect in found.effects.items():
            (without, others), (alone, own) = ask(names - {name}), ask({name})
            assert_close(effect[2:], [posterior - without, without, alone, np.log(own * others / together)])


def test_it_reads_as_a_table():
    found = tv.explain(tv.example("asia"), "lung", {"dysp": "no", "smoke": "yes", "xray": "yes"})
    assert found.state == "yes" and found.to_frame()["variable"].tolist() == ["xray", "dysp", "smoke"]
    assert "P(lung=yes) goes from 0.055 to" in repr(found) and "rarer together" in repr(found)
