"""What a model must satisfy to leave as a file or as another library's object, and its numbers as exact text."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorve.io import source
from tensorve.model import BayesianNetwork, Factor, Model
from tensorve.text import some, unused

# For a character class: what ends a line, drives a terminal or has no encoding.
CONTROL = r"\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff"
_BLOCK = 2**16
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class Unwritable(Exception):
    """Why a format cannot hold a model. `write` adds the path and raises it as a `FormatError`."""


def network_of(model: Any) -> Model:
    """The model itself, or the network that has the variables of a dynamic network or an influence diagram."""
    return getattr(model, "first", getattr(model, "network", model))


def check_size(model: Model) -> None:
    """Refuses a model whose file could not be read back."""
    if not model.variables:
        raise Unwritable("the model has no variables, and a file needs at least one.")
    if sum(model.sizes) > source.MAX_STATES:
        raise Unwritable(f"the model is past the limit of {source.MAX_STATES:,} states in a file.")


def check_tables(factors: Iterable[Factor]) -> None:
    """The same for tables that are to be written out, before any is expanded."""
    entries = 0
    for factor in factors:
        if cause := source.oversize(factor.shape, entries):
            raise Unwritable(f"the table {factor.name!r} {cause} To store a model of any size, pickle it.")
        entries += math.prod(factor.shape)


def identifiers(
    names: Sequence[str], prefix: str, is_valid: Callable[[str], Any] = _IDENTIFIER.fullmatch
) -> dict[str, str]:
    """A distinct identifier for each name: the name itself wherever that is one."""
    taken, found = set(filter(is_valid, names)), {}
    for position, name in enumerate(names):
        own = name if is_valid(name) else unused(f"{prefix}{position}_{re.sub(r'[^A-Za-z0-9]+', '_', name)}", taken)
        found[name] = own
        taken.add(own)
    return found


def conditionals(model: Model, form: str) -> list[Factor]:
    """Each variable's table, in declared order, for a format that holds only Bayesian networks."""
    if not isinstance(model, BayesianNetwork):
        raise Unwritable(f"{form} holds only Bayesian networks, and this is a Markov network. Write it as .uai.")
    return [model.factors[position] for position in model.cpt_positions]


def check_text(
    states: Mapping[str, Sequence[str]], form: str, forbidden: re.Pattern[str], rule: str, remedy: str
) -> None:
    """Refuses the first name or label in which `forbidden` is found."""
    for name, labels in states.items():
        for position, text in enumerate((name, *labels)):
            if forbidden.search(text):
                culprit = f"the state {text!r} of {name!r}" if position else f"the name {name!r}"
                raise Unwritable(f"{form} cannot hold {culprit}: {rule}. Rename it, or {remedy}.")


def warn_of_losses(model: Model, holder: str) -> None:
    """Says what neither a file nor another library keeps. None of it changes the answer to a query."""
    uses = Counter(factor.name for factor in model.factors)
    if tied := [name for name, count in uses.items() if count > 1]:
        source.warn(
            f"{holder} cannot tie tables, so each factor that shares {some(tied, 1)} gets its own copy. "
            "Queries give the same answers, but learning would fit the copies separately. XDSL keeps ties."
        )
    bayesian = isinstance(model, BayesianNetwork)
    if named := [
        factor.name
        for position, factor in enumerate(model.factors)
        if uses[factor.name] == 1 and factor.name != (factor.variables[-1] if bayesian else f"f{position}")
    ]:
        source.warn(
            f"{holder} cannot name factors, so {some(named, 1)} will be known "
            f"{'by the child' if bayesian else 'by position, as f0, f1, ...'} instead."
        )
    if decomposed := [factor.variables[-1] for factor in model.factors if factor.decomposes]:
        source.warn(
            f"{holder} gets the full table of each decomposed factor, for {some(decomposed, 1)}, and not its "
            "parameters. Queries give the same answers, but may cost more."
        )


def rows(values: np.ndarray, separator: str = " ") -> Iterator[str]:
    """One text per run of the last axis. Each number is the shortest decimal that reads back as the same float."""
    table = values.reshape(-1, values.shape[-1] if values.ndim else 1)
    step = max(1, _BLOCK // table.shape[1])
    for start in range(0, len(table), step):
        # Adding zero drops the sign of -0.0, which other programs take for a negative probability.
        for row in (table[start : start + step] + 0.0).tolist():
            yield separator.join(map(repr, row))
