import random

import psycopg
import pytest

from linkgate.database import records, scalar
from linkgate.plpython.pg.errors import SHEDS_HISTORY
from tests.support.ddl import drift, outcome
from tests.support.entities import LINKS, entities, entity, guard, link
from tests.support.links import TABLE, claim, deploy, insert, key, queue
from tests.support.outcomes import record

MUSEUMS = {TABLE: {"cardinality": "one_to_one", "dataset": "prefix", "symmetric": True}}


def conflicts(db):
    return records(db, "SELECT * FROM linkgate.entity_conflicts ORDER BY link_table, entity_id")


def test_an_entity_is_named_for_its_lowest_record_and_holds_only_published_links(db):
    deploy(db, tables=MUSEUMS)
    assert entities(db) == entity(db, "b:1") == {}
    link(db, ("c:1", "b:1"), ("c:1", "d:1"), ("b:2", "plain"))
    insert(db, claim(1, 30))
    one = {"b:1": [("b", "b:1"), ("c", "c:1"), ("d", "d:1")]}
    assert entity(db, "d:1") == entity(db, "b:1", "b") == one
    assert entity(db, "a:1") == entity(db, "b:1", "c") == entity(db, None) == {}
    rows = db.execute(f"SELECT * FROM {TABLE}_entities WHERE entity_id = 'b:2'")
    assert set(rows) == {("b:2", "b:2", "b"), ("b:2", "plain", None)}
    link(db, ("e:1", "d:1"))
    assert list(entity(db, "e:1")) == ["b:1"]


def test_equal_ids_at_ends_that_share_none_are_two_records(db):
    guard(db, "a integer, b bigint")
    link(db, (10, 7), (9, 7), (7, 8), table=LINKS, columns="ab")
    nine, seven = [("a", "10"), ("a", "9"), ("b", "7")], [("a", "7"), ("b", "8")]
    assert entities(db, LINKS) == {"9": nine, "7": seven}
    assert entity(db, "7", "b", LINKS) == entity(db, "10", table=LINKS) == {"9": nine}
    with pytest.raises(psycopg.Error, match="Give its dataset too: a, b"):
        entity(db, "7", table=LINKS)
    for no_integer in ("seven", "9" * 19, "", "09"):
        assert entity(db, no_integer, table=LINKS) == {}


@pytest.mark.parametrize(
    ("columns", "others", "settings", "rows", "expected"),
    [
        (
            "a int, b int",
            "x text NOT NULL, y text NOT NULL",
            {"dataset": ["x", "y"]},
            [(1, 1, "moma", "nga"), (1, 2, "nga", "w:a")],
            {"moma:1": [("moma", "1"), ("nga", "1"), ("w:a", "2")]},
        ),
        (
            "a text, b text, x text, y text",
            "",
            {"ends": [["x", "a"], ["y", "b"]], "dataset": ["x", "y"]},
            [("b:1", "2", "a", "z"), ("1", "3", "a:b", "z")],
            {"a:b:1": [("a", "b:1"), ("z", "2")], '"a:b":1': [("a:b", "1"), ("z", "3")]},
        ),
        (
            "a text, b int, x uuid",
            "",
            {"ends": [["a", "b"], ["x"]]},
            [('é"', 1, "0" * 32)],
            {
                '["é\\"", "1"]': [
                    ("a+b", '["é\\"", "1"]'),
                    ("x", "00000000-0000-0000-0000-" + "0" * 12),
                ]
            },
        ),
        (
            "a date, b numeric",
            "",
            {},
            [("2020-03-04", "1.50")],
            {"2020-03-04": [("a", "2020-03-04"), ("b", "1.5")]},
        ),
        (
            "a text, b text",
            "",
            {"symmetric": True},
            [("q", "p")],
            {"p": [(None, "p"), (None, "q")]},
        ),
    ],
)
def test_ends_of_any_shape(db, columns, others, settings, rows, expected):
    guard(db, columns, others, **settings)
    link(db, *rows, table=LINKS, columns="abxy"[: len(rows[0])])
    db.execute("SET DateStyle = German")
    assert (entities(db, LINKS), drift(db)) == (expected, [])
    for id, members in expected.items():
        for dataset, member in members:
            assert entity(db, member, dataset, LINKS) == {id: members}


@pytest.mark.parametrize("settings", [{}, {"dataset": "prefix"}])
def test_the_view_and_the_function_agree_with_a_plain_search(db, settings):
    deploy(db, tables={TABLE: settings})
    rng = random.Random(13)
    pairs = {(f"a:{rng.randrange(150)}", f"b:{rng.randrange(150)}") for _ in range(170)}
    pairs |= {(f"a:c{n}", f"b:c{n + step}") for n in range(30) for step in (0, 1)}
    link(db, *sorted(pairs))
    groups = []
    for pair in pairs:
        touched = [group for group in groups if group & set(pair)]
        groups = [group for group in groups if group not in touched] + [set(pair).union(*touched)]
    found = entities(db)
    assert {id: {r for _, r in rows} for id, rows in found.items()} == {min(g): g for g in groups}
    for group in groups:
        assert entity(db, max(group)) == {min(group): found[min(group)]}


def test_one_entity_is_found_without_reading_the_table(db):
    deploy(db, tables={TABLE: {"dataset": "prefix"}})
    link(db, *((f"a:{n}", f"b:{n}") for n in range(3000)), ("b:5", "c:5"))
    db.execute(f"ANALYZE {TABLE}")
    read = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
              WHERE relid = %s::regclass"""
    with db.transaction():
        before = scalar(db, read, [TABLE])
        assert len(entity(db, "c:5")["a:5"]) == 3
        assert 0 < scalar(db, read, [TABLE]) - before < 10


def test_entities_show_no_more_than_the_published_view(db, role):
    link(db, ("a:1", "b:1"), ("a:2", "b:1"), ("a:2", "b:2"))
    deploy(db, tables=MUSEUMS)
    reader, writer = role("linkgate_reader"), role("writer")
    assert len(conflicts(reader)) == 1
    for statement in (f"TABLE {TABLE}_entities", f"SELECT linkgate.entity('{TABLE}', NULL)"):
        assert outcome(writer, statement) == "42501"
    db.execute(
        f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY own ON {TABLE} USING"
        f" (source_id = 'a:1' AND current_user = '{reader.info.user}')"
    )
    assert entities(reader) == entity(reader, "b:1") == {"a:1": [("a", "a:1"), ("b", "b:1")]}
    assert conflicts(reader) == []
    assert entities(role("linkgate_reader")) == {}


def test_a_conflict_names_the_weakest_link_on_the_chain(db):
    deploy(db, tables=MUSEUMS)
    chain = [("a:1", "b:1", 95), ("b:1", "c:1", 70), ("c:1", "a:2", 90)]
    link(db, *chain, ("b:1", "d:1", 55), ("a:3", "b:3"), ("b:3", "c:3"), ("c:3", "a:3"))
    assert conflicts(db) == [
        {
            "link_table": TABLE,
            "entity_id": "a:1",
            "records": {"a": ["a:1", "a:2"]},
            "weakest_link": {"source_id": "b:1", "target_id": "c:1"},
            "score": 70,
        }
    ]
    deploy(db, tables={TABLE: {"cardinality": "many_to_many"}})
    assert conflicts(db) == []


def test_reconcile_queues_the_weakest_link_and_a_false_one_joins_nothing(db, cli):
    deploy(db, tables=MUSEUMS)
    link(db, ("a:1", "b:1", 70), ("b:1", "c:1"), ("c:1", "a:2"))
    assert cli("reconcile", "--table", TABLE, "--apply", "-m", "Settle").exit_code == 0
    assert [(item["link_key"], item["reason"]) for item in queue(db)] == [
        (key(), "entity_conflict")
    ]
    record(db, 1, "failure")
    assert (list(entities(db)), entity(db, "a:1"), conflicts(db)) == (["a:2"], {}, [])


def test_a_dataset_outside_the_key_cannot_change(db):
    guard(db, "a int, b int", "x text NOT NULL, y text NOT NULL", dataset=["x", "y"])
    link(db, (1, 1, "moma", "nga"), table=LINKS, columns="abxy")
    assert outcome(db, f"UPDATE {LINKS} SET y = 'whitney'") == SHEDS_HISTORY


def test_many_records_may_point_at_one(db):
    deploy(db, tables={TABLE: {"cardinality": "many_to_one", "dataset": "prefix"}})
    link(db, ("a:1", "b:1"), ("a:2", "b:1"), ("b:1", "c:1"))
    assert conflicts(db) == []
    link(db, ("a:1", "c:2", 60))
    assert [(each["records"], each["score"]) for each in conflicts(db)] == [
        ({"c": ["c:1", "c:2"]}, 60)
    ]
