"""How a query meets JAX. Importing this imports JAX, and makes results and `Stacked` pytrees."""

from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp

from contract.backends.arithmetic import Array
from contract.backends.base import Backend, is_jax
from contract.backends.jax_backend import (
    HostBackend,
    JaxBackend,
    default_float,
    default_memory_limit,
    suits_host,
    usual_promotion,
)
from contract.errors import ExpressionError
from tensorve.inference.arguments import Stacked
from tensorve.inference.posterior import Posterior
from tensorve.inference.specialisation import Call, Specialisation

__all__ = ["as_default_float", "call", "default_memory_limit", "uniform"]

jax.tree_util.register_pytree_node_class(Posterior)
jax.tree_util.register_pytree_node_class(Stacked)


def as_default_float(array: Array) -> jax.Array:
    return jnp.asarray(array, default_float())


def uniform(key: Any, shape: tuple[int, ...]) -> jax.Array:
    key = jax.random.key(int(key)) if isinstance(key, Integral) else key
    if not is_jax(key) or not (jnp.issubdtype(key.dtype, jax.dtypes.prng_key) or key.dtype == jnp.uint32):
        raise ExpressionError(f"The first argument of `sample` is a JAX key or a seed, not {type(key).__name__}.")
    return jax.random.uniform(key, shape, default_float())


def call(
    program: Specialisation, batch: tuple[int, ...], arrays: Call, *, portable: bool
) -> tuple[Backend, tuple[Array, ...]]:
    dtype = default_float()
    if not portable and suits_host(arrays.flat()):
        host = HostBackend(dtype)
        return host, program.run_plain(host, batch, arrays)
    backend = JaxBackend(dtype, portable=portable)

    def run(batch: tuple[int, ...], arrays: Call) -> Any:
        with usual_promotion():
            return program.run(backend, batch, arrays._replace(arrays=[a.astype(dtype) for a in arrays.arrays]))

    if dtype not in program.compiled:
        program.compiled[dtype] = jax.jit(run, static_argnums=0)
    return backend, program.compiled[dtype](batch, arrays)
