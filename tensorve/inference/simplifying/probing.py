"""What the zeros of many tables imply together. Each state is supposed in turn, and its consequences are followed.

A *nogood* is a set of states that no assignment of positive weight has all of. Once all but one of them are sure, the
last is ruled out. The suppositions run side by side, one to a bit.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tensorve import thresholds
from tensorve.inference.plans import Scope


class Implied(NamedTuple):
    allowed: dict[int, np.ndarray]
    """For each variable that loses states, whether it keeps each."""
    functions: dict[int, tuple[int, np.ndarray]]
    """For a variable that another settles: that other, and the state that each of its states gives, or -1."""


def probe(tables: Iterable[tuple[Scope, np.ndarray]], sizes: Sequence[int]) -> Implied:
    """Finds nothing if that would take too long."""
    nogoods_of, found = cache(_nogoods), defaultdict(list)
    starts: dict[int, int] = {}
    count = 0
    for scope, table in tables:
        for axes, codes in nogoods_of((table == 0).tobytes(), table.shape):
            for variable in (scope[axis] for axis in axes if scope[axis] not in starts):
                starts[variable], count = count, count + sizes[variable]
            found[len(axes)].append(codes + [starts[scope[axis]] for axis in axes])
    nogoods = [np.concatenate(own).T for own in found.values()]
    if not count or (count + sum(own.size for own in nogoods)) * count > thresholds.PROBED_BITS:
        return Implied({}, {})

    variables, firsts = list(starts), np.array(list(starts.values()))
    owner = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=count))
    out = _ruled_out(nogoods, firsts, owner)
    failed = _bits(np.bitwise_or.reduce(np.bitwise_and.reduceat(out, firsts)), count)
    # A state also goes if every state of some variable rules it out.
    left = ~_bits(out, count) & ~failed
    kept = np.logical_or.reduceat(left, firsts, axis=1).all(axis=1) & ~failed
    left &= kept[:, None] & kept
    allowed = {v: own for v, own in zip(variables, np.split(kept, firsts[1:]), strict=True) if not own.all()}

    # `settles[y, x]` says that each state of x leaves y at most one.
    settles = np.logical_and.reduceat(np.add.reduceat(left, firsts, dtype=np.int16) <= 1, firsts, axis=1)
    is_open = np.add.reduceat(kept, firsts, dtype=int) > 1
    functions = {}
    for y, x in np.argwhere(np.tril(settles & settles.T & is_open & is_open[:, None], -1)).tolist():
        if variables[y] not in functions:
            own = left[firsts[y] : firsts[y] + sizes[variables[y]], firsts[x] : firsts[x] + sizes[variables[x]]]
            functions[variables[y]] = variables[x], np.where(own.any(axis=0), own.argmax(axis=0), -1)
    return Implied(allowed, functions)


def _nogoods(zeros: bytes, shape: tuple[int, ...]) -> list[tuple[Scope, np.ndarray]]:
    """Sets of axes, each with the states (nogoods, axes) that have only zeros, and no part of which has."""
    is_zero, every = np.frombuffer(zeros, bool).reshape(shape), range(len(shape))
    if not 0 < is_zero.sum() <= thresholds.PROBED_ZEROS:
        return []
    found, covered = [], np.zeros(shape, bool)
    for length in range(1 if len(shape) <= thresholds.PROBED_AXES else len(shape), len(shape) + 1):
        for axes in combinations(every, length):
            others = tuple(axis for axis in every if axis not in axes)
            own = is_zero.all(axis=others, keepdims=True) & ~covered.all(axis=others, keepdims=True)
            if own.any():
                covered |= own
                found.append((axes, np.argwhere(own)[:, axes]))
    return found


def _ruled_out(nogoods: list[np.ndarray], firsts: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """(states, words): bit j of row i says that state j rules out state i."""
    count = len(owner)
    supposed = np.zeros((count, -(-count // 64)), np.uint64)
    supposed[np.arange(count), np.arange(count) // 64] = np.uint64(1) << (np.arange(count) % 64).astype(np.uint64)
    out, sure = np.bitwise_or.reduceat(supposed, firsts)[owner] & ~supposed, np.zeros_like(supposed)
    for own in nogoods:
        if len(own) == 1:
            out[own[0]] = ~np.uint64(0)
    place = np.arange(count) - firsts[owner]
    for _ in range(thresholds.PROBED_DEPTH):
        some, several = np.zeros((2, len(firsts), out.shape[1]), np.uint64)
        for state in range(place.max() + 1):
            rows = np.flatnonzero(place == state)
            several[owner[rows]] |= some[owner[rows]] & ~out[rows]
            some[owner[rows]] |= ~out[rows]
        # A supposition that has failed is followed no further.
        now = ~out & ~several[owner] & np.bitwise_and.reduce(some)
        is_new = (now & ~sure).any(axis=1)
        if not is_new.any():
            break
        sure = now
        for own in nogoods:
            touched = own[:, is_new[own].any(axis=0)]
            for axis in range(len(own)) if len(own) > 1 and touched.size else ():
                ordered = touched[:, np.argsort(touched[axis])]
                states, starts = np.unique(ordered[axis], return_index=True)
                out[states] |= np.bitwise_or.reduceat(np.bitwise_and.reduce(sure[np.delete(ordered, axis, 0)]), starts)
    return out


def _bits(words: np.ndarray, count: int) -> np.ndarray:
    return np.unpackbits(words.astype("<u8").view(np.uint8), axis=-1, count=count, bitorder="little").view(bool)
