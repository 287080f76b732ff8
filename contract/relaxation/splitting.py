"""Mini-buckets as a tree for the engine, in which each bucket of a label reduces its own copy by a power sum."""

from itertools import groupby
from math import prod

from contract.planning.elimination import Merge
from contract.planning.tree import Phase, Tree
from contract.relaxation.buckets import mini_buckets


def split_tree(tree: Tree, width: int) -> tuple[Tree, dict[int, list[int]]]:
    """A tree of at most this width, unless an operand is wider, whose total bounds that of `tree`; and the further
    copies of each label that was split. The order is the tree's own or min-fill's, whichever splits less."""
    if not tree.inputs:
        return tree, {}
    sizes, scopes = list(tree.sizes), [tuple(x for x in scope if tree.sizes[x] > 1) for scope in tree.inputs]
    orders = tree.order, Tree.from_heuristic(tree.inputs, (), sizes, "min-fill").order
    buckets = min((mini_buckets(scopes, sizes, order, labels=width + 1) for order in orders), key=len)

    own_labels, phases, copies = list[int](), list[Phase](), dict[int, list[int]]()
    for label, group in groupby(buckets, lambda bucket: bucket.scope[0]):
        count = len(list(group))
        copies |= {label: list(range(len(sizes), len(sizes) + count - 1))} if count > 1 else {}
        sizes += [sizes[label]] * (count - 1)
        # The weights are powers of a half that add up to one, and are as equal as they can be.
        halvings = (count - 1).bit_length()
        for i, copy in enumerate([label, *copies.get(label, ())]):
            own_labels.append(copy)
            phases.append(Phase(frozenset([copy]), False, halvings - (i < (1 << halvings) - count)))

    # A table has the copy of whichever bucket its label is carried to.
    inputs, names = list(tree.inputs), dict[int, dict[int, int]]()
    for i, (scope, operands, children) in reversed(list(enumerate(buckets))):
        own = {**names.pop(i, {}), scope[0]: own_labels[i]}
        names |= {child: {x: own[x] for x in buckets[child].scope[1:]} for child in children}
        for operand in operands:
            inputs[operand] = tuple(own.get(x, x) for x in inputs[operand])

    merges, tops = list[Merge](), list[int]()

    def merged(nodes: list[int]) -> int:
        for node in nodes[1:]:
            merges.append((nodes[0], node))
            nodes[0] = len(inputs) + len(merges) - 1
        return nodes[0]

    for _, operands, children in buckets:
        parts = [(scopes[i], i) for i in operands] + [(buckets[child].scope[1:], tops[child]) for child in children]
        tops.append(merged([node for _, node in sorted(parts, key=lambda part: prod(sizes[x] for x in part[0]))]))
    scalars = [i for i, scope in enumerate(scopes) if not scope]
    merged([top for top, bucket in zip(tops, buckets, strict=True) if len(bucket.scope) == 1] + scalars)
    return Tree(tuple(inputs), (), tuple(sizes), tuple(merges), (), tuple(phases)), copies
