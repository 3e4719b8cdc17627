"""submit and check. They run with the caller's rights, row-level security included."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ...gate import records
from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rehearsal import Rehearsal
from ...gate.rows import Decision
from ...gate.statement import Errand
from ...pg.backend import Backend, Row
from ...pg.errors import NOT_ALLOWED, GateError
from ...rules import rivals
from ...rules.claims import CLAIMED_FIELDS
from ...rules.link_keys import quote
from ...store.layout import name_of
from . import ordering
from .documents import Link, Reader
from .ordering import Sent

_DROPPED = {
    "status": "BLOCKED",
    "reason": "dropped_by_trigger",
    "next_step": "One of the table's own triggers dropped or rekeyed this row, so look there.",
}


def judge_for(gate: Gate, table: str | None) -> Judge:
    db = gate.db
    name = name_of(db, table)
    if not db.scalar("SELECT has_any_column_privilege($1::oid, 'INSERT')", table):
        raise GateError(NOT_ALLOWED, f"permission denied for table {name}", "Ask for INSERT on it.")
    return db.as_owner(lambda: gate.refresh().judge(name))


def submit(gate: Gate, search_path: str, table: str | None, link: str | None) -> Any:
    return submit_many(gate, search_path, table, f"[{link or 'null'}]")[0]


def submit_many(gate: Gate, search_path: str, table: str | None, links: str | None) -> list[Any]:
    db, judge = gate.db, judge_for(gate, table)
    reader = Reader(db, judge)
    given = dict(enumerate(reader.read(links)))
    readable: dict[int, str] = {}
    for _, group in groupby(given.items(), lambda pair: pair[1].fields):
        readable |= reader.keys_of_readable(dict(group))
    decisions: dict[int, Decision | None] = {
        place: _refuse_unreadable(gate, judge, reader, link)
        for place, link in given.items()
        if place not in readable
    }
    claims = {
        place: Sent(key, given[place].fields, *given[place].claim)
        for place, key in readable.items()
    }
    for places in ordering.statements(judge, claims):
        fields = given[places[0]].fields
        documents = "[" + ",".join(given[place].text for place in places) + "]"
        columns = [reader.column_of(field) for field in fields]
        with gate.running(judge.name, Errand()) as errand:
            upsert(db, judge, search_path, columns, reader.select_sql(fields), documents)
        decisions |= by_place(db, judge, errand.decisions, places, readable)
    db.as_owner(gate.audit.flush)
    return [report_of(judge, decisions[place]) for place in range(len(decisions))]


def check(gate: Gate, table: str | None, link: str | None) -> Any:
    db, judge = gate.db, judge_for(gate, table)
    reader = Reader(db, judge)
    decision = reader.appraise(reader.read(f"[{link or 'null'}]")[0], gate.writer)
    return report_of(judge, Rehearsal(judge).foresee(decision))


def ranks(gate: Gate, table: str | None, matcher: str | None, context: str | None) -> Any:
    return judge_for(gate, table).rules.ranks(matcher, context)


def report_of(judge: Judge, decision: Decision | None) -> Row:
    return records.report(judge, decision) if decision else _DROPPED


def _refuse_unreadable(gate: Gate, judge: Judge, reader: Reader, link: Link) -> Decision:
    """No INSERT could carry this link as far as the trigger, so it is audited here."""
    decision = reader.appraise(link, gate.writer)
    attempt = records.attempt(judge, gate.writer, decision, attempted=reader.as_attempted(link))
    gate.db.as_owner(lambda: gate.audit.add(attempt))
    return decision


def upsert(
    db: Backend, judge: Judge, search_path: str, columns: Sequence[str], select: str, value: Any
) -> None:
    layout = judge.layout
    claim = [judge.column[f] for f in (*CLAIMED_FIELDS, "last_reviewed", "requires_review")]
    updated = [quote(n) for n in dict.fromkeys([*claim, *columns]) if n not in layout.table.key]
    statement = (
        f"INSERT INTO {layout.sql_name} ({', '.join(map(quote, columns))}) {select}"
        f" ON CONFLICT ({', '.join(map(quote, layout.table.key))})"
        f" DO UPDATE SET {', '.join(f'{name} = EXCLUDED.{name}' for name in updated)}"
    )
    # The table's own triggers and policies expect the caller's search_path.
    set_path = "SELECT pg_catalog.set_config('search_path', $1, true)"
    db.query(set_path, search_path)
    try:
        db.query(statement, value)
    finally:
        db.query(set_path, "pg_catalog, pg_temp")


def by_place(
    db: Backend, judge: Judge, made: list[Decision], places: list[int], keys: dict[int, str]
) -> dict[int, Decision | None]:
    if len(made) == len(places):
        return dict(zip(places, made, strict=True))
    by_key = {frozenset(judge.layout.key_of(db, each.row).items()): each for each in made}
    if judge.layout.table.symmetric:  # the gate may have turned a key round
        by_key |= {
            frozenset(rivals.turned(judge.layout.table, dict(key)).items()): each
            for key, each in by_key.items()
        }
    return {place: by_key.get(frozenset(json.loads(keys[place]).items())) for place in places}
