"""Erases one record: its links, their events and audit rows, and its id in other links' events."""

import json
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.statement import Errand
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, GateError, required
from ...pg.json_text import to_json
from ...rules.calibration.outcomes import link_digest
from ...rules.lineage import remnants
from ...rules.lineage.events import audit_digest
from ...rules.lineage.redaction import Record, read_json
from ...rules.policy import Table
from ...store import lineage, policies, rewrites, stored_links
from ...store.rewrites import Content
from ..review import links
from ..review.edits import Edits
from . import indexes, traces

_LAST_POLICY_SQL = """
    SELECT max(id) FROM linkgate.lineage
    WHERE kind = 'policy' AND body -> 'document' -> 'tables' -> $1 IS NOT NULL"""
_LAST_EXPORT_SQL = "SELECT max(event_id) FROM linkgate.bundle_index WHERE direction = 'export'"
_EVIDENCE_SQL = """
    SELECT (body -> 'evidence')::text AS written, (body -> 'evidence')::jsonb::text AS stored
    FROM (SELECT $1::json) AS event (body)"""
_STORED_SQL = "SELECT FROM linkgate.stored_claims WHERE event_id = $1"


class _Erasure:
    """Sorts the events that hold a record, and says what is left of each."""

    def __init__(self, db: Backend, table: str, record: Record) -> None:
        self._db, self._table, self._record = db, table, record
        self.own: list[Content] = []
        self.others: list[Content] = []
        self.beyond_reach: list[Content] = []
        self._named: list[Content] = []  # other links', whose matcher or context holds the id
        self.id = 0
        self._numbers: dict[str, int] = {}

    def add(self, events: Iterable[Content]) -> None:
        record = self._record
        for event in events:
            key = read_json(event.key or "{}")
            if event.table == self._table and record.is_in(key):
                self.own.append(event)
                continue
            texts = [text for text in (event.key, *event[5:]) if text]
            is_links = event.table == self._table and event.key is not None
            spared = self._spared(event) if is_links else record.spared_in(key)
            if any(record.is_mentioned(text, spared) for text in texts):
                (self.others if is_links else self.beyond_reach).append(event)
            if is_links and self._is_in_names(event):
                self._named.append(event)

    @property
    def keys(self) -> list[str]:
        return sorted({event.key for event in self.own if event.key})

    def remnants(self) -> list[Content]:
        left = [*map(self._of_own, self.own), *map(self._of_other, self.others)]
        return [each._replace(body=remnants.marked(each.body, self.id)) for each in left]

    def events_left(self) -> list[Content]:
        """Those that hold the id where it has to stay."""
        pairs = (e for e in self.own if e.kind == "outcome" and self._keeps_names(e))
        return [*self.beyond_reach, *self._named, *filter(self._is_in_names, pairs)]

    @cached_property
    def _exported(self) -> set[str | None]:
        """The links of which a bundle may have carried an outcome."""
        last_export = self._db.scalar(_LAST_EXPORT_SQL) or 0
        return {e.key for e in self.own if e.kind == "outcome" and e.id < last_export}

    def _keeps_names(self, own: Content) -> bool:
        """A name that a policy declares picks a factor, and one in a bundle is signed."""
        is_declared = any(event.kind == "policy" for event in self.beyond_reach)
        return is_declared or (own.kind == "outcome" and own.key in self._exported)

    def _is_in_names(self, event: Content) -> bool:
        others = self._record.spared_in(read_json(event.key or "{}"))
        return self._record.is_mentioned(to_json(_names(read_json(event.body))), others)

    def without(self, text: str, spared: Iterable[str] = ()) -> str:
        return self._record.without(text, set(spared), self._stand_in)

    def _stand_in(self, key: dict[str, Any]) -> str:
        number = self._numbers.setdefault(json.dumps(key, sort_keys=True), len(self._numbers) + 1)
        return remnants.stand_in(self.id, number)

    def _spared(self, event: Content) -> set[str]:
        texts = (event.key, event.body, event.report)
        return self._record.spared_in(*(read_json(text) for text in texts if text))

    def _of_own(self, event: Content) -> Content:
        body = lineage.decode(event.body)
        if event.kind not in remnants.KEPT_KINDS:
            kind, body = remnants.ERASED, remnants.stub(event.kind, body)
        else:
            kind = event.kind
            body.pop("run", None)
            if kind == "outcome" and event.key in self._exported:
                body["link"] = link_digest(event.table, event.key, body.get("matcher"))
        if not self._keeps_names(event):
            body |= json.loads(self.without(to_json(_names(body))))
        if "to" in body and self._record.is_in(to := read_json(to_json(body["to"]))):
            body["to"] = json.loads(self._stand_in(to))
        key = self._stand_in(read_json(event.key or "{}"))
        return Content(event.id, event.micros, kind, event.table, key, to_json(body))

    def _of_other(self, event: Content) -> Content:
        spared = self._spared(event)
        body = self.without(event.body, spared)
        if event.kind == "application":  # its evidence must be the row's, as jsonb prints it
            body = body.replace(*self._db.query(_EVIDENCE_SQL, body)[0].values())
        if event.report is None or event.attempted is None:
            return event._replace(body=body)
        report, attempted = (self.without(text, spared) for text in (event.report, event.attempted))
        digests = audit_digest(event.report, event.attempted), audit_digest(report, attempted)
        return event._replace(body=body.replace(*digests), report=report, attempted=attempted)


def erase(
    gate: Gate, table: str | None, record: str | None, note: str | None, dry_run: str | None
) -> dict[str, Any]:
    db, note, is_dry = gate.db, required(note, "note"), dry_run != "false"
    listed = _last_listing(db, required(table, "table"))
    name = db.scalar("SELECT linkgate._lineage_name($1)", listed.name)
    if not is_dry:
        rewrites.take_turn(db)
    epoch = gate.refresh()
    layout = epoch.judge(name).layout if listed.name in epoch.policy.tables else None
    named = traces.identify(db, name, listed, layout, required(record, "record"))
    earlier, later = traces.merged_with(db, name, listed, named)
    sought = Record(listed.key, [*named.places, *earlier])
    search, erasure = traces.Search(db, sought), _Erasure(db, name, sought)
    erasure.add(search.new_events())
    rows_left = traces.rows_mentioning(db, layout, sought) if layout else 0

    # The long reads are over. Writers wait from here on.
    if not is_dry:
        rewrites.keep_readers_out(db)
        if layout:
            layout.as_owner(
                db, lambda: db.query_once(f"LOCK TABLE {layout.sql_name} IN EXCLUSIVE MODE")
            )
    stored = traces.stored_keys(db, layout, sought) if layout else []
    if layout and not is_dry:
        edits = Edits(gate, gate.refresh().judge(name), note)
        for link in links.read(edits.judge, stored).values():
            edits.remove(link, "erase")
        edits.apply()
    erasure.add(search.new_events())

    counts = {
        "links": len({_plain(key) for key in (*erasure.keys, *stored)}),
        "stored": len(stored),
        "erased": len(erasure.own) + is_dry * len(stored),  # each DELETE adds an event
        "audit_rows": sum(event.report is not None for event in erasure.own),
        "redacted": len(erasure.others),
    }
    if not is_dry and (erasure.own or erasure.others):
        erasure.id = rewrites.next_id(db)
        left = erasure.remnants()
        said = json.loads(erasure.without(to_json({"note": note, **_run(db)})))
        rewrites.erase(db, erasure.id, name, {**counts, **lineage.who(db), **said}, left)
        indexes.forget(db, name, listed, sought, erasure.keys)
        if layout:
            _follow(gate, gate.refresh().judge(name), left)
    return {
        "table": listed.name,
        "event_id": erasure.id or None,
        "dry_run": is_dry,
        **counts,
        "earlier_ids": earlier,
        "later_ids": later,
        "searched_text": sought.is_sought_in_text,
        "rows_left": rows_left,
        "events_left": _by_kind(db, erasure.events_left()),
    }


def _last_listing(db: Backend, table: str) -> Table:
    """A table that has left the gate, or been dropped, still has its events."""
    id = db.scalar(_LAST_POLICY_SQL, table)
    if id is None:
        hint = "Name a table, as schema.table, that a policy in linkgate.policies lists."
        raise GateError(BAD_ARGUMENT, f"{table} has never been guarded", hint)
    return policies.from_event(lineage.read(db, [id])[id]).policy.tables[table]


def _names(body: dict[str, Any]) -> dict[str, Any]:
    return {name: body[name] for name in ("matcher", "context") if name in body}


def _plain(key: str) -> str:
    return json.dumps(read_json(key), sort_keys=True)


def _run(db: Backend) -> dict[str, str]:
    return {name: value for name, value in lineage.who(db).items() if name == "run"}


def _follow(gate: Gate, judge: Judge, left: list[Content]) -> None:
    """Gives each stored link the evidence that its event now has. That is no new claim."""
    db, column = gate.db, judge.column["evidence"]
    for event in left:
        if event.kind != "application" or not db.query(_STORED_SQL, event.id):
            continue
        key, evidence = str(event.key), db.query(_EVIDENCE_SQL, event.body)[0]["stored"]
        row = stored_links.read(db, judge.layout, [key]).get(key)
        if row and row[column] != evidence:
            changes = judge.rows.unchanged(row, evidence=evidence)
            with gate.running(judge.name, Errand(partial(_answer, changes))):
                stored_links.update(db, judge.layout, {key: {column: evidence}})


def _answer(changes: Row, *_: object) -> Row:
    return changes


def _by_kind(db: Backend, events: list[Content]) -> list[dict[str, Any]]:
    names = {row["lineage_name"]: row["name"] for row in db.query("TABLE linkgate.table_names")}
    places = Counter((names.get(event.table), event.kind) for event in events)
    return [{"table": t, "kind": kind, "events": count} for (t, kind), count in places.items()]
