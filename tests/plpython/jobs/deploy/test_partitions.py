import psycopg
import pytest

from linkgate.lifecycle.detaching import attach, detach
from tests.support.ddl import assert_refused, drift
from tests.support.links import claim, events, insert

TABLE = "db2.parts"


@pytest.fixture
def parts(owner, guarded):
    guarded(TABLE, "source_id text, target_id text", then="PARTITION BY LIST (source_id)")
    owner.execute(f"CREATE TABLE db2.one PARTITION OF {TABLE} FOR VALUES IN ('a:1')")
    insert(owner, claim(1), table="db2.one")


def test_later_partitions_are_guarded_at_every_level(db, owner, parts):
    owner.execute(
        f"""CREATE TABLE db2.two (LIKE {TABLE}) PARTITION BY HASH (target_id);
            CREATE TABLE db2.two_all PARTITION OF db2.two FOR VALUES WITH (MODULUS 1, REMAINDER 0);
            ALTER TABLE {TABLE} ATTACH PARTITION db2.two FOR VALUES IN ('a:2', 'a:3')"""
    )
    assert insert(owner, claim(2), claim(3, 10), table="db2.two_all") == 1
    assert [e["link_table"] for e in events(db, "application")].count(TABLE) == 2
    assert_refused(owner, ["TRUNCATE db2.two_all", "TRUNCATE db2.one"], "LG002")
    assert drift(db) == []


def test_no_rows_come_or_go_with_a_partition(db, owner, parts):
    owner.execute(
        f"CREATE TABLE db2.filled (LIKE {TABLE});"
        " INSERT INTO db2.filled (source_id, target_id) VALUES ('x', 'y')"
    )
    assert_refused(
        owner,
        [
            f"ALTER TABLE {TABLE} ATTACH PARTITION db2.filled DEFAULT",
            f"ALTER TABLE {TABLE} DETACH PARTITION db2.one",
            "DROP TABLE db2.one",
            "ALTER TABLE db2.one DISABLE TRIGGER USER",
            'ALTER TABLE db2.one DISABLE TRIGGER "~linkgate_judge"',
            'DROP TRIGGER "~linkgate_inserted" ON db2.one',
            'CREATE TRIGGER "~z" BEFORE INSERT ON db2.one FOR EACH ROW EXECUTE FUNCTION db2.pass()',
            "ALTER TABLE db2.one SET UNLOGGED",
            f"CREATE UNLOGGED TABLE db2.lost PARTITION OF {TABLE} DEFAULT",
        ],
    )
    with pytest.raises(psycopg.Error, match="CONCURRENTLY"):
        owner.execute(f"ALTER TABLE {TABLE} DETACH PARTITION db2.one CONCURRENTLY")
    db.execute(
        "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing"
    )
    # The key's unique index, which cannot be dropped, rules this out.
    foreign = f"CREATE FOREIGN TABLE db2.far PARTITION OF {TABLE} DEFAULT SERVER nowhere"
    assert_refused(db, [foreign], "42809")
    assert drift(db) == []


def test_a_partition_added_while_detached_refuses_writes_too(db, owner, parts):
    detach(db, TABLE, "repartition")
    owner.execute(f"CREATE TABLE db2.spare PARTITION OF {TABLE} DEFAULT")
    writes = [f"INSERT INTO {name} VALUES ('x', 'y')" for name in (TABLE, "db2.spare")]
    assert_refused(owner, writes, "LG012")
    attach(db, TABLE, "done")
    assert (insert(owner, claim(2), claim(3, 10), table=TABLE), drift(db)) == (1, [])


def test_an_empty_partition_can_leave(db, owner, parts):
    owner.execute(f"CREATE TABLE db2.spare PARTITION OF {TABLE} DEFAULT")
    owner.execute("ALTER TABLE db2.one RENAME TO first")
    owner.execute(f"ALTER TABLE {TABLE} DETACH PARTITION db2.spare")
    owner.execute("TRUNCATE db2.spare; DROP TABLE db2.spare")
    assert drift(db) == []
