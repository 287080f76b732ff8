"""One choice of a `Trace` for many draws at once, for NumPy and JAX."""

from typing import Any, NamedTuple

import numpy as np

from contract.algebra.arithmetic import Arithmetic, Array, Number
from contract.program.trace import FIRST_TERM, TERMS, X_RANKS, Y_RANKS


class Tables(NamedTuple):
    """What choices read: a stage's buffer (cells, rows), the handed cells (cells, 1), and the lists of the trace."""

    buffer: Number
    handed: Number
    terms: Array
    ranks: Array


class Choice(NamedTuple):
    """One row of each field of a `Trace`, and of `Schedule.kept`."""

    step: Array
    known: Array
    chosen: Array
    places: Array


def choose(
    arithmetic: Arithmetic, tables: Tables, width: int, choice: Choice, states: Array, noise: Array, row: Any
) -> Array:
    """The states (labels chosen, draws), given `states` (labels, draws), and the noise and buffer row of each draw.

    `width` is at least the number of terms. Ties go to the first term, and a term of weight zero is never drawn.
    """
    xp, (step, known, chosen, places) = arithmetic.xp, choice
    term = np.arange(width, dtype=np.int32)
    offsets = tables.terms[step[FIRST_TERM] + xp.minimum(term, step[TERMS] - 1)]
    positions = [(states[known[:, 0]] * known[:, 1 + side, None]).sum(axis=0) for side in range(2)]

    def operand(side: int, first_rank: Any) -> Number:
        cell = offsets[:, side, None] + positions[side]
        cell = xp.where(first_rank < 0, cell, tables.ranks[xp.where(first_rank < 0, 0, first_rank + cell)])
        live, (start, is_handed) = (cell >= 0) & (term < step[TERMS])[:, None], places[side]
        own, shared = (
            xp.where(live & (is_handed == 0), start + cell, 0),
            xp.where(live & (is_handed != 0), start + cell, 0),
        )
        return tuple(
            xp.where(live, xp.where(is_handed != 0, handed[shared, 0], buffer[own, row]), zero)
            for buffer, handed, zero in zip(tables.buffer, tables.handed, arithmetic.zero, strict=True)
        )

    weights, *exponents = arithmetic.multiply(operand(0, step[X_RANKS]), operand(1, step[Y_RANKS]))
    if exponents:
        weights = arithmetic.to_real((weights, exponents[0] - exponents[0].max(axis=0)))
    if not arithmetic.picks_best:
        running = xp.cumsum(weights, axis=0)
        weights = (weights > 0) * (1 + (running > noise * running[-1]))
    pick, first = weights.argmax(axis=0), chosen[:, 3, None]
    listed = xp.maximum(tables.ranks[xp.where(first < 0, 0, first + positions[0] + pick)], 0)
    return xp.where(first < 0, pick // chosen[:, 1, None] % chosen[:, 2, None], listed).astype(np.int32)
