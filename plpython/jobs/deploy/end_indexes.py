"""The indexes through which a record's links are found, for a table whose policy speaks of ends."""

from collections.abc import Iterator
from hashlib import sha256

from ...pg.backend import Backend, Row
from ...rules.link_keys import quote
from ...store.ends import End, ends_of
from ...store.layout import Layout
from .drift import Drift

_PREFIX = "linkgate_end_"


def drift(db: Backend, layout: Layout) -> Iterator[Drift]:
    wanted = ends_of(layout) if layout.table.indexes_ends else []
    indexes = _indexes(db, layout.oid)
    for index in indexes:
        if _is_ours(index) and not any(_serves(index, end) for end in wanted):
            yield Drift(f"index {index['name']} is not one that the gate wants", [_drop(index)])
    lacking = (end for end in wanted if not any(_serves(index, end) for index in indexes))
    for columns in sorted({", ".join(quote(c.name) for c in end.columns) for end in lacking}):
        name = _PREFIX + sha256(f"{layout.oid} {columns}".encode()).hexdigest()[:16]
        repair = [
            f"DROP INDEX IF EXISTS {quote(layout.table.schema)}.{name}",
            f"CREATE INDEX {name} ON {layout.sql_name} ({columns})",
        ]
        yield Drift(f"no index finds a record's links by {columns}", repair)


def serving(db: Backend, layout: Layout) -> list[list[str]]:
    """For each end, the names of the indexes that find its records."""
    indexes = _indexes(db, layout.oid)
    return [[each["name"] for each in indexes if _serves(each, end)] for end in ends_of(layout)]


def drop(db: Backend, relation: int) -> list[str]:
    return [_drop(index) for index in _indexes(db, relation) if _is_ours(index)]


def _indexes(db: Backend, relation: int) -> list[Row]:
    """A column is null where an index holds an expression, or sorts it by another collation."""
    return list(
        db.query(
            """SELECT relname::text AS name, indexrelid::regclass::text AS sql_name, ARRAY(
                   SELECT attname::text FROM generate_series(0, indnkeyatts - 1) AS place
                   LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place]
                                         AND attcollation = indcollation[place]
                   ORDER BY place) AS columns
               FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
               JOIN pg_am ON pg_am.oid = relam
               WHERE indrelid = $1::oid AND indisvalid AND indpred IS NULL
                 AND amname IN ('btree', 'hash')""",
            relation,
        )
    )


def _serves(index: Row, end: End) -> bool:
    return set(index["columns"][: len(end.columns)]) == {column.name for column in end.columns}


def _is_ours(index: Row) -> bool:
    return bool(index["name"].startswith(_PREFIX))


def _drop(index: Row) -> str:
    return f"DROP INDEX {index['sql_name']}"
