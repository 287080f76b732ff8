"""What a contraction may use. The defaults are what the process itself may use, not what the machine has."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from math import ceil, inf
from numbers import Integral, Real
from pathlib import Path

from contract.errors import OptionError

MAX_OPERATIONS = 10**13
_CGROUPS, _PROCESS = Path("/sys/fs/cgroup"), Path("/proc/self")


@dataclass(frozen=True)
class Limits:
    """As they were given, with None for a default. The properties are what applies now."""

    memory_limit: float | None = None
    max_operations: float | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in "memory_limit", "max_operations", "threads":
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 1):
                raise OptionError(f"{name} must be a number of at least 1, or None for the default; got {value!r}.")

    @property
    def memory(self) -> int:
        return int(min(self.memory_limit or max(1, usable_memory() // 2), 1e300))

    @property
    def operations(self) -> int:
        return int(min(self.max_operations or MAX_OPERATIONS, 1e300))

    @property
    def cores(self) -> int:
        return int(min(self.threads or usable_cores(), 1 << 16))


def whole_number(name: str, value: object, least: int = 0) -> int:
    """An option that counts something."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise OptionError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def check_budget(name: str, value: object, error: type[Exception] = OptionError) -> None:
    """An option that bounds a search, by its seconds or its moves."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < inf):
        raise error(f"{name} is {value!r}. Expected a finite number, 0 or more, or None.")


def usable_memory() -> int:
    """The bytes of the machine, or fewer under a container, a batch system or `ulimit`."""
    if sys.platform == "win32":
        import ctypes

        # A MEMORYSTATUSEX begins with its own length, and its second word is the physical memory.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]

    import resource

    total = _installed_memory()
    for kind, column in (resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = _words(_PROCESS / "statm")[column : column + 1] or ["0"]
            total = min(total, limit - int(pages[0]) * os.sysconf("SC_PAGE_SIZE"))
    return max(0, total)


def usable_cores() -> int:
    """Those that the process may run on, or fewer under a quota or OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min([cores, *_quotas(), (asked.isdecimal() and int(asked)) or cores])


@cache
def _installed_memory() -> int:
    files = (folder / name for folder in _own_cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    limits = (int(word) for file in files for word in _words(file) if word.isdecimal())
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


@cache
def _quotas() -> list[int]:
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    found = ([word for name in names for word in _words(folder / name)] for folder in _own_cgroups("cpu"))
    return [ceil(int(words[0]) / int(words[1])) for words in found if len(words) == 2 and words[0].isdecimal()]


def _own_cgroups(controller: str) -> list[Path]:
    """The process's group and all above it, each of which may set a limit, in either version of cgroups."""
    folders = [_CGROUPS, _CGROUPS / controller]
    for line in _words(_PROCESS / "cgroup", "\n"):
        _, controllers, group = (*line.split(":", 2), "", "")[:3]
        if group and (not controllers or controller in controllers.split(",")):
            own = Path(group.lstrip("/"))
            folders += [_CGROUPS / controllers / path for path in (own, *own.parents)]
    return folders


def _words(file: Path, separator: str | None = None) -> list[str]:
    with suppress(OSError):
        return file.read_text(errors="replace").split(separator)
    return []


@contextmanager
def collector_paused() -> Iterator[None]:
    """Planning makes millions of small objects and no cycles. Python's collector would walk them again and again,
    which makes the time grow faster than the model. No code of a user's may run within."""
    enabled = gc.isenabled()
    # A thread that found it off must not switch it off again, for the first may have switched it on since.
    if enabled:
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
