from ._expression import Einsum as Einsum, expression as expression
from ._marginals import marginals as marginals, plan as plan
from ._sensitivity import Sensitivity as Sensitivity, sensitivity as sensitivity
from ._top_k import top_k as top_k
from .arguments import Stacked as Stacked
from .explanations import (
    Explanation as Explanation,
    marginal_map as marginal_map,
    max_marginals as max_marginals,
    mpe as mpe,
)
from .information import (
    entropy as entropy,
    mutual_information as mutual_information,
    rank_observations as rank_observations,
)
from .plans import Plan as Plan
from .posterior import Posterior as Posterior
from .query import Explanations as Explanations, Query as Query, compile as compile
from .sampling import sample as sample
