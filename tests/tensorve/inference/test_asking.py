import pytest

import tensorve as tv
from contract import Compiled
from contract.planning import drop
from tensorve import thresholds
from tests.compare import assert_marginals
from tests.oracle import joint, marginal


@pytest.fixture
def built(monkeypatch):
    """Each contraction that is compiled, and each that is run."""
    made, run = [], []
    for name, usual, seen in ("__init__", Compiled.__init__, made), ("run", Compiled.run, run):

        def watched(self, *given, usual=usual, seen=seen, **options):
            seen.append(self)
            return usual(self, *given, **options)

        monkeypatch.setattr(Compiled, name, watched)
    return made, run


@pytest.mark.parametrize("options", [{}, {"optimize": "min-fill"}, {"memory_limit": 1e9}], ids=str)
@pytest.mark.parametrize("targets", [None, "asia", [("tub", "bronc")]], ids=str)
def test_the_plan_is_the_one_that_runs_unless_an_early_call_is_cut(targets, options, built):
    model, evidence = tv.example("asia"), {"smoke": "yes"}
    plan = tv.plan(model, targets, evidence, **options)
    for _ in range(thresholds.REPEATS + 12):
        tv.marginals(model, targets, evidence, **options)
    assert tv.plan(model, targets, evidence, **options) == plan
    later = built[1][0 if options else thresholds.REPEATS :]
    for compiled in later:
        own = drop(compiled.tree, range(len(plan.tree.inputs), len(compiled.tree.inputs)))
        assert (own.inputs, own.sizes, own.operations) == (plan.tree.inputs, plan.tree.sizes, plan.operations)
    assert len(set(later)) <= 2


def test_the_questions_to_a_narrow_model_share_their_programs(built):
    model = tv.example("asia")
    for name in model.variables:
        for other in model.variables:
            evidence = {other: "no"}
            assert_marginals(tv.marginals(model, name, evidence)[name], marginal(joint(model, evidence), model, name))
    assert len(built[0]) == thresholds.REPEATS + 2
    tv.clear_cache()
    tv.marginals(model)
    assert len(built[0]) == thresholds.REPEATS + 3


@pytest.mark.parametrize(
    "call",
    [
        lambda model: tv.sample(model, 3, seed=-1),
        lambda model: tv.top_k(model, 1.5),
        lambda model: tv.compile(model, backend="gpu"),
        lambda model: tv.compile(model).sample("key"),
        lambda model: tv.fit(model, [[0] * 8], seed="a"),
    ],
)
def test_a_bad_option_is_an_error_of_its_own_kind(call):
    with pytest.raises(tv.OptionError):
        call(tv.example("asia"))
