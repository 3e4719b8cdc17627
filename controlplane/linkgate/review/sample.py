"""A spot check, as a sheet that `linkgate outcomes` reads back."""

from collections.abc import Sequence
from datetime import UTC
from typing import IO

from linkgate.database import Connection
from linkgate.database.tables import GuardedTable
from linkgate.files import SafeCsvWriter
from linkgate.review.queue import Item, documents

_DETAILS = ("matcher", "at", "band", "claimed_score", "verdict", "evidence")


def draw(
    connection: Connection, table: GuardedTable, size: int, seed: str, matcher: str | None = None
) -> list[Item]:
    """`matcher` and `at` tie each outcome to the claim that was drawn, even after a newer one."""
    query = "SELECT *, claimed_by AS matcher FROM linkgate.spot_check(%s, %s::integer, %s, %s)"
    return [
        {name: row["link_key"][name] for name in table.key}
        | {"outcome": None}
        | {name: row[name] for name in _DETAILS if name not in table.key}
        | {"at": row["at"].astimezone(UTC)}
        for row in documents(connection, query, [table.name, size, seed, matcher])
    ]


def write_sheet(out: IO[str], table: GuardedTable, rows: Sequence[Item]) -> None:
    writer = SafeCsvWriter(out, list(dict.fromkeys([*table.key, "outcome", *_DETAILS])))
    for row in rows:
        writer.write(row.values())
