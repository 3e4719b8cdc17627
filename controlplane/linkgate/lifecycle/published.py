"""What `status` counts of a table's published links."""

from dataclasses import dataclass

from linkgate.database import Connection, records, scalar
from linkgate.plpython.rules import rivals
from linkgate.plpython.rules.link_keys import KEY_COLUMNS_SQL, quote
from linkgate.plpython.rules.names import PUBLISHED
from linkgate.plpython.rules.policy import Table

_FIGURES_SQL = """
    SELECT (SELECT count(*) FROM linkgate.known_false WHERE link_table = name) AS known_false,
           (SELECT count(*) FROM linkgate.review_items AS item
            WHERE link_table = name AND EXISTS (
                SELECT FROM (
                    SELECT * FROM linkgate.lineage WHERE link_key = item.link_key OFFSET 0) AS event
                WHERE kind = 'queue' AND id >= item.id AND link_table = name
                  AND CASE kind WHEN 'queue' THEN body ->> 'reason' END = 'conflict')
           ) AS conflicts
    FROM linkgate._lineage_name(%s) AS name"""


@dataclass(frozen=True)
class Published:
    links: int
    known_false: int  # stored or not
    conflicts: int  # open review items that show a rival
    crowded_records: int  # with more published links than the cardinality allows
    entity_conflicts: int


def count_published(connection: Connection, table: Table) -> Published | None:
    """None where this role may not read the published view."""
    view = f"{quote(table.schema)}.{quote(table.relation + PUBLISHED)}"
    oid = scalar(
        connection,
        "SELECT oid::int8 FROM pg_class WHERE relname = %s AND relnamespace = to_regnamespace(%s)"
        " AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT')",
        [table.relation + PUBLISHED, quote(table.schema)],
    )
    if oid is None:
        return None
    crowded = _crowded(connection, table, view, oid) if rivals.has_seats(table) else 0
    chains = 0
    if crowded or table.dataset:  # with no datasets, only rivals can be in conflict
        select = "SELECT count(*) FROM linkgate.entity_conflicts WHERE link_table = %s"
        chains = scalar(connection, select, [table.name])
    return Published(
        links=scalar(connection, f"SELECT count(*) FROM {view}".encode()),
        **records(connection, _FIGURES_SQL, [table.name])[0],
        crowded_records=crowded,
        entity_conflicts=chains,
    )


def _crowded(connection: Connection, table: Table, view: str, oid: int) -> int:
    columns = connection.execute(KEY_COLUMNS_SQL.format(table=f"{oid}::oid").encode())
    seats = rivals.seats_sql(table, {name: type for name, type, *_ in columns})
    select = f"""
        SELECT count(*) FROM (
            SELECT FROM {view} AS link, unnest(ARRAY[{seats}]) AS "linkgate seat"
            GROUP BY "linkgate seat" COLLATE "C" HAVING count(*) > 1) AS shared"""
    return int(scalar(connection, select.encode()))
