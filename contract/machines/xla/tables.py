"""The tables of a stage while it is traced. Each is a stretch of some array, which is cut out only when it is read."""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np

from contract.algebra.arithmetic import Number
from contract.machines.xla.steps import take
from contract.program.stage import Stage, stretches


class Tables:
    """Arrays have shape (cells, rows), except `handed`, which has (cells, 1)."""

    def __init__(self, stage: Stage, handed: Number) -> None:
        self.sizes, self.handed, self.handed_starts = stage.circuit.sizes, handed, stage.handed_starts
        self._places: dict[int, tuple[Number, int]] = {}

    def put(self, table: int, array: Number, start: int = 0) -> None:
        self._places[table] = array, start

    def put_all(self, tables: Iterable[int], array: Number) -> None:
        """For tables that lie side by side."""
        start = 0
        for table in tables:
            self.put(table, array, start)
            start += self.sizes[table]

    def __getitem__(self, table: int) -> Number:
        array, start = self._places.get(table) or (self.handed, self.handed_starts[table])
        return tuple(part[start : start + self.sizes[table]] for part in array)

    def pieces(self, tables: Iterable[int]) -> tuple[list[Number], dict[int, int]]:
        """These tables with one read of each array that holds some, and where each lies if the pieces are joined."""
        groups: dict[int, list[int]] = {}
        for table in dict.fromkeys(tables):
            groups.setdefault(id(self._places[table][0]), []).append(table)
        pieces, starts, end = [], {}, 0
        for group in groups.values():
            for table in group:
                starts[table], end = end, end + self.sizes[table]
            cells = stretches([self._places[table][1] for table in group], [self.sizes[table] for table in group])
            pieces.append(cells_of(self._places[group[0]][0], cells))
        return pieces, starts


def cells_of(array: Number, cells: np.ndarray) -> Number:
    if (np.diff(cells) == 1).all():
        first = int(cells[0]) if len(cells) else 0
        return tuple(part[first : first + len(cells)] for part in array)
    return take(array, cells)


def joined(pieces: list[Number]) -> Number:
    return tuple(map(jnp.concatenate, zip(*pieces, strict=True)))
