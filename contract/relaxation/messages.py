"""Message passing on mini-buckets, for maxima and for sums.

Splitting a label gives each of its buckets a copy, which can only raise a maximum. For a sum, each copy is reduced by a
power sum, and Hölder's inequality bounds the total if their weights add up to one. Costs can then be shifted between
the copies with no change to the product. The bound is tightest where the copies agree, and each pass moves that way.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from math import prod

import numpy as np

from contract.interrupts import uninterrupted
from contract.planning.elimination import Scope, strides_of
from contract.relaxation.buckets import Bucket

_LEAST_WEIGHT = 1e-3
_NOTHING = np.zeros(0)


class Relaxation:
    """Of the product of tables over `scopes`, given as `logs`, none of which is a scalar.

    With `maximum` it bounds the largest product and not their sum. With `loopy` it bounds nothing: the copies trade
    messages as in belief propagation, and the total is that method's estimate.
    """

    def __init__(
        self,
        scopes: Sequence[Scope],
        logs: Sequence[np.ndarray],
        sizes: Sequence[int],
        buckets: Sequence[Bucket],
        *,
        maximum: bool = False,
        loopy: bool = False,
    ) -> None:
        with uninterrupted():
            from contract.relaxation import kernels

        self._kernels, self._heat, self._loopy, self.sizes = kernels, float(not maximum), loopy, sizes
        cells = [prod(map(sizes.__getitem__, bucket.scope)) for bucket in buckets]
        rests = [own // sizes[bucket.scope[0]] for own, bucket in zip(cells, buckets, strict=True)]
        starts = list(accumulate((*(table.size for table in logs), *rests), initial=0))
        end, messages, groups = starts[-1], starts[len(logs) :], [0]
        rows, parts, strides = list[tuple[int, ...]](), list[tuple[int, int, int]](), list[int]()
        table = axis = profile = 0
        for label, siblings in groupby(buckets, lambda bucket: bucket.scope[0]):
            group = list(siblings)
            common = (label,) if loopy else tuple(x for x in group[0].scope if all(x in own.scope for own in group))
            shared = prod(map(sizes.__getitem__, common)) * (len(group) > 1)
            for i, (scope, operands, children) in enumerate(group, groups[-1]):
                own = [(starts[operand], scopes[operand], -logs[operand].size) for operand in operands]
                own += [(messages[child], buckets[child].scope[1:], child) for child in children]
                own += [(end, common, -1)] if shared else []
                back = messages[i] - messages[0]
                rows.append(
                    (table, cells[i], axis, len(scope), len(parts), len(own), messages[i], back, shared, profile)
                )
                for start, labels, sender in own:
                    parts.append((start, len(strides), sender))
                    steps = strides_of(labels, sizes)
                    strides += [steps.get(x, 0) for x in scope]
                table, axis, profile, end = table + cells[i], axis + len(scope), profile + sizes[label], end + shared
            groups.append(groups[-1] + len(group))

        axes = [(label, sizes[label]) for bucket in buckets for label in bucket.scope]
        arrays = zip((rows, groups, axes, parts, strides), ((-1, 10), -1, (-1, 2), (-1, 3), -1), strict=True)
        self._graph = tuple(np.array(own, np.int64).reshape(shape) for own, shape in arrays)
        self._firsts, self._counts = self._graph[1][:-1], np.diff(groups)
        self._labels, self._profile_cells = [bucket.scope[0] for bucket in buckets], profile
        self._roots = [messages[i] for i, bucket in enumerate(buckets) if len(bucket.scope) == 1]
        self._cells = np.concatenate([*(own.ravel() for own in logs), np.zeros(end - starts[len(logs)])])
        self._weights = np.ones(len(buckets)) / (1 if loopy else np.repeat(self._counts, self._counts))
        self._state = self._cells, np.empty(table), np.zeros(sum(rests)), self._weights
        widest, cavities = (
            max(cells, default=1),
            np.diff(groups) * [rows[first][kernels.SHARED] for first in groups[:-1]],
        )
        self._scratch = (
            np.empty(widest, np.uint32),
            np.empty(widest),
            np.empty(widest),
            np.empty(2 * int(cavities.max(initial=1))),
        )
        self.cells, self._operand_cells = table, messages[0]
        self.work = sum(own * (row[kernels.PARTS] + 4) + 100 for own, row in zip(cells, rows, strict=True))
        """The cells that one pass touches."""
        self.splits = dict(
            zip((self._labels[first] for first in self._firsts), (self._counts - 1).tolist(), strict=True)
        )
        """The copies that each label has to spare."""
        self.is_exact = len(buckets) == len(self._firsts)

    def forward(self, step: float = 1.0) -> float:
        """The logarithm of the total, after making this part of each shift."""
        excess = self._kernels.forward(self._graph, self._state, (self._heat, step, not self._loopy), self._scratch)
        self._total = float(self._cells[self._roots].sum())
        return self._total - excess if self._loopy and self._total > -np.inf else self._total

    def backward(self, step: float = 0.0) -> None:
        """Lets the next shifts see the whole graph. In a sum, weight moves by `step` to the copies of low entropy."""
        entropies = np.zeros(len(self._weights) if step else 0)
        self._kernels.backward(self._graph, self._state, self._heat, self._scratch, entropies, _NOTHING)
        if step:
            weights = self._weights
            weights *= np.exp(-step * weights * (entropies - self._by_label(weights * entropies)).clip(-3, 3))
            np.maximum(weights, _LEAST_WEIGHT, out=weights)
            weights /= self._by_label(weights)

    def _by_label(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(np.add.reduceat(values, self._firsts), self._counts)

    def profiles(self) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """After `forward`, the logarithm of each state's share of the total, for each label.

        For a maximum, no product that has that state exceeds the total by more than this. The same then follows for
        each cell of the operands, side by side.
        """
        found, profiles = (
            dict[int, np.ndarray](),
            np.empty(self._profile_cells + (0 if self._heat else self._operand_cells)),
        )
        cells, tables, backs, weights = self._state
        state = (cells, tables, backs, weights) if self._heat else (cells, tables, backs.copy(), np.ones(len(weights)))
        self._kernels.backward(self._graph, state, self._heat, self._scratch, _NOTHING, profiles)
        for label, start in zip(self._labels, self._graph[0][:, self._kernels.PROFILE].tolist(), strict=True):
            own = profiles[start : start + self.sizes[label]]
            found[label] = (np.logaddexp if self._heat else np.minimum)(found[label], own) if label in found else own
        found = {label: own - np.log(1 + self.splits[label]) * self._heat for label, own in found.items()}
        return found, profiles[self._profile_cells :]

    def assign(self, draws: int = 0, random: np.random.Generator | None = None) -> tuple[np.ndarray, np.ndarray]:
        """After `forward`: states (draws, labels), and the logarithms of their importance weights, whose mean is the
        true total. With no `random`, one assignment that takes the likeliest state at each turn."""
        noise = random.random((draws, len(self._firsts))) if random else np.zeros((0, 0))
        states, logs = np.zeros((draws or 1, len(self.sizes)), np.int32), np.empty(draws or 1)
        self._kernels.assign(self._graph, self._state, noise, states, logs, np.empty(max(self.sizes, default=1)))
        return states, logs + self._total

    def branch(self, to_beat: float, margin: float, lookups: float) -> tuple[np.ndarray | None, bool]:
        """After `forward` for a maximum: the best assignment that beats a total within so many lookups, if there is
        one, and whether nothing else beats that by the margin."""
        best, scores = np.full(len(self.sizes), -1, np.int32), np.empty((len(self._firsts), max(self.sizes)))
        is_done = self._kernels.branch(
            self._graph, self._state, self._total - to_beat, margin, int(lookups), best, scores
        )
        return np.maximum(best, 0) if best.max() >= 0 else None, is_done
