"""The one way from a model and a question to a compiled contraction: plans what `Pruning` leaves, and fills it."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from contract import Compiled, Operands, Result, Semiring, Source, TooLargeError, cached
from contract.planning import Phase, Tree, attach, drop, find_tree, relabelled
from tensorve import thresholds
from tensorve.inference.plans import Plan, Scope
from tensorve.inference.pruning import Pruning
from tensorve.inference.question import Options, Question
from tensorve.model import BayesianNetwork, Model

if TYPE_CHECKING:
    from tensorve.inference.simplifying.rewriting import Simplified


class FactorTree(NamedTuple):
    """A tree over the factors at the positions `factors`, then over the scopes of the joint targets.

    If it is `simplified`, those leaves take the place of the factors.
    """

    factors: tuple[int, ...]
    tree: Tree
    simplified: "Simplified | None" = None

    def cut_to(self, factors: tuple[int, ...], joints: tuple[Scope, ...], sizes: tuple[int, ...]) -> "FactorTree":
        """The same merges for a question that needs only some of these factors, or other joint targets."""
        known = self.tree.inputs[len(self.factors) :]
        if (factors, joints, sizes) == (self.factors, known, self.tree.sizes):
            return self
        own = dict(zip(self.factors, self.tree.inputs, strict=False))
        wanted = {position: i for i, position in enumerate(factors)}
        leaves = [wanted.get(position) for position in self.factors]
        inputs = tuple([own[position] for position in factors])
        if known == joints:
            tree = relabelled(
                self.tree, [*leaves, *range(len(factors), len(factors) + len(known))], inputs + known, sizes
            )
        else:
            tree = attach(relabelled(self.tree, leaves + [None] * len(known), inputs, sizes), joints)
        present = {label for scope in tree.inputs for label in scope if sizes[label] > 1}
        sliced = tuple(label for label in self.tree.sliced if label in present)
        return FactorTree(factors, replace(tree, sliced=sliced) if sliced else tree)


class Lowered(NamedTuple):
    """A question that is ready to run. It holds no reference to the model."""

    question: Question
    compiled: Compiled
    used: list[int]
    """Which of the given arrays it takes. The others are tables that were pruned."""
    states: dict[int, np.ndarray]
    """For each variable that was cut, the codes of the states that are left."""
    cells: np.ndarray | None
    """If any was, what `Result.take` needs to give the targets over all their states."""
    families: list[tuple[int, np.ndarray, int]]
    """For each distinct table of the question's families: a factor's position, the table as cut, and its uses."""

    @property
    def nbytes(self) -> int:
        return self.compiled.nbytes


def _compiled(*arguments: Any, **keywords: Any) -> Compiled:
    """With advice on what to do about a refusal."""
    try:
        return Compiled(*arguments, **keywords)
    except TooLargeError as error:
        raise TooLargeError(
            f"{error} For an answer that need not be exact, call tv.bounds, tv.mpe with max_time, or tv.compile with "
            "max_width."
        ) from None


class Lowering(Pruning):
    """Plans a question, on the tree `known` if that covers it. `compile` then builds it, or refuses it."""

    def __init__(self, model: Model, question: Question, options: Options, known: FactorTree | None = None) -> None:
        super().__init__(model, question, options)
        work = self.work
        scored_together = [
            tuple(map(work.index.__getitem__, g.names)) for g in question.given if g.joint and len(g.names) > 1
        ]
        joints = (*(scope for scope in self.targets if len(scope) > 1), *scored_together)
        # A likelihood over several variables links them as a factor does, so it needs a tree of its own.
        self.factor_tree = self._find_tree(joints, None if scored_together else known)

    def _find_tree(self, joints: tuple[Scope, ...], known: FactorTree | None) -> FactorTree:
        work, options, sizes, question, plan = self.work, self.options, self.sizes, self.question, self.options.optimize
        factors, simplified = self.factors, known.tree if known and known.simplified else None
        if isinstance(plan, Plan):
            plan.check_fits(self.model)
            known, simplified = FactorTree(plan.factors, plan.tree), plan.tree if plan.simplified else None
        elif options.is_path:
            known = FactorTree(tuple(range(len(work.factors))), Tree.from_path(work.scopes, (), sizes, plan))
        # A tree over other helpers, or one that knows of no order constraint, serves by its order at most.
        fits = known and not simplified and len(known.tree.sizes) == len(sizes) and question.maximised is None
        if known and fits and set(factors) <= set(known.factors):
            return known.cut_to(factors, joints, sizes)
        # The sizes that one question's evidence leaves seldom come again.
        key = factors, joints, question.maximised, question.runs, self.asked, self.arguments, question.semiring
        return cached(work, None if self.cut else options.key(*key), lambda: self._search(joints, simplified))

    def _search(self, joints: tuple[Scope, ...], earlier: Tree | None) -> FactorTree:
        """`earlier` is a tree for these factors once simplified, which serves if they come out the same again."""
        options, question, factors = self.options, self.question, self.factors
        leaves = self._leaves(self.work.scopes, self.cut)
        inputs, simplified = (*(scope for scope, _ in leaves), *joints), None
        is_crowded = len(factors) > thresholds.FEW_FACTORS + thresholds.CROWDED * sum(size > 1 for size in self.sizes)
        first = (
            Tree.from_heuristic(inputs, (), self.sizes, "min-fill") if options.automatic and not is_crowded else None
        )
        if first and options.max_width is not None and first.width > 2 * options.max_width:
            return FactorTree(factors, first)
        cost = thresholds.SECONDS_TO_SIMPLIFY * (len(factors) + thresholds.FEW_FACTORS)
        is_dear = not first or question.runs * first.seconds > cost or first.operations > options.operations
        # Whether a query is a bound must not depend on tables that a call may replace.
        if options.max_width is None and (earlier or (options.automatic and is_dear)):
            found, cut = self._simplified()
            own, sizes = (*(scope for scope, _ in found.leaves), *joints), cut.sizes if cut else self.sizes
            if earlier and (earlier.inputs, earlier.sizes) == (own, sizes) and question.maximised is None:
                self.cut = cut
                return FactorTree(factors, earlier, found)
            other = Tree.from_heuristic(own, (), sizes, "min-fill")
            if not first or other.seconds < thresholds.SIMPLER * first.seconds or 2 * len(own) < len(inputs):
                inputs, leaves, first, simplified, self.cut = own, found.leaves, other, found, cut
        tree = find_tree(
            inputs,
            (),
            self.sizes,
            options.as_order(self.work),
            phases=[] if question.maximised is None else [Phase(question.maximised)],
            runs=question.runs,
            max_operations=options.operations,
            threads=options.threads,
            tables=[None if isinstance(table, int) else table for _, table in leaves],
            min_fill=first,
        )
        return FactorTree(factors, tree, simplified)

    def compile(self) -> Lowered:
        work, question, sizes, operands = self.work, self.question, self.sizes, Operands()
        factors, tree, simplified = self.factor_tree
        leaves = [table for _, table in simplified.leaves] if simplified else factors
        positions = sorted(at for at in leaves if isinstance(at, int)) + self.followers
        tables = {position: self._table(position, self.cut) for position in positions}
        extras: list[tuple[Scope, Source]] = [
            ((variable,), operands.code(sizes[variable])) for variable in question.observed
        ]
        extras += [((v,), operands.constant(weights)) for v, weights in (self.cut.weights if self.cut else {}).items()]
        together: list[Source] = []
        used, replaced = self._declare_given(operands, {work.factors[at].name for at in positions}, extras, together)

        joints = []
        for scope in self.targets:
            if len(scope) > 1:
                joints.append(operands.target(prod(sizes[variable] for variable in scope)))
            elif not self._is_certain(scope):
                extras.append((scope, operands.target(prod(sizes[variable] for variable in scope))))

        sources: dict[int, Source] = {}
        families: dict[Hashable, tuple[int, Source]] = {}
        for position, table in tables.items():
            name = work.factors[position].name
            if position not in question.families:
                sources[position] = replaced.get(name) or operands.constant(table)
                continue
            if (name, id(table)) not in families:
                families[name, id(table)] = position, operands.argument(table.shape)[0]
                operands.target_like(families[name, id(table)][1])
            sources[position] = families[name, id(table)][1]

        own = [sources[leaf] if isinstance(leaf, int) else operands.constant(leaf) for leaf in leaves]
        drawn = simplified.followers if simplified and question.traced and question.maximised is None else ()
        followers = [(scope, operands.constant(table)) for scope, table in drawn]
        followers += [(work.scopes[position], sources[position]) for position in self.followers]

        if not isinstance(work, BayesianNetwork):
            covered = {
                variable for scope in (*work.scopes, *tree.inputs, *(s for s, _ in extras)) for variable in scope
            }
            extras += [((v,), operands.constant(np.ones(size))) for v, size in enumerate(sizes) if v not in covered]
        # A table that no row changes is read as scalars, which is cheaper than a copy of it for each row.
        by_row = {replaced.get(given.names[0]) for given in question.given if given.is_table and given.by_row}
        kept = {leaf for leaf in range(len(tree.inputs)) if leaf >= len(own) or own[leaf] not in by_row}
        semiring = question.semiring
        if self.options.max_width is not None:
            from contract import split_tree

            # Each copy of a variable sees its code. Its likelihood and its target stay with the first.
            (tree, copies), semiring = split_tree(tree, self.options.max_width), Semiring.POWER
            extras += [
                ((copy,), source) for (v,), source in extras[: len(question.observed)] for copy in copies.get(v, ())
            ]
        whole = attach(replace(tree, sliced=()) if tree.sliced else tree, [scope for scope, _ in extras], kept)
        compiled = _compiled(
            replace(whole, sliced=tree.sliced) if tree.sliced else whole,
            [*own, *joints, *together, *(source for _, source in extras)],
            operands,
            semiring=semiring,
            limits=self.options,
            traced=question.traced,
            followers=followers,
            reorder=self.options.automatic,
            reused=question.reused,
            differentiable=question.differentiable,
        )
        uses = Counter(sources.values())
        cuts = [(position, tables[position], uses[source]) for position, source in families.values()]
        return Lowered(question, compiled, used, self.cut.states if self.cut else {}, self._cells(), cuts)

    def _declare_given(
        self, operands: Operands, needed: set[Any], extras: list[tuple[Scope, Source]], together: list[Source]
    ) -> tuple[list[int], dict[Any, Source]]:
        """Adds the likelihoods to `extras`, or those over several variables to `together`. Returns which arrays are
        used, and the source of each replaced table."""
        used, replaced, index, tables = [], {}, self.work.index, self.work.tables
        for i, given in enumerate(self.question.given):
            if given.is_table:
                given.check_table(tables)
                if given.names[0] not in needed:
                    continue
            kept = tables[given.names[0]] if given.is_table and self.question.keep_zeros else None
            sources = given.declare(operands, lambda name: self.sizes[index[name]], kept)
            if given.is_table:
                replaced[given.names[0]] = sources[0]
            elif given.joint and len(given.names) > 1:
                together += sources
            else:
                extras += zip((tuple(index[name] for name in scope) for scope in given.scopes), sources, strict=False)
            used.append(i)
        return used, replaced

    def _is_certain(self, scope: Scope) -> bool:
        return self.cut is not None and len(scope) == 1 and self.sizes[scope[0]] == 1

    def _cells(self) -> np.ndarray | None:
        if not self.cut or not self.targets:
            return None
        counts = [prod([self.work.sizes[variable] for variable in scope]) for scope in self.targets]
        is_left, is_certain = np.ones(sum(counts), bool), np.repeat(list(map(self._is_certain, self.targets)), counts)
        for scope, count, stop in zip(self.targets, counts, accumulate(counts), strict=True):
            if not self.cut.states.keys().isdisjoint(scope):
                own = is_left[stop - count : stop].reshape([self.work.sizes[variable] for variable in scope])
                own[...] = False
                own[np.ix_(*map(self.cut.codes, scope)) if len(scope) > 1 else self.cut.states[scope[0]]] = True
        return np.where(is_left, np.where(is_certain, Result.ONE, np.cumsum(is_left & ~is_certain) - 1), Result.ZERO)

    def plan(self, lowered: Lowered | None) -> Plan:
        """That of `lowered`, which slicing may have changed; or with None, that of a question which was refused."""
        work, (factors, tree, simplified) = self.work, self.factor_tree
        peak = lowered.compiled.peak_memory() if lowered else 8 * tree.peak_cells(keep_all=bool(self.targets))
        if lowered and (run := lowered.compiled.tree).sliced != tree.sliced and self.options.max_width is None:
            tree = drop(run, range(len(tree.inputs), len(run.inputs)))
        if lowered and self.options.max_width is not None:
            return Plan.of_tree(work.variables, lowered.compiled.tree, peak, len(self.model.variables))
        helpers, target = len(work.sizes) - len(self.model.sizes), self.targets[0] if len(self.targets) == 1 else ()
        observed = sorted(
            v for v, weights in self.question.findings or () if np.count_nonzero(np.frombuffer(weights)) == 1
        )
        live = lowered.compiled.tree.operations if lowered and lowered.compiled.tree.counts else None
        question = target, tuple(observed), simplified is not None, live
        return Plan(work.variables, work.sizes, work.scopes, factors, tree, peak, helpers, *question)
