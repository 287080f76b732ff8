"""Compiled queries: planned once, then called on batches, with or without derivatives."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from contract import Result, whole_number
from tensorve.cases.codes import Array
from tensorve.cases.encoding import decode, encode
from tensorve.inference.compiled import information
from tensorve.inference.compiled.arguments import Likelihoods, Tables
from tensorve.inference.compiled.runner import MARGINALS, MAX_MARGINALS, MPE, SAMPLE, Runner
from tensorve.inference.compiled.top_k import Explanations, top_k
from tensorve.inference.plans import Plan
from tensorve.inference.posterior import Posterior, Target
from tensorve.inference.question import Question


class Query:
    """A pure function from evidence and tables to a `Posterior`. Make one with `compile`.

    It is immutable, equal only to itself and no pytree, so it can be a static field of a module. Every method that
    answers a question takes the arguments that `__call__` describes.
    """

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def __deepcopy__(self, memo: Any) -> "Query":
        return self

    @property
    def model(self) -> Any:
        return self.runner.model

    @property
    def backend(self) -> Any:
        return self.runner.backend

    @property
    def targets(self) -> tuple[Target, ...]:
        return tuple(self.runner.targets.index)

    @property
    def observed(self) -> tuple[str, ...]:
        """The variable of each column of the codes."""
        return self.runner.observed

    @property
    def log_tables(self) -> dict[str, Array]:
        """The logarithms of the model's own tables, as new arrays: a starting point for training. Where zeros are
        kept they are given as 0, which is ignored and safe under weight decay."""
        logs = self.runner.log_tables()
        if self.backend == "numpy":
            return logs
        import jax.numpy as jnp

        return {name: jnp.asarray(table) for name, table in logs.items()}

    @cached_property
    def plan(self) -> Plan:
        """The plan of a call with codes alone; for a sequence, that of one step."""
        return self.runner.plan()

    def peak_memory(self, rows: int, steps: int = 1) -> int:
        """The working bytes of a call on the CPU with so many rows of codes. It never exceeds the memory limit."""
        return self.runner.lowered().compiled.peak_memory(rows, steps)

    def encode(self, cases: Any) -> np.ndarray:
        """Codes of shape (..., len(observed)) from a dict of labels, nested lists of such dicts, or a data frame.

        A variable that a case leaves out, or gives as None, is missing: its code is -1.
        """
        return encode(self.model, self.observed, cases)

    def decode(self, codes: Array) -> np.ndarray:
        """The labels of whole assignments (..., len(model.variables)), as an array of objects; -1 gives None."""
        return decode(self.model, codes)

    def __call__(
        self,
        codes: Array | None = None,
        log_likelihoods: Likelihoods | None = None,
        log_tables: Tables | None = None,
        *,
        lengths: Array | None = None,
    ) -> Posterior:
        """The batch axes of all arguments broadcast.

        Args:
            codes: Integers (..., len(observed)), the position of each observed state; -1 is missing.
            log_likelihoods: For a variable, an array (..., states), and for a tuple of variables one with an axis for
                each; or a `Stacked`; or a list of both kinds.
            log_tables: For a factor's name, the logarithms that replace its table, with or without batch axes. Those
                of a Bayesian network are normalised over the child. -inf is a structural zero.
            lengths: For a `SequenceQuery`.
        """
        inputs = self.runner.read(codes, log_likelihoods, log_tables, lengths)
        return Posterior(self.runner.targets, self.runner.shares(MARGINALS, inputs))

    def log_probability(self, codes: Array, *arguments: Any, **keywords: Any) -> Array:
        """log P(codes | the likelihoods), normalised: (...). A code of -1 is summed out.

        A row that gives every variable a state takes one pass through the model, and any other two.
        """
        return information.log_probability(self.runner, self.runner.read(codes, *arguments, **keywords))

    def entropy(self, *arguments: Any, **keywords: Any) -> Array:
        """Of the joint posterior of all variables, in nats: (...). It is NaN in an impossible row."""
        return information.entropy(self.runner, self.runner.read(*arguments, **keywords))

    def kl(self, p: Mapping[str, Any], q: Mapping[str, Any]) -> Array:
        """KL(p || q) between two joint posteriors, in nats: (...). Each is a dict of the arguments of a call."""
        return information.kl(self.runner, p, q)

    def mpe(self, *arguments: Any, **keywords: Any) -> Explanations:
        """The most probable assignment of all variables, for each row. Its log probability is differentiable."""
        return self._explanations(self.runner.call(MPE, self.runner.read(*arguments, **keywords)), None)

    def top_k(self, k: int, *arguments: Any, **keywords: Any) -> Explanations:
        """The k most probable assignments of each row, best first, with an axis of k after the batch axes."""
        return top_k(self.runner, whole_number("k", k), self.runner.read(*arguments, **keywords))

    def marginal_map(self, *arguments: Any, **keywords: Any) -> Explanations:
        """The most probable assignment of the targets' variables, for each row. The others are summed out, and their
        codes are -1."""
        maximised = frozenset(variable for scope in self.runner.targets.scopes for variable in scope)
        result = self.runner.call(Question(traced=True, maximised=maximised), self.runner.read(*arguments, **keywords))
        return self._explanations(result, np.isin(range(len(self.model.variables)), list(maximised)))

    def _explanations(self, result: Result, shown: np.ndarray | None) -> Explanations:
        codes = self._drawn(result, 0)
        codes = codes if shown is None else result.backend.xp.where(np.broadcast_to(shown, codes.shape), codes, -1)
        return Explanations(*map(result.deliver, (codes, result.log_total, result.nonzero)))

    def _drawn(self, result: Result, which: int | slice) -> Array:
        return self.runner.codes_of(result.output[(*[slice(None)] * result.nonzero.ndim, which)])

    def max_marginals(self, *arguments: Any, **keywords: Any) -> dict[Target, Array]:
        """For each target, (..., states): the log probability of the best assignment that has each state."""
        result = self.runner.shares(MAX_MARGINALS, self.runner.read(*arguments, **keywords))
        total = result.log_total[(..., *[None] * (result.log_shares.ndim - result.log_total.ndim))]
        logs = result.backend.xp.where(total == -np.inf, -np.inf, result.log_shares + total)
        return {key: result.deliver(table) for key, table in self.runner.targets.split(logs).items()}

    def sample(self, key: Any, *arguments: Any, n: int | None = None, **keywords: Any) -> Array:
        """Exact, independent draws from each row's posterior, as codes. With `n`, that axis follows the batch axes.

        `key` is a JAX key or a seed; on the NumPy back end, a seed, a `Generator` or None. An impossible row
        gets -1.
        """
        draws = 1 if n is None else whole_number("n", n)
        result = self.runner.call(SAMPLE, self.runner.read(*arguments, **keywords), seed=key, draws=draws)
        return result.deliver(self._drawn(result, 0 if n is None else slice(None)))

    def __repr__(self) -> str:
        counts = f"{len(self.targets)} targets, {len(self.observed)} observed"
        return f"<{type(self).__name__}: {counts}, backend {self.backend!r}>"
