"""A question as a plain product of tables, whose variables can be held to fewer and fewer states."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import fsum, inf, prod
from typing import Any

import numpy as np

from contract import Bucket, Compiled, Operands, Relation, Relaxation, Semiring, TooLargeError, mini_buckets
from contract.planning import Tree
from tensorve.inference.plans import Scope
from tensorve.inference.pruning import Pruning
from tensorve.inference.question import Options, Question
from tensorve.inference.restriction import cut_table, uncut_codes
from tensorve.inference.simplifying.rewriting import simplify
from tensorve.model import Model
from tensorve.model.factor import MAX_TABLE_CELLS

Leaf = tuple[Scope, np.ndarray]


class Product:
    """`exp(log_scale)` times the `tables`. A variable with one state is in no scope.

    Attributes:
        left: For each variable that has been held to some states, their codes in the first product of its line.
    """

    def __init__(
        self, leaves: Sequence[Leaf], sizes: Sequence[int], log_scale: float = 0.0, left: Mapping[int, np.ndarray] = {}
    ) -> None:
        self.sizes, self.left, self.scopes, self.tables = tuple(sizes), left, list[Scope](), list[np.ndarray]()
        scalars = []
        for scope, table in leaves:
            if table.size == 1:
                scalars.append(table.item())
            else:
                self.scopes.append(tuple([variable for variable in scope if sizes[variable] > 1]))
                self.tables.append(table.squeeze())
        with np.errstate(divide="ignore"):
            self.log_scale = fsum([log_scale, *np.log(scalars)])

    def held_to(self, states: Mapping[int, np.ndarray]) -> "Product":
        """With these variables in only these of their states."""
        leaves = [(own, cut_table(table, own, states)) for own, table in zip(self.scopes, self.tables, strict=True)]
        sizes = [len(states[v]) if v in states else size for v, size in enumerate(self.sizes)]
        left = {v: self.left[v][own] if v in self.left else own for v, own in states.items()}
        return Product(leaves, sizes, self.log_scale, {**self.left, **left})

    def without(self, is_dropped: np.ndarray) -> "Product":
        """With zeros at these cells of its tables, which lie side by side."""
        cuts = np.split(is_dropped, np.cumsum([table.size for table in self.tables[:-1]], dtype=int))
        tables = (
            np.where(own.reshape(t.shape), 0.0, t) if own.any() else t for t, own in zip(self.tables, cuts, strict=True)
        )
        return Product(list(zip(self.scopes, tables, strict=True)), self.sizes, self.log_scale, self.left)

    def plain_ceilings(self) -> np.ndarray:
        """For each cell, the logarithm of its product with the largest entry of every other table."""
        tops = [logs.max() for logs in self.logs]
        below_top = np.concatenate([logs.ravel() - top for logs, top in zip(self.logs, tops, strict=True)])
        return below_top + fsum([self.log_scale, *tops])

    def simplified(self) -> "Product":
        """The same product, over the same variables."""
        leaves: Any = list(zip(self.scopes, self.tables, strict=True))
        leaves = simplify(leaves, self.sizes, range(len(self.sizes)), maximum=True, runs=1).leaves
        return Product(leaves, self.sizes, self.log_scale, self.left)

    def original(self, states: np.ndarray) -> np.ndarray:
        """An assignment in the codes of the first product."""
        return uncut_codes(states.copy(), self.left)

    @cached_property
    def logs(self) -> list[np.ndarray]:
        with np.errstate(divide="ignore"):
            distinct = {key: np.log(table) for key, table in {id(own): own for own in self.tables}.items()}
        return [distinct[id(table)] for table in self.tables]

    def log_weight(self, states: np.ndarray) -> float:
        own = states.tolist()
        entries = (logs[tuple([own[v] for v in scope])] for scope, logs in zip(self.scopes, self.logs, strict=True))
        return fsum([self.log_scale, *entries])

    @cached_property
    def tree(self) -> Tree:
        return Tree.from_heuristic(self.scopes, (), self.sizes, "min-fill")

    def cells(self, buckets: Sequence[Bucket]) -> int:
        return sum(prod(map(self.sizes.__getitem__, bucket.scope)) for bucket in buckets)

    def buckets(self, order: Sequence[int], most: float, cells: float = inf, **limits: Any) -> list[Bucket]:
        """The largest `mini_buckets` that have at `most` so many cells in all, or else the smallest."""
        cells = min(cells, most)
        while True:
            found = mini_buckets(self.scopes, self.sizes, order, cells, **limits)
            if (total := self.cells(found)) <= most or cells <= 1:
                return found
            cells = min(cells, max(self.cells([bucket]) for bucket in found)) * min(0.5, 2 * most / total)

    def relaxed(self, buckets: Sequence[Bucket], **kind: bool) -> Relaxation:
        return Relaxation(self.scopes, self.logs, self.sizes, buckets, **kind)

    def compiled(self, tree: Tree, options: Options, *, best: bool) -> Compiled:
        """For its total, or for its best assignment. Neither includes `log_scale`."""
        operands, semiring = Operands(), Semiring.MAX if best else Semiring.LOG
        sources = [operands.constant(table) for table in self.tables]
        return Compiled(tree, sources, operands, semiring=semiring, limits=options, traced=best)


class Reduced:
    """A model with its evidence cut out, as a `product` over some of its variables. The others follow from those.

    With `whole` none is left out. Otherwise they are the ones that pruning or simplifying can sum or maximise out.
    """

    def __init__(
        self, model: Model, evidence: Mapping[int, np.ndarray], options: Options, semiring: Semiring, *, whole: bool
    ) -> None:
        pruning = Pruning(model, Question(None if whole else (), semiring, True).with_findings(evidence), options)
        leaves, self.followers, cut = pruning.constants(simplify=semiring is Semiring.LOG)
        self.count, self.states = len(model.variables), cut.states
        self.followers = [(scope, _dense(table)) for scope, table in self.followers]
        self.product = Product([(scope, _dense(table)) for scope, table in leaves], cut.sizes)

    def complete(self, states: np.ndarray, random: np.random.Generator | None = None) -> None:
        """Fills in the others, in rows of states: at `random`, or else in their best states."""
        for (*parents, child), table in self.followers:
            rows = np.broadcast_to(table[tuple(states[:, parents].T)], (len(states), table.shape[-1]))
            if random:
                running = rows.cumsum(axis=1)
                rows = running > random.random((len(states), 1)) * running[:, -1:]
            states[:, child] = rows.argmax(axis=1)

    def codes(self, states: np.ndarray) -> np.ndarray:
        """The model's own, for one complete row."""
        return uncut_codes(states.copy(), self.states)[: self.count]


def _dense(table: Any) -> np.ndarray:
    if isinstance(table, Relation) and table.size > MAX_TABLE_CELLS:
        raise TooLargeError(f"Bounds need each link of a constraint as a table, and one has {table.size:,} cells.")
    return table.dense() if isinstance(table, Relation) else table
