"""A dynamic network: a template for one slice of time, with no length of its own."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from tensorve.errors import ModelError, suggest
from tensorve.model.copying import add_copies, check_count, copy_name, kind_of, known_names, renamed
from tensorve.model.factor import Factor, factor_tuple
from tensorve.model.networks import BayesianNetwork, MarkovNetwork, Model
from tensorve.text import abridged, plural

MAX_LAG = 1000
_LAGGED = re.compile(r"(.+)\[t-([1-9][0-9]{0,8})\]", re.DOTALL)


def lagged(name: str, lag: int) -> str:
    """What a slice calls the copy of a variable that is so many steps back."""
    return f"{name}[t-{lag}]" if lag else name


class _Axes(dict[str, tuple[str, ...]]):
    """The states of each variable, which its earlier copies have too."""

    moving: frozenset[str]

    def split(self, name: Any) -> tuple[str, int]:
        """The variable and the lag. Raises `KeyError` for a name that is neither."""
        if name in self:
            return name, 0
        found = _LAGGED.fullmatch(name) if isinstance(name, str) else None
        if not found or found[1] not in self.moving:
            raise KeyError(name)
        if int(found[2]) > MAX_LAG:
            raise ModelError(f"{name!r} reaches further back than the limit of {MAX_LAG:,} steps.")
        return found[1], int(found[2])

    def __missing__(self, name: str) -> tuple[str, ...]:
        return self[self.split(name)[0]]


class DynamicNetwork:
    """Slices of the same kind as `first`, for sequences of any length. It is immutable, and equal only to itself.

    Args:
        first: Slice 0. Its variables are those of every slice.
        transition: The factors of the later slices. In them "Z" is the slice's own copy of `Z`, "Z[t-1]" the one
            before, and so on. A factor that reaches k steps back serves from slice k on. In a Bayesian network a slice
            gives each variable the table that reaches furthest back among those that can serve, or else its first.
        shared: Variables of `first` that do not change in time.
        final: For a Markov network, more factors on the last slice of each sequence.

    Attributes:
        variables, states, index, codes, sizes: Those of `first`.
        transition, final: The factors, each with its name. One that was given none is called after its child, "Z[t]",
            or by its position, "f0[t]" and "f0[end]". One from `first.factors` keeps its name, and so stays tied.
        lag: How far back any factor reaches, and at least 1.
        slices: The factors of slices 0 to `lag`, each as a Markov network. All later ones are as the last.
        end: The same for `final`.
        tables: The table of each factor name.
        axes: `states`, but it also knows names such as "Z[t-1]".
    """

    first: Model
    transition: tuple[Factor, ...]
    final: tuple[Factor, ...]
    shared: tuple[str, ...]
    lag: int
    slices: tuple[Model, ...]
    end: Model
    tables: Mapping[str, np.ndarray]
    axes: _Axes

    def __init__(
        self, first: Model, transition: Iterable[Factor], shared: str | Iterable[str] = (), final: Iterable[Factor] = ()
    ) -> None:
        static, axes = known_names(first, shared), _Axes(first.states)
        axes.moving = frozenset(first.variables) - static
        vars(self).update(first=first, axes=axes, shared=tuple(name for name in first.variables if name in static))
        given, last = factor_tuple(transition), factor_tuple(final)
        if last and self.is_bayesian:
            raise ModelError(
                "A Bayesian network has no final factors. Use a Markov network, or observe the last slice."
            )
        steps, ends = self._named(given), [self._named_final(*pair) for pair in enumerate(last)]
        vars(self).update(lag=max((order for order, _ in steps), default=1))
        groups = [list(first.factors), *(self._due(steps, t) for t in range(1, self.lag + 1)), ends]
        # A model of all kinds of slice checks them together, and normalises and ties their tables.
        checked = self._unrolled(groups[:-1], ends, self.lag + 1)
        finished = iter(checked.factors)
        groups = [[next(finished).renamed(own.variables, own.name) for own in group] for group in groups]
        states = {**axes, **{name: axes[name] for group in groups for own in group for name in own.variables}}
        *slices, end = (MarkovNetwork(states, group) for group in groups)
        by_place = {(own.name, own.variables): own for group in groups for own in group}
        transition = tuple(by_place[own.name, own.variables] for _, own in steps)
        vars(self).update(
            slices=tuple(slices), end=end, tables=checked.tables, transition=transition, final=end.factors
        )

    def __getattr__(self, name: str) -> Any:
        if name not in ("variables", "states", "index", "codes", "sizes", "labels_of"):
            raise AttributeError(f"A DynamicNetwork has no attribute {name!r}.")
        return getattr(self.first, name)

    @property
    def is_bayesian(self) -> bool:
        return isinstance(self.first, BayesianNetwork)

    def reach(self, names: Iterable[str]) -> int:
        """How many steps back the earliest of these lies."""
        return max((self.axes.split(name)[1] for name in names), default=0)

    def _named(self, factors: tuple[Factor, ...]) -> list[tuple[int, Factor]]:
        """Each with the first slice that it serves."""
        orders, named = [self._order(factor) for factor in factors], []
        taken = {factor.name for factor in (*factors, *self.first.factors)}
        pairs = list(zip(orders, factors, strict=True))
        furthest = {factor.variables[-1:]: order for order, factor in sorted(pairs, key=lambda pair: pair[0])}
        for position, (order, factor) in enumerate(pairs):
            default = f"f{position}[t]"
            if self.is_bayesian:
                step = "t" if order == furthest[factor.variables[-1:]] else f"t={order}"
                default = f"{factor.variables[-1]}[{step}]"
            if factor.name is None and default in taken:
                raise ModelError(
                    f"The transition factor over {factor.variables} would be called {default!r}, but another factor "
                    "has that name. Give it a name of its own."
                )
            named.append((order, renamed(factor.ordered(self.axes), {}, default)))
        return named

    def _order(self, factor: Factor) -> int:
        try:
            order = max(1, self.reach(factor.variables))
        except KeyError as error:
            names = [*self.variables, *(lagged(name, 1) for name in self.variables if name in self.axes.moving)]
            raise ModelError(
                f"The transition factor over {factor.variables} uses {error.args[0]!r}, which is neither in this slice "
                f"nor in an earlier one. {suggest(error.args[0], names)}"
            ) from None
        if self.is_bayesian and not self.axes.moving.intersection(factor.variables[-1:]):
            raise ModelError(
                f"The transition factor over {factor.variables} must end with its child, a variable of this slice "
                "that is not shared. Put the parents first."
            )
        return order

    def _named_final(self, position: int, factor: Factor) -> Factor:
        for name in factor.variables:
            if name not in self.axes:
                raise ModelError(
                    f"The final factor over {factor.variables} uses {name!r}, which is not a variable of the last "
                    f"slice. {suggest(name, self.variables)}"
                )
        return renamed(factor.ordered(self.axes), {}, f"f{position}[end]")

    def _due(self, steps: list[tuple[int, Factor]], t: int) -> list[Factor]:
        serving = [(order, factor) for order, factor in steps if order <= t]
        if not self.is_bayesian:
            return [factor for _, factor in serving]
        best = {factor.variables[-1]: order for order, factor in sorted(serving, key=lambda pair: pair[0])}
        unserved = self.axes.moving - best.keys()
        kept = [own for own in self.first.factors if own.variables[-1] in unserved]
        return [factor for order, factor in serving if order == best[factor.variables[-1]]] + kept

    def unroll(self, n: int) -> Model:
        """The ordinary model of `n` slices, in which copy `i` of `Z` is called `Z[i]`."""
        check_count(n)
        return self._unrolled([own.factors for own in self.slices], self.final, n)

    def _unrolled(self, slices: list[Any], final: Iterable[Factor], n: int) -> Model:
        states = {name: self.states[name] for name in self.shared}
        moving = [name for name in self.variables if name in self.axes.moving]
        earlier = {name: self.axes.split(name) for group in slices for own in group for name in own.variables}
        factors: list[Factor] = []
        for t in range(n):
            names = add_copies(states, self.first, moving, t)
            names.update({name: copy_name(variable, t - lag) for name, (variable, lag) in earlier.items() if lag})
            factors += [renamed(factor, names) for factor in slices[min(t, len(slices) - 1)]]
        return kind_of(self.first)(states, factors + [renamed(factor, names) for factor in final])

    @cached_property
    def table_scopes(self) -> Mapping[str, list[tuple[str, ...]]]:
        """As for a `Model`."""
        uses: dict[str, list[tuple[str, ...]]] = {}
        for model in (*self.slices, self.end):
            for name, scopes in model.table_scopes.items():
                uses.setdefault(name, []).extend(scopes)
        return MappingProxyType(uses)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A DynamicNetwork is immutable. Build a new one from its parts.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.first, self.transition, self.shared, self.final)

    def __repr__(self) -> str:
        kind, tables = "Bayesian" if self.is_bayesian else "Markov", plural(len(self.tables), "table")
        variables = f"{plural(len(self.variables), 'variable')} ({abridged(self.variables)})"
        return f"<DynamicNetwork: {kind}, {variables}, lag {self.lag}, {tables}>"
