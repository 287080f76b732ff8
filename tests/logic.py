"""Seeded models that are mostly logic, and a way to make small ones take the routes of large ones."""

import itertools
import math

import numpy as np

import tensorve as tv
from contract import thresholds as engine
from tensorve import thresholds
from tensorve.model import machines, networks

ROUTES = {
    "simplified": [
        (thresholds, "SECONDS_TO_SIMPLIFY", -1),
        (thresholds, "SIMPLER", math.inf),
        (thresholds, "CELLS_TO_PROBE", 0),
        (thresholds, "GENERAL_OPERATIONS", -1),
        (networks, "_LARGE_CELLS", 0),
    ],
    "listed": [(machines, "_DENSE_CELLS", 0), (thresholds, "SIMPLIFIED_CELLS", 0), (engine, "DENSE_SHARE_ONCE", 0.9)],
}
ROUTES["both"] = ROUTES["simplified"] + ROUTES["listed"]


def take_route(monkeypatch, name):
    for change in ROUTES[name]:
        monkeypatch.setattr(*change)


def logical_model(seed, kind, count=7):
    """The model, and a twin of plain tables that are filled in from each factor's definition."""
    rng = np.random.default_rng(seed)
    states = {
        f"V{i}": [["0", "1"], ["1", "0"], ["0", "1", "2"]][rng.choice(3, p=[0.6, 0.25, 0.15])] for i in range(count)
    }
    names = [str(name) for name in rng.permutation(list(states))]

    def some(among, least, most):
        return [str(name) for name in rng.permutation(among)[: rng.integers(least, most + 1)]]

    def plain(scope, weight):
        cells = [weight(*labels) for labels in itertools.product(*map(states.get, scope))]
        return tv.Factor(scope, np.reshape(np.array(cells, float), [len(states[name]) for name in scope]))

    def random_table(scope):
        shape = [len(states[name]) for name in scope]
        table = rng.uniform(0.1, 1, shape) * (rng.random(shape) > 0.25)
        table[..., 0] += table.sum(axis=-1) == 0
        return (tv.Factor(scope, table / table.sum(axis=-1, keepdims=True)),) * 2

    def conditional(inputs, child):
        scope, size, choice = [*inputs, child], len(states[child]), rng.integers(5)
        k, strengths = int(rng.integers(1, len(inputs) + 1)), rng.choice([1, 1, 0.3 if choice == 3 else 1], len(inputs))
        if choice == 0:
            factor = tv.automaton(scope, 1, lambda s, _, label: (2 * s + int(label)) % 5, output=lambda s: s % size)
            return factor, plain(scope, lambda *x: _horner(x[:-1]) % 5 % size == int(x[-1]))
        if choice == 1 and size == 2:
            return tv.gate(scope, k, "1"), plain(scope, lambda *x: (x[:-1].count("1") >= k) == (x[-1] == "1"))
        if choice in (2, 3) and all(len(states[name]) == 2 for name in scope):

            def noisy(*x):
                off = 0.9 * math.prod(1 - p for p, label in zip(strengths, x, strict=False) if label == "1")
                return off if x[-1] == "0" else 1 - off

            return tv.noisy_or(scope, strengths, 0.1, on="1"), plain(scope, noisy)
        return random_table(scope[-3:])

    def constraint():
        scope, choice = some(names, 2, 6), rng.integers(6)
        if choice == 0:
            allowed = {int(number) for number in rng.integers(len(scope) + 1, size=3)}
            return tv.count(scope, allowed, "1"), plain(scope, lambda *x: x.count("1") in allowed)
        if choice == 1:
            wanted = [str(label) for label in rng.integers(2, size=len(scope))]
            return tv.clause(dict(zip(scope, wanted, strict=True))), plain(
                scope, lambda *x: any(map(str.__eq__, x, wanted))
            )
        if choice == 2:
            scope = scope[: 2 + any(len(states[name]) == 3 for name in scope[:3])]
            return tv.all_different(scope), plain(scope, lambda *x: len(set(x)) == len(x))
        if choice == 3:
            rule = tv.automaton(scope, "0", lambda last, _, label: None if last == label == "1" else label)
            return rule, plain(scope, lambda *x: "11" not in "".join(x))
        return conditional(scope[:-1], scope[-1])

    if kind == "bayesian":
        pairs = [
            conditional(some(names[:i], 1, 5), name) if i > 1 else random_table([name]) for i, name in enumerate(names)
        ]
    else:
        pairs = [constraint() for _ in range(rng.integers(1, 5))] + [random_table(some(names, 1, 2)) for _ in range(3)]
    network = tv.BayesianNetwork if kind == "bayesian" else tv.MarkovNetwork
    return tuple(network(states, factors) for factors in zip(*pairs, strict=True))


def _horner(labels):
    return 2 * _horner(labels[:-1]) + int(labels[-1]) if labels else 1
