"""The gate's functions, on the caller's own connection and in the caller's own transaction."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import psycopg
from psycopg.pq import TransactionStatus

from linkgate.client.python_values import plain_link
from linkgate.client.verdicts import Report
from linkgate.database import Connection
from linkgate.files.json_text import to_json

Link = Mapping[str, Any]

_LINKS_IN_A_CALL = 2000
_SET_RUN = "SELECT pg_catalog.set_config('linkgate.run', %s, true)"


@dataclass(frozen=True)
class RecordedOutcome:
    status: Literal["recorded", "corrected", "unchanged", "no_claim"]
    outcome: str
    events: list[int]


@dataclass(frozen=True)
class RunCount:
    link_table: str
    status: Literal["PASSED", "BLOCKED"]
    held: bool
    reason: str | None
    decisions: int


@dataclass(frozen=True)
class Entity:
    entity_id: str
    records: dict[str | None, list[str]]  # by dataset


def submit(connection: Connection, table: str, link: Link, *, run: str | None = None) -> Report:
    """Upsert one link. A block does not raise: see `Report.raise_if_blocked`."""
    return submit_many(connection, table, [link], run=run)[0]


def submit_many(
    connection: Connection, table: str, links: Iterable[Link], *, run: str | None = None
) -> list[Report]:
    """A report for each link, in order. On an autocommit connection they commit together."""
    query = "SELECT linkgate.submit_many(%s::regclass, %s::jsonb)::text"
    reports: list[Report] = []
    remaining = map(plain_link, links)
    with _transaction(connection, run):
        while batch := list(islice(remaining, _LINKS_IN_A_CALL)):
            reports += map(Report.from_json, _documents(connection, query, table, to_json(batch)))
    return reports


def check(connection: Connection, table: str, link: Link) -> Report:
    """The report that `submit` would give. Nothing is written or audited."""
    query = "SELECT linkgate.check(%s::regclass, %s::jsonb)::text"
    return Report.from_json(_documents(connection, query, table, to_json(plain_link(link)))[0])


def record_outcome(
    connection: Connection, table: str, key: Link, outcome: str, *, at: datetime | None = None
) -> RecordedOutcome:
    """Pair an outcome with each matcher's latest claim on the link, or its claim as of `at`."""
    query = "SELECT linkgate.record_outcome(%s::regclass, %s::jsonb, %s, %s::timestamptz)::text"
    found = _documents(connection, query, table, to_json(plain_link(key)), outcome, at)[0]
    return RecordedOutcome(found["status"], found["outcome"], found["events"])


def entity(
    connection: Connection, table: str, record: object, *, dataset: str | None = None
) -> Entity | None:
    """The entity that holds the record. None if no published link has it."""
    query = "SELECT to_jsonb(each)::text FROM linkgate.entity(%s::regclass, %s, %s) AS each"
    id = to_json(record) if isinstance(record, list | tuple) else str(record)
    members = _documents(connection, query, table, id, dataset)
    records: dict[str | None, list[str]] = {}
    for member in members:
        records.setdefault(member["dataset"], []).append(member["record"])
    return Entity(members[0]["entity_id"], records) if members else None


def run_summary(
    connection: Connection, run: str, *, since: datetime | str | None = None
) -> list[RunCount]:
    """A run's decisions by reason. A passing claim that is repeated unchanged leaves none."""
    query = "SELECT to_jsonb(each)::text FROM linkgate.run_summary(%s, %s::timestamptz) AS each"
    return [RunCount(**each) for each in _documents(connection, query, run, since)]


def _column(connection: Connection, query: str, values: Sequence[Any]) -> list[Any]:
    """The connection's own cursors may have other rows or other placeholders."""
    with psycopg.Cursor(connection, row_factory=psycopg.rows.scalar_row) as cursor:
        return cursor.execute(query, values).fetchall()


def _documents(connection: Connection, query: str, *values: Any) -> list[Any]:
    """JSON travels as text, because frameworks change how the connection adapts it."""
    return [json.loads(text) for text in _column(connection, query, values)]


@contextmanager
def _transaction(connection: Connection, run: str | None) -> Iterator[None]:
    """Commits nothing of the caller's, and leaves no label on the caller's later writes."""
    if connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE:
        with connection.transaction():
            if run is not None:
                _column(connection, _SET_RUN, [run])
            yield
    elif run is None:
        yield
    else:
        before = _column(connection, "SELECT pg_catalog.current_setting('linkgate.run', true)", [])
        _column(connection, _SET_RUN, [run])
        try:
            yield
        finally:
            if connection.info.transaction_status != TransactionStatus.INERROR:
                _column(connection, _SET_RUN, [before[0] or ""])
