"""Delivers staged claims to a separate DB1 database, each exactly once.

Event ids commit out of order but seals do not, so DB1 remembers the last seal that it has read,
in the transaction that stores that seal's claims. The source database keeps nothing.
"""

from dataclasses import dataclass

from linkgate.database import Connection, scalar
from linkgate.worker.db1_schema import prepare

_EVENTS_PER_TRANSACTION = 50_000
_CLAIMS_PER_STATEMENT = 1000

_NEXT_SEALS_SQL = """
    WITH next AS (SELECT * FROM linkgate.seals WHERE number > %s ORDER BY number LIMIT 1000)
    SELECT max(number), (array_agg(hash ORDER BY number DESC))[1], range_agg(event_ids)::text
    FROM next WHERE first_leaf < (SELECT min(first_leaf) FROM next) + %s
"""
# The claims that these events stage, resolve or open again, as linkgate.db1_links has it. Each
# OFFSET 0 holds a lookup to its index, because the statistics lag behind a bulk load.
_CLAIMS_SQL = """
    WITH touched AS (
        SELECT link_table, link_key, min(id) AS link, bool_or(kind = 'review') AS reviewed
        FROM unnest(%(ids)s::int8multirange) AS run, LATERAL (
            SELECT id, kind, link_table, link_key, body FROM linkgate.lineage
            WHERE id >= lower(run) AND id < upper(run) OFFSET 0) AS event
        WHERE CASE kind WHEN 'review' THEN body ->> 'action' IN ('retract', 'reinstate')
                   ELSE kind IN ('stage', 'application', 'withdrawal', 'rekey') END
          AND (SELECT max(id) FROM linkgate.lineage WHERE kind = 'stage') IS NOT NULL
        GROUP BY link_table, link_key
    ), history AS (
        SELECT id, kind, reviewed, coalesce(
            least(min(id) FILTER (WHERE kind = 'application' OR moves_away)
                      OVER (PARTITION BY link ORDER BY id DESC),
                  min(id) FILTER (WHERE kind = 'withdrawal')
                      OVER (PARTITION BY link, matcher ORDER BY id DESC)),
            CASE kind WHEN 'stage' THEN (
                SELECT event_id FROM linkgate.retractions
                WHERE link_table = touched.link_table AND link_key = touched.link_key) END
        ) AS resolved_by
        FROM touched, LATERAL (
            SELECT id, kind, link_table,
                   CASE WHEN kind IN ('stage', 'withdrawal') THEN body ->> 'matcher' END AS matcher,
                   CASE kind WHEN 'rekey' THEN body -> 'to' IS NOT NULL END AS moves_away
            FROM linkgate.lineage WHERE link_key = touched.link_key OFFSET 0) AS event
        WHERE event.link_table = touched.link_table
    )
    SELECT row_to_json(claim)::text
    FROM history, LATERAL (
        SELECT hash AS event_hash, id AS event_id, link_table, link_key, at AS staged_at,
               reason, matcher, context, method AS match_method, claimed_score,
               coalesce(claimed_tier, tier) AS claimed_tier,
               score AS confidence_score, tier AS confidence_tier, level AS evidence_level,
               evidence, resolved_by,
               (SELECT at FROM linkgate.lineage WHERE id = resolved_by) AS resolved_at,
               (SELECT attempted FROM linkgate.confidence_audit WHERE id = history.id) AS attempted
        FROM linkgate.lineage, json_to_record(body) AS member (
            reason text, matcher text, context text, method text, claimed_score int4,
            claimed_tier text, score int4, tier text, level text, evidence json)
        WHERE id = history.id OFFSET 0) AS claim
    WHERE kind = 'stage'
      AND (reviewed OR %(ids)s::int8multirange @> id
           OR %(ids)s::int8multirange @> history.resolved_by)
"""
_COLUMNS = """event_hash, event_id, link_table, link_key, staged_at, reason, matcher, context,
    match_method, claimed_score, claimed_tier, confidence_score, confidence_tier, evidence_level,
    evidence, attempted, resolved_by, resolved_at"""
# A database that was restored elsewhere has a new name here, and takes its old claims with it.
_STORE_SQL = f"""
    WITH stored AS (
        INSERT INTO linkgate_db1.claims AS claim (source, {_COLUMNS})
        SELECT %s, {_COLUMNS} FROM json_populate_recordset(NULL::linkgate_db1.claims, %s::json)
        ON CONFLICT (event_hash) DO UPDATE
        SET source = EXCLUDED.source, resolved_by = EXCLUDED.resolved_by,
            resolved_at = EXCLUDED.resolved_at
        WHERE (claim.source, claim.resolved_by)
            IS DISTINCT FROM (EXCLUDED.source, EXCLUDED.resolved_by)
        RETURNING xmax = 0 AS is_new, resolved_by
    )
    SELECT count(*) FILTER (WHERE is_new), count(resolved_by) FROM stored
"""
# The events that these erasures and archives took content from, with what a claim has left.
_REWRITTEN_SQL = """
    SELECT event.hash AS event_hash, event.kind = 'stage' AS stays,
           event.body -> 'evidence' AS evidence,
           (SELECT attempted FROM linkgate.confidence_audit WHERE id = event.id) AS attempted
    FROM linkgate.lineage AS cause, LATERAL (
        SELECT id::int8 FROM json_object_keys(body -> 'remnants') AS id
        UNION ALL
        SELECT generate_series((run ->> 0)::int8, (run ->> 1)::int8)
        FROM json_array_elements(body -> 'events') AS run
    ) AS listed, LATERAL (SELECT * FROM linkgate.lineage WHERE id = listed.id OFFSET 0) AS event
    WHERE cause.id = %s"""
_CAUSES_SQL = """
    SELECT id FROM linkgate.lineage
    WHERE kind IN ('erasure', 'archive') AND %s::int8multirange @> id"""
_FORGET_SQL = """
    WITH now AS MATERIALIZED (
        SELECT * FROM json_to_recordset(%s::json)
            AS given (event_hash bytea, stays boolean, evidence jsonb, attempted json)
    ), redacted AS (
        UPDATE linkgate_db1.claims AS claim SET evidence = now.evidence, attempted = now.attempted
        FROM now WHERE stays AND claim.event_hash = now.event_hash
    )
    DELETE FROM linkgate_db1.claims
    WHERE event_hash = ANY (ARRAY(SELECT event_hash FROM now WHERE NOT stays))"""


@dataclass
class Delivered:
    claims: int = 0
    resolved: int = 0
    # The source no longer has the seal that DB1 read last, so it was read from its start.
    rewound: bool = False


def deliver(
    source: Connection, db1: Connection, name: str | None = None, wait: bool = False
) -> Delivered:
    """Bring DB1 up to the source's last seal. With nothing new, it writes to neither database.

    Unless told to `wait`, it leaves the job to any worker that is at it.
    """
    name = name or default_name(source)
    prepare(db1)
    delivered = Delivered()
    head = source.execute(
        "SELECT number, hash FROM linkgate.seals ORDER BY number DESC LIMIT 1"
    ).fetchone()
    if head and _position(db1, name) != head:
        while (last := _deliver_next(source, db1, name, delivered, wait)) and last < head[0]:
            pass
    return delivered


def default_name(source: Connection) -> str:
    """The same on every physical replica, and different for each database."""
    sql = "SELECT current_database() || '@' || system_identifier FROM pg_control_system()"
    return str(scalar(source, sql))


def _position(db1: Connection, name: str) -> tuple[int, bytes | None]:
    select = "SELECT last_seal, last_seal_hash FROM linkgate_db1.sources WHERE name = %s"
    return db1.execute(select, [name]).fetchone() or (0, None)


def _deliver_next(
    source: Connection, db1: Connection, name: str, delivered: Delivered, wait: bool
) -> int | None:
    """The last seal delivered. None where there is nothing left, or another worker is at it."""
    db1.execute("INSERT INTO linkgate_db1.sources VALUES (%s) ON CONFLICT DO NOTHING", [name])
    with db1.transaction():
        db1.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        # A worker that vanishes must not keep the lock until TCP notices.
        db1.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'")
        lock = "SELECT FROM linkgate_db1.sources WHERE name = %s FOR UPDATE"
        if not db1.execute(lock if wait else f"{lock} SKIP LOCKED", [name]).rowcount:
            return None
        after, hash = _position(db1, name)
        if scalar(source, "SELECT hash FROM linkgate.seals WHERE number = %s", [after]) != hash:
            after, delivered.rewound = 0, True
        [(last, last_hash, ids)] = source.execute(_NEXT_SEALS_SQL, [after, _EVENTS_PER_TRANSACTION])
        if last is None:
            return None
        _copy(source, db1, name, ids, delivered)
        _forget(source, db1, ids)
        db1.execute(
            "UPDATE linkgate_db1.sources"
            " SET last_seal = %s, last_seal_hash = %s, delivered_at = now() WHERE name = %s",
            [last, last_hash, name],
        )
    return int(last)


def _forget(source: Connection, db1: Connection, ids: str) -> None:
    """DB1 keeps no more of a claim than the lineage does, where an erasure could not find it."""
    for (cause,) in source.execute(_CAUSES_SQL, [ids]).fetchall():
        listed = f"SELECT json_agg(event)::text FROM ({_REWRITTEN_SQL}) AS event"
        db1.execute(_FORGET_SQL, [scalar(source, listed, [cause])])


def _copy(source: Connection, db1: Connection, name: str, ids: str, delivered: Delivered) -> None:
    # WITH HOLD would outlive a pooler's transaction, so the source's stays open meanwhile.
    with source.transaction(), source.cursor("claims") as cursor:
        source.execute(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL jit = off;"
            " SET LOCAL enable_seqscan = off;"
            " SET LOCAL idle_in_transaction_session_timeout = '1min'"
        )
        cursor.execute(_CLAIMS_SQL, {"ids": ids})
        while rows := cursor.fetchmany(_CLAIMS_PER_STATEMENT):
            claims = f"[{','.join(claim for (claim,) in rows)}]"
            [(new, resolved)] = db1.execute(_STORE_SQL, [name, claims])
            delivered.claims += new
            delivered.resolved += resolved
