"""Detaches a table for DDL that the guard refuses, and attaches it again."""

from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.transactions import with_lock_retries


def detach(connection: Connection, table: str, note: str) -> dict[str, Any]:
    query = "SELECT linkgate.detach(%s, %s)"
    return dict(with_lock_retries(connection, lambda: scalar(connection, query, [table, note])))


def attach(connection: Connection, table: str, note: str) -> dict[str, Any]:
    query = "SELECT linkgate.attach(%s, %s)"
    return dict(with_lock_retries(connection, lambda: scalar(connection, query, [table, note])))
