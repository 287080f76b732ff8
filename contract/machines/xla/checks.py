"""Which tables of a stage must be checked for range. In XLA each check is a pass over memory, and a kernel.

With fixed tables and codes alone, the positive cells of each table lie between `2 ** -low` and `2 ** high` in every
row. A product is safe while the lows of its operands add up to no more than the exponent holds. Only where they would
is an operand checked, which raises its bound to the floor in every row that passes.
"""

from collections import defaultdict
from math import log2

import numpy as np

from contract.algebra.arithmetic import Array
from contract.program.stage import Stage


def tables_to_check(stage: Stage, handed: Array, floor: float) -> set[int]:
    """`handed` are the handed cells, which are a NumPy array if they are known."""
    sizes, signed = stage.circuit.sizes, stage.circuit.signed
    if stage.inputs or stage.circuit.roots or not isinstance(handed, np.ndarray):
        return {out for out, *_ in stage.operations if not signed[out]}

    low: dict[int, float] = defaultdict(float)
    high: dict[int, float] = defaultdict(float)
    for table, start in stage.handed_starts.items():
        values = handed[start : start + sizes[table]]
        low[table], high[table] = -log2(values.min(initial=1, where=values > 0)), log2(values.max(initial=1))
    half, checked = -log2(floor), set()
    totals: dict[int, int] = {}

    def make_room(table: int, bits: float) -> None:
        if low[table] > half and low[table] + bits > 2 * half:
            low[table] = half
            checked.add(table)

    for out, pattern, x, y, base in stage.operations:
        if pattern is None:
            # The runtime checks that no divisor is above the inverse of the floor.
            make_room(x, drop := min(high[y], half))
            low[out], high[out] = low[x] + drop, 0 if totals.get(y) == x else high[x] + low[y]
            continue
        for one, other in sorted([(x, y), (y, x)], key=lambda pair: -low[pair[0]]):
            make_room(one, low[other])
        low[out] = max(low[x] + low[y], low[base])
        high[out] = max(high[x] + high[y] + log2(max(1, pattern.longest)), high[base]) + (base >= 0)
        if pattern is stage.circuit.total_pattern(y) and x == stage.circuit.one:
            totals[out] = y
    return checked
