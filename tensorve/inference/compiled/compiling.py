"""The one way to make a compiled query."""

from collections.abc import Iterable
from typing import Any

from contract import OptionError, limits_for, whole_number
from tensorve.inference.compiled.query import Query
from tensorve.inference.compiled.runner import Runner
from tensorve.inference.posterior import TargetsLike
from tensorve.inference.question import Options
from tensorve.model import DynamicNetwork, InfluenceDiagram, Model
from tensorve.model.networks import check_model


def compile(
    model: Model | DynamicNetwork | InfluenceDiagram,
    targets: TargetsLike = None,
    observed: str | Iterable[str] | None = None,
    backend: str = "jax",
    optimize: Any = "auto",
    memory_limit: float | None = None,
    *,
    max_operations: float | None = None,
    threads: int | None = None,
    keep_zeros: bool = False,
    max_width: int | None = None,
) -> Any:
    """Plans the marginals of `targets` for any evidence on the variables `observed`. None is every variable.

    Returns a `Query`, which for a `DynamicNetwork` is a `SequenceQuery`; or for an `InfluenceDiagram`, which
    takes no targets, a `DecisionQuery`.

    Args:
        backend: "jax" returns JAX arrays of JAX's default float type and can be transformed by JAX. "numpy" returns
            float64 arrays and does not import JAX. "xla" is the program that "jax" runs on a GPU, on any device; it can
            be exported. "cuda" is our own kernel for NVIDIA's cards.
        optimize, memory_limit, max_operations, threads: As for `marginals`.
        keep_zeros: A table in `log_tables` stays zero wherever the model's own is, whatever it holds there. Work on
            those entries is then skipped, and their gradient is zero.
        max_width: If the model is wider, `log_evidence` is a differentiable upper bound by mini-buckets of this width,
            the marginals are its gradients, and results have `exact` false.
    """
    width = None if max_width is None else whole_number("max_width", max_width)
    options = limits_for(backend, Options(memory_limit, max_operations, threads, optimize, width))
    if isinstance(model, DynamicNetwork):
        if width is not None:
            raise OptionError("max_width is for a model of fixed length. Pass model.unroll(n).")
        from tensorve.inference.sequences.query import SequenceQuery
        from tensorve.inference.sequences.runner import SequenceRunner

        return SequenceQuery(SequenceRunner(model, targets, observed, options, backend, bool(keep_zeros)))
    if isinstance(model, InfluenceDiagram):
        if targets is not None or width is not None:
            raise OptionError("An InfluenceDiagram takes no targets and no max_width. Its query decides, and exactly.")
        from tensorve.inference.decisions.query import DecisionQuery

        return DecisionQuery(model, observed, options, backend, bool(keep_zeros))
    check_model(model)
    return Query(Runner(model, targets, observed, options, backend, bool(keep_zeros)))
