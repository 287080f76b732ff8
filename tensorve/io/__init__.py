"""Model files, and tables of cases."""

from tensorve.io.formats import read
from tensorve.io.uai import read_evidence

__all__ = ["read", "read_evidence"]
