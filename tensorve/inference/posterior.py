"""The targets of a question, and the answer to it: a posterior for each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import accumulate, product
from math import prod
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from contract import Result, cached, readable_count
from tensorve.errors import ModelError, TooLargeError, UnknownKeyError, library, suggest
from tensorve.inference.pytrees import pytree
from tensorve.model import Model
from tensorve.model.structure import positions_of
from tensorve.presentation import Presentable

Array = Any
Target = str | tuple[str, ...]
TargetsLike = Target | Iterable[Target] | None

_SHOWN = 12
_COLUMNS = ["variable", "state", "probability"]


class UnknownTargetError(UnknownKeyError, ModelError):
    """A result has no such target."""


def on_host(array: Array) -> np.ndarray:
    """Also of a tensor that has a gradient or lies on a device."""
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def target_keys(model: Model, targets: TargetsLike) -> tuple[Target, ...]:
    """None is every variable, and a bare string or tuple is one target."""
    if targets is None:
        return model.variables
    many = [targets] if isinstance(targets, str | tuple) or not isinstance(targets, Iterable) else targets
    return tuple(dict.fromkeys(tuple(key) if isinstance(key, list) else key for key in many))  # type: ignore[misc]


class Targets:
    """Equal when they describe the same result, so that JAX can compare the structures of two results."""

    steps: tuple[int | None, ...] | None = None
    """For a sequence, whose arrays are (..., steps, cells): the first step that each target has, or None for a target
    that is the same at all and has no such axis."""
    exact = True

    def __init__(self, model: Model, keys: Sequence[Target]) -> None:
        self.scopes = tuple([positions_of(model, key, "target") for key in keys])
        self.shapes = [tuple([model.sizes[variable] for variable in scope]) for scope in self.scopes]
        self.sizes = tuple(map(prod, self.shapes))
        if max(self.sizes, default=0) >= 2**31:
            size, scope = max(zip(self.sizes, self.scopes, strict=True))
            raise TooLargeError(
                f"A tuple asks for a joint table, and that of {len(scope):,} variables has {readable_count(size)} "
                "cells. For the marginal of each, pass a list."
            )
        *self.starts, self.cells = accumulate(self.sizes, initial=0)
        self.index = {key: i for i, key in enumerate(keys)}
        self.states = {name: model.states[name] for name in {model.variables[v] for s in self.scopes for v in s}}
        self._identity: tuple[Any, ...] = tuple(keys), self.states

    def by_step(self, steps: Iterable[int | None]) -> "Targets":
        twin = copy(self)
        twin.steps = tuple(steps)
        twin._identity = *self._identity, twin.steps
        return twin

    def bounded(self) -> "Targets":
        twin = copy(self)
        twin.exact, twin._identity = False, (*self._identity, "bounded")
        return twin

    def take(self, table: Array, i: int, cells: Any = None, shape: tuple[int, ...] | None = None) -> Array:
        """Target i's part of an array (..., cells), or these `cells` at its steps."""
        if self.steps is not None:
            table = table[..., 0 if self.steps[i] is None else slice(self.steps[i], None), :]
        cells = slice(self.starts[i], self.starts[i] + self.sizes[i]) if cells is None else cells
        return table[..., cells].reshape((*table.shape[:-1], *(self.shapes[i] if shape is None else shape)))

    @classmethod
    def of(cls, model: Model, targets: TargetsLike) -> "Targets":
        return cached(model, "targets" if targets is None else None, lambda: cls(model, target_keys(model, targets)))

    def find(self, key: Target) -> int:
        try:
            return self.index[key]
        except (KeyError, TypeError):
            names = suggest(key, map(str, self.index))
            raise UnknownTargetError(f"{key!r} is not among the targets of this question. {names}") from None

    def labels(self, key: Target) -> Sequence[Any]:
        """Of its cells, which for a joint target are tuples."""
        return self.states[key] if isinstance(key, str) else list(product(*(self.states[name] for name in key)))

    def split(self, cells: Any) -> dict[Target, Any]:
        """An array (..., cells) as one array for each target."""
        return {key: self.take(cells, i) for key, i in self.index.items()}

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Targets) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash((len(self.index), self.cells))

    def __repr__(self) -> str:
        return f"<{len(self.index)} targets>"


class Leaves(NamedTuple):
    """The arrays of a `Result`, as when JAX has taken it apart and put it together again."""

    shares: Array
    log_shares: Array
    log_total: Array
    nonzero: Array
    deliver: Callable[[Array], Array] = lambda array: array


@pytree
class Posterior(Mapping[Target, Array], Presentable):
    """Maps each target to its posterior, of shape (..., states), or (..., states, states, ...) for a joint target.

    The leading axes are those of the batch; a single question has none. For a sequence an axis of steps follows them.
    """

    def __init__(self, targets: Targets, result: Result | Leaves) -> None:
        self._targets, self._result = targets, result

    @property
    def log_evidence(self) -> Array:
        """(...), log P(e), or log Z(e) for a Markov network."""
        return self._result.deliver(self._result.log_total)

    @property
    def exact(self) -> bool:
        """It is, unless the query was held to a `max_width`. Then `log_evidence` is an upper bound."""
        return self._targets.exact

    @property
    def possible(self) -> Array:
        """(...), false where the evidence has probability zero. The posteriors of such a row are NaN."""
        return self._result.deliver(self._result.nonzero)

    @property
    def states(self) -> Mapping[str, tuple[str, ...]]:
        """The labels of each variable among the targets."""
        return MappingProxyType(self._targets.states)

    def __getitem__(self, target: Target) -> Array:
        return self._take(self._result.shares, self._targets.find(target))

    def log(self, target: Target) -> Array:
        """The logarithm of `self[target]`, accurate also where that underflows."""
        return self._take(self._result.log_shares, self._targets.find(target))

    def stack(self, targets: Iterable[Target], *, log: bool = False) -> Array:
        """The posteriors, or their logarithms, of targets with equal numbers of states: (..., len(targets), states)."""
        layout, keys = self._targets, [targets] if isinstance(targets, str) else list(targets)
        found = [layout.find(key) for key in keys]
        if not found:
            raise ModelError("There is nothing to stack. Name at least one target.")
        shape = layout.shapes[found[0]]
        for key, i in zip(keys, found, strict=True):
            if layout.steps and layout.steps[i] != layout.steps[found[0]]:
                raise ModelError(f"Cannot stack {keys[0]!r} with {key!r}, which has other steps.")
            if layout.shapes[i] != shape:
                raise ModelError(
                    f"Cannot stack {keys[0]!r}, of shape {shape}, with {key!r}, of shape {layout.shapes[i]}. "
                    "Stack targets with equal numbers of states."
                )
        start, size = layout.starts[found[0]], layout.sizes[found[0]]
        cells: Any = slice(start, start + size * len(found))
        if found != list(range(found[0], found[0] + len(found))):
            cells = (np.array([layout.starts[i] for i in found])[:, None] + np.arange(size)).ravel()
        table = self._result.log_shares if log else self._result.shares
        return self._take(table, found[0], cells, (len(found), *shape))

    def flat(self) -> Array:
        """All posteriors side by side in target order, each in C order: (..., cells). This copies nothing."""
        return self._result.deliver(self._result.shares)

    def to_dict(self) -> dict[Target, dict[Any, Any]]:
        """`{target: {label: probability}}` in Python's own types. A joint target has tuples of labels as its keys."""
        result = {}
        for key, table in self._targets.split(on_host(self._result.shares)).items():
            labels = self._targets.labels(key)
            cells = table.reshape(*table.shape[: table.ndim - (1 if isinstance(key, str) else len(key))], len(labels))
            result[key] = dict(zip(labels, np.moveaxis(cells, -1, 0).tolist(), strict=True))
        return result

    def to_frame(self) -> Any:
        """A pandas frame with the columns `variable`, `state` and `probability`, and a row for each state.

        A batch adds the column `row`, which counts its cases in C order, and a sequence the column `step`. A joint
        target and its states are tuples.
        """
        pandas, layout, parts = library("pandas"), self._targets, []
        for key, table in layout.split(on_host(self._result.shares)).items():
            start = first_step(self, key)
            labels, batch = layout.labels(key), np.shape(self._result.log_total)
            cells = table.reshape(prod(batch), 1 if start is None else table.shape[len(batch)], len(labels))
            row, step, code = np.indices(cells.shape).reshape(3, -1)
            columns: dict[str, Any] = {"row": row} if batch else {}
            if layout.steps is not None:
                columns["step"] = pandas.array([None] * len(step) if start is None else step + start, "Int64")
            columns |= {"variable": [key] * len(code), "state": [labels[i] for i in code], "probability": cells.ravel()}
            parts.append(pandas.DataFrame(columns))
        return pandas.concat(parts, ignore_index=True) if parts else pandas.DataFrame(columns=_COLUMNS)

    def _take(self, table: Array, *where: Any) -> Array:
        batch = table.shape[: -1 if self._targets.steps is None else -2]
        if table.shape[-1] != self._targets.cells or (batch and batch != self._result.log_total.shape):
            raise ModelError(
                "The arrays of this result no longer end in the targets' cells, as happens in a Jacobian of a whole "
                "result. Pick `out[name]` inside the function that you transform."
            )
        return self._result.deliver(self._targets.take(table, *where))

    def __iter__(self) -> Iterator[Target]:
        return iter(self._targets.index)

    def __len__(self) -> int:
        return len(self._targets.index)

    def __contains__(self, target: object) -> bool:
        return target in self._targets.index

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        title = "Posterior" if self.exact else "Posterior, not exact"
        if not isinstance(self.log_evidence, float) or self._targets.steps is not None:
            return f"<{title}: {len(self)} targets, batch shape {getattr(self.log_evidence, 'shape', '?')}>"
        lines = [f"<{title}: log evidence {'at most ' * (not self.exact)}{self.log_evidence:.6g}"]
        for key in list(self)[:_SHOWN]:
            if isinstance(key, str):
                labels, shares = self._targets.states[key], self[key]
                codes = range(len(labels)) if len(labels) <= _SHOWN else np.argsort(-shares, kind="stable")[:_SHOWN]
                more = f", and {len(labels) - _SHOWN:,} less likely" * (len(labels) > _SHOWN)
                lines.append(f"  {key}: " + ", ".join(f"{labels[code]} {shares[code]:.4g}" for code in codes) + more)
            else:
                lines.append(f"  {key}: a table of shape {self[key].shape}")
        return "\n".join(lines + [f"  and {len(self) - _SHOWN} more"] * (len(self) > _SHOWN)) + ">"

    def tree_flatten(self) -> tuple[tuple[Array, ...], Targets]:
        """The leaves are plain probabilities and logarithms, so that a result's tangent is read as a result is."""
        return tuple(self._result.deliver(getattr(self._result, name)) for name in Leaves._fields[:4]), self._targets

    @classmethod
    def tree_unflatten(cls, targets: Targets, leaves: Iterable[Array]) -> "Posterior":
        return cls(targets, Leaves(*leaves))


def first_step(posterior: Posterior, target: Target) -> int | None:
    """The step of a target's first entry, or None if it has no axis of steps."""
    layout = posterior._targets
    return None if layout.steps is None else layout.steps[layout.find(target)]
