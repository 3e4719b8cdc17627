"""All that is known of a link follows its record to a new id."""

import json
import random
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest

from linkgate.database import connect, records, scalar
from linkgate.errors import BadInput
from linkgate.lifecycle.renaming import rename
from linkgate.policy.sweeps import adopt
from linkgate.review.reconcile import reconcile
from linkgate.review.rekey import rekey
from tests.support.links import (
    TABLE,
    claim,
    db1,
    deploy,
    events,
    insert,
    key,
    on_pair,
    pair,
    pair_key,
    published,
    queue,
    set_factor,
    set_table,
    submit,
    upsert,
)
from tests.support.outcomes import calibrate, factor, judged, record_many

pytestmark = pytest.mark.usefixtures("verified")
KEYED = {"key": list(key())}


def merge(db, old="a", new="z", column="source_id", table=TABLE, **options):
    return rekey(db, table, column, [(old, new)], "One record", **options).counts


def label(db, source, target, word):
    return on_pair(db, "record_outcome", source, target, word)


def review(db, action, source, target):
    return on_pair(db, action, source, target, "Checked")


def decide(db, action):
    return scalar(db, f"SELECT linkgate.{action}(%s, 'Looked')", [queue(db)[0]["id"]])


def state(db, source):
    """What rows and views say of a record's links, less the ids and times of events."""
    views = {
        "stored_claims": "score, tier, claimed_score, version, evidence",
        "review_queue": "reason, cause, held, stored_score, proposed_score, proposed_evidence",
        "db1_links": "reason, matcher, confidence_score, evidence",
        "link_claims": "matcher, claimed_score, score, evidence, withdrawn",
        "retracted_links": "note",
        "known_false_links": "true",
        "outcomes": "matcher, outcome, claimed_score, claim_event",
    }
    found = {
        view: db.execute(
            f"SELECT link_key ->> 'target_id', {columns} FROM linkgate.{view}"
            " WHERE link_key ->> 'source_id' = %s"
            + (" AND superseded_by IS NULL" if view == "outcomes" else ""),
            [source],
        )
        for view, columns in views.items()
    }
    for table in (TABLE, f"{TABLE}_published"):
        row = f"SELECT to_jsonb(l) - '{{source_id,link_hold}}'::text[] FROM {table} l"
        found[table] = db.execute(f"{row} WHERE source_id = %s", [source])
    return {name: sorted(map(str, rows)) for name, rows in found.items()}


def test_every_state_follows(db, role):
    set_factor(db, 0.85)
    stored = ("plain", "held", "retracted", "false", "settled", "true", "confirmed", "rejected")
    insert(db, *(pair("a", each, 100, matcher="m") for each in stored), pair("a", "db1", 20))
    insert(db, pair("a", "flagged", requires_review=True), pair("b", "plain"))
    upsert(db, pair("a", "plain", 99, matcher="n"), pair("a", "rejected", 65, matcher="m"))
    db.execute("SELECT linkgate.reject(%s, 'No')", [queue(db)[-1]["id"]])
    label(db, "a", "settled", "failure")
    db.execute("SELECT linkgate.reject(%s, 'It is true')", [queue(db)[-1]["id"]])
    upsert(db, pair("a", "held", 65, matcher="m"))
    review(db, "retract", "a", "retracted")
    review(db, "confirm", "a", "confirmed")
    label(db, "a", "false", "failure")
    label(db, "a", "true", "success")
    set_factor(db, 0.8)
    before, other, reviewer = state(db, "a"), state(db, "b"), role("linkgate_reviewer")

    assert merge(reviewer, dry_run=True) == {"moved": 10}
    assert state(db, "a") == before
    assert merge(reviewer) == {"moved": 10}
    assert (state(db, "z"), state(db, "b")) == (before, other)
    left = {name for name, rows in state(db, "a").items() if rows}
    assert (left, merge(reviewer)) == ({"retracted_links", "known_false_links"}, {})
    assert merge(db, "z", "y") == {"moved": 10}
    assert state(db, "y") == before

    again = {"retracted": 100, "confirmed": 60, "rejected": 65}
    reasons = [submit(db, pair("y", *each, matcher="m"))["reason"] for each in again.items()]
    assert reasons == list(again)
    assert label(db, "y", "true", "success")["status"] == "unchanged"
    assert label(db, "y", "false", "success")["status"] == "corrected"
    held = next(item["id"] for item in queue(db) if item["held"])
    assert scalar(db, "SELECT linkgate.approve(%s, 'Yes')", [held])["score"] == 52
    reconcile(db, TABLE, "Nightly")
    assert {source for source, _ in published(db)} == {"y", "b"}


def test_no_outcome_counts_twice(db):
    judged(db, range(60), "failure")
    calibrate(db)
    before = factor(db), len(events(db, "factor"))
    rekey(db, TABLE, "source_id", [(f"a:{n}", f"c:{n}") for n in range(60)], "New ids")
    keys = [key(n) | {"source_id": f"c:{n}"} for n in range(60)]
    recorded = record_many(db, [{"key": each, "outcome": "failure"} for each in keys])
    assert {each["status"] for each in recorded} == {"unchanged"}
    calibrate(db)
    assert (factor(db), len(events(db, "factor"))) == before
    assert not records(db, "SELECT * FROM linkgate.spot_check(%s, 9, 's')", [TABLE])

    record_many(db, [{"key": keys[0], "outcome": "success"}])
    standing = "SELECT count(*), sum(value) FROM linkgate.outcomes WHERE superseded_by IS NULL"
    assert db.execute(standing).fetchone() == (60, 1)
    number = scalar(db, "SELECT linkgate.cut_bundle('here')")
    pairs = scalar(db, "SELECT linkgate.bundle_payload('here', %s)", [number])["pairs"]
    assert (len(pairs), len({each["link"] for each in pairs})) == (61, 60)


def test_a_sheet_from_before_the_merge_still_counts(db):
    insert(db, pair("a", "true"), pair("a", "false"), pair("a", "again"))
    drawn = scalar(db, "SELECT now()").isoformat()
    merge(db)
    merge(db, "z", "y")
    insert(db, pair("a", "again"))
    sheet = {("y", "true"): "success", ("a", "false"): "failure", ("a", "again"): "failure"}
    items = [{"key": pair_key(*ends), "outcome": word, "at": drawn} for ends, word in sheet.items()]
    assert {each["status"] for each in record_many(db, items)} == {"recorded"}
    assert published(db) == {("y", "true"), ("y", "again")}


def test_both_keys_tell_of_the_move_and_it_is_no_new_decision(db, cli):
    insert(db, pair("a", "x", matcher="m"))
    upsert(db, pair("a", "x", 91, matcher="n"))
    merge(db)
    old, new = (cli("explain", TABLE, json.dumps(pair_key(id, "x"))).output for id in "az")
    assert "is no longer known by this key" in old
    assert "moved it to source_id=z, target_id=x: One record" in old
    assert "moved it from source_id=a, target_id=x: One record" in new
    assert "Refused" not in new
    own = "SELECT count(*) FROM linkgate.decisions WHERE 'moved' <> ALL (flags)"
    assert scalar(db, own) == 2


def test_a_held_claim_stands_under_a_key_where_its_item_cannot(db):
    insert(db, pair("a", "x", matcher="m"), pair("z", "x", matcher="m"))
    upsert(db, pair("a", "x", 55, matcher="doubter"))
    review(db, "retract", "z", "x")
    assert merge(db) == {"retracted": 1}
    label(db, "z", "x", "failure")
    assert {each["body"]["matcher"] for each in events(db, "outcome")} == {"m", "doubter"}


def test_two_stored_links_collide(db):
    set_factor(db, 0.85)
    insert(db, pair("a", "x", 100), pair("z", "x", 80))
    for source, word in (("z", "success"), ("a", "success")):
        label(db, source, "x", word)
    assert merge(db) == {"collision": 1}
    (item,) = queue(db)
    assert (item["reason"], item["stored_score"], item["proposed_score"]) == ("collision", 68, 85)
    assert (decide(db, "approve")["score"], published(db)) == (85, {("z", "x")})


def test_what_people_have_said_outlasts_a_collision(db):
    targets = ("old false", "old retracted", "old confirmed", "old held")
    targets += ("new false", "new retracted", "new confirmed")
    insert(db, *(pair(source, target) for source in "az" for target in targets))
    for source, side in (("a", "old"), ("z", "new")):
        label(db, source, f"{side} false", "failure")
        review(db, "retract", source, f"{side} retracted")
        review(db, "confirm", source, f"{side} confirmed")
    upsert(db, pair("a", "old held", 55, matcher="doubter"))

    assert merge(db) == {"collision": 4, "confirmed": 1, "joined": 1, "retracted": 1}
    scores = dict(db.execute(f"SELECT target_id, confidence_score FROM {TABLE}_published"))
    assert scores == {
        "old retracted": 90,
        "old held": 90,
        "old confirmed": 100,
        "new confirmed": 100,
    }
    items = {item["link_key"]["target_id"]: item for item in queue(db)}
    assert items.keys() == {"old false", "old retracted", "old held", "new false"}
    assert items["old retracted"]["cause"] == "retraction"
    assert 55 in [each["claimed_score"] for each in items["old held"]["claims"]]


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_new_rival_goes_to_review(db, action):
    set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "x", 95, id=77), pair("z", "y", 90, id=78))
    assert merge(db) == {"rival": 1}
    assert (published(db), db1(db)) == ({("z", "y")}, {("z", "x"): "conflict"})
    assert submit(db, pair("a", "w"))["status"] == "PASSED"
    decide(db, action)
    kept = db.execute(f"SELECT target_id, id = 77 FROM {TABLE} WHERE source_id = 'z'").fetchall()
    assert kept == [("x", True) if action == "approve" else ("y", False)]


def test_seats_follow(db):
    set_table(db, cardinality="one_to_one")
    insert(db, pair("a", "x"), pair("b", "y", 40), pair("c", "w"), pair("d", "v"))
    review(db, "confirm", "c", "w")
    done = rekey(db, TABLE, "source_id", [("a", "z"), ("b", "q"), ("c", "d")], "Three merges")
    assert (done.counts, published(db)) == ({"moved": 2, "confirmed": 1}, {("z", "x"), ("d", "w")})
    reports = [submit(db, pair(source, "new", 35)) for source in "zqb"]
    assert [each["reason"] for each in reports] == ["outranked", "outranked", "speculative"]


def test_a_symmetric_record_moves_at_both_ends(db):
    set_table(db, symmetric=True)
    insert(db, pair("a", "x"), pair("y", "a"), pair("a", "z"), pair("a", "w"), pair("w", "z"))
    assert merge(db) == {"moved": 2, "self": 1, "collision": 1}
    assert published(db) == {("z", "x"), ("y", "z"), ("w", "z")}


def test_typed_keys_datasets_partitions_and_children(db):
    db.execute(
        """CREATE TABLE db2.parts (
               a int, b int, in_a text NOT NULL, in_b text NOT NULL, confidence_score int,
               confidence_tier text, evidence jsonb, match_method text, last_reviewed timestamptz,
               requires_review bool, odd int[] DEFAULT '[5:5]={1}', PRIMARY KEY (a, b)
           ) PARTITION BY RANGE (a);
           CREATE TABLE db2.low PARTITION OF db2.parts FOR VALUES FROM (0) TO (10);
           CREATE TABLE db2.high PARTITION OF db2.parts DEFAULT;
           CREATE TABLE db2.notes (a int, b int, FOREIGN KEY (a, b) REFERENCES db2.parts
               ON UPDATE CASCADE ON DELETE CASCADE)"""
    )
    deploy(db, tables={"db2.parts": {"key": ["a", "b"], "dataset": ["in_a", "in_b"]}})
    rename(db, "db2.parts", "whole", "Renamed, too")
    fields = {name: value for name, value in claim().items() if name not in key()}
    ends = [(7, 1, "m", "n"), (2, 7, "n", "m"), (7, 3, "n", "m")]
    given = (dict(zip(("a", "b", "in_a", "in_b"), each, strict=True)) | fields for each in ends)
    insert(db, *given, table="db2.whole")
    db.execute("INSERT INTO db2.notes VALUES (7, 1)")
    with pytest.raises(psycopg.Error, match="Give the records' dataset"):
        merge(db, "7", "70", "a", "db2.whole")
    assert merge(db, "007", "70", "a", "db2.whole", dataset="m") == {"moved": 2}
    rows = db.execute("SELECT a, b, odd[5] FROM db2.whole ORDER BY 1").fetchall()
    assert rows == [(2, 70, 1), (7, 3, 1), (70, 1, 1)]
    assert db.execute("TABLE db2.notes").fetchall() == [(70, 1)]


def test_a_legacy_row_moves_once_it_is_adopted(db):
    deploy(db, tables={TABLE: None})
    insert(db, pair("a", "x", evidence=[]))
    deploy(db, tables={TABLE: KEYED})
    with pytest.raises(psycopg.Error, match="linkgate adopt"):
        merge(db)
    adopt(db, TABLE)
    before = state(db, "a")
    assert (merge(db), state(db, "z")) == ({"moved": 1}, before)


def test_the_command_reads_a_file_whole_or_not_at_all(db, cli, tmp_path):
    insert(db, pair("a", "x"), pair("b", "x"), pair("é", "y"))
    file, options = (
        tmp_path / "merges.csv",
        ("--table", TABLE, "--column", "source_id", "-m", "Why"),
    )
    for text, cause in {
        "from,to\na,b\nb,\n": "line 3",
        "from,to\na,b\nb,a\n": "into itself",
        "from,to\na,b\na,c\n": 'into "b" and "c"',
        "old,new\na,b\n": "--map",
    }.items():
        file.write_text(text)
        result = cli("rekey", file, *options)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert cli("rekey", *options, "--from", "a").exit_code == 2
    assert not events(db, "rekey")

    file.write_text("Old;To\r\na;b\r\nb;c\r\né;c\r\n", "utf-8-sig")
    done = json.loads(cli("rekey", file, *options, "--map", "from=Old", "--json").stdout)
    assert done["counts"] == {"moved": 2, "collision": 1}
    assert [link["item"] for link in done["notable"]] == [queue(db)[0]["id"]]
    assert "dry run" in cli("rekey", *options, "--from", "c", "--to", "d", "--dry-run").stdout
    assert published(db) == {("c", "x"), ("c", "y")}


def test_a_change_of_key_is_refused_and_names_the_command(db, role):
    insert(db, pair("a", "x"))
    with pytest.raises(psycopg.Error, match="linkgate rekey"):
        db.execute(f"UPDATE {TABLE} SET source_id = 'z'")
    call = "SELECT linkgate.rekey(%s, %s, %s, %s, %s)"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        role("writer").execute(call, [TABLE, "source_id", "a", "z", "Why"])
    for arguments in (
        ("matcher", "a", "z", "Why"),
        ("source_id", None, "z", "Why"),
        ("source_id", "a", None, "Why"),
        ("source_id", "a", " ", "Why"),
        ("source_id", "a", "z", ""),
    ):
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.execute(call, [TABLE, *arguments])
    with pytest.raises(BadInput):
        rekey(db, TABLE, "source_id", [("a", "b"), ("b", "a")], "Why")
    (link,) = scalar(db, call, [TABLE, "source_id", "a", "z", "Why"])["links"]
    assert (link["to"], events(db, "rekey")[0]["body"]["note"]) == (pair_key("z", "x"), "Why")


def test_a_writer_on_the_new_key_is_waited_for(db, dsn):
    insert(db, pair("a", "x"))
    with connect(dsn) as writer, ThreadPoolExecutor() as pool:
        with writer.transaction():
            insert(writer, pair("z", "x"))
            merged = pool.submit(merge, db)
            assert wait([merged], 0.2).not_done
        assert merged.result() == {"collision": 1}


@pytest.mark.parametrize("seed", range(3))
def test_random_merges_keep_the_rules(db, seed):
    """The fixture's verify does most of the checking."""
    chance, ids = random.Random(seed), "abcdef"
    set_table(db, cardinality=["one_to_one", "many_to_many"][seed % 2], symmetric=seed > 0)
    for _ in range(70):
        one, other = chance.sample(ids, 2)
        step = chance.choices(["claim", "label", "review", "decide", "merge"], [10, 3, 2, 2, 2])[0]
        try:
            if step == "claim":
                score, matcher = chance.choice([30, 60, 85, 99]), chance.choice("mn")
                submit(db, pair(one, other, score, matcher=matcher))
            elif step == "label":
                label(db, one, other, chance.choice(["success", "failure"]))
            elif step == "review":
                review(db, chance.choice(["confirm", "retract", "reinstate"]), one, other)
            elif step == "decide" and queue(db):
                decide(db, chance.choice(["approve", "reject"]))
            elif step == "merge":
                merge(db, one, other)
                assert one not in {source for source, _ in published(db)}
        except psycopg.Error as error:
            if step == "merge" or error.sqlstate != "LG007":
                raise
        if seed % 2 == 0:
            assert len({source for source, _ in published(db)}) == len(published(db))
    reconcile(db, TABLE, "Nightly")
