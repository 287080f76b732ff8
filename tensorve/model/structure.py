"""What a model's graph says by itself: children, an order, Markov blankets and independence."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from tensorve.errors import ModelError, suggest

Names = str | Iterable[str]
Node = TypeVar("Node", int, str)


def position_of(model: Any, name: Any, role: str) -> int:
    if isinstance(name, str) and name in model.index:
        return model.index[name]
    raise ModelError(f"The {role} {name!r} is not a variable of the model. {suggest(name, model.variables)}")


def positions_of(model: Any, names: Names, role: str) -> tuple[int, ...]:
    """Of distinct variables; a bare string is one."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return (position_of(model, names, role),)
    names = list(names)
    positions = tuple([position_of(model, name, role) for name in names])
    if len(set(positions)) < len(positions):
        repeated = next(name for i, name in enumerate(names) if name in names[:i])
        raise ModelError(f"The {role} {repeated!r} is named twice. Name each variable once.")
    return positions


def reached(
    start: Iterable[Node], links: Callable[[Node], Iterable[Node]], stops: Callable[[Node], bool] = lambda _: False
) -> set[Node]:
    """These variables, and all that `links` leads to from them. A walk ends at a variable that `stops` it."""
    seen = set(pending := list(start))
    while pending:
        for other in links(pending.pop()):
            if other not in seen:
                seen.add(other)
                if not stops(other):
                    pending.append(other)
    return seen


class Structured:
    """The part of a model that looks at scopes alone."""

    variables: tuple[str, ...]
    scopes: tuple[tuple[int, ...], ...]

    @cached_property
    def holders(self) -> Sequence[Sequence[int]]:
        """For each variable position, the positions of the factors that have it."""
        holders: list[list[int]] = [[] for _ in self.variables]
        for position, scope in enumerate(self.scopes):
            for variable in scope:
                holders[variable].append(position)
        return holders

    def needed_factors(self, variables: Iterable[int]) -> tuple[int, ...]:
        """The positions of the factors that bear on these variables."""
        return tuple(range(len(self.scopes)))

    def neighbours(self, variable: int, counts: Callable[[int], bool] = lambda _: True) -> Iterator[int]:
        """The variables of each factor that has this one and `counts`."""
        return (other for position in self.holders[variable] if counts(position) for other in self.scopes[position])

    def markov_blanket(self, name: str) -> tuple[str, ...]:
        """The variables that share a factor with this one. Given them, it is independent of all others.

        In a Bayesian network they are its parents, its children and its children's other parents.
        """
        variable = position_of(self, name, "name")
        return tuple(self.variables[other] for other in sorted(set(self.neighbours(variable)) - {variable}))

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether the graph makes the `first` variables independent of the `second` once those `given` are observed.

        In a Markov network that is so if every path between them passes through one that is given.
        """
        a, b, blocked = (set(positions_of(self, names, "name")) for names in (first, second, given))
        counts = set(self.needed_factors(a | b | blocked)).__contains__
        return reached(a - blocked, lambda v: self.neighbours(v, counts), blocked.__contains__).isdisjoint(b - blocked)


def children_of(parents: Mapping[str, Collection[str]]) -> dict[str, tuple[str, ...]]:
    children: dict[str, list[str]] = {name: [] for name in parents}
    for child, own in parents.items():
        for parent in own:
            children[parent].append(child)
    return {name: tuple(own) for name, own in children.items()}


def acyclic_order(
    names: Sequence[str], parents: Sequence[Sequence[int]], error: Callable[[list[int], str], Exception]
) -> tuple[int, ...]:
    """Parents before children, and otherwise by position. `error` is given a cycle, and the same as text."""
    children: list[list[int]] = [[] for _ in parents]
    for child, own in enumerate(parents):
        for parent in own:
            children[parent].append(child)
    waiting = [len(own) for own in parents]
    ready = [variable for variable, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for child in children[order[-1]]:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, child)
    if len(order) < len(parents):
        cycle = _find_cycle(parents, set(order))
        path = [names[variable] for variable in cycle]
        shown = path if len(path) <= 20 else [*path[:10], f"({len(path) - 15} more)", *path[-5:]]
        raise error(cycle, " -> ".join(shown))
    return tuple(order)


def _find_cycle(parents: Sequence[Sequence[int]], ordered: set[int]) -> list[int]:
    """A cycle along the arcs, with its first variable again at the end."""
    # Every unordered variable has an unordered parent, so a walk upwards must come back on itself.
    variable = next(variable for variable in range(len(parents)) if variable not in ordered)
    walk: dict[int, int] = {}
    while variable not in walk:
        walk[variable] = len(walk)
        variable = next(parent for parent in parents[variable] if parent not in ordered)
    return [variable, *reversed(list(walk)[walk[variable] :])]
