"""Trains a CRF on a 32 x 32 grid, which is far too wide for exact inference, through an upper bound on log Z.

The task is to clean up noisy synthetic pictures of discs. Using the bound in place of log Z makes the loss an upper
bound on the true one. The pictures are then decoded exactly, by pruning.
"""

import jax
import jax.numpy as jnp
import numpy as np

import tensorve as tv

SIDE = 32
PIXELS = [f"{row},{column}" for row in range(SIDE) for column in range(SIDE)]
PAIRS = [(i, i + 1) for i in range(SIDE**2) if (i + 1) % SIDE] + [(i, i + SIDE) for i in range(SIDE**2 - SIDE)]


def grid(link):
    edges = [tv.Factor((PIXELS[a], PIXELS[b]), link, "link") for a, b in PAIRS]
    return tv.MarkovNetwork(dict.fromkeys(PIXELS, 2), edges)


rng = np.random.default_rng(0)
rows, columns = np.divmod(np.arange(SIDE**2), SIDE)
centres, radii = rng.uniform(8, 24, (2, 9, 1)), rng.uniform(6, 12, (9, 1))
clean = (np.hypot(rows - centres[0], columns - centres[1]) < radii).astype(int)
noisy = 2.0 * clean - 1 + rng.normal(size=clean.shape)

crf = tv.compile(grid(np.ones((2, 2))), targets=[], max_width=6)


def scores(weights, pictures):
    return weights["trust"] * pictures[..., None] * np.array([-0.5, 0.5])


def loss(weights):
    given = tv.Stacked(PIXELS, scores(weights, noisy[1:])), {"link": weights["smoothness"] * np.eye(2)}
    return -crf.log_probability(clean[1:], *given).mean() / SIDE**2


weights, step = {"trust": jnp.array(1.0), "smoothness": jnp.array(0.0)}, jax.jit(jax.value_and_grad(loss))
for turn in range(31):
    value, gradient = step(weights)
    weights = jax.tree.map(lambda weight, slope: weight - 2 * slope, weights, gradient)
    if turn % 10 == 0:
        print(f"Step {turn}: the loss is at most {value:.3f} a pixel.")

likelihoods = dict(zip(PIXELS, np.exp(scores(weights, noisy[0])), strict=True))
best = tv.mpe(grid(np.exp(weights["smoothness"] * np.eye(2))), likelihoods=likelihoods, max_time=10)
found = np.array(list(best.assignment.values()), int)
before, after = np.mean((noisy[0] > 0) != clean[0]), np.mean(found != clean[0])
print(f"Held-out errors: {before:.1%} by thresholding, {after:.1%} by the CRF.")
print("That picture is proved to be the likeliest." if best.proved else "That picture is the best that was found.")
