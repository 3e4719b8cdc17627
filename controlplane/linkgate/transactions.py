"""Short transactions that carry a run's label and are tried again when they lose a race."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

import psycopg

from linkgate.database import Connection

T = TypeVar("T")

LOST_A_RACE = (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected)
_TRIES = 10


def transact(
    connection: Connection,
    work: Callable[[], T],
    *,
    run: str | None = None,
    roll_back: bool = False,
) -> T:
    """Nothing outlives the transaction, so a pooler may give each one another backend."""

    def attempt() -> T:
        with connection.transaction(force_rollback=roll_back):
            # A deferred constraint would fail the commit, where no row can be blamed.
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            if run is not None:
                connection.execute("SELECT set_config('linkgate.run', %s, true)", [run])
            return work()

    for tries in range(1, _TRIES):
        try:
            return attempt()
        except LOST_A_RACE:
            time.sleep(random.uniform(0, 0.01 * 2**tries))
    return attempt()
