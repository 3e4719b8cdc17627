"""Renames a guarded table, with its history."""

from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.tables import full_name
from linkgate.database.transactions import PATIENCE, with_lock_retries
from linkgate.plpython.rules.names import INTERNAL_ROLES

# Grants follow a table to another schema, but are of no use without USAGE on that.
_SHUT_OUT_SQL = """
    SELECT ARRAY(
        SELECT DISTINCT grantee::regrole::text
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, aclexplode(relacl)
        WHERE ARRAY[nspname, relname]::text[] IN (SELECT parse_ident(unnest(%s::text[])))
          AND grantee <> 0 AND grantee::regrole::text <> ALL (%s)
          AND NOT has_schema_privilege(grantee, relnamespace, 'USAGE')
        ORDER BY 1)"""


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
            result = dict(scalar(connection, "SELECT linkgate.rename(%s, %s, %s)", arguments))
            values = [[result["table"], *result["views"]], list(INTERNAL_ROLES)]
            return result | {"roles_shut_out": scalar(connection, _SHUT_OUT_SQL, values)}

    return with_lock_retries(connection, work, patience) | {"dry_run": dry_run}
