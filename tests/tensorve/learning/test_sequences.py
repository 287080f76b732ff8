import numpy as np
import pandas as pd
import polars as pl
import pytest

import tensorve as tv
from tests.compare import assert_close
from tests.sequences import Call, copies, log_joint, normalised, random_network

HMM = tv.chain(None, [[0.9, 0.1], [0.3, 0.7]], emission=[[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]], symbols=["a", "b", "c"])


def drawn(model, lengths, shown):
    codes = tv.compile(model, backend="numpy").sample(0, lengths=lengths)
    return np.where(np.random.default_rng(0).random(codes.shape) < shown, codes, -1)


@pytest.mark.parametrize("seed", range(6))
def test_expected_counts_are_those_of_enumeration(seed):
    model, lengths, weights = random_network(seed, "bayesian"), np.array([4, 1, 2, 3, 4]), [1, 2, 0, 0.5, 1]
    codes = drawn(model, lengths, 0.6)
    found = tv.fit(model, codes, lengths=lengths, weights=weights, max_iterations=1, keep_zeros=True)
    counts = {name: np.zeros(table.shape) for name, table in model.tables.items()}
    for row, length in enumerate(lengths):
        names, logs = log_joint(model, Call(codes, None, None, lengths), row)
        for t in range(length):
            for factor in model.slices[min(t, model.lag)].factors:
                axes = [names.index(name) for name in copies(model, factor.variables, t)]
                counts[factor.name] += weights[row] * np.einsum(normalised(logs)[0], range(len(names)), axes)
    for name, table in counts.items():
        assert_close(found.counts[name], table, note=name)
    assert_close(
        found.log_likelihoods[-1],
        tv.compile(found.model, backend="numpy")(codes, lengths=lengths).log_evidence[[0, 1, 3, 4]] @ [1, 2, 0.5, 1],
    )


def test_every_form_of_data_gives_the_same_fit():
    lengths = np.array([5, 1, 9, 3])
    codes = drawn(HMM, lengths, [0, 1])
    labels = tv.compile(HMM, backend="numpy").decode(codes)[..., 1]
    rows = [{"X": labels[row, t], "id": f"s{row}"} for t in range(9) for row in range(4) if t < lengths[row]]
    forms = [
        ([own[:length] for own, length in zip(codes, lengths, strict=True)], {}),
        ([[{"X": label} for label in own[:length]] for own, length in zip(labels, lengths, strict=True)], {}),
        ([pd.DataFrame({"X": own[:length]}) for own, length in zip(labels, lengths, strict=True)], {}),
        (codes[codes[..., 1] >= 0], {"lengths": lengths}),
        (pd.DataFrame(rows), {"by": "id"}),
        (pl.DataFrame(rows), {"by": "id"}),
    ]
    options = {"max_iterations": 2, "weights": [1, 2, 3, 4]}
    expected = tv.fit(HMM, codes, lengths=lengths, **options).log_likelihoods
    for data, more in forms:
        assert_close(tv.fit(HMM, data, **more, **options).log_likelihoods, expected)


def test_a_hidden_chain_is_learned_from_a_flat_start():
    lengths = np.random.default_rng(0).integers(1, 200, 150)
    codes, flat = drawn(HMM, lengths, [0, 1]), tv.chain(None, np.eye(2) / 2 + 0.25, emission=np.full((2, 3), 1 / 3))
    found = tv.fit(flat, codes, lengths=lengths)
    truth = tv.compile(HMM, backend="numpy")(codes, lengths=lengths).log_evidence.sum()
    assert (np.diff(found.log_likelihoods) > -1e-9).all() and found.log_likelihoods[-1] > truth - 2


def test_impossible_sequences_may_be_skipped():
    model, data = tv.chain(None, np.eye(2)), [[[0], [0]], [[0], [1], [1]], [[1]]]
    assert tv.fit(model, data, keep_zeros=True, impossible="skip").skipped.tolist() == [1]


def test_one_sequence_may_have_columns_to_spare():
    frame = pd.DataFrame({"X": ["a", "b", "a"], "time": [1, 2, 3], "site": 1, "level": [0.5, 0.5, 2], "id": [1, 1, 2]})
    expected = tv.fit(HMM, frame[["X"]], max_iterations=1).log_likelihoods
    forms = (
        (frame, {"ignore": "id"}),
        (frame, {"lengths": [3]}),
        (frame.to_dict("records"), {"ignore": frame.columns[1:]}),
    )
    for data, options in forms:
        assert_close(tv.fit(HMM, data, max_iterations=1, **options).log_likelihoods, expected)


def test_a_shared_variable_that_changes_is_named():
    first = tv.BayesianNetwork({"S": ["a", "b"], "Z": ["x", "y"]}, [tv.Factor(name, [0.5, 0.5]) for name in "SZ"])
    model, data = tv.DynamicNetwork(first, [], shared="S"), [[[0, 0]], [[1, 0], [-1, 1], [0, 0]]]
    with pytest.raises(tv.ImpossibleEvidenceError, match="'S' changes from 'b' to 'a' within sequence 1"):
        tv.fit(model, data)
    assert tv.fit(model, data, impossible="skip").skipped.tolist() == [1]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((2, 3, 2), int), {"lengths": [3, 4]}, "length 4"),
        (np.zeros((5, 2), int), {"lengths": [3, 1]}, "add up to 4"),
        (pd.DataFrame({"X": ["a", "b"], "id": [1, None]}), {"by": "id"}, "Row 1 has no value"),
        (pd.DataFrame({"X": ["a"]}), {"by": "id"}, "no column 'id'"),
        (np.zeros((5, 2), int), {"by": "id"}, "one data frame"),
        ([], {}, "data"),
        (pd.DataFrame({"X": ["a", "b", "c"], "id": [1, 1, 2]}), {}, "pass by='id'"),
        (pl.DataFrame({"X": ["a", "b", "c"], "id": ["u", "v", "u"]}), {}, "pass by='id'"),
        ([np.zeros(3, int), np.zeros(2, int)], {}, r"differ in shape.*\(steps, 2\)"),
        ([np.zeros((3, 2), int), np.zeros((2, 2), int)], {"lengths": [3, 2]}, "takes no `lengths`"),
    ],
)
def test_bad_data(data, options, message):
    with pytest.raises(tv.EvidenceError, match=message):
        tv.fit(HMM, data, **options)


def test_an_ignored_column_may_be_named_by_a_number():
    frame = pd.DataFrame({"X": ["a", "c", "c", "b"], 7: [1, 1, 2, 2]})
    found, expected = tv.fit(HMM, frame, ignore=7, max_iterations=1), tv.fit(HMM, frame[["X"]], max_iterations=1)
    assert_close(found.log_likelihoods, expected.log_likelihoods)


def test_weights_of_sequences_are_not_a_column():
    frame = pd.DataFrame({"X": ["a", "c", "c"], "id": [1, 1, 2], "count": [3, 3, 5]})
    with pytest.raises(tv.EvidenceError, match="one number for each sequence"):
        tv.fit(HMM, frame, by="id", weights="count")
