"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tensorve.errors import FormatError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file beside `path` that replaces it when the block ends. After an error, `path` is as it was."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with Path(path).open("wb") as file:
                yield file
            return
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode & 0o7777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise FormatError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if partial.exists():
            partial.unlink()
