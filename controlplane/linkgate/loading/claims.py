"""Claims go by COPY into a temporary table, and from there through the gate."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg import sql

from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable, default_values
from linkgate.database.transactions import transact
from linkgate.files import Claim, ClaimFile, ReadOptions, RejectsWriter, read_claims
from linkgate.files.columns import squash
from linkgate.files.source import Source
from linkgate.loading.batches import Advance, Send, Summary, run_batches
from linkgate.loading.repeats import BESIDE, RepeatedClaims
from linkgate.loading.spool import FAILED, Result
from linkgate.loading.strength import best_first
from linkgate.loading.withdrawals import withdraw_the_rest

BATCH_ROWS = 5000
_STAGING = "pg_temp.linkgate_staging"
_BAD_VALUE = (psycopg.DataError, psycopg.IntegrityError)
_BAD_LITERAL = ("42601", "54001")  # as the input functions of some types report it
_NOT_JUDGED = ("refused_by_table", "dropped_by_trigger")
_MALFORMED = ("invalid_fields", "empty_evidence", "tier_mismatch")
_RECORDED = ("confirmed", "weaker_claim", "disagreement", "rejected")  # beside the stored link
_ORDERED_BY = ("confidence_score", "evidence", "matcher", "context")


def open_claims(source: Source, table: GuardedTable, options: ReadOptions) -> ClaimFile:
    """A file's `id` is seldom the table's, so a serial column is loaded only if --map names it."""
    mapped = set(map(squash, options.column_map))
    types = {
        name: column.type
        for name, column in table.columns.items()
        if not column.is_serial or name in table.key or squash(name) in mapped
    }
    renamed = {field: name for field, name in table.fields.items() if field != name}
    return read_claims(source, table.key, types, options, renamed=renamed)


def load_claims(
    connection: Connection,
    table: GuardedTable,
    file: ClaimFile,
    *,
    run: str | None = None,
    dry_run: bool = False,
    clear_blanks: bool = False,
    rejects: RejectsWriter | None = None,
    advance: Advance | None = None,
    complete: bool = False,
) -> Summary:
    """Each batch commits on its own, so `connection` must be in autocommit.

    With `complete`, the file's matchers withdraw their other claims.
    """
    summary = Summary()
    with claim_sender(file, run, dry_run, clear_blanks, connection, table, summary) as send:
        send_claims([connection], table, file, send, summary, rejects, advance, complete, dry_run)
    return summary


def send_claims(
    connections: Sequence[Connection],
    table: GuardedTable,
    file: ClaimFile,
    send: Send[Claim],
    summary: Summary,
    rejects: RejectsWriter | None,
    advance: Advance | None,
    complete: bool,
    dry_run: bool,
) -> None:
    defaults = default_values(connections[0], table, *_ORDERED_BY)
    repeats = RepeatedClaims(file, table.key_types, table.mirror, defaults.get("matcher"))
    strength = best_first(connections[0], table, defaults)
    withdraw = partial(withdraw_the_rest, connections, table, repeats.matcher, dry_run, summary)
    run_batches(
        file,
        BATCH_ROWS,
        send,
        summary,
        rejects,
        advance,
        repeats=repeats,
        strength=strength,
        then=withdraw if complete else None,
    )


@contextmanager
def claim_sender(
    file: ClaimFile,
    run: str | None,
    dry_run: bool,
    clear_blanks: bool,
    connection: Connection,
    table: GuardedTable,
    summary: Summary,
) -> Iterator[Send[Claim]]:
    staging = _Staging(connection, table, file, clear_blanks)
    function = "check_staged" if dry_run else "submit_staged"

    def put(claims: list[Claim]) -> tuple[dict[int, Result], Any]:
        unfit = staging.fill(claims)
        query = f"SELECT linkgate.{function}(%s::oid, '{_STAGING}')"
        return unfit, scalar(connection, query, [table.oid])

    def send(claims: list[Claim]) -> dict[int, Result]:
        results, answer = transact(connection, lambda: put(claims), run=run)
        summary.counts["passed", ""] += answer["passed"]
        summary.counts["recorded", "unchanged"] += answer.get("unchanged", 0)
        summary.flags.update(answer["flags"])
        for each in answer["refused"]:
            if (reason := each["report"]["reason"]) in _RECORDED:
                summary.counts["recorded", reason] += 1
            else:
                results[each["line"]] = _result(each["report"])
        return results

    with ExitStack() as stack:
        if dry_run:  # check_staged remembers earlier batches until the transaction ends
            stack.enter_context(connection.transaction(force_rollback=True))
            connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        yield send


def _result(report: dict[str, Any]) -> Result:
    reason, errors = report["reason"], "; ".join(report.get("errors", ()))
    if reason in _NOT_JUDGED:
        return Result(FAILED, reason, errors or report["next_step"], unfit=True)
    return Result("held" if report["held"] else "blocked", reason, errors, reason in _MALFORMED)


class _Staging:
    def __init__(
        self, connection: Connection, table: GuardedTable, file: ClaimFile, clear_blanks: bool
    ) -> None:
        self._connection = connection
        self._fields = file.fields
        columns = [table.columns[table.fields.get(field, field)] for field in file.fields]
        self._column_of = dict(zip(file.fields, columns, strict=True))
        # Where no default would fill a blank and no stored value would outlast it, it is just NULL.
        self._may_be_absent = [
            (field, column.name)
            for field, column in self._column_of.items()
            if (column.has_default if field in table.fields else not clear_blanks)
        ]
        self._create = sql.SQL(
            f"CREATE TABLE IF NOT EXISTS {_STAGING} (linkgate_line bigint, linkgate_absent text[],"
            f" {BESIDE} text[], {{}}) ON COMMIT DROP; TRUNCATE {_STAGING}"
        ).format(
            sql.SQL(", ").join(sql.Identifier(c.name) + sql.SQL(f" {c.type}") for c in columns)
        )

    def fill(self, claims: list[Claim]) -> dict[int, Result]:
        """Returns, by place, the claims with a value that its column's type refuses."""
        self._connection.execute(self._create)
        now = scalar(self._connection, "SELECT to_jsonb(statement_timestamp())")
        stamps = {
            field: value
            for field, value in (("last_reviewed", now), ("requires_review", False))
            if not self._column_of[field].has_default
        }
        rows = []
        for place, claim in enumerate(claims):
            fields = stamps | claim.fields
            absent = [name for field, name in self._may_be_absent if field not in fields]
            rows.append((place, absent or None, *map(fields.get, (BESIDE, *self._fields))))
        return self._copy(rows)

    def _copy(self, rows: list[tuple[Any, ...]]) -> dict[int, Result]:
        try:
            with (
                self._connection.transaction(),
                self._connection.cursor().copy(f"COPY {_STAGING} FROM STDIN") as copy,
            ):
                for row in rows:
                    copy.write_row(row)
        except psycopg.DatabaseError as error:
            if not (isinstance(error, _BAD_VALUE) or error.sqlstate in _BAD_LITERAL):
                raise
            if len(rows) == 1:
                detail = (error.diag.message_primary or str(error))[:300]
                return {rows[0][0]: Result(FAILED, "wrong_type", detail, unfit=True)}
            return self._copy(rows[: len(rows) // 2]) | self._copy(rows[len(rows) // 2 :])
        return {}
