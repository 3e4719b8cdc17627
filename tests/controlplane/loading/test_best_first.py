"""Loads into tables whose links can be rivals, or be reversed. All claims are synthetic."""

import json
import random

import pytest

from linkgate.loading import claims as loading
from tests.support.links import (
    TABLE,
    db1,
    deploy,
    events,
    on_pair,
    pair,
    published,
    queue,
    set_table,
    upsert,
)
from tests.support.logins import login

COLUMNS = """
    confidence_score int, confidence_tier text, evidence jsonb, match_method text,
    last_reviewed timestamptz, requires_review boolean"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 2)


def lines(*links):
    return "".join(json.dumps(each) + "\n" for each in links)


def weighing(weight):
    return [{"signal_name": "name", "weight": weight}, {"signal_name": "year", "weight": 0.5}]


@pytest.mark.parametrize("seed", range(3))
def test_a_fresh_load_publishes_what_a_best_first_pass_would(db, run, role, tmp_path, seed):
    set_table(db, cardinality="one_to_one")
    rng = random.Random(seed)
    ends = rng.sample([(f"a{a}", f"b{b}") for a in range(7) for b in range(7)], 25)
    claims = [(rng.choice([70, 90]), rng.choice([0.5, 0.9]), key) for key in ends]
    winners, taken = set(), set()
    for _, _, key in sorted(claims, key=lambda each: (-each[0], -each[1], each[2])):
        if taken.isdisjoint(key):
            winners.add(key)
            taken.update(key)
    text = lines(*(pair(*key, score, evidence=weighing(weight)) for score, weight, key in claims))
    rejects, as_writer = tmp_path / "rejects.jsonl", ("--dsn", login(role("writer")))

    foreseen = run("load", text, "--dry-run", *as_writer)
    counts = run("load", text, "--rejects", rejects, *as_writer)

    assert foreseen == counts == {"passed": len(winners), "outranked": 25 - len(winners)}
    assert published(db) == winners
    assert {item["cause"] for item in queue(db)} <= {"tie"}
    kept = [json.loads(line)["linkgate_line"] for line in rejects.read_text().splitlines()]
    assert kept == [n for n, key in enumerate(ends, 1) if key not in winners]


def test_matchers_are_ordered_by_calibrated_score_and_a_default_names_one(db, run):
    set_table(db, cardinality="one_to_one")
    deploy(db, classes={"standard": {"ceiling": 0.7}}, matchers={"good": {"class": "low"}})
    db.execute(f"ALTER TABLE {TABLE} ALTER matcher SET DEFAULT 'good'")
    boasts = [pair("a", target, 99, matcher="loud") for target in "xyz"]

    assert run("load", lines(*boasts, pair("a", "w", 80))) == {"passed": 1, "outranked": 3}
    assert published(db) == {("a", "w")}


def test_a_tie_goes_to_the_lower_number_and_a_bad_row_stops_nothing(db, run):
    db.execute(f"""CREATE TABLE db2.numbered (
        source_id int, target_id int, {COLUMNS}, PRIMARY KEY (source_id, target_id))""")
    table = {"key": ["source_id", "target_id"], "cardinality": "one_to_one"}
    deploy(db, tables={"db2.numbered": table})
    bad = [pair(1, 1, 101), pair(1, 2, None), pair(1, 3, evidence={}), pair(1, 4, evidence=[1])]

    text = lines(*bad, *(pair(1, n) for n in (100, 10, 11, 9, -5, -70)))
    assert run("load", text, table="db2.numbered")["invalid_fields"] == 4
    assert published(db, "db2.numbered") == {(1, -70)}


def test_a_reversed_key_is_the_same_link_in_both_commands(db, twice):
    set_table(db, symmetric=True)
    text = lines(pair("a", "b", 90), pair("c", "d"), pair("e", "f"), pair("b", "a", 88))
    assert twice("load", text) == {"passed": 3, "repeated_key": 1}

    labels = "source_id,target_id,outcome\na,b,yes\nb,a,no\n"
    assert twice("outcomes", labels) == {"failure": 1, "repeated_key": 1}
    assert len(events(db, "outcome")) == 1
    assert published(db) == {("c", "d"), ("e", "f")}


def test_ends_of_two_columns_are_reversed_whole(db, run):
    key = ["a_set", "a_id", "b_set", "b_id"]
    columns = ", ".join(f"{name} text" for name in key)
    db.execute(f"CREATE TABLE db2.wide ({columns}, {COLUMNS}, PRIMARY KEY ({', '.join(key)}))")
    deploy(db, tables={"db2.wide": {"key": key, "ends": [key[:2], key[2:]], "symmetric": True}})
    rows = [pair("", "") | dict(zip(key, each, strict=True)) for each in ("m1n2", "m2n1", "n2m1")]

    assert run("load", lines(*rows), table="db2.wide") == {"passed": 2, "repeated_key": 1}


def test_the_summary_explains_rivals_and_calls_no_recorded_claim_a_failure(db, cli, tmp_path):
    set_table(db, cardinality="one_to_one", keep="best")
    upsert(db, *(pair(source, source.upper(), 80, matcher="old") for source in "abc"))
    on_pair(db, "confirm", "a", "A")
    text = lines(pair("a", "A"), pair("b", "B", 70), pair("c", "X", 95), pair("a", "Y", 70))

    result = cli("load", "-", "--table", TABLE, "--rejects", tmp_path / "r.csv", input=text)

    assert result.exit_code == 0
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["recorded", "1", "confirmed"] in rows
    assert ["recorded", "1", "weaker_claim"] in rows
    assert {"conflict:", "outranked:", "confirmed:", "weaker_claim:"} <= {row[0] for row in rows}
    assert "r.csv: 2." in result.stderr
    assert db1(db) == {("c", "X"): "conflict", ("a", "Y"): "outranked"}
