"""Finds the raw claim behind a score that the gate gave a row before it came under this guard.

The row's table may have left the policy and come back, perhaps under another name or key, or the
row may be a copy, even from another database.
"""

from functools import cached_property

from ..pg.backend import Backend, Row
from ..pg.json_text import to_json
from ..rules.claims import TIERS
from .layout import Layout

# In any table, latest first. Versions, not ids, order the events of one statement.
_STORED_SQL = """
    SELECT (body ->> 'score')::int4 AS score, body ->> 'tier' AS tier,
           (body ->> 'claimed_score')::int4 AS claimed_score,
           body ->> 'claimed_tier' AS claimed_tier,
           link_table = $1
               OR (body ->> 'evidence', body ->> 'matcher') IS NOT DISTINCT FROM ($3, $4) AS alike
    FROM (SELECT * FROM linkgate.lineage WHERE link_key = $2::jsonb OFFSET 0) AS event
    WHERE kind = 'application'
    ORDER BY (body #>> '{stamp,0}')::int8 DESC, (body ->> 'version')::int8 DESC
"""
_HAS_PAST_SQL = """
    SELECT FROM linkgate.lineage
    WHERE id < (SELECT guard_event FROM linkgate.guarded_tables WHERE name = $1)
      AND kind = 'application'
    ORDER BY id LIMIT 1
"""


class EarlierClaims:
    def __init__(self, db: Backend, layout: Layout) -> None:
        self._db, self._layout, self._column = db, layout, layout.table.columns

    def claimed_pair(self, row: Row, stored: tuple[object, ...]) -> tuple[object, ...]:
        """The `stored` score and tier are the claim, unless the gate gave them to the row."""
        score, tier, level = (
            row[self._column[field]]
            for field in ("claimed_score", "claimed_tier", "evidence_level")
        )
        logged = self._versions(row)
        for each in logged:
            is_this_claim = each["alike"] if score is None else each["claimed_score"] == score
            if is_this_claim and (each["score"], each["tier"]) == stored:
                return each["claimed_score"], each["claimed_tier"]
        if any(each["claimed_score"] == score for each in logged):
            return stored  # somebody has changed the score since
        has_verdict = level and tier in TIERS and isinstance(stored[0], int) and score is not None
        return (score, tier) if has_verdict and stored[0] <= score <= 100 else stored

    @cached_property
    def _has_past(self) -> bool:
        return bool(self._db.query_own(_HAS_PAST_SQL, self._layout.name))

    def _versions(self, row: Row) -> list[Row]:
        if not self._has_past:
            return []
        db, layout = self._db, self._layout
        key = to_json(layout.key_of(db, row))
        claim = (row[self._column["evidence"]], row[self._column["matcher"]])
        return list(db.query_own(_STORED_SQL, layout.name, key, *claim))
