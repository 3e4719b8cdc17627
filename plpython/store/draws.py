"""Reads a certificate's two events: its draw and its sample. Needs the owner's rights."""

from typing import NamedTuple

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, GateError
from ..rules.certificates.draws import Draw
from . import lineage

_FIND_SQL = """
    SELECT (SELECT count(*) FROM linkgate.lineage
            WHERE kind = 'draw' AND link_table = draw.link_table AND id <= draw.id) AS number,
           (SELECT min(id) FROM (
                SELECT * FROM linkgate.lineage WHERE kind = 'sample' AND id > draw.id OFFSET 0
            ) AS sample WHERE (body ->> 'draw')::int8 = draw.id) AS sample,
           coalesce((TABLE linkgate._renamed) ->> link_table, link_table) AS name
    FROM linkgate.lineage AS draw WHERE id = $1::int8 AND kind = 'draw'"""


class Sample(NamedTuple):
    links: int
    event_ids: list[int]


class Recorded(NamedTuple):
    draw: Draw
    lineage_name: str
    table: str
    number: int
    sample: Sample | None


def read(db: Backend, id: str | None) -> Recorded:
    rows = db.query(_FIND_SQL, id)
    if id is None or not rows:
        hint = "`linkgate certify list` and linkgate.certificates list them."
        raise GateError(BAD_ARGUMENT, f"there is no certificate {id}", hint)
    number, sample, name = rows[0].values()
    events = lineage.read(db, [int(id), sample] if sample else [int(id)])
    draw, taken = events[int(id)], events.get(sample)
    return Recorded(
        *(Draw(draw.id, draw.micros, draw.body), draw.table or "", name, number),
        Sample(taken.body["links"], taken.body["sample"]) if taken else None,
    )
