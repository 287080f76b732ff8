"""One row of a network, straight from its tree.

Writing a program takes as long as ten such runs, so a network's first few rows go without one. This knows plain
float64 only. It declines what is out of the ordinary, and any row that loses range, and a program then takes over.
"""

from itertools import accumulate, filterfalse
from math import frexp, ldexp, log, prod
from string import ascii_letters
from typing import Any

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import LN2, Linear
from contract.machines.dense import dense_step
from contract.planning import Tree
from contract.program import Network, Port
from contract.program.circuit import Dense
from contract.runtime.evaluation import Arguments

_LINEAR = Linear(np, np.float64)
_RESCALED = 12
"""A product of so many operands is brought back near one."""


def run_directly(network: Network, given: Arguments, dtype: Any) -> list[np.ndarray] | None:
    """The arrays of `Evaluation.rows` for a network of sums that is not open, traced, sliced or listed."""
    logs = np.concatenate([given.shared, given.rows[0]], dtype=np.float64)
    if not ((abs(logs) < -log(_LINEAR.floor)) | (logs == -np.inf)).all():
        return None
    with np.errstate(all="ignore"):
        walk = _Walk(network, _leaves(network, np.exp(logs), given.codes[0].tolist()))
        total, adjoints = float(walk.values[-1]), walk.back()
        if not walk.is_in_range() or len(adjoints) < len(network.blocks[Port.TARGETS]):
            return None
        shares, sizes = np.zeros(0), network.blocks[Port.TARGETS]
        if adjoints:
            shares = np.concatenate([adjoints[block] for block in range(len(sizes))], axis=None)
            shares /= np.add.reduceat(shares, [0, *accumulate(sizes[:-1])]).repeat(sizes)
        rest = np.log(total) + walk.exponent * LN2
        whole = np.round(rest) if total else 0.0
        last = network.semiring.pack(_LINEAR, (shares[None],), dtype)
    return [np.array([[whole]], dtype), np.array([rest - whole], dtype), last.astype(dtype, copy=False)]


def _leaves(network: Network, weights: np.ndarray, codes: list[int]) -> list[np.ndarray | None]:
    """The table of each operand, with no axes of length one. A target, being all ones, has none."""
    sizes, tree = [*network.blocks[Port.SHARED], *network.blocks[Port.ROWS]], network.tree
    blocks = [weights[stop - size : stop] for size, stop in zip(sizes, accumulate(sizes), strict=True)]
    tables: dict[Port, Any] = {
        Port.CONSTANT: network.constants,
        Port.SHARED: blocks,
        Port.ROWS: blocks[len(network.blocks[Port.SHARED]) :],
        Port.TARGETS: [None] * len(network.blocks[Port.TARGETS]),
        Port.CODES: [
            None if code == -1 else (np.arange(size) == code).astype(float)
            for code, size in zip(codes, network.blocks[Port.CODES], strict=False)
        ],
    }
    found, size = [tables[port][block] for port, block in network.sources], tree.sizes.__getitem__
    return [
        table if table is None or table.ndim == len(scope) < 2 else table.reshape(tuple(map(size, scope)))
        for table, scope in zip(found, tree.scopes, strict=False)
    ]


def _letters(tree: Tree) -> dict[int, str]:
    """One for each label, such that no step has two labels with the same."""
    letters: dict[int, str] = {}
    for scope, summed in zip(reversed(tree.scopes), reversed(tree.summed), strict=False):
        if summed:
            taken = set(map(letters.__getitem__, scope))
            letters.update(zip(summed, filterfalse(taken.__contains__, ascii_letters), strict=False))
    return letters


class _Walk:
    """The forward pass. The total is the last of `values` times `2 ** exponent`.

    Each node has a scope, which is the order of its axes, and the same as a word for `numpy.einsum`.
    """

    def __init__(self, network: Network, leaves: list[Any]) -> None:
        tree: Tree = network.tree
        self.network, self.sizes, self.values, self.exponent = network, tree.sizes, leaves, 0
        self.scopes, self.scales, letter = list(tree.scopes), dict[int, float](), _letters(tree).__getitem__
        self.words = ["".join(map(letter, scope)) for scope in self.scopes]
        self.written = [table for table in leaves if table is not None]
        values, scopes, words, operands = self.values, self.scopes, self.words, [1] * len(leaves)
        for node, (a, b) in enumerate(tree.merges, len(leaves)):
            a, b = (b, a) if values[a] is None else (a, b)
            if values[b] is None and len(words[node]) == len(words[a]) and set(words[node]) == set(words[a]):
                value, scopes[node], words[node], count = values[a], scopes[a], words[a], operands[a]
            else:
                value, count = self._product(values[a], a, values[b], b, node), operands[a] + operands[b]
            if count >= _RESCALED:
                # A power of two scales exactly.
                bits = max(frexp(value.max())[1], -1000)
                self.scales[node], self.exponent, count = ldexp(1, -bits), self.exponent + bits, 1
                self.written.append(value := value * self.scales[node])
            values.append(value)
            operands.append(count)
        values[-1] = np.ones(()) if values[-1] is None else values[-1]

    def _shape(self, node: int) -> list[int]:
        return [self.sizes[label] for label in self.scopes[node]]

    def _product(self, x: Any, a: int, y: Any, b: int, node: int) -> np.ndarray:
        """x and y have the axes of the nodes a and b, and their product those of `node`."""
        x, y = np.ones(self._shape(a)) if x is None else x, np.ones(self._shape(b)) if y is None else y
        in_x, in_y, out, most = self.words[a], self.words[b], self.words[node], thresholds.EINSUM_OPERATIONS
        if in_x == in_y == out or in_x + in_y == out:
            value = np.multiply.outer(x, y) if in_x != in_y else x * y
        elif x.size * y.size < most or prod([self.sizes[own] for own in {*self.scopes[a], *self.scopes[b]}]) < most:
            value = np.einsum(f"{in_x},{in_y}->{out}", x, y)
        else:
            step = Dense.of(self.sizes, self.scopes[a], self.scopes[b], self.scopes[node])
            value = dense_step(_LINEAR, step, (x.reshape(-1, 1),), (y.reshape(-1, 1),))[0].reshape(self._shape(node))
        self.written.append(value)
        return value

    def back(self) -> dict[int, np.ndarray]:
        """The adjoint of each target's block. One that has a label to itself is left out."""
        merges, values, words, sources = self.network.tree.merges, self.values, self.words, self.network.sources
        wanted, leaves = [port is Port.TARGETS for port, _ in sources], len(sources)
        for a, b in merges:
            wanted.append(wanted[a] or wanted[b])
        adjoints = {len(values) - 1: np.ones(())} if wanted[-1] else {}
        for node in range(len(values) - 1, leaves - 1, -1):
            if (adjoint := adjoints.pop(node, None)) is None:
                continue
            if node in self.scales:
                self.written.append(adjoint := adjoint * self.scales[node])
            for own, other in (merge := merges[node - leaves]), merge[::-1]:
                if not wanted[own]:
                    continue
                if values[other] is None and words[own] == words[node]:
                    adjoints[own] = adjoint
                elif own >= leaves or set(words[own]).issubset(words[other] + words[node]):
                    adjoints[own] = self._product(values[other], other, adjoint, node, own)
        return {sources[leaf].block: adjoint for leaf, adjoint in adjoints.items()}

    def is_in_range(self) -> bool:
        """Small tables are looked at together."""
        small = [table for table in self.written if table.size < thresholds.EINSUM_OPERATIONS]
        large = [table for table in self.written if table.size >= thresholds.EINSUM_OPERATIONS]
        floor = _LINEAR.floor
        return all(
            table.max() < 1 / floor and np.count_nonzero(table < floor) == np.count_nonzero(table == 0)
            for table in (np.concatenate([1.0, *small], axis=None), *large)
        )
