"""Refuses or logs each DELETE of a link."""

import json
from typing import Any

from ...gate.gate import Gate
from ...pg.errors import SHEDS_HISTORY, GateError
from ...pg.json_text import to_json
from ...store import lineage, review_items

# Each version of a stored row has one event.
_LOGGED_VERSIONS_SQL = """
    WITH event AS MATERIALIZED (
        SELECT id, kind, link_table FROM linkgate.lineage WHERE link_key = $2::jsonb
    )
    SELECT count(*) FROM event
    WHERE link_table = $1 AND kind IN ('application', 'legacy')
      AND id > (SELECT guard_event FROM linkgate.guarded_tables WHERE name = $1)
      AND id > ALL (SELECT id FROM event WHERE link_table = $1 AND kind = 'removal')"""


def before_delete(gate: Gate, table: str, key: str, version: str | None) -> None:
    """The row is locked, so its removal precedes any new insert."""
    db, layout = gate.db, gate.refresh().judge(table).layout
    given = json.loads(key)
    key = to_json({name: given[name] for name in layout.table.key})
    errand = gate.errand_of(table)
    cause = errand.removals.get(key, "delete") if errand else "delete"
    if cause == "delete" and layout.table.on_delete != "record":
        raise GateError(
            SHEDS_HISTORY,
            f"links in {table} cannot be deleted",
            "A reviewer removes one with linkgate.retract(). "
            'To allow DELETE, deploy on_delete = "record".',
        )
    is_writing = gate.is_writing(table)
    if is_writing and version and db.scalar(_LOGGED_VERSIONS_SQL, table, key) < int(version):
        raise GateError(
            SHEDS_HISTORY,
            f"a link in {table} cannot be deleted before the statement that stores it has ended",
            "Delete it in a later statement, or from a constraint trigger that is DEFERRABLE "
            "INITIALLY DEFERRED.",
        )
    body: dict[str, Any] = {"cause": cause, "item": review_items.close(db, table, key)}
    body["version"] = version and int(version)
    lineage.append(db, "removal", {n: v for n, v in body.items() if v is not None}, table, key)
