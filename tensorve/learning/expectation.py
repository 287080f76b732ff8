"""Expected counts by inference: the gradient of the weighted log evidence with respect to the log tables."""

from collections.abc import Collection, Mapping, Sequence
from math import ceil

import numpy as np

from tensorve import thresholds
from tensorve.inference.lowering import Lowering
from tensorve.inference.question import Given, Options, Question
from tensorve.learning.cases import CHUNK_CELLS, Rows
from tensorve.model import Factor, MarkovNetwork, Model


def table_arguments(tables: Mapping[str, np.ndarray], names: Collection[str]) -> tuple[Given, ...]:
    """The named tables as the arguments of a question, in logarithms that are not normalised."""
    return tuple(sorted(Given(False, 0, tables[name].size, True, (name,), tables[name].shape) for name in names))


class Expectation:
    """Inference over the factors at `positions`, for `rows` rows that may miss only the variables `gappy`.

    The factors are viewed as a Markov network, whose tables are not normalised, so that the gradient is the counts
    themselves. A variable that is never missing cuts every loop through it: each factor gets a copy of its own.
    """

    def __init__(
        self,
        model: Model,
        positions: Sequence[int],
        gappy: np.ndarray,
        learned: Collection[str],
        rows: int,
        options: Options,
    ) -> None:
        column_of: dict[str, int] = {}
        factors = []
        for position in positions:
            factor, scope = model.factors[position], model.scopes[position]
            names = [str(v) if gappy[v] else f"{v} in {position}" for v in scope]
            column_of.update(zip(names, scope, strict=True))
            factors.append(Factor(names, factor.values, factor.name))
        view = MarkovNetwork({name: model.sizes[column] for name, column in column_of.items()}, factors)
        given = table_arguments(view.tables, [name for name in view.tables if name in learned])
        self.names, self._columns = [own.names[0] for own in given], np.array(list(column_of.values()))
        question = Question(observed=range(len(column_of)), given=given, runs=thresholds.RUNS_OF_A_QUERY)
        self._compiled = Lowering(view, question._replace(reused=True, differentiable=True), options).compile().compiled

        most = min(CHUNK_CELLS // len(column_of), int(thresholds.EM_OPERATIONS / (self._compiled.tree.operations + 1)))
        batches = ceil(rows / max(thresholds.FEWEST_EM_ROWS, most))
        self.batch = ceil(rows / batches)

    def __call__(self, logs: Mapping[str, np.ndarray], rows: Rows) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """For up to `batch` rows: the log evidence of each, and the weighted counts of `names`."""
        codes, tables = rows.codes[:, self._columns], [logs[name] for name in self.names]
        result, counts = self._compiled.derivative(codes=codes, arguments=tables, weights=rows.weights)
        return result.log_total, dict(zip(self.names, counts, strict=True))
