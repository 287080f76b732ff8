"""A progress bar that appears only on a terminal, and only once the work has run long."""

import sys
import threading
import time
from typing import Any

_DELAY = 1.5
_outermost = threading.Lock()


class Progress:
    """A context manager. Any thread may call `advance`. Within another bar's work, a bar stays hidden.

    With no `total` the bar only pulses.
    """

    def __init__(self, description: str, total: float | None, *, enabled: bool = True) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self._enabled, self._bar, self._lock = enabled, None, threading.Lock()

    def __enter__(self) -> "Progress":
        terminal = self._enabled and sys.stderr is not None and sys.stderr.isatty()
        self._enabled, self._start = terminal and _outermost.acquire(blocking=False), time.monotonic()
        return self

    def advance(self, amount: float = 1, description: str | None = None) -> None:
        if not self._enabled:
            return
        with self._lock:
            self.done, self.description = self.done + amount, description or self.description
            if self._bar is None and time.monotonic() - self._start > _DELAY:
                self._show()
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self.done, description=self.description)

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = progress.TextColumn("{task.description}", markup=False), *progress.Progress.get_default_columns()[1:]
        bar: Any = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task(self.description, total=self.total)
        bar.start()
        self._bar = bar

    def __exit__(self, *_: object) -> None:
        if self._enabled:
            self._enabled = False
            _outermost.release()
            if self._bar is not None:
                self._bar.stop()
