"""The choices of a `Trace` as a few scans, each over a run of choices with like numbers of terms."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from contract.algebra.arithmetic import Arithmetic, Array
from contract.machines import choice
from contract.machines.xla.tables import Tables, joined
from contract.program.partition import runs_of_like_width
from contract.program.stage import Stage
from contract.program.trace import TERMS

_SCAN_SHARE = 0.25
"""A run gets a scan of its own if that spares this share of all terms in padding."""


def follow(arithmetic: Arithmetic, stage: Stage, tables: Tables, noise: Array) -> Array:
    """The states, shaped as the noise is."""
    assert stage.trace
    (rows, draws, labels), trace, handed = noise.shape, stage.trace, tables.handed_starts
    pieces, starts = tables.pieces([stage.one, *(table for table in stage.kept if table not in handed)])
    places = [(handed[table], True) if table in handed else (starts[table], False) for table in stage.kept]
    choices = choice.Choice(trace.steps, trace.known, trace.chosen, np.array(places, np.int32).reshape(-1, 2, 2))
    read = choice.Tables(
        joined(pieces), tuple(map(jnp.asarray, tables.handed)), jnp.asarray(trace.terms), jnp.asarray(trace.ranks)
    )
    row, by_label = jnp.arange(rows * draws) // max(1, draws), noise.reshape(rows * draws, labels).T

    def turn(width: int, states: Array, own: Any) -> tuple[Array, None]:
        chosen = own.chosen[:, 0]
        return states.at[chosen].set(
            choice.choose(arithmetic, read, width, own, states, by_label[jnp.minimum(chosen[0], labels - 1)], row)
        ), None

    states, widths = jnp.pad(by_label.astype(np.int32), ((0, trace.spares - labels), (0, 0))), trace.steps[:, TERMS]
    for start, stop in runs_of_like_width(widths, np.ones_like(widths), _SCAN_SHARE * widths.sum()):
        run = choice.Choice(*(field[start:stop] for field in choices))
        states, _ = lax.scan(partial(turn, int(widths[start:stop].max())), states, run)
    return states[:labels].T.reshape(noise.shape)
