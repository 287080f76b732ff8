"""Every way of naming a contraction, turned into a tree in one place."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from contract.errors import PathError
from contract.planning.auto import auto_tree
from contract.planning.forest import Forest, Scope
from contract.planning.ordering import HEURISTICS
from contract.planning.tree import Tree, check_labels
from contract.resources import collector_paused


@dataclass(frozen=True)
class Order:
    """Marks integer labels as an elimination order, which a bare list could not tell from a path."""

    labels: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))


@collector_paused()
def find_tree(
    inputs: Sequence[Scope],
    output: Scope,
    sizes: Sequence[int],
    optimize: Any = "auto",
    *,
    runs: float = 1.0,
    max_operations: float | None = None,
) -> Tree:
    """A tree that contracts `inputs` to `output`.

    `optimize` is "auto", "search", one of `HEURISTICS`, the name of an opt_einsum method, an `Order`, an opt_einsum
    path, or an opt_einsum optimiser. The other two arguments guide "auto" alone: `runs` is how many times the caller
    expects to pay the tree's cost, and little is spent on a tree far above `max_operations`, which the caller is
    left to refuse.
    """
    inputs, output, sizes = tuple(map(tuple, inputs)), tuple(output), tuple(map(int, sizes))
    check_labels(inputs, output, sizes)
    if isinstance(optimize, str) and optimize == "auto":
        return auto_tree(inputs, output, sizes, runs, max_operations)
    if isinstance(optimize, str) and optimize in HEURISTICS:
        return Tree(inputs, output, sizes, Forest(inputs, output, sizes).finish(optimize))

    # Importing opt_einsum takes longer than a small question does.
    from opt_einsum import get_symbol

    from contract.planning.search import PathSearch

    if isinstance(optimize, str):
        if optimize != "search":
            # Sets of integers, unlike sets of characters, iterate in the same order in every process.
            path = _ask(_opt_einsum_method(optimize), inputs, output, sizes, int)
            return Tree.from_path(inputs, output, sizes, path)
        optimize = PathSearch()
    if isinstance(optimize, PathSearch):
        return optimize.tree(inputs, output, sizes)
    if isinstance(optimize, Order):
        return Tree.from_order(inputs, output, sizes, optimize.labels)
    if callable(optimize):
        return Tree.from_path(inputs, output, sizes, _ask(optimize, inputs, output, sizes, get_symbol))
    if isinstance(optimize, Iterable):
        return Tree.from_path(inputs, output, sizes, optimize)
    raise PathError(
        f"Cannot plan with optimize={optimize!r}. Expected a method's name, an elimination order, an opt_einsum path "
        "or an opt_einsum PathOptimizer."
    )


def _opt_einsum_method(name: str) -> Callable[..., Any]:
    import difflib

    from opt_einsum import paths

    try:
        return paths.get_path_fn(name)
    except KeyError:
        known = list(dict.fromkeys(["auto", "search", *HEURISTICS, *paths._PATH_OPTIONS]))
        nearest = difflib.get_close_matches(name, known)
        hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
        raise PathError(f"Unknown method {name!r}. {hint}The methods are {', '.join(known)}.") from None


def _ask(
    optimizer: Callable[..., Any],
    inputs: Sequence[Scope],
    output: Scope,
    sizes: Sequence[int],
    symbol: Callable[[int], Hashable],
) -> Iterable[Any]:
    # opt_einsum itself never calls an optimiser on two operands or fewer, and several fail on them.
    if len(inputs) <= 2:
        return [tuple(range(len(inputs)))] if inputs else []
    symbols = {label: symbol(label) for scope in inputs for label in scope}
    arguments = (
        [frozenset(symbols[label] for label in scope) for scope in inputs],
        frozenset(symbols[label] for label in output if label in symbols),
        {name: sizes[label] for label, name in symbols.items()},
    )
    try:
        inspect.signature(optimizer).bind(*arguments)
    except (TypeError, ValueError):
        # opt_einsum always passes a memory limit, so some optimisers require one. Some of cotengra's refuse it.
        return optimizer(*arguments, None)
    return optimizer(*arguments)
