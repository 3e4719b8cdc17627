"""The one evaluator of evidence. It keeps its working, which a report puts into words."""

from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from ..policy import Policy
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


class Profile(NamedTuple):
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
                    own = profile_of(*_lasting_fields(item))
                    derived = derived or bool(own.signal.premises)
                    if (observed_at := item.get("observed_at")) is not None:
                        age = self.ages[len(levels)] = self._age(observed_at, now)
                profiles.append(own)
                weights.append(weight)
                levels.append(own.levels[age])
        except (KeyError, TypeError, ValueError):
            raise invalid_evidence(self._text, items, now, policy.gate.max_clock_skew) from None
        self.profiles, self.weights, self.levels = profiles, weights, levels

        if derived:
            self.levels = [graded.level for graded in self.grades]
        self.corroborated = (not derived and self._first_suffice()) or self.selection.enough
        level = link_level(self.levels, weights)
        self.level = self.balance().level if level is None else level

    def _first_suffice(self) -> bool:
        """Taking signals as they come is usually enough, and spares the search for a selection."""
        missing, taken = self.policy.gate.min_independent_signals, _NO_TIES
        for at, own in enumerate(self.profiles):
            if self.weights[at] > 0 and self.levels[at] >= MODERATE and taken.isdisjoint(own.ties):
                missing -= 1
                if not missing:
                    return True
                taken |= own.ties
        return False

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


def _lasting_fields(item: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of read_signal, in a form that a cache can hold."""
    get, premises = item.get, item.get("derived_from")
    if type(premises) is list:
        premises = tuple(premises)
    name = item["signal_name"]
    return name, get("source"), get("origin"), premises, get("inference_steps"), get("compacted")
