"""Finds the tables that a question needs: prunes, cuts and simplifies."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from contract import Semiring
from tensorve.inference.plans import Scope
from tensorve.inference.question import Options, Question
from tensorve.inference.restriction import Restriction
from tensorve.model import BayesianNetwork, Model

if TYPE_CHECKING:
    from tensorve.inference.simplifying.rewriting import Simplified


class Pruning:
    """The `factors` that a question needs, with its evidence cut out of their tables."""

    def __init__(self, model: Model, question: Question, options: Options) -> None:
        self.model, self.question, self.options = model, question, options
        self.work = work = options.working_model(model, question.is_about_all)
        self.targets = [(v,) for v in range(len(model.sizes))] if question.targets is None else question.targets
        self.findings = findings = {variable: np.frombuffer(weights) for variable, weights in question.findings or ()}
        scored = (work.index[name] for given in question.given if not given.is_table for name in given.names)
        asked = [*findings, *question.observed, *scored, *(v for scope in self.targets for v in scope)]
        asked += range(len(work.sizes)) if question.whole else question.maximised or ()
        self.factors = work.needed_factors(range(len(work.sizes)) if question.is_about_all else asked)
        self.asked = frozenset(asked)

        self.followers: list[int] = []
        """The pruned factors of a sample, parents first: it can draw their children from these alone."""
        if question.traced and question.maximised is None and isinstance(work, BayesianNetwork):
            kept = set(self.factors)
            self.followers = [at for v in work.topological_order if (at := work.cpt_positions[v]) not in kept]
        self.cut = self._restriction(work.scopes)

    def _restriction(self, scopes: Sequence[Scope]) -> Restriction | None:
        if self.question.findings is None:
            return None
        # The derivative at a zero needs the states that it rules out.
        positions, follow_zeros = [*self.factors, *self.followers], not self.question.families
        return Restriction(self.work, positions, self.findings, self.options, follow_zeros, scopes)

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.cut.sizes if self.cut else self.work.sizes

    def _table(self, position: int, cut: Restriction | None) -> Any:
        factor = self.work.factors[position]
        return cut.tables[position] if cut else factor.table if factor.decomposes else factor.values

    def _leaves(self, scopes: Sequence[Scope], cut: Restriction | None) -> list[Any]:
        """The scope and the table of each factor, or its position where each call brings the table."""
        return [(scopes[at], at if at in self.arguments else self._table(at, cut)) for at in self.factors]

    @cached_property
    def arguments(self) -> frozenset[int]:
        """The positions of the factors whose tables each call brings."""
        names = {given.names[0] for given in self.question.given if given.is_table}
        own = (position for position, factor in enumerate(self.work.factors if names else ()) if factor.name in names)
        return self.question.families.union(own)

    def _simplified(self) -> tuple["Simplified", Restriction | None]:
        """A helper means something else once its chain has another order, so the tables are cut anew."""
        from tensorve.inference.simplifying.arranging import arranged
        from tensorve.inference.simplifying.rewriting import simplify

        scopes = arranged(self.model, self.work, self.factors, self.sizes)
        maximum = self.question.semiring is Semiring.MAX
        cut = self.cut if scopes is self.work.scopes else self._restriction(scopes)
        leaves, sizes = self._leaves(scopes, cut), cut.sizes if cut else self.sizes
        return simplify(leaves, sizes, self.asked, maximum=maximum, runs=self.question.runs), cut

    def constants(self, *, simplify: bool) -> tuple[list[Any], list[Any], Restriction]:
        """For a question with findings and no arguments: the scope and the table of each leaf, and of each follower.

        Without `simplify`, that is done only if there are zeros.
        """
        assert self.cut
        leaves, followers, cut = self._leaves(self.work.scopes, self.cut), list[Any](), self.cut
        if simplify or not all(table.all() for _, table in leaves):
            (leaves, followers), cut = self._simplified()  # type: ignore[assignment]
        leaves += [((variable,), weights) for variable, weights in cut.weights.items()]
        followers += [(self.work.scopes[position], cut.tables[position]) for position in self.followers]
        covered = {variable for scope, _ in (*leaves, *followers) for variable in scope}
        return leaves + [((v,), np.ones(size)) for v, size in enumerate(cut.sizes) if v not in covered], followers, cut
