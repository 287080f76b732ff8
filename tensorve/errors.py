"""The errors of models, files and evidence."""

from collections.abc import Callable, Iterable
from functools import cached_property
from importlib import import_module
from typing import Any

from contract import DeviceError, Error, ExpressionError, OptionError, PathError, TooLargeError
from tensorve.text import some

__all__ = [
    "DeviceError",
    "Error",
    "EvidenceError",
    "ExpressionError",
    "FormatError",
    "ImpossibleEvidenceError",
    "MissingPackageError",
    "ModelError",
    "OptionError",
    "PathError",
    "TooLargeError",
    "UnknownKeyError",
    "library",
    "suggest",
]


class ModelError(Error, ValueError):
    """A model is not valid, or has no variable or table of the given name."""


class FormatError(Error, ValueError):
    """A file cannot be read as the format that its extension names."""


class EvidenceError(Error, ValueError):
    """Evidence names an unknown variable or state, or has the wrong shape or values."""


class ImpossibleEvidenceError(EvidenceError):
    """The evidence has probability exactly zero.

    Looking for the findings that are to blame takes more questions, so it waits until they or the message are read.
    """

    blame: Callable[[], tuple[dict[str, Any], str]] | None = None
    """Gives the findings and the message."""

    @cached_property
    def _blamed(self) -> tuple[dict[str, Any], str]:
        return self.blame() if self.blame else ({}, super().__str__())

    @property
    def findings(self) -> dict[str, Any]:
        """Evidence that is impossible too, and from which no finding can be spared. It is empty for a table of cases,
        and for a model in which nothing is possible."""
        return self._blamed[0]

    def __str__(self) -> str:
        return self._blamed[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {**vars(self), "_blamed": self._blamed, "blame": None}


class UnknownKeyError(Error, KeyError):
    """A result has nothing under the given key."""

    def __str__(self) -> str:
        # KeyError would show the message in quotes.
        return str(self.args[0])


class MissingPackageError(Error, ModuleNotFoundError):
    """An optional dependency is not installed. The message names what to install."""


def library(module: str) -> Any:
    """An optional module, imported."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingPackageError(f"Cannot import {package} ({error}). Run: pip install {package}") from error


def suggest(wrong: object, valid: Iterable[str]) -> str:
    """A sentence that lists the valid names, or those nearest to `wrong` when there are many."""
    import difflib

    names = list(valid)
    if not names:
        return "There are none to choose from."
    if str(wrong).endswith("[t]") and (bare := str(wrong)[:-3]) in names:
        return f"Did you mean {bare!r}? The copy in the current step is written without [t]."
    folded = {name.casefold(): name for name in names}
    close = [folded[key] for key in difflib.get_close_matches(str(wrong).casefold(), folded, n=3, cutoff=0.5)]
    hint = f"Did you mean {' or '.join(map(repr, close))}?" if close else ""
    if close and len(names) > 8:
        return hint
    return f"{hint} Expected one of {some(names)}.".lstrip()
