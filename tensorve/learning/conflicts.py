"""Rows to which a model's zeros give no probability. The command line words these with its own places and options."""

import numpy as np

from tensorve.errors import ImpossibleEvidenceError
from tensorve.text import plural


def _listed(rows: np.ndarray) -> str:
    return f"{plural(len(rows), 'row')} of the data ({', '.join(map(str, rows[:5]))}{', ...' * (len(rows) > 5)})"


class RuledOutError(ImpossibleEvidenceError):
    """The data at the positions `rows` is impossible, whatever is learned."""

    def __init__(self, rows: np.ndarray, keep_zeros: bool, can_skip: bool) -> None:
        super().__init__(rows, keep_zeros, can_skip)
        self.rows, self.keep_zeros, self.can_skip = rows, keep_zeros, can_skip

    def worded(self, rows: str, option: str) -> str:
        cause = "The fixed tables and kept zeros" if self.keep_zeros else "The fixed tables"
        advice = f", or pass {option} to leave these rows out" if self.can_skip else ": no other row is left"
        return (
            f"{cause} give probability zero to {rows}, whatever is learned. Correct the data or hold less "
            f"fixed{advice}."
        )

    def __str__(self) -> str:
        return self.worded(_listed(self.rows), "impossible='skip'")


class LiftedZerosWarning(UserWarning):
    """The data at the positions `rows` is impossible under the starting tables."""

    def __init__(self, rows: np.ndarray) -> None:
        super().__init__(rows)
        self.rows = rows

    def worded(self, rows: str, option: str) -> str:
        return (
            f"The starting tables give probability zero to {rows}, so the fit starts with their zeros lifted. "
            f"Pass {option} if the zeros are part of the model."
        )

    def __str__(self) -> str:
        return self.worded(_listed(self.rows), "keep_zeros=True")
