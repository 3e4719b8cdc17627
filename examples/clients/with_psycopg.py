"""Plain SQL through psycopg. It keeps no session state, so it runs behind PgBouncer too."""

import os
import uuid

import psycopg
from psycopg.types.json import Jsonb

import linkgate

SOURCE = f"demo:{uuid.uuid4()}"
EVIDENCE = [
    {"signal_name": "full_name", "weight": 0.7},
    {"signal_name": "birth_year", "weight": 0.3},
]
UPSERT = """
    INSERT INTO db2.entity_links (
        source_id, target_id, confidence_score, confidence_tier, evidence, match_method,
        last_reviewed, requires_review)
    VALUES (%s, %s, %s, %s, %s, 'fuzzy', now(), false)
    ON CONFLICT (source_id, target_id) DO UPDATE SET
        confidence_score = EXCLUDED.confidence_score, confidence_tier = EXCLUDED.confidence_tier,
        evidence = EXCLUDED.evidence, match_method = EXCLUDED.match_method,
        last_reviewed = EXCLUDED.last_reviewed
    RETURNING confidence_score, confidence_tier"""

reports = []


def keep_report(notice):
    if report := linkgate.Report.from_notice(notice):
        reports.append(report)


def claim(connection, target, score, tier):
    return connection.execute(UPSERT, [SOURCE, target, score, tier, Jsonb(EVIDENCE)]).fetchone()


# A prepared statement belongs to one backend, and PgBouncer before 1.21 does not track them.
with psycopg.connect(os.environ["LINKGATE_DSN"], prepare_threshold=None) as connection:
    connection.add_notice_handler(keep_report)

    score, tier = claim(connection, "good", 90, "VERIFIED")
    connection.commit()
    print(f"pass: stored as {score} {tier}")

    row = claim(connection, "doubtful", 30, "SPECULATIVE")
    connection.rollback()
    print(f"block: {reports[-1].reason}, and the row is {row}")

    score, _ = claim(connection, "good", 60, "PROBABLE")
    connection.commit()  # a rollback would take the hold out of the review queue
    print(f"hold: still {score}, {reports[-1].reason} in review item {reports[-1].review_item}")

    (reason,) = connection.execute(
        "SELECT block_reason FROM linkgate.confidence_audit WHERE record_id = %s",
        [Jsonb({"source_id": SOURCE, "target_id": "doubtful"})],
    ).fetchone()
    print(f"audit after rollback: {reason}")
