"""The slow, obvious answer to every question, and seeded models on which to ask them."""

import itertools
import math

import numpy as np

import tensorve as tv


def joint(model, evidence=None, likelihoods=None):
    """The unnormalised joint times the evidence, with one axis per variable in the model's order."""
    allowed = {
        name: {str(label) for label in (value if isinstance(value, set | frozenset | list | tuple) else [value])}
        for name, value in (evidence or {}).items()
        if value is not None
    }
    assert all(labels <= set(model.states[name]) for name, labels in allowed.items())
    table = np.zeros([len(model.states[name]) for name in model.variables])
    for codes in itertools.product(*map(range, table.shape)):
        code = dict(zip(model.variables, codes, strict=True))
        if all(model.states[name][code[name]] in labels for name, labels in allowed.items()):
            terms = [factor.values[tuple(code[name] for name in factor.variables)] for factor in model.factors]
            terms += [weights[code[name]] for name, weights in (likelihoods or {}).items()]
            table[codes] = math.prod(terms)
    return table


def marginal(joint, model, names):
    """The normalised table of one name, or of several with their axes in the order given. NaN if impossible."""
    axes = [model.variables.index(name) for name in ([names] if isinstance(names, str) else names)]
    table = np.einsum(joint, range(joint.ndim), axes)
    return table / table.sum() if table.sum() > 0 else np.full(table.shape, np.nan)


def random_model(seed, kind):
    """A "bayesian" or "markov" network of up to 7 variables, whose total weight is above zero.

    Over many seeds there are zeros, one-state variables, disconnected parts and variables declared out of order.
    Markov networks also get variables in no factor, scalar factors and repeated scopes.
    """
    rng = np.random.default_rng(seed)
    count = rng.choice(7, p=[0.04, 0.06, 0.1, 0.15, 0.2, 0.25, 0.2]) + 1
    sizes = {f"V{i}": int(rng.choice([1, 2, 3, 4], p=[0.12, 0.48, 0.28, 0.12])) for i in range(count)}
    states = {name: list("abcd"[:size]) for name, size in sizes.items()}
    names = _shuffled(rng, sizes)
    cut = rng.integers(count) if rng.random() < 0.3 else 0
    parts = [part for part in (names[:cut], names[cut:]) if part]
    zeros = rng.choice([0.0, 0.15, 0.4])
    # One assignment is spared by all zeros, so that the model is possible.
    spared = {name: rng.integers(size) for name, size in sizes.items()}

    def weights(scope):
        shape = [sizes[name] for name in scope]
        table = np.array(rng.uniform(0.05, 2.0, shape) * (rng.random(shape) >= zeros))
        table[tuple(spared[name] for name in scope)] = rng.uniform(0.05, 2.0)
        return table

    if kind == "bayesian":
        factors = []
        for part in parts:
            for position, child in enumerate(part):
                scope = [*_shuffled(rng, part[:position])[: rng.choice(4, p=[0.1, 0.35, 0.35, 0.2])], child]
                table = weights(scope)
                table[..., 0] += table.sum(axis=-1) == 0
                factors.append(tv.Factor(scope, table / table.sum(axis=-1, keepdims=True)))
        return tv.BayesianNetwork(states, _shuffled(rng, factors))
    assert kind == "markov"
    scopes = [
        _shuffled(rng, part)[: rng.choice(4, p=[0.08, 0.2, 0.47, 0.25])]
        for part in parts
        for _ in range(rng.integers(len(part) // 2, len(part) + 3))
    ]
    if scopes and rng.random() < 0.3:
        scopes.append(_shuffled(rng, scopes[0]))
    return tv.MarkovNetwork(states, [tv.Factor(scope, weights(scope)) for scope in scopes])


def random_evidence(model, seed):
    """Evidence with labels and sets of labels, and likelihoods. Together they are sometimes impossible."""
    rng = np.random.default_rng([seed, 1])
    evidence, likelihoods = {}, {}
    for name, labels in model.states.items():
        draw = rng.random()
        if draw < 0.2:
            evidence[name] = labels[rng.integers(len(labels))]
        elif draw < 0.35:
            evidence[name] = set(_shuffled(rng, labels)[: rng.integers(len(labels)) + 1])
        if rng.random() < 0.2:
            likelihoods[name] = rng.uniform(0.05, 2.0, len(labels)) * (rng.random(len(labels)) >= 0.1)
    return evidence, likelihoods


def _shuffled(rng, items):
    items = list(items)
    return [items[i] for i in rng.permutation(len(items))]


def random_codes(model, names, rows, seed, share=0.4):
    """Rows that each miss other cells. They are not drawn from the model, so some are impossible."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(np.array([len(model.states[name]) for name in names], int), size=(rows, len(names)))
    return np.where(rng.random(codes.shape) < share, codes, -1)


def row_evidence(query, codes):
    return {name: query.model.states[name][code] for name, code in zip(query.observed, codes, strict=True) if code >= 0}


def assert_fits(samples, table):
    """No sample has weight zero, and Pearson's statistic is within five standard deviations; rare cells are pooled."""
    counts = np.zeros(table.shape)
    np.add.at(counts, tuple(samples.T), 1)
    assert samples.min() >= 0 and not counts[table == 0].any()
    expected = table / table.sum() * len(samples)
    rare = expected < 10
    counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 10)).sum()
    assert statistic < len(counts) + 5 * math.sqrt(2 * len(counts))
