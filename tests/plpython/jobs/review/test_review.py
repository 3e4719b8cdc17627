"""Approve, reject, retract and reinstate, as a plain reviewer."""

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import scalar
from tests.support.links import (
    TABLE,
    check,
    claim,
    deploy,
    events,
    insert,
    key,
    queue,
    set_factor,
    stored,
    submit,
    upsert,
)


@pytest.fixture
def reviewer(role):
    return role("linkgate_reviewer")


def decide(reviewer, action, item, *more):
    marks = ", %s" * len(more)
    return scalar(reviewer, f"SELECT linkgate.{action}(%s, 'looked'{marks})", [item, *more])


def on_link(reviewer, action, n=1):
    return scalar(reviewer, f"SELECT linkgate.{action}(%s, %s, 'looked')", [TABLE, Jsonb(key(n))])


def refused(call, *arguments, match):
    with pytest.raises(psycopg.Error, match=match) as raised:
        call(*arguments)
    assert raised.value.sqlstate == "LG007"


def held(db, score=70, **fields):
    upsert(db, claim(score=100))
    return submit(db, claim(score=score, **fields))["review_item"]


def test_approval_applies_the_latest_proposal_once(db, reviewer):
    set_factor(db, 0.9)
    item = held(db)
    seen = queue(reviewer)[0]["latest_event"]
    upsert(db, claim(score=60, match_method="inferred", matcher="other"))
    (shown,) = queue(reviewer)
    assert (shown["id"], shown["stored_score"], shown["proposed_score"]) == (item, 90, 54)
    assert (shown["reason"], shown["cause"]) == ("score_drop", "matcher")
    refused(decide, reviewer, "approve", item, seen, match="newer proposal")

    assert decide(reviewer, "approve", item)["score"] == 54
    row = stored(db)
    assert (row["confidence_score"], row["claimed_score"], row["matcher"]) == (54, 60, "other")
    assert (row["requires_review"], row["link_hold"], row["link_version"]) == (False, None, 2)
    assert events(db, "application")[-1]["body"]["stamp"][4:] == ["approved"]
    (review,) = events(db, "review")
    assert (review["body"]["role"], review["body"]["note"]) == (reviewer.info.user, "looked")
    refused(decide, reviewer, "approve", item, match="not open")
    assert submit(db, claim(score=65))["status"] == "PASSED"


def test_the_cause_of_a_hold(db):
    upsert(db, claim(1, 85), claim(2, 85))
    deploy(db, gate={"verified_from": 90})
    upsert(db, claim(1, 85))
    set_factor(db, 0.9)
    upsert(db, claim(2, 85))
    assert [item["cause"] for item in queue(db)] == ["policy", "factor"]


def test_rejection_keeps_the_stored_link(db, reviewer):
    item = held(db)
    before = stored(db)
    decide(reviewer, "reject", item)
    assert stored(db) == before | {"requires_review": False, "link_hold": None}
    assert (queue(db), len(events(db, "application"))) == ([], 1)


def test_an_approved_speculative_score_moves_the_link_to_db1(db, reviewer):
    assert decide(reviewer, "approve", held(db, 20))["link"] == "moved to DB1"
    assert (stored(db), queue(db)) == (None, [])
    assert scalar(reviewer, "SELECT confidence_score FROM linkgate.db1_links") == 20
    assert submit(db, claim())["status"] == "PASSED"


def test_approval_carries_the_tables_own_columns_unless_they_have_changed(db, reviewer):
    db.execute(
        f"ALTER TABLE {TABLE} ADD note text, ADD tags text[], ADD raw bytea, ADD more jsonb,"
        " ADD seen timestamptz DEFAULT '2026-01-01 00:00Z'"
    )
    db.execute("SET TimeZone = 'Asia/Kolkata'")
    own = {
        "note": "new",
        "tags": ["a", None],
        "raw": "\\x00ff",
        "more": "text",
        "seen": "2026-02-02",
    }
    item = held(db, **own)
    db.execute(f"UPDATE {TABLE} SET note = 'edited meanwhile'")
    refused(decide, reviewer, "approve", item, match="has changed since")
    db.execute(f"UPDATE {TABLE} SET note = NULL")
    decide(reviewer, "approve", item)
    row = stored(db)
    assert [row[name] for name in list(own)[:4]] == ["new", ["a", None], b"\x00\xff", "text"]
    assert row["seen"].isoformat() == "2026-02-02T00:00:00+05:30"


def test_approving_a_flag_clears_it(db, reviewer):
    insert(db, claim(requires_review=True))
    assert decide(reviewer, "approve", queue(db)[0]["id"])["link"] == "kept"
    assert not stored(db)["requires_review"]


def test_a_retracted_link_stays_out_until_it_is_reinstated(db, reviewer):
    held(db)
    on_link(reviewer, "retract")
    assert (stored(db), queue(db)) == (None, [])
    assert check(db, claim())["reason"] == submit(db, claim())["reason"] == "retracted"
    # Far into a statement, the list of retractions is read whole.
    assert insert(db, *(claim(n) for n in range(400, 0, -1))) == 399
    refused(on_link, reviewer, "retract", match="has no link")
    on_link(reviewer, "reinstate")
    refused(on_link, reviewer, "reinstate", match="not retracted")
    assert submit(db, claim())["status"] == "PASSED"
    assert [event["body"]["action"] for event in events(db, "review")] == ["retract", "reinstate"]


def test_a_decision_needs_a_reviewer_and_a_note(db, reviewer, role):
    item = held(db)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        decide(role("writer", "linkgate_auditor"), "approve", item)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="note is missing"):
        reviewer.execute("SELECT linkgate.approve(%s, ' ')", [item])
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="not a key"):
        reviewer.execute("SELECT linkgate.retract(%s, '{\"id\": 1}', 'x')", [TABLE])
