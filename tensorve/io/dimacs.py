"""DIMACS CNF, read as a Markov network whose total is the formula's number of solutions, or their weight."""

import re
import sys
from collections.abc import Iterator
from fractions import Fraction
from functools import cache

import numpy as np

from tensorve.io import source
from tensorve.io.source import FilePath, Source
from tensorve.model import Factor, MarkovNetwork, clause
from tensorve.model.arrays import freeze
from tensorve.text import plural, quote

_WHOLE_CLAUSE = 10
"""A clause of more literals stays decomposed."""

_LINE = re.compile(r"^[^\S\n]*+(\S[^\n]*+)", re.MULTILINE)
_HEADER = re.compile(r"p\s++cnf\s++([0-9]{1,18})\s++([0-9]{1,18})\s*+", re.IGNORECASE)
_LITERAL = re.compile(r"[-+]?+[0-9]{1,18}")
_WEIGHT = re.compile(r"c\s++p\s++weight\s", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]{1,400}+(?:/[0-9]{1,400}+|\.?+[0-9]{0,400}+(?:[eE][-+]?+[0-9]{1,3}+)?+)|\.[0-9]{1,400}+")
_UNREAD = re.compile(r"c\s++(?:p\s++show|ind|weights)\s++[0-9]", re.IGNORECASE)


def read(path: FilePath, encoding: str | None) -> MarkovNetwork:
    file = Source.load(path, encoding)
    lines, weighted = list[re.Match[str]](), list[re.Match[str]]()
    for line in _LINE.finditer(file.text):
        # SATLIB's files end with a line of "%" and one of "0".
        if line[1][0] == "%":
            break
        if _UNREAD.match(line[1]):
            source.warn(f"{file.path}: projections and lists of weights are not read, so {quote(line[1])} is ignored.")
        if _WEIGHT.match(line[1]):
            weighted.append(line)
        elif line[1][0] not in "cC":
            lines.append(line)
    if not lines or not (header := _HEADER.fullmatch(lines[0][1])):
        found = quote(lines[0][1]) if lines else "the end of the file"
        where = lines[0].start(1) if lines else len(file.text)
        raise file.error(where, f"expected the header 'p cnf VARIABLES CLAUSES', found {found}.")
    variables, declared = map(int, header.groups())
    if 2 * variables > source.MAX_STATES:
        raise file.error(
            lines[0].start(1), f"{variables:,} variables are past the limit of {source.MAX_STATES // 2:,}."
        )

    clauses = list(_clauses(file, lines[1:], variables))
    if len(clauses) != declared:
        raise file.error(
            lines[0].start(1),
            f"the header declares {plural(declared, 'clause')}, but the file has {len(clauses):,}. Correct the header, "
            "or copy the file again.",
        )
    table = cache(_table)
    factors = [
        Factor([str(abs(own)) for own in literals], table(tuple(own > 0 for own in literals)))
        if len(literals) <= _WHOLE_CLAUSE
        else clause({str(abs(own)): "01"[own > 0] for own in literals})
        for literals in clauses
        if not any(-own in literals for own in literals)
    ]
    states = dict.fromkeys(map(str, range(1, variables + 1)), ("0", "1"))
    return MarkovNetwork(states, factors + _weights(file, weighted, variables))


def _literal(file: Source, line: re.Match[str], word: str, variables: int) -> int:
    if not _LITERAL.fullmatch(word):
        raise file.error(line.start(1), f"expected a signed variable number or 0, found {quote(word)}.")
    if abs(literal := int(word)) > variables:
        raise file.error(line.start(1), f"the variable {abs(literal)} is past the {variables:,} of the header.")
    return literal


def _clauses(file: Source, lines: list[re.Match[str]], variables: int) -> Iterator[dict[int, None]]:
    """The last may lack its 0."""
    literals: dict[int, None] = {}
    for line in lines:
        for word in line[1].split():
            if literal := _literal(file, line, word, variables):
                literals[literal] = None
            else:
                yield literals
                literals = {}
    if literals:
        yield literals


def _table(is_positive: tuple[bool, ...]) -> np.ndarray:
    table = np.ones((2,) * len(is_positive))
    table[tuple(int(not own) for own in is_positive)] = 0
    return freeze(table, "a clause")


def _weights(file: Source, lines: list[re.Match[str]], variables: int) -> list[Factor]:
    """The lines "c p weight LITERAL WEIGHT 0" of the model counting competitions."""
    weights: dict[int, Fraction] = {}
    for line in lines:
        word, number = [*line[1].split()[3:], "", ""][:2]
        literal = _literal(file, line, word, variables)
        try:
            weight = Fraction(number) if _NUMBER.fullmatch(number) else None
        except ZeroDivisionError:
            weight = None
        if weight is None or not literal or weights.setdefault(literal, weight) != weight:
            raise file.error(line.start(1), f"expected a literal and its one weight of 0 or more in {quote(line[1])}.")
    for line in lines:
        if -(literal := int(line[1].split()[3])) not in weights:
            if weights[literal] > 1:
                raise file.error(line.start(1), f"{literal} has a weight above 1, so {-literal} needs one too.")
            weights[-literal] = 1 - weights[literal]
        pair = weights[literal], weights[-literal]
        if any(own and not sys.float_info.min <= own <= sys.float_info.max for own in pair):
            raise file.error(line.start(1), f"a weight of the variable {abs(literal)} is beyond the range of float64.")
    return [Factor(str(own), [float(weights[-own]), float(weights[own])]) for own in sorted(weights) if own > 0]
