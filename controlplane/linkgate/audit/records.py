"""The rows that a verification reads, alike from a database and from an export.

Hashes are hex, times are microseconds since 1970, and JSON columns are their exact text.
"""

from typing import Annotated

from msgspec import Meta, Struct

Int8 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class _Record(Struct, tag_field="type", tag=str.lower, forbid_unknown_fields=True, gc=False):
    pass


class Seal(_Record):
    number: Int8
    micros: Int8
    first_leaf: Int8
    tree_size: Int8
    event_ids: str
    root: str
    previous: str
    hash: str


class Node(_Record):
    level: Int8
    position: Int8
    hash: str


class Unsealed(_Record):
    ids: list[Int8]


class Event(_Record):
    id: Int8
    micros: Int8
    kind: str
    link_table: str | None
    link_key: str | None
    body: str
    hash: str


class Audit(_Record):
    id: Int8
    micros: Int8
    link_table: str | None
    record_id: str | None
    attempted_score: Int8 | None
    block_reason: str | None
    db_role: str | None
    policy_version: Int8 | None
    report: str
    attempted: str


class End(_Record):
    records: Int8


# Seals come in order, then nodes, the queue, and events by id, each followed by its audit row.
Record = Seal | Node | Unsealed | Event | Audit
