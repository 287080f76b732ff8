"""Reading and writing a model in the format that a file's extension names."""

import gzip
import os
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorve.errors import FormatError, ModelError
from tensorve.io import source
from tensorve.io.output import atomic_write, check_output
from tensorve.io.source import FilePath
from tensorve.model import DynamicNetwork, InfluenceDiagram, Model
from tensorve.model.networks import check_model

# Each module has `read(path, encoding)`, and `write(model)` if it is in WRITABLE. It is imported on first use.
# `HOLDS` lists what its files hold beyond the tables of a model.
MODULES = {
    ".bif": "bif",
    ".uai": "uai",
    ".net": "net",
    ".oobn": "net",
    ".xdsl": "xdsl",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xbif": "xmlbif",
    ".xml": "xmlbif",
    ".cnf": "dimacs",
    ".dimacs": "dimacs",
}
WRITABLE = tuple(extension for extension in MODULES if extension not in (".cnf", ".dimacs", ".oobn"))


def read(path: FilePath, *, encoding: str | None = None) -> Any:
    """The model in a BIF, UAI, Hugin NET, GeNIe XDSL, XMLBIF or DIMACS file.

    Dynamic XDSL gives a `DynamicNetwork`, and a file with decisions or utilities an `InfluenceDiagram`.

    The extension, in any letter case, names the format; `.gz` may follow it. Raises `FormatError`, with the file, the
    line and the cause, for a file that is absent, broken or too large, or that has a continuous node.

    Text is taken to be UTF-8, or for XML what the file declares, unless `encoding` names another, such as "cp1252".
    Only the encoding of names and labels matters: a comment may hold any byte but zero.
    """
    return _format(path, tuple(MODULES), "read").read(path, encoding)


def read_evidence(path: FilePath, model: Model) -> dict[str, str]:
    """The evidence in a UAI evidence file, by name and label. The file counts variables and states from 0.

    The file holds `n variable value ...`, and in an older dialect a sample count of 1 before that.
    """
    from tensorve.io.uai import evidence

    return evidence(path, model)


def write(model: Model | DynamicNetwork | InfluenceDiagram, path: FilePath) -> None:
    """Saves a model as BIF, UAI, NET, XDSL or XMLBIF, by the extension, with every value exact. `.gz` may follow it.

    XDSL keeps most: noisy factors, gates, ties, dynamic networks and influence diagrams. NET holds diagrams too.

    Raises `FormatError` if the format cannot hold the model or one of its labels, and `ModelError` if it holds no
    diagram or dynamic network. An earlier file then stays as it was. Gives a `FormatWarning` for each thing that the
    file does not keep.
    """
    from tensorve.io.export import Unwritable, check_size, check_tables, network_of, warn_of_losses

    kind = {DynamicNetwork: "dynamic networks", InfluenceDiagram: "diagrams"}.get(type(model))
    if isinstance(model, str | os.PathLike):
        raise ModelError("Expected a model and then a path, not the path first.")
    if not kind:
        check_model(model)
    module, network = _format(path, WRITABLE, "written"), network_of(model)
    holds, packed = getattr(module, "HOLDS", ()), Path(path).name.lower().endswith(".gz")
    if kind and kind not in holds:
        other = "as .net" if kind == "diagrams" else "write model.unroll(n)"
        raise ModelError(f"The format of {path} holds no {type(model).__name__}. Write it as .xdsl, or {other}.")
    try:
        check_size(network)
        check_tables(() if "parameters" in holds else network.factors)
        with (
            atomic_write(path) as file,
            # With no name and no time in its header, the same model gives the same bytes.
            gzip.GzipFile("", "wb", 6, file, mtime=0) if packed else nullcontext(file) as stream,
        ):
            size = 0
            for text in module.write(model):
                size += stream.write(text.encode())
                if size > source.MAX_BYTES:
                    raise Unwritable(f"its text would pass the {source.MAX_BYTES:,} bytes that can be read back.")
            if "parameters" not in holds:
                warn_of_losses(network, "The file")
    except Unwritable as error:
        raise FormatError(f"Cannot write {path}: {error}") from None


def check_writable(path: FilePath) -> None:
    """Raises now what would stop `write` for any model."""
    _format(path, WRITABLE, "written")
    check_output(path)


def _format(path: FilePath, extensions: tuple[str, ...], action: str) -> ModuleType:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"Expected the path of a model file, not {type(path).__name__}. Its name gives the format.")
    extension = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if extension not in extensions:
        raise FormatError(
            f"{path}: the name gives no format that can be {action}. Expected the extension "
            f"{', '.join(extensions[:-1])} or {extensions[-1]}, with or without .gz after it."
        )
    return import_module(f"{__package__}.{MODULES[extension]}")
