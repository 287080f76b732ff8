"""Exact inference in discrete graphical models, as tensor contraction."""

from importlib import import_module
from typing import Any

from contract.errors import Error, ExpressionError, PathError, TooLargeError
from contract.planning import PathSearch
from tensorve.errors import EvidenceError, FormatError, ImpossibleEvidenceError, ModelError
from tensorve.inference import (
    Einsum,
    Explanation,
    Plan,
    Posterior,
    Query,
    Sensitivity,
    Stacked,
    compile,
    entropy,
    expression,
    marginal_map,
    marginals,
    max_marginals,
    mpe,
    mutual_information,
    plan,
    rank_observations,
    sample,
    sensitivity,
    top_k,
)
from tensorve.io import read, read_evidence
from tensorve.model import (
    EXAMPLES,
    BayesianNetwork,
    Factor,
    MarkovNetwork,
    Model,
    NoisyMax,
    chain,
    copies,
    do,
    example,
    noisy_max,
    noisy_or,
    pad_chain,
    plate,
    unroll,
)

__all__ = [
    "EXAMPLES",
    "BayesianNetwork",
    "Einsum",
    "Error",
    "EvidenceError",
    "Explanation",
    "ExpressionError",
    "Factor",
    "FormatError",
    "ImpossibleEvidenceError",
    "MarkovNetwork",
    "Model",
    "ModelError",
    "NoisyMax",
    "PathError",
    "PathSearch",
    "Plan",
    "Posterior",
    "Query",
    "Sensitivity",
    "Stacked",
    "TooLargeError",
    "chain",
    "compile",
    "copies",
    "do",
    "entropy",
    "example",
    "expression",
    "marginal_map",
    "marginals",
    "max_marginals",
    "mpe",
    "mutual_information",
    "noisy_max",
    "noisy_or",
    "pad_chain",
    "plan",
    "plate",
    "rank_observations",
    "read",
    "read_evidence",
    "sample",
    "sensitivity",
    "top_k",
    "unroll",
]

_LAZY = {
    "comparison": ("compare_paths",),
    "elimination": ("eliminate", "trace_elimination"),
    "io": ("write",),
    "io.adapters": ("from_pgmpy", "from_pyagrum", "to_pgmpy", "to_pyagrum"),
    "learning": ("Fit", "fit"),
    "scoring": ("score",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
