import random

import pytest


@pytest.fixture
def grid():
    """`grid(rows, columns)` is the binary pairwise grid, as (inputs, output, sizes)."""

    def make(rows, columns):
        across = [(i, i + 1) for i in range(rows * columns) if (i + 1) % columns]
        down = [(i, i + columns) for i in range((rows - 1) * columns)]
        return (*across, *down), (), (2,) * (rows * columns)

    return make


@pytest.fixture
def random_problem():
    """A seeded expression with hyperedges, scalars, labels of size 1, unused labels and disconnected parts."""

    def make(seed, operands=9, labels=9):
        rng = random.Random(seed)
        inputs = tuple(tuple(rng.sample(range(labels), rng.choice([0, 1, 2, 2, 2, 3, 3]))) for _ in range(operands))
        used = sorted({label for scope in inputs for label in scope})
        output = tuple(rng.sample(used, min(len(used), rng.randint(0, 2))))
        return inputs, output, tuple(rng.choice([1, 2, 2, 3, 4]) for _ in range(labels))

    return make
