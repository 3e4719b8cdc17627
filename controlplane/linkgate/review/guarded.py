"""What only the guarded table can tell. The rest of a link is read from the lineage, and can be
shown while the table is detached.
"""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from linkgate.database import Connection, scalar
from linkgate.plpython.rules.link_keys import quote
from linkgate.plpython.rules.names import PUBLISHED
from linkgate.plpython.rules.policy import Table

_DETACHED = "LG012"


def count_published(connection: Connection, table: Table) -> int | None:
    view = f"{quote(table.schema)}.{quote(table.relation + PUBLISHED)}".replace("%", "%%")
    count: int | None = _if_attached(connection, f"SELECT count(*) FROM {view}", [])
    return count


def standing_rivals(connection: Connection, table: Table, key: Any) -> list[Any]:
    """Their keys."""
    query = "SELECT linkgate.rivals(%s::regclass, %s)"
    return [each["key"] for each in _if_attached(connection, query, [table.name, Jsonb(key)]) or ()]


def with_datasets(connection: Connection, table: Table, keys: Sequence[Any]) -> Sequence[Any]:
    """Each key with the dataset columns that lie outside it."""
    if table.identity == table.key:
        return keys
    query = "SELECT linkgate._identities(%s::regclass, %s)"
    return _if_attached(connection, query, [table.name, Jsonb(list(keys))]) or keys


def _if_attached(connection: Connection, query: str, values: Sequence[Any]) -> Any:
    try:
        with connection.transaction():
            return scalar(connection, query, values)
    except psycopg.Error as error:
        if error.sqlstate != _DETACHED:
            raise
        return None
