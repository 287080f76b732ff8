"""An influence diagram that is planned once, and then decides for batches of cases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from math import log, prod
from typing import Any

import numpy as np

from contract import Backend, backend_for, cached, is_foreign, is_readable
from tensorve import thresholds
from tensorve.cases.codes import Array, as_array
from tensorve.cases.encoding import encode
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.inference.compiled.arguments import Inputs, Likelihoods, Tables
from tensorve.inference.compiled.runner import MARGINALS, Runner
from tensorve.inference.decisions.induction import best_codes, conditional, solve
from tensorve.inference.decisions.stages import BYTES_PER_CELL, Stages
from tensorve.inference.lowering import Options
from tensorve.inference.plans import Scope
from tensorve.inference.pytrees import pytree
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
        size = self.options.memory // (BYTES_PER_CELL * max(1, plan.stages.cells))
        size = min(size, thresholds.DECIDED_ROWS) if backend.xp is np else size
        parts = []
        for start in range(0, max(1, prod(batch)), size):
            rows = slice(start, start + size)
            own = [array[rows] if given.by_row else array for given, array in zip(inputs.given, arrays, strict=True)]
            part = Inputs(codes if codes is None or codes.ndim == 1 else codes[rows], inputs.given, own)
            own = [t[None] if t.ndim == rank else t[rows] for t, rank in zip(tables, ranks, strict=True)]
            parts.append(_decide(backend, machine, plan, part, own, min(size, prod(batch) - start)))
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
        names = self.diagram.variables
        joined = (own[0] if len(own) == 1 else backend.xp.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        expected, log_evidence, possible, *rest = (
            backend.deliver(backend.xp.moveaxis(array, -1, 0).reshape(batch + array.shape[:-1])) for array in joined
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


def _decide(backend: Backend, name: Any, plan: _Plan, inputs: Inputs, tables: list[Array], rows: int) -> list[Array]:
    """The arrays of `Choices` for some rows, which are their last axis. Policies and utilities alternate."""
    xp, chances = backend.xp, {}
    pairs = [pair for pair in zip(inputs.given, inputs.arrays, strict=True) if pair[0].is_table]
    for runner, own in (
        (plan.shared, Inputs(None, tuple(g for g, _ in pairs), [a for _, a in pairs])),
        (plan.by_row, inputs),
    ):
        result, targets = runner.call(MARGINALS, own, name), runner.targets
        logs = result.log_shares.reshape(prod(own.batch), targets.cells).T
        for scope, start, size, shape in zip(
            targets.scopes, targets.starts, targets.sizes, targets.shapes, strict=True
        ):
            chances[scope] = conditional(backend, logs[start : start + size].reshape(*shape, logs.shape[1]))
    expected, options, utilities = solve(backend, plan.stages, chances, [xp.moveaxis(own, 0, -1) for own in tables])
    log_evidence, possible = (xp.broadcast_to(own, (rows,)) for own in (result.log_total, result.nonzero))
    found = [xp.where(possible, expected, np.nan), log_evidence + plan.at_random, possible]
    found += [] if options is None else [xp.where(possible, options, np.nan)]
    for table in map(utilities.__getitem__, plan.stages.pending):
        found += [xp.where(possible, best_codes(backend, table, -2), -1), xp.where(possible, table, np.nan)]
    return found
