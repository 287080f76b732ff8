"""The host as a site for a looped network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from contract import thresholds
from contract.program import Form, Port
from contract.runtime.engine import Engine
from contract.runtime.evaluation import Arguments
from contract.runtime.host import Host
from contract.runtime.windows import Windows, in_steps


class LoopHost(Host):
    """Rows of like length share a chunk, which ends with its longest. So the work follows the true lengths."""

    evaluation = Windows

    def __init__(
        self, engine: Engine, form: Form, arguments: Arguments, results: Sequence[np.ndarray], on_numpy: bool
    ) -> None:
        super().__init__(engine, form, arguments, results, on_numpy)
        first, *others = self.ladder
        if first.ordinary and not engine.network.traced and engine.has_moderate_constants:
            self.ladder = [*[first] * (not engine.underflows), first.with_doubt, *others]
            self.program = engine.program_for(form, self.ladder[0]) if self.ladder[0].doubting else self.program

    def blas_threads(self) -> int | None:
        """Each of our threads makes its own products over the steps."""
        work = self.program.work(self.steps) * min(self.rows, self.split.chunk) * (Port.SHARED in self.form.hole)
        if work < thresholds.BLAS_OPERATIONS:
            return super().blas_threads()
        return self.engine.threads // self.split.threads if work > thresholds.THREADED_BLAS_OPERATIONS else 1

    def chunks(self, arguments: Arguments) -> list[tuple[Any, int]]:
        """The rows of each, and its steps."""
        lengths, size, tile = arguments.spans[:, 1], self.split.chunk, getattr(self.machine, "lanes", 1)
        room = min(thresholds.IDLE_BYTES, self.footprint.spare(self.engine.memory_limit) // 4)
        # To sort rows is to copy them.
        if self.rows <= tile or size * self.steps * self.footprint.turn > room or lengths.min() == lengths.max():
            parts: list[Any] = [slice(start, start + size) for start in range(0, self.rows, size)]
        else:
            order, parts = np.argsort(-lengths, kind="stable"), []
            while len(order):
                count = tile * (size // tile * self.steps // max(1, 2 * int(lengths[order[0]])))
                parts, order = [*parts, order[: max(size, count)]], order[max(size, count) :]
        return [(rows, max(1, int(lengths[rows].max()))) for rows in parts]

    def chunk_of(self, arguments: Arguments, chunk: tuple[Any, int]) -> Arguments:
        rows, steps = chunk
        if steps == self.steps and isinstance(rows, slice) and self.rows <= self.split.chunk:
            return arguments
        return in_steps(self.engine.network, self.form, arguments, 0, steps, rows)

    def store(self, result: np.ndarray, chunk: tuple[Any, int], values: np.ndarray) -> None:
        """Past the chunk's steps a share or a derivative is zero, unless its row is NaN, and a state is -1."""
        rows, blank = chunk[0], 0
        if result.shape[1:] == values.shape[1:]:
            result[rows] = values
            return
        if self.engine.network.traced:
            blank = -1
        elif self.form.is_value and result is self.results[2]:
            zero = self.engine.network.semiring.pack_logs(np, np.array(-np.inf), result.dtype)
            blank = np.where(np.isnan(values[:, :1]), np.nan, zero)  # type: ignore[assignment]
        result[rows, : values.shape[1]], result[rows, values.shape[1] :] = values, blank
