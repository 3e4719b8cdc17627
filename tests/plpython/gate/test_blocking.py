"""What a client sees of a block, and what the audit keeps."""

import json

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import connect, records, scalar
from linkgate.lifecycle.install import install
from tests.support.links import (
    TABLE,
    audit,
    check,
    claim,
    deploy,
    events,
    insert,
    key,
    queue,
    stored,
    submit,
    submit_many,
    upsert,
    warnings,
)
from tests.support.tampering import set_guard


def reject_mode(db):
    deploy(db, tables={TABLE: {"on_block": "reject"}})


def test_skip_warns_for_a_few_rows_and_then_sums_up(db, role):
    writer = role("writer")
    with warnings(writer) as seen:
        assert insert(writer, *(claim(n, 90 if n % 2 else 10) for n in range(2400))) == 1200
    assert [report["key"] for _, report in seen[:5]] == [key(n) for n in (0, 2, 4, 6, 8)]
    assert seen[5:] == [(f"linkgate blocked or held 1200 links in {TABLE}", {"speculative": 1200})]
    rows = audit(db)
    assert [row["record_id"] for row in rows] == [key(n) for n in range(0, 2400, 2)]
    first = rows[0]
    assert (first["attempted_score"], first["block_reason"]) == (10, "speculative")
    assert (first["db_role"], first["policy_version"]) == (writer.info.user, 1)
    assert first["report"] == seen[0][1]
    assert first["attempted"]["evidence"] == claim()["evidence"]


def test_reject_raises_the_report_and_the_audit_survives(db, role):
    reject_mode(db)
    writer = role("writer")
    with pytest.raises(psycopg.IntegrityError) as raised:
        insert(writer, claim(1), claim(2, 10))
    assert raised.value.sqlstate == "23L01"
    assert "Traceback" not in str(raised.value)
    assert json.loads(raised.value.diag.message_detail) == audit(db)[0]["report"]
    assert stored(db, 1) is None
    assert submit(writer, claim(3, 10))["reason"] == "speculative"

    insert(writer, claim(1))
    assert upsert(writer, claim(1, 10)) == 1
    assert stored(db)["requires_review"]


@pytest.mark.parametrize(("mode", "kept"), [("auto", 2), ("durable", 2), ("transactional", 0)])
def test_a_rollback_undoes_a_hold_and_keeps_a_durable_audit(db, mode, kept):
    deploy(db, gate={"audit": mode})
    insert(db, claim(1))
    with db.transaction():
        upsert(db, claim(1, 60), claim(2, 10))
        assert (len(audit(db)), len(queue(db))) == (2, 1)
        raise psycopg.Rollback
    assert (len(audit(db)), queue(db), stored(db)["requires_review"]) == (kept, [], False)
    assert len(events(db, "hold") + events(db, "stage")) == kept


def test_attempts_left_by_a_failed_statement_go_with_the_next(db):
    insert(db, claim(0))
    with pytest.raises(psycopg.errors.UniqueViolation):
        insert(db, *(claim(n, 10) for n in range(1, 700)), claim(0))
    insert(db, claim(1000))
    assert len(audit(db)) == 699


def test_the_audit_connection_comes_back(db):
    insert(db, claim(1, 10))
    assert scalar(
        db,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE application_name = 'linkgate audit' AND datname = current_database()",
    )
    insert(db, claim(2, 10))
    assert len(audit(db)) == 2


def test_an_audit_role_needs_no_more_than_to_append(db, role):
    recorder = role().info.user
    install(db, audit_role=recorder)
    insert(db, claim(score=10))
    assert len(audit(db)) == 1
    assert recorder == scalar(
        db,
        "SELECT usename FROM pg_stat_activity"
        " WHERE application_name = 'linkgate audit' AND datname = current_database()",
    )

    db.execute(f"ALTER ROLE {recorder} NOLOGIN")
    other = role("writer")
    with pytest.raises(psycopg.Error) as raised:
        insert(other, claim(2), claim(3, 10))
    assert raised.value.sqlstate == "LG010"
    assert stored(db, 2) is None

    with pytest.raises(psycopg.Error, match="durable audit does not work"):
        deploy(db, gate={"audit": "durable"})
    with pytest.raises(psycopg.Error, match="durable audit does not work"):
        deploy(db, gate={"score_drop": 15})  # "auto" is not quietly given up
    assert "not permitted to log in" in install(db).audit_problem
    assert insert(other, claim(2), claim(4, 10)) == 1
    assert {row["record_id"]["source_id"] for row in audit(db)} == {"a:1", "a:3", "a:4"}
    assert deploy(db, gate={"score_drop": 15})["changed"]


def test_db1_lists_the_latest_claim_until_one_passes(db):
    upsert(db, claim(1, 10), claim(2, 20))
    upsert(db, claim(1, 30))
    listed = "SELECT confidence_score, requires_review FROM linkgate.db1_links ORDER BY 1"
    assert db.execute(listed).fetchall() == [(20, True), (30, True)]
    upsert(db, claim(1, 60))
    assert db.execute(listed).fetchall() == [(20, True)]


def test_readers_see_only_verdicts(db, role):
    upsert(db, claim(1), claim(2, 20))
    reader = role("linkgate_reader")
    assert records(reader, "SELECT * FROM db2.entity_links_published") == [
        key() | {"confidence_score": 90, "confidence_tier": "VERIFIED", "requires_review": False}
    ]
    for hidden in (TABLE, "linkgate.db1_links", "linkgate.lineage"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute(f"SELECT FROM {hidden}")
    for call in (submit, check):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            call(reader, claim(confidence_score="high"))


def test_submit_many_reports_on_each_link_in_order(db, role):
    links = [
        claim(1, 80),
        claim(2, 10),
        claim(1, 95),
        claim(3, matcher="m"),
        claim(1, 60),
        "not a link",
        claim(4, confidence_score=90.0),
    ]
    reports = submit_many(role("writer"), links)
    assert [(report["reason"], report["score"]) for report in reports] == [
        (None, 80),
        ("speculative", 10),
        (None, 95),
        (None, 90),
        ("score_drop", 60),
        ("invalid_fields", None),
        (None, 90),
    ]
    assert len(audit(db)) == 3
    assert submit_many(db, []) == []


def test_check_writes_nothing(db, role):
    insert(db, claim())
    writer = role("writer")
    size = "SELECT count(*) FROM linkgate.lineage"
    before = scalar(db, size)
    writer.execute("SET default_transaction_read_only = on")
    reasons = [check(writer, link)["reason"] for link in (claim(1, 60), claim(2, 10), [], claim(3))]
    assert reasons == ["score_drop", "speculative", "invalid_fields", None]
    assert scalar(db, size) == before


def test_the_functions_obey_row_level_security(db, role):
    insert(db, claim(1, 100))
    db.execute(
        f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY own ON {TABLE} USING (source_id <> 'a:1')"
    )
    writer = role("writer")
    assert check(writer, claim(1, 60))["status"] == "PASSED"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        submit(writer, claim(1, 60))
    assert submit(writer, claim(2))["status"] == "PASSED"
    assert queue(db) == []


def test_the_gate_refuses_a_factor_or_policy_that_fails_its_hash(db, dsn):
    set_guard(db, "DISABLE")
    db.execute("ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only")
    for kind in ("factor", "policy"):
        edit = "UPDATE linkgate.lineage SET at = at + %s::interval WHERE kind = %s"
        db.execute(edit, ["1s", kind])
        with connect(dsn) as writer, pytest.raises(psycopg.Error, match="fails its hash") as raised:
            insert(writer, claim())
        assert raised.value.sqlstate == "LG004"
        db.execute(edit, ["-1s", kind])
    assert insert(db, claim()) == 1


def test_a_run_label_and_a_role_reach_the_lineage(db, role):
    name = role("writer").info.user
    db.execute(f"SET ROLE {name}; SET linkgate.run = 'night \"7\"'")
    db.execute("SELECT linkgate.submit_many(%s, %s)", [TABLE, Jsonb([claim(1), claim(2, 10)])])
    db.execute("RESET ROLE")
    for event in events(db, "application") + events(db, "stage"):
        who = [event["body"][member] for member in ("role", "login", "run")]
        assert who == [name, db.info.user, 'night "7"']
