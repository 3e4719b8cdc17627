"""The one way in which the lineage and the audit change: content goes, and an event records it.

All of it needs the owner's rights.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, RETRY, GateError
from ..pg.json_text import to_json
from ..rules.lineage import remnants
from ..rules.lineage.events import audit_digest, event_hash
from . import fences, lineage, policies

# True during the statements below. It is in this backend's memory, out of SQL's reach.
is_rewriting = False

_LATEST_SQL = f"""
    SELECT greatest((SELECT max(id) FROM linkgate.lineage WHERE kind = '{remnants.ERASURE}'),
                    (SELECT max(id) FROM linkgate.lineage WHERE kind = '{remnants.ARCHIVE}'), 0)"""
_CONTENT_SQL = """
    SELECT id, (extract(epoch FROM at) * 1000000)::int8 AS micros, kind, event.link_table AS table,
           link_key::text AS key, body::text, report::text, attempted::text
    FROM linkgate.lineage AS event LEFT JOIN linkgate.confidence_audit USING (id)
    WHERE id = ANY ($1) ORDER BY id"""
_APPEND_SQL = f"WITH {lineage.append_sql('SELECT $1, $2, $3, $4, NULL::jsonb, $5')} SELECT"
_ERASE_SQL = """
    WITH remnant AS MATERIALIZED (
        SELECT * FROM json_to_recordset($1::json)
            AS given (id int8, kind text, key text, body text, report text, attempted text)
    ), events AS (
        UPDATE linkgate.lineage AS event
        SET kind = remnant.kind, link_key = remnant.key::jsonb, body = remnant.body::json
        FROM remnant WHERE event.id = remnant.id AND event.id = ANY ($2)
    ), kept AS (
        UPDATE linkgate.confidence_audit AS audit
        SET report = remnant.report::json, attempted = remnant.attempted::json
        FROM remnant WHERE audit.id = remnant.id AND remnant.report IS NOT NULL
         AND audit.id = ANY ($2)
    )
    DELETE FROM linkgate.confidence_audit
    WHERE id = ANY (ARRAY(SELECT id FROM remnant WHERE report IS NULL))"""
_ARCHIVE_SQL = f"""
    WITH events AS (
        UPDATE linkgate.lineage
        SET at = {lineage.timestamp_sql("$2")}, kind = '{remnants.ARCHIVED}', link_table = NULL,
            link_key = NULL, body = $3::json
        WHERE id = ANY ($1)
    )
    DELETE FROM linkgate.confidence_audit WHERE id = ANY ($1)"""


class Content(NamedTuple):
    """An event and its audit row, if it has one, in their exact text."""

    id: int
    micros: int
    kind: str
    table: str | None
    key: str | None
    body: str
    report: str | None = None
    attempted: str | None = None


def read(db: Backend, ids: Sequence[int]) -> list[Content]:
    """Refuses what has been altered, since taking its content away would hide that."""
    events = lineage.read(db, ids)
    contents = [Content(**row) for row in db.query(_CONTENT_SQL, list(ids), types=["int8[]"])]
    for each in contents:
        digest = each.report and audit_digest(each.report, each.attempted or "")
        if digest != events[each.id].body.get("audit"):
            raise lineage.corrupt(f"audit row {each.id} does not match its event")
    return contents


def take_turn(db: Backend) -> None:
    if not db.scalar("SELECT current_setting('transaction_isolation') LIKE 'read%'"):
        message = "this must see every event that has committed"
        raise GateError(BAD_ARGUMENT, message, "Run it at READ COMMITTED.")
    lineage.require_fresh_ids(db)
    db.lock("rewrites")


def keep_readers_out(db: Backend) -> None:
    """Until the commit, no reviewer or recorder acts on old events, and no bundle is cut."""
    db.query("LOCK TABLE linkgate.outcome_locks IN SHARE ROW EXCLUSIVE MODE")
    db.query("DELETE FROM linkgate.outcome_locks")  # hashes of keys, which the fence replaces
    fences.put_up(db, _fence(db))
    policies.lock(db)


def require_current(db: Backend) -> None:
    """An old snapshot would cite, or copy, content that has gone since."""
    is_old = db.scalar("SELECT current_setting('transaction_isolation') NOT LIKE 'read%'")
    if is_old and fences.is_hidden(db, _fence(db)):
        message = "events were erased or archived after this transaction began"
        raise GateError(RETRY, message, "Retry it.")


def _fence(db: Backend) -> str:
    return f"rewrite after {db.scalar(_LATEST_SQL)}"


def next_id(db: Backend) -> int:
    return int(db.scalar(f"SELECT {lineage.NEXT_ID}"))


def erase(
    db: Backend, id: int, table: str, members: Mapping[str, Any], left: Sequence[Content]
) -> None:
    """Append erasure `id`, which vouches for each of `left`, and put those in place."""
    hashes = {each.id: event_hash(*each[:6]).hex() for each in left}
    body = to_json({**members, "remnants": hashes})
    db.query(_APPEND_SQL, id, lineage.now(), remnants.ERASURE, table, body)
    with _past_the_triggers():
        given = to_json([each._asdict() for each in left])
        db.query(_ERASE_SQL, given, list(hashes), types=["text", "int8[]"])


def archive(db: Backend, members: Mapping[str, Any], ids: list[int]) -> int:
    """Append an archive event that lists `ids`, and empty those."""
    read(db, ids)
    now = lineage.now()
    id = lineage.append(
        db, remnants.ARCHIVE, {**members, "events": remnants.runs_of(ids)}, micros=now
    )
    with _past_the_triggers():
        db.query(_ARCHIVE_SQL, ids, now, remnants.archived_body(id))
    return id


@contextmanager
def _past_the_triggers() -> Iterator[None]:
    global is_rewriting
    is_rewriting = True
    try:
        yield
    finally:
        is_rewriting = False
