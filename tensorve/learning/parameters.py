"""The tables that a fit may change, their priors, and the model that has the new ones."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from tensorve.errors import ModelError, OptionError, suggest
from tensorve.learning.counts import Tables
from tensorve.model import DynamicNetwork, Model
from tensorve.model.arrays import freeze, real_array
from tensorve.model.labelled import by_shared_labels, is_labelled, table_rank


def learned_tables(model: Model, fixed: str | Iterable[str]) -> Tables:
    names = [fixed] if isinstance(fixed, str) else fixed
    held = {table for _, tables in _named_tables(model, names, "fixed") for table in tables}
    return {name: table for name, table in model.tables.items() if name not in held}


def free_rows(model: Model, tables: Tables) -> Tables:
    """For each table, whether each row may change, in a shape that broadcasts to it."""
    own = {name: rows for factor in model.factors for name, rows in factor.free_rows.items()}
    return dict.fromkeys(tables, np.array(True)) | own


def pseudo_counts(model: Model, tables: Tables, prior: Any) -> Tables:
    """For each table a number, or an array of its shape."""
    if not isinstance(prior, Mapping):
        return dict.fromkeys(tables, _counts(model, None, prior))
    pseudo = dict.fromkeys(tables, np.zeros(()))
    # What is said of one small table goes before what is said of its whole factor.
    for key, names in sorted(_named_tables(model, prior, "prior"), key=lambda pair: pair[0] in model.tables):
        pseudo.update({name: _counts(model, name, prior[key]) for name in names if name in tables})
    return pseudo


def experience_counts(model: Model, tables: Tables, experience: Any) -> Tables:
    """The pseudo-counts by which each row of a table counts as so many cases."""
    pairs = [(experience, list(tables))]
    if isinstance(experience, Mapping):
        pairs = [(experience[key], names) for key, names in _named_tables(model, experience, "experience")]
    for cases, _ in pairs:
        if not isinstance(cases, Real) or not 0 <= float(cases) < np.inf:
            raise OptionError(
                f"experience must be a finite number of cases, or a dict of those by table, not {cases!r}."
            )
    return {name: cases * tables[name] for cases, names in pairs for name in names if name in tables}


def with_tables(model: Model | DynamicNetwork, tables: Tables) -> Any:
    frozen = {name: freeze(table, f"the table {name!r}") for name, table in tables.items()}
    if isinstance(model, DynamicNetwork):
        later = [factor.with_parameters(frozen) for factor in model.transition]
        return DynamicNetwork(with_tables(model.first, frozen), later, model.shared)
    return model.rebuilt(model.states, (factor.with_parameters(frozen) for factor in model.factors))


def _named_tables(model: Model, names: Iterable[str], argument: str) -> list[tuple[str, list[str]]]:
    """Each name with its tables: itself, or the small ones of a decomposed factor."""
    if not isinstance(names, Iterable):
        raise ModelError(f"{argument} must list the names of tables, not be {names!r}.")
    known = {name: [name] for name in model.tables}
    known |= {str(factor.name): list(factor.parameters) for factor in model.factors}
    names = list(names)
    for name in names:
        if name not in known:
            raise ModelError(f"{argument} names {name!r}, which is not a table of the model. {suggest(name, known)}")
    return [(name, known[name]) for name in names]


def _counts(model: Model, name: str | None, given: Any) -> np.ndarray:
    """The prior of the table `name`, or of all tables."""
    owner, shape = ("", ()) if name is None else (f" for {name!r}", model.tables[name].shape)
    try:
        if name is not None and is_labelled(given):
            # Like an array, it may leave out the first axes.
            scopes = [scope[-table_rank(given) :] for scope in model.table_scopes[name]]
            counts = by_shared_labels(given, scopes, model.states, real_array)
        else:
            counts = real_array(given)
        counts = np.broadcast_to(counts, shape) if counts.ndim else counts
    except ValueError as error:
        shapes = f"an array of shape {shape}" if owner else "a dict from the names of tables to arrays"
        cause = f": {error}" if is_labelled(given) else ""
        raise ModelError(f"The prior{owner} must be a number or {shapes}{cause}.") from None
    if not (counts.min() >= 0 and counts.max() < np.inf):
        raise ModelError(f"The prior{owner} is {given!r}. Expected finite pseudo-counts of 0 or more.")
    return np.asarray(counts)
