"""Connections, and what a database error means to a user."""

import os
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from linkgate.errors import BadInput, LinkgateError, NoDatabase, Refused

Connection = psycopg.Connection[Any]
_UNREADABLE = (
    "The connection string cannot be read. Write it as postgresql://user@host/db "
    "or as 'host=... dbname=...'."
)


def read_dsn(dsn: str | None = None) -> dict[str, Any]:
    """The settings in `dsn`, else in LINKGATE_DSN."""
    try:
        return conninfo_to_dict(dsn or os.environ.get("LINKGATE_DSN", ""))
    except psycopg.ProgrammingError as error:
        raise BadInput(_UNREADABLE) from error


def connect(dsn: str | None = None) -> Connection:
    """Open an autocommit connection to `dsn`, else LINKGATE_DSN, else libpq's environment."""
    try:
        return psycopg.connect(
            dsn or os.environ.get("LINKGATE_DSN", ""),
            autocommit=True,
            client_encoding="UTF8",
            fallback_application_name="linkgate",
            prepare_threshold=None,  # a transaction pooler may hand out another backend
        )
    except psycopg.ProgrammingError as error:
        raise BadInput(_UNREADABLE) from error
    except psycopg.OperationalError as error:
        raise NoDatabase(
            f"Cannot connect to PostgreSQL: {str(error).strip()}\n"
            "Pass --dsn or set LINKGATE_DSN. For a local server, run `linkgate server start`."
        ) from error


def scalar(connection: Connection, query: Any, parameters: Any = None) -> Any:
    """The first column of the first row, or None where there is no row."""
    row = connection.execute(query, parameters).fetchone()
    return None if row is None else row[0]


def records(connection: Connection, query: Any, parameters: Any = None) -> list[dict[str, Any]]:
    with connection.cursor(row_factory=psycopg.rows.dict_row) as cursor:
        return cursor.execute(query, parameters).fetchall()


def explain_error(error: psycopg.Error) -> LinkgateError:
    """Turn a server's error into a message without a traceback, and the exit code it deserves."""
    state = error.sqlstate or ""
    message = error.diag.message_primary or str(error).strip()
    text = "\n".join(filter(None, [message, error.diag.message_detail, error.diag.message_hint]))
    if state in ("3F000", "42P01") and '"linkgate' in message:
        return NoDatabase("linkgate is not installed in this database. Run `linkgate install`.")
    if state == "42501":
        return NoDatabase(
            f"{text}\nConnect as a role with that right. Writing links takes an ordinary GRANT on "
            "their table, reviews and outcomes take linkgate_reviewer, reading the lineage takes "
            "linkgate_auditor, and policy, calibration and seals take linkgate_admin."
        )
    if state == "25006":
        return NoDatabase(
            f"{text}\nThis command writes, and this database is read-only, like a standby or a "
            "copy. Check the DSN."
        )
    if not state or state[:2] in ("08", "53", "57"):
        return NoDatabase(f"{text}\nCheck the server, then run the command again.")
    if state[:2] in ("22", "3F", "42"):
        return BadInput(text)
    return Refused(text)
