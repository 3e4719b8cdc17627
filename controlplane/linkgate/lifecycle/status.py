"""Whether the gate is as it was deployed, and how far its chores lag. Only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import psycopg
from psycopg import sql

from linkgate.certificates import Standing, standing
from linkgate.database import Connection, records, scalar
from linkgate.database.tables import NAMES_SQL
from linkgate.errors import NoDatabase, Refused
from linkgate.lifecycle import manifest, scripts
from linkgate.lifecycle.manifest import Drift
from linkgate.lifecycle.published import Published, count_published
from linkgate.lifecycle.releases import this_release
from linkgate.plpython.rules.names import INTERNAL_ROLES, split_table_name
from linkgate.plpython.rules.policy import parse
from linkgate.plpython.rules.policy.audit_warning import audit_warning


@dataclass(frozen=True)
class TableStatus:
    name: str
    state: str  # guarded, detached or gone
    unadopted: int | None  # None where the table cannot be read
    published: Published | None = None


@dataclass
class Status:
    package: str
    installed_package: str | None
    same_release: bool
    standby: bool
    drift: list[Drift]
    warnings: list[str] = field(default_factory=list)
    tables: list[TableStatus] = field(default_factory=list)
    subscriber: bool = False
    policy_version: int | None = None
    audit: str | None = None  # as it works: durable, transactional or failing
    # A figure is None where drift keeps it from being read.
    unsealed_events: int | None = None
    seal_lag_seconds: float | None = None
    calibration_waiting: int | None = None
    calibration_bands_due: int | None = None
    calibration_lag_seconds: float | None = None
    review_open: int | None = None
    review_oldest_seconds: float | None = None
    # These two are None until a folder of checkpoints has been read.
    unsigned_events: int | None = None
    checkpoint_lag_seconds: float | None = None
    certificates: list[Standing] = field(default_factory=list)


def age_sql(moment: str) -> str:
    return f"greatest(round(extract(epoch FROM now() - {moment}), 3), 0)::float8"


def _backlog(table: str, first_event: str, count: str, age: str) -> str:
    first = f"(SELECT min({first_event}) FROM {table})"
    oldest = f"(SELECT at FROM linkgate.lineage WHERE id = {first})"
    return f"SELECT {count}, {age_sql(oldest)} AS {age} FROM {table}"


# As JSON, since a database that is yet to be upgraded lacks the column.
_WITHOUT_ENTITIES = """SELECT name FROM linkgate.guarded_tables AS guarded
                       WHERE to_jsonb(guarded) @> '{"entities_name_taken": true}' ORDER BY 1"""
_FIGURES = (
    _backlog(
        "linkgate.unsealed",
        "first_id",
        "coalesce(sum(cardinality(ids)), 0) AS unsealed_events",
        "seal_lag_seconds",
    ),
    _backlog("linkgate.review_items", "id", "count(*) AS review_open", "review_oldest_seconds"),
)
_CALIBRATION = f"""
    SELECT waiting AS calibration_waiting, bands_due AS calibration_bands_due,
           {age_sql("oldest")} AS calibration_lag_seconds
    FROM linkgate.calibration_lag"""


def status(connection: Connection) -> Status:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY")
        manifest.pin_settings(connection)
        release = manifest.last_install(connection)
        if not scalar(
            connection,
            "SELECT count(*) > 1 FROM pg_proc WHERE pronamespace = 'linkgate'::regnamespace",
        ):
            raise NoDatabase(
                "linkgate was uninstalled and its lineage kept. Run `linkgate install`."
            )
        if not release:
            raise Refused(manifest.WITHOUT_ROWS)
        found = Status(
            this_release(),
            release.get("package"),
            release.get("scripts") == scripts.release_hash(),
            scalar(connection, "SELECT pg_is_in_recovery()"),
            manifest.drift(connection),
        )
        found.subscriber = manifest.is_subscriber(connection)
        _read(connection, found)
        found.warnings += _warnings(connection, found, release)
        return found


def _read(connection: Connection, found: Status) -> None:
    if _code_has_drifted(found):
        found.warnings.append("Tables and calibration are not checked until the code is repaired.")
    else:
        for row in _try_query(connection, found, "SELECT linkgate._table_drift() AS drift"):
            found.drift += [Drift(**each) for each in row["drift"]]
        for row in _try_query(connection, found, _CALIBRATION):
            vars(found).update(row)
        if found.same_release:
            _read_certificates(connection, found)
    for query in _FIGURES:
        for row in _try_query(connection, found, query):
            vars(found).update(row)
    readable = not any(each.object.startswith("SEQUENCE") for each in found.drift)
    if readable and manifest.lagging_ids(connection):
        found.drift.append(Drift("SEQUENCE linkgate.event_ids", "is behind the lineage"))
    policy = scalar(
        connection,
        "SELECT body FROM linkgate.lineage WHERE kind = 'policy' ORDER BY id DESC LIMIT 1",
    )
    if policy:
        found.policy_version = policy["version"]
        _read_audit(connection, found, policy["document"]["gate"]["audit"])
        found.tables = list(_tables(connection, found, policy["document"]["tables"]))
        if found.same_release and not found.drift:
            listed = parse(policy["document"]).tables
            found.tables = [
                replace(each, published=count_published(connection, listed[each.name]))
                if each.state == "guarded"
                else each
                for each in found.tables
            ]


def _read_certificates(connection: Connection, found: Status) -> None:
    try:
        with connection.transaction():
            found.certificates = standing(connection)
    except psycopg.Error as error:
        found.warnings.append(f"The certificates cannot be read: {error.diag.message_primary}")


def _code_has_drifted(found: Status) -> bool:
    """Such code is neither believed nor run with this role's rights."""
    return any(each.object.startswith(("ROUTINE", "VIEW")) for each in found.drift)


def _try_query(connection: Connection, found: Status, query: Any) -> list[dict[str, Any]]:
    """Drift that is already on the list may make a query fail, which must not hide the list."""
    try:
        with connection.transaction():
            return records(connection, query)
    except psycopg.Error:
        if not found.drift:
            raise
        return []


def _read_audit(connection: Connection, found: Status, mode: str) -> None:
    for row in _try_query(
        connection,
        found,
        "SELECT audit_problem, audit_proven_on IS NOT NULL AS proven,"
        " audit_proven_on = (SELECT system_identifier FROM pg_control_system()) AS here"
        " FROM linkgate.settings",
    ):
        durable = mode == "durable" or (mode == "auto" and row["proven"])
        found.audit = "durable" if durable else "transactional"
        if mode == "auto" and not durable:
            found.warnings += filter(None, [audit_warning(parse({}), row["audit_problem"])])
        elif not durable or found.subscriber:
            return
        elif not row["here"]:
            found.warnings.append(
                "Durable audit was proven on another cluster. Run `linkgate install` to prove it."
            )
        elif found.same_release and not (found.standby or _code_has_drifted(found)):
            _probe_audit(connection, found)


def _probe_audit(connection: Connection, found: Status) -> None:
    for row in _try_query(connection, found, "SELECT linkgate._audit_problem() AS problem"):
        if row["problem"]:
            found.audit = "failing"
            found.warnings.append(
                f"Durable audit cannot connect, so a blocked write fails: {row['problem']}"
            )


def _tables(connection: Connection, found: Status, tables: dict[str, Any]) -> Iterator[TableStatus]:
    for row in _try_query(
        connection,
        found,
        f"""SELECT current_name AS name, detached, EXISTS (
                  SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                  WHERE nspname = (parse_ident(current_name))[1]::name
                    AND relname = (parse_ident(current_name))[2]::name) AS present,
                  (SELECT body ->> 'action' = 'adopted' OR body ->> 'has_rows' = 'false'
                   FROM linkgate.lineage WHERE kind = 'guard' AND link_table = lineage_name
                   ORDER BY id DESC LIMIT 1) AS adopted
           FROM linkgate.guarded_tables JOIN {NAMES_SQL} ON lineage_name = name
           ORDER BY 1""",
    ):
        name, unadopted = row["name"], None
        state = "gone" if not row["present"] else "detached" if row["detached"] else "guarded"
        if state == "guarded" and row["adopted"]:
            unadopted = 0  # known without a scan
        elif state == "guarded":
            count = sql.SQL("SELECT count(*) FROM {} WHERE {} IS NULL").format(
                sql.Identifier(*split_table_name(name)),
                sql.Identifier(tables[name]["columns"]["link_stamp"]),
            )
            unadopted = next((each["count"] for each in _try_query(connection, found, count)), None)
        yield TableStatus(name, state, unadopted)


def _warnings(connection: Connection, found: Status, release: dict[str, Any]) -> Iterator[str]:
    if not found.same_release:
        yield (
            f"The database has linkgate {found.installed_package} "
            f"({release.get('scripts', '')[:8]}) and this package is {found.package} "
            f"({scripts.release_hash()[:8]}). Run `linkgate install` from the newer of the two."
        )
    if release.get("server") != manifest.server_major(connection):
        yield (
            f"linkgate was installed on PostgreSQL {release.get('server')}, which prints queries "
            "differently, so those are not compared. Run `linkgate install`."
        )
    for table in found.tables:
        if table.state == "gone":
            yield (
                f"{table.name} is gone. Restore it and run `linkgate attach`, or deploy a policy "
                "without it."
            )
        elif table.state == "detached":
            yield f"{table.name} is detached and refuses writes. Run `linkgate attach`."
        elif table.unadopted:
            yield f"{table.name} has rows that the gate has not judged. Run `linkgate adopt`."
        if table.published and table.published.crowded_records:
            yield f"{table.name} publishes links that are rivals. Run `linkgate reconcile`."
    for row in _try_query(connection, found, _WITHOUT_ENTITIES):
        yield (
            f"{row['name']} has no view of its entities, as something else had that view's name. "
            "Rename it, and run `linkgate install`."
        )
    if scalar(connection, "SELECT current_setting('event_triggers', true) = 'off'"):
        yield "event_triggers is off, which turns off the DDL guard. Set it to on."
    for member, role in connection.execute(
        "SELECT DISTINCT pg_get_userbyid(member), pg_get_userbyid(roleid) FROM pg_auth_members"
        " WHERE pg_get_userbyid(roleid) = ANY (%s) ORDER BY 1, 2",
        [[*INTERNAL_ROLES, "pg_write_all_data"]],
    ):
        yield f"Role {member} is a member of {role}, and so can go round the gate."
