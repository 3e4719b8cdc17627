"""Installs, upgrades and repairs schema linkgate, in one transaction."""

import json
import tomllib
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from psycopg import errors

from linkgate import scripts
from linkgate.database import Connection, scalar
from linkgate.ddl import PATIENCE, with_lock_retries
from linkgate.errors import NoDatabase, Refused
from linkgate.policy_file import starter_policy

OLDEST_SERVER = 15
_INSTALL_LOCK = int.from_bytes(b"linkgate")


@dataclass(frozen=True)
class Installed:
    migrations: list[str]
    code_hash: str
    code_changed: bool
    policy_version: int | None
    audit_problem: str | None


def install(
    connection: Connection,
    starter: bool = False,
    audit_role: str | None = None,
    patience: float = PATIENCE,
) -> Installed:
    _check_server(connection)
    return with_lock_retries(
        connection, lambda: _install(connection, starter, audit_role), patience
    )


def _check_server(connection: Connection) -> None:
    major = connection.info.server_version // 10000
    if major < OLDEST_SERVER:
        raise NoDatabase(f"This is PostgreSQL {major}. Upgrade it to {OLDEST_SERVER} or later.")
    if not scalar(connection, "SELECT rolsuper FROM pg_roles WHERE rolname = current_user"):
        raise NoDatabase(
            "Only a superuser can create PL/Python functions, and this role is not one. "
            "Run `linkgate install` as a superuser; later commands need only linkgate's roles."
        )
    if not scalar(connection, "SELECT true FROM pg_available_extensions WHERE name = 'plpython3u'"):
        raise NoDatabase(_without_plpython(major, "is not installed"))


def _without_plpython(major: int, problem: str) -> str:
    return (
        f"This server's plpython3u {problem}. Install it (Debian: postgresql-plpython3-{major}; "
        f"Red Hat: postgresql{major}-plpython3), or use `linkgate server start`. "
        "Most managed hosts do not offer it."
    )


def _install(connection: Connection, starter: bool, audit_role: str | None) -> Installed:
    connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")
    connection.execute("SET LOCAL client_min_messages = warning")
    connection.execute("SET LOCAL standard_conforming_strings = on")
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_INSTALL_LOCK])
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
    except (errors.UndefinedFile, errors.FeatureNotSupported) as error:
        major = connection.info.server_version // 10000
        raise NoDatabase(_without_plpython(major, f"cannot be loaded ({error})")) from error
    _apply(connection, scripts.script("roles.sql"))
    applied = _migrate(connection)
    if audit_role is not None:
        connection.execute("UPDATE linkgate.settings SET audit_role = nullif(%s, '')", [audit_role])
    for script in scripts.definitions():
        _apply(connection, script)
    code_changed = _run(connection, "deploy.installed", version("linkgate"))
    if starter:
        _add_starter(connection)
    return Installed(
        applied,
        scripts.code_hash(),
        code_changed,
        scalar(connection, "SELECT max(version) FROM linkgate.policies"),
        scalar(connection, "SELECT audit_problem FROM linkgate.settings"),
    )


def _apply(connection: Connection, script: scripts.Script) -> None:
    connection.execute(script.text.encode())


def _run(connection: Connection, entry: str, *arguments: str) -> Any:
    """As the owner, like every other call into the gate."""
    connection.execute("SET LOCAL ROLE linkgate_owner")
    result = scalar(
        connection, "SELECT linkgate._run(%s, VARIADIC %s::text[])", [entry, list(arguments)]
    )
    connection.execute("RESET ROLE")
    return result


def _migrate(connection: Connection) -> list[str]:
    if scalar(connection, "SELECT to_regnamespace('linkgate')") is None:
        connection.execute(
            "CREATE SCHEMA linkgate;"
            " CREATE TABLE linkgate.migrations (name text PRIMARY KEY, hash text NOT NULL)"
        )
    elif not scalar(
        connection,
        "SELECT nspowner = 'linkgate_owner'::regrole OR rolsuper"
        " FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner"
        " WHERE nspname = 'linkgate' AND to_regclass('linkgate.migrations') IS NOT NULL",
    ):
        raise Refused(
            "A schema named linkgate exists that linkgate does not own. If it is linkgate's, run "
            "ALTER SCHEMA linkgate OWNER TO linkgate_owner; otherwise rename it. Then install again."
        )
    done = dict(connection.execute("SELECT name, hash FROM linkgate.migrations").fetchall())
    known = {script.name: script for script in scripts.migrations()}
    for name, hash in done.items():
        if name not in known or known[name].hash != hash:
            raise Refused(
                f"This database was migrated by a newer or different linkgate ({name}). "
                "Upgrade the linkgate package; nothing was changed."
            )
    pending = [script for name, script in known.items() if name not in done]
    for script in pending:
        _apply(connection, script)
        connection.execute(
            "INSERT INTO linkgate.migrations VALUES (%s, %s)", [script.name, script.hash]
        )
    return [script.name for script in pending]


def _add_starter(connection: Connection) -> None:
    """Adds the three tables to the policy in force, if there is one, and changes nothing else."""
    _apply(connection, scripts.script("starter.sql"))
    source: str | None = starter_policy()
    document = tomllib.loads(starter_policy())
    current = scalar(connection, "SELECT document FROM linkgate.policies ORDER BY version DESC")
    if current is not None:
        document, source = current | {"tables": document["tables"] | current["tables"]}, None
    connection.execute(
        "SELECT linkgate.deploy_policy(%s, 'Guard the starter tables', source => %s)",
        [json.dumps(document), source],
    )
