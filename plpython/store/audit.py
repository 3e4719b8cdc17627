"""Writes each blocked or held attempt as an audit row and its lineage event."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..pg.backend import Backend
from ..pg.errors import AUDIT_UNAVAILABLE, GateError
from ..pg.second_connection import ConnectionDown, SecondConnection
from . import lineage
from .retries import Batch, fingerprint

# A connection unused for longer may have been closed, and a send would not notice.
_TRUSTED_SECONDS = 1.0


class Attempt(NamedTuple):
    """All text."""

    micros: str
    kind: str
    table: str
    key: str
    body: str
    score: str
    reason: str
    role: str  # as JSON
    policy_version: str
    report: str
    attempted: str


def _audit_row_sql(id: str, attempt: Attempt) -> str:
    """Both arguments are SQL."""
    return f"""
        INSERT INTO linkgate.confidence_audit
        SELECT {id}, {lineage.timestamp_sql(f"{attempt.micros}::int8")}, {attempt.table},
               {attempt.key}::jsonb, nullif({attempt.score}, '')::int8, {attempt.reason},
               {attempt.role}::json #>> '{{}}', {attempt.policy_version}::int4,
               {attempt.report}::json, {attempt.attempted}::json"""


def _event_sql(id: str, attempt: Attempt) -> str:
    micros, kind, table, key, body, *_ = attempt
    return f"SELECT {id}, {micros}::int8, {kind}, {table}, {key}::jsonb, {body}"


_PLACES = Attempt._make(f"${place}" for place in range(1, len(Attempt._fields) + 1))
_COLUMNS = Attempt._make(f'"{name}"' for name in Attempt._fields)
_ID = f"${len(_PLACES) + 1}::int8"
# Its commit waits for no disk and no standby. _SETTLE_SQL's does, for all before it.
_RECORD_ONE_SQL = f"""
    WITH {lineage.appended_sql(_event_sql(_ID, _PLACES), returning="true")},
    queued AS (INSERT INTO linkgate.unsealed VALUES ({_ID}, ARRAY[{_ID}]))
    {_audit_row_sql(_ID, _PLACES)}
    WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL
"""
_SETTLE_SQL = "SELECT linkgate._settle_audit($1::int8)"
_IS_RECORDED_SQL = "SELECT FROM linkgate.lineage WHERE id = $1::int8"
_RECORD_MANY_SQL = f"""
    WITH attempt AS MATERIALIZED (
        SELECT *, {lineage.NEXT_ID} AS id
        FROM unnest({", ".join(_PLACES)}) AS given ({", ".join(_COLUMNS)})
    ), {lineage.append_sql(_event_sql("id", _COLUMNS) + " FROM attempt")}
    {_audit_row_sql("id", _COLUMNS)} FROM attempt
"""
_NEXT_ID_SQL = f"SELECT {lineage.NEXT_ID}::text AS id"


class Audit:
    """A durable attempt is handed to another backend at once, which commits it while this one
    judges the next row, and commits it even if this one is gone by then."""

    def __init__(self, db: Backend) -> None:
        self._db = db
        # The policy's mode, the cluster where the second connection was proven, and its role.
        self.settings: tuple[str, int | None, str | None] = ("transactional", None, None)
        self._connection: SecondConnection | None = None
        # With their ids, those not known to have committed. Only the first can be on its way.
        self._pending: deque[tuple[Attempt, str]] = deque()
        self._in_flight = False
        self._unsettled: str | None = None  # the last id, while a crash could still lose it
        self._sent_at = 0.0
        self._has_fallen_back = False  # until the next flush
        self._batch: Batch | None = None
        self._last_batch: Batch | None = None

    @property
    def is_durable(self) -> bool:
        mode, proven_on, _ = self.settings
        return mode == "durable" or (mode == "auto" and proven_on is not None)

    def add(self, attempt: Attempt) -> None:
        if not self.is_durable or self._has_fallen_back:
            self.add_transactional(attempt)
            return
        batch, link = self._batch, (attempt.table, attempt.key)
        mark = fingerprint(attempt.body, attempt.report) if batch else 0
        if batch and batch.is_repeat(link, mark):
            return
        # Numbered here, so that it takes its place among this backend's other events.
        self._pending.append((attempt, self._db.query_own(_NEXT_ID_SQL)[0]["id"]))
        if batch:
            batch.note(link, mark)
        before, self._sent_at = self._sent_at, time.monotonic()
        is_trusted = self._sent_at - before < _TRUSTED_SECONDS
        self._insist(self._hand_over if is_trusted else self._commit)

    def add_transactional(self, *attempts: Attempt) -> None:
        if attempts:
            self._db.query_own(_RECORD_MANY_SQL, *map(list, zip(*attempts, strict=True)))

    @contextmanager
    def batch(self, identity: int) -> Iterator[Batch]:
        """One try of a batch of claims, which this backend knows again by `identity`."""
        outer = self._batch
        self._batch = self._last_batch = batch = Batch.begin(self._db, identity, self._last_batch)
        try:
            yield batch
            self.flush()
            batch.has_ended = True
        finally:
            self._batch = outer

    def flush(self) -> None:
        """Returns once every attempt so far is as safe as any commit."""
        if self._pending or self._unsettled:
            self._insist(self._settle)
        self._has_fallen_back = False

    def _hand_over(self, connection: SecondConnection) -> None:
        self._commit(connection, leave=1)
        self._send(connection)

    def _send(self, connection: SecondConnection) -> None:
        attempt, id = self._pending[0]
        connection.send(_RECORD_ONE_SQL, *attempt, id)
        self._in_flight = True

    def _commit(self, connection: SecondConnection, leave: int = 0) -> None:
        """No cancel gets through, as it would strand the attempts that are still here."""
        while len(self._pending) > leave:
            if not self._in_flight:
                self._send(connection)
            connection.wait()
            self._unsettled, self._in_flight = self._pending.popleft()[1], False

    def _settle(self, connection: SecondConnection) -> None:
        self._commit(connection)
        assert self._unsettled
        connection.send(_SETTLE_SQL, self._unsettled)
        connection.wait(cancellable=True)
        self._unsettled = None

    def _insist(self, step: Callable[[SecondConnection], None]) -> None:
        problem = None
        for _ in range(2):  # an idle connection is closed by the server, so one failure is ordinary
            try:
                step(self._connect())
            except ConnectionDown as down:
                problem = str(down)
            else:
                return
        self._fall_back(problem)

    def _connect(self) -> SecondConnection:
        if not (self._connection and self._connection.is_open):
            self._connection = SecondConnection(self._db, self.settings[2])
            if self._in_flight and self._connection.run(_IS_RECORDED_SQL, self._pending[0][1]):
                self._unsettled = self._pending.popleft()[1]
            self._in_flight = False
        return self._connection

    def _fall_back(self, problem: str | None) -> None:
        """Under "auto", a database restored where the connection fails goes on gating."""
        mode, proven_on, _ = self.settings
        here = self._db.query_own("SELECT system_identifier AS id FROM pg_control_system()")
        if mode == "durable" or (mode == "auto" and proven_on == here[0]["id"]):
            raise GateError(
                AUDIT_UNAVAILABLE,
                "a blocked write could not be audited",
                ConnectionDown.HINT,
                problem,
            )
        self.add_transactional(*(attempt for attempt, _ in self._pending))
        self._pending.clear()
        self._batch = self._last_batch = None  # what it has on record would roll back
        self._unsettled, self._in_flight, self._has_fallen_back = None, False, True
        self._db.plpy.warning(
            "linkgate: audit rows will be lost if this transaction rolls back",
            detail=problem,
            hint=ConnectionDown.HINT,
        )
