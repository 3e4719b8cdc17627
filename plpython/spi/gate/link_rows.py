"""What a guarded table's row says, and which of its columns a verdict changes."""

import json
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ...rules.claims import CLAIMED_FIELDS, Claim, same_claim
from ...rules.tuples import make
from ...rules.verdict import Stored, Verdict
from ..backend import Backend, Row, to_json
from ..deploy.guardable import GATE_OWNED
from ..errors import GateError
from ..layout import Layout
from .activity import Decision, Ticket
from .applications import LEGACY
from .earlier_claims import EarlierClaims

_CACHED_CHANGES = 20_000


class LinkRows:
    """A result that is a Row holds only the columns to change."""

    def __init__(self, db: Backend, layout: Layout, epoch: int, policy_version: int) -> None:
        self._column = column = layout.table.columns
        self._epoch, self._policy_version = epoch, policy_version
        self._earlier = EarlierClaims(db, layout)
        self._claim_columns = [column[field] for field in CLAIMED_FIELDS]
        self._claim = itemgetter(*self._claim_columns)
        self._claimed_pair = itemgetter(column["claimed_score"], column["claimed_tier"])
        self._history_columns = (*self._claim_columns[:2], column["link_hold"])
        self._history = itemgetter(*self._history_columns)
        self._stamp, self._flag = column["link_stamp"], column["requires_review"]
        self._version = column["link_version"]
        self._kept = [*self._claim_columns[:2], *(column[field] for field in GATE_OWNED)]
        self._claimed_score = column["claimed_score"]
        self._shared_new_link = lru_cache(maxsize=_CACHED_CHANGES)(self._new_link)

    def claim_of(self, row: Row) -> Claim:
        return make(Claim, self._claim(row))

    def claimed(self, row: Row) -> Claim:
        """The raw claim behind a stored row."""
        claim = self._claim(row)
        if self.has_verdict(row):
            return make(Claim, self._claimed_pair(row) + claim[2:])
        return make(Claim, self._earlier.claimed_pair(row, claim[:2]) + claim[2:])

    def has_verdict(self, row: Row) -> bool:
        return row[self._stamp] not in (None, LEGACY)

    def history(self, row: Row) -> Stored:
        score, tier, hold = self._history(row)
        if not self.has_verdict(row):
            score = tier = None
        return make(Stored, (score, tier, hold is not None))

    def repeats(self, old: Row, decision: Decision) -> bool:
        """Whether the claim and its verdict are the stored ones."""
        return decision.claim.score == old[self._claimed_score] and not self.cause(old, decision)

    def cause(self, old: Row, decision: Decision) -> str | None:
        """Why the verdict is not the stored one. None where nothing at all differs."""
        claim, verdict, before = decision.claim, decision.verdict, self.claimed(old)
        if claim.matcher != before.matcher:
            return "matcher"
        if not (same_claim(claim, before) and verdict.step and self.has_verdict(old)):
            return "claim"
        policy_version, factor = _policy_and_factor(old[self._stamp])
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

    def _new_link(self, score: int, tier: str, verdict: Verdict, *purpose: str) -> Row:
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

    def inserted(self, row: Row, claim: Claim, verdict: Verdict) -> Row:
        """Leaves out the score, tier and hold where the row has them already."""
        changes = self._new_link(claim.score, claim.tier, verdict)
        for name in self._history_columns:
            if changes[name] == row[name]:
                del changes[name]
        return changes

    def next_version(self, old: Row, claim: Claim, verdict: Verdict, *purpose: str) -> Row:
        changes = self._shared_new_link(claim.score, claim.tier, verdict, *purpose).copy()
        changes[self._version] = (old[self._version] or 0) + 1
        if old[self._flag]:
            changes[self._flag] = True
        return changes

    def vouched(self, old: Row | None, ticket: Ticket, verdict: Verdict) -> Row:
        """Sets the whole claim, whatever the table's own triggers made of it."""
        assert ticket.claim
        assert ticket.stamp
        return {
            **dict(zip(self._claim_columns, ticket.claim, strict=True)),
            **self.next_version(
                old or {self._version: 0, self._flag: False}, ticket.claim, verdict
            ),
            self._stamp: to_json(ticket.stamp(verdict, ticket.purpose)),
            self._flag: False,
        }

    def unchanged(self, old: Row, row: Row, **fields: Any) -> Row:
        """Keeps the claim and the gate's columns as stored, but for `fields`."""
        changes = {name: old[name] for name in self._kept}
        evidence = self._column["evidence"]
        if row[evidence] != old[evidence]:  # only in its spelling
            changes[evidence] = old[evidence]
        if old[self._flag]:
            changes[self._flag] = True
        for field, value in fields.items():
            changes[self._column[field]] = value
        return changes

    def as_stored(self, changes: Row) -> Row:
        """Has linkgate._settle return OLD whole, with only `changes`."""
        return {self._stamp: to_json({"value": changes})}

    def raising(self, error: GateError) -> Row:
        """Has linkgate._settle raise, which it can do without a traceback."""
        return {self._stamp: to_json({"error": error.fields()})}


@lru_cache(maxsize=1000)
def _policy_and_factor(stamp: str) -> tuple[int, int]:
    _, policy_version, _, factor, *_ = json.loads(stamp)
    return policy_version, factor
