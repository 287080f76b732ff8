"""A compiled query on PyTorch's tensors."""

from collections.abc import Mapping
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from contract import OptionError
from tensorve.errors import MissingPackageError
from tensorve.inference import Explanations, Filtered, FilterState, PerStep, Posterior, Query, Stacked

__all__ = ["TorchQuery"]

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise MissingPackageError(
        "tensorve.torch needs PyTorch. Install it with `pip install torch`.", name="torch"
    ) from None

_layers: WeakValueDictionary[str, "TorchQuery"] = WeakValueDictionary()
"""A compiled graph can hold only a name."""
_numbers = count()


class TorchQuery:
    """The methods of `query` on tensors, with derivatives of any order, also under `torch.func` and `torch.compile`.

    It computes in float64 if any tensor is of that type and otherwise in float32, also under autocast; with no
    floating-point tensor, in PyTorch's default type. It has no parameters, and can be an attribute of a module. A
    `torch.nn.ParameterDict` serves as a dict, and NumPy arrays are constants.
    """

    def __init__(self, query: Query) -> None:
        if not isinstance(query, Query):
            raise OptionError(f"Expected a query from tv.compile, not {query!r}.")
        self.query, self.name = query, str(next(_numbers))
        self._queries: dict[Any, Query] = {}
        _layers[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.query,)

    def __repr__(self) -> str:
        return f"TorchQuery({self.query!r})"

    @property
    def log_tables(self) -> dict[str, torch.Tensor]:
        """As for `Query`, in PyTorch's default type."""
        tables = self.query.runner.log_tables().items()
        return {name: torch.tensor(table, dtype=torch.get_default_dtype()) for name, table in tables}

    def encode(self, cases: Any) -> torch.Tensor:
        return torch.tensor(self.query.encode(cases))

    def decode(self, codes: Any) -> Any:
        return self.query.decode(codes.cpu().numpy() if torch.is_tensor(codes) else codes)

    def __call__(self, *arguments: Any, **keywords: Any) -> Posterior:
        found = self._ask("__call__", arguments, keywords)
        return found if isinstance(found, Posterior) else Posterior.tree_unflatten(self.query.runner.targets, found)

    def filter(self, *arguments: Any, **keywords: Any) -> Filtered:
        return self._filtered(self._ask("filter", arguments, keywords), keywords.get("state"))

    def predict(self, steps: int, state: FilterState | None = None, log_tables: Any = None) -> Filtered:
        return self._filtered(self._ask("predict", (steps, state, log_tables), {}), state)

    def _filtered(self, found: Any, state: Any) -> Filtered:
        if isinstance(found, Filtered):
            return found
        targets = self.query.runner.filtered[state is not None]  # type: ignore[attr-defined]
        return Filtered.tree_unflatten(targets, (*found[:-1], FilterState(*found[-1])))

    def log_probability(self, *arguments: Any, **keywords: Any) -> torch.Tensor:
        return self._ask("log_probability", arguments, keywords)

    def entropy(self, *arguments: Any, **keywords: Any) -> torch.Tensor:
        return self._ask("entropy", arguments, keywords)

    def kl(self, p: Mapping[str, Any], q: Mapping[str, Any]) -> torch.Tensor:
        return self._ask("kl", (p, q), {})

    def mpe(self, *arguments: Any, **keywords: Any) -> Explanations:
        return Explanations(*self._ask("mpe", arguments, keywords))

    def top_k(self, *arguments: Any, **keywords: Any) -> Explanations:
        return Explanations(*self._ask("top_k", arguments, keywords))

    def marginal_map(self, *arguments: Any, **keywords: Any) -> Explanations:
        return Explanations(*self._ask("marginal_map", arguments, keywords))

    def max_marginals(self, *arguments: Any, **keywords: Any) -> dict[Any, torch.Tensor]:
        return self._ask("max_marginals", arguments, keywords)

    def sample(self, key: Any, *arguments: Any, **keywords: Any) -> torch.Tensor:
        """The key is a seed, a `torch.Generator`, or None for PyTorch's own."""
        return self._ask("sample", (key, *arguments), keywords)

    def _ask(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        leaves: list[Any] = []
        layout = _flattened((arguments, keywords), leaves)
        if torch.compiler.is_compiling():
            return _answer_in_a_graph(self.name, method, layout, *leaves)
        return self.answer(method, layout, leaves)

    def answer(self, method: str, layout: Any, leaves: Any) -> Any:
        """The query's own method, on the back end that suits these leaves."""
        tensors = [leaf for leaf in leaves if torch.is_tensor(leaf)]
        reals = [tensor for tensor in tensors if tensor.is_floating_point()]
        types = {tensor.dtype for tensor in reals} or {torch.get_default_dtype()}
        device = (reals or tensors)[0].device if tensors else torch.get_default_device()
        if (key := (torch.float64 if torch.float64 in types else torch.float32, device)) not in self._queries:
            from contract import TorchBackend

            self._queries[key] = type(self.query)(self.query.runner.on(TorchBackend(*key, self.query.backend)))
        query = self._queries[key]
        if not hasattr(query, method):
            raise OptionError(f"Only a query on a DynamicNetwork has {method}.")
        arguments, keywords = _restored(layout, map(query.backend.wrap, leaves))
        return getattr(query, method)(*arguments, **keywords)


@torch.compiler.allow_in_graph
def _answer_in_a_graph(name: str, method: str, layout: Any, *leaves: Any) -> Any:
    """The compiler follows the tensors through this, and does not read its code."""
    seeds = int(method == "sample")
    found = _layers[name].answer(method, layout, [*leaves[:seeds], *map(_fixed, leaves[seeds:])])
    found = found.tree_flatten()[0] if isinstance(found, Posterior) else found
    return tuple(tuple(own) if isinstance(own, tuple) else own for own in found) if isinstance(found, tuple) else found


def _fixed(leaf: Any) -> Any:
    """The compiler makes a symbol of an integer that has changed. Reading its value ties the graph to that."""
    if isinstance(leaf, list):
        return list(map(_fixed, leaf))
    return int(leaf) if isinstance(leaf, torch.SymInt) else leaf


def _flattened(value: Any, leaves: list[Any]) -> tuple[Any, ...]:
    """Appends to `leaves` the tensors and other plain values, and returns how they were put together."""
    if isinstance(value, Stacked | PerStep):
        names = value.names if isinstance(value, Stacked) else ()
        return type(value).__name__, names, (_flattened(value.array, leaves),)
    if isinstance(value, Mapping | torch.nn.ParameterDict):
        return "dict", tuple(value.keys()), tuple([_flattened(own, leaves) for own in value.values()])
    if isinstance(value, tuple) or (isinstance(value, list) and not all(isinstance(own, int | float) for own in value)):
        return "list", (), tuple([_flattened(own, leaves) for own in value])
    leaves.append(value)
    return "leaf", (), ()


def _restored(layout: Any, leaves: Any) -> Any:
    kind, names, inner = layout
    parts = [_restored(own, leaves) for own in inner]
    if kind == "leaf":
        return next(leaves)
    if kind == "dict":
        return dict(zip(names, parts, strict=True))
    return parts if kind == "list" else Stacked(names, parts[0]) if kind == "Stacked" else PerStep(parts[0])
