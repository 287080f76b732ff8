"""The standard job as a JAX user would write it by hand, and as ours: from codes to all marginals and log P(e)."""

from collections.abc import Callable
from typing import Any

import opt_einsum

import tensorve as tv

Job = Callable[[Any], tuple[Any, Any]]


def our_job(query: tv.Query) -> Job:
    def answer(codes: Any) -> tuple[Any, Any]:
        out = query(codes)
        return out.flat(), out.log_evidence

    return answer


def _expression(model: tv.Model) -> tuple[Any, ...]:
    equation = ",".join("".join(map(opt_einsum.get_symbol, scope)) for scope in model.scopes) + "->"
    return equation, *(factor.shape for factor in model.factors)


def recipe_cells(model: tv.Model, path: list[tuple[int, ...]]) -> int:
    """Of the intermediate tables of one row."""
    return int(sum(opt_einsum.contract_path(*_expression(model), shapes=True, optimize=path)[1].size_list))


def paths_for(model: tv.Model) -> list[list[tuple[int, ...]]]:
    """Our query's path may count on skipping zeros, which the recipe cannot. So it also gets our best dense one."""
    own, dense = tv.compile(model).plan.path, tv.plan(model, optimize=tv.PathSearch(max_time=1)).path
    return sorted([own] if own == dense else [own, dense], key=lambda path: recipe_cells(model, path))


def recipe_job(model: tv.BayesianNetwork, path: list[tuple[int, ...]]) -> Job:
    """Each variable's indicator is multiplied into its table. On our path, only the execution differs."""
    import jax
    import jax.numpy as jnp

    contraction = opt_einsum.contract_expression(*_expression(model), optimize=path)
    tables = [jnp.asarray(factor.values) for factor in model.factors]

    def log_z(indicators: list[Any]) -> Any:
        observed = (table * indicators[scope[-1]] for table, scope in zip(tables, model.scopes, strict=True))
        return jnp.log(contraction(*observed, backend="jax"))

    def answer(codes: Any) -> tuple[Any, Any]:
        pairs = zip(codes, model.sizes, strict=True)
        indicators = [((code == jnp.arange(size)) | (code < 0)).astype(float) for code, size in pairs]
        value, gradients = jax.value_and_grad(log_z)(indicators)
        return jnp.concatenate([a * b for a, b in zip(indicators, gradients, strict=True)]), value

    return jax.vmap(answer)
