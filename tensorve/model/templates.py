"""Networks made of repeated parts: chains, dynamic networks and plates.

Copy `i` of the variable `Z` is called `Z[i]`, counting from 0. The copies of a factor keep its name, so they share one
table, and one entry of `log_tables` replaces it everywhere.
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tensorve.errors import ModelError, suggest
from tensorve.model.arrays import freeze
from tensorve.model.copying import add_copies, check_count, copy_name, kind_of, known_names, renamed
from tensorve.model.dynamic import DynamicNetwork, lagged
from tensorve.model.factor import Factor
from tensorve.model.labelled import Axis, ordered_table, read_table
from tensorve.model.labels import state_labels
from tensorve.model.networks import BayesianNetwork, MarkovNetwork, Model


def copies(model: Model, name: str) -> list[str]:
    """The names of the copies of a template's variable, in order: `["Z[0]", "Z[1]", ...]` for "Z"."""
    names: list[str] = []
    while (copy := copy_name(name, len(names))) in model.index:
        names.append(copy)
    if not names:
        copied = [variable.removesuffix("[0]") for variable in model.variables if variable.endswith("[0]")]
        raise ModelError(f"The model has no copies of {name!r}. {suggest(name, copied)}")
    return names


def chain(
    n: int | None,
    transition: ArrayLike,
    *,
    initial: ArrayLike | None = None,
    emission: ArrayLike | None = None,
    kind: Literal["bayesian", "markov"] = "bayesian",
    states: Iterable[Any] | None = None,
    symbols: Iterable[Any] | None = None,
    hidden: str = "Z",
    observed: str = "X",
    final: ArrayLike | None = None,
) -> Any:
    """A chain `Z[0]`, ..., `Z[n-1]`: a hidden Markov model, or with `kind="markov"` a linear-chain random field.

    Args:
        n: The number of steps, for an ordinary model. With None it is a `DynamicNetwork`, for any number.
        transition: Shape (k, k), from the state at one step to the state at the next. Its table is "transition".
        initial: Shape (k,), uniform if left out. Its table is "initial".
        emission: Shape (k, m). It gives each `Z[t]` a neighbour `X[t]`, and its table is "emission". Leave it out
            when the observations come as likelihoods of `Z[t]`.
        kind: "bayesian" for probabilities, "markov" for weights.
        states: The k labels of `Z`, by default those of the tables if they have labels, or else "0", "1", ....
        symbols: The m labels of `X`, likewise.
        hidden: The name to use for `Z`.
        observed: The name to use for `X`.
        final: Shape (k,), weights on the last state of a Markov chain. Its table is "final".
    """
    if kind not in ("bayesian", "markov"):
        raise ModelError(f"There is no kind of chain {kind!r}. {suggest(kind, ('bayesian', 'markov'))}")
    if final is not None and kind == "bayesian":
        raise ModelError("A Bayesian chain has no final weights. Pass kind='markov', or leave them out.")
    if emission is not None and observed == hidden:
        raise ModelError(f"The hidden and the observed variable are both called {hidden!r}. Rename one.")
    if emission is None and symbols is not None:
        raise ModelError("The symbols label the columns of an emission table, but there is none. Pass emission too.")
    scopes = {
        "transition": (lagged(hidden, 1), hidden),
        "initial": (hidden,),
        "emission": (hidden, observed),
        "final": (hidden,),
    }
    given = {"transition": transition, "initial": initial, "emission": emission, "final": final}
    read = {
        name: read_table(values, scopes[name], f"the {name} table")
        for name, values in given.items()
        if values is not None or name == "transition"
    }
    tables = _chain_tables({name: table for name, (table, _) in read.items()}, kind)
    labels = {hidden: _axis_labels(hidden, states, len(tables["initial"]), [found[0] for _, found in read.values()])}
    if emission is not None:
        labels[observed] = _axis_labels(observed, symbols, tables["emission"].shape[1], read["emission"][1][1:])
    for name, (table, found) in read.items():
        axes = [(variable, labels.get(variable, labels[hidden])) for variable in scopes[name]]
        tables[name] = ordered_table(table, found, axes, f"the {name} table")
    emit = [] if emission is None else [Factor((hidden, observed), tables["emission"], "emission")]
    network = BayesianNetwork if kind == "bayesian" else MarkovNetwork
    first = network(labels, [Factor((hidden,), tables["initial"], "initial"), *emit])
    step = Factor(scopes["transition"], tables["transition"], "transition")
    end = [] if final is None else [Factor(hidden, tables["final"], "final")]
    model = DynamicNetwork(first, [step, *emit], final=end)
    return model if n is None else model.unroll(n)


def _chain_tables(given: dict[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    """Checked by shape, and with an initial table."""
    step = given["transition"]
    if step.ndim != 2 or step.shape[0] != step.shape[1] or not step.size:
        raise ModelError(f"The transition table has shape {step.shape}; expected (k, k) for k states.")
    k = len(step)
    tables = {"initial": freeze(np.full(k, 1 / k if kind == "bayesian" else 1), "the initial table"), **given}
    for name in tables.keys() & {"initial", "final"}:
        if (shape := tables[name].shape) != (k,):
            raise ModelError(f"The {name} table has shape {shape}; expected ({k},), one entry per state.")
    if "emission" in tables and (shape := tables["emission"].shape)[:-1] != (k,):
        raise ModelError(f"The emission table has shape {shape}; expected ({k}, m), one row per state.")
    return tables


def _axis_labels(name: str, given: Iterable[Any] | None, size: int, found: Iterable[Axis]) -> tuple[str, ...]:
    own = next((axis for axis in found if isinstance(axis, tuple)), size)
    labels = state_labels(name, own if given is None else given)
    if len(labels) != size:
        raise ModelError(f"{name!r} has {len(labels)} labels, but its tables have {size} states. Give one for each.")
    return labels


def unroll(first: Model, transition: Iterable[Factor], n: int, *, shared: str | Iterable[str] = ()) -> Model:
    """`n` slices of the `DynamicNetwork` that the other arguments describe."""
    check_count(n)
    return DynamicNetwork(first, transition, shared).unroll(n)


def plate(model: Model, variables: str | Iterable[str], n: int) -> Model:
    """`model` with `n` copies of `variables`, and of every factor that touches them. The rest stays single.

    Plates nest: a plate around `W[0]` and `W[1]` gives `W[0][i]` and `W[1][i]`.
    """
    check_count(n)
    inside = known_names(model, variables)
    if isinstance(model, BayesianNetwork):
        for child, parents in model.parents.items():
            if child not in inside and (within := [parent for parent in parents if parent in inside]):
                raise ModelError(
                    f"{child!r} is outside the plate, but its parent {within[0]!r} is inside, so its table would need "
                    f"an axis for each copy. Put {child!r} in the plate too."
                )
    repeated = [name for name in model.variables if name in inside]
    touching = [factor for factor in model.factors if not inside.isdisjoint(factor.variables)]
    states = {name: labels for name, labels in model.states.items() if name not in inside}
    factors = [factor for factor in model.factors if inside.isdisjoint(factor.variables)]
    for i in range(n):
        names = add_copies(states, model, repeated, i)
        factors += [renamed(factor, names) for factor in touching]
    return kind_of(model)(states, factors)
