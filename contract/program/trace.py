"""The way back down a tree that gives each label a state: the best one, or a random one in proportion to its weight.

A step of the forward pass summed some labels out of `x * y`. Once the labels of its result have states, the terms of
that one cell are the weights of the states of the summed labels. So an assignment costs one cell of each step.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from contract.errors import TooLargeError
from contract.planning.elimination import strides_of
from contract.program.circuit import Dense, Terms
from contract.program.layout import Support

X_RANKS, Y_RANKS, FIRST_TERM, TERMS, KNOWN, CHOSEN = range(6)
FULL = -1
_NONE = np.int32(-1)
_MOST_RANKS = 1 << 29


class Operand(NamedTuple):
    table: int
    scope: tuple[int, ...]
    stored: Support = None
    """The cells that the table keeps, if not all."""


class Choice(NamedTuple):
    """Two operands, and the labels that were summed out of their product."""

    x: Operand
    y: Operand
    labels: tuple[int, ...]


class ListedChoice(NamedTuple):
    """One among the listed `terms` of the cell that the labels `known` stand for. `states` has each term's state of
    each label. A label from `len(sizes)` on is a spare, whose state is a cell of a table that has no dense index."""

    x: int
    y: int
    known: tuple[int, ...]
    terms: Terms
    states: Mapping[int, np.ndarray]


class Trace(NamedTuple):
    """Choices in the order in which they are made. Padding names the label `spares - 1`."""

    steps: np.ndarray
    """(choices, 6): where x and y start in `ranks`, or `FULL`; the slice of `terms`; the lengths of the next two."""
    known: np.ndarray
    """(choices, most, 3): a label that has its state already, and its strides in x and y."""
    chosen: np.ndarray
    """(choices, most, 4): a label to choose, its stride among the terms and its size; and `FULL`, or else where its
    states start in `ranks`, to be read as those of x are."""
    terms: np.ndarray
    """(all terms, 2): offsets in x and y."""
    ranks: np.ndarray
    """For each cell of a table that keeps only some, its place among those, or -1."""
    labels: int
    spares: int
    """The labels with the spare ones."""

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self[:-2]

    @property
    def widest(self) -> int:
        return int(self.steps[:, TERMS].max(initial=1))


def build_trace(sizes: Sequence[int], choices: Sequence[Choice | ListedChoice]) -> tuple[Trace, list[int]]:
    """Also returns the tables, x then y for each, that must be kept."""
    lists = _Lists(sizes)
    for choice in choices:
        lists.add(choice) if isinstance(choice, Choice) else lists.add_listed(choice)
    spare = max([len(sizes), *(label + 1 for own in lists.chosen for label, *_ in own)])
    trace = Trace(
        np.array(lists.steps, np.int32).reshape(-1, 6),
        _padded(lists.known, (spare, 0, 0)),
        _padded(lists.chosen, (spare, 1, 1, FULL)),
        np.concatenate(lists.terms),
        np.concatenate(lists.ranks),
        len(sizes),
        spare + 1,
    )
    return trace, lists.tables


class _Lists:
    """The arrays of a `Trace`, as they grow."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes, self.terms, self.ranks = sizes, [np.zeros((0, 2), np.int32)], [np.zeros(1, np.int32)]
        self.term_starts: dict[tuple, int] = {}
        self.rank_starts: dict[Support, int] = {None: FULL}
        self.term_count, self.rank_count = 0, 1
        self.steps, self.tables = list[tuple[int, ...]](), list[int]()
        self.known, self.chosen = list[list[tuple[int, ...]]](), list[list[tuple[int, ...]]]()

    def _ranks(self, ranks: np.ndarray) -> int:
        if self.rank_count + len(ranks) > _MOST_RANKS:
            raise TooLargeError(f"Tracing an assignment would take a list of over {_MOST_RANKS:,} terms. Ask for less.")
        self.ranks.append(ranks)
        self.rank_count += len(ranks)
        return self.rank_count - len(ranks)

    def _step(self, firsts: Sequence[int], axes: tuple[tuple[int, int, int], ...]) -> None:
        """`axes` has the size and the two strides of each axis of the terms."""
        dims, *strides = zip(*axes, strict=True)
        if axes not in self.term_starts:
            offsets = [Dense(dims, (), (), ()).offsets(range(len(dims)), own) for own in strides]
            self.terms.append(np.stack(offsets, axis=1))
            self.term_starts[axes], self.term_count = self.term_count, self.term_count + prod(dims)
        self.steps.append((*firsts, self.term_starts[axes], prod(dims), len(self.known[-1]), len(self.chosen[-1])))

    def add(self, choice: Choice) -> None:
        (x, y, labels), sizes = choice, self.sizes
        for stored in (x.stored, y.stored):
            if stored is not None and stored not in self.rank_starts:
                live = np.frombuffer(stored, bool)
                self.rank_starts[stored] = self._ranks(np.where(live, np.cumsum(live, dtype=np.int32) - 1, _NONE))
        in_x, in_y, in_terms = (strides_of(scope, sizes) for scope in (x.scope, y.scope, labels))
        self.known.append([(v, in_x.get(v, 0), in_y.get(v, 0)) for v in in_x | in_y if v not in in_terms])
        self.chosen.append([(v, in_terms[v], sizes[v], FULL) for v in labels])
        firsts = self.rank_starts[x.stored], self.rank_starts[y.stored]
        self._step(firsts, tuple([(sizes[v], in_x.get(v, 0), in_y.get(v, 0)) for v in labels]))
        self.tables += x.table, y.table

    def add_listed(self, choice: ListedChoice) -> None:
        """Each cell's terms are padded to one length, so that they can be found from the cell's number."""
        terms, width = choice.terms, max(1, choice.terms.longest)
        outs = terms.outs().astype(np.int64)
        places = outs * width + np.arange(len(outs)) - (np.cumsum(terms.counts) - terms.counts)[outs]

        def padded(values: np.ndarray) -> int:
            start = self._ranks(table := np.empty(max(1, terms.size) * width, np.int32))
            table[:], table[places] = _NONE, values
            return start

        firsts = {id(values): padded(values) for values in {id(own): own for own in (terms.x, terms.y)}.values()}
        is_spare = choice.known and choice.known[0] >= len(self.sizes)
        strides = {choice.known[0]: 1} if is_spare else strides_of(choice.known, self.sizes)
        self.known.append([(v, stride * width, stride * width) for v, stride in strides.items()])
        states = choice.states.items()
        self.chosen.append([(v, 1, 1 + own.max(initial=0), firsts.get(id(own)) or padded(own)) for v, own in states])
        self._step((firsts[id(terms.x)], firsts[id(terms.y)]), ((width, 1, 1),))
        self.tables += choice.x, choice.y


def _padded(lists: list[list[tuple[int, ...]]], fill: tuple[int, ...]) -> np.ndarray:
    most = max([1, *map(len, lists)])
    return np.array([row + [fill] * (most - len(row)) for row in lists], np.int32).reshape(-1, most, len(fill))
