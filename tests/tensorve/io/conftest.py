import random
import re

import pytest

import tensorve as tv


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def fuzz(save):
    """Reads seeded mutations of a text, and counts those that are read and those refused with a file and a line."""
    extras = [*'{}()[]|,;"\n -.\0', "/*", "*/", "//", "0", "1", "-1", "1e999", "nan", "9" * 30, "\u0663", "\ufeff"]

    def fuzz(name, text, read=tv.read, rounds=500):
        rng = random.Random(0)
        original = re.findall(r"[\w.]+|\s+|.", text)
        accepted = refused = 0
        for _ in range(rounds):
            words = list(original)
            for _ in range(rng.randint(1, 3)):
                start, other = rng.randrange(len(words) + 1), rng.randrange(len(original))
                new = rng.choice([[], [rng.choice(extras)], [original[other]], original[other : other + 20]])
                words[start : start + rng.choice([0, 1, 1, 1, 8, 10**6])] = new
            try:
                read(save(name, "".join(words)))
                accepted += 1
            except tv.FormatError as error:
                assert re.search(rf"{name}, line \d+: ", str(error))
                refused += 1
        return accepted, refused

    return fuzz


@pytest.fixture
def assert_garden():
    """Checks the small network that the tests of each format write out in its dialects."""

    def assert_garden(model):
        assert list(model.states.items()) == [
            ("sun", ("dim", "bright")),
            ("soil", ("dry", "damp", "wet")),
            ("crop", ("poor", "good")),
        ]
        assert model.parents == {"sun": (), "soil": ("sun",), "crop": ("sun", "soil")}
        assert [factor.values.tolist() for factor in model.factors] == [
            [0.25, 0.75],
            [[0.1, 0.3, 0.6], [0.5, 0.25, 0.25]],
            [[[0.9, 0.1], [0.5, 0.5], [0.5, 0.5]], [[0.8, 0.2], [0.3, 0.7], [0.4, 0.6]]],
        ]

    return assert_garden
