"""Holding and deciding many links at once gives what one after another would."""

import json

import psycopg
import pytest

from linkgate.database import scalar
from linkgate.policy.sweeps import rescore
from tests.support.links import (
    TABLE,
    db1,
    events,
    insert,
    on_pair,
    pair,
    published,
    queue,
    set_factor,
    set_table,
    upsert,
)

pytestmark = pytest.mark.usefixtures("verified")


def decide_items(db, action, ids):
    items = json.dumps([{"id": id} for id in ids])
    return scalar(db, "SELECT linkgate.decide_items(%s, %s, 'checked')", [action, items])


def before_update(db, body):
    db.execute(
        f"CREATE FUNCTION own() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;"
        f" CREATE TRIGGER own BEFORE UPDATE ON {TABLE} FOR EACH ROW EXECUTE FUNCTION own()"
    )


def test_items_of_every_kind_are_approved_together_and_answered_in_order(db):
    set_table(db, cardinality="one_to_one")
    insert(db, *(pair(n, n.upper(), 90) for n in "abcde"))
    upsert(db, pair("a", "A", 60), pair("b", "B", 30), pair("c", "other", 99), pair("d", "D", 20))
    on_pair(db, "record_outcome", "a", "A", "failure")
    upsert(db, pair("e", "E", 90, requires_review=True))
    ids = {item["link_key"]["source_id"]: item["id"] for item in queue(db)}

    results = decide_items(db, "approve", [ids[n] for n in "edcba"])

    assert [(each["link"], "queued_again" in each) for each in results] == [
        *[("kept", False), ("moved to DB1", False), ("swapped", False)],
        *[("moved to DB1", False), ("stored", True)],
    ]
    assert published(db) == {("c", "other"), ("e", "E")}
    insert(db, pair("b", "weaker", 25), pair("d", "weaker still", 10))
    assert db1(db)["b", "weaker"] == db1(db)["d", "weaker still"] == "outranked"


def test_one_bad_item_stops_the_call_and_not_the_command(db, cli):
    insert(db, *(pair(n, "x", requires_review=True) for n in "abcde"))
    ids = [item["id"] for item in queue(db)]
    for action, given, why in [
        ("reject", [*ids, 1], "item 1 is not open"),
        ("reject", [*ids, None], "is not open"),
        ("reject", [*ids, ids[0]], "repeated"),
        ("promote", ids, "no decision"),
    ]:
        with pytest.raises(psycopg.Error, match=why):
            decide_items(db, action, given)
    assert (decide_items(db, "retract", []), events(db, "review")) == ([], [])
    before_update(db, "IF NEW.source_id = 'c' THEN RAISE 'not c'; END IF; RETURN NEW;")

    result = cli("review", "reject", "--all", "-m", "checked", "--json")

    answer = json.loads(result.stdout)
    assert result.stdout == json.dumps(answer, indent=2) + "\n"
    assert [each["link"] for each in answer["items"]] == ["kept", "kept", None, "kept", "kept"]
    assert (result.exit_code, [item["id"] for item in queue(db)]) == (1, [ids[2]])


@pytest.mark.parametrize("dropped", ["b", "none"])
def test_a_rescore_holds_only_the_rows_that_reach_the_gate_and_leaves_them_whole(db, dropped):
    db.execute(f"ALTER TABLE {TABLE} ADD touched int DEFAULT 0")
    insert(db, pair("a", "x", 100), pair("b", "x", 100), pair("c", "x", 100, requires_review=True))
    (flagged,) = queue(db)
    skip = f"IF NEW.source_id = '{dropped}' THEN RETURN NULL; END IF;"
    before_update(db, f"{skip} NEW.touched = 1; RETURN NEW;")
    set_factor(db, 0.6)

    sweep = rescore(db, TABLE)

    items = {item["link_key"]["source_id"]: item["id"] for item in queue(db) if item["held"]}
    assert (items.keys(), items["c"]) == ({*"abc"} - {dropped}, flagged["id"])
    assert sweep.links("held") == len(events(db, "hold")) == len(items)
    assert sweep.complete == (dropped == "none")
    rows = db.execute(f"SELECT source_id, link_hold, confidence_score, touched FROM {TABLE}")
    assert sorted(rows) == [(n, items.get(n), 100, 0) for n in "abc"]


def test_a_reviewers_removal_lets_no_other_row_go_with_it(db):
    insert(db, pair("a", "x"), pair("b", "x"))
    db.execute(
        "CREATE FUNCTION tidy() RETURNS boolean LANGUAGE sql"
        f" AS $$ DELETE FROM {TABLE} WHERE source_id = 'b' RETURNING true $$;"
        f" CREATE RULE tidy AS ON DELETE TO {TABLE} WHERE OLD.source_id = 'a' DO ALSO SELECT tidy()"
    )
    with pytest.raises(psycopg.Error, match="cannot be deleted"):
        on_pair(db, "retract", "a", "x")
    assert len(published(db)) == 2
