"""Rewrites a product of constant tables into one that has the same total and is easier to contract.

Three of the rules leave the product itself as it is. Tables over one scope are multiplied. A table loses an axis along
which it is constant. A variable that has only one possible state, or that is another variable under other labels, is
replaced in every table but one, which still ties it to the rest. The fourth rule sums out a variable that nothing
asks about, if that leaves a constant or a table over one variable.
"""

from collections.abc import Collection, Sequence
from itertools import count
from math import frexp, prod
from typing import NamedTuple

import numpy as np

from contract import Relation
from contract.planning import is_narrow
from tensorve import thresholds
from tensorve.inference.plans import Scope
from tensorve.inference.simplifying.probing import probe

Table = np.ndarray | Relation
Leaf = tuple[Scope, Table]

_ROUNDING = 8 * np.finfo(float).eps
_SMALLEST = 1e-150
"""Two tables whose positive entries lie between this and one have a product that cannot underflow."""
_LARGEST_POWER = 1000


class Simplified(NamedTuple):
    leaves: list[tuple[Scope, Table | int]]
    followers: list[Leaf]
    """For each variable that was summed out, its table given others, with its own axis last and parents first."""


def simplify(
    leaves: Sequence[tuple[Scope, Table | int]],
    sizes: Sequence[int],
    kept: Collection[int],
    *,
    maximum: bool,
    runs: float,
) -> Simplified:
    """The variables `kept` are not summed out. With `maximum`, the total is the largest product and not their sum.

    A leaf with a number in place of its table is not constant, and stays as it is. The result is expected to
    be contracted `runs` times, which sets the effort.
    """
    unknown = [leaf for leaf in leaves if isinstance(leaf[1], int)]
    product = _Product(sizes, {*kept, *(variable for scope, _ in unknown for variable in scope)}, maximum)
    for scope, table in leaves:
        if not isinstance(table, int):
            product.add(scope, table)
    for _ in range(thresholds.PROBING_ROUNDS):
        product.settle()
        scopes = (scope for scope, _ in (*unknown, *product.leaves.values()))
        if (
            not product.scalar
            or is_narrow(scopes, sizes, thresholds.CELLS_TO_PROBE / max(1, runs))
            or not product.add_implied()
        ):
            break
    product.settle()
    whole, rest = divmod(abs(product.exponent), _LARGEST_POWER)
    powers = np.ldexp(1.0, np.sign(product.exponent) * np.array([_LARGEST_POWER] * whole + [rest]))
    scalars = [((), np.array(value)) for value in (product.scalar, *powers) if value != 1]
    if not product.scalar:
        return Simplified([*unknown, ((), np.zeros(()))], [])
    lone = [((v,), np.ones(sizes[v])) for v, holders in product.holders.items() if not holders and sizes[v] > 1]
    return Simplified([*unknown, *product.leaves.values(), *lone, *scalars], product.followers[::-1])


class _Product:
    """`scalar * 2 ** exponent` times the `leaves`, summed over the variables that have no follower."""

    def __init__(self, sizes: Sequence[int], kept: Collection[int], maximum: bool) -> None:
        self.sizes, self.kept, self.reduce = sizes, kept, np.max if maximum else np.sum
        self.scalar, self.exponent, self.followers = 1.0, 0, list[Leaf]()
        self.leaves: dict[int, Leaf] = {}
        self.holders: dict[int, dict[int, None]] = {}
        self.by_scope: dict[frozenset[int], int] = {}
        self.pending: dict[int, None] = {}
        """The variables whose tables have changed."""
        self.replaced: set[int] = set()
        self.keys = count()

    def add(self, scope: Scope, table: Table) -> None:
        for variable in scope:
            self.pending[variable] = None
            self.holders.setdefault(variable, {})
        if isinstance(table, Relation) and table.size <= thresholds.SIMPLIFIED_CELLS:
            table = table.dense()
        if not isinstance(table, Relation):
            scope, table = _without_constant_axes(scope, np.asarray(table))
            twin = self.by_scope.get(frozenset(scope))
            if twin is not None and (merged := self._multiplied([(scope, table), self.leaves[twin]], scope)):
                self._remove(twin)
                scope, table = _without_constant_axes(scope, self._scaled(*merged))
            if not scope:
                mantissa, exponent = frexp(float(table))
                self.scalar, more = frexp(self.scalar * mantissa)
                self.exponent += exponent + more
                return
        self.leaves[key := next(self.keys)] = scope, table
        self.by_scope[frozenset(scope)] = key
        for variable in scope:
            self.holders[variable][key] = None

    def _remove(self, key: int) -> Leaf:
        scope, table = self.leaves.pop(key)
        if self.by_scope.get(frozenset(scope)) == key:
            del self.by_scope[frozenset(scope)]
        for variable in scope:
            del self.holders[variable][key]
        self.pending.update(dict.fromkeys(scope))
        return scope, table

    def _scaled(self, table: np.ndarray, exponent: int) -> np.ndarray:
        self.exponent += exponent
        return table

    def _multiplied(self, leaves: list[Leaf], scope: Scope) -> tuple[np.ndarray, int] | None:
        """A table over `scope` and a power of two, unless their product might be out of range."""
        product, exponent = np.ones([1] * len(scope)), 0
        for own, table in leaves:
            if isinstance(table, Relation):
                return None
            top = frexp(table.max())[1] - 1
            if table.min(where=table > 0, initial=np.inf) < np.ldexp(_SMALLEST, top):
                return None
            if product.min(where=product > 0, initial=1) < _SMALLEST or product.max() > 1 / _SMALLEST:
                return None
            axes = [own.index(variable) for variable in scope if variable in own]
            shape = [self.sizes[variable] if variable in own else 1 for variable in scope]
            product, exponent = product * np.ldexp(table, -top).transpose(axes).reshape(shape), exponent + top
        return product, exponent

    def settle(self) -> None:
        """Applies the rules that need only one variable's tables, until none applies."""
        while self.pending and self.scalar:
            variable = self.pending.popitem()[0]
            if variable in self.holders and not self._replace(variable) and variable not in self.kept:
                self._sum_out(variable)

    def _replace(self, variable: int) -> bool:
        """Whether one of its tables shows that it is forced, or another variable in disguise."""
        holders = self.holders[variable]
        for key in holders if len(holders) > 1 else ():
            scope, table = self.leaves[key]
            if len(scope) > 2 or isinstance(table, Relation) or np.count_nonzero(table) > min(table.shape):
                continue
            live = (table if scope[-1] == variable else table.T).reshape(-1, self.sizes[variable]) > 0
            source = tuple(other for other in scope if other != variable)
            if live.sum(axis=1).max() > 1 or live.sum(axis=0).max() > 1 or not self.replaced.isdisjoint(source):
                continue
            if len(live) <= self.sizes[variable] and all(isinstance(self.leaves[k][1], np.ndarray) for k in holders):
                self.replaced.add(variable)
                for other in [other for other in holders if other != key]:
                    self.add(*_substituted(self._remove(other), variable, source, live.argmax(axis=1)))
                return True
        return False

    def _sum_out(self, variable: int) -> None:
        if len(self.holders[variable]) > thresholds.SIMPLIFIED_TABLES:
            return
        holders = list(self.holders[variable])
        leaves = [self.leaves[key] for key in holders]
        others = tuple(dict.fromkeys(other for scope, _ in leaves for other in scope if other != variable))
        scope, cells = (*others, variable), prod(self.sizes[other] for other in others)
        if len(leaves) == 1 and isinstance(table := leaves[0][1], Relation):
            codes = table.codes[[leaves[0][0].index(own) for own in scope]]
            if len(table) == cells == np.unique(codes[:-1], axis=1).shape[1]:
                self._remove(holders[0])
                self._follow(scope, Relation(tuple(self.sizes[own] for own in scope), codes))
            return
        if len(leaves) > 1 and cells * self.sizes[variable] > thresholds.SIMPLIFIED_CELLS:
            return
        if not (merged := self._multiplied(leaves, scope)):
            return
        product = np.broadcast_to(merged[0], [self.sizes[own] for own in scope])
        total = self.reduce(product, axis=-1)
        left, rest = _without_constant_axes(others, total, _ROUNDING)
        if len(left) <= 1:
            for key in holders:
                self._remove(key)
            self.add(left, self._scaled(rest, merged[1]))
            self._follow(scope, product / np.where(total > 0, total, 1)[..., None])

    def _follow(self, scope: Scope, table: Table) -> None:
        self.followers.append((scope, table))
        del self.holders[scope[-1]]

    def add_implied(self) -> bool:
        """Whether probing has found anything new."""
        tables = [
            (scope, table)
            for scope, table in self.leaves.values()
            if isinstance(table, np.ndarray) and self.replaced.isdisjoint(scope)
        ]
        implied, is_new = probe(tables, self.sizes), False
        for variable, allowed in implied.allowed.items():
            known = self.leaves.get(self.by_scope.get(frozenset([variable]), -1))
            if not known or np.asarray(known[1])[~allowed].any():
                self.add((variable,), allowed.astype(float))
                is_new = True
        for variable, (source, states) in implied.functions.items():
            self.add((source, variable), (states[:, None] == np.arange(self.sizes[variable])).astype(float))
        return is_new or bool(implied.functions)


def _without_constant_axes(scope: Scope, table: np.ndarray, tolerance: float = 0.0) -> tuple[Scope, np.ndarray]:
    for axis in reversed(range(len(scope))):
        first = table[(*[slice(None)] * axis, slice(1))]
        if (abs(table - first) <= tolerance * first if tolerance else table == first).all():
            scope, table = scope[:axis] + scope[axis + 1 :], first.squeeze(axis)
    return scope, table


def _substituted(leaf: Leaf, variable: int, source: Scope, states: np.ndarray) -> Leaf:
    """With `variable` in the state that `states` gives for each state of `source`, which is one variable or none."""
    scope, table = leaf
    axis = scope.index(variable)
    table, rest = np.moveaxis(np.asarray(table).take(states, axis), axis, -1), scope[:axis] + scope[axis + 1 :]
    if not source:
        return rest, table[..., 0]
    if source[0] in rest:
        table, rest = table.diagonal(0, rest.index(source[0]), -1), tuple(v for v in rest if v not in source)
    return rest + source, table
