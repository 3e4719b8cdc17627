"""Bulk loading from a staging table. Like submit, it runs with the caller's rights."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rows import Decision
from ...gate.statement import Errand
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, NOT_ALLOWED, GateError, sqlstate_of
from ...pg.json_text import to_json
from ...rules.claims import CLAIMED_FIELDS
from ...rules.link_keys import literal, quote
from ...rules.verdict import PASS
from ...store.layout import Key, name_now, read_columns
from . import dry_runs, ordering, reruns
from .links import by_place, judge_for, report_of, upsert
from .ordering import ORDERED_BY, Sent

LINE, ABSENT, BESIDE = "linkgate_line", "linkgate_absent", "linkgate_beside"
# SQLSTATE classes that no single row is to blame for.
_NOT_A_ROWS_FAULT = ("08", "0A", "25", "3F", "40", "42", "53", "55", "57", "58", "LG", "XX")


def describe(gate: Gate, table: str | None) -> Any:
    db = gate.db
    if not db.scalar(
        "SELECT has_any_column_privilege($1::oid, 'INSERT')"
        " OR pg_has_role('linkgate_reviewer', 'USAGE') OR pg_has_role('linkgate_admin', 'USAGE')"
        " OR pg_has_role('linkgate_auditor', 'USAGE')",
        table,
    ):
        message = f"permission denied for table {name_now(db, table)}"
        raise GateError(NOT_ALLOWED, message, "Ask for INSERT on it.")
    found = db.as_owner(lambda: gate.judge_of(table)).layout.table
    return {
        "name": found.name,
        "key": found.key,
        "columns": found.columns,
        **{
            name: getattr(found, name)
            for name in ("cardinality", "ends", "dataset", "symmetric", "keep")
        },
    }


class _Staging:
    def __init__(self, db: Backend, judge: Judge, oid: str | None) -> None:
        self.name = db.scalar("SELECT $1::oid::regclass::text", oid)
        if self.name is None:
            raise GateError(BAD_ARGUMENT, "no staging table was given", "Name one.")
        names = read_columns(db, int(oid or 0))
        self.columns = [name for name in names if name not in (LINE, ABSENT, BESIDE)]
        self._has_beside = BESIDE in names
        self.absent_sql = f"link.{ABSENT}" if ABSENT in names else "NULL::text[]"
        self._judge, self._table_columns = judge, read_columns(db, judge.layout.oid)
        ordered_by = ORDERED_BY if judge.layout.table.limited_ends else ()
        claim = "".join(
            f", nullif(concat({self._given(judge.column[field])}), '') AS {field}"
            for field in ordered_by
        )
        rows = db.query_once(
            f"SELECT {LINE} AS line, {judge.layout.key_sql('link')} AS key,"
            f" {self.absent_sql} AS absent{claim} FROM {self.name} AS link ORDER BY 1"
        )
        self._claims = {
            line: Sent(key, tuple(absent or ()), *claim)
            for line, key, absent, *claim in (row.values() for row in rows)
        }
        self.keys = {line: sent.key for line, sent in self._claims.items()}
        if len(self.keys) != len(rows) or None in self.keys:
            raise GateError(BAD_ARGUMENT, f"{LINE} is null or repeated", "Number each staged row.")

    def drop_reruns(self, gate: Gate) -> int:
        """Leave out each claim that changes nothing beside other matchers'. Returns how many."""
        if not self._has_beside:
            return 0
        shared = f"SELECT {LINE}, {BESIDE} FROM {self.name} WHERE {BESIDE} IS NOT NULL"
        select = f"SELECT * FROM ({self.rows_sql()}) AS claim JOIN ({shared}) AS s USING ({LINE})"
        for row in gate.db.query_once(select):
            if reruns.changes_nothing(self._judge, gate.writer, row, row[BESIDE]):
                del self._claims[row[LINE]]
        return len(self.keys) - len(self._claims)

    def statements(self) -> Iterator[tuple[list[str], list[int]]]:
        """The columns and lines of each upsert."""
        for lines in ordering.statements(self._judge, self._claims):
            absent = self._claims[lines[0]].shape
            yield [name for name in self.columns if name not in absent], lines

    def identities(self, lines: list[int]) -> Iterator[Key]:
        """Empty where a link's key alone does not give its seats."""
        table = self._judge.layout.table
        if len(table.identity) == len(table.key):
            yield from json.loads(f"[{','.join(self.keys[line] for line in lines)}]")

    def rows_sql(self) -> str:
        """Each claim as the trigger would get it."""
        judge = self._judge
        claim = (judge.column[f] for f in (*CLAIMED_FIELDS, "last_reviewed", "requires_review"))
        values = (f"{self._given(n)} AS {quote(n)}" for n in (*judge.layout.table.identity, *claim))
        return f"SELECT link.{LINE}, {', '.join(values)} FROM {self.name} AS link"

    def _given(self, name: str) -> str:
        column = self._table_columns[name]
        if name in self._judge.layout.table.key:
            return f"link.{quote(name)}"
        default = f"({column.default or 'NULL'})::{column.base_type}"
        if name not in self.columns:
            return default
        is_absent = f"{literal(name)} = ANY ({self.absent_sql})"
        return f"CASE WHEN {is_absent} THEN {default} ELSE link.{quote(name)} END"


class _Tally:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._passed, self._flags = 0, Counter[str]()
        self._refused: dict[int, Row] = {}
        self.unchanged = 0

    def add(self, line: int, decision: Decision | None) -> None:
        if decision and decision.verdict.action == PASS:
            self._passed += 1
            self._flags.update(decision.verdict.flags + ("known_false",) * decision.known_false)
        else:
            self._refused[line] = report_of(self._judge, decision)

    def fail(self, line: int, error: Exception) -> None:
        self._refused[line] = {
            "status": "BLOCKED",
            "reason": "refused_by_table",
            "errors": [str(error)],
            "next_step": "A constraint, policy or trigger of the table refused this row.",
        }

    def result(self) -> Row:
        refused = [{"line": line, "report": self._refused[line]} for line in sorted(self._refused)]
        result = {"passed": self._passed, "flags": self._flags, "refused": refused}
        return result | ({"unchanged": self.unchanged} if self.unchanged else {})


def submit_staged(gate: Gate, search_path: str, table: str | None, oid: str | None) -> Any:
    db, judge = gate.db, judge_for(gate, table)
    staging, tally = _Staging(db, judge, oid), _Tally(judge)

    def write(columns: list[str], lines: list[int]) -> None:
        select = (
            f"SELECT {', '.join(map(quote, columns))} FROM {staging.name}"
            " JOIN pg_catalog.unnest($1::pg_catalog.int8[]) WITH ORDINALITY"
            f" AS sent ({LINE}, linkgate_turn) USING ({LINE}) ORDER BY linkgate_turn"
        )
        failure, met = None, batch.met.copy()
        with gate.running(judge.name, Errand(inserts=staging.identities(lines))) as errand:
            try:
                upsert(db, judge, search_path, columns, select, lines)
            except db.plpy.SPIError as error:
                if not (lines and _is_a_rows_fault(db, table, error)):
                    raise
                failure = error
        if failure is None:
            for line, decision in by_place(
                db, judge, errand.decisions, lines, staging.keys
            ).items():
                tally.add(line, decision)
            if batch.is_retry:
                stored = (each.row for each in errand.decisions if each.verdict.action == PASS)
                batch.note_stored(
                    (judge.name, to_json(judge.layout.key_of(db, row))) for row in stored
                )
            return
        batch.met = met  # these lines are judged again
        if sqlstate_of(failure) == NOT_ALLOWED:
            write(columns, [])  # a missing grant fails with no rows too
        if len(lines) == 1:
            tally.fail(lines[0], failure)
            return
        write(columns, lines[: len(lines) // 2])
        write(columns, lines[len(lines) // 2 :])

    tally.unchanged = staging.drop_reruns(gate)
    with gate.audit.batch(hash((judge.name, *staging.keys.items()))) as batch:
        for columns, lines in staging.statements():
            write(columns, lines)
    return tally.result()


def _is_a_rows_fault(db: Backend, table: str | None, error: Exception) -> bool:
    state = sqlstate_of(error)
    if state == NOT_ALLOWED:
        return bool(db.scalar("SELECT row_security_active($1::oid)", table))
    return not state.startswith(_NOT_A_ROWS_FAULT)


def check_staged(gate: Gate, table: str | None, oid: str | None) -> Any:
    db, judge = gate.db, judge_for(gate, table)
    staging, tally = _Staging(db, judge, oid), _Tally(judge)
    tally.unchanged = staging.drop_reruns(gate)
    rows = {row.pop(LINE): row for row in db.query_once(staging.rows_sql())}
    with dry_runs.continued(judge, list(rows.values())) as rehearsal:
        for row, line in ((rows[n], n) for _, lines in staging.statements() for n in lines):
            decision = judge.appraise(row, judge.rows.claim_of(row), gate.writer)
            tally.add(line, rehearsal.foresee(decision))
    return tally.result()
