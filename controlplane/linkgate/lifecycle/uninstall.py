"""Takes the gate out of a database, and keeps every user's row."""

from dataclasses import dataclass

from psycopg import sql

from linkgate.database import Connection, scalar
from linkgate.database.transactions import PATIENCE, with_lock_retries
from linkgate.errors import NoDatabase
from linkgate.lifecycle import manifest, releases
from linkgate.lifecycle.dependants import drop
from linkgate.lifecycle.install import begin_change, drop_event_triggers, run_as_owner
from linkgate.lifecycle.prerequisites import require_superuser
from linkgate.plpython.rules.names import split_table_name

_KEEPS_HISTORY = "ROUTINE linkgate._refuse_rewriting_history()"


@dataclass(frozen=True)
class Uninstalled:
    tables: list[str]
    lineage_kept: bool


def uninstall(
    connection: Connection, drop_lineage: bool = False, patience: float = PATIENCE
) -> Uninstalled:
    require_superuser(connection, "uninstall")
    return with_lock_retries(connection, lambda: _uninstall(connection, drop_lineage), patience)


def _uninstall(connection: Connection, drop_lineage: bool) -> Uninstalled:
    if not begin_change(connection):
        raise NoDatabase("linkgate is not installed in this database, so nothing was changed.")
    if scalar(connection, "SELECT to_regclass('linkgate.lineage')"):
        release = manifest.last_install(connection).get("package", "")
        if releases.is_later(release):
            raise releases.too_new(release)
    drop_event_triggers(connection)
    tables = []
    if scalar(connection, "SELECT to_regproc('linkgate._run')"):
        tables = run_as_owner(connection, "deploy.policy.uninstalling")
    for schema in {split_table_name(name)[0] for name in tables}:
        if scalar(connection, "SELECT to_regnamespace(quote_ident(%s))", [schema]):
            revoke = sql.SQL(
                "REVOKE USAGE ON SCHEMA {} FROM linkgate_reader,"
                " linkgate_reviewer, linkgate_auditor, linkgate_admin"
            )
            connection.execute(revoke.format(sql.Identifier(schema)))
    code = [
        name
        for name in manifest.live(connection)
        if name.startswith(("ROUTINE ", "VIEW ")) and name != _KEEPS_HISTORY
    ]
    drop(connection, ["SCHEMA linkgate"] if drop_lineage else code)
    return Uninstalled(tables, not drop_lineage)
