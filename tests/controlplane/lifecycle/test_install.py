from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from linkgate.database import connect, scalar
from linkgate.errors import NoDatabase, Refused
from linkgate.lifecycle import releases
from linkgate.lifecycle.install import install
from linkgate.lifecycle.status import status
from linkgate.lifecycle.uninstall import uninstall
from linkgate.server import cluster, temporary_server
from tests.controlplane.lifecycle.releases import make_newer, make_older, other_release
from tests.support.clusters import until
from tests.support.ddl import drift, outcome
from tests.support.links import TABLE, claim, events, insert, stored, submit
from tests.support.schemas import schema_of
from tests.support.servers import SETTINGS, temporary_database

LEFT_BEHIND = """SELECT (SELECT count(*) FROM pg_roles WHERE rolname LIKE 'linkgate%'),
                        (SELECT count(*) FROM pg_extension WHERE extname <> 'plpgsql'),
                        to_regnamespace('linkgate')"""


def test_an_upgrade_equals_a_fresh_install(server, empty_database, tmp_path, cli):
    with connect(empty_database) as db:
        with other_release(tmp_path, "0.0.1", make_older):
            install(db, starter=True)
        insert(db, claim(1))
        before = status(db)
        assert (before.drift, before.same_release) == ([], False)
        assert "0.0.1" in before.warnings[0]

        with other_release(tmp_path, "99.0", make_newer), temporary_database(server) as fresh:
            upgraded = install(db)
            with connect(fresh) as connection:
                install(connection, starter=True)
            assert schema_of(server, empty_database) == schema_of(server, fresh)
        assert (upgraded.migrations, upgraded.code_changed) == (["migrations/9999_new.sql"], True)
        assert (insert(db, claim(2), claim(3, 10)), drift(db)) == (1, [])
        assert cli("verify", "--dsn", empty_database).exit_code == 0
        with pytest.raises(Refused, match="newer"):
            install(db)


def test_a_newer_package_is_refused_with_the_same_migrations(db, tmp_path, monkeypatch):
    with other_release(tmp_path, "0.10.0"):
        install(db)
    monkeypatch.setattr(releases, "version", lambda package: "0.9.0")
    with pytest.raises(Refused, match=r"newer or different linkgate \(0\.10\.0\)"):
        install(db)


def test_a_repeat_waits_for_no_writer_and_an_upgrade_does(db, dsn, tmp_path):
    with connect(dsn) as writer:
        with writer.transaction():
            insert(writer, claim(1))
            again = install(db, starter=True, patience=0)
            assert (again.code_changed, again.repairs) == (False, [])
            with other_release(tmp_path, "1.0"), pytest.raises(Refused, match="held a lock"):
                install(db, patience=0)
        assert len(events(db, "install")) == 1


def test_no_statement_straddles_an_upgrade(db, dsn, tmp_path, cli):
    """Both writers start under the old code, and reach the table under the new."""

    def add_a_slow_migration(sql, python):
        # The installer rehearses on an empty lineage, so only the real run waits.
        (sql / "migrations" / "9999_slow.sql").write_text(
            "SET LOCAL lock_timeout = 0;"
            " SELECT pg_advisory_xact_lock(1) FROM linkgate.lineage LIMIT 1"
        )

    waiting = "SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted"
    with connect(dsn) as plain, connect(dsn) as submitter, ThreadPoolExecutor() as pool:
        insert(plain, claim(1))
        submit(submitter, claim(2))
        with other_release(tmp_path, "1.0", add_a_slow_migration):
            with connect(dsn) as brake:
                brake.execute("SELECT pg_advisory_lock(1)")
                upgrade = pool.submit(install, db)
                until(lambda: scalar(brake, f"{waiting} AND locktype = 'advisory'"))
                writes = [pool.submit(insert, plain, claim(3))]
                writes.append(pool.submit(submit, submitter, claim(4)))
                until(lambda: scalar(brake, waiting) >= 3 or any(w.done() for w in writes))
            upgrade.result()
        assert writes[0].result() == 1
        assert isinstance(writes[1].exception(), psycopg.errors.SerializationFailure)
        assert submit(submitter, claim(4))["status"] == "PASSED"
    epoch = events(db, "install")[-1]["id"]
    assert stored(db, 3)["link_stamp"].startswith(f"[{epoch},")
    assert cli("verify").exit_code == 0


def test_a_server_without_plpython_is_left_as_it_was(monkeypatch):
    bare = [
        program.parents[1]
        for program in Path("/usr/lib/postgresql").glob("1[5-8]/bin/postgres")
        if not (program.parents[1] / "lib" / "plpython3.so").exists()
    ]
    if not bare:
        pytest.skip("There is no Debian PostgreSQL here that lacks plpython3u.")
    monkeypatch.setattr(cluster, "installation", lambda version: bare[0])
    with temporary_server(int(bare[0].name), SETTINGS) as server, connect(server.dsn()) as db:
        with pytest.raises(NoDatabase, match=f"postgresql-plpython3-{bare[0].name}"):
            install(db)
        assert db.execute(LEFT_BEHIND).fetchone() == (0, 0, None)


def test_only_a_superuser_installs_or_uninstalls(role):
    admin = role("linkgate_admin")
    for command in (install, uninstall):
        with pytest.raises(NoDatabase, match="as a superuser"):
            command(admin)


def test_a_failure_at_the_last_step_leaves_nothing(empty_database):
    with connect(empty_database) as db:
        db.execute(f"CREATE SCHEMA db2; CREATE TABLE {TABLE} (id int)")
        with pytest.raises(psycopg.Error, match="cannot be guarded"):
            install(db, starter=True)
        assert db.execute(LEFT_BEHIND).fetchone()[1:] == (0, None)
        db.execute("CREATE SCHEMA linkgate")
        with pytest.raises(Refused, match="does not own"):
            install(db)


def test_uninstall_keeps_rows_and_the_lineage_for_a_later_install(db, cli):
    insert(db, claim(1), claim(2, 10))
    db.execute("CALL linkgate.tick()")
    db.execute("CREATE VIEW public.report AS SELECT id FROM linkgate.review_queue")
    refused = cli("uninstall")
    assert (refused.exit_code, "public.report" in refused.output, drift(db)) == (1, True, [])
    db.execute("DROP VIEW public.report")

    assert cli("uninstall").exit_code == 0
    assert insert(db, claim(3, 10)) == 1
    assert outcome(db, "DELETE FROM linkgate.lineage") == "LG003"
    verified = cli("verify")
    assert (cli("status").exit_code, verified.exit_code) == (3, 0), verified.output

    assert cli("install").exit_code == 0
    assert (drift(db), status(db).tables[1].unadopted) == ([], 2)
    assert (insert(db, claim(4), claim(5, 10)), cli("verify").exit_code) == (1, 0)

    db.execute("CREATE TABLE public.archive AS SELECT lineage FROM linkgate.lineage")
    assert "public.archive" in cli("uninstall", "--drop-lineage").output
    db.execute("DROP TABLE public.archive")
    assert cli("uninstall", "--drop-lineage").exit_code == 0
    assert [stored(db, n)["confidence_score"] for n in (1, 3, 4)] == [90, 10, 90]
    traces = """SELECT count(*) FROM pg_shdepend WHERE pg_get_userbyid(refobjid) LIKE 'linkgate%'
                AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())"""
    assert (scalar(db, traces), scalar(db, "SELECT count(*) FROM pg_event_trigger")) == (0, 0)
    assert cli("uninstall").exit_code == 3
