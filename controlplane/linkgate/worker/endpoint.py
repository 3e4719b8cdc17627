"""A connection that is opened when it is needed, and notices when its server has gone."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from linkgate.database import Connection, connect
from linkgate.errors import BadInput, NoDatabase

# Each applies unless the connection string, or the variable named here, says otherwise.
_DEFAULTS = {
    "connect_timeout": ("10", "PGCONNECT_TIMEOUT"),
    "target_session_attrs": ("read-write", "PGTARGETSESSIONATTRS"),
    "application_name": ("linkgate worker", "PGAPPNAME"),
    "keepalives_idle": ("30", ""),
    "keepalives_interval": ("10", ""),
    "keepalives_count": ("3", ""),
    "tcp_user_timeout": ("60000", ""),
}


class Endpoint:
    """For one thread, though any may call `cancel`."""

    def __init__(self, dsn: str, label: str, defaults: Mapping[str, str] | None = None) -> None:
        self._label = label
        self._dsn = _with_defaults(read_dsn(dsn, label), defaults or {})
        self._connection: Connection | None = None

    def connection(self) -> Connection:
        if self._connection is None:
            try:
                self._connection = connect(self._dsn)
            except NoDatabase as error:
                raise NoDatabase(f"Cannot connect to {self._label}: {error.__cause__}") from None
        return self._connection

    def cancel(self) -> None:
        if connection := self._connection:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=1)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def read_dsn(dsn: str, label: str) -> dict[str, str]:
    """Its errors repeat no part of `dsn`."""
    unreadable = BadInput(
        f"The connection string of {label} cannot be read. Write it as postgresql://user@host/db "
        "or as 'host=... dbname=...', and keep the password in ~/.pgpass or percent-encode it."
    )
    try:
        given = {name: str(value) for name, value in conninfo_to_dict(dsn).items()}
    except psycopg.ProgrammingError:
        raise unreadable from None
    # A bare @ or / in a URL's password spills it into parts that libpq's errors repeat.
    spilled = re.match(r"postgres(ql)?://[^@]*(@[^?]*@|:[^?@]*/[^?@]*@)", dsn)
    if spilled or not re.fullmatch("[0-9, ]*", given.get("port", "")):
        raise unreadable
    return given


def _with_defaults(given: dict[str, str], own: Mapping[str, str]) -> str:
    defaults = {
        name: own.get(name, value)
        for name, (value, variable) in _DEFAULTS.items()
        if variable not in os.environ
    }
    return make_conninfo("", **(defaults | given))
