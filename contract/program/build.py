"""Writes the forward pass, the adjoint pass and their tangents as one program, for every machine and semiring."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2, prod
from typing import Any

import numpy as np

from contract import thresholds
from contract.program.circuit import NONE, Circuit, Dense, Operation, Pattern, Terms
from contract.program.layout import DenseJoin, Layout, Step
from contract.program.network import ARGUMENT_PORTS, BY_STEP, UNIT, Form, Network, Port, Slot, Source
from contract.program.stage import Stage
from contract.program.trace import Choice, ListedChoice, Operand, build_trace

Tables = dict[Port, list[int]]
"""The table of each block."""


class Sum:
    """Adds products in short runs, then the runs in runs, and so on. A run's operations are side by side."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.products: list[tuple[Pattern, int, int]] = []
        self.runs: Sum | None = None

    def add(self, pattern: Pattern, x: int, y: int) -> None:
        if len(self.products) == thresholds.LONGEST_CHAIN:
            self._carry()
        self.products.append((pattern, x, y))

    def add_table(self, table: int) -> None:
        self.add(self.circuit.copy_pattern(table), self.circuit.one, table)

    def _emit(self) -> int:
        table = NONE
        for product in self.products:
            table = self.circuit.dot(*product, table)
        self.products = []
        return table

    def _carry(self) -> "Sum":
        table, self.runs = self._emit(), self.runs or Sum(self.circuit)
        self.runs.add_table(table)
        return self.runs

    def result(self) -> int:
        return self._carry().result() if self.runs else self._emit()


class Passes:
    """Writes the forward pass at once. A table is divided by its sum where its magnitude may have drifted by
    `range_bits`, and so is the root; with None, nothing is."""

    def __init__(
        self, circuit: Circuit, network: Network, layout: Layout, tables: Tables, range_bits: float | None
    ) -> None:
        self.circuit, self.network, self.layout, self.tables = circuit, network, layout, tables
        self.values: list[int] = []
        self.divisors: dict[int, int] = {}
        self.power_sums: dict[int, tuple[DenseJoin, int]] = {}
        spans = enumerate(network.magnitudes)
        constant_drift = {Source(Port.CONSTANT, i): min(span, thresholds.MOST_CONSTANT_DRIFT) for i, (_, span) in spans}
        values, drift = self.values, list[float]()
        for index, node in enumerate(layout.nodes):
            if isinstance(node, Step) and isinstance(node.join, DenseJoin) and node.join.halvings:
                value, bits = self._power_sum(index, node.y, node.join), 0.0
            elif isinstance(node, Step):
                pattern = node.join.forward
                value = circuit.dot(pattern, values[node.x], values[node.y])
                bits = drift[node.x] + drift[node.y] + log2(max(1, pattern.operations / max(1, pattern.size)))
            else:
                value = circuit.one if node == UNIT else tables[node.port][node.block]
                bits = thresholds.ARGUMENT_DRIFT if node.port in ARGUMENT_PORTS else constant_drift.get(node, 0.0)
            if range_bits is not None and (bits > range_bits or index == len(layout.nodes) - 1):
                self.divisors[index] = circuit.total(value)
                value, bits = circuit.divide(value, self.divisors[index]), 0.0
            values.append(value)
            drift.append(bits)
        circuit.fixed.update(self.divisors.values() if network.open else ())

    def _power_sum(self, index: int, operand: int, join: DenseJoin) -> int:
        """By squaring and square roots. The operand is rescaled first, since that would multiply its drift."""
        circuit, table = self.circuit, self.values[operand]
        if operand not in self.divisors:
            self.divisors[operand] = circuit.total(table)
            self.values[operand] = table = circuit.divide(table, self.divisors[operand])
        for _ in range(join.halvings):
            table = circuit.multiply(table, table)
        table = circuit.dot(join.forward, circuit.one, table)
        for _ in range(join.halvings):
            table = circuit.multiply(table, circuit.inverse_root(table))
        self.power_sums[index] = join, table
        return table

    def _through_power_sum(self, index: int, operand: int, adjoint: int) -> tuple[Pattern, int, int]:
        """The slope of a power sum is `(operand / result) ** (power - 1)`."""
        circuit, (join, result) = self.circuit, self.power_sums[index]
        root = circuit.inverse_root(result)
        slope = ratio = circuit.dot(join.spread, circuit.multiply(root, root), self.values[operand])
        for _ in range(join.halvings - 1):
            slope = circuit.multiply(slope, ratio := circuit.multiply(ratio, ratio))
        return join.spread, adjoint, slope

    def add_adjoints(self, ports: Slot, sums: dict[Source, Sum], seed: int = NONE) -> None:
        """Adds to `sums` the adjoints of the leaves of `ports`. That of the root is `seed`, or else all ones.

        An adjoint is divided by what its table was divided by, so that the two always have an inner product of one.
        """
        circuit, nodes, values, uses = self.circuit, self.layout.nodes, self.values, Counter(self.network.sources)
        wanted: list[bool] = []
        for node in nodes:
            wanted.append(wanted[node.x] or wanted[node.y] if isinstance(node, Step) else node.port in ports)
        adjoints: dict[int, tuple[Pattern, int, int]] = {}
        if nodes and wanted[-1]:
            ones = Dense((circuit.sizes[values[-1]],), (), (), (0,)), circuit.one, circuit.one
            adjoints[len(nodes) - 1] = ones if seed == NONE else (circuit.copy_pattern(seed), circuit.one, seed)
        for index in reversed(range(len(nodes))):
            if index not in adjoints:
                continue
            node, product = nodes[index], adjoints.pop(index)
            if index in self.divisors:
                adjoint = circuit.divide(circuit.dot(*product), self.divisors[index])
                product = circuit.copy_pattern(adjoint), circuit.one, adjoint
            if isinstance(node, Step) and index in self.power_sums:
                adjoints[node.y] = self._through_power_sum(index, node.y, circuit.dot(*product))
            elif isinstance(node, Step):
                adjoint = circuit.dot(*product)
                for operand, pattern, other in node.adjoints():
                    if wanted[operand]:
                        adjoints[operand] = pattern, values[other], adjoint
            elif uses[node] > 1:
                sums.setdefault(node, Sum(circuit)).add(*product)
            else:
                # The adjoint of a table that is used once is taken at once, while its operands are in the cache.
                sums.setdefault(node, Sum(circuit)).add_table(circuit.dot(*product))

    def doubt(self, carried: int, least: int) -> int:
        """A bound on what underflow has taken from each cell of the root, given that for the carry.

        `least` is one cell that bounds what it can take from any table before that is divided.
        """
        circuit, values, doubts = self.circuit, self.values, list[int]()
        for index, node in enumerate(self.layout.nodes):
            doubt = carried if not isinstance(node, Step) and node.port is Port.CARRY else NONE
            if isinstance(node, Step):
                x, y = doubts[node.x], doubts[node.y]
                for pair in (x, values[node.y]), (values[node.x], y), (x, y):
                    doubt = doubt if NONE in pair else circuit.dot(node.join.forward, *pair, doubt)
            if index in self.divisors:
                everywhere = Dense((circuit.sizes[values[index]],), (), (), (0,))
                doubt = circuit.divide(circuit.dot(everywhere, least, circuit.one, doubt), self.divisors[index])
            doubts.append(doubt)
        return doubts[-1]

    def choices(self) -> list[Choice | ListedChoice]:
        """Those of a trace. The labels of the tree's output have their states already."""
        (nodes, scopes, stored, _, listed), tree = self.layout, self.network.tree
        one, operands = Operand(self.circuit.one, ()), list(map(Operand, self.values, scopes, stored))
        found: list[Choice | ListedChoice] = [
            Choice(root, one, root.scope) for root in operands[-1:] if not tree.output
        ]
        compact = (index for index, own in listed.items() if own.compact)
        spares = {index: label for label, index in enumerate(compact, len(tree.sizes))}
        for index, node in reversed(list(enumerate(nodes))):
            if isinstance(node, Step) and index in listed:
                terms, known = node.join.forward.terms, (spares[index],) if index in spares else scopes[index]
                cells = {spares[own]: at for own, at in ((node.x, terms.x), (node.y, terms.y)) if own in spares}
                found.append(
                    ListedChoice(self.values[node.x], self.values[node.y], known, terms, listed[index].states | cells)
                )
            elif isinstance(node, Step):
                summed = (
                    label for label in dict.fromkeys(scopes[node.x] + scopes[node.y]) if label not in scopes[index]
                )
                found.append(Choice(operands[node.x], operands[node.y], tuple(summed)))
        found += (self._follower(*own) for own in self.network.followers if tree.sizes[own[0][-1]] > 1)
        return [choice for choice in found if self._is_made(choice)]

    def _follower(self, scope: tuple[int, ...], source: Source) -> Choice | ListedChoice:
        network, table, one = self.network, self.tables[source.port][source.block], self.circuit.one
        labels = tuple(label for label in scope if network.tree.sizes[label] > 1)
        if source not in network.relations:
            return Choice(Operand(table, labels, network.supports.get(source)), Operand(one, ()), scope[-1:])
        shape, codes = network.relations[source].shape, network.relations[source].codes
        rows, entries = np.ravel_multi_index(tuple(codes[:-1]), shape[:-1]), np.arange(codes.shape[1], dtype=np.int32)
        terms = Terms.gather(prod(shape[:-1]), rows + 0 * entries, entries, 0 * entries)
        return ListedChoice(table, one, labels[:-1], terms, {scope[-1]: codes[-1][terms.x]})

    def _is_made(self, choice: Choice | ListedChoice) -> bool:
        """Under an order constraint, only the last phase's labels are chosen, unless lists lead the way to them."""
        tree, labels = self.network.tree, choice.labels if isinstance(choice, Choice) else tuple(choice.states)
        return bool(labels and (not tree.phases or self.layout.listed or labels[0] in tree.phases[-1].labels))


Results = list[list[int]]
"""For each part of a network, the table of each block of the result, or `NONE` for zeros."""


@dataclass(frozen=True, eq=False)
class Program:
    """Two stages: `shared` runs once a call and hands its outputs to `rows`, which runs once a row.

    A stage's inputs are its ports and then the directions of `form`, in order; `shared` starts with `constants`.
    The outputs of `rows` are the `divisors`, whose product with `2 ** exponent` is the total, then the ports of the
    result. Those of an open network have been divided by that total.

    A looped network runs `loop` in place of `rows`, which is then its largest stage. It has an exponent for each part.
    """

    network: Network
    form: Form
    shared: Stage
    rows: Stage
    constants: np.ndarray
    exponent: Any
    divisors: int
    loop: Any = None

    @cached_property
    def stages(self) -> list[Stage]:
        """All that run by rows."""
        return [stretch.stage for stretch in self.loop.stretches] if self.loop else [self.rows]

    @cached_property
    def widest(self) -> int:
        """The most terms of a choice, if there is a trace."""
        return max((stage.trace.widest for stage in self.stages if stage.trace), default=0)

    @cached_property
    def span_of_constants(self) -> tuple[float, float]:
        """The least that is positive, and the largest."""
        # The bits tell a zero from a subnormal number, which within XLA reads as one.
        positive = self.constants[self.constants.view(np.int64) > 0]
        return float(positive.min(initial=1)), float(positive.max(initial=0))

    def work(self, steps: int, draws: int = 0) -> int:
        """For one row, with a draw counted as on a CPU."""
        stages = self.loop.repeated if self.loop else self.stages
        return steps * sum(stage.work + 16 * draws * stage.draw_work for stage in stages)


class Builder:
    """`range_bits` is as for `Passes`."""

    def __init__(self, network: Network, layouts: Sequence[Layout], form: Form, range_bits: float | None) -> None:
        self.network, self.layouts, self.form, self.range_bits = network, layouts, form, range_bits
        self.logarithmic = network.semiring.logarithmic
        self.circuit = circuit = Circuit()
        self.tables: Tables = {
            port: [circuit.table(size, shared=port is Port.CONSTANT) for size in network.sizes(port)]
            for port in (Port.CONSTANT, Port.CODES, Port.CARRY)
        }
        self.tables |= self.targets()
        self.scalars = {circuit.minus_one: -1.0, circuit.minus_half: -0.5}
        self.arguments: list[int] = []
        self.step_arguments: list[int] = []
        for port in self.inner((Port.SHARED, Port.ROWS)):
            self.tables[port] = self.argument(port, signed=False)
        self.passes = self.forward(self.tables)

    def targets(self) -> Tables:
        ports = self.inner((Port.TARGETS,))
        tables = {port: [self.circuit.table(size, shared=True) for size in self.network.sizes(port)] for port in ports}
        self.circuit.ones.update(*tables.values())
        return tables

    def forward(self, tables: Tables) -> list[Passes]:
        pairs = zip(self.network.each, self.layouts, strict=True)
        return [Passes(self.circuit, part, layout, tables, self.range_bits) for part, layout in pairs]

    def inner(self, ports: Slot) -> Slot:
        """With the ports that follow these in a loop."""
        return tuple(own for port in ports for own in (port, BY_STEP.get(port)) if own is not None)

    def blocks(self, ports: Slot) -> list[Source]:
        return [Source(port, i) for port in self.inner(ports) for i in range(len(self.network.sizes(port)))]

    def argument(self, port: Port, *, signed: bool) -> list[int]:
        shared = not self.form.by_row(port)
        tables = [self.circuit.table(size, shared=shared, signed=signed) for size in self.network.sizes(port)]
        (self.step_arguments if port in BY_STEP.values() else self.arguments).extend(tables)
        return tables

    def program(self) -> Program:
        circuit, network, (passes,), (results,) = self.circuit, self.network, self.passes, self.results()
        divisors = list(passes.divisors.values()) or [circuit.one]
        traced = network.traced and self.form.is_value
        trace, kept = build_trace(network.tree.sizes, passes.choices()) if traced else (None, [])
        outputs = circuit.simplify([t if t == NONE else circuit.by_row(t) for t in divisors + results] + kept)
        outputs, kept = outputs[: len(outputs) - len(kept)], outputs[len(outputs) - len(kept) :]
        sizes = [1] * len(divisors) + [size for port in self.form.ports for size in network.sizes(port)]
        by_row = [operation for operation in circuit.operations if not circuit.shared[operation.out]]
        shared, constants, exponent = self.shared_stage(by_row, kept)
        rows = Stage(
            circuit,
            by_row,
            inputs=[table for table in self.arguments if not circuit.shared[table]],
            outputs=list(zip(outputs, sizes, strict=True)),
            one=circuit.row_one,
            codes=self.tables[Port.CODES],
            handed=[table for table, _ in shared.outputs],
            trace=trace,
            kept=kept,
        )
        return Program(network, self.form, shared, rows, constants, int(exponent), len(divisors))

    def shared_stage(self, by_row: list[Operation], wanted: list[int]) -> tuple[Stage, np.ndarray, Any]:
        """It hands over what `by_row` reads and what is `wanted`. Also returns its constants, and their exponent."""
        circuit, network = self.circuit, self.network
        wanted = [circuit.one, *(operation.x for operation in by_row), *wanted]
        handed = [table for table in dict.fromkeys(wanted) if circuit.shared[table]]
        read = {*handed, *(table for operation in circuit.operations for table in operation[2:])}
        exponents = [0 if self.range_bits is None else exponent for exponent, _ in network.magnitudes]
        constants = [
            np.ldexp(table.ravel(), -e) if e else table.ravel()
            for table, e in zip(network.constants, exponents, strict=True)
        ]
        ones, scalars = sorted(circuit.ones & read), sorted(self.scalars.keys() & read)
        constants += [np.ones(sum(circuit.sizes[table] for table in ones)), np.array([*map(self.scalars.get, scalars)])]
        stage = Stage(
            circuit,
            [operation for operation in circuit.operations if circuit.shared[operation.out]],
            inputs=self.tables[Port.CONSTANT] + ones + scalars + [t for t in self.arguments if circuit.shared[t]],
            outputs=[(table, circuit.sizes[table]) for table in handed],
            one=circuit.one,
        )
        return stage, np.concatenate(constants), network.block_uses[Port.CONSTANT] @ np.array(exponents, np.int64)

    def results(self) -> Results:
        if not self.form.is_value:
            return self.derivative()
        circuit, mirrored = self.circuit, self.network.mirrored
        ports = (*self.form.ports, *{source.port for source in mirrored.values()})
        places = {source: i for i, source in enumerate(self.blocks(ports))}
        order = [places[mirrored.get(source, source)] for source in self.blocks(self.form.ports)]
        targets = [[found[i] for i in order] for found in self.gradient(ports)]
        if self.network.open:
            return targets
        # They sum to one already, but only up to the rounding of a long pass; this makes a whole share exactly 1.
        return [[t if t == NONE else circuit.divide(t, circuit.total(t)) for t in own] for own in targets]

    def gradient(self, ports: Slot, weight: int = NONE) -> Results:
        """Of F, times any `weight`, with respect to each block of `ports`, by one pass back through the tree."""
        sums: dict[Source, Sum] = {}
        self.passes[0].add_adjoints(ports, sums)
        found = self.from_adjoints(ports, sums)
        return [found if weight == NONE else [t if t == NONE else self.circuit.scale(weight, t) for t in found]]

    def from_adjoints(self, ports: Slot, sums: dict[Source, Sum]) -> list[int]:
        found = [(self.tables[s.port][s.block], sums[s].result() if s in sums else NONE) for s in self.blocks(ports)]
        return [self.circuit.multiply(table, g) if g != NONE and self.logarithmic else g for table, g in found]

    def derivative(self) -> Results:
        circuit, form = self.circuit, self.form
        given = {
            i: [table for port in self.inner(slot) for table in self.argument(port, signed=True)]
            for i, slot in enumerate(form.given)
        }
        weight = given.pop(form.given.index((Port.WEIGHT,)))[0] if (Port.WEIGHT,) in form.given else NONE
        directions = [(form.given[i], tables) for i, tables in given.items()]
        if form.hole != (Port.WEIGHT,):
            results = self.gradient(form.hole, weight)
        else:
            # F is the sum of the divisors' logarithms.
            divisors, results = [list(passes.divisors.values()) for passes in self.passes], []
            for own, changes in zip(divisors, self.tangents(*directions.pop(), divisors), strict=True):
                total = Sum(circuit)
                for divisor, change in zip(own, changes, strict=True):
                    if change != NONE:
                        total.add_table(circuit.divide(change, divisor))
                results.append([total.result()])
        for slot, tables in directions:
            results = self.tangents(slot, tables, results)
        return results

    def tangents(self, slot: Slot, directions: list[int], results: Results) -> Results:
        found = iter(self.circuit.differentiate(lambda: self.seeds(slot, directions), sum(results, [])))  # noqa: RUF017
        return [[next(found) for _ in own] for own in results]

    def seeds(self, slot: Slot, directions: list[int]) -> dict[int, int]:
        pairs = zip((self.tables[port][block] for port, block in self.blocks(slot)), directions, strict=True)
        return {table: self.circuit.multiply(table, v) if self.logarithmic else v for table, v in pairs}
