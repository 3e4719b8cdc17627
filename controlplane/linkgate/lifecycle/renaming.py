"""Renames a guarded table, with its history."""

from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.tables import full_name
from linkgate.database.transactions import PATIENCE, with_lock_retries


def rename(
    connection: Connection,
    table: str,
    new_name: str,
    note: str,
    *,
    dry_run: bool = False,
    patience: float = PATIENCE,
) -> dict[str, Any]:
    arguments = [full_name(connection, table), new_name, note]

    def work() -> dict[str, Any]:
        with connection.transaction(force_rollback=dry_run):
            return dict(scalar(connection, "SELECT linkgate.rename(%s, %s, %s)", arguments))

    return with_lock_retries(connection, work, patience) | {"dry_run": dry_run}
