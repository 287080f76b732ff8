"""One row of a network, straight from its tree.

Writing a program takes as long as ten such runs, so a network's first few rows go without one. This knows plain
float64 only. It declines what is out of the ordinary, and any row that loses range, and a program then takes over.
"""

from itertools import accumulate
from math import frexp, ldexp, log, prod
from string import ascii_letters
from typing import Any

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import LN2, Linear
from contract.machines.dense import dense_step
from contract.planning import Tree
from contract.planning.elimination import Scope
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
    found = (tables[port][block] for port, block in network.sources)
    return [
        table if table is None else table.reshape([tree.sizes[label] for label in scope])
        for table, scope in zip(found, tree.scopes, strict=False)
    ]


class _Walk:
    """The forward pass. The total is the last of `values` times `2 ** exponent`."""

    def __init__(self, network: Network, leaves: list[Any]) -> None:
        tree: Tree = network.tree
        self.network, self.sizes, self.values, self.exponent = network, tree.sizes, leaves, 0
        self.scopes, self.scales = list(tree.scopes[: len(leaves)]), dict[int, float]()
        self.written = [table for table in leaves if table is not None]
        values, scopes, operands = self.values, self.scopes, [1] * len(leaves)
        for (a, b), scope in zip(tree.merges, tree.scopes[len(leaves) :], strict=True):
            a, b = (b, a) if values[a] is None else (a, b)
            count = operands[a] + operands[b]
            if values[b] is None and len(scope) == len(scopes[a]) and set(scope) == set(scopes[a]):
                value, scope, count = values[a], scopes[a], operands[a]
            else:
                value = self._product(values[a], scopes[a], values[b], scopes[b], scope)
            if count >= _RESCALED:
                # A power of two scales exactly.
                bits = max(frexp(value.max())[1], -1000)
                self.scales[len(values)], self.exponent, count = ldexp(1, -bits), self.exponent + bits, 1
                self.written.append(value := value * self.scales[len(values)])
            values.append(value)
            scopes.append(scope)
            operands.append(count)
        values[-1] = np.ones(()) if values[-1] is None else values[-1]

    def _product(self, x: Any, in_x: Scope, y: Any, in_y: Scope, out: Scope) -> np.ndarray:
        sizes, most = self.sizes, thresholds.EINSUM_OPERATIONS
        if x is None:
            x = np.ones([sizes[label] for label in in_x])
        if y is None:
            y = np.ones([sizes[label] for label in in_y])
        letters = dict(zip(dict.fromkeys(in_x + in_y), ascii_letters, strict=False))
        if x.size * y.size < most or prod(map(sizes.__getitem__, letters)) < most:
            spell = letters.__getitem__
            value = np.einsum(
                f"{''.join(map(spell, in_x))},{''.join(map(spell, in_y))}->{''.join(map(spell, out))}", x, y
            )
        else:
            (value,) = dense_step(_LINEAR, Dense.of(sizes, in_x, in_y, out), (x.reshape(-1, 1),), (y.reshape(-1, 1),))
            value = value.reshape([sizes[label] for label in out])
        self.written.append(value)
        return value

    def back(self) -> dict[int, np.ndarray]:
        """The adjoint of each target's block. One that has a label to itself is left out."""
        tree, values, scopes, sources = self.network.tree, self.values, self.scopes, self.network.sources
        wanted = [port is Port.TARGETS for port, _ in sources]
        for a, b in tree.merges:
            wanted.append(wanted[a] or wanted[b])
        adjoints = {len(values) - 1: np.ones(())} if wanted[-1] else {}
        for node in range(len(values) - 1, len(sources) - 1, -1):
            if (adjoint := adjoints.pop(node, None)) is None:
                continue
            if node in self.scales:
                self.written.append(adjoint := adjoint * self.scales[node])
            for own, other in (merge := tree.merges[node - len(sources)]), merge[::-1]:
                if not wanted[own]:
                    continue
                if values[other] is None and scopes[own] is scopes[node]:
                    adjoints[own] = adjoint
                elif own >= len(sources) or set(scopes[own]) <= {*scopes[other], *scopes[node]}:
                    adjoints[own] = self._product(values[other], scopes[other], adjoint, scopes[node], scopes[own])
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
