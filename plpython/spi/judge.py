"""Decides one row of one table, and says which of its columns change."""

import json
import re
from operator import itemgetter
from time import time
from typing import TYPE_CHECKING, Any

from ..rules.claims import Claim, age_errors, flag_errors, same_claim, unix_seconds, wrong
from ..rules.names import quote
from ..rules.policy import Table
from ..rules.verdict import (
    BLOCK,
    HOLD,
    PASS,
    STAGE,
    Stored,
    Verdict,
    retracted,
    with_improvement,
)
from . import queue
from .activity import Activity, Decision, Ticket
from .applications import DEFERRED, DUE, LEGACY, Applications
from .backend import Backend, Row, to_json
from .earlier_claims import EarlierClaims
from .errors import SHEDS_HISTORY, GateError
from .guardable import GATE_OWNED
from .layout import Layout
from .refusals import Refusals
from .retractions import Retractions

if TYPE_CHECKING:
    from .state import State
    from .triggers import Gate

CLAIM_FIELDS = (
    "confidence_score", "confidence_tier", "evidence", "match_method", "matcher", "context",
)  # fmt: skip
_MAY_NOT_FIT_JSONB = re.compile(r"\\u|\d[eE][+-]?\d{4}|\d{999}")
_CACHED_COLUMNS = 20_000
_make = tuple.__new__  # NamedTuple's own constructor is several times slower


class Judge:
    def __init__(self, db: Backend, gate: "Gate", state: "State", table: Table) -> None:
        self._db, self._gate, self._state = db, gate, state
        self.rules = state.rules
        self.name = table.name
        self.layout = Layout(db, table)
        self.column = column = table.columns
        self.refusals = Refusals(db, gate, self)
        self.applications = Applications(db, gate, self.layout)
        self.retractions = Retractions(db, self.layout)
        self.forget_retractions = self.retractions.forget
        self._earlier = EarlierClaims(db, self.layout)
        self.policy_version = state.deployed.version

        self._claim_columns = [column[field] for field in CLAIM_FIELDS]
        self._claim_values = itemgetter(*self._claim_columns)
        self._key_values = itemgetter(*table.key)
        self._reviewed, self._flag = column["last_reviewed"], column["requires_review"]
        self._stamp = column["link_stamp"]
        self._kept = [*self._claim_columns[:2], *(column[field] for field in GATE_OWNED)]
        self._roles = {
            name: list(each.roles)
            for name, each in self.rules.policy.matchers.items()
            if each.roles
        }
        self._raw_json = self.layout.columns[column["evidence"]].type == "json"
        self._new_link_columns: dict[tuple[Any, ...], Row] = {}

    def claim_of(self, row: Row) -> Claim:
        return _make(Claim, self._claim_values(row))

    def insert(self, row: Row, activity: Activity) -> Row | None:
        """The columns to change, or None to drop the row."""
        gate = self._gate
        frame = activity.frame(gate.depth())
        frame.last_insert = None
        activity.inserted = True
        ticket = self._ticket(row) if gate.tickets else None
        if ticket and ticket.verdict:
            return self._vouched(ticket, ticket.verdict, 1)

        decision = self.appraise(row, self.claim_of(row), unix_seconds(row[self._reviewed]))
        _, claim, verdict, weighing, _ = decision
        if activity.has_retractions and verdict.step and self.retractions.include(row):
            decision = Decision(row, claim, retracted(verdict), weighing)
        elif verdict.action == PASS or (verdict.action == STAGE and self._exists(row)):
            frame.last_insert = decision
            if gate.collectors:
                self.refusals.collect(decision)
            if row[self._flag]:
                activity.flagged = True
            changes = self._new_link(claim, verdict)
            if verdict.action == PASS:
                return changes
            # A dropped row would never reach its upsert's update, which must hold the stored link.
            activity.deferred = True
            return {**changes, self._stamp: DEFERRED}
        return self._blocked(decision, activity)

    def update(self, old: Row, row: Row, activity: Activity) -> Row | None:
        frame = activity.frame(self._gate.depth())
        insert, frame.last_insert = frame.last_insert, None
        if row[self._stamp] == DUE and (sweep := self._gate.tickets.get((self.name, None))):
            return self._swept(sweep.purpose, old, row, activity)
        if not self._same_key(old, row):
            return self.raising(
                GateError(
                    SHEDS_HISTORY,
                    f"the key of a link in {self.name} cannot change",
                    "Insert the new link, and have a reviewer retract the old one.",
                )
            )
        if insert and not self._same_key(insert.row, row):
            insert = None
        if insert and self._gate.collectors:
            self.refusals.uncollect()
        if row[self._flag]:
            activity.flagged = True

        stored, written = self.claim_of(old), self.claim_of(row)
        kept = same_claim(written, stored)
        ticket = self._ticket(row) if self._gate.tickets else None
        if ticket:
            return self._on_ticket(ticket, old, row, activity)

        claim = _upserted(insert, written, stored, self.claimed(old), kept) if insert else None
        reviewed = row[self._reviewed]
        if insert and claim:
            if reviewed == old[self._reviewed]:  # the SET list left it out
                reviewed = insert.row[self._reviewed]
                row = {**row, self._reviewed: reviewed}
        elif kept:
            return self._without_claim(old, row, activity)
        elif written[:2] == stored[:2]:
            claim = _make(Claim, self.claimed(old)[:2] + written[2:])
        changes = self._against(
            old, self.appraise(row, claim or written, unix_seconds(reviewed)), activity
        )
        if insert and changes and self.column["link_version"] in changes:
            changes[self._reviewed] = reviewed
        return changes

    def appraise(
        self, row: Row, claim: Claim, reviewed: float | None, from_writer: bool = True
    ) -> Decision:
        """The rules that need no history. Only a writer's claim has its age and role checked."""
        now = time()
        errors = age_errors(reviewed, now, self.rules.policy.gate if from_writer else None)
        if type(row[self._flag]) is not bool:
            errors += flag_errors(row[self._flag])
        for name in self.layout.table.key:
            if row[name] is None:
                errors.append(wrong(name, None, "given, as part of the link's key"))
        if self._roles and from_writer:
            errors += self._role_errors(claim.matcher)
        if self._raw_json:
            errors += self._jsonb_errors(claim.evidence)
        verdict, weighing = self.rules.appraise(claim, now, errors)
        return _make(Decision, (row, claim, verdict, weighing, None))

    def reappraise(self, stored: Row) -> Decision:
        reviewed = unix_seconds(stored[self._reviewed])
        return self.appraise(stored, self.claimed(stored), reviewed, from_writer=False)

    def claimed(self, row: Row) -> Claim:
        """The raw claim behind a stored row."""
        claim = self.claim_of(row)
        if not self.has_verdict(row):
            return _make(Claim, self._earlier.claimed_pair(row, claim[:2]) + claim[2:])
        pair = (row[self.column["claimed_score"]], row[self.column["claimed_tier"]])
        return _make(Claim, pair + claim[2:])

    def has_verdict(self, row: Row) -> bool:
        return row[self._stamp] not in (None, LEGACY)

    def history(self, row: Row) -> Stored:
        held = row[self.column["link_hold"]] is not None
        if not self.has_verdict(row):
            return Stored(None, None, held)
        return Stored(row[self._claim_columns[0]], row[self._claim_columns[1]], held)

    def stamp(self, verdict: Verdict, *purpose: str) -> list[Any]:
        assert verdict.step
        state, step = self._state, verdict.step
        return [
            state.epoch,
            self.policy_version,
            step.event_id,
            step.factor,
            *verdict.flags,
            *purpose,
        ]

    def cause(self, old: Row, decision: Decision) -> str | None:
        """Why the verdict is not the stored one. None where nothing at all differs."""
        _, claim, verdict, *_ = decision
        before = self.claimed(old)
        if claim.matcher != before.matcher:
            return "matcher"
        if not (self.has_verdict(old) and verdict.step and same_claim(claim, before)):
            return "claim"
        _, policy_version, _, factor, *_ = json.loads(old[self._stamp])
        if factor != verdict.step.factor:
            return "factor"
        if policy_version != self.policy_version:
            return "policy"
        if verdict.score != self.history(old).score:  # a neighbouring band, under monotonic
            return "factor"
        stored = (self.history(old).tier, old[self.column["evidence_level"]])
        return None if (verdict.tier, verdict.level) == stored else "ageing"

    def _against(
        self, old: Row, decision: Decision, activity: Activity, *purpose: str
    ) -> Row | None:
        row, claim, verdict, weighing, _ = decision
        verdict = self.rules.against(verdict, self.history(old))
        decision = _make(Decision, (row, claim, verdict, weighing, None))
        if verdict.action == BLOCK:
            return self._blocked(decision, activity)
        if verdict.action == HOLD:
            activity.touched = True
            item = self._db.as_owner(lambda: queue.hold(self._db, self, old, decision))
            self.refusals.refuse(decision._replace(item=item), activity, *purpose)
            return self._settled({"value": {self._flag: True, self.column["link_hold"]: item}})
        if self._gate.collectors:
            self.refusals.collect(decision)
        if self.cause(old, decision) is None:
            activity.touched = True
            return self._unchanged(old, row)
        activity.reclaimed = True
        changes = self._columns(claim, verdict, self._next_version(old), *purpose)
        if old[self._flag]:
            changes[self._flag] = True
        return changes

    def _without_claim(self, old: Row, row: Row, activity: Activity) -> Row | None:
        """An ORM saving every column makes no new claim, so only what it changes is validated."""
        errors, now = [], time()
        if row[self._reviewed] != old[self._reviewed]:
            errors += age_errors(unix_seconds(row[self._reviewed]), now, self.rules.policy.gate)
        if row[self._flag] != old[self._flag]:
            errors += flag_errors(row[self._flag])
        if errors:
            claim = self.claimed(old)
            return self._blocked(
                Decision(row, claim, *self.rules.appraise(claim, now, errors)), activity
            )
        activity.touched = True
        return self._unchanged(old, row)

    def _on_ticket(self, ticket: Ticket, old: Row, row: Row, activity: Activity) -> Row | None:
        if ticket.verdict:
            activity.reclaimed = True
            verdict = with_improvement(ticket.verdict, self.history(old))
            return self._vouched(ticket, verdict, self._next_version(old))
        activity.touched = True  # cleared
        return {**self._unchanged(old, row), self._flag: False, self.column["link_hold"]: None}

    def _swept(self, purpose: str, old: Row, written: Row, activity: Activity) -> Row | None:
        """Judges the row as stored. The table's own triggers may only add to a rescore."""
        row = {name: old[name] for name in written}
        if row[self._flag]:
            activity.flagged = True
        altered = {name for name in row if row[name] != written[name]} - {self._stamp}
        if purpose == "adopted":
            changes: Row | None = self._adopted(old, self.reappraise(row), activity)
        else:
            changes = self._against(old, self.reappraise(row), activity, purpose)
            altered &= {*self.column.values(), *self.layout.table.key}
        if altered and changes and self.column["link_version"] in changes:
            return self._settled({"value": changes})
        return changes

    def _adopted(self, old: Row, decision: Decision, activity: Activity) -> Row:
        row, claim, verdict, weighing, _ = decision
        if activity.has_retractions and verdict.step and self.retractions.include(row):
            decision = Decision(row, claim, retracted(verdict), weighing)
        self.refusals.collect(decision)
        hold = {self.column["link_hold"]: old[self.column["link_hold"]]}
        if decision.verdict.action == PASS:
            activity.reclaimed = True
            return self._columns(claim, verdict, 1, "adopted") | hold
        activity.touched = True
        stored = decision._replace(claim=self.claim_of(old))
        self._db.as_owner(lambda: queue.legacy(self._db, self, stored))
        marks = {
            "link_version": 1,
            "link_legacy": True,
            "link_stamp": LEGACY,
            "requires_review": True,
        }
        return self._unchanged(old, row) | {self.column[f]: value for f, value in marks.items()}

    def _blocked(self, decision: Decision, activity: Activity) -> Row | None:
        error = self.refusals.refuse(decision, activity)
        return self.raising(error) if error else None

    def raising(self, error: GateError) -> Row:
        return self._settled({"error": error.fields()})

    def _settled(self, reply: Row) -> Row:
        """Leaves the row to linkgate._settle, which can return OLD whole and raise cleanly."""
        return {self._stamp: to_json(reply)}

    def _new_link(self, claim: Claim, verdict: Verdict) -> Row:
        case = (claim.score, claim.tier, verdict)
        changes = self._new_link_columns.get(case)
        if changes is None:
            if len(self._new_link_columns) >= _CACHED_COLUMNS:
                self._new_link_columns.clear()
            changes = self._new_link_columns[case] = self._columns(claim, verdict, 1)
        return changes

    def _columns(self, claim: Claim, verdict: Verdict, version: int, *purpose: str) -> Row:
        column = self.column
        return {
            column["confidence_score"]: verdict.score,
            column["confidence_tier"]: verdict.tier,
            column["claimed_score"]: claim.score,
            column["claimed_tier"]: claim.tier,
            column["evidence_level"]: verdict.level,
            column["link_version"]: version,
            column["link_hold"]: None,
            column["link_legacy"]: False,
            self._stamp: to_json(self.stamp(verdict, *purpose)),
        }

    def _vouched(self, ticket: Ticket, verdict: Verdict, version: int) -> Row:
        """Sets the whole claim, whatever the table's own triggers made of it."""
        assert ticket.claim
        assert ticket.stamp
        return {
            **dict(zip(self._claim_columns, ticket.claim, strict=True)),
            **self._columns(ticket.claim, verdict, version),
            self._stamp: to_json(ticket.stamp(verdict, ticket.purpose)),
            self._flag: False,
        }

    def _unchanged(self, old: Row, row: Row) -> Row:
        changes = {name: old[name] for name in self._kept}
        evidence = self.column["evidence"]
        if row[evidence] != old[evidence]:  # only in its spelling
            changes[evidence] = old[evidence]
        if old[self._flag]:
            changes[self._flag] = True
        return changes

    def _next_version(self, old: Row) -> int:
        return int(old[self.column["link_version"]] or 0) + 1

    def _same_key(self, one: Row, other: Row) -> bool:
        if self._key_values(one) == self._key_values(other):
            return True
        return self.layout.key_of(self._db, one) == self.layout.key_of(self._db, other)

    def _exists(self, row: Row) -> bool:
        layout = self.layout
        values = layout.key_values(layout.key_of(self._db, row))
        return bool(self._db.query(layout.exists_sql, *values))

    def _ticket(self, row: Row) -> Ticket | None:
        return self._gate.tickets.pop((self.name, to_json(self.layout.key_of(self._db, row))), None)

    def _role_errors(self, matcher: Any) -> list[str]:
        if matcher not in self._roles:
            return []
        allowed, role = self._gate.activity[self.name].allowed, self._gate.who["role"]
        if matcher not in allowed:
            allowed[matcher] = self._db.scalar(
                "SELECT EXISTS (SELECT FROM pg_roles"
                " WHERE rolname = ANY ($2) AND pg_has_role($1::name, oid, 'MEMBER'))",
                role,
                self._roles[matcher],
            )
        if allowed[matcher]:
            return []
        return [
            f"matcher: role {quote(role)} may not claim as {quote(matcher)}; "
            f"the policy allows {', '.join(self._roles[matcher])}"
        ]

    def _jsonb_errors(self, evidence: str | None) -> list[str]:
        """A json column takes text that the lineage's readers could not cast to jsonb."""
        if evidence and _MAY_NOT_FIT_JSONB.search(evidence):
            try:
                self._db.query("SELECT $1::jsonb IS NULL", evidence)
            except self._db.plpy.SPIError as error:
                if getattr(error, "sqlstate", "")[:2] not in ("22", "54", "0A"):
                    raise
                return [f"evidence: cannot be held as jsonb ({error})"]
        return []


def _upserted(
    insert: Decision, written: Claim, stored: Claim, claimed: Claim, kept: bool
) -> Claim | None:
    """The raw claim behind an upsert's SET list, where EXCLUDED is calibrated already.

    None where the list takes no score or tier from the insert, and so is a plain update.
    """
    raw, verdict = insert.claim, insert.verdict
    if kept and not same_claim(written, _make(Claim, written[:2] + raw[2:])):
        return None
    if written[:2] in ((verdict.score, verdict.tier), raw[:2]):
        return _make(Claim, raw[:2] + written[2:])
    if written[:2] == stored[:2]:
        return None
    scores = {stored.score: claimed.score, verdict.score: raw.score}
    tiers = {stored.tier: claimed.tier, verdict.tier: raw.tier}
    return written._replace(
        score=scores.get(written.score, written.score), tier=tiers.get(written.tier, written.tier)
    )
