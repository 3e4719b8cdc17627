"""Certificates: how many of a table's published links are false, with a guarantee."""

from dataclasses import dataclass
from datetime import UTC
from typing import Any

from linkgate.database import Connection, records, scalar
from linkgate.database.tables import GuardedTable
from linkgate.errors import BadInput
from linkgate.plpython.rules.certificates.results import Certificate, Movement, reaches
from linkgate.review.queue import Item, documents
from linkgate.review.sample import with_records

__all__ = [
    "Certificate",
    "Movement",
    "Standing",
    "draw",
    "find",
    "latest",
    "listed",
    "moved_since",
    "reaches",
    "sample",
    "standing",
    "take_sample",
]

USUAL_SIZE = 300


@dataclass(frozen=True)
class Standing:
    certificate: Certificate
    since: Movement | None  # None while it has no sample


def draw(
    connection: Connection,
    table: str,
    size: int | None = None,
    tier: str | None = None,
    nonce: str | None = None,
    confidence: float = 0.95,
    target: float | None = None,
    assume: float | None = None,
) -> Certificate:
    """Needs linkgate_reviewer, and a connection that is in no transaction. `target`, a precision,
    chooses the size, for a table whose real precision is `assume`."""
    if size is None and target is None:
        size = USUAL_SIZE
    id = _commit(
        connection,
        "SELECT linkgate.open_draw(%s, %s::integer, %s, %s, %s::numeric, %s::numeric, %s::numeric)",
        [table, size, tier, nonce, confidence, target, assume],
    )
    return take_sample(connection, id)


def take_sample(connection: Connection, id: int) -> Certificate:
    """Goes on with a draw that was cut short. It changes nothing where the sample is taken."""
    _commit(connection, "SELECT linkgate.take_sample(%s)", [id])
    return find(connection, id)


def _commit(connection: Connection, query: str, values: list[object]) -> int:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        return int(scalar(connection, query, values))


def _read(row: dict[str, Any]) -> Certificate:
    return Certificate(**row | {"drawn_at": row["drawn_at"].astimezone(UTC)})


def find(connection: Connection, id: int) -> Certificate:
    for row in records(connection, "SELECT * FROM linkgate.certificates WHERE id = %s", [id]):
        return _read(row)
    raise BadInput(f"There is no certificate {id}. `linkgate certify list` shows those there are.")


def listed(connection: Connection, table: str | None = None) -> list[Certificate]:
    """Newest first. `table` is the policy's name."""
    query = (
        "SELECT * FROM linkgate.certificates WHERE link_table = coalesce(%s, link_table)"
        " ORDER BY id DESC"
    )
    return [_read(row) for row in records(connection, query, [table])]


def latest(connection: Connection, table: str, tier: str | None = None) -> Certificate | None:
    """The last draw of all the table's links, or of that tier's, however it turned out."""
    query = (
        "SELECT max(id) FROM linkgate.certificates"
        " WHERE link_table = %s AND tier IS NOT DISTINCT FROM %s"
    )
    id = scalar(connection, query, [table, tier])
    return None if id is None else find(connection, id)


def moved_since(connection: Connection, id: int) -> Movement:
    return Movement(**records(connection, "SELECT * FROM linkgate.moved_since(%s)", [id])[0])


def standing(connection: Connection) -> list[Standing]:
    """The latest certificate of each guarded table and tier. Needs linkgate_auditor."""
    ids = connection.execute(
        "SELECT max(id) FROM linkgate.lineage"
        " WHERE kind = 'draw' AND link_table IN (SELECT name FROM linkgate.guarded_tables)"
        " GROUP BY link_table, body ->> 'tier' ORDER BY link_table, body ->> 'tier' NULLS FIRST"
    ).fetchall()
    return [
        Standing(each, None if each.sampled is None else moved_since(connection, each.id))
        for each in (find(connection, id) for (id,) in ids)
    ]


def sample(connection: Connection, table: GuardedTable, id: int) -> list[Item]:
    """The rows of a certificate's sheet, without links erased since.

    They name no matcher, so that an outcome calibrates all that had claimed the link by the draw.
    """
    drawn_at = find(connection, id).drawn_at
    query = "SELECT * FROM linkgate.certificate_sample(%s) WHERE link_key IS NOT NULL"
    rows = [
        {"outcome": row["outcome"], "matcher": None, "at": drawn_at, "verdict": row["tier"]}
        | {name: row[name] for name in ("claimed_score", "evidence", "claimed_by")}
        | row["link_key"]
        for row in documents(connection, query, [id])
    ]
    return with_records(connection, table.name, rows)
