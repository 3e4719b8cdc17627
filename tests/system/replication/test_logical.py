"""Read copies made as docs/replication.md says."""

import json
import secrets
from contextlib import ExitStack

import psycopg
import pytest
from psycopg import sql

from linkgate.database import scalar
from linkgate.lifecycle.install import install
from tests.support.clusters import linkgate, node, until
from tests.support.links import TABLE, audit, claim, deploy, insert, key, queue, stored, upsert
from tests.support.outcomes import calibrate, judged, record

PARTS = "db2.parts"


@pytest.fixture(scope="module")
def nodes():
    with node(wal_level="logical") as source, node() as copy:
        yield source, copy


class Copy:
    def __init__(self, nodes, stack):
        self.nodes, self.name = nodes, f"links_{secrets.token_hex(4)}"
        for each in nodes:
            with each.connect() as connection:
                connection.execute(f"CREATE DATABASE {self.name}")
        self.source_dsn, self.dsn = (each.dsn(self.name) for each in nodes)
        self.source, self.db = (stack.enter_context(each.connect(self.name)) for each in nodes)
        install(self.source, starter=True)
        self.source.execute(
            f"""CREATE TABLE {PARTS} (
                source_id text, target_id text, confidence_score int, confidence_tier text,
                evidence jsonb, match_method text, last_reviewed timestamptz,
                requires_review boolean, PRIMARY KEY (source_id, target_id)
            ) PARTITION BY HASH (source_id);
            CREATE TABLE {PARTS}_0 PARTITION OF {PARTS} FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE {PARTS}_1 PARTITION OF {PARTS} FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
        )
        tables = {name: {"key": [*key()], "on_delete": "record"} for name in (TABLE, PARTS)}
        # A second judgement would make 100 into 64, and stage a 70.
        deploy(self.source, tables=tables, classes={"standard": {"ceiling": 0.8}})

    def subscribe(self, publication):
        source, copy = (each.server for each in self.nodes)
        roles = source.run("pg_dumpall", "--roles-only", "--dbname", source.dsn())
        schema = source.run("pg_dump", "--schema-only", "--dbname", source.dsn(self.name))
        for text, options in ((roles, []), (schema, ["--set=ON_ERROR_STOP=1"])):
            script = copy.directory / "script.sql"
            script.write_text(text)
            copy.run("psql", "-X", *options, "--file", script, "--dbname", copy.dsn(self.name))
        self.source.execute(f"CREATE PUBLICATION links FOR {publication}")
        self.db.execute(f"ALTER DATABASE {self.name} SET default_transaction_read_only = on")
        self.db.execute(
            sql.SQL(f"CREATE SUBSCRIPTION {self.name} CONNECTION {{}} PUBLICATION links").format(
                self.source_dsn
            )
        )
        ready = "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"
        until(lambda: scalar(self.db, ready), 120)

    def await_same(self, *tables):
        def rows(db):
            query = "SELECT array_agg(each::text ORDER BY each::text) FROM {} AS each"
            return [scalar(db, query.format(table)) for table in tables]

        until(lambda: rows(self.db) == rows(self.source))

    def unsubscribe(self):
        self.db.execute(f"DROP SUBSCRIPTION IF EXISTS {self.name}")


@pytest.fixture
def copy(nodes):
    with ExitStack() as stack:
        made = Copy(nodes, stack)
        yield made
        made.unsubscribe()


def write_before(db):
    for table in (TABLE, PARTS):
        insert(db, *(claim(n, 100) for n in range(1, 9)), claim(9, 70), table=table)


def write_after(db):
    for table in (TABLE, PARTS):
        insert(db, claim(10, 100), claim(11, 70), claim(12, 20), table=table)
        upsert(db, claim(1, 70), claim(2, 65), claim(9, 100), table=table)  # two holds and a rise
        db.execute("SELECT linkgate.approve(%s, 'right')", [queue(db)[-1]["id"]])
        db.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [table, json.dumps(key(3))])
        db.execute(f"DELETE FROM {table} WHERE source_id IN ('a:4', 'a:5')")


def assert_arrived_as_judged(copy):
    copy.await_same(TABLE, PARTS)
    for table in (TABLE, PARTS):
        scores = [(stored(copy.db, n, table) or {}).get("confidence_score") for n in range(3, 13)]
        assert scores == [None, None, None, 80, 80, 80, 80, 80, 56, None]
        assert scalar(copy.db, f"SELECT count(link_hold) FROM {table}") == 1
        assert scalar(copy.db, f"SELECT count(*) FROM {table}_published") == 8


def test_a_copy_of_the_links_alone(copy):
    write_before(copy.source)
    copy.subscribe(f"TABLE {TABLE}, {PARTS} WITH (publish_via_partition_root)")
    write_after(copy.source)
    assert_arrived_as_judged(copy)
    assert scalar(copy.db, "SELECT count(*) FROM linkgate.lineage") == 0
    with pytest.raises(psycopg.Error, match="settings is empty"):
        insert(copy.db, claim(50))
    copy.unsubscribe()
    assert "no lineage" in linkgate("takeover", "--dsn", copy.dsn, expect=1).stderr


def test_a_copy_of_everything_verifies_and_can_take_over(copy, checkpoints):
    source, db = copy.source, copy.db
    write_before(source)
    checkpoints.write(copy.source_dsn)
    copy.subscribe("ALL TABLES")
    write_after(source)
    assert_arrived_as_judged(copy)
    judged(source, range(100, 160), "failure")
    calibrate(source)
    deploy(source, gate={"score_drop": 15})
    checkpoints.write(copy.source_dsn)
    record(source, 6, "success")  # left for the copy to calibrate and seal
    copy.await_same("linkgate.lineage")
    checkpoints.verify(copy.dsn)
    assert (queue(db), audit(db)) == (queue(source), audit(source))
    linkgate("status", "--dsn", copy.dsn)

    def assert_takes_no_writes():
        for write in (lambda: insert(db, claim(50)), lambda: db.execute("SELECT linkgate.seal()")):
            with pytest.raises(psycopg.Error) as refusal:
                write()
            assert refusal.value.sqlstate == "LG013"

    assert_takes_no_writes()  # even in this session, which is not read-only
    assert "DROP SUBSCRIPTION" in linkgate("takeover", "--dsn", copy.dsn, expect=1).stderr
    copy.unsubscribe()
    assert_takes_no_writes()
    insert(source, *(claim(n, 100) for n in range(300, 400)))  # ids that the copy never sees
    used = scalar(source, "SELECT max(id) FROM linkgate.lineage")
    kept = scalar(db, "SELECT max(id) FROM linkgate.lineage")

    taken = json.loads(linkgate("takeover", "--dsn", copy.dsn, "--json").stdout)
    assert taken["sequences"] == {f"{TABLE}_id_seq": scalar(db, f"SELECT max(id) FROM {TABLE}")}
    db.execute(f"ALTER DATABASE {copy.name} RESET default_transaction_read_only")
    assert insert(db, claim(50, 70), claim(3, 70)) == 1  # the retraction came along
    with db.transaction(force_rollback=True):
        insert(db, claim(51, evidence=[]))
    assert [row["block_reason"] for row in audit(db)[-2:]] == ["retracted", "empty_evidence"]
    record(db, 50, "success")
    linkgate("worker", "--once", "--dsn", copy.dsn)
    assert scalar(db, "SELECT min(id) FROM linkgate.lineage WHERE id > %s", [kept]) > used
    checkpoints.write(copy.dsn)
    checkpoints.verify(copy.dsn)
    linkgate("status", "--dsn", copy.dsn)
