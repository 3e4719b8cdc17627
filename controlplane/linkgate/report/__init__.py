"""One HTML file on a database: its published tables, verification, calibration and review."""

from collections.abc import Callable
from pathlib import Path

import psycopg

from linkgate.audit.disk import atomic_file
from linkgate.audit.snapshot import set_local, snapshot
from linkgate.audit.verify import Verification, verify
from linkgate.database import Connection
from linkgate.errors import LinkgateError
from linkgate.pages import render
from linkgate.report import data

MATCHERS = 12


def write_report(
    connection: Connection,
    path: Path,
    check: Callable[[Connection], Verification] | None = verify,
    matchers: int = MATCHERS,
    title: str | None = None,
) -> Verification | None:
    """Needs linkgate_auditor. `check` runs in the snapshot that the figures are read from."""
    from linkgate.report import sections  # loads matplotlib, which would slow `linkgate --help`

    with atomic_file(path) as file, snapshot(connection):
        set_local(connection, {"DateStyle": "ISO", "TimeZone": "UTC"})
        ((database, role, now),) = connection.execute(
            "SELECT current_database(), current_user, now()"
        )
        over = data.period(connection) or data.Period(now, now)
        result = check(connection) if check else None
        parts: dict[str, Callable[[], str]] = {
            "Published links": lambda: sections.published_tables(connection),
            "Decisions": lambda: sections.decisions(connection, over),
            "Reliability": lambda: sections.reliability(connection, matchers),
            "Factors": lambda: sections.factors(connection, over, matchers),
            "Review backlog": lambda: sections.backlog(connection),
        }
        page = render(
            "report/page.html",
            title=title or f"linkgate report: {database}",
            role=role,
            now=now,
            over=over,
            result=result,
            sections={heading: _section(connection, part) for heading, part in parts.items()},
        )
        file.write(page.encode())
    return result


def _section(connection: Connection, build: Callable[[], str]) -> str:
    """A tampered event can break a view, and that is when the rest of the report matters most."""
    try:
        with connection.transaction():
            return build()
    except (psycopg.DatabaseError, LinkgateError, TypeError, ValueError) as error:
        if isinstance(error, psycopg.OperationalError | psycopg.errors.InsufficientPrivilege):
            raise
        return render("report/unreadable.html", problem=str(error).splitlines()[0])
