"""The rules, in order: claim, policy and factors in, verdict out."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .calibration.factors import FactorTable, Step
from .calibration.scopes import ONE
from .claims import PROBABLE, SPECULATIVE, VERIFIED, Claim, field_errors, tier_of
from .evidence import Weighers, Weighing
from .policy import Policy


class Action(str, Enum):
    """What becomes of a write."""

    __hash__ = str.__hash__  # Enum's own is slow, and verdicts are keys

    PASS = "passed"
    BLOCK = "blocked"
    STAGE = "staged"  # in DB1
    HOLD = "held"  # for review, with the stored link unchanged
    KEEP = "recorded"  # beside the stored link, which stays as it is


PASS, BLOCK, STAGE, HOLD, KEEP = Action
CONFIRMED = Step(100, ONE, 0, None)


class Verdict(NamedTuple):
    action: Action
    reason: str | None = None
    flags: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    # Set from rule 4 on.
    score: int | None = None
    tier: str | None = None
    level: str | None = None
    step: Step | None = None

    @property
    def stands(self) -> bool:
        """Whether the claim keeps weaker rivals out. One whose evidence was refused does not."""
        return self.action is PASS or self.reason == "speculative"


class Stored(NamedTuple):
    """A link's history. A legacy or unadopted row has no verdict, so no score or tier."""

    score: int | None
    tier: str | None
    held: bool
    confirmed: bool = False
    to_beat: int | None = None  # under keep = "best", today's score of another matcher's claim


class Rules:
    def __init__(self, policy: Policy, factors: FactorTable) -> None:
        self.policy = policy
        self.factors = factors
        self.weighers = Weighers(policy)

    def appraise(self, claim: Claim, now: float, errors: Sequence[str] = ()) -> Verdict:
        """The verdict on a new link. `errors` are those found in the rest of the row."""
        score, tier, evidence, method, matcher, context = claim
        weighing = self.weighers.of(matcher).weigh(evidence, now)
        errors = (*field_errors(score, tier, method, matcher, context), *weighing.errors, *errors)
        if errors:
            return Verdict(BLOCK, "invalid_fields", errors=errors)
        return self.decide(score, tier, matcher, context, weighing)

    def decide(
        self, score: int, tier: str, matcher: str | None, context: str | None, weighing: Weighing
    ) -> Verdict:
        """The rules that need no history, for a claim whose fields are valid."""
        if weighing.empty:
            return Verdict(BLOCK, "empty_evidence")
        due = tier_of(score)
        admits_few_signals = due == VERIFIED and tier == PROBABLE and not weighing.corroborated
        if tier != due and not admits_few_signals:
            return Verdict(BLOCK, "tier_mismatch", ("data_error",))

        gate = self.policy.gate
        step = self.factors.scale(matcher, context).steps[score]
        earned = tier_of(step.score, gate.probable_from, gate.verified_from)
        flags: tuple[str, ...] = ()
        if earned == VERIFIED and not weighing.corroborated:
            earned, flags = PROBABLE, ("downgraded",)

        reason = None
        if earned == SPECULATIVE:
            reason = "speculative"
        elif weighing.refused(self.stakes(matcher)):
            reason = "weak_evidence"
        action = STAGE if reason else PASS
        return Verdict(action, reason, flags, (), step.score, earned, weighing.level, step)

    def against(self, verdict: Verdict, stored: Stored, claimed_score: int = 100) -> Verdict:
        """What `verdict` becomes for a link that exists."""
        if verdict.score is None:
            return verdict
        if stored.confirmed:
            return verdict._replace(action=KEEP, reason="confirmed")
        if stored.to_beat is not None and verdict.score <= stored.to_beat:
            objects = tier_of(claimed_score) == SPECULATIVE
            return verdict._replace(
                action=KEEP, reason="disagreement" if objects else "weaker_claim"
            )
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

    def calibrated(self, matcher: str | None, context: str | None, claimed_score: int) -> int:
        return self.factors.scale(matcher, context).steps[claimed_score].score

    def ranks(self, matcher: str | None, context: str | None) -> tuple[int, ...]:
        """By claimed score, a figure to sort claims by: calibrated, but never falling."""
        return self.factors.scale(matcher, context).ranks

    def confirmed(self, weighing: Weighing) -> Verdict:
        """A reviewer's own claim, which no factor shrinks. Rule 5 still decides its tier."""
        tier, flags = (VERIFIED, ()) if weighing.corroborated else (PROBABLE, ("downgraded",))
        return Verdict(PASS, None, flags, (), 100, tier, weighing.level, CONFIRMED)

    def stakes(self, matcher: str | None) -> str:
        return self.policy.class_of(matcher).stakes


def with_improvement(verdict: Verdict, stored: Stored) -> Verdict:
    if stored.score is not None and verdict.score is not None and verdict.score > stored.score:
        return verdict._replace(flags=(*verdict.flags, "improved"))
    return verdict


def retracted(verdict: Verdict) -> Verdict:
    return verdict._replace(action=BLOCK, reason="retracted")


def outranked(verdict: Verdict, reason: str = "outranked") -> Verdict:
    return verdict._replace(action=STAGE, reason=reason)


def vouched_for(verdict: Verdict) -> Verdict:
    """A reviewer overrules weak evidence, but never an invalid claim or a speculative score."""
    return (
        verdict._replace(action=PASS, reason=None) if verdict.reason == "weak_evidence" else verdict
    )
