import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

import linkgate
from linkgate.database import connect, scalar
from linkgate.server.account import Account
from tests.support.links import TABLE, audit, claim, events, queue, set_factor
from tests.support.logins import login
from tests.support.requirements import unavailable

SAVED = "save of every column: still 81"


@pytest.fixture
def writer(db, cli, role, examples):
    deployed = cli("policy", "deploy", examples / "clients/policy.toml", "-m", "Try the recipes")
    assert deployed.exit_code == 0, deployed.output
    connection = role("linkgate_auditor")
    tables = f"{TABLE}, db2.identity_matches"
    db.execute(f"GRANT SELECT, INSERT, UPDATE ON {tables} TO {connection.info.user}")
    return connection


def assert_pass_block_and_hold(db, output, *lines):
    for line in ("pass: stored as 81 VERIFIED", "audit after rollback: speculative", *lines):
        assert line in output
    assert [row["block_reason"] for row in audit(db)] == ["speculative", "score_drop"]
    assert [(item["stored_score"], item["proposed_score"]) for item in queue(db)] == [(81, 54)]
    assert len(events(db, "application")) == 1


@pytest.mark.parametrize(
    ("client", "lines"),
    [
        ("psycopg", ["block: speculative, and the row is None", "hold: still 81, score_drop"]),
        ("sqlalchemy", [SAVED, "block: speculative", "hold: still 81, requires_review True"]),
        ("django", [SAVED, "block: speculative", "requires_review True", "now: pending_review"]),
        ("pandas", ["block: doubtful is not in the table", "hold: still 81, score_drop"]),
    ],
)
def test_a_python_recipe(db, writer, script, client, lines):
    output = script(f"clients/with_{client}.py", dsn=login(writer))
    assert_pass_block_and_hold(db, output, *lines)


def test_the_psql_recipe(db, server, writer, script):
    psql = shutil.which("psql") or server.program("psql")
    output = script("clients/with_psql.sql", program=(psql, login(writer), "-X", "-q", "-f"))
    assert_pass_block_and_hold(db, output, "block: 0 rows", "hold: still 81, requires_review t")


@contextmanager
def pgbouncer(recipe, behind):
    """The recipe's pool, on a private socket, in front of the database of connection `behind`."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        unavailable("pgbouncer is not installed")
    info = behind.info
    with tempfile.TemporaryDirectory(prefix="linkgate-") as parent:
        os.chmod(parent, 0o711)
        home = Path(parent, "pool")
        account = Account.for_data(home)
        account.make_directory(home)
        (home / "userlist.txt").write_text(f'"{info.user}" "{info.password}"\n')
        (home / "pgbouncer.ini").write_text(
            recipe.read_text()
            .replace("127.0.0.1 port=5432", f"{info.host} port={info.port}")
            .replace("dbname=postgres", f"dbname={info.dbname}")
            .replace("listen_addr = 127.0.0.1", f"unix_socket_dir = {home}")
        )
        for file in home.iterdir():
            file.chmod(0o644)
        process = subprocess.Popen([program, "pgbouncer.ini"], cwd=home, **account.process_options)
        try:
            while not (home / ".s.PGSQL.6432").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield make_conninfo(login(behind), host=str(home), port=6432, dbname="links")
        finally:
            process.terminate()
            process.wait()


def test_behind_pgbouncer_in_transaction_mode(db, cli, writer, script, examples):
    with (
        pgbouncer(examples / "clients/pgbouncer.ini", writer) as pool,
        connect(pool) as one,
        connect(pool) as other,
    ):
        output = script("clients/with_psycopg.py", dsn=pool)
        assert_pass_block_and_hold(db, output, "block: speculative", "hold: still 81")

        def score_by_backend(*numbers):
            with one.transaction(), other.transaction():
                return {
                    scalar(client, "SELECT pg_backend_pid()"): report.score
                    for client, n in zip((one, other), numbers, strict=True)
                    for report in [linkgate.submit(client, TABLE, claim(n, 100))]
                }

        before = score_by_backend(1, 2)
        assert list(before.values()) == [90, 90]
        set_factor(db, 0.7)
        assert score_by_backend(3, 4) == dict.fromkeys(before, 70)

        for n, options in enumerate((["--dry-run"], ["--dry-run"], [], ["--run", "pooled"]), 10):
            arguments = ("load", "-", "--table", TABLE, "--dsn", pool, *options)
            assert cli(*arguments, input=json.dumps(claim(n))).stdout.split()[3:5] == [
                "passed",
                "1",
            ]
        score_by_backend(5, 6)
        assert [each.decisions for each in linkgate.run_summary(one, "pooled")] == [1]


def test_the_agent_verifies_one_link_and_finds_the_other_out(db, role, script):
    output = script("agent/link_artists.py", dsn=login(role("writer")))

    assert [
        line.strip() for line in output.splitlines() if " as " in line and "user" not in line
    ] == [
        "check: PASSED as PROBABLE",
        "submit: PASSED as VERIFIED",
        "check: PASSED as PROBABLE",
        "submit: BLOCKED as weak_evidence",
    ]
    assert db.execute(f"SELECT source_id, evidence_level FROM {TABLE}").fetchall() == [
        ("shop:1", "verified")
    ]
