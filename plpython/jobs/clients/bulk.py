"""Bulk loading from a staging table. Like submit, it runs with the caller's rights."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ...gate.gate import Gate
from ...gate.judge import Judge
from ...gate.rows import Decision
from ...gate.statement import Errand
from ...pg.backend import Backend, Row
from ...pg.errors import BAD_ARGUMENT, NOT_ALLOWED, GateError, sqlstate_of
from ...rules.claims import CLAIMED_FIELDS
from ...rules.link_keys import literal, quote
from ...rules.verdict import BLOCK, HOLD, PASS, STAGE, Stored, retracted
from ...store.layout import name_of, read_columns
from .links import by_place, judge_for, report_of, rounds, upsert

LINE, ABSENT = "linkgate_line", "linkgate_absent"
# SQLSTATE classes that no single row is to blame for.
_NOT_A_ROWS_FAULT = ("08", "0A", "25", "3F", "40", "42", "53", "55", "57", "58", "LG", "XX")
_HISTORY = ("confidence_score", "confidence_tier", "link_hold", "link_stamp")
_REHEARSED = "pg_temp.linkgate_rehearsed"


def describe(gate: Gate, table: str | None) -> Any:
    db = gate.db
    if not db.scalar(
        "SELECT has_any_column_privilege($1::oid, 'INSERT')"
        " OR pg_has_role('linkgate_reviewer', 'USAGE') OR pg_has_role('linkgate_admin', 'USAGE')"
        " OR pg_has_role('linkgate_auditor', 'USAGE')",
        table,
    ):
        message = f"permission denied for table {name_of(db, table)}"
        raise GateError(NOT_ALLOWED, message, "Ask for INSERT on it.")
    found = db.as_owner(lambda: gate.judge_of(table)).layout.table
    return {"name": found.name, "key": found.key, "columns": found.columns}


class _Staging:
    def __init__(self, db: Backend, judge: Judge, oid: str | None) -> None:
        self.name = db.scalar("SELECT $1::oid::regclass::text", oid)
        if self.name is None:
            raise GateError(BAD_ARGUMENT, "no staging table was given", "Name one.")
        names = read_columns(db, int(oid or 0))
        self.columns = [name for name in names if name not in (LINE, ABSENT)]
        self.absent_sql = f"link.{ABSENT}" if ABSENT in names else "NULL::text[]"
        rows = db.query_once(
            f"SELECT {LINE} AS line, {judge.layout.key_sql('link')} AS key,"
            f" {self.absent_sql} AS absent FROM {self.name} AS link ORDER BY 1"
        )
        self.keys: dict[int, str] = {}
        self._absent: dict[int, tuple[str, ...]] = {}
        for row in rows:
            self.keys[row["line"]] = row["key"]
            self._absent[row["line"]] = tuple(row["absent"] or ())
        if len(self.keys) != len(rows) or None in self.keys:
            raise GateError(BAD_ARGUMENT, f"{LINE} is null or repeated", "Number each staged row.")

    def statements(self) -> Iterator[tuple[list[str], list[int]]]:
        """The columns and lines of each upsert. A key's claims stay in their order."""
        for lines in rounds(self.keys):
            alike = defaultdict(list)
            for line in lines:
                alike[self._absent[line]].append(line)
            for absent, group in alike.items():
                yield [name for name in self.columns if name not in absent], group


class _Tally:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._passed, self._flags = 0, Counter[str]()
        self._refused: dict[int, Row] = {}

    def add(self, line: int, decision: Decision | None) -> None:
        if decision and decision.verdict.action == PASS:
            self._passed += 1
            self._flags.update(decision.verdict.flags)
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
        return {"passed": self._passed, "flags": self._flags, "refused": refused}


def submit_staged(gate: Gate, search_path: str, table: str | None, oid: str | None) -> Any:
    db, judge = gate.db, judge_for(gate, table)
    staging, tally = _Staging(db, judge, oid), _Tally(judge)

    def write(columns: list[str], lines: list[int]) -> None:
        select = (
            f"SELECT {', '.join(map(quote, columns))} FROM {staging.name}"
            f" WHERE {LINE} IN (SELECT pg_catalog.unnest($1::pg_catalog.int8[])) ORDER BY {LINE}"
        )
        failure = None
        with gate.running(judge.name, Errand()) as errand:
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
            return
        if sqlstate_of(failure) == NOT_ALLOWED:
            write(columns, [])  # a missing grant fails with no rows too
        done = by_place(db, judge, _outlived(gate, errand.decisions), lines, staging.keys)
        for line, decision in done.items():
            if decision:
                tally.add(line, decision)
        rest = [line for line in lines if not done[line]]
        if rest and len(lines) == 1:
            tally.fail(rest[0], failure)
            return
        for half in filter(None, (rest[: len(rest) // 2], rest[len(rest) // 2 :])):
            write(columns, half)

    for columns, lines in staging.statements():
        write(columns, lines)
    db.as_owner(gate.audit.flush)
    return tally.result()


def _is_a_rows_fault(db: Backend, table: str | None, error: Exception) -> bool:
    state = sqlstate_of(error)
    if state == NOT_ALLOWED:
        return bool(db.scalar("SELECT row_security_active($1::oid)", table))
    return not state.startswith(_NOT_A_ROWS_FAULT)


def _outlived(gate: Gate, made: list[Decision]) -> list[Decision]:
    """The blocks of a failed statement that are on record, and must not be audited again.

    The last decision may be a speculative claim still on its way to an upsert's update.
    """
    if not gate.audit.is_durable:
        return []
    return [
        each
        for each in made
        if each.verdict.action == BLOCK or (each.verdict.action == STAGE and each is not made[-1])
    ]


def check_staged(gate: Gate, table: str | None, oid: str | None) -> Any:
    db, judge = gate.db, judge_for(gate, table)
    staging, tally = _Staging(db, judge, oid), _Tally(judge)
    if not db.scalar("SELECT to_regclass($1) IS NOT NULL", _REHEARSED):
        db.query_once(
            f"CREATE TABLE {_REHEARSED} (link text PRIMARY KEY, score int, tier text, held bool)"
            " ON COMMIT DROP"
        )
    gone = db.as_owner(lambda: _retracted(db, judge.name, list(staging.keys.values())))
    changed: dict[str, Stored] = {}
    for row in db.query_once(_rehearsal_sql(db, judge, staging), judge.name):
        link, line = row.pop("linkgate_link"), row.pop(LINE)
        stored = changed.get(link) or _history(judge, row)
        decision = judge.appraise(row, judge.rows.claim_of(row), gate.writer)
        verdict = decision.verdict
        if verdict.step and staging.keys[line] in gone:
            verdict = retracted(verdict)
        elif stored:
            verdict = judge.rules.against(verdict, stored)
        if verdict.action == PASS:
            changed[link] = Stored(verdict.score, verdict.tier, False)
        elif stored and verdict.action == HOLD:
            changed[link] = stored._replace(held=True)
        tally.add(line, decision._replace(verdict=verdict))
    if changed:
        db.query(
            f"INSERT INTO {_REHEARSED} SELECT * FROM unnest($1, $2, $3, $4) ON CONFLICT (link)"
            " DO UPDATE SET score = EXCLUDED.score, tier = EXCLUDED.tier, held = EXCLUDED.held",
            list(changed),
            *map(list, zip(*changed.values(), strict=True)),
            types=["text[]", "int4[]", "text[]", "bool[]"],
        )
    return tally.result()


def _retracted(db: Backend, table: str, keys: list[str]) -> set[str]:
    rows = db.query_once(
        "SELECT key FROM unnest($2) AS key"
        " JOIN linkgate.retractions ON link_table = $1 AND link_key = key::jsonb",
        table,
        keys,
    )
    return {row["key"] for row in rows}


def _history(judge: Judge, row: Row) -> Stored | None:
    if row["linkgate_held"] is not None:
        return Stored(row["linkgate_score"], row["linkgate_tier"], row["linkgate_held"])
    if row["linkgate_stored"]:
        return judge.rows.history({judge.column[f]: row[f"linkgate_{f}"] for f in _HISTORY})
    return None


def _rehearsal_sql(db: Backend, judge: Judge, staging: _Staging) -> str:
    """Each staged claim as the trigger would get it, beside what is stored or was rehearsed."""
    layout = judge.layout
    columns = read_columns(db, layout.oid)

    def value(field: str) -> str:
        column = columns[judge.column[field]]
        given = f"({column.default or 'NULL'})::{column.base_type}"
        if column.name in staging.columns:
            is_absent = f"{literal(column.name)} = ANY ({staging.absent_sql})"
            given = f"CASE WHEN {is_absent} THEN {given} ELSE link.{quote(column.name)} END"
        return f"{given} AS {quote(column.name)}"

    claim = ", ".join(map(value, (*CLAIMED_FIELDS, "last_reviewed", "requires_review")))
    key = [f"link.{quote(column.name)}" for column in layout.key_columns]
    history = ", ".join(f"{layout.field(field)} AS linkgate_{field}" for field in _HISTORY)
    same_key = " AND ".join(
        f"own.{quote(c.name)}{f'::{c.base_type}' if c.type == 'enum' else ''}"
        f" OPERATOR({c.equality_schema}.=) {given}::{c.lookup_type}"
        for c, given in zip(layout.key_columns, key, strict=True)
    )
    return f"""
        SELECT link.{LINE}, linkgate_link, {", ".join(key)}, {claim}, stored.*, rehearsed.*
        FROM {staging.name} AS link
        CROSS JOIN LATERAL encode(
            sha256(convert_to($1 || {layout.key_sql("link")}::text, 'UTF8')), 'base64'
        ) AS linkgate_link
        LEFT JOIN LATERAL (
            SELECT true AS linkgate_stored, {history} FROM {layout.sql_name} AS own
            WHERE {same_key} LIMIT 1
        ) AS stored ON true
        LEFT JOIN LATERAL (
            SELECT score AS linkgate_score, tier AS linkgate_tier, held AS linkgate_held
            FROM {_REHEARSED} AS earlier WHERE earlier.link = linkgate_link LIMIT 1
        ) AS rehearsed ON true
        ORDER BY 1"""
