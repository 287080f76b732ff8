"""Plans for an einsum that stands in for a model: an equation with shapes, an `Expression`, or an `Einsum`."""

from typing import Any

from contract import Contraction, Expression, OptionError, PathError
from contract.planning import Order, Tree
from tensorve.errors import suggest
from tensorve.inference.plans import Plan
from tensorve.inference.question import Options
from tensorve.inference.questions.expression import Einsum


def contraction_of(source: Any, shapes: Any, options: Options) -> Contraction:
    """`options.optimize` may also be a `Plan`, or an elimination order of the labels' names."""
    expression, optimize = expression_of(source, shapes), options.optimize
    names = _names(expression)
    if isinstance(optimize, Plan):
        if tuple(map(frozenset, optimize.scopes)) != tuple(map(frozenset, expression.numbered(shapes)[0])):
            raise PathError("This plan was made for other operands. Make a new one, or pass `plan.path`.")
    elif isinstance(optimize, tuple) and not options.is_path:
        index = {name: i for i, name in enumerate(names)}
        for name in optimize:
            if name not in index:
                raise PathError(f"The elimination order names {name!r}, which is no label. {suggest(name, names)}")
        optimize = Order(tuple(map(index.__getitem__, optimize)))
    limits: dict[str, Any] = {name: getattr(options, name) for name in ("memory_limit", "max_operations", "threads")}
    return Contraction(expression, *shapes or (), optimize=optimize, **limits)


def plan_of(contraction: Contraction, tree: Tree) -> Plan:
    """With the memory that `tree` takes in float64."""
    names, peak = _names(contraction.expression), 8 * tree.peak_cells(keep_all=False)
    return Plan(names, tree.sizes, tree.inputs, tuple(range(len(tree.inputs))), tree, peak)


def is_einsum(source: Any, shapes: Any, **question: Any) -> bool:
    """Refuses `shapes` for a model, and the arguments of a `question` for an einsum."""
    if isinstance(source, Expression | Einsum) or (isinstance(source, str) and (shapes is not None or "->" in source)):
        if given := [name for name, value in question.items() if value]:
            raise OptionError(f"An einsum takes no {given[0]}. Its result is in its equation.")
        return True
    if shapes is not None:
        raise OptionError(f"`shapes` goes with an equation such as 'ab,bc->ac', not with a {type(source).__name__}.")
    return False


def expression_of(source: Any, shapes: Any) -> Expression:
    return Expression.of(source.labels if isinstance(source, Einsum) else source, shapes)


def _names(expression: Expression) -> tuple[str, ...]:
    names = tuple(map(str, expression.labels))
    return names if len(set(names)) == len(names) else tuple(map(repr, expression.labels))
