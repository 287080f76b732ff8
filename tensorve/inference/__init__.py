"""Questions to a model. Each is a short composition of `planning` and the engine in `contract`."""

from tensorve.inference._expression import Einsum, expression
from tensorve.inference._marginals import marginals, plan
from tensorve.inference._sensitivity import Sensitivity, sensitivity
from tensorve.inference._top_k import top_k
from tensorve.inference.arguments import Stacked
from tensorve.inference.explanations import Explanation, marginal_map, max_marginals, mpe
from tensorve.inference.information import entropy, mutual_information, rank_observations
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Posterior
from tensorve.inference.query import Query, compile
from tensorve.inference.sampling import sample

__all__ = [
    "Einsum",
    "Explanation",
    "Plan",
    "Posterior",
    "Query",
    "Sensitivity",
    "Stacked",
    "compile",
    "entropy",
    "expression",
    "marginal_map",
    "marginals",
    "max_marginals",
    "mpe",
    "mutual_information",
    "plan",
    "rank_observations",
    "sample",
    "sensitivity",
    "top_k",
]
