"""A connection that enters in the ledger all that the server acknowledges, and nothing more."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

from bench.faults.ledger import Claim, Ledger
from linkgate.database import Connection
from linkgate.plpython.rules.claims import tier_of

SKIPPING, REJECTING = TABLES = ("db2.entity_links", "db2.identity_matches")
LOST = "lost"  # stands for the SQLSTATE of a connection that failed or broke
_EXPECTED = {
    LOST: "no connection",
    "23505": "a promotion lost a race with a writer",
    "23L01": "blocked",
    "40001": "serialization failure",
    "40P01": "deadlock",
    "57014": "cancelled",
    "57P01": "terminated",
    "57P02": "another backend crashed",
    "LG007": "another reviewer was first",
    "LG010": "no connection for the audit",
}
_FIELDS = (
    "source_id", "target_id", "confidence_score", "confidence_tier", "evidence", "match_method",
    "last_reviewed", "requires_review", "matcher", "context",
)  # fmt: skip
_COLUMNS = ", ".join(_FIELDS)
_TAKE_ALL = ", ".join(f"{name} = EXCLUDED.{name}" for name in _FIELDS[2:])
_SIGNALS = [{"signal_name": "name", "weight": 0.6}, {"signal_name": "born", "weight": 0.4}]
_EVIDENCE = [*[_SIGNALS] * 8, _SIGNALS[:1], [{**_SIGNALS[0], "source": "inference"}], []]
MATCHERS = ("names", "dates", "undeclared_script")


def key_of(source: str) -> dict[str, str]:
    return {"source_id": source, "target_id": "b"}


def _link(claim: Claim) -> dict[str, Any]:
    assert claim.score is not None
    number = int(claim.token[1:])
    values = (
        *key_of(claim.source).values(),
        *(claim.score, tier_of(claim.score), _EVIDENCE[number % len(_EVIDENCE)], "fuzzy"),
        *(datetime.now(UTC).isoformat(), number % 97 == 0),
        *(MATCHERS[number % len(MATCHERS)], claim.token),
    )
    return dict(zip(_FIELDS, values, strict=True))


class Client:
    def __init__(self, dsn: str, role: str, ledger: Ledger) -> None:
        self._dsn = make_conninfo(dsn, user=role, connect_timeout=10)
        self.ledger = ledger
        self._connection: Connection | None = None
        self._in_flight: dict[str, str] = {}  # the running statement's tokens, by source
        self._tried: set[str] = set()
        self._passed: set[str] = set()
        self._outcomes: dict[int, str] = {}
        self.commits = 0

    @property
    def connection(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(self._dsn, autocommit=True)
            self._connection.add_notice_handler(self._record_notice)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def surviving(self) -> Iterator[list[str]]:
        """Counts a database error, and leaves its SQLSTATE in the list."""
        failure: list[str] = []
        try:
            yield failure
        except psycopg.Error as error:
            lost = isinstance(error, psycopg.OperationalError) and not error.sqlstate
            failure.append(state := LOST if lost else str(error.sqlstate))
            self.ledger.count_error(state)
            if state not in _EXPECTED:
                self.ledger.surprises.append(f"a client got {state}: {error}")

    @contextmanager
    def transaction(self, isolation: str = "READ COMMITTED", commit: bool = True) -> Iterator[None]:
        connection, ledger = self.connection, self.ledger
        self._tried, self._passed, self._outcomes = set(), set(), {}
        committing = False
        try:
            connection.execute(f"BEGIN ISOLATION LEVEL {isolation}")
            yield
            committing = commit
            connection.execute("COMMIT" if commit else "ROLLBACK")
        except psycopg.Error as error:
            self._record_notice(error.diag)
            if committing and error.sqlstate != "40001":
                ledger.in_doubt.append(self._passed)
            else:
                ledger.undone |= self._tried
            self._abandon(connection)
            raise
        if commit:
            ledger.committed |= self._passed
            ledger.outcomes |= self._outcomes
            self.commits += 1
        else:
            ledger.undone |= self._tried

    @contextmanager
    def undone_savepoint(self) -> Iterator[None]:
        tried, passed = set(self._tried), set(self._passed)
        self.connection.execute("SAVEPOINT attempt")
        yield
        self.connection.execute("ROLLBACK TO attempt")
        self.ledger.undone |= self._tried - tried
        self._passed = passed

    def upsert(self, table: str, claims: Sequence[Claim]) -> None:
        self._start(claims)
        stored = self.connection.execute(
            f"INSERT INTO {table} ({_COLUMNS})"
            f" SELECT {_COLUMNS} FROM jsonb_populate_recordset(NULL::{table}, %s)"
            f" ON CONFLICT (source_id, target_id) DO UPDATE SET {_TAKE_ALL} RETURNING context",
            [Jsonb(list(map(_link, claims)))],
        )
        self._finish(claims, {token for (token,) in stored})

    def submit(self, table: str, claims: Sequence[Claim]) -> None:
        self._start(claims)
        reports = self.connection.execute(
            "SELECT linkgate.submit_many(%s, %s) ->> 'status'",
            [table, Jsonb(list(map(_link, claims)))],
        )
        statuses = zip(claims, reports, strict=True)
        self._finish(claims, {claim.token for claim, (status,) in statuses if status == "PASSED"})

    def copy(self, claims: Sequence[Claim]) -> None:
        """The links must be new."""
        self._start(claims)
        with self.connection.cursor().copy(f"COPY {SKIPPING} ({_COLUMNS}) FROM STDIN") as copy:
            for link in map(_link, claims):
                copy.write_row(list((link | {"evidence": json.dumps(link["evidence"])}).values()))
        stored = self.connection.execute(
            f"SELECT context FROM {SKIPPING} WHERE source_id = ANY (%s)", [list(self._in_flight)]
        )
        self._finish(claims, {token for (token,) in stored})

    def amend(self, table: str, claim: Claim) -> None:
        """Changes a stored link's claim but not its score, which must not be calibrated again."""
        self._start([claim])
        rows = self.connection.execute(
            f"UPDATE {table} SET context = %s WHERE source_id = %s RETURNING context",
            [claim.token, claim.source],
        ).fetchall()
        self._finish([claim] if rows else [], {token for (token,) in rows})

    def save(self, table: str, source: str) -> None:
        """As an ORM does. It makes no claim, so it must log none."""
        self.connection.execute(
            f"UPDATE {table} SET confidence_score = confidence_score, evidence = evidence,"
            " last_reviewed = now() WHERE source_id = %s",
            [source],
        )

    def act(self, call: str, *values: Any) -> None:
        """A review or a deploy, whose last argument is its note or reason."""
        self._tried.add(token := self.ledger.token())
        self.connection.execute(f"SELECT linkgate.{call}", [*values, token])
        self._passed.add(token)

    def record_outcomes(self, words: dict[str, str]) -> None:
        items = [{"key": key_of(source), "outcome": word} for source, word in words.items()]
        query = "SELECT linkgate.record_outcomes(%s, %s)"
        for (results,) in self.connection.execute(query, [SKIPPING, Jsonb(items)]):
            for source, result in zip(words, results, strict=True):
                self._outcomes |= dict.fromkeys(result["events"], source)

    def _start(self, claims: Sequence[Claim]) -> None:
        self._in_flight = {claim.source: claim.token for claim in claims}
        self._tried.update(self._in_flight.values())

    def _finish(self, claims: Sequence[Claim], stored: set[str]) -> None:
        tokens = {claim.token for claim in claims}
        self._passed |= tokens & stored
        self.ledger.refused |= tokens - stored

    def _record_notice(self, message: psycopg.errors.Diagnostic) -> None:
        """A warning acknowledges its block, even if the statement then dies."""
        if message.sqlstate in ("01L01", "23L01"):
            source = json.loads(message.message_detail or "")["key"]["source_id"]
            self.ledger.refused.add(self._in_flight[source])

    def _abandon(self, connection: Connection) -> None:
        """Keeps the backend where it can, because stale state there is what is being looked for."""
        try:
            connection.execute("ROLLBACK")
        except psycopg.Error:
            connection.close()
