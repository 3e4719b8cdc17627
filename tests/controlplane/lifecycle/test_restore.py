"""Dumps of one cluster, restored into another. Replicas too."""

import re
import subprocess
import time

import pytest
from click.testing import CliRunner
from psycopg.conninfo import conninfo_to_dict

from linkgate.cli import main
from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.lifecycle.status import status
from linkgate.server import temporary_server
from tests.support.ddl import assert_refused, drift
from tests.support.links import TABLE, audit, claim, deploy, insert, set_factor, stored, upsert
from tests.support.schemas import client
from tests.support.servers import SETTINGS, VERSION, temporary_database

PARTS = '"Art Data"."Entity-Links"'
LOGICAL = {"wal_level": "logical", "wal_retrieve_retry_interval": "50ms"}
PSQL = ("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1")


@pytest.fixture(scope="module")
def source(server, template):
    with temporary_database(server, template) as dsn, connect(dsn) as db:
        db.execute(
            f"""CREATE SCHEMA "Art Data"; CREATE TYPE "Art Data".method AS ENUM ('exact', 'fuzzy');
                CREATE TABLE {PARTS} (
                    source_id text, target_id text, confidence_score int, confidence_tier text,
                    evidence jsonb, match_method "Art Data".method, last_reviewed timestamptz,
                    requires_review boolean, PRIMARY KEY (source_id, target_id)
                ) PARTITION BY LIST (source_id);
                CREATE TABLE "Art Data".rest PARTITION OF {PARTS} DEFAULT"""
        )
        deploy(db, tables={PARTS: {"key": ["source_id", "target_id"]}})
        set_factor(db, 0.9)  # so that a row judged twice would show
        for table in (TABLE, PARTS):
            insert(db, claim(1), claim(2), claim(3, 10), table=table)
        upsert(db, claim(2, 60))
        db.execute("CALL linkgate.tick()")
        yield dsn


@pytest.fixture(scope="module")
def other(server, source):
    with temporary_server(VERSION, SETTINGS | LOGICAL) as running:
        roles = client(server, "pg_dumpall", "--roles-only", "--dbname", server.dsn())
        with connect(running.dsn()) as db:
            for line in roles.splitlines():
                if line.startswith(("CREATE ROLE linkgate_", "ALTER ROLE linkgate_")):
                    db.execute(line)
        yield running


@pytest.fixture
def copy(other):
    with temporary_database(other) as dsn:
        yield dsn


def dump(server, dsn, path, *options):
    client(server, "pg_dump", "--dbname", dsn, "--file", path, *options)
    return path


def verifies(dsn):
    return CliRunner().invoke(main, ["verify", "--dsn", dsn], catch_exceptions=False).exit_code == 0


def assert_it_goes_on(copy, source):
    with connect(copy) as db, connect(source) as original:
        assert drift(db) == []
        blocked = len(audit(original))
        for table in (TABLE, PARTS):
            assert stored(db, table=table) == stored(original, table=table)
            assert insert(db, claim(10), table=table) == 1
            assert_refused(db, [f"ALTER TABLE {table} DISABLE TRIGGER USER"])
            db.execute(f"ALTER TABLE {table} ADD COLUMN note text")
        with db.transaction(force_rollback=True):
            assert insert(db, claim(11, 10)) == 0
        assert (len(audit(db)), len(audit(original))) == (blocked + 1, blocked)
        db.execute("CALL linkgate.tick()")
    assert verifies(copy)


def test_a_plain_dump(server, source, other, copy, tmp_path):
    client(other, *PSQL, "--dbname", copy, "--file", dump(server, source, tmp_path / "dump.sql"))
    assert_it_goes_on(copy, source)


def test_a_custom_dump_and_again_with_clean(server, source, other, copy, tmp_path):
    path = dump(server, source, tmp_path / "dump", "--format=custom")
    client(other, "pg_restore", "--single-transaction", "--dbname", copy, path)
    with connect(copy) as db:
        insert(db, claim(10))
    again = [other.program("pg_restore"), "--clean", "--if-exists", "--dbname", copy, path]
    errors = re.findall(
        "ERROR: +(.*)", subprocess.run(again, capture_output=True, text=True).stderr
    )
    # pg_restore trips over any partition's primary key, and goes on.
    assert [each for each in errors if "inherited constraint" not in each] == []
    assert_it_goes_on(copy, source)


def test_a_parallel_dump(server, source, other, copy, tmp_path):
    path = dump(server, source, tmp_path / "dump", "--format=directory", "--jobs=3")
    client(other, "pg_restore", "--jobs=3", "--exit-on-error", "--dbname", copy, path)
    assert_it_goes_on(copy, source)


def test_a_data_only_restore(server, source, other, copy, tmp_path):
    path = dump(server, source, tmp_path / "dump", "--format=custom")
    restore = ("pg_restore", "--single-transaction", "--dbname", copy, path)
    client(other, *restore, "--schema-only")
    for options in ((), ("--disable-triggers",)):
        with pytest.raises(AssertionError, match=r"settings is empty|part of linkgate"):
            client(other, *restore, "--data-only", *options)
    with connect(copy) as db:
        db.execute("ALTER EVENT TRIGGER linkgate_guard_end DISABLE")
        client(other, *restore, "--data-only", "--disable-triggers")
        assert any("not enabled always" in each for each in drift(db))
        install(db)
    assert_it_goes_on(copy, source)


def test_a_subscriber_judges_no_row_twice(server, source, other, copy, tmp_path):
    path = dump(server, source, tmp_path / "dump", "--format=custom")
    client(other, "pg_restore", "--dbname", copy, path)
    with connect(copy) as publisher, temporary_database(other) as dsn, connect(dsn) as db:
        client(other, "pg_restore", "--schema-only", "--dbname", dsn, path)
        publisher.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        slot = conninfo_to_dict(dsn)["dbname"]
        publisher.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [slot])
        db.execute(
            f"CREATE SUBSCRIPTION {slot} CONNECTION '{copy}' PUBLICATION everything"
            " WITH (create_slot = false)"
        )
        try:
            wait(
                lambda: scalar(
                    db, "SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel"
                )
            )
            insert(publisher, claim(20))
            wait(lambda: stored(db, 20))
            assert [stored(db, n) for n in (1, 20)] == [stored(publisher, n) for n in (1, 20)]
            assert (drift(db), install(db).repairs, verifies(dsn)) == ([], [], True)
        finally:
            db.execute(f"DROP SUBSCRIPTION {slot}")
        assert drift(db) == ["SEQUENCE linkgate.event_ids: is behind the lineage"]
        install(db)
        assert insert(db, claim(21, id=100), claim(22, 10, id=101)) == 1
        assert verifies(dsn)


def test_status_on_a_standby(server, source, other, copy, tmp_path):
    client(other, *PSQL, "--dbname", copy, "--file", dump(server, source, tmp_path / "dump.sql"))
    with temporary_server(VERSION, start=False) as standby:
        standby.clone(other.dsn(), "-R", "--no-sync")
        standby.start(SETTINGS)
        with connect(standby.dsn(conninfo_to_dict(copy)["dbname"])) as db:
            db.execute("SET ROLE linkgate_auditor")
            found = status(db)
    assert (found.standby, found.drift, found.review_open) == (True, [], 1)


def wait(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
