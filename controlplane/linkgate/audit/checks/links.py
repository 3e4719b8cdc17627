"""Compares stored links, review items and retractions with the log, in both directions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from linkgate.audit.checks.bodies import LinkBody
from linkgate.audit.checks.history import ARRIVAL, History, Row, evidence_digest, summary
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.scratch import Scratch, Spool
from linkgate.audit.records import Event

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder().decode
_LOGGED = Row._fields[: Row._fields.index("link_hold")]
# A legacy row has no verdict, but may keep one from an earlier time under guard.
_LOGGED_FOR_LEGACY = [
    f for f in _LOGGED if f not in ("claimed_score", "claimed_tier", "evidence_level")
]
_EVIDENCE = Row._fields.index("evidence")


class _GuardBody(msgspec.Struct):
    action: str
    has_rows: bool = False
    name: str | None = None


@dataclass
class Guard:
    event_id: int
    awaits_adoption: bool
    name: str  # the policy's, which is the lineage's until a rename


class LinkCheck:
    """Everything said of a link goes into one table, which a sort then brings together."""

    def __init__(self, scratch: Scratch, findings: Findings) -> None:
        self._findings = findings
        self._facts = Spool(scratch, "facts", "link_table, link_key, id, kind, facts")
        self.guards: dict[str, Guard] = {}
        self.unread: set[str] = set()
        self.partly_hidden: set[str] = set()
        self._hidden: Counter[str] = Counter()
        self.unadopted: Counter[str] = Counter()
        self.rows = self.last_archive = 0

    def add_guard(self, event: Event) -> None:
        try:
            body = msgspec.json.decode(event.body, type=_GuardBody)
        except (ValueError, RecursionError):
            self._findings.add("state", "its body names no action", event.id)
            return
        table = event.link_table or ""
        if body.action == "guard":
            self.guards[table] = Guard(event.id, body.has_rows, body.name or table)
        elif body.action == "unguard":
            self.guards.pop(table, None)
        elif body.action == "adopted" and table in self.guards:
            self.guards[table].awaits_adoption = False
        elif body.action == "rename" and table in self.guards:
            self.guards[table].name = body.name or table

    def _name(self, table: str) -> str:
        return self.guards[table].name if table in self.guards else table

    def add_event(self, event: Event, body: LinkBody, archived_by: int | None) -> None:
        facts = _pack((archived_by, summary(event.kind, body)))
        kind = ARRIVAL if body.moved and event.kind in ("application", "legacy") else event.kind
        self._facts.add(event.link_table, event.link_key, event.id, kind, facts)

    def add_row(self, table: str, key: str, row: list[Any]) -> None:
        if row[_EVIDENCE] is not None:
            row[_EVIDENCE] = evidence_digest(row[_EVIDENCE].encode())
        self.rows += 1
        self._facts.add(table, key, None, "row", _pack(row))

    def add_item(self, table: str, key: str, id: int, latest_event: int) -> None:
        self._facts.add(table, key, None, "item", _pack((id, latest_event)))

    def add_retraction(self, table: str, key: str, event_id: int) -> None:
        self._facts.add(table, key, None, "retraction", _pack(event_id))

    def finish(self) -> None:
        ordered = self._facts.query("SELECT * FROM facts ORDER BY link_table, link_key, id")
        for (table, key), facts in groupby(ordered, itemgetter(0, 1)):
            guard = self.guards.get(table)
            history = History(guard.event_id if guard else None, self.last_archive)
            found: dict[str, list[Any]] = {"row": [], "item": [], "retraction": []}
            events = []
            for _, _, id, kind, packed in facts:
                if id is None:
                    found[kind].append(_unpack(packed))
                else:
                    events.append((id, kind, *_unpack(packed)))
            for id, kind, _, said in _since_any_erasure(events):
                history.add(id, kind, said)
            problems = list(_queue_problems(history, found["item"], found["retraction"]))
            if guard and table not in self.unread:
                problems += self._row_problems(table, guard, history, found["row"])
            for problem in problems:
                self._findings.add("link", problem, None, self._name(table), key)
        self._add_notes()

    def _row_problems(
        self, table: str, guard: Guard, history: History, rows: list[Any]
    ) -> Iterator[str]:
        stored = history.stored
        if not rows:
            if stored and table in self.partly_hidden:
                self._hidden[table] += 1
            elif stored:
                yield f"event {stored[0]} stored it, but it is gone"
            return
        if len(rows) > 1:
            yield f"it is stored {len(rows)} times"
        row = Row(*rows[0])
        bookkeeping = (row.link_stamp, row.link_version, row.link_legacy)
        if stored:
            if wrong := _differences(row, stored[1]):
                yield f"it differs from event {stored[0]} in {', '.join(wrong)}"
        elif guard.awaits_adoption and bookkeeping == (None, None, None):
            self.unadopted[table] += 1
        else:
            yield "it is stored, but no event put it there"
        yield from _review_problems(row, history)

    def _add_notes(self) -> None:
        for table, count in sorted(self.unadopted.items()):
            self._findings.notes.append(
                f"{count:,} rows of {self._name(table)} are not adopted, so the log says nothing "
                "of them. Run `linkgate adopt`."
            )
        for table in sorted(self.partly_hidden):
            self._findings.notes.append(
                f"Row-level security may hide rows of {self._name(table)} from this role: "
                f"{self._hidden[table]:,} of its logged links were not seen, and a hidden row that "
                "was added would not be. Verify as a role with BYPASSRLS."
            )


def _since_any_erasure(events: list[Any]) -> list[Any]:
    """An archive leaves each link an event. Where none is left, the link was erased after it, and
    what the file holds of it says nothing of the table."""
    for archive in sorted({by for _, _, by, _ in events if by}, reverse=True):
        later = [(id, kind, by, said) for id, kind, by, said in events if not by or by > archive]
        if not later or later[0][0] > archive:
            return later
    return events


def _queue_problems(history: History, items: list[Any], retractions: list[int]) -> Iterator[str]:
    item = history.item
    if items != ([[item.id, item.latest_event]] if item else []):
        wanted = f"item {item.id}, as of event {item.latest_event}" if item else "no open item"
        yield f"linkgate.review_items differs from the log, which has {wanted}"
    if retractions != ([history.retraction] if history.retraction else []):
        wanted = (
            f"retracted by event {history.retraction}" if history.retraction else "not retracted"
        )
        yield f"linkgate.retractions differs from the log, where it is {wanted}"


def _review_problems(row: Row, history: History) -> Iterator[str]:
    item = history.item
    state = f"review item {item.id} is open" if item else "no review item is open"
    # A row that is not adopted may have had its flag before there was a queue.
    if row.requires_review is not (item is not None) and (item or history.stored):
        yield f"its requires_review is wrong: {state}"
    if row.link_hold != (item.id if item and item.is_hold else None):
        yield f"its link_hold is wrong: {state}"


def _differences(row: Row, wanted: Row) -> list[str]:
    if row[: len(_LOGGED)] == wanted[: len(_LOGGED)]:
        return []
    fields = _LOGGED_FOR_LEGACY if wanted.link_legacy else _LOGGED
    return [name for name in fields if getattr(row, name) != getattr(wanted, name)]
