"""Builds proofs from a database. Each is checked before it is handed out."""

import json
from collections.abc import Sequence
from pathlib import Path

from linkgate.audit import tables
from linkgate.audit.archives import Archives
from linkgate.audit.checkpoints import Checkpoint
from linkgate.audit.checks.bodies import DECISION_KINDS
from linkgate.audit.proofs import ConsistencyProof, InclusionProof
from linkgate.audit.records import Event
from linkgate.audit.snapshot import sealed_tree, snapshot, stored_tree
from linkgate.database import Connection, scalar
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.lineage import merkle
from linkgate.plpython.rules.lineage.events import entry
from linkgate.plpython.rules.lineage.remnants import ARCHIVED, erased_by

_MISMATCH = "The log was altered, or this is another database. Run `linkgate verify --checkpoint`."


def prove_inclusion(
    connection: Connection, event_id: int, checkpoint: Checkpoint, archives: Sequence[Path] = ()
) -> InclusionProof:
    with snapshot(connection):
        event = next(iter(list(tables.events(connection, f"id = {int(event_id)}"))), None)
        if event is None:
            raise BadInput(
                f"There is no event {event_id}. `linkgate explain` shows a link's events."
            )
        index = scalar(connection, "SELECT leaf_index FROM linkgate.seal_of(%s)", [event_id])
        if index is None or index >= checkpoint.size:
            raise Refused(
                f"Event {event_id} is newer than this checkpoint. Run `linkgate seal` and "
                "`linkgate checkpoint`, and prove it against the new one."
            )
        _require_size(connection, checkpoint)
        with stored_tree(connection, checkpoint.size) as subtrees:
            hashes = merkle.inclusion_proof(index, checkpoint.size, subtrees)
    event = _as_written(event, archives)
    fields = (event.id, event.micros, event.kind, event.link_table, event.link_key, event.body)
    proof = InclusionProof(entry(*fields), index, hashes, checkpoint)
    if not proof.holds():
        raise Refused(f"Event {event_id} does not lead to the signed root. {_MISMATCH}")
    return proof


def _as_written(event: Event, archives: Sequence[Path]) -> Event:
    """A proof holds the whole event, so one that has lost content needs its copy."""
    if event.kind != ARCHIVED and erased_by(event.body) is None:
        return event
    for copy, _ in Archives(archives).copies_of(event):
        if erased_by(copy.body) is None:
            return copy
    if event.kind == ARCHIVED:
        raise Refused(f"Event {event.id} is archived. Give --archive the folder that holds it.")
    raise Refused(
        f"Event {erased_by(event.body)} erased content of event {event.id}, and a proof needs all "
        "of it. Prove that erasure instead."
    )


def prove_consistency(connection: Connection, old: Checkpoint, new: Checkpoint) -> ConsistencyProof:
    if old.origin != new.origin:
        raise BadInput("These checkpoints are of two different logs. Give two of the same.")
    if old.size > new.size:
        raise BadInput("The first checkpoint is the larger. Give the older one first.")
    with snapshot(connection), stored_tree(connection, new.size) as subtrees:
        _require_size(connection, new)
        proof = ConsistencyProof(old, merkle.consistency_proof(old.size, new.size, subtrees), new)
    if not proof.holds():
        raise Refused(f"The tree does not lead from one checkpoint to the other. {_MISMATCH}")
    return proof


def _require_size(connection: Connection, checkpoint: Checkpoint) -> None:
    size = sealed_tree(connection)[0]
    if size < checkpoint.size:
        raise Refused(
            f"The tree has {size:,} events, and the checkpoint {checkpoint.size:,}. {_MISMATCH}"
        )


def latest_decision(connection: Connection, table: str, key: str) -> int:
    """The id of the last write judged for a link. `table` is the policy's name, `key` JSON text."""
    try:
        members = json.loads(key, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        members = None
    if not isinstance(members, dict) or not members:
        raise BadInput('A key is a JSON object, like \'{"source_id": "a", "target_id": "b"}\'.')
    spelled = "SELECT (linkgate.explain_by_name(%s, %s::jsonb) -> 'key')::text"
    latest = (
        "SELECT max(id) FROM (SELECT * FROM linkgate.lineage WHERE link_key = %s::jsonb OFFSET 0)"
        " AS event WHERE link_table = linkgate._lineage_name(%s) AND kind = ANY (%s)"
    )
    key = scalar(connection, spelled, [table, key])
    id: int | None = scalar(connection, latest, [key, table, list(DECISION_KINDS)])
    if id is None:
        raise BadInput(f"The lineage has no decision on that key in {table}. Check both.")
    return id
