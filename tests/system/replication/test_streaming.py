import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from linkgate.database import connect, scalar
from linkgate.errors import NoDatabase
from linkgate.lifecycle.install import install
from linkgate.worker.jobs import jobs
from linkgate.worker.loop import run_until
from tests.support.clusters import PASSWORD, linkgate, node, until
from tests.support.links import TABLE, audit, claim, deploy, insert, key, stored
from tests.support.outcomes import calibrate, judged, record


@pytest.fixture
def pair():
    with node() as primary:
        with primary.connect() as db:
            install(db, starter=True)
            deploy(db, gate={"audit": "durable"})
        with node(standby_of=primary) as standby:
            yield primary, standby


def await_replay(db, standby):
    position = scalar(db, "SELECT pg_current_wal_lsn()::text")
    with standby.connect() as replica:
        until(lambda: scalar(replica, "SELECT pg_last_wal_replay_lsn() >= %s", [position]))


def make_synchronous(db):
    db.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
    db.execute("SELECT pg_reload_conf()")
    until(lambda: scalar(db, "SELECT sync_state = 'sync' FROM pg_stat_replication"))


def promote(standby):
    with standby.connect() as db:
        assert scalar(db, "SELECT pg_promote()")


def audited(db):
    return [int(row["record_id"]["source_id"][2:]) for row in audit(db)]


class Load:
    """Three writers and a worker that follow the primary, as libpq's list of hosts lets them."""

    def __init__(self, *nodes):
        self.dsn = make_conninfo(
            nodes[0].dsn(target_session_attrs="read-write"),
            host=",".join("127.0.0.1" for _ in nodes),
            port=",".join(str(each.port) for each in nodes),
        )
        self.passed, self.blocked = [], []  # as acknowledged
        self._numbers, self._stop = count(1000), Event()

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(4) as pool:
            tasks = [pool.submit(self._write) for _ in range(3)]
            tasks.append(pool.submit(run_until, self._stop, jobs(self.dsn, interval=0.05)))
            try:
                yield
            finally:
                self._stop.set()
        for task in tasks:
            task.result()

    def await_more(self, writes):
        wanted = len(self.passed) + writes
        until(lambda: len(self.passed) >= wanted)

    def _write(self):
        deadline = time.monotonic() + 180
        while not self._stop.wait(0.05) and time.monotonic() < deadline:
            try:
                with connect(self.dsn) as db:
                    while not self._stop.is_set() and time.monotonic() < deadline:
                        self._write_one(db, next(self._numbers))
            except (NoDatabase, psycopg.OperationalError):
                continue
            except psycopg.Error as error:
                if error.sqlstate != "LG010":  # the audit's connection saw the crash first
                    raise

    def _write_one(self, db, n):
        if n % 4:
            assert insert(db, claim(n)) == 1
            self.passed.append(n)
            record(db, n, "success" if n % 10 else "failure")
        else:
            with db.transaction(force_rollback=True):
                assert insert(db, claim(n, evidence=[])) == 0
            self.blocked.append(n)


def test_a_synchronous_failover_under_load_loses_nothing_and_does_not_fork(pair, checkpoints):
    primary, standby = pair
    load = Load(primary, standby)
    with primary.connect() as db:
        make_synchronous(db)
    with load.running():
        load.await_more(40)
        checkpoints.write(primary.dsn())
        with primary.connect() as db:
            seals_before = db.execute("SELECT * FROM linkgate.seals ORDER BY number").fetchall()
        load.await_more(10)
        primary.server.stop("immediate")
        promote(standby)
        blocked_before = len(load.blocked)
        with standby.connect() as db:
            last_seal = "SELECT max(number) FROM linkgate.seals"
            at_promotion = scalar(db, last_seal)
            load.await_more(40)
            until(lambda: scalar(db, last_seal) > at_promotion)  # the worker has found it

    with standby.connect() as db:
        links = {int(id[2:]) for (id,) in db.execute(f"SELECT source_id FROM {TABLE}")}
        assert links >= set(load.passed)
        blocks = audited(db)
        assert len(load.blocked) > blocked_before + 3  # rolled back, on the promoted server
        assert set(blocks) >= set(load.blocked)
        assert len(blocks) == len(set(blocks))
        seals = db.execute("SELECT * FROM linkgate.seals ORDER BY number").fetchall()
        assert seals[: len(seals_before)] == seals_before
    checkpoints.write(standby.dsn())
    assert "2 checkpoints" in checkpoints.verify(standby.dsn()).stdout
    linkgate("status", "--dsn", standby.dsn())


def test_an_auditor_on_the_standby_and_durable_audit_while_it_is_away(pair, checkpoints):
    primary, standby = pair
    with primary.connect() as db:
        db.execute(f"CREATE ROLE auditor LOGIN PASSWORD '{PASSWORD}' IN ROLE linkgate_auditor")
        judged(db, range(60), "failure")
        calibrate(db)
        insert(db, claim(100, 100), claim(101, 20))
        checkpoints.write(primary.dsn())
        await_replay(db, standby)

        dsn = standby.dsn(user="auditor")
        checkpoints.write(dsn)
        checkpoints.verify(dsn)
        assert json.loads(linkgate("status", "--dsn", dsn, "--json").stdout)["standby"]
        explain = ["explain", TABLE, json.dumps(key(100)), "--json", "--dsn"]
        assert linkgate(*explain, dsn).stdout == linkgate(*explain, primary.dsn()).stdout
        views = "SELECT viewname FROM pg_views WHERE schemaname = 'linkgate'"
        with connect(dsn) as auditor:
            for (view,) in db.execute(views).fetchall():
                rows = f"SELECT count(each::text) FROM linkgate.{view} AS each"
                assert scalar(auditor, rows) == scalar(db, rows)
        assert "Promote it" in linkgate("takeover", "--dsn", standby.dsn(), expect=3).stderr

        make_synchronous(db)
        db.execute("ALTER SYSTEM SET synchronous_commit = remote_apply")
        db.execute("SELECT pg_reload_conf()")
    with primary.connect() as db:
        # The standby replays this lock, and the audit's commit must not wait for its release.
        with db.transaction(force_rollback=True):
            db.execute(f"LOCK TABLE {TABLE}")
            assert insert(db, *(claim(n, evidence=[]) for n in range(200, 1400))) == 0
            with standby.connect() as replica:
                assert len(audit(replica)) == len(audit(db)) > 1200

        standby.server.stop()
        db.execute("SET statement_timeout = '1s'")
        with pytest.raises(psycopg.Error, match="statement timeout"):
            insert(db, claim(2000, evidence=[]))
        db.execute("RESET statement_timeout")
        standby.start()
        insert(db, claim(2001, evidence=[]))
        assert audited(db)[-2:] == [2000, 2001]
    checkpoints.verify(dsn)


def test_an_asynchronous_failover_loses_a_tail_that_only_a_checkpoint_shows(pair, checkpoints):
    primary, standby = pair
    with primary.connect() as db:
        insert(db, claim(1))
        checkpoints.write(primary.dsn())
        await_replay(db, standby)
        standby.server.stop()
        insert(db, *(claim(n) for n in range(2, 100)))
        checkpoints.write(primary.dsn())
        lost_id = scalar(db, "SELECT max(id) FROM linkgate.lineage")
    primary.server.stop("immediate")
    standby.start()
    promote(standby)
    linkgate("takeover", "--dsn", standby.dsn())

    linkgate("verify", "--dsn", standby.dsn())  # what is left is consistent
    assert "its tail was cut off" in checkpoints.verify(standby.dsn(), expect=1).stdout
    with standby.connect() as db:
        assert (bool(stored(db, 1)), stored(db, 2)) == (True, None)
        insert(db, *(claim(n) for n in range(200, 400)))
        new_ids = "SELECT min(id) FROM linkgate.lineage WHERE link_key ->> 'source_id' = 'a:200'"
        assert scalar(db, new_ids) > lost_id
    assert "does not extend" in checkpoints.write(standby.dsn(), expect=1).stderr
    assert "was rewritten" in checkpoints.verify(standby.dsn(), expect=1).stdout

    max(checkpoints.folder.glob("*.checkpoint")).rename(checkpoints.folder.parent / "lost")
    checkpoints.write(standby.dsn())
    checkpoints.verify(standby.dsn())
