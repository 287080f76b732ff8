"""Every rule that leads from a value to the code of a state. A number is a label too, never a position."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Number
from typing import Any
from unicodedata import normalize

import numpy as np

from tensorve.errors import EvidenceError, ModelError, suggest

MISSING, UNKNOWN = -1, -2
SETS = (set, frozenset, list, tuple)

PANDAS_GAPS = frozenset(
    {"None", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "#NA", "#N/A", "#N/A N/A"}
    | {"1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", ""}
)
"""The texts that `pandas.read_csv` turns into NaN unless it is told not to."""

_SURE_GAPS = ("", "*", "?", "NA")
# "None" is left out, because it may well stand for a state such as "absent".
_GAPS = {text.casefold() for text in (*_SURE_GAPS, *PANDAS_GAPS, r"\N")} - {"none"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Labels:
    """The labels of the variable `name`. `match`, `finding` and `cell` each accept all that the one before does."""

    def __init__(self, name: str, codes: Mapping[str, int]) -> None:
        self.name, self.codes = name, codes

    @classmethod
    def of(cls, name: str, labels: Iterable[str]) -> "Labels":
        return cls(name, {label: code for code, label in enumerate(labels)})

    def match(self, value: object) -> int:
        """The code of the label that `value` spells, or else of the only one with the same value, or else UNKNOWN."""
        texts = spellings(value)
        for text in texts:
            if text in self.codes:
                return self.codes[text]
        if not texts:
            return UNKNOWN
        text = texts[0].strip()
        if text.casefold() in ("false", "true") and len(self.codes) == 2 and self._by_number.keys() == {0, 1}:
            text = str(int(text.casefold() == "true"))
        readings = read_numbers(text)[: None if isinstance(value, str) else 1]
        found = {number: self._by_number[number] for number in readings if number in self._by_number}
        if len(found) != 1:
            return UNKNOWN
        (alike,) = found.values()
        if len(alike) == 1:
            return alike[0]
        whole = _WHOLE_NUMBER.fullmatch(text)
        return self.codes.get(whole[1], UNKNOWN) if whole else UNKNOWN

    def finding(self, value: object) -> int:
        """As `match`, with MISSING for a null, and for a text such as "N/A" that is no label in any letter case."""
        if type(value) is str and value in self.codes:
            return self.codes[value]
        if is_null(value):
            return MISSING
        code = self.match(value)
        if code != UNKNOWN or not isinstance(value, str):
            return code
        is_gap = value in _SURE_GAPS or (folded(value) in _GAPS and folded(value) not in self._by_fold)
        return MISSING if is_gap else UNKNOWN

    def cell(self, value: object) -> int:
        """As `finding`, and also for text as people and spreadsheets rewrite it, if that leaves only one label."""
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        code = self.finding(value)
        if code != UNKNOWN or not isinstance(value, str):
            return code
        # An apostrophe keeps a spreadsheet from reading a formula.
        texts = value.strip(), value.strip().removeprefix("'")
        for text in texts:
            if (code := self.finding(text)) != UNKNOWN:
                return code
        alike = {code for text in texts for code in self._by_fold.get(folded(text), ())}
        return alike.pop() if len(alike) == 1 else UNKNOWN

    def code(self, value: object, advice: str = "") -> int:
        """As `match`, but raises an error for what is no label."""
        if (code := self.match(value)) != UNKNOWN:
            return code
        number = " A number is read as a label, never as a position." if isinstance(value, Integral) else ""
        raise EvidenceError(f"{self.name!r} has no state {value!r}. {suggest(value, self.codes)}{number}{advice}")

    def allowed(self, value: Any, advice: str = "") -> list[int] | None:
        """The codes that one entry of a dict of evidence allows, or None if it leaves the variable unobserved."""
        if self._is_weights(value):
            raise EvidenceError(
                f"The evidence on {self.name!r} looks like one weight for each state, but evidence holds labels. Pass "
                f"weights as likelihoods={{{self.name!r}: ...}}, one state as its label, such as "
                f"{next(iter(self.codes))!r}, and several states as a set of labels, in braces."
            )
        if isinstance(value, SETS):
            return [self.code(label, advice) for label in value]
        if self.finding(value) != MISSING:
            return [self.code(value, advice)]
        self.check_null(value)
        return None

    def check_null(self, value: object) -> None:
        """Refuses a NaN that may be a label which pandas dropped."""
        if value is not None and is_null(value) and self.dropped_by_pandas:
            raise EvidenceError(
                f"The evidence on {self.name!r} is {value}, which is also what pandas reads for its state "
                f"{self.dropped_by_pandas[0]!r}. Give that label, or None if the state is not known. To keep such "
                "labels, call pandas.read_csv with keep_default_na=False."
            )

    def _is_weights(self, value: Any) -> bool:
        if isinstance(value, list | tuple) or np.ndim(value) == 1:
            numbers = (isinstance(scalar(entry), Number | np.bool_) for entry in value)
            return len(value) == len(self.codes) and all(numbers)
        return isinstance(value, Mapping)

    @cached_property
    def dropped_by_pandas(self) -> list[str]:
        return sorted(label for label in PANDAS_GAPS if label in self.codes)

    @cached_property
    def merged(self) -> dict[int, tuple[str, str]]:
        """For a code, its label and another that has the same value but is not how Python writes it, such as "01"."""
        labels, pairs = list(self.codes), {}
        for number, alike in self._by_number.items():
            for odd in alike if len(alike) > 1 else ():
                if labels[odd] not in spellings(float(number)):
                    pairs.update({code: (labels[code], labels[odd]) for code in alike if code != odd})
        return pairs

    @cached_property
    def _by_number(self) -> dict[Decimal, list[int]]:
        return self._grouped(lambda label: read_numbers(label)[:1])

    @cached_property
    def _by_fold(self) -> dict[str, list[int]]:
        return self._grouped(lambda label: [folded(label)])

    def _grouped(self, keys: Callable[[str], Iterable[Any]]) -> dict[Any, list[int]]:
        groups: dict[Any, list[int]] = {}
        for label, code in self.codes.items():
            for key in keys(label):
                groups.setdefault(key, []).append(code)
        return groups


def scalar(value: Any) -> Any:
    """An array of any library that has no axes, as a NumPy scalar. Anything else is returned as it is."""
    if hasattr(value, "__array__") and not isinstance(value, np.generic) and not np.ndim(value):
        return np.asanyarray(value)[()]
    return value


def is_null(value: object) -> bool:
    """Whether this is None, NaN, a masked entry, or pandas' NA or NaT."""
    if value is None or isinstance(value, float):
        return value is None or bool(value != value)
    value = scalar(value)
    if isinstance(value, np.floating | Decimal | np.datetime64):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def spellings(value: Any) -> tuple[str, ...]:
    """The texts that a value stands for, the closest first."""
    value = scalar(value)
    if isinstance(value, str):
        return (value,)
    if isinstance(value, bool | np.bool_):
        return ("True", "true", "TRUE") if value else ("False", "false", "FALSE")
    if isinstance(value, int | Integral):
        return str(int(value)), f"{int(value)}.0"
    if isinstance(value, float | np.floating):
        return (str(value), str(int(value))) if float(value).is_integer() else (str(value),)
    return () if value is None or (hasattr(value, "__array__") and np.ndim(value)) else (str(value),)


def read_numbers(text: str) -> list[Decimal]:
    """The numbers that a text may mean, the one in English first: "0,5" has one meaning, and "1,500" has two."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    numbers = [Decimal(text.replace(",", "."))] if _NUMBER.fullmatch(text) else []
    if grouped := _THOUSANDS.fullmatch(text):
        numbers.insert(grouped[1] == ".", Decimal(text.replace(grouped[1], "").replace(",", ".")))
    return numbers


def folded(label: str) -> str:
    """Without its letter case and odd spaces."""
    return normalize("NFKC", " ".join(label.split())).casefold()


def state_labels(name: str, declared: int | Iterable[Any]) -> tuple[str, ...]:
    """The labels that a count or a sequence declares for the variable `name`."""
    if isinstance(declared, Integral) and not isinstance(declared, bool):
        labels = tuple(map(str, range(declared)))
    elif isinstance(declared, str | bytes | set | frozenset) or not np.iterable(declared):
        raise ModelError(f"The states of {name!r} must be a list of labels, in order, or a count, not {declared!r}.")
    else:
        labels = tuple(map(str, declared))  # type: ignore[arg-type]
    if not labels:
        raise ModelError(f"{name!r} has no states. Give it at least one.")
    if len(set(labels)) < len(labels):
        repeated = Counter(labels).most_common(1)[0][0]
        raise ModelError(f"{name!r} has the state {repeated!r} more than once. Give each state its own label.")
    return labels
