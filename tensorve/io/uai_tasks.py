"""The query files and result files of the UAI inference competitions. They count variables and states from 0."""

from collections.abc import Iterable, Mapping
from math import log
from typing import Any

import numpy as np

from tensorve.io.source import FilePath, Source
from tensorve.io.uai import Numbers, without_comments
from tensorve.model import Model


def read_query(path: FilePath, model: Model) -> list[str]:
    """The names in a file `n variable ...`."""
    numbers = Numbers(without_comments(Source.load(path)), 0)
    count = numbers.integer("the number of query variables", 0)
    if numbers.left != count:
        raise numbers.last_error(f"{count} query variables are announced, but {numbers.left} numbers follow.")
    return [model.variables[numbers.integer("a variable of the model", 0, len(model.sizes) - 1)] for _ in range(count)]


def _result(task: str, numbers: Iterable[float]) -> str:
    return f"{task}\n{' '.join(map(repr, numbers))}\n"


def partition_result(log_evidence: float) -> str:
    return _result("PR", [log_evidence / log(10)])


def marginals_result(marginals: Mapping[Any, np.ndarray]) -> str:
    return _result("MAR", [len(marginals), *(x for table in marginals.values() for x in (len(table), *table.tolist()))])


def mpe_result(model: Model, assignment: Mapping[str, str]) -> str:
    return _result("MPE", [len(assignment), *(model.codes[name][label] for name, label in assignment.items())])


def marginal_map_result(model: Model, assignment: Mapping[str, str]) -> str:
    pairs = ((model.index[name], model.codes[name][label]) for name, label in assignment.items())
    return _result("MMAP", [len(assignment), *(x for pair in pairs for x in pair)])
