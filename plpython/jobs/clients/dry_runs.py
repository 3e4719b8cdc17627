"""Carries a rehearsal from one call to the next, in a table that ends with the transaction."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...gate.judge import Judge
from ...gate.rehearsal import Rehearsal
from ...pg.backend import Row
from ...pg.json_text import to_json
from ...rules import rivals

_REHEARSED = "pg_temp.linkgate_rehearsed"
_NAME_SQL = "sha256(convert_to($1 || name, 'UTF8'))"


@contextmanager
def continued(judge: Judge, rows: Sequence[Row]) -> Iterator[Rehearsal]:
    """A rehearsal that knows what the earlier ones did to these rows' links and seats."""
    db, layout, rehearsal = judge.db, judge.layout, Rehearsal(judge)
    if not db.scalar("SELECT to_regclass($1) IS NOT NULL", _REHEARSED):
        db.query_once(
            f"CREATE TABLE {_REHEARSED} (id bytea PRIMARY KEY, state text) ON COMMIT DROP"
        )
    identities = [layout.identity_of(db, row) for row in rows]
    identities += [rivals.turned(layout.table, i) for i in identities if layout.table.symmetric]
    parts: dict[str, tuple[dict[str, Any], list[str]]] = {
        "link": (rehearsal.rows, [layout.key_text(each) for each in identities]),
        "seat": (rehearsal.rivals.waiting, [s for each in identities for s in layout.seats(each)]),
    }
    for part, (known, names) in parts.items():
        found = db.query(
            "SELECT name, state FROM unnest($2) AS name,"
            f" LATERAL (SELECT state FROM {_REHEARSED} WHERE id = {_NAME_SQL} LIMIT 1) AS earlier",
            f"{part} {judge.name}",
            names,
        )
        known.update((row["name"], json.loads(row["state"])) for row in found)
    yield rehearsal
    for part, (known, _) in parts.items():
        db.query(
            f"INSERT INTO {_REHEARSED} SELECT {_NAME_SQL}, state"
            " FROM unnest($2, $3) AS new (name, state)"
            " ON CONFLICT (id) DO UPDATE SET state = EXCLUDED.state",
            f"{part} {judge.name}",
            list(known),
            list(map(to_json, known.values())),
        )
