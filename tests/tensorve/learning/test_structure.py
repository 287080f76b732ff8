import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorve as tv
from tests.compare import assert_close

CASES = {
    "A": ["None", "b", "b ", "?", "b", None],
    "B": [10.0, 2.0, 2.0, 2.0, None, 10.0],
    "C": [True, False, True, True, True, True],
    "id": list(range(6)),
}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_states_come_from_the_data(kind):
    model = tv.fit([("A", "B"), "C"], kind(CASES)).model
    assert dict(model.states) == {"A": ("b", "None"), "B": ("2", "10"), "C": ("False", "True")}
    assert_close(model.tables["C"], [1 / 6, 5 / 6])
    scored = tv.score(model, kind(CASES), "A", best=True)
    columns = (scored if kind is pa.table else pa.table(scored)).to_pydict()
    assert columns["A_best"] == ["None", "b", "b", "b", "b", "None"]
    assert columns["A_correct"] == [True, True, True, None, True, None]


@pytest.mark.parametrize(("module", "kind"), [("networkx", "DiGraph"), ("pgmpy.models", "DiscreteBayesianNetwork")])
def test_graphs_and_categories(module, kind):
    frame = pd.DataFrame({"A": pd.Categorical(["low", "high"], ["low", "middle", "high"]), "B": ["x", "y"]})
    model = tv.fit(getattr(pytest.importorskip(module), kind)([("A", "B")]), frame).model
    assert model.states["A"] == ("low", "middle", "high")
    assert_close(model.tables["B"], [[1, 0], [0.5, 0.5], [0, 1]])


@pytest.mark.parametrize(
    ("edges", "column", "message"),
    [
        ([("A", "H")], ["x"], "No column is called 'H'.*states="),
        (["A"], ["Yes", "yes"], "one state or two"),
        (["A"], np.linspace(0, 1, 50), "measurement"),
        (["A"], range(2000), "identifier"),
        (["A"], [None], "empty"),
        ([("A", "B", "C")], ["x"], "is a pair"),
        ([("A", "B"), ("B", "A")], ["x"], "cycle"),
    ],
)
def test_mistakes(edges, column, message):
    with pytest.raises(tv.Error, match=message):
        tv.fit(edges, pd.DataFrame({"A": column}))


def test_experience_refines_tables_and_keeps_zeros():
    model = tv.BayesianNetwork(
        {"A": 2, "B": 2}, [tv.Factor("A", [0.5, 0.5]), tv.Factor(["A", "B"], [[0.2, 0.8], [0, 1]])]
    )
    codes = np.zeros((100, 2), int)
    fitted = tv.fit(model, codes, experience=100, prior=0).model
    assert_close([*fitted.tables["A"], *fitted.tables["B"].ravel()], [0.75, 0.25, 0.6, 0.4, 0, 1])
    assert tv.fit(model, codes, experience=100, prior=1).model.tables["B"][1, 0] == 0
    assert_close(tv.fit(model, codes, experience={"A": 300}).model.tables["A"], [0.625, 0.375])
    with pytest.raises(tv.ImpossibleEvidenceError, match="kept zeros"):
        tv.fit(model, [[1, 0], [0, 0]], experience=100)


def test_restarts_leave_a_poor_start():
    rng, names = np.random.default_rng(0), list("ABCDE")
    frame = pd.DataFrame(rng.integers(2, size=(200, 1)) ^ (rng.random((200, 5)) < 0.05), columns=names)
    found = tv.fit([("H", name) for name in names], frame, states={"H": 2})
    assert min(abs(np.subtract(*found.model.tables[name][:, 0])) for name in names) > 0.8
    # A class with almost no weight gains too little to be noticed.
    poor = found.model.replace(tv.Factor("H", [1 - 1e-300, 1e-300]))
    stuck, freed = (tv.fit(poor, frame, restarts=n).log_likelihoods[-1] for n in (0, 2))
    assert stuck < freed - 100 and freed == pytest.approx(found.log_likelihoods[-1], abs=0.01)


def test_a_variable_that_few_rows_show_gets_restarts():
    same = [0, 0, 1, 1] * 50 + [None] * 2
    frame = pd.DataFrame({"A": same, "B": [None] * 200 + [0, 1], "C": same})
    assert tv.fit(zip("AB", "BC", strict=True), frame).log_likelihoods[-1] == pytest.approx(202 * np.log(0.5), abs=0.1)


def test_gaps_that_may_be_labels_are_told():
    for column, message in (["NA", "EU", "AS"], "'NA'"), (["mild", None, None], "'None'"):
        with pytest.warns(UserWarning, match=message):
            tv.fit(["A"], pd.DataFrame({"A": column}))
    levels = pl.DataFrame({"A": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "mid", "hi"]))})
    assert tv.fit(["A"], levels).model.states["A"] == ("lo", "mid", "hi")
