"""JAX's version of `Backend`, and the choice between it and the host for a call on JAX arrays."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from contract.backends.arithmetic import Array, Number
from contract.backends.base import Backend, is_traced
from contract.backends.evaluation import Arguments
from contract.backends.jax_primitive import bind, usual_promotion
from contract.engine import Engine
from contract.program import Form

__all__ = ["HostBackend", "JaxBackend", "default_float", "default_memory_limit", "suits_host", "usual_promotion"]


class JaxBackend(Backend):
    xp = jnp

    def __init__(self, dtype: Any, *, portable: bool = False) -> None:
        super().__init__(dtype)
        self.portable = portable

    def value(self, engine: Engine, arguments: Arguments) -> list[Array]:
        floats = (jnp.asarray(array, self.dtype) for array in arguments.flat()[1:])
        arrays = [jnp.asarray(arguments.codes, np.int32), *floats]
        return bind(engine, Form(), Arguments.of(arrays), portable=self.portable)

    def loop(self, count: int, body: Callable[[Any, Number], Number], carry: Number) -> Number:
        return lax.scan(lambda carry, i: (body(i, carry), None), carry, jnp.arange(count))[0]

    def collect(self, count: int, body: Callable[[Any], Number]) -> Number:
        return lax.map(body, jnp.arange(count))

    def search(self, ascending: Array, values: Array) -> Array:
        return jax.vmap(partial(jnp.searchsorted, side="right"))(ascending, values)

    def constant(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def elementwise(self, function: Callable[[Any, Array], Array], x: Array) -> Array:
        # The result of a plain array is kept by the caller, so it must not belong to a trace that happens to be open.
        with nullcontext() if is_traced(x) else jax.ensure_compile_time_eval():
            return _fused(function, x)


class HostBackend(Backend):
    """Computes as NumPy does, and delivers JAX arrays."""

    def deliver(self, x: Array) -> Array:
        return jax.device_put(x, may_alias=True)


@partial(jax.jit, static_argnums=0)
def _fused(function: Callable[[Any, Array], Array], x: Array) -> Array:
    return function(jnp, x)


def default_float() -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def default_memory_limit() -> int | None:
    """Half of what JAX may use on its default device; None on a CPU, where the host's default holds."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0) // 2 or None


def suits_host(arrays: Iterable[Any]) -> bool:
    """Whether these are plain values on the one CPU device. The host then runs them, and nothing is compiled."""
    return jax.default_backend() == "cpu" and jax.local_device_count() == 1 and not any(map(is_traced, arrays))
