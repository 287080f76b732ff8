"""The tangent of each form as other forms, for every library that differentiates. None stands for a tangent of zero."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from contract.algebra.arithmetic import Array
from contract.algebra.semirings import DEEPEST
from contract.errors import ExpressionError
from contract.program import Form, Network, Port
from contract.program.network import Slot
from contract.runtime.evaluation import Arguments, value_names

Given = list[tuple[Slot, Sequence[Any]]]
"""The slots of a form, each with one array for each of its ports."""
POINT = Port.SHARED, Port.ROWS


def slots(form: Form, directions: Sequence[Any]) -> Given:
    remaining = iter(directions)
    return [(slot, [next(remaining) for _ in slot]) for slot in form.given]


def present(slot: Slot, arrays: Sequence[Any]) -> Given:
    """The part of a slot that is not known to be zero, as a list of one slot or none."""
    pairs = [(port, a) for port, a in zip(slot, arrays, strict=True) if a is not None and a.shape[-1]]
    return [(tuple(port for port, _ in pairs), [array for _, array in pairs])] if pairs else []


def with_remainders(network: Network, form: Form) -> Form:
    """The value that the derivatives of this one start from."""
    has_logs = network.semiring.logarithmic and any(network.head_and_step(Port.TARGETS))
    return form._replace(remainders=has_logs and not (network.traced or form.totals_only or form.hole))


class Rules:
    """For `form` at the point `at`. `evaluate(form, arguments)` is itself differentiated by these rules."""

    def __init__(
        self, backend: Any, network: Network, form: Form, at: Arguments, evaluate: Callable[[Form, Arguments], Any]
    ) -> None:
        if network.mixed or not (network.semiring.differentiable or network.traced):
            raise ExpressionError(
                "Maxima for each state, and maxima of sums, have no derivatives. Stop the gradient of their inputs, or "
                "differentiate a sum or a best assignment's weight."
            )
        self.backend, self.xp, self.network = backend, backend.xp, network
        self.form, self.at, self.evaluate = form, at, evaluate

    def derivative(self, given: Given, hole: Slot, at: Arguments | None = None) -> list[Array]:
        arguments = (at or self.at)._replace(directions=tuple(array for _, arrays in given for array in arrays))
        return self.evaluate(Form(tuple(slot for slot, _ in given), hole, self.form.spread), arguments)

    def beside_zeros(self, changes: Sequence[Array]) -> list[Array]:
        """A structural zero stays one, whatever its tangent, which is often infinite or NaN."""
        if not self.network.semiring.logarithmic:
            return list(changes)
        pairs = zip((self.at.shared, self.at.rows), changes, strict=True)
        return [None if change is None else self.xp.where(x == -np.inf, 0, change) for x, change in pairs]

    def kept(self, value: dict[str, Array], name: str, change: Array) -> Array:
        """This drops what belongs to a total or a share of zero, NaN or not. An unresolved row gives NaN."""
        xp, unresolved = self.xp, self.xp.isnan(value["whole"][:, :1])
        if name == "part":
            live = (value["part"] > -np.inf)[:, None]
        else:
            live = xp.isfinite(value["last"]) if self.network.open else abs(value["last"]) > 0
        return xp.where(live | unresolved, change, 0) * xp.where(unresolved, np.nan, 1).astype(change.dtype)

    def scaled(self, value: dict[str, Array]) -> Arguments:
        """The point, with the scale that turns the derivative of each target into that of its packed form."""
        xp, last, least = self.xp, value["last"], 0
        is_log = xp.isfinite(last) if self.network.open else last < 0
        if self.network.open:
            # It takes its least scale out of all, so a cell that is not live must not set that.
            least = xp.where(is_log, -self.backend.constant(last), np.inf).min(axis=1, keepdims=True)
            least = xp.where(least < np.inf, least, 0)
        return self.at._replace(scale=xp.where(is_log, -last, least), remainder=-value["remainder"])

    def of_total(self, gradients: Sequence[Array], totals: Sequence[Array], change: Arguments) -> Array:
        """From the results of a form `with_totals`. A tangent that meets a gradient of zero may be NaN."""
        xp, terms = self.xp, []
        for gradient, own in zip(gradients, present(POINT, change[1:3])[0][1], strict=True):
            if own.ndim == 1:
                terms.append(xp.matmul(gradient, self.beside_zeros([own, None])[0][:, None], precision="highest"))
            else:
                terms.append((gradient * xp.where(gradient != 0, own, 0)).sum(axis=1, keepdims=True))
        return self.kept(dict(zip(("whole", "part"), totals, strict=True)), "part", sum(terms[1:], terms[0]))[:, 0]

    def spread(self) -> "Rules":
        """For a form `with_totals`: the same gradients, as those of a shared port that each row has its own of."""
        at = self.at._replace(shared=self.by_row(self.at.shared))
        return Rules(self.backend, self.network, Form((), self.form.hole, spread=True), at, self.evaluate)

    def by_row(self, shared: Array) -> Array:
        return None if shared is None else self.xp.broadcast_to(shared, (self.at.count, shared.shape[-1]))

    def of_value(self, value: dict[str, Array], change: Arguments) -> dict[str, Array]:
        """`value` is that of `with_remainders`. Assignments and their totals have no tangents of their own."""
        network, moved = self.network, present(POINT, self.beside_zeros(change[1:3]))
        if network.traced or not moved:
            return {}
        if not network.semiring.logarithmic:
            return {"last": self.derivative(moved, (Port.TARGETS,))[0]}
        found = {}
        if "part" in value and not network.open:
            found["part"] = self.kept(value, "part", self.derivative(moved, (Port.WEIGHT,))[0])[:, 0]
        if "remainder" in value:
            found["last"] = self.kept(value, "last", self.derivative(moved, (Port.TARGETS,), self.scaled(value))[0])
        return found

    def stretched(self, direction: Array, change: Array) -> Array:
        """Where the scale is too deep to have a tangent, that is NaN, and must not reach a direction of zero."""
        return direction * self.xp.where((direction == 0) & (abs(self.at.scale) > DEEPEST), 0, change)

    def of_form(self, results: Sequence[Array], change: Arguments) -> list[Array]:
        """The product rule, over the point, each direction and the scale."""
        form, given = self.form, slots(self.form, self.at.directions)
        if form.with_totals:
            own = self.spread().of_form(results[:-2], change._replace(shared=self.by_row(change.shared)))
            moved = present(POINT, change[1:3])
            if moved and moved[0][0] == form.hole:
                return [*own, None, self.of_total(results[:-2], results[-2:], change)]
            return [
                *own,
                None,
                self.of_value(dict(zip(("whole", "part"), results[-2:], strict=True)), change).get("part"),
            ]
        rescaled, moved = change.scale is not None and self.at.scale.shape[1], self.beside_zeros(change[1:3])
        terms = [self.derivative(given + own, form.hole) for own in [present(POINT, moved)] if own]
        for i, (slot, changes) in enumerate(slots(form, change.directions)):
            if rescaled and slot == (Port.TARGETS,):
                stretch = self.stretched(given[i][1][0], change.scale)
                changes = [stretch if changes[0] is None else changes[0] + stretch]
            if own := present(slot, changes):
                terms.append(self.derivative(given[:i] + own + given[i + 1 :], form.hole))
        if rescaled and form.hole == (Port.TARGETS,):
            terms.append([results[0] * change.scale])
        return [sum(many[1:], many[0]) for many in zip(*terms, strict=True)] if terms else [None] * len(results)


def with_tangents(rules: Rules, engine: Any, change: Arguments) -> tuple[list[Array], list[Array]]:
    """The results of a form, and their tangents."""
    network, form, at = rules.network, rules.form, rules.at
    if not form.is_value:
        results = rules.evaluate(form, at)
        return results, rules.of_form(results, change)
    fine, moved = with_remainders(network, form), present(POINT, change[1:3])
    both = None if network.traced or not moved else engine.gradient_form(form, moved[0][0], at.count, at.steps(network))
    value, found = {}, {}
    if not (both and form.totals_only):
        value = dict(zip(value_names(network, fine, at.shared.dtype), rules.evaluate(fine, at), strict=True))
        found = rules.of_value({name: own for name, own in value.items() if not both or name != "part"}, change)
    if both:
        *gradients, value["whole"], value["part"] = results = rules.evaluate(both, at)
        found["part"] = rules.of_total(gradients, results[-2:], change)
    names = value_names(network, form, at.shared.dtype)
    return [value[name] for name in names], [found.get(name) for name in names]


def over_axis(
    xp: Any, form: Form, arrays: Sequence[Array], axes: Sequence[int | None], evaluate: Any, each: Any
) -> list[Array]:
    """The rule of `vmap`. It folds the mapped axis into the rows, unless that would copy a shared table for each of
    many rows. Then `each(function, arrays)` maps over the first axis of those that are not None."""
    size = next(array.shape[axis] for array, axis in zip(arrays, axes, strict=True) if axis is not None)
    arrays = [a if axis is None else xp.moveaxis(a, axis, 0) for a, axis in zip(arrays, axes, strict=True)]
    mapped = [axis is not None for axis in axes]
    shared = [array.ndim - is_mapped == 1 for array, is_mapped in zip(arrays, mapped, strict=True)]
    rows = arrays[0].shape[-2]
    differs = bool(form.summed) or any(
        is_shared and is_mapped and a.shape[-1] for a, is_shared, is_mapped in zip(arrays, shared, mapped, strict=True)
    )
    if differs and rows != 1:

        def one(picked: list[Any]) -> list[Any]:
            own = [array if chosen is None else chosen for array, chosen in zip(arrays, picked, strict=True)]
            return evaluate(form, Arguments.of(own))

        return each(one, [array if is_mapped else None for array, is_mapped in zip(arrays, mapped, strict=True)])

    def fold(array: Any, is_shared: bool) -> Any:
        cells = array.shape[-1]
        if is_shared and not differs:
            return array if cells else xp.zeros(0, array.dtype)
        full = (size, cells) if is_shared else (size, rows, cells)
        return xp.broadcast_to(array, full).reshape(size * rows, cells)

    results = evaluate(form._replace(spread=form.spread or differs), Arguments.of(list(map(fold, arrays, shared))))
    return [r.reshape(size, *[rows] * (i not in form.summed), *r.shape[1:]) for i, r in enumerate(results)]
