"""Noisy-OR and noisy-max tables, which stay decomposed so that their cost is linear in the number of parents."""

from collections.abc import Callable, Iterable, Sequence, Sized
from functools import cached_property, reduce
from itertools import count
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contract.errors import TooLargeError
from contract.resources import readable_count
from tensorve.errors import ModelError
from tensorve.model.factor import Factor, freeze, read_scope
from tensorve.model.rows import ROW_TOLERANCE, normalised, row_sums
from tensorve.text import plural

MAX_TABLE_CELLS = 1 << 26


class NoisyMax(Factor):
    """A conditional table whose child is the most severe of its parents' independent effects. See `noisy_max`.

    Inference never builds the table, except to maximise. Reading `values` does.
    """

    effects: tuple[np.ndarray, ...]
    leak: np.ndarray
    off: str

    def __init__(
        self,
        variables: Iterable[str],
        effects: Sequence[ArrayLike],
        leak: ArrayLike | None = None,
        off: str = "first",
        name: str | None = None,
    ) -> None:
        scope = read_scope(variables)
        if not scope:
            raise ModelError("A noisy table has no variables. List the parents and then the child.")
        if name is not None and not isinstance(name, str):
            raise ModelError(f"The name of the noisy table over {scope} must be a string or None, not {name!r}.")
        *parents, child = scope
        if off not in ("first", "last"):
            raise ModelError(
                f"`off` says which state of {child!r} is the least severe: 'first' or 'last', not {off!r}."
            )
        if not isinstance(effects, Sized):
            raise ModelError(f"The effects on {child!r} must be a list of one table per parent, not {effects!r}.")
        if len(effects) != len(parents) or (leak is None and not parents):
            raise ModelError(f"{child!r} has {len(parents)} parents but {len(effects)} effects. Give one for each.")
        tables = [_rows(e, 2, f"the effect of {p!r} on {child!r}") for p, e in zip(parents, effects, strict=True)]
        if leak is None:
            leak = np.arange(tables[0].shape[1]) == (0 if off == "first" else tables[0].shape[1] - 1)
        leak = _rows(leak, 1, f"the leak of {child!r}")
        if len(counts := {table.shape[-1] for table in (*tables, leak)}) > 1:
            raise ModelError(f"The effects on {child!r} disagree on its number of states: {sorted(counts)}.")
        for field, value in {
            "variables": scope,
            "name": name,
            "effects": tuple(tables),
            "leak": leak,
            "off": off,
        }.items():
            object.__setattr__(self, field, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoisyMax, (self.variables, self.effects, self.leak, self.off, self.name)

    def __repr__(self) -> str:
        return f"NoisyMax({self.variables[-1]!r}, {plural(len(self.effects), 'parent')})"

    @property
    def shape(self) -> tuple[int, ...]:
        return (*map(len, self.effects), len(self.leak))

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        if prod(self.shape) > MAX_TABLE_CELLS or len(self.shape) > 64:
            raise TooLargeError(
                f"The noisy table of {self.variables[-1]!r} would have {readable_count(prod(self.shape))} entries over "
                f"{len(self.shape)} variables when written out, and the limit is {MAX_TABLE_CELLS:,} over "
                "64. Marginals, gradients and samples do not need that."
            )
        combine = self._most_severe()
        table = reduce(lambda so_far, e: np.tensordot(so_far, e @ combine, 1), self.effects, self.leak)
        return freeze(normalised(table), "a noisy table")

    def _most_severe(self) -> np.ndarray:
        """Over (one effect, another, the more severe of them)."""
        states = np.arange(len(self.leak))
        worst = (np.maximum if self.off == "first" else np.minimum).outer(states, states)
        return (worst[..., None] == states).astype(np.float64)

    def named(self, name: str) -> "NoisyMax":
        return NoisyMax(self.variables, self.effects, self.leak, self.off, name)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The small tables by the names that `log_tables` knows them by."""
        return {f"{self.name}.leak": self.leak} | {f"{self.name}.effect{i}": e for i, e in enumerate(self.effects)}

    def pieces(self, helper: Callable[[str, int, int], str]) -> list[Factor]:
        """Conditional tables with the same product, once the helpers are summed out. The last is that of the child.

        `helper(child, number, states)` declares a new variable and returns its name.
        """
        (leak_name, leak), *effects = self.parameters.items()
        *parents, child = self.variables
        combine = freeze(self._most_severe(), "a noisy table")
        helpers = (helper(child, number, len(leak)) for number in count())
        so_far = next(helpers) if parents else child
        pieces = [Factor(so_far, leak, leak_name)]
        for parent, (name, effect) in zip(parents, effects, strict=True):
            own, worst = next(helpers), child if parent == parents[-1] else next(helpers)
            pieces += [Factor((parent, own), effect, name), Factor((so_far, own, worst), combine, f"{self.name}.max")]
            so_far = worst
        return pieces


def _rows(values: ArrayLike, rank: int, owner: str) -> np.ndarray:
    table = freeze(values, owner)
    if table.ndim != rank or not table.size:
        expected = "(parent states, child states)" if rank == 2 else "(child states,)"
        raise ModelError(f"The table of {owner} has shape {table.shape}; expected {expected}.")
    if table.min() < 0 or np.abs(row_sums(table) - 1).max() > ROW_TOLERANCE:
        raise ModelError(f"Each row of {owner} must be a distribution over the child's states; got {table.tolist()}.")
    return freeze(normalised(table), owner)


def noisy_max(
    variables: Iterable[str],
    effects: Sequence[ArrayLike],
    leak: ArrayLike | None = None,
    *,
    off: str = "first",
    name: str | None = None,
) -> NoisyMax:
    """The table of a child that takes the most severe of independent effects, one from each parent and a leak.

    Args:
        variables: The parents, then the child.
        effects: For each parent an array (its states, the child's states). A row is the child's distribution if that
            parent, in that state, acted alone.
        leak: The child's distribution if no parent acts. By default it is then off.
        off: Whether the child's "first" or "last" state is the least severe.
    """
    return NoisyMax(variables, effects, leak, off, name)


def noisy_or(variables: Iterable[str], strengths: ArrayLike, leak: float = 0.0, *, name: str | None = None) -> NoisyMax:
    """`noisy_max` for variables with two states each, off and then on.

    A parent that is on switches the child on with its strength: one number for all, or one for each parent. `leak` is
    the probability that the child is on with no parent on.
    """
    scope = read_scope(variables)
    chances = freeze(strengths, "the strengths of a noisy-OR")
    if chances.shape not in ((), (len(scope) - 1,)):
        raise ModelError(f"A noisy-OR of {len(scope) - 1} parents needs one strength or one each; got {chances.shape}.")
    spontaneous = freeze(leak, "the leak of a noisy-OR")
    if spontaneous.ndim or not all(0 <= p <= 1 for p in np.append(chances, spontaneous)):
        raise ModelError("The strengths and the leak of a noisy-OR are probabilities. Give numbers from 0 to 1.")
    effects = [[[1, 0], [1 - p, p]] for p in np.broadcast_to(chances, max(0, len(scope) - 1))]
    return NoisyMax(scope, effects, [1 - spontaneous, spontaneous], "first", name)
