"""Runs DDL without queueing writers behind it."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from psycopg import errors

from linkgate.database import Connection
from linkgate.errors import Refused

T = TypeVar("T")

LOCK_TIMEOUT = "500ms"
PATIENCE = 60.0


def with_lock_retries(
    connection: Connection, work: Callable[[], T], patience: float = PATIENCE
) -> T:
    """Run `work` in one transaction, and again whenever a lock is not had quickly."""
    deadline = time.monotonic() + patience
    pause = 0.1
    while True:
        try:
            with connection.transaction():
                connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
                return work()
        except (errors.LockNotAvailable, errors.DeadlockDetected) as error:
            if time.monotonic() >= deadline:
                raise Refused(
                    f"Another session held a lock for {patience:g} s, so nothing was changed. "
                    "Look in pg_stat_activity for a long transaction, then try again."
                ) from error
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 2, 3.0)
