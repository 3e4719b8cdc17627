"""What is said and kept of a decision: its report, its audit row and its event."""

from typing import Any

from ..pg.json_text import (
    evidence_json,
    json_member,
    json_members,
    json_object,
    row_members,
    to_json,
)
from ..rules import reports
from ..rules.claims import Claim
from ..rules.lineage.events import audit_digest
from ..rules.policy import GATE_FIELDS
from ..rules.verdict import BLOCK, HOLD, KEEP, PASS, STAGE, Verdict
from ..store import lineage
from ..store.audit import Attempt
from .judge import Judge
from .rows import Decision
from .writer import Writer

_EVENT_KINDS = {BLOCK: "block", STAGE: "stage", HOLD: "hold", KEEP: "block"}


def report(judge: Judge, decision: Decision) -> dict[str, Any]:
    result = _report(judge, decision)
    result["key"] = judge.layout.key_of(judge.db, decision.row)
    if decision.known_false and decision.verdict.action is PASS:
        result["flags"].append("known_false")
        result["next_step"] = reports.KNOWN_FALSE
    return result


def attempt(
    judge: Judge,
    writer: Writer,
    decision: Decision,
    *purpose: str,
    attempted: str | None = None,
    key: str | None = None,
) -> Attempt:
    """A refused write's audit row and event. `attempted` stands in for the row, as JSON."""
    row, claim, verdict = decision[:3]
    key = key or to_json(judge.layout.key_of(judge.db, row))
    evidence = evidence_json(claim.evidence, known_valid=verdict.step is not None)
    if attempted is None:
        column, values = judge.column, row.copy()
        for field in (*GATE_FIELDS, "evidence"):
            values.pop(column[field], None)
        # An upsert's row holds a calibrated score by now.
        values[column["confidence_score"]], values[column["confidence_tier"]] = claim[:2]
        attempted = json_object(row_members(values), json_member(column["evidence"], evidence))
    told = json_object(json_members(_report(judge, decision)), json_member("key", key))
    logged = _refusal(judge, decision, purpose) | {"audit": audit_digest(told, attempted)}
    body = [json_members(logged | writer.who)]
    if verdict.step:
        body.append(json_member("evidence", evidence))
    return Attempt(
        str(lineage.now()),
        _EVENT_KINDS[verdict.action],
        judge.name,
        key,
        json_object(*body),
        "" if claim.score is None else str(claim.score),
        str(verdict.reason),
        to_json(writer.who["role"]),
        str(judge.policy_version),
        told,
        attempted,
    )


def _report(judge: Judge, decision: Decision) -> dict[str, Any]:
    result = reports.report(judge.rules, decision.claim, decision.verdict, decision.at)
    if decision.item is not None:
        result["review_item"] = decision.item
    result["table"] = judge.layout.table.name
    if decision.rival and not judge.layout.hides_rows(judge.db):
        result["rival"] = decision.rival
    return result


def _refusal(judge: Judge, decision: Decision, purpose: tuple[str, ...]) -> dict[str, Any]:
    """The members of its event that say what was refused, and why."""
    claim, verdict = decision.claim, decision.verdict
    members: dict[str, Any] = {"reason": verdict.reason}
    if verdict.step:
        members |= claim_and_verdict(judge, claim, verdict, *purpose)
    else:  # no claimed_score or stamp gives these
        members |= {"attempted_score": claim.score, "policy_version": judge.policy_version}
    if decision.rival:
        members["rival"] = decision.rival
        if decision.grounds:
            members["grounds"] = decision.grounds
    return members


def claim_and_verdict(
    judge: Judge, claim: Claim, verdict: Verdict, *purpose: str
) -> dict[str, Any]:
    """The members of an event that give a valid claim, but for its evidence."""
    members = {
        "matcher": claim.matcher,
        "context": claim.context,
        "method": claim.method,
        "claimed_score": claim.score,
        "claimed_tier": None if claim.tier == verdict.tier else claim.tier,
        "score": verdict.score,
        "tier": verdict.tier,
        "level": verdict.level,
        "stamp": judge.rows.stamp(verdict, *purpose),
    }
    return {name: value for name, value in members.items() if value is not None}
