"""Refuses or logs each DELETE of a link."""

import json
from typing import Any

from ...gate.gate import Gate
from ...pg.errors import SHEDS_HISTORY, GateError
from ...store import lineage, marks, review_items, stories


def before_delete(gate: Gate, table: str, key: str, version: str | None) -> None:
    """The row is locked, so its removal precedes any new insert."""
    db, errand = gate.db, gate.errand_of(table)
    judge = (gate.epoch if errand else gate.refresh()).judge(table)
    key = judge.layout.key_text(json.loads(key))
    by_reviewer = errand is not None and key in errand.removals
    if not by_reviewer and judge.layout.table.on_delete != "record":
        raise GateError(
            SHEDS_HISTORY,
            f"links in {judge.layout.table.name} cannot be deleted",
            "A reviewer removes one with linkgate.retract(). "
            'To allow DELETE, deploy on_delete = "record".',
        )
    if (
        gate.is_writing(table)
        and version
        and not _is_logged(gate, table, key, int(version), by_reviewer)
    ):
        raise GateError(
            SHEDS_HISTORY,
            f"a link in {judge.layout.table.name} cannot be deleted "
            "before the statement that stores it has ended",
            "Delete it in a later statement, or from a constraint trigger that is DEFERRABLE "
            "INITIALLY DEFERRED.",
        )
    if by_reviewer:  # whose job has logged it
        return
    # A reviewer who overruled a failure vouched only for this row, so the link is false again.
    policy, falsity = judge.rules.policy, stories.of(db, table, key).falsity
    if was_overruled := falsity.outcome(policy) == "failure" and not falsity.since(policy):
        stories.lock(db, table, [key])  # a correction may be on its way
    body: dict[str, Any] = {"cause": "delete", "version": version and int(version)}
    body["item"] = next(iter(review_items.close(db, table, [key])), None)
    lineage.append(db, "removal", {n: v for n, v in body.items() if v is not None}, table, key)
    if was_overruled:
        marks.set_known_false(db, table, {key: stories.of(db, table, key).falsity.since(policy)})


def _is_logged(gate: Gate, table: str, key: str, version: int, removal_is_logged: bool) -> bool:
    events = stories.of(gate.db, table, key).events
    for event in reversed(events[:-1] if removal_is_logged else events):
        if event.kind == "removal":
            break
        if event.kind in ("application", "legacy") and event.body["version"] == version:
            return True
    return False
