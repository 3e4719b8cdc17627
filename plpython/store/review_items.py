"""Opens review items, and keeps each one's latest proposal. Needs the owner's rights."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..pg.backend import Backend
from ..pg.json_text import json_members, json_object
from . import lineage


class Queued(NamedTuple):
    key: str
    item: int | None  # the link's open one
    members: dict[str, Any]
    verbatim: tuple[str, ...] = ()  # further members, as text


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
    return enqueue_all(db, table, [Queued(key, item_of(db, table, key), members, verbatim)])[0]


def enqueue_all(db: Backend, table: str, given: Sequence[Queued]) -> list[int]:
    """For locked links, each named once. Returns their items."""
    who, events = lineage.who(db), []
    for key, item, members, verbatim in given:
        own = json_members({**({} if item is None else {"item": item}), **members, **who})
        events.append(("queue", key, json_object(own, *verbatim)))
    appended = list(zip(given, lineage.append_many(db, table, events), strict=True))
    latest = {
        each.key: (each.item or id, id)
        for each, id in appended
        if not (each.item and each.members.get("aside"))
    }
    if latest:
        put(db, table, latest)
    return [each.item or id for each, id in appended]
