"""The loops of `messages.py`, on logarithms. Importing this module loads Numba.

A `graph` is the arrays (buckets, groups, axes, parts, strides). `buckets` has the columns below, and `groups` the first
bucket of each label. `axes` has each bucket's labels and their sizes. Each row of `parts` is a table that is added into
a bucket: where it starts in `cells`, where its strides along the bucket's axes start, and the bucket that sent it; or
for an operand, minus its size. The last part of a bucket that has siblings is its shift, with -1 there.

A `state` is (cells, tables, backs, weights): all parts; each bucket's sum of them; for each cell of its message, what
the rest of the graph says of that cell; and each bucket's share of its label. A bucket reduces by a power sum whose
temperature is its share times `heat`, so a heat of zero gives a maximum.
"""

from typing import Any

import numpy as np

from contract.compiling import inlined, kernel

TABLE, SIZE, FIRST_AXIS, AXES, FIRST_PART, PARTS, MESSAGE, BACK, SHARED, PROFILE = range(10)
_NEGLIGIBLE, _FORBIDDEN = -37.0, -1e9
_DEEPEST = -1e5
"""Any shift is valid, so they are kept where a loop cannot drive them out of range and into a false zero."""

Array = np.ndarray


@inlined
def _places(graph: Any, bucket: int, part: int, places: Array) -> None:
    """Where each cell of a bucket lies in one of its parts."""
    buckets, _, axes, parts, strides = graph
    places[0], count = 0, np.uint64(1)
    for axis in range(buckets[bucket, AXES] - 1, -1, -1):
        stride, size = strides[parts[part, 1] + axis], np.uint64(axes[buckets[bucket, FIRST_AXIS] + axis, 1])
        for i in range(count * (size - np.uint64(1))):
            places[np.uint64(i) + count] = places[np.uint64(i)] + stride
        count *= size


@inlined
def _add(source: Array, places: Array, table: Array) -> None:
    for i in range(len(table)):
        table[i] += source[places[i]]


@inlined
def _reduce(table: Array, places: Array, temperature: float, out: Array, sums: Array) -> None:
    for j in range(len(out)):
        out[j], sums[j] = -np.inf, 0.0
    for i in range(len(table)):
        out[places[i]] = max(out[places[i]], table[i])
    if temperature > 0:
        for i in range(len(table)):
            gap = (table[i] - out[places[i]]) / temperature
            sums[places[i]] += 1.0 if gap == 0 else np.exp(gap) if gap > _NEGLIGIBLE else 0.0
        for j in range(len(out)):
            out[j] += temperature * np.log(sums[j]) if sums[j] > 1 else 0.0


@inlined
def _belief(graph: Any, state: Any, bucket: int, into: Array) -> None:
    """A bucket's table, with the rest of the graph in place of its own last message."""
    row, (cells, tables, backs, weights) = graph[0][bucket], state
    rest = row[SIZE] // graph[2][row[FIRST_AXIS], 1]
    message, back = cells[row[MESSAGE] :], backs[row[BACK] :]
    for start in range(0, row[SIZE], rest):
        table, own = tables[row[TABLE] + start :], into[start:]
        for j in range(rest):
            own[j] = table[j] + weights[bucket] * back[j] - message[j] if message[j] > -np.inf else -np.inf


@inlined
def _by_rows(places: Array, rows: int, rest: int, is_first_kept: bool) -> None:
    for row in range(rows):
        for j in range(rest):
            places[np.uint64(row * rest + j)] = row if is_first_kept else j


@inlined
def _shift(graph: Any, state: Any, first: int, stop: int, rule: Any, scratch: Any) -> float:
    """Moves costs between the buckets of one label. Returns what the copies of that label overcount."""
    (buckets, _, _, parts, _), (cells, tables, _, weights), (places, belief, sums, cavities) = graph, state, scratch
    (heat, step, is_pooled), shared, excess = rule, buckets[first, SHARED], 0.0
    pooled = cavities[(stop - first) * shared :][:shared]
    pooled[:] = 0.0
    for bucket in range(first, stop):
        part, own = (
            buckets[bucket, FIRST_PART] + buckets[bucket, PARTS] - 1,
            cavities[(bucket - first) * shared :][:shared],
        )
        _places(graph, bucket, part, places)
        _belief(graph, state, bucket, belief)
        _reduce(belief[: buckets[bucket, SIZE]], places, heat * weights[bucket], own, sums)
        excess, top = excess + _total(own), -1e300
        for j in range(shared):
            own[j] = own[j] - cells[parts[part, 0] + j] if own[j] > -np.inf else -np.inf
            top = max(top, own[j])
        excess -= top
        for j in range(shared):
            own[j] = max(own[j] - top, _DEEPEST) if own[j] > -np.inf else -np.inf
            pooled[j] += own[j]
    for bucket in range(first, stop):
        part, own = (
            buckets[bucket, FIRST_PART] + buckets[bucket, PARTS] - 1,
            cavities[(bucket - first) * shared :][:shared],
        )
        for j in range(shared):
            wanted = (weights[bucket] if is_pooled else 1.0) * pooled[j] - own[j]
            own[j] = step * (wanted - cells[parts[part, 0] + j]) if pooled[j] > -np.inf else -np.inf
            cells[parts[part, 0] + j] += own[j]
        _places(graph, bucket, part, places)
        _add(own, places, tables[buckets[bucket, TABLE] :][: buckets[bucket, SIZE]])
    return excess - _total(pooled)


@inlined
def _total(logs: Array) -> float:
    top, total = -1e300, 0.0
    for log in logs:
        top = max(top, log)
    for log in logs:
        total += np.exp(log - top)
    return top + np.log(total)


@kernel
def forward(graph: Any, state: Any, rule: Any, scratch: Any) -> float:
    """`rule` is the heat, the part of a full shift to make, and whether the shifts of a label must add up to zero.
    If they need not, this is belief propagation, and it returns what that must take off the total."""
    (buckets, groups, axes, parts, _), (cells, tables, _, weights), places, excess = graph, state, scratch[0], 0.0
    for group in range(len(groups) - 1):
        first, stop = groups[group], groups[group + 1]
        for bucket in range(first, stop):
            table = tables[buckets[bucket, TABLE] :][: buckets[bucket, SIZE]]
            table[:] = 0.0
            for part in range(buckets[bucket, FIRST_PART], buckets[bucket, FIRST_PART] + buckets[bucket, PARTS]):
                _places(graph, bucket, part, places)
                _add(cells[parts[part, 0] :], places, table)
        if stop - first > 1:
            excess += _shift(graph, state, first, stop, rule, scratch)
        for bucket in range(first, stop):
            table, rows = (
                tables[buckets[bucket, TABLE] :][: buckets[bucket, SIZE]],
                axes[buckets[bucket, FIRST_AXIS], 1],
            )
            message = cells[buckets[bucket, MESSAGE] :][: len(table) // rows]
            _by_rows(places, rows, len(message), False)
            _reduce(table, places, rule[0] * weights[bucket], message, scratch[2])
    return excess


@kernel
def backward(graph: Any, state: Any, heat: float, scratch: Any, entropies: Array, profiles: Array) -> None:
    """Also gives each bucket's belief in its own label, and the entropy of that label given its others, where the
    arrays for those are not empty. After those beliefs `profiles` may have room for one over each operand."""
    (buckets, _, axes, parts, _), (cells, tables, backs, weights), (places, into, sums, _) = graph, state, scratch
    for bucket in range(len(buckets) - 1, -1, -1):
        _belief(graph, state, bucket, into)
        row, belief, weight = buckets[bucket], into[: buckets[bucket, SIZE]], weights[bucket]
        rows = axes[row[FIRST_AXIS], 1]
        for part in range(row[FIRST_PART], row[FIRST_PART] + row[PARTS] + (len(profiles) > 0)):
            if part == row[FIRST_PART] + row[PARTS]:
                out = profiles[row[PROFILE] :][:rows]
                _by_rows(places, rows, len(belief) // rows, True)
            elif parts[part, 2] >= 0:
                child = parts[part, 2]
                out = backs[buckets[child, BACK] :][: buckets[child, SIZE] // axes[buckets[child, FIRST_AXIS], 1]]
                _places(graph, bucket, part, places)
            elif len(profiles) > buckets[-1, PROFILE] + axes[buckets[-1, FIRST_AXIS], 1] and parts[part, 2] < -1:
                out = profiles[len(profiles) + parts[part, 0] - buckets[0, MESSAGE] :][: -parts[part, 2]]
                _places(graph, bucket, part, places)
            else:
                continue
            _reduce(belief, places, heat * weight, out, sums)
            for j in range(len(out)):
                out[j] /= weight
        if len(entropies) and row[SHARED]:
            entropies[bucket], rest = 0.0, len(belief) // rows
            for i in range(len(belief)):
                if belief[i] > _NEGLIGIBLE * weight:
                    surprise = (cells[row[MESSAGE] + i % rest] - tables[row[TABLE] + i]) / weight
                    entropies[bucket] += np.exp(belief[i] / weight) * surprise


@kernel
def assign(graph: Any, state: Any, noise: Array, states: Array, logs: Array, scores: Array) -> None:
    """Gives each label a state, from the last to the first: for each row of `noise` a random one, from the mixture of
    its buckets, or with no noise the best. `logs` gets each one's share of the total, over its chance."""
    (buckets, groups, axes, _, _), (cells, tables, _, weights), is_random = graph, state, noise.size > 0
    offsets = np.zeros(len(buckets), np.int64)
    for draw in range(len(states)):
        own, log = states[draw], 0.0
        for group in range(len(groups) - 2, -1, -1):
            label, size = axes[buckets[groups[group], FIRST_AXIS]]
            scores[:size] = 0.0
            for bucket in range(groups[group], groups[group + 1]):
                row, offset = buckets[bucket], 0
                for axis in range(row[FIRST_AXIS] + 1, row[FIRST_AXIS] + row[AXES]):
                    offset = offset * axes[axis, 1] + own[axes[axis, 0]]
                offsets[bucket], message = offset, max(cells[row[MESSAGE] + offset], -1e300)
                for x in range(size):
                    gap = tables[row[TABLE] + x * (row[SIZE] // size) + offset] - message
                    scores[x] += weights[bucket] * np.exp(gap / weights[bucket]) if is_random else max(gap, _FORBIDDEN)
            pick, total = 0, scores[0]
            for x in range(1, size):
                total += scores[x]
                pick = x if scores[x] > scores[pick] else pick
            if is_random:
                left = noise[draw, group] * total
                for x in range(size):
                    pick, left = x if left >= 0 and scores[x] > 0 else pick, left - scores[x]
                log -= np.log(scores[pick] / total) if total > 0 else np.inf
            own[label] = pick
            for bucket in range(groups[group], groups[group + 1]):
                row = buckets[bucket]
                message = max(cells[row[MESSAGE] + offsets[bucket]], -1e300)
                log += tables[row[TABLE] + pick * (row[SIZE] // size) + offsets[bucket]] - message
            if is_random and log == -np.inf:
                break
        logs[draw] = log


@kernel
def branch(graph: Any, state: Any, slack: float, margin: float, budget: int, best: Array, scores: Array) -> bool:
    """Branch and bound, from the last label to the first, for an assignment within `slack` of a maximum's total.

    Each that it finds goes to `best`, and the next must be better by `margin`. Returns whether it has seen them all
    within `budget` lookups. `scores` has a row for each label.
    """
    (buckets, groups, axes, _, _), (cells, tables, _, _), own = graph, state, best.copy()
    depth = top = len(groups) - 2
    is_new, floor, so_far = True, -slack, 0.0
    while depth <= top and budget > 0:
        label, size = axes[buckets[groups[depth], FIRST_AXIS]]
        if is_new:
            scores[depth, :size] = so_far
            for bucket in range(groups[depth], groups[depth + 1]):
                row, offset = buckets[bucket], 0
                for axis in range(row[FIRST_AXIS] + 1, row[FIRST_AXIS] + row[AXES]):
                    offset = offset * axes[axis, 1] + own[axes[axis, 0]]
                rest, message = row[SIZE] // size, cells[row[MESSAGE] + offset]
                for x in range(size):
                    scores[depth, x] += tables[row[TABLE] + x * rest + offset] - message
                budget -= row[AXES] + size
        pick = 0
        for x in range(1, size):
            pick = x if scores[depth, x] > scores[depth, pick] else pick
        so_far, scores[depth, pick], own[label] = scores[depth, pick], -np.inf, pick
        is_new = so_far > floor and depth > 0
        if so_far > floor and not depth:
            best[:], floor = own, so_far + margin
        depth += -1 if is_new else 1
    return depth > top
