"""Exact inference in discrete graphical models, as tensor contraction."""

from contract.errors import Error, TooLargeError
from tensorve.errors import EvidenceError, FormatError, ImpossibleEvidenceError, ModelError
from tensorve.io import read, read_evidence
from tensorve.model import EXAMPLES, BayesianNetwork, Factor, MarkovNetwork, Model, example

__all__ = [
    "EXAMPLES",
    "BayesianNetwork",
    "Error",
    "EvidenceError",
    "Factor",
    "FormatError",
    "ImpossibleEvidenceError",
    "MarkovNetwork",
    "Model",
    "ModelError",
    "TooLargeError",
    "example",
    "read",
    "read_evidence",
]
