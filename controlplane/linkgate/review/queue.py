"""What waits for a reviewer: open items, claims in DB1, and confirmed and retracted links."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import psycopg
from psycopg.types.json import set_json_loads

from linkgate.database import Connection, scalar
from linkgate.database.tables import known_name
from linkgate.errors import BadInput
from linkgate.plpython.rules.reports import REASONS
from linkgate.policy.versions import read_version

Item = dict[str, Any]

_WORDS = {
    "reason": (*REASONS, "flagged", "failed_outcome", "withdrawn", "entity_conflict"),
    "cause": (
        *("claim", "matcher", "factor", "policy", "ageing", "writer", "outcome", "adoption"),
        *("rival", "tie", "entity"),
    ),
}

# Evidence may hold a number with more digits than Python will read as an integer.
_loads = partial(json.loads, parse_int=lambda text: int(text) if len(text) < 99 else text)


class QueueView(NamedTuple):
    """A view, with what stands for an item's id and latest event there."""

    view: str
    id: str
    event: str
    listed: tuple[str, ...]


QUEUE = QueueView(
    "review_queue",
    "id",
    "latest_event",
    ("matcher", "reason", "cause", "stored_score", "proposed_score"),
)
DB1 = QueueView(
    "db1_links", "event_id", "event_id", ("matcher", "reason", "confidence_score", "rival")
)
CONFIRMED = QueueView("confirmed_links", "event_id", "event_id", ("db_role", "note"))
RETRACTED = QueueView("retracted_links", "event_id", "event_id", ("db_role", "note"))


@dataclass(frozen=True)
class Filters:
    ids: Sequence[int] = ()
    table: str | None = None
    key: str | None = None  # as JSON
    matcher: str | None = None
    reason: str | None = None
    cause: str | None = None


def resolved(connection: Connection, filters: Filters) -> Filters:
    """With the table and the key spelled as the lineage spells them."""
    table = filters.table and known_name(connection, filters.table)
    if filters.key is None:
        return replace(filters, table=table)
    tables = [table] if table else _keyed_by(connection, set(json.loads(filters.key)))
    spelled = "SELECT (linkgate.explain_by_name(%s, %s::jsonb) -> 'key')::text"
    keys = {scalar(connection, spelled, [each, filters.key]) for each in tables}
    if len(keys) != 1:
        raise BadInput(
            "That key fits no guarded table, or several in different ways. Give --table."
        )
    return replace(filters, table=table, key=keys.pop())


def _keyed_by(connection: Connection, names: set[str]) -> list[str]:
    tables = read_version(connection).document["tables"]
    return [name for name, table in tables.items() if set(table["key"]) == names]


def conditions(queue: QueueView, filters: Filters) -> tuple[str, list[Any]]:
    wanted = {
        f"{queue.id} = ANY (%s::int8[])": list(filters.ids) or None,
        "link_table = %s": filters.table,
        "link_key = %s::jsonb": filters.key,
    }
    for name in ("matcher", "reason", "cause"):
        if (value := getattr(filters, name)) is not None and name not in queue.listed:
            raise BadInput(f"linkgate.{queue.view} has no {name}. Leave out --{name}.")
        if value is not None and value not in _WORDS.get(name, [value]):
            raise BadInput(f"There is no {name} {value!r}. Use one of: {', '.join(_WORDS[name])}.")
        wanted[f"{name} = %s"] = value
    given = {condition: value for condition, value in wanted.items() if value is not None}
    return " AND ".join(given) or "true", list(given.values())


def find(
    connection: Connection,
    filters: Filters,
    queue: QueueView = QUEUE,
    *,
    whole: bool = False,
    limit: int | None = None,
) -> list[Item]:
    """Oldest first. Only a `whole` item has its evidence and its other columns."""
    where, values = conditions(queue, filters)
    columns = "*" if whole else ", ".join(("link_table", "link_key", *queue.listed))
    query = (
        f"SELECT {columns}, {queue.id} AS item, {queue.event} AS event"
        f" FROM linkgate.{queue.view} WHERE {where} ORDER BY item LIMIT %s"
    )
    items = documents(connection, query, [*values, limit])
    for item in items:
        item["id"], item["latest_event"] = item.pop("item"), item.pop("event")
    return items


def names(connection: Connection, filters: Filters, queue: QueueView) -> Iterator[Item]:
    """Only what names each item, oldest first. The connection is busy until the last is taken."""
    where, values = conditions(queue, filters)
    query = (
        f"SELECT {queue.id} AS id, {queue.event} AS latest_event, link_table, link_key"
        f" FROM linkgate.{queue.view} WHERE {where} ORDER BY 1"
    )
    with connection.cursor(row_factory=psycopg.rows.dict_row) as cursor:
        set_json_loads(_loads, cursor)
        yield from cursor.stream(query, values)


def count(connection: Connection, filters: Filters, queue: QueueView = QUEUE) -> int:
    where, values = conditions(queue, filters)
    return int(
        scalar(connection, f"SELECT count(*) FROM linkgate.{queue.view} WHERE {where}", values)
    )


def documents(connection: Connection, query: str, values: Sequence[Any]) -> list[Item]:
    with connection.cursor(row_factory=psycopg.rows.dict_row) as cursor:
        set_json_loads(_loads, cursor)
        return cursor.execute(query, values).fetchall()
