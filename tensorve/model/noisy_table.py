"""Noisy-OR and noisy-max tables, which stay decomposed so that their cost is linear in the number of parents."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import cached_property, reduce
from itertools import count
from typing import Any

import numpy as np

from tensorve.errors import ModelError
from tensorve.model.arrays import freeze
from tensorve.model.factor import Factor, Slot, States, check_can_be_written_out, check_name, read_scope
from tensorve.model.labelled import is_labelled
from tensorve.model.machines import explore
from tensorve.model.rows import ROW_TOLERANCE, normalised, row_sums
from tensorve.text import plural


class NoisyMax(Factor):
    """A conditional table whose child is the most severe of its parents' independent effects.

    Make one with `noisy_or` or `noisy_max`. Inference never builds the table, except to maximise. Reading `values`
    does.

    Attributes:
        off: Whether the child's "first" or "last" state is the least severe.
        idle: For each parent, the states in which it does not act. A fit leaves their rows alone.
    """

    decomposes = True
    effects: tuple[np.ndarray, ...]
    leak: np.ndarray
    off: str
    idle: tuple[tuple[int, ...], ...]
    _in_model: Callable[[States], "NoisyMax"] | None = None
    _is_labelled = False

    def __init__(
        self,
        variables: Iterable[str],
        effects: Sequence[Any],
        leak: Any,
        off: str,
        name: str | None = None,
        idle: Sequence[tuple[int, ...]] | None = None,
    ) -> None:
        scope = noisy_scope(variables)
        check_name(name, scope)
        *parents, child = scope
        if off not in ("first", "last"):
            raise ModelError(
                f"`off` says which state of {child!r} is the least severe: 'first' or 'last', not {off!r}."
            )
        check_effects(scope, effects, leak)
        tables = [_rows(e, 2, f"the effect of {p!r} on {child!r}") for p, e in zip(parents, effects, strict=True)]
        end = 0 if off == "first" else -1
        leak = _rows(np.eye(tables[0].shape[1])[end] if leak is None else leak, 1, f"the leak of {child!r}")
        if len(counts := {table.shape[-1] for table in (*tables, leak)}) > 1:
            raise ModelError(f"The effects on {child!r} disagree on its number of states: {sorted(counts)}.")
        self._set(variables=scope, name=name, labels=(None,) * len(scope), effects=tuple(tables), leak=leak, off=off)
        self._set(idle=tuple(idle or (_idle_states(table, end) for table in tables)))

    def _set(self, **fields: Any) -> "NoisyMax":
        for field, value in fields.items():
            object.__setattr__(self, field, value)
        return self

    def awaiting(self, in_model: Callable[[States], "NoisyMax"] | None, is_labelled: bool) -> "NoisyMax":
        """A copy that a model replaces with the result of `in_model` on its states.

        If it `is_labelled`, the order of its axes is unknown until then.
        """
        return self.renamed(self.variables, self.name)._set(_in_model=in_model, _is_labelled=is_labelled)

    def ordered(self, states: States) -> "NoisyMax":
        return self._in_model(states) if self._in_model else self

    def renamed(self, variables: Iterable[str], name: str | None) -> "NoisyMax":
        fields = {field: getattr(self, field) for field in ("labels", "effects", "leak", "off", "idle")}
        return object.__new__(NoisyMax)._set(variables=noisy_scope(variables), name=name, **fields)

    def with_parameters(self, tables: Mapping[str, np.ndarray]) -> "NoisyMax":
        leak, *effects = (tables.get(name, table) for name, table in self.parameters.items())
        return NoisyMax(self.variables, effects, leak, self.off, self.name, self.idle)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.variables, self.effects, self.leak, self.off, self.name, self.idle
        return _restore, (self._in_model, self._is_labelled, *arguments)

    def _repr_html_(self) -> Any:
        return None if self._is_labelled else super()._repr_html_()

    def __repr__(self) -> str:
        return f"NoisyMax({self.variables[-1]!r}, {plural(len(self.effects), 'parent')})"

    @property
    def shape(self) -> tuple[int, ...]:
        return (*map(len, self.effects), len(self.leak))

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        if self._is_labelled:
            raise ModelError(
                f"The noisy table of {self.variables[-1]!r} is given by labels, so only a model can put it in order. "
                "Take it from `model.factors`."
            )
        check_can_be_written_out(self)
        combine = self._most_severe()
        table = reduce(lambda so_far, e: np.tensordot(so_far, e @ combine, 1), self.effects, self.leak)
        return freeze(normalised(table), "a noisy table")

    def _most_severe(self) -> np.ndarray:
        """Over (one effect, another, the more severe of them)."""
        states = np.arange(len(self.leak))
        worst = (np.maximum if self.off == "first" else np.minimum).outer(states, states)
        return (worst[..., None] == states).astype(np.float64)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        return {f"{self.name}.leak": self.leak} | {f"{self.name}.effect{i}": e for i, e in enumerate(self.effects)}

    @property
    def parameter_scopes(self) -> dict[str, tuple[str, ...]]:
        *parents, child = self.variables
        return dict(zip(self.parameters, [(child,), *((parent, child) for parent in parents)], strict=True))

    @property
    def free_rows(self) -> dict[str, np.ndarray]:
        """A parent has no effect while it is idle. That is what the factor means, and no parameter."""
        _, *effects = self.parameters.items()
        pairs = zip(effects, self.idle, strict=True)
        return {name: ~np.isin(np.arange(len(effect)), idle)[:, None] for (name, effect), idle in pairs}

    @property
    def stuck_parameters(self) -> list[str]:
        """The effects of parents with no strength."""
        _, *effects = self.parameters.items()
        return [name for name, effect in effects if (effect[:, 0 if self.off == "first" else -1] == 1).all()]

    def given(self, codes: Mapping[str, int]) -> Factor:
        """The effects of observed parents join the leak. If all the others are certain, what is left is a machine."""
        (*parents, child), combine, leak, left = self.variables, self._most_severe(), self.leak, {}
        for parent, effect in zip(parents, self.effects, strict=True):
            if parent in codes:
                leak = leak @ (effect[codes[parent]] @ combine)
            else:
                left[parent] = effect
        if not left or not all((effect.max(axis=1) == 1).all() for effect in left.values()):
            is_same = len(left) == len(parents)
            return self if is_same else NoisyMax([*left, child], [*left.values()], leak, self.off, self.name)
        inputs, worse = [effect.argmax(axis=1) for effect in left.values()], combine.argmax(axis=2).tolist()
        start, outputs = 0 if self.off == "first" else len(leak) - 1, leak @ combine
        step, widths = (lambda so_far, _, symbol: worse[so_far][symbol]), [len(leak)] * len(left)
        machine = explore("gate", inputs, widths, start, step, outputs.__getitem__, has_output=True, is_symmetric=True)
        return machine.renamed([*left, child], self.name)

    @property
    def slots(self) -> list[Slot]:
        return [Slot(2 * i + 2, 1, parent) for i, parent in enumerate(self.variables[:-1])]

    @property
    def product_order(self) -> Sequence[int]:
        """From the least severe."""
        return range(len(self.leak))[:: 1 if self.off == "first" else -1]

    def products(self, state: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """One for each cause, in which that is the first to reach this state and none goes beyond it."""
        milder = list(self.product_order[: self.product_order.index(state)])
        turns, found = np.arange(len(self.variables) if milder else 1)[:, None], []
        for i, effect in enumerate([self.leak[None], *self.effects]):
            found.append((turns != i) * effect[:, milder].sum(axis=1) + (turns <= i) * effect[:, state])
        return found[0][:, 0], found[1:]

    def pieces(self, helper: Callable[[str, int, int], str]) -> list[Factor]:
        """A chain of conditional tables, in which each link takes the more severe of two effects."""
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


def noisy_scope(variables: Iterable[str]) -> tuple[str, ...]:
    if not (scope := read_scope(variables)):
        raise ModelError("A noisy table has no variables. List the parents and then the child.")
    return scope


def check_effects(scope: Sequence[str], effects: Any, leak: Any) -> None:
    *parents, child = scope
    if not isinstance(effects, Sized):
        raise ModelError(f"The effects on {child!r} must be a list of one table per parent, not {effects!r}.")
    if len(effects) != len(parents) or (leak is None and not parents):
        raise ModelError(f"{child!r} has {len(parents)} parents but {len(effects)} effects. Give one for each.")


def _idle_states(effect: np.ndarray, end: int) -> tuple[int, ...]:
    """Those that are sure to leave the child off. If all are, the effect is only zero, and just one is idle."""
    states = np.flatnonzero(effect[:, end] == 1).tolist()
    return tuple(states) if len(states) < len(effect) else (states[end],)


def _restore(in_model: Callable[[States], NoisyMax] | None, is_labelled: bool, *arguments: Any) -> NoisyMax:
    return NoisyMax(*arguments).awaiting(in_model, is_labelled)


def _rows(values: Any, rank: int, owner: str) -> np.ndarray:
    if is_labelled(values):
        raise ModelError(f"The table of {owner} has labels, which only tv.noisy_max reads. Call that.")
    table = freeze(values, owner)
    if table.ndim != rank or not table.size:
        expected = "(parent states, child states)" if rank == 2 else "(child states,)"
        raise ModelError(f"The table of {owner} has shape {table.shape}; expected {expected}.")
    if table.min() < 0 or np.abs(row_sums(table) - 1).max() > ROW_TOLERANCE:
        raise ModelError(f"Each row of {owner} must be a distribution over the child's states; got {table.tolist()}.")
    return freeze(normalised(table), owner)
