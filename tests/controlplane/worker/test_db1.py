"""Delivery of staged claims to a separate database."""

from linkgate.audit.sealing import seal
from linkgate.database import connect, records, scalar
from linkgate.server import temporary_server
from linkgate.worker.db1 import Delivered, deliver
from tests.support.links import TABLE, claim, deploy, insert, on_pair, pair, set_table, upsert
from tests.support.servers import SETTINGS, VERSION, temporary_database

SHARED = (
    "link_table, link_key, reason, matcher, context, match_method, claimed_score, claimed_tier,"
    " confidence_score, confidence_tier, evidence_level, evidence, requires_review, staged_at,"
    " event_id"
)


def run(db, db1, name=None):
    seal(db)
    return deliver(db, db1, name)


def assert_in_step(db, db1):
    there = records(db1, f"SELECT {SHARED} FROM linkgate_db1.links ORDER BY event_id")
    assert there == records(db, f"SELECT {SHARED} FROM linkgate.db1_links ORDER BY event_id")
    staged = "SELECT hash FROM linkgate.lineage WHERE kind = 'stage' ORDER BY 1"
    claims = "SELECT event_hash FROM linkgate_db1.claims ORDER BY 1"
    assert db1.execute(claims).fetchall() == db.execute(staged).fetchall()


def test_db1_follows_claims_that_are_replaced_resolved_and_staged_again(db, db1):
    db.execute(
        "SET DateStyle = 'ISO, DMY'; SET bytea_output = escape; SET TimeZone = 'Asia/Tehran'"
    )
    odd = [{"signal_name": "名前 \\ ' \" \n", "weight": 0.1, "note": 10**40}]
    long_key = "".join(f"{n:x}" for n in range(4000))
    insert(db, claim(1, 30), claim(2, 30, evidence=odd), claim(3, 30, source_id=long_key), claim(4))
    assert run(db, db1) == Delivered(claims=3)
    assert run(db, db1) == Delivered()
    assert_in_step(db, db1)
    assert scalar(db1, "SELECT attempted FROM linkgate_db1.links ORDER BY event_id")["id"] == 1

    upsert(db, claim(1, 40), claim(5, 40))
    upsert(db, claim(2, 90), claim(5, 90))
    insert(db, claim(1, 90), table="db2.identity_matches")
    assert run(db, db1) == Delivered(claims=2, resolved=2)
    assert_in_step(db, db1)

    deploy(db, tables={"db2.entity_links": {"on_delete": "record"}})
    db.execute("DELETE FROM db2.entity_links WHERE source_id = 'a:2'")
    insert(db, claim(2, 20))
    assert run(db, db1) == Delivered(claims=1)
    assert_in_step(db, db1)


def test_db1_follows_rivals_and_what_people_say(db, db1):
    set_table(db, cardinality="one_to_one")
    db.execute("CREATE TEMP TABLE claimed AS SELECT 'c' AS source_id, 'z' AS target_id")
    withdraw = f"SELECT linkgate.withdraw('{TABLE}', %s, 'claimed', false)"
    claims = [pair("a", "x", 80), pair("a", "y", 70), pair("b", "x", 95), pair("c", "z", 30)]
    for step, waiting in [
        (lambda: insert(db, *claims), "ay bx cz"),
        (lambda: insert(db, pair("d", "w", 30, matcher="old")), "ay bx cz dw"),
        (lambda: db.execute(withdraw, ["another"]), "ay bx cz dw"),
        (lambda: db.execute(withdraw, ["old"]), "ay bx cz"),
        (lambda: on_pair(db, "confirm", "a", "y"), "ax bx cz"),
        (lambda: on_pair(db, "retract", "c", "z"), "ax bx"),
        (lambda: on_pair(db, "reinstate", "c", "z"), "ax bx cz"),
        (
            lambda: db.execute(
                f"SELECT linkgate.rekey('{TABLE}', 'source_id', 'c', 'e', 'merged')"
            ),
            "ax bx ez",
        ),
    ]:
        step()
        run(db, db1)
        assert_in_step(db, db1)
        keys = db1.execute("SELECT link_key FROM linkgate_db1.links")
        assert sorted("".join(key.values()) for (key,) in keys) == waiting.split()


def test_a_claim_that_commits_late_is_not_missed(db, dsn, db1):
    deploy(db, gate={"audit": "transactional"})
    with connect(dsn) as slow, slow.transaction():
        insert(slow, claim(1, 30), claim(2, 30))
        insert(db, claim(2, 90), claim(3, 30))
        assert run(db, db1) == Delivered(claims=1)
    assert run(db, db1) == Delivered(claims=2, resolved=1)
    assert_in_step(db, db1)


def test_sources_share_a_db1_and_a_renamed_one_repeats_nothing(db, db1, server, template):
    with temporary_database(server, template) as second, connect(second) as other:
        for source in (db, other):
            insert(source, claim(1, 30))
            assert run(source, db1) == Delivered(claims=1)
        insert(other, claim(1, 90))
        assert run(other, db1) == Delivered(resolved=1)
    assert run(db, db1, "moved") == Delivered()
    assert db1.execute("SELECT source FROM linkgate_db1.links").fetchall() == [("moved",)]
    assert scalar(db1, "SELECT count(*) FROM linkgate_db1.claims") == 2


def test_each_claim_arrives_once_through_a_kill_and_an_outage(db, dsn, worker, until):
    def stage(start, count):
        insert(db, *(claim(n, 30) for n in range(start, start + count)))

    def count(connection):
        made = scalar(connection, "SELECT to_regclass('linkgate_db1.claims')")
        return made and scalar(connection, "SELECT count(*) FROM linkgate_db1.claims")

    def is_sealed():
        return not scalar(db, "SELECT count(*) FROM linkgate.unsealed")

    with temporary_server(VERSION, SETTINGS) as staging:
        db1_dsn = f"{staging.dsn()} password=hunter2"
        first = worker(dsn, "--db1-dsn", db1_dsn)
        with connect(db1_dsn) as db1, connect(db1_dsn) as obstacle:
            stage(0, 10)
            until(lambda: count(db1) == 10)
            # The worker stores the next claims, and is killed before it commits them.
            db1.execute(
                """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
                   AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
                   CREATE TRIGGER stall AFTER INSERT ON linkgate_db1.claims
                   EXECUTE FUNCTION stall()"""
            )
            obstacle.execute("SELECT pg_advisory_lock(1)")
            stage(10, 1500)
            until(lambda: scalar(db1, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
            stage(2000, 10)
            until(is_sealed)
            first.kill()
            first.wait()
            assert count(db1) == 10

        staging.stop("immediate")
        others = [worker(dsn, "--db1-dsn", db1_dsn) for _ in range(2)]
        stage(3000, 10)
        insert(db, claim(0, 90))
        until(lambda: is_sealed() and all("deliver failed" in each.log() for each in others))
        staging.start(SETTINGS)
        with connect(db1_dsn) as db1:
            open_links = "SELECT count(*) FROM linkgate_db1.links"
            until(lambda: count(db1) == 1530 and scalar(db1, open_links) == 1529)
            assert_in_step(db, db1)
    assert all("hunter2" not in each.log() for each in (first, *others))
    assert not scalar(db, "SELECT count(*) FROM linkgate.lineage WHERE body::text ~ 'hunter2'")
