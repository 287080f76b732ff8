"""From a dynamic network and a question to a loop: a tree for each kind of slice, joined by the carry.

The carry is the table over all that later slices still need: the shared variables, and the last few copies of each
variable that something reaches back to. Copies from before the first slice are held in their first state.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from contract import Compiled, Operands, Part, PathError, Source, TooLargeError, cached, readable_count
from contract.planning import Order, attach, find_tree
from tensorve.errors import ModelError, suggest
from tensorve.inference.lowering import Lowered
from tensorve.inference.plans import Plan, Scope
from tensorve.inference.question import Options, Question
from tensorve.model import DynamicNetwork, Model
from tensorve.model.dynamic import lagged
from tensorve.model.structure import reached

Leaf = tuple[Scope, Source]


class SequenceLowering:
    """The question's targets are positions in `names`, which starts with the model's variables."""

    def __init__(self, model: DynamicNetwork, question: Question, options: Options, names: Sequence[str]) -> None:
        self.model, self.question, self.options, axes = model, question, options, model.axes
        self.targets = [tuple(names[i] for i in scope) for scope in question.targets or ()]
        scored = [scope for given in question.given for scope in given.scopes]
        depths = dict.fromkeys((name for factor in model.final for name in factor.variables if name in axes.moving), 1)
        for name in (*model.end.variables, *names, *(name for scope in scored for name in scope)):
            variable, lag = axes.split(name)
            depths.update({variable: max(lag, depths.get(variable, 0))} if lag else {})
        earlier = [(variable, lag) for variable in model.variables for lag in range(1, 1 + depths.get(variable, 0))]
        self.names = [*model.variables, *(lagged(*pair) for pair in earlier)]
        self.labels = {name: i for i, name in enumerate(self.names)}
        self.sizes = [len(axes[name]) for name in self.names]
        self.entering = self._scope([*model.shared, *(lagged(*pair) for pair in earlier)])
        self.leaving = self._scope([*model.shared, *(lagged(variable, lag - 1) for variable, lag in earlier)])
        self.cells = prod(self.sizes[label] for label in self.entering)
        if self.cells > min(options.memory // 8, 2**31 - 1):
            raise TooLargeError(
                f"Each step of this sequence hands the next a table over {len(self.entering)} variables, with "
                f"{readable_count(self.cells)} cells, which does not fit in memory. Unroll it, if it is short."
            )
        furthest = max(model.lag, model.reach(name for scope in scored for name in scope))
        kinds = [model.slices[min(t, model.lag)] for t in range(1 + furthest)]
        self.slices = [options.working_model(own, question.is_about_all) for own in (*kinds, model.end)]
        asked = {*model.shared, *depths, *(model.variables[v] for v in question.observed)}
        self.needed = self._needed(asked.union(*self.targets, *scored))
        self.at_start: list[Leaf] = []
        self.by_step: list[tuple[int, Leaf]] = []
        """Leaves that are no factors, each with the first slice that has it."""

    def _scope(self, names: Sequence[str]) -> Scope:
        return tuple(self.labels[name] for name in names)

    def _needed(self, asked: set[str]) -> set[str] | None:
        """The children whose tables bear on the question, or None for all. The others sum to one."""
        if not self.model.is_bayesian or self.question.is_about_all or self.question.traced:
            return None
        parents: dict[str, set[str]] = {}
        for factor in (factor for work in self.slices for factor in work.factors):
            parents.setdefault(factor.variables[-1], set()).update(factor.variables[:-1])
        return reached(asked, lambda name: parents.get(name, ()))

    def _factors(self, work: Model) -> list[tuple[Scope, Any]]:
        """The scope and the factor of each. Helpers get labels of their own."""
        kept = [own for own in work.factors if self.needed is None or own.variables[-1] in self.needed]
        labels = dict(self.labels)
        for name in dict.fromkeys(name for own in kept for name in own.variables if name not in labels):
            labels[name] = len(self.sizes)
            self.sizes.append(len(work.states[name]))
        return [(tuple(labels[name] for name in own.variables), own) for own in kept]

    def _declare_given(self, operands: Operands, present: set[Any]) -> tuple[list[int], dict[str, Source]]:
        """Adds the likelihoods to the leaves. Returns which arrays are used, and the source of each replaced table."""
        model, used, replaced = self.model, list[int](), dict[str, Source]()
        for i, given in enumerate(self.question.given):
            if given.is_table:
                given.check_table({name for work in self.slices for name in work.tables})
                if given.names[0] not in present:
                    continue
            kept = model.tables[given.names[0]] if given.is_table and self.question.keep_zeros else None
            sources = given.declare(operands, lambda name: len(model.axes[name]), kept)
            replaced |= {given.names[0]: sources[0]} if given.is_table else {}
            for scope, source in zip(given.scopes, sources, strict=False):
                if given.by_step:
                    self.by_step.append((model.reach(scope), (self._scope(scope), source)))
                else:
                    self.at_start.append((self._scope(scope), source))
            used.append(i)
        return used, replaced

    def _first_carry(self) -> np.ndarray:
        """Flat over the shared variables, with each earlier copy in its first state."""
        table = np.zeros((prod(len(self.model.states[name]) for name in self.model.shared), 1))
        return np.pad(table + 1, ((0, 0), (0, self.cells // len(table) - 1))).ravel()

    def _slice(self, t: int, leaves: list[Leaf], operands: Operands) -> Part:
        covered = {label for scope, _ in leaves for label in scope}
        free = [v for v, name in enumerate(self.model.variables) if self.needed is None or name in self.needed]
        leaves = leaves + [((v,), operands.constant(np.ones(self.sizes[v]))) for v in free if v not in covered]
        return self._part(leaves, [leaf for lag, leaf in self.by_step if lag <= t], self.leaving)

    def compile(self) -> Lowered:
        question, operands = self.question, Operands()
        *slices, final = map(self._factors, self.slices)
        # A sequence that is being filtered has not ended.
        factors = [*slices, [] if question.causal else final]
        used, replaced = self._declare_given(operands, {factor.name for own in factors for _, factor in own})
        if question.resumed:
            used, (start,) = [*used, -1], operands.argument((self.cells,), by_row=True)
        else:
            start = operands.constant(self._first_carry())
        carry = operands.carry(self.cells)
        at_end = [(self.leaving, operands.target(self.cells))] if question.causal else []
        self.by_step += [(0, ((v,), operands.code(self.sizes[v]))) for v in question.observed]
        for scope in map(self._scope, self.targets):
            self.by_step.append((0, (scope, operands.target(prod(self.sizes[v] for v in scope), by_step=True))))

        *steps, end = ([(s, replaced.get(f.name) or operands.constant(f.table)) for s, f in own] for own in factors)
        parts = [
            self._part([(self.entering, start)], self.at_start, self.entering),
            *(self._slice(t, [(self.entering, carry), *leaves], operands) for t, leaves in enumerate(steps)),
            self._part([(self.leaving, carry), *end], at_end, ()),
        ]
        compiled = Compiled(
            *parts[-2],
            operands,
            semiring=question.semiring,
            limits=self.options,
            traced=question.traced,
            reused=True,
            differentiable=question.differentiable,
            parts=parts,
            causal=question.causal,
            resumed=question.resumed,
        )
        return Lowered(question, compiled, used, {}, None, [])

    def _part(self, leaves: list[Leaf], extras: list[Leaf], output: Scope) -> Part:
        """`extras` are attached to a tree that is planned without them, unless they link variables."""
        scopes = [set(scope) for scope, _ in leaves]
        links = [leaf for leaf in extras if not any(own.issuperset(leaf[0]) for own in scopes)]
        leaves, extras = leaves + links, [leaf for leaf in extras if leaf not in links]
        inputs, options = tuple(scope for scope, _ in leaves), self.options

        def search() -> Any:
            effort: dict[str, Any] = {"max_operations": options.operations, "threads": options.threads}
            return find_tree(inputs, output, self.sizes, self._method(), runs=self.question.runs, **effort)

        tree = cached(self.model, options.key(inputs, output, tuple(self.sizes)), search)
        tree = attach(tree, [scope for scope, _ in extras], range(1, len(leaves)))
        return Part(tree, [source for _, source in leaves + extras])

    def _method(self) -> Any:
        optimize = self.options.optimize
        if isinstance(optimize, Plan) or self.options.is_path:
            raise PathError("A path or a plan is for a model of fixed length. Give a method, or an order of names.")
        for name in optimize if isinstance(optimize, tuple) else ():
            if name not in self.labels:
                raise ModelError(f"The order names {name!r}, which is not in a slice. {suggest(name, self.labels)}")
        return Order(self._scope(optimize)) if isinstance(optimize, tuple) else optimize

    def plan(self, lowered: Lowered) -> Plan:
        """Of the repeated slice. Its first operand is the carry."""
        return Plan.of_tree(self.names, lowered.compiled.tree, lowered.compiled.peak_memory(), len(self.names))
