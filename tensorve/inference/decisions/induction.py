"""The arithmetic of the stages, on any array library. A table has its variables' axes, and then one of rows."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from contract import Backend, einsum
from tensorve.inference.decisions.stages import Stages, Term
from tensorve.inference.plans import Scope
from tensorve.inference.posterior import Array

_ROWS = -1
"""The label of the last axis."""
_TIED = 64 * 2.0**-52
"""By what share two options may differ, and still count as equally good."""


class Solution(NamedTuple):
    """An axis of rows has length one where they are all alike."""

    expected_utility: Array
    options: Array | None
    """(options, rows), for the first of the pending decisions."""
    utilities: dict[int, Array]
    """For each pending decision, (..., options, rows)."""


def conditional(backend: Backend, joint: Array, *, log: bool) -> Array:
    """From a joint table or its logarithms, that of its first variable given the others. It is zero where those are
    impossible."""
    xp, weights = backend.xp, joint.reshape(len(joint), prod(joint.shape[1:]))
    if log:
        top = backend.constant(weights).max(axis=0)
        possible = top > -np.inf
        weights = xp.exp(xp.where(possible, weights - xp.where(possible, top, 0), -np.inf))
    total = weights.sum(axis=0)
    return (weights * (1 / (total + (total == 0)))).reshape(joint.shape)


def best_codes(backend: Backend, utilities: Array, axis: int) -> Array:
    """The first option that is the best within rounding."""
    xp, top = backend.xp, utilities.max(axis=axis, keepdims=True)
    is_best = utilities >= top - _TIED * xp.abs(top)
    # NumPy's argmax is slow along a short axis.
    count = utilities.shape[axis]
    countdown = np.arange(count, 0, -1, dtype=np.min_scalar_type(-1 - count)).reshape(-1, *[1] * (-1 - axis))
    return count - (is_best * countdown).max(axis=axis)


def solve(backend: Backend, stages: Stages, chances: Mapping[Scope, Array], utilities: Sequence[Array]) -> Solution:
    """`chances` has each of the stages' conditionals."""
    xp, sizes, weights = backend.xp, stages.diagram.sizes, stages.diagram.weights.values()
    tables = [weight * table for weight, table in zip(weights, utilities, strict=True)]

    def total(terms: Sequence[Term], scope: Scope) -> Array:
        start = backend.array(np.zeros([*(sizes[variable] for variable in scope), 1]))
        return sum((_averaged(tables[term.number], term, chances, scope) for term in terms), start)

    found = {}
    for decision, terms, scope in stages.stages:
        found[decision] = total(terms, (*scope, decision))
        tables.append(xp.max(found[decision], axis=-2))
    if not stages.stages:
        return Solution(total(stages.rest, ()), None, found)
    # The last maximum is the first decision's. Its options are averaged in the same way.
    *others, own = stages.rest
    first, fixed = stages.pending[0], total(others, ())
    options = _averaged(found[first], own._replace(scope=(*own.scope, first)), chances, (first,))
    return Solution(fixed + total([own], ()), fixed + options, found)


def _averaged(table: Array, term: Term, chances: Mapping[Scope, Array], wanted: Scope) -> Array:
    """The result has an axis for each of `wanted`, of length one where it does not depend on that."""
    scope = [*term.scope, _ROWS]
    for own in term.conditionals:
        # Counted from zero, the labels of like steps are equal, and so share a plan.
        labels = {label: i for i, label in enumerate(dict.fromkeys([*own, *scope]))}
        after = [*(label for label in labels if label not in (own[0], _ROWS)), _ROWS]
        a, b, result = ([labels[label] for label in each] for each in ((*own, _ROWS), scope, after))
        table, scope = einsum(chances[own], a, table, b, result), after
    shape = [table.shape[scope.index(label)] if label in scope else 1 for label in (*wanted, _ROWS)]
    return table.transpose([scope.index(label) for label in (*wanted, _ROWS) if label in scope]).reshape(shape)
