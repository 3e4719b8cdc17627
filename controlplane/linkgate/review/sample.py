"""A spot check, as a sheet that `linkgate outcomes` reads back."""

import shlex
from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import IO

from linkgate.database import Connection
from linkgate.database.tables import GuardedTable
from linkgate.files import SafeCsvWriter
from linkgate.policy.versions import read_version
from linkgate.review.history import histories, outcomes_in
from linkgate.review.queue import Item, documents
from linkgate.review.records import records_of, side_by_side

_DETAILS = ("matcher", "at", "band", "claimed_score", "verdict", "evidence")
_EARLIER = "earlier_outcomes"
_RECORD = "record "


def draw(
    connection: Connection, table: GuardedTable, size: int, seed: str, matcher: str | None = None
) -> list[Item]:
    """`matcher` and `at` tie each outcome to the claim that was drawn, even after a newer one."""
    query = "SELECT *, claimed_by AS matcher FROM linkgate.spot_check(%s, %s::integer, %s, %s)"
    rows = [
        {name: row["link_key"][name] for name in table.key}
        | {"outcome": None}
        | {name: row[name] for name in _DETAILS if name not in table.key}
        | {"at": row["at"].astimezone(UTC)}
        for row in documents(connection, query, [table.name, size, seed, matcher])
    ]
    return with_records(connection, table.name, rows)


def with_records(connection: Connection, table: str, rows: Sequence[Item]) -> list[Item]:
    """Each row gains its link's earlier outcomes and the fields of its records."""
    policy = read_version(connection).policy
    keys = [{name: row[name] for name in policy.tables[table].key} for row in rows]
    added = []
    for shown in records_of(connection, policy, table, keys):
        fields = side_by_side([record.fields for record in shown])
        if any(record.url for record in shown):
            fields.setdefault("url", [record.url for record in shown])
        added.append(
            {
                f"{_RECORD}{place}: {label}": value
                for label, values in fields.items()
                for place, value in enumerate(values, 1)
            }
        )
    names = dict.fromkeys(name for each in added for name in each)
    return [
        row | {_EARLIER: "; ".join(map(str, outcomes_in(history))) or None} | names | fields
        for row, history, fields in zip(
            rows, histories(connection, table, keys), added, strict=True
        )
    ]


def what_to_do_with(sheet: Path | None, table: str) -> str:
    command = shlex.join(["linkgate", "outcomes", str(sheet or "FILE"), "--table", table])
    return f"Fill in the outcome column, then run `{command}`."


def write_sheet(out: IO[str], table: GuardedTable, rows: Sequence[Item]) -> None:
    """Records stand beside the outcome. With none mapped, the columns are as in 0.1.0."""
    names = list(rows[0]) if rows else []
    fields = [name for name in names if name.startswith(_RECORD)]
    header = list(dict.fromkeys([*table.key, "outcome", *fields, *_DETAILS, *names]))
    writer = SafeCsvWriter(out, header)
    for row in rows:
        writer.write(row.get(name) for name in header)
