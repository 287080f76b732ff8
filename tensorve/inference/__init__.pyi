from .compiled.arguments import PerStep as PerStep, Stacked as Stacked
from .compiled.compiling import compile as compile
from .compiled.query import Query as Query
from .compiled.top_k import Explanations as Explanations
from .decisions.choice import Choice as Choice, Policy as Policy
from .decisions.deciding import decide as decide, value_of_information as value_of_information
from .decisions.query import Choices as Choices, DecisionQuery as DecisionQuery
from .plans import Plan as Plan
from .posterior import Posterior as Posterior
from .questions.bounds import Bounds as Bounds, bounds as bounds
from .questions.effects import Effects as Effects, explain as explain
from .questions.explanations import (
    Explanation as Explanation,
    marginal_map as marginal_map,
    max_marginals as max_marginals,
    mpe as mpe,
)
from .questions.expression import Einsum as Einsum, expression as expression
from .questions.information import (
    entropy as entropy,
    mutual_information as mutual_information,
    rank_observations as rank_observations,
)
from .questions.marginals import marginals as marginals
from .questions.plan import plan as plan
from .questions.sampling import sample as sample
from .questions.sensitivity import Sensitivity as Sensitivity, sensitivity as sensitivity
from .questions.top_k import top_k as top_k
from .sequences.filtering import Filtered as Filtered, FilterState as FilterState
from .sequences.query import SequenceQuery as SequenceQuery
