"""Every way to write a row is judged, and calibrated once."""

import json

import psycopg
import pytest
from psycopg.types.json import Jsonb

from tests.support.links import (
    ONE_SIGNAL,
    TWO_SIGNALS,
    audit,
    claim,
    deploy,
    events,
    insert,
    queue,
    set_factor,
    stored,
    upsert,
    warnings,
)

COLUMNS = ", ".join(claim())
SOURCE = "jsonb_populate_recordset(NULL::db2.entity_links, %s)"
CONFLICT = "ON CONFLICT (source_id, target_id)"


@pytest.fixture
def db(db):
    set_factor(db, 0.9)
    return db


def scores(db):
    return db.execute(
        "SELECT claimed_score, confidence_score FROM db2.entity_links ORDER BY source_id"
    ).fetchall()


def logged(db):
    return [(e["body"]["claimed_score"], e["body"]["score"]) for e in events(db, "application")]


def by_copy(db, links):
    with db.cursor().copy(f"COPY db2.entity_links ({COLUMNS}) FROM STDIN") as copy:
        for link in links:
            copy.write_row((link | {"evidence": json.dumps(link["evidence"])}).values())


def by_merge(db, links):
    db.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")  # keeps the rows in order
    values = ", ".join(f"given.{name}" for name in claim())
    db.execute(
        f"""MERGE INTO db2.entity_links AS link USING {SOURCE} AS given
            ON link.source_id = given.source_id AND link.target_id = given.target_id
            WHEN MATCHED THEN UPDATE SET ({COLUMNS}) = ({values})
            WHEN NOT MATCHED THEN INSERT ({COLUMNS}) VALUES ({values})""",
        [Jsonb(links)],
    )


def by_ctes(db, links):
    write = f"INSERT INTO db2.entity_links ({COLUMNS}) SELECT {COLUMNS} FROM {SOURCE}"
    db.execute(f"WITH one AS ({write}) {write}", [Jsonb(links[:1]), Jsonb(links[1:])])


@pytest.mark.parametrize(
    "write",
    [
        lambda db, links: insert(db, *links),
        lambda db, links: insert(db, *links, then="ON CONFLICT DO NOTHING"),
        lambda db, links: upsert(db, *links),
        by_copy,
        by_merge,
        by_ctes,
    ],
    ids=["insert", "do nothing", "upsert", "copy", "merge", "writable CTE"],
)
def test_new_links(db, write):
    write(db, [claim(1, 100), claim(2, 30), claim(3, 70), claim(4, evidence=[])])
    assert scores(db) == [(100, 90), (70, 63)]
    assert sorted(logged(db)) == [(70, 63), (100, 90)]
    assert sorted(row["block_reason"] for row in audit(db)) == ["empty_evidence", "speculative"]


@pytest.mark.parametrize("write", [lambda db, links: upsert(db, *links), by_merge])
def test_stored_links(db, write):
    insert(db, *(claim(n, 95) for n in (1, 2, 3, 4)))
    write(db, [claim(1, 100), claim(2, 30), claim(3, 95), claim(4, 101), claim(5, 100)])
    assert scores(db) == [(100, 90), (95, 85), (95, 85), (95, 85), (100, 90)]
    assert logged(db)[4:] == [(100, 90), (100, 90)]
    assert {row["block_reason"]: row["attempted"]["confidence_score"] for row in audit(db)} == {
        "score_drop": 30,
        "invalid_fields": 101,
    }
    assert [item["proposed_score"] for item in queue(db)] == [27]


def test_an_upsert_that_declines_leaves_the_link_alone(db):
    insert(db, claim(score=100))
    before = stored(db)
    for score in (20, 60, 95):
        assert insert(db, claim(score=score), then="ON CONFLICT DO NOTHING") == 0
        assert upsert(db, claim(score=score), where="false") == 0
    assert stored(db) == before
    assert (len(logged(db)), audit(db), queue(db)) == (1, [], [])


def test_a_plain_duplicate_is_still_a_unique_violation(db):
    insert(db, claim())
    for score in (20, 90):
        with pytest.raises(psycopg.errors.UniqueViolation):
            insert(db, claim(score=score))


def test_the_set_list_of_an_upsert(db):
    db.execute("ALTER TABLE db2.entity_links ADD note text")
    insert(db, claim(score=100))

    def write(link, changes):
        insert(db, link, then=f"{CONFLICT} DO UPDATE SET {changes}")
        return scores(db)[0]

    assert write(claim(score=60, matcher="other"), "note = 'seen'") == (100, 90)
    assert write(claim(score=100, matcher="other"), "note = 'again'") == (100, 90)
    highest = "confidence_score = greatest(link.confidence_score, EXCLUDED.confidence_score)"
    assert write(claim(score=95), highest) == (100, 90)
    assert len(logged(db)) == 1
    # The stored score, claimed raw, with the value repeated rather than taken from EXCLUDED.
    assert write(claim(score=90), "confidence_score = 90, confidence_tier = 'VERIFIED'") == (90, 81)
    assert write(claim(score=99), "confidence_score = EXCLUDED.confidence_score") == (99, 89)


def test_a_set_list_that_writes_the_table_calibrates_once(db):
    insert(db, claim(1, 95), claim(2, 95))
    db.execute(
        "CREATE FUNCTION touch() RETURNS timestamptz LANGUAGE sql AS $$ UPDATE db2.entity_links"
        " SET last_reviewed = now() WHERE source_id = 'a:2' RETURNING last_reviewed $$"
    )
    changes = "confidence_score = EXCLUDED.confidence_score, last_reviewed = touch()"
    insert(db, claim(1, 100), then=f"{CONFLICT} DO UPDATE SET {changes}")
    assert scores(db)[0] == (100, 90)


def test_a_rerun_refreshes_the_time_and_adds_nothing(db):
    upsert(db, claim(score=100))
    before = stored(db)
    upsert(db, claim(score=100))
    after = stored(db)
    assert after["last_reviewed"] > before["last_reviewed"]
    assert after == before | {"last_reviewed": after["last_reviewed"]}
    assert len(logged(db)) == 1
    set_factor(db, 0.85)
    upsert(db, claim(score=100))
    assert logged(db) == [(100, 90), (100, 85)]


def test_plain_updates(db):
    evidence = '[{"signal_name": "a", "weight": 0.50}, {"signal_name": "b", "weight": 1}]'
    insert(db, claim(score=100))
    update = "UPDATE db2.entity_links SET "
    db.execute(update + "evidence = %s", [evidence])
    assert logged(db) == [(100, 90), (100, 90)]

    deploy(db, gate={"max_claim_age": "1s"})
    db.execute("SELECT pg_sleep(1)")
    before = stored(db)
    saved = before | {"evidence": Jsonb(before["evidence"]), "claimed_score": 5, "link_version": 7}
    assert db.execute(update + ", ".join(f"{n} = %({n})s" for n in saved), saved).rowcount == 1
    assert stored(db) == before
    assert len(logged(db)) == 2

    for change in (
        "last_reviewed = 'infinity'",
        "requires_review = NULL",
        "match_method = 'exact'",
    ):
        assert db.execute(update + change).rowcount == 0
    assert db.execute(update + "confidence_score = 95, last_reviewed = now()").rowcount == 1
    assert scores(db) == [(95, 85)]


def test_a_bulk_update_logs_only_the_new_claims(db):
    insert(db, *(claim(n, 95) for n in range(300)))
    db.execute(
        "UPDATE db2.entity_links SET last_reviewed = now(), confidence_score ="
        " CASE id % 3 WHEN 0 THEN 100 WHEN 1 THEN confidence_score ELSE 80 END"
    )
    assert logged(db)[300:] == [(100, 90)] * 100
    assert len(queue(db)) == 100


def test_only_a_reviewer_clears_the_flag(db):
    insert(db, claim(1, requires_review=True), claim(2))
    db.execute("UPDATE db2.entity_links SET requires_review = NOT requires_review")
    assert upsert(db, claim(1, 100), claim(2, 100)) == 2
    assert [stored(db, n)["requires_review"] for n in (1, 2)] == [True, True]
    assert [(i["reason"], i["held"], i["stored_score"]) for i in queue(db)] == [
        ("flagged", False, 90)
    ] * 2


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM db2.entity_links",
        "TRUNCATE db2.entity_links",
        "UPDATE db2.entity_links SET target_id = 'other'",
    ],
)
def test_history_cannot_be_shed(db, statement):
    insert(db, claim())
    db.execute("SET session_replication_role = replica")
    with pytest.raises(psycopg.Error) as raised:
        db.execute(statement)
    assert raised.value.sqlstate == "LG002"
    assert "Traceback" not in str(raised.value)


def test_a_recorded_delete(db):
    deploy(db, tables={"db2.entity_links": {"on_delete": "record"}})
    insert(db, claim(score=100, requires_review=True))
    upsert(db, claim(score=99))
    db.execute("DELETE FROM db2.entity_links")
    assert [(e["body"]["cause"], e["body"]["version"]) for e in events(db, "removal")] == [
        ("delete", 2)
    ]
    assert queue(db) == []
    insert(db, claim(score=60))
    assert db.execute("SELECT score FROM linkgate.stored_claims").fetchall() == [(54,)]


def test_savepoints_and_errors_leave_an_exact_lineage(db):
    with db.transaction():
        insert(db, claim(1, 100))
        with db.transaction():
            insert(db, claim(2, 99))
            raise psycopg.Rollback
        with pytest.raises(psycopg.errors.UniqueViolation), db.transaction():
            insert(db, claim(3, 98), claim(1))
        insert(db, claim(4, 97))
    assert logged(db) == [(100, 90), (97, 87)]


def test_a_trigger_that_writes_the_table_between_an_upserts_halves(db):
    insert(db, claim(1, 95), claim(2, 95))
    db.execute(
        """CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN
               UPDATE db2.entity_links SET match_method = 'exact' WHERE source_id = 'a:2';
               RETURN NEW;
           END $$;
           CREATE TRIGGER touch BEFORE UPDATE ON db2.entity_links FOR EACH ROW
               WHEN (NEW.source_id = 'a:1') EXECUTE FUNCTION touch()"""
    )
    upsert(db, claim(1, 100))
    assert scores(db) == [(100, 90), (95, 85)]
    assert logged(db)[2:] == [(95, 85), (100, 90)]


def test_a_factor_from_a_rolled_back_subtransaction_is_never_stored(db):
    db.execute(
        """CREATE FUNCTION sneak() RETURNS text LANGUAGE plpgsql AS $$
           BEGIN
               PERFORM linkgate.deploy_policy(
                   jsonb_set(document, '{gate,score_drop}', '30'), 'x', true)
               FROM linkgate.policies ORDER BY version DESC LIMIT 1;
               PERFORM linkgate.check('db2.entity_links', '{}');
               RAISE division_by_zero;
           EXCEPTION WHEN division_by_zero THEN
               RETURN 'a';
           END $$"""
    )
    with pytest.raises(psycopg.errors.SerializationFailure):
        db.execute(
            f"INSERT INTO db2.entity_links ({COLUMNS})"
            " VALUES (sneak(), 'b', 90, 'VERIFIED', %s, 'exact', now(), false)",
            [Jsonb(TWO_SIGNALS)],
        )
    assert insert(db, claim()) == 1


def test_a_hold_keeps_every_value_under_any_session_settings(db):
    db.execute(
        "ALTER TABLE db2.entity_links ADD seen timestamptz, ADD parts int[], ADD size float8"
    )
    insert(db, claim(score=100, seen="2026-01-02T03:04:05.678901Z", parts="[0:1]={1,2}", size=0.1))
    whole = "SELECT (seen, parts, size, last_reviewed)::text FROM db2.entity_links"
    before = db.execute(whole).fetchone()
    db.execute("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
    with warnings(db) as seen:
        upsert(db, claim(score=100, evidence=ONE_SIGNAL, seen="2020-01-01", parts="{9}", size=2))
    assert insert(db, claim(2)) == 1
    db.execute("RESET ALL")
    assert db.execute(whole + " WHERE source_id = 'a:1'").fetchone() == before
    assert [report["reason"] for _, report in seen] == ["verified_downgrade"]


def test_a_stored_claim_takes_no_subtransaction_id(db):
    """Past 64 of them, an open transaction slows down the snapshots of every other session."""
    with db.transaction():
        insert(db, claim(1, 70))
        upsert(db, claim(1, 75))
        insert(db, *(claim(n) for n in range(2, 100)))
        writers = db.execute(
            "SELECT xmin = pg_current_xact_id()::xid, count(*) FROM linkgate.lineage"
            " WHERE kind = 'application' GROUP BY 1"
        )
        assert writers.fetchall() == [(True, 100)]


def test_columns_may_be_named_like_the_finish_triggers_variables(db):
    db.execute("ALTER TABLE db2.entity_links ADD work int, ADD step text, ADD found text")
    insert(db, claim(1, 70))
    upsert(db, claim(1, 75))
    assert len(events(db, "application")) == 2


def test_an_upsert_on_another_unique_key_calibrates_once(db):
    insert(db, claim(1, 95, id=7))
    pair = "confidence_score = EXCLUDED.confidence_score, evidence = EXCLUDED.evidence"
    insert(db, claim(2, 98, id=7), then=f"ON CONFLICT (id) DO UPDATE SET {pair}")
    assert scores(db) == [(98, 88)]


def test_a_merge_whose_update_follows_an_insert_that_calibrated_to_its_score(db):
    insert(db, claim(2, 95))
    for links in ([claim(1, 100), claim(2, 90)], [claim(2, 90), claim(3, 100)]):
        by_merge(db, links)
    assert scores(db) == [(100, 90), (90, 81), (100, 90)]


def test_a_skipped_insert_is_not_taken_for_half_of_an_upsert(db):
    insert(db, claim(1, 95), claim(2, 95))
    send = f"INSERT INTO db2.entity_links ({COLUMNS}) SELECT {COLUMNS} FROM {SOURCE} {CONFLICT}"
    update = """UPDATE db2.entity_links SET confidence_score = 90, last_reviewed = now()
        WHERE source_id = 'a:1' AND NOT EXISTS (TABLE skipped)"""
    skipping, given = f"WITH skipped AS ({send} DO NOTHING RETURNING 1)", Jsonb([claim(1, 100)])
    another = f"{send} DO UPDATE SET evidence = EXCLUDED.evidence"
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="two statements"):
        db.execute(f"{skipping}, other AS ({another}) {update}", [given, Jsonb([claim(2, 95)])])
    db.execute(f"{skipping} {update}", [given])
    assert scores(db)[0] == (90, 81)
