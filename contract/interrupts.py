"""Holds Ctrl-C back where it would leave a library broken, or would arrive as some other error."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A first Ctrl-C takes effect when the block ends, and a second one at once.

    A handler that the block sets is undone, also in a process that ignores Ctrl-C.
    """
    usual: Any = signal.getsignal(signal.SIGINT)
    if usual is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[Any] = []

    def hold(*arguments: Any) -> None:
        if held:
            usual(*arguments)
        held.extend(arguments)

    signal.signal(signal.SIGINT, hold if callable(usual) else usual)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            usual(*held[:2])
