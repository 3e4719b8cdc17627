"""Reads links' events into their stories."""

import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, GateError
from ..pg.json_text import to_json
from ..rules.lineage.events import HASH_SQL
from ..rules.lineage.remnants import IS_STAND_IN_SQL
from ..rules.stories import Story, Told
from . import lineage, rewrites

_EVENTS_SQL = f"""
    SELECT wanted.place, id, micros, kind, body::text, hash = {HASH_SQL} AS is_sound,
           CASE WHEN kind = 'queue'
                    THEN coalesce(body -> 'proposal', body -> 'dissent') -> 'evidence'
                WHEN kind IN ('application', 'stage', 'hold', 'block') THEN body -> 'evidence'
           END::text AS evidence
    FROM unnest($2::jsonb[]) WITH ORDINALITY AS wanted (key, place),
         LATERAL (SELECT *, {lineage.MICROS_SQL} AS micros
                  FROM linkgate.lineage WHERE link_key = wanted.key OFFSET 0) AS event
    WHERE link_table = $1
"""
_LENGTHS_SQL = """
    SELECT ARRAY(
        SELECT (SELECT count(*) FILTER (WHERE link_table = $1)
                FROM linkgate.lineage WHERE link_key = key)
        FROM unnest($2::jsonb[]) AS key)
"""
_OF_KINDS = f"link_table = $1 AND kind = ANY ($2) AND NOT {IS_STAND_IN_SQL}"
# Each link's first event of those kinds, in a range of ids. The inner limit has them read in order.
_FIRSTS_SQL = f"""
    SELECT id, link_key::text
    FROM (SELECT * FROM linkgate.lineage WHERE id >= $3 ORDER BY id LIMIT $4 - $3) AS event
    WHERE id < $4 AND id / $5 % $7 = $6 - 1 AND {_OF_KINDS} AND NOT EXISTS (
        SELECT FROM (
            SELECT * FROM linkgate.lineage WHERE link_key = event.link_key OFFSET 0) AS other
        WHERE other.id < event.id AND link_table = $1 AND kind = ANY ($2) OFFSET 0)
    ORDER BY id LIMIT $5
"""
_IDS_FOR_A_LINK = 10
_PLACE = re.compile(r"([0-9]{1,18}) ([0-9]{1,18})")
_KEYS_IN_A_PAGE = 2000


def read(db: Backend, table: str, keys: Iterable[str]) -> dict[str, Story]:
    """By key, as given. Every event is checked against its hash."""
    if not (given := list(keys)):
        return {}
    guarded = db.query_own("SELECT guard_event FROM linkgate.guarded_tables WHERE name = $1", table)
    stories = {key: Story(guarded[0]["guard_event"] if guarded else 0) for key in given}
    in_order = list(stories.values())
    rows = db.query_own(_EVENTS_SQL, table, list(stories), types=("text", "text[]"))
    for row in sorted(rows, key=itemgetter("id")):
        place, id, micros, kind, body, is_sound, evidence = row.values()
        if not is_sound:
            lineage.read(db, [id])  # which raises, unless an erasure accounts for it
        in_order[place - 1].add(Told(id, micros, kind, lineage.decode(body), evidence))
    return stories


def of(db: Backend, table: str, key: str) -> Story:
    return read(db, table, [key])[key]


def lengths(db: Backend, table: str, keys: list[str]) -> list[int]:
    """How many events each link has."""
    counts: list[int] = db.scalar(_LENGTHS_SQL, table, keys)
    return counts


def lock(db: Backend, table: str, keys: list[str]) -> None:
    """Keeps other reviewers and recorders off these links. No INSERT or UPDATE takes this lock."""
    # In one order, so that two batches cannot deadlock. The update makes an old snapshot fail.
    # The digest is short, as two links that share one would only wait for each other.
    db.query(
        "INSERT INTO linkgate.outcome_locks"
        " SELECT DISTINCT substr(sha256(convert_to($1 || key, 'UTF8')), 1, 7)"
        " FROM unnest($2) AS key ORDER BY 1"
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


def pages_of_keys(
    db: Backend, table: str, kinds: list[str], words: list[str] | None = None
) -> Iterator[list[str]]:
    """The links that have an event of one of these kinds, and of any `words`, oldest first."""
    plan = db.plpy.prepare(
        f"SELECT link_key::text FROM linkgate.lineage WHERE {_OF_KINDS}"
        " AND ($3 IS NULL OR body ->> 'word' = ANY ($3)) GROUP BY link_key ORDER BY min(id)",
        ["text", "text[]", "text[]"],
    )
    cursor = db.plpy.cursor(plan, [table, kinds, words])
    while rows := cursor.fetch(_KEYS_IN_A_PAGE):
        yield [row["link_key"] for row in rows]


def walk(
    db: Backend, table: str, kinds: list[str], place: str | None, size: int, part: int, parts: int
) -> tuple[list[str], str | None]:
    """One such page, and the place for a later transaction to go on from, if any are left.

    The walk ends with the links that were there when it began. Each of the `parts` takes `size` ids
    in turn, so that walks side by side seldom want the same page of a table.
    """
    if place is None:
        start, last = 0, db.scalar("SELECT max(id) FROM linkgate.lineage")
    elif found := _PLACE.fullmatch(place):
        start, last = map(int, found.groups())
    else:
        raise GateError(BAD_ARGUMENT, "that is no place to go on from", "Give the last next.")
    end = min(start + max(size, _KEYS_IN_A_PAGE) * _IDS_FOR_A_LINK, last + 1)
    rows = db.query(_FIRSTS_SQL, table, kinds, start, end, size, part, parts)
    if len(rows) == size:
        end = rows[-1]["id"] + 1
    start = db.scalar("SELECT min(id) FROM linkgate.lineage WHERE id >= $1", end)
    return [row["link_key"] for row in rows], f"{start} {last}" if start and start <= last else None
