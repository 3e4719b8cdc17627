"""Makes a promoted copy fit to take writes."""

from dataclasses import dataclass

from psycopg import sql

from linkgate.database import Connection, records, scalar
from linkgate.errors import NoDatabase, Refused
from linkgate.lifecycle import manifest, scripts
from linkgate.lifecycle.install import check_release, install, run_as_owner
from linkgate.lifecycle.prerequisites import require_superuser

# The old primary may have used ids that never arrived, and clients or DB1 may still hold them.
SKIPPED_IDS = 1_000_000_000

_OWNED_SEQUENCES = """
    SELECT relation::regclass::text AS "table", attname::text AS "column",
           seqincrement > 0 AS rises, seqrelid::regclass::text AS sequence
    FROM linkgate._guarded_relations AS guarded
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = guarded.relation
    JOIN pg_sequence ON classid = 'pg_class'::regclass AND objid = seqrelid
    JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
    ORDER BY 1, 2"""


@dataclass(frozen=True)
class TakenOver:
    next_event_id: int
    sequences: dict[str, int]  # those of guarded tables that were behind, and where they now stand
    audit_problem: str | None


def take_over(connection: Connection) -> TakenOver:
    """Safe to repeat. Overrides default_transaction_read_only for this connection."""
    require_superuser(connection, "takeover")
    if scalar(connection, "SELECT pg_is_in_recovery()"):
        raise NoDatabase("This server is a standby. Promote it first, as with `pg_ctl promote`.")
    if manifest.is_subscriber(connection):
        raise Refused(
            "The lineage still arrives here by logical replication. Stop the writers, let the "
            "copy catch up, and DROP SUBSCRIPTION. Nothing was changed."
        )
    if not manifest.last_install(connection):
        raise Refused(
            "This copy has no lineage, so its links have no history. Only a subscriber to all "
            "tables, or a full restore, can take over. Nothing was changed."
        )
    release = check_release(connection)
    connection.execute("SET default_transaction_read_only = off")
    last_id = scalar(
        connection,
        "SELECT setval('linkgate.event_ids', greatest(max(id),"
        " (SELECT last_value FROM linkgate.event_ids)) + %s) FROM linkgate.lineage",
        [SKIPPED_IDS],
    )
    moved = {
        owned["sequence"]: value
        for owned in records(connection, _OWNED_SEQUENCES)
        if (value := _catch_up(connection, **owned)) is not None
    }
    if release.get("scripts") == scripts.release_hash():
        install(connection)
    else:  # a failover is no time for an upgrade, so the database's own code does the rest
        with connection.transaction():
            run_as_owner(connection, "deploy.policy.installed", None)
    problem = scalar(connection, "SELECT audit_problem FROM linkgate.settings")
    return TakenOver(last_id + 1, moved, problem)


def _catch_up(
    connection: Connection, table: str, column: str, rises: bool, sequence: str
) -> int | None:
    furthest, passes = ("max", ">=") if rises else ("min", "<=")
    query = sql.SQL(
        "SELECT setval({name}, used) FROM {sequence}, (SELECT {furthest}({column}) FROM {table})"
        " AS link (used) WHERE used {passes} last_value AND NOT (is_called AND used = last_value)"
    ).format(
        name=sequence,
        sequence=sql.SQL(sequence),
        furthest=sql.SQL(furthest),
        column=sql.Identifier(column),
        table=sql.SQL(table),
        passes=sql.SQL(passes),
    )
    value: int | None = scalar(connection, query)
    return value
