"""Trees from opt_einsum's methods, and from any optimiser with its signature. Importing opt_einsum takes longer than
a small contraction does, so that is left until one is asked for."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from contract.errors import PathError
from contract.planning.elimination import HEURISTICS, Scope
from contract.planning.tree import Tree


def tree_by(method: Any, inputs: Sequence[Scope], output: Scope, sizes: Sequence[int]) -> Tree:
    from opt_einsum import get_symbol

    from contract.planning.search import PathSearch

    if isinstance(method, PathSearch):
        return method.tree(inputs, output, sizes)
    # Sets of integers, unlike sets of characters, iterate in the same order in every process.
    optimiser, symbol = (_named(method), int) if isinstance(method, str) else (method, get_symbol)
    # opt_einsum itself never calls an optimiser on two operands or fewer, and several fail on them.
    if len(inputs) <= 2:
        return Tree.from_path(inputs, output, sizes, [tuple(range(len(inputs)))] if inputs else [])
    symbols = {label: symbol(label) for scope in inputs for label in scope}
    arguments: list[Any] = [
        [frozenset(symbols[label] for label in scope) for scope in inputs],
        frozenset(symbols[label] for label in output if label in symbols),
        {name: sizes[label] for label, name in symbols.items()},
    ]
    try:
        inspect.signature(optimiser).bind(*arguments)
    except (TypeError, ValueError):
        # opt_einsum always passes a memory limit, so some optimisers require one. Some of cotengra's refuse it.
        arguments.append(None)
    return Tree.from_path(inputs, output, sizes, optimiser(*arguments))


def method_names() -> list[str]:
    """Ours and opt_einsum's, which it lists in a private place only."""
    from opt_einsum import paths

    return list(dict.fromkeys(["auto", "search", *HEURISTICS, *paths._PATH_OPTIONS]))


def _named(name: str) -> Callable[..., Any]:
    import difflib

    from opt_einsum import paths

    try:
        return paths.get_path_fn(name)
    except KeyError:
        nearest = difflib.get_close_matches(name, method_names())
        hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
        raise PathError(
            f"Unknown method {name!r}. {hint}The methods are {', '.join(method_names())}. For another library's "
            "search, such as cotengra's, pass its optimiser itself."
        ) from None
