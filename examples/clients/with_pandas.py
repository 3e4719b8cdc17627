"""A DataFrame of claims: appended with to_sql, or upserted with a report for each row."""

import os
import uuid

import pandas as pd
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import create_engine
from sqlalchemy.dialects.postgresql import JSONB

import linkgate

SOURCE = f"demo:{uuid.uuid4()}"
EVIDENCE = [
    {"signal_name": "full_name", "weight": 0.7},
    {"signal_name": "birth_year", "weight": 0.3},
]


def claims(*rows):
    return pd.DataFrame(rows, columns=["target_id", "confidence_score", "confidence_tier"]).assign(
        source_id=SOURCE,
        evidence=[EVIDENCE] * len(rows),
        match_method="fuzzy",
        last_reviewed=pd.Timestamp.now("UTC"),
        requires_review=False,
    )


def append(connection, frame):
    """to_sql says nothing of a block, and if_exists="replace" would try to drop the table."""
    options = {"if_exists": "append", "index": False, "dtype": {"evidence": JSONB}}
    frame.to_sql("entity_links", connection, schema="db2", method="multi", **options)


def read(connection, query):
    return pd.read_sql(query, connection, params=(SOURCE,))


engine = create_engine(
    "postgresql+psycopg://", connect_args=conninfo_to_dict(os.environ["LINKGATE_DSN"])
)
STORED = "SELECT * FROM db2.entity_links WHERE source_id = %s"

with engine.begin() as connection:
    append(connection, claims(("good", 90, "VERIFIED")))
    link = read(connection, STORED).iloc[0]
    print(f"pass: stored as {link.confidence_score} {link.confidence_tier}")

with engine.connect() as connection, connection.begin() as transaction:
    frame = claims(("fair", 70, "PROBABLE"), ("doubtful", 30, "SPECULATIVE"))
    append(connection, frame)
    dropped = frame[~frame.target_id.isin(read(connection, STORED).target_id)]
    print(f"block: {dropped.target_id.item()} is not in the table")
    transaction.rollback()

with engine.begin() as connection:
    links = claims(("good", 60, "PROBABLE")).to_dict("records")
    driver = connection.connection.driver_connection
    reports = pd.DataFrame(linkgate.submit_many(driver, "db2.entity_links", links))
    link = read(connection, STORED).iloc[0]
    print(f"hold: still {link.confidence_score}, {reports.reason[reports.held].item()}")

    audited = read(
        connection,
        "SELECT block_reason FROM linkgate.confidence_audit"
        " WHERE record_id ->> 'source_id' = %s AND record_id ->> 'target_id' = 'doubtful'",
    )
    print(f"audit after rollback: {audited.block_reason.item()}")
