"""A record gets one link, by every way of writing."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import connect, scalar
from linkgate.policy.sweeps import adopt
from linkgate.review.reconcile import reconcile
from tests.plpython.gate.test_statements import by_copy, by_merge
from tests.support.links import (
    TABLE,
    audit,
    check,
    db1,
    decide,
    deploy,
    insert,
    on_pair,
    pair,
    pair_key,
    published,
    queue,
    records,
    set_factor,
    set_table,
    submit,
    submit_many,
    upsert,
)

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture
def db(db):
    set_table(db, cardinality="one_to_one")
    return db


@pytest.fixture
def writer(role):
    return role("writer")


def weighing(*weights):
    return [{"signal_name": f"s{n}", "weight": weight} for n, weight in enumerate(weights)]


def one_by_one(db, links):
    for link in links:
        foreseen, report = check(db, link), submit(db, link)
        assert (foreseen["reason"], foreseen.get("rival")) == (
            report["reason"],
            report.get("rival"),
        )


@pytest.mark.parametrize(
    "write",
    [lambda db, ls: insert(db, *ls), lambda db, ls: upsert(db, *ls), by_copy, by_merge, one_by_one],
    ids=["insert", "upsert", "copy", "merge", "submit"],
)
def test_the_weaker_is_outranked_and_the_stronger_waits(db, writer, write):
    links = [pair("a", "x", 80), pair("a", "y", 70), pair("b", "x", 95), pair("c", "z", 40)]
    write(writer, [*links, pair("c", "w", 30), pair("b", "y", 60)])
    assert published(db) == {("a", "x"), ("b", "y")}
    assert db1(db) == {
        ("a", "y"): "outranked",
        ("b", "x"): "conflict",
        ("c", "z"): "speculative",
        ("c", "w"): "outranked",
    }
    reports = [row["report"] for row in audit(db) if row["record_id"] == pair_key("a", "y")]
    assert [report["rival"] for report in reports] == [pair_key("a", "x")]
    (item,) = queue(db)
    assert (item["link_key"], item["reason"]) == (pair_key("a", "x"), "conflict")
    assert [(r["key"], r["stored"]) for r in item["rivals"]] == [
        (pair_key("b", "x"), False),
        (pair_key("a", "x"), True),
    ]


@pytest.mark.parametrize(
    ("cardinality", "kept"),
    [("many_to_many", "ax ay bx"), ("many_to_one", "ax bx"), ("one_to_many", "ax ay")],
)
def test_each_cardinality(db, cardinality, kept):
    set_table(db, cardinality=cardinality)
    insert(db, pair("a", "x", 90), pair("a", "y", 80), pair("b", "x", 80))
    assert published(db) == {tuple(each) for each in kept.split()}


def test_equal_ids_at_the_two_ends_are_two_records(db):
    insert(db, pair("1", "2", 90), pair("2", "1", 80), pair("3", "3", 70))
    assert len(published(db)) == 3


def test_one_matchers_claims_compare_by_score_and_then_by_weight(db):
    submit(db, pair("a", "x", 90, evidence=weighing(0.1, 0.2)))
    lighter, tied, heavier = (weighing(0.1, 0.1), weighing(0.15, 0.15), weighing(0.2, 0.2))
    assert submit(db, pair("a", "y", 90, evidence=lighter))["reason"] == "outranked"
    assert queue(db) == []
    assert submit(db, pair("a", "z", 90, evidence=tied))["reason"] == "outranked"
    assert [item["cause"] for item in queue(db)] == ["tie"]
    assert submit(db, pair("a", "w", 90, evidence=heavier))["reason"] == "conflict"
    assert [len(item["rivals"]) for item in queue(db)] == [3]


def test_two_matchers_compare_by_calibrated_score(db):
    deploy(db, classes={"half": {"ceiling": 0.6}}, matchers={"loud": {"class": "half"}, "calm": {}})
    reports = submit_many(
        db, [pair("a", "x", 100, matcher="loud"), pair("a", "y", 70, matcher="calm")]
    )
    assert [report["reason"] for report in reports] == ["outranked", None]
    assert queue(db) == []


def test_a_speculative_best_keeps_the_second_best_out(db, writer):
    deploy(db, matchers={"m": {}})
    insert(db, *(pair(f"s{n}", f"t{n}", 97, matcher="m") for n in range(40)))
    for n in range(40):
        on_pair(db, "record_outcome", f"s{n}", f"t{n}", "failure")
    db.execute("SELECT linkgate.calibrate()")
    assert submit(writer, pair("a", "x", 97, matcher="m"))["reason"] == "speculative"
    assert submit(writer, pair("a", "y", 85, matcher="m"))["reason"] == "outranked"
    assert submit(writer, pair("a", "z", 100, matcher="m"))["status"] == "PASSED"
    assert submit(writer, pair("b", "x", 85, matcher="m"))["status"] == "PASSED"


def test_a_link_approved_down_to_speculative_still_stands(db):
    insert(db, pair("a", "x", 90))
    upsert(db, pair("a", "x", 45))
    decide(db, "approve", queue(db)[0]["id"])
    assert submit(db, pair("a", "y", 40))["rival"] == pair_key("a", "x")


def test_refused_evidence_challenges_nobody(db):
    insert(db, pair("a", "x", 70))
    assert submit(db, pair("a", "y", 99, evidence=weighing(1, -2)))["reason"] == "weak_evidence"
    assert queue(db) == []


def test_submit_many_judges_best_first_and_answers_in_order(db, writer):
    links = [pair("a", "x", 70), pair("a", "y", 90, matcher=None), pair("b", "y", 95), "junk"]
    reasons = [report["reason"] for report in submit_many(writer, links)]
    assert reasons == [None, "outranked", None, "invalid_fields"]
    assert queue(db) == []


def test_a_dry_run_remembers_its_earlier_batches(db, writer):
    def stage(*links):
        writer.execute("DROP TABLE IF EXISTS pg_temp.staged")
        writer.execute(
            f"CREATE TEMP TABLE staged AS SELECT row_number() OVER () AS linkgate_line,"
            f" {', '.join(pair('', ''))} FROM jsonb_populate_recordset(NULL::{TABLE}, %s)",
            [Jsonb(links)],
        )

    def run(function):
        reasons = []
        for batch in (
            [pair("a", "y", 70), pair("a", "x", 90)],
            [pair("b", "x", 80), pair("c", "x", 95)],
        ):
            stage(*batch)
            tally = scalar(writer, f"SELECT linkgate.{function}(%s, 'staged')", [TABLE])
            reasons.append([(each["line"], each["report"]["reason"]) for each in tally["refused"]])
        return reasons

    with writer.transaction():
        foreseen = run("check_staged")
    assert published(db) == set()
    assert (
        foreseen
        == run("submit_staged")
        == [[(1, "outranked")], [(1, "outranked"), (2, "conflict")]]
    )


def test_approving_swaps_and_sticks(db, role):
    reviewer = role("linkgate_reviewer")
    links = [pair("a", "x", 70), pair("b", "y", 60), pair("a", "y", 80), pair("a", "z", 75)]
    insert(db, *links)
    (item,) = queue(db)
    assert len(item["rivals"]) == 4
    assert decide(reviewer, "approve", item["id"])["link"] == "swapped"
    assert published(db) == {("a", "y")}
    upsert(db, *links)
    assert (published(db), queue(db)) == ({("a", "y")}, [])


def test_rejecting_keeps_the_stored_link_for_good(db):
    insert(db, pair("a", "x", 70), pair("a", "y", 90))
    decide(db, "reject", queue(db)[0]["id"])
    assert check(db, pair("a", "y", 90))["reason"] == "outranked"
    assert submit(db, pair("a", "y", 90))["reason"] == "outranked"
    reconcile(db, TABLE, "nightly")
    assert (published(db), queue(db)) == ({("a", "x")}, [])
    on_pair(db, "retract", "a", "x")
    reconcile(db, TABLE, "nightly")
    assert published(db) == {("a", "y")}


def test_a_tie_is_shown_once(db):
    links = [pair("a", "y"), pair("a", "x")]
    submit_many(db, links)
    assert (published(db), len(queue(db))) == ({("a", "x")}, 1)
    reconcile(db, TABLE, "nightly")
    submit_many(db, links)
    assert (published(db), queue(db)) == ({("a", "x")}, [])


def test_promote_publishes_no_rival(db):
    insert(db, pair("a", "x", 90), pair("a", "y", 80))
    with pytest.raises(psycopg.Error, match="has a rival that is published"):
        on_pair(db, "promote", "a", "y")


def test_a_record_has_one_link_into_each_dataset(db):
    set_table(db, dataset="prefix")
    insert(db, pair("m:1", "n:1"), pair("m:1", "w:1"), pair("n:1", "w:1"))
    assert len(published(db)) == 3
    assert submit(db, pair("n:1", "m:2", 80))["rival"] == pair_key("m:1", "n:1")


def test_datasets_in_columns_and_ends_of_other_types(db):
    db.execute(
        "CREATE TABLE public.pairs (l bigint, r numeric, kind text, ls text NOT NULL,"
        " rs text NOT NULL, PRIMARY KEY (l, r, kind), confidence_score int, confidence_tier text,"
        " evidence jsonb, match_method text, last_reviewed timestamptz, requires_review bool)"
    )
    shape = {"key": ["l", "r", "kind"], "ends": [["l"], ["r"]], "dataset": ["ls", "rs"]}
    deploy(db, tables={"public.pairs": shape | {"cardinality": "many_to_one"}})

    def link(r, rs, score):
        fields = {name: value for name, value in pair("", "", score).items() if "_id" not in name}
        return fields | {"l": 1, "r": r, "kind": "same", "ls": "m", "rs": rs}

    reports = [
        submit(db, link(*each), "public.pairs")
        for each in [(1.5, "n", 70), (2, "w", 70), (3, "n", 90)]
    ]
    assert [report["reason"] for report in reports] == [None, None, "conflict"]
    with pytest.raises(psycopg.Error, match="cannot change"):
        db.execute("UPDATE public.pairs SET rs = 'n'")
    reconcile(db, "public.pairs", "nightly")
    assert db.execute("SELECT r::int, rs FROM public.pairs ORDER BY 1").fetchall() == [
        (2, "w"),
        (3, "n"),
    ]


@pytest.mark.parametrize("cardinality", ["one_to_one", "many_to_many"])
def test_a_reversed_pair_is_the_same_link(db, writer, cardinality):
    set_table(db, cardinality=cardinality, symmetric=True)
    submit_many(writer, [pair("b", "a", 80), pair("a", "b", 90), pair("d", "c", 30)])
    assert db.execute(f"SELECT source_id, confidence_score FROM {TABLE}").fetchall() == [("b", 90)]
    assert check(writer, pair("a", "b", 55))["reason"] == "score_drop"
    upsert(writer, pair("c", "d", 70))
    assert (published(db), db1(db)) == ({("b", "a"), ("d", "c")}, {})
    assert on_pair(db, "record_outcome", "c", "d", "failure")["status"] == "recorded"
    on_pair(db, "retract", "a", "b")
    assert published(db) == set()
    assert [submit(writer, pair(*ends))["reason"] for ends in ("ab", "ba")] == ["retracted"] * 2
    assert submit(writer, pair("e", "e"))["errors"] == [
        "target_id: is the same record as the other end"
    ]


def test_making_a_table_symmetric_keeps_its_retractions(db):
    insert(db, pair("b", "a"), pair("c", "d", 80), pair("d", "c", 90))
    on_pair(db, "retract", "b", "a")
    set_table(db, symmetric=True)
    assert submit(db, pair("a", "b"))["reason"] == "retracted"
    reconcile(db, TABLE, "now symmetric")
    assert published(db) == {("d", "c")}


def test_a_cardinality_over_stored_links_removes_none(db):
    set_table(db, cardinality="many_to_many")
    insert(db, pair("a", "x", 90), pair("a", "y", 80), pair("b", "z", 40))
    set_table(db, cardinality="one_to_one")
    assert len(published(db)) == 2
    assert submit(db, pair("c", "z", 30))["reason"] == "outranked"
    on_pair(db, "retract", "a", "x")
    assert submit(db, pair("a", "w", 70))["rival"] == pair_key("a", "y")


def test_adoption_publishes_no_rivals(db, cli):
    shape = scalar(
        db,
        "SELECT document -> 'tables' -> %s FROM linkgate.policies ORDER BY version DESC",
        [TABLE],
    )
    deploy(db, tables={TABLE: None})
    insert(db, pair("a", "x", 70), pair("a", "y", 80), pair("b", "y", 90), pair("c", "z", 60))
    deploy(db, tables={TABLE: shape})
    assert "linkgate reconcile" in cli("adopt", TABLE, "--dry-run").stdout
    foreseen, adopted = (adopt(db, TABLE, dry_run=dry, batch_size=1) for dry in (True, False))
    assert foreseen.links("legacy") == adopted.links("legacy") == 2
    assert published(db) == {("b", "y"), ("c", "z")}
    assert on_pair(db, "explain", "a", "y", None)["rival"] == pair_key("b", "y")
    assert submit(db, pair("a", "y", 80))["held"]
    assert reconcile(db, TABLE, "adopted").published_after == 3
    assert published(db) == {("a", "x"), ("b", "y"), ("c", "z")}


def test_an_outranked_claim_neither_calibrates_nor_is_sampled(db):
    insert(
        db,
        *(
            pair(f"s{n}", f"{t}{n}", score)
            for n in range(30)
            for t, score in [("t", 92), ("u", 91)]
        ),
    )
    drawn = records(db, "SELECT * FROM linkgate.spot_check(%s, 100, 'seed')", [TABLE])
    assert {row["claimed_score"] for row in drawn} == {92}
    for n in range(30):
        assert on_pair(db, "record_outcome", f"s{n}", f"u{n}", "failure")["status"] == "recorded"
    assert scalar(db, "SELECT linkgate.calibrate()")["cycles"] == []


def test_a_report_names_no_rival_that_row_security_may_hide(db, writer):
    insert(db, pair("secret", "x"))
    db.execute(f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY")
    db.execute(f"CREATE POLICY own ON {TABLE} USING (source_id <> 'secret')")
    for report in (check(writer, pair("a", "x", 70)), submit(writer, pair("a", "x", 70))):
        assert report["reason"] == "outranked"
        assert "secret" not in json.dumps(report)


def test_a_long_statement_still_sees_its_first_rows(db):
    set_factor(db, 0.9)
    many = [pair(f"s{n}", f"t{n}", 90 if n % 2 else 40) for n in range(6000)]
    insert(db, *many, *(pair(f"s{n}", "other", 30) for n in (0, 1, 5998, 5999)))
    assert list(db1(db).values()).count("outranked") == 4


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_sixteen_racing_writers_commit_no_rivals(db, dsn, isolation):
    set_table(db, symmetric=True)

    def race(seed):
        chance = random.Random(seed)
        with connect(dsn) as writer:
            writer.execute("SET deadlock_timeout = '20ms'")
            for turn in range(6):
                one, other = (f"r{turn}:{n}" for n in chance.sample(range(6), 2))
                try:
                    with writer.transaction():
                        writer.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
                        upsert(writer, pair(one, other, chance.randint(60, 70)))
                        writer.execute("SELECT pg_sleep(0.01)")
                except (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected):
                    continue

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(race, range(16)))
    ends = [end for link in published(db) for end in link]
    assert len(ends) == len(set(ends)) >= 12


def test_the_second_of_two_open_transactions_is_told_to_retry(db, dsn):
    with connect(dsn) as first, connect(dsn) as second:
        with second.transaction():
            second.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            second.execute("SELECT 1")
            insert(first, pair("a", "x"))
            with pytest.raises(psycopg.errors.SerializationFailure), second.transaction():
                insert(second, pair("a", "y"))
        assert submit(second, pair("a", "y", 80))["reason"] == "outranked"
