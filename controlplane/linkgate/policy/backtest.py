"""Judges the same claims under two policies, and counts the verdicts that differ."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from linkgate.plpython.rules.claims import age_errors
from linkgate.plpython.rules.verdict import BLOCK, HOLD, PASS, STAGE, Rules, Verdict, retracted
from linkgate.policy.cases import Case

EXAMPLES = 3
_ACTION_WORDS = {BLOCK: "blocked", STAGE: "staged", HOLD: "held"}

# Whether the first role is a member of one of the others.
Membership = Callable[[str, tuple[str, ...]], bool]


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
    cases: Iterable[Case], before: Rules | None, after: Rules, is_member: Membership
) -> Backtest:
    shifts: dict[tuple[str, str, str], Shift] = {}
    judged = 0
    for case in cases:
        judged += 1
        was, score = "unguarded", case.claim.score
        if before and case.table in before.policy.tables:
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


def _judge(rules: Rules, case: Case, is_member: Membership) -> Verdict:
    errors = list(case.errors)
    if case.reviewed is not None:
        errors += age_errors(case.reviewed, case.at, rules.policy.gate)
    matcher = rules.policy.matchers.get(case.claim.matcher)
    if case.role and matcher and matcher.roles and not is_member(case.role, matcher.roles):
        errors.append("matcher: the role may not claim under this name")
    verdict = rules.appraise(case.claim, case.at, errors)
    if case.retracted and verdict.step:
        return retracted(verdict)
    return rules.against(verdict, case.stored) if case.stored else verdict


def _describe_verdict(verdict: Verdict) -> str:
    if verdict.action == PASS:
        return str(verdict.tier)
    return f"{_ACTION_WORDS[verdict.action]} ({verdict.reason})"
