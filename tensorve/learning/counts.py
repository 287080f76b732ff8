"""The E-step. What the data shows outright is counted once; only the rest is inferred in every iteration."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import numpy as np

from tensorve.inference.question import Options
from tensorve.learning.cases import Cases, Rows, joined
from tensorve.learning.expectation import Expectation

Tables = dict[str, np.ndarray]

HELD_BYTES = 1 << 26
"""Distinct rows with gaps are held up to this size. More of them are read from the data again in each iteration."""


class CaseCounter:
    """Gives the expected counts and the log-likelihood of the cases under any values of the `learned` tables.

    Attributes:
        observed: For each variable, whether any row shows it.
        relevant: The positions of the factors with an observed child or descendant. The others sum to one.
        weight: The sum of the rows' weights.
    """

    def __init__(self, cases: Cases, learned: Collection[str], options: Options) -> None:
        model = self._model = cases.model
        self._cases, self._learned = cases, learned
        self.observed, gappy = np.zeros(len(model.sizes), bool), np.zeros(len(model.sizes), bool)
        self.weight = 0.0
        for _, rows in cases.chunks():
            self.observed |= rows.codes.max(axis=0) >= 0
            gappy |= rows.codes.min(axis=0) < 0
            self.weight += float(rows.weights.sum())
        self.relevant = model.needed_factors(np.flatnonzero(self.observed).tolist())
        # The factors that have a gap in some row, and the others.
        self._partial = [position for position in self.relevant if gappy[list(model.scopes[position])].any()]
        self._complete = sorted(set(self.relevant).difference(self._partial))
        self._gappy = sorted({v for position in self._partial for v in model.scopes[position] if gappy[v]})

        self._counted: Tables = {}
        for _, rows in cases.chunks():
            self._count(self._complete, rows)
            self._count(self._partial, rows.take(~self._has_gap(rows)))
        self._expectation: Expectation | None = None
        if self._partial:
            self._held = _distinct(self._rows_with_gaps())
            self._rows = sum(len(rows.codes) for rows in self._held or self._rows_with_gaps())
            self._expectation = Expectation(model, self._partial, gappy, learned, self._rows, options)

    @property
    def inferred(self) -> list[str]:
        """The learned tables whose counts depend on the tables' values."""
        return self._expectation.names if self._expectation else []

    def __call__(self, tables: Tables, advance: Callable[[float], None]) -> tuple[Tables, float]:
        """`advance` is told each share of the work as it is done."""
        logs = self._logs(tables)
        found = {name: self._counted.get(name, np.zeros(table.shape)).copy() for name, table in tables.items()}
        total = sum(weighted_sum(table, logs[name]) for name, table in self._counted.items())
        if self._expectation:
            for rows in _batches(self._held or self._rows_with_gaps(), self._expectation.batch):
                log_evidence, expected = self._expectation(logs, rows)
                total += weighted_sum(rows.weights, log_evidence)
                for name, table in expected.items():
                    found[name] += table
                advance(len(rows.codes) / self._rows)
        return found, float(total)

    def impossible_rows(self, tables: Tables) -> np.ndarray:
        """The positions in the data of the rows that have probability zero."""
        logs, found = self._logs(tables), []
        for positions, rows in self._cases.chunks():
            gaps = self._has_gap(rows)
            totals = self._look_up(self._complete, rows, logs)
            totals[~gaps] += self._look_up(self._partial, rows.take(~gaps), logs)
            if self._expectation and gaps.any():
                batches = _batches([rows.take(gaps)], self._expectation.batch)
                totals[gaps] += np.concatenate([self._expectation(logs, part)[0] for part in batches])
            found.append(positions[totals == -np.inf])
        return np.concatenate(found)

    def _logs(self, tables: Mapping[str, np.ndarray]) -> Tables:
        with np.errstate(divide="ignore"):
            return {name: np.log(tables.get(name, self._model.tables[name])) for name in {*tables, *self._counted}}

    def _has_gap(self, rows: Rows) -> np.ndarray:
        return np.asarray((rows.codes[:, self._gappy] < 0).any(axis=1))

    def _rows_with_gaps(self) -> Iterator[Rows]:
        return (rows.take(self._has_gap(rows)) for _, rows in self._cases.chunks())

    def _cells(self, positions: Iterable[int], rows: Rows) -> Iterator[tuple[str, np.ndarray]]:
        """For each factor, the flat position in its table at which each row falls."""
        columns = np.ascontiguousarray(rows.codes.T)
        for position in positions if len(rows.codes) else ():
            cells = np.zeros(len(rows.codes), np.intp)
            for variable in self._model.scopes[position]:
                cells *= self._model.sizes[variable]
                cells += columns[variable]
            yield str(self._model.factors[position].name), cells

    def _count(self, positions: Iterable[int], rows: Rows) -> None:
        for name, cells in self._cells(positions, rows):
            if name not in self._counted:
                self._counted[name] = np.zeros(self._model.tables[name].shape)
            np.add.at(self._counted[name].reshape(-1), cells, rows.weights)

    def _look_up(self, positions: Iterable[int], rows: Rows, logs: Tables) -> np.ndarray:
        return sum((logs[name].take(cells) for name, cells in self._cells(positions, rows)), np.zeros(len(rows.codes)))


def weighted_sum(weights: np.ndarray, logs: np.ndarray) -> float:
    """With 0 log 0 = 0."""
    return float((weights * np.where(weights > 0, logs, 0)).sum())


def _distinct(chunks: Iterable[Rows]) -> list[Rows] | None:
    """All rows merged, or None if too many differ to be held."""
    parts: list[Rows] = []
    size = 0
    for rows in chunks:
        parts.append(rows.merged())
        size += sum(array.nbytes for array in parts[-1])
        if size > HELD_BYTES:
            parts = [joined(parts).merged()]
            size = sum(array.nbytes for array in parts[0])
            if size > HELD_BYTES // 2:
                return None
    return parts if len(parts) == 1 else [joined(parts).merged()]


def _batches(chunks: Iterable[Rows], size: int) -> Iterator[Rows]:
    """The same rows in batches of `size`; the last may be shorter."""
    rest: Rows | None = None
    for chunk in chunks:
        rest = chunk if rest is None else joined([rest, chunk])
        while len(rest.codes) >= size:
            yield rest.take(slice(size))
            rest = rest.take(slice(size, None))
    if rest is not None and len(rest.codes):
        yield rest
