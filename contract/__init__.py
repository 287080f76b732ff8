"""Tensor contraction over semirings. Knows nothing of probability."""
