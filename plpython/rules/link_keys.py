"""One spelling for a link's key, whatever its types and the session's settings."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

INTEGERS = ("int2", "int4", "int8")
# PL/Python hands these over already spelled as the lineage spells them.
PLAIN = (*INTEGERS, "text", "varchar", "uuid", "enum")

# linkgate._key_text runs under the same.
PINNED_SETTINGS = {
    "DateStyle": "ISO",
    "TimeZone": "UTC",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "1",
    "lc_monetary": "C",
}

# Every column of the table whose oid stands for {table}, with the type beneath any domains.
KEY_COLUMNS_SQL = """
    WITH RECURSIVE beneath AS (
        SELECT attnum, attname, atttypid AS type FROM pg_attribute
        WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype FROM beneath JOIN pg_type ON oid = type
        WHERE typtype = 'd'
    )
    SELECT attname::text AS name, CASE typtype WHEN 'e' THEN 'enum' ELSE typname::text END AS type,
           oid AS type_oid, attnum
    FROM beneath JOIN pg_type ON oid = type
    WHERE typtype <> 'd'
"""


class KeyColumn(NamedTuple):
    name: str
    type: str


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Reads the same whatever standard_conforming_strings says."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def as_jsonb(key: Mapping[str, Any]) -> str:
    """A link's key as PostgreSQL prints it."""
    names = sorted(key, key=lambda name: (len(name.encode()), name.encode()))
    return json.dumps({name: key[name] for name in names}, ensure_ascii=False)


def spelling(value: str, type: str, pinned: bool = False) -> str:
    # concat() prints through the type's output function; a cast could be a user's own code.
    if type == "enum":
        return f"pg_catalog.concat({value})"
    if type in PLAIN:
        return value
    if type == "citext":
        return f'pg_catalog.lower(pg_catalog.concat({value}) COLLATE "default")'
    if type == "bpchar":
        return f"pg_catalog.rtrim(pg_catalog.concat({value}))"
    if type == "numeric":
        return f"pg_catalog.concat(pg_catalog.trim_scale({value}))"
    return f"pg_catalog.concat({value})" if pinned else f"linkgate._key_text({value})"


def key_sql(columns: Iterable[KeyColumn], row: str, pinned: bool = False) -> str:
    """SQL for the link_key of `row`. `pinned` says that the session has PINNED_SETTINGS."""
    columns = list(columns)
    members = ", ".join(
        f"{literal(name)}, {spelling(f'{row}.{quote(name)}', type, pinned)}"
        for name, type in columns
    )
    if {column.type for column in columns} == {"text"}:  # spares looking up each value's type
        return f"pg_catalog.jsonb_object(ARRAY[{members}])"
    return f"pg_catalog.jsonb_build_object({members})"
