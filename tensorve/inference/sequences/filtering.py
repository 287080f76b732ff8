"""Filtering: each step's posterior given the steps up to it, and the state from which later steps go on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from contract import is_foreign
from tensorve.cases.codes import Array, as_array
from tensorve.errors import EvidenceError
from tensorve.inference.compiled.runner import MARGINALS
from tensorve.inference.posterior import Posterior, Targets
from tensorve.inference.pytrees import pytree
from tensorve.inference.sequences.runner import SequenceRunner

_MOST_STEPS = 2**30


class FilterState(NamedTuple):
    """All that later steps need of earlier ones. Its size does not grow with their number."""

    log_carry: Array
    """(..., cells): the joint posterior of the variables that later steps reach back to."""
    log_evidence: Array
    """(..., 2): so far, as a whole number and a rest, so that it keeps its digits over many calls."""
    steps: Array
    """(...)"""


@pytree
class Filtered(Posterior):
    """A `Posterior` in which step t is given the steps up to t. Its `log_evidence` is of all steps since the first."""

    state: FilterState

    def tree_flatten(self) -> tuple[tuple[Array, ...], Targets]:
        leaves, targets = super().tree_flatten()
        return (*leaves, self.state), targets

    @classmethod
    def tree_unflatten(cls, targets: Targets, leaves: Iterable[Array]) -> "Filtered":
        *own, state = leaves
        found: Any = super().tree_unflatten(targets, own)
        found.state = state
        return found


def filtered(runner: SequenceRunner, arguments: tuple[Any, ...], state: Any, steps: int | None = None) -> Filtered:
    inputs, counts = runner.unpadded(*arguments, resumed=state is not None)
    if state is not None:
        state = _checked(state)
        inputs = inputs._replace(arrays=[*inputs.arrays, state.log_carry], before=state.steps)
    inputs = runner.with_steps(inputs, counts + ([] if steps is None else [(steps, "the prediction")]))
    kind = MARGINALS._replace(causal=True, resumed=state is not None)
    cells = runner.ready(kind, inputs)[0].compiled.carried
    if state is not None and state.log_carry.shape[-1] != cells:
        raise EvidenceError(
            f"The state carries {state.log_carry.shape[-1]:,} cells, but this call needs {cells:,}. Go on with the "
            "query that made it, and with likelihoods that reach equally far back."
        )
    result = runner.call(kind, inputs)
    backend, xp = result.backend, result.backend.xp
    carry = xp.where(result.nonzero[..., None], result.mapped(lambda own: own[..., :cells]).log_shares, -np.inf)
    lengths = inputs.steps if inputs.lengths is None else backend.array(inputs.lengths)
    taken = xp.full(result.nonzero.shape, 0, np.int32) + lengths
    if state is not None:
        result = result.times(state.log_evidence[..., 0], state.log_evidence[..., 1])
        taken = taken + backend.array(state.steps)
    shape = inputs.steps, runner.targets.cells
    by_step = result.mapped(lambda own: own[..., cells:].reshape(*own.shape[:-1], *shape))
    found = Filtered(runner.filtered[state is not None], by_step)
    arrays = carry, xp.stack([result.whole, result.part], axis=-1), xp.minimum(taken, _MOST_STEPS).astype(np.int32)
    found.state = FilterState(*map(result.deliver, arrays))
    return found


def _checked(state: Any) -> FilterState:
    if isinstance(state, tuple | list) and len(state) == len(FilterState._fields):
        own = FilterState(*(array if is_foreign(array) else as_array(array) for array in state))
        if own.log_carry.shape[:-1] == own.steps.shape and own.log_evidence.shape == (*own.steps.shape, 2):
            return own
    raise EvidenceError(f"Expected the `state` of an earlier result of filter, not this {type(state).__name__}.")
