"""Finds the raw claim behind a score that was calibrated during an earlier time under guard."""

from functools import cached_property

from ..pg.backend import Backend, Row
from ..pg.json_text import to_json
from .layout import Layout

# Versions, not ids, order the events of one statement.
_LAST_STORED_SQL = """
    WITH event AS MATERIALIZED (
        SELECT id, kind, link_table, body FROM linkgate.lineage WHERE link_key = $2::jsonb
    )
    SELECT (body ->> 'score')::int4 AS score, body ->> 'tier' AS tier,
           (body ->> 'claimed_score')::int4 AS claimed_score,
           body ->> 'claimed_tier' AS claimed_tier
    FROM event
    WHERE link_table = $1 AND kind = 'application'
      AND id > ALL (SELECT id FROM event WHERE link_table = $1 AND kind = 'removal')
    ORDER BY (body #>> '{stamp,0}')::int8 DESC, (body ->> 'version')::int8 DESC LIMIT 1
"""


class EarlierClaims:
    def __init__(self, db: Backend, layout: Layout) -> None:
        self._db, self._layout = db, layout

    @cached_property
    def _was_guarded_before(self) -> bool:
        unguarded = (
            "SELECT EXISTS (SELECT FROM linkgate.lineage"
            " WHERE kind = 'guard' AND link_table = $1 AND body ->> 'action' = 'unguard')"
        )
        return bool(self._db.as_owner(lambda: self._db.scalar(unguarded, self._layout.name)))

    def claimed_pair(self, row: Row, stored: tuple[object, ...]) -> tuple[object, ...]:
        """The `stored` score and tier are the claim, unless the gate gave them to the row."""
        if not self._was_guarded_before:
            return stored
        db, layout = self._db, self._layout
        key = to_json(layout.key_of(db, row))
        for last in db.as_owner(lambda: db.query(_LAST_STORED_SQL, layout.name, key)):
            if (last["score"], last["tier"]) == stored:
                return last["claimed_score"], last["claimed_tier"]
        return stored
