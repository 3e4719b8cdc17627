"""Decides what becomes of one inserted or updated row."""

from operator import itemgetter
from time import time
from typing import TYPE_CHECKING

from ...rules.claims import CLAIMED_FIELDS, Claim, age_errors, flag_errors, same_claim, unix_seconds
from ...rules.policy import Table
from ...rules.tuples import make
from ...rules.verdict import BLOCK, HOLD, PASS, STAGE, Verdict, retracted, with_improvement
from ..backend import Backend, Row, to_json
from ..errors import SHEDS_HISTORY, GateError
from ..layout import Layout
from ..review import queue
from .activity import Activity, Decision, Frame, Ticket
from .applications import DEFERRED, DUE, LEGACY, Applications
from .appraiser import Appraiser
from .link_rows import LinkRows
from .new_links import NewLinks
from .refusals import Refusals
from .retractions import Retractions

if TYPE_CHECKING:
    from .state import State
    from .triggers import Gate


class Judge:
    """One table in one epoch. Its methods return the columns to change, or None to drop the row."""

    def __init__(self, db: Backend, gate: "Gate", state: "State", table: Table) -> None:
        self._db, self._gate = db, gate
        self.name, self.column = table.name, table.columns
        self.rules, self.policy_version = state.rules, state.deployed.version
        self.layout = Layout(db, table)
        self.rows = LinkRows(db, self.layout, state.epoch, self.policy_version)
        appraiser = Appraiser(db, gate, self.rules, self.layout)
        self.appraise = appraiser.appraise
        self._appraise_new = NewLinks(self.layout, self.rules, appraiser, self.rows).appraise
        self.refusals = Refusals(db, gate, self)
        self.applications = Applications(self.layout)
        self.retractions = Retractions(db, self.layout)

        self._key_values = itemgetter(*table.key)
        self._key_as_text = ("text",) * len(table.key)
        self._reviewed, self._flag = self.column["last_reviewed"], self.column["requires_review"]
        self._stamp, self._version = self.column["link_stamp"], self.column["link_version"]
        self._hold = self.column["link_hold"]
        score, tier, *others = (self.column[field] for field in CLAIMED_FIELDS)
        self._score, self._tier = score, tier
        # With the key, everything else that an appraisal reads.
        self._rest = itemgetter(self._reviewed, self._flag, *others)

    def insert(self, row: Row, activity: Activity, frame: Frame) -> Row | None:
        gate = self._gate
        frame.last_insert = None
        activity.inserted = True
        if gate.tickets and (ticket := self._ticket(row)) and ticket.verdict:
            return self.rows.vouched(None, ticket, ticket.verdict)

        now = time()
        verdict, changes = self._appraise_new(row, now)
        passes = verdict.action == PASS
        if activity.has_retractions and verdict.step and self.retractions.include(row):
            verdict = retracted(verdict)
        elif passes or (verdict.action == STAGE and self._exists(row)):
            frame.last_insert = (row, verdict, now)
            if gate.collectors:
                self.refusals.collect(self._decision(row, verdict, now))
            if row[self._flag]:
                activity.flagged = True
            if passes:
                return changes
            # A dropped row would never reach its upsert's update, which must hold the stored link.
            activity.deferred = True
            return {**changes, self._stamp: DEFERRED}
        return self._blocked(self._decision(row, verdict, now), activity)

    def update(self, old: Row, row: Row, activity: Activity, frame: Frame) -> Row | None:
        gate, rows = self._gate, self.rows
        insert, frame.last_insert = frame.last_insert, None
        if row[self._stamp] == DUE and (sweep := gate.tickets.get((self.name, None))):
            return self._swept(sweep.purpose, old, row, activity)
        if not self._same_key(old, row):
            raise GateError(
                SHEDS_HISTORY,
                f"the key of a link in {self.name} cannot change",
                "Insert the new link, and have a reviewer retract the old one.",
            )
        if row[self._flag]:
            activity.flagged = True
        if gate.tickets and (ticket := self._ticket(row)):
            return self._on_ticket(ticket, old, row, activity)

        if insert and self._same_key(insert[0], row):
            if gate.collectors:
                self.refusals.uncollect()
            inserted, verdict, at = insert
            raw = rows.claim_of(inserted)
            if self._is_excluded(row, inserted, verdict):  # and so is appraised already
                return self._against(old, make(Decision, (row, raw, verdict, at, None)), activity)
            written, stored = rows.claim_of(row), rows.claim_of(old)
            if claim := _upserted(raw, verdict, written, stored, rows.claimed(old)):
                return self._partly_upserted(old, row, claim, inserted, activity)

        written, stored = rows.claim_of(row), rows.claim_of(old)
        if same_claim(written, stored):
            return self._without_claim(old, row, activity)
        if written[:2] == stored[:2]:
            written = make(Claim, rows.claimed(old)[:2] + written[2:])
        decision = self.appraise(row, written, unix_seconds(row[self._reviewed]))
        return self._against(old, decision, activity)

    def reappraise(self, stored: Row) -> Decision:
        reviewed = unix_seconds(stored[self._reviewed])
        return self.appraise(stored, self.rows.claimed(stored), reviewed, from_writer=False)

    def _decision(self, row: Row, verdict: Verdict, at: float) -> Decision:
        return make(Decision, (row, self.rows.claim_of(row), verdict, at, None))

    def _is_excluded(self, row: Row, inserted: Row, verdict: Verdict) -> bool:
        """Whether an upsert's SET list took the whole claim from its insert."""
        return bool(
            row[self._score] == verdict.score
            and row[self._tier] == verdict.tier
            and self._rest(row) == self._rest(inserted)
        )

    def _partly_upserted(
        self, old: Row, row: Row, claim: Claim, inserted: Row, activity: Activity
    ) -> Row | None:
        reviewed = row[self._reviewed]
        if reviewed == old[self._reviewed]:  # the SET list left it out
            reviewed = inserted[self._reviewed]
        decision = self.appraise({**row, self._reviewed: reviewed}, claim, unix_seconds(reviewed))
        changes = self._against(old, decision, activity)
        if changes and self._version in changes:
            changes[self._reviewed] = reviewed
        return changes

    def _against(
        self, old: Row, decision: Decision, activity: Activity, *purpose: str
    ) -> Row | None:
        rows = self.rows
        row, claim, verdict, at, _ = decision
        verdict = self.rules.against(verdict, rows.history(old))
        decision = make(Decision, (row, claim, verdict, at, None))
        if verdict.action in (BLOCK, HOLD):
            self.refusals.forbid_cascade(old, decision, *purpose)
        if verdict.action == BLOCK:
            return self._blocked(decision, activity)
        if verdict.action == HOLD:
            activity.touched = True
            item = self._db.as_owner(lambda: queue.hold(self._db, self, old, decision))
            self.refusals.refuse(decision._replace(item=item), activity, *purpose)
            return rows.as_stored({self._flag: True, self._hold: item})
        if self._gate.collectors:
            self.refusals.collect(decision)
        if rows.repeats(old, decision):
            activity.touched = True
            return rows.unchanged(old, row)
        activity.reclaimed = True
        return rows.next_version(old, claim, verdict, *purpose)

    def _without_claim(self, old: Row, row: Row, activity: Activity) -> Row | None:
        """An ORM saving every column makes no new claim, so only what it changes is validated."""
        errors, now = [], time()
        if row[self._reviewed] != old[self._reviewed]:
            errors += age_errors(unix_seconds(row[self._reviewed]), now, self.rules.policy.gate)
        if row[self._flag] != old[self._flag]:
            errors += flag_errors(row[self._flag])
        if errors:
            claim = self.rows.claimed(old)
            decision = Decision(row, claim, self.rules.appraise(claim, now, errors), now)
            self.refusals.forbid_cascade(old, decision)
            return self._blocked(decision, activity)
        activity.touched = True
        return self.rows.unchanged(old, row)

    def _on_ticket(self, ticket: Ticket, old: Row, row: Row, activity: Activity) -> Row:
        if ticket.verdict:
            activity.reclaimed = True
            verdict = with_improvement(ticket.verdict, self.rows.history(old))
            return self.rows.vouched(old, ticket, verdict)
        activity.touched = True
        return self.rows.unchanged(old, row, requires_review=False, link_hold=None)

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
        if altered and changes and self._version in changes:
            return self.rows.as_stored(changes)
        return changes

    def _adopted(self, old: Row, decision: Decision, activity: Activity) -> Row:
        row, claim, verdict, at, _ = decision
        if activity.has_retractions and verdict.step and self.retractions.include(row):
            decision = Decision(row, claim, retracted(verdict), at)
        self.refusals.collect(decision)
        if decision.verdict.action == PASS:
            activity.reclaimed = True
            changes = self.rows.next_version(old, claim, verdict, "adopted")
            return changes | {self._hold: old[self._hold]}
        activity.touched = True
        stored = decision._replace(claim=self.rows.claim_of(old))
        self._db.as_owner(lambda: queue.legacy(self._db, self, stored))
        return self.rows.unchanged(
            old, row, link_version=1, link_legacy=True, link_stamp=LEGACY, requires_review=True
        )

    def _blocked(self, decision: Decision, activity: Activity) -> Row | None:
        if error := self.refusals.refuse(decision, activity):
            raise error
        return None

    def _same_key(self, one: Row, other: Row) -> bool:
        if self._key_values(one) == self._key_values(other):
            return True
        return self.layout.key_of(self._db, one) == self.layout.key_of(self._db, other)

    def _exists(self, row: Row) -> bool:
        layout = self.layout
        values = layout.key_values(layout.key_of(self._db, row))
        return bool(self._db.query(layout.exists_sql, *values, types=self._key_as_text))

    def _ticket(self, row: Row) -> Ticket | None:
        return self._gate.tickets.pop((self.name, to_json(self.layout.key_of(self._db, row))), None)


def _upserted(
    raw: Claim, verdict: Verdict, written: Claim, stored: Claim, claimed: Claim
) -> Claim | None:
    """The raw claim behind an upsert's SET list, where EXCLUDED is calibrated already.

    None where the list takes no score or tier from the insert, and so is a plain update.
    """
    if same_claim(written, stored) and not same_claim(written, make(Claim, written[:2] + raw[2:])):
        return None
    if written[:2] in ((verdict.score, verdict.tier), raw[:2]):
        return make(Claim, raw[:2] + written[2:])
    if written[:2] == stored[:2]:
        return None
    scores = {stored.score: claimed.score, verdict.score: raw.score}
    tiers = {stored.tier: claimed.tier, verdict.tier: raw.tier}
    return written._replace(
        score=scores.get(written.score, written.score), tier=tiers.get(written.tier, written.tier)
    )
