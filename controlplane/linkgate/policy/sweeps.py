"""Adopts or rescores a table in short transactions. Stopped at any point, it can be run again."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.tables import describe
from linkgate.database.transactions import PATIENCE, with_lock_retries

BATCH_SIZE = 1000
_FIRST_BATCH = 100
_BATCH_SECONDS = 0.15  # about as long as a writer waits for a row that a batch has locked
_BUSY_PAUSE = 0.05

Advance = Callable[[int], None]


@dataclass
class Count:
    """Adoption gives passed or legacy, a rescore unchanged, changed or held, and both skipped."""

    outcome: str
    detail: str | None
    links: int
    example: dict[str, Any] | None


@dataclass
class Sweep:
    table: str
    dry_run: bool
    counts: list[Count] = field(default_factory=list)
    busy: int = 0  # rows that writers kept locked for as long as it waited
    complete: bool = False

    def links(self, outcome: str | None = None) -> int:
        return sum(each.links for each in self.counts if outcome in (None, each.outcome))

    def add(self, count: Count) -> None:
        for each in self.counts:
            if (each.outcome, each.detail) == (count.outcome, count.detail):
                each.links += count.links
                return
        self.counts.append(count)


def adopt(
    connection: Connection,
    table: str,
    *,
    dry_run: bool = False,
    batch_size: int = BATCH_SIZE,
    patience: float = PATIENCE,
    advance: Advance = lambda links: None,
) -> Sweep:
    """Judge the rows that the table had before it was guarded."""
    found = describe(connection, table)
    sweep = Sweep(found.name, dry_run)
    call = "adopt_batch(%(table)s::oid"
    _run(connection, sweep, call, {"table": found.oid}, batch_size, patience, advance)
    if not dry_run:
        finish = "SELECT linkgate.finish_adoption(%s::oid)"
        sweep.complete = with_lock_retries(
            connection, lambda: scalar(connection, finish, [found.oid]), patience
        )
    return sweep


def rescore(
    connection: Connection,
    table: str,
    *,
    matcher: str | None = None,
    dry_run: bool = False,
    batch_size: int = BATCH_SIZE,
    patience: float = PATIENCE,
    advance: Advance = lambda links: None,
) -> Sweep:
    """Judge the stored links again, under the policy and factors in force."""
    found = describe(connection, table)
    sweep = Sweep(found.name, dry_run)
    call = "rescore_batch(%(table)s::oid, %(matcher)s"
    arguments = {"table": found.oid, "matcher": matcher}
    _run(connection, sweep, call, arguments, batch_size, patience, advance)
    return sweep


def guarded_tables(connection: Connection) -> list[str]:
    rows = connection.execute("SELECT current_name FROM linkgate._guarded_relations ORDER BY 1")
    return [name for (name,) in rows]


def _run(
    connection: Connection,
    sweep: Sweep,
    call: str,
    arguments: dict[str, Any],
    batch_size: int,
    patience: float,
    advance: Advance,
) -> None:
    select = f"SELECT linkgate.{call}, %(after)s, %(size)s::int4, %(dry_run)s, %(keys)s)"
    busy: list[Any] = []
    size = min(batch_size, _FIRST_BATCH)

    def batch(after: Any = None, keys: list[Any] | None = None) -> Any:
        nonlocal size
        values = arguments | {
            "after": after and json.dumps(after),
            "size": size,
            "dry_run": sweep.dry_run,
            "keys": keys and json.dumps(keys),
        }

        def work() -> Any:
            if sweep.dry_run:
                connection.execute("SET TRANSACTION READ ONLY")
            return scalar(connection, select, values)

        started = time.perf_counter()  # on Windows, monotonic() may not tick during a batch
        result = with_lock_retries(connection, work, patience)
        fitting = int(size * _BATCH_SECONDS / (time.perf_counter() - started))
        size = min(batch_size, 2 * size, max(fitting, _FIRST_BATCH))
        for count in result["counts"]:
            sweep.add(Count(**count))
            advance(count["links"])
        busy.extend(result["busy"])
        return result["next"]

    after = batch()
    while after:
        after = batch(after)

    deadline, pause = time.monotonic() + patience, _BUSY_PAUSE
    while busy and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, 2.0)
        waiting = busy[:]
        busy.clear()
        while waiting:
            batch(keys=[waiting.pop() for _ in range(min(size, len(waiting)))])
    sweep.counts.sort(key=lambda each: (each.outcome, -each.links))
    sweep.busy = len(busy)
    sweep.complete = not busy and all(each.detail != "dropped_by_trigger" for each in sweep.counts)
