"""What a search minimises, and the model of running time."""

from __future__ import annotations

from dataclasses import dataclass

from contract.planning.tree import Tree

# A step takes operations * SECONDS_PER_OPERATION + (cells read + cells written) * SECONDS_PER_CELL + SECONDS_PER_STEP.
# The first two are a least-squares fit, in relative error, to single questions on twelve UAI instances.
SECONDS_PER_OPERATION = 0.2e-9
SECONDS_PER_CELL = 0.85e-9
SECONDS_PER_STEP = 0.1e-6

# Counts are exact integers of any size, and a float ends at 2 ** 1024.
_HUGE = 1 << 900


@dataclass(frozen=True)
class Objective:
    """A step costs its operations plus `per_cell * cells ** exponent`, for the cells of its result.

    An exponent above 1 is a smooth stand-in for the largest table, by which finished trees are then ranked.
    """

    per_cell: float = 0.0
    exponent: int = 1

    def rank(self, tree: Tree) -> tuple[int, int]:
        """A key that sorts better trees first."""
        if self.exponent > 1:
            return tree.largest, tree.operations
        numerator, denominator = float(self.per_cell).as_integer_ratio()
        return tree.operations + tree.cells * tree.slices * numerator // denominator, tree.cells


# Every intermediate is written once and read once. Reading the operands costs the same in every tree.
TIME = Objective(2 * SECONDS_PER_CELL / SECONDS_PER_OPERATION)
OBJECTIVES = {"flops": Objective(), "size": Objective(1.0, 2), "time": TIME}


def estimate_seconds(tree: Tree) -> float:
    """The modelled time of one forward pass, over all slices."""
    traffic = (sum(tree.node_cells) + tree.cells) * tree.slices
    return (
        min(tree.operations, _HUGE) * SECONDS_PER_OPERATION
        + min(traffic, _HUGE) * SECONDS_PER_CELL
        + min(len(tree.merges) * tree.slices, _HUGE) * SECONDS_PER_STEP
    )


def avoidable_seconds(tree: Tree) -> float:
    """The part of one pass that a better tree might save. Every tree has to read the operands."""
    operands = min(sum(tree.node_cells[: len(tree.inputs)]), _HUGE)
    if tree.operations <= 2 * operands:
        return 0.0
    unavoidable = operands * (SECONDS_PER_OPERATION + SECONDS_PER_CELL) + len(tree.merges) * SECONDS_PER_STEP
    return max(estimate_seconds(tree) - unavoidable, 0.0)
