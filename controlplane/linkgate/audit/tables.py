"""Reads the records of a verification straight from linkgate's base tables.

A superuser can drop NOT NULL, so a null is read as a value that will fail its check.
"""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import starmap

from linkgate.audit.records import Audit, Event, Node, Record, Seal, Unsealed
from linkgate.audit.snapshot import read_ahead, stream
from linkgate.database import Connection


def _micros(column: str) -> str:
    return (
        f"CASE WHEN {column} > '-infinity' AND {column} < to_timestamp(9e12)"
        f" THEN (extract(epoch FROM {column}) * 1000000)::int8 ELSE 0 END"
    )


def _hex(column: str) -> str:
    return f"coalesce(encode({column}, 'hex'), '')"


_EVENT = f"""
    coalesce(id, 0), {_micros("at")}, coalesce(kind, ''), link_table, link_key::text,
    coalesce(body::text, ''), {_hex("hash")}"""
# As an event of no kind, since each further column would slow every event.
_AUDIT = f"""
    coalesce(id, 0), {_micros('"timestamp"')}, NULL::text, link_table, record_id::text,
    json_build_array(attempted_score, block_reason, db_role, policy_version,
                     coalesce(report::text, ''), coalesce(attempted::text, ''))::text, ''::text"""


def events(connection: Connection, where: str) -> Iterator[Event]:
    query = f"SELECT {_EVENT} FROM linkgate.lineage WHERE {where} ORDER BY id"
    return starmap(Event, stream(connection, query))


def records(
    connection: Connection, after_size: int = 0, where: str = "true"
) -> closing[Generator[Record, None, None]]:
    """Seals and nodes beyond a tree of `after_size`, and the events whose id meets `where`.

    The server reads ahead, so the connection is busy until this is closed.
    """
    return closing(_records(connection, after_size, where))


def _records(connection: Connection, after_size: int, where: str) -> Generator[Record, None, None]:
    seals = f"""
        SELECT coalesce(number, 0), {_micros("sealed_at")}, coalesce(first_leaf, -1),
               coalesce(tree_size, -1), coalesce(event_ids::text, ''),
               {_hex("root")}, {_hex("previous")}, {_hex("hash")}
        FROM linkgate.seals WHERE {f"tree_size > {after_size}" if after_size else "true"}
        ORDER BY number"""
    nodes = f"""
        SELECT coalesce(level, 0), coalesce(position, 0), {_hex("hash")} FROM linkgate.tree_nodes
        WHERE {f"position >= {after_size}::int8 >> level" if after_size else "true"}"""
    queue = "SELECT ARRAY(SELECT coalesce(id, 0) FROM unnest(ids) AS id) FROM linkgate.unsealed"
    # With equal types and the condition outside, PostgreSQL merges two indexes and sorts nothing.
    log = f"""
        SELECT id_or_0, micros, kind, link_table, link_key, body, hash FROM (
            SELECT id, {_EVENT} FROM linkgate.lineage
            UNION ALL SELECT id, {_AUDIT} FROM linkgate.confidence_audit
        ) AS entry (id, id_or_0, micros, kind, link_table, link_key, body, hash)
        WHERE {where} ORDER BY id, kind IS NULL"""
    yield from starmap(Seal, stream(connection, seals))
    yield from starmap(Node, stream(connection, nodes))
    yield from starmap(Unsealed, stream(connection, queue))
    with read_ahead(connection, log) as rows:
        for row in rows:
            if row[2] is None:
                id, micros, _, table, key, rest, _ = row
                yield Audit(id, micros, table, key, *json.loads(rest))
            else:
                yield Event(*row)
