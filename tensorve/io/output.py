"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tensorve.errors import FormatError


def check_output(path: str | os.PathLike[str]) -> None:
    """Raises now what would stop `atomic_write`, so that long work does not end in a mistake seen at its start."""
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        cause = "it is a folder. Name a file in it"
    elif not os.path.isdir(folder):
        cause = f"there is no folder {Path(path).parent}. Make it first"
    elif os.path.exists(path) and not os.access(path, os.W_OK):
        # Renaming over a file would succeed whatever its own permissions say.
        cause = "the file is read-only. Choose another name, or make it writable"
    elif not _is_stream(path) and not os.access(folder, os.W_OK):
        cause = "its folder is read-only. Choose another folder"
    else:
        return
    raise FormatError(f"Cannot write {path}: {cause}.")


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """A device or a pipe, such as /dev/stdout, must be written to and not replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file beside `path` that replaces it when the block ends. After an error, `path` is as it was."""
    check_output(path)
    target = Path(os.path.realpath(path))
    # A name is limited in bytes, of which a character takes up to four.
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        if _is_stream(path):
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
        with suppress(OSError):
            partial.unlink()
