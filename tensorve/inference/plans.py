"""A contraction plan for one model: what it costs, and its saved form."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from contract import PathError, readable_bytes, readable_count
from contract.planning import Tree, attach, quick_trees, relabelled
from tensorve import thresholds
from tensorve.errors import FormatError
from tensorve.io.output import atomic_write
from tensorve.model import Model

FORMAT, VERSION = "tensorve plan", 1
_MAX_FILE_BYTES = 256 << 20
_SHOWN = 12

Scope = tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Plan:
    """The order in which a question's factors are multiplied. Pass it as `optimize` to use it again.

    It serves any model with the same variables and scopes, whatever values its tables have.

    Attributes:
        tree: The contraction; its leaves are the factors at the positions `factors`, then the joint targets.
        peak_memory: The working bytes of one row. See `Query.peak_memory` for a batch.
        helpers: How many of the last variables, and of the last factors, only decompose others.
        target, observed: The variables of the question's target, if it has only one, and those observed in one state.
        simplified: Whether the leaves of `tree` are what simplifying has left of those factors.
        live_operations: Those that zeros leave, if they were counted to make the question fit or to speed it up.
    """

    variables: tuple[str, ...]
    sizes: tuple[int, ...]
    scopes: tuple[Scope, ...]
    factors: tuple[int, ...]
    tree: Tree
    peak_memory: int
    helpers: int = 0
    target: Scope = ()
    observed: Scope = ()
    simplified: bool = False
    live_operations: int | None = None

    @classmethod
    def of_tree(cls, names: Sequence[str], tree: Tree, peak_memory: int, own: int) -> "Plan":
        """For a tree whose leaves are not a model's factors. The labels after the first `own` count as helpers."""
        names = (*names, *(f"~{label}" for label in range(len(names), len(tree.sizes))))
        return cls(names, tree.sizes, tree.inputs, tuple(range(len(tree.inputs))), tree, peak_memory, len(names) - own)

    @property
    def order(self) -> list[str]:
        """The variables, as they are summed out."""
        return self._named(self._order)

    @property
    def _order(self) -> Scope:
        """Those that simplifying has removed come first."""
        gone = {label for at in self.factors for label in self.scopes[at]}.difference(*self.tree.inputs)
        return (*sorted(gone, reverse=True), *self.tree.order)

    @property
    def sliced(self) -> list[str]:
        """The variables whose states are taken one at a time, to stay under the memory limit."""
        return self._named(self.tree.sliced)

    def _named(self, labels: Scope) -> list[str]:
        return [self.variables[label] for label in labels if label < len(self.variables) - self.helpers]

    @cached_property
    def path(self) -> list[tuple[int, ...]]:
        """An opt_einsum path over all of `model.factors`, or over the operands of an einsum.

        The question's whole expression has the factors and the states that the plan could leave out. So where it did,
        and min-fill or greedy does better than splicing them in, the path is theirs.
        """
        kept, own = set(self.factors), len(self.scopes) - self.helpers
        pruned = [position for position in range(len(self.scopes)) if position not in kept]
        tree, scopes = replace(self.tree, sliced=()), [self.scopes[position] for position in self.factors]
        tree = Tree.from_order(scopes, (), tree.sizes, self._order) if self.simplified else tree
        joints, observed = len(tree.inputs) - len(kept), set(self.observed).difference(self.target)
        tree = attach(tree, [self.scopes[position] for position in pruned])
        leaves = [position if position < own else None for position in (*self.factors, *[own] * joints, *pruned)]
        sizes = tuple(1 if variable in observed else size for variable, size in enumerate(self.sizes))
        tree = replace(relabelled(tree, leaves, self.scopes[:own], sizes), output=self.tree.output or self.target)
        if pruned or self.helpers or self.simplified or sizes != self.tree.sizes:
            other = min(quick_trees(tree.inputs, tree.output, sizes), key=lambda own: own.operations)
            tree = other if thresholds.BETTER_PATH * other.operations < tree.operations else tree
        return list(tree.path)

    @property
    def width(self) -> int:
        """The most variables in one step, less one."""
        return self.tree.width

    @property
    def operations(self) -> int:
        """The multiply-adds of the forward pass for one row, over all slices and before zeros are skipped."""
        return self.tree.operations

    @property
    def largest(self) -> int:
        """The cells of the largest intermediate table."""
        return self.tree.largest

    @property
    def slices(self) -> int:
        return self.tree.slices

    def __repr__(self) -> str:
        def some(items: list[Any]) -> str:
            more = f", ... ({len(items):,} in all)" if len(items) > _SHOWN else ""
            return ", ".join(map(str, items[:_SHOWN])) + more

        live = "" if self.live_operations is None else f", of which {readable_count(self.live_operations)} are live"
        rows: dict[str, Any] = {"order": some(self.order)}
        # Where factors are left out, the path over all of them would take a search.
        if not (self.helpers or self.simplified or len(self.factors) < len(self.scopes)):
            rows["path"] = some(self.path)
        rows |= {
            "width": self.width,
            "operations": readable_count(self.operations) + live,
            "largest table": f"{readable_count(self.largest)} cells",
            "peak memory": f"{readable_bytes(self.peak_memory)} for one row",
        }
        if self.slices > 1:
            sliced = some(self.sliced) or "the helpers of decomposed factors"
            rows["slices"] = f"{readable_count(self.slices)}, over {sliced}"
        own = len(self.scopes) - self.helpers
        title = f"Plan for {sum(position < own for position in self.factors):,} of {own:,} factors"
        title += f", simplified to {len(self.tree.inputs):,}" * self.simplified
        return "\n".join([title, *(f"  {name:<14}{value}" for name, value in rows.items())])

    def check_fits(self, model: Model) -> None:
        """Raises `PathError` with the first difference if this plan was made for another model."""
        if self.tree.output:
            raise PathError("This plan was made for an einsum with an output. For a model, pass `plan.path`.")
        model = model.decomposed if self.helpers else model
        if (self.variables, self.sizes, self.scopes) == (model.variables, model.sizes, model.scopes):
            return

        def named(scope: Scope) -> tuple[str, ...]:
            return tuple(self.variables[variable] for variable in scope)

        differences = [
            (len(self.variables), len(model.variables), "the number of variables"),
            *((a, b, f"variable {i}") for i, (a, b) in enumerate(zip(self.variables, model.variables, strict=False))),
            *((a, b, f"the number of states of {n!r}") for n, a, b in zip(self.variables, self.sizes, model.sizes)),  # noqa: B905
            (len(self.scopes), len(model.scopes), "the number of factors"),
            *(
                (named(scope), factor.variables, f"the scope of factor {i}")
                for i, (scope, factor) in enumerate(zip(self.scopes, model.factors, strict=False))
            ),
        ]
        ours, theirs, what = next(row for row in differences if row[0] != row[1])
        raise PathError(
            f"This plan was made for another model: {what} is {ours!r} in the plan and {theirs!r} in the model. "
            "Make a new plan, or pass `plan.order` if the variables are the same."
        )

    def to_json(self) -> str:
        body = {
            "variables": self.variables,
            "sizes": self.sizes,
            "scopes": self.scopes,
            "factors": self.factors,
            "joint_targets": self.tree.inputs[0 if self.simplified else len(self.factors) :],
            "states_left": self.tree.sizes,
            "merges": self.tree.merges,
            "sliced": self.tree.sliced,
            "peak_memory": self.peak_memory,
        }
        optional = {
            "helpers": self.helpers,
            "target": self.target,
            "observed": self.observed,
            "output": self.tree.output,
            "simplified": self.simplified,
            "live_operations": self.live_operations,
        }
        body |= {name: value for name, value in optional.items() if value}
        return json.dumps({"format": FORMAT, "version": VERSION, **body}) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, *, source: str = "The text") -> "Plan":
        try:
            saved = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{source} is not a saved plan: it is not valid JSON ({error}).") from None
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise FormatError(f'{source} is not a saved plan: it lacks "format": "{FORMAT}". Use `plan.save`.')
        if saved.get("version") != VERSION:
            raise FormatError(
                f"{source} is a plan of format version {saved.get('version')!r}, and this release reads version "
                f"{VERSION}. Upgrade tensorve, or make the plan again."
            )
        try:
            return cls._from_fields(saved)
        except KeyError as error:
            raise FormatError(f"{source} is a damaged plan: the field {error} is missing.") from None
        except (TypeError, ValueError, IndexError) as error:
            raise FormatError(f"{source} is a damaged plan: {error}") from None

    @classmethod
    def _from_fields(cls, saved: dict[str, Any]) -> "Plan":
        variables, sizes = tuple(map(str, saved["variables"])), _counts(saved["sizes"])
        scopes = tuple(_counts(scope, len(variables)) for scope in saved["scopes"])
        factors, left = _counts(saved["factors"], len(scopes)), _counts(saved["states_left"])
        if not len(variables) == len(sizes) == len(left) or len(set(factors)) < len(factors):
            raise ValueError("its lists of variables, sizes and factors do not agree.")
        # A simplified plan lists all its operands with the joint targets.
        simplified, (live,) = saved.get("simplified") is True, _counts([saved.get("live_operations", 0)])
        inputs = (*(scopes[position] for position in factors if not simplified), *map(_counts, saved["joint_targets"]))
        target, observed, output = (
            _counts(saved.get(name, ()), len(sizes)) for name in ("target", "observed", "output")
        )
        tree = Tree(inputs, output, left, tuple(map(_counts, saved["merges"])), _counts(saved["sliced"]))  # type: ignore[arg-type]
        (helpers,) = _counts([saved.get("helpers", 0)], min(len(variables), len(scopes)) + 1)
        (peak,) = _counts([saved["peak_memory"]])
        return cls(variables, sizes, scopes, factors, tree, peak, helpers, target, observed, simplified, live or None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON. The file appears whole or not at all."""
        with atomic_write(path) as file:
            file.write(self.to_json().encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: Model | None = None) -> "Plan":
        """With a `model`, a plan for another model is refused now and not when it is first used."""
        try:
            with Path(path).open("rb") as file:
                text = file.read(_MAX_FILE_BYTES + 1)
        except OSError as error:
            raise FormatError(f"Cannot read the plan {path}: {error.strerror}.") from None
        if len(text) > _MAX_FILE_BYTES:
            raise FormatError(f"{path} is larger than {readable_bytes(_MAX_FILE_BYTES)}, the limit for a plan.")
        plan = cls.from_json(text, source=str(path))
        if model is not None:
            plan.check_fits(model)
        return plan


def _counts(values: Any, below: float = float("inf")) -> tuple[int, ...]:
    if not all(type(value) is int and 0 <= value < below for value in values):
        raise ValueError(f"{str(values)[:60]} should hold whole numbers from 0 up, within the model's size.")
    return tuple(values)
