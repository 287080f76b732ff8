"""A layout in rows for directed acyclic graphs, after Sugiyama: rank, reduce crossings, straighten, route."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

import numpy as np

from tensorve.draw.canvas import Box, bezier

Edge = tuple[int, int]

_GAP, _LANE = 16.0, 9.0
_SWEEPS, _MOST_STARTS, _EFFORT = 8, 24, 3000


def layered_layout(
    sizes: Sequence[tuple[float, float]], edges: Sequence[Edge], gap: float = 30.0, *, forest: bool = False
) -> tuple[list[Box], list[np.ndarray]]:
    """A box per node and a curve per edge. Nodes are numbered parents first, and rows are at least `gap` apart.

    An edge that spans rows gets a lane of its own in each, and bends only between rows, so it meets no other box.
    A `forest`, whose edges lead away from its roots, is laid out without crossings.
    """
    if not sizes:
        return [], []
    ranks = _ranks(len(sizes), edges)
    routes = []
    for a, b in edges:
        lanes = range(ranks[a] + 1, ranks[b])
        routes.append([a, *range(len(ranks), len(ranks) + len(lanes)), b])
        ranks += lanes
    up: list[list[int]] = [[] for _ in ranks]
    down: list[list[int]] = [[] for _ in ranks]
    for a, b in itertools.chain.from_iterable(map(itertools.pairwise, routes)):
        down[a].append(b)
        up[b].append(a)
    rows = _walked_rows(ranks, up, down, None) if forest else _untangled_rows(ranks, up, down)
    widths = [width for width, _ in sizes] + [0.0] * (len(ranks) - len(sizes))
    xs = _centre_subtrees(rows[0], widths, down) if forest else _straighten(rows, widths, up, down)

    tops, bottoms = [], []
    y = 0.0
    for row in rows:
        tops.append(y)
        bottoms.append(y + max((sizes[node][1] for node in row if node < len(sizes)), default=0.0))
        # Edges that travel far sideways need more room to be told apart.
        travel = max((abs(xs[a] - xs[b]) for a in row for b in down[a]), default=0.0)
        y = bottoms[-1] + gap + min(travel / 14, 2.5 * gap)
    boxes = [Box(xs[i], (tops[ranks[i]] + bottoms[ranks[i]]) / 2, *size) for i, size in enumerate(sizes)]

    def ports(node: int, wishes: list[tuple[float, int]]) -> dict[int, float]:
        """Where edges meet one side of a box: in order, apart, and each as near its wish as fits."""
        reach = 0.0 if forest and len(wishes) == 1 else 0.3 * widths[node]
        step = min(10.0, 2 * reach / max(len(wishes) - 1, 1))
        low, high = xs[node] - reach, xs[node] + reach - step * (len(wishes) - 1)
        wishes.sort()
        shifts = _rising([(x - step * i, 1.0) for i, (x, _) in enumerate(wishes)])
        return {other: min(max(shifts[i], low), high) + step * i for i, (_, other) in enumerate(wishes)}

    def wish(a: int, b: int) -> float:
        return (xs[a] * widths[b] + xs[b] * widths[a]) / (widths[a] + widths[b]) if widths[a] else xs[a]

    exits = [ports(a, [(xs[b] if forest else wish(a, b), b) for b in own]) for a, own in enumerate(down)]
    entries = [ports(b, [(exits[a][b], a) for a in own]) for b, own in enumerate(up)]
    curves = []
    for route in routes:
        pieces = []
        for a, b in itertools.pairwise(route):
            start, end = exits[a][b], entries[b][a]
            high, low = bottoms[ranks[a]], tops[ranks[b]] - (0.0 if forest else 4.0)
            pull = 0.45 * (low - high)
            pieces.append(bezier([(start, high), (start, high + pull), (end, low - pull), (end, low)]))
        first, last = (pieces[0][0, 0], boxes[route[0]].bottom), (pieces[-1][-1, 0], boxes[route[-1]].top)
        curves.append(np.vstack([first, *pieces, last]))
    return boxes, curves


def _ranks(count: int, edges: Sequence[Edge]) -> list[int]:
    """Longest paths from the sources; then nodes sink, alone or with all that hangs tight below, to shorten edges."""
    parents: list[list[int]] = [[] for _ in range(count)]
    children: list[list[int]] = [[] for _ in range(count)]
    for a, b in edges:
        parents[b].append(a)
        children[a].append(b)
    ranks = [0] * count
    for node in range(count):
        ranks[node] = max((ranks[parent] + 1 for parent in parents[node]), default=0)
    moved = True
    while moved:
        moved = False
        for node, carries_parents in itertools.product(reversed(range(count)), (False, True)):
            group, queue = {node}, [node]
            for a in queue:
                linked = children[a] + parents[a] * carries_parents
                tight = [b for b in linked if abs(ranks[b] - ranks[a]) == 1 and b not in group]
                group.update(tight)
                queue += tight
            if sum(len(children[a]) - len(parents[a]) for a in group) > 0:
                moved = True
                for a in group:
                    ranks[a] += 1
    used = {rank: row for row, rank in enumerate(sorted(set(ranks)))}
    return [used[rank] for rank in ranks]


def _walked_rows(
    ranks: list[int], up: list[list[int]], down: list[list[int]], rng: random.Random | None
) -> list[list[int]]:
    """The rows in the order of a depth-first walk, which keeps connected parts and subtrees together."""
    rows: list[list[int]] = [[] for _ in range(max(ranks) + 1)]
    stack, seen = list(range(len(ranks)))[::-1], set()
    if rng:
        rng.shuffle(stack)
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            rows[ranks[node]].append(node)
            linked = up[node] + down[node][::-1]
            stack += rng.sample(linked, len(linked)) if rng else linked
    return rows


def _untangled_rows(ranks: list[int], up: list[list[int]], down: list[list[int]]) -> list[list[int]]:
    rng = random.Random(0)
    best, fewest = [], np.inf
    for start in range(min(1 + _EFFORT // len(ranks), _MOST_STARTS)):
        rows = _walked_rows(ranks, up, down, rng if start else None)
        place = {node: i for row in rows for i, node in enumerate(row)}
        for sweep in range(_SWEEPS):
            crossings = sum(_crossings(row, down, place) for row in rows)
            if crossings < fewest:
                best, fewest = [row.copy() for row in rows], crossings
            if not fewest:
                return best
            fixed = down if sweep % 2 else up
            for row in rows[::-1] if sweep % 2 else rows:
                movers = (node for node in row if fixed[node])
                ordered = iter(sorted(movers, key=lambda a: sum(place[b] for b in fixed[a]) / len(fixed[a])))
                row[:] = [next(ordered) if fixed[node] else node for node in row]
                place.update((node, i) for i, node in enumerate(row))
            for row in rows * 2:
                _swap_neighbours(row, (up, down), place, ties=sweep % 4 > 1)
    return best


def _crossings(row: list[int], down: list[list[int]], place: dict[int, int]) -> int:
    ends = np.array([end for node in row for end in sorted(place[b] for b in down[node])])
    return int(np.triu(ends[:, None] > ends).sum())


def _swap_neighbours(row: list[int], sides: Sequence[list[list[int]]], place: dict[int, int], ties: bool) -> None:
    for i in range(len(row) - 1):
        a, b = row[i : i + 2]
        leans = [place[x] - place[y] for side in sides for x in side[a] for y in side[b]]
        gain = sum((lean > 0) - (lean < 0) for lean in leans)
        if gain > 0 or (ties and gain == 0 and any(leans)):
            row[i : i + 2] = b, a
            place[a], place[b] = i + 1, i


def _straighten(rows: list[list[int]], widths: list[float], up: list[list[int]], down: list[list[int]]) -> list[float]:
    """Each row in turn moves as near to its neighbours as its order and its boxes' widths allow."""
    xs = [0.0] * len(widths)
    offsets = []
    for row in rows:
        pairs = [(widths[a], widths[b]) for a, b in itertools.pairwise(row)]
        offsets.append([0.0, *itertools.accumulate((a + b) / 2 + (_GAP if a and b else _LANE) for a, b in pairs)])
        for node, offset in zip(row, offsets[-1], strict=True):
            xs[node] = offset - offsets[-1][-1] / 2
    for sweep in range(60):
        for row, own in list(zip(rows, offsets, strict=True))[:: -1 if sweep % 2 else 1]:
            wishes = []
            for node, offset in zip(row, own, strict=True):
                pulls = [(xs[b], _stiffness(node, b, widths, xs, sweep)) for b in up[node] + down[node]]
                weight = 1e-4 + sum(w for _, w in pulls)
                wishes.append((sum(x * w for x, w in pulls) / weight - offset, weight))
            for node, offset, shift in zip(row, own, _rising(wishes), strict=True):
                xs[node] = offset + shift
    return xs


def _rising(wishes: Sequence[tuple[float, float]]) -> list[float]:
    """Isotonic regression: the sequence that never falls and is nearest to these weighted values."""
    blocks: list[tuple[float, float, int]] = []
    for value, weight in wishes:
        total, length = value * weight, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / weight:
            before = blocks.pop()
            total, weight, length = total + before[0], weight + before[1], length + before[2]
        blocks.append((total, weight, length))
    return [total / weight for total, weight, length in blocks for _ in range(length)]


def _centre_subtrees(roots: list[int], widths: list[float], down: list[list[int]]) -> list[float]:
    """Subtrees are pushed together until their outlines touch, and each parent is centred over its children."""
    xs = [0.0] * len(widths)
    outlines: dict[int, list[tuple[float, float]]] = {}

    def pack(nodes: list[int]) -> list[tuple[float, float]]:
        outline: list[tuple[float, float]] = []
        for node in nodes:
            own = outlines.pop(node)
            xs[node] = x = max((b + _GAP - a for (_, b), (a, _) in zip(outline, own, strict=False)), default=0.0)
            outline[: len(own)] = [
                (outline[i][0] if i < len(outline) else a + x, b + x) for i, (a, b) in enumerate(own)
            ]
        middle = xs[nodes[-1]] / 2 if nodes else 0.0
        for node in nodes:
            xs[node] -= middle
        return [(a - middle, b - middle) for a, b in outline]

    for node in reversed(range(len(widths))):
        outlines[node] = [(-widths[node] / 2, widths[node] / 2), *pack(down[node])]
    pack(roots)
    for node, children in enumerate(down):
        for child in children:
            xs[child] += xs[node]
    return xs


def _stiffness(a: int, b: int, widths: list[float], xs: list[float], sweep: int) -> float:
    """Lanes are held straightest. Late sweeps favour edges that are nearly upright, which makes them quite so."""
    return (1.0, 2.0, 8.0)[(not widths[a]) + (not widths[b])] * (1.0 if sweep < 40 else 30 / (abs(xs[a] - xs[b]) + 15))
