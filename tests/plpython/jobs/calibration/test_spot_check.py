"""Where a spot check spends its labels on a table with rivals."""

from collections import Counter

import pytest
from psycopg.types.json import Jsonb

from linkgate.database import scalar
from linkgate.review.reconcile import reconcile
from tests.support.links import (
    TABLE,
    on_pair,
    pair,
    pair_key,
    published,
    records,
    set_table,
    submit_many,
)

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture
def db(db):
    set_table(db, cardinality="one_to_one")
    return db


def claim_pairs(db, name, count, score, targets="t"):
    pairs = [pair(f"{name}{n}", f"{t}{name}{n}", score) for n in range(count) for t in targets]
    submit_many(db, pairs)


def label(db, name, numbers, word):
    items = [{"key": pair_key(f"{name}{n}", f"t{name}{n}"), "outcome": word} for n in numbers]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(items)])


def drawn(db, size):
    rows = records(db, "SELECT * FROM linkgate.spot_check(%s, %s, 'seed')", [TABLE, size])
    return Counter(row["link_key"]["source_id"][0] for row in rows)


def counted(db):
    query = "SELECT count(value) FROM linkgate.outcomes WHERE superseded_by IS NULL"
    return scalar(db, query)


def test_labels_follow_the_false_links_only_under_a_cardinality(db):
    assert drawn(db, 10) == {}
    claim_pairs(db, "a", 40, 97)
    claim_pairs(db, "b", 40, 75)
    assert drawn(db, 10) == {"a": 5, "b": 5}
    label(db, "a", range(6), "success")
    label(db, "b", range(4), "success")
    label(db, "b", range(4, 6), "failure")
    assert drawn(db, 10) == {"b": 10}
    assert drawn(db, 1000) == {"a": 34, "b": 34}
    set_table(db, cardinality="many_to_many")
    assert drawn(db, 10) == {"a": 5, "b": 5}


def test_ties_take_a_fifth_of_the_sheet_and_move_no_factor(db):
    claim_pairs(db, "a", 500, 97)
    claim_pairs(db, "x", 12, 97, targets="tu")
    reconcile(db, TABLE, "This closes the ties' review items")
    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        assert drawn(db, 10) == {"a": 8, "x": 2}

    label(db, "x", range(12), "failure")
    on_pair(db, "record_outcome", "x0", "tx0", "success")
    assert (counted(db), scalar(db, "SELECT linkgate.calibrate()")["cycles"]) == (0, [])
    reconcile(db, TABLE, "After the spot check")
    assert {("x0", "tx0"), ("x1", "ux1")} <= published(db)


def test_a_matcher_cannot_escape_calibration_by_tying(db):
    claim_pairs(db, "x", 70, 97, targets="tu")
    label(db, "x", range(30), "failure")
    label(db, "x", range(30, 60), "failure")
    assert counted(db) == 20
    assert scalar(db, "SELECT linkgate.calibrate()")["cycles"][0]["move"] == "tighten"
