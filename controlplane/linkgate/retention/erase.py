"""Erases one record of a table, in one transaction."""

from dataclasses import dataclass
from typing import Any

from psycopg.types.json import Jsonb

from linkgate.audit.sealing import seal
from linkgate.database import Connection, scalar
from linkgate.database.transactions import PATIENCE, with_lock_retries


@dataclass(frozen=True)
class Erased:
    table: str
    event_id: int | None  # None after a dry run, and where nothing held the record
    dry_run: bool
    links: int
    stored: int  # those of the links that had a row
    erased: int  # their events
    audit_rows: int
    redacted: int  # events of other links
    earlier_ids: list[dict[str, str]]  # merged into this record, and erased with it
    later_ids: list[dict[str, str]]  # what it was merged into, which is not erased
    searched_text: bool  # false for an id that means nothing outside a key, such as 42
    rows_left: int  # of other links, with the id in a column that linkgate does not change
    events_left: list[dict[str, Any]]  # that hold the id and were out of reach, by table and kind


def erase(
    connection: Connection,
    table: str,
    record: str | dict[str, Any],
    note: str,
    dry_run: bool = False,
    patience: float = PATIENCE,
) -> Erased:
    """`table` is the policy's name. `record` is an id, or the key columns that name the record."""
    query, values = "SELECT linkgate.erase(%s, %s, %s, %s)", [table, Jsonb(record), note, dry_run]
    result = with_lock_retries(connection, lambda: scalar(connection, query, values), patience)
    if not dry_run:
        seal(connection)  # a separate DB1 hears only of what is sealed
    return Erased(**result)
