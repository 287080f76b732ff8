"""A kernel that is not on disk takes seconds to compile. A call that NumPy can finish sooner need not wait for that.

The kernel is then compiled by a process of its own, at a low priority. That ends when the file is written, which may be
after its parent has ended, so that even a short script is fast the next time.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

_thread = threading.local()
_started: dict[Any, "subprocess.Popen[bytes] | None"] = {}


class NotCompiled(Exception):
    """The kernel `module:name` is not on disk for these types of arguments. It would be kept in one of `folders`."""

    def __init__(self, kernel: str, signature: Any, folders: list[Path]) -> None:
        super().__init__(kernel)
        self.kernel, self.signature, self.folders = kernel, signature, folders

    def is_on_its_way(self) -> bool:
        """Starts the process, if this is the first to ask. It is false once that has ended without the kernel."""
        if (key := (self.kernel, self.signature)) not in _started:
            _started[key] = None
            with suppress(OSError):
                _started[key] = self._start()
        process = _started[key]
        return process is not None and process.poll() is None

    def _start(self) -> "subprocess.Popen[bytes] | None":
        folder = next(filter(_is_writable, self.folders), None)
        if not folder or not Path(sys.executable or "").name.startswith("python") or hasattr(sys, "frozen"):
            return None
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()", self.kernel, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, sys.path)]),
            },
        )
        assert process.stdin
        with process.stdin:
            process.stdin.write(pickle.dumps(self.signature))
        return process


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


def may_skip_compiling() -> bool:
    return getattr(_thread, "skips", False)


@contextmanager
def skipping_compilation(skips: bool) -> Iterator[None]:
    """Within it, this thread raises `NotCompiled` where it would compile."""
    before, _thread.skips = may_skip_compiling(), skips
    try:
        yield
    finally:
        _thread.skips = before


def serve() -> None:
    """The other process. Those of one cache take turns, so many workers that start together compile only once."""
    request, (_, kernel, folder) = sys.stdin.buffer.read(), sys.argv
    with open(Path(folder, "compiling.lock"), "a") as lock:
        if sys.platform != "win32":
            import fcntl

            os.nice(10)
            fcntl.flock(lock, fcntl.LOCK_EX)
        resolve_name(kernel).compile(pickle.loads(request))
