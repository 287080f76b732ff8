"""Mini-buckets: elimination in which a label's tables are multiplied in several groups if one would be too large."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

from contract.planning.elimination import Scope


class Bucket(NamedTuple):
    """Some tables whose first label is eliminated from their product. Buckets of one label lie side by side."""

    scope: Scope
    """In the order of elimination."""
    operands: list[int]
    children: list[int]
    """The earlier buckets whose results it takes."""


def mini_buckets(
    scopes: Sequence[Scope],
    sizes: Sequence[int],
    order: Sequence[int],
    cells: float = inf,
    labels: float = inf,
    priorities: Sequence[float] = (),
) -> list[Bucket]:
    """None has more `cells` or `labels`, unless one of its operands has. `order` has every label of the scopes.

    Large tables are placed first, and among equals those whose labels have the highest `priorities`.
    """
    ranks, buckets = {label: rank for rank, label in enumerate(order)}, list[Bucket]()
    waiting: dict[int, list[tuple[frozenset[int], bool, int]]] = defaultdict(list)

    def size(scope: frozenset[int]) -> int:
        return prod(map(sizes.__getitem__, scope))

    def priority(scope: frozenset[int]) -> float:
        return sum(map(priorities.__getitem__, scope)) if priorities else 0

    for operand, scope in enumerate(scopes):
        if scope:
            waiting[min(scope, key=ranks.__getitem__)].append((frozenset(scope), False, operand))
    for label in order:
        tables = waiting.pop(label, [])
        whole = frozenset().union(*(own for own, _, _ in tables))
        groups = [(whole, tables)] if tables and size(whole) <= cells and len(whole) <= labels else []
        for table in () if groups else sorted(tables, key=lambda table: (-size(table[0]), -priority(table[0]))):
            # It joins the group that it enlarges least.
            growths = [
                (size(table[0] - own), i)
                for i, (own, _) in enumerate(groups)
                if table[0] <= own or (size(own | table[0]) <= cells and len(own | table[0]) <= labels)
            ]
            if growths:
                own, members = groups[i := min(growths)[1]]
                groups[i] = own | table[0], [*members, table]
            else:
                groups.append((table[0], [table]))
        for own, members in groups:
            scope = tuple(sorted(own, key=ranks.__getitem__))
            if len(scope) > 1:
                waiting[scope[1]].append((own - {label}, True, len(buckets)))
            operands, children = ([i for _, is_child, i in members if is_child == kind] for kind in (False, True))
            buckets.append(Bucket(scope, operands, children))
    return buckets
