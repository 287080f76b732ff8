"""Expectation-maximisation for the tables of a Bayesian network."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contract import OptionError, Progress, whole_number
from tensorve.errors import ModelError
from tensorve.inference.question import Options
from tensorve.io.adapters import from_pgmpy
from tensorve.learning.cases import read_cases
from tensorve.learning.conflicts import LiftedZerosWarning, RuledOutError
from tensorve.learning.counts import CaseCounter, Tables, weighted_sum
from tensorve.learning.parameters import experience_counts, free_rows, learned_tables, pseudo_counts, with_tables
from tensorve.learning.sequences import SequenceCounter, first_slices, read_sequences
from tensorve.learning.start import hidden_tables, scattered, unstuck, without_symmetry, without_zeros
from tensorve.learning.structure import bare_network, flat_network, is_structure, restarts_for_edges
from tensorve.model import BayesianNetwork, DynamicNetwork
from tensorve.model.networks import check_model
from tensorve.text import plural


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` found.

    Attributes:
        model: The network with its learned tables.
        log_likelihoods: The weighted log-likelihood of the data after each iteration, without the prior. The last is
            that of `model`.
        converged: False if the fit was stopped by `max_iterations`.
        counts: For each learned table, the expected counts that it was made from, without the prior.
        skipped: The positions of the rows left out by `impossible="skip"`.
    """

    model: Any
    log_likelihoods: np.ndarray
    converged: bool
    counts: Mapping[str, np.ndarray]
    skipped: np.ndarray

    def __repr__(self) -> str:
        skipped = f", {plural(len(self.skipped), 'row')} skipped" if len(self.skipped) else ""
        return (
            f"<Fit: log-likelihood {self.log_likelihoods[-1]:.6g}, {'' if self.converged else 'not '}converged after "
            f"{plural(len(self.log_likelihoods), 'iteration')}{skipped}>"
        )


def fit(
    model: Any,
    data: Any,
    *,
    states: Mapping[str, Any] | None = None,
    by: str | None = None,
    lengths: ArrayLike | None = None,
    weights: ArrayLike | str | None = None,
    prior: float | Mapping[str, Any] = 0.0,
    experience: float | Mapping[str, float] | None = None,
    fixed: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    real_gaps: bool = False,
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    restarts: int | None = None,
    seed: int = 0,
    keep_zeros: bool = False,
    impossible: Literal["raise", "skip"] = "raise",
    progress: bool = True,
    memory_limit: float | None = None,
    max_operations: float | None = None,
    threads: int | None = None,
) -> Fit:
    """Learns the tables of a Bayesian network by EM, starting from its own.

    Each row of a table becomes its expected counts plus the prior, divided by their sum. Where that sum is zero, as
    for a parent configuration that never occurs, the row stays as it is in `model`. So does the table of a variable
    with nothing observed at or below it, unless `prior` holds an array for it. A noisy factor stays one, and its
    strengths and leak are learned.

    Args:
        model: A network; or a list of edges (parent, child), or a graph of networkx or pgmpy that has no tables. Those
            start flat, and each variable has the states that its column shows.
        data: A data frame of labels, or integer codes (rows, len(model.variables)). Any cell may be missing, and a
            variable that no row shows is hidden. For a `DynamicNetwork` that is one sequence, with a row for each step;
            or pass a list of such sequences, or codes (sequences, steps, variables). What is said of rows below
            then holds of sequences.
        states: With edges: for some variables their labels, or their number of states. A hidden one needs this.
        by: The column of one frame that says which sequence each step belongs to.
        lengths: Of the sequences in an array of codes, or of those that follow each other in one table.
        weights: How often each row counts: an array, or the name of a column.
        prior: The pseudo-count added to every entry, or a dict from a table's name to a number or an array of them.
        experience: How many cases each row of the model's own tables counts as, or a dict of that by table. The data
            then refines the tables, and their zeros are kept.
        fixed: The names of tables to leave as they are. A noisy factor's name stands for all its small tables.
        ignore, real_gaps: As for `score`.
        tolerance: Stop when an iteration gains less than this per row, in log-likelihood plus log prior.
        restarts: How many more fits start from random tables around the variables that most rows lack. The best one
            is kept. By default there are none, or 7 with edges.
        seed: For those, and for the noise that separates states of a hidden variable which start alike.
        keep_zeros: Hold the zeros of the model's tables against the prior and the data.
        impossible: What to do with rows that fixed tables or kept zeros rule out: "raise" an
            `ImpossibleEvidenceError`, or "skip" them and list them in the result.
        progress: Show a bar during a long fit, on a terminal.
        memory_limit, max_operations, threads: As for `marginals`.
    """
    if is_structure(model):
        model = flat_network(bare_network(model), [data], states, real_gaps)
        restarts = restarts_for_edges(restarts, experience)
    elif states is not None:
        raise OptionError("`states` goes with a list of edges. A model has its own.")
    elif hasattr(model, "cpds"):
        model = from_pgmpy(model)
    restarts, keep_zeros = whole_number("restarts", restarts or 0), keep_zeros or experience is not None
    network = model if isinstance(model, DynamicNetwork) else None
    model = first_slices(network) if network else model
    check_model(model)
    if not isinstance(model, BayesianNetwork):
        raise ModelError(
            "fit learns Bayesian networks, and this is a Markov network, whose tables do not follow from counts. "
            "Train its log_tables by gradient descent on query(None, log_tables=t).log_evidence - "
            "query(codes, log_tables=t).log_evidence, with query = tv.compile(model, targets=[])."
        )
    _check_options(max_iterations, tolerance, seed, impossible)
    own = learned_tables(model, fixed)
    free = free_rows(model, own)
    pseudo = pseudo_counts(model, own, prior)
    worth = {} if experience is None else experience_counts(model, own, experience)
    options = Options(memory_limit, max_operations, threads)
    cases: Any
    if network:
        cases = read_sequences(network, data, by, lengths, weights, ignore, real_gaps)
        if impossible == "raise":
            cases.check_shared()
    elif by is not None or lengths is not None:
        raise OptionError("`by` and `lengths` are for the sequences of a DynamicNetwork, and this model has none.")
    else:
        cases = read_cases(model, data, weights, ignore, real_gaps)
    counter_of = SequenceCounter if network else CaseCounter

    with Progress("Fitting", (max_iterations + 1) * (restarts + 1), enabled=progress) as bar:
        counter = counter_of(cases, own, options)
        tables = own if keep_zeros else unstuck(model, own, free)
        random = np.random.default_rng(seed)
        tables = without_symmetry(cases.model, tables, counter.observed, counter.relevant, random)
        counts, likelihood = counter(tables, bar.advance)
        if likelihood == -np.inf:
            widest = tables if keep_zeros else without_zeros(tables, free)
            if len(ruled_out := counter.impossible_rows(widest)):
                cases = cases.without(ruled_out)
                if impossible == "raise" or next(cases.chunks(), None) is None:
                    raise RuledOutError(ruled_out, keep_zeros, impossible == "raise")
                counter = counter_of(cases, own, options)
            if counter.inferred and len(contrary := counter.impossible_rows(tables)):
                warnings.warn(LiftedZerosWarning(contrary), stacklevel=2)
                tables = widest
            counts, likelihood = counter(tables, lambda _: None)

        # A mere number smooths what the data shows, and says nothing of a table that the data does not bear on.
        reached = {cases.model.factors[position].name for position in counter.relevant}
        for name, table in own.items():
            allowed = free[name] & (table > 0) if keep_zeros else free[name]
            pseudo[name] = (pseudo[name] * (name in reached or pseudo[name].ndim > 0) + worth.get(name, 0)) * allowed

        def climb(tables: Tables, counts: Tables, likelihood: float) -> _Optimum:
            history: list[float] = []
            objective, converged = likelihood + _log_prior(pseudo, tables), False
            while not converged and len(history) < max_iterations:
                used = counts
                tables = {name: _maximised(used[name] + pseudo[name], own[name]) for name in own}
                counts, likelihood = counter(tables, bar.advance)
                history.append(likelihood)
                previous, objective = objective, likelihood + _log_prior(pseudo, tables)
                converged = not counter.inferred or abs(objective - previous) < tolerance * counter.weight
                bar.advance(0, f"Iteration {len(history)}, log-likelihood {likelihood:.8g}")
            return _Optimum(objective, tables, np.array(history), converged, used)

        best = climb(tables, counts, likelihood)
        seen = counter.observed if network or not restarts else cases.mostly_observed()
        hidden = hidden_tables(cases.model, seen, counter.relevant) & own.keys()
        for _ in range(restarts if hidden else 0):
            start = scattered(tables, hidden, free, random)
            best = max(best, climb(start, *counter(start, bar.advance)), key=lambda optimum: optimum.objective)
    return Fit(with_tables(network or model, best.tables), best.history, best.converged, best.counts, cases.skipped)


class _Optimum(NamedTuple):
    objective: float
    tables: Tables
    history: np.ndarray
    converged: bool
    counts: Tables


def _maximised(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=fallback.copy(), where=totals > 0)


def _log_prior(pseudo: Tables, tables: Tables) -> float:
    with np.errstate(divide="ignore"):
        return sum(weighted_sum(pseudo[name], np.log(table)) for name, table in tables.items() if pseudo[name].any())


def _check_options(max_iterations: Any, tolerance: Any, seed: Any, impossible: Any) -> None:
    whole_number("max_iterations", max_iterations, 1)
    whole_number("seed", seed)
    if not isinstance(tolerance, Real) or not float(tolerance) >= 0:
        raise OptionError(f"tolerance must be a number of 0 or more, not {tolerance!r}.")
    if impossible not in ("raise", "skip"):
        raise OptionError(f"impossible must be 'raise' or 'skip', not {impossible!r}.")
