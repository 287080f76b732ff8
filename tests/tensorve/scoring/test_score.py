import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorve as tv
from tensorve import thresholds
from tensorve.scoring import scorer
from tests.compare import assert_close

ASIA = tv.example("asia")
CASES = {"id": [7, 8, 9, 10], "Dysp": ["yes", None, "no", "?"], "smoke": ["no", "yes", "", None]}
EVIDENCE = [{"dysp": "yes", "smoke": "no"}, {"smoke": "yes"}, {"dysp": "no"}, {}]


@pytest.fixture(
    params=[pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch], ids=["pandas", "polars", "arrow", "batch"]
)
def make(request):
    return request.param


@pytest.fixture
def compiled(monkeypatch):
    """The observed variables of each query that is planned."""
    calls = []
    monkeypatch.setattr(scorer, "compile", lambda *args, **kw: calls.append(args[2]) or tv.compile(*args, **kw))
    return calls


def columns(frame):
    return {name: np.asarray(frame[name]) for name in getattr(frame, "column_names", None) or frame.columns}


def test_each_row_is_one_question(make):
    frame, targets = make(CASES), ["lung", "smoke", ("tub", "xray")]
    scored = tv.score(ASIA, frame, targets, fill=True)
    found = columns(scored)
    joint = [f"tub={a},xray={b}" for a in ("yes", "no") for b in ("yes", "no")]
    states = ["lung=yes", "lung=no", "smoke=yes", "smoke=no", *joint]
    assert type(scored) is type(frame) and list(columns(frame)) == list(CASES)
    assert list(found) == [*CASES, *states, "log_evidence", "possible"]
    assert found["id"].tolist() == CASES["id"] and found["possible"].dtype == bool and found["possible"].all()
    for row, evidence in enumerate(EVIDENCE):
        expected = tv.marginals(ASIA, targets, evidence)
        assert_close([found[name][row] for name in states], expected.flat(), 1e-12)
        assert found["log_evidence"][row] == pytest.approx(expected.log_evidence, abs=1e-12)


def test_no_rows_no_targets_and_all_targets(make):
    assert columns(tv.score(ASIA, make(CASES)[:0], "lung"))["lung=yes"].shape == (0,)
    assert list(columns(tv.score(ASIA, make(CASES), []))) == [*CASES, "log_evidence", "possible"]
    assert len(columns(tv.score(ASIA, make(CASES)))) == 3 + 16 + 2


def test_an_impossible_row_is_marked_and_the_others_are_untouched(make):
    found = columns(tv.score(ASIA, make({"either": ["no", "yes"], "lung": ["yes", "yes"]}), "xray"))
    assert found["possible"].tolist() == [False, True] and found["log_evidence"][0] == -math.inf
    assert_close(found["xray=yes"], [np.nan, 0.98])


def test_pandas_keeps_its_index_types_and_attributes():
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", None), ("a", 0)], names=["ward", "bed"])
    frame = pd.DataFrame(CASES, index).astype({"smoke": "category", "id": "Int8"}).rename_axis(columns="field")
    frame.attrs["source"] = "survey"
    scored = tv.score(ASIA, frame, "lung")
    pd.testing.assert_frame_equal(scored[list(CASES)], frame)
    assert scored.attrs == frame.attrs and scored["lung=yes"].iloc[1] == pytest.approx(0.1, abs=1e-10)
    scored.iloc[0, 0] = 0
    assert frame.iloc[0, 0] == 7


def test_arrow_keeps_its_metadata():
    table = pa.table(CASES).replace_schema_metadata({"source": "survey"})
    assert tv.score(ASIA, table, "lung").schema.metadata == {b"source": b"survey"}


def test_a_name_clash_is_refused_and_a_prefix_resolves_it(make):
    once = tv.score(ASIA, make(CASES), "lung")
    with pytest.raises(tv.EvidenceError, match=r"already has a column 'lung=yes'.*prefix"):
        tv.score(ASIA, once, "lung")
    twice = columns(tv.score(ASIA, once, "lung", prefix="new_"))
    assert twice["new_lung=yes"].tolist() == twice["lung=yes"].tolist() and "new_possible" in twice
    with pytest.raises(tv.EvidenceError, match="both be called 'a=b=c'"):
        tv.score(tv.MarkovNetwork({"a": ["b=c"], "a=b": ["c"]}, []), make({"a": ["b=c"]}))


def test_an_ignored_column_passes_through_and_is_predicted():
    found = tv.score(ASIA, pd.DataFrame({"smoke": ["yes"], "lung": ["pending"]}), "lung", ignore="lung")
    assert found["lung"][0] == "pending" and found["lung=yes"][0] == pytest.approx(0.1, abs=1e-10)


@pytest.mark.parametrize("targets", ["lung", ["lung", "tub"], ("lung", "tub"), [("tub", "lung"), "bronc"]])
def test_a_named_target_is_predicted_from_the_other_columns(make, targets):
    found = columns(tv.score(ASIA, make({"smoke": ["yes"] * 3, "Lung": ["yes", None, "pending"]}), targets))
    lung = sum(cells for name, cells in found.items() if "lung=yes" in name)
    np.testing.assert_allclose([lung, np.exp(found["log_evidence"])], [[0.1] * 3, [0.5] * 3], rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"targets": "lung", "fill": True}])
def test_gaps_can_be_filled(make, options):
    scored = tv.score(ASIA, make({"smoke": ["yes"] * 3, "lung": ["yes", None, "no"]}), **options)
    np.testing.assert_allclose(scored["lung=yes"], [1, 0.1, 0], rtol=1e-12)


def test_chunks_change_nothing_and_errors_count_rows_from_the_top(make, monkeypatch):
    cases = {name: cells * 5 for name, cells in CASES.items()}
    whole = columns(tv.score(ASIA, make(cases), "lung"))
    for name, value in ("SCORED_CELLS", 14), ("SCORED_RESULTS", 1), ("FEWEST_SCORED_ROWS", 3):
        monkeypatch.setattr(thresholds, name, value)
    assert_close(columns(tv.score(ASIA, make(cases), "lung"))["lung=yes"], whole["lung=yes"], 1e-14)
    cases["smoke"][17] = "yse"
    with pytest.raises(tv.EvidenceError, match="Row 17, column 'smoke': 'yse'"):
        tv.score(ASIA, make(cases), "lung")


def test_a_model_is_planned_once_for_the_columns_that_are_present(compiled):
    model, frames = tv.example("asia"), [pd.DataFrame(CASES), pa.table(CASES).select([2, 1])] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda frame: tv.score(model, frame, "lung", optimize=["tub"]), frames))
    assert compiled == [("smoke", "dysp")]
    assert_close(results[0]["lung=yes"], results[-1]["lung=yes"])


def test_old_queries_are_dropped(compiled, monkeypatch):
    monkeypatch.setattr("contract.thresholds.ENTRIES_PER_OWNER", 3)
    model = tv.example("asia")
    for name in "smoke", "xray", "smoke", "dysp", "smoke", "xray":
        tv.score(model, pa.table({name: ["yes"]}), "lung")
    assert compiled == [("smoke",), ("xray",), ("dysp",), ("xray",)]


def test_scoring_keeps_neither_the_model_nor_its_queries_alive():
    model = tv.example("asia")
    references = weakref.ref(model), weakref.ref(scorer.Scorer(model, ["smoke"], "lung").query)
    tv.score(model, pa.table(CASES), "lung")
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize(
    ("frame", "options", "error", "message"),
    [
        (pa.table({"id": [1]}), {}, tv.EvidenceError, "No column matches"),
        (CASES, {}, tv.EvidenceError, "not dict"),
        (pa.table(CASES), {"targets": "lugn"}, tv.ModelError, "Did you mean 'lung'"),
        (pa.table(CASES), {"ignore": ["smok"]}, tv.ModelError, "ignored name 'smok'.*Did you mean 'smoke'"),
        (pa.table(CASES), {"targets": ["smoke", "dysp"]}, tv.EvidenceError, "No column is left.*fill=True"),
        (pa.table({"smoking": [1], "lung": ["no"]}), {"targets": "lung"}, tv.EvidenceError, "Did you mean 'smoke'"),
        (pa.table(CASES), {"max_operations": 2}, tv.TooLargeError, "max_operations"),
        (pa.table(CASES), {"memory_limit": [1]}, tv.OptionError, "memory_limit"),
    ],
)
def test_mistakes_are_explained(frame, options, error, message):
    with pytest.raises(error, match=message):
        tv.score(ASIA, frame, **options)


@pytest.mark.filterwarnings("error")
def test_many_best_labels_do_not_fragment_a_pandas_frame():
    names = [f"v{i}" for i in range(120)]
    model = tv.BayesianNetwork(dict.fromkeys(names, ("a", "b")), [tv.Factor(name, [0.3, 0.7]) for name in names])
    scored = tv.score(model, pd.DataFrame({"v0": ["a", None]}, index=[5, 5]), best=True)
    assert scored["v0_best"].tolist() == ["a", "b"] and scored["v119_best"].tolist() == ["b", "b"]
