"""Exact samples for one question."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contract.assignment import noise_columns
from contract.errors import ExpressionError, TooLargeError
from contract.progress import Progress
from contract.resources import host_memory, readable_bytes
from tensorve.inference.encoding import decode
from tensorve.inference.planning import Options
from tensorve.inference.question import Question, ask
from tensorve.model import Model

_CHUNK_CELLS = 1 << 20
_DRAWS_PER_ROW = 256


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
        raise ExpressionError(f"{name} must be a whole number of 0 or more, not {value!r}.")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(
        seed if seed is None or isinstance(seed, np.random.Generator) else whole_number("seed", seed)
    )


def sample(
    model: Model,
    n: int,
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
    *,
    seed: int | np.random.Generator | None = 0,
    labels: bool = False,
    optimize: Any = "auto",
    memory_limit: float | None = None,
    max_operations: float | None = None,
) -> np.ndarray:
    """Exact, independent draws from the posterior, of shape (n, len(model.variables)): codes, or else `labels`.

    The time does not depend on how rare the evidence is. In a Bayesian network only the ancestors of the evidence need
    inference, so a network of any width can be sampled without evidence. `seed=None` draws afresh each time.
    """
    n, random = whole_number("n", n), generator(seed)
    question = ask(model, [], evidence, likelihoods, Options(optimize, memory_limit, max_operations), follow=True)
    width = len(model.variables)
    if (size := n * width * (12 if labels else 4)) > host_memory():
        raise TooLargeError(f"{n:,} samples would take {readable_bytes(size)}. Draw them in parts, with one Generator.")
    codes, start = np.empty((n, width), np.int32), 0
    for chunk in sample_chunks(question, n, random):
        codes[start : start + len(chunk)] = chunk
        start += len(chunk)
    return decode(model, codes) if labels else codes


def sample_chunks(question: Question, n: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    engine = question.engine(traced=True)
    columns, sliced = noise_columns(engine), bool(engine.network.tree.sliced)
    # Each chunk of a sliced network costs a pass over all its slices, so its chunks are longer, and are one row.
    chunk = _DRAWS_PER_ROW * max(1, _CHUNK_CELLS * (16 if sliced else 1) // (_DRAWS_PER_ROW * max(1, columns)))
    with Progress("Samples", n) as progress:
        for start in range(0, max(n, 1), chunk):
            count = min(chunk, n - start)
            draws = max(1, count if sliced else min(count, _DRAWS_PER_ROW))
            _, states = question.assignments(engine, random.random((max(1, -(-count // draws)), draws, columns)))
            yield states[:count, : len(question.model.variables)]
            progress.advance(count)
