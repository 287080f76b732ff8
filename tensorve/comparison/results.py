"""The outcome of a comparison, and its forms as text."""

import csv
import io
import json
import math
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from contract import PathError, readable_bytes, readable_count
from tensorve.errors import UnknownKeyError, suggest
from tensorve.inference.plans import Plan
from tensorve.text import aligned

Status = Literal["ok", "too large", "not run", "disagrees", "skipped", "failed"]

FIELDS = (
    *("method", "status", "search_time", "width", "operations", "largest", "peak_memory", "slices"),
    *("run_time", "difference", "note"),
)
RANKINGS = ("operations", "peak_memory", "largest", "width", "run_time")


class Step(NamedTuple):
    """One pairwise product. `operations` is over all slices; `cells` is the size of its table over `variables`."""

    number: int
    operations: int
    cells: int
    variables: tuple[str, ...]
    eliminated: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    """One method. A figure that it does not have is None, and `note` says why.

    Attributes:
        search_time: Seconds to prune the model and find the path.
        run_time: Seconds of the contraction itself, without what a call costs on any path.
        difference: The largest gap to the median of all answers, in a probability, or relative to the size of
            the log evidence or of an einsum's result.
    """

    method: str
    status: Status
    note: str = ""
    plan: Plan | None = None
    search_time: float | None = None
    run_time: float | None = None
    difference: float | None = None

    @property
    def width(self) -> int | None:
        return self.plan.width if self.plan else None

    @property
    def operations(self) -> int | None:
        return self.plan.operations if self.plan else None

    @property
    def largest(self) -> int | None:
        return self.plan.largest if self.plan else None

    @property
    def peak_memory(self) -> int | None:
        return self.plan.peak_memory if self.plan else None

    @property
    def slices(self) -> int | None:
        return self.plan.slices if self.plan else None

    @property
    def steps(self) -> list[Step]:
        if self.plan is None:
            return []
        tree, name, leaves = self.plan.tree, self.plan.variables.__getitem__, len(self.plan.tree.inputs)
        columns = zip(tree.step_operations, tree.node_cells[leaves:], tree.scopes[leaves:], tree.summed, strict=True)
        return [
            Step(number, operations * tree.slices, cells, tuple(map(name, sorted(scope))), tuple(map(name, summed)))
            for number, (operations, cells, scope, summed) in enumerate(columns, 1)
        ]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The rows in the order of the methods. Index it by name or by position, or print it."""

    rows: tuple[Row, ...]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, key: object) -> bool:
        return any(key is row or key == row.method for row in self.rows)

    def __getitem__(self, key: int | str) -> Row:
        if not isinstance(key, str):
            return self.rows[key]
        by_name = {row.method: row for row in self.rows}
        if key not in by_name:
            raise UnknownKeyError(f"{key!r} is not among the methods compared. {suggest(key, by_name)}")
        return by_name[key]

    @property
    def best(self) -> Row:
        """The row with the fewest operations."""
        return self.best_by("operations")

    def best_by(self, figure: str) -> Row:
        """The row with the least of one of `RANKINGS`, among those within the limits if there are any."""
        if figure not in RANKINGS:
            raise PathError(f"Cannot rank by {figure!r}. {suggest(figure, RANKINGS)}")
        rows = [row for row in self.rows if getattr(row, figure) is not None]
        if not rows:
            if any(row.plan for row in self.rows):
                raise PathError("No plan was run, so none is the fastest. Measure them, or rank by operations.")
            raise PathError("No method gave a plan. Add one that always does, such as 'min-fill'.")
        sound = [row for row in rows if row.status in ("ok", "not run")]
        return min(sound or rows, key=lambda row: (getattr(row, figure), row.operations, row.peak_memory))

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dict of `FIELDS` per row, as `pandas.DataFrame` takes them. Times are seconds and memory is bytes."""
        return [{field: getattr(row, field) for field in FIELDS} for row in self.rows]

    def to_json(self) -> str:
        """`to_dicts`, with each plan's elimination order."""
        records = self.to_dicts()
        for record, row in zip(records, self.rows, strict=True):
            record["order"] = row.plan.order if row.plan else None
            if not math.isfinite(row.difference or 0):
                record["difference"] = None
        return json.dumps(records, indent=2) + "\n"

    def to_csv(self) -> str:
        from tensorve.io.tables.spreadsheet import as_text

        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(FIELDS)
        for record in self.to_dicts():
            writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in record.values())
        return text.getvalue()

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A matplotlib figure of cost by step. With `path` it is also saved, in the format of the extension."""
        from tensorve.comparison.plotting import plot

        return plot(self.rows, path)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the cells as people read them. The last column has the time of a run, or why there is none."""
        columns: list[tuple[str, str, Any]] = [
            ("Search", "search_time", _readable_seconds),
            ("Width", "width", str),
            ("Operations", "operations", readable_count),
            ("Largest", "largest", readable_count),
            ("Memory", "peak_memory", readable_bytes),
        ]
        cells = [
            [
                row.method,
                *("-" if (value := getattr(row, field)) is None else show(value) for _, field, show in columns),
                row.status if row.status != "ok" else "" if row.run_time is None else _readable_seconds(row.run_time),
            ]
            for row in self.rows
        ]
        is_timed = any(row.run_time is not None for row in self.rows)
        return ["Method", *(title for title, _, _ in columns), "Run" * is_timed], cells

    def notes(self) -> list[str]:
        """Lines of at most 80 characters. Methods with the same note share it."""
        methods: dict[str, list[str]] = {}
        for row in self.rows:
            sliced = f"In {readable_count(row.slices or 0)} slices. " * ((row.slices or 1) > 1)
            methods.setdefault(sliced + row.note, []).append(row.method)
        notes = (f"{', '.join(names)}: {note}" for note, names in methods.items() if note)
        return [line for note in notes for line in textwrap.wrap(note, 80, subsequent_indent="  ")]

    def __repr__(self) -> str:
        header, cells = self.table()
        lines = aligned(header, cells, right=range(1, len(header)))
        notes = self.notes()
        return "\n".join([*lines, "", *notes] if notes else lines)


def _readable_seconds(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{round(seconds * 1e6, 2):.3g} us"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{1 + (seconds < 10)}f} s"
