"""A guarded table as the catalogue has it, and the SQL that addresses its links."""

import json
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from hashlib import sha256
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, CANNOT_GUARD, GateError
from ..pg.json_text import to_json
from ..rules.link_keys import INTEGERS, KEY_COLUMNS_SQL, PLAIN, KeyColumn, key_sql, literal, quote
from ..rules.names import table_name
from ..rules.policy import Table
from ..rules.rivals import has_seats, seats_of, turned
from . import stories
from .table_names import lineage_name

T = TypeVar("T")
Key = dict[str, Any]

_COLUMNS_SQL = f"""
    SELECT base.name, base.type,
           format_type(atttypid, atttypmod) AS declared,
           format('%s.%I', typnamespace::regnamespace, typname) AS base_type,
           CASE WHEN typtype = 'b' AND EXISTS (
               SELECT FROM pg_operator
               WHERE oprname = '=' AND oprleft = type_oid AND oprnamespace = typnamespace
           ) THEN typnamespace::regnamespace::text ELSE 'pg_catalog' END AS equality_schema,
           attnotnull AS not_null, attgenerated <> '' AS generated,
           (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
            WHERE adrelid = attrelid AND adnum = base.attnum) AS default
    FROM ({KEY_COLUMNS_SQL.format(table="$1::oid")}) AS base
    JOIN pg_attribute ON attrelid = $1::oid AND pg_attribute.attnum = base.attnum
    JOIN pg_type ON pg_type.oid = type_oid
    ORDER BY base.attnum
"""


class Column(NamedTuple):
    name: str
    type: str  # the name of the type beneath any domains, or "enum"
    declared: str
    base_type: str
    equality_schema: str
    not_null: bool
    generated: bool
    default: str | None

    @property
    def lookup_type(self) -> str:
        """Any integer is looked up as int8, so a cached plan outlives the widening of an id."""
        return "pg_catalog.int8" if self.type in INTEGERS else self.base_type

    def compared(self, operator: str, text: str) -> str:
        """A condition on the column. `text` is SQL for a value as the lineage spells it."""
        stored = quote(self.name) + (f"::{self.base_type}" if self.type == "enum" else "")
        return f"{stored} OPERATOR({self.equality_schema}.{operator}) {text}::{self.lookup_type}"


class Layout:
    def __init__(self, db: Backend, table: Table) -> None:
        self.table = table
        self.name = lineage_name(db, table.name)  # to look links up by. People see table.name
        self._identity = table.identity
        self._given_key = itemgetter(*table.identity)
        self.has_seats, self.seats = has_seats(table), seats_of(table)
        self.sql_name = f"{quote(table.schema)}.{quote(table.relation)}"
        self.oid: int = db.scalar(
            "SELECT oid::int8 FROM pg_class WHERE relname = $2"
            " AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1)",
            table.schema,
            table.relation,
        )
        if self.oid is None:
            raise GateError(
                CANNOT_GUARD,
                f"table {table.name} does not exist",
                "Create it, or take it out of the policy.",
            )
        self.columns = read_columns(db, self.oid)
        self.shard = next(iter(db.query("SELECT remainder, modulus FROM linkgate.shard")), None)

    def as_owner(self, db: Backend, task: Callable[[], T]) -> T:
        """With the rights of the table's owner, whose code its types and indexes may run."""
        return db.as_owner_of(self.oid, task)

    def field(self, name: str) -> str:
        """The quoted column that holds one of the claim's or the gate's fields."""
        return quote(self.table.columns[name])

    @cached_property
    def key_columns(self) -> list[Column]:
        return [self.columns[name] for name in self.table.key]

    @cached_property
    def has_plain_key(self) -> bool:
        return all(self.columns[name].type in PLAIN for name in self._identity)

    @property
    def finisher_name(self) -> str:
        """The trigger function that logs this table's stored claims."""
        return finisher_of(self.name)

    def key_sql(self, row: str) -> str:
        return key_sql((KeyColumn(c.name, c.type) for c in self.key_columns), row)

    @cached_property
    def respelled_key_sql(self) -> str:
        """Gives the key that is the JSON in $1. The lineage spells a jsonb value as its text."""
        columns = [(quote(c.name), c.lookup_type, c.type == "jsonb") for c in self.key_columns]
        given = ", ".join(
            f"{name} {'text' if is_json else type}" for name, type, is_json in columns
        )
        typed = ", ".join(f"given.{name}::{type}" for name, type, _ in columns)
        return (
            f"SELECT {self.key_sql('link')}"
            f" FROM (SELECT {typed} FROM jsonb_to_record($1::jsonb) AS given ({given})) AS link"
        )

    @cached_property
    def match_sql(self) -> str:
        """A condition that finds the link whose `key_values` are the first parameters."""
        return " AND ".join(c.compared("=", f"${n}") for n, c in enumerate(self.key_columns, 1))

    @cached_property
    def _exists_sql(self) -> str:
        return f"SELECT FROM {self.sql_name} WHERE {self.match_sql}"

    def has_link(self, db: Backend, row: Mapping[str, Any]) -> bool:
        values = self.key_values(self.key_of(db, row))
        types = ("text",) * len(values)
        return bool(self.as_owner(db, lambda: db.query(self._exists_sql, *values, types=types)))

    def just_stored(self, db: Backend, row: Mapping[str, Any]) -> bool:
        """Whether the row's link was inserted by this transaction."""
        values = self.key_values(self.key_of(db, row))
        select = f"{self._exists_sql} AND age(xmin) <= 0 AND {self.field('link_version')} = 1"
        return bool(self.as_owner(db, lambda: db.query(select, *values)))

    def hides_rows(self, db: Backend) -> bool:
        """Whether row-level security is on, so that a writer must not be told of other links."""
        return db.owner_of(self.oid).has_row_security

    def same_link(self, db: Backend, one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
        as_given = self._given_key(one) == self._given_key(other)
        return as_given or self.identity_of(db, one) == self.identity_of(db, other)

    def joins_itself(self, db: Backend, row: Mapping[str, Any]) -> bool:
        identity = self.identity_of(db, row)
        return identity == turned(self.table, identity)

    def key_text(self, values: Mapping[str, Any]) -> str:
        """Of values that the lineage has spelled. Empty for a key of the table's former shape."""
        names = self.table.key
        return to_json({n: values[n] for n in names}) if values.keys() >= set(names) else ""

    def has_key_sql(self, key: str) -> str:
        """A condition on the table's row. `key` is SQL for a link's key as jsonb."""
        return " AND ".join(
            column.compared("=", f"({key} ->> {literal(column.name)})")
            for column in self.key_columns
        )

    def key_values(self, key: Key) -> list[str]:
        return [str(key[name]) for name in self.table.key]

    def key_of(self, db: Backend, row: Mapping[str, Any]) -> Key:
        """The key of a row as PL/Python holds it. A key with a null in it names no link."""
        key = {name: row[name] for name in self.table.key}
        return key if self.has_plain_key else self._spelled(db, key)

    def identity_of(self, db: Backend, row: Mapping[str, Any]) -> Key:
        """Its key, and any dataset columns beside it."""
        values = {name: row[name] for name in self._identity}
        return values if self.has_plain_key else self._spelled(db, values)

    def _spelled(self, db: Backend, given: Key) -> Key:
        if None in given.values():
            return {name: None if value is None else str(value) for name, value in given.items()}
        columns = [self.columns[name] for name in given]
        values = ", ".join(f"${place} AS {quote(name)}" for place, name in enumerate(given, 1))
        spelled = key_sql((KeyColumn(c.name, c.type) for c in columns), "link")
        select = f"SELECT {spelled} FROM (SELECT {values}) AS link"
        types = [column.base_type for column in columns]
        found = json.loads(
            self.as_owner(db, lambda: db.scalar(select, *given.values(), types=types))
        )
        return {name: found[name] for name in given}


def finisher_of(table: str) -> str:
    return f"linkgate._per_table_finish_{sha256(table.encode()).hexdigest()[:16]}"


def read_columns(db: Backend, oid: int) -> dict[str, Column]:
    return {sys.intern(row["name"]): Column(**row) for row in db.query(_COLUMNS_SQL, oid)}


def name_of(db: Backend, table: str | None) -> str:
    """As name_now, but the lineage's."""
    return lineage_name(db, name_now(db, table))


def name_now(db: Backend, table: str | None) -> str:
    """The policy's name for the table, or a partition of it, whose oid is `table`."""
    rows = db.query(
        "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE pg_class.oid = coalesce(pg_partition_root($1::oid), $1::oid)",
        table,
    )
    if not rows:
        raise GateError(BAD_ARGUMENT, "no table was given", "Name a guarded table.")
    return table_name(rows[0]["nspname"], rows[0]["relname"])


def canonical_keys(db: Backend, layout: Layout, keys: str | None) -> list[str]:
    given = json.loads(keys or "null")
    if not isinstance(given, list):
        raise GateError(BAD_ARGUMENT, "keys is not a JSON array", "Send an array of links' keys.")
    return [canonical_key(db, layout, to_json(key)) for key in given]


def canonical_key(db: Backend, layout: Layout, key: str | None) -> str:
    """A key that a user gave as JSON, spelled as the lineage has it. Needs the owner's rights."""
    try:
        given = json.loads(key or "null")
    except (RecursionError, ValueError):
        given = None
    names = layout.table.key
    if not isinstance(given, dict) or set(given) != set(names) or None in given.values():
        raise GateError(
            BAD_ARGUMENT,
            f"that is not a key of {layout.table.name}",
            f"Give a JSON object with exactly these members, none null: {', '.join(names)}.",
        )
    if not all(c.type == "text" and type(given[c.name]) is str for c in layout.key_columns):
        given = json.loads(layout.as_owner(db, lambda: db.scalar(layout.respelled_key_sql, key)))
    given = {name: given[name] for name in names}
    if layout.table.symmetric:
        reverse = turned(layout.table, given)
        given = reverse if stories.goes_by(db, layout.name, reverse, given) else given
    return to_json(given)
