"""The sequences that a dynamic network learns from, and their E-step."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorve import thresholds
from tensorve.cases.columns import column_names, is_frame, read_column
from tensorve.cases.encoding import encode
from tensorve.cases.frames import ignored_names
from tensorve.cases.matching import match_columns, named_columns
from tensorve.errors import EvidenceError, ImpossibleEvidenceError, suggest
from tensorve.inference.question import Options, Question
from tensorve.inference.sequences.lowering import SequenceLowering
from tensorve.learning.cases import CHUNK_CELLS, checked_weights, read_cases
from tensorve.learning.counts import Tables, weighted_sum
from tensorve.learning.expectation import table_arguments
from tensorve.model import DynamicNetwork, Model
from tensorve.model.arrays import plain_array
from tensorve.model.copying import copy_name
from tensorve.model.labels import is_null


@dataclass(frozen=True)
class Sequences:
    """As `Cases`. `codes` holds the steps of all sequences, one after another, and `model` a few slices."""

    network: DynamicNetwork
    model: Model
    codes: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray
    skipped: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))

    def without(self, rows: np.ndarray) -> "Sequences":
        return replace(self, skipped=rows)

    def check_shared(self) -> None:
        """Names a sequence that shows two states of a shared variable, which no tables can allow."""
        owners = np.repeat(np.arange(len(self.lengths)), self.lengths)
        for name in self.network.shared:
            codes = self.codes[:, self.network.index[name]]
            shown = (codes >= 0) & (self.weights[owners] > 0)
            codes, own = codes[shown], owners[shown]
            for at in np.flatnonzero((own[1:] == own[:-1]) & (codes[1:] != codes[:-1]))[:1]:
                old, new = (self.network.states[name][code] for code in codes[at : at + 2])
                raise ImpossibleEvidenceError(
                    f"The shared variable {name!r} changes from {old!r} to {new!r} within sequence {own[at]}, but it "
                    "has one state for all steps. Split the sequence there, take the variable out of `shared`, or "
                    "pass impossible='skip' to leave such sequences out."
                )

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of sequences of like length, and their codes (sequences, steps, variables)."""
        order, starts = np.argsort(-self.lengths, kind="stable"), np.cumsum(self.lengths) - self.lengths
        order = order[(self.weights[order] > 0) & ~np.isin(order, self.skipped)]
        while len(order):
            steps = int(self.lengths[order[0]])
            alike = np.searchsorted(-self.lengths[order], -(steps // 2), side="right")
            own, order = np.split(order, [min(alike, max(1, CHUNK_CELLS // (steps * self.codes.shape[1])))])
            yield own, self.codes[starts[own, None] + np.minimum(np.arange(steps), self.lengths[own, None] - 1)]


def read_sequences(
    network: DynamicNetwork, data: Any, by: Any, lengths: Any, weights: Any, ignore: Any, real_gaps: bool
) -> Sequences:
    ignored = ignored_names(ignore)
    if isinstance(weights, str):
        raise EvidenceError(
            f"weights={weights!r} names a column, but a weight belongs to a whole sequence. Pass an array with one "
            "number for each sequence, in the order in which they first appear."
        )

    def steps_of(part: Any, *more: str) -> np.ndarray:
        if isinstance(part, Sequence) and all(isinstance(step, Mapping) for step in part) and len(part):
            steps = [{name: step[name] for name in step if name not in ignored} for step in part] if ignored else part
            return encode(network.first, network.variables, steps)
        codes = read_cases(network.first, part, None, [*more, *ignored], real_gaps).codes
        return np.ma.filled(codes.astype(np.int32, copy=False), -1)

    if by is not None and (lengths is not None or not is_frame(data)):
        raise EvidenceError("`by` names the column of one data frame that tells its sequences apart. Pass only that.")
    if by is not None:
        order, lengths = _grouped(data, by)
        codes = steps_of(data, by)[order]
    elif isinstance(data, Sequence) and lengths is None and len(data) and _is_sequence(data[0]):
        parts = list(map(steps_of, data))
        codes, lengths = np.concatenate(parts), np.array(list(map(len, parts)))
    elif is_frame(data) or _rank(network, data) != 3:
        codes = steps_of(data)
        if lengths is None and is_frame(data):
            _refuse_identifiers(network.first, data, ignored)
        lengths = _checked_lengths([len(codes)] if lengths is None else lengths, None, len(codes))
        if lengths.sum() != len(codes):
            raise EvidenceError(f"The lengths add up to {lengths.sum():,}, but the data has {len(codes):,} steps.")
    else:
        array = plain_array(data)
        lengths = _checked_lengths([array.shape[1]] * len(array) if lengths is None else lengths, *array.shape[:2])
        codes = steps_of(array[np.arange(array.shape[1]) < lengths[:, None]])
    weights = np.ones(len(lengths)) if weights is None else checked_weights(weights, len(lengths))
    return Sequences(network, first_slices(network).decomposed.written_out, codes, lengths, weights)


def first_slices(network: DynamicNetwork) -> Model:
    """Enough of them to hold every table, both as a child's and as a parent's."""
    return network.unroll(_slice_count(network))


def _slice_count(network: DynamicNetwork) -> int:
    return 2 * network.lag + 1


def _copies(network: DynamicNetwork, name: str) -> list[str]:
    return [name] if name in network.shared else [copy_name(name, t) for t in range(_slice_count(network))]


def _is_sequence(part: Any) -> bool:
    """As against one step."""
    if not isinstance(part, Sequence | np.ndarray):
        return is_frame(part)
    return all(isinstance(step, Mapping | list | tuple) or np.ndim(step) for step in part[:1])


def _rank(network: DynamicNetwork, data: Any) -> int:
    try:
        return np.ndim(data)
    except ValueError:
        raise EvidenceError(
            f"The parts of the data differ in shape. Give each sequence as codes (steps, {len(network.variables)}), "
            "with a column for each of model.variables and -1 where it is hidden. A list of such sequences takes no "
            "`lengths`."
        ) from None


def _refuse_identifiers(model: Model, frame: Any, ignored: list[Any]) -> None:
    """A spare column whose values repeat may tell sequences apart, unless it is constant or holds fractions."""
    headers = column_names(frame)
    skipped = {at for name in ignored for at in named_columns(headers, name)}
    for at in sorted(set(range(len(headers))) - {*skipped, *match_columns(model, headers, (), skipped).values()}):
        indices, values = read_column(frame, at)
        keys = indices[indices >= 0]
        if 1 < len(np.unique(keys)) < len(keys) and not any(
            isinstance(value, float | np.floating) and value % 1 > 0 for value in values
        ):
            raise EvidenceError(
                f"The column {headers[at]!r} is no variable and repeats its values, so it may tell sequences apart. If "
                f"so, pass by={headers[at]!r}. If the frame is one sequence, pass lengths=[{len(frame)}] or "
                f"ignore={headers[at]!r}."
            )


def _grouped(frame: Any, by: Any) -> tuple[np.ndarray, np.ndarray]:
    """The order that brings each sequence's rows together, and the lengths. Sequences are as they first appear."""
    if by not in (headers := column_names(frame)):
        raise EvidenceError(f"The data has no column {by!r}. {suggest(by, map(str, headers))}")
    column = read_column(frame, headers.index(by))
    keys = np.asarray(column.indices)
    gaps = (keys < 0) | np.isin(keys, [i for i, value in enumerate(column.values) if is_null(value)])
    if gaps.any():
        raise EvidenceError(f"Row {gaps.argmax()} has no value in {by!r}, so it belongs to no sequence.")
    numbers = {value: i for i, value in enumerate(column.values)}
    keys = np.array([numbers[value] for value in column.values])[keys]
    _, first, owner = np.unique(keys, return_index=True, return_inverse=True)
    owner = first.argsort().argsort()[owner]
    return np.argsort(owner, kind="stable"), np.bincount(owner)


def _checked_lengths(lengths: Any, count: int | None, most: int) -> np.ndarray:
    lengths = np.asarray(lengths)
    if lengths.dtype.kind not in "iu" or lengths.ndim != 1 or count not in (None, len(lengths)) or not len(lengths):
        raise EvidenceError(
            f"The lengths have shape {lengths.shape} and type {lengths.dtype}. Give one integer for each sequence."
        )
    if not 1 <= lengths.min() <= lengths.max() <= most:
        raise EvidenceError(
            f"A sequence has length {lengths[(lengths < 1) | (lengths > most)][0]}; expected 1 to {most}."
        )
    return lengths.astype(np.intp)


class SequenceCounter:
    """As `CaseCounter`. The counts are the gradient of the log evidence with respect to unnormalised tables."""

    def __init__(self, cases: Sequences, learned: Collection[str], options: Options) -> None:
        network, model, self._cases = cases.network, cases.model, cases
        counted = np.where(np.isin(np.arange(len(cases.lengths)), cases.skipped), 0, cases.weights)
        shown = cases.codes.max(axis=0, where=np.repeat(counted > 0, cases.lengths)[:, None], initial=-1) >= 0
        self._columns = np.flatnonzero(shown) if shown.any() else np.zeros(1, int)
        self.weight = float(counted @ cases.lengths)
        names = {name for v in np.flatnonzero(shown) for name in _copies(network, network.variables[v])}
        self.observed = np.array([name in names for name in model.variables])
        self.relevant = model.needed_factors(np.flatnonzero(self.observed).tolist())
        reached = {model.factors[position].name for position in self.relevant}
        given = table_arguments(network.tables, [name for name in learned if name in reached])
        question = Question(
            observed=self._columns.tolist(), given=given, runs=thresholds.RUNS_OF_A_QUERY, differentiable=True
        )
        lowered = SequenceLowering(network, question, options, network.variables).compile()
        self._compiled, self.inferred = lowered.compiled, [given[i].names[0] for i in lowered.used]

    def _each(self, tables: Tables) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
        with np.errstate(divide="ignore"):
            logs = [np.log(tables[name]) for name in self.inferred]
        for own, codes in self._cases.chunks():
            call = {"codes": codes[..., self._columns], "lengths": self._cases.lengths[own], "steps": codes.shape[1]}
            result, counts = self._compiled.derivative(arguments=logs, weights=self._cases.weights[own], **call)
            yield own, result.log_total, counts

    def __call__(self, tables: Tables, advance: Callable[[float], None]) -> tuple[Tables, float]:
        found, total = {name: np.zeros(table.shape) for name, table in tables.items()}, 0.0
        for own, log_evidence, counts in self._each(tables):
            total += weighted_sum(self._cases.weights[own], log_evidence)
            for name, table in zip(self.inferred, counts, strict=True):
                found[name] += table
            advance(self._cases.lengths[own].sum() / len(self._cases.codes))
        return found, total

    def impossible_rows(self, tables: Tables) -> np.ndarray:
        return np.sort(np.concatenate([own[totals == -np.inf] for own, totals, _ in self._each(tables)]))
