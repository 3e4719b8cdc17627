"""Rivals, symmetry and known-false links hold however a claim arrives, and dry runs foresee it."""

import json

import pytest
from psycopg.errors import UniqueViolation
from psycopg.types.json import Jsonb

from tests.plpython.gate.test_statements import COLUMNS, CONFLICT, SOURCE, by_copy, by_merge
from tests.support.links import (
    TABLE,
    audit,
    check,
    db1,
    insert,
    on_pair,
    pair,
    published,
    queue,
    set_table,
    submit,
    submit_many,
    upsert,
)

pytestmark = pytest.mark.usefixtures("verified")

# Strongest first, so that every way judges them in this order.
CLAIMS = {
    ("x", "b", 95): "conflict",
    ("q", "p", 90): None,
    ("s", "r", 88): "retracted",
    ("m", "m", 86): "invalid_fields",
    ("z", "d", 75): None,
    ("y", "a", 70): "outranked",
    ("e", "f", 65): None,
    ("g", "f", 60): "outranked",
}
UPSERT = f"{CONFLICT} DO UPDATE SET confidence_score = EXCLUDED.confidence_score"
INSERTING = {"insert": lambda db, links: insert(db, *links), "copy": by_copy, "merge": by_merge}
UPSERTING = {
    "upsert": lambda db, links: upsert(db, *links),
    "submit": lambda db, links: [submit(db, link) for link in links],
    "submit_many": submit_many,
}


@pytest.fixture
def db(db):
    set_table(db, cardinality="one_to_one", symmetric=True)
    insert(db, pair("a", "x", 80), pair("c", "z", 99), pair("r", "s"))
    on_pair(db, "record_outcome", "z", "c", "failure")
    on_pair(db, "record_outcome", "p", "q", "failure")
    on_pair(db, "retract", "s", "r")
    return db


@pytest.mark.parametrize("way", INSERTING | UPSERTING)
def test_each_way_meets_the_same_rules(db, role, way):
    write, writer = (INSERTING | UPSERTING)[way], role("writer")
    write(writer, [pair(*claim) for claim in CLAIMS])
    refused = {row["attempted_score"]: row["block_reason"] for row in audit(db)}
    assert refused == {score: reason for (*_, score), reason in CLAIMS.items() if reason}
    assert published(db) == {("a", "x"), ("z", "d"), ("e", "f")}
    assert {"".join(item["link_key"].values()): item["reason"] for item in queue(db)} == {
        "ax": "conflict",
        "cz": "failed_outcome",
        "pq": "failed_outcome",
    }

    reversed_pair = [pair("f", "e", 68)]
    if way in INSERTING:
        with pytest.raises(UniqueViolation):
            write(writer, reversed_pair)
    else:
        write(writer, reversed_pair)
    scores = f"SELECT source_id, confidence_score FROM {TABLE} WHERE 'e' IN (source_id, target_id)"
    assert db.execute(scores).fetchall() == [("e", 65 if way in INSERTING else 68)]


def test_check_foresees_each_report(db, role):
    writer = role("writer")
    for claim, reason in CLAIMS.items():
        foreseen, report = check(writer, pair(*claim)), submit(writer, pair(*claim))
        report.pop("review_item", None)
        assert (foreseen, report["reason"]) == (report, reason)
        assert ("known_false" in report["flags"]) == (claim[0] == "q")


def test_a_dry_load_foresees_the_load(db, cli):
    def load(*options):
        lines = "\n".join(json.dumps(pair(*claim)) for claim in reversed(CLAIMS))
        result = cli("load", "-", "--table", TABLE, "--json", *options, input=lines)
        summary = json.loads(result.stdout)
        return {row["reason"]: row["rows"] for row in summary["results"]}, summary["flags"]

    foreseen = load("--dry-run")
    assert published(db) == {("a", "x")}
    counts = {None: 3, "outranked": 2, "conflict": 1, "retracted": 1, "invalid_fields": 1}
    assert foreseen == load() == (counts, {"known_false": 1})


@pytest.mark.parametrize("first", ["", UPSERT], ids=["insert", "upsert"])
@pytest.mark.parametrize("second", ["", UPSERT], ids=["insert", "upsert"])
@pytest.mark.parametrize("score", [90, 40])
def test_two_writes_in_one_statement_see_each_others_claims(db, first, second, score):
    write = f"INSERT INTO {TABLE} ({COLUMNS}) SELECT {COLUMNS} FROM {SOURCE}"
    links = [Jsonb([pair("k", "w", score - 5)]), Jsonb([pair("k", "v", score)])]
    db.execute(f"WITH later AS ({write} {second}) {write} {first}", links)
    assert published(db) == {("a", "x")} | ({("k", "v")} if score == 90 else set())
    assert db1(db)["k", "w"] == "outranked"


def test_a_write_that_fails_inside_a_statement_hides_none_of_its_rows(db):
    db.execute(
        f"""CREATE FUNCTION stumble() RETURNS boolean LANGUAGE plpgsql AS $$
            BEGIN
                INSERT INTO {TABLE} (source_id, target_id) VALUES ('n', 1 / (random() * 0)::int);
                RETURN true;
            EXCEPTION WHEN division_by_zero THEN RETURN true;
            END $$"""
    )
    write = f"INSERT INTO {TABLE} ({COLUMNS}) SELECT {COLUMNS} FROM {SOURCE} WHERE stumble()"
    db.execute(write, [Jsonb([pair("k", "v", 90), pair("k", "w", 85)])])
    assert published(db) == {("a", "x"), ("k", "v")}
