"""After a complete load, withdraws what its matchers claimed before and no longer do."""

from collections.abc import Callable, Sequence

from psycopg import sql

from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable
from linkgate.database.transactions import transact
from linkgate.files import Claim
from linkgate.loading.batches import Summary, Withdrawn
from linkgate.loading.spool import FAILED, Spool

_ALL, _OWN = "pg_temp.linkgate_claimed", "pg_temp.linkgate_claimed_by_one"
MatcherOf = Callable[[Claim], str | None]


def withdraw_the_rest(
    connections: Sequence[Connection],
    table: GuardedTable,
    matcher_of: MatcherOf,
    dry_run: bool,
    summary: Summary,
    spool: Spool[Claim],
) -> None:
    """Sets the summary's finding instead, if the file may not be all that they claim."""
    summary.withdrawn = []
    first_lines: dict[str | None, int] = {}  # of each matcher that made a valid claim
    for claim, counted in spool.sound_rows():
        if counted:
            first_lines.setdefault(matcher_of(claim), claim.line)
    if doubt := _doubt(summary, first_lines):
        summary.finding = f"Nothing was withdrawn, because {doubt}"
        return
    matchers = sorted(first_lines, key=str)

    def withdraw_on(connection: Connection) -> list[dict[str, int]]:
        def work() -> list[dict[str, int]]:
            _copy_keys(connection, table, matcher_of, spool)
            return [_withdraw(connection, table, matcher, dry_run) for matcher in matchers]

        return transact(connection, work)

    for matcher, *answers in zip(matchers, *map(withdraw_on, connections), strict=True):
        counts = (sum(each[name] for each in answers) for name in ("withdrawn", "queued"))
        summary.withdrawn.append(Withdrawn(matcher, *counts))


def _doubt(summary: Summary, first_lines: dict[str | None, int]) -> str | None:
    if failed := summary.total(FAILED):
        return f"{failed:,} of the rows failed. Mend them, and load the whole file again."
    if not first_lines:
        return "the file has no valid claim. Check the job that made it."
    if None in first_lines and len(first_lines) > 1:
        return (
            f"line {first_lines[None]} names no matcher, though other lines do. "
            "Name one there, or with --default matcher=NAME."
        )
    return None


def _copy_keys(
    connection: Connection, table: GuardedTable, matcher_of: MatcherOf, spool: Spool[Claim]
) -> None:
    key = sql.SQL(", ").join(map(sql.Identifier, table.key))
    columns = sql.SQL(", ").join(
        sql.Identifier(name) + sql.SQL(f" {kind}") for name, kind in table.key_types.items()
    )
    create = f"CREATE TABLE {_ALL} (linkgate_matcher text, {{}}) ON COMMIT DROP"
    connection.execute(sql.SQL(create).format(columns))
    with connection.cursor().copy(f"COPY {_ALL} FROM STDIN") as copy:
        for claim, _ in spool.sound_rows():
            copy.write_row([matcher_of(claim), *(claim.fields[name] for name in table.key)])
    connection.execute(sql.SQL(f"CREATE INDEX ON {_ALL} ({{}}); ANALYZE {_ALL}").format(key))


def _withdraw(
    connection: Connection, table: GuardedTable, matcher: str | None, dry_run: bool
) -> dict[str, int]:
    own = f"SELECT * FROM {_ALL} WHERE linkgate_matcher IS NOT DISTINCT FROM {{}}"
    connection.execute(sql.SQL(f"CREATE OR REPLACE VIEW {_OWN} AS {own}").format(matcher))
    query = f"SELECT linkgate.withdraw(%s::oid, %s, '{_OWN}', %s)"
    return dict(scalar(connection, query, [table.oid, matcher, dry_run]))
