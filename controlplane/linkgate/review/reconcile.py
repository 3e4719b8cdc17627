"""Brings a table's published links up to date with its claims, outcomes and factors."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from psycopg.errors import Diagnostic

from linkgate.database import Connection, scalar
from linkgate.database.tables import describe
from linkgate.database.transactions import transact
from linkgate.plpython.pg.errors import PROGRESS

BATCH_SIZE = 1000
# Writers can keep overtaking a plan. What is left after these is reported.
_TURNS = 3
_PAGE_SQL = "SELECT linkgate.reconcile_page(%s::oid, %s, %s, %s, %s, %s)"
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
    advance: Callable[[int], None] = lambda links: None,
    prepare: Callable[[str, int], None] = lambda stage, links: None,
    others: Sequence[Connection] = (),
) -> Reconciled:
    """Calibrates, and says what would change. Given a note, it makes those changes.

    Each batch commits by itself, and a run that was cut short is finished by running it again.
    `advance` is told of each, and `prepare` of the stages before them. Where links cannot be
    rivals, `others` share the batches. They are idle connections of the same role.
    """
    found = describe(connection, table)
    job = _Job(connection, found.oid, note, batch_size, advance, prepare, others)
    result = Reconciled(found.name, note is not None, job.calibrate(), 0)
    changes: dict[tuple[str, str], Change] = {}
    has_rivals = found.cardinality != "many_to_many" or bool(found.mirror)
    for turn in range(_TURNS):
        result.overtaken, result.refused, result.refusals, has_removed = 0, 0, [], False
        for part in [job.plan()] if note is None else job.planned() if has_rivals else job.pages():
            result.published_before += 0 if turn else part.get("published", 0)
            result.overtaken += part.get("overtaken", 0)
            result.refused += part.get("refused", 0)
            result.refusals = result.refusals or part.get("refusals", [])
            for each in (Change(**each) for each in part["changes"]):
                first = changes.get((each.change, each.why), replace(each, links=0))
                changes[each.change, each.why] = replace(first, links=first.links + each.links)
                has_removed |= each.change == "removed"
        # A constraint of the table's own may have refused a link for one that went later.
        if not (result.overtaken or (result.refused and has_removed)):
            break
    if note is not None:
        result.entity_conflicts = job.call("queue_entity_conflicts(%s::oid)", found.oid)

    result.changes = [changes[kind] for kind in sorted(changes)]
    # Those two were stored, but not published.
    unpublished = (("removed", "known_false"), ("removed", "legacy"))
    hidden = sum(changes[kind].links for kind in unpublished if kind in changes)
    result.published_after = (
        result.published_before + result.links("added") - result.links("removed") + hidden
    )
    return result


@dataclass
class _Job:
    connection: Connection
    oid: int
    note: str | None
    batch_size: int
    advance: Callable[[int], None]
    prepare: Callable[[str, int], None]
    others: Sequence[Connection]

    def call(self, function: str, *arguments: object) -> Any:
        query = f"SELECT linkgate.{function}"
        return transact(self.connection, lambda: scalar(self.connection, query, arguments))

    def calibrate(self) -> int:
        cycles, part = 0, {"done": 0}
        while not part["done"]:
            part = self.call("_calibrate_to_reconcile()")
            cycles += part["cycles"]
            self.prepare("Calibrating", part["admitted"])
        return cycles

    def plan(self) -> Any:
        def hear(notice: Diagnostic) -> None:
            if notice.sqlstate == PROGRESS:
                self.prepare("Planning", int(notice.message_detail or 0))

        self.connection.add_notice_handler(hear)
        try:
            return self.call("plan_reconcile(%s::oid, %s, true)", self.oid, self.note is not None)
        finally:
            self.connection.remove_notice_handler(hear)

    def planned(self) -> Iterator[Any]:
        yield self.plan() | {"changes": []}
        batch = {"done": False}
        while not batch["done"]:
            call = "reconcile_batch(%s::oid, %s, %s)"
            yield (batch := self.call(call, self.oid, self.note, self.batch_size))
            self.advance(batch["steps"])

    def pages(self) -> Iterator[Any]:
        """Each connection takes its own part. Their answers come in turns, so runs are alike."""
        sessions = dict(enumerate([self.connection, *self.others], 1))

        def page(part: int, after: str | None) -> Any:
            if self.others:  # or neighbours in an index could fail each other's serialization
                sessions[part].execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            arguments = [self.oid, self.note, self.batch_size, after, part, len(sessions)]
            return scalar(sessions[part], _PAGE_SQL, arguments)

        def start(part: int, after: str | None = None) -> tuple[int, Future[Any]]:
            return part, pool.submit(transact, sessions[part], partial(page, part, after))

        with ThreadPoolExecutor(len(sessions)) as pool:
            running = deque(map(start, sessions))
            try:
                while running:
                    part, call = running[0]
                    answer = call.result()
                    running.popleft()  # not sooner, or an interrupt would leave it running
                    self.advance(answer["links"])
                    if answer["next"]:
                        running.append(start(part, answer["next"]))
                    yield answer
            finally:
                for part, _ in running:  # it may be waiting for a writer
                    sessions[part].cancel_safe()
