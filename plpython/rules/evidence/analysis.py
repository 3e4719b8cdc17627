"""The one evaluator of evidence. It keeps its working, which a report puts into words."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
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
# Past its name, the arguments of read_signal. The rare ones are never cached: true would be 1.
_FIELDS = ("source", "origin", "derived_from", "inference_steps", "compacted")
_RARE_FIELDS = frozenset(_FIELDS[2:])
_CACHED_PROFILES, _LONGEST_CACHED = 4096, 400


@dataclass(frozen=True, slots=True)
class Profile:
    """What follows from a signal's fields other than its weight and date, which seldom repeat."""

    signal: Signal
    levels: tuple[int, ...]  # by age class
    ties: frozenset[str]


class Profiles:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.known: dict[object, Profile] = {}

    def read(self, item: dict[str, Any], key: object) -> Profile:
        """Raises ValueError. With a `key`, the profile becomes known under it."""
        signal = read_signal(item["signal_name"], *map(item.get, _FIELDS))
        levels = tuple(grade(signal, age, self.policy).level for age in range(STALE + 1))
        profile = Profile(signal, levels, ties_of(signal, self.policy))
        if key and len(repr(key)) <= _LONGEST_CACHED:
            if len(self.known) >= _CACHED_PROFILES:
                self.known.clear()
            self.known[key] = profile
        return profile


class Analysis:
    """Signals are known by their position. Raises InvalidEvidence."""

    def __init__(self, text: str | None, now: float, profiles: Profiles) -> None:
        items, policy, known = read_items(text), profiles.policy, profiles.known
        self.policy, self._text = policy, text or ""
        self.read: list[tuple[Profile, float, int | None]] = []  # with weight and age class
        support, against, derived = [0.0] * len(LEVELS), 0.0, False
        # Taking signals as they come is usually enough, and spares the search for a selection.
        missing, taken = policy.gate.min_independent_signals, _NO_TIES
        try:
            if not fits_jsonb(self._text):
                raise ValueError
            for item in items:
                key, weight, age = item["signal_name"], item["weight"], None
                if type(weight) is not float or not isfinite(weight):
                    raise ValueError
                if len(item) == 3 and "source" in item:
                    key = (key, item["source"])
                elif len(item) > 2:
                    is_usual = _RARE_FIELDS.isdisjoint(item)
                    key = (key, item.get("source"), item.get("origin")) if is_usual else None
                    derived = derived or bool(item.get("derived_from"))
                    if (observed_at := item.get("observed_at")) is not None:
                        seconds = now - seconds_since_epoch(observed_at)
                        if seconds < -policy.gate.max_clock_skew:
                            raise ValueError
                        age = age_class(seconds, policy.evidence)
                own = known.get(key) or profiles.read(item, key)
                self.read.append((own, weight, age))
                if weight <= 0.0:
                    against -= weight
                    continue
                level = own.levels[UNDATED if age is None else age]
                support[level] += weight
                if missing and level >= MODERATE and taken.isdisjoint(own.ties):
                    missing, taken = missing - 1, taken | own.ties if taken else own.ties
        except (KeyError, TypeError, ValueError):
            raise invalid_evidence(self._text, items, now, policy.gate.max_clock_skew) from None

        # An inference's level rests on the others', so the sums above cannot judge it.
        self.corroborated = not (derived or missing) or self.selection.enough
        rough = None if derived else link_level(support, against)
        self.level = self.balance().level if rough is None else rough

    @cached_property
    def weights(self) -> list[float]:
        return [weight for _, weight, _ in self.read]

    @cached_property
    def ages(self) -> dict[int, int]:
        """The age class of each dated signal."""
        return {at: age for at, (_, _, age) in enumerate(self.read) if age is not None}

    @cached_property
    def levels(self) -> list[int]:
        if any(signal.premises for signal in self.signals):
            return [graded.level for graded in self.grades]
        return [own.levels[UNDATED if age is None else age] for own, _, age in self.read]

    @cached_property
    def signals(self) -> list[Signal]:
        return [own.signal for own, _, _ in self.read]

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
        return conflicts_of(self.signals, [own.ties for own, _, _ in self.read])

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
