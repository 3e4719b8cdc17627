"""The review items that a write opens or joins. Writing them needs the owner's rights."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from ..pg.backend import Row
from ..pg.json_text import (
    bounded,
    evidence_json,
    json_member,
    json_members,
    json_object,
    plain,
    to_json,
)
from ..rules import rivals
from ..rules.rivals import Contender
from ..rules.stories import Story, is_objection, names_against
from ..rules.verdict import HOLD, KEEP, Stored, outranked
from ..store import lineage, review_items, stored_links, stories
from .judge import Judge
from .records import claim_and_verdict
from .rows import Decision


def propose(judge: Judge, old: Row, decision: Decision, from_writer: bool) -> Decision:
    """Put a held or dissenting claim before a reviewer, unless one has rejected it already.

    The trigger has locked the row.
    """
    row, claim, verdict = decision[:3]
    key = _key(judge, row)
    story = stories.of(judge.db, judge.name, key)
    if from_writer and (kept := rejected_before(judge, story, judge.rows.history(old), decision)):
        return kept
    if verdict.action is not HOLD and any(
        "dissent" in each.body and each.claim == claim for each in story.item
    ):
        return decision._replace(item=story.item[0].id)
    members, member = proposal(judge, old, decision, story)
    return decision._replace(item=review_items.enqueue(judge.db, judge.name, key, members, member))


def proposal(judge: Judge, old: Row, decision: Decision, story: Story) -> tuple[Row, str]:
    """The members of its queue event, and the one that holds the claim, as text."""
    row, claim, verdict = decision[:3]
    said = claim_and_verdict(judge, claim, verdict)
    members: dict[str, Any] = {"reason": verdict.reason, "cause": "matcher"}
    if verdict.action is HOLD:
        fields = set(judge.column.values())
        said["last_reviewed"] = row[judge.column["last_reviewed"]]
        said["columns"] = {
            name: {"from": plain(old[name]), "to": plain(value)}
            for name, value in row.items()
            if name not in fields and plain(value) != plain(old[name])
        }
        members["cause"] = judge.rows.cause(old, claim, verdict) or "claim"
        members["version"] = old[judge.column["link_version"]]
        if verdict.reason == "pending_review":
            if _objects(judge, judge.rows.history(old), decision):
                members["objection"] = True
            elif _another_objects(story, claim.matcher):
                members["aside"] = True  # a rerun must not take that objection's place
    elif story.item:
        members["aside"] = True
    evidence = evidence_json(claim.evidence, known_valid=True)
    text = json_object(json_members(said), json_member("evidence", evidence))
    return members, json_member("proposal" if verdict.action is HOLD else "dissent", text)


def challenge(
    judge: Judge, decision: Decision, to_review: Sequence[Contender]
) -> tuple[Decision, str | None]:
    """Show a reviewer a claim that is as strong as its stored rivals, or stronger.

    Returns the key of the link to flag, too.
    """
    db, (challenger, *stored) = judge.db, to_review
    keys = {each: to_json(judge.key(each)) for each in stored}
    locked = stored_links.lock(db, judge.layout, keys.values())
    told = stories.read(db, judge.name, keys.values())
    if kept := put_second(judge, decision, challenger, told):
        return kept, None

    in_conflict = [each for each, key in keys.items() if _in_conflict(told[key])]
    key = keys[rivals.strongest(in_conflict or stored)]
    story, shown = told[key], list(map(judge.shown, to_review))
    cause = "tie" if decision.verdict.reason == "outranked" else "rival"
    # A tie is worth one look. A stronger claim is shown for as long as nobody has settled it.
    for event in story.shown if cause == "tie" else story.item:
        if "rivals" in event.body and _claim_in(event.body["rivals"][0]) == _claim_in(shown[0]):
            return decision._replace(item=story.item[0].id if event in story.item else None), None
    if key not in locked:
        return decision, None
    members: dict[str, Any] = {"reason": "conflict", "cause": cause, "rivals": shown}
    if story.item and not _in_conflict(story):
        members["aside"] = True
    return decision._replace(item=review_items.enqueue(db, judge.name, key, members)), key


def legacy(judge: Judge, decision: Decision) -> None:
    """Log and queue a row that failed adoption."""
    row, claim, verdict = decision[:3]
    db, key = judge.db, _key(judge, row)
    stored = {
        "confidence_score": claim.score,
        "confidence_tier": claim.tier,
        "match_method": claim.method,
        "matcher": claim.matcher,
        "context": claim.context,
        "evidence": claim.evidence and sha256(claim.evidence.encode()).hexdigest(),
    }
    body = {"reason": verdict.reason, "errors": bounded(list(verdict.errors)), "version": 1}
    body |= {"rival": decision.rival} if decision.rival else {}
    lineage.append(db, "legacy", {**body, "stored": stored}, judge.name, key)
    if review_items.item_of(db, judge.name, key) is None:
        review_items.enqueue(db, judge.name, key, {"reason": verdict.reason, "cause": "adoption"})


def story_of(judge: Judge, row: Row) -> Story:
    return stories.of(judge.db, judge.name, _key(judge, row))


def rejected_before(
    judge: Judge, story: Story, stored: Stored, decision: Decision
) -> Decision | None:
    """What a held or dissenting claim becomes, if a reviewer has rejected its like."""
    claim, verdict = decision.claim, decision.verdict
    if not story.rejected or not _objects(judge, stored, decision):
        return None
    against = names_against(json.loads(claim.evidence, parse_int=float))
    if not story.was_rejected(claim, judge.rules.policy.gate.score_drop, against):
        return None
    return decision._replace(verdict=verdict._replace(action=KEEP, reason="rejected"))


def put_second(
    judge: Judge, decision: Decision, challenger: Contender, stored: dict[str, Story]
) -> Decision | None:
    """What a challenger's claim becomes, if a reviewer has preferred one of its stored rivals."""
    for key, story in stored.items():
        if judge.key(challenger) in story.preferred_to:
            verdict, grounds = outranked(decision.verdict), {"preferred": True}
            return decision._replace(verdict=verdict, rival=json.loads(key), grounds=grounds)
    return None


def _objects(judge: Judge, stored: Stored, decision: Decision) -> bool:
    """Whether the claim would be held even if no other were."""
    if decision.verdict.reason != "pending_review":
        return True
    alone = judge.rules.appraise(decision.claim, decision.at)
    return judge.rules.against(alone, stored._replace(held=False)).action is HOLD


def _another_objects(story: Story, matcher: str | None) -> bool:
    latest = {each.claim.matcher: each for each in story.item if "proposal" in each.body}
    return any(is_objection(each) for name, each in latest.items() if name != matcher)


def _in_conflict(story: Story) -> bool:
    return story.proposal is not None and "rivals" in story.proposal.body


def _claim_in(shown: dict[str, Any]) -> tuple[Any, ...]:
    return shown["key"], shown["matcher"], shown["claimed_score"]


def _key(judge: Judge, row: Row) -> str:
    return to_json(judge.layout.key_of(judge.db, row))
