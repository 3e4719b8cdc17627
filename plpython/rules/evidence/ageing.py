"""Whether time, and nothing else, has taken a stored link's evidence below its tier."""

import sys
from dataclasses import replace
from typing import Any

from ..claims import PROBABLE, VERIFIED
from ..policy import Policy
from ..policy.keys import LEVELS
from . import Weighers


class Ageing:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._weighers = Weighers(policy)
        ever = sys.maxsize
        limits = replace(policy.evidence, fresh=ever, recent=ever, stale=ever)
        self._ageless = Weighers(replace(policy, evidence=limits))

    def loss(
        self, evidence: str, matcher: str | None, tier: str, level: str, now: float
    ) -> dict[str, Any] | None:
        """What a link stored with `tier` and `level` earns now. None if age has cost it nothing."""
        weigher, ageless_weigher = self._weighers.of(matcher), self._ageless.of(matcher)
        today, ageless = weigher.weigh(evidence, now), ageless_weigher.weigh(evidence, now)
        stakes = self._policy.class_of(matcher).stakes
        # A reviewer may have accepted the stored level, so only a fall from it counts.
        fell = LEVELS.index(today.level) < min(LEVELS.index(level), LEVELS.index(ageless.level))
        if fell and today.refused(stakes):
            reason, earned = "weak_evidence", None
        elif tier == VERIFIED and ageless.corroborated and not today.corroborated:
            reason, earned = "downgraded", PROBABLE
        else:
            return None
        assessment = weigher.assessment(evidence, now, stakes)
        if_fresh = ageless_weigher.assessment(evidence, now, stakes)
        pairs = zip(assessment["signals"], if_fresh["signals"], strict=True)
        return {
            "reason": reason,
            "tier": earned,
            "level": today.level,
            "aged_signals": [
                {"position": position, "name": signal["name"], "level": signal["level"]}
                for position, (signal, when_fresh) in enumerate(pairs)
                if signal["level"] != when_fresh["level"]
            ],
            "assessment": assessment,
        }
