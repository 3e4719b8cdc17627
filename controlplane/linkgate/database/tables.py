"""Looks up a guarded table: its name in the lineage, its key and its columns."""

from dataclasses import dataclass, field
from typing import Any

from psycopg import sql

from linkgate.database.connections import Connection, records, scalar
from linkgate.errors import BadInput
from linkgate.plpython.rules.names import split_table_name, table_name

_COLUMNS_SQL = """
    SELECT attname AS name,
           format_type(coalesce(nullif(typbasetype, 0), atttypid),
                       CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END) AS type,
           atthasdef OR typdefault IS NOT NULL AS has_default,
           attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid) LIKE 'nextval(%%', false)
               AS is_serial
    FROM pg_attribute
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = %s::oid AND attnum > 0 AND NOT attisdropped
      AND attgenerated = '' AND attidentity <> 'a'
    ORDER BY attnum"""
_DEFAULT_SQL = """
    SELECT coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0))
    FROM pg_attribute
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = %s::oid AND attname = %s"""
_ROOT_SQL = """
    SELECT nspname, relname FROM to_regclass(%s) AS given, pg_class
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = coalesce(pg_partition_root(given), given)"""

# As linkgate.table_names, for readers who cannot count on a view: it may be drifted or uninstalled.
NAMES_SQL = """(
    SELECT DISTINCT ON (link_table) link_table, coalesce(body ->> 'name', link_table), id
    FROM linkgate.lineage
    WHERE kind = 'guard'
      AND CASE kind WHEN 'guard' THEN body ->> 'action' END IN ('guard', 'rename')
    ORDER BY link_table, id DESC) AS names (lineage_name, current_name, named_by)"""


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # beneath its domain, if it has one
    has_default: bool
    is_serial: bool


@dataclass(frozen=True)
class GuardedTable:
    oid: int
    name: str  # as the policy and the views spell it
    key: list[str]
    fields: dict[str, str]  # the column that holds each of the claim's and the gate's fields
    columns: dict[str, Column]  # those that a statement can set
    cardinality: str = "many_to_many"
    keep: str = "latest"
    # In a symmetric table, the key column that stands for each one at the link's other end.
    mirror: dict[str, str] = field(default_factory=dict)

    @property
    def key_types(self) -> dict[str, str]:
        return {
            name: self.columns[name].type if name in self.columns else "bigint" for name in self.key
        }


def describe(connection: Connection, name: str) -> GuardedTable:
    oid = scalar(connection, "SELECT to_regclass(%s)::oid", [name])
    if oid is None:
        raise _no_table(name)
    found = scalar(connection, "SELECT linkgate.describe(%s::oid)", [oid])
    columns = {row["name"]: Column(**row) for row in records(connection, _COLUMNS_SQL, [oid])}
    names = (found["name"], found["key"], found["columns"])
    return GuardedTable(oid, *names, columns, found["cardinality"], found["keep"], _mirror(found))


def _mirror(found: dict[str, Any]) -> dict[str, str]:
    if not found["symmetric"]:
        return {}
    pairs = list(zip(*found["ends"], strict=True))
    if isinstance(found["dataset"], list):
        pairs.append(tuple(found["dataset"]))
    other = {a: b for one, two in pairs for a, b in ((one, two), (two, one))}
    return {name: other.get(name, name) for name in found["key"]}


def default_values(connection: Connection, table: GuardedTable, *fields: str) -> dict[str, Any]:
    """As text, what a claim gets for those of these fields whose columns have a default."""
    values = {}
    for name in fields:
        if (column := table.columns[table.fields[name]]).has_default:
            expression = sql.SQL(scalar(connection, _DEFAULT_SQL, [table.oid, column.name]))
            query = sql.SQL("SELECT ({})::text").format(expression)
            values[name] = connection.execute(query).fetchall()[0][0]
    return values


def policy_name(connection: Connection, given: str) -> str:
    """As a policy would spell the table, guarded or not. Any role may ask."""
    found = connection.execute(_ROOT_SQL, [given]).fetchone()
    if found is None:
        raise _no_table(given)
    return table_name(*found)


def _no_table(name: str) -> BadInput:
    return BadInput(
        f"There is no table {name}. Give its schema too, as in db2.entity_links, "
        "and put double quotes around a name with capitals."
    )


def ever_guarded(connection: Connection) -> list[str]:
    """Every name that a policy has listed."""
    listed = "SELECT DISTINCT jsonb_object_keys(document -> 'tables') FROM linkgate.policies"
    return sorted(each for (each,) in connection.execute(listed))


def full_name(connection: Connection, given: str) -> str:
    """As the policy would spell it. A table that exists needs no schema."""
    try:
        return table_name(*split_table_name(given))
    except ValueError:
        found = None if "#" in given else connection.execute(_ROOT_SQL, [given]).fetchone()
        return table_name(*found) if found else given


def known_name(connection: Connection, given: str) -> str:
    """A table that is guarded or once was, as linkgate's views name it."""
    name = full_name(connection, given)
    known = dict(connection.execute("TABLE linkgate.table_names ORDER BY name").fetchall())
    if name in known:
        return name
    for now, first in known.items():
        if first == name:
            raise BadInput(f"{name} has been renamed. Give its name now, {now}.")
    raise BadInput(f"{name} has never been guarded. Name one of: {', '.join(known)}.")


def lineage_name(connection: Connection, name: str) -> str:
    """The link_table of its rows in linkgate's tables, which a rename leaves as they are."""
    return str(scalar(connection, "SELECT linkgate._lineage_name(%s)", [name]))
