"""What a deploy keeps on a table for its ends: the view of its entities, and indexes."""

import psycopg
import pytest

from linkgate.database import scalar
from linkgate.lifecycle.detaching import attach, detach
from linkgate.lifecycle.install import install
from linkgate.lifecycle.status import status
from linkgate.lifecycle.uninstall import uninstall
from linkgate.plpython.rules.policy import parse
from linkgate.policy.plan import plan
from tests.support.ddl import assert_refused, drift, outcome
from tests.support.entities import LINKS, entities, guard, link
from tests.support.links import TABLE, deploy
from tests.support.tampering import guard_off

VIEW = f"{TABLE}_entities"


def added_indexes(db):
    query = "SELECT indexname, indexdef FROM pg_indexes WHERE indexname ^@ 'linkgate_end_'"
    return {definition.split("btree ")[1]: name for name, definition in db.execute(query)}


def planned(db, table, **settings):
    document = scalar(db, "SELECT document FROM linkgate.policies ORDER BY version DESC")
    document["tables"][table] = document["tables"].get(table, {}) | settings
    return plan(db, parse(document))


def test_the_view_is_guarded_checked_and_repaired(db, owner):
    assert_refused(
        db,
        [
            f"DROP VIEW {VIEW}",
            f"ALTER VIEW {VIEW} RENAME TO other",
            f"ALTER VIEW {VIEW} SET SCHEMA public",
            f"ALTER VIEW {VIEW} OWNER TO {owner.info.user}",
            f"ALTER VIEW {VIEW} RESET (security_barrier)",
            f"REVOKE SELECT ON {VIEW} FROM linkgate_reader",
            f"CREATE OR REPLACE VIEW {VIEW} WITH (security_barrier = true) AS"
            " SELECT 'a' AS entity_id, 'b' AS record, 'c' AS dataset",
        ],
    )
    for damage in (f"DROP VIEW {VIEW}", f"ALTER VIEW {VIEW} OWNER TO {owner.info.user}"):
        with guard_off(db):
            db.execute(damage)
        assert ["entity_links_entities" in each for each in drift(db)] == [True]
        install(db)
        assert (drift(db), list(entities(db))) == ([], ["a:1"])


def test_grants_and_dependent_views_outlive_every_change(db, role):
    guard(db, "a integer, b integer", "x text NOT NULL, y text NOT NULL")
    link(db, (1, 2, "m", "n"), table=LINKS, columns="abxy")
    user = role()
    db.execute(
        f"GRANT USAGE ON SCHEMA db2 TO {user.info.user};"
        f"GRANT SELECT ON {LINKS}_entities TO {user.info.user};"
        f"GRANT SELECT (a) ON {LINKS}_published TO {user.info.user} WITH GRANT OPTION;"
        f"CREATE VIEW db2.mine AS TABLE {LINKS}_entities"
    )
    db.execute(f"ALTER TABLE {LINKS} ALTER a TYPE bigint")
    deploy(db, tables={LINKS: {"dataset": ["x", "y"]}})
    detach(db, LINKS, "retype")
    assert outcome(user, f"TABLE {LINKS}_entities") == "LG012"
    db.execute(f"ALTER TABLE {LINKS} ALTER b TYPE text, ALTER x TYPE varchar(9)")
    attach(db, LINKS, "retyped")
    assert entities(user, LINKS) == {"m:1": [("m", "1"), ("n", "2")]}
    deploy(db, tables={LINKS: {"dataset": None}})
    assert scalar(db, "SELECT count(*) FROM db2.mine") == 2
    may_grant = "SELECT has_column_privilege(%s, 'a', 'SELECT WITH GRANT OPTION')"
    assert (scalar(user, may_grant, [f"{LINKS}_published"]), drift(db)) == (True, [])
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="mine"):
        deploy(db, tables={LINKS: None})


@pytest.mark.parametrize(
    ("kind", "definition"), [("TABLE", "()"), ("VIEW", "AS SELECT 1"), ("TYPE", "AS ENUM ()")]
)
def test_a_name_that_is_taken_is_left_to_its_owner(db, kind, definition):
    name = f"{LINKS}_entities"
    db.execute(f"CREATE {kind} {name} {definition}")
    guard(db, "a text, b text")
    assert "links_entities is taken" in planned(db, LINKS, on_delete="record").notes[0]
    assert f"{LINKS} has no view of its entities" in status(db).warnings[-1]
    detach(db, LINKS, "migrate")
    attach(db, LINKS, "migrated")
    uninstall(db)
    install(db)
    db.execute(f"DROP {kind} {name}")
    assert drift(db) == []
    install(db)
    assert (entities(db, LINKS), outcome(db, f"DROP VIEW {name}")) == ({}, "LG009")


def test_the_view_comes_and_goes_with_the_ends(db):
    guard(db, "a text, b text, c text")
    exists = f"SELECT to_regclass('{LINKS}_entities') IS NOT NULL"
    assert not scalar(db, exists)
    with pytest.raises(psycopg.Error, match="Give its `ends`"):
        db.execute(f"SELECT linkgate.entity('{LINKS}', 'x')")
    deploy(db, tables={LINKS: {"ends": [["b", "a"], ["c"]]}})
    assert (scalar(db, exists), list(added_indexes(db))) == (True, ["(c)"])
    deploy(db, tables={LINKS: {"ends": None}})
    assert (scalar(db, exists), added_indexes(db), drift(db)) == (False, {}, [])


@pytest.mark.parametrize(
    "settings",
    [
        {"cardinality": "many_to_one"},
        {"ends": [["source_id"], ["target_id"]]},
        {"dataset": "prefix"},
        {"symmetric": True},
    ],
)
def test_only_a_table_that_speaks_of_its_ends_gets_an_index(db, settings):
    assert added_indexes(db) == {}
    deploy(db, tables={TABLE: settings})
    assert list(added_indexes(db)) == ["(target_id)"]
    deploy(db, tables={TABLE: None})
    assert (added_indexes(db), scalar(db, "SELECT to_regclass(%s)", [VIEW])) == ({}, None)


def test_an_ends_last_index_cannot_be_dropped(db):
    db.execute(f"CREATE INDEX partial ON {TABLE} (target_id) WHERE id > 5")
    deploy(db, tables={TABLE: {"cardinality": "one_to_one"}})
    ours = added_indexes(db)["(target_id)"]
    assert outcome(db, f"DROP INDEX db2.{ours}") == "LG009"
    with pytest.raises(psycopg.Error, match="cannot undo CONCURRENTLY"):
        db.execute(f"DROP INDEX CONCURRENTLY db2.{ours}")
    db.execute(f"CREATE INDEX mine ON {TABLE} (target_id, id)")
    db.execute(f"DROP INDEX CONCURRENTLY db2.{ours}")
    assert (install(db).repairs, added_indexes(db)) == ([], {})


def test_partitions_come_and_go_with_the_index(db):
    guard(db, "a text, b text", then="PARTITION BY LIST (a)", cardinality="one_to_one")
    db.execute(f"CREATE TABLE db2.part PARTITION OF {LINKS} DEFAULT")
    link(db, ("p", "q"), table=LINKS, columns="ab")
    assert (list(entities(db, LINKS)), drift(db)) == (["p"], [])
    assert "It is partitioned" in planned(db, LINKS, symmetric=True).obstacles[0]
    assert outcome_of_deploy(db, symmetric=True).sqlstate == "LG008"


def outcome_of_deploy(db, table=LINKS, **settings):
    with pytest.raises(psycopg.Error) as raised:
        deploy(db, tables={table: settings})
    return raised.value


def test_columns_that_do_not_fit_the_ends_are_named_with_their_cure(db):
    guard(db, "a text, b integer", "x text")
    settings = {"dataset": ["x", "y"], "symmetric": True}
    problems = outcome_of_deploy(db, **settings).diag.message_detail.splitlines()
    assert [each.split(":")[0] for each in problems] == [
        "Dataset column x allows nulls",
        "Dataset column y is missing",
        "symmetric needs ends of matching types, but a is text and b is integer",
    ]
    assert problems[0] in planned(db, LINKS, **settings).obstacles[0]
    detach(db, LINKS, "mend")
    for each in problems:
        db.execute(each.split(": ")[1])
    attach(db, LINKS, "mended")
    deploy(db, tables={LINKS: settings})
    alter = f"ALTER TABLE {LINKS}"
    assert_refused(db, [f"{alter} ALTER x DROP NOT NULL", f"{alter} RENAME y TO z"])
    assert outcome(db, f"{alter} ALTER x TYPE text USING 'other'") == "0A000"


@pytest.mark.parametrize("settings", [{"cardinality": "one_to_many"}, {"symmetric": True}])
def test_a_shard_refuses_what_needs_links_of_other_shards(db, settings):
    become = "SELECT linkgate._become_shard('east', 0, 2)"
    with db.transaction(force_rollback=True):
        deploy(db, tables={TABLE: settings})
        with pytest.raises(psycopg.Error, match="could lie on different shards"):
            db.execute(become)
    db.execute(become)
    assert "could lie on different shards" in str(outcome_of_deploy(db, TABLE, **settings))
    assert "could lie on different shards" in planned(db, TABLE, **settings).obstacles[0]
    with pytest.raises(psycopg.Error, match="only some of an entity's links"):
        entities(db)
