"""Opens review items, and keeps each one's latest proposal. Needs the owner's rights."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..pg.backend import Backend
from ..pg.json_text import json_members, json_object
from . import lineage


def item_of(db: Backend, table: str, key: str) -> int | None:
    item: int | None = db.scalar(
        "SELECT id FROM linkgate.review_items WHERE link_table = $1 AND link_key = $2::jsonb",
        table,
        key,
    )
    return item


def close(db: Backend, table: str, keys: Iterable[str]) -> list[int]:
    rows = db.query(
        "DELETE FROM linkgate.review_items WHERE id = ANY (ARRAY("
        " SELECT item.id FROM unnest($2::jsonb[]) AS key, LATERAL ("
        "  SELECT id FROM linkgate.review_items WHERE link_table = $1 AND link_key = key"
        "  OFFSET 0) AS item)) RETURNING id",
        table,
        list(keys),
    )
    return [row["id"] for row in rows]


def put(db: Backend, table: str, items: Mapping[str, tuple[int, int]]) -> None:
    """For queue events that the caller has appended: each key's item and its latest event."""
    db.query(
        "INSERT INTO linkgate.review_items SELECT unnest($2), $1, unnest($3::jsonb[]), unnest($4)"
        " ON CONFLICT (id) DO UPDATE SET latest_event = EXCLUDED.latest_event",
        table,
        [id for id, _ in items.values()],
        list(items),
        [latest for _, latest in items.values()],
        types=("text", "int8[]", "text[]", "int8[]"),
    )


def enqueue(db: Backend, table: str, key: str, members: dict[str, Any], *verbatim: str) -> int:
    """Open the link's item, or add to it. An event `aside` does not become its latest."""
    item = item_of(db, table, key)
    body = json_object(
        json_members({**({} if item is None else {"item": item}), **members, **lineage.who(db)}),
        *verbatim,
    )
    event = lineage.append_text(db, "queue", body, table, key)
    if item is None:
        db.query(
            "INSERT INTO linkgate.review_items VALUES ($1, $2, $3::jsonb, $1)", event, table, key
        )
        return event
    if not members.get("aside"):
        db.query("UPDATE linkgate.review_items SET latest_event = $2 WHERE id = $1", item, event)
    return item
