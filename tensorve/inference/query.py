"""Compiled queries: planned once, then called on batches, with or without derivatives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from math import prod
from types import ModuleType
from typing import Any

import numpy as np

from contract.backends.arithmetic import Array
from contract.backends.base import Backend, is_traced
from contract.backends.host import host_bytes
from contract.engine import Engine, positive_limit, refuse_if_too_large
from contract.errors import ExpressionError
from contract.program import Port, Source
from contract.value import evaluate
from tensorve.inference.arguments import (
    Given,
    Likelihoods,
    batch_shape,
    check_values,
    port_array,
    read_arguments,
    read_codes,
)
from tensorve.inference.encoding import encode
from tensorve.inference.planning import (
    Assembly,
    Options,
    Skeleton,
    check_model,
    find_skeleton,
    joint_scopes,
    needed_factors,
    plan_of,
)
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Posterior
from tensorve.inference.targets import Targets, TargetsLike, positions_of, target_keys
from tensorve.model import Model

BACKENDS = ("jax", "numpy", "xla")
_RUNS = 3000
"""How often a compiled query is expected to pay for its tree, which sets the effort of the search."""


def compile(
    model: Model,
    targets: TargetsLike = None,
    observed: str | Iterable[str] | None = None,
    backend: str = "jax",
    optimize: Any = "auto",
    memory_limit: float | None = None,
    *,
    max_operations: float | None = None,
) -> "Query":
    """Plans the marginals of `targets` for any evidence on the variables `observed`. None is every variable.

    Args:
        backend: "jax" returns JAX arrays of JAX's default float type and can be transformed by JAX. "numpy" returns
            float64 arrays and does not import JAX. "xla" is "jax" made of XLA operations alone on a CPU too, which is
            slower there but can be exported.
        optimize, memory_limit, max_operations: As for `marginals`.
    """
    check_model(model)
    if backend not in BACKENDS:
        raise ExpressionError(f"Unknown backend {backend!r}. Expected one of {', '.join(map(repr, BACKENDS))}.")
    positive_limit("memory_limit", memory_limit, 1)
    layout = Targets(model, target_keys(model, targets))
    columns = tuple(range(len(model.variables))) if observed is None else positions_of(model, observed, "observed name")
    options = Options(optimize, memory_limit, max_operations)
    factors = needed_factors(model, [*columns, *(variable for scope in layout.scopes for variable in scope)])
    skeleton = find_skeleton(model, factors, joint_scopes(layout.scopes), model.sizes, options, _RUNS)
    refuse_if_too_large(skeleton.tree, options.ceiling)
    return Query(model, layout, columns, backend, options, skeleton)


class Query:
    """A pure function from evidence and tables to a `Posterior`. Make one with `compile`.

    It is immutable, equal only to itself and no pytree, so it can be a static field of a module.
    """

    def __init__(
        self,
        model: Model,
        targets: Targets,
        columns: tuple[int, ...],
        backend: str,
        options: Options,
        skeleton: Skeleton,
    ) -> None:
        self._parts = model, targets, columns, backend, options, skeleton
        self._targets, self._columns, self._options, self._skeleton = targets, columns, options, skeleton
        self._sizes = np.array([model.sizes[variable] for variable in columns], np.int32)
        self._programs: dict[tuple[bool, tuple[Given, ...]], _Specialisation] = {}
        self._jax: ModuleType | None = None
        if backend != "numpy":
            from tensorve.inference import with_jax

            self._jax = with_jax
            if options.memory_limit is None:
                self._options = replace(options, memory_limit=with_jax.default_memory_limit())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parts

    @property
    def model(self) -> Model:
        return self._parts[0]

    @property
    def backend(self) -> str:
        return self._parts[3]

    @property
    def targets(self) -> tuple[Any, ...]:
        return tuple(self._targets.index)

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """The variable of each column of the codes."""
        return tuple(self.model.variables[variable] for variable in self._columns)

    @property
    def log_tables(self) -> dict[str, Array]:
        """The logarithms of the model's own tables, as new arrays: a starting point for training."""
        with np.errstate(divide="ignore"):
            logs = {name: np.log(table) for name, table in self.model.tables.items()}
        return {name: self._jax.as_default_float(table) for name, table in logs.items()} if self._jax else logs

    @cached_property
    def plan(self) -> Plan:
        """The plan of a call with codes alone."""
        return plan_of(self.model, self._skeleton, self._specialise(True, ()).engine)

    def peak_memory(self, rows: int) -> int:
        """The working bytes of a call on the CPU with so many rows of codes. It never exceeds the memory limit."""
        return host_bytes(self._specialise(True, ()).engine, rows)

    def encode(self, cases: Any) -> np.ndarray:
        """Codes of shape (..., len(observed)) from a dict of labels, nested lists of such dicts, or a data frame.

        A variable that a case leaves out, or gives as None, is missing: its code is -1.
        """
        return encode(self.model, self.observed, cases)

    def __call__(
        self,
        codes: Array | None = None,
        log_likelihoods: Likelihoods | None = None,
        log_tables: Mapping[str, Array] | None = None,
    ) -> Posterior:
        """The batch axes of all arguments broadcast.

        Args:
            codes: Integers (..., len(observed)), the position of each observed state; -1 is missing.
            log_likelihoods: For a variable, an array (..., states); or a `Stacked`; or a list of both kinds.
            log_tables: For a factor's name, the logarithms that replace its table, with or without batch axes. Those
                of a Bayesian network are normalised over the child. -inf is a structural zero.
        """
        if codes is not None:
            codes = read_codes(self.model, self.observed, self._sizes, codes)
        givens, arrays = read_arguments(self.model, log_likelihoods, log_tables)
        batch = batch_shape(codes, givens, arrays)
        program = self._specialise(codes is not None, givens)
        if self._jax:
            backend, results = self._jax.call(program, batch, codes, arrays, portable=self.backend == "xla")
        else:
            backend = Backend()
            results = program.run_plain(backend, batch, codes, arrays)
        packed, log_evidence, possible = results
        if givens and not is_traced(possible) and not possible.all():
            check_values(givens, arrays)
        return Posterior(self._targets, packed, backend.deliver(log_evidence), backend.deliver(possible), backend)

    def _specialise(self, with_codes: bool, givens: tuple[Given, ...]) -> "_Specialisation":
        key = with_codes, givens
        if key not in self._programs:
            engine, used = self._engine(self._columns if with_codes else (), givens)
            self._programs[key] = _Specialisation(engine, givens, used, self._sizes)
        return self._programs[key]

    def _engine(self, columns: tuple[int, ...], givens: tuple[Given, ...]) -> tuple[Engine, list[int]]:
        """Also which of `givens` the engine takes: a table that is pruned is left out."""
        model, scopes, skeleton = self.model, self._targets.scopes, self._skeleton
        weighted = [model.index[name] for given in givens if not given.is_table for name in given.names]
        factors = needed_factors(model, [*columns, *weighted, *(variable for scope in scopes for variable in scope)])
        if not set(factors) <= set(skeleton.factors):
            skeleton = find_skeleton(model, factors, joint_scopes(scopes), model.sizes, self._options, _RUNS)
        elif factors != skeleton.factors:
            skeleton = skeleton.cut_to(factors, joint_scopes(scopes), model.sizes)

        assembly = Assembly(model, skeleton, self._options)
        for variable in columns:
            assembly.vector(variable, assembly.block(Port.CODES, model.sizes[variable]))
        needed = {model.factors[position].name for position in factors}
        used = [i for i, given in enumerate(givens) if not given.is_table or given.names[0] in needed]
        replaced: dict[str | None, Source] = {}
        for given in map(givens.__getitem__, used):
            for name in given.names:
                source = assembly.block(Port.ROWS if given.batched else Port.SHARED, given.cells)
                if given.is_table:
                    replaced[name] = source
                else:
                    assembly.vector(model.index[name], source)
        tables = {
            position: replaced.get(factor.name) or assembly.constant(factor.values)
            for position, factor in zip(factors, map(model.factors.__getitem__, factors), strict=True)
        }
        return assembly.engine(tables, scopes, reused=True, differentiable=bool(self._jax and used)), used

    def __repr__(self) -> str:
        return f"<Query: {len(self.targets)} targets, {len(self.observed)} observed, backend {self.backend!r}>"


class _Specialisation:
    """A query for one set of given arrays."""

    def __init__(self, engine: Engine, givens: tuple[Given, ...], used: list[int], sizes: np.ndarray) -> None:
        self.engine, self.givens, self.used, self.sizes = engine, givens, used, sizes
        self.compiled: dict[Any, Callable[..., Any]] = {}

    def run(
        self, backend: Backend, batch: tuple[int, ...], codes: Array | None, arrays: list[Array]
    ) -> tuple[Array, ...]:
        """The packed targets, the log evidence, and whether it is possible."""
        xp, rows, in_range = backend.xp, prod(batch), None
        if codes is None:
            codes = np.zeros((rows, 0), np.int32)
        else:
            if xp is not np:
                # Nothing can be raised while tracing. The code -2 allows no state, which makes its row impossible.
                valid = (codes < self.sizes) & (codes >= (0 if codes.dtype.kind == "u" else -1))
                codes, in_range = xp.where(valid, codes.astype(np.int32), -2), valid.all(axis=-1)
            if codes.shape[:-1] != batch:
                codes = xp.broadcast_to(codes, (*batch, len(self.sizes)))
            codes = codes.reshape(rows, len(self.sizes))
        pairs = [(self.givens[i], arrays[i]) for i in self.used]
        shared = port_array(backend, [pair for pair in pairs if not pair[0].batched], ())[0]
        by_row = port_array(backend, [pair for pair in pairs if pair[0].batched], batch)
        whole, part, packed = evaluate(self.engine, backend, codes, shared, by_row)
        log_evidence = (whole + part).reshape(batch)
        if in_range is not None:
            log_evidence = xp.where(in_range, log_evidence, np.nan)
        return packed.reshape(*batch, packed.shape[1]), log_evidence[()], (part > -np.inf).reshape(batch)[()]

    def run_plain(
        self, backend: Backend, batch: tuple[int, ...], codes: Array | None, arrays: list[Array]
    ) -> tuple[Array, ...]:
        """On the host, for arrays of any library that hold values."""
        return self.run(backend, batch, None if codes is None else np.asarray(codes), list(map(np.asarray, arrays)))
