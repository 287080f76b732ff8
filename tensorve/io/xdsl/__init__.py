"""GeNIe's XDSL: networks with noisy and deterministic nodes, dynamic networks, and influence diagrams."""

from tensorve.io.xdsl.reading import read
from tensorve.io.xdsl.writing import write

HOLDS = "diagrams", "dynamic networks", "parameters"

__all__ = ["HOLDS", "read", "write"]
