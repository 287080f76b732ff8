"""The order in which an influence diagram is eliminated, worked out from its graph alone.

The last decision goes first. Each utility that it can affect is averaged over the variables that are still unknown when
it is made. The results are added, and their maximum over its options takes their place as a new utility. A variable is
averaged out given only those that border it in the graph, so no table holds a past that has ceased to matter.

None of these conditional probabilities depends on a policy, because every earlier decision is known. So all of them are
posteriors of one Bayesian network, in which the decisions are made at random.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import NamedTuple

from contract import Limits, TooLargeError, readable_bytes, readable_count
from tensorve.errors import EvidenceError, ModelError
from tensorve.inference.plans import Scope
from tensorve.model import InfluenceDiagram
from tensorve.model.structure import reached
from tensorve.text import some

BYTES_PER_CELL = 48
"""A table is held with its logarithms and a few copies."""
_INFORMED, _MOST_DETOURS = 10, 16


class Term(NamedTuple):
    """A utility, and how it is averaged. Those after the diagram's own are the maxima of the stages, in turn."""

    number: int
    scope: Scope
    conditionals: tuple[Scope, ...]
    """Each is a variable to average out, followed by those that it is given."""


class _Step(NamedTuple):
    conditional: Scope
    is_informed: bool
    table: set[int]
    """The variables of the utility and the conditional together."""


class Stage(NamedTuple):
    """The terms that a decision can affect, and the variables on which their averages depend."""

    decision: int
    terms: list[Term]
    scope: Scope


class Stages:
    """For evidence on the scopes `findings`. The variables in `certain` have one state in every case.

    Attributes:
        pending: The decisions that are not certain, in the order in which they are made.
        stages: One for each of them, last first.
        rest: The terms that are left then, which are averaged over everything.
        conditionals: For each that a term needs, whether the evidence bears on it.
        cells: Of all tables together.
    """

    def __init__(
        self, diagram: InfluenceDiagram, findings: Iterable[Scope], certain: Collection[int], limits: Limits
    ) -> None:
        self.diagram, self.network, self.certain, self.limits = diagram, diagram.network, certain, limits
        self.findings: dict[int, set[int]] = {}
        for scope in findings:
            for variable in scope:
                self.findings.setdefault(variable, set()).update(scope)
        self.parents = [[diagram.index[parent] for parent in own] for own in diagram.parents.values()]
        self.ranks = {variable: rank for rank, variable in enumerate(diagram.topological_order)}
        self.decisions = {diagram.index[name] for name in diagram.decisions}
        self.pending = [v for v in diagram.topological_order if v in self.decisions and v not in certain]
        self._find_turns()
        self.conditionals: dict[Scope, bool] = {}
        self.cells = 0
        self._eliminate()

    def _causes(self, variable: int) -> Sequence[int]:
        return () if variable in self.decisions else self.parents[variable]

    def _find_turns(self) -> None:
        """For each variable: the first turn at which it is `known`, the first at which it or an effect of it is
        (`needed`), and the last whose decision is among its causes (`caused`)."""
        order, never = self.diagram.topological_order, len(self.pending)
        turns = {decision: turn for turn, decision in enumerate(self.pending)}
        self.known = [turns.get(variable, never) for variable in range(len(order))]
        self.needed = [-1 if variable in self.findings else never for variable in range(len(order))]
        self.caused = [-1] * len(order)
        follows = [never] * len(order)
        for variable in reversed(order):
            turn = turns.get(variable, follows[variable])
            self.needed[variable] = min(self.needed[variable], self.known[variable])
            for parent in self.parents[variable]:
                follows[parent] = min(follows[parent], turn)
                if variable in self.decisions:
                    self.known[parent] = min(self.known[parent], turn)
                else:
                    self.needed[parent] = min(self.needed[parent], self.needed[variable])
        for variable in order:
            inherited = [self.caused[cause] for cause in self._causes(variable)]
            self.caused[variable] = max([turns.get(variable, -1), *inherited])
        self._check([pair for pair in pairwise(self.pending) if follows[pair[0]] != turns[pair[1]]])

    def _check(self, unordered: list[tuple[int, int]]) -> None:
        names = self.diagram.variables
        for first, second in ((names[a], names[b]) for a, b in unordered[:1]):
            every = dict.fromkeys(names[decision] for pair in unordered for decision in pair)
            raise ModelError(
                f"The decisions {some(list(every), 20)} have no fixed order: no path of arcs leads from {first!r} to "
                f"{second!r}, or back. Let the later one know the earlier, as in "
                f"diagram.add(decisions={{{second!r}: [{first!r}]}})."
            )
        for variable in self.findings:
            if variable in self.pending:
                raise EvidenceError(
                    f"{names[variable]!r} is a decision. As evidence it takes one option, and no weights."
                )
            if self.caused[variable] >= 0:
                raise EvidenceError(
                    f"{names[variable]!r} cannot be observed yet, because it depends on the decision "
                    f"{names[self.pending[self.caused[variable]]]!r}, which is still to be made. Give that decision "
                    "as evidence too."
                )

    def _eliminate(self) -> None:
        # Each utility waits for the last decision that can affect it. The last bucket, -1, holds those with none.
        buckets: list[list[tuple[int, Scope]]] = [[] for _ in range(len(self.pending) + 1)]

        def put(number: int, scope: Scope) -> None:
            buckets[max(map(self.caused.__getitem__, scope), default=-1)].append((number, scope))

        for number, factor in enumerate(self.diagram.utilities):
            put(number, tuple(map(self.diagram.index.__getitem__, factor.variables)))
        self.stages: list[Stage] = []
        for turn, decision in reversed(list(enumerate(self.pending))):
            terms = [self._term(turn, *own) for own in buckets[turn]]
            left = {variable for term in terms for scope in (term.scope, *term.conditionals) for variable in scope}
            scope = self._sorted(v for v in left if v != decision and self._is_known(turn, v))
            self._count(turn, (*scope, decision))
            put(len(self.diagram.utilities) + len(self.stages), scope)
            self.stages.append(Stage(decision, terms, scope))
        self.rest = [self._term(-1, *own) for own in buckets[-1]]

    def _sorted(self, variables: Iterable[int]) -> Scope:
        return tuple(sorted(variables, key=self.ranks.__getitem__))

    def _is_known(self, turn: int, variable: int) -> bool:
        return self.known[variable] <= turn and variable not in self.certain

    def _term(self, turn: int, number: int, scope: Scope) -> Term:
        """By the cheaper of two ways."""
        steps = self._steps(turn, scope, through_parents=False)
        if any(set(self.parents[own[0]]) != set(own[1:]) for own, _, _ in steps):
            steps = min(steps, self._steps(turn, scope, through_parents=True), key=self._cost)
        for own, is_informed, table in steps:
            self.conditionals[own] = is_informed or self.conditionals.get(own, False)
            self._count(turn, table)
        return Term(number, scope, tuple(step.conditional for step in steps))

    def _cells(self, scope: Iterable[int]) -> int:
        return prod(self.diagram.sizes[variable] for variable in scope)

    def _cost(self, steps: list[_Step]) -> int:
        """A conditional that the evidence bears on is computed for every case."""
        return sum(self._cells(table) + _INFORMED * is_informed * self._cells(own) for own, is_informed, table in steps)

    def _steps(self, turn: int, scope: Scope, through_parents: bool) -> list[_Step]:
        """Effects go before their causes. `through_parents`, a variable with nothing known below it is given its
        parents where that is cheaper than its border, and those are then averaged out in their turn."""
        steps, left = list[_Step](), set(scope)
        while unknown := list(self._sorted(v for v in left if not self._is_known(turn, v))):
            variable = unknown.pop()
            ways = [((), True) if variable in self.certain else self._border(turn, variable, unknown)]
            if through_parents and self.needed[variable] > turn and len(steps) < len(scope) + _MOST_DETOURS:
                ways.append((self._sorted(self.parents[variable]), False))
            options = (_Step((variable, *given), is_informed, left.union(given)) for given, is_informed in ways)
            steps.append(min(options, key=lambda step: self._cost([step])))
            left = steps[-1].table - {variable}
        return steps

    def _border(self, turn: int, variable: int, others: list[int]) -> tuple[Scope, bool]:
        """Of the `others` and the known variables, those that d-separate this one from the rest; and whether any
        evidence still reaches it."""
        is_known, scopes = partial(self._is_known, turn), self.network.scopes
        above = reached([variable, *others], self._causes, lambda v: self.needed[v] <= turn)

        def counts(position: int) -> bool:
            return (child := scopes[position][-1]) in above or self.needed[child] <= turn

        def stops(v: int) -> bool:
            return is_known(v) or v in others or v in self.certain

        near = reached([variable], lambda v: (*self.network.neighbours(v, counts), *self.findings.get(v, ())), stops)
        given = {v for v in near if stops(v) and v not in self.certain}
        return self._sorted(given), any(v in self.findings for v in near - given)

    def _count(self, turn: int, scope: Collection[int]) -> None:
        self.cells += (cells := self._cells(scope))
        if BYTES_PER_CELL * self.cells > self.limits.memory or self.cells > self.limits.operations:
            names = self.diagram.variables
            listed = [names[variable] for variable in self._sorted(scope)]
            what = "The expected utility" if turn < 0 else f"The decision {names[self.pending[turn]]!r}"
            raise TooLargeError(
                f"{what} depends on {len(scope):,} variables together ({some(listed)}), "
                f"which makes a table of {readable_count(cells)} cells. With the others it would take "
                f"{readable_bytes(BYTES_PER_CELL * self.cells)}, which is past the limits. A decision must weigh its "
                "whole past unless it sees the variables that sum the past up."
            )
