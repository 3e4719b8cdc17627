"""What follows from each signal by itself, whatever its weight."""

from dataclasses import dataclass
from typing import Any

from ..policy import Policy
from .independence import ties_of
from .levels import UNDATED, age_class, grade
from .reader import Signal, read_signal, seconds_since_epoch

# Past its name, the arguments of read_signal. The rare ones are never cached: true would be 1.
_FIELDS = ("source", "origin", "derived_from", "inference_steps", "compacted")
_RARE_FIELDS = frozenset(_FIELDS[2:])
_MOST_CACHED, _LONGEST_CACHED = 4096, 400


@dataclass(frozen=True, slots=True)
class Profile:
    signal: Signal
    age: int | None  # its age class, if it has a date
    level: int
    ties: frozenset[str]


class Profiles:
    """Weights and dates seldom repeat, but the rest of a signal does."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        # The plainest signals can be looked up here directly: by their name if they have two
        # fields, and by (name, source, 3) if the third is a source.
        self.known: dict[object, Profile] = {}

    def of(self, item: dict[str, Any], now: float) -> Profile:
        """Raises KeyError, TypeError or ValueError, where `invalid_evidence` can say why."""
        key, age = item["signal_name"], None
        if len(item) == 3 and item.get("source"):
            key = (key, item["source"], 3)
        elif len(item) > 2:
            if (observed_at := item.get("observed_at")) is not None:
                seconds = now - seconds_since_epoch(observed_at)
                if seconds < -self.policy.gate.max_clock_skew:
                    raise ValueError
                age = age_class(seconds, self.policy.evidence)
            if not _RARE_FIELDS.isdisjoint(item):
                return self._read(item, age)
            key = (key, item.get("source"), item.get("origin"), age)
        return self.known.get(key) or self._remember(key, self._read(item, age))

    def _read(self, item: dict[str, Any], age: int | None) -> Profile:
        signal = read_signal(item["signal_name"], *map(item.get, _FIELDS))
        level = grade(signal, UNDATED if age is None else age, self.policy).level
        return Profile(signal, age, level, ties_of(signal, self.policy))

    def _remember(self, key: object, profile: Profile) -> Profile:
        if len(repr(key)) <= _LONGEST_CACHED:
            if len(self.known) >= _MOST_CACHED:
                self.known.clear()
            self.known[key] = profile
        return profile
