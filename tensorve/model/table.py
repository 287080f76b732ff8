"""A factor that knows the labels of its states, so that people can read it and change it by them."""

from collections.abc import Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import Any

from tensorve.errors import EvidenceError, ModelError, library, suggest
from tensorve.model.factor import Factor, States, axis_labels
from tensorve.model.labelled import table_rank
from tensorve.model.labels import Labels
from tensorve.text import aligned, plain, plural

_ROWS, _COLUMNS = 40, 12


class Table(Factor):
    """What `model.table` gives. It has a column for each state of its last variable, and a row for each of the others'.

    >>> states = {"Rain": ("no", "yes"), "Wet": ("no", "yes")}
    >>> Table.of(Factor(("Rain", "Wet"), [[0.9, 0.1], [0.2, 0.8]]), states)
    Rain  Wet=no  Wet=yes
    no       0.9      0.1
    yes      0.2      0.8
    """

    __slots__ = ()

    @classmethod
    def of(cls, factor: Factor, states: States) -> "Table":
        table = cls(factor.variables, factor.values, factor.name)
        object.__setattr__(table, "labels", tuple(tuple(states[name]) for name in factor.variables))
        return table

    @property
    def states(self) -> dict[str, tuple[str, ...]]:
        return {name: axis_labels(self, axis, None) for axis, name in enumerate(self.variables)}

    def updated(self, where: Mapping[str, Any], values: Any) -> "Table":
        """A copy with `values` wherever the variables of `where` have those labels.

        `values` is one number, a row over the last variable that is left, or a table over all that are left. A row may
        be a dict by label.
        """
        states, table = self.states, self.values.copy()
        if not isinstance(where, Mapping):
            raise EvidenceError(f"`where` must be a dict from names to labels, not {type(where).__name__}.")
        for name in where.keys() - states.keys():
            raise ModelError(f"The table over {self.variables} has no variable {name!r}. {suggest(name, states)}")
        codes = {name: Labels.of(name, states[name]).code(label) for name, label in where.items()}
        left = [name for name in self.variables if name not in codes]
        part = Factor({0: [], 1: left[-1:]}.get(table_rank(values), left), values).ordered(states)
        if part.shape != (shape := tuple(len(states[name]) for name in part.variables)):
            raise ModelError(f"The new values have shape {part.shape}, but {part.variables} call for {shape}.")
        table[tuple(codes.get(name, slice(None)) for name in self.variables)] = part.values
        return Table.of(Factor(self.variables, table, self.name), states)

    def to_dict(self) -> Any:
        """Dicts by label, nested in the order of `variables`. `Factor` reads them back."""
        return nested(self.values.tolist(), list(self.states.values()))

    def to_frame(self) -> Any:
        """A pandas frame that is laid out as the table is printed, or a Series for one variable."""
        pandas, states = library("pandas"), self.states
        if len(states) < 2:
            index = pandas.Index(*states.values(), name=self.variables[0]) if states else None
            return pandas.Series(self.values.flatten(), index, name=self.name)
        *parents, child = self.variables
        rows = pandas.MultiIndex.from_product([states[name] for name in parents], names=parents)
        rows = rows if len(parents) > 1 else rows.get_level_values(0)
        return pandas.DataFrame(
            self.values.reshape(len(rows), -1), rows, pandas.Index(states[child], name=child), copy=True
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Table.of, (Factor(self.variables, self.values, self.name), self.states)

    def __repr__(self) -> str:
        if not self.variables:
            return f"{float(self.values):.6g}"
        *parents, (child, labels) = self.states.items()
        rows = self.values.reshape(-1, len(labels))[:_ROWS, :_COLUMNS]
        header = [*(name for name, _ in parents), *(f"{child}={label}" for label in labels[:_COLUMNS])]
        situations = islice(product(*(own for _, own in parents)), _ROWS)
        cells = [[*map(plain, own), *(f"{x:.6g}" for x in row)] for own, row in zip(situations, rows, strict=True)]
        hidden = (prod(self.shape[:-1]) - _ROWS, "more row"), (len(labels) - _COLUMNS, "more column")
        notes = [f"and {plural(count, noun)}" for count, noun in hidden if count > 0]
        return "\n".join(aligned(list(map(plain, header)), cells, range(len(parents), len(header))) + notes)


def nested(cells: Any, labels: Sequence[Sequence[str]]) -> Any:
    return {label: nested(part, labels[1:]) for label, part in zip(labels[0], cells, strict=True)} if labels else cells
