"""The arguments of a query on a dynamic network: their steps, and each row's length."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from contract import Backend, Result, is_foreign, is_readable
from tensorve.cases.codes import Array, advice_for_codes, as_array, check_codes, read_codes
from tensorve.errors import EvidenceError, ModelError
from tensorve.inference.compiled.arguments import Inputs, described, error_in, read_arguments
from tensorve.inference.compiled.runner import Runner
from tensorve.inference.lowering import Lowered
from tensorve.inference.posterior import Targets, TargetsLike, target_keys
from tensorve.inference.question import Given, Question
from tensorve.inference.sequences.lowering import SequenceLowering
from tensorve.model import MarkovNetwork


class SequenceRunner(Runner):
    def prepare(self, targets: TargetsLike) -> None:
        model, keys = self.model, target_keys(self.model, targets)
        scopes, states = [key if isinstance(key, tuple) else (key,) for key in keys], dict(model.states)
        for name in (name for scope in scopes for name in scope if isinstance(name, str)):
            try:
                states[name] = model.axes[name]
            except KeyError:
                break
        self.names, layout = list(states), Targets(MarkovNetwork(states, []), keys)
        lags = [model.reach(scope) for scope in scopes]
        self.targets = layout.by_step(None if {*s} <= {*model.shared} else k for s, k in zip(scopes, lags, strict=True))
        self.filtered = layout.by_step(lags), layout.by_step(0 for _ in lags)
        """The targets of a filter that starts afresh, and of one that goes on."""
        self.lowered()

    def lowering(self, question: Question) -> SequenceLowering:
        if question.maximised is not None:
            raise ModelError(
                "A marginal MAP sums over all steps before it maximises over any, so it has no step to repeat. Compile "
                "model.unroll(n), or use mpe."
            )
        return SequenceLowering(self.model, question, self.options, self.names)

    def read(
        self, codes: Any = None, log_likelihoods: Any = None, log_tables: Any = None, lengths: Any = None
    ) -> Inputs:
        return self.with_steps(*self.unpadded(codes, log_likelihoods, log_tables, lengths))

    def read_together(self, *calls: Mapping[str, Any]) -> list[Inputs]:
        found = [self.unpadded(**call) for call in calls]
        return [self.with_steps(inputs, [pair for _, own in found for pair in own]) for inputs, _ in found]

    def unpadded(
        self,
        codes: Any = None,
        log_likelihoods: Any = None,
        log_tables: Any = None,
        lengths: Any = None,
        *,
        resumed: bool = False,
    ) -> tuple[Inputs, list[tuple[Any, Any]]]:
        """The arrays as they are given, and the number of steps that each speaks for."""
        found, arrays = read_arguments(self.model, log_likelihoods, log_tables)
        counts: list[tuple[Any, Any]] = []
        if codes is not None:
            codes = read_codes(self.observed, self.sizes, codes, check=False)
            if codes.ndim < 2:
                raise EvidenceError(
                    f"The codes have shape {codes.shape}; expected (..., steps, {len(self.sizes)}). "
                    f"{advice_for_codes(self.observed)}"
                )
            counts.append((codes.shape[-2], "the codes"))
        given = []
        for own, array in zip(found, arrays, strict=True):
            if own.by_step or not (own.is_table or {*own.names} <= {*self.model.shared}):
                if not own.by_row:
                    raise error_in(own, f"has shape {array.shape}, with no axis of steps before {own.shape}.")
                lag = self._first_step(own)
                own = own._replace(by_step=True, lag=0 if resumed else lag)
                counts.append((array.shape[array.ndim - len(own.shape) - 1] + own.lag, own))
            given.append(own)
        return Inputs(codes, tuple(given), arrays, None, _read_lengths(lengths)), counts

    def _first_step(self, given: Given) -> int:
        model = self.model
        if not given.is_table:
            if len(lags := {model.reach(scope) for scope in given.scopes}) > 1:
                raise error_in(given, "stacks copies from different steps. Pass one array for each lag.")
            return lags.pop()
        uses = [given.names[0] in own.tables for own in model.slices]
        if not any(uses) or not all(uses[uses.index(True) :]) or given.names[0] in model.end.tables:
            raise error_in(given, "is a tv.PerStep, but that table does not serve step after step. Give a plain array.")
        return uses.index(True)

    def with_steps(self, inputs: Inputs, counts: list[tuple[Any, Any]]) -> Inputs:
        """Checked against the number of steps, and with zeros for those that an array leaves out."""
        lengths = inputs.lengths
        if not counts and (lengths is None or not is_readable(lengths) or 0 in lengths.shape):
            raise EvidenceError(
                "Nothing says how many steps the sequence has. Pass codes, a likelihood or a tv.PerStep table; or "
                "lengths that are not traced."
            )
        # An empty array suits any sequence that is too short to need it.
        firm = [count for count, own in counts if not (isinstance(own, Given) and own.lag and count == own.lag)]
        steps = (firm or sorted(count for count, _ in counts) or [int(np.asarray(lengths).max())])[0]
        if any(count != steps for count in firm) or any(count != steps and count < steps for count, _ in counts):
            listed = "; ".join(f"{count} in {own if isinstance(own, str) else described(own)}" for count, own in counts)
            raise EvidenceError(
                f"The arrays are for different numbers of steps: {listed}. An array that reaches k steps back has k "
                "entries fewer than the sequence has steps, unless it goes on from a state."
            )
        if isinstance(steps, int) and not 1 <= steps < 2**30:
            raise EvidenceError(f"The sequence has {steps:,} steps. Expected at least 1, and fewer than 2^30.")
        arrays = [_padded(*pair, steps) for pair in zip(inputs.given, inputs.arrays, strict=False)]
        inputs = inputs._replace(steps=steps, arrays=arrays + inputs.arrays[len(arrays) :])
        _refuse_column_of_lengths(inputs)
        _refuse_steps_as_rows(inputs, self.model.slices)
        if is_readable(lengths):
            values = np.asarray(steps if lengths is None else lengths) if isinstance(steps, int) else np.zeros(0)
            if values.size and not 1 <= values.min() <= values.max() <= steps:
                wrong = values[(values < 1) | (values > steps)][0]
                raise EvidenceError(f"A sequence has length {wrong}; expected 1 to {steps}, the steps of the arrays.")
            if inputs.codes is not None and is_readable(inputs.codes):
                _ = inputs.batch
                read = True if lengths is None else np.arange(steps) < values[..., None]
                check_codes(self.observed, self.sizes, inputs.codes, where=read)
        return inputs

    def ready(
        self, kind: Question, inputs: Inputs, backend: str | Backend | None = None
    ) -> tuple[Lowered, dict[str, Any]]:
        """The engine reads the number of steps from its arrays. If none is left with steps, it gets a flat one."""
        has_codes = inputs.codes is not None and bool(self.columns)
        by_step = {i for i, own in enumerate(inputs.given) if own.by_step}
        if has_codes or by_step:
            lowered, call = super().ready(kind, inputs, backend)
            if has_codes or by_step.intersection(lowered.used):
                return lowered, call
        name, at = min(self.model.variables, key=lambda own: len(self.model.states[own])), len(inputs.given)
        flat = np.zeros((1, len(self.model.states[name])), np.float32)
        arrays = [*inputs.arrays[:at], flat, *inputs.arrays[at:]]
        inputs = inputs._replace(given=(*inputs.given, Given.side_by_side((name,), True)), arrays=arrays)
        return super().ready(kind, inputs, backend)

    def shares(self, kind: Question, inputs: Inputs) -> Result:
        result, shape = self.call(kind, inputs), (inputs.steps, self.targets.cells)
        return result.mapped(lambda cells: cells.reshape(*cells.shape[:-1], *shape))


def _read_lengths(lengths: Any) -> Array | None:
    try:
        lengths = lengths if lengths is None or is_foreign(lengths) else as_array(lengths)
    except ValueError as error:
        raise EvidenceError(f"The lengths are not an array: {error}") from None
    if lengths is not None and (lengths.dtype.kind not in "iu" or np.ma.is_masked(lengths)) and 0 not in lengths.shape:
        raise EvidenceError(f"The lengths must be integers, one for each sequence, not {lengths.dtype}.")
    return lengths


def _padded(given: Given, array: Array, steps: int) -> Array:
    if not given.lag:
        return array
    xp, axis = array.__array_namespace__(), array.ndim - len(given.shape) - 1
    return xp.concatenate(
        [xp.zeros((*array.shape[:axis], steps - array.shape[axis], *given.shape), array.dtype), array], axis=axis
    )


def _refuse_steps_as_rows(inputs: Inputs, slices: Any) -> None:
    """A plain table's leading axes are rows. A last one that fits the steps may mean those, unless an argument that is
    not itself in doubt has it too."""
    doubted, certain, steps = [], [], inputs.steps or 0
    for shape, own in inputs.batch_shapes():
        is_plain = isinstance(own, Given) and own.is_table and not own.by_step
        if is_plain and shape and shape[-1] != 1 and own.names[0] in slices[-1].tables:
            first = next(t for t, model in enumerate(slices) if own.names[0] in model.tables)
            needed = steps - first * (inputs.before is None)
            if shape[-1] in (needed, steps):
                doubted.append((shape, own, needed))
                continue
        certain.append(shape)
    for shape, given, needed in doubted:
        # With as many rows as steps, (rows, steps) ends in the rows of the other arguments by mere chance.
        axes = 2 if shape[-2:-1] == shape[-1:] else 1
        if not any(other[-axes:] == shape[-axes:] for other in certain):
            raise error_in(
                given,
                f"has an axis of {shape[-1]} that could mean steps or rows. For a table at each step, wrap it in "
                f"tv.PerStep, with {needed} entries for these {steps} steps. For one in each row, give another "
                "argument, such as the lengths, those rows too.",
            )


def _refuse_column_of_lengths(inputs: Inputs) -> None:
    """Lengths (rows, 1) would broadcast against the rows, and pair each sequence with every length."""
    shape = () if inputs.lengths is None else tuple(inputs.lengths.shape)
    if len(shape) > 1 and shape[-1] == 1:
        rows = inputs._replace(lengths=None).batch
        if rows == shape[:-1] and any(length != 1 for length in rows):
            raise EvidenceError(
                f"The lengths have shape {shape}, but the sequences have the batch shape {rows}. For one length each, "
                "pass lengths[..., 0]. To pair each sequence with every length, broadcast the lengths yourself."
            )
