"""What is said and kept of a decision: its report, its audit row and its event."""

from functools import lru_cache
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
_CACHED_REFUSALS = 5000


def report(judge: Judge, decision: Decision) -> dict[str, Any]:
    row, claim, verdict, at, item, rival, known_false, _ = decision
    result = _report(judge, claim, verdict, at, item)
    result["key"] = judge.layout.key_of(judge.db, row)
    if rival and not judge.layout.hides_rows(judge.db):
        result["rival"] = rival
    if known_false and verdict.action is PASS:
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
    row, claim, verdict, at, item, rival, _, grounds = decision
    key = key or to_json(judge.layout.key_of(judge.db, row))
    evidence = evidence_json(claim.evidence, known_valid=verdict.step is not None)
    if attempted is None:
        column, values = judge.column, row.copy()
        for field in (*GATE_FIELDS, "evidence"):
            values.pop(column[field], None)
        # An upsert's row holds a calibrated score by now.
        values[column["confidence_score"]], values[column["confidence_tier"]] = claim[:2]
        attempted = json_object(row_members(values), json_member(column["evidence"], evidence))
    if item or verdict.errors or reports.explains_evidence(verdict):
        told, logged = _members(judge, claim, verdict, at, item, purpose)
    else:
        without_evidence = Claim(claim.score, claim.tier, None, *claim[3:])
        told, logged = _shared_members(judge, without_evidence, verdict, 0, None, purpose)
    if rival:
        named = f'"rival":{to_json(rival)}'
        logged = f"{logged},{named}" + (f',"grounds":{to_json(grounds)}' if grounds else "")
        told = told if judge.layout.hides_rows(judge.db) else f"{told},{named}"
    told = json_object(told, f'"key":{key}')
    body = [logged, f'"audit":"{audit_digest(told, attempted)}"', writer.members]
    return Attempt(
        str(lineage.now()),
        _EVENT_KINDS[verdict.action],
        judge.name,
        key,
        json_object(*body, f'"evidence":{evidence}') if verdict.step else json_object(*body),
        "" if claim.score is None else str(claim.score),
        str(verdict.reason),
        to_json(writer.who["role"]),
        str(judge.policy_version),
        told,
        attempted,
    )


def _report(
    judge: Judge, claim: Claim, verdict: Verdict, at: float, item: int | None
) -> dict[str, Any]:
    result = reports.report(judge.rules, claim, verdict, at)
    if item is not None:
        result["review_item"] = item
    return result | {"table": judge.layout.table.name}


def _members(
    judge: Judge,
    claim: Claim,
    verdict: Verdict,
    at: float,
    item: int | None,
    purpose: tuple[str, ...],
) -> tuple[str, str]:
    """Those of a refusal's report and of its event that do not name the link."""
    body: dict[str, Any] = {"reason": verdict.reason}
    if verdict.step:
        body |= claim_and_verdict(judge, claim, verdict, *purpose)
    else:  # no claimed_score or stamp gives these
        body |= {"attempted_score": claim.score, "policy_version": judge.policy_version}
    return json_members(_report(judge, claim, verdict, at, item)), json_members(body)


# Most refusals differ only in their key and evidence.
_shared_members = lru_cache(_CACHED_REFUSALS)(_members)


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
