"""How far a signal, and then a link, can be trusted. A level is an index into LEVELS."""

import decimal
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from .. import policy as policies
from ..names import quote
from ..policy.keys import LEVELS
from .reader import Signal, exact_weights

UNKNOWN, LOW, MODERATE, HIGH, VERIFIED = range(len(LEVELS))
FRESH, RECENT, AGEING, STALE = range(4)
UNDATED = AGEING

BY_AGE = {
    "direct_observation": (VERIFIED, HIGH, MODERATE, LOW),
    "session_context": (HIGH, HIGH, MODERATE, LOW),
    "persistent_memory": (HIGH, MODERATE, MODERATE, LOW),
}
_ACTIONS = {
    "negligible": ("abstain", "proceed", "proceed", "proceed", "proceed"),
    "moderate": ("abstain", "verify", "caveat", "proceed", "proceed"),
    "serious": ("abstain", "verify", "verify", "verify", "proceed"),
}
ACTIONS = {stakes: dict(zip(LEVELS, row, strict=True)) for stakes, row in _ACTIONS.items()}

_UNLISTED_SIGNAL = policies.Signal()
_UNLISTED_ORIGIN = policies.Origin()
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


class Grade(NamedTuple):
    """A signal's level after each step, so that a report can name the step that lowered it."""

    of_source: int
    after_compaction: int
    level: int


def traits_of(signal: Signal, policy: policies.Policy) -> policies.Signal:
    return policy.signals.get(signal.name, _UNLISTED_SIGNAL)


def age_class(age: float, limits: policies.Evidence) -> int:
    if age <= limits.recent:
        return FRESH if age <= limits.fresh else RECENT
    return AGEING if age <= limits.stale else STALE


def grade(signal: Signal, age: int, policy: policies.Policy, sound: bool = False) -> Grade:
    """`age` is an age class, and `sound` says that an inference has no flaw."""
    traits = traits_of(signal, policy)
    if signal.source is None:
        of_source = LEVELS.index(policy.evidence.unsourced)
    elif signal.source == "inference":
        of_source = MODERATE if sound else LOW
    elif signal.source == "model_knowledge":
        of_source = HIGH if traits.durable else LOW if traits.volatile else MODERATE
    else:
        of_source = BY_AGE[signal.source][min(age, RECENT) if traits.durable else age]
    after_compaction = max(of_source - signal.compacted, UNKNOWN)
    trust = policy.origins.get(signal.origin or "", _UNLISTED_ORIGIN).trust
    return Grade(of_source, after_compaction, min(after_compaction, LEVELS.index(trust)))


def levels_by_name(signals: Sequence[Signal], grades: Sequence[Grade]) -> dict[str, int]:
    """A name that several signals share is as good as the weakest of them."""
    levels: dict[str, int] = {}
    for signal, graded in zip(signals, grades, strict=True):
        levels[signal.name] = min(graded.level, levels.get(signal.name, VERIFIED))
    return levels


def flaw_of_inference(signal: Signal, levels: dict[str, int]) -> str | None:
    if signal.steps > 1:
        return "it is an inference of more than one step"
    if not signal.premises:
        return "it is an inference that names no premises in derived_from"
    weak = min((name for name in signal.premises if levels.get(name, UNKNOWN) < HIGH), default=None)
    if weak is None:
        return None
    state = "below high" if weak in levels else "not in the evidence"
    return f"its premise {quote(signal.premises[weak])} is {state}"


def link_level(support: list[Any], against: Any, rounded: bool = True) -> int | None:
    """A link's level, from the positive weight at each level and the negative weight.

    None if the sums are `rounded` floats that overflowed or lie too near a tie to be trusted.
    """
    total = sum(support)
    if not total:
        return UNKNOWN
    doubt = total * 1e-12 + 1e-300 if rounded else 0
    if rounded and total + against > 1e300:
        return None
    level = VERIFIED
    surplus = 2 * support[level] - total
    while surplus < -doubt:
        level -= 1
        surplus += 2 * support[level]
    if surplus < doubt:
        return None
    if against:
        if abs(against - total) < doubt or abs(2 * against - total) < doubt:
            return None
        return min(level, _cap(total, against))
    return level


def _cap(total: Any, against: Any) -> int:
    if 2 * against < total:
        return VERIFIED
    return LOW if against < total else UNKNOWN


class Balance(NamedTuple):
    uncontested: int  # the level if nothing spoke against the link
    cap: int  # the highest level that the weight against it allows

    @property
    def level(self) -> int:
        return min(self)


def exact_balance(levels: Sequence[int], text: str) -> Balance:
    """Computed on the weights' decimal digits, where 0.1 + 0.2 is 0.3."""
    with decimal.localcontext(_EXACT):
        support, against = [Decimal()] * len(LEVELS), Decimal()
        for level, weight in zip(levels, exact_weights(text), strict=True):
            if weight > 0:
                support[level] += weight
            else:
                against -= weight
        uncontested = link_level(support, 0, rounded=False) or UNKNOWN
        return Balance(uncontested, _cap(sum(support), against))
