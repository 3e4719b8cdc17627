"""Installs, upgrades and repairs schema linkgate, in one transaction."""

import json
from dataclasses import dataclass
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.transactions import PATIENCE, with_lock_retries
from linkgate.errors import BadInput, Refused
from linkgate.lifecycle import dependants, manifest, releases, scripts
from linkgate.lifecycle.manifest import Manifest
from linkgate.lifecycle.prerequisites import check_server, load_python
from linkgate.lifecycle.starter import Starter, add_starter
from linkgate.policy.versions import current_audit_warning

_INSTALL_LOCK = int.from_bytes(b"linkgate")


@dataclass(frozen=True)
class Installed:
    migrations: list[str]
    code_hash: str
    code_changed: bool
    policy_version: int | None
    audit_problem: str | None
    repairs: list[str]
    starter: Starter | None = None
    audit_warning: str | None = None


def install(
    connection: Connection,
    starter: bool = False,
    audit_role: str | None = None,
    patience: float = PATIENCE,
) -> Installed:
    check_server(connection)
    return with_lock_retries(
        connection, lambda: _install(connection, starter, audit_role), patience
    )


def begin_change(connection: Connection) -> bool:
    """Wait for any other install, and say whether schema linkgate is there."""
    manifest.pin_settings(connection)
    connection.execute("SET LOCAL client_min_messages = warning")
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_INSTALL_LOCK])
    is_ours = scalar(
        connection,
        "SELECT (rolname = 'linkgate_owner' OR rolsuper)"
        " AND to_regclass('linkgate.migrations') IS NOT NULL"
        " FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner WHERE nspname = 'linkgate'",
    )
    if is_ours is False:
        raise Refused(
            "A schema named linkgate exists that linkgate does not own. If it is linkgate's, run "
            "ALTER SCHEMA linkgate OWNER TO linkgate_owner; otherwise rename it. Then try again."
        )
    return bool(is_ours)


def _install(connection: Connection, starter: bool, audit_role: str | None) -> Installed:
    exists = begin_change(connection)
    before = check_release(connection) if exists else {}
    if audit_role and not scalar(connection, "SELECT to_regrole(quote_ident(%s))", [audit_role]):
        raise BadInput(f"There is no role {audit_role}. Create it with LOGIN, then install again.")
    release = {
        "package": releases.this_release(),
        "scripts": scripts.release_hash(),
        "server": manifest.server_major(connection),
    }
    same = release.items() <= before.items()
    drift = manifest.drift(connection) if same else []
    applied, event = [], None
    if drift or not same or _changes_audit_role(connection, audit_role):
        with connection.transaction():  # or the guard would take its grants for the next GRANT's
            applied = _apply_release(connection, exists, audit_role)
        found = manifest.live(connection)
        logged = release | {"manifest": manifest.digest(found)}
        if not manifest.is_subscriber(connection):
            manifest.record(connection, found)
            event = None if logged.items() <= before.items() else json.dumps(logged)
    else:
        load_python(connection)  # a dump may have been restored on another server
    repairs = [str(each) for each in drift]
    if highest := manifest.lagging_ids(connection):
        connection.execute("SELECT setval('linkgate.event_ids', %s)", [highest])
        repairs.append("SEQUENCE linkgate.event_ids: is behind the lineage")
    is_new_code = before.get("scripts") != release["scripts"]
    mended = run_as_owner(connection, "deploy.policy.installed", event, json.dumps(is_new_code))
    starter_tables = add_starter(connection) if starter else None
    return Installed(
        applied,
        scripts.code_hash(),
        is_new_code,
        scalar(connection, "SELECT max(version) FROM linkgate.policies"),
        scalar(connection, "SELECT audit_problem FROM linkgate.settings"),
        repairs + mended,
        starter_tables,
        current_audit_warning(connection),
    )


def _changes_audit_role(connection: Connection, audit_role: str | None) -> bool:
    current = "SELECT coalesce(audit_role, '') FROM linkgate.settings"
    return audit_role is not None and audit_role != scalar(connection, current)


def check_release(connection: Connection) -> dict[str, Any]:
    """The latest install event, unless it or a migration comes from a later linkgate."""
    done = dict(connection.execute("SELECT name, hash FROM linkgate.migrations").fetchall())
    if not done:
        raise Refused(
            f"{manifest.WITHOUT_ROWS} To start afresh, run `linkgate uninstall --drop-lineage` on "
            "this very database."
        )
    known = {script.name: script.hash for script in scripts.migrations()}
    release = manifest.last_install(connection)
    if releases.is_later(release.get("package")):
        raise releases.too_new(release["package"])
    for name, hash in done.items():
        if known.get(name) != hash:
            raise releases.too_new(name)
    return release


def _apply_release(connection: Connection, exists: bool, audit_role: str | None) -> list[str]:
    """Bring schema linkgate to this release. Returns the migrations that it took."""
    drop_event_triggers(connection)
    load_python(connection)
    _apply(connection, scripts.script("roles.sql"))
    wanted = None
    if exists:
        wanted = _fresh_manifest(connection)
        _stop_writers(connection)
    else:
        _create_schema(connection)
    applied = _migrate(connection)
    obsolete = _obsolete(connection, wanted) if wanted else []
    aside = dependants.set_aside(connection) if obsolete else []
    dependants.drop(connection, obsolete)
    if audit_role is not None:
        connection.execute("UPDATE linkgate.settings SET audit_role = nullif(%s, '')", [audit_role])
    for script in scripts.definitions():
        _apply(connection, script)
    dependants.put_back(connection, aside)
    _apply(connection, scripts.script("event_triggers.sql"))
    return applied


def drop_event_triggers(connection: Connection) -> None:
    """Other sessions keep theirs until this transaction commits."""
    for name in manifest.live(connection):
        if name.startswith("EVENT TRIGGER "):
            connection.execute(f"DROP {name}".encode())


def _fresh_manifest(connection: Connection) -> Manifest:
    """What a first install would make: tried with the real schema set aside, and rolled back."""
    with connection.transaction(force_rollback=True):
        connection.execute("ALTER SCHEMA linkgate RENAME TO linkgate_set_aside")
        _create_schema(connection)
        _migrate(connection)
        for script in scripts.definitions():
            _apply(connection, script)
        return manifest.live(connection)


def _stop_writers(connection: Connection) -> None:
    """So that no statement begins under one version of the code and ends under another."""
    for (table,) in connection.execute(
        "SELECT DISTINCT coalesce(pg_partition_root(tgrelid), tgrelid::regclass)::text"
        " FROM pg_trigger WHERE starts_with(tgname, '~linkgate_') ORDER BY 1"
    ).fetchall():
        connection.execute(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE".encode())


def _obsolete(connection: Connection, wanted: Manifest) -> list[str]:
    """What is stray or obsolete, or too different to replace. Never a table."""
    found = manifest.live(connection)

    def differs(name: str, aspect: str) -> bool:
        return bool(wanted.get(name, {}).get(aspect) != found.get(name, {}).get(aspect))

    if damaged := sorted(name for name in wanted.keys() | found if differs(name, "structure")):
        raise Refused(
            f"These hold data and are not as linkgate made them: {', '.join(damaged)}. Undo the "
            "change, move a stray table out of the schema, or restore from a backup. "
            "Nothing was changed."
        )
    for name in found:
        if differs(name, "row security"):
            off = "DISABLE ROW LEVEL SECURITY, NO FORCE ROW LEVEL SECURITY"
            connection.execute(f"ALTER {name} {off}".encode())
    return [
        name
        for name in found
        if name not in wanted
        or (differs(name, "signature") and not _only_gains_columns(name, wanted, found))
    ]


def _only_gains_columns(name: str, wanted: Manifest, found: Manifest) -> bool:
    """CREATE OR REPLACE can add columns at a view's end."""
    columns = found[name]["signature"]
    return name.startswith("VIEW ") and wanted[name]["signature"][: len(columns)] == columns


def _apply(connection: Connection, script: scripts.Script) -> None:
    connection.execute(script.text.encode())


def run_as_owner(connection: Connection, entry: str, *arguments: str | None) -> Any:
    """As the owner, like every other call into the gate."""
    connection.execute("SET LOCAL ROLE linkgate_owner")
    result = scalar(
        connection, "SELECT linkgate._run(%s, VARIADIC %s::text[])", [entry, list(arguments)]
    )
    connection.execute("RESET ROLE")
    return result


def _create_schema(connection: Connection) -> None:
    connection.execute(
        "CREATE SCHEMA linkgate;"
        " CREATE TABLE linkgate.migrations (name text PRIMARY KEY, hash text NOT NULL)"
    )


def _migrate(connection: Connection) -> list[str]:
    done = {name for (name,) in connection.execute("SELECT name FROM linkgate.migrations")}
    pending = [script for script in scripts.migrations() if script.name not in done]
    for script in pending:
        _apply(connection, script)
        connection.execute(
            "INSERT INTO linkgate.migrations VALUES (%s, %s)", [script.name, script.hash]
        )
    return [script.name for script in pending]
