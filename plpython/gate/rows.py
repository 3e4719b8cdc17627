"""What a guarded table's row says, and which of its columns a verdict changes.

A stored row's link_stamp is its verdict's stamp, LEGACY, or null until it is adopted. Between two
triggers, and never in a stored row, it may also be a reply for linkgate._settle.
"""

import json
from operator import itemgetter
from typing import Any, NamedTuple

from ..pg.backend import Backend, Row
from ..pg.errors import GateError
from ..pg.json_text import to_json
from ..rules.claims import CLAIMED_FIELDS, Claim, same_claim
from ..rules.policy import GATE_FIELDS
from ..rules.stories import REVIEWED
from ..rules.verdict import Stored, Verdict, with_improvement
from ..store.earlier_claims import EarlierClaims
from ..store.layout import Key, Layout

LEGACY = "[]"

_new = tuple.__new__  # for every row: a NamedTuple's own constructor takes twice as long


class Decision(NamedTuple):
    row: Row
    claim: Claim
    verdict: Verdict
    at: float  # Unix seconds
    item: int | None = None  # the review item that it opened or joined
    rival: Key | None = None  # the link that stopped it
    known_false: bool = False
    grounds: dict[str, Any] | None = None  # why that rival stopped it


class LinkRows:
    """A result that is a Row holds only the columns to change."""

    def __init__(self, db: Backend, layout: Layout, epoch: int, policy_version: int) -> None:
        self._column = column = layout.table.columns
        self._epoch, self._policy_version = epoch, policy_version
        self._earlier = EarlierClaims(db, layout)
        self._claim_columns = [column[field] for field in CLAIMED_FIELDS]
        self._claim = itemgetter(*self._claim_columns)
        self._claimed_pair = itemgetter(column["claimed_score"], column["claimed_tier"])
        self._history = itemgetter(*self._claim_columns[:2], column["link_hold"])
        self._stamp, self._flag = column["link_stamp"], column["requires_review"]
        self._claimed_score = column["claimed_score"]
        self._version = column["link_version"]
        self._kept = [*self._claim_columns, *(column[field] for field in GATE_FIELDS)]

    def claim_of(self, row: Row) -> Claim:
        return _new(Claim, self._claim(row))

    def claimed(self, row: Row) -> Claim:
        """The raw claim behind a stored row."""
        claim = self._claim(row)
        if self.has_verdict(row):
            return Claim._make(self._claimed_pair(row) + claim[2:])
        return Claim._make(self._earlier.claimed_pair(row, claim[:2]) + claim[2:])

    def has_verdict(self, row: Row) -> bool:
        return row[self._stamp] not in (None, LEGACY)

    def history(self, row: Row) -> Stored:
        score, tier, hold = self._history(row)
        stamp = row[self._stamp]
        if stamp in (None, LEGACY):
            return Stored(None, None, hold is not None)
        return _new(Stored, (score, tier, hold is not None, '"confirmed"]' in stamp, None))

    def purpose(self, row: Row) -> str | None:
        """Why linkgate itself stored the row's verdict, if it did."""
        last = json.loads(row[self._stamp])[-1] if self.has_verdict(row) else None
        return last if last in REVIEWED else None

    def repeats(self, old: Row, claim: Claim, verdict: Verdict) -> bool:
        """Whether the claim and its verdict are the stored ones."""
        return claim.score == old[self._claimed_score] and not self.cause(old, claim, verdict)

    def cause(self, old: Row, claim: Claim, verdict: Verdict) -> str | None:
        """Why the verdict is not the stored one. None where nothing at all differs."""
        before = self.claimed(old)
        if claim.matcher != before.matcher:
            return "matcher"
        if not (same_claim(claim, before) and verdict.step and self.has_verdict(old)):
            return "claim"
        _, policy_version, _, factor, *_ = json.loads(old[self._stamp])
        score, tier, _ = self._history(old)
        if factor != verdict.step.factor:
            return "factor"
        if policy_version != self._policy_version:
            return "policy"
        if verdict.score != score:  # a neighbouring band, under monotonic
            return "factor"
        level = old[self._column["evidence_level"]]
        return None if (verdict.tier, verdict.level) == (tier, level) else "ageing"

    def stamp(self, verdict: Verdict, *purpose: str) -> list[Any]:
        assert verdict.step
        factor = (verdict.step.event_id, verdict.step.factor)
        return [self._epoch, self._policy_version, *factor, *verdict.flags, *purpose]

    def first_version(self, score: int, tier: str, verdict: Verdict, *purpose: str) -> Row:
        """`score` and `tier` are the claimed ones."""
        column = self._column
        return {
            column["confidence_score"]: verdict.score,
            column["confidence_tier"]: verdict.tier,
            column["claimed_score"]: score,
            column["claimed_tier"]: tier,
            column["evidence_level"]: verdict.level,
            self._version: 1,
            column["link_hold"]: None,
            column["link_legacy"]: False,
            self._stamp: to_json(self.stamp(verdict, *purpose)),
        }

    def next_version(self, old: Row, first_version: Row) -> Row:
        changes = {**first_version, self._version: (old[self._version] or 0) + 1}
        if old[self._flag]:
            changes[self._flag] = True
        return changes

    def vouched(self, old: Row | None, claim: Claim, verdict: Verdict, purpose: str) -> Row:
        """Sets the whole claim, whatever the table's own triggers make of it. Drops the flag."""
        if old:
            verdict = with_improvement(verdict, self.history(old))
        changes = self.first_version(claim.score, claim.tier, verdict, purpose)
        return {
            **dict(zip(self._claim_columns, claim, strict=True)),
            **(self.next_version(old, changes) if old else changes),
            self._flag: False,
        }

    def unchanged(self, old: Row, **fields: Any) -> Row:
        """Keeps the claim and the gate's columns as stored, but for `fields`."""
        changes = {name: old[name] for name in self._kept}
        if old[self._flag]:
            changes[self._flag] = True
        for field, value in fields.items():
            changes[self._column[field]] = value
        return changes

    def as_stored(self, old: Row, changes: Row) -> Row:
        """Has linkgate._settle return OLD whole, with only `changes`."""
        differing = {name: value for name, value in changes.items() if old[name] != value}
        return {self._stamp: to_json({"value": differing})}

    def raising(self, error: GateError) -> Row:
        """Has linkgate._settle raise, which it can do without a traceback."""
        return {self._stamp: to_json({"error": error.fields()})}
