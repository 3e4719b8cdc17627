"""Writes the lineage, the audit rows or the published links, each from one snapshot."""

import gzip
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO, Any, cast

from linkgate.audit import tables
from linkgate.audit.export_file import write_records
from linkgate.audit.records import Audit, Event, Record, Seal
from linkgate.audit.snapshot import set_local, snapshot, stream
from linkgate.database import Connection, scalar
from linkgate.database.tables import NAMES_SQL, GuardedTable, describe, lineage_name
from linkgate.errors import BadInput
from linkgate.files.safe_csv import SafeCsvWriter
from linkgate.files.sssom_export import write_sssom
from linkgate.lifecycle.releases import this_release
from linkgate.plpython.rules.link_keys import PINNED_SETTINGS, literal, quote
from linkgate.plpython.rules.names import PUBLISHED, split_table_name

Advance = Callable[[int], None]

_PROGRESS_STEP = 5000
_COUNTED = {Event: "events", Audit: "audit_rows", Seal: "seals"}
_VERDICT = ("confidence_score", "confidence_tier", "requires_review")
_AUDIT_COLUMNS = {
    "id": "id",
    "timestamp": """to_char("timestamp" AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')""",
    "link_table": "coalesce(current_name, link_table)",
    "record_id": "record_id::text",
    "attempted_score": "attempted_score",
    "block_reason": "block_reason",
    "db_role": "db_role",
    "policy_version": "policy_version",
    "report": "report::text",
    "attempted": "attempted::text",
}


def _no_progress(done: int) -> None:
    pass


def with_progress(rows: Iterable[Any], advance: Advance) -> Iterator[Any]:
    for count, row in enumerate(rows, 1):
        yield row
        if count % _PROGRESS_STEP == 0:
            advance(_PROGRESS_STEP)


@contextmanager
def compressed(out: IO[bytes]) -> Iterator[IO[bytes]]:
    with gzip.GzipFile("", "wb", 3, out) as packed, io.BufferedWriter(packed, 1 << 16) as buffered:
        yield cast(IO[bytes], buffered)


@contextmanager
def as_text(out: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    text = io.TextIOWrapper(out, encoding, newline="")
    try:
        yield text
    finally:
        text.detach()


def export_lineage(
    connection: Connection, out: IO[bytes], advance: Advance = _no_progress
) -> dict[str, int]:
    """Write all that `verify_file` needs, and count the events, audit rows and seals."""
    counts: Counter[type] = Counter()

    def counting(records: Iterable[Record]) -> Iterator[Record]:
        for record in with_progress(records, advance):
            counts[type(record)] += 1
            yield record

    with snapshot(connection):
        about = {
            "database": scalar(connection, "SELECT current_database()"),
            "exported_at": datetime.now(UTC),
            "linkgate": this_release(),
        }
        with tables.records(connection) as records:
            write_records(out, counting(records), about)
    return {name: counts[kind] for kind, name in _COUNTED.items()}


def export_audit_csv(
    connection: Connection,
    out: IO[bytes],
    table: str | None = None,
    advance: Advance = _no_progress,
) -> int:
    """Write the audit rows for a spreadsheet, and count them. `table` is the policy's name."""
    where = f"link_table = {literal(lineage_name(connection, table))}" if table else "true"
    query = (
        f"SELECT {', '.join(_AUDIT_COLUMNS.values())} FROM linkgate.confidence_audit"
        f" LEFT JOIN {NAMES_SQL} ON lineage_name = link_table WHERE {where} ORDER BY id"
    )
    count = 0
    with snapshot(connection), as_text(out, "utf-8-sig") as text:
        writer = SafeCsvWriter(text, list(_AUDIT_COLUMNS))
        for row in with_progress(stream(connection, query), advance):
            writer.write(row)
            count += 1
    return count


def export_links_csv(
    connection: Connection,
    out: IO[bytes],
    table: str,
    at: datetime,
    advance: Advance = _no_progress,
) -> int:
    """Write the links that were published at a time, for a spreadsheet, and count them."""
    count = 0
    with snapshot(connection), as_text(out, "utf-8-sig") as text:
        guarded = describe(connection, table)
        writer = SafeCsvWriter(text, [*guarded.key, *_VERDICT])
        for row in with_progress(stream(connection, _links_at(guarded, at)), advance):
            writer.write(row)
            count += 1
    return count


def _links_at(table: GuardedTable, at: datetime) -> str:
    """A query with the published view's first columns. An erased link has no key to give."""
    key = [f"link_key -> {literal(name)}" for name in table.key]
    columns = [*(f"{each} #>> '{{}}'" for each in key), *_VERDICT]
    return (
        f"SELECT {', '.join(columns)}"
        f" FROM linkgate.published_at({table.oid}::oid, {literal(at.isoformat())})"
        f" WHERE num_nulls({', '.join(key)}) = 0 ORDER BY {', '.join(key)}"
    )


def _has_key_of_two(connection: Connection, view: str) -> bool:
    """A reader sees only the view: the key, score, tier and flag, then up to two datasets."""
    columns = connection.execute(f"SELECT * FROM {view} LIMIT 0".encode()).description or ()
    return 5 <= len(columns) <= 7 and columns[4].type_display == "bool"


def export_sssom(
    connection: Connection,
    out: IO[bytes],
    table: str,
    curie_map: Mapping[str, str],
    advance: Advance = _no_progress,
    at: datetime | None = None,
    **options: Any,
) -> int:
    """Write a table's published links, and count them. `options` are those of `write_sssom`.

    `table` is the policy's name. linkgate_reader's rights are enough, except `at` a past time.
    """
    schema, relation = split_table_name(table)
    view = f"{quote(schema)}.{quote(relation + PUBLISHED)}"
    with snapshot(connection), as_text(out, "utf-8") as text:
        set_local(connection, PINNED_SETTINGS)
        if scalar(connection, "SELECT to_regclass(%s)", [view]) is None:
            raise BadInput(f"{table} has no published view. Name a guarded table.")
        if not _has_key_of_two(connection, view):
            raise BadInput(
                f"SSSOM needs a subject and an object, but the key of {table} is not two columns."
            )
        source = view if at is None else f"({_links_at(describe(connection, table), at)})"
        query = (
            "SELECT concat(subject), concat(object), score, concat(tier), flagged"
            f" FROM {source} AS link (subject, object, score, tier, flagged)"
            " ORDER BY subject, object"
        )
        return write_sssom(
            with_progress(stream(connection, query), advance), text, curie_map, **options
        )
