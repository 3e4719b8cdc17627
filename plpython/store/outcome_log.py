"""Appends a batch of outcome events, local or imported, and lists them for calibration."""

from collections.abc import Sequence
from typing import Any

from ..pg.backend import Backend
from ..pg.json_text import to_json
from ..rules.calibration.outcomes import Recorded
from ..rules.calibration.pairs import Pair
from ..rules.policy import Policy
from . import lineage

_LATEST = """
    SELECT key, latest.id FROM unnest($1) AS key,
    LATERAL (
        SELECT max(id) AS id
        FROM (SELECT * FROM linkgate.lineage WHERE link_key = key::jsonb OFFSET 0) AS event
        WHERE kind = 'outcome' AND link_table IS NULL
        GROUP BY body ->> 'matcher'
    ) AS latest"""
_EVENTS = """
    SELECT id, $1, 'outcome'::text, $2, key::jsonb, body
    FROM unnest($3, $4, $5) AS added (id, key, body)"""
_APPEND = f"""
    WITH {lineage.append_sql(_EVENTS)}
    INSERT INTO linkgate.outcome_inbox
    SELECT id, {lineage.timestamp_sql("$1")}, scope, band, counts, corrects
    FROM unnest($3, $6, $7, $8, $9) AS listed (id, scope, band, counts, corrects)"""


def imported(db: Backend, keys: Sequence[str]) -> dict[tuple[str, str | None], Recorded]:
    """By key and matcher, the latest outcome of links that are another site's."""
    rows = db.query(_LATEST, list(set(keys)))
    events = lineage.read(db, [row["id"] for row in rows])
    found = ((row["key"], events[row["id"]]) for row in rows)
    return {(key, e.body.get("matcher")): Recorded(e.id, e.body) for key, e in found}


class OutcomeLog:
    """The caller holds a lock that keeps other recorders off these links."""

    def __init__(self, db: Backend, policy: Policy, table: str | None, block: int) -> None:
        self._db = db
        self._policy = policy
        self._table = table
        self._ids = lineage.new_ids(db, block)
        self._added: list[tuple[int, str, dict[str, Any]]] = []

    def add(self, key: str, body: dict[str, Any]) -> int:
        id = next(self._ids)
        self._added.append((id, key, body))
        return id

    def flush(self) -> int:
        """Append what was added, and say how many events that is."""
        db, policy, now = self._db, self._policy, lineage.now()
        if not self._added:
            return 0
        common = {"xid": db.scalar("SELECT pg_current_xact_id()::text::int8"), **lineage.who(db)}
        rows = []
        for id, key, body in self._added:
            pair = Pair.of(id, now, b"", body)
            listing = (*pair.home(policy), pair.halves(policy) is not None, bool(pair.corrects))
            rows.append((id, key, to_json({**body, **common}), *listing))
        db.query(_APPEND, now, self._table, *map(list, zip(*rows, strict=True)))
        self._added = []
        return len(rows)
