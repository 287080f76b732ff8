"""Two small classic networks, and seeded generators of networks of any size."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from numbers import Integral

import numpy as np

from tensorve.errors import ModelError, suggest
from tensorve.model.factor import Factor
from tensorve.model.networks import BayesianNetwork, MarkovNetwork, Model

_MAX_ENTRIES = 2**26
# NumPy allows an array 64 axes.
_MAX_PARENTS = 63


def _asia() -> BayesianNetwork:
    """The chest clinic of Lauritzen and Spiegelhalter (1988), with the names that bnlearn gives it."""
    chance_of_yes = {
        ("asia",): 0.01,
        ("asia", "tub"): [0.05, 0.01],
        ("smoke",): 0.5,
        ("smoke", "lung"): [0.1, 0.01],
        ("smoke", "bronc"): [0.6, 0.3],
        ("lung", "tub", "either"): [[1, 1], [1, 0]],
        ("either", "xray"): [0.98, 0.05],
        ("bronc", "either", "dysp"): [[0.9, 0.8], [0.7, 0.1]],
    }
    factors = [Factor(scope, _with_complement(chance)) for scope, chance in chance_of_yes.items()]
    return BayesianNetwork({scope[-1]: ("yes", "no") for scope in chance_of_yes}, factors)


def _sprinkler() -> BayesianNetwork:
    chance_of_off = {
        ("Cloudy",): 0.5,
        ("Cloudy", "Sprinkler"): [0.5, 0.9],
        ("Cloudy", "Rain"): [0.8, 0.2],
        ("Sprinkler", "Rain", "Wet"): [[1, 0.1], [0.1, 0.01]],
    }
    factors = [Factor(scope, _with_complement(chance)) for scope, chance in chance_of_off.items()]
    return BayesianNetwork({scope[-1]: ("off", "on") for scope in chance_of_off}, factors)


def _with_complement(chance: object) -> np.ndarray:
    first = np.asarray(chance, dtype=float)
    # Rounding gives the decimal that a file would hold: 0.1 rather than 0.09999999999999998.
    return np.stack([first, np.round(1 - first, 2)], axis=-1)


def _check_entries(entries: int) -> None:
    if entries > _MAX_ENTRIES:
        raise ModelError(
            f"This example would have more than {_MAX_ENTRIES:,} table entries. Ask for fewer variables, states or "
            "parents."
        )


def _chain(n: int = 10, states: int = 2, seed: int = 0) -> BayesianNetwork:
    _check_entries(n * states**2)
    rng = np.random.default_rng(seed)
    names = [f"X{i}" for i in range(n)]
    factors = [_random_cpt(rng, names[max(i - 1, 0) : i + 1], states) for i in range(n)]
    return BayesianNetwork(dict.fromkeys(names, states), factors)


def _grid(rows: int = 5, columns: int = 5, states: int = 2, seed: int = 0) -> MarkovNetwork:
    _check_entries(2 * rows * columns * states**2)
    rng = np.random.default_rng(seed)
    names = {(row, column): f"X{row}_{column}" for row in range(rows) for column in range(columns)}
    scopes: list[tuple[str, ...]] = [(name,) for name in names.values()]
    for (row, column), name in names.items():
        scopes += [(name, names[cell]) for cell in ((row, column + 1), (row + 1, column)) if cell in names]
    factors = [Factor(scope, np.exp(rng.normal(size=(states,) * len(scope)))) for scope in scopes]
    return MarkovNetwork(dict.fromkeys(names.values(), states), factors)


def _random(n: int = 20, max_parents: int = 3, states: int = 2, seed: int = 0) -> BayesianNetwork:
    _check_entries(n * states)
    rng = np.random.default_rng(seed)
    names = [f"X{i}" for i in range(n)]
    counts = rng.integers(np.minimum(np.arange(n), min(max_parents, _MAX_PARENTS)) + 1).tolist()
    _check_entries(sum(states ** (count + 1) for count in counts))
    factors = []
    for child, count in enumerate(counts):
        parents = sorted(rng.choice(child, count, replace=False)) if count else []
        factors.append(_random_cpt(rng, [names[i] for i in (*parents, child)], states))
    return BayesianNetwork(dict.fromkeys(names, states), factors)


def _random_cpt(rng: np.random.Generator, scope: list[str], states: int) -> Factor:
    return Factor(scope, rng.dirichlet(np.ones(states), size=(states,) * (len(scope) - 1)))


_BUILDERS: dict[str, Callable[..., Model]] = {
    "asia": _asia,
    "sprinkler": _sprinkler,
    "chain": _chain,
    "grid": _grid,
    "random": _random,
}
EXAMPLES = tuple(_BUILDERS)


def example(name: str, **options: int) -> Model:
    """A built-in model. The same options give the same model.

    - "asia": the chest clinic of Lauritzen and Spiegelhalter (1988).
    - "sprinkler": Cloudy, Sprinkler, Rain and Wet, each "off" or "on".
    - "chain" (n=10, states=2, seed=0): the Bayesian network X0 -> X1 -> ..., each with its own random table.
    - "grid" (rows=5, columns=5, states=2, seed=0): a Markov network over X0_0, X0_1, ..., by row and column, with a
      log-normal factor for each cell and then for each pair of neighbours.
    - "random" (n=20, max_parents=3, states=2, seed=0): a Bayesian network over X0, X1, ..., in which each variable
      has up to `max_parents` earlier ones as parents.
    """
    if name not in EXAMPLES:
        raise ModelError(f"There is no example {name!r}. {suggest(name, EXAMPLES)}")
    known = inspect.signature(_BUILDERS[name]).parameters
    for option, value in options.items():
        if option not in known:
            raise ModelError(f"The example {name!r} has no option {option!r}. {suggest(option, known)}")
        least = 0 if option in ("seed", "max_parents") else 1
        if not isinstance(value, Integral) or value < least:
            raise ModelError(f"The option {option!r} of {name!r} must be an integer of {least} or more, not {value!r}.")
    return _BUILDERS[name](**{option: int(value) for option, value in options.items()})
