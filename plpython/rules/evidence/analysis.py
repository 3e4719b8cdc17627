"""How a link's signals bear on each other: the working that a report puts into words."""

from functools import cached_property
from typing import Any

from .independence import Selection, conflicts_of
from .levels import (
    MODERATE,
    UNDATED,
    Balance,
    Grade,
    exact_balance,
    flaw_of_inference,
    grade,
    levels_by_name,
)
from .profiles import Profiles


class Analysis:
    """Of signals whose fields are valid. They are known by their position."""

    def __init__(self, text: str, items: list[Any], now: float, profiles: Profiles) -> None:
        self.policy, self._text = profiles.policy, text
        self._own = [profiles.of(item, now) for item in items]
        self.signals = [own.signal for own in self._own]
        self.weights: list[float] = [item["weight"] for item in items]

    @cached_property
    def ages(self) -> dict[int, int]:
        """The age class of each dated signal."""
        return {at: own.age for at, own in enumerate(self._own) if own.age is not None}

    @cached_property
    def levels(self) -> list[int]:
        if any(signal.premises for signal in self.signals):
            return [graded.level for graded in self.grades]
        return [own.level for own in self._own]

    @cached_property
    def grades(self) -> list[Grade]:
        signals, policy = self.signals, self.policy
        grades = [grade(s, self.ages.get(at, UNDATED), policy) for at, s in enumerate(signals)]
        # No inference reaches high, so none can be a sound premise and one more pass is enough.
        levels = levels_by_name(signals, grades)
        for at, signal in enumerate(signals):
            if signal.source == "inference" and flaw_of_inference(signal, levels) is None:
                grades[at] = grade(signal, UNDATED, policy, sound=True)
        return grades

    @cached_property
    def conflicts(self) -> list[int]:
        """Raises InvalidEvidence where premises form a cycle."""
        return conflicts_of(self.signals, [own.ties for own in self._own])

    @cached_property
    def selection(self) -> Selection:
        corroborating = sum(
            1 << at
            for at, weight in enumerate(self.weights)
            if weight > 0 and self.levels[at] >= MODERATE
        )
        return Selection(corroborating, self.conflicts, self.policy.gate.min_independent_signals)

    def balance(self) -> Balance:
        return exact_balance(self.levels, self._text)
