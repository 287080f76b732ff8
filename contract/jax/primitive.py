"""A network as one JAX primitive, closed under `jvp`, transposition and `vmap`.

JAX never looks inside a program. Each derivative is the same primitive with another `Form`, so nothing is stored
between the passes, a trace does not grow with the network, and the check for lost range stays a real branch under
`vmap`. On a CPU the primitive calls the host's kernels on XLA's own buffers; elsewhere it is lowered to XLA
operations, or to a launch of our own kernel.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad
from jax.sharding import PartitionSpec

from contract.jax.device import CPU, GPU, OTHER, Platform
from contract.jax.internals import call_host, register_batching, register_lowering, register_narrowing, varying_like
from contract.program import Form
from contract.runtime.backend import BACKENDS
from contract.runtime.engine import Engine
from contract.runtime.evaluation import Arguments, result_types, value_names
from contract.runtime.host import load_kernels, run_on_host
from contract.runtime.tangents import Rules, over_axis, present, slots, with_tangents

contraction_p = Primitive("contraction")
contraction_p.multiple_results = True
_LIBRARY = SimpleNamespace(xp=jnp, constant=lax.stop_gradient)


def bind(engine: Engine, form: Form, arguments: Arguments, *, machine: str) -> list[jax.Array]:
    """`machine` is the name of a back end."""
    arrays = arguments.flat()
    return contraction_p.bind(*varying_like(arrays, arrays), engine=engine, form=form, machine=machine)


@contextmanager
def usual_promotion() -> Iterator[None]:
    """Code that is shared with NumPy broadcasts as NumPy does, whatever checks the caller has switched on."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def _shapes(arrays: Sequence[Any], engine: Engine, form: Form) -> list[jax.ShapeDtypeStruct]:
    at = Arguments.of(arrays)
    return [jax.ShapeDtypeStruct(*kind) for kind in result_types(engine.network, form, at, at.shared.dtype)]


def _abstract(*arrays: Any, engine: Engine, form: Form, machine: str) -> list[Any]:
    like, sharding = arrays[0], arrays[0].sharding.update(spec=PartitionSpec())
    return [like.update(shape=s.shape, dtype=s.dtype, sharding=sharding) for s in _shapes(arrays, engine, form)]


def _lowered(platform: Platform, *arrays: Any, engine: Engine, form: Form, machine: str) -> list[jax.Array]:
    arguments, results = Arguments.of(arrays), _shapes(arrays, engine, form)
    if arguments.count == 0:
        return [jnp.zeros(result.shape, result.dtype) for result in results]
    if machine == "jax" and platform is CPU:
        # Built now, so that a refusal is raised as itself and not from within XLA.
        engine.check_memory(form, np.float64, 1)
        if not form.is_value:
            # A training step is run many times, so it does not begin on NumPy and stall later.
            load_kernels(wait=False)
        if engine.network.parts:
            engine.least_for_steps(form, arguments.steps(engine.network), arguments.draws(engine.network))
        return call_host(lambda out, given: run_on_host(engine, form, Arguments.of(given), out), results, *arrays)
    with usual_promotion():
        return resolve_name(str(BACKENDS[machine]))(platform, engine, form, arguments)


def _eager(*arrays: Any, **parameters: Any) -> list[jax.Array]:
    with jax.disable_jit(False):
        return jax.jit(partial(contraction_p.bind, **parameters))(*arrays)


def _rules(at: Arguments, *, engine: Engine, form: Form, machine: str) -> Rules:
    return Rules(_LIBRARY, engine.network, form, at, partial(bind, engine, machine=machine))


def _or_none(tangents: Sequence[Any]) -> list[Any]:
    return [None if type(tangent) is ad.Zero else tangent for tangent in tangents]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **parameters: Any) -> tuple[list[Any], list[Any]]:
    rules, change = _rules(Arguments.of(primals), **parameters), Arguments.of(_or_none(tangents))
    results, changes = with_tangents(rules, parameters["engine"], change)
    pairs = zip(results, changes, strict=True)
    return results, [ad.Zero(jax.typeof(like).to_tangent_aval()) if own is None else own for like, own in pairs]


def _transpose(cotangents: Sequence[Any], *arrays: Any, **parameters: Any) -> list[Any]:
    form, at = parameters["form"], Arguments.of(arrays)
    given = slots(form, at.directions)
    (linear,) = (i for i, (_, many) in enumerate(given) if any(map(ad.is_undefined_primal, many)))
    hole = tuple(port for port, array in zip(*given[linear], strict=True) if ad.is_undefined_primal(array))
    if not (own := present(form.hole, _or_none(cotangents))):
        return [None] * len(arrays)
    results = iter(_rules(at, **parameters).derivative(given[:linear] + given[linear + 1 :] + own, hole))
    return [next(results) if ad.is_undefined_primal(array) else None for array in arrays]


def _batch(
    arrays: Sequence[Any], axes: Sequence[int | None], *, engine: Engine, form: Form, machine: str
) -> tuple[list[Any], list[int]]:
    results = over_axis(jnp, form, arrays, axes, partial(bind, engine, machine=machine), lax.map)
    return results, [0] * len(results)


def _narrowed(used: Sequence[bool], dtype: Any, *, engine: Engine, form: Form, machine: str) -> tuple[Any, list[bool]]:
    """The parameters of a value that spares the work for results which nothing reads, and which results it has."""
    network = engine.network
    if form.with_totals and not any(used[:-2]):
        return {"form": Form(spread=form.spread, totals_only=True)}, [False] * len(form.hole) + [True, True]
    if not form.is_value or network.traced or network.open:
        return {}, [True] * len(used)
    names = value_names(network, form, dtype)
    read = {name for name, is_used in zip(names, used, strict=True) if is_used}
    form = form._replace(
        totals_only=read <= {"whole", "part"},
        remainders="remainder" in read,
        coarse=form.coarse or "fine" in {*names} - read,
    )
    return {"form": form}, [name in value_names(network, form, dtype) for name in names]


contraction_p.def_impl(_eager)
contraction_p.def_abstract_eval(_abstract)
for _name, _platform in {None: OTHER, "cpu": CPU, "cuda": GPU, "rocm": GPU._replace(cuda=False)}.items():
    register_lowering(contraction_p, partial(_lowered, _platform), _name, doubles=_platform.doubles)
ad.primitive_jvps[contraction_p] = _jvp
ad.primitive_transposes[contraction_p] = _transpose
register_batching(contraction_p, _batch)
register_narrowing(contraction_p, _narrowed)
