import pickle

import jax
import numpy as np
import pytest

import tensorve as tv
from tests.compare import FLOAT32, assert_close

STAY = np.array([[0.9, 0.1], [0.2, 0.8]])
HMM = tv.chain(None, STAY, initial=[1, 0], emission=[[0.6, 0.4, 0], [0.1, 0.2, 0.7]])
CODES, SCORES = np.array([[0], [2], [-1], [1]]), np.zeros((3, 4, 2))


@pytest.fixture(scope="module")
def query():
    return tv.compile(HMM, "Z", "X")


def test_labels_go_in_and_come_out(query):
    query = pickle.loads(pickle.dumps(query))
    codes = query.encode([{"X": 0}, {"X": 2}, {}, {"X": 1}])
    expected = tv.marginals(HMM.unroll(4), evidence={"X[0]": 0, "X[1]": 2, "X[3]": 1})
    assert_close(query(codes).to_dict()["Z"]["1"], expected.stack(tv.copies(HMM.unroll(4), "Z"))[:, 1], FLOAT32)
    assert query.decode(query.mpe(codes, lengths=2).codes).tolist() == [["0", "0"], ["1", "2"], *[[None] * 2] * 2]
    assert query.plan.order == ["X", "Z[t-1]"] or query.plan.order == ["Z[t-1]", "X"]


def test_prediction_goes_on_from_a_state_also_within_a_scan(query):
    now = query.filter(CODES)
    assert_close(query.predict(3, now.state)["Z"][2], now["Z"][-1] @ np.linalg.matrix_power(STAY, 3), FLOAT32)

    def step(state, code):
        own = query.filter(code[None], state=state)
        return own.state, (own["Z"][0], own.log_evidence)

    _, (online, evidence) = jax.lax.scan(step, query.filter(CODES[:1]).state, CODES[1:])
    assert_close(online, now["Z"][1:], FLOAT32)
    assert_close(evidence[-1], now.log_evidence, FLOAT32)


def test_an_impossible_row_stays_so_and_leaves_gradients_finite(query):
    codes = np.stack([CODES, CODES[[1, 0, 2, 3]]])
    assert query.filter(CODES, state=query.filter(codes).state).possible.tolist() == [True, False]

    def loss(scores):
        out = query(codes, {"Z": scores})
        return (out.log_evidence + out["Z"][:, 1, 0] + query.entropy(codes, {"Z": scores})).sum()

    value, gradient = jax.jit(jax.value_and_grad(loss))(SCORES[:2])
    assert np.isnan(value) and np.isfinite(gradient).all() and gradient[0].any() and not gradient[1].any()


def test_a_traced_length_or_code_out_of_range_gives_a_row_of_nan(query):
    codes = np.stack([CODES] * 5)
    codes[3:, 2] = 9

    def answers(codes, lengths):
        return query(codes, lengths=lengths), query.log_probability(codes, lengths=lengths)

    out, log_probability = jax.jit(answers)(codes, np.array([4, 0, 5, 3, 2]))
    assert out.possible.tolist() == [True, False, False, False, True]
    assert np.isnan(out["Z"][1:4]).all() and np.isnan(out.log_evidence[1:4]).all()
    assert np.isnan(log_probability).tolist() == [False, True, True, True, False]


def test_vmap_and_an_empty_batch(query):
    tables, lengths = np.random.default_rng(0).normal(size=(2, 2, 2)), np.array([4, 2])

    def log_evidence(table, length):
        return query(CODES, None, {"transition": table}, lengths=length).log_evidence.sum()

    each = jax.vmap(jax.grad(log_evidence))(tables, lengths)
    assert_close(each, jax.grad(log_evidence)(tables, lengths), FLOAT32)
    assert query(None, {"Z": SCORES[:0]})["Z"].shape == (0, 4, 2)
    assert query.top_k(2, None, {"Z": SCORES[:0]}).codes.shape == (0, 2, 4, 2)


@pytest.mark.slow
def test_export_with_any_rows_and_steps():
    query = tv.compile(HMM, [], "X", backend="xla")
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, steps, 1", constraints=["steps >= 2"]), np.int32)
    exported = jax.export.export(jax.jit(lambda codes: query(codes).log_evidence))(shape)
    for codes in CODES[None, :2], np.stack([CODES] * 3):
        expected = tv.compile(HMM, [], "X", backend="numpy")(codes).log_evidence
        assert_close(exported.call(codes.astype(np.int32)), expected, FLOAT32)


def test_noisy_factors_stay_decomposed_in_a_slice():
    states = {name: ["off", "on"] for name in "AB"}
    first = tv.BayesianNetwork(states, [tv.Factor(name, [0.5, 0.5]) for name in "AB"])
    model = tv.DynamicNetwork(first, [tv.noisy_or(["A[t-1]", "B", "A"], [0.7, 0.3], leak=0.1)])
    query, scores = tv.compile(model, backend="numpy"), np.random.default_rng(0).normal(size=(3, 2))
    names, unrolled = tv.copies(model.unroll(3), "A"), tv.compile(model.unroll(3), backend="numpy")
    given = {"A[t].leak": np.log([0.5, 0.5])}
    assert_close(query(None, {"A": scores}, given)["A"], unrolled(None, tv.Stacked(names, scores), given).stack(names))
    assert_close(query.entropy(None, {"A": scores}), unrolled.entropy(None, tv.Stacked(names, scores)))
    assert_close(query.mpe(lengths=3).log_probability, unrolled.mpe().log_probability)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Nothing says how many steps"),
        ({"codes": [0]}, r"expected \(..., steps, 1\)"),
        ({"codes": CODES + 1}, "code 3 in row 1"),
        ({"codes": CODES, "lengths": [2, 5]}, "length 5; expected 1 to 4"),
        ({"codes": CODES, "lengths": 0}, "length 0"),
        ({"codes": CODES, "lengths": 2.0}, "must be integers"),
        ({"codes": CODES[:0]}, "has 0 steps"),
        ({"log_likelihoods": {"Z": SCORES}, "lengths": [1, 2]}, "do not broadcast"),
        ({"log_likelihoods": {"Z": np.zeros(2)}}, "no axis of steps"),
        ({"log_likelihoods": {"Z": SCORES + np.nan}, "lengths": 2}, "is nan"),
        ({"log_likelihoods": {"Z[1]": SCORES}}, "not a variable"),
        ({"codes": CODES[:3], "log_likelihoods": {"Z": SCORES}}, "3 in the codes; 4 in log_likelihoods"),
        ({"codes": CODES, "log_tables": {"transition": tv.PerStep(np.zeros((4, 2, 2)))}}, "different numbers"),
        ({"codes": CODES, "log_tables": {"transition": np.zeros((3, 2, 2))}}, "steps or rows"),
        ({"codes": CODES, "log_tables": {"transition": np.zeros((4, 2, 2))}}, "PerStep, with 3 entries"),
        ({"codes": CODES, "log_tables": {"transition": np.ones((4, 2, 2)), "emission": np.ones((4, 2, 3))}}, "or rows"),
        ({"log_likelihoods": {"Z": SCORES}, "log_tables": {"transition": np.zeros((3, 3, 2, 2))}}, "steps or rows"),
        ({"log_likelihoods": {"Z": SCORES}, "lengths": [[4], [2], [1]]}, r"pass lengths\[..., 0\]"),
        ({"log_likelihoods": {"Z[t]": SCORES}}, "Did you mean 'Z'"),
        ({"codes": np.zeros((3, 4), int)}, r"tags\[..., None\]"),
        ({"codes": CODES, "log_tables": {"initial": tv.PerStep(np.zeros((4, 2)))}}, "step after step"),
    ],
)
def test_bad_arguments(query, arguments, message):
    with pytest.raises(tv.Error, match=message):
        query(**arguments)


def test_a_table_for_each_of_as_many_rows_as_there_are_transitions_is_by_row(query):
    tables = np.random.default_rng(0).normal(size=(3, 2, 2))
    found = query(CODES, {"Z": SCORES}, {"transition": tables}).log_evidence
    assert_close(found, [query(CODES, None, {"transition": table}).log_evidence for table in tables], FLOAT32)


def test_a_table_by_step_that_the_question_does_not_need_still_gives_the_steps():
    query, tables = tv.compile(HMM, "Z", "X", backend="numpy"), {"emission": tv.PerStep(np.zeros((4, 2, 3)))}
    prior, now = query(lengths=4)["Z"], query.filter(None, None, tables)
    assert_close(query(None, None, tables)["Z"], prior)
    assert_close(now["Z"], prior)
    assert_close(query.predict(4, now.state, tables)["Z"], query(lengths=8)["Z"][4:])
    assert_close(query.log_probability(CODES, None, tables), 3 * np.log(1 / 3))


def test_a_list_of_tracers_keeps_its_gradient(query):
    def log_evidence(scores):
        return query(CODES, {"Z": list(scores)}).log_evidence

    assert_close(jax.grad(log_evidence)(SCORES[0]), query(CODES)["Z"], FLOAT32)


def test_sequences_of_different_lengths_are_to_be_padded(query):
    with pytest.raises(tv.EvidenceError, match="Pad the shorter sequences"):
        query.encode([[{"X": 0}], [{"X": 0}, {}]])


def test_what_needs_the_other_kind_of_model(query):
    with pytest.raises(tv.ModelError, match="unroll"):
        query.marginal_map(CODES)
    with pytest.raises(tv.EvidenceError, match="earlier result"):
        query.filter(CODES, state=np.zeros(2))
    with pytest.raises(tv.ModelError, match="DynamicNetwork"):
        tv.compile(HMM.unroll(2))(lengths=1)
