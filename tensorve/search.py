"""The path search, which `contract` holds since it knows nothing of probability."""

from contract.planning import PathSearch

__all__ = ["PathSearch"]
