"""The worker's loop: its schedule, its failures and its end."""

import json

import pytest
from click.testing import CliRunner
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.types.json import Jsonb

from linkgate.audit.checkpoints import read_checkpoint
from linkgate.audit.notes import generate_key
from linkgate.cli import main
from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.server import temporary_server
from tests.support.links import TABLE, claim, insert, key
from tests.support.servers import SETTINGS, VERSION
from tests.support.tampering import set_guard


def is_sealed(db):
    return not scalar(db, "SELECT count(*) FROM linkgate.unsealed")


def record_failures(db, links):
    insert(db, *(claim(n) for n in links))
    outcomes = [{"key": key(n), "outcome": "failure"} for n in links]
    db.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(outcomes)])


def test_once_calibrates_and_seals_as_an_admin_and_idles_without_writing(
    cli, db, dsn, role, empty_database
):
    record_failures(db, range(20))
    admin = role("linkgate_admin").info
    login = make_conninfo(dsn, user=admin.user, password=admin.password)
    options = ["worker", "--once", "--json", "--dsn", login, "--db1-dsn", empty_database]
    done = json.loads(cli(*options).stdout)
    assert done["calibrate"] == {"outcomes": 20, "cycles": 1, "anomalies": 0, "error": None}
    assert done["seal"]["events"] == scalar(db, "SELECT count(*) FROM linkgate.lineage")

    read_only = "-c default_transaction_read_only=on"
    idle = [
        make_conninfo(each, options=read_only, target_session_attrs="any")
        for each in (login, empty_database)
    ]
    assert cli("worker", "--once", "--dsn", idle[0], "--db1-dsn", idle[1]).exit_code == 0


def test_a_failing_job_fails_the_run_but_not_the_others(cli, db):
    record_failures(db, range(20))
    set_guard(db, "DISABLE")
    db.execute("ALTER FUNCTION linkgate.calibrate RENAME TO missing")
    result = cli("worker", "--once")
    assert result.exit_code != 0
    assert "calibrate failed" in result.stderr
    assert is_sealed(db)


@pytest.mark.parametrize(
    "form",
    [
        "host={folder} password=hunter2",
        "host={folder} password=x hunter2",
        "postgresql://me:hunter2@/db1?host={folder}",
        "postgresql://me:a@hunter2@/db1?host={folder}",
        "postgresql://me:hunter2/a@/db1?host={folder}",
        "postgresql://me:hunter2%zz@/db1?host={folder}",
    ],
)
def test_no_error_repeats_a_password(form, tmp_path):
    dsn = form.format(folder=tmp_path)
    result = CliRunner().invoke(main, ["worker", "--once", "--dsn", dsn, "--db1-dsn", dsn])
    assert result.exit_code in (2, 3)
    assert "Error" in result.output
    assert "hunter2" not in result.output


def test_two_workers_outlast_lost_connections_and_a_blocked_job(db, dsn, worker, until, tmp_path):
    signing = generate_key(tmp_path / "audit.key", "example.org/links")
    folder = tmp_path / "checkpoints"
    options = ["--checkpoint-key", tmp_path / "audit.key", "--checkpoint-dir", folder]
    workers = [worker(dsn, *options, "--checkpoint-interval", "0.1") for _ in range(2)]

    def is_signed():
        events = scalar(db, "SELECT count(*) FROM linkgate.lineage")
        files = list(folder.glob("*.checkpoint"))
        return files and read_checkpoint(folder, signing.public).size == events

    until(is_signed)
    backends = (
        "FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'linkgate worker'"
    )
    until(lambda: scalar(db, f"SELECT count(*) {backends}") == 6)
    db.execute(f"SELECT pg_terminate_backend(pid) {backends}")
    until(lambda: all("seal works again" in each.log() for each in workers))
    waiting = "SELECT count(*) FROM linkgate.outcome_inbox"
    with connect(dsn) as deploying, deploying.transaction():
        deploying.execute("SELECT FROM linkgate.locks WHERE name LIKE 'policy%' FOR UPDATE")
        record_failures(db, range(20))
        until(is_signed)
        assert scalar(db, waiting) == 20
    until(lambda: not scalar(db, waiting) and is_signed())
    assert scalar(db, "SELECT count(*) FROM linkgate.lineage WHERE kind = 'intake'") == 1

    with connect(dsn) as sealer, sealer.transaction():
        sealer.execute("SELECT FROM linkgate.locks WHERE name = 'seals' FOR UPDATE")
        insert(db, claim(99))
        blocked = (
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        until(lambda: scalar(db, blocked) == 2)
        for each in workers:
            each.terminate()
        assert [each.wait(30) for each in workers] == [0, 0]
        until(lambda: not scalar(db, blocked))
    for each in workers:
        assert each.log().endswith("stopped\n")


def test_it_follows_a_failover_that_loses_seals(db1, empty_database, worker, until):
    def delivered():
        if scalar(db1, "SELECT to_regclass('linkgate_db1.claims')"):
            select = "SELECT link_key ->> 'source_id' FROM linkgate_db1.claims ORDER BY 1"
            return [name for (name,) in db1.execute(select)]
        return []

    with (
        temporary_server(VERSION, SETTINGS) as primary,
        temporary_server(VERSION, start=False) as standby,
    ):
        with connect(primary.dsn()) as db:
            install(db, starter=True)
            insert(db, claim(1, 30))
            standby.clone(primary.dsn(), "--no-sync")
            (standby.data_directory / "standby.signal").touch()  # it receives nothing more
            standby.start(SETTINGS)
            servers = [conninfo_to_dict(each.dsn()) for each in (standby, primary)]
            both = {part: ",".join(each[part] for each in servers) for part in ("host", "port")}
            process = worker(make_conninfo(primary.dsn(), **both), "--db1-dsn", empty_database)
            insert(db, claim(2, 30))
            until(lambda: delivered() == ["a:1", "a:2"])
        primary.stop("immediate")
        with connect(standby.dsn()) as db:
            db.execute("SELECT pg_promote()")
            insert(db, claim(3, 30))
            until(lambda: delivered() == ["a:1", "a:2", "a:3"])
        until(lambda: "read them all again" in process.log())
