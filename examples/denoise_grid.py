"""Train a grid CRF to clean up noisy pictures, with a loss on its exact marginals. Draws denoised.png."""

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

import tensorve as tv

SIDE = 8
rng = np.random.default_rng(0)


def pictures(count):
    """Noisy and clean pictures of a rectangle, each of shape (count, SIDE * SIDE)."""
    start, size = rng.integers(0, SIDE - 3, (2, count, 1)), rng.integers(3, SIDE - 1, (2, count, 1))
    rows, columns = (np.arange(SIDE) >= start) & (np.arange(SIDE) < start + size)
    clean = (rows[:, :, None] & columns[:, None, :]).reshape(count, -1)
    return (clean + rng.normal(0, 0.55, clean.shape)).astype(np.float32), clean.astype(np.int32)


grid = np.array([[f"{row},{column}" for column in range(SIDE)] for row in range(SIDE)])
pixels = grid.ravel().tolist()
edges = [line[i : i + 2] for line in [*grid.tolist(), *grid.T.tolist()] for i in range(SIDE - 1)]
# One name gives all edges one table.
crf = tv.MarkovNetwork(dict.fromkeys(pixels, 2), [tv.Factor(edge, np.ones((2, 2)), "neighbours") for edge in edges])
query = tv.compile(crf)


def log_marginals(parameters, noisy):
    scores = noisy[..., None] * parameters["gain"] + parameters["bias"]
    return query(None, tv.Stacked(pixels, scores), {"neighbours": parameters["neighbours"]}).stack(pixels, log=True)


def loss(parameters, noisy, clean):
    return -(log_marginals(parameters, noisy) * jax.nn.one_hot(clean, 2)).sum(axis=-1).mean()


@jax.jit
def train(parameters, state, batch):
    value, gradient = jax.value_and_grad(loss)(parameters, *batch)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(parameters, updates), state, value


parameters = {"gain": np.zeros(2), "bias": np.zeros(2), "neighbours": np.zeros((2, 2))}
optimiser = optax.adam(0.1, b1=0.7)
state = jax.jit(optimiser.init)(parameters)
for step in range(61):
    parameters, state, value = train(parameters, state, pictures(32))
    if step % 20 == 0:
        print(f"step {step:2}: loss {value:.3f}")

noisy, clean = pictures(100)
chances = np.exp(jax.jit(log_marginals)(parameters, noisy))[..., 1]
table = np.asarray(parameters["neighbours"])
print(f"\nNeighbours favour agreeing by {np.exp(np.trace(table) - table.sum() / 2):.1f} to 1.")
print(
    f"Wrong pixels: {((noisy > 0.5) != clean).mean():.1%} by threshold, {((chances > 0.5) != clean).mean():.1%} by CRF."
)

figure = Figure(figsize=(7, 3.6))
figure.subplots_adjust(0.05, 0.02, 0.99, 0.98, 0.08, 0.08)
panels = {"noisy": noisy, "P(pixel is on)": chances, "clean": clean}
for row, (label, images) in zip(
    figure.subplots(3, 6, subplot_kw={"xticks": [], "yticks": []}), panels.items(), strict=True
):
    row[0].set_ylabel(label)
    for axes, image in zip(row, images, strict=False):
        axes.imshow(image.reshape(SIDE, SIDE), cmap="gray_r", vmin=0, vmax=1)
figure.savefig("denoised.png")
print("Drew denoised.png.")
