"""The rules, in order: claim, policy and factors in, verdict out."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .calibration.factors import FactorTable, Step
from .claims import METHODS, PROBABLE, SPECULATIVE, VERIFIED, Claim, field_errors, tier_of
from .evidence import Scales, Weighing
from .policy import Policy

# What becomes of a write. Each is also the kind of its lineage event.
PASS, BLOCK, STAGE, HOLD = "application", "block", "stage", "hold"

_CACHED_VERDICTS = 20_000


class Verdict(NamedTuple):
    action: str
    reason: str | None = None
    flags: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    # Set from rule 4 on.
    score: int | None = None
    tier: str | None = None
    level: str | None = None
    step: Step | None = None


class Stored(NamedTuple):
    """A link's history. A legacy or unadopted row has no verdict, so no score or tier."""

    score: int | None
    tier: str | None
    held: bool


class Rules:
    def __init__(self, policy: Policy, factors: FactorTable) -> None:
        self.policy = policy
        self.factors = factors
        self.scales = Scales(policy)
        self._verdicts: dict[tuple[Any, ...], Verdict] = {}
        # Equal verdicts are one object, so the caches that they are keys of compare nothing.
        self._distinct: dict[Verdict, Verdict] = {}
        self.against = lru_cache(maxsize=_CACHED_VERDICTS)(self._against)

    def appraise(self, claim: Claim, now: float, errors: Sequence[str] = ()) -> Verdict:
        """The verdict on a new link. `errors` are those found in the rest of the row."""
        return self.decide(claim, self.scales.weigh(claim.evidence, now), errors)

    def decide(self, claim: Claim, weighing: Weighing, errors: Sequence[str]) -> Verdict:
        """As appraise, once the evidence is weighed."""
        score, tier, _, method, matcher, context = claim
        if errors or weighing.errors or method not in METHODS:
            errors = (
                *field_errors(score, tier, method, matcher, context),
                *weighing.errors,
                *errors,
            )
            return Verdict(BLOCK, "invalid_fields", (), errors)
        case = (score, tier, matcher, context, weighing)
        verdict = self._verdicts.get(case)
        if verdict is None:
            verdict = self._appraise(claim, weighing)
            if len(self._verdicts) >= _CACHED_VERDICTS:
                self._verdicts.clear()
                self._distinct.clear()
            if not verdict.errors:
                verdict = self._verdicts[case] = self._distinct.setdefault(verdict, verdict)
        return verdict

    def _appraise(self, claim: Claim, weighing: Weighing) -> Verdict:
        errors = field_errors(claim.score, claim.tier, claim.method, claim.matcher, claim.context)
        if errors:
            return Verdict(BLOCK, "invalid_fields", (), tuple(errors))
        if weighing.empty:
            return Verdict(BLOCK, "empty_evidence")
        due = tier_of(claim.score)
        modest = due == VERIFIED and claim.tier == PROBABLE and not weighing.corroborated
        if claim.tier != due and not modest:
            return Verdict(BLOCK, "tier_mismatch", ("data_error",))

        gate = self.policy.gate
        step = self.factors.scale(claim.matcher, claim.context).steps[claim.score]
        tier = tier_of(step.score, gate.probable_from, gate.verified_from)
        flags: tuple[str, ...] = ()
        if tier == VERIFIED and not weighing.corroborated:
            tier, flags = PROBABLE, ("downgraded",)

        reason = None
        if tier == SPECULATIVE:
            reason = "speculative"
        elif weighing.refused(self.stakes(claim)):
            reason = "weak_evidence"
        action = STAGE if reason else PASS
        return Verdict(action, reason, flags, (), step.score, tier, weighing.level, step)

    def _against(self, verdict: Verdict, stored: Stored) -> Verdict:
        """What `verdict` becomes for a link that exists."""
        if verdict.score is None:
            return verdict
        reason = verdict.reason
        if stored.held:
            reason = "pending_review"
        elif (
            stored.score is not None and stored.score - verdict.score >= self.policy.gate.score_drop
        ):
            reason = "score_drop"
        elif stored.tier == VERIFIED and verdict.tier != VERIFIED:
            reason = "verified_downgrade"
        if reason:
            return verdict._replace(action=HOLD, reason=reason)
        return with_improvement(verdict, stored)

    def stakes(self, claim: Claim) -> str:
        return self.policy.class_of(claim.matcher).stakes


def with_improvement(verdict: Verdict, stored: Stored) -> Verdict:
    if stored.score is not None and verdict.score is not None and verdict.score > stored.score:
        return verdict._replace(flags=(*verdict.flags, "improved"))
    return verdict


def retracted(verdict: Verdict) -> Verdict:
    return verdict._replace(action=BLOCK, reason="retracted")


def vouched_for(verdict: Verdict) -> Verdict:
    """A reviewer overrules weak evidence, but never an invalid claim or a speculative score."""
    return (
        verdict._replace(action=PASS, reason=None) if verdict.reason == "weak_evidence" else verdict
    )
