"""A tour of the gate on a throwaway server. Every result that it prints is checked."""

import tomllib
from pathlib import Path
from textwrap import indent

from psycopg.types.json import Jsonb

from linkgate.audit.sealing import seal
from linkgate.audit.verify import verify
from linkgate.database import Connection, connect, scalar
from linkgate.demo import rivals
from linkgate.demo.certificate import show_certificate
from linkgate.demo.decisions import show_decisions
from linkgate.demo.matchers import ACCURACY, show_calibration
from linkgate.demo.narration import TABLE, Say, require
from linkgate.lifecycle.install import install
from linkgate.policy.file import starter_policy
from linkgate.report import write_report
from linkgate.server import Server, temporary_server


def run_demo(say: Say, report: Path | None = None) -> None:
    """Raises Refused at the first result that is not as the demo says."""
    with temporary_server(settings={"fsync": "off"}) as server:
        _create(server, "demo")
        with connect(server.dsn("demo")) as connection:
            _set_up(connection)
            say(f"linkgate guards {TABLE} on a throwaway PostgreSQL {server.version}.")
            show_decisions(connection, say)
            show_calibration(connection, say)
            rivals.show_rivals(connection, say)
            _show_verification(connection, say)
        _create(server, "copy", "demo")
        with connect(server.dsn("copy")) as connection:
            show_tampering(connection, say)
        with connect(server.dsn("demo")) as connection:
            show_certificate(connection, say)
            if report:
                connection.execute("SET ROLE linkgate_auditor")
                write_report(connection, report, title="linkgate report: the demo's synthetic data")
                say(f"\nWrote {report}.")


def _create(server: Server, name: str, template: str = "template0") -> None:
    with connect(server.dsn()) as connection:
        connection.execute(f'CREATE DATABASE "{name}" TEMPLATE "{template}"')


def _set_up(connection: Connection) -> None:
    install(connection, starter=True)
    policy = tomllib.loads(starter_policy())
    policy["matchers"] = {name: {} for name in ACCURACY}
    policy["tables"][rivals.TABLE] |= rivals.SETTINGS
    connection.execute(
        "SELECT linkgate.deploy_policy(%s, 'Declare two matchers', amend => true)", [Jsonb(policy)]
    )


def _show_verification(connection: Connection, say: Say) -> None:
    say("\n8. The lineage is sealed. An auditor recomputes every hash, factor and score.")
    seal(connection)
    connection.execute("SET ROLE linkgate_auditor")
    result = verify(connection)
    require(result.ok and not result.unsealed, "a sealed and sound lineage", result)
    say(
        f"   => Verified: {result.events:,} events, {result.factors:,} factors, "
        f"{result.scores:,} scores and {result.links:,} stored links."
    )


def show_tampering(connection: Connection, say: Say) -> None:
    event = scalar(connection, "SELECT min(event_id) FROM linkgate.decisions WHERE score = 92")
    edit = (
        "ALTER EVENT TRIGGER linkgate_guard_end DISABLE;\n"
        "ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only;\n"
        "UPDATE linkgate.lineage SET body = "
        f"""replace(body::text, '"score":92', '"score":99')::json\n  WHERE id = {event};"""
    )
    say(f"\n9. In a copy of the database, a superuser raises a past score.\n{indent(edit, '   ')}")
    connection.execute(edit)
    connection.execute("ALTER TABLE linkgate.lineage ENABLE ALWAYS TRIGGER append_only")
    connection.execute("ALTER EVENT TRIGGER linkgate_guard_end ENABLE ALWAYS")
    connection.execute("SET ROLE linkgate_auditor")
    problems = verify(connection).problems
    require(problems and problems[0].event_id == event, f"event {event} to fail", problems)
    say(f"   => FAILED, as it should: event {event}: {problems[0].message}.")
