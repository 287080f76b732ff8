"""A semantic loss: a classifier learns from unlabelled examples, knowing only that each has exactly three of ten tags.

The loss is minus the logarithm of the chance that the classifier's independent guesses meet the constraint. The data
are synthetic, and only a few examples have their tags.
"""

import jax
import jax.numpy as jnp
import numpy as np

import tensorve as tv

TAGS, FEATURES, LABELLED = [f"tag{i}" for i in range(10)], 20, 40
constraint = tv.compile(tv.MarkovNetwork(dict.fromkeys(TAGS, 2), [tv.count(TAGS, 3)]), targets=[], observed=[])

rng = np.random.default_rng(0)
tags = rng.permuted(np.tile(np.arange(len(TAGS)) < 3, (2000, 1)), axis=1)
features = tags @ rng.normal(size=(len(TAGS), FEATURES)) + 0.8 * rng.normal(size=(len(tags), FEATURES))
features = np.column_stack([features - features.mean(axis=0), np.ones(len(tags))])


def log_chances(weights, rows):
    logits = features[rows] @ weights
    return jax.nn.log_sigmoid(jnp.stack([-logits, logits], axis=-1))


def loss(weights, strength):
    known = log_chances(weights, slice(LABELLED))
    supervised = -jnp.where(tags[:LABELLED], known[..., 1], known[..., 0]).sum(axis=1).mean()
    semantic = -constraint(None, tv.Stacked(TAGS, log_chances(weights, slice(1000)))).log_evidence.mean()
    return supervised + strength * semantic


step = jax.jit(lambda weights, strength: weights - 0.1 * jax.grad(loss)(weights, strength))
for strength in 0.0, 1.0:
    weights = jnp.zeros((FEATURES + 1, len(TAGS)))
    for turn in range(300):
        weights = step(weights, strength * (turn > 50))
    guesses = features[1000:] @ weights > 0
    valid, right = (guesses.sum(axis=1) == 3).mean(), (guesses == tags[1000:]).all(axis=1).mean()
    print(
        f"Semantic loss times {strength}: {valid:.0%} of held-out guesses have three tags, and {right:.0%} are right."
    )
