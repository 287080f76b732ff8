"""An influence diagram that is planned once, and then decides for batches of cases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from math import log, prod
from typing import Any

import numpy as np

from contract import Backend, Result, backend_for, cached, is_foreign, is_readable
from tensorve import thresholds
from tensorve.cases.codes import Array, as_array
from tensorve.cases.encoding import encode
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.inference.compiled.arguments import Inputs, Likelihoods, Tables
from tensorve.inference.compiled.runner import MARGINALS, Runner
from tensorve.inference.decisions.induction import best_codes, conditional, solve
from tensorve.inference.decisions.stages import BYTES_PER_CELL, Stages
from tensorve.inference.plans import Scope
from tensorve.inference.pytrees import pytree
from tensorve.inference.question import Options
from tensorve.model import InfluenceDiagram
from tensorve.model.labelled import by_label
from tensorve.model.structure import positions_of, reached


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class Choices:
    """What a `DecisionQuery` gives. Where a row is not `possible`, its utilities are NaN and its codes are -1.

    Attributes:
        expected_utility, log_evidence, possible: (...), as in a `Choice`.
        options: (..., options), for the first of the pending decisions, or None if there is none.
        policies: For each pending decision, the code of the best option, with an axis for each of its `variables`.
        utilities: The same with a last axis of options, as in a `Policy`. In a situation that cannot arise, neither has
            a meaning.
        variables: For each pending decision, the known variables that may matter.
    """

    expected_utility: Array
    log_evidence: Array
    possible: Array
    options: Array
    policies: dict[str, Array]
    utilities: dict[str, Array]
    variables: Mapping[str, tuple[str, ...]]

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return [getattr(self, field.name) for field in fields(self)[:-1]], tuple(self.variables.items())

    @classmethod
    def tree_unflatten(cls, variables: Any, leaves: Iterable[Any]) -> "Choices":
        return cls(*leaves, dict(variables))  # type: ignore[call-arg]

    def __repr__(self) -> str:
        return f"<Choices: {len(self.variables)} decisions, batch shape {getattr(self.possible, 'shape', '?')}>"


class _Plan:
    """The conditionals on which no evidence bears are a question of their own, which is asked once for all rows."""

    def __init__(self, query: "DecisionQuery", scored: Iterable[Scope]) -> None:
        diagram, options = query.diagram, query.options
        columns = positions_of(diagram, query.observed, "observed name")
        self.made = [i for i, name in enumerate(query.observed) if name in diagram.decisions]
        findings = [*((variable,) for variable in columns), *scored]
        self.stages = Stages(diagram, findings, {columns[i] for i in self.made}, options)
        self.at_random = sum(log(diagram.sizes[columns[i]]) for i in self.made)

        def runner(is_informed: bool, observed: Sequence[str]) -> Runner:
            scopes = (scope for scope, own in self.stages.conditionals.items() if own == is_informed)
            targets = [tuple(diagram.variables[variable] for variable in scope) for scope in scopes]
            return Runner(diagram.network, targets, observed, options, query.backend, query.keep_zeros)

        self.by_row, self.shared = runner(True, query.observed), runner(False, ())
        self.cells_by_row = self.by_row.targets.cells


class DecisionQuery:
    """A pure function from evidence and tables to `Choices`. Make one with `compile`.

    By default `observed` holds the chance variables that no decision causes. A decision that it names has been made,
    and needs a code in every row.
    """

    def __init__(self, diagram: InfluenceDiagram, observed: Any, options: Options, backend: str, keep_zeros: bool):
        self.diagram, self.options, self.backend, self.keep_zeros = diagram, options, backend, keep_zeros
        if observed is None:
            caused = reached(diagram.decisions, diagram.network.children.__getitem__)
            observed = [name for name in diagram.variables if name not in caused]
        self.observed = tuple(diagram.variables[v] for v in positions_of(diagram, observed, "observed name"))
        self._plan(())

    def _plan(self, scored: tuple[Scope, ...]) -> _Plan:
        return cached(self, scored, lambda: _Plan(self, scored))

    def __deepcopy__(self, memo: Any) -> "DecisionQuery":
        return self

    def _as_arrays(self, tables: Mapping[str, np.ndarray]) -> dict[str, Array]:
        backend, _ = backend_for(self.backend, [])
        return {name: backend.deliver(backend.array(table.copy())) for name, table in tables.items()}

    @property
    def log_tables(self) -> dict[str, Array]:
        """As for a `Query`."""
        logs = self._plan(()).shared.log_tables()
        return self._as_arrays({name: logs[name] for name in self.diagram.tables})

    @property
    def utilities(self) -> dict[str, Array]:
        """The diagram's own utility tables, as new arrays."""
        return self._as_arrays({str(factor.name): factor.values for factor in self.diagram.utilities})

    def encode(self, cases: Any) -> np.ndarray:
        """As for a `Query`."""
        return encode(self.diagram.network, self.observed, cases)

    def __call__(
        self,
        codes: Array | None = None,
        log_likelihoods: Likelihoods | None = None,
        log_tables: Tables | None = None,
        utilities: Tables | None = None,
    ) -> Choices:
        """The first three are those of a `Query`. `utilities` replaces tables by name, and may have batch axes."""
        diagram, inputs = self.diagram, self._plan(()).by_row.read(codes, log_likelihoods, log_tables)
        for name in diagram.decisions.keys() & (log_tables or {}):
            raise ModelError(f"{name!r} is a decision, so it has no table to replace.")
        scored = {tuple(map(diagram.index.__getitem__, scope)) for given in inputs.given for scope in given.scopes}
        plan, tables = self._plan(tuple(sorted(scored))), self._read_utilities(utilities)
        ranks = [len(factor.variables) for factor in diagram.utilities]
        batch = _common_batch(inputs.batch, *(own.shape[: own.ndim - n] for own, n in zip(tables, ranks, strict=True)))
        backend, machine = backend_for(self.backend, [*inputs.leaves(), *tables])
        inputs = self._with_decisions(backend, plan, inputs)

        def in_rows(array: Array, rank: int) -> Array:
            own = array.shape[array.ndim - rank :]
            if array.ndim == rank:
                return array
            return backend.xp.broadcast_to(array, batch + own).reshape(prod(batch), *own)

        arrays = [in_rows(array, len(given.shape)) for given, array in zip(inputs.given, inputs.arrays, strict=True)]
        codes = None if inputs.codes is None else in_rows(inputs.codes, 1)
        tables = [in_rows(backend.array(own), rank) for own, rank in zip(tables, ranks, strict=True)]
        cells, given = max(1, plan.stages.cells), inputs.given
        size = self.options.memory // (BYTES_PER_CELL * cells)
        if backend.xp is np:
            size = min(size, max(thresholds.FEWEST_DECIDED_ROWS, thresholds.DECIDED_CELLS // max(1, plan.cells_by_row)))
        parts, shared = list[list[Array]](), dict[Scope, Array]()
        for rows in (slice(start, start + size) for start in range(0, max(1, prod(batch)), size)):
            own = [array[rows] if each.by_row else array for each, array in zip(given, arrays, strict=True)]
            if not parts or any(each.is_table and each.by_row for each in given):
                replaced = {each: array for each, array in zip(given, own, strict=True) if each.is_table}
                _, shared = _chances(backend, machine, plan.shared, Inputs(None, (*replaced,), [*replaced.values()]))
            part = Inputs(codes if codes is None or codes.ndim == 1 else codes[rows], given, own)
            own = [t[None] if t.ndim == rank else t[rows] for t, rank in zip(tables, ranks, strict=True)]
            parts.append(_decide(backend, machine, plan, part, own, shared))
        return self._choices(backend, plan.stages, batch, parts)

    def _read_utilities(self, given: Any) -> list[Array]:
        diagram, given = self.diagram, {} if given is None else given
        if not isinstance(given, Mapping):
            raise ModelError(
                f"`utilities` must be a dict from a utility's name to an array, not {type(given).__name__}."
            )
        tables = {str(factor.name): factor.values for factor in diagram.utilities}
        for name in given.keys() - tables.keys():
            raise ModelError(f"The diagram has no utility {name!r}. {suggest(name, tables)}")
        for factor in filter(lambda factor: factor.name in given, diagram.utilities):
            table, axes = given[factor.name], [(name, diagram.states[name]) for name in factor.variables]
            try:
                table = table if is_foreign(table) else by_label(table, axes, as_array)
            except ValueError as error:
                raise ModelError(f"The utility {factor.name!r} is not an array of numbers: {error}") from None
            if table.shape[table.ndim - len(axes) :] != factor.shape or table.dtype.kind not in "iufV":
                raise ModelError(
                    f"The utility {factor.name!r} has shape {table.shape} and type {table.dtype}. Expected real "
                    f"numbers of shape {factor.shape}, after any batch axes."
                )
            if is_readable(table) and not np.isfinite(table).all():
                raise ModelError(f"The utility {factor.name!r} has an entry that is not finite.")
            tables[str(factor.name)] = table * 1.0
        return list(tables.values())

    def _with_decisions(self, backend: Backend, plan: _Plan, inputs: Inputs) -> Inputs:
        """While tracing, a decision that has no code spoils its row as a code out of range does."""
        codes = inputs.codes
        if plan.made and codes is not None and not is_readable(codes):
            is_made = np.isin(np.arange(len(self.observed)), plan.made)
            return inputs._replace(codes=backend.xp.where(is_made & (codes < 0), codes - 1, codes))
        for column in plan.made:
            if codes is None or (np.asarray(codes)[..., column] < 0).any():
                raise EvidenceError(
                    f"The decision {self.observed[column]!r} is in `observed`, so it has been made, and every row "
                    "needs its code. To have it chosen, compile a query that does not observe it."
                )
        return inputs

    def _choices(self, backend: Backend, stages: Stages, batch: tuple[int, ...], parts: list[list[Array]]) -> Choices:
        xp, names, rows = backend.xp, self.diagram.variables, prod(batch)

        def joined(own: Sequence[Array]) -> Array:
            """What all rows have in common is not copied for each."""
            is_shared = len(own) == 1 or sum(part.shape[-1] for part in own) < rows
            whole = own[0] if is_shared else xp.concatenate(own, axis=-1)
            return xp.broadcast_to(whole, (*whole.shape[:-1], rows))

        expected, log_evidence, possible, *rest = map(joined, zip(*parts, strict=True))
        if not (is_readable(possible) and possible.all()):
            expected, *rest = (xp.where(possible, a, np.nan if a.dtype.kind == "f" else -1) for a in (expected, *rest))
        expected, log_evidence, possible, *rest = (
            backend.deliver(xp.moveaxis(array, -1, 0).reshape(batch + array.shape[:-1]))
            for array in (expected, log_evidence, possible, *rest)
        )
        variables = {names[own.decision]: tuple(names[v] for v in own.scope) for own in reversed(stages.stages)}
        policies, utilities = (dict(zip(variables, rest[start::2], strict=True)) for start in (1, 2))
        return Choices(expected, log_evidence, possible, rest[0] if rest else None, policies, utilities, variables)

    def __repr__(self) -> str:
        pending = len(self._plan(()).stages.pending)
        return f"<DecisionQuery: {pending} decisions, {len(self.observed)} observed, backend {self.backend!r}>"


def _common_batch(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(map(str, filter(None, shapes)))
        raise EvidenceError(f"The batch shapes do not broadcast: {listed}. Give them the same rows.") from None


def _chances(backend: Backend, machine: Any, runner: Runner, inputs: Inputs) -> tuple[Result, dict[Scope, Array]]:
    """The conditionals that are the runner's targets. Logarithms are slow, and needless if no share has underflowed."""
    result, targets = runner.call(MARGINALS, inputs, machine), runner.targets
    log = backend.xp is not np or result.may_underflow
    cells = (result.log_shares if log else result.shares).reshape(prod(inputs.batch), targets.cells).T
    cells, rows = cells if log else np.ascontiguousarray(cells), cells.shape[1]
    parts = zip(targets.scopes, targets.starts, targets.sizes, targets.shapes, strict=True)
    return result, {
        scope: conditional(backend, cells[start : start + size].reshape(*shape, rows), log=log)
        for scope, start, size, shape in parts
    }


def _decide(
    backend: Backend, machine: Any, plan: _Plan, inputs: Inputs, tables: list[Array], shared: dict[Scope, Array]
) -> list[Array]:
    """For some rows, which are the last axis or all alike: the expected utility, the log evidence, whether that is
    possible, the first decision's options, and then each decision's policy and utilities."""
    xp, (result, chances) = backend.xp, _chances(backend, machine, plan.by_row, inputs)
    expected, options, utilities = solve(
        backend, plan.stages, shared | chances, [xp.moveaxis(t, 0, -1) for t in tables]
    )
    found = [expected, xp.reshape(result.log_total + plan.at_random, -1), xp.reshape(result.nonzero, -1)]
    found += [] if options is None else [options]
    for table in map(utilities.__getitem__, plan.stages.pending):
        found += [best_codes(backend, table, -2), table]
    return found
