"""linkgate's own reads and writes of a guarded table. Each needs the owner's rights."""

import json
from collections.abc import Callable
from typing import TypeVar

from ..pg.backend import Backend, Row
from ..pg.errors import CANNOT_REVIEW, GateError
from ..pg.json_text import to_json
from ..rules.link_keys import quote
from .layout import Layout, read_columns

T = TypeVar("T")

_AS_TEXT = {"json": "text", "jsonb": "text", "_json": "text[]", "_jsonb": "text[]"}

# The path that the owner's own sessions start with. The caller's could point at the caller's code.
_PATH_SQL = """
    SELECT substr(setting, length('search_path=') + 1)
    FROM pg_db_role_setting, unnest(setconfig) AS setting
    WHERE starts_with(setting, 'search_path=') AND setrole IN (0, $1::oid)
      AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    ORDER BY setrole DESC, setdatabase DESC LIMIT 1
"""


def as_table_owner(db: Backend, layout: Layout, task: Callable[[], T]) -> T:
    """A write fires the table's own triggers, which expect their owner's rights and path."""
    owner, forced = db.owner_of(layout.oid)
    usual_path = db.scalar(_PATH_SQL, owner)

    def with_own_path() -> T:
        path = ", ".join(filter(None, [usual_path, quote(layout.table.schema), "public, pg_temp"]))
        db.query("SELECT pg_catalog.set_config('search_path', $1, true)", path)
        return task()

    try:
        return layout.as_owner(db, with_own_path)
    finally:
        if forced:  # or the triggers' functions would go on passing row-level security
            db.query("DISCARD PLANS")


def lock(db: Backend, layout: Layout, key: str) -> Row | None:
    """The link's row. Writers lock the row before its review item, and so must every caller."""
    select = f"SELECT * FROM {layout.sql_name} WHERE {layout.match_sql} FOR NO KEY UPDATE"
    rows = layout.as_owner(db, lambda: db.query_once(select, *_values(layout, key)))
    return rows[0] if rows else None


def differing(db: Backend, layout: Layout, key: str, values: Row) -> list[str]:
    """The columns in which the stored row does not have `values`."""
    given = _typed(db, layout, values)
    same = ", ".join(
        f"row(stored.{name})::text = row({value})::text AS {name}" for name, value in given.items()
    )
    select = (
        f"SELECT {same} FROM (SELECT * FROM {layout.sql_name} WHERE {layout.match_sql}) AS stored"
    )
    row = layout.as_owner(
        db, lambda: db.query_once(select, *_values(layout, key), to_json(values))
    )[0]
    return [name for name, is_same in row.items() if not is_same]


def update(db: Backend, layout: Layout, key: str, values: Row) -> None:
    given = ", ".join(f"{name} = {value}" for name, value in _typed(db, layout, values).items())
    sql = f"UPDATE {layout.sql_name} SET {given} WHERE {layout.match_sql}"
    _write(db, layout, sql, *_values(layout, key), to_json(values))


def insert(db: Backend, layout: Layout, key: str, values: Row) -> None:
    given = _typed(db, layout, values)
    sql = (
        f"INSERT INTO {layout.sql_name} ({', '.join(given)})"
        f" OVERRIDING SYSTEM VALUE VALUES ({', '.join(given.values())})"
    )
    _write(db, layout, sql, *_values(layout, key), to_json(values))


def delete(db: Backend, layout: Layout, key: str) -> None:
    sql = f"DELETE FROM {layout.sql_name} WHERE {layout.match_sql}"
    _write(db, layout, sql, *_values(layout, key))


def _values(layout: Layout, key: str) -> list[str]:
    return layout.key_values(json.loads(key))


def _typed(db: Backend, layout: Layout, values: Row) -> dict[str, str]:
    """SQL for each value, read from the JSON parameter that follows the key's."""
    columns, place = read_columns(db, layout.oid), len(layout.table.key) + 1
    typed = {}
    for name in values:
        column = columns.get(name)
        if column is None:
            raise GateError(
                CANNOT_REVIEW,
                f"the claim sets column {name}, which {layout.name} no longer has",
                "Reject it, and have the matcher send the link again.",
            )
        typed[quote(name)] = (
            f"(SELECT {quote(name)}::{column.declared}"
            f" FROM pg_catalog.jsonb_to_record(${place}::pg_catalog.jsonb)"
            f" AS given ({quote(name)} {_AS_TEXT.get(column.type, column.declared)}))"
        )
    return typed


def _write(db: Backend, layout: Layout, sql: str, *values: str) -> None:
    if not as_table_owner(db, layout, lambda: db.query_once(f"{sql} RETURNING 1", *values)):
        raise GateError(
            CANNOT_REVIEW,
            f"a trigger or rule of {layout.name} dropped linkgate's write",
            "Let that write through, and try again.",
        )
