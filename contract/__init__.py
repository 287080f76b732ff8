"""Tensor contraction over semirings. Knows nothing of probability."""

from contract._einsum import einsum
from contract.errors import Error, ExpressionError, PathError, TooLargeError
from contract.expression import Expression
from contract.planning import PathSearch
from contract.semirings import Semiring

__all__ = ["Error", "Expression", "ExpressionError", "PathError", "PathSearch", "Semiring", "TooLargeError", "einsum"]
