"""Whether float32 has digits enough for a program that has fixed tables and takes codes alone.

No term is negative, so nothing cancels: each rounding moves the weight of an assignment by a known fraction. The
total's logarithm then moves by their sum at most, and a share of the total by half of that. Roundings of different
numbers add up as random errors do. Those that repeat, in equal tables or equal parts of the tree, all go the
same way.
"""

from collections import Counter
from math import hypot, inf, log2, sqrt
from typing import Any

import numpy as np

from contract.algebra.arithmetic import FLOAT32_RUN, Linear
from contract.machines.base import Outcome
from contract.machines.numpy import NumpyMachine
from contract.program import Program

_PROMISED, _USUAL_ROUNDING, _DEVIATIONS = 1e-5, 2.5e-8, 4
_DIGITS = 24


def has_arguments(program: Program) -> bool:
    return bool(program.rows.inputs) or program.shared.input_cells > len(program.constants)


def rounding_share(program: Program) -> float:
    """How much of the promised error may fall on the total's logarithm. Half as much falls on its shares.

    The shared stage is taken to run in float64. Range is another matter, and must still be checked.
    """
    network, stage = program.network, program.rows
    if has_arguments(program) or stage.circuit.roots or network.open or network.parts or network.picks_best:
        return inf
    if "rounding" not in stage.prepared:
        with np.errstate(all="ignore"):
            stage.prepared["rounding"] = _error(program)
    return stage.prepared["rounding"] / _PROMISED


def _error(program: Program) -> float:
    stage, sizes, nothing = program.rows, program.rows.circuit.sizes, Outcome((np.zeros((1, 0)),), None)
    codes, constants = np.zeros((1, 0), np.int32), (program.constants[None],)
    ((handed,),) = NumpyMachine().run(Linear(np, np.float64), program.shared, codes, constants, nothing).outputs
    # Tables that are equal, or are made alike from equal ones, have the same kind.
    kinds: dict[int, Any] = {table: sizes[table] for table in (*stage.codes, stage.one)}
    digits, errors = dict.fromkeys(kinds, 0.0), dict[Any, float]()
    for table, start in stage.handed_starts.items():
        cells = handed[start : start + sizes[table]]
        cells = np.sort(cells[cells > 0])
        kinds[table], digits[table] = hash(cells.tobytes()), _digits(cells)
        errors[kinds[table]] = abs(cells.astype(np.float32) / cells - 1).max(initial=0)
    uses, forward = Counter[Any](), {operation.out for operation in stage.only(program.divisors).operations}
    divisors = {table for table, _ in stage.outputs[: program.divisors]}
    backward: dict[int, float] = {}
    for out, pattern, x, y, _ in stage.operations:
        terms = max(1, pattern.longest) if pattern else 1
        kinds[out] = hash((sizes[out], terms, kinds[x], kinds[y]))
        digits[out] = digits[x] + digits[y] + log2(terms) if pattern else _DIGITS + 1
        # A product with a code is exact, and the rounding of a divisor cancels.
        is_exact = digits[out] <= _DIGITS or (out in divisors and terms > 1 and x == stage.handed[0])
        error = _DEVIATIONS * _USUAL_ROUNDING * sqrt(0 if is_exact else _roundings(terms) - (not digits[x] * digits[y]))
        if out in forward:
            uses.update([kinds[out], *[kinds[x]] * (x in stage.handed_starts)])
            errors[kinds[out]] = error
        else:
            backward[out] = hypot(error, max(backward.get(x, 0), backward.get(y, 0)))
    tables = {kinds[table] for table in stage.handed}
    # The rounding of a table is known, and its largest stands for all its cells, so it needs less of a margin.
    own = (count * errors[kind] * (2 if kind in tables else 1) for kind, count in uses.items())
    return hypot(*own, max(backward.values(), default=0))


def _roundings(terms: int) -> float:
    """The independent ones that a sum is as bad as. A run of equal terms is rounded one way for long stretches."""
    runs = min(terms, FLOAT32_RUN), (terms - 1) // FLOAT32_RUN
    return sum(length + (length / 8) ** 2 for length in runs)


def _digits(ascending: np.ndarray) -> float:
    """The binary digits that these numbers span together, or more than float32 has."""
    if not len(ascending):
        return 0
    scaled = np.ldexp(ascending, _DIGITS - np.frexp(ascending[-1])[1])
    if (scaled != np.floor(scaled)).any() or not scaled[0]:
        return _DIGITS + 1
    every = int(np.bitwise_or.reduce(scaled.astype(np.int64)))
    return log2(scaled[-1] / (every & -every))
