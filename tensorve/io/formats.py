"""The choice of a reader by a file's extension."""

from collections.abc import Callable
from pathlib import Path

from tensorve.errors import FormatError
from tensorve.io import bif, uai
from tensorve.io.source import FilePath, Source
from tensorve.model import Model

READERS: dict[str, Callable[[Source], Model]] = {".bif": bif.parse, ".uai": uai.parse}


def read(path: FilePath) -> Model:
    """The model in a BIF or UAI file. The extension, in any letter case, names the format; `.gz` may follow it.

    Raises `FormatError`, with the file, the line and the cause, for a file that is absent, broken or too large.
    """
    extension = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if extension not in READERS:
        raise FormatError(
            f"{path}: cannot tell the format from the name. Expected the extension {' or '.join(READERS)}, "
            "with or without .gz after it."
        )
    return READERS[extension](Source.load(path))
