"""From a frame of cases to the same frame with a column for each state of each target."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from contract import Progress, cached
from tensorve import thresholds
from tensorve.cases.columns import Column, column_names, slice_rows, with_columns
from tensorve.cases.frames import Encoder
from tensorve.cases.matching import match_columns
from tensorve.errors import EvidenceError
from tensorve.inference import Query, compile
from tensorve.inference.posterior import Target, Targets, TargetsLike, target_keys
from tensorve.inference.question import Options
from tensorve.model import Model
from tensorve.model.networks import check_model
from tensorve.text import some


def score(
    model: Model,
    frame: Any,
    targets: TargetsLike = None,
    *,
    ignore: str | Iterable[str] = (),
    fill: bool = False,
    best: bool = False,
    real_gaps: bool = False,
    prefix: str = "",
    optimize: Any = "auto",
    memory_limit: float | None = None,
    max_operations: float | None = None,
    threads: int | None = None,
) -> Any:
    """A pandas, Polars or Arrow frame with the columns "NAME=STATE", ..., "log_evidence" and "possible" added.

    Each row is one case: its cells in the columns that are named after variables are the evidence. Other columns and
    a pandas index pass through. An impossible row has `possible` false, `log_evidence` -inf and NaN posteriors.

    Args:
        targets: Names, and tuples of names for joint tables. They are predicted from the other columns: their own are
            not evidence. None is every variable, given all columns.
        ignore: Variables and columns that pass through but are not evidence.
        fill: Take the targets' own columns as evidence too, so that only their gaps are predicted.
        best: Also add "NAME_best", each variable's likeliest label. Where its own column is held out, "NAME_correct"
            says whether that has this label, and is null at its gaps; so its mean is the accuracy.
        real_gaps: Take nulls for gaps even where they may be a label, such as "None", that pandas dropped.
        prefix: Goes before the name of each new column.
        optimize, memory_limit, max_operations, threads: As for `marginals`.

    Raises:
        EvidenceError: For an unknown label, if no column is evidence, if one looks like a misspelt variable, or if the
            frame has a new column's name.
    """
    check_model(model)
    options = Options(memory_limit, max_operations, threads, optimize)
    scorer = Scorer(
        model,
        column_names(frame),
        targets,
        ignore=ignore,
        fill=fill,
        best=best,
        real_gaps=real_gaps,
        prefix=prefix,
        options=options,
    )
    with Progress("Scoring", len(frame)) as progress:
        scored = scorer(frame, progress=progress)
    scorer.finish()
    return scored


class Scorer:
    """Scores the batches of one table that has the columns `headers`. Call `finish` after the last.

    Attributes:
        names: The new columns of numbers, and last that of `possible`. Any of best labels come before them.
    """

    def __init__(
        self,
        model: Model,
        headers: Sequence[Any],
        targets: TargetsLike,
        *,
        ignore: str | Iterable[str] = (),
        fill: bool = False,
        best: bool = False,
        real_gaps: bool = False,
        prefix: str = "",
        options: Options | None = None,
    ) -> None:
        keys = target_keys(model, targets)
        held_out = {} if fill or targets is None else Targets(model, keys).states
        wanted = [name for name in model.variables if name not in held_out]
        present = [name for name in match_columns(model, headers, ()) if name in held_out]
        self.encoder = Encoder(model, headers, wanted, ignore, real_gaps, required=not present)
        if present and not self.encoder.positions:
            raise EvidenceError(
                f"No column is left as evidence, because those of the targets ({some(present)}) are held out. Name "
                "other targets, or pass fill=True (--fill on the command line) to predict only the gaps in them."
            )
        self.query = _query(model, keys, tuple(self.encoder.positions), options or Options())
        self.names = [f"{prefix}{name}" for name in (*_state_names(model, keys), "log_evidence", "possible")]
        self.best = {key: f"{prefix}{key}_best" for key in keys if best and isinstance(key, str)}
        self.correct = {name: f"{prefix}{name}_correct" for name in self.best if name in present}
        self.truth = Encoder(model, headers, list(self.correct), (), real_gaps, required=False)
        _check_names([*self.names, *self.best.values(), *self.correct.values()], headers)

    def finish(self) -> None:
        self.encoder.finish()
        self.truth.finish()

    @property
    def rows_per_call(self) -> int:
        rows = min(
            thresholds.SCORED_RESULTS // len(self.names),
            thresholds.SCORED_OPERATIONS // max(1, self.query.plan.live_operations or self.query.plan.operations),
        )
        return max(rows, thresholds.FEWEST_SCORED_ROWS)

    def __call__(self, frame: Any, first_row: int = 0, progress: Progress | None = None, share: float = 1) -> Any:
        """Messages number the rows from `first_row`, and each row advances `progress` by `share`."""
        rows, step = len(frame), self.rows_per_call
        chunk = max(1, thresholds.SCORED_CELLS // max(1, len(self.query.observed)))
        numbers, possible = np.empty((len(self.names) - 1, rows)), np.empty(rows, bool)
        for start in range(0, rows, chunk):
            part = slice_rows(frame, start, start + chunk)
            codes = self.encoder(part, self.query.observed, first_row + start)
            for offset in range(0, len(codes), step):
                out = self.query(codes[offset : offset + step])
                here = slice(start + offset, start + offset + len(out.possible))
                numbers[:-1, here], numbers[-1, here], possible[here] = out.flat().T, out.log_evidence, out.possible
                if progress is not None:
                    progress.advance(share * len(out.possible))
        labelled = self._best_labels(frame, first_row, numbers, possible)
        return with_columns(frame, labelled, self.names, numbers, possible)

    def _best_labels(self, frame: Any, first_row: int, numbers: np.ndarray, possible: np.ndarray) -> dict[str, Column]:
        """The columns of `best` and `correct`, from the posteriors `numbers` (columns, rows)."""
        labelled, targets, held_out = {}, self.query.runner.targets, list(self.correct)
        truth = dict(zip(held_out, self.truth(frame, held_out, first_row).T, strict=True)) if held_out else {}
        for name, column in self.best.items():
            codes = np.where(possible, targets.take(numbers.T, targets.find(name)).argmax(axis=1), -1)
            labelled[column] = Column(codes, targets.states[name])
            if name in truth:
                is_right = np.where(truth[name] < 0, -1, truth[name] == codes)
                labelled[self.correct[name]] = Column(is_right, (False, True))
        return labelled


def _query(model: Model, targets: tuple[Target, ...], observed: tuple[str, ...], options: Options) -> Query:
    """The parts of one table are often scored apart, and then share a query, even one that an optimiser planned."""
    shared = callable(options.optimize) and isinstance(options.optimize, Hashable)
    key = (options, targets, observed) if shared else options.key(targets, observed)

    def make() -> Query:
        # A query holds its model, so one made on the original would keep that alive in the cache.
        twin = cached(model, "twin", lambda: copy.copy(model))
        return compile(twin, list(targets), observed, "numpy", **vars(options))

    return cached(model, key, make)


def _state_names(model: Model, targets: Iterable[Target]) -> list[str]:
    names: list[str] = []
    for target in targets:
        variables = (target,) if isinstance(target, str) else target
        names += map(",".join, product(*([f"{name}={label}" for label in model.states[name]] for name in variables)))
    return names


def _check_names(names: Sequence[str], headers: Sequence[Any]) -> None:
    new = Counter(names)
    if len(new) < len(names):
        raise EvidenceError(
            f"Two results would both be called {new.most_common(1)[0][0]!r}. Score their targets in separate calls."
        )
    for header in headers:
        if isinstance(header, str) and header in new:
            raise EvidenceError(
                f"The table already has a column {header!r}, which is the name of a result. Drop or rename it, or give "
                "the results a prefix: prefix='new_' in Python, --prefix new_ on the command line."
            )
