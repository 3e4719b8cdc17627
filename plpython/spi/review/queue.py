"""Opens review items, and keeps each one's latest proposal. Needs the owner's rights."""

from hashlib import sha256
from typing import TYPE_CHECKING, Any

from .. import lineage
from ..backend import Backend, Row, to_json
from ..gate.activity import Decision
from ..gate.row_json import bounded, evidence_json, plain, with_member

if TYPE_CHECKING:
    from ..gate.judge import Judge


def item_of(db: Backend, table: str, key: str) -> int | None:
    item: int | None = db.scalar(
        "SELECT id FROM linkgate.review_items WHERE link_table = $1 AND link_key = $2::jsonb",
        table,
        key,
    )
    return item


def close(db: Backend, table: str, key: str) -> int | None:
    item: int | None = db.scalar(
        "DELETE FROM linkgate.review_items WHERE link_table = $1 AND link_key = $2::jsonb"
        " RETURNING id",
        table,
        key,
    )
    return item


def hold(db: Backend, judge: "Judge", old: Row, decision: Decision) -> int:
    """Make the held attempt its link's proposal. The trigger has locked the row."""
    row, claim, verdict, *_ = decision
    fields = set(judge.column.values())
    proposal = {
        **judge.refusals.judged(decision),
        "last_reviewed": row[judge.column["last_reviewed"]],
        "columns": {
            name: {"from": plain(old[name]), "to": plain(value)}
            for name, value in row.items()
            if name not in fields and plain(value) != plain(old[name])
        },
    }
    members = {
        "reason": verdict.reason,
        "cause": judge.rows.cause(old, decision) or "claim",
        "version": old[judge.column["link_version"]],
    }
    text = with_member(to_json(proposal), "evidence", evidence_json(claim.evidence, True))
    return enqueue(db, judge.name, _key(db, judge, row), members, text)


def legacy(db: Backend, judge: "Judge", decision: Decision) -> None:
    row, claim, verdict, *_ = decision
    key = _key(db, judge, row)
    stored = {
        "confidence_score": claim.score,
        "confidence_tier": claim.tier,
        "match_method": claim.method,
        "matcher": claim.matcher,
        "context": claim.context,
        "evidence": claim.evidence and sha256(claim.evidence.encode()).hexdigest(),
    }
    body = {"reason": verdict.reason, "errors": bounded(list(verdict.errors)), "version": 1}
    lineage.append(db, "legacy", {**body, "stored": stored}, judge.name, key)
    if item_of(db, judge.name, key) is None:
        enqueue(db, judge.name, key, {"reason": verdict.reason, "cause": "adoption"})


def _key(db: Backend, judge: "Judge", row: Row) -> str:
    """Spelling a key can touch a user's types, which the owner must not."""
    return to_json(db.as_proxy(lambda: judge.layout.key_of(db, row)))


def enqueue(
    db: Backend, table: str, key: str, members: dict[str, Any], proposal: str | None = None
) -> int:
    item = item_of(db, table, key)
    body = to_json({**({} if item is None else {"item": item}), **members, **lineage.who(db)})
    if proposal:
        body = with_member(body, "proposal", proposal)
    event = lineage.append_text(db, "queue", body, table, key)
    if item is None:
        db.query(
            "INSERT INTO linkgate.review_items VALUES ($1, $2, $3::jsonb, $1)", event, table, key
        )
        return event
    db.query("UPDATE linkgate.review_items SET latest_event = $2 WHERE id = $1", item, event)
    return item
