"""Judges the same claims under two policies, and counts the verdicts that differ."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linkgate.plpython.rules import rivals
from linkgate.plpython.rules.claims import age_errors
from linkgate.plpython.rules.policy import Table
from linkgate.plpython.rules.verdict import (
    BLOCK,
    HOLD,
    KEEP,
    PASS,
    STAGE,
    Rules,
    Verdict,
    outranked,
    retracted,
)
from linkgate.policy.cases import Case

EXAMPLES = 3
_ACTION_WORDS = {BLOCK: "blocked", STAGE: "staged", HOLD: "held", KEEP: "recorded"}

# Whether the first role is a member of one of the others.
Membership = Callable[[str, tuple[str, ...]], bool]


class Side(NamedTuple):
    """One of the two policies."""

    rules: Rules
    losers: Mapping[str, Mapping[str, str]]  # by table and key, the stored link that beats another


@dataclass(frozen=True)
class Example:
    key: dict[str, Any]
    matcher: str | None
    claimed_score: int | None
    score_before: int | None
    score_after: int | None


@dataclass
class Shift:
    """Where `before` and `after` are the same, only the score changes."""

    table: str
    before: str
    after: str
    count: int = 0
    examples: list[Example] = field(default_factory=list)


@dataclass(frozen=True)
class Backtest:
    judged: int
    changed: int
    shifts: list[Shift]  # the most common first


def backtest(
    cases: Iterable[Case], before: Side | None, after: Side, is_member: Membership
) -> Backtest:
    shifts: dict[tuple[str, str, str], Shift] = {}
    judged = 0
    for case in cases:
        judged += 1
        was, score = "unguarded", case.claim.score
        if before and case.table in before.rules.policy.tables:
            old = _judge(before, case, is_member)
            was, score = _describe_verdict(old), old.score
        new = _judge(after, case, is_member)
        kind = (case.table, was, _describe_verdict(new))
        if (was, score) == (kind[2], new.score):
            continue
        shift = shifts.get(kind) or shifts.setdefault(kind, Shift(*kind))
        shift.count += 1
        if len(shift.examples) < EXAMPLES:
            claim = case.claim
            shift.examples.append(
                Example(json.loads(case.key), claim.matcher, claim.score, score, new.score)
            )
    ranked = sorted(shifts.values(), key=lambda each: (-each.count, each.table, each.before))
    return Backtest(judged, sum(each.count for each in ranked), ranked)


def _judge(side: Side, case: Case, is_member: Membership) -> Verdict:
    rules, errors = side.rules, list(case.errors)
    table = rules.policy.tables[case.table]
    if table.symmetric and _joins_itself(table, case):
        errors.append("it links a record to itself")
    if case.reviewed is not None:
        errors += age_errors(case.reviewed, case.at, rules.policy.gate)
    matcher = rules.policy.matchers.get(case.claim.matcher)
    if case.role and matcher and matcher.roles and not is_member(case.role, matcher.roles):
        errors.append("matcher: the role may not claim under this name")
    verdict = rules.appraise(case.claim, case.at, errors)
    if not verdict.step:
        return verdict
    if case.reason == "retracted":
        return retracted(verdict)
    if case.rival and _are_rivals(table, case, case.rival):
        return outranked(verdict, str(case.reason))
    if case.key in side.losers.get(case.table, ()) and verdict.stands:
        return outranked(verdict)
    return _against_stored(rules, table, case, verdict)


def _against_stored(rules: Rules, table: Table, case: Case, verdict: Verdict) -> Verdict:
    if not (stored := case.stored):
        return verdict
    if stored.confirmed:  # no factor moves it
        return verdict._replace(action=KEEP, reason="confirmed", score=stored.score)
    if table.keep == "best" and case.stored_claim and case.stored_claim[0] != case.claim.matcher:
        stored = stored._replace(to_beat=rules.calibrated(*case.stored_claim))
    verdict = rules.against(verdict, stored, case.claim.score)
    if case.reason == "rejected" and (verdict.action is HOLD or verdict.reason == "disagreement"):
        return verdict._replace(action=KEEP, reason="rejected")
    return verdict


def _joins_itself(table: Table, case: Case) -> bool:
    key: dict[str, Any] = json.loads(case.key)
    return key.keys() >= set(table.identity) and rivals.turned(table, key) == key


def _are_rivals(table: Table, case: Case, rival: dict[str, Any]) -> bool:
    """The lineage has only a rival's key, so any other column of its ends is taken as the same."""
    own = dict.fromkeys(table.identity) | (case.sent or {}) | json.loads(case.key)
    seats = rivals.seats_of(table)
    return not set(seats(own)).isdisjoint(seats(own | rival))


def _describe_verdict(verdict: Verdict) -> str:
    if verdict.action == PASS:
        return str(verdict.tier)
    return f"{_ACTION_WORDS[verdict.action]} ({verdict.reason})"
