"""What should become of a table's links, in plain Python.

The pure rules appraise a new claim. History, review, DB1 and rollback are worked out here, with
none of the triggers' code.
"""

import copy
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from linkgate.plpython.rules.claims import Claim
from tests.support.links import TABLE

BLOCKED, DUPLICATE, SHEDS_HISTORY, CANNOT_REVIEW = "23L01", "23505", "LG002", "LG007"
CLAIM = Claim._fields


class Refusal(Exception):
    """The statement fails with this SQLSTATE."""


@dataclass(frozen=True)
class Row:
    """As a writer sends it."""

    key: int
    score: Any
    tier: Any
    evidence: Any
    method: Any
    matcher: Any
    context: Any
    reviewed: Any
    flag: Any
    note: Any

    @property
    def claim(self):
        return Claim(*(getattr(self, name) for name in CLAIM))

    @property
    def pair(self):
        return self.score, self.tier

    def with_pair(self, pair):
        return replace(self, score=pair[0], tier=pair[1])


@dataclass
class Link:
    row: Row  # as stored, so with the verdict for its score and tier
    claimed: tuple
    level: str
    under: tuple  # the policy version and the factor
    version: int
    proposal: Row | None = None
    proposed_score: int | None = None
    note_at_proposal: Any = None


class Event(NamedTuple):
    kind: str
    key: int
    reason: str | None = None
    row: Row | None = None
    score: int | None = None
    durable: bool = False
    from_writer: bool = True
    rolled_back: bool = False


@dataclass
class Model:
    rules: Any = None
    policy_version: int = 0
    links: dict = field(default_factory=dict)
    retracted: set = field(default_factory=set)
    outcomes: dict = field(default_factory=dict)
    failure_shown: set = field(default_factory=set)  # by the link's open item
    settled: set = field(default_factory=set)
    events: list = field(default_factory=list)

    @property
    def table(self):
        return self.rules.policy.tables[TABLE]

    @property
    def db1(self):
        latest = {e.key: e for e in self.events if e.kind in ("stage", "application")}
        return {key: event for key, event in latest.items() if event.kind == "stage"}

    def snapshot(self):
        return replace(
            self,
            links={key: copy.copy(link) for key, link in self.links.items()},
            retracted=set(self.retracted),
            outcomes=dict(self.outcomes),
            failure_shown=set(self.failure_shown),
            settled=set(self.settled),
            events=list(self.events),
        )

    def roll_back(self, snapshot):
        survivors = [event for event in self.events[len(snapshot.events) :] if event.durable]
        vars(self).update(vars(snapshot.snapshot()))
        self.events += [event._replace(rolled_back=True) for event in survivors]

    def appraise(self, row, check_age=True):
        errors = ["requires_review"] if row.flag is None else []
        if check_age and is_stale(row.reviewed):
            errors.append("last_reviewed")
        return self.rules.appraise(row.claim, time.time(), errors)

    def decide(self, row):
        """The kind of event that a raw claim earns, its reason and its verdict."""
        verdict, link = self.appraise(row), self.links.get(row.key)
        if verdict.score is None:
            return "block", verdict.reason, verdict
        if row.key in self.retracted:
            return "block", "retracted", verdict
        if link is None:
            return "stage" if verdict.reason else "application", verdict.reason, verdict
        if link.proposal:
            reason = "pending_review"
        elif link.row.score - verdict.score >= self.rules.policy.gate.score_drop:
            reason = "score_drop"
        elif link.row.tier == "VERIFIED" and verdict.tier != "VERIFIED":
            reason = "verified_downgrade"
        else:
            reason = verdict.reason
        return "hold" if reason else "application", reason, verdict

    def claim(self, row, quietly=False):
        kind, reason, verdict = self.decide(row)
        link = self.links.get(row.key)
        if kind == "hold":
            link.proposal, link.proposed_score = row, verdict.score
            self.failure_shown.discard(row.key)
            link.note_at_proposal, link.row = link.row.note, replace(link.row, flag=True)
        if kind != "application":
            self._refuse(kind, reason, row, verdict.score, quietly)
        elif link and self._repeats(link, row, verdict):
            self._touch(link, row)
        else:
            self._store(replace(row, flag=row.flag or bool(link and link.row.flag)), verdict)

    def insert(self, row, on_conflict=None):
        """`on_conflict` takes the stored link and the insert's verdict."""
        verdict = self.appraise(row)
        if row.key not in self.links or verdict.score is None:
            self.claim(row)
        elif on_conflict is None:
            raise Refusal(DUPLICATE)
        else:
            on_conflict(self.links[row.key], verdict)

    def update(self, key, changes):
        if not (link := self.links.get(key)):
            return
        row = replace(link.row, **changes)
        if row.claim != link.row.claim:
            self.claim(row.with_pair(link.claimed) if row.pair == link.row.pair else row)
        elif row.flag is None or (row.reviewed != link.row.reviewed and is_stale(row.reviewed)):
            self._refuse("block", "invalid_fields", row.with_pair(link.claimed), None)
        else:
            self._touch(link, row)

    def upsert(self, row, fields, only_higher=False):
        """`fields` are those that the SET list takes from the new row."""

        def on_conflict(link, verdict):
            if only_higher and verdict.score <= link.row.score:
                return
            changes = {name: getattr(row, name) for name in fields}
            merged = replace(link.row, **changes)
            earned = (verdict.score, verdict.tier)
            # A trigger sees rows, not SET lists. Where two lists give one row, it assumes the
            # whole claim was meant if the rest of the claim fits, and otherwise no claim.
            pair_is_stored = link.row.pair in (
                [earned] if "score" in fields else [earned, row.pair]
            )
            if pair_is_stored:
                is_claim = (
                    merged.claim[2:] != link.row.claim[2:] or merged.claim[2:] == row.claim[2:]
                )
            else:
                is_claim = "score" in fields
            if is_claim:
                self.claim(replace(merged.with_pair(row.pair), reviewed=row.reviewed))
            else:
                self.update(row.key, {n: v for n, v in changes.items() if n not in CLAIM[:2]})

        self.insert(row, on_conflict)

    def delete(self, key):
        if key in self.links:
            if self.table.on_delete != "record":
                raise Refusal(SHEDS_HISTORY)
            self._remove(key, "delete")

    def approve(self, key):
        link = self.links[key]
        self.events.append(Event("review", key, "approve"))
        if link.proposal is None:
            link.row = replace(link.row, flag=False)
            self._closed(key)
            return
        row = replace(link.proposal, flag=False)
        if row.note == link.note_at_proposal:
            row = replace(row, note=link.row.note)
        elif link.row.note != link.note_at_proposal:
            raise Refusal(CANNOT_REVIEW)
        verdict = self.appraise(row, check_age=False)
        if verdict.reason == "speculative":
            self._remove(key, "db1")
            self.events.append(Event("stage", key, "speculative", row, verdict.score, False, False))
        else:
            self._store(row, verdict, from_writer=False)
            self._closed(key)

    def reject(self, key):
        link = self.links[key]
        link.row, link.proposal, link.proposed_score = replace(link.row, flag=False), None, None
        self.events.append(Event("review", key, "reject"))
        self._closed(key)

    def retract(self, key):
        if key not in self.links:
            raise Refusal(CANNOT_REVIEW)
        self.events.append(Event("review", key, "retract"))
        self.retracted.add(key)
        self._remove(key, "retract")

    def reinstate(self, key):
        if key not in self.retracted:
            raise Refusal(CANNOT_REVIEW)
        self.retracted.remove(key)
        self.events.append(Event("review", key, "reinstate"))

    def promote(self, key):
        if key not in self.db1 or key in self.links or key in self.retracted:
            raise Refusal(CANNOT_REVIEW)
        row = replace(self.db1[key].row, flag=False)
        verdict = self.appraise(row, check_age=False)
        if verdict.reason == "speculative":
            raise Refusal(CANNOT_REVIEW)
        self.events.append(Event("review", key, "promote"))
        self._store(row, verdict, from_writer=False)
        self._flag_failure(key)

    def outcome(self, key, word):
        claims = [e for e in self.events if e.key == key and e.score is not None and e.from_writer]
        proposed = {_who_and_what(e) for e in claims if e.kind == "hold" and not e.rolled_back}
        claims = [e for e in claims if e.kind != "hold" or _who_and_what(e) in proposed]
        changed = {e.row.matcher for e in claims if self.outcomes.get((key, e.row.matcher)) != word}
        for matcher in changed:
            self.outcomes[key, matcher] = word
            self.events.append(Event("outcome", key, word))
        if word == "failure":
            if changed:
                self.settled.discard(key)
            self._flag_failure(key)

    def _flag_failure(self, key):
        link = self.links.get(key)
        failed = any(each == key and word == "failure" for (each, _), word in self.outcomes.items())
        if failed and link and not link.row.flag and key not in self.settled:
            self.failure_shown.add(key)
            link.row = replace(link.row, flag=True)

    def _closed(self, key):
        if key in self.failure_shown:
            self.failure_shown.remove(key)
            self.settled.add(key)
        self._flag_failure(key)

    def _refuse(self, kind, reason, row, score, quietly=False):
        durable = self.rules.policy.gate.audit != "transactional"
        self.events.append(Event(kind, row.key, reason, row, score, durable))
        if kind != "hold" and self.table.on_block == "reject" and not quietly:
            raise Refusal(BLOCKED)

    def _repeats(self, link, row, verdict):
        return (
            row.claim == link.row.with_pair(link.claimed).claim
            and link.under == (self.policy_version, verdict.step.factor)
            and link.row.score == verdict.score
        )

    def _touch(self, link, row):
        flag = row.flag or link.row.flag
        link.row = replace(link.row, reviewed=row.reviewed, note=row.note, flag=flag)

    def _store(self, row, verdict, from_writer=True):
        before = self.links.get(row.key)
        self.links[row.key] = Link(
            row.with_pair((verdict.score, verdict.tier)),
            row.pair,
            verdict.level,
            (self.policy_version, verdict.step.factor),
            before.version + 1 if before else 1,
        )
        self.events.append(
            Event("application", row.key, None, row, verdict.score, False, from_writer)
        )

    def _remove(self, key, cause):
        del self.links[key]
        self.failure_shown.discard(key)
        self.settled.discard(key)
        self.events.append(Event("removal", key, cause))


def _who_and_what(event):
    return event.row.matcher, event.row.context, event.row.score


def is_stale(reviewed):
    return reviewed is None or datetime.now(UTC) - reviewed > timedelta(days=1)
