"""Expectation-maximisation for the tables of a Bayesian network."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from contract.errors import ExpressionError
from contract.progress import Progress
from tensorve.errors import ModelError, suggest
from tensorve.inference.planning import Options, check_model
from tensorve.learning.cases import read_cases
from tensorve.learning.conflicts import LiftedZerosWarning, RuledOutError
from tensorve.learning.counts import Counter, Tables, weighted_sum
from tensorve.learning.start import without_symmetry, without_zeros
from tensorve.model import BayesianNetwork, Factor, Model
from tensorve.model.factor import freeze, real_array
from tensorve.model.noisy import NoisyMax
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

    model: BayesianNetwork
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
    model: Model,
    data: Any,
    *,
    weights: ArrayLike | str | None = None,
    prior: float | Mapping[str, ArrayLike] = 0.0,
    fixed: str | Iterable[str] = (),
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    seed: int = 0,
    keep_zeros: bool = False,
    impossible: Literal["raise", "skip"] = "raise",
    progress: bool = True,
    memory_limit: float | None = None,
    max_operations: float | None = None,
) -> Fit:
    """Learns the tables of a Bayesian network by EM, starting from its own. Complete data takes one step.

    Each row of a table becomes its expected counts plus the prior, divided by their sum. Where that sum is zero, as
    for a parent configuration that never occurs, the row stays as it is in `model`.

    Args:
        data: A data frame of labels, or integer codes (rows, len(model.variables)). Any cell may be missing, and a
            variable that no row shows is hidden.
        weights: How often each row counts: an array, or the name of a column.
        prior: The pseudo-count added to every entry, or a dict from a table's name to a number or an array of them.
        fixed: The names of tables to leave as they are. Noisy-OR and noisy-MAX factors are always left.
        tolerance: Stop when an iteration gains less than this per row, in log-likelihood plus log prior.
        seed: For the noise that separates states of a hidden variable which start alike.
        keep_zeros: Hold the zeros of the model's tables against the prior and the data.
        impossible: What to do with rows that fixed tables or kept zeros rule out: "raise" an
            `ImpossibleEvidenceError`, or "skip" them and list them in the result.
        progress: Show a bar during a long fit, on a terminal.
        memory_limit, max_operations: As for `marginals`.
    """
    check_model(model)
    if not isinstance(model, BayesianNetwork):
        raise ModelError(
            "fit learns Bayesian networks, and this is a Markov network, whose tables do not follow from counts. "
            "Train its log_tables by gradient descent on query(None, log_tables=t).log_evidence - "
            "query(codes, log_tables=t).log_evidence, with query = tv.compile(model, targets=[])."
        )
    _check_options(max_iterations, tolerance, seed, impossible)
    own = _learned_tables(model, fixed)
    pseudo = _pseudo_counts(model, own, prior, keep_zeros)
    cases, options = read_cases(model, data, weights), Options("auto", memory_limit, max_operations)

    with Progress("Fitting", max_iterations + 1, enabled=progress) as bar:
        counter = Counter(cases, own, options)
        tables = without_symmetry(cases.model, own, counter.observed, counter.relevant, np.random.default_rng(seed))
        counts, likelihood = counter(tables, bar.advance)
        if likelihood == -np.inf:
            widest = tables if keep_zeros else without_zeros(tables)
            if len(ruled_out := counter.impossible_rows(widest)):
                cases = cases.without(ruled_out)
                if impossible == "raise" or next(cases.chunks(), None) is None:
                    raise RuledOutError(ruled_out, keep_zeros, impossible == "raise")
                counter = Counter(cases, own, options)
            if counter.inferred and len(contrary := counter.impossible_rows(tables)):
                warnings.warn(LiftedZerosWarning(contrary), stacklevel=2)
                tables = widest
            counts, likelihood = counter(tables, lambda _: None)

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
    return Fit(_with_tables(model, tables), np.array(history), converged, used, cases.skipped)


def _maximised(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=fallback.copy(), where=totals > 0)


def _log_prior(pseudo: Tables, tables: Tables) -> float:
    with np.errstate(divide="ignore"):
        return sum(weighted_sum(pseudo[name], np.log(table)) for name, table in tables.items() if pseudo[name].any())


def _with_tables(model: Model, tables: Tables) -> BayesianNetwork:
    frozen = {name: freeze(table, f"the table {name!r}") for name, table in tables.items()}
    factors = [Factor(f.variables, frozen[f.name], f.name) if f.name in frozen else f for f in model.factors]
    return BayesianNetwork(model.states, factors)


def _learned_tables(model: Model, fixed: str | Iterable[str]) -> Tables:
    held = set(_table_names(model, [fixed] if isinstance(fixed, str) else fixed, "fixed"))
    return {str(f.name): f.values for f in model.factors if not isinstance(f, NoisyMax) and f.name not in held}


def _table_names(model: Model, names: Iterable[str], argument: str) -> list[str]:
    if not isinstance(names, Iterable):
        raise ModelError(f"{argument} must list the names of tables, not be {names!r}.")
    known, names = dict.fromkeys([*model.tables, *(str(factor.name) for factor in model.factors)]), list(names)
    for name in names:
        if name not in known:
            raise ModelError(f"{argument} names {name!r}, which is not a table of the model. {suggest(name, known)}")
    return names


def _pseudo_counts(model: Model, own: Tables, prior: Any, keep_zeros: bool) -> Tables:
    if isinstance(prior, Mapping):
        _table_names(model, prior, "prior")
        for factor in model.factors:
            if isinstance(factor, NoisyMax) and not prior.keys().isdisjoint([factor.name, *factor.parameters]):
                raise ModelError(
                    f"prior names the noisy factor {factor.name!r}, which is not learned. Leave it out, or fit "
                    "model.written_out to learn its whole table."
                )
    pseudo = {}
    for name, table in own.items():
        given, owner = (prior.get(name, 0), f" for {name!r}") if isinstance(prior, Mapping) else (prior, "")
        try:
            counts = np.broadcast_to(real_array(given), table.shape if owner else ())
        except ValueError:
            shapes = f"an array of shape {table.shape}" if owner else "a dict from the names of tables to arrays"
            raise ModelError(f"The prior{owner} must be a number or {shapes}.") from None
        if not (counts.min() >= 0 and counts.max() < np.inf):
            raise ModelError(f"The prior{owner} is {given!r}. Expected finite pseudo-counts of 0 or more.")
        pseudo[name] = counts * (table > 0) if keep_zeros else counts
    return pseudo


def _check_options(max_iterations: Any, tolerance: Any, seed: Any, impossible: Any) -> None:
    if not isinstance(max_iterations, Integral) or max_iterations < 1:
        raise ExpressionError(f"max_iterations must be an integer of 1 or more, not {max_iterations!r}.")
    if not isinstance(tolerance, Real) or not float(tolerance) >= 0:
        raise ExpressionError(f"tolerance must be a number of 0 or more, not {tolerance!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise ExpressionError(f"seed must be an integer of 0 or more, not {seed!r}.")
    if impossible not in ("raise", "skip"):
        raise ExpressionError(f"impossible must be 'raise' or 'skip', not {impossible!r}.")
