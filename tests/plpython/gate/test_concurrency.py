"""Real sessions, at every isolation level."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.verify import verify
from linkgate.database import connect, scalar
from linkgate.database.transactions import transact
from tests.support.links import (
    TABLE,
    claim,
    events,
    insert,
    key,
    queue,
    set_factor,
    stored,
    submit,
    upsert,
)

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
RETRACT = "SELECT linkgate.retract(%s, %s, 'wrong')"


def wait_until_blocked(db, other):
    for _ in range(1000):
        if scalar(db, "SELECT pg_blocking_pids(%s)", [other.info.backend_pid]):
            return
        time.sleep(0.01)
    pytest.fail("the other session never waited")


def test_sixteen_writers_leave_one_application_for_each_committed_claim(db, dsn, cli):
    def write(seed):
        chance, committed = random.Random(seed), []
        with connect(dsn) as writer:
            for turn in range(25):
                labels = [f"{seed}.{turn}.{part}" for part in range(chance.randint(1, 3))]
                try:
                    with writer.transaction():
                        writer.execute(f"SET TRANSACTION ISOLATION LEVEL {LEVELS[seed % 3]}")
                        passed = []
                        for n, label in zip(
                            sorted(chance.sample(range(60), 3)), labels, strict=False
                        ):
                            link = claim(n, chance.choice([30, 85, 90, 95, 95, 100]), context=label)
                            if submit(writer, link)["status"] == "PASSED":
                                passed.append(label)
                        if chance.random() < 0.2:
                            passed = []
                            raise psycopg.Rollback
                    committed += passed
                except psycopg.errors.SerializationFailure:
                    pass
        return committed

    with ThreadPoolExecutor(16) as pool:
        writers = [pool.submit(write, seed) for seed in range(16)]
        while not all(writer.done() for writer in writers):
            db.execute("CALL linkgate.tick()")
            time.sleep(0.05)
    committed = Counter(label for writer in writers for label in writer.result())
    assert len(committed) > 100
    assert Counter(event["body"]["context"] for event in events(db, "application")) == committed
    result = cli("verify")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("level", LEVELS)
def test_an_insert_that_waits_on_a_retraction_does_not_bring_the_link_back(db, dsn, level):
    insert(db, claim())
    with connect(dsn) as writer, ThreadPoolExecutor(1) as pool:
        writer.execute(f"SET default_transaction_isolation = '{level}'")
        for score in (90, 20):
            with db.transaction():
                db.execute(RETRACT, [TABLE, Jsonb(key())])
                attempt = pool.submit(upsert, writer, claim(score=score))
                wait_until_blocked(db, writer)
            with pytest.raises(psycopg.errors.SerializationFailure):
                attempt.result()
            assert submit(writer, claim())["reason"] == "retracted"
            db.execute("SELECT linkgate.reinstate(%s, %s, 'x')", [TABLE, Jsonb(key())])
            assert insert(writer, claim()) == 1


def test_an_old_snapshot_does_not_hide_a_retraction(db, dsn):
    with connect(dsn) as writer:
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        insert(db, claim(1))
        db.execute(RETRACT, [TABLE, Jsonb(key(1))])
        assert insert(writer, claim(2)) == 1
        with pytest.raises(psycopg.errors.SerializationFailure):
            insert(writer, claim(1))


def test_a_retraction_in_another_table_does_not_fail_an_old_snapshot(db, dsn):
    other = "db2.identity_matches"
    with connect(dsn) as writer:
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        insert(db, claim(), table=other)
        db.execute(RETRACT, [other, Jsonb(key())])
        assert insert(writer, claim()) == 1


def test_an_upsert_that_meets_a_concurrent_insert_is_calibrated_once(db, dsn):
    with connect(dsn) as writer, ThreadPoolExecutor(1) as pool:
        with db.transaction():
            insert(db, claim(score=100))
            attempt = pool.submit(submit, writer, claim(score=60))
            wait_until_blocked(db, writer)
        assert (attempt.result()["reason"], attempt.result()["claimed_score"]) == ("score_drop", 60)


def test_two_reviewers_cannot_decide_one_item(db, dsn):
    insert(db, claim(score=100))
    item = submit(db, claim(score=60))["review_item"]
    with connect(dsn) as other, ThreadPoolExecutor(1) as pool:
        with db.transaction():
            db.execute("SELECT linkgate.reject(%s, 'first')", [item])
            attempt = pool.submit(other.execute, "SELECT linkgate.approve(%s, 'second')", [item])
            wait_until_blocked(db, other)
        with pytest.raises(psycopg.Error, match="not open"):
            attempt.result()
    assert stored(db)["confidence_score"] == 100


@pytest.mark.parametrize(
    ("lock", "score"),
    [(f"SELECT FROM {TABLE} FOR UPDATE", 63), (f"LOCK {TABLE} IN SHARE MODE", 70)],
    ids=["before it is appraised", "after it is appraised"],
)
def test_an_approval_that_a_deploy_overtakes_names_the_factor_it_used(db, dsn, lock, score):
    upsert(db, claim(score=100))
    upsert(db, claim(score=70))
    with connect(dsn) as holder, connect(dsn) as reviewer, ThreadPoolExecutor() as pool:
        with holder.transaction():
            holder.execute(lock)
            approval = pool.submit(
                reviewer.execute, "SELECT linkgate.approve(%s, 'right')", [queue(db)[0]["id"]]
            )
            wait_until_blocked(db, reviewer)
            set_factor(db, 0.9)
        approval.result()
    assert stored(db)["confidence_score"] == score
    assert verify(db).problems == []


def test_retracting_a_link_in_db1_does_not_miss_a_claim_that_is_being_stored(db, dsn):
    insert(db, claim(1, 30), claim(2, 30))
    arguments = [TABLE, Jsonb(key())]
    with connect(dsn) as writer, connect(dsn) as reviewer, ThreadPoolExecutor(1) as pool:
        with writer.transaction():
            insert(writer, claim(1, 90))
            with pytest.raises(psycopg.errors.SerializationFailure, match="writers"):
                reviewer.execute(RETRACT, arguments)
            db.execute("SELECT linkgate.record_outcome(%s, %s, 'no')", [TABLE, Jsonb(key(2))])
            reviewer.execute(RETRACT, [TABLE, Jsonb(key(2))])  # which nobody could publish
            retract = partial(reviewer.execute, RETRACT, arguments)
            retracting = pool.submit(transact, reviewer, retract)
            wait_until_blocked(db, reviewer)
        retracting.result()
    assert (stored(db), len(events(db, "removal"))) == (None, 1)
    assert verify(db).problems == []
