"""Brings a table's published links up to date with its claims, outcomes and factors."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.tables import describe
from linkgate.database.transactions import transact

BATCH_SIZE = 1000
# Writers can keep overtaking a plan. What is left after these is reported.
_PLANS = 3
_WHY = {
    ("added", "outranked"): "its rival is gone or weaker now",
    ("added", "conflict"): "it is stronger than its stored rival",
    ("added", "speculative"): "its factor has risen",
    ("added", "weak_evidence"): "its evidence is enough now",
    ("added", "reinstated"): "it was reinstated",
    ("removed", "known_false"): "it is known false, so it is retracted",
    ("removed", "outranked"): "a rival is stronger, so it goes to DB1",
    ("removed", "legacy"): "it failed adoption for a rival, so it goes to DB1",
    ("removed", "speculative"): "it is speculative now, so it goes to DB1",
    ("removed", "weak_evidence"): "its evidence is too weak now, so it goes to DB1",
    ("removed", "withdrawn"): "no matcher claims it any longer",
    ("rescored", "factor"): "its factor has moved",
    ("rescored", "matcher"): "another matcher's claim takes the row",
    ("restaged", "outranked"): "it stays in DB1, outranked now",
    ("restaged", "speculative"): "it stays in DB1, speculative but no longer outranked",
    ("closed", "settled"): "its review item is settled",
}


@dataclass(frozen=True)
class Change:
    change: str  # added, removed, moved, rescored, restaged or closed
    why: str
    links: int
    example: dict[str, Any] | None = None
    rival: dict[str, Any] | None = None  # the example's


@dataclass
class Reconciled:
    table: str
    applied: bool
    cycles: int  # of calibration
    published_before: int
    published_after: int = 0
    changes: list[Change] = field(default_factory=list)
    entity_conflicts: int = 0  # links newly queued
    overtaken: int = 0  # steps left out, as writers kept changing their links
    refused: int = 0  # steps that the table's own constraints or triggers refused
    refusals: list[dict[str, Any]] = field(default_factory=list)  # a few of them

    def links(self, change: str) -> int:
        return sum(each.links for each in self.changes if each.change == change)


def explained(change: Change) -> str:
    return _WHY.get((change.change, change.why), change.why)


def reconcile(
    connection: Connection,
    table: str,
    note: str | None = None,
    batch_size: int = BATCH_SIZE,
    advance: Callable[[int], None] = lambda steps: None,
) -> Reconciled:
    """Calibrates, and says what would change. Given a note, it makes those changes.

    Each batch commits by itself, and a run that was cut short is finished by running it again.
    """
    found = describe(connection, table)

    def call(function: str, *arguments: object) -> Any:
        return transact(
            connection, lambda: scalar(connection, f"SELECT linkgate.{function}", arguments)
        )

    cycles = call("_calibrate_to_reconcile()")["cycles"]
    plan = call("plan_reconcile(%s::oid, %s)", found.oid, note is not None)
    result = Reconciled(found.name, note is not None, len(cycles), plan["published"])
    planned = {(each["change"], each["why"]): Change(**each) for each in plan["changes"]}
    counts = Counter({kind: each.links for kind, each in planned.items() if note is None})
    for turn in range(_PLANS if note is not None else 0):
        if turn:
            call("plan_reconcile(%s::oid, true)", found.oid)
        result.overtaken, result.refused, result.refusals = 0, 0, []
        done = False
        while not done:
            batch = call("reconcile_batch(%s::oid, %s, %s)", found.oid, note, batch_size)
            counts.update({(c["change"], c["why"]): c["links"] for c in batch["changes"]})
            result.overtaken += batch["overtaken"]
            result.refused += batch["refused"]
            result.refusals = result.refusals or batch["refusals"]
            done = batch["done"]
            advance(batch["steps"])
        if not result.overtaken:
            break
    if note is not None:
        result.entity_conflicts = call("queue_entity_conflicts(%s::oid)", found.oid)

    for kind, links in sorted(counts.items()):
        seen = planned.get(kind)
        result.changes.append(Change(*kind, links, *((seen.example, seen.rival) if seen else ())))
    # Those two were stored, but not published.
    hidden = sum(counts["removed", why] for why in ("known_false", "legacy"))
    result.published_after = (
        result.published_before + result.links("added") - result.links("removed") + hidden
    )
    return result
