"""Reads the records of a verification straight from linkgate's base tables.

A superuser can drop NOT NULL, so a null is read as a value that will fail its check.
"""

from collections.abc import Iterator
from itertools import starmap

from linkgate.audit.records import Audit, Event, Node, Record, Seal, Unsealed
from linkgate.audit.snapshot import stream
from linkgate.database import Connection


def _micros(column: str) -> str:
    return (
        f"CASE WHEN {column} > '-infinity' AND {column} < to_timestamp(9e12)"
        f" THEN (extract(epoch FROM {column}) * 1000000)::int8 ELSE 0 END"
    )


def _hex(column: str) -> str:
    return f"coalesce(encode({column}, 'hex'), '')"


def events(connection: Connection, where: str = "true") -> Iterator[Event]:
    query = f"""
        SELECT coalesce(id, 0), {_micros("at")}, coalesce(kind, ''), link_table, link_key::text,
               coalesce(body::text, ''), {_hex("hash")}
        FROM linkgate.lineage WHERE {where} ORDER BY id"""
    return starmap(Event, stream(connection, query))


def audit_rows(connection: Connection, where: str = "true") -> Iterator[Audit]:
    query = f"""
        SELECT coalesce(id, 0), {_micros('"timestamp"')}, link_table, record_id::text,
               attempted_score, block_reason, db_role, policy_version,
               coalesce(report::text, ''), coalesce(attempted::text, '')
        FROM linkgate.confidence_audit WHERE {where} ORDER BY id"""
    return starmap(Audit, stream(connection, query))


def records(connection: Connection, after_size: int = 0, where: str = "true") -> Iterator[Record]:
    """Seals and nodes beyond a tree of `after_size`, and the events whose id meets `where`."""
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
    yield from starmap(Seal, stream(connection, seals))
    yield from starmap(Node, stream(connection, nodes))
    yield from starmap(Unsealed, stream(connection, queue))
    audited = audit_rows(connection, where)
    row = next(audited, None)
    for event in events(connection, where):
        while row and row.id < event.id:
            yield row
            row = next(audited, None)
        yield event
    if row:
        yield row
        yield from audited
