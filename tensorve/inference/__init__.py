"""Questions to a model. Each is a short composition of `planning` and the engine in `contract`."""

from tensorve.inference._expression import Einsum, expression
from tensorve.inference._marginals import marginals, plan
from tensorve.inference.arguments import Stacked
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Posterior
from tensorve.inference.query import Query, compile

__all__ = ["Einsum", "Plan", "Posterior", "Query", "Stacked", "compile", "expression", "marginals", "plan"]
