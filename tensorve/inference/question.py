"""What is asked of a model, and the options that it is asked with."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypedDict

import numpy as np

from contract import Limits, Operands, PathError, Semiring, Source
from contract.planning import Order, Tree
from tensorve import thresholds
from tensorve.errors import ModelError
from tensorve.inference.plans import Plan, Scope
from tensorve.model import Model
from tensorve.model.structure import positions_of


class Keywords(TypedDict, total=False):
    """The options of every question, which `marginals` describes."""

    optimize: Any
    memory_limit: float | None
    max_operations: float | None
    threads: int | None


@dataclass(frozen=True)
class Options(Limits):
    optimize: Any = "auto"
    max_width: int | None = None
    """If set, a wider tree is split into mini-buckets, and its total is only an upper bound."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.optimize, Iterable) and not isinstance(self.optimize, str) and not callable(self.optimize):
            steps = (tuple(step) if isinstance(step, list | np.ndarray) else step for step in self.optimize)
            object.__setattr__(self, "optimize", tuple(steps))

    @property
    def automatic(self) -> bool:
        return isinstance(self.optimize, str) and self.optimize == "auto"

    @property
    def is_path(self) -> bool:
        return isinstance(self.optimize, tuple) and not all(isinstance(step, str) for step in self.optimize)

    def key(self, *more: Hashable) -> Hashable | None:
        """For the cache, or None with an optimiser, which may have a state of its own."""
        steps = self.optimize if isinstance(self.optimize, tuple) else ()
        stable = isinstance(self.optimize, str | tuple | Plan) and all(isinstance(step, Hashable) for step in steps)
        return (self, *more) if stable else None

    def working_model(self, model: Model, about_all: bool = False) -> Model:
        """Factors stay decomposed, unless a path names them as a whole or a maximum would take their helpers."""
        if not model.decomposes:
            return model
        if self.is_path or (isinstance(self.optimize, Plan) and not self.optimize.helpers):
            return model.written_out
        return model.for_maxima if about_all else model.decomposed

    def as_order(self, model: Model) -> Any:
        """`optimize` as the planner takes it, where a path or a plan can serve only by its order."""
        optimize = self.optimize
        if isinstance(optimize, Plan):
            optimize = tuple(optimize.order)
        elif self.is_path:
            return Order(Tree.from_path(model.scopes, (), model.sizes, optimize).order)
        try:
            return Order(positions_of(model, optimize, "name")) if isinstance(optimize, tuple) else optimize
        except ModelError as error:
            raise PathError(f"The elimination order is not valid. {error}") from None


class Given(NamedTuple):
    """An array of logarithms that each call brings. The order of these fields puts like arrays side by side."""

    by_row: bool
    child_states: int
    """The length of the rows to normalise, for a table of a Bayesian network; otherwise 0."""
    cells: int
    """For each name."""
    is_table: bool
    names: tuple[str, ...]
    """Of one table, or of the variables whose likelihoods these are."""
    shape: tuple[int, ...]
    """Without batch axes."""
    joint: bool = False
    """Whether it is one likelihood over all of `names` together, and not one for each."""
    by_step: bool = False
    lag: int = 0
    """How many first steps the caller's array left out."""

    @classmethod
    def side_by_side(cls, names: tuple[str, ...], by_step: bool = False) -> "Given":
        """Likelihoods of shape (rows, all the states that these variables have left)."""
        return cls(True, 0, 0, False, names, (), by_step=by_step)

    @property
    def scopes(self) -> list[tuple[str, ...]]:
        """Of its likelihoods."""
        return [] if self.is_table else [self.names] if self.joint else [(name,) for name in self.names]

    def declare(self, operands: Operands, sizes: Callable[[str], int], kept: np.ndarray | None) -> list[Source]:
        """One source for each of `scopes`, or for the table. That stays zero where `kept` is."""
        blocks = [prod(map(sizes, scope)) for scope in self.scopes]
        return operands.argument(
            self.shape if self.shape or self.joint or self.is_table else (sum(blocks),),
            by_row=self.by_row,
            by_step=self.by_step,
            normalised=self.child_states > 0,
            blocks=blocks,
            allowed=None if kept is None else kept > 0,
        )

    def check_table(self, tables: Collection[str]) -> None:
        if self.names[0] not in tables:
            raise ModelError(
                f"The log_tables for {self.names[0]!r} belongs to a decomposed factor, which a maximum, an entropy or "
                "a path needs as one fixed table."
            )


class Question(NamedTuple):
    """What is asked of a model, apart from the arrays that change from call to call. Variables are positions."""

    targets: tuple[Scope, ...] | None = ()
    """The scopes whose posteriors are wanted. None is each variable."""
    semiring: Semiring = Semiring.LOG
    traced: bool = False
    """Whether the answer is an assignment: the best one, or a random one."""
    maximised: frozenset[int] | None = None
    """For an assignment that is the best over these variables, of the sum over the others."""
    findings: tuple[tuple[int, bytes], ...] | None = None
    """Variables and their weights, if the evidence is known in advance and is cut out of the tables."""
    observed: Sequence[int] = ()
    """The variable of each column of codes."""
    given: tuple[Given, ...] = ()
    families: frozenset[int] = frozenset()
    """Factors whose tables are arguments, after the given ones, and whose entries are further targets."""
    runs: float = thresholds.RUNS_OF_A_QUESTION
    reused: bool = False
    differentiable: bool = False
    whole: bool = False
    """Whether it is about the joint of all variables, so that none may be pruned and no helper may count."""
    keep_zeros: bool = False
    """Whether a table that is given stays zero where the model's own is."""
    causal: bool = False
    """For a sequence, whether each step's targets are given only the steps up to it."""
    resumed: bool = False
    """Whether it goes on from earlier steps, whose carry is the last argument."""

    @property
    def is_about_all(self) -> bool:
        """A maximum over a barren variable is not one, so nothing can be pruned from it either."""
        return self.whole or self.semiring is Semiring.MAX

    def with_findings(self, evidence: Mapping[int, np.ndarray]) -> "Question":
        """The weights are kept as bytes, so that the question can be a key of the cache."""
        return self._replace(findings=tuple((variable, weights.tobytes()) for variable, weights in evidence.items()))
