"""The one door to the engine: a tree and its operands, made ready once and then run on batches of rows."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import Array
from contract.algebra.semirings import Semiring
from contract.backends import on_jax
from contract.limits import Limits
from contract.planning import Tree
from contract.program import Form, Network, Operands, Part, Port, Source
from contract.runtime import assignment
from contract.runtime.backend import NUMPY, Backend
from contract.runtime.calls import Call, Extent, Result
from contract.runtime.engine import Engine
from contract.runtime.host import tiling
from contract.runtime.jobs import Jobs


class Inputs(TypedDict, total=False):
    """The keywords of every call. `Call` and `Extent` describe all but the last two."""

    codes: Array | None
    arguments: Sequence[Array]
    batch: tuple[int, ...]
    steps: int | None
    lengths: Array | None
    before: Array | None
    backend: str | Backend
    """"numpy" gives float64. The other names give JAX arrays, and can be transformed by JAX."""
    dtype: Any
    """Of JAX's arrays, if not its default."""


class Compiled:
    """The leaves of `tree` are filled from `sources`, which `operands` declared. The tree has no output of its own.

    Args:
        open: The result is the einsum's output over the target. Otherwise it is the total, and the targets' shares.
        traced: It is for `assign`.
        followers: For `assign`, the scopes and sources of tables outside the tree that sum to one over their last
            label. That label is drawn from the table alone, after those of the tree and of earlier followers.
        reorder: Slicing may change the tree.
        reused: It will run often enough to repay listing the terms that zeros leave.
        differentiable: Leave room under the memory limit for tangents.
        parts: For a loop: the start, one for each of the first steps, then `tree` itself, which is repeated, and the
            end. Each but the last has the carry as its output.
        causal: The targets of each step are shares of the total up to that step.
        resumed: Each row has taken at least one step `before`, and the start brings the carry that those left.

    Raises:
        TooLargeError: At once, if the work cannot be done within `limits`.
    """

    def __init__(
        self,
        tree: Tree,
        sources: Sequence[Source],
        operands: Operands,
        *,
        semiring: Semiring = Semiring.LOG,
        limits: Limits = Limits(),  # noqa: B008
        open: bool = False,
        traced: bool = False,
        followers: Sequence[tuple[tuple[int, ...], Source]] = (),
        reorder: bool = False,
        reused: bool = False,
        differentiable: bool = False,
        parts: Sequence[Part] = (),
        causal: bool = False,
        resumed: bool = False,
    ) -> None:
        constants = tuple(table for _, table in operands.constants.values())
        declared = tuple(sources), operands.blocks, constants, tuple(operands.arguments), operands.mirrored
        kind = open or not semiring.logarithmic, traced, tuple(followers), operands.supports, operands.relations
        network = Network(semiring, tree, *declared, *kind, tuple(parts), causal, resumed)
        self.engine = Engine(network, limits, reorder=reorder, reused=reused, differentiable=differentiable)
        self.jobs, self.tree = Jobs(self.engine), self.engine.network.tree
        """The tree is as it is run, after any slicing."""
        self.jitted: dict[Any, Any] = {}
        """What JAX has compiled of it."""

    @property
    def nbytes(self) -> int:
        """About what it holds between calls: its program, and a buffer that waits for the next."""
        if self.engine.direct_runs:
            return self.engine.rough_bytes
        return self.engine.footprint(Form()).description + min(thresholds.IDLE_BYTES, self.peak_memory())

    @property
    def most_draws(self) -> int:
        """How many `assign` makes at a time."""
        return assignment.most_draws(self.engine)

    @property
    def carried(self) -> int:
        """The cells of a loop's carry."""
        return self.engine.network.cells[Port.CARRY]

    def peak_memory(self, rows: int | None = None, steps: int = 1) -> int:
        """The working bytes of so many rows on the host where no range is lost, or the least that one row needs."""
        engine, footprint = self.engine, self.engine.footprint(Form())
        if rows is None:
            return footprint.one_row()
        lanes, tiles, threads = tiling(engine, Form(), rows, 0, steps)
        if engine.network.parts:
            footprint = footprint.for_steps(min(steps, engine.window(Form(), lanes * tiles, steps, 0)))
        each = lanes * (footprint.buffer + tiles * footprint.ports) + (footprint.step if lanes == 1 else 0)
        return footprint.description + max(footprint.shared, footprint.handed + threads * each)

    def run(self, **inputs: Unpack[Inputs]) -> Result:
        """The total of each row, and the shares of the targets."""
        return self._call("run", **inputs)

    def total(self, **inputs: Unpack[Inputs]) -> Result:
        """The totals alone. A row whose codes give every label a state is looked up, and not contracted."""
        return self._call("total", **inputs)

    def assign(self, *, draws: int = 1, seed: Any = 0, **inputs: Unpack[Inputs]) -> Result:
        """A state for each label of the last phase: the best where that is a maximum, and otherwise exact `draws` in
        proportion to their weights. On NumPy `seed` may be a generator, and on JAX a key."""
        if self.engine.network.picks_best:
            return self._call("assign", **inputs)
        name = inputs.get("backend", "numpy")
        own = NUMPY if name == "numpy" else name
        random = own.generator(seed) if isinstance(own, Backend) else on_jax().key_of(seed)
        return self._call("assign", draws=draws, random=random, **inputs)

    def weigh(self, states: Array, **inputs: Unpack[Inputs]) -> Result:
        """The totals (..., draws) of single assignments, which are shaped as `assign` gives them."""
        return self._call("weigh", draws=states.shape[len(inputs.get("batch", ()))], states=states, **inputs)

    def mean(self, of: Sequence[Array], less: Sequence[Array] = (), **inputs: Unpack[Inputs]) -> Array:
        """By row, the mean over all assignments, in proportion to their weights, of the logarithm of the weight that
        the arguments `of` give them; less that which the arguments `less` give, if there are any."""
        result = self._call("mean", of=of, less=less, **inputs)
        return result.deliver(result.part)

    def derivative(
        self, *, weights: np.ndarray, steps: int | None = None, **call: Any
    ) -> tuple[Result, list[np.ndarray]]:
        """On NumPy: `run` on as many rows as there are `weights`, and the gradient of the weighted sum of `log_total`
        with respect to each argument. A row whose total is zero adds nothing."""
        value, gradients = self.jobs.derivative(Extent(weights.shape, steps), Call(**call), weights)
        return Result(self.engine.network.semiring, NUMPY, value), gradients

    def _call(
        self,
        job: str,
        *,
        backend: str | Backend = "numpy",
        dtype: Any = None,
        batch: tuple[int, ...] = (),
        steps: int | None = None,
        draws: int = 1,
        **arrays: Any,
    ) -> Result:
        extent, call = Extent(batch, steps, draws), Call(**arrays)
        self.engine.check_steps(steps)
        if isinstance(backend, str) and backend != "numpy":
            own, value = on_jax().call_on_jax(self, job, extent, call, backend, dtype)
        else:
            own = backend if isinstance(backend, Backend) else NUMPY
            value = getattr(self.jobs, job)(own, extent, call if own is NUMPY else call.mapped(own.array))
        return Result(self.engine.network.semiring, own, value)
