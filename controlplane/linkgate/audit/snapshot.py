"""One read-only view of a database, in which no setting changes what is read."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from typing import Any, cast

from psycopg import RawCursor, errors
from psycopg.pq import TransactionStatus

from linkgate.database import Connection, scalar
from linkgate.errors import BadInput, NoDatabase, Refused
from linkgate.plpython.rules.lineage.merkle import EMPTY_ROOT, Subtrees
from linkgate.plpython.rules.lineage.seals import DamagedTree, StoredTree

_SETTINGS = {
    "search_path": "pg_catalog, pg_temp",
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "jit": "off",
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
}
_ROWS_AT_ONCE = 1000
_ROWS_AHEAD = 200  # few enough to wait in the socket
_cursor_numbers = count()


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """A caller that is in a transaction already shares that transaction's snapshot."""
    nested = connection.info.transaction_status != TransactionStatus.IDLE
    with _conflicts_explained(), connection.transaction(force_rollback=True):
        if not nested:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        elif scalar(connection, "SHOW transaction_isolation").startswith("read "):
            raise BadInput("This needs one snapshot. End the transaction, or use REPEATABLE READ.")
        set_local(connection, _SETTINGS)
        yield


@contextmanager
def _conflicts_explained() -> Iterator[None]:
    """A cancelled read is no finding, so it must not get a finding's exit code."""
    try:
        yield
    except (errors.SerializationFailure, errors.DeadlockDetected) as error:
        raise NoDatabase(
            f"The server ended this read: {error.diag.message_primary}. Run it again. On a "
            "standby, set hot_standby_feedback = on or raise max_standby_streaming_delay."
        ) from error


def set_local(connection: Connection, settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        connection.execute("SELECT pg_catalog.set_config(%s, %s, true)", [name, value])


def stream(connection: Connection, query: str) -> Iterator[Any]:
    """The rows of a query, a few in memory at a time."""
    with connection.cursor(f"linkgate_{next(_cursor_numbers)}") as cursor:
        cursor.execute(query.encode())
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            yield from rows


def read_ahead(connection: Connection, query: str) -> closing[Generator[Any, None, None]]:
    """As stream, but the server works while the rows are used. It is busy until this is closed."""
    rows = connection.cursor().stream(query.encode(), size=_ROWS_AHEAD)
    return closing(cast(Generator[Any, None, None], rows))


def sealed_tree(connection: Connection) -> tuple[int, bytes]:
    """The size and root that the last seal states."""
    last = connection.execute(
        "SELECT tree_size, root FROM linkgate.seals ORDER BY number DESC LIMIT 1"
    ).fetchone()
    return (0, EMPTY_ROOT) if last is None else (last[0], last[1])


@contextmanager
def stored_tree(connection: Connection, size: int) -> Iterator[Subtrees]:
    """What the server says of its tree. Check whatever is built from it against a signed root."""
    with RawCursor(connection) as cursor:

        def ask(query: str, *values: int) -> bytes | None:
            row = cursor.execute(query.encode(), values).fetchone()
            return None if row is None else row[0]

        try:
            yield StoredTree(size, ask)
        except DamagedTree as damage:
            raise Refused(f"The tree is damaged: {damage}. Run `linkgate verify`.") from None
