"""Checks that a server can host the gate, and says what it lacks."""

from psycopg import errors

from linkgate.database import Connection, scalar
from linkgate.errors import NoDatabase
from linkgate.lifecycle.manifest import server_major

OLDEST_SERVER = 15
OLDEST_PYTHON = (3, 10)
_ASK_PYTHON = """DO LANGUAGE plpython3u $$
import sys
plpy.execute("SET LOCAL linkgate.server_python = '%d.%d'" % sys.version_info[:2])
$$"""


def check_server(connection: Connection) -> None:
    major = server_major(connection)
    if major < OLDEST_SERVER:
        raise NoDatabase(f"This is PostgreSQL {major}. Upgrade it to {OLDEST_SERVER} or later.")
    require_superuser(connection, "install")
    if not scalar(connection, "SELECT true FROM pg_available_extensions WHERE name = 'plpython3u'"):
        raise _without_plpython(major, "is not installed")


def require_superuser(connection: Connection, command: str) -> None:
    if not scalar(connection, "SELECT rolsuper FROM pg_roles WHERE rolname = current_user"):
        raise NoDatabase(
            "Only a superuser can manage PL/Python functions and event triggers, and this role is "
            f"not one. Run `linkgate {command}` as a superuser; other commands need only "
            "linkgate's roles."
        )


def load_python(connection: Connection) -> None:
    """Create plpython3u if need be, and refuse a Python that cannot run the gate's code."""
    try:
        if not scalar(connection, "SELECT true FROM pg_extension WHERE extname = 'plpython3u'"):
            connection.execute("CREATE EXTENSION plpython3u")
        connection.execute(_ASK_PYTHON)
    except (errors.UndefinedFile, errors.FeatureNotSupported) as error:
        raise _without_plpython(server_major(connection), f"cannot be loaded ({error})") from error
    found = scalar(connection, "SHOW linkgate.server_python")
    if tuple(map(int, found.split("."))) < OLDEST_PYTHON:
        needed = ".".join(map(str, OLDEST_PYTHON))
        raise NoDatabase(
            f"This server's plpython3u runs Python {found}, and linkgate needs {needed} or later. "
            "That Python is fixed when PostgreSQL is built, so use a server built with a newer "
            "one, or `linkgate server start`. Nothing was changed."
        )


def _without_plpython(major: int, problem: str) -> NoDatabase:
    return NoDatabase(
        f"This server's plpython3u {problem}. Install it (Debian: postgresql-plpython3-{major}; "
        f"Red Hat: postgresql{major}-plpython3), or use `linkgate server start`. "
        "Most managed hosts do not offer it."
    )
