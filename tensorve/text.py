"""Users' names as plain text, for printed objects, drawings and notebooks."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence


def plain(value: object, limit: int | None = None) -> str:
    """With control characters escaped. Past `limit` characters the middle is cut, as names often differ at the end."""
    text = str(value)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
    if limit is not None and len(text) > limit:
        return f"{text[: limit - limit // 3 - 1]}…{text[-(limit // 3) :]}"
    return text


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[object], most: int = 8) -> str:
    """The first few in quotes, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more or "none"


def abridged(names: Sequence[str], most: int = 8) -> str:
    """The first few without quotes, and dots for the rest."""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def unused(name: str, taken: Container[str | None]) -> str:
    """With as many underscores after it as make it new."""
    while name in taken:
        name += "_"
    return name


def aligned(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Collection[int] = (),
    measure: Callable[[str], int] = len,
) -> list[str]:
    """The lines of a table. Columns in `right` are aligned to the right, and `measure` gives the width of a cell."""
    lines = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(measure, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - measure(cell))
        return gap + cell if column in right else cell + gap

    return ["  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines]


def quote(word: str) -> str:
    """A word of a file as a message shows it."""
    return repr(word if len(word) <= 40 else word[:40] + "...")
