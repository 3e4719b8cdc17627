"""submit, check and assess. They run with the caller's rights, row-level security included."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from time import time
from typing import Any

from ...gate import records
from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rows import Decision
from ...gate.statement import Errand
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, NOT_ALLOWED, GateError
from ...pg.json_text import to_json
from ...rules.claims import CLAIMED_FIELDS
from ...rules.evidence import Weigher
from ...rules.link_keys import quote
from ...rules.policy import parse
from ...rules.verdict import retracted
from ...store import policies
from ...store.layout import name_of
from ...store.retractions import is_retracted
from .documents import Link, Reader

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
    decisions: dict[int, Decision | None] = {}
    for fields, group in groupby(enumerate(reader.read(links)), lambda pair: pair[1].fields):
        batch = dict(group)
        readable = reader.keys_of_readable(batch)
        for place in sorted(batch.keys() - readable.keys()):
            decisions[place] = _refuse_unreadable(gate, judge, reader, batch[place])
        for places in rounds(readable):
            documents = "[" + ",".join(batch[place].text for place in places) + "]"
            columns = [reader.column_of(field) for field in fields]
            with gate.running(judge.name, Errand()) as errand:
                upsert(db, judge, search_path, columns, reader.select_sql(fields), documents)
            decisions |= by_place(db, judge, errand.decisions, places, readable)
    db.as_owner(gate.audit.flush)
    return [report_of(judge, decisions[place]) for place in range(len(decisions))]


def check(gate: Gate, table: str | None, link: str | None) -> Any:
    db, judge = gate.db, judge_for(gate, table)
    reader, layout = Reader(db, judge), judge.layout
    decision = reader.appraise(reader.read(f"[{link or 'null'}]")[0], gate.writer)
    verdict = decision.verdict
    if verdict.step:
        key = layout.key_of(db, decision.row)
        fields = ("confidence_score", "confidence_tier", "link_hold", "link_stamp")
        stored = db.query(
            f"SELECT {', '.join(map(layout.field, fields))} FROM {layout.sql_name}"
            f" WHERE {layout.match_sql}",
            *layout.key_values(key),
        )
        if db.as_owner(lambda: is_retracted(db, layout.name, to_json(key))):
            verdict = retracted(verdict)
        elif stored:
            verdict = judge.rules.against(verdict, judge.rows.history(stored[0]))
    return report_of(judge, decision._replace(verdict=verdict))


def assess(db: Backend, evidence: str | None, stakes: str | None, score: str | None) -> Any:
    deployed = db.as_owner(lambda: policies.latest(db))
    weigher = Weigher(deployed.policy if deployed else parse({}))
    try:
        return weigher.assessment(
            evidence, time(), stakes or "", None if score is None else int(score)
        )
    except ValueError as error:
        raise GateError(BAD_ARGUMENT, str(error), "Name one of those stakes.") from None


def report_of(judge: Judge, decision: Decision | None) -> Row:
    return records.report(judge, decision) if decision else _DROPPED


def _refuse_unreadable(gate: Gate, judge: Judge, reader: Reader, link: Link) -> Decision:
    """No INSERT could carry this link as far as the trigger, so it is audited here."""
    decision = reader.appraise(link, gate.writer)
    attempt = records.attempt(judge, gate.writer, decision, attempted=reader.as_attempted(link))
    gate.db.as_owner(lambda: gate.audit.add(attempt))
    return decision


def rounds(keys: dict[int, str]) -> Iterator[list[int]]:
    """One upsert cannot touch a row twice, so a key's second claim goes in a second statement."""
    seen: Counter[str] = Counter()
    by_turn: dict[int, list[int]] = {}
    for place, key in keys.items():
        seen[key] += 1
        by_turn.setdefault(seen[key], []).append(place)
    return iter(by_turn.values())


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
    return {place: by_key.get(frozenset(json.loads(keys[place]).items())) for place in places}
