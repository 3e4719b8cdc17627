"""Moves committed events from the queue into the Merkle tree. Needs the owner's rights."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, GateError
from ..rules.lineage.merkle import EMPTY_ROOT, HASH_SIZE, Frontier
from ..rules.lineage.seals import (
    MAX_SEAL_EVENTS,
    NO_SEAL,
    DamagedTree,
    StoredTree,
    seal_hash,
    stored_nodes,
)
from ..store import lineage

_TAKE_SQL = """
    WITH taken AS (
        DELETE FROM linkgate.unsealed WHERE first_id = ANY ($1) RETURNING ids
    ), queued AS MATERIALIZED (
        SELECT range_agg(int8range(id, id + 1)) AS ids, count(*) FROM taken, unnest(ids) AS id
    )
    SELECT ids::text, count,
           (SELECT number FROM linkgate.seals WHERE event_ids && ids LIMIT 1) AS sealed_by,
           (SELECT string_agg(
                (SELECT string_agg(hash, ''::bytea ORDER BY id) FROM linkgate.lineage
                 WHERE id >= lower(run) AND id < upper(run)),
                ''::bytea ORDER BY lower(run))
            FROM unnest(ids) AS run) AS leaves
    FROM queued
"""
_SEAL_SQL = (
    "INSERT INTO linkgate.seals"
    f" VALUES ($1, {lineage.timestamp_sql('$2')}, $3, $4, $5::int8multirange, $6, $7, $8)"
)
_NODES_SQL = "INSERT INTO linkgate.tree_nodes SELECT * FROM unnest($1, $2, $3)"


class _Head(NamedTuple):
    number: int
    tree_size: int
    root: bytes
    hash: bytes


def seal(db: Backend, max_events: str | None = None) -> dict[str, Any]:
    """Seal what is queued now. It stops after the seal that reaches `max_events`."""
    limit = None if max_events is None else int(max_events)
    if limit is not None and limit < 1:
        raise GateError(BAD_ARGUMENT, "max_events is below 1", "Give NULL to seal everything.")
    if not db.scalar("SELECT EXISTS (SELECT FROM linkgate.unsealed)"):
        head = _head(db)
        return _summary(head, head)
    db.lock("seals")
    lineage.require_fresh_ids(db)  # a subscriber's own seal would fork the chain
    # A seal that a crash or a failover could take back must never be signed.
    db.query(
        "SELECT set_config('synchronous_commit', 'on', true)"
        " WHERE current_setting('synchronous_commit') = 'off'"
    )
    start = head = _head(db)
    frontier = _frontier(db, head)
    for rows in _batches(db):
        head = _append(db, head, frontier, rows)
        if limit is not None and head.tree_size - start.tree_size >= limit:
            break
    return _summary(start, head)


def _summary(start: _Head, head: _Head) -> dict[str, Any]:
    return {
        "events": head.tree_size - start.tree_size,
        "seals": head.number - start.number,
        "last_seal": head.number,
        "tree_size": head.tree_size,
        "root": head.root.hex(),
    }


def _head(db: Backend) -> _Head:
    rows = db.query(
        "SELECT number, tree_size, root, hash FROM linkgate.seals ORDER BY number DESC LIMIT 1"
    )
    return _Head(**rows[0]) if rows else _Head(0, 0, EMPTY_ROOT, NO_SEAL)


def _frontier(db: Backend, head: _Head) -> Frontier:
    try:
        frontier = Frontier.of(head.tree_size, StoredTree(head.tree_size, db.scalar))
    except DamagedTree as damage:
        raise lineage.corrupt(str(damage)) from None
    if frontier.root() != head.root:
        raise lineage.corrupt(f"the lineage no longer gives the root of seal {head.number}")
    return frontier


def _batches(db: Backend) -> Iterator[list[int]]:
    """The queue's rows, a seal's worth at a time. One snapshot, so busy writers cannot keep it
    going."""
    queue = db.plpy.cursor(
        "SELECT first_id, cardinality(ids) AS events FROM linkgate.unsealed ORDER BY first_id"
    )
    batch: list[int] = []
    events = 0
    while rows := queue.fetch(256):
        for row in rows:
            if batch and events + row["events"] > MAX_SEAL_EVENTS:
                yield batch
                batch, events = [], 0
            batch.append(row["first_id"])
            events += row["events"]
    if batch:
        yield batch


def _append(db: Backend, head: _Head, frontier: Frontier, queue_rows: list[int]) -> _Head:
    ids, count, sealed_by, leaves = db.query(_TAKE_SQL, queue_rows)[0].values()
    if sealed_by is not None:
        raise lineage.corrupt(f"an event of seal {sealed_by} is waiting to be sealed again")
    if not leaves or len(leaves) != count * HASH_SIZE:
        raise lineage.corrupt(f"an event waiting to be sealed, from {queue_rows[0]} on, is missing")
    nodes = list(stored_nodes(frontier.extend(leaves)))
    if nodes:
        db.query(_NODES_SQL, *map(list, zip(*nodes, strict=True)))
    number, root = head.number + 1, frontier.root()
    fields = (number, lineage.now(), head.tree_size, frontier.size, ids, root, head.hash)
    hash = seal_hash(*fields)
    db.query(_SEAL_SQL, *fields, hash)
    return _Head(number, frontier.size, root, hash)
