"""Answers, for each inserted row, whether a reviewer has retracted its link."""

import json
from typing import Any

from ..pg.backend import Backend, Row
from ..pg.json_text import to_json
from .layout import Layout

# A statement that has asked this often reads the whole list, unless that is too long to hold.
_LOOKUPS_BEFORE_READING = 200
_MOST_HELD = 100_000


class Retractions:
    """Good for one statement."""

    def __init__(self, db: Backend, layout: Layout, exist: bool = True) -> None:
        self._db, self._layout, self.exist = db, layout, exist
        self._lookups = 0
        self._keys: set[tuple[Any, ...]] | None = None

    def has(self, row: Row) -> bool:
        key = self._layout.key_of(self._db, row)
        if self._keys is not None:
            return tuple(key.values()) in self._keys
        self._lookups += 1
        if self._lookups == _LOOKUPS_BEFORE_READING:
            self._read()
        return is_retracted(self._db, self._layout.name, to_json(key))

    def _read(self) -> None:
        rows = self._db.query_own(
            "SELECT link_key FROM linkgate.retractions WHERE link_table = $1 LIMIT $2",
            self._layout.name,
            _MOST_HELD,
        )
        if len(rows) < _MOST_HELD:
            keys = (json.loads(row["link_key"]) for row in rows)
            self._keys = {tuple(map(key.get, self._layout.table.key)) for key in keys}


def is_retracted(db: Backend, table: str, key: str) -> bool:
    found = "SELECT FROM linkgate.retractions WHERE link_table = $1 AND link_key = $2::jsonb"
    return bool(db.query_own(found, table, key))
