"""Writes each blocked or held attempt as an audit row and its lineage event."""

from typing import NamedTuple

from ..pg.backend import Backend
from ..pg.errors import AUDIT_UNAVAILABLE, GateError
from ..pg.second_connection import ConnectionDown, SecondConnection
from . import lineage

_BATCH_ROWS = 500
_BATCH_CHARACTERS = 4_000_000

# JSON text never holds a raw control character, so two of them can part fields and records.
_RECORD_SQL = f"""
    WITH attempt AS MATERIALIZED (
        SELECT f[1]::int8 AS id, f[2]::int8 AS micros, f[3] AS kind, f[4] AS link_table,
               f[5]::jsonb AS link_key, f[6] AS body, f
        FROM (
            SELECT string_to_array(record, chr(31)) FROM string_to_table($1, chr(30)) AS record
            OFFSET 0
        ) AS fields (f)
        -- A batch is sent again when it is not known to have committed.
        WHERE NOT EXISTS (
            SELECT FROM linkgate.lineage WHERE id = left($1, strpos($1, chr(31)) - 1)::int8)
    ), {lineage.append_sql("SELECT id, micros, kind, link_table, link_key, body FROM attempt")}
    INSERT INTO linkgate.confidence_audit
    SELECT id, {lineage.timestamp_sql("micros")}, link_table, link_key, nullif(f[7], '')::int8,
           f[8], f[9]::json #>> '{{}}', f[10]::int4, f[11]::json, f[12]::json
    FROM attempt
"""


class Attempt(NamedTuple):
    """All text, in the order that _RECORD_SQL reads after the id."""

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


class Audit:
    """Durable attempts go in batches. An attempt happened even if its statement then fails, so
    what a failed statement leaves here is sent with this backend's next one."""

    def __init__(self, db: Backend) -> None:
        self._db = db
        # The policy's mode, the cluster where the second connection was proven, and its role.
        self.settings: tuple[str, int | None, str | None] = ("transactional", None, None)
        self._connection: SecondConnection | None = None
        self._waiting: list[str] = []
        self._size = 0
        self._unconfirmed: str | None = None
        self._in_flight = False

    @property
    def is_durable(self) -> bool:
        mode, proven_on, _ = self.settings
        return mode == "durable" or (mode == "auto" and proven_on is not None)

    def add(self, attempt: Attempt) -> None:
        if not self.is_durable:
            self.add_transactional(attempt)
            return
        record = "\x1f".join(attempt)
        self._waiting.append(record)
        self._size += len(record)
        if len(self._waiting) >= _BATCH_ROWS or self._size >= _BATCH_CHARACTERS:
            self._send_next()

    def add_transactional(self, attempt: Attempt) -> None:
        self._db.as_owner(lambda: self._write_here(self._numbered(["\x1f".join(attempt)])))

    def flush(self) -> None:
        """Returns once every attempt so far has committed."""
        if self._waiting:
            self._send_next()
        if self._unconfirmed:
            self._confirm(self._unconfirmed)

    def _numbered(self, records: list[str]) -> str:
        ids = self._db.scalar(
            f"SELECT ARRAY(SELECT {lineage.NEXT_ID} FROM generate_series(1, $1))", len(records)
        )
        return "\x1e".join([f"{id}\x1f{record}" for id, record in zip(ids, records, strict=True)])

    def _write_here(self, batch: str) -> None:
        self._db.query(_RECORD_SQL, batch)

    def _send_next(self) -> None:
        """The other backend writes this batch while this one judges the next."""
        if self._unconfirmed:
            self._confirm(self._unconfirmed)
        self._unconfirmed = self._numbered(self._waiting)
        self._waiting, self._size = [], 0
        try:
            self._start(self._unconfirmed)
        except ConnectionDown:
            self._connection = None  # _confirm tries again, and reports it

    def _start(self, batch: str) -> SecondConnection:
        self._connection = self._connection or SecondConnection(self._db, self.settings[2])
        if not self._in_flight:
            self._connection.send(_RECORD_SQL, batch)
            self._in_flight = True
        return self._connection

    def _confirm(self, batch: str) -> None:
        problem = None
        for _ in range(2):  # an idle connection is closed by the server, so one failure is ordinary
            try:
                self._start(batch).wait()
            except ConnectionDown as down:
                self._connection, self._in_flight, problem = None, False, str(down)
            else:
                self._unconfirmed, self._in_flight = None, False
                return
        # Under "auto", a database restored where the connection fails goes on gating.
        mode, proven_on, _ = self.settings
        here = self._db.scalar("SELECT system_identifier FROM pg_control_system()")
        if mode == "durable" or (mode == "auto" and proven_on == here):
            raise GateError(
                AUDIT_UNAVAILABLE,
                "a blocked write could not be audited",
                ConnectionDown.HINT,
                problem,
            )
        self._db.as_owner(lambda: self._write_here(batch))
        self._unconfirmed = None
        self._db.plpy.warning(
            "linkgate: audit rows will be lost if this transaction rolls back",
            detail=problem,
            hint=ConnectionDown.HINT,
        )
