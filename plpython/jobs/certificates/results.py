"""A certificate as today's outcomes leave it, and how far its table has moved."""

import json
from dataclasses import asdict
from typing import Any

from ...pg.backend import Backend
from ...pg.errors import BAD_ARGUMENT, GateError
from ...rules.certificates import labels, results
from ...rules.certificates.labels import Sampled
from ...rules.certificates.results import Certificate
from ...store import draws, policies

_DRAWN_SQL = """
    SELECT (SELECT link_key::text FROM linkgate.lineage WHERE id = event_id) AS key
    FROM unnest($1) WITH ORDINALITY AS sample (event_id, place) ORDER BY place"""
_EVENTS_SQL = """
    SELECT id, was AS kind, body::text
    FROM (SELECT * FROM linkgate.lineage WHERE link_key = $2::jsonb OFFSET 0) AS event,
         coalesce(CASE kind WHEN 'erased' THEN body ->> 'was' END, kind) AS was
    WHERE link_table = $1 AND was = ANY ($3) ORDER BY id"""
_KEY_SQL = '(SELECT link_key::text FROM linkgate.lineage WHERE id = event_id) COLLATE "C"'
_MOVED_SQL = f"""
    SELECT count(*) FILTER (WHERE drawn.key IS NULL) AS added,
           count(*) FILTER (WHERE today.key IS NULL) AS removed,
           count(*) FILTER (WHERE today.key IS NULL AND drawn.event_id = ANY ($4)) AS false_removed
    FROM (
        SELECT event_id, {_KEY_SQL} AS key
        FROM linkgate._published($1, seal => $2, tier => $3, moved_since => $2) AS event_id OFFSET 0
    ) AS drawn FULL JOIN (
        SELECT {_KEY_SQL} AS key
        FROM linkgate._published($1, tier => $3, moved_since => $2) AS event_id OFFSET 0
    ) AS today USING (key)"""


def certificate(db: Backend, id: str | None) -> dict[str, Any]:
    recorded = draws.read(db, id)
    result = _tallied(recorded, _links(db, recorded) if recorded.sample else {})
    return {name: value for name, value in asdict(result).items() if name != "drawn_at"}


def sample(db: Backend, id: str | None) -> list[dict[str, Any]]:
    return [
        {"event_id": event_id, "key": link.key, "outcome": link.outcome}
        for event_id, link in _links(db, draws.read(db, id)).items()
    ]


def movement(db: Backend, id: str | None) -> dict[str, Any]:
    recorded = draws.read(db, id)
    links, draw = _links(db, recorded), recorded.draw
    false = [event_id for event_id, link in links.items() if link.outcome == "failure"]
    values = (recorded.lineage_name, draw.body["seal"], draw.request.tier, false)
    counts = db.query(_MOVED_SQL, *values, types=["text", "int8", "text", "int8[]"])[0]
    return asdict(results.moved(_tallied(recorded, links), **counts))


def _tallied(recorded: draws.Recorded, links: dict[int, Sampled]) -> Certificate:
    blank = results.opened(recorded.draw, recorded.table, recorded.number)
    if recorded.sample is None:
        return blank
    return results.tallied(blank, recorded.sample.links, list(links.values()))


def _links(db: Backend, recorded: draws.Recorded) -> dict[int, Sampled]:
    """By the event that was drawn."""
    if recorded.sample is None:
        id = recorded.draw.id
        hint = f"Take it with `linkgate certify sheet {id}`, or linkgate.take_sample({id})."
        raise GateError(BAD_ARGUMENT, f"certificate {id} has no sample yet", hint)

    def events_of(key: str) -> list[tuple[int, str, dict[str, Any]]]:
        rows = db.query(_EVENTS_SQL, recorded.lineage_name, key, list(labels.KINDS))
        return [(row["id"], row["kind"], json.loads(row["body"])) for row in rows]

    policy, ids = policies.current(db).policy, recorded.sample.event_ids
    return {
        id: labels.follow(policy, id, row["key"], events_of)
        for id, row in zip(ids, db.query(_DRAWN_SQL, ids, types=["int8[]"]), strict=True)
    }
