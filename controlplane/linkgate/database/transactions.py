"""Short transactions that are tried again when they lose a race or wait for a lock."""

import random
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from psycopg import errors

from linkgate.database.connections import Connection
from linkgate.errors import Refused

T = TypeVar("T")

LOCK_TIMEOUT = "500ms"
PATIENCE = 60.0
_LOST_A_RACE = (errors.SerializationFailure, errors.DeadlockDetected)
_LOCKED_OUT = (errors.LockNotAvailable, errors.DeadlockDetected)
_TRIES = 10
_LONGEST_PAUSE = 3.0


def transact(
    connection: Connection,
    work: Callable[[], T],
    *,
    run: str | None = None,
    roll_back: bool = False,
) -> T:
    """Write under a run's label. Nothing outlives the transaction, so it suits a pooler."""

    def attempt() -> T:
        with connection.transaction(force_rollback=roll_back):
            # A deferred constraint would fail the commit, where no row can be blamed.
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            if run is not None:
                connection.execute("SELECT set_config('linkgate.run', %s, true)", [run])
            return work()

    return _retry(attempt, _LOST_A_RACE, pause=0.01, give_up=lambda tries: tries == _TRIES)


def with_lock_retries(
    connection: Connection, work: Callable[[], T], patience: float = PATIENCE
) -> T:
    """Take locks in short waits, so that writers never queue for long behind `work`."""

    def attempt() -> T:
        with connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
            return work()

    end = time.monotonic() + patience
    try:
        return _retry(attempt, _LOCKED_OUT, pause=0.1, give_up=lambda _: time.monotonic() >= end)
    except _LOCKED_OUT as error:
        raise Refused(
            f"Another session held a lock for {patience:g} s, so nothing was changed. "
            "Look in pg_stat_activity for a long transaction, then try again."
        ) from error


def _retry(
    attempt: Callable[[], T],
    failures: tuple[type[Exception], ...],
    pause: float,
    give_up: Callable[[int], bool],
) -> T:
    tries = count(1)
    while True:
        try:
            return attempt()
        except failures:
            if give_up(next(tries)):
                raise
        time.sleep(pause * random.uniform(0.5, 1.5))
        pause = min(pause * 2, _LONGEST_PAUSE)
