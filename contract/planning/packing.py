"""Assignments to any number of labels, packed into 64-bit words so that joining two is one bitwise or.

An array of *rows* has the shape (words, assignments). Each label has a field of bits, which it shares only with labels
that it never meets in a step.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from contract.planning.elimination import Scope

_WORD = 64


class Packing:
    """`steps` holds the labels of each step of a tree, parents before children."""

    def __init__(self, steps: Iterable[Iterable[int]], sizes: Sequence[int]) -> None:
        self.sizes, self.fields = sizes, dict[int, int]()
        """The bits of each label, counted through all words."""
        self.places: dict[int, tuple[int, np.uint64, np.uint64]] = {}
        """The same as a word, a shift and a mask."""
        for labels in map(list, steps):
            new = [label for label in labels if label not in self.fields]
            taken = sum(self.fields.get(label, 0) for label in labels) if new else 0
            for label in new:
                width = max(1, (sizes[label] - 1).bit_length())
                start, ones = (~taken & taken + 1).bit_length() - 1, (1 << width) - 1
                while taken >> start & ones or start % _WORD + width > _WORD:
                    start += 1
                self.fields[label] = ones << start
                self.places[label] = start // _WORD, np.uint64(start % _WORD), np.uint64(ones)
                taken |= ones << start
        self.words = -(-max(self.fields.values(), default=1).bit_length() // _WORD)

    def mask(self, labels: Iterable[int]) -> np.ndarray:
        """(words, 1)"""
        bits = sum(map(self.fields.__getitem__, labels))
        return np.frombuffer(bits.to_bytes(8 * self.words, "little"), "<u8").astype(np.uint64)[:, None]

    def rows(self, labels: Scope, codes: np.ndarray) -> np.ndarray:
        """From codes of shape (labels, assignments)."""
        rows = np.zeros((self.words, codes.shape[1]), np.uint64)
        for label, own in zip(labels, codes, strict=True):
            word, shift, _ = self.places[label]
            rows[word] |= own.astype(np.uint64) << shift
        return rows

    def codes(self, rows: np.ndarray, label: int) -> np.ndarray:
        word, shift, ones = self.places[label]
        return (rows[word] >> shift & ones).view(np.int64)

    def keys(self, labels: Iterable[int], *arrays: np.ndarray) -> list[np.ndarray]:
        """One integer for each row of each array, which is the same for rows that agree on these labels."""
        mask = self.mask(labels)[:, 0]
        first, *more = np.flatnonzero(mask).tolist() or [0]
        if not more:
            return [rows[first] & mask[first] for rows in arrays]
        rows = np.concatenate(arrays, axis=1)
        keys = rows[first] & mask[first]
        for word in more:
            keys = ranks(keys)[1].astype(np.int64) << 32 | ranks(rows[word] & mask[word])[1]
        return np.split(keys, np.cumsum([own.shape[1] for own in arrays[:-1]], dtype=int))


def ranks(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A position of each distinct key, in their order; and the rank of every key among those."""
    order = np.argsort(keys)
    is_new = np.ones(len(keys), bool)
    np.not_equal((ordered := keys[order])[1:], ordered[:-1], out=is_new[1:])
    found = np.empty(len(keys), np.int32)
    found[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return order[is_new], found
