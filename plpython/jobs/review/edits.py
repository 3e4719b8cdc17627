"""Gathers a reviewer's changes to a table's links, and makes them in a few statements."""

from collections.abc import Mapping
from functools import cached_property
from time import time
from typing import Any

from ...gate import records
from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rows import Decision
from ...gate.statement import Errand, Statement
from ...pg.backend import Row
from ...pg.json_text import json_members, json_object, row_members, to_json
from ...rules.claims import CLAIMED_FIELDS, Claim
from ...rules.policy import GATE_FIELDS
from ...rules.verdict import Verdict
from ...store import lineage, marks, review_items, stored_links
from ...store.audit import Attempt
from ...store.layout import Column, Key, read_columns
from .links import Link


class Edits:
    """The links must be locked. Nothing changes until `apply`."""

    def __init__(self, gate: Gate, judge: Judge, note: str) -> None:
        self._gate, self.judge, self._note = gate, judge, note
        self._reset()

    @cached_property
    def _columns(self) -> dict[str, Column]:
        """As they are now: a table's own columns come and go within an epoch."""
        return read_columns(self.judge.db, self.judge.layout.oid)

    def _reset(self) -> None:
        self._events: list[tuple[str, str, str]] = []
        self._closed: set[str] = set()
        self._retractions: dict[str, int] = {}  # the place of each one's event
        self._removals: dict[str, str | None] = {}  # where each row lies
        self._attempts: list[Attempt] = []
        self._updates: dict[str, Row] = {}
        self._inserts: dict[str, Row] = {}
        self._tickets: dict[str, Row] = {}  # what the gate answers each written row with

    def log(
        self, link: Link, action: str, members: Mapping[str, Any] = {}, closing: bool = True
    ) -> None:
        """The reviewer's own event, which closes any open item unless told not to."""
        if closing and link.item:
            members = {"item": link.item, **members}
            self._closed.add(link.key)
        self._event("review", link, json_members({"action": action, "note": self._note, **members}))

    def store(
        self, link: Link, claim: Claim, verdict: Verdict, purpose: str, values: Row | None = None
    ) -> None:
        """`values` are its other columns: all of them, for a link that is not stored."""
        judge, column = self.judge, self.judge.column
        changes = judge.rows.vouched(link.row, claim, verdict, purpose)
        if link.row and link.item and link.key not in self._closed:
            changes |= {column[f]: link.row[column[f]] for f in ("requires_review", "link_hold")}
        columns = None if link.row else self._columns
        written = {
            name: value
            for name, value in (values or {}).items()
            if columns is None or (name in columns and not columns[name].generated)
        }
        written |= {column[f]: changes[column[f]] for f in (*CLAIMED_FIELDS, "requires_review")}
        (self._updates if link.row else self._inserts)[link.key] = written
        self._tickets[link.key] = changes

    def clear(self, link: Link) -> None:
        """Keep the stored claim, and drop its flag and hold."""
        assert link.row
        self._updates[link.key] = {self.judge.column["requires_review"]: False}
        self._tickets[link.key] = self.judge.rows.unchanged(
            link.row, requires_review=False, link_hold=None
        )

    def flag(self, link: Link, hold: int | None) -> None:
        """For a link whose item is open. `hold` is that item, if it has a proposal."""
        assert link.row
        self._updates[link.key] = {self.judge.column["requires_review"]: True}
        self._tickets[link.key] = self.judge.rows.unchanged(
            link.row, requires_review=True, link_hold=hold
        )

    def stage(
        self,
        link: Link,
        claim: Claim,
        verdict: Verdict,
        purpose: str,
        values: Row | None = None,
        rival: Key | None = None,
    ) -> None:
        """Put the claim in DB1, out of the table if it is stored."""
        judge = self.judge
        row = {**(link.row or {}), **(values or {}), judge.column["requires_review"]: False}
        row |= {judge.column[f]: value for f, value in zip(CLAIMED_FIELDS, claim, strict=True)}
        decision = Decision(row, claim, verdict, time(), rival=rival)
        writer = self._gate.writer
        self._attempts.append(records.attempt(judge, writer, decision, purpose, key=link.key))
        if link.row:
            self.remove(link, "db1")

    def retract(self, link: Link, **members: Any) -> None:
        self._retractions[link.key] = len(self._events)
        self.log(link, "retract", {"item": link.item, **members})
        if link.row:
            self.remove(link, "retract")

    def remove(self, link: Link, cause: str) -> None:
        assert link.row
        column = self.judge.column
        version = link.row[column["link_version"]]
        members = [json_members({"cause": cause} | ({"version": version} if version else {}))]
        if cause == "retract":  # so that it can come back whole, once it is reinstated
            left_out = {column[f] for f in (*CLAIMED_FIELDS, *GATE_FIELDS, "requires_review")}
            if self.judge.layout.has_plain_key:  # which the event's own key spells exactly
                left_out.update(self.judge.layout.table.key)
            others = {name: value for name, value in link.row.items() if name not in left_out}
            members.append(f'"columns":{json_object(row_members(others))}')
        self._event("removal", link, *members)
        self._removals[link.key] = link.place
        self._closed.add(link.key)

    def apply(self) -> None:
        gate, db, layout = self._gate, self.judge.db, self.judge.layout
        ids = lineage.append_many(db, layout.name, self._events)
        if self._closed:
            review_items.close(db, layout.name, self._closed)
        if self._retractions:
            events = {key: ids[place] for key, place in self._retractions.items()}
            marks.set_retracted(db, layout.name, events)
        places = set(filter(None, self._removals.values()))
        with gate.running(layout.name, Errand(self._decide, set(self._removals), places=places)):
            stored_links.delete(db, layout, self._removals)
            gate.audit.add_transactional(*self._attempts)
            stored_links.update(db, layout, self._updates)
            stored_links.insert(db, layout, self._inserts)
        self._reset()

    def _decide(self, statement: Statement, old: Row | None, row: Row) -> Row | None:
        key = to_json(self.judge.layout.key_of(self.judge.db, row))
        return self._tickets.pop(key, None) or statement.judge(old, row)

    def _event(self, kind: str, link: Link, *members: str) -> None:
        self._events.append((kind, link.key, json_object(*members, self._gate.writer.members)))
