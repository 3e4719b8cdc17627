"""Opens review items, and keeps each one's latest proposal. Needs the owner's rights."""

from typing import Any

from ..pg.backend import Backend
from ..pg.json_text import json_member, json_members, json_object
from . import lineage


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


def enqueue(
    db: Backend, table: str, key: str, members: dict[str, Any], proposal: str | None = None
) -> int:
    item = item_of(db, table, key)
    body = json_object(
        json_members({**({} if item is None else {"item": item}), **members, **lineage.who(db)}),
        *([json_member("proposal", proposal)] if proposal else []),
    )
    event = lineage.append_text(db, "queue", body, table, key)
    if item is None:
        db.query(
            "INSERT INTO linkgate.review_items VALUES ($1, $2, $3::jsonb, $1)", event, table, key
        )
        return event
    db.query("UPDATE linkgate.review_items SET latest_event = $2 WHERE id = $1", item, event)
    return item
