"""A network or a diagram put together from a file's declarations, with every fault traced to its place in the file.

A place is whatever the reader's `error` turns into a line: an offset in a text, or the line of an XML element.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorve.errors import FormatError, ModelError, suggest
from tensorve.io.source import ENCODING_ADVICE, MAX_STATES, UNDECODED, first_non_number, oversize, parse_numbers
from tensorve.model import BayesianNetwork, Factor, InfluenceDiagram
from tensorve.model.labels import state_labels
from tensorve.model.networks import FactorError
from tensorve.text import quote

# From an offset in a table's text, or from the index of one of its rows, to a place.
Locate = Callable[[int], int]

_WORD = re.compile(r"[^\s,]+")


class Assembly:
    """Declare every variable, then reserve and add each one's table, then finish.

    `undecoded` matches what stands in the file's text for a byte that could not be decoded.
    """

    def __init__(self, error: Callable[[int, str], FormatError], undecoded: re.Pattern[str] = UNDECODED) -> None:
        self.error, self._undecoded = error, undecoded
        self.states: dict[str, tuple[str, ...]] = {}
        self.factors: dict[str, Factor] = {}
        self.decisions: dict[str, Sequence[str]] = {}
        self.utilities: dict[str, Factor] = {}
        self.weights: dict[str, float] = {}
        self._labels: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._declared: dict[str, int] = {}
        self._defined: dict[str, tuple[int, Locate | None]] = {}
        self._state_count = self._entries = 0

    def declare(self, place: int, name: str, labels: Sequence[str]) -> None:
        if self._undecoded.search("".join((name, *labels))):
            word = next(filter(self._undecoded.search, (name, *labels)))
            shown = quote(self._undecoded.sub("?", word))
            raise self.error(place, f"{shown} holds a byte that is not text in this encoding. {ENCODING_ADVICE}")
        if name in self.states:
            raise self.error(place, f"the variable {name!r} is declared twice. Rename one of the two.")
        self.check_room(place, name, len(labels))
        self._state_count += len(labels)
        # Variables with equal labels share one tuple, which the model then checks and indexes only once.
        if (key := tuple(labels)) not in self._labels:
            try:
                self._labels[key] = state_labels(name, key)
            except ModelError as error:
                raise self.error(place, str(error)) from None
        self.states[name] = self._labels[key]
        self._declared[name] = place

    def check_room(self, place: int, name: str, states: int) -> None:
        if self._state_count + states > MAX_STATES:
            raise self.error(place, f"{name!r} takes the file past the limit of {MAX_STATES:,} states.")

    def refuse(self, place: int, name: str, kind: str) -> FormatError:
        return self.error(
            place,
            f"{name!r} is {kind}, and only discrete nodes can be read. Remove it, or make it a discrete chance "
            "node, in the program that saved the file.",
        )

    def _sizes(self, place: int, scope: Sequence[str]) -> list[int]:
        try:
            return [len(self.states[name]) for name in scope]
        except KeyError as error:
            (name,) = error.args
            raise self.error(place, f"no variable {name!r} is declared. {suggest(name, self.states)}") from None

    def shape(self, place: int, scope: Sequence[str]) -> list[int]:
        """The numbers of states of a family that has no table yet. The child is last."""
        shape = self._sizes(place, scope)
        if scope[-1] in self.factors:
            raise self.error(place, f"{scope[-1]!r} has a second probability block. Keep only one.")
        return shape

    def reserve(self, place: int, scope: Sequence[str]) -> list[int]:
        """The shape of a family's full table, which now counts towards the limits."""
        return self._reserved(place, scope[-1], self.shape(place, scope))

    def _reserved(self, place: int, name: str, shape: list[int]) -> list[int]:
        if cause := oversize(shape, self._entries):
            raise self.error(place, f"the table of {name!r} {cause}")
        self._entries += math.prod(shape)
        return shape

    def numbers(self, text: str, count: int, what: str, locate: Locate) -> np.ndarray:
        """Exactly `count` numbers, between white space or commas."""
        spaced = text.replace(",", " ")
        try:
            # float() also reads "nan", "inf", "1_0" and the digits of other scripts.
            if ("n" in text or "N" in text or "_" in text or not text.isascii()) and first_non_number(spaced):
                raise ValueError
            values = parse_numbers(spaced)
        except ValueError:
            word = first_non_number(spaced)
            assert word is not None
            raise self.error(locate(word.start()), f"expected a number in {what}, found {quote(word[0])}.") from None
        if len(values) != count:
            raise self.error(locate(0), wrong_length(what, count, len(values), text))
        return values

    def add_flat(
        self, place: int, scope: Sequence[str], text: str, locate: Locate, *, child_slowest: bool = False
    ) -> None:
        """Adds a table that is one run of numbers, in which the last parent is the fastest of the parents."""
        shape = self.reserve(place, scope)
        values = self.numbers(text, math.prod(shape), f"the table of {scope[-1]!r}", locate)
        if child_slowest:
            values = values.reshape(shape[-1], -1).T

        def locate_row(row: int) -> int:
            first = row if child_slowest else row * shape[-1]
            return locate(next(itertools.islice(_WORD.finditer(text), first, None)).start())

        self.add(place, scope, values.reshape(shape), locate_row)

    def add(self, place: int, scope: Sequence[str], values: np.ndarray, locate_row: Locate | None = None) -> None:
        try:
            factor = Factor(scope, values, scope[-1])
        except ModelError as error:
            raise self.error(place, str(error)) from None
        self.add_factor(place, factor, locate_row)

    def add_factor(self, place: int, factor: Factor, locate_row: Locate | None = None) -> None:
        self.factors[factor.variables[-1]] = factor
        self._defined[factor.variables[-1]] = place, locate_row

    def add_decision(self, place: int, name: str, known: Sequence[str]) -> None:
        self._sizes(place, known)
        self.decisions[name] = known

    def add_utility(self, place: int, name: str, parents: Sequence[str], text: str, locate: Locate) -> None:
        """From one run of numbers, in which the last parent is the fastest."""
        if name in self.utilities or name in self.states:
            raise self.error(place, f"the node {name!r} is given twice. Keep or rename one of the two.")
        shape = self._reserved(place, name, self._sizes(place, parents))
        values = self.numbers(text, math.prod(shape), f"the table of {name!r}", locate)
        try:
            self.utilities[name] = Factor(parents, values.reshape(shape), name)
        except ModelError as error:
            raise self.error(place, str(error)) from None

    def finish(self, wanted: str) -> Any:
        """The network or diagram, with its factors in declared order. `wanted` is what the format calls a table."""
        for name, place in self._declared.items():
            if name not in self.factors and name not in self.decisions:
                raise self.error(place, f"{name!r} has no probabilities. Add {wanted} for it.")
        factors = [self.factors[name] for name in self.states if name not in self.decisions]
        try:
            if self.decisions or self.utilities:
                return InfluenceDiagram(self.states, factors, self.decisions, self.utilities.values(), self.weights)
            return BayesianNetwork(self.states, factors)
        except FactorError as error:
            factor = factors[error.position]
            place, locate_row = self._defined[factor.variables[-1]]
            if error.row is not None and locate_row is not None:
                index = 0
                for code, size in zip(error.row, factor.shape, strict=False):
                    index = index * size + code
                place = locate_row(index)
            raise self.error(place, str(error)) from None
        except ModelError as error:
            raise self.error(self._declared.get(next(iter(self.decisions), ""), 1), str(error)) from None


def wrong_length(what: str, expected: int, found: int, text: str) -> str:
    commas = found > expected and "." not in text and re.search(r"\d,\d", text)
    return f"{what} is too {'short' if found < expected else 'long'}: expected {expected} numbers, found {found}." + (
        " Write decimals with a point, not a comma." if commas else ""
    )
