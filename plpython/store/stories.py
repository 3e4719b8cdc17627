"""Reads links' events into their stories."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..pg.backend import Backend
from ..pg.json_text import to_json
from ..rules.lineage.remnants import IS_STAND_IN_SQL
from ..rules.stories import Story, Told
from . import lineage, rewrites

_EVENTS_SQL = f"""
    SELECT wanted.place, {lineage.EVENT_COLUMNS},
           CASE WHEN kind = 'queue'
                    THEN coalesce(body -> 'proposal', body -> 'dissent') -> 'evidence'
                WHEN kind IN ('application', 'stage', 'hold', 'block') THEN body -> 'evidence'
           END::text AS evidence
    FROM unnest($2::jsonb[]) WITH ORDINALITY AS wanted (key, place),
         LATERAL (SELECT * FROM linkgate.lineage WHERE link_key = wanted.key OFFSET 0) AS event
    WHERE link_table = $1
"""
_KEYS_IN_A_PAGE = 2000


def read(db: Backend, table: str, keys: Iterable[str]) -> dict[str, Story]:
    """By key, as given. Every event is checked against its hash."""
    if not (given := list(keys)):
        return {}
    guarded = db.query_own("SELECT guard_event FROM linkgate.guarded_tables WHERE name = $1", table)
    stories = {key: Story(guarded[0]["guard_event"] if guarded else 0) for key in given}
    in_order = list(stories.values())
    rows = db.query_own(_EVENTS_SQL, table, list(stories), types=("text", "text[]"))
    for place, *columns, evidence in sorted(tuple(row.values()) for row in rows):
        event = lineage.checked(db, *columns)
        in_order[place - 1].add(Told(event.id, event.micros, event.kind, event.body, evidence))
    return stories


def of(db: Backend, table: str, key: str) -> Story:
    return read(db, table, [key])[key]


def lock(db: Backend, table: str, keys: list[str]) -> None:
    """Keeps other reviewers and recorders off these links. Writers never take this lock."""
    # In one order, so that two batches cannot deadlock. The update makes an old snapshot fail.
    db.query(
        "INSERT INTO linkgate.outcome_locks"
        " SELECT DISTINCT sha256(convert_to($1 || key, 'UTF8')) FROM unnest($2) AS key ORDER BY 1"
        " ON CONFLICT (link) DO UPDATE SET link = EXCLUDED.link",
        table,
        keys,
    )
    rewrites.require_current(db)


def goes_by(db: Backend, table: str, key: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a symmetric link is known by `key`, rather than by its reverse, `other`.

    Both have a history only if they were claimed before the table was symmetric.
    """

    def standing(story: Story) -> tuple[bool, ...]:
        known = bool(story.claims)
        return story.stored, story.retracted, story.falsity.has_outcome, known

    found = read(db, table, map(to_json, (key, other)))
    return standing(found[to_json(key)]) > standing(found[to_json(other)])


def pages_of_keys(db: Backend, table: str, kinds: list[str]) -> Iterator[list[str]]:
    """The links that have an event of one of these kinds, oldest first."""
    plan = db.plpy.prepare(
        "SELECT link_key::text FROM linkgate.lineage"
        " WHERE link_table = $1 AND link_key IS NOT NULL AND kind = ANY ($2)"
        f" AND NOT {IS_STAND_IN_SQL}"
        " GROUP BY link_key ORDER BY min(id)",
        ["text", "text[]"],
    )
    cursor = db.plpy.cursor(plan, [table, kinds])
    while rows := cursor.fetch(_KEYS_IN_A_PAGE):
        yield [row["link_key"] for row in rows]
