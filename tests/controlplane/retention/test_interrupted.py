"""The real commands, killed part of the way, and run beside writers."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.database import connect, scalar
from tests.support.clusters import linkgate, until
from tests.support.links import TABLE, claim, published, upsert
from tests.support.retention import rows_of, verified

COMMANDS = {
    "rename": [TABLE, "people"],
    "rekey": ["--table", TABLE, "--column", "source_id", "--from", "a:1", "--to", "a:2"],
    "erase": ["--table", TABLE, "--record", "a:1", "--yes"],
    "archive": ["--before", "2999-01-01", "-o", "archive"],
}
# Each command wants a lock on this late in its transaction, once it has written or exported.
WANTED_LATE = {
    "rename": "linkgate.unsealed",
    "rekey": "linkgate.seats, linkgate.review_items",
    "erase": "linkgate.reconcile_steps",
    "archive": "linkgate.confidence_audit",
}
WAITING = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'"""


@pytest.fixture
def command(request, dsn, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return ["--dsn", dsn, request.param, *COMMANDS[request.param], "-m", "Asked"]


@pytest.mark.parametrize("command", COMMANDS, indirect=True)
def test_a_dry_run_and_a_kill_change_nothing(command, dsn, db, signing_key, tmp_path):
    checkpoint = write_checkpoint(db, signing_key, tmp_path).checkpoint
    before = rows_of(db, "linkgate.lineage"), rows_of(db, TABLE)
    linkgate(*command, "--dry-run")
    with connect(dsn) as holder, holder.transaction():
        holder.execute(f"LOCK {WANTED_LATE[command[2]]} IN SHARE MODE")
        with subprocess.Popen([sys.executable, "-m", "linkgate", *command]) as process:
            until(lambda: scalar(db, WAITING))
            process.kill()
    assert (rows_of(db, "linkgate.lineage"), rows_of(db, TABLE)) == before

    linkgate(*command)
    assert rows_of(db, "linkgate.lineage") != before[0]
    verified(db, tmp_path, [checkpoint], [*tmp_path.glob("archive")])


@pytest.mark.parametrize("command", ["rekey", "erase", "archive"], indirect=True)
def test_writers_lose_nothing_beside_it(command, dsn, db, signing_key, tmp_path):
    checkpoint, done = write_checkpoint(db, signing_key, tmp_path).checkpoint, threading.Event()

    def write(first):
        n = first
        with connect(dsn) as writer:
            while n == first or not done.wait(0.01):
                upsert(writer, claim(n, 99), claim(-n, 10))
                n += 1
        return {(f"a:{each}", f"b:{each}") for each in range(first, n)}

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, first) for first in (100_000, 200_000)]
        try:
            linkgate(*command)
        finally:
            done.set()
    assert published(db) >= writers[0].result() | writers[1].result()
    verified(db, tmp_path, [checkpoint], [*tmp_path.glob("archive")])
