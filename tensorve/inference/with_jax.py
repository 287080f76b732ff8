"""How a query meets JAX. Importing this imports JAX, and makes results and `Stacked` pytrees."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from contract.backends.arithmetic import Array
from contract.backends.base import Backend
from contract.backends.jax_backend import (
    HostBackend,
    JaxBackend,
    default_float,
    default_memory_limit,
    suits_host,
    usual_promotion,
)
from tensorve.inference.arguments import Stacked
from tensorve.inference.posterior import Posterior

if TYPE_CHECKING:
    from tensorve.inference.query import _Specialisation

__all__ = ["as_default_float", "call", "default_memory_limit"]

jax.tree_util.register_pytree_node_class(Posterior)
jax.tree_util.register_pytree_node_class(Stacked)


def as_default_float(array: Array) -> jax.Array:
    return jnp.asarray(array, default_float())


def call(
    program: "_Specialisation", batch: tuple[int, ...], codes: Array | None, arrays: list[Array], *, portable: bool
) -> tuple[Backend, tuple[Array, ...]]:
    dtype = default_float()
    if not portable and suits_host([codes, *arrays]):
        host = HostBackend(dtype)
        return host, program.run_plain(host, batch, codes, arrays)
    backend = JaxBackend(dtype, portable=portable)

    def run(batch: tuple[int, ...], codes: Array | None, arrays: list[Array]) -> Any:
        with usual_promotion():
            return program.run(backend, batch, codes, [array.astype(dtype) for array in arrays])

    if dtype not in program.compiled:
        program.compiled[dtype] = jax.jit(run, static_argnums=0)
    return backend, program.compiled[dtype](batch, codes, arrays)
