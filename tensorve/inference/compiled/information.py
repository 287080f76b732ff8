"""Normalised probabilities, entropies and divergences of whole posteriors, each from totals and one mean.

Totals are far larger than their differences. So they are subtracted as whole numbers and rests, and the whole number
goes into the mean as a likelihood over no variable, where it cancels before anything is rounded to float32.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from contract import Backend, backend_for, is_readable
from tensorve.cases.codes import Array
from tensorve.errors import EvidenceError, OptionError
from tensorve.inference.compiled.arguments import Inputs
from tensorve.inference.compiled.runner import TOTAL, Runner
from tensorve.inference.question import Given

_JOINT = TOTAL._replace(whole=True)
_OFFSET = Given(True, 0, 1, False, (), (), joint=True)
_KEYS = "codes", "log_likelihoods", "log_tables", "lengths"


def _where_defined(backend: Backend, defined: Array, values: Array) -> Array:
    return backend.deliver(backend.xp.where(defined, values, np.nan)[()])


def _not_negative(backend: Backend, values: Array) -> Array:
    """Only rounding can make them so. The derivatives stay as they are."""
    return values - backend.xp.minimum(backend.constant(values), 0)


def log_probability(runner: Runner, inputs: Inputs) -> Array:
    if not runner.targets.exact and len(runner.model.decomposed.variables) > len(runner.model.variables):
        raise OptionError(
            "Under max_width the codes do not settle the helpers of a decomposed factor, so log_probability would be "
            "no bound. Compile model.written_out, or subtract log_evidence from a score of your own."
        )
    backend, name = backend_for(runner.backend, inputs.leaves())
    held, free = (runner.call(TOTAL, own, name) for own in (inputs, inputs._replace(codes=None)))
    with np.errstate(invalid="ignore"):
        return _where_defined(backend, free.nonzero, (held.whole - free.whole) + (held.part - free.part))


def _mean(runner: Runner, name: Any, inputs: Inputs, offset: Array, less: Inputs | None = None) -> Array:
    lowered, call = runner.ready(_JOINT, inputs, name)
    arrays = [*inputs.arrays[:-1], -offset], less.arrays if less else None
    of, other = ([own[i] for i in lowered.used if i < len(own)] if own else [] for own in arrays)
    # A runner may add arrays of its own.
    added = call["arguments"][len(of) :]
    return lowered.compiled.mean(of + added, other and other + added, **call)


def entropy(runner: Runner, inputs: Inputs) -> Array:
    backend, name = backend_for(runner.backend, inputs.leaves())
    inputs = inputs.plus(_OFFSET, np.zeros(()))
    total = runner.call(_JOINT, inputs, name)
    with np.errstate(invalid="ignore"):
        found = total.part - _mean(runner, name, inputs, backend.constant(total.whole))
        return _where_defined(backend, total.nonzero, _not_negative(backend, found))


def kl(runner: Runner, p: Mapping[str, Any], q: Mapping[str, Any]) -> Array:
    for given in p, q:
        if not isinstance(given, Mapping) or not set(given) <= set(_KEYS):
            found = f"the keys {list(given)}" if isinstance(given, Mapping) else f"a {type(given).__name__}"
            raise EvidenceError(f"kl takes two dicts with any of the keys {', '.join(_KEYS)}, but got {found}.")
    first, second = _same_steps(runner, p, q)
    backend, name = backend_for(runner.backend, first.leaves() + second.leaves())
    first, second = _aligned(runner, first, _codes_as_masks(runner, backend, second))
    totals = [runner.call(_JOINT, own, name) for own in (first, second)]
    with np.errstate(invalid="ignore"):
        offset = backend.constant(totals[0].whole - totals[1].whole)
        # The mean has a row for each of both.
        point = first._replace(arrays=[*first.arrays[:-1], backend.xp.zeros(offset.shape, offset.dtype)])
        found = _mean(runner, name, point, offset, second) - (totals[0].part - totals[1].part)
        return _where_defined(backend, totals[0].nonzero & totals[1].nonzero, _not_negative(backend, found))


def _same_steps(runner: Runner, p: Mapping[str, Any], q: Mapping[str, Any]) -> list[Inputs]:
    """Either may give the steps and the lengths for both."""
    lengths = [own["lengths"] for own in (p, q) if own.get("lengths") is not None]
    are_comparable = len(lengths) == 2 and all(map(is_readable, lengths))
    if are_comparable and not np.array_equal(np.asarray(lengths[0]), np.asarray(lengths[1])):
        raise EvidenceError("The two sides of kl have different lengths. Give the lengths once, in either.")
    return runner.read_together(*({**own, "lengths": lengths[0] if lengths else None} for own in (p, q)))


def _codes_as_masks(runner: Runner, backend: Backend, inputs: Inputs) -> Inputs:
    if inputs.codes is None or not len(runner.sizes):
        return inputs._replace(codes=None)
    codes = backend.array(inputs.codes)[..., np.repeat(np.arange(len(runner.sizes)), runner.sizes)]
    allowed = (codes == np.concatenate([np.arange(size, dtype=np.int32) for size in runner.sizes])) | (codes < 0)
    given = Given.side_by_side(runner.observed, inputs.steps is not None)
    return inputs._replace(codes=None).plus(given, backend.xp.where(allowed & (codes >= -1), 0.0, -np.inf))


def _aligned(runner: Runner, first: Inputs, second: Inputs) -> list[Inputs]:
    """With the same arrays in the same order. What one lacks is the model's own table, or a flat likelihood."""
    sides = []
    for inputs in first, second:
        seen, side = Counter[Given](), {}
        for given, array in zip(inputs.given, inputs.arrays, strict=True):
            seen[kind := given._replace(by_row=False, by_step=given.by_step and not given.is_table, lag=0)] += 1
            side[kind, seen[kind]] = given, array
        sides.append(side)
    aligned = [inputs._replace(given=(), arrays=[]) for inputs in (first, second)]
    for key in sides[0] | sides[1]:
        both = max((side[key] for side in sides if key in side), key=lambda pair: (pair[0].by_step, pair[0].by_row))
        given, like = both
        for i, side in enumerate(sides):
            own, array = side.get(key) or (given._replace(by_step=False), _usual(runner, given, like))
            if given.by_step and not own.by_step:
                array = array[(..., None, *[slice(None)] * (len(given.shape) or int(not given.joint)))]
            aligned[i] = aligned[i].plus(given, array)
    return [inputs.plus(_OFFSET, np.zeros(())) for inputs in aligned]


def _usual(runner: Runner, given: Given, like: Array) -> np.ndarray:
    if not given.is_table:
        return np.zeros(given.shape if given.shape or given.joint else like.shape[-1:])
    with np.errstate(divide="ignore"):
        return np.log(runner.model.tables[given.names[0]])
