"""What this machine has, and amounts of it as text."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


@cache
def host_memory() -> int:
    """The bytes of this machine, or of its container if that has fewer."""
    if sys.platform == "win32":
        return 8 << 30
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for file in map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
            total = min(total, int(limit))
    return total


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def collector_paused() -> Iterator[None]:
    """Planning makes millions of small objects and no cycles. Python's collector would walk them again and again,
    which makes the time grow faster than the model."""
    enabled = gc.isenabled()
    # A thread that found it off must not switch it off again, for the first may have switched it on since.
    if enabled:
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def readable_bytes(count: float) -> str:
    for power, unit in enumerate(("B", "kB", "MB", "GB", "TB", "PB")):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"{readable_count(count)} B"


def readable_count(count: float) -> str:
    """Also for integers that are too large for a float."""
    if count < 1e6:
        return f"{round(count):,}"
    digits = max(0, int(int(count).bit_length() * 0.30103) - 20)
    mantissa, exponent = f"{int(count) // 10**digits:.2e}".split("e")
    return f"{mantissa}e{int(exponent) + digits}"
