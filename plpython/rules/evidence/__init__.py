"""Weighs a claim's evidence: how far it can be trusted, and whether it corroborates the link."""

from dataclasses import replace
from typing import Any

from ..policy import Policy
from .weigher import Weigher, Weighing

__all__ = ["Weigher", "Weighers", "Weighing"]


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

    def of(self, matcher: Any) -> Weigher:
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
