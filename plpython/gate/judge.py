"""Puts one table's claims to the rules of one epoch. It writes nothing."""

import re
from operator import itemgetter
from time import time
from typing import Any

from ..pg.backend import Backend, Row
from ..rules.claims import (
    METHODS,
    Claim,
    age_errors,
    field_errors,
    flag_errors,
    unix_seconds,
    wrong,
)
from ..rules.evidence import Weighing
from ..rules.evidence.reader import InvalidEvidence, check_limits, total_weight
from ..rules.rivals import Contender
from ..rules.verdict import BLOCK, Rules, Stored, Verdict
from ..store.layout import Key, Layout
from .rows import Decision, LinkRows
from .writer import Writer

_CACHED_CASES = 20_000
_MAY_NOT_FIT_JSONB = re.compile(r"\\u|\d[eE][+-]?\d{4}|\d{999}")


class Judge:
    def __init__(
        self, db: Backend, layout: Layout, rules: Rules, epoch: int, policy_version: int
    ) -> None:
        self.db, self.layout, self.rules, self.policy_version = db, layout, rules, policy_version
        self.name, self.column = layout.name, layout.table.columns
        self.rows = LinkRows(db, layout, epoch, policy_version)
        self._roles = {name: m.roles for name, m in rules.policy.matchers.items() if m.roles}
        self._has_raw_json = layout.columns[self.column["evidence"]].type == "json"
        self._identity, self._is_symmetric = layout.table.identity, layout.table.symmetric
        self._max_age = float(rules.policy.gate.max_claim_age)
        self._keeps_best = layout.table.keep == "best"
        self._reviewed, self._flag = self.column["last_reviewed"], self.column["requires_review"]
        self._hold = self.column["link_hold"]
        # Where _row_errors checks no more, a timely row with these columns has no errors.
        self._required = itemgetter(self._flag, *self._identity)
        self._checks_more = bool(self._is_symmetric or self._roles or self._has_raw_json)
        # Keys and weights vary without end, but verdicts repeat.
        self._verdicts: dict[tuple[Any, ...], tuple[Verdict, Row]] = {}

    def verdict(
        self,
        row: Row,
        claim: Claim,
        weighing: Weighing,
        stored: Stored | None,
        now: float,
        writer: Writer | None,
    ) -> tuple[Verdict, Row]:
        """The verdict, and the columns that would store it, which callers must not alter.

        `row` gives what `claim` does not. Only a `writer`'s claim has its age and role checked.
        """
        score, tier, _, method, matcher, context = claim
        reviewed = unix_seconds(row[self._reviewed])
        is_timely = reviewed is not None and 0.0 <= now - reviewed <= self._max_age
        if is_timely and not self._checks_more and None not in self._required(row):
            errors = []
        else:
            errors = self._row_errors(row, claim, now, writer)

        hold = row.get(self._hold)
        case = (score, tier, method in METHODS, matcher, context, weighing, stored, hold)
        if not errors and (known := self._verdicts.get(case)):
            return known
        errors[:0] = (*field_errors(score, tier, method, matcher, context), *weighing.errors)
        if errors:
            return Verdict(BLOCK, "invalid_fields", errors=tuple(dict.fromkeys(errors))), {}
        if len(self._verdicts) >= _CACHED_CASES:
            self._verdicts.clear()
        known = self._verdicts[case] = self._decide(claim, weighing, stored, hold)
        return known

    def appraise(
        self, row: Row, claim: Claim, writer: Writer | None = None, stored: Stored | None = None
    ) -> Decision:
        now = time()
        weighing = self.rules.weighers.of(claim.matcher).weigh(claim.evidence, now)
        return Decision(row, claim, self.verdict(row, claim, weighing, stored, now, writer)[0], now)

    def reappraise(self, stored: Row) -> Decision:
        """What a stored row's raw claim would earn as a new link."""
        return self.appraise(stored, self.rows.claimed(stored))

    def history(self, stored: Row, claim: Claim) -> Stored:
        """The stored row, as far as it bears on this claim."""
        history = self.rows.history(stored)
        if self._keeps_best and history.tier:
            kept = self.rows.claimed(stored)
            if kept.matcher != claim.matcher:
                score = self.rules.calibrated(kept.matcher, kept.context, kept.score)
                return history._replace(to_beat=score)
        return history

    def contender(self, key: tuple[Any, ...], seats: tuple[str, ...], claim: Claim) -> Contender:
        score = self.rules.calibrated(claim.matcher, claim.context, claim.score)
        weight = total_weight(claim.evidence)
        return Contender(
            key, seats, claim.matcher, claim.score, weight, score, context=claim.context
        )

    def stored_contender(self, row: Row) -> Contender:
        identity = self.layout.identity_of(self.db, row)
        key = tuple(identity[name] for name in self.layout.table.key)
        contender = self.contender(key, self.layout.seats(identity), self.rows.claimed(row))
        return contender._replace(stored=True, confirmed=self.rows.history(row).confirmed)

    def key(self, contender: Contender) -> Key:
        return dict(zip(self.layout.table.key, contender.key, strict=True))

    def shown(self, contender: Contender) -> dict[str, Any]:
        members = ("matcher", "claimed_score", "score", "stored")
        return {"key": self.key(contender), **{name: getattr(contender, name) for name in members}}

    def _decide(
        self, claim: Claim, weighing: Weighing, stored: Stored | None, hold: int | None
    ) -> tuple[Verdict, Row]:
        score, tier, _, _, matcher, context = claim
        verdict = self.rules.decide(score, tier, matcher, context, weighing)
        if stored:
            verdict = self.rules.against(verdict, stored, score)
        columns = self.rows.first_version(score, tier, verdict) if verdict.step else {}
        if columns and not stored:  # PostgreSQL parses each value again, so none is repeated
            given = {"confidence_score": score, "confidence_tier": tier, "link_hold": hold}
            for field, value in given.items():
                if columns[self.column[field]] == value:
                    del columns[self.column[field]]
        return verdict, columns

    def _row_errors(self, row: Row, claim: Claim, now: float, writer: Writer | None) -> list[str]:
        limits = self.rules.policy.gate if writer else None
        errors = age_errors(unix_seconds(row[self._reviewed]), now, limits)
        errors += flag_errors(row[self._flag])
        for name in self._identity:
            if row[name] is None:
                errors.append(wrong(name, None, "given, as part of the link's key"))
        if self._is_symmetric and not errors and self.layout.joins_itself(self.db, row):
            errors.append(f"{self.layout.table.ends[1][0]}: is the same record as the other end")
        if writer and claim.matcher in self._roles:
            errors += writer.role_errors(claim.matcher, self._roles[claim.matcher])
        if self._has_raw_json:
            errors += self._jsonb_errors(claim.evidence)
        return errors

    def _jsonb_errors(self, evidence: str | None) -> list[str]:
        """A json column takes text that the lineage's readers could not cast to jsonb."""
        try:
            check_limits(evidence or "")  # the weighing sees nothing that a duplicate key replaces
        except InvalidEvidence as invalid:
            return invalid.errors
        if evidence and _MAY_NOT_FIT_JSONB.search(evidence):
            try:
                self.db.query("SELECT $1::jsonb IS NULL", evidence)
            except self.db.plpy.SPIError as error:
                if getattr(error, "sqlstate", "")[:2] not in ("22", "54", "0A"):
                    raise
                return [f"evidence: cannot be held as jsonb ({error})"]
        return []
