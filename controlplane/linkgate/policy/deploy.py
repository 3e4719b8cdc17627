"""Puts a policy in force, or writes the SQL that would."""

import json
from dataclasses import dataclass

from linkgate.database import Connection, scalar
from linkgate.database.transactions import LOCK_TIMEOUT, PATIENCE, with_lock_retries
from linkgate.errors import BadInput
from linkgate.plpython.rules.link_keys import literal
from linkgate.plpython.rules.names import is_storable
from linkgate.plpython.rules.policy import Policy
from linkgate.plpython.rules.policy.changes import Change
from linkgate.policy.versions import current_audit_warning, current_version, read_version

_SCRIPT = """\
-- Deploys a linkgate policy, whole or not at all. Run it as a member of linkgate_admin.
DO {tag}
DECLARE
    deadline timestamptz := clock_timestamp() + interval '{patience:g} seconds';
    usual_timeout text := current_setting('lock_timeout');
    result jsonb;
BEGIN
    -- Writers queue behind DDL that waits for a lock, so it gives way and tries again.
    PERFORM set_config('lock_timeout', '{lock_timeout}', true);
    WHILE result IS NULL LOOP
        BEGIN
            result := linkgate.deploy_policy({arguments});
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= deadline THEN
                RAISE;
            END IF;
            PERFORM pg_sleep(0.5 + random());
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', usual_timeout, true);
    RAISE NOTICE 'linkgate policy version % is in force', result ->> 'version';
END
{tag};
"""


@dataclass(frozen=True)
class Deployed:
    version: int
    changed: bool
    amendment: bool
    changes: list[Change]
    to_adopt: list[str]  # newly guarded tables that have rows
    audit_warning: str | None = None


def deploy(
    connection: Connection,
    policy: Policy,
    reason: str,
    *,
    source: str | None = None,
    amend: bool = False,
    replaces: int | None = None,
    patience: float = PATIENCE,
) -> Deployed:
    """Refused unless `replaces`, by default the version in force at the call, is still in force."""
    _check_reason(reason)
    if replaces is None:
        replaces = current_version(connection)
    arguments = [json.dumps(policy.document), reason, amend, replaces, source]

    def work() -> Deployed:
        result = scalar(
            connection, "SELECT linkgate.deploy_policy(%s, %s, %s, %s::int4, %s)", arguments
        )
        return Deployed(
            result["version"],
            result["changed"],
            result["amendment"],
            [Change(**change) for change in result["changes"]],
            _guarded_with_rows(connection) if result["changed"] else [],
            current_audit_warning(connection),
        )

    return with_lock_retries(connection, work, patience)


def revert(
    connection: Connection,
    version: int,
    reason: str,
    *,
    amend: bool = False,
    replaces: int | None = None,
    patience: float = PATIENCE,
) -> Deployed:
    """Deploy an earlier policy as a new version. Like any deploy, it lifts no factor."""
    _check_reason(reason)
    earlier = read_version(connection, version)
    return deploy(
        connection,
        earlier.policy,
        f"Revert to version {version}: {reason}",
        source=earlier.source,
        amend=amend,
        replaces=replaces,
        patience=patience,
    )


def deploy_script(
    policy: Policy,
    reason: str,
    *,
    source: str | None = None,
    amend: bool = False,
    replaces: int | None = None,
    patience: float = PATIENCE,
) -> str:
    """One ASCII statement, which may run inside a migration tool's own transaction."""
    _check_reason(reason)
    named = {
        "reason": _ascii_literal(reason),
        "amend": str(amend).lower(),
        "replaces": "NULL" if replaces is None else str(replaces),
        "document": _ascii_literal(json.dumps(policy.document, indent=2)),
        "source": "NULL" if source is None else _ascii_literal(source),
    }
    arguments = ",".join(f"\n{' ' * 16}{name} => {value}" for name, value in named.items())
    tag = "$linkgate$"
    while tag in arguments:
        tag = f"{tag[:-1]}_$"
    return _SCRIPT.format(
        tag=tag, patience=patience, lock_timeout=LOCK_TIMEOUT, arguments=arguments
    )


def _check_reason(reason: str) -> None:
    if not reason.strip() or not is_storable(reason):
        raise BadInput("The reason is blank or is not text. Say why with -m: the lineage keeps it.")


def _ascii_literal(text: str) -> str:
    return "".join(c if c == "\n" or " " <= c <= "~" else f"\\U{ord(c):08X}" for c in literal(text))


def _guarded_with_rows(connection: Connection) -> list[str]:
    rows = connection.execute(
        "SELECT coalesce(body ->> 'name', name) AS name"
        " FROM linkgate.guarded_tables JOIN linkgate.lineage ON id = guard_event"
        " WHERE id > (SELECT max(event_id) FROM linkgate.policies)"
        " AND (body ->> 'has_rows')::boolean ORDER BY name"
    )
    return [name for (name,) in rows]
