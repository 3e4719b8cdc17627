"""One HTML file on a database: its verification, decisions, calibration and review backlog."""

from collections.abc import Callable, Iterable
from pathlib import Path

import psycopg

from linkgate.audit.disk import atomic_file
from linkgate.audit.snapshot import pin, snapshot
from linkgate.audit.verify import Verification, verify
from linkgate.database import Connection
from linkgate.report import data
from linkgate.report.markup import Html, document, tag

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
        pin(connection, {"DateStyle": "ISO", "TimeZone": "UTC"})
        ((database, role, now),) = connection.execute(
            "SELECT current_database(), current_user, now()"
        )
        over = data.period(connection) or data.Period(now, now)
        result = check(connection) if check else None
        title = title or f"linkgate report: {database}"
        parts = {
            "Decisions": sections.decisions(connection, over),
            "Reliability": sections.reliability(connection, matchers),
            "Factors": sections.factors(connection, over, matchers),
            "Review backlog": sections.backlog(connection),
        }
        page = document(
            title,
            tag("h1", title),
            sections.note(
                *("Written by ", role, " on ", now, ". Events run from ", over.start),
                *(" to ", over.end, "."),
            ),
            sections.verification(result),
            *(_section(connection, heading, blocks) for heading, blocks in parts.items()),
        )
        file.write(page.encode())
    return result


def _section(connection: Connection, heading: str, blocks: Iterable[Html]) -> Html:
    """A tampered event can break a view, and that is when the rest of the report matters most."""
    try:
        with connection.transaction():
            return tag("section", tag("h2", heading), *blocks)
    except (psycopg.DataError, TypeError, ValueError) as error:
        problem = f"The lineage holds an event that cannot be shown: {str(error).splitlines()[0]}"
        return tag("section", tag("h2", heading), tag("p", problem, css="failed"))
