"""Seeded influence diagrams, and their solution by enumerating the joint with nothing forgotten."""

import numpy as np

import tensorve as tv


def oil():
    return tv.InfluenceDiagram(
        {"Oil": ["dry", "wet", "soaking"], "Test": ["yes", "no"], "Result": ["closed", "open", "diffuse"]}
        | {"Drill": ["yes", "no"]},
        [
            tv.Factor("Oil", [0.5, 0.3, 0.2]),
            tv.Factor(
                ["Test", "Oil", "Result"], [[[0.1, 0.3, 0.6], [0.3, 0.4, 0.3], [0.5, 0.4, 0.1]], [[1 / 3] * 3] * 3]
            ),
        ],
        {"Test": [], "Drill": ["Test", "Result"]},
        [tv.Factor("Test", [-10, 0], "Cost"), tv.Factor(["Drill", "Oil"], [[-70, 50, 200], [0, 0, 0]], "Yield")],
    )


def random_diagram(seed):
    """With zeros, one-state variables, utilities of no variable or of either sign, and up to three decisions."""
    rng = np.random.default_rng(seed)
    names = [f"V{i}" for i in range(rng.integers(3, 9))]
    sizes = {name: int(rng.choice([1, 2, 3], p=[0.06, 0.6, 0.34])) for name in names}
    chosen = set(rng.choice(names, rng.choice(4, p=[0.1, 0.2, 0.35, 0.35]), replace=False).tolist())
    factors, decisions = [], {}
    for i, name in enumerate(names):
        parents = rng.permutation(names[:i])[: rng.integers(3)].tolist()
        if name in chosen:
            decisions[name] = list(dict.fromkeys([*parents, *list(decisions)[-1:]]))
            continue
        shape = [sizes[own] for own in (*parents, name)]
        table = rng.random(shape) * (rng.random(shape) > 0.2)
        table[..., 0] += table.sum(axis=-1) == 0
        factors.append(tv.Factor([*parents, name], table / table.sum(axis=-1, keepdims=True)))
    scopes = [
        rng.permutation(names)[: rng.choice(4, p=[0.05, 0.25, 0.4, 0.3])].tolist() for _ in range(rng.integers(1, 5))
    ]
    utilities = [tv.Factor(scope, 10 * rng.normal(size=[sizes[own] for own in scope])) for scope in scopes]
    states = {name: list("abc"[: sizes[name]]) for name in rng.permutation(names).tolist()}
    return tv.InfluenceDiagram(states, factors, decisions, utilities, {"U0": rng.choice([1, -0.5])})


def chain(steps, states=3, options=2, seed=0):
    """Each decision sees the present state, and moves it."""
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.ones(states), (states, options)), rng.normal(size=(states, options))
    sizes = {f"S{t}": states for t in range(steps + 1)} | {f"D{t}": options for t in range(steps)}
    factors = [tv.Factor([f"S{t}", f"D{t}", f"S{t + 1}"], moves, "move") for t in range(steps)]
    decisions = {f"D{t}": [f"S{t}"] for t in range(steps)}
    utilities = [tv.Factor([f"S{t}", f"D{t}"], rewards) for t in range(steps)]
    return tv.InfluenceDiagram(sizes, [tv.Factor("S0", np.ones(states) / states), *factors], decisions, utilities)


def spread(diagram, variables, values):
    labels = [diagram.index[name] for name in variables]
    shape = [size if i in labels else 1 for i, size in enumerate(diagram.sizes)]
    return np.einsum(np.asarray(values, float), labels, sorted(labels)).reshape(shape)


def weights_and_utility(diagram, evidence=None, likelihoods=None):
    weights = np.ones(diagram.sizes)
    for factor in diagram.factors:
        weights = weights * spread(diagram, factor.variables, factor.values)
    for name, label in (evidence or {}).items():
        weights = weights * spread(
            diagram, [name], [own in ({label} if isinstance(label, str) else label) for own in diagram.states[name]]
        )
    for name, values in (likelihoods or {}).items():
        weights = weights * spread(diagram, [name], values)
    return weights, sum(diagram.weights[f.name] * spread(diagram, f.variables, f.values) for f in diagram.utilities)


def best_utility(diagram, evidence=None, likelihoods=None):
    """Sums and maxima in turn over the whole joint; and the probability of the evidence. The decisions are in order."""
    weights, utility = weights_and_utility(diagram, evidence, likelihoods)
    total, groups, seen = weights * utility, [], []
    for decision, known in diagram.decisions.items():
        groups += [(np.sum, name) for name in dict.fromkeys(known) if name not in seen]
        groups += [(np.sum if decision in (evidence or {}) else np.max, decision)]
        seen += [*known, decision]
    for reduce, name in reversed(groups + [(np.sum, name) for name in diagram.variables if name not in seen]):
        total, weights = (reduce(own, axis=diagram.index[name], keepdims=True) for own in (total, weights))
    return (total.item() / weights.item() if weights.item() else np.nan), weights.item()


def observable(diagram, made=()):
    """The chance variables that no pending decision causes."""
    caused = set(diagram.decisions) - set(made)
    for name in map(diagram.variables.__getitem__, diagram.topological_order):
        caused |= {name} if name not in diagram.decisions and caused & set(diagram.parents[name]) else set()
    return [name for name in diagram.variables if name not in caused and name not in diagram.decisions]
