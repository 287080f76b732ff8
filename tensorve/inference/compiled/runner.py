"""From the arguments of a compiled query to the engine: one program for each kind of question and set of arrays."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from contract import Backend, Result, Semiring, cached, is_readable, runs_on_host
from tensorve import thresholds
from tensorve.cases.codes import Array, read_codes
from tensorve.errors import EvidenceError, ModelError, OptionError
from tensorve.inference.compiled.arguments import Inputs, check_values, read_arguments
from tensorve.inference.lowering import Lowered, Lowering
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Targets, TargetsLike
from tensorve.inference.question import Given, Options, Question
from tensorve.model.structure import positions_of

MARGINALS, MAX_MARGINALS = Question(None), Question(None, Semiring.MAX)
"""Here None stands for the query's own targets."""
TOTAL, SAMPLE, MPE = Question(), Question(traced=True), Question((), Semiring.MAX, True)


class _Owner:
    """Of programs in the cache."""


class Runner:
    def __init__(
        self,
        model: Any,
        targets: TargetsLike,
        observed: str | Iterable[str] | None,
        options: Options,
        backend: str,
        keep_zeros: bool,
    ) -> None:
        self.model, self.options, self.keep_zeros, self.owner = model, options, keep_zeros, _Owner()
        self.backend: str | Backend = backend
        every = tuple(range(len(model.variables)))
        self.columns = every if observed is None else positions_of(model, observed, "observed name")
        self.sizes = np.array([model.sizes[variable] for variable in self.columns], np.int32)
        self.prepare(targets)

    def prepare(self, targets: TargetsLike) -> None:
        """Reads the targets, and refuses a model that is too large."""
        self.targets = Targets.of(self.model, targets)
        question = Question(self.targets.scopes, observed=self.columns, runs=thresholds.RUNS_OF_A_QUERY)
        if self.options.max_width is not None:
            # A call's likelihoods may bring back any factor, so all count towards the width.
            question = question._replace(observed=range(len(self.model.variables)))
        self.tree = Lowering(self.model, question, self.options).factor_tree
        self._hold_to_width()
        if self.tree.tree.operations > self.options.operations:
            # This counts the terms that zeros leave.
            self.lowered()

    def _hold_to_width(self) -> None:
        if self.options.max_width is None or self.tree.tree.width <= self.options.max_width:
            self.options = replace(self.options, max_width=None)
            return
        self.targets = self.targets.bounded()
        scopes = [set(scope) for scope in self.options.working_model(self.model).scopes]
        for key, scope in zip(self.targets.index, self.targets.scopes, strict=True):
            if len(scope) > 1 and not any(own.issuperset(scope) for own in scopes):
                raise OptionError(f"Under max_width a joint target must lie within one table, and {key!r} does not.")

    def on(self, backend: Backend) -> Self:
        """The same programs, called through another library."""
        twin = copy(self)
        twin.backend = backend
        return twin

    @cached_property
    def observed(self) -> tuple[str, ...]:
        return tuple(self.model.variables[variable] for variable in self.columns)

    def log_tables(self) -> dict[str, np.ndarray]:
        with np.errstate(divide="ignore"):
            return {name: np.log(table + (table == 0) * self.keep_zeros) for name, table in self.model.tables.items()}

    def read(
        self, codes: Any = None, log_likelihoods: Any = None, log_tables: Any = None, lengths: Any = None
    ) -> Inputs:
        given, arrays = read_arguments(self.model, log_likelihoods, log_tables)
        if lengths is not None or any(own.by_step for own in given):
            raise ModelError(
                f"{'tv.PerStep' if lengths is None else 'lengths'} is for a model with no length of its own. Compile a "
                "tv.DynamicNetwork, such as tv.chain(None, ...)."
            )
        return Inputs(None if codes is None else read_codes(self.observed, self.sizes, codes), given, arrays)

    def read_together(self, *calls: Mapping[str, Any]) -> list[Inputs]:
        """For calls on the same rows."""
        return [self.read(**call) for call in calls]

    def question(self, kind: Question, with_codes: bool, given: tuple[Given, ...]) -> Question:
        if not self.targets.exact and (kind.traced or kind.is_about_all):
            raise OptionError(
                "A query that is held to max_width gives a bound, its marginals and log_probability, and no more. "
                "For a best assignment call tv.mpe, which takes wide models."
            )
        differentiable = kind.semiring.differentiable and not kind.traced and self.backend != "numpy" and bool(given)
        return kind._replace(
            targets=self.targets.scopes if kind.targets is None else kind.targets,
            observed=self.columns if with_codes else (),
            given=given,
            runs=thresholds.RUNS_OF_A_QUERY,
            reused=True,
            differentiable=differentiable or kind.whole,
            keep_zeros=self.keep_zeros,
        )

    def lowering(self, question: Question) -> Any:
        return Lowering(self.model, question, self.options, self.tree)

    def lowered(self, kind: Question = MARGINALS, with_codes: bool = True, given: tuple[Given, ...] = ()) -> Lowered:
        key = kind, with_codes, given, self.backend == "numpy"
        return cached(self.owner, key, lambda: self.lowering(self.question(kind, with_codes, given)).compile())

    def plan(self) -> Plan:
        return self.lowering(self.question(MARGINALS, True, ())).plan(self.lowered())

    def ready(
        self, kind: Question, inputs: Inputs, backend: str | Backend | None = None
    ) -> tuple[Lowered, dict[str, Any]]:
        """The program, and the keywords of its call."""
        codes, given, arrays, steps, lengths, before = inputs
        if given and codes is not None and not runs_on_host(self.backend):
            # A device resolves a huge mask that a code selects only if the likelihood is the row's own.
            observed = set(self.observed)
            given = tuple(g._replace(by_row=True) if not g.is_table and observed & {*g.names} else g for g in given)
        lowered, call = self.lowered(kind, codes is not None, given), {"codes": codes, "batch": inputs.batch}
        call |= {} if steps is None else {"steps": steps, "lengths": lengths, "before": before}
        return lowered, call | {"arguments": [arrays[i] for i in lowered.used], "backend": backend or self.backend}

    def call(self, kind: Question, inputs: Inputs, backend: str | Backend | None = None, **drawing: Any) -> Result:
        """Raises where a row is NaN and the arrays can tell why."""
        lowered, call = self.ready(kind, inputs, backend)
        compiled = lowered.compiled
        run = compiled.assign if kind.traced else compiled.total if kind.targets == () else compiled.run
        result = run(**call, **drawing)  # type: ignore[operator]
        if inputs.given and is_readable(result.nonzero) and not result.nonzero.all():
            check_values(inputs, self.model.tables if self.keep_zeros else {})
            rows = np.argwhere(np.isnan(np.atleast_1d(np.asarray(result.log_total))))
            if len(rows) and all(map(is_readable, inputs.arrays)):
                raise EvidenceError(
                    f"The evidence{f' in row {rows[0].tolist()}' if call['batch'] else ''} forces a state whose "
                    "logarithm is so far below the others that this query is too large to resolve it within its "
                    "limits. Mask states with -inf, or with a number above -1e7."
                )
        return result

    def shares(self, kind: Question, inputs: Inputs) -> Result:
        """With the targets' cells on the last axis."""
        return self.call(kind, inputs)

    def codes_of(self, states: Array) -> Array:
        """Without helpers and earlier copies."""
        return states[..., : len(self.model.variables)]
