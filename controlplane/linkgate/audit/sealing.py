"""Runs the server's sealer in short transactions."""

from collections.abc import Callable
from dataclasses import dataclass

from linkgate.database import Connection, scalar

EVENTS_PER_TRANSACTION = 250_000


@dataclass(frozen=True)
class Sealed:
    events: int
    seals: int
    last_seal: int
    tree_size: int
    root: str


def seal(connection: Connection, advance: Callable[[int], None] = lambda events: None) -> Sealed:
    """Seal until the queue has been drained once. Needs linkgate_admin."""
    events = seals = 0
    while True:
        with connection.transaction():
            # At a stricter level, waiting for another sealer would end in a failure.
            connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            step = scalar(connection, "SELECT linkgate.seal(%s)", [EVENTS_PER_TRANSACTION])
        events, seals = events + step["events"], seals + step["seals"]
        advance(step["events"])
        if step["events"] < EVENTS_PER_TRANSACTION:
            return Sealed(events, seals, step["last_seal"], step["tree_size"], step["root"])


def may_seal(connection: Connection) -> bool:
    return bool(
        scalar(
            connection,
            "SELECT has_function_privilege('linkgate.seal(bigint)', 'EXECUTE')"
            " AND current_setting('transaction_read_only') = 'off'",
        )
    )
