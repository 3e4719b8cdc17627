"""Adopting and rescoring, beside writers and after interruptions."""

import json
import threading

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.verify import verify
from linkgate.database import connect, records, scalar
from linkgate.policy.sweeps import adopt, rescore
from tests.support.links import (
    ONE_SIGNAL,
    TABLE,
    TWO_SIGNALS,
    claim,
    deploy,
    events,
    insert,
    key,
    queue,
    set_factor,
    stored,
    upsert,
)

GUARDED = {TABLE: {"key": ["source_id", "target_id"]}}


def unguard(db):
    deploy(db, tables={TABLE: None})


def guard_with(db, *links):
    unguard(db)
    insert(db, *links)
    deploy(db, tables=GUARDED)


def counts(sweep):
    return {(each.outcome, each.detail): each.links for each in sweep.counts}


def everything(db):
    """Changes with any write, one that rolled back included."""
    return db.execute(
        "SELECT (SELECT last_value FROM linkgate.event_ids),"
        f" array_agg((ctid, xmin, xmax)::text ORDER BY id) FROM {TABLE}"
    ).fetchone()


def published(db):
    return dict(db.execute(f"SELECT source_id, confidence_score FROM {TABLE}_published").fetchall())


def adoptions(db):
    return sum(event["body"]["action"] == "adopted" for event in events(db, "guard"))


def test_adoption_from_the_command_line(db, cli):
    insert(db, claim(9))
    db.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [TABLE, Jsonb(key(9))])
    guard_with(
        db,
        claim(1, last_reviewed="1999-01-01"),
        claim(2, evidence=ONE_SIGNAL),
        claim(3, requires_review=True),
        claim(4, 30),
        claim(5, 250),
        claim(6, confidence_tier="PROBABLE"),
        claim(7, None, evidence=None, last_reviewed=None, requires_review=None),
        claim(8, evidence={"not": "a list"}, last_reviewed="infinity"),
        claim(9),
    )
    before = everything(db)
    assert "Would pass: 3. Would be legacy: 6." in cli("adopt", TABLE, "--dry-run").stdout
    assert (everything(db), published(db)) == (before, {})

    result = json.loads(cli("adopt", TABLE, "--json", "--batch-size", 3).stdout)
    assert {(c["outcome"], c["detail"]): c["links"] for c in result["counts"]} == {
        ("passed", None): 2,
        ("passed", "recalibrated"): 1,
        ("legacy", "speculative"): 1,
        ("legacy", "invalid_fields"): 3,
        ("legacy", "tier_mismatch"): 1,
        ("legacy", "retracted"): 1,
    }
    assert published(db) == {"a:1": 90, "a:2": 90, "a:3": 90}
    assert [item["cause"] for item in queue(db)].count("adoption") == 6
    assert len(queue(db)) == 7
    assert stored(db, 5)["confidence_score"] == 250

    before = everything(db)
    assert "no rows left" in cli("adopt", TABLE).stdout
    assert (everything(db), adoptions(db)) == (before, 1)
    assert verify(db).problems == []
    upsert(db, claim(5, 70))
    assert published(db)["a:5"] == 70
    db.execute("CREATE TABLE other ()")
    assert [cli("adopt", name).exit_code for name in ("missing", "other", 'a"b')] == [2, 2, 2]


def test_adoption_resumes_and_passes_over_rows_that_writers_hold(db, dsn, cli):
    guard_with(db, *(claim(n) for n in range(30)))

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adopt(db, TABLE, batch_size=10, advance=interrupt)
    assert (len(published(db)), adoptions(db)) == (10, 0)

    with connect(dsn) as writer:
        writer.execute("BEGIN")
        upsert(writer, claim(7, 95), claim(8, 20))
        writer.execute(f"UPDATE {TABLE} SET id = id + 100 WHERE source_id = 'a:9'")
        result = cli("adopt", TABLE, "--patience", 0)
        assert (result.exit_code, len(published(db)), adoptions(db)) == (1, 27, 0)
        assert "kept 3 rows" in result.stderr

        commit = threading.Timer(0.3, writer.execute, ["COMMIT"])
        commit.start()
        assert adopt(db, TABLE).complete
        commit.join()
    assert [stored(db, n)["confidence_score"] for n in (7, 8, 9)] == [95, 90, 90]
    assert (len(published(db)), adoptions(db), verify(db).problems) == (30, 1, [])


def test_a_table_guarded_again_is_not_calibrated_twice(db):
    set_factor(db, 0.9)
    insert(db, *(claim(n, 100) for n in range(1, 5)), claim(5, 85))
    upsert(db, claim(2, 95))
    for _ in range(2):
        unguard(db)
        edit = "confidence_score = 80, confidence_tier = 'VERIFIED'"
        db.execute(f"UPDATE {TABLE} SET {edit} WHERE source_id = 'a:3'")
        deploy(db, tables=GUARDED)
        db.execute(f"UPDATE {TABLE} SET match_method = 'exact' WHERE source_id = 'a:4'")
        assert adopt(db, TABLE).complete
        assert published(db) == {"a:1": 90, "a:2": 85, "a:3": 72, "a:4": 90, "a:5": 76}
    assert (stored(db, 1)["claimed_score"], verify(db).problems) == (100, [])


@pytest.mark.parametrize(
    "route",
    [
        f"ALTER TABLE {TABLE} RENAME TO other",
        f"ALTER TABLE {TABLE} RENAME TO other; UPDATE db2.other SET target_id = 'c' || target_id",
        f"CREATE TABLE db2.other (LIKE {TABLE} INCLUDING ALL); INSERT INTO db2.other TABLE {TABLE};"
        " ALTER TABLE db2.other DROP claimed_score, DROP claimed_tier, DROP evidence_level",
    ],
    ids=["renamed", "with other keys", "copied without the gate's columns"],
)
def test_no_route_to_adoption_applies_a_factor_again(db, route):
    set_factor(db, 0.85)
    insert(db, claim(1, 100), claim(2, 90))
    unguard(db)
    db.execute(route)
    insert(db, claim(3, 100, id=3), table="db2.other")
    deploy(db, tables={"db2.other": GUARDED[TABLE]})
    assert adopt(db, "db2.other").complete
    scores = db.execute("SELECT claimed_score, confidence_score FROM db2.other ORDER BY source_id")
    assert (scores.fetchall(), verify(db).problems) == ([(100, 85), (90, 76), (100, 85)], [])


def test_only_an_admin_sweeps_and_a_writer_cannot_ask_for_it(db, role):
    guard_with(db, claim(1, last_reviewed="1999-01-01"))
    writer = role("writer", "linkgate_reviewer")
    for sweep in (adopt, rescore):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sweep(writer, TABLE)
    writer.execute(f"UPDATE {TABLE} SET link_stamp = 'due'")
    assert (stored(db)["link_stamp"], published(db)) == (None, {})


def test_adoption_and_a_tables_own_triggers(db, role, cli):
    guard_with(db, claim(1, source_id="A:1"), claim(2), claim(3, match_method="FUZZY"))
    owner = role().info.user
    db.execute(
        f"""CREATE SCHEMA util AUTHORIZATION {owner};
        CREATE TABLE util.frozen AS SELECT 'a:2' AS source_id;
        ALTER TABLE util.frozen OWNER TO {owner};
        CREATE FUNCTION util.tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            NEW.source_id := lower(NEW.source_id); NEW.match_method := lower(NEW.match_method);
            RETURN CASE WHEN NEW.source_id NOT IN (TABLE frozen) THEN NEW END;
        END $$;
        CREATE TRIGGER tidy BEFORE UPDATE ON {TABLE} FOR EACH ROW EXECUTE FUNCTION util.tidy();
        ALTER ROLE {owner} SET search_path = util; GRANT USAGE ON SCHEMA db2 TO {owner}"""
    )
    unguard(db)
    db.execute(f"ALTER TABLE {TABLE} OWNER TO {owner}")
    deploy(db, tables=GUARDED)

    result = cli("adopt", TABLE)
    assert (result.exit_code, adoptions(db)) == (1, 0)
    assert "dropped_by_trigger" in result.stdout
    assert (published(db), stored(db, 3)["match_method"]) == ({"A:1": 90}, "FUZZY")

    db.execute(
        f"""DELETE FROM util.frozen; GRANT USAGE ON SCHEMA util TO PUBLIC;
        ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"""
    )
    assert (cli("adopt", TABLE).exit_code, adoptions(db)) == (0, 1)


def test_a_rescore_changes_holds_and_then_leaves_alone(db, cli, role):
    weak = [{**signal, "source": "inference"} for signal in TWO_SIGNALS]
    deploy(db, matchers={"job": {}, "other": {"class": "low"}})
    scores = {1: 100, 2: 85, 3: 52, 4: 86, 5: 90}
    insert(db, *(claim(n, score, matcher="job") for n, score in scores.items()))
    insert(db, claim(6, matcher="other"), claim(7, 70, matcher="job", evidence=weak))
    upsert(db, claim(5, 55, matcher="job"))
    set_factor(db, 0.9)
    db.execute("SELECT linkgate.promote(%s, %s, 'known')", [TABLE, Jsonb(key(7))])
    deploy(db, gate={"max_claim_age": "1s"})

    before = everything(db)
    assert "Would change: 1. Would be held: 3." in cli("rescore", "--dry-run").stdout
    assert "Judged: 1. Changed: 0." in cli("rescore", "--matcher", "other").stdout
    assert "Judged: 0." in cli("rescore", "--table", "db2.identity_matches").stdout
    assert everything(db) == before

    admin = role("linkgate_admin")
    assert counts(rescore(admin, TABLE, batch_size=2)) == {
        ("changed", "lowered"): 1,
        ("held", "verified_downgrade"): 2,
        ("held", "speculative"): 1,
        ("skipped", "pending_review"): 1,
        ("unchanged", None): 2,
    }
    assert [stored(db, n)["confidence_score"] for n in scores] == [90, 85, 52, 86, 90]
    items = {item["link_key"]["source_id"]: item for item in queue(db)}
    assert (items["a:2"]["cause"], items["a:5"]["proposed_claimed_score"]) == ("factor", 55)
    for name, action in {"a:2": "approve", "a:3": "reject", "a:4": "reject"}.items():
        admin.execute(f"SELECT linkgate.{action}(%s, 'seen')", [items[name]["id"]])

    before = everything(db)
    assert counts(rescore(admin, TABLE)) == {
        ("skipped", "pending_review"): 1,
        ("skipped", "rejected"): 2,
        ("unchanged", None): 4,
    }
    assert everything(db) == before

    set_factor(db, 0.89)
    assert rescore(admin, TABLE, matcher="job").links("held") == 3
    assert verify(db).problems == []


def test_a_rescore_leaves_a_claim_that_the_policy_now_finds_invalid(db):
    deploy(db, gate={"min_independent_signals": 3})
    insert(db, claim(1, 90, confidence_tier="PROBABLE"))
    deploy(db, gate={"min_independent_signals": 2})
    before = everything(db)
    assert counts(rescore(db, TABLE)) == {("skipped", "tier_mismatch"): 1}
    assert everything(db) == before
    assert records(db, "SELECT * FROM linkgate.confidence_audit") == []
    assert scalar(db, f"SELECT confidence_tier FROM {TABLE}") == "PROBABLE"
