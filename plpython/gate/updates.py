"""Finds the raw claim in an UPDATE, so that no factor is applied to a score twice."""

from ..pg.backend import Row
from ..pg.errors import SHEDS_HISTORY, GateError
from ..rules.claims import Claim, same_claim
from ..rules.evidence import Weighing
from ..rules.verdict import Verdict
from .judge import Judge

# An inserted row, as it was written and judged. An upsert's BEFORE UPDATE directly follows its
# BEFORE INSERT, but sees calibrated values.
Insert = tuple[Row, Claim, Weighing, Verdict]


def require_same_key(judge: Judge, old: Row, row: Row) -> None:
    if not judge.layout.same_key(judge.db, old, row):
        raise GateError(
            SHEDS_HISTORY,
            f"the key of a link in {judge.name} cannot change",
            "Insert the new link, and have a reviewer retract the old one.",
        )


def plain_claim(judge: Judge, old: Row, row: Row) -> Claim | None:
    """None where there is no new claim, as when an ORM saves every column."""
    written, stored = judge.rows.claim_of(row), judge.rows.claim_of(old)
    if same_claim(written, stored):
        return None
    if written[:2] == stored[:2]:
        return _with_pair(judge.rows.claimed(old), written)
    return written


def upserted_claim(judge: Judge, old: Row, row: Row, insert: Insert) -> Claim | None:
    """None where the SET list takes no score or tier from the insert, and so is a plain update."""
    _, raw, _, verdict = insert
    written = judge.rows.claim_of(row)
    if written == (verdict.score, verdict.tier, *raw[2:]):
        return raw
    stored = judge.rows.claim_of(old)
    if same_claim(written, stored) and not same_claim(written, _with_pair(written, raw)):
        return None
    if written[:2] in ((verdict.score, verdict.tier), raw[:2]):
        return _with_pair(raw, written)
    if written[:2] == stored[:2]:
        return None
    claimed = judge.rows.claimed(old)
    scores = {stored.score: claimed.score, verdict.score: raw.score}
    tiers = {stored.tier: claimed.tier, verdict.tier: raw.tier}
    return written._replace(
        score=scores.get(written.score, written.score), tier=tiers.get(written.tier, written.tier)
    )


def with_time_of(judge: Judge, inserted: Row, old: Row, row: Row) -> Row:
    """A SET list that leaves out last_reviewed still makes its claim at the insert's time."""
    reviewed = judge.column["last_reviewed"]
    return {**row, reviewed: inserted[reviewed]} if row[reviewed] == old[reviewed] else row


def _with_pair(pair: Claim, rest: Claim) -> Claim:
    return rest._replace(score=pair.score, tier=pair.tier)
