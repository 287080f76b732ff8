"""A table of zeros and ones that is stored as the list of its ones, however large its shape is."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np


@dataclass(frozen=True, eq=False)
class Relation:
    """`codes[axis, i]` is the position of the i-th one along that axis. No cell is listed twice.

    It has those members of an array that cutting a table needs.
    """

    shape: tuple[int, ...]
    codes: np.ndarray

    @classmethod
    def of(cls, table: "np.ndarray | Relation") -> "Relation":
        """The cells of a table that are not zero."""
        return table if isinstance(table, Relation) else cls(table.shape, np.argwhere(table).T)

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes

    def all(self) -> bool:
        return len(self) == self.size

    def take(self, positions: Sequence[int] | np.ndarray, axis: int) -> "Relation":
        """As `numpy.take`, for distinct positions."""
        places = np.full(self.shape[axis], -1, self.codes.dtype)
        places[positions] = np.arange(len(positions))
        codes = self.codes[:, places[self.codes[axis]] >= 0]
        codes[axis] = places[codes[axis]]
        return Relation((*self.shape[:axis], len(positions), *self.shape[axis + 1 :]), codes)

    def any(self, axis: tuple[int, ...]) -> np.ndarray:
        """As `numpy.any`, over these axes."""
        kept = [own for own in range(self.ndim) if own not in axis]
        found = np.zeros([self.shape[own] for own in kept], bool)
        found[tuple(self.codes[kept])] = len(self) > 0
        return found

    def dense(self) -> np.ndarray:
        return self.any(()).astype(np.float64)
