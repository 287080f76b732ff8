"""Variable elimination on a set of potentials, one visible step at a time."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any

from contract import Expression, readable_count
from tensorve import graph
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.model import Factor, Model
from tensorve.model.factor import factor_tuple, scope_sizes
from tensorve.model.labels import SETS
from tensorve.text import aligned, plain, plural

_REDUCTIONS = {"sum": Factor.sum_out, "max": Factor.max_out}
_SHOWN = 60


def eliminate(
    potentials: Model | Iterable[Factor], variables: str | Iterable[str], *, operation: str = "sum"
) -> list[Factor]:
    """The potentials that are left when one variable, or several in turn, have been eliminated.

    Those that hold the variable are multiplied, it is summed out, and the result goes at the end of the list. With
    `operation="max"` it is maximised out, which commutes with the other potentials if they are not negative.

    >>> eliminate([Factor("A", [1, 2]), Factor(("A", "B"), [[1, 0], [1, 1]]), Factor("C", [5, 5])], "A")
    [Factor(('C',), shape=(2,)), Factor(('B',), shape=(2,))]
    """
    factors = _potentials(potentials)
    trace = _trace(factors, _names(variables, scope_sizes(factors), "variable"), (), operation)
    live = dict(trace.potentials)
    for step in trace.steps:
        live[step.name] = trace._run(step, [live.pop(name) for name in step.used])
    return list(live.values())


@dataclass(frozen=True)
class Step:
    """The elimination of `variable`: the potentials called `used` become one, called `name`, over `scope`.

    Attributes:
        fill_ins: The pairs of `scope` that shared no potential before.
        einsum: The step as an equation with one operand per used potential, in letters of its own.
        cells: The size of the product, before the variable is summed out.
    """

    variable: str
    used: tuple[str, ...]
    name: str
    scope: tuple[str, ...]
    fill_ins: tuple[tuple[str, str], ...]
    einsum: str
    cells: int


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """A whole elimination. It is worked out from the scopes, and tables are computed only when asked for.

    Attributes:
        potentials: Those at the start, with the evidence applied, as f0, f1, ... The steps make g1, g2, ...
        remaining: The names of the potentials that are left at the end.
        targets: The variables that are left.
    """

    potentials: Mapping[str, Factor]
    steps: tuple[Step, ...]
    remaining: tuple[str, ...]
    targets: tuple[str, ...]
    operation: str

    @property
    def order(self) -> list[str]:
        return [step.variable for step in self.steps]

    @cached_property
    def tables(self) -> dict[str, Factor]:
        """Every potential by name, given or made."""
        tables = dict(self.potentials)
        for step in self.steps:
            tables[step.name] = self._run(step, [tables[name] for name in step.used])
        return tables

    @cached_property
    def result(self) -> Factor:
        """The product of what remains: the unnormalised joint of the targets and the evidence."""
        return reduce(operator.mul, map(self.tables.__getitem__, self.remaining), Factor((), 1.0)).project(self.targets)

    def _run(self, step: Step, used: Sequence[Factor]) -> Factor:
        reduced = _REDUCTIONS[self.operation](reduce(operator.mul, used), step.variable)
        return reduced.project(step.scope)

    def __str__(self) -> str:
        return self._text(len(self.steps))

    def __repr__(self) -> str:
        return self._text(_SHOWN)

    def _text(self, limit: int) -> str:
        scopes = {name: factor.variables for name, factor in self.potentials.items()}
        scopes.update((step.name, step.scope) for step in self.steps)

        def written(names: Iterable[str]) -> str:
            return " ".join(f"{plain(name)}({','.join(map(plain, scopes[name]))})" for name in names)

        rows = [
            (
                plain(step.variable),
                written(step.used),
                written([step.name]),
                " ".join(f"{plain(a)}-{plain(b)}" for a, b in step.fill_ins) or "none",
                plain(step.einsum),
                readable_count(step.cells),
            )
            for step in self.steps[:limit]
        ]
        lines = aligned(("Variable", "Potentials used", "New potential", "Fill-ins", "Einsum", "Cells"), rows)
        if len(self.steps) > limit:
            lines.append(f"and {len(self.steps) - limit:,} more steps, which print() shows")
        added, cells = sum(len(step.fill_ins) for step in self.steps), sum(step.cells for step in self.steps)
        summary = f"{plural(added, 'fill-in')}, {readable_count(cells)} cells in all"
        return "\n".join([*lines, f"Left: {written(self.remaining) or 'nothing'}; {summary}"])


def trace_elimination(
    potentials: Model | Iterable[Factor],
    order: str | Iterable[str] = "min-fill",
    *,
    targets: str | Iterable[str] | None = None,
    evidence: Mapping[str, Any] | None = None,
    operation: str = "sum",
) -> Trace:
    """Each step of an elimination, as a table to print and as objects to inspect. Nothing is pruned.

    Args:
        order: A list of variables, or the name of a heuristic. Targets and observed variables in it are skipped.
        targets: The variables to keep. All others are eliminated, by min-fill once `order` runs out. With None,
            just the variables of `order` are eliminated.
        evidence: Labels or sets of labels. They are the model's, or "0", "1", ... for a list of factors.
        operation: "sum" or "max".
    """
    factors = _potentials(potentials)
    sizes = scope_sizes(factors)
    kept = _names(() if targets is None else targets, sizes, "target")
    if evidence is not None:
        factors = _restricted(factors, evidence, kept, potentials if isinstance(potentials, Model) else None)
    free = scope_sizes(factors).keys() - set(kept)
    given = [] if isinstance(order, str) else [name for name in _names(order, sizes, "variable") if name in free]
    if isinstance(order, str) and order in sizes:
        raise ModelError(f"A string as `order` names a heuristic. To eliminate the variable, write [{order!r}].")
    if isinstance(order, str) or targets is not None:
        g = _domain_graph(factors)
        g.add_edges_from(map(tuple, graph.fill_ins(g, given)))
        g.remove_nodes_from(given)
        rest = graph.elimination_order(g, order if isinstance(order, str) else "min-fill", last=kept)
        given += map(str, rest[: len(rest) - len(kept)])
    return _trace(factors, given, kept, operation)


def _trace(factors: Sequence[Factor], order: Sequence[str], targets: Sequence[str], operation: str) -> Trace:
    if operation not in _REDUCTIONS:
        raise ModelError(f"Unknown operation {operation!r}. Expected 'sum' or 'max'.")
    sizes: dict[Any, int] = scope_sizes(factors)
    scopes = [factor.variables for factor in factors]
    names = [f"f{position}" for position in range(len(factors))]
    holders: dict[str, set[int]] = {name: set() for name in sizes}
    for position, scope in enumerate(scopes):
        for name in scope:
            holders[name].add(position)
    live = dict.fromkeys(range(len(factors)))
    steps = []
    for number, gone in enumerate(graph.elimination_steps(_domain_graph(factors), order), 1):
        variable, scope = str(gone.node), tuple(map(str, gone.neighbours))
        used = sorted(holders.pop(variable))
        for position in used:
            del live[position]
        for name in scope:
            holders[name].difference_update(used)
            holders[name].add(len(scopes))
        live[len(scopes)] = None
        scopes.append(scope)
        names.append(f"g{number}")
        equation = Expression(tuple(scopes[position] for position in used), scope, sizes).equation
        added = tuple((str(a), str(b)) for a, b in gone.fill_ins)
        cells = prod(sizes[name] for name in (variable, *scope))
        steps.append(Step(variable, tuple(names[i] for i in used), names[-1], scope, added, equation, cells))
    left = tuple(dict.fromkeys([*targets, *holders]))
    return Trace(dict(zip(names, factors, strict=False)), tuple(steps), tuple(names[i] for i in live), left, operation)


def _potentials(source: Model | Iterable[Factor]) -> list[Factor]:
    if not isinstance(source, Model):
        return list(factor_tuple(source))
    # A variable in no factor still multiplies the total by its number of states.
    held = {name for factor in source.factors for name in factor.variables}
    free = [Factor(name, [1.0] * len(labels)) for name, labels in source.states.items() if name not in held]
    return [*source.factors, *free]


def _restricted(
    factors: Sequence[Factor], evidence: Mapping[str, Any], targets: Sequence[str], model: Model | None
) -> list[Factor]:
    sizes = scope_sizes(factors)
    if not isinstance(evidence, Mapping):
        raise EvidenceError(f"The evidence must be a dict from names to labels; got {type(evidence).__name__}.")
    findings = {}
    for name, finding in evidence.items():
        if name not in sizes:
            raise EvidenceError(f"The evidence names {name!r}, which is in no potential. {suggest(name, sizes)}")
        # As a set, the finding leaves a target its axis.
        one = finding is not None and not isinstance(finding, SETS)
        findings[name] = [finding] if one and name in targets else finding
    return [f if findings.keys().isdisjoint(f.variables) else f.restrict(findings, model) for f in factors]


def _names(given: str | Iterable[str], known: Mapping[str, int], role: str) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    seen = set()
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise ModelError(f"The {role} {name!r} is in no potential. {suggest(name, known)}")
        if name in seen:
            raise ModelError(f"The {role} {name!r} is named twice. Name each variable once.")
        seen.add(name)
    return sorted(names) if isinstance(given, set | frozenset) else names


def _domain_graph(factors: Sequence[Factor]) -> Any:
    g = graph.domain_graph(factor.variables for factor in factors)
    g.add_nodes_from((name, {"size": size}) for name, size in scope_sizes(factors).items())
    return g
