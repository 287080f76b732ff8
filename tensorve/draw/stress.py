"""A layout for undirected graphs in which distances on the page follow distances in the graph."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from tensorve.draw.canvas import Box, bezier

Edge = tuple[int, int]

_GAP, _CLEARANCE = 14.0, 4.0
_ROOM = (1.0, 1.2, 1.45, 1.75)
_SAMPLES = 49
# How far a curve's two inner control points lie to the side, in lengths of the edge. The gentlest come first.
_SIDES = (0.0, 0.1, -0.1, 0.2, -0.2, 0.32, -0.32, 0.48, -0.48)
_BENDS = sorted(itertools.product(_SIDES, repeat=2), key=lambda b: abs(b[0]) + abs(b[1]) + 2 * abs(b[0] - b[1]))
# As complex numbers, for an edge from 0 to 1.
_SHAPES = np.array([bezier([(0, 0), (0.25, p), (0.75, q), (1, 0)], _SAMPLES) @ (1, 1j) for p, q in _BENDS])


def stress_layout(
    sizes: Sequence[tuple[float, float]], edges: Sequence[Edge], extras: Sequence[Edge] = ()
) -> tuple[list[Box], list[np.ndarray]]:
    """Boxes that do not overlap, and a curve for each of `edges` and then of `extras`, which do not pull on the boxes.

    The layout is loosened, up to a point, until no curve passes behind a box.
    """
    if not sizes:
        return [], []
    extents = np.array(sizes, float)
    distances = np.full((len(sizes), len(sizes)), np.inf)
    np.fill_diagonal(distances, 0)
    for a, b in edges:
        distances[a, b] = distances[b, a] = 1
    for via in range(len(sizes)):
        np.minimum(distances, distances[:, via, None] + distances[via], out=distances)
    owners = np.isfinite(distances).argmax(axis=1)
    parts = sorted((np.flatnonzero(owners == owner) for owner in np.unique(owners)), key=len, reverse=True)
    shapes = [_embed(distances[np.ix_(part, part)]) for part in parts]
    links = [*edges, *extras]
    attempts = []
    for room in _ROOM if len(links) < 300 else _ROOM[-1:]:
        centres = _pack(parts, [_spread(z, extents[p], room) for z, p in zip(shapes, parts, strict=True)], extents)
        routes = [_route(centres, extents, a, b) for a, b in links]
        attempts.append((sum(met for _, met in routes), room, centres, [curve for curve, _ in routes]))
        if not attempts[-1][0]:
            break
    *_, centres, curves = min(attempts, key=lambda attempt: attempt[:2])
    return [Box(x, y, *size) for (x, y), size in zip(centres.tolist(), sizes, strict=True)], curves


def _pack(parts: list[np.ndarray], layouts: list[np.ndarray], extents: np.ndarray) -> np.ndarray:
    """Puts the connected parts side by side in rows."""
    centres, spans = np.zeros_like(extents), []
    for part, points in zip(parts, layouts, strict=True):
        centres[part] = points - (points - extents[part] / 2).min(axis=0)
        spans.append((centres[part] + extents[part] / 2).max(axis=0) + 2 * _GAP)
    page = max(spans[0][0], 1.3 * sum(span.prod() for span in spans) ** 0.5)
    x = y = bottom = 0.0
    for part, (width, height) in zip(parts, spans, strict=True):
        if x and x + width > page:
            x, y = 0.0, bottom
        centres[part] += x, y
        x, bottom = x + width, max(bottom, y + height)
    return centres


def _embed(distances: np.ndarray) -> np.ndarray:
    """Stress majorisation, from classical scaling and from a few random starts. An edge has a length of about 1."""
    count = len(distances)
    if count < 3:
        return np.arange(count)[:, None] * np.array([1.0, 0.0])
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    rng = np.random.default_rng(0)
    starts = [vectors[:, -2:] * np.sqrt(np.abs(values[-2:])) + rng.normal(0, 0.01, (count, 2))]
    starts += [rng.normal(size=(count, 2)) for _ in range(min(300 // count, count - 3, 6))]
    weights = (1 - np.eye(count)) / np.maximum(distances, 1) ** 2
    solver = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    best, least = starts[0][:, 0] + 0j, np.inf
    for start in starts:
        z = start[:, 0] + 1j * start[:, 1]
        for _ in range(120):
            gaps = np.abs(z[:, None] - z)
            pull = weights * distances / np.maximum(gaps, 1e-9)
            moved = solver @ (pull.sum(axis=1)[:, None] * start - pull @ start)
            start, z = moved, moved[:, 0] + 1j * moved[:, 1]
        if (stress := (weights * (gaps - distances) ** 2).sum()) < 0.99 * least:
            best, least = z, stress

    a, b = np.nonzero(distances == 1)
    directions = (best[a] - best[b]) / np.maximum(np.abs(best[a] - best[b]), 1e-9)
    # A lattice is turned square to the page, and anything else so that it lies along it.
    lattice = (directions**4).mean()
    best = best * np.exp(-1j * (np.angle(lattice) / 4 if abs(lattice) > 0.8 else np.angle((best**2).sum()) / 2))
    if np.ptp(best.imag) > 1.05 * np.ptp(best.real) or (abs(lattice) > 0.8 and _runs_down(best)):
        best = best.imag + 1j * best.real
    points = np.column_stack([best.real, best.imag]) / np.median(np.abs(best[a] - best[b]))
    points *= np.where(points[0] > 0, -1, 1)
    return np.column_stack([_aligned(points[:, axis], a, b) for axis in (0, 1)]) if abs(lattice) > 0.8 else points


def _aligned(values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One coordinate, averaged along the edges on which it hardly changes, which straightens a lattice's lines."""
    level = np.abs(values[a] - values[b]) < 0.3
    lines = np.arange(len(values))
    for _ in values:
        np.minimum.at(lines, a[level], lines[b[level]])
    return np.bincount(lines, values)[lines] / np.bincount(lines)[lines]


def _runs_down(z: np.ndarray) -> bool:
    """Whether a square lattice has its second node below its first, and not beside it as in reading order."""
    step = z[1] - z[0]
    return bool(np.ptp(z.imag) > 0.95 * np.ptp(z.real) and abs(step.imag) > abs(step.real))


def _spread(points: np.ndarray, extents: np.ndarray, room: float) -> np.ndarray:
    """Scales the points to the page, and pushes overlapping boxes apart."""
    width, height = extents.mean(axis=0)
    points = room * points * (max(width + 30, 58), max(height + 32, 0.75 * (width + 30)))
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)
    needed = (extents[:, None] + extents) / 2 + _GAP * room**2
    others = ~np.eye(len(points), dtype=bool)
    while True:
        for _ in range(20):
            offsets = points[:, None] - points
            depth = needed - np.abs(offsets)
            clash = (depth > 1).all(axis=2) & others
            if not clash.any():
                return points
            shallow = np.arange(2) == depth.argmin(axis=2)[..., None]
            points += 0.5 * (np.sign(offsets) * depth * shallow * clash[..., None]).sum(axis=1)
        points *= 1.08


def _route(centres: np.ndarray, extents: np.ndarray, a: int, b: int) -> tuple[np.ndarray, int]:
    """The straightest of the curves from box `a` to box `b` that meet the fewest other boxes, and that number."""
    start, end = centres[[a, b]] @ (1, 1j)
    reach = extents / 2 + _CLEARANCE
    near = (np.abs(centres - centres[[a, b]].mean(axis=0)) < reach + 0.7 * abs(end - start)).all(axis=1)
    near[[a, b]] = False
    for shapes in _SHAPES[:1], _SHAPES[:9], _SHAPES:
        z = (start + shapes * (end - start))[..., None]
        within_x = np.abs(z.real - centres[near, 0]) < reach[near, 0]
        within_y = np.abs(z.imag - centres[near, 1]) < reach[near, 1]
        met = (within_x & within_y).any(axis=1).sum(axis=1)
        if not met.min():
            break
    curve = z[met.argmin(), :, 0]
    return np.column_stack([curve.real, curve.imag]), int(met.min())
