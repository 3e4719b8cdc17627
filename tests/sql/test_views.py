from decimal import Decimal

import pytest
from psycopg import errors
from psycopg.types.json import Jsonb

from linkgate.database import records, scalar
from tests.support.histories import decide, varied_history
from tests.support.links import ONE_SIGNAL, claim, key, set_factor, submit_many

VIEWS = ["decisions", "link_history", "reviews", "policies", "stale_links"]


def test_decisions_say_what_the_clients_were_told(db, role):
    set_factor(db, 0.9)
    writer = role("writer")
    writer.execute("SET linkgate.run = 'night 7'")
    links = [
        claim(1, 80, matcher="m", context="c"),
        claim(1, 100),
        claim(1, 60),
        claim(2, 95, evidence=ONE_SIGNAL),
        claim(3, 20),
        claim(4, 60, confidence_tier="VERIFIED"),
        claim(5, evidence=[]),
        claim(6, -1),
    ]
    reports = [submit_many(writer, [link])[0] for link in links]
    rows = records(role("linkgate_auditor"), "SELECT * FROM linkgate.decisions ORDER BY event_id")
    shared = (
        "status",
        "held",
        "reason",
        "flags",
        "claimed_score",
        "score",
        "tier",
        "evidence_level",
    )
    for row, report in zip(rows, reports, strict=True):
        assert {name: row[name] for name in shared} == {name: report[name] for name in shared}
        assert (row["link_table"], row["link_key"]) == (report["table"], report["key"])
        assert row["factor"] == (report["factor"] and Decimal("0.9"))
        assert (row["db_role"], row["run"]) == (writer.info.user, "night 7")
        assert row["policy_version"] == 2
    first = rows[0]
    assert (first["matcher"], first["context"], first["evidence"]) == (
        "m",
        "c",
        links[0]["evidence"],
    )
    band = "SELECT event_id FROM linkgate.factors WHERE band = 80"
    assert first["factor_event"] == scalar(db, band)


def test_history_and_reviews(db, role):
    varied_history(db)
    reviewer = role("linkgate_reviewer")
    decide(reviewer, "retract", 2, "two people")
    history = reviewer.execute(
        "SELECT kind, result, reason, cause, score, link_version FROM linkgate.link_history"
        " WHERE link_key = %s ORDER BY event_id",
        [Jsonb(key(2))],
    ).fetchall()
    assert history == [
        ("application", None, None, None, 100, 1),
        ("queue", None, "score_drop", "claim", None, 1),
        ("hold", None, "score_drop", None, 60, None),
        ("review", "approve", None, None, None, None),
        ("application", None, None, None, 60, 2),
        ("review", "retract", None, None, None, None),
        ("removal", None, None, "retract", None, 2),
    ]
    approval, retraction = records(reviewer, "SELECT * FROM linkgate.reviews ORDER BY event_id")
    assert approval["reason"] == "score_drop"
    assert approval["opened_at"] < approval["at"]
    assert (retraction["note"], retraction["db_role"]) == ("two people", reviewer.info.user)


def test_every_column_is_described_and_hidden_from_readers_and_writers(db, role):
    outsider = role("writer", "linkgate_reader")
    for view in VIEWS:
        undescribed = db.execute(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass"
            " AND col_description(attrelid, attnum) IS NULL",
            [f"linkgate.{view}"],
        )
        assert undescribed.fetchall() == []
        with pytest.raises(errors.InsufficientPrivilege):
            outsider.execute(f"SELECT FROM linkgate.{view}")
    with pytest.raises(errors.InsufficientPrivilege):
        outsider.execute("SELECT linkgate.explain('db2.entity_links', '{}')")
