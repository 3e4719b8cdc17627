"""Erasing, archiving and certificates, where tables were renamed and records merged."""

import random
from datetime import UTC, datetime

import psycopg
import pytest

from linkgate import certificates
from linkgate.database import connect, scalar
from linkgate.database.tables import describe
from linkgate.lifecycle.renaming import rename
from linkgate.retention.archive import archive
from linkgate.retention.erase import erase
from linkgate.review.reconcile import reconcile
from linkgate.review.rekey import rekey
from linkgate.worker.db1 import deliver
from tests.support.certificates import agreed, fill, sampled
from tests.support.histories import record
from tests.support.links import (
    TABLE,
    claim,
    decide,
    insert,
    on_pair,
    pair,
    pair_key,
    published,
    queue,
    set_table,
    submit,
    upsert,
)
from tests.support.logs import seal
from tests.support.retention import dump, read_everything, rows_of, verified
from tests.support.servers import temporary_database

OLD, NEW = "a:quenneville", "a:thibodeau"


@pytest.fixture
def dsn(server, template):
    with temporary_database(server, template) as dsn:
        yield dsn


def merge(db, *merges, table=TABLE):
    return rekey(db, table, "source_id", merges, f"Merged {merges}")


def write_her_links(db, context=None):
    stored = ("plain", "held", "retracted", "false", "true", "both")
    insert(db, *(pair(OLD, each, matcher="m", context=context) for each in stored))
    insert(db, pair(OLD, "db1", 20), pair(NEW, "both"), pair("a:1", "plain"))
    upsert(db, pair(OLD, "plain", 91, matcher="m"), pair(OLD, "db1", 21))
    upsert(db, pair(OLD, "held", 55, matcher="m"))
    on_pair(db, "retract", OLD, "retracted", f"Not {OLD}")
    on_pair(db, "record_outcome", OLD, "false", "failure")
    on_pair(db, "record_outcome", OLD, "true", "success")


def standing_outcomes(db):
    standing = "SELECT count(*), sum(value) FROM linkgate.outcomes WHERE superseded_by IS NULL"
    return db.execute(standing).fetchone()


def test_both_ids_leave_every_table_of_both_databases(
    server, dsn, db, cli, empty_database, tmp_path
):
    write_her_links(db)
    drawn = certificates.draw(db, TABLE, 20)
    with connect(empty_database) as db1:
        deliver(db, db1)
        merge(db, (OLD, NEW))
        on_pair(db, "record_outcome", NEW, "false", "success")
        db.execute("SELECT linkgate.cut_bundle('here')")
        rename(db, TABLE, "people", "A better name")
        assert archive(db, datetime.now(UTC), tmp_path / "archive", "Yearly").events
        deliver(db, db1)
        waiting = "SELECT array_agg(link_key ->> 'source_id') FROM linkgate_db1.links"
        assert scalar(db1, waiting) == [NEW]
        bundle = "SELECT linkgate.bundle_payload('here', 1)"
        before = standing_outcomes(db), scalar(db, bundle), certificates.find(db, drawn.id)

        done = erase(db, "db2.people", NEW, f"{OLD} asked")
        deliver(db, db1)
    assert done.earlier_ids == [{"source_id": OLD}]
    for text in (dump(server, dsn), dump(server, empty_database)):
        assert not [line for line in text.splitlines() if "quenneville" in line or NEW in line]
    assert (standing_outcomes(db), scalar(db, bundle), *agreed(db)) == before
    verified(db, tmp_path, archives=[tmp_path / "archive"])
    read_everything(db, cli, tmp_path, "db2.people")


def test_erasing_only_the_old_id_leaves_the_new_ones_links(db, tmp_path):
    write_her_links(db, context=f"works of {OLD}")
    drawn = certificates.draw(db, TABLE, 20)
    merge(db, (OLD, NEW))
    on_pair(db, "record_outcome", NEW, "plain", "failure")
    before = published(db), standing_outcomes(db), certificates.find(db, drawn.id)
    done = erase(db, TABLE, OLD, "Asked")
    assert done.later_ids == [{"source_id": NEW}]
    assert (published(db), standing_outcomes(db), *agreed(db)) == before
    merge(db, (NEW, "a:third"))
    verified(db, tmp_path)


def test_an_id_that_must_stay_in_a_context_is_reported(db, tmp_path):
    write_her_links(db, context=f"works of {OLD}")
    insert(db, pair("a:2", "x", context=f"friends of {OLD}"))
    db.execute("SELECT linkgate.cut_bundle('here')")
    left = {each["kind"]: each["events"] for each in erase(db, TABLE, OLD, "Asked").events_left}
    holding = "SELECT kind, count(*) FROM linkgate.lineage WHERE body::text ~ %s GROUP BY kind"
    assert left == dict(db.execute(holding, [OLD]).fetchall()) == {"application": 1, "outcome": 2}
    verified(db, tmp_path)


def test_the_other_end_of_a_reversed_link_is_not_taken_for_an_earlier_id(server, dsn, db, tmp_path):
    set_table(db, symmetric=True)
    insert(db, pair(OLD, "b:other"), pair("b:other", NEW), pair("b:other", "c:1"))
    merge(db, (OLD, NEW))
    erase(db, TABLE, NEW, "Asked")
    assert published(db) == {("b:other", "c:1")}
    assert OLD not in dump(server, dsn)
    verified(db, tmp_path)


def test_an_id_of_two_datasets_is_two_records(db, tmp_path):
    db.execute(f"ALTER TABLE {TABLE} ADD in_a text NOT NULL, ADD in_b text NOT NULL")
    set_table(db, dataset=["in_a", "in_b"])
    insert(db, pair("7", "1", in_a="moma", in_b="nga"), pair("2", "7", in_a="moma", in_b="nga"))
    with pytest.raises(psycopg.Error, match="datasets moma, nga"):
        erase(db, TABLE, "7", "Asked")
    erase(db, TABLE, {"source_id": "7", "target_id": "1"}, "Asked")
    assert published(db) == {("2", "7")}
    verified(db, tmp_path)


def test_the_review_page_keeps_nothing_of_her(server, dsn, db):
    insert(db, pair(OLD, "x"), pair("a:1", "y"), pair("a:2", "z"))
    db.execute("SELECT linkgate.start_spot_check(%s, 3)", [TABLE])
    db.execute("SELECT linkgate.reserve('{item 1}', 'someone')")
    merge(db, ("a:1", "a:3"))
    erase(db, TABLE, OLD, "Asked")
    assert OLD not in dump(server, dsn)
    assert db.execute("SELECT link_key FROM linkgate.spot_check_links").fetchall() == [
        (pair_key("a:2", "z"),)
    ]


def test_a_certificate_outlasts_what_befalls_its_links(db, cli, tmp_path):
    fill(db, range(40))
    drawn = certificates.draw(db, TABLE, 6)
    moved, true, false, unanswered, superseded, _ = sampled(db, drawn)
    record(db, {true: "success", false: "failure"})
    merge(db, (f"a:{moved}", "z"))
    for n in (true, false, unanswered):
        erase(db, TABLE, f"a:{n}", "Asked")
    for score in (91, 92):
        upsert(db, claim(superseded, score))
    assert archive(db, datetime.now(UTC), tmp_path / "archive", "Yearly").events

    sheet = certificates.sample(db, describe(db, TABLE), drawn.id)
    assert [row["source_id"] for row in sheet[:2]] == ["z", f"a:{superseded}"]
    assert cli("certify", "sheet", drawn.id, "-o", tmp_path / "sheet.csv").exit_code == 0
    lines = (tmp_path / "sheet.csv").read_text("utf-8-sig").splitlines()
    assert len(lines) == 1 + len(sheet) == 4
    for row in sheet:
        on_pair(db, "record_outcome", row["source_id"], row["target_id"], "success")
    (result,) = agreed(db)
    assert (result.links, result.false, result.unanswered) == (40, 1, 1)
    assert certificates.moved_since(db, drawn.id).links == len(published(db)) == 37
    verified(db, tmp_path, archives=[tmp_path / "archive"])


def act(db, chance, ids):
    one, other = chance.sample(ids, 2)
    step = chance.choices(["claim", "label", "review", "decide", "merge"], [12, 3, 2, 2, 1])[0]
    score, matcher = chance.choice([30, 60, 85, 99]), chance.choice("mn")
    word = chance.choice(["success", "failure"])
    action, decision = chance.choice(["confirm", "retract", "reinstate"]), chance.random()
    try:
        if step == "claim":
            return submit(db, pair(one, other, score, matcher=matcher))["reason"]
        if step == "label":
            return on_pair(db, "record_outcome", one, other, word)["status"]
        if step == "review":
            on_pair(db, action, one, other)
        elif step == "merge":
            return merge(db, (one, other)).counts
        elif items := sorted(queue(db), key=lambda item: str(item["link_key"])):
            decide(db, "approve" if decision < 0.5 else "reject", items[0]["id"])
    except psycopg.Error as error:
        if step == "merge" or error.sqlstate != "LG007":
            raise
        return "refused"
    return None


SHAPES = ({"cardinality": "one_to_one", "symmetric": True}, {})
STATE = (
    f"(SELECT source_id, target_id, confidence_score, requires_review FROM {TABLE}_published)",
    "(SELECT link_key, reason, held, proposed_score FROM linkgate.review_queue)",
    "(SELECT link_key, reason, confidence_score FROM linkgate.db1_links)",
    "(SELECT link_key, matcher, claimed_score FROM linkgate.link_claims)",
    "(SELECT link_key, matcher, outcome FROM linkgate.outcomes WHERE superseded_by IS NULL)",
)
AS_OF = f"""(
    SELECT link_key, confidence_score, requires_review
    FROM linkgate.published_at('{TABLE}', '%s'))"""


@pytest.mark.parametrize("seed", range(2))
def test_a_year_ends_the_same_with_archives_as_without(server, template, dsn, db, tmp_path, seed):
    ids, folder = [f"id{n}x" for n in range(6)], tmp_path / "archive"
    with temporary_database(server, template) as twin_dsn, connect(twin_dsn) as twin:
        years = (db, random.Random(seed)), (twin, random.Random(seed))
        for each in (db, twin):
            set_table(each, **SHAPES[seed % len(SHAPES)])
        for _ in range(3):
            cutoff = None
            for step in range(50):
                ours, theirs = (act(each, chance, ids) for each, chance in years)
                assert ours == theirs
                cutoff = datetime.now(UTC) if step == 40 else cutoff
            then = rows_of(db, AS_OF % cutoff)
            archive(db, cutoff, folder, "Quarterly")
            assert rows_of(db, AS_OF % cutoff) == then
            for each in (db, twin):
                reconcile(each, TABLE, "Nightly")
            assert [rows_of(db, view) for view in STATE] == [rows_of(twin, view) for view in STATE]
    certificates.draw(db, TABLE, 3)
    before, gone = agreed(db), erase(db, TABLE, ids[0], "Asked")
    assert ids[0] not in dump(server, dsn)
    assert (gone.events_left, agreed(db)) == ([], before)
    reconcile(db, TABLE, "Nightly")
    seal(db)
    verified(db, tmp_path)
    verified(db, tmp_path, archives=[folder])
