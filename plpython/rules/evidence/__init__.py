"""Weighs a claim's evidence. This runs for every row written, so the usual cases are kept short."""

import re
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

from ..names import describe
from ..policy import Policy
from ..policy.keys import LEVELS
from .analysis import Analysis
from .independence import enough_untied, ties_of
from .levels import ACTIONS, MODERATE, STALE, UNDATED, age_class, clear_level, exact_balance, grade
from .reader import (
    DECODER,
    MAX_DEPTH,
    InvalidEvidence,
    fits_jsonb,
    read_signal,
    seconds_since_epoch,
)
from .report import report, report_on_invalid

_SHORT_TEXT = 8192
_CACHED_PROFILES = 4096
_CACHED_NAME_LENGTH = 200
_NEEDS_ANALYSIS = frozenset({"derived_from", "inference_steps", "compacted"})
_decode_at = DECODER.scan_once  # type: ignore[attr-defined]

# Signals with only a name and a positive weight, as jsonb prints them. Two names are captured.
_BARE_SIGNAL = r'\{"weight": (?:0\.0{0,9}[1-9]\d*|[1-9]\d{0,9}(?:\.\d+|)), "signal_name": "%s"\}'
_NAME = r"\w[ !#-\[\]-~]{0,99}"
_NAMED, _UNNAMED = _BARE_SIGNAL % f"({_NAME})", _BARE_SIGNAL % _NAME
_match_bare = re.compile(rf"\[{_NAMED}, {_NAMED}(?:, {_UNNAMED}){{0,30}}\]", re.ASCII).fullmatch

# What a name, source and origin imply: the level in each age class, and the ties.
_Profile = tuple[tuple[int, ...], frozenset[str]]


class Weighing(NamedTuple):
    level: str
    corroborated: bool
    empty: bool = False
    errors: tuple[str, ...] = ()

    def action(self, stakes: str) -> str:
        """Raises ValueError for stakes that do not exist."""
        try:
            return ACTIONS[stakes][self.level]
        except KeyError:
            known = ", ".join(ACTIONS)
            raise ValueError(f"stakes must be one of {known}, not {describe(stakes)}") from None

    def refused(self, stakes: str) -> bool:
        return self.action(stakes) in ("verify", "abstain")


# By level, and then by whether the link is corroborated.
_VALID = [(Weighing(level, False), Weighing(level, True)) for level in LEVELS]


class Scales:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._wanted = policy.gate.min_independent_signals
        self._max_skew = policy.gate.max_clock_skew
        self._profiles: dict[object, _Profile] = {}
        self._settled_by = lru_cache(maxsize=_CACHED_PROFILES)(self._settle)

    def weigh(self, text: str | None, now: float) -> Weighing:
        """`text` is the column's text, or None for NULL. `now` is Unix seconds. Never raises."""
        if text and len(text) <= _SHORT_TEXT:
            if (bare := _match_bare(text)) and (weighing := self._settled_by(bare.groups())):
                return weighing
            try:
                if weighing := self._weigh_ordinary(text, now):
                    return weighing
            except (InvalidEvidence, KeyError, StopIteration, TypeError, ValueError):
                pass  # The analysis says what is wrong.
        return self._analyse(text, now)[0]

    def assessment(
        self, text: str | None, now: float, stakes: str, claimed_score: int | None = None
    ) -> dict[str, Any]:
        """The reasoning, ready for JSON. It costs many times what a weighing does."""
        weighing, analysis = self._analyse(text, now)
        verdict = {"level": weighing.level, "action": weighing.action(stakes)}
        if analysis is None:
            return verdict | report_on_invalid(weighing.errors)
        return verdict | report(analysis, stakes, claimed_score)

    def _analyse(self, text: str | None, now: float) -> tuple[Weighing, Analysis | None]:
        try:
            analysis = Analysis(text, now, self._policy)
        except InvalidEvidence as invalid:
            return Weighing("unknown", False, errors=tuple(invalid.errors)), None
        empty = not analysis.signals
        return Weighing(LEVELS[analysis.level], analysis.corroborated, empty), analysis

    def _settle(self, names: tuple[str, ...]) -> Weighing | None:
        """Bare signals share one level, so once some corroborate a link, more change nothing."""
        signals = ", ".join(f'{{"weight": 1, "signal_name": "{name}"}}' for name in names)
        weighing = self._weigh_ordinary(f"[{signals}]", 0)
        return weighing if weighing and weighing.corroborated else None

    def _weigh_ordinary(self, text: str, now: float) -> Weighing | None:
        """One pass over signals that stand alone. None leaves the answer to the analysis."""
        if text.count("{") + text.count("[") > MAX_DEPTH:
            return None
        if not (("\\" not in text and text.isascii()) or fits_jsonb(text)):
            return None
        items, end = _decode_at(text, 0)
        if end != len(text) or type(items) is not list or not items:
            return None
        profiles = self._profiles
        levels, corroborating = [], []
        support, against = [0.0, 0.0, 0.0, 0.0, 0.0], 0.0
        for item in items:
            weight, key, age = item["weight"], item["signal_name"], UNDATED
            if type(weight) is not float or not -inf < weight < inf:
                return None
            if len(item) == 3 and "source" in item:
                key = (key, item["source"], None)
            elif len(item) > 2:
                if not _NEEDS_ANALYSIS.isdisjoint(item):
                    return None
                key = (key, item.get("source"), item.get("origin"))
                if (observed_at := item.get("observed_at")) is not None:
                    seconds = now - seconds_since_epoch(observed_at)
                    if seconds < -self._max_skew:
                        return None
                    age = age_class(seconds, self._policy.evidence)
            level_by_age, ties = profiles.get(key) or self._profile(key, item, now)
            level = level_by_age[age]
            levels.append(level)
            if weight > 0.0:
                support[level] += weight
                if level >= MODERATE:
                    corroborating.append(ties)
            else:
                against -= weight
        link_level = clear_level(support, against)
        if link_level is None:
            link_level = exact_balance(levels, text).level
        wanted = self._wanted
        corroborated = len(corroborating) >= wanted and (
            (wanted == 2 and corroborating[0].isdisjoint(corroborating[1]))
            or enough_untied(tuple(corroborating), wanted)
        )
        return _VALID[link_level][corroborated]

    def _profile(self, key: object, item: dict[str, Any], now: float) -> _Profile:
        signal = read_signal(item, now, self._max_skew)
        by_age = tuple(grade(signal, age, self._policy).level for age in range(STALE + 1))
        profile = (by_age, ties_of(signal, self._policy))
        if len(signal.label) + len(item.get("origin") or "") <= _CACHED_NAME_LENGTH:
            if len(self._profiles) >= _CACHED_PROFILES:
                self._profiles.clear()
            self._profiles[key] = profile
        return profile
