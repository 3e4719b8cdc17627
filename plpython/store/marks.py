"""What people have said against a link: that it is retracted, or known false."""

import json
from collections.abc import Mapping
from typing import Any

from ..pg.backend import Backend
from ..pg.json_text import to_json
from . import fences
from .layout import Key, Layout

RETRACTED, KNOWN_FALSE = "retracted", "known_false"
# A retraction comes last, and so has the last word.
MARKS_SQL = f"""(
    SELECT link_table, link_key, '{KNOWN_FALSE}' AS mark FROM linkgate.known_false
    UNION ALL SELECT link_table, link_key, '{RETRACTED}' FROM linkgate.retractions
) AS marks"""
_SELECT = f"SELECT link_key, mark FROM {MARKS_SQL} WHERE link_table = $1"

# A statement that has asked this often tries to read the whole list, and again as it asks on. It
# gives up on one that would cost more than its lookups have, or is too long to hold.
_LOOKUPS_BEFORE_READING, _MARKS_FOR_A_LOOKUP = 200, 10
_MOST_HELD = 100_000


class Marks:
    """Good for one statement."""

    def __init__(self, db: Backend, layout: Layout, exist: bool = True) -> None:
        self._db, self._layout, self.exist = db, layout, exist
        self._lookups, self._next_reading = 0, _LOOKUPS_BEFORE_READING
        self._all: dict[tuple[Any, ...], str] | None = None

    def of(self, key: Key) -> str | None:
        if not self.exist:
            return None
        if self._all is not None:
            return self._all.get(tuple(key.values()))
        self._lookups += 1
        if self._lookups == self._next_reading:
            self._next_reading *= 4
            self._read(min(self._lookups * _MARKS_FOR_A_LOOKUP, _MOST_HELD))
        rows = self._db.query_own(
            f"{_SELECT} AND link_key = $2::jsonb", self._layout.name, to_json(key)
        )
        return rows[-1]["mark"] if rows else None

    def _read(self, most: int) -> None:
        rows = self._db.query_own(f"{_SELECT} LIMIT $2", self._layout.name, most)
        if len(rows) < most:
            names = self._layout.table.key
            self._all = {
                tuple(map(json.loads(row["link_key"]).get, names)): row["mark"] for row in rows
            }


def marked(db: Backend, table: str, keys: list[str]) -> list[str]:
    """Those of these keys that are retracted or known false."""
    is_marked = f"EXISTS ({_SELECT} AND link_key = key::jsonb OFFSET 0)"
    rows = db.query(f"SELECT key FROM unnest($2) AS key WHERE {is_marked}", table, keys)
    return [row["key"] for row in rows]


def set_retracted(db: Backend, table: str, events: Mapping[str, int]) -> None:
    """`events` has each key's retraction."""
    db.query(
        "INSERT INTO linkgate.retractions SELECT $1, unnest($2::jsonb[]), unnest($3)"
        " ON CONFLICT (link_table, link_key) DO UPDATE SET event_id = EXCLUDED.event_id",
        table,
        list(events),
        list(events.values()),
    )
    fences.put_around(db, table, events)


def set_known_false(db: Backend, table: str, since: Mapping[str, int | None]) -> list[str]:
    """`since` has each key's failure event, or None. Returns the keys that are false no longer."""
    rows = db.query(
        """WITH given AS (SELECT * FROM unnest($2, $3) AS given (key, event_id)), added AS (
               INSERT INTO linkgate.known_false
               SELECT $1, key::jsonb, event_id FROM given WHERE event_id IS NOT NULL ORDER BY key
               ON CONFLICT (link_table, link_key) DO UPDATE SET event_id = EXCLUDED.event_id
               WHERE known_false.event_id <> EXCLUDED.event_id)
           DELETE FROM linkgate.known_false USING given, LATERAL (
               SELECT ctid FROM linkgate.known_false
               WHERE link_table = $1 AND link_key = key::jsonb OFFSET 0) AS found (place)
           WHERE given.event_id IS NULL AND known_false.ctid = place RETURNING key""",
        table,
        list(since),
        list(since.values()),
        types=("text", "text[]", "int8[]"),
    )
    return [row["key"] for row in rows]
