"""The claims that a plan judges twice: stored links, and the latest attempts to write one."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from psycopg.rows import namedtuple_row

from linkgate.database import Connection, scalar
from linkgate.plpython.rules.claims import Claim, age_errors, flag_errors, unix_seconds
from linkgate.plpython.rules.link_keys import KEY_COLUMNS_SQL, KeyColumn, key_sql, literal, quote
from linkgate.plpython.rules.policy import Table
from linkgate.plpython.rules.rivals import seats_sql
from linkgate.plpython.rules.stories import REVIEWED
from linkgate.plpython.rules.verdict import Stored

# Mistakes that another policy may not count as such. The backtest finds them afresh.
_UP_TO_THE_POLICY = re.compile(r"last_reviewed: is \S+ (old|ahead),|matcher: role |evidence")

# What a link had when it was written to is its last application before that.
_ATTEMPTS_SQL = """
    SELECT coalesce((TABLE linkgate._renamed) ->> event.link_table, event.link_table) AS link_table,
           event.link_key::text AS key, event.kind, member.*,
           extract(epoch FROM event.at)::float8 AS at, audit.attempted::text,
           audit.report -> 'errors' AS errors, audit.attempted_score,
           stored.score AS stored_score, stored.tier AS stored_tier,
           coalesce(stored.stamp ? 'confirmed', false) AS confirmed,
           json_build_array(stored.matcher, stored.context, stored.claimed_score) AS stored_claim
    FROM (
        SELECT * FROM linkgate.lineage WHERE kind IN ('application', 'block', 'stage', 'hold')
        ORDER BY id DESC LIMIT %s
    ) AS event
    CROSS JOIN json_to_record(event.body) AS member (
        role text, reason text, version int8, stamp jsonb, matcher text, context text, method text,
        claimed_score int4, claimed_tier text, tier text, evidence text, rival jsonb, moved int8)
    LEFT JOIN LATERAL (
        SELECT * FROM linkgate.confidence_audit WHERE id = event.id OFFSET 0) AS audit ON true
    LEFT JOIN LATERAL (
        SELECT body FROM (
            SELECT * FROM linkgate.lineage
            WHERE link_key = event.link_key AND (
                event.kind = 'hold' OR member.version > 1
                OR member.reason IN ('confirmed', 'weaker_claim', 'disagreement', 'rejected'))
            OFFSET 0
        ) AS same
        WHERE link_table = event.link_table AND kind = 'application' AND id < event.id
        ORDER BY id DESC LIMIT 1
    ) AS earlier ON true
    CROSS JOIN json_to_record(earlier.body) AS stored (
        matcher text, context text, claimed_score int4, score int4, tier text, stamp jsonb)
    WHERE event.at >= now() - %s AND member.moved IS NULL
      AND NOT coalesce(member.stamp ?| %s, false)
"""


class Case(NamedTuple):
    table: str
    key: str  # JSON
    claim: Claim
    at: float  # when it is judged, in Unix seconds
    stored: Stored | None = None
    errors: tuple[str, ...] = ()  # those that no policy excuses
    reviewed: float | None = None  # where its age is known, and checked
    role: str | None = None  # where a writer sent it
    reason: str | None = None  # that the gate gave at the time
    rival: dict[str, Any] | None = None  # the key of the link that stopped it then
    sent: dict[str, Any] | None = None  # its row, where that was audited
    stored_claim: tuple[Any, ...] = ()  # the stored link's matcher, context and claimed score
    seats: tuple[str, ...] = ()


def can_read(connection: Connection, table: Table) -> bool:
    """Whether the table exists, with a key and a claim that this role may read."""
    present = _readable_columns(connection, table)
    fields = ("confidence_score", "confidence_tier", "evidence", "match_method")
    return {*table.identity, *(table.columns[field] for field in fields)} <= present.keys()


def stored_links(
    connection: Connection, table: Table, limit: int | None, contested: bool = False
) -> Iterator[Case]:
    """Rows that have no verdict yet stand for their own claim. Legacy rows are left out.

    `contested` keeps those that share a seat with another and are not known false.
    """
    present = _readable_columns(connection, table)

    def column(field: str, type: str = "text") -> str:
        name = table.columns[field]
        return f"{quote(name) if name in present else 'NULL'}::{type}"

    key = key_sql((KeyColumn(name, present[name]) for name in table.key), "link")
    source = f"{quote(table.schema)}.{quote(table.relation)} AS link"
    seats, condition = "'{}'::text[]", f"{column('link_legacy', 'bool')} IS NOT TRUE"
    if contested:
        seats, names = f"ARRAY[{seats_sql(table, present)}]", ", ".join(map(quote, table.key))
        condition += f"""
            AND ({names}) IN (
                SELECT {names} FROM (
                    SELECT {names}, count(*) OVER (PARTITION BY "linkgate seat" COLLATE "C")
                        AS "linkgate takers"
                    FROM {source}, unnest({seats}) AS "linkgate seat") AS seated
                WHERE "linkgate takers" > 1)
            AND NOT EXISTS (
                SELECT FROM linkgate.known_false AS failed
                WHERE failed.link_table = linkgate._lineage_name({literal(table.name)})
                  AND failed.link_key = {key})"""
    # A column that guarding adds is filled in for every row.
    reviewed, flag = "0::float8", "false"
    if table.columns["last_reviewed"] in present:
        reviewed = f"extract(epoch FROM {column('last_reviewed', 'timestamptz')})::float8"
    if table.columns["requires_review"] in present:
        flag = column("requires_review", "bool")
    select = f"""
        SELECT {key}::text, {seats}, {column("link_stamp")}, {column("link_hold")} IS NOT NULL,
               {reviewed}, {flag},
               {column("confidence_score", "int8")}, {column("confidence_tier")},
               {column("claimed_score", "int8")}, {column("claimed_tier")}, {column("evidence")},
               {column("match_method")}, {column("matcher")}, {column("context")}
        FROM {source} WHERE {condition} LIMIT {limit or "ALL"}"""
    now = scalar(connection, "SELECT extract(epoch FROM now())::float8")
    with connection.cursor("links") as cursor:
        cursor.itersize = 2000
        for row in cursor.execute(select.encode()):
            key, own, stamp, held, reviewed_at, flagged, score, tier, *claim = row
            case = Case(table.name, key, Claim(*claim), now, seats=tuple(own))
            if stamp is not None:
                yield case._replace(stored=Stored(score, tier, held, '"confirmed"' in stamp))
            else:
                errors = (*age_errors(reviewed_at, now, None), *flag_errors(flagged))
                yield case._replace(claim=Claim(score, tier, *claim[2:]), errors=errors)


def attempts(
    connection: Connection, tables: dict[str, Table], since: timedelta, limit: int | None
) -> Iterator[Case]:
    with connection.cursor("attempts", row_factory=namedtuple_row) as cursor:
        cursor.itersize = 2000
        rows: Iterable[Any] = cursor.execute(_ATTEMPTS_SQL, [limit, since, [*REVIEWED, "adopted"]])
        for row in rows:
            if row.link_table in tables:
                yield _attempt(row, tables[row.link_table])


def _attempt(row: Any, table: Table) -> Case:
    # A number's digits make no difference here, and there may be too many for an int.
    attempted = json.loads(row.attempted or "{}", parse_int=float)
    given = {field: attempted.get(name) for field, name in table.columns.items()}
    if row.stamp:
        tier = row.claimed_tier or row.tier
        claim = Claim(row.claimed_score, tier, row.evidence, row.method, row.matcher, row.context)
    else:
        tier, method, matcher, context = (
            given[field] if isinstance(given[field], str) else None
            for field in ("confidence_tier", "match_method", "matcher", "context")
        )
        evidence = None if given["evidence"] is None else json.dumps(given["evidence"])
        claim = Claim(row.attempted_score, tier, evidence, method, matcher, context)
    stored = None
    if row.kind == "hold" or row.stored_score is not None:
        held = row.reason == "pending_review"
        stored = Stored(row.stored_score, row.stored_tier, held, row.confirmed)
    reviewed = given["last_reviewed"]
    return Case(
        table.name,
        row.key,
        claim,
        row.at,
        stored,
        tuple(error for error in row.errors or () if not _UP_TO_THE_POLICY.match(error)),
        unix_seconds(reviewed) if isinstance(reviewed, str) else None,
        row.role,
        row.reason,
        row.rival,
        attempted,
        tuple(row.stored_claim) if row.stored_score is not None else (),
    )


def _readable_columns(connection: Connection, table: Table) -> dict[str, str]:
    """With the type of each."""
    columns = KEY_COLUMNS_SQL.format(table="c.oid")
    rows = connection.execute(
        "SELECT name, type FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace,"
        f" LATERAL ({columns}) AS each_column"
        " WHERE nspname = %s AND relname = %s AND has_schema_privilege(n.oid, 'USAGE')"
        " AND has_column_privilege(c.oid, attnum, 'SELECT')",
        [table.schema, table.relation],
    )
    return dict(rows.fetchall())
