"""The one evaluator of evidence. It keeps its working, which a report puts into words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

from ..policy import Policy
from ..policy.keys import LEVELS
from .independence import Selection, conflicts_of, ties_of
from .levels import (
    MODERATE,
    STALE,
    UNDATED,
    Balance,
    Grade,
    age_class,
    exact_balance,
    flaw_of_inference,
    grade,
    levels_by_name,
    link_level,
)
from .reader import (
    Signal,
    fits_jsonb,
    invalid_evidence,
    read_items,
    read_signal,
    seconds_since_epoch,
)

_NO_TIES: frozenset[str] = frozenset()
# The arguments of read_signal. The last three stay out of the cache, to which true would be 1.
_LASTING_FIELDS = (
    "signal_name", "source", "origin", "derived_from", "inference_steps", "compacted",
)  # fmt: skip
_RARE_FIELDS = frozenset(_LASTING_FIELDS[3:])


@dataclass(frozen=True, slots=True)
class Profile:
    """What follows from a signal's fields other than its weight and date, which seldom repeat."""

    signal: Signal
    levels: tuple[int, ...]  # by age class
    ties: frozenset[str]


def profile(policy: Policy, *fields: Any) -> Profile:
    signal = read_signal(*fields)
    levels = tuple(grade(signal, age, policy).level for age in range(STALE + 1))
    return Profile(signal, levels, ties_of(signal, policy))


class Analysis:
    """Signals are known by their position. Raises InvalidEvidence."""

    def __init__(
        self, text: str | None, now: float, policy: Policy, profile_of: Callable[..., Profile]
    ) -> None:
        self.policy, self._text = policy, text or ""
        self.ages: dict[int, int] = {}  # the age class of each dated signal
        levels: list[int] = []
        profiles, weights, derived = [], [], False
        support, against = [0.0] * len(LEVELS), 0.0
        # Taking signals as they come is usually enough, and spares the search for a selection.
        missing, taken = policy.gate.min_independent_signals, _NO_TIES
        items = read_items(text)
        try:
            if not fits_jsonb(self._text):
                raise ValueError
            for item in items:
                weight, age = item["weight"], UNDATED
                if type(weight) is not float or not -inf < weight < inf:
                    raise ValueError
                if len(item) == 2:
                    own = profile_of(item["signal_name"])
                else:
                    if _RARE_FIELDS.isdisjoint(item):
                        own = profile_of(
                            item["signal_name"], item.get("source"), item.get("origin")
                        )
                    else:
                        own = profile(policy, *map(item.get, _LASTING_FIELDS))
                        derived = derived or bool(own.signal.premises)
                    if (observed_at := item.get("observed_at")) is not None:
                        age = self.ages[len(levels)] = self._age(observed_at, now)
                level = own.levels[age]
                profiles.append(own)
                weights.append(weight)
                levels.append(level)
                if weight <= 0.0:
                    against -= weight
                    continue
                support[level] += weight
                if missing and level >= MODERATE and taken.isdisjoint(own.ties):
                    missing -= 1
                    taken |= own.ties
        except (KeyError, TypeError, ValueError):
            raise invalid_evidence(self._text, items, now, policy.gate.max_clock_skew) from None
        self.profiles, self.weights, self.levels = profiles, weights, levels

        if derived:  # an inference's level rests on the others'
            self.levels = [graded.level for graded in self.grades]
        self.corroborated = not (derived or missing) or self.selection.enough
        rough = None if derived else link_level(support, against)
        self.level = self.balance().level if rough is None else rough

    def _age(self, observed_at: object, now: float) -> int:
        seconds = now - seconds_since_epoch(observed_at)
        if seconds < -self.policy.gate.max_clock_skew:
            raise ValueError
        return age_class(seconds, self.policy.evidence)

    @cached_property
    def signals(self) -> list[Signal]:
        return [each.signal for each in self.profiles]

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
        return conflicts_of(self.signals, [each.ties for each in self.profiles])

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
