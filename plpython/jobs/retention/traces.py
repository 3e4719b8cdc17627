"""Works out which record is meant, and finds every event and row that holds it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, GateError, sqlstate_of
from ...pg.json_text import to_json
from ...rules.lineage.redaction import Place, Record, is_number, read_json
from ...rules.link_keys import KeyColumn, key_sql, quote
from ...rules.policy import Table
from ...rules.rivals import turned
from ...store import rewrites
from ...store.layout import Layout

_AT_ONCE = 1000
_SIEVE_SQL = """
    SELECT id FROM linkgate.lineage
    WHERE id >= $2 AND kind NOT IN ('archived', 'factor', 'intake', 'bundle', 'install')
      AND (link_key::text ~* $1 OR body::text ~* $1)
    UNION
    SELECT id FROM linkgate.confidence_audit
    WHERE id >= $2 AND (report::text ~* $1 OR attempted::text ~* $1)
    ORDER BY id"""
_COLUMNS_HOLDING_SQL = """
    SELECT name FROM unnest($2) AS name
    WHERE EXISTS (SELECT FROM linkgate.lineage WHERE link_table = $1 AND link_key ->> name = $3)"""
_MOVES_SQL = """
    SELECT link_key::text, (body -> 'to')::text, body -> 'reversed' IS NOT NULL
    FROM linkgate.lineage
    WHERE kind = 'rekey' AND link_table = $1 AND body -> 'to' IS NOT NULL
      AND NOT link_key ? 'erased' AND body #> '{to,erased}' IS NULL"""
# Ids commit out of order, but whatever has not been sealed yet is in no seal so far.
_FIRST_UNSEEN_SQL = """
    SELECT least((SELECT min(lower(event_ids)) FROM linkgate.seals WHERE number > $1),
                 (SELECT min(first_id) FROM linkgate.unsealed), 9223372036854775807)"""


def identify(db: Backend, name: str, table: Table, layout: Layout | None, given: str) -> Record:
    """`given` is JSON: an id, or an object of the key columns that name the record."""
    value = read_json(given)
    if isinstance(value, dict) and value and value.keys() <= set(table.key):
        places = _at_either_end(table, value)
    elif isinstance(value, str) and all(len(end) == 1 for end in table.ends):
        places = [{column: value} for column in _columns_for(db, name, table, value)]
    else:
        places = []
    if not places or not all(isinstance(id, str) and id.strip() for id in places[0].values()):
        example = dict.fromkeys(table.ends[0] if table.ends else table.key[:1], "...")
        raise GateError(
            BAD_ARGUMENT,
            f"that names no record of {table.name}",
            f"Give its id, or its key columns as JSON, such as {json.dumps(example)}.",
        )
    spelled = [{c: _spelled(db, layout, c, id) for c, id in place.items()} for place in places]
    record = Record(table.key, [*places, *(place for place in spelled if place not in places)])
    if layout and table.dataset_columns:
        _require_one_dataset(db, layout, record)
    return record


def _require_one_dataset(db: Backend, layout: Layout, record: Record) -> None:
    """Where columns say which dataset an id is of, the same id in two is two records."""
    table, found = layout.table, set()
    for place in record.places:
        for end, column in zip(table.ends, table.dataset_columns, strict=True):
            if place.keys() == set(end):
                rows = _rows_at(db, layout, place, f"{quote(column)}::text")
                found |= {row["value"] for row in rows}
    if len(found) > 1:
        raise GateError(
            BAD_ARGUMENT,
            f"that id is in the datasets {', '.join(sorted(found))}, so it is several records",
            f"Name more of the key's columns, which are {', '.join(table.key)}, as JSON.",
        )


def _columns_for(db: Backend, name: str, table: Table, id: str) -> list[str]:
    """An id is sought at both ends, unless it is likely to be two records' there."""
    columns = [end[0] for end in table.ends] or list(table.key)
    if table.shares_ids or not (is_number(id) or table.limited_ends):
        return columns
    holding = [row["name"] for row in db.query(_COLUMNS_HOLDING_SQL, name, columns, id)]
    if len(holding) > 1:
        raise GateError(
            BAD_ARGUMENT,
            f"that id is in both {holding[0]} and {holding[1]}, where it may be two records",
            f"Name the column, as in --record '{to_json({holding[0]: id})}'.",
        )
    return holding or columns


def _spelled(db: Backend, layout: Layout | None, name: str, id: str) -> str:
    """As the lineage has it. An id that the column's type refuses is left as it is."""
    if layout is None:
        return id
    column = layout.columns[name]
    key = key_sql([KeyColumn(name, column.type)], "link")
    select = f"SELECT {key} AS key FROM (SELECT $1::{column.lookup_type} AS {quote(name)}) AS link"
    return next((read_json(row["key"])[name] for row in _if_typed(db, layout, select, id)), id)


def _if_typed(db: Backend, layout: Layout, select: str, *values: str) -> Sequence[Row]:
    """No rows where a value is not of its column's type."""
    try:
        return layout.as_owner(db, lambda: db.query_once(select, *values))
    except db.plpy.SPIError as error:
        if not sqlstate_of(error).startswith("22"):
            raise
        return []


def merged_with(
    db: Backend, name: str, table: Table, record: Record
) -> tuple[list[Place], list[Place]]:
    """The ids that were merged into the record, directly or not, and those it was merged into."""
    moves = [
        (read_json(old), turned(table, read_json(new)) if is_reversed else read_json(new))
        for old, new, is_reversed in (row.values() for row in db.query(_MOVES_SQL, name))
    ]
    known = list(record.places)
    later: list[Place] = []
    for place in known:  # which grows
        for old, new in moves:
            was, now = ({column: key.get(column, "") for column in place} for key in (old, new))
            if now == place:
                known += [each for each in _at_either_end(table, was) if each not in known]
            elif was == place and now not in later:
                later.append(now)
    return known[len(record.places) :], [place for place in later if place not in known]


def _at_either_end(table: Table, place: dict[str, Any]) -> list[Place]:
    if not table.shares_ids:
        return [place]
    return [place] + [
        dict(zip(other, map(place.__getitem__, end), strict=True))
        for end, other in (table.ends, table.ends[::-1])
        if place.keys() == set(end) and len(end) == len(other)
    ]


class Search:
    """Reads the lineage once, and after that only what has been added."""

    def __init__(self, db: Backend, record: Record) -> None:
        self._db, self._sieve = db, record.sieve
        self._last_seal: int | None = None
        self._seen: set[int] = set()

    def new_events(self) -> Iterator[rewrites.Content]:
        """Each may hold the record, and no other does."""
        db = self._db
        last_seal = db.scalar("SELECT coalesce(max(number), 0) FROM linkgate.seals")
        first = 0 if self._last_seal is None else db.scalar(_FIRST_UNSEEN_SQL, self._last_seal)
        self._last_seal = last_seal
        found = (row["id"] for row in db.query_once(_SIEVE_SQL, self._sieve, first))
        ids = [id for id in found if id not in self._seen]
        self._seen.update(ids)
        for start in range(0, len(ids), _AT_ONCE):
            yield from rewrites.read(db, ids[start : start + _AT_ONCE])


def stored_keys(db: Backend, layout: Layout, record: Record) -> list[str]:
    """The record's rows, adopted or not, by their keys as the gate spells them."""
    key = layout.key_sql("link")
    keys = {row["value"] for place in record.places for row in _rows_at(db, layout, place, key)}
    return [layout.key_text(json.loads(key)) for key in sorted(keys)]


def _rows_at(db: Backend, layout: Layout, place: Place, value: str) -> Sequence[Row]:
    match = " AND ".join(
        layout.columns[name].compared("=", f"${number}") for number, name in enumerate(place, 1)
    )
    select = f"SELECT {value} AS value FROM {layout.sql_name} AS link WHERE {match}"
    return _if_typed(db, layout, select, *place.values())


def rows_mentioning(db: Backend, layout: Layout, record: Record) -> int:
    """Other links whose rows hold the id where linkgate changes nothing."""
    select = (
        f"SELECT {layout.key_sql('link')} AS key, pg_catalog.to_json(link) AS row"
        f" FROM {layout.sql_name} AS link WHERE pg_catalog.to_json(link)::text ~* $1"
    )
    column = layout.table.columns

    def mentions(found: Row) -> bool:
        key, row = read_json(found["key"]), read_json(found["row"])
        if row[column["link_legacy"]] is False:
            del row[column["evidence"]]
        return not record.is_in(key) and record.is_mentioned(to_json(row), record.spared_in(key))

    return sum(map(mentions, layout.as_owner(db, lambda: db.query_once(select, record.sieve))))
