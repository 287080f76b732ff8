"""Cases given by their labels, as the integer codes that a compiled query takes, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorve.errors import EvidenceError
from tensorve.inference.arguments import read_codes
from tensorve.io.frames import encode_frame, is_frame
from tensorve.model import Model
from tensorve.model.evidence import state_code, variable_position


def encode(model: Model, observed: Sequence[str], cases: Any) -> np.ndarray:
    if is_frame(cases):
        return encode_frame(model, cases, observed)
    if isinstance(cases, Mapping):
        return encode(model, observed, [cases])[0]
    if isinstance(cases, str | bytes) or not isinstance(cases, Iterable):
        raise EvidenceError(f"Expected a dict of labels, a list of them or a data frame, not {type(cases).__name__}.")
    rows = list(cases)
    if not all(isinstance(row, Mapping) for row in rows):
        parts = [encode(model, observed, row) for row in rows]
        if len({part.shape for part in parts}) > 1:
            raise EvidenceError("The nested lists of cases differ in length. Make them equal, or pass one flat list.")
        return np.stack(parts)

    columns = {name: (column, model.codes[name]) for column, name in enumerate(observed)}
    cells, values, width = [], [], len(observed)
    for row, case in enumerate(rows):
        for name, label in case.items():
            try:
                column, codes = columns[name]
                code = codes[label]
            except (KeyError, TypeError):
                if label is None or (isinstance(label, float) and label != label):
                    variable_position(model, name)
                    continue
                code = _unusual(model, columns, name, label, f"In case {row}: " if len(rows) > 1 else "")
                column = columns[name][0]
            cells.append(row * width + column)
            values.append(code)
    result = np.full(len(rows) * width, -1, np.int32)
    result[cells] = values
    return result.reshape(len(rows), width)


def _unusual(model: Model, columns: Mapping[str, Any], name: str, label: Any, place: str) -> int:
    """The code of a label that is not a plain string, or else the error."""
    try:
        variable_position(model, name)
        if name not in columns:
            raise EvidenceError(f"{name!r} is not observed in this query. Add it to `observed` in tv.compile.")
        if isinstance(label, set | frozenset | list | tuple):
            raise EvidenceError(
                f"A code holds one label, but {name!r} is given {label!r}. Pass a set of states in `log_likelihoods`, "
                "as 0 for each of them and -inf for the others."
            )
        return state_code(model, name, label)
    except EvidenceError as error:
        raise EvidenceError(f"{place}{error}") from None


def decode(model: Model, codes: Any) -> np.ndarray:
    codes = read_codes(model.variables, np.array(model.sizes), np.asarray(codes))
    labels = np.empty(codes.shape, object)
    for column, own in enumerate(model.states.values()):
        labels[..., column] = np.array([*own, None], object)[codes[..., column]]
    return labels
