"""Samples to label: kept spot checks, and the samples of certificates."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from linkgate.database import Connection, records, scalar
from linkgate.errors import Refused
from linkgate.review.records import Key

SPOT_CHECK, CERTIFICATE = "spot-check", "certificate"
_LINKS = {
    SPOT_CHECK: """
        SELECT link_table, drawn_at, place, link_key, outcome
        FROM linkgate.spot_check_links WHERE spot_check = %(id)s ORDER BY place""",
    CERTIFICATE: """
        SELECT link_table, drawn_at, place, link_key, outcome
        FROM (SELECT link_table, drawn_at FROM linkgate.certificates WHERE id = %(id)s) AS draw,
             linkgate.certificate_sample(%(id)s) ORDER BY place""",
}
_LATEST = {
    SPOT_CHECK: "SELECT max(spot_check) FROM linkgate.spot_check_links"
    " WHERE link_table = %s AND place = 1",
    CERTIFICATE: "SELECT max(id) FROM linkgate.certificates WHERE link_table = %s",
}


@dataclass(frozen=True)
class Sample:
    kind: str
    id: int
    table: str
    drawn_at: datetime
    keys: dict[int, Key]  # by place
    outcomes: dict[int, str]

    @property
    def unanswered(self) -> list[int]:
        return [place for place in self.keys if place not in self.outcomes]

    def answered(self, *outcomes: str) -> list[int]:
        return [place for place, outcome in self.outcomes.items() if outcome in outcomes]


def read_sample(connection: Connection, kind: str, id: int) -> Sample | None:
    rows: list[dict[str, Any]] = records(connection, _LINKS[kind], {"id": id})
    if not rows:
        return None
    keys = {row["place"]: row["link_key"] for row in rows if row["link_key"]}
    outcomes = {row["place"]: row["outcome"] for row in rows if row["outcome"]}
    return Sample(kind, id, rows[0]["link_table"], rows[0]["drawn_at"], keys, outcomes)


def latest_samples(connection: Connection, table: str) -> list[Sample]:
    """The newest of each kind."""
    ids = {kind: scalar(connection, query, [table]) for kind, query in _LATEST.items()}
    found = (read_sample(connection, kind, id) for kind, id in ids.items() if id)
    return [sample for sample in found if sample]


def start_spot_check(connection: Connection, table: str, size: int) -> int:
    id: int | None = scalar(
        connection, "SELECT linkgate.start_spot_check(%s, %s::integer)", [table, size]
    )
    if id is None:
        raise Refused(f"Every claim in {table} has an outcome, so there is nothing to draw.")
    return id
