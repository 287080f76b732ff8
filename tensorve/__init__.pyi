from . import draw as draw, graph as graph
from .comparison import Comparison as Comparison, compare_paths as compare_paths
from .contraction import PathSearch as PathSearch, clear_cache as clear_cache
from .elimination import eliminate as eliminate, trace_elimination as trace_elimination
from .errors import (
    DeviceError as DeviceError,
    Error as Error,
    EvidenceError as EvidenceError,
    ExpressionError as ExpressionError,
    FormatError as FormatError,
    ImpossibleEvidenceError as ImpossibleEvidenceError,
    MissingPackageError as MissingPackageError,
    ModelError as ModelError,
    OptionError as OptionError,
    PathError as PathError,
    TooLargeError as TooLargeError,
)
from .inference import (
    Bounds as Bounds,
    Einsum as Einsum,
    Explanation as Explanation,
    Explanations as Explanations,
    Filtered as Filtered,
    FilterState as FilterState,
    PerStep as PerStep,
    Plan as Plan,
    Posterior as Posterior,
    Query as Query,
    Sensitivity as Sensitivity,
    SequenceQuery as SequenceQuery,
    Stacked as Stacked,
    bounds as bounds,
    compile as compile,
    entropy as entropy,
    expression as expression,
    marginal_map as marginal_map,
    marginals as marginals,
    max_marginals as max_marginals,
    mpe as mpe,
    mutual_information as mutual_information,
    plan as plan,
    rank_observations as rank_observations,
    sample as sample,
    sensitivity as sensitivity,
    top_k as top_k,
)
from .io import (
    FormatWarning as FormatWarning,
    read as read,
    read_evidence as read_evidence,
    read_expression as read_expression,
    write as write,
)
from .io.adapters import (
    from_pgmpy as from_pgmpy,
    from_pyagrum as from_pyagrum,
    to_pgmpy as to_pgmpy,
    to_pyagrum as to_pyagrum,
)
from .learning import Fit as Fit, fit as fit
from .model import (
    EXAMPLES as EXAMPLES,
    BayesianNetwork as BayesianNetwork,
    DynamicNetwork as DynamicNetwork,
    Factor as Factor,
    MarkovNetwork as MarkovNetwork,
    Model as Model,
    NoisyMax as NoisyMax,
    all_different as all_different,
    automaton as automaton,
    chain as chain,
    clause as clause,
    copies as copies,
    count as count,
    do as do,
    example as example,
    gate as gate,
    noisy_max as noisy_max,
    noisy_or as noisy_or,
    plate as plate,
    unroll as unroll,
)
from .scoring import score as score
