import numpy as np
import pytest

import tensorve as tv
from tests.compare import assert_close


def total(tmp_path, text, name="formula.cnf"):
    (tmp_path / name).write_bytes(text.encode())
    return np.exp(tv.marginals(tv.read(tmp_path / name), []).log_evidence)


@pytest.mark.parametrize(
    "text",
    [
        "p cnf 4 2\n1 -2 0\n2 3 0\n",
        "\ufeffc a title\r\n\r\n P  CNF\t4 2 \r\n1\r\nc within\r\n-2 0 2\t+3 0",
        "p cnf 4 2\n1 -2 0\n2 3 0\n%\n0\n",
        "p cnf 4 2\n1 -2 1 0\n2 3",
        "p cnf 4 3\n1 -2 0\n4 -4 1 0\n2 3 0\n",
    ],
)
def test_a_formula_is_read_however_it_is_laid_out(tmp_path, text):
    assert_close(total(tmp_path, text, "F.CNF"), 8)
    assert dict(tv.read(tmp_path / "F.CNF").states) == dict.fromkeys("1234", ("0", "1"))


def test_a_long_clause_stays_decomposed(tmp_path):
    literals = " ".join(str(i * (-1) ** i) for i in range(1, 101))
    assert_close(total(tmp_path, f"p cnf 100 3\n{literals} 0\n1 0\n-2 0") / 2**98, 1)
    model = tv.read(tmp_path / "formula.cnf")
    with pytest.raises(tv.ImpossibleEvidenceError):
        tv.mpe(model, {str(i): i % 2 for i in range(1, 101)})


def test_weights_are_read_and_projections_are_not(tmp_path):
    weights = "c p weight 1 0.25 0\nc p weight 2 3/2 0\nc p weight -2 2e0 0\n"
    assert_close(total(tmp_path, f"p cnf 2 1\n{weights}1 2 0"), 0.25 * 3.5 + 0.75 * 1.5)
    assert_close(total(tmp_path, f"p cnf 1 1\nc p weight 1 0.{'9' * 20} 0\n-1 0") * 1e20, 1)
    with pytest.warns(tv.FormatWarning, match="c p show 1 0"):
        assert_close(total(tmp_path, "p cnf 2 0\nc p show 1 0"), 4)


def test_an_empty_clause_is_false(tmp_path):
    with pytest.raises(tv.ImpossibleEvidenceError):
        total(tmp_path, "p cnf 1 1\n0\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected the header"),
        ("c\np wcnf 2 1\n3 1 0", "line 2: expected the header"),
        ("p cnf 2 2\n1 2 0", "declares 2 clauses, but the file has 1"),
        ("p cnf 2 1\n\n1 3 0", "line 3: the variable 3 is past"),
        ("p cnf 2 1\nx1 2 0", "line 2: expected a signed variable number"),
        ("p cnf 99999999999 0", "past the limit"),
        ("p cnf 1 0\nc p weight 1 -1 0", "line 2: expected a literal and its one weight"),
        ("p cnf 1 0\nc p weight 1 1e-400 0", "beyond the range"),
        ("p cnf 1 0\nc p weight 1 2 0", "so -1 needs one too"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(tv.FormatError, match=message):
        total(tmp_path, text)
