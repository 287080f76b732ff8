import pickle

import numpy as np
import pytest

import tensorve as tv


def test_values_are_a_read_only_float64_copy():
    values = np.arange(6.0).reshape(3, 2).T
    factor = tv.Factor(["A", "B"], values)
    values[0, 0] = 9
    assert factor.variables == ("A", "B")
    assert factor.values.tolist() == [[0, 2, 4], [1, 3, 5]]
    assert factor.values.flags.c_contiguous and factor.values.flags.aligned
    assert tv.Factor("A", [True, False]).values.dtype == np.float64
    with pytest.raises(ValueError, match="read-only"):
        factor.values[0, 0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        factor.values.setflags(write=True)
    with pytest.raises(AttributeError):
        factor.name = "other"


def test_a_read_only_view_of_writable_memory_is_copied():
    values = np.ones(2)
    factor = tv.Factor("A", np.broadcast_to(values, (2,)))
    values[0] = 5
    assert factor.values.tolist() == [1, 1]


def test_the_values_of_another_factor_are_shared():
    first = tv.Factor(("A", "B"), [[1, 2], [3, 4]])
    assert tv.Factor(("B", "C"), first.values).values is first.values
    transposed = tv.Factor(("B", "A"), first.values.T).values
    assert transposed.flags.c_contiguous and transposed.tolist() == [[1, 3], [2, 4]]


def test_a_negative_scalar_survives_pickling():
    factor = pickle.loads(pickle.dumps(tv.Factor((), -2.5, name="bias")))
    assert factor.values == -2.5 and not factor.values.flags.writeable
    assert repr(factor) == "Factor((), shape=(), name='bias')"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((("A", "B"), [1, 2, 3, 4]), r"one axis per variable.*\(4,\)"),
        ((("A", "A"), np.eye(2)), "repeats 'A'"),
        (((0,), [1]), "names are strings"),
        (({"A", "B"}, np.eye(2)), "in order"),
        ((3, [1]), "tuple of names"),
        (("A", [1, np.nan]), r"entry \(1,\) is nan"),
        (((), -np.inf), "finite"),
        ((("A", "B"), [[1, 2], [3]]), "rectangular"),
        (("A", [1j, 2]), "real numbers"),
        (("A", ["0.5", "0.5"]), "real numbers"),
        (("A", [10**400]), "real numbers"),
        (("A", np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (("A", [1], 3), "string or None"),
    ],
)
def test_bad_factors_are_refused(arguments, message):
    with pytest.raises(tv.ModelError, match=message):
        tv.Factor(*arguments)
