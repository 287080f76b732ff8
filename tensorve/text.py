"""Users' names as plain text, for printed objects, drawings and notebooks."""

from collections.abc import Iterable, Sequence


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


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """The lines of a table whose columns are aligned to the left."""
    lines = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
