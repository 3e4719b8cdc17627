"""linkgate's own reads and writes of a guarded table. Each needs the owner's rights."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ..pg.backend import Backend, Row
from ..pg.errors import CANNOT_REVIEW, GateError, sqlstate_of
from ..pg.json_text import to_json
from ..rules.link_keys import quote
from .layout import Layout, read_columns
from .pages import PLACE, PLACE_SQL

T = TypeVar("T")

_KEY = '"linkgate key"'
# Told how many they are, the planner would read a middling table whole for each batch.
_KEYS, _ROWS = (f"pg_catalog.unnest((SELECT ${n}::pg_catalog.jsonb[]))" for n in (1, 2))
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
    owner, forced, _ = db.owner_of(layout.oid)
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


def read(
    db: Backend, layout: Layout, keys: Iterable[str], lock: bool = False, columns: str = "*"
) -> dict[str, Row]:
    """The rows of those links that are stored, by key as given."""
    given = sorted(keys)
    select = (
        f'SELECT link.*, "linkgate turn" FROM {_KEYS}'
        f' WITH ORDINALITY AS wanted ({_KEY}, "linkgate turn"), LATERAL ('
        f" SELECT {columns} FROM {layout.sql_name} WHERE {layout.has_key_sql(_KEY)}"
        f" {'FOR NO KEY UPDATE' if lock else 'OFFSET 0'}) AS link"
    )
    rows = layout.as_owner(db, lambda: db.query_once(select, given)) if given else []
    return {given[row.pop("linkgate turn") - 1]: row for row in rows}


def lock(db: Backend, layout: Layout, keys: Iterable[str]) -> dict[str, Row]:
    """Writers lock a row before its review item, and so must every caller."""
    return read(db, layout, keys, lock=True)


def lock_out_writers(db: Backend, layout: Layout) -> bool:
    """Whether those at work ended in time. New ones queue behind this, so it waits only briefly."""
    set_timeout = "SELECT set_config('lock_timeout', $1, true)"
    usual = db.scalar("SELECT current_setting('lock_timeout')")
    db.query(set_timeout, "500ms")
    try:
        layout.as_owner(
            db, lambda: db.query_once(f"LOCK TABLE {layout.sql_name} IN SHARE ROW EXCLUSIVE MODE")
        )
    except db.plpy.SPIError as error:
        if sqlstate_of(error) != "55P03":  # lock_not_available
            raise
        return False
    finally:
        db.query(set_timeout, usual)
    return True


def placed(
    db: Backend, layout: Layout, keys: Iterable[str], lock: bool
) -> dict[str, tuple[Row, str]]:
    """As read, with where each row lies. A row that has changed lies elsewhere."""
    rows = read(db, layout, keys, lock, f"*, {PLACE_SQL} AS {quote(PLACE)}")
    return {key: (row, row.pop(PLACE)) for key, row in rows.items()}


def places(db: Backend, layout: Layout, keys: Iterable[str]) -> dict[str, str]:
    """Lock those that are stored, and say where each row lies."""
    rows = read(db, layout, keys, lock=True, columns=f"{PLACE_SQL} AS place")
    return {key: row["place"] for key, row in rows.items()}


def differing(db: Backend, layout: Layout, key: str, values: Row) -> list[str]:
    """The columns in which the stored row does not have `values`."""
    source, typed = _given(db, layout, values)
    same = ", ".join(
        f"row(stored.{name})::text = row({value})::text AS {name}" for name, value in typed.items()
    )
    select = (
        f"SELECT {same} FROM {source},"
        f" LATERAL (SELECT * FROM {layout.sql_name} WHERE {layout.has_key_sql(_KEY)}) AS stored"
    )
    row = layout.as_owner(db, lambda: db.query_once(select, [key], [to_json(values)]))[0]
    return [name for name, is_same in row.items() if not is_same]


def update(db: Backend, layout: Layout, links: Mapping[str, Row]) -> None:
    """`links` has the values to set, by key."""
    for alike in _by_columns(links):
        source, typed = _given(db, layout, next(iter(alike.values())))
        # Renamed, so that no name in the condition is both the table's and theirs.
        values = ", ".join(f'{value} AS "linkgate {n}"' for n, value in enumerate(typed.values()))
        changes = ", ".join(f'{name} = "linkgate {n}"' for n, name in enumerate(typed))
        sql = (
            f"UPDATE {layout.sql_name} SET {changes}"
            f" FROM (SELECT {_KEY}, {values} FROM {source}) AS given"
            f" WHERE {layout.has_key_sql(_KEY)}"
        )
        _write(db, layout, sql, list(alike), list(map(to_json, alike.values())))


def flag(db: Backend, layout: Layout, keys: Iterable[str]) -> list[str]:
    """Flag those that are stored, and return them. The finish trigger opens any missing item."""
    stored, column = list(places(db, layout, keys)), layout.field("requires_review")
    sql = f"UPDATE {layout.sql_name} SET {column} = true FROM {_with_keys(layout)}"
    _write(db, layout, sql, stored)
    return stored


def insert(db: Backend, layout: Layout, links: Mapping[str, Row]) -> None:
    for alike in _by_columns(links):
        source, typed = _given(db, layout, next(iter(alike.values())))
        sql = (
            f"INSERT INTO {layout.sql_name} ({', '.join(typed)})"
            f" OVERRIDING SYSTEM VALUE SELECT {', '.join(typed.values())} FROM {source}"
        )
        _write(db, layout, sql, list(alike), list(map(to_json, alike.values())))


def delete(db: Backend, layout: Layout, keys: Iterable[str]) -> None:
    _write(db, layout, f"DELETE FROM {layout.sql_name} USING {_with_keys(layout)}", list(keys))


def _with_keys(layout: Layout) -> str:
    return f"{_KEYS} AS given ({_KEY}) WHERE {layout.has_key_sql(_KEY)}"


def _by_columns(links: Mapping[str, Row]) -> Iterable[dict[str, Row]]:
    groups: defaultdict[frozenset[str], dict[str, Row]] = defaultdict(dict)
    for key, values in links.items():
        groups[frozenset(values)][key] = values
    return groups.values()


def _given(db: Backend, layout: Layout, names: Iterable[str]) -> tuple[str, dict[str, str]]:
    """A FROM list over the keys in $1 and the JSON rows in $2, and SQL for each column's value."""
    columns, record, typed = read_columns(db, layout.oid), [], {}
    for name in names:
        column = columns.get(name)
        if column is None:
            raise GateError(
                CANNOT_REVIEW,
                f"the claim sets column {name}, which {layout.table.name} no longer has",
                "Reject it, and have the matcher send the link again.",
            )
        record.append(f"{quote(name)} {_AS_TEXT.get(column.type, column.declared)}")
        typed[quote(name)] = f"fields.{quote(name)}::{column.declared}"
    source = (
        f'ROWS FROM ({_KEYS}, {_ROWS}) AS sent ({_KEY}, "linkgate row"),'
        f' pg_catalog.jsonb_to_record("linkgate row") AS fields ({", ".join(record)})'
    )
    return source, typed


def _write(db: Backend, layout: Layout, sql: str, keys: list[str], *rest: list[str]) -> None:
    if not keys:
        return
    written = as_table_owner(db, layout, lambda: db.query_once(f"{sql} RETURNING 1", keys, *rest))
    if len(written) < len(keys):
        raise GateError(
            CANNOT_REVIEW,
            f"a trigger or rule of {layout.table.name} dropped linkgate's write",
            "Let that write through, and try again.",
        )
