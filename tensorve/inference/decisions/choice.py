"""The answer for one case: what to do now, and a policy for each decision."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from contract import Backend
from tensorve.errors import EvidenceError, library
from tensorve.inference.decisions.induction import best_codes
from tensorve.model import BayesianNetwork, Factor, InfluenceDiagram
from tensorve.model.labels import Labels
from tensorve.text import aligned, plain, plural

_ROWS, _POLICIES = 40, 12


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """The best option of one decision in each situation. Call it with what is known to get that option.

    Attributes:
        states: The labels of the known variables that matter, in the order of the axes.
        utilities: (..., options), the expected sum of the utilities that this decision can affect, if later ones are
            made well. It is NaN in a situation that cannot arise.
        evidence: For each variable on which the policy was given evidence, its labels and the codes that are left.
    """

    decision: str
    options: tuple[str, ...]
    states: Mapping[str, tuple[str, ...]]
    utilities: np.ndarray
    evidence: Mapping[str, tuple[Labels, list[int]]]

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.states)

    @cached_property
    def codes(self) -> np.ndarray:
        """The position of the best option, the first of equals, and -1 in a situation that cannot arise."""
        return np.where(np.isnan(self.utilities[..., 0]), -1, best_codes(Backend(), self.utilities, -1)).astype(int)

    def __call__(self, known: Mapping[str, Any] | None = None) -> str:
        """Entries for variables that do not matter are passed over."""
        known = known or {}
        for name, (labels, left) in self.evidence.items():
            if known.get(name) is not None and labels.code(known[name]) not in left:
                raise EvidenceError(f"This policy was made for other evidence on {name!r}. Call tv.decide again.")
        for name in self.states.keys() - known.keys():
            raise EvidenceError(f"The best option of {self.decision!r} depends on {name!r}. Give its label.")
        code = self.codes[tuple(Labels.of(name, labels).code(known[name]) for name, labels in self.states.items())]
        if code < 0:
            raise EvidenceError(f"The situation { ({name: known[name] for name in self.states}) } cannot arise.")
        return self.options[code]

    def rows(self) -> Iterator[tuple[tuple[str, ...], str, list[float]]]:
        """Each situation that can arise, with its best option and the utility of each option."""
        for index in map(tuple, np.argwhere(self.codes >= 0)):
            situation = tuple(labels[code] for labels, code in zip(self.states.values(), index, strict=True))
            yield situation, self.options[self.codes[index]], self.utilities[index].tolist()

    def to_dict(self) -> dict[tuple[str, ...], str]:
        """From the labels of `variables` to the best option."""
        return {situation: best for situation, best, _ in self.rows()}

    @property
    def header(self) -> list[str]:
        return [*self.states, f"Best {self.decision}", *(f"{self.decision}={option}" for option in self.options)]

    def to_frame(self) -> Any:
        """The `rows`, as a pandas frame."""
        return library("pandas").DataFrame(
            [[*own, best, *rest] for own, best, rest in self.rows()], columns=self.header
        )

    def to_factor(self) -> Factor:
        """The conditional table that is sure to take the best option."""
        return Factor([*self.states, self.decision], np.eye(len(self.options))[np.maximum(self.codes, 0)])

    def __repr__(self) -> str:
        return self.text(_ROWS)

    def text(self, most: int | None = None) -> str:
        rows = [
            [*map(plain, (*situation, best)), *(f"{x:.6g}" for x in utilities)]
            for situation, best, utilities in islice(self.rows(), most)
        ]
        lines = aligned(list(map(plain, self.header)), rows, range(len(self.states) + 1, len(self.header)))
        more = int((self.codes >= 0).sum()) - len(rows)
        return "\n".join(lines + [f"and {plural(more, 'more situation')}"] * bool(more))


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """What `decide` found.

    Attributes:
        expected_utility: If every decision that is left follows its policy.
        policies: One for each of those decisions, in the order in which they are made.
        options: For each option of the first of them, the expected utility of taking it whatever is seen before, and
            then following the policies.
        log_evidence: The logarithm of the probability of the evidence, given the decisions that were made.
    """

    diagram: InfluenceDiagram
    expected_utility: float
    policies: Mapping[str, Policy]
    options: Mapping[str, float]
    log_evidence: float

    @cached_property
    def network(self) -> BayesianNetwork:
        """The network with the policies as tables. Ask it, with the same evidence, what is likely to happen."""
        return self.diagram.network.replace([policy.to_factor() for policy in self.policies.values()])

    def __repr__(self) -> str:
        return self.text(_POLICIES, _ROWS)

    def text(self, policies: int | None = None, rows: int | None = None) -> str:
        """With at most so many policies, and rows in each."""
        parts = [f"Best expected utility: {self.expected_utility:.6g}"]
        for name, first in islice(self.policies.items(), 1):
            blind = ", whatever is seen" * bool(first.variables)
            parts[0] += "".join(f"\n  with {plain(f'{name}={own}')}{blind}: {x:.6g}" for own, x in self.options.items())
        parts += [policy.text(rows) for policy in islice(self.policies.values(), policies)]
        more = len(self.policies) + 1 - len(parts)
        return "\n\n".join(parts + [f"and {plural(more, 'more decision')}"] * (more > 0))
