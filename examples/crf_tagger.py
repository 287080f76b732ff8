"""Train a linear-chain CRF to tag parts of speech, on sentences of unequal length.

"duck", "watch", "fish" and "light" can each be several parts of speech, so a word alone does not settle its tag.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import tensorve as tv

LEXICON = {
    "DET": ["the", "a"],
    "ADJ": ["old", "light"],
    "NOUN": ["cook", "duck", "watch", "fish", "light"],
    "VERB": ["sees", "duck", "watch", "fish", "light"],
}
FOLLOWS = np.array([[0, 0.4, 0.6, 0], [0, 0.1, 0.9, 0], [0, 0, 0.05, 0.95], [0.9, 0.05, 0.05, 0]])
TAGS, WORDS, LONGEST = list(LEXICON), sorted({word for words in LEXICON.values() for word in words}), 12
rng = np.random.default_rng(0)


def sentences(count):
    """Words and tags of shape (count, LONGEST), both -1 past the end, and the lengths."""
    words, tags = np.full((2, count, LONGEST), -1)
    lengths = rng.integers(3, LONGEST + 1, count)
    for row, length in enumerate(lengths):
        tag = 0
        for t in range(length):
            words[row, t], tags[row, t] = WORDS.index(rng.choice(LEXICON[TAGS[tag]])), tag
            tag = rng.choice(len(TAGS), p=FOLLOWS[tag])
    return words, tags, lengths


crf = tv.chain(LONGEST, np.ones((len(TAGS), len(TAGS))), kind="markov", states=TAGS, padding=True)
query, steps = tv.compile(crf), tv.copies(crf, "Z")


def infer(parameters, words, lengths, tags=None):
    scores, tables = tv.pad_chain(parameters["words"][words], lengths, parameters["tables"])
    return query(tags, tv.Stacked(steps, scores), tables)


def loss(parameters, words, tags, lengths):
    """-log P(tags | words) is log Z less the log weight of the right tags."""
    free, tagged = infer(parameters, words, lengths), infer(parameters, words, lengths, tags)
    return (free.log_evidence - tagged.log_evidence).mean()


@jax.jit
def train(parameters, state, batch):
    value, gradient = jax.value_and_grad(loss)(parameters, *batch)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(parameters, updates), state, value


parameters = {
    "words": jnp.zeros((len(WORDS), len(TAGS))),
    "tables": {"initial": jnp.zeros(len(TAGS)), "transition": jnp.zeros((len(TAGS), len(TAGS)))},
}
optimiser, training = optax.adam(0.1), sentences(300)
state = optimiser.init(parameters)
for step in range(101):
    parameters, state, value = train(parameters, state, training)
    if step % 25 == 0:
        print(f"step {step:3}: loss {value:.3f}")

words, tags, lengths = sentences(200)
guesses = np.asarray(jax.jit(infer)(parameters, words, lengths).stack(steps)).argmax(axis=-1)
seen = np.zeros((len(WORDS), len(TAGS)))
np.add.at(seen, (training[0], training[1]), training[1] >= 0)
print(f"\nRight tags in new sentences: {(guesses == tags)[tags >= 0].mean():.1%}")
print(f"With each word's commonest tag: {(seen.argmax(axis=1)[words] == tags)[tags >= 0].mean():.1%}\n")
for row in range(3):
    print(*(f"{WORDS[words[row, t]]}/{TAGS[guesses[row, t]]}" for t in range(lengths[row])))
