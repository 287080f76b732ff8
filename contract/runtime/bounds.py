"""What can be known in advance about the range of a program that has fixed tables and takes codes alone."""

from collections import Counter
from math import log2

import numpy as np

from contract import thresholds
from contract.algebra.arithmetic import LN2, Arithmetic, Linear, MaxPlus
from contract.machines.base import Outcome
from contract.machines.numpy import NumpyMachine
from contract.program import Form, Port, Program
from contract.program.stage import Stage
from contract.runtime.engine import Engine
from contract.runtime.rounding import has_arguments, rounding_share

_SPARE_BITS = 8
_HOPELESS = 4
"""The lightest assignment is not sought if the tables' smallest entries together pass the range this many times."""


def stays_in_range(program: Program, dtype: np.dtype) -> bool:
    """A proof that no row can lose range. Where it holds, a device checks and redoes nothing.

    Let no assignment of positive weight weigh less than `2 ** -low`, and no sum of products of the tables exceed
    `2 ** high`. A cell that bears on a result is then zero, or a sum over such assignments divided by others, so it
    lies within `low + 2 * high` bits of one.
    """
    network, stage = program.network, program.rows
    if has_arguments(program) or stage.circuit.roots:
        return False
    if (key := ("in range", dtype)) not in stage.prepared:
        tables = [np.ldexp(table, -e) for table, (e, _) in zip(network.constants, network.magnitudes, strict=True)]
        room = -np.finfo(dtype).minexp - _SPARE_BITS - 2 * _high(program, tables)
        spans = [-log2(table.min(initial=1, where=table > 0)) for table in tables]
        low = network.block_uses[Port.CONSTANT] @ np.array(spans)
        # A follower's table is in no product, but its entries are compared.
        stage.prepared[key] = max(spans, default=0) <= room and (
            low <= room or (low <= _HOPELESS * room and _lightest(program) <= room)
        )
    return stage.prepared[key]


def _high(program: Program, tables: list[np.ndarray]) -> float:
    """Sums a table's last label out first wherever no other table has it, and bounds the rest by their maxima."""
    network, sizes = program.network, program.network.tree.sizes
    leaves = zip(network.tree.inputs, network.sources, strict=True)
    left = [(scope, tables[s.block]) for scope, s in leaves if s.port is Port.CONSTANT and s.block >= 0]
    holders = Counter(label for scope, _ in left for label in scope)
    owners = {scope[-1]: i for i, (scope, _) in enumerate(left) if scope}
    free = {label for scope in network.tree.inputs for label in scope}
    largest = [table.max() for _, table in left]
    pending = [label for label in owners if holders[label] == 1]
    for label in pending:
        scope, table = left[owners[label]]
        largest[owners[label]] = table.reshape(-1, sizes[label]).sum(axis=1).max()
        free.remove(label)
        holders.subtract(scope)
        pending += [other for other in scope[:-1] if holders[other] == 1 and other in owners]
    return sum(log2(max(1, top)) for top in largest) + sum(log2(sizes[label]) for label in free)


def _lightest(program: Program) -> float:
    """`low` itself: the program's value in max-sum, on the inverses of the entries and with no codes."""
    inverses = np.where(program.constants > 0, 1 / np.clip(program.constants, 1e-308, 1), 0)
    forward = program.rows.only(program.divisors)
    return float(_without_codes(MaxPlus(np, np.float64), program.shared, forward, inverses).outputs[0].sum()) / LN2


def _without_codes(arithmetic: Arithmetic, shared: Stage, rows: Stage, constants: np.ndarray) -> Outcome:
    machine, codes, nothing = NumpyMachine(), np.full((1, len(rows.codes)), -1, np.int32), (np.zeros((1, 0)),)
    with np.errstate(all="ignore"):
        handed = machine.run(
            arithmetic, shared, codes[:, :0], arithmetic.constant(constants[None]), Outcome(nothing, None)
        )
        return machine.run(arithmetic, rows, codes, nothing, handed)


def float32_suffices(engine: Engine, form: Form) -> bool:
    """Whether its rounding stays within 1e-5, and it will seldom lose range: the row with no codes leaves half of
    the range to them. The range must still be checked."""
    if engine.program(form).rows.work > thresholds.FLOAT32_WORK or rounding_share(engine.program(form)) > 1:
        return False
    if rounding_share(program := engine.program(form, np.dtype(np.float32))) > 1:
        return False
    stage = program.rows
    found = _without_codes(Linear(np, np.float64), program.shared, stage.only(len(stage.outputs)), program.constants)
    least = program.constants.min(initial=1, where=program.constants > 0)
    return bool(min(found.smallest[0] ** 2, least) >= Linear(np, np.float32).floor)
