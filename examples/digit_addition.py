"""Learn to read digits from pictures of two-digit numbers that are labelled only with their sum.

The rules of addition are a Bayesian network. A small neural network supplies the likelihoods of its four digits, and
is trained through exact inference to make the sums probable.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import tensorve as tv

FONT = [
    "###  #  ### ### # # ### ### ### ### ###",
    "# # ##    #   # # # #   #     # # # # #",
    "# #  #  ### ### ### ### ###   # ### ###",
    "# #  #  #     #   #   # # #   # # #   #",
    "### ### ### ###   # ### ###   # ### ###",
]
GLYPHS = np.array([[cell == "#" for line in FONT for cell in line[4 * d : 4 * d + 3]] for d in range(10)])
DIGITS, SUM = ["a_tens", "a_ones", "b_tens", "b_ones"], ["hundreds", "tens", "ones"]
rng = np.random.default_rng(0)


def pictures(digits):
    return (GLYPHS[digits] - 0.5 + rng.normal(0, 0.15, (*digits.shape, GLYPHS.shape[1]))).astype(np.float32)


def problems(count):
    """Pictures (count, 4, pixels), and the three digits of each sum."""
    digits = rng.integers(10, size=(count, 4))
    total = digits @ [10, 1, 10, 1]
    return pictures(digits), np.stack([total // 100, total // 10 % 10, total % 10], axis=1)


ones, tens = np.indices((10, 10)).sum(axis=0), np.indices((10, 10, 2)).sum(axis=0)
addition = tv.BayesianNetwork(
    dict.fromkeys([*DIGITS, "tens", "ones"], 10) | {"carry": 2, "hundreds": 2},
    [
        *(tv.Factor(name, np.full(10, 0.1)) for name in DIGITS),
        tv.Factor(("a_ones", "b_ones", "ones"), np.eye(10)[ones % 10]),
        tv.Factor(("a_ones", "b_ones", "carry"), np.eye(2)[ones // 10]),
        tv.Factor(("a_tens", "b_tens", "carry", "tens"), np.eye(10)[tens % 10]),
        tv.Factor(("a_tens", "b_tens", "carry", "hundreds"), np.eye(2)[tens // 10]),
    ],
)
query = tv.compile(addition, targets=[], observed=SUM)


def read(layers, images):
    (first, first_bias), (second, second_bias) = layers
    return jax.nn.log_softmax(jnp.tanh(images @ first + first_bias) @ second + second_bias)


def loss(layers, images, sums):
    # The factor of 10 cancels each digit's flat prior, so that the evidence is P(sum | pictures).
    return -query(sums, tv.Stacked(DIGITS, read(layers, images) + np.log(10))).log_evidence.mean()


@jax.jit
def train(layers, state, batch):
    value, gradient = jax.value_and_grad(loss)(layers, *batch)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(layers, updates), state, value


layers = [(rng.normal(0, 0.2, shape), np.zeros(shape[1])) for shape in [(GLYPHS.shape[1], 32), (32, 10)]]
optimiser = optax.adam(0.01)
state = jax.jit(optimiser.init)(layers)
for step in range(401):
    layers, state, value = train(layers, state, problems(64))
    if step % 100 == 0:
        print(f"step {step:3}: loss {value:.3f}")

digits = np.arange(10).repeat(200).reshape(10, 200)
right = np.asarray(jax.jit(read)(layers, pictures(digits))).argmax(axis=-1) == digits
print(f"\nNever told a single digit, the network reads {right.mean():.1%} of new pictures correctly:")
print("  ".join(f"{digit}: {share:.0%}" for digit, share in enumerate(right.mean(axis=1))))
