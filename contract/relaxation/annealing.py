"""Simulated annealing on the states of labels, for a large product where mini-buckets are a poor guide.

Importing this module loads Numba.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from contract.compiling import kernel
from contract.planning.elimination import Scope, strides_of

_COOLING, _STAGES = 1e-4, 60


def annealed(
    scopes: Sequence[Scope], logs: Sequence[np.ndarray], sizes: Sequence[int], lookups: float, seed: int
) -> np.ndarray:
    """The states that it ends in, after about so many lookups. A zero counts as worse than any other entry."""
    cells = np.concatenate([table.ravel() for table in logs])
    starts = np.array(list(accumulate((table.size for table in logs[:-1]), initial=0)))
    finite = np.where(cells > -np.inf, cells, np.nan)
    spans = np.nan_to_num(np.fmax.reduceat(finite, starts) - np.fmin.reduceat(finite, starts))
    cells = np.maximum(cells, np.nan_to_num(np.fmin.reduce(finite)) - 2 * spans.max() - 1)
    uses = [(label, i, step) for i, scope in enumerate(scopes) for label, step in strides_of(scope, sizes).items()]
    labels, tables, strides = np.ascontiguousarray(np.array(sorted(uses)).T)
    sweeps = max(1, int(lookups / _STAGES / np.array(sizes)[labels].sum()))
    temperatures = (2 * spans.max() or 1) * np.geomspace(1, _COOLING, _STAGES).repeat(sweeps)
    states, firsts = np.zeros(len(sizes), np.int32), labels.searchsorted(np.arange(len(sizes) + 1))
    _sweep((firsts, tables, strides, np.array(sizes)), cells, starts, temperatures, states, np.empty(max(sizes)), seed)
    return states


@kernel
def _sweep(graph: Any, cells: Any, places: Any, temperatures: Any, states: Any, scores: Any, seed: int) -> None:
    """Each label in turn is drawn given the others. `places` has the cell that each table is at."""
    (firsts, tables, strides, sizes), bits = graph, np.uint64(seed)
    for temperature in temperatures:
        for label in range(len(sizes)):
            old, new, size = states[label], 0, sizes[label] * (firsts[label] < firsts[label + 1])
            for x in range(size):
                bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                scores[x] = -temperature * np.log(-np.log(((bits >> np.uint64(12)) + 0.5) * 2.0**-52))
            for use in range(firsts[label], firsts[label + 1]):
                for x in range(size):
                    scores[x] += cells[np.uint64(places[tables[use]] + (x - old) * strides[use])]
            for x in range(1, size):
                new = x if scores[x] > scores[new] else new
            states[label] = new
            for use in range(firsts[label], firsts[label + 1] if new != old else 0):
                places[tables[use]] += (new - old) * strides[use]
