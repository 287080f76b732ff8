"""The running-intersection property, for any tree of cliques."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from tensorve.errors import ModelError, suggest


class RunningIntersectionError(ModelError):
    """The cliques `pair` share `node`, which the clique `gap` between them lacks. It is None if no path joins them."""

    pair: tuple[Hashable, Hashable]
    node: Hashable
    gap: Hashable | None


def check_running_intersection(cliques: Any, edges: Iterable[tuple[Hashable, Hashable]]) -> None:
    """Checks that what any two cliques share lies in every clique on the path between them.

    `cliques` maps any keys to collections of nodes, or is a list of them. `edges` are pairs of keys or positions.

    Raises:
        RunningIntersectionError: With the pair of cliques that breaks the property.
        ModelError: If the edges are not those of a forest over the cliques.
    """
    given = cliques.items() if isinstance(cliques, Mapping) else enumerate(cliques)
    members = {key: frozenset(clique) for key, clique in given}
    # Going down from the roots, a node may turn up anew only once. The parent at a second place lies between the two.
    tops: dict[Hashable, Hashable] = {}
    for key, (root, parent) in (walk := _walk(members, edges)).items():
        for node in sorted(members[key] if key == root else members[key] - members[parent], key=str):
            first = tops.setdefault(node, key)
            if first != key:
                joined = walk[first][0] == root
                cause = f"clique {parent!r} on the path between them does not" if joined else "no path joins them"
                error = RunningIntersectionError(
                    f"Cliques {first!r} and {key!r} both hold {node!r}, but {cause}. Link the cliques another way, "
                    "or build the tree with join_tree(g)."
                )
                error.pair, error.node, error.gap = (first, key), node, parent if joined else None
                raise error


def is_join_tree(cliques: Any, edges: Iterable[tuple[Hashable, Hashable]]) -> bool:
    """Whether a forest of cliques passes `check_running_intersection`."""
    try:
        check_running_intersection(cliques, edges)
    except RunningIntersectionError:
        return False
    return True


def _walk(keys: Mapping[Hashable, Any], edges: Iterable[Any]) -> dict[Hashable, tuple[Hashable, Hashable]]:
    """Each clique's root and parent, breadth first. A root is its own parent."""
    links: dict[Hashable, list[Hashable]] = {key: [] for key in keys}
    for edge in edges:
        if not isinstance(edge, Iterable) or len(ends := tuple(edge)) != 2:
            raise ModelError(f"The edge {edge!r} is not a pair. Give the keys or positions of two cliques.")
        for end, other in ends, ends[::-1]:
            if not isinstance(end, Hashable) or end not in links:
                raise ModelError(f"The edge {edge!r} names {end!r}, which is no clique. {suggest(end, map(str, keys))}")
            links[end].append(other)
    walk: dict[Hashable, tuple[Hashable, Hashable]] = {}
    for root in keys:
        if root in walk:
            continue
        walk[root], queue = (root, root), [root]
        for key in queue:
            for other in links[key]:
                if other in walk:
                    raise ModelError(f"The edge {(key, other)!r} closes a cycle. Expected a tree or forest; remove it.")
                links[other].remove(key)
                walk[other] = root, key
                queue.append(other)
    return walk
