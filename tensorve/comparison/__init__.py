"""Elimination orders and contraction paths for one question, side by side."""

from tensorve.comparison.compare import compare_paths
from tensorve.comparison.methods import DEFAULT_METHODS
from tensorve.comparison.results import Comparison, Row, Step

__all__ = ["DEFAULT_METHODS", "Comparison", "Row", "Step", "compare_paths"]
