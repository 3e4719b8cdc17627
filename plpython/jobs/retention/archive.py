"""Empties a batch of the events that had been superseded by some time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...pg.backend import Backend, Row
from ...pg.errors import required
from ...rules.lineage.remnants import ARCHIVABLE_KINDS
from ...rules.needs import needed
from ...rules.stories import Told
from ...store import lineage, rewrites

_BATCH = 5000
_CANDIDATES_SQL = """
    SELECT ARRAY(
        SELECT id FROM linkgate.lineage
        WHERE id > $1::int8 AND kind = ANY ($2) AND at < $3::timestamptz ORDER BY id LIMIT $4)"""
_HISTORIES_SQL = """
    SELECT link, event.link_table, id, kind, body::text, at < $2::timestamptz AS is_old,
           (SELECT number FROM linkgate.seals WHERE event_ids @> id LIMIT 1) AS seal
    FROM (
        SELECT link_table, link_key, min(id) AS link FROM linkgate.lineage WHERE id = ANY ($1)
        GROUP BY 1, 2
    ) AS wanted,
    LATERAL (SELECT * FROM linkgate.lineage WHERE link_key = wanted.link_key OFFSET 0) AS event
    WHERE event.link_table = wanted.link_table
    ORDER BY link, id"""
_MOMENTS_SQL = """
    SELECT link_table, id, CASE kind WHEN 'draw' THEN (body ->> 'seal')::int8 END AS seal
    FROM linkgate.lineage
    WHERE kind = 'draw' OR kind = 'guard' AND body ->> 'action' IN ('guard', 'unguard')"""
_SIZE_SQL = """
    SELECT count(*) AS events, count(audit.id) AS audit_rows,
           coalesce(sum(pg_column_size(link_key) + pg_column_size(body)), 0)
               + coalesce(sum(pg_column_size(audit.*)), 0) AS bytes
    FROM linkgate.lineage AS event LEFT JOIN linkgate.confidence_audit AS audit USING (id)
    WHERE event.id = ANY ($1)"""


def archive_batch(
    db: Backend,
    before: str,
    last_seal: str | None,
    file: str | None,
    note: str | None,
    after_id: str,
    dry_run: str,
) -> dict[str, Any]:
    """`file` holds every event up to `last_seal`. Go on from `last_id`, until that is None."""
    members = {"note": required(note, "note"), "before": before}
    if dry_run == "false":
        members |= {"file": required(file, "file's name")}
        required(last_seal, "seal")
        rewrites.take_turn(db)
    candidates = db.scalar(_CANDIDATES_SQL, after_id, sorted(ARCHIVABLE_KINDS), before, _BATCH)
    ids = _superseded(db, candidates, before, last_seal)
    if ids and dry_run == "false":
        rewrites.keep_readers_out(db)
        cited = _cited_since(db, ids)
        ids = [id for id in ids if id not in cited]
    sizes = db.query(_SIZE_SQL, ids, types=["int8[]"])[0]
    if ids and dry_run == "false":
        rewrites.archive(db, members, ids)
    return {**sizes, "last_id": candidates[-1] if len(candidates) == _BATCH else None}


def _superseded(
    db: Backend, candidates: list[int], before: str, last_seal: str | None
) -> list[int]:
    moments, free = db.query(_MOMENTS_SQL), set()
    rows = db.query(_HISTORIES_SQL, candidates, before, types=["int8[]", "text"])
    for _, group in groupby(rows, itemgetter("link")):
        events = list(group)
        told = {
            e["id"]: Told(e["id"], 0, e["kind"], lineage.decode(e["body"]), None) for e in events
        }
        old = [e for e in events if e["is_old"] and (not last_seal or _under(e, int(last_seal)))]
        unneeded = {event["id"] for event in old}
        for ids in {tuple(e["id"] for e in each) for each in (old, *_states(events, moments))}:
            unneeded -= needed([told[id] for id in ids])
        free |= unneeded
    return sorted(free.intersection(candidates))


def _states(events: list[Row], moments: Sequence[Row]) -> Iterator[list[Row]]:
    """The link's events as of now, of each certificate, and of each end of a time under guard."""
    yield events
    for moment in moments:
        if moment["link_table"] == events[0]["link_table"]:
            seal, id = moment["seal"], moment["id"]
            yield [e for e in events if (e["id"] < id if seal is None else _under(e, seal))]


def _under(event: Row, seal: int) -> bool:
    return event["seal"] is not None and event["seal"] <= seal


def _cited_since(db: Backend, ids: list[int]) -> set[int]:
    """An outcome with a time in the past may have been paired with one of these meanwhile."""
    cited = """
        SELECT (outcome.body ->> 'claim')::int8 AS id FROM linkgate.lineage AS claim,
        LATERAL (SELECT * FROM linkgate.lineage WHERE link_key = claim.link_key OFFSET 0) AS outcome
        WHERE claim.id = ANY ($1) AND outcome.kind = 'outcome'"""
    return {row["id"] for row in db.query(cited, ids)}
