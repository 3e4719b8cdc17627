"""Recording outcomes on a real server."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import connect, records, scalar
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    events,
    insert,
    key,
    queue,
    stored,
    submit,
    upsert,
)
from tests.support.outcomes import calibrate, factor, judged, record, record_many
from tests.support.simulation import replayed_database


def pairs(db, columns):
    query = f"SELECT {columns} FROM linkgate.outcomes WHERE superseded_by IS NULL ORDER BY event_id"
    return db.execute(query).fetchall()


def test_each_matchers_latest_valid_claim_is_paired_stored_or_not(db):
    submit(db, claim(1, 85, matcher="a"))
    submit(db, claim(1, 90, matcher="a"))
    submit(db, claim(1, 55, matcher="b"))  # held
    submit(db, claim(1, 99, matcher="a", evidence=[]))  # not valid
    submit(db, claim(2, 30))  # staged
    assert len(record(db, 1, " Con firmed")["events"]) == 2
    record(db, 2, "unsure")
    assert pairs(db, "matcher, claimed_score, outcome, word") == [
        ("a", 90, "success", "confirmed"),
        ("b", 55, "success", "confirmed"),
        (None, 30, "indeterminate", "unsure"),
    ]


def test_a_time_or_a_matcher_chooses_the_claim(db):
    submit(db, claim(1, 85, matcher="a"))
    then = scalar(db, "SELECT clock_timestamp()")
    submit(db, claim(1, 90, matcher="a"))
    submit(db, claim(1, 95, matcher="b"))
    submit(db, claim(1, 96, matcher="c"))
    db.execute("SET DateStyle = 'SQL, DMY'")
    record(db, 1, "yes", at=then)
    record_many(db, [{"key": key(1), "outcome": "yes", "matcher": "c"}])
    assert pairs(db, "matcher, claimed_score") == [("a", 85), ("c", 96)]


def test_a_link_counts_once_and_a_correction_keeps_its_claim(db):
    submit(db, claim(1, 85))
    assert [record(db, 1, word)["status"] for word in ("yes", "true")] == ["recorded", "unchanged"]
    submit(db, claim(1, 99))
    assert record(db, 1, "partial")["status"] == "corrected"
    assert pairs(db, "claimed_score, value") == [(85, 0.5)]
    assert replayed_database(db) == []


def test_a_failure_queues_a_stored_link(db):
    insert(db, claim(1), claim(2))
    record(db, 1, "failure")
    record(db, 2, "success")
    assert [stored(db, n)["requires_review"] for n in (1, 2)] == [True, False]
    assert [item["reason"] for item in queue(db)] == ["failed_outcome"]


def test_a_failure_is_queued_until_a_reviewer_has_seen_it_and_no_longer(db):
    hunch = [{"signal_name": "hunch", "weight": 1, "source": "inference"}]
    submit(db, claim(1, 30))
    submit(db, claim(2, 70, evidence=hunch))
    submit(db, claim(3, 90, matcher="a"))
    held = submit(db, claim(3, 60, matcher="b"))["review_item"]
    failures = [{"key": key(n), "outcome": "failure"} for n in (1, 2)]
    failures.append({"key": key(3), "outcome": "failure", "matcher": "a"})
    record_many(db, [*failures, {"key": key(3), "outcome": "indeterminate", "matcher": "b"}])

    submit(db, claim(1, 90))
    assert record(db, 1, "failure")["status"] == "unchanged"
    db.execute("SELECT linkgate.promote(%s, %s, 'looks right')", [TABLE, Jsonb(key(2))])
    db.execute("SELECT linkgate.reject(%s, 'too low')", [held])
    assert [item["reason"] for item in queue(db)] == ["failed_outcome"] * 3

    db.execute("SELECT linkgate.reject(id, 'kept on purpose') FROM linkgate.review_queue")
    record_many(db, failures)
    assert queue(db) == []


def test_a_hold_that_was_rolled_back_is_not_the_latest_claim(db):
    submit(db, claim(1, 95))
    with db.transaction(force_rollback=True):
        assert submit(db, claim(1, 30))["held"]
    record(db, 1, "failure")
    assert pairs(db, "claimed_score") == [(95,)]


def test_reliability_counts_names_that_the_gate_takes_for_one_together(db):
    judged(db, [1], "yes", evidence=[{"signal_name": "Full Name", "weight": 1}])
    judged(db, [2], "no", evidence=[{"signal_name": "fullname", "weight": 1}])
    rows = db.execute("SELECT outcomes, wrong FROM linkgate.signal_reliability").fetchall()
    assert rows == [(2, 1)]


def test_a_bad_item_gets_its_reason_and_stops_no_other(db):
    insert(db, claim(1))
    good = {"key": key(1), "outcome": True}
    bad = {
        "key is missing": [None, 7, [], {"outcome": "yes"}],
        "not a key": [{**good, "key": {"source_id": "a:1"}}, {**good, "key": None}],
        "not an outcome": [{**good, "outcome": word} for word in ("sucess", "", [], 3)],
        "outcome is missing": [{"key": key(1)}],
        "not an ISO time": [{**good, "at": at} for at in ("01/02/2025", "infinity", 5)],
        "out of range": [{**good, "at": "2025-02-31"}],
        "is unknown": [{**good, "outcomes": "no"}],
        "does not declare": [{**good, "trial": {"matcher": "new", "claimed_score": 90}}],
        "a trial is": [{**good, "trial": True}],
    }
    errors = [error for error, items in bad.items() for _ in items]
    items = [item for own in bad.values() for item in own]
    results = record_many(
        db, [*items, {**good, "key": key(2)}, good, good, {**good, "outcome": "no"}]
    )
    for error, result in zip(errors, results, strict=False):
        assert error in result["error"]
    statuses = [result["status"] for result in results[len(items) :]]
    assert statuses == ["no_claim", "recorded", "unchanged", "corrected"]
    assert record_many(db, []) == []
    with pytest.raises(psycopg.DataError, match='Did you mean "success"'):
        record(db, 1, "sucess")
    with pytest.raises(psycopg.DataError, match="not a JSON array"):
        record_many(db, good)


def test_a_trial_tightens_a_matcher_before_its_first_write(db, role):
    deploy(db, matchers={"new": {}})
    trial = {"matcher": "new", "claimed_score": 90}
    items = [{"key": key(n), "outcome": "no", "trial": trial} for n in range(10)]
    reviewer = role("linkgate_reviewer")
    record_many(reviewer, items)
    assert submit(db, claim(99, matcher="new"))["score"] == 18
    assert {result["status"] for result in record_many(reviewer, items)} == {"unchanged"}
    assert replayed_database(db) == []


def test_only_reviewers_record_and_only_admins_calibrate(db, role):
    insert(db, claim(1))
    for outsider in ("writer", "linkgate_auditor", "linkgate_reader"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            record(role(outsider), 1, "yes")
    reviewer = role("linkgate_reviewer")
    record(reviewer, 1, "yes")
    assert pairs(reviewer, "db_role") == [(reviewer.info.user,)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        calibrate(reviewer)
    assert calibrate(role("linkgate_admin"))["admitted"] == 1


def test_an_open_recorder_blocks_nobody_and_counts_when_it_commits(db, dsn):
    insert(db, *(claim(n) for n in range(5)))
    db.execute("SET lock_timeout = '2s'")
    with connect(dsn) as slow, slow.transaction():
        late = [record(slow, n, "yes")["events"][0] for n in range(5)]
        assert upsert(db, claim(0, 95)) == 1
        judged(db, range(5, 15), "no")
        assert calibrate(db)["admitted"] == 10
        deploy(db, calibration={"bands": [0, 90]})
    assert calibrate(db)["admitted"] == 5
    assert events(db, "factor")[-1]["body"]["pairs"][10:] == late
    assert replayed_database(db) == []


def test_concurrent_recorders_with_rollbacks_lose_and_double_nothing(db, dsn):
    insert(db, *(claim(n) for n in range(40)))

    def recorder(seed):
        rng, committed = random.Random(seed), set()
        with connect(dsn) as connection:
            connection.isolation_level = psycopg.IsolationLevel(2 + seed % 3)
            for _ in range(12):
                links, keep = rng.sample(range(40), 4), rng.random() < 0.7
                items = [{"key": key(n), "outcome": rng.choice(["yes", "no"])} for n in links]
                try:
                    with connection.transaction(force_rollback=not keep):
                        record_many(connection, items)
                    committed.update(links if keep else ())
                    calibrate(connection)
                except psycopg.errors.SerializationFailure:
                    continue
        return committed

    with ThreadPoolExecutor(4) as pool:
        links = set().union(*pool.map(recorder, range(4)))
    calibrate(db)
    assert len(pairs(db, "link_key")) == len(links) > 20
    admitted = [id for event in events(db, "intake") for id in event["body"]["outcomes"]]
    assert sorted(admitted) == [event["id"] for event in events(db, "outcome")]
    assert replayed_database(db) == []


def test_signal_reliability(db):
    evidence = [
        {"signal_name": "name", "weight": 2, "source": "direct_observation", "origin": "moma"},
        {"signal_name": "year", "weight": -0.1},
    ]
    judged(db, range(4), "yes", evidence=evidence)
    record(db, 0, "no")
    record(db, 1, "unsure")
    rows = records(db, "SELECT * FROM linkgate.signal_reliability ORDER BY signal_name")
    assert [(r["origin"], r["outcomes"], r["wrong"], str(r["reliability"])) for r in rows] == [
        ("moma", 3, 1, "0.6667"),
        (None, 3, 2, "0.3333"),
    ]
    assert factor(db) == 10_000
