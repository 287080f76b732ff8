"""Tables for a terminal. Users' names and labels are printed as text, never read as markup."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

from tensorve.text import aligned, plain

if TYPE_CHECKING:
    from tensorve.inference import Bounds, Explanation

_BAR_WIDTH = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(share: float) -> str:
    if "utf" not in (sys.stdout.encoding or "").lower():
        return "#" * round(share * _BAR_WIDTH)
    whole, part = divmod(round(share * _BAR_WIDTH * 8), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def probability(p: float) -> str:
    """Never shows a possible state as 0."""
    return f"{p:.6f}" if p >= 1e-4 or p == 0 else f"{p:.2e}"


def printable(text: str) -> str:
    """With control characters, and any that the terminal cannot encode, escaped."""
    encoding = sys.stdout.encoding or "utf-8"
    return plain(text).encode(encoding, "backslashreplace").decode(encoding)


def _columns(text: str) -> int:
    if text.isascii() or not text.strip(_EIGHTHS + "█"):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[int] = ()) -> None:
    """Columns in `right` are aligned to the right. No cell is ever cut short, and thousands of rows are quick."""
    head, *cells = ([printable(str(cell)) for cell in row] for row in (header, *rows))
    first, *lines = aligned(head, cells, right, _columns)
    print(f"\x1b[1m{first}\x1b[0m" if sys.stdout.isatty() else first, *lines, sep="\n")


def print_lines(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n")


def report(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def json_logarithm(value: float) -> float | None:
    """JSON has no -inf."""
    return value if isfinite(value) else None


def bounds_text(found: "Bounds", total: str) -> str:
    """`total` is what they bound."""
    if found.exact:
        return f"{total} = {found.estimate:z.6f}, exactly"
    return (
        f"{total} is from {found.lower:z.6f} to {found.upper:z.6f}, and is estimated at {found.estimate:z.6f}.\n"
        f"Not exact: the probabilities are estimates by {found.method}."
    )


def proof_text(best: "Explanation") -> str:
    if best.proved:
        return f"Proved best, with log probability {best.log_probability:.6f}."
    return (
        f"Not proved best: its log probability is {best.log_probability:.6f}, and none is above {best.upper_bound:.6f}."
    )


def explanation_json(best: "Explanation", with_bound: bool = False) -> dict[str, Any]:
    bound = {"upper_bound": best.upper_bound, "proved": best.proved} if with_bound else {}
    return {"assignment": best.assignment, "log_probability": best.log_probability, **bound}


def print_explanations(explanations: Sequence["Explanation"], evidence: Mapping[str, Any]) -> None:
    """One column each. After the first, only the labels that differ from it."""
    first, *others = (explanation.assignment for explanation in explanations)
    rows = [
        (
            name,
            label,
            *("." if other[name] == label else other[name] for other in others),
            "observed" * (name in evidence),
        )
        for name, label in first.items()
    ]
    rows.append(("log probability", *(f"{explanation.log_probability:.6f}" for explanation in explanations), ""))
    print_table(("Variable", "Best", *(f"#{i + 2}" for i in range(len(others))), ""), rows)
