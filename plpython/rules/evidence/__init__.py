"""Weighs a claim's evidence: how far it can be trusted, and whether it corroborates the link."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ..names import describe
from ..policy import Policy
from ..policy.keys import LEVELS
from .analysis import Analysis, Profiles
from .levels import ACTIONS
from .reader import InvalidEvidence
from .report import report, report_on_invalid

_CACHED_PAIRS = 4096

# Signals with only a name and a positive weight, as jsonb prints them. Two names are captured.
_BARE_SIGNAL = r'\{"weight": (?:0\.0{0,9}[1-9]\d*|[1-9]\d{0,9}(?:\.\d+|)), "signal_name": "%s"\}'
_NAME = r"\w[ !#-\[\]-~]{0,99}"
_NAMED, _UNNAMED = _BARE_SIGNAL % f"({_NAME})", _BARE_SIGNAL % _NAME
_match_bare = re.compile(rf"\[{_NAMED}, {_NAMED}(?:, {_UNNAMED}){{0,30}}\]", re.ASCII).fullmatch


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


class Weighers:
    """Each matcher's Weigher, by its name. They differ in the level of a signal with no source."""

    def __init__(self, policy: Policy) -> None:
        by_level = {
            level: Weigher(replace(policy, evidence=replace(policy.evidence, unsourced=level)))
            for level in {policy.evidence.unsourced, *map(policy.unsourced_of, policy.matchers)}
        }
        self._policy = policy
        self._usual = by_level[policy.evidence.unsourced]
        self._own = {name: by_level[policy.unsourced_of(name)] for name in policy.matchers}

    def of(self, matcher: Any) -> "Weigher":
        return self._own.get(matcher, self._usual)

    def assessment(
        self,
        matcher: str | None,
        text: str | None,
        now: float,
        stakes: str | None,
        score: int | None,
    ) -> dict[str, Any]:
        """With no `stakes`, those of the matcher's class, which the answer then names."""
        own = {"stakes": self._policy.class_of(matcher).stakes} if stakes is None else {}
        stakes = own.get("stakes", stakes or "")
        return self.of(matcher).assessment(text, now, stakes, score) | own


class Weigher:
    """`text` is the evidence column's text, or None for NULL. `now` is Unix seconds."""

    def __init__(self, policy: Policy) -> None:
        self._profiles = Profiles(policy)
        self._cached_pair = lru_cache(_CACHED_PAIRS)(self._weigh_pair)

    def weigh(self, text: str | None, now: float) -> Weighing:
        # Bare signals share one level, so once two corroborate a link, the rest change nothing.
        # The search for a negative weight is many times quicker than a match that fails on it.
        if text and ": -" not in text and (bare := _match_bare(text)):
            weighing = self._cached_pair(bare[1], bare[2])
            if weighing.corroborated:
                return weighing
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

    def _weigh_pair(self, *names: str) -> Weighing:
        return self._analyse(json.dumps([{"signal_name": n, "weight": 1} for n in names]), 0)[0]

    def _analyse(self, text: str | None, now: float) -> tuple[Weighing, Analysis | None]:
        try:
            analysis = Analysis(text, now, self._profiles)
        except InvalidEvidence as invalid:
            return Weighing("unknown", False, errors=tuple(invalid.errors)), None
        if not analysis.read:
            return Weighing("unknown", False, empty=True), analysis
        return _VALID[analysis.level][analysis.corroborated], analysis
