"""The arguments of a compiled query, checked by name, shape and value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

import numpy as np

from contract import is_foreign, is_readable
from tensorve.cases.codes import Array, as_array
from tensorve.errors import EvidenceError, ModelError, suggest
from tensorve.inference.pytrees import pytree
from tensorve.inference.question import Given
from tensorve.model import Model
from tensorve.model.arrays import unmasked, without_masked_rows
from tensorve.model.labelled import by_label, by_shared_labels, is_labelled


@pytree
class Stacked:
    """Log-likelihoods of many variables in one array of shape (..., len(names), states).

    A trace then holds one array however long the sequence. In JAX the names are static and the array is the one leaf.
    """

    def __init__(self, names: Iterable[str], array: Array) -> None:
        self.names, self.array = (names,) if isinstance(names, str) else tuple(names), array

    def __repr__(self) -> str:
        return f"<Stacked: {len(self.names)} variables, shape {getattr(self.array, 'shape', '?')}>"

    def tree_flatten(self) -> tuple[tuple[Array], tuple[str, ...]]:
        return (self.array,), self.names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], leaves: Sequence[Array]) -> "Stacked":
        return cls(names, leaves[0])


@pytree
class PerStep:
    """A table for each step of a sequence, in an array of shape (..., steps, *table). `steps` counts those that use the
    table: one fewer than the sequence has, for a table that reaches one step back."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __repr__(self) -> str:
        return f"<PerStep: shape {getattr(self.array, 'shape', '?')}>"

    def tree_flatten(self) -> tuple[tuple[Array], None]:
        return (self.array,), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Sequence[Array]) -> "PerStep":
        return cls(leaves[0])


Likelihoods = Mapping[Any, Array] | Stacked | Sequence[Mapping[Any, Array] | Stacked]
Tables = Mapping[str, Array]


class Inputs(NamedTuple):
    """The arrays of one call, checked. Those by step have all `steps`."""

    codes: Array | None
    given: tuple[Given, ...]
    arrays: list[Array]
    steps: int | None = None
    lengths: Array | None = None
    before: Array | None = None
    """With a state to go on from: its steps. Its carry is the last of `arrays`, and has no entry in `given`."""

    def plus(self, given: Given, array: Array) -> "Inputs":
        return self._replace(given=(*self.given, given), arrays=[*self.arrays, array])

    def mapped(self, function: Callable[[Array], Array]) -> "Inputs":
        codes, lengths = (None if own is None else function(own) for own in (self.codes, self.lengths))
        return self._replace(codes=codes, arrays=list(map(function, self.arrays)), lengths=lengths)

    def leaves(self) -> list[Array]:
        return [array for array in (self.codes, *self.arrays, self.lengths) if array is not None]

    def batch_shapes(self) -> list[tuple[tuple[int, ...], Any]]:
        """Each with what it belongs to."""
        shapes: list[tuple[tuple[int, ...], Any]] = []
        if self.codes is not None:
            shapes.append((self.codes.shape[: -1 if self.steps is None else -2], "the codes"))
        for given, array in zip(self.given, self.arrays, strict=False):
            if given.by_row:
                rank = len(given.shape) if given.shape or given.joint or given.is_table else 1
                shapes.append((array.shape[: max(0, array.ndim - rank - given.by_step)], given))
        others = (self.lengths, "the lengths"), (self.before, "the state")
        return shapes + [(array.shape, name) for array, name in others if array is not None]

    @property
    def batch(self) -> tuple[int, ...]:
        """Not by NumPy's own function, since while tracing a length may be symbolic."""
        shapes, batch = self.batch_shapes(), []
        for axis in zip_longest(*(reversed(shape) for shape, _ in shapes), fillvalue=1):
            first, *others = [length for length in axis if length != 1] or [1]
            if any(length != first for length in others):
                found = {
                    shape: own if isinstance(own, str) else described(own) for shape, own in reversed(shapes) if shape
                }
                listed = "; ".join(f"{shape} in {name}" for shape, name in reversed(found.items()))
                raise EvidenceError(f"The batch shapes do not broadcast: {listed}. Give them the same rows.")
            batch.append(first)
        return tuple(reversed(batch))


def described(given: Given) -> str:
    more = f" and {len(given.names) - 1} more" if len(given.names) > 1 else ""
    what = repr(given.names) if given.joint else f"{given.names[0]!r}{more}"
    return f"{'log_tables' if given.is_table else 'log_likelihoods'} for {what}"


def error_in(given: Given, problem: str) -> Exception:
    return (ModelError if given.is_table else EvidenceError)(f"The {described(given)} {problem}")


def read_arguments(model: Any, log_likelihoods: Any, log_tables: Any) -> tuple[tuple[Given, ...], list[Array]]:
    """In an order that does not depend on the order of a dict."""
    pairs = []
    for part in log_likelihoods if isinstance(log_likelihoods, list | tuple) else [log_likelihoods]:
        if isinstance(part, Stacked):
            states = _common_states(model, part.names)
            given = Given(False, 0, states, False, part.names, (len(part.names), states))
            pairs.append(_checked(model, given, part.array))
        elif isinstance(part, Mapping):
            for key, array in part.items():
                names = key if isinstance(key, tuple) else (key,)
                if len(set(names)) < len(names):
                    raise ModelError(f"log_likelihoods names a variable twice in {key!r}. Name each once.")
                shape = tuple([_common_states(model, (name,)) for name in names])
                pairs.append(_checked(model, Given(False, 0, prod(shape), False, names, shape, len(names) != 1), array))
        elif part is not None:
            raise EvidenceError(
                f"log_likelihoods must be a dict of arrays, a tv.Stacked or a list of those, not {type(part).__name__}."
                " The codes come first, and scores go under their variable's name: query(codes, {name: scores})."
            )
    if not isinstance(log_tables, Mapping | None):
        raise ModelError(
            f"log_tables must be a dict from a factor's name to an array, not {type(log_tables).__name__}."
        )
    for name, array in (log_tables or {}).items():
        if name not in model.tables:
            raise ModelError(f"The model has no table {name!r}. {suggest(name, model.tables)}")
        shape = model.tables[name].shape
        child_states = shape[-1] if model.is_bayesian else 0
        given = Given(False, child_states, prod(shape), True, (name,), shape, by_step=isinstance(array, PerStep))
        pairs.append(_checked(model, given, array.array if given.by_step else array))
    pairs.sort(key=lambda pair: pair[0])
    return tuple(given for given, _ in pairs), [array for _, array in pairs]


def _common_states(model: Model, names: tuple[str, ...]) -> int:
    try:
        sizes = {len(labels) for labels in map(model.axes.__getitem__, names)}
    except KeyError as error:
        (name,) = error.args
        raise ModelError(
            f"log_likelihoods names {name!r}, which is not a variable of the model. {suggest(name, model.variables)}"
        ) from None
    if len(sizes) != 1:
        raise EvidenceError(
            f"A tv.Stacked needs one or more variables with equal numbers of states, not {sorted(sizes)}. "
            "Pass a list with one for each number."
        )
    return sizes.pop()


def _checked(model: Model, given: Given, array: Any) -> tuple[Given, Array]:
    if isinstance(array, PerStep):
        raise error_in(given, "is a tv.PerStep, which is for tables. Give a likelihood as a plain array.")
    if not is_foreign(array):
        try:
            if is_labelled(array):
                array = _by_label(model, given, array)
            else:
                array = unmasked(as_array(array) if given.is_table else without_masked_rows(as_array(array), 0))
        except ValueError as error:
            raise error_in(given, f"is not an array of one number per state: {error}") from None
    if array.dtype.kind not in "iuf" and array.dtype.name != "bfloat16":
        raise error_in(given, f"has type {array.dtype}. Expected real logarithms.")
    rank = array.ndim - len(given.shape)
    if rank < 0 or array.shape[rank:] != given.shape:
        expected = ", ".join(["...", *map(str, given.shape)])
        raise error_in(given, f"has shape {array.shape}; expected ({expected}), where ... are batch axes.")
    return given._replace(by_row=True) if rank else given, array


def _by_label(model: Model, given: Given, values: Any) -> Array:
    def convert(cells: Any) -> Array:
        return cells if is_foreign(cells) else unmasked(as_array(cells))

    if given.is_table:
        return by_shared_labels(values, model.table_scopes[given.names[0]], model.axes, convert)
    if len(given.shape) == 1 or given.joint:
        return by_label(values, [(name, model.axes[name]) for name in given.names], convert)
    # The rows of a `Stacked` are labelled by its names.
    axes = {"Stacked.names": given.names, **{name: model.axes[name] for name in given.names}}
    return by_shared_labels(values, [("Stacked.names", name) for name in given.names], axes, convert)


def check_values(inputs: Inputs, kept: Mapping[str, np.ndarray]) -> None:
    """Names the first array that makes a row NaN. The tables in `kept` keep their zeros."""
    for given, values in zip(inputs.given, inputs.arrays, strict=False):
        if not is_readable(values) or not is_readable(inputs.lengths):
            continue
        array, axes = np.asarray(values), (slice(None),) * (len(given.shape) or 1)
        if given.is_table and given.names[0] in kept:
            array = np.where(kept[given.names[0]] > 0, array, -np.inf)
        if given.by_step and inputs.lengths is not None:
            read = np.arange(inputs.steps or 0) < np.asarray(inputs.lengths)[..., None]
            array = np.where(read[(..., *[None] * len(axes))], array, 0)
        array = np.delete(array, slice(given.lag), -1 - len(axes)) if given.lag else array
        if len(bad := np.argwhere(~(array < np.inf))):
            place = tuple(bad[0].tolist())
            raise error_in(given, f"is {array[place]} at {place}. Expected finite logarithms, or -inf for a zero.")
        if given.child_states and len(bad := np.argwhere((array == -np.inf).all(axis=-1))):
            raise error_in(
                given,
                f"is -inf in the whole row {tuple(bad[0].tolist())}, which therefore cannot be normalised. "
                "Give each row at least one finite entry.",
            )
