"""Plans one question or einsum by each method and, on request, runs the plans against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contract import Error, Expression, Limits, PathError, Progress, TooLargeError, readable_count
from contract.planning import PathSearch
from tensorve.comparison.methods import may_search_long, named_methods, obstacle, optimizer
from tensorve.comparison.results import Comparison, Row
from tensorve.comparison.subjects import Measure, OfAModel, OfAnEinsum, Subject
from tensorve.inference.einsums import is_einsum
from tensorve.inference.posterior import TargetsLike
from tensorve.inference.question import Options
from tensorve.inference.questions.expression import Einsum
from tensorve.model import Model

MAX_MEASURED_OPERATIONS = 1e10
# Each of two answers may be 1e-10 from the truth.
_TOLERANCE = 2e-10


def compare_paths(
    model: Model | str | Expression | Einsum,
    methods: Any = None,
    measure: bool = False,
    *,
    shapes: Sequence[Sequence[int]] | None = None,
    targets: TargetsLike = None,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    memory_limit: float | None = None,
    max_operations: float | None = None,
    threads: int | None = None,
    max_time: float | None = None,
) -> Comparison:
    """The plan that each method makes for one call of `marginals`, or for an einsum, and what it costs.

    Args:
        model: A model; or an equation with `shapes`, a `contract.Expression`, or what `expression` returns.
        methods: A list of anything that `optimize` takes, or "cotengra", "cgreedy" or "omeco"; or a dict of those,
            by the names to show. None is `DEFAULT_METHODS`, and the other two where they are installed.
        measure: Also run each plan, and check the answers against each other.
        targets, evidence, likelihoods, memory_limit: As for `marginals`.
        max_operations: A plan beyond this shows its cost and is not run. By default plans are refused beyond 1e13, as
            in `marginals`, and measured up to 1e10.
        max_time: Seconds for "search" and for each of those three. By default they make a fixed number of tries.

    Raises:
        PathError: For an unknown method, or an order, path or plan that does not fit the model.
    """
    named = named_methods(methods)
    # Bad limits are refused before the first search and not after it.
    PathSearch(max_time=max_time)
    limits = Limits(memory_limit, max_operations, threads)
    most_measured = MAX_MEASURED_OPERATIONS if max_operations is None else limits.operations
    subject: Subject
    if is_einsum(model, shapes, targets=targets, evidence=evidence, likelihoods=likelihoods):
        subject = OfAnEinsum(model, shapes)
    else:
        subject = OfAModel(model, targets, evidence, likelihoods)

    rows: dict[str, Row] = {}
    measures: dict[str, Measure] = {}
    with Progress("Comparing", len(named) * (2 if measure else 1)) as progress:
        for name in sorted(named, key=lambda name: may_search_long(named[name])):
            progress.advance(0, f"Planning by {name}")
            if reason := obstacle(named[name], subject.operands):
                rows[name] = Row(name, "skipped", reason)
            else:
                options = Options(memory_limit, max_operations, threads, optimizer(named[name], max_time))
                rows[name], own = _plan(name, subject, options)
                measures |= {name: own} if own else {}
            progress.advance()
        if measure:
            progress.advance(len(named) - len(measures))
            rows.update(_measure(rows, measures, most_measured, progress, isinstance(subject, OfAnEinsum)))
    return Comparison(tuple(rows[name] for name in named))


def _plan(name: str, subject: Subject, options: Options) -> tuple[Row, Measure | None]:
    method = options.optimize
    try:
        plan, seconds, measure, refusal = subject.plan(options)
    except Exception as error:
        from_optimizer = callable(method) and (isinstance(error, PathError) or not isinstance(error, Error))
        if from_optimizer or isinstance(error, TooLargeError):
            return Row(name, "failed", f"{type(error).__name__}: {error}"), None
        if not isinstance(error, PathError):
            raise
        is_variable = isinstance(method, str) and method in subject.names
        hint = " An order is one method, so it is a list inside the list of methods." if is_variable else ""
        raise PathError(f"Cannot compare {name!r}. {error}{hint}") from None
    return Row(name, "ok" if measure else "too large", refusal, plan, seconds), measure


def _measure(
    rows: Mapping[str, Row], measures: Mapping[str, Measure], most: float, progress: Progress, unscaled: bool
) -> dict[str, Row]:
    """Answers that are `unscaled` are compared relative to the largest of their numbers."""
    changed, answers = {}, {}
    for name in measures:
        progress.advance(0, f"Running {name}")
        if (operations := rows[name].operations or 0) > most:
            note = (
                f"Its {readable_count(operations)} operations are over the {readable_count(most)} that are measured "
                "by default. Set max_operations to run it."
            )
            changed[name] = replace(rows[name], status="not run", note=note)
        else:
            seconds, answers[name] = measures[name]()
            changed[name] = replace(rows[name], run_time=seconds)
        progress.advance()
    if len(answers) < 2:
        return changed
    # Held against the median, one wrong answer does not make the right ones look wrong.
    middle = np.median(list(answers.values()), axis=0)
    scale = (np.abs(middle).max(initial=0) or 1) if unscaled else np.maximum(1, np.abs(middle))
    for name, answer in answers.items():
        difference = float(np.max(np.abs(answer - middle) / scale, initial=0))
        changed[name] = replace(changed[name], difference=difference)
        if not difference <= _TOLERANCE:
            note = f"Its answer is {difference:.1e} from the others'. Please report this as a bug."
            changed[name] = replace(changed[name], status="disagrees", note=note)
    return changed
