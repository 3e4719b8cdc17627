"""What a client is told about a decision."""

from typing import Any

from .claims import Claim, tier_of
from .verdict import HOLD, PASS, Rules, Verdict

_HELD = "The stored link is unchanged until a reviewer decides."
_NEXT_STEPS = {
    "invalid_fields": "Correct the fields listed in errors and send the link again.",
    "empty_evidence": "Add at least one signal, with a signal_name and a weight, to evidence.",
    "retracted": "A reviewer retracted this link. Ask one to reinstate it.",
    "speculative": "The score is too low to store. The claim waits in DB1 for better evidence.",
    "weak_evidence": "The evidence is too weak for the stakes. The claim waits in DB1 for better "
    "evidence or a reviewer.",
    "outranked": "A rival link for one of these records is at least as strong: see rival. The "
    "claim waits in DB1.",
    "conflict": "A weaker rival link is stored: see rival. The claim waits in DB1 until a reviewer "
    "swaps them, or runs `linkgate reconcile`.",
    "confirmed": "A reviewer has confirmed this link. The claim is recorded, and changes nothing.",
    "weaker_claim": "The link is stored with another matcher's claim, which is at least as strong. "
    "This one is recorded beside it.",
    "disagreement": "The link is stored with another matcher's stronger claim. This one is "
    "recorded, and a reviewer is asked which is right.",
    "rejected": "A reviewer has rejected this proposal before, so the stored link stays. Only a "
    "much lower score, or new evidence against the link, opens a new item.",
}
_HELD_BECAUSE = {
    "pending_review": "An earlier hold is still open; this claim is now its proposal.",
    "score_drop": "The score fell too far below the stored one.",
    "verified_downgrade": "A VERIFIED link would lose its tier.",
    "speculative": "The score is too low to store.",
    "weak_evidence": "The evidence is too weak for the stakes.",
    "outranked": "A rival link for one of these records is at least as strong.",
    "conflict": "A weaker rival link is stored.",
}
REASONS = (*{**_NEXT_STEPS, **_HELD_BECAUSE}, "tier_mismatch")
KNOWN_FALSE = "It is stored but not published: its latest outcome is a failure. A reviewer decides."


def report(rules: Rules, claim: Claim, verdict: Verdict, now: float) -> dict[str, Any]:
    """`now` is when the verdict was given, since evidence ages."""
    result: dict[str, Any] = {
        "status": "PASSED" if verdict.action is PASS else "BLOCKED",
        "reason": verdict.reason,
        "held": verdict.action is HOLD,
        "flags": list(verdict.flags),
        "errors": list(verdict.errors),
        "claimed_score": claim.score if type(claim.score) is int else None,
        "score": verdict.score,
        "tier": verdict.tier,
        "factor": verdict.step and verdict.step.factor / 10_000,
        "evidence_level": verdict.level,
        "next_step": _next_step(claim, verdict),
    }
    if verdict.step and verdict.step.capped_by:
        result["capped_by"] = verdict.step.capped_by
        result["next_step"] += (
            " The policy does not declare this matcher or context, so it gets the lowest factor,"
            f" that of {verdict.step.capped_by}."
        )
    if _explains_evidence(verdict):
        stakes = rules.stakes(claim.matcher)
        result["evidence"] = rules.weighers.assessment(
            claim.matcher, claim.evidence, now, stakes, claim.score
        )
        if verdict.action is PASS and result["evidence"]["action"] == "caveat":
            result["caveat"] = result["evidence"]["wording"]
    return result


def _explains_evidence(verdict: Verdict) -> bool:
    return (
        verdict.action is PASS or verdict.reason == "weak_evidence" or "downgraded" in verdict.flags
    )


def _next_step(claim: Claim, verdict: Verdict) -> str:
    if verdict.reason is None:
        if "downgraded" in verdict.flags:
            return "It passes as PROBABLE. VERIFIED needs more independent signals: see evidence."
        return "Nothing more is needed."
    if verdict.action is HOLD:
        return f"{_HELD_BECAUSE[verdict.reason]} {_HELD}"
    if verdict.reason == "tier_mismatch":
        return (
            f"A score of {claim.score} is {tier_of(claim.score)}, not {claim.tier}. "
            "Correct the score or the tier."
        )
    return _NEXT_STEPS[verdict.reason]
