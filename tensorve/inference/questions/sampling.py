"""Exact samples for one question."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from contract import Progress, TooLargeError, generator, readable_bytes, usable_memory, whole_number
from tensorve import thresholds
from tensorve.cases.encoding import decode
from tensorve.inference.asking import naming_culprits
from tensorve.inference.question import Keywords, Options
from tensorve.inference.questions.marginals import ask
from tensorve.model import Model
from tensorve.model.networks import check_model


def sample(
    model: Model,
    n: int,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    seed: int | np.random.Generator | None = 0,
    labels: bool = False,
    **options: Unpack[Keywords],
) -> np.ndarray:
    """Exact, independent draws from the posterior, of shape (n, len(model.variables)): codes, or else `labels`.

    The time does not depend on how rare the evidence is. In a Bayesian network only the ancestors of the evidence need
    inference, so a network of any width can be sampled without evidence. `seed=None` draws afresh each time.
    """
    check_model(model)
    n, width = whole_number("n", n), len(model.variables)
    if (size := n * width * (12 if labels else 4)) > usable_memory():
        raise TooLargeError(f"{n:,} samples would take {readable_bytes(size)}. Draw them in parts, with one Generator.")
    codes, start = np.empty((n, width), np.int32), 0
    for chunk in sample_chunks(model, n, evidence, likelihoods, generator(seed), Options(**options)):
        codes[start : start + len(chunk)] = chunk
        start += len(chunk)
    return decode(model, codes) if labels else codes


@naming_culprits
def sample_chunks(
    model: Model, n: int, evidence: Any, likelihoods: Any, random: np.random.Generator, options: Options
) -> Iterator[np.ndarray]:
    """Each chunk has a generator of its own, so the samples do not depend on the number of threads."""
    _, asked = ask(model, [], evidence, likelihoods, options, traced=True)
    tree, room = asked.lowered.compiled.tree, asked.lowered.compiled.most_draws
    # Each chunk of a sliced network costs a pass over all its slices, so its chunks are longer.
    cells = thresholds.DRAWN_CELLS * (128 if tree.sliced else 1)
    size = min(room, max(thresholds.FEWEST_DRAWS, cells // max(1, len(tree.sizes) + bool(tree.sliced))))
    entropy, starts = random.integers(2**63, size=2).tolist(), range(0, max(n, 1), size)

    def draw(start: int) -> np.ndarray:
        count, own = min(size, n - start), np.random.Generator(np.random.SFC64([*entropy, start]))
        return asked.assign(draws=max(1, count), seed=own)[1][:count]

    def others() -> Iterator[np.ndarray]:
        ahead = max(1, min(thresholds.CHUNKS_AHEAD * options.cores, room // size))
        threads = 1 if tree.sliced else min(options.cores, ahead)
        with ThreadPoolExecutor(threads) as pool, Progress("Samples", len(starts)) as progress:
            for first in range(1, len(starts), ahead):
                for chunk in pool.map(draw, starts[first : first + ahead]):
                    yield chunk
                    progress.advance()

    # The first chunk runs alone, since it also computes the tables that all the others read.
    return chain([draw(0)], others())
