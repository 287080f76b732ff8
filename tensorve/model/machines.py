"""A factor that is a finite-state machine over its variables, and that inference takes as a chain of small links."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from math import prod
from typing import Any, Self

import numpy as np

from contract import Relation, TooLargeError
from tensorve.errors import ModelError
from tensorve.model.arrays import freeze
from tensorve.model.factor import Factor, Slot, States, check_can_be_written_out, check_name
from tensorve.text import plural

MAX_MOVES = 1 << 23
_WHOLE_CELLS, _DENSE_CELLS = 16, 1 << 13
"""A table of up to the first size is not worth helpers. A link of over the second is kept as a list."""
_REJECTED = -1


class Fixed(Factor):
    """A factor that has no parameters, and whose table is written out only on demand."""

    decomposes = helpers_may_be_maximised = True

    def __init__(self, variables: tuple[str, ...], name: str | None, **fields: Any) -> None:
        check_name(name, variables)
        common = {"variables": variables, "name": name, "labels": (None,) * len(variables)}
        for field, value in (common | fields).items():
            object.__setattr__(self, field, value)

    def _fields(self) -> dict[str, Any]:
        return {field: value for field, value in vars(self).items() if field != "values"}

    def renamed(self, variables: Iterable[str], name: str | None) -> Self:
        return _restore(type(self), tuple(variables), name, self._fields())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.variables, self.name, self._fields())

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        return {}

    @property
    def parameter_scopes(self) -> dict[str, tuple[str, ...]]:
        return {}

    def with_parameters(self, tables: Mapping[str, np.ndarray]) -> Self:
        return self


def _restore(kind: Any, variables: tuple[str, ...], name: str | None, fields: dict[str, Any]) -> Any:
    Fixed.__init__(factor := object.__new__(kind), variables, name, **fields)
    return factor


class Rule(Fixed):
    """A machine that waits for a model. `bind` makes it from the labels of each variable."""

    awaits_states = True
    kind: str
    bind: Callable[[list[Sequence[str]]], "Machine"]

    def ordered(self, states: States) -> "Machine":
        return self.bind([states[name] for name in self.variables]).renamed(self.variables, self.name)

    @property
    def values(self) -> np.ndarray:  # type: ignore[override]
        raise ModelError(f"This {self.kind} has no table until a model gives it labels. Take it from `model.factors`.")

    def _repr_html_(self) -> Any:
        return None

    def __repr__(self) -> str:
        return f"<{self.kind} over {plural(len(self.variables), 'variable')}>"


class Link(Fixed):
    """One large piece of a machine."""

    relation: Relation

    @property
    def shape(self) -> tuple[int, ...]:
        return self.relation.shape

    @property
    def table(self) -> Relation:
        return self.relation

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        check_can_be_written_out(self)
        return freeze(self.relation.dense(), "a link")


class Machine(Fixed):
    """Reads one symbol from each of its inputs in turn.

    Attributes:
        symbols: For each input, the symbol that each of its states is read as.
        moves: For each input, (states before it, symbols): the state after it, or -1 where the factor is zero.
        outputs: If the last variable is an output, its distribution in each final state. Otherwise there is one final
            state, or none.
        is_symmetric: Whether the order of the symbols makes no difference.
    """

    kind: str
    symbols: tuple[np.ndarray, ...]
    moves: tuple[np.ndarray, ...]
    outputs: np.ndarray | None
    is_symmetric: bool

    @property
    def is_conditional(self) -> bool:  # type: ignore[override]
        return self.outputs is not None

    @property
    def shape(self) -> tuple[int, ...]:
        return (*map(len, self.symbols), *(() if self.outputs is None else self.outputs.shape[1:]))

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        check_can_be_written_out(self)
        states = np.zeros((), np.int32)
        for moves, symbols in zip(self.moves, self.symbols, strict=True):
            states = np.pad(moves[:, symbols], ((0, 1), (0, 0)), constant_values=_REJECTED)[states]
        return freeze(states >= 0 if self.outputs is None else self.outputs[states], f"a {self.kind}")

    def pieces(self, helper: Callable[[str, int, int], str]) -> list[Factor]:
        """The links in order, after a table for each input that is not its own symbol."""
        if self._is_whole:
            return [Factor(self.variables, self.values, f"{self.name}.link0")]
        stem, numbers = self.variables[-1] if self.is_conditional else str(self.name), count()
        tables, readings, links, before = dict[Hashable, np.ndarray](), [], list[Factor](), list[str]()

        def shared(table: np.ndarray) -> np.ndarray:
            key = table.shape, table.tobytes()
            return tables[key] if key in tables else tables.setdefault(key, freeze(table, "a link"))

        for i, (name, symbols, moves) in enumerate(zip(self.variables, self.symbols, self.moves, strict=False)):
            if not np.array_equal(symbols, np.arange(width := moves.shape[1])):
                reading = shared(symbols[:, None] == np.arange(width))
                symbol = helper(stem, next(numbers), width)
                readings.append(Factor((name, symbol), reading, f"{self.name}.in{i}"))
                name = symbol
            is_last, own = i + 1 == len(self.moves), f"{self.name}.link{i}"
            after = list(self.variables[i + 1 :]) if is_last else [helper(stem, next(numbers), len(self.moves[i + 1]))]
            scope, moves = (*before, name, *after), moves if before else moves[0]
            if is_last:
                links.append(Factor(scope, moves >= 0 if self.outputs is None else self.outputs[moves], own))
            elif prod(shape := (*moves.shape, len(self.moves[i + 1]))) <= _DENSE_CELLS:
                links.append(Factor(scope, shared(moves[..., None] == np.arange(shape[-1])), own))
            else:
                codes = np.array([*np.nonzero(moves >= 0), moves[moves >= 0]], np.int32)
                links.append(Link(scope, own, relation=Relation(shape, codes)))
            before = after
        return readings + links

    @property
    def _is_whole(self) -> bool:
        return len(self.moves) == 1 or (len(self.shape) <= _WHOLE_CELLS and prod(self.shape) <= _WHOLE_CELLS)

    @property
    def slots(self) -> list[Slot]:
        inputs = range(len(self.moves)) if self.is_symmetric and not self._is_whole else ()
        return [Slot(i - len(self.moves), min(i, 1), self.variables[i]) for i in inputs]

    def __repr__(self) -> str:
        widest = plural(max(map(len, self.moves)), "state")
        return f"<{self.kind} over {plural(len(self.variables), 'variable')}, with at most {widest} at a time>"


def explore(
    kind: str,
    symbols: Sequence[np.ndarray],
    widths: Sequence[int],
    start: Hashable,
    step: Callable[[Any, int, int], Hashable],
    finish: Callable[[Any], Any],
    *,
    has_output: bool,
    is_symmetric: bool,
) -> Machine:
    """The smallest machine that does what `step(state, input, symbol)` does, which gives None to reject.

    `finish(state)` gives the output's distribution, or with no output whether the state is accepted.
    """
    states, moves, total = [start], list[np.ndarray](), 0
    for i, width in enumerate(widths):
        if (total := total + len(states) * width) > MAX_MOVES:
            raise TooLargeError(
                f"This {kind} has {len(states):,} states after {i:,} of its {len(widths):,} inputs, which takes it "
                f"past the limit of {MAX_MOVES:,} moves. Split it into smaller factors."
            )
        numbers: dict[Hashable, int] = {None: _REJECTED}
        after = [numbers.setdefault(step(s, i, symbol), len(numbers) - 1) for s in states for symbol in range(width)]
        moves.append(np.array(after, np.int32).reshape(len(states), width))
        states = list(numbers)[1:]

    ends, outputs = [finish(state) for state in states], None
    if has_output:
        outputs, classes = np.unique(np.array(ends, float), axis=0, return_inverse=True)
    else:
        classes = np.array([0 if end else _REJECTED for end in ends], np.int32)
    # States with the same future are one, and those with none are rejected. Each layer keeps at least one state.
    for i in reversed(range(len(moves))):
        own = np.append(classes.ravel(), _REJECTED).astype(np.int32)[moves[i]]
        is_live, classes = (own >= 0).any(axis=1), np.full(len(own), _REJECTED)
        moves[i], inverse = np.unique(own[is_live], axis=0, return_inverse=True)
        classes[is_live] = inverse.ravel()
        moves[i] = moves[i] if is_live.any() else np.full((1, widths[i]), _REJECTED, np.int32)
    fields = {"symbols": tuple(symbols), "moves": tuple(moves), "outputs": outputs, "is_symmetric": is_symmetric}
    return Machine((), None, kind=kind, **fields)
