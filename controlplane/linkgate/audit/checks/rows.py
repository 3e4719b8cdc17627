"""Compares what the tables hold of a link with what its events say, in both directions."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from linkgate.audit.checks.facts import Facts, Link, evidence_digest
from linkgate.audit.checks.history import History, Row, logged_row
from linkgate.audit.checks.problems import Findings
from linkgate.audit.checks.timeline import Guard, Timeline
from linkgate.plpython.rules.lineage.remnants import is_stand_in

_LOGGED = Row._fields[: Row._fields.index("link_hold")]
# A legacy row has no verdict, but may keep one from an earlier time under guard.
_UNLOGGED_FOR_LEGACY = ("claimed_score", "claimed_tier", "evidence_level")
_EVIDENCE = Row._fields.index("evidence")


class RowCheck:
    """Stored links, review items, retractions and known-false links."""

    def __init__(self, facts: Facts, timeline: Timeline, findings: Findings) -> None:
        self.facts, self._timeline, self._findings = facts, timeline, findings
        self.unread: set[str] = set()
        self.partly_hidden: set[str] = set()
        self.lists_known_false = True
        self._hidden: Counter[str] = Counter()
        self.unadopted: Counter[str] = Counter()
        self.rows = 0

    def add_row(self, table: str, key: str, row: list[Any]) -> None:
        if row[_EVIDENCE] is not None:
            row[_EVIDENCE] = evidence_digest(row[_EVIDENCE].encode())
        self.rows += 1
        self.facts.add_found(table, key, "row", row)

    def problems(self, link: Link, guard: Guard | None, history: History) -> Iterator[str]:
        found, item, policy = link.found, history.item, self._timeline.policy
        if found.get("item") != (item and [[item.id, item.latest_event]]):
            wanted = f"item {item.id}, as of event {item.latest_event}" if item else "no open item"
            yield f"linkgate.review_items differs from the log, which has {wanted}"
        id = history.retraction
        if found.get("retraction") != (id and [[id]]):
            wanted = f"retracted by event {id}" if id else "not retracted"
            yield f"linkgate.retractions differs from the log, where it is {wanted}"
        if policy and self.lists_known_false:
            id = history.falsity.since(policy)
            if found.get("known_false") != (id and [[id]]) and not is_stand_in(link.key):
                wanted = f"known false by event {id}" if id else "not known false"
                yield f"linkgate.known_false differs from the log, where it is {wanted}"
        if guard and link.table not in self.unread:
            yield from self._row_problems(link.table, guard, history, found.get("row"))

    def _row_problems(
        self, table: str, guard: Guard, history: History, rows: list[Any] | None
    ) -> Iterator[str]:
        stored = history.stored
        if not rows:
            if stored and table in self.partly_hidden:
                self._hidden[table] += 1
            elif stored:
                yield f"event {stored.id} stored it, but it is gone"
            return
        if len(rows) > 1:
            yield f"it is stored {len(rows)} times"
        row, item = Row._make(rows[0]), history.item
        if stored:
            logged = logged_row(stored)
            if rows[0][: len(logged)] != logged and (wrong := _differences(row, Row(*logged))):
                yield f"it differs from event {stored.id} in {', '.join(wrong)}"
        elif guard.awaits_adoption and {row.link_stamp, row.link_version, row.link_legacy} == {
            None
        }:
            self.unadopted[table] += 1
        else:
            yield "it is stored, but no event put it there"
        state = f"review item {item.id} is open" if item else "no review item is open"
        # A row that is not adopted may have had its flag before there was a queue.
        if row.requires_review is not (item is not None) and (item or stored):
            yield f"its requires_review is wrong: {state}"
        if row.link_hold != (item.id if item and item.is_hold else None):
            yield f"its link_hold is wrong: {state}"

    def add_notes(self) -> None:
        name_of, notes = self._timeline.name_of, self._findings.notes
        for table, count in sorted(self.unadopted.items()):
            notes.append(
                f"{count:,} rows of {name_of(table)} are not adopted, so the log says nothing "
                "of them. Run `linkgate adopt`."
            )
        for table in sorted(self.partly_hidden):
            notes.append(
                f"Row-level security may hide rows of {name_of(table)} from this role: "
                f"{self._hidden[table]:,} of its logged links were not seen, and a hidden row that "
                "was added would not be. Verify as a role with BYPASSRLS."
            )
        if not self.lists_known_false:
            notes.append(
                "This database has no list of known-false links, as under linkgate 0.1.0, so it "
                "publishes them. Run `linkgate install`."
            )


def _differences(row: Row, wanted: Row) -> list[str]:
    left_out = _UNLOGGED_FOR_LEGACY if wanted.link_legacy else ()
    return [f for f in _LOGGED if f not in left_out and getattr(row, f) != getattr(wanted, f)]
