"""Adding operands to a tree and removing them, without planning again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

from contract.errors import PathError
from contract.planning.elimination import Merge, Scope
from contract.planning.tree import Tree, check_labels

_KEPT_WEIGHT = 4


def attach(
    tree: Tree, scopes: Iterable[Iterable[int]], kept: Collection[int] = frozenset(), *, output: Scope | None = None
) -> Tree:
    """Append operands, each multiplied into the smallest tensor whose open labels contain its scope, or the root.

    The new operands become leaves `len(tree.inputs)`, ... in the order given. Those with the same scope are first
    multiplied together, in order. A tie goes to an intermediate, and the leaves in `kept` count four times their size.
    `output` replaces the tree's: plan with a joint scope as the output, then attach it and close the labels here.
    """
    extras = tuple(map(tuple, scopes))
    output = tree.output if output is None else tuple(output)
    check_labels(extras, output, tree.sizes)
    old_leaves = len(tree.inputs)
    inputs = tree.inputs + extras
    merges: list[Merge] = []

    def merge(a: int, b: int) -> int:
        merges.append((a, b))
        return len(inputs) + len(merges) - 1

    products: dict[frozenset[int], int] = {}
    for leaf, extra in enumerate(extras, old_leaves):
        scope = frozenset(extra)
        products[scope] = merge(products[scope], leaf) if scope in products else leaf

    holders, open_labels = _holders_by_size(tree, frozenset(kept), frozenset().union(*products)), tree.scopes
    uses = Counter(chain(*tree.inputs, *products, output))
    guests: dict[int, list[int]] = {}
    apart, at_root = [], []
    for scope, product in products.items():
        labels = {label for label in scope if tree.sizes[label] != 1 and label not in tree.sliced}
        candidates = min((holders.get(label, []) for label in labels), key=len, default=[])
        host = next((node for node in candidates if labels.issubset(open_labels[node])), None)
        if host is not None:
            guests.setdefault(host, []).append(product)
        elif all(uses[label] == 1 for label in labels):
            apart.append(product)
        else:
            at_root.append(product)

    renamed: list[int] = []
    for node, children in enumerate([None] * old_leaves + list(tree.merges)):
        new = merge(renamed[children[0]], renamed[children[1]]) if children else node
        for guest in guests.get(node, ()):
            new = merge(new, guest)
        renamed.append(new)

    # Operands that share no label reduce to scalars, so a balanced product costs no more and keeps the tree low.
    for index in range(0, 2 * len(apart) - 2, 2):
        apart.append(merge(apart[index], apart[index + 1]))
    rest = renamed[-1:] + at_root + apart[-1:]
    for node in rest[1:]:
        rest[0] = merge(rest[0], node)
    return Tree(inputs, output, tree.sizes, tuple(merges), tree.sliced, tree.phases)


def _holders_by_size(tree: Tree, kept: frozenset[int], labels: frozenset[int]) -> dict[int, list[int]]:
    """The nodes that have each of these labels open."""
    scopes, cells, leaves = tree.scopes, tree.node_cells, len(tree.inputs)
    ranked = [
        (cells[node] * (_KEPT_WEIGHT if node < leaves and node in kept else 1), node < leaves, node)
        for node, scope in enumerate(scopes)
        if not labels.isdisjoint(scope)
    ]
    holders: dict[int, list[int]] = defaultdict(list)
    for _, _, node in sorted(ranked):
        for label in scopes[node]:
            holders[label].append(node)
    return holders


def drop(tree: Tree, leaves: Iterable[int]) -> Tree:
    """Remove operands. The others keep their order, and are merged as before."""
    dropped = set(leaves)
    for leaf in dropped:
        if not 0 <= leaf < len(tree.inputs):
            raise PathError(f"Cannot drop operand {leaf}: the tree has {len(tree.inputs)} operands.")
    survivors = [leaf for leaf in range(len(tree.inputs)) if leaf not in dropped]
    renamed = {leaf: new for new, leaf in enumerate(survivors)}
    inputs = tuple(tree.inputs[leaf] for leaf in survivors)
    present = {label for scope in inputs for label in scope}
    merges = _merges_among(tree, [renamed.get(leaf) for leaf in range(len(tree.inputs))], len(inputs))
    return Tree(inputs, tree.output, tree.sizes, merges, tuple(x for x in tree.sliced if x in present), tree.phases)


def relabelled(tree: Tree, leaves: list[int | None], inputs: tuple[Scope, ...], sizes: tuple[int, ...]) -> Tree:
    """The same merges over `inputs`, with no output. The old leaf i is `leaves[i]`, or is left out if that is None."""
    return Tree(inputs, (), sizes, _merges_among(tree, leaves, len(inputs)))


def _merges_among(tree: Tree, leaves: list[int | None], count: int) -> tuple[Merge, ...]:
    nodes = list(leaves)
    merges: list[Merge] = []
    for pair in tree.merges:
        x, y = (nodes[child] for child in pair)
        if x is None or y is None:
            nodes.append(y if x is None else x)
        else:
            nodes.append(count + len(merges))
            merges.append((x, y))
    return tuple(merges)
