"""Copies the guarded tables' claims, and what linkgate's side tables hold of each link."""

import json
from collections.abc import Callable

from psycopg import errors

from linkgate.audit.checks.history import Row
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.resume import Extent
from linkgate.audit.checks.rows import RowCheck
from linkgate.audit.checks.seats import read_waiting
from linkgate.audit.checks.state import is_uninstalled
from linkgate.audit.snapshot import read_ahead, stream
from linkgate.database import Connection, scalar
from linkgate.database.tables import NAMES_SQL
from linkgate.plpython.rules.link_keys import (
    KEY_COLUMNS_SQL,
    KeyColumn,
    as_jsonb,
    key_sql,
    literal,
    quote,
)
from linkgate.plpython.rules.policy import Table, parse
from linkgate.plpython.rules.rivals import has_seats, seats_sql

_PROGRESS_STEP = 5000
_NUMBERS = ("confidence_score", "claimed_score", "link_version", "link_hold")
_FLAGS = ("requires_review", "link_legacy")

_SIDE_TABLES = {
    "item": "id, latest_event FROM linkgate.review_items",
    "retraction": "event_id FROM linkgate.retractions",
    "known_false": "event_id FROM linkgate.known_false",
}
_LINEAGE_NAME_SQL = (
    f"SELECT lineage_name FROM {NAMES_SQL} WHERE current_name = %s ORDER BY named_by DESC"
)
_TABLE_SQL = """
    SELECT oid::int8 FROM pg_class
    WHERE relname = %s AND relkind IN ('r', 'p')
      AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = %s)
"""
# A table rewritten after the snapshot was taken looks empty to it.
_REWRITTEN_SQL = """
    SELECT EXISTS (
        SELECT FROM pg_class
        WHERE oid IN (SELECT %(oid)s::oid UNION SELECT relid FROM pg_partition_tree(%(oid)s::oid))
          AND relfilenode <> coalesce(pg_relation_filenode(oid), 0))
"""
_MAY_HIDE_SQL = """
    SELECT row_security_active(%(oid)s::oid) AND NOT (
        coalesce(bool_or(polpermissive AND shows_all), false)
        AND coalesce(bool_and(polpermissive OR shows_all), true))
    FROM (
        SELECT polpermissive, pg_get_expr(polqual, polrelid) = 'true' AS shows_all FROM pg_policy
        WHERE polrelid = %(oid)s::oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND EXISTS (
            SELECT FROM unnest(polroles) AS role
            WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
    ) AS applying
"""


class TableChanged(Exception):
    """A guarded table cannot be read in this snapshot. It may be, in a newer one."""


def read_links(
    connection: Connection,
    links: RowCheck,
    extent: Extent,
    findings: Findings,
    advance: Callable[[int], None],
    last_try: bool,
) -> None:
    for table in [] if is_uninstalled(connection) else _tables_in_force(connection):
        known_as = table.name
        try:
            # Rolling back lets go of the table's lock, so DDL need not wait for the whole run.
            with connection.transaction(force_rollback=True):
                known_as = scalar(connection, _LINEAGE_NAME_SQL, [table.name]) or table.name
                _read_table(connection, table, known_as, links, extent, findings, advance)
        except (TableChanged, errors.ProgrammingError, errors.DataError) as error:
            if not last_try:
                raise TableChanged from error
            links.unread.add(known_as)
            cause = str(error).partition("\n")[0]
            findings.add("link", f"{table.name} cannot be checked: {cause}", None, table.name)
    links.lists_known_false = scalar(
        connection, "SELECT to_regclass('linkgate.known_false') IS NOT NULL"
    )
    for kind, rest in _SIDE_TABLES.items():
        if kind != "known_false" or links.lists_known_false:
            select = f"SELECT link_table, link_key::text, {rest} WHERE {extent.links('link_key')}"
            with read_ahead(connection, select) as rows:
                for name, key, *values in rows:
                    links.facts.add_found(name, key, kind, values)


def _tables_in_force(connection: Connection) -> list[Table]:
    """The pass over the log reports a policy that is forged or cannot be read."""
    query = "SELECT body::text FROM linkgate.lineage WHERE kind = 'policy' ORDER BY id DESC LIMIT 1"
    try:
        return list(parse(json.loads(scalar(connection, query))["document"]).tables.values())
    except (LookupError, RecursionError, TypeError, ValueError):
        return []


def _read_table(
    connection: Connection,
    table: Table,
    known_as: str,
    links: RowCheck,
    extent: Extent,
    findings: Findings,
    advance: Callable[[int], None],
) -> None:
    oid = scalar(connection, _TABLE_SQL, [table.relation, table.schema])
    if oid is None:
        raise TableChanged("there is no such table")
    name = f"{quote(table.schema)}.{quote(table.relation)}"
    connection.execute(f"SELECT FROM {name} LIMIT 0".encode())
    if scalar(connection, _REWRITTEN_SQL, {"oid": oid}):
        raise TableChanged("it keeps being rewritten; verify again when that is done")
    if scalar(connection, _MAY_HIDE_SQL, {"oid": oid}):
        links.partly_hidden.add(known_as)

    columns = connection.execute(KEY_COLUMNS_SQL.format(table=f"{oid}::oid").encode())
    types = {column[0]: column[1] for column in columns}
    key = key_sql((KeyColumn(each, types.get(each, "")) for each in table.key), "link", pinned=True)
    values = {field: f"link.{quote(table.columns[field])}" for field in Row._fields}
    fields = {field: _printed(field, value) for field, value in values.items()}
    if types.get(table.columns["evidence"]) == "json":  # the gate logs it as jsonb would print it
        fields["evidence"] = (
            f"CASE WHEN {values['link_legacy']} IS FALSE THEN {values['evidence']}::jsonb::text"
            f" ELSE {fields['evidence']} END"
        )
    query = f"SELECT {key}::text, {', '.join(fields.values())}"
    query += f" FROM {name} AS link WHERE {extent.links(key)}"
    with read_ahead(connection, query) as rows:
        for count, (link_key, *row) in enumerate(rows, 1):
            links.add_row(known_as, link_key, row)
            if count % _PROGRESS_STEP == 0:
                advance(_PROGRESS_STEP)

    source = f"{name} AS link WHERE {extent.links(key)} AND {values['link_legacy']} IS FALSE"
    if outside := [
        KeyColumn(each, types.get(each, "")) for each in table.identity[len(table.key) :]
    ]:
        select = f"SELECT {key}::text, {key_sql(outside, 'link', pinned=True)}::text FROM {source}"
        for link_key, datasets in stream(connection, select):
            links.facts.add_found(known_as, link_key, "datasets", datasets)
    is_detached = "SELECT detached FROM linkgate.guarded_tables WHERE name = %s"
    if has_seats(table) and not scalar(connection, is_detached, [known_as]):
        seats = seats_sql(
            table, {each: types.get(each, "") for each in table.identity}, pinned=True
        )
        _read_seats(
            connection,
            table,
            known_as,
            f"{key}::text, unnest(ARRAY[{seats}]) FROM {source}",
            links,
            findings,
        )


def _read_seats(
    connection: Connection,
    table: Table,
    known_as: str,
    wanted: str,
    links: RowCheck,
    findings: Findings,
) -> None:
    """The gate looks for a claim's rivals only where one of its seats has a row."""
    own = f"linkgate.seats WHERE link_table = {literal(known_as)}"
    unseated = f"""
        SELECT DISTINCT key FROM (SELECT {wanted}) AS wanted (key, place)
        WHERE NOT EXISTS (SELECT FROM {own} AND seat = place COLLATE "C") ORDER BY key"""
    for (key,) in stream(connection, unseated):
        findings.add("seat", "linkgate.seats lacks a seat of it", None, table.name, key)
    for seat, text in stream(
        connection, f"SELECT seat, waiting::text FROM {own} AND waiting IS NOT NULL"
    ):
        try:
            key = as_jsonb(dict(zip(table.key, read_waiting(text).key, strict=True)))
        except (ValueError, RecursionError):
            findings.add("seat", f"linkgate.seats has no valid claim waiting on {json.dumps(seat)}")
        else:
            links.facts.add_found(known_as, key, "seat", (seat, text))


def _printed(field: str, column: str) -> str:
    """concat() prints through the type's output function, where a cast could be anyone's code."""
    text = f"CASE WHEN num_nonnulls({column}) = 1 THEN concat({column}) END"
    return f"{text}::int8" if field in _NUMBERS else f"{text}::bool" if field in _FLAGS else text
