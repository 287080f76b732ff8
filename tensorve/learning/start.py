"""The kinds of start that EM can never leave, and the way out of each."""

from collections.abc import Collection, Iterable

import numpy as np

from tensorve.learning.counts import Tables
from tensorve.model import Model

_LIFT = 0.01
"""The share of a row that is spread evenly when its zeros are lifted."""


def without_symmetry(
    model: Model, tables: Tables, observed: np.ndarray, relevant: Iterable[int], rng: np.random.Generator
) -> Tables:
    """Scatters the tables of the children of each hidden variable that has two states which no child tells apart.

    Such states would get proportional counts, and so equal rows, in every iteration. The noise is large, since near
    the symmetric point the gains are small enough to pass for convergence. Zeros stay zeros.
    """
    uses: dict[int, set[tuple[str, int]]] = {}
    for position in relevant:
        for axis, parent in enumerate(model.scopes[position][:-1]):
            if not observed[parent]:
                uses.setdefault(parent, set()).add((str(model.factors[position].name), axis))
    # The copies of a template's variable have the same uses, and are looked at once.
    symmetric = [own for own in set(map(frozenset, uses.values())) if _has_twins(model, own)]
    alike = {name for own in symmetric for name, _ in own}
    return {
        name: _normalised(table * rng.gamma(2.0, size=table.shape)) if name in alike else table
        for name, table in tables.items()
    }


def hidden_tables(model: Model, observed: np.ndarray, relevant: Iterable[int]) -> set[str]:
    """The names of those that bear on the data, and have a variable that is not `observed`."""
    return {str(model.factors[at].name) for at in relevant if not observed[list(model.scopes[at])].all()}


def scattered(tables: Tables, names: Collection[str], free: Tables, rng: np.random.Generator) -> Tables:
    """With random rows in the named tables, wherever they are `free`. Zeros stay zeros."""
    return {
        name: np.where(free[name], _normalised((table > 0) * rng.gamma(1.0, size=table.shape)), table)
        if name in names
        else table
        for name, table in tables.items()
    }


def _has_twins(model: Model, uses: Iterable[tuple[str, int]]) -> bool:
    slices = [np.moveaxis(model.tables[name], axis, 0) for name, axis in uses]
    signatures = np.concatenate([table.reshape(len(table), -1) for table in slices], axis=1)
    return len(np.unique(signatures.round(12), axis=0)) < len(signatures)


def without_zeros(tables: Tables, free: Tables) -> Tables:
    """Lifts the zeros in the rows that are `free`."""
    lifted = {}
    for name, table in tables.items():
        rows = free[name] & ~table.all(axis=-1, keepdims=True)
        lifted[name] = np.where(rows, (1 - _LIFT) * table + _LIFT / table.shape[-1], table)
    return lifted


def unstuck(model: Model, tables: Tables, free: Tables) -> Tables:
    """Lifts the zeros that a fit could never leave, as complete data would in a table."""
    stuck = {name: tables[name] for factor in model.factors for name in factor.stuck_parameters if name in tables}
    return tables | without_zeros(stuck, free)


def _normalised(table: np.ndarray) -> np.ndarray:
    return table / table.sum(axis=-1, keepdims=True)
