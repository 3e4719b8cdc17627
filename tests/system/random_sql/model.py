"""What should become of a table's links, in plain Python.

The pure rules appraise a new claim. History, rivals, review, DB1 and rollback are worked out here,
with none of the triggers' code.
"""

import copy
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cmp_to_key
from typing import Any

from tests.support.links import TABLE
from tests.system.random_sql.state import CLAIM, ENDS, Entry, Event, Link

BLOCKED, DUPLICATE, SHEDS_HISTORY, CANNOT_REVIEW = "23L01", "23505", "LG002", "LG007"


class Refusal(Exception):
    """The statement fails with this SQLSTATE."""


@dataclass
class Model:
    rules: Any = None
    policy_version: int = 0
    links: dict = field(default_factory=dict)
    retracted: set = field(default_factory=set)
    outcomes: dict = field(default_factory=dict)  # by key and matcher
    failed: set = field(default_factory=set)  # by their latest outcome
    settled: set = field(default_factory=set)
    waiting: dict = field(
        default_factory=dict
    )  # by record, the speculative claim that stands there
    events: list = field(default_factory=list)

    @property
    def table(self):
        return self.rules.policy.tables[TABLE]

    @property
    def has_rivals(self):
        return self.table.cardinality == "one_to_one"

    @property
    def known_false(self):
        return self.failed - self.settled

    @property
    def db1(self):
        latest = {e.key: e for e in self.events if e.kind in ("stage", "application")}
        return {k: e for k, e in latest.items() if e.kind == "stage" and k not in self.retracted}

    def snapshot(self):
        return replace(
            self,
            links={key: copy.copy(link) for key, link in self.links.items()},
            retracted=set(self.retracted),
            outcomes=dict(self.outcomes),
            failed=set(self.failed),
            waiting=dict(self.waiting),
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
            reason = self._contest(row, verdict) or verdict.reason
            return "stage" if reason else "application", reason, verdict
        objection = self._objection(link, verdict)
        if objection and self._was_rejected(link, row):
            return "block", "rejected", verdict
        reason = "pending_review" if link.held else objection
        return "hold" if reason else "application", reason, verdict

    def claim(self, row, quietly=False):
        kind, reason, verdict = self.decide(row)
        link = self.links.get(row.key)
        if kind == "hold":
            self._propose(link, row, verdict)
        elif link is None and kind != "block" and self.has_rivals:
            self._meet_rivals(row, reason, verdict)
        if kind != "application":
            self._refuse(kind, reason, row, verdict.score, quietly)
        elif link and self._repeats(link, row, verdict):
            self._touch(link, row)
        else:
            self._store(row, verdict)

    def best_first(self, rows):
        """The places of a batch's claims, as they are judged. A link's own keep their order."""

        def weakness(place):
            row = rows[place]
            turn = sum(each.key == row.key for each in rows[:place])
            if not self.has_rivals or self.appraise(row).score is None:
                return (turn,)
            rank = self.rules.ranks(row.matcher, row.context)[row.score]
            return turn, -rank, -row.score, -row.weight, row.key

        return sorted(range(len(rows)), key=weakness)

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

    def foresees_approval(self, key):
        """A swap may reconcile the claims that wait on its records, which is not modelled."""
        shown = (each.row.key for each in self.links[key].item if each.kind == "rival")
        return not any(map(self._waiting_rivals, shown))

    def approve(self, key):
        link = self.links[key]
        asked = link.asked
        self.events.append(Event("review", key, "approve"))
        if asked.kind == "rival":
            self._swap(key)
        elif asked.kind == "proposal":
            self._apply(link, asked)
        else:
            self._close(key)

    def reject(self, key):
        link = self.links[key]
        link.rejected += link.item
        if link.asked.kind == "rival":
            link.preferred_to |= {each.row.key for each in link.item if each.kind == "rival"}
        self.events.append(Event("review", key, "reject"))
        self._close(key)

    def retract(self, key):
        if key not in self.links and (key in self.retracted or not self._standing_claims(key)):
            raise Refusal(CANNOT_REVIEW)
        self.events.append(Event("review", key, "retract"))
        self.retracted.add(key)
        if key in self.links:
            self._remove(key, "retract")

    def reinstate(self, key):
        if key not in self.retracted:
            raise Refusal(CANNOT_REVIEW)
        self.retracted.remove(key)
        self.events.append(Event("review", key, "reinstate"))

    def promote(self, key):
        if key not in self.db1 or key in self.links or self._stored_rivals(key):
            raise Refusal(CANNOT_REVIEW)
        row = self.db1[key].row
        if self.appraise(row, check_age=False).reason == "speculative":
            raise Refusal(CANNOT_REVIEW)
        self._promote(row)

    def outcome(self, key, word):
        was_false, claims = key in self.known_false, self._claims(key)
        changed = [matcher for matcher in claims if self.outcomes.get((key, matcher)) != word]
        for matcher in changed:
            self.outcomes[key, matcher] = word
            self.events.append(Event("outcome", key, word))
        if changed or (word == "failure") != (key in self.failed):
            self.settled.discard(key)
            self.failed = self.failed | {key} if word == "failure" else self.failed - {key}
            if not changed:
                self.events.append(Event("finding", key, word))
        self._after_a_verdict(key, was_false)

    def _claims(self, key):
        """Each matcher's latest valid one, with its place among the events."""
        own = [
            (place, e)
            for place, e in enumerate(self.events)
            if e.key == key and e.score is not None and e.from_writer
        ]
        proposed = {_who_and_what(e) for _, e in own if e.kind == "hold" and not e.rolled_back}
        return {
            e.row.matcher: (place, e)
            for place, e in own
            if e.kind != "hold" or _who_and_what(e) in proposed
        }

    def _standing_claims(self, key):
        deletes = (n for n, e in enumerate(self.events) if e[:3] == ("removal", key, "delete"))
        deleted = max(deletes, default=-1)
        return [event for place, event in self._claims(key).values() if place > deleted]

    def _objection(self, link, verdict):
        if link.row.score - verdict.score >= self.rules.policy.gate.score_drop:
            return "score_drop"
        if link.row.tier == "VERIFIED" and verdict.tier != "VERIFIED":
            return "verified_downgrade"
        return verdict.reason

    def _was_rejected(self, link, row):
        return any(
            each.objects
            and each.row.matcher == row.matcher
            and each.row.score - row.score < self.rules.policy.gate.score_drop
            and row.signals_against <= each.row.signals_against
            for each in link.rejected
        )

    def _propose(self, link, row, verdict):
        """A claim that agrees with the link does not take the place of another's objection."""
        objects = bool(self._objection(link, verdict))
        latest = {each.row.matcher: each for each in link.item if each.kind == "proposal"}
        opposed = any(each.objects for matcher, each in latest.items() if matcher != row.matcher)
        aside = opposed and not objects
        link.show(Entry("proposal", row, verdict.score, objects, aside, link.row.note))

    def _apply(self, link, proposal):
        row = proposal.row
        if row.note == proposal.stored_note:
            row = replace(row, note=link.row.note)
        elif link.row.note != proposal.stored_note:
            raise Refusal(CANNOT_REVIEW)
        verdict = self.appraise(row, check_age=False)
        if verdict.reason == "speculative":
            self._stage(row, "speculative")
            if self._stands(row, verdict) and not self._standing_rivals(row.key):
                self._stand(row)
        else:
            link.close()
            self._store(replace(row, flag=False), verdict, from_writer=False)

    def _promote(self, row):
        self.events.append(Event("review", row.key, "promote"))
        self._store(replace(row, flag=False), self.appraise(row, False), from_writer=False)

    def _close(self, key):
        was_false = key in self.known_false
        if self.links[key].asked.kind == "failure":
            self.settled.add(key)
        self.links[key].close()
        self._after_a_verdict(key, was_false)

    def _after_a_verdict(self, key, was_false):
        """A false link is shown to a reviewer. One that is cleared does not take its seat back."""
        if not (link := self.links.get(key)):
            return
        if key in self.known_false and not link.item:
            link.show(Entry("failure"))
        elif was_false and key not in self.known_false and self._stored_rivals(key):
            self.events.append(Event("review", key, "displace"))
            self._stage(link.claim, "outranked")

    def _stage(self, row, reason):
        if row.key in self.links:
            self._remove(row.key, "db1")
        score = self.appraise(row, check_age=False).score
        self.events.append(Event("stage", row.key, reason, row, score, from_writer=False))

    def _stored_rivals(self, key):
        return [
            link.claim
            for other, link in sorted(self.links.items())
            if self.has_rivals
            and other != key
            and other not in self.known_false
            and set(ENDS[other]) & set(ENDS[key])
        ]

    def _waiting_rivals(self, key):
        out = {key, *self.links, *self.known_false, *self.retracted}
        claims = filter(None, map(self.waiting.get, ENDS[key]))
        return [row for row in claims if row.key not in out]

    def _standing_rivals(self, key):
        return self._stored_rivals(key) + self._waiting_rivals(key)

    def _strength(self, one, other):
        """Above zero if `one` is the stronger."""
        if one.matcher == other.matcher:
            return one.score - other.score or one.weight - other.weight
        return self._today(one) - self._today(other)

    def _today(self, row):
        return self.rules.calibrated(row.matcher, row.context, row.score)

    def _order(self, one, other):
        """A full tie goes to the stored link, and else to the lower key."""
        stored = (one.key in self.links) - (other.key in self.links)
        return self._strength(one, other) or stored or other.key - one.key

    def _strongest(self, rows):
        """Each matcher's best, and of those the one that calibrates highest."""
        by_strength = sorted(rows, key=cmp_to_key(self._order))
        best = {row.matcher: row for row in by_strength}.values()
        return min(best, key=lambda row: (-self._today(row), row.key, row.matcher or ""))

    def _stands(self, row, verdict):
        return verdict.reason in (None, "speculative") and row.key not in self.known_false

    def _ahead_of(self, row):
        rivals = self._standing_rivals(row.key)
        return [
            each for each in rivals if row.key in self.known_false or self._order(each, row) > 0
        ]

    def _contest(self, row, verdict):
        if self._ahead_of(row):
            return "outranked"
        if not (self._stands(row, verdict) and (stored := self._stored_rivals(row.key))):
            return None
        put_second = any(row.key in self.links[each.key].preferred_to for each in stored)
        return "outranked" if put_second else "conflict"

    def _meet_rivals(self, row, reason, verdict):
        if reason in ("outranked", "conflict"):
            ties = (e.key in self.links and not self._strength(e, row) for e in self._ahead_of(row))
            if self._stands(row, verdict) and all(ties):
                self._challenge(row, is_tie=reason == "outranked")
        elif self._stands(row, verdict):
            self._unseat(each.key for each in self._waiting_rivals(row.key))
            self._stand(row)
        else:
            self._unseat([row.key])

    def _unseat(self, keys):
        gone = set(keys)
        self.waiting = {end: row for end, row in self.waiting.items() if row.key not in gone}

    def _stand(self, row):
        if self.has_rivals:
            self.waiting |= dict.fromkeys(ENDS[row.key], row)

    def _challenge(self, row, is_tie):
        """One item shows the claim and its stored rivals. A tie is shown once."""
        stored = self._stored_rivals(row.key)
        if any(row.key in self.links[each.key].preferred_to for each in stored):
            return
        in_conflict = [each for each in stored if self.links[each.key].asked.kind == "rival"]
        link = self.links[self._strongest(in_conflict or stored).key]
        seen = [each.row for each in (link.shown if is_tie else link.item) if each.kind == "rival"]
        if not any((e.key, e.matcher, e.score) == (row.key, row.matcher, row.score) for e in seen):
            aside = bool(link.item) and link.asked.kind != "rival"
            link.show(Entry("rival", row, aside=aside, beside=tuple(each.key for each in stored)))

    def _swap(self, key):
        shown = [each for each in self.links[key].item if each.kind == "rival"]
        challengers = {each.row.key for each in shown} - {*self.links, *self.retracted}
        offers = [
            [e.row for e in self._standing_claims(each) if self._stands(e.row, self._again(e.row))]
            for each in challengers
        ]
        if not any(offers):
            raise Refusal(CANNOT_REVIEW)
        winner = self._strongest([self._strongest(rows) for rows in offers if rows])
        losers = {key, *(each.key for each in self._stored_rivals(winner.key))}
        if not losers <= {other for each in shown for other in (each.row.key, *each.beside)}:
            raise Refusal(CANNOT_REVIEW)
        for loser in sorted(losers):
            if loser != key:
                self.events.append(Event("review", loser, "displace"))
            self._stage(self.links[loser].claim, "outranked")
        if self._again(winner).reason is None:
            self._promote(self._as_last_sent(winner))
            self.links[winner.key].preferred_to = frozenset(losers)
        else:
            if self.db1[winner.key].reason != "speculative":
                self._stage(self._as_last_sent(winner), "speculative")
            self._stand(winner)

    def _again(self, row):
        return self.appraise(row, check_age=False)

    def _as_last_sent(self, claim):
        """The lineage lacks a passed claim's other columns, so its latest audit row serves."""
        own = [e for e in self.events if e.key == claim.key and e.score is not None]
        if next(e for e in own if e.row is claim).kind != "application":
            return claim
        audited = [e.row for e in own if e.kind != "application"][-1]
        return replace(claim, note=audited.note, reviewed=audited.reviewed)

    def _refuse(self, kind, reason, row, score, quietly=False):
        durable = self.rules.policy.gate.audit != "transactional"
        self.events.append(Event(kind, row.key, reason, row, score, durable))
        stays_stored = kind == "hold" or reason == "rejected"
        if self.table.on_block == "reject" and not (stays_stored or quietly):
            raise Refusal(BLOCKED)

    def _repeats(self, link, row, verdict):
        return (
            row.claim == link.claim.claim
            and link.under == (self.policy_version, verdict.step.factor)
            and link.row.score == verdict.score
        )

    def _touch(self, link, row):
        link.row = replace(link.row, reviewed=row.reviewed, note=row.note, flag=bool(link.item))
        if not link.item and (row.flag or row.key in self.known_false):
            link.show(Entry("failure" if row.key in self.known_false else "flag"))

    def _store(self, row, verdict, from_writer=True):
        link = self.links.setdefault(row.key, Link(row, (), "", (), version=0))
        if not link.version:
            for end in ENDS[row.key]:
                self.waiting.pop(end, None)
        link.row = row.with_pair((verdict.score, verdict.tier))
        link.claimed, link.level, link.version = row.pair, verdict.level, link.version + 1
        link.under = (self.policy_version, verdict.step.factor)
        self._touch(link, row)
        self.events.append(
            Event("application", row.key, None, row, verdict.score, False, from_writer)
        )

    def _remove(self, key, cause):
        del self.links[key]
        if cause != "db1":  # what a reviewer had settled was the row
            self.settled.discard(key)
        self.events.append(Event("removal", key, cause))


def _who_and_what(event):
    return event.row.matcher, event.row.context, event.row.score


def is_stale(reviewed):
    return reviewed is None or datetime.now(UTC) - reviewed > timedelta(days=1)
