"""Durable audit keeps every block however the writer ends, and leaves the reserved slots free."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from linkgate.audit.verify import verify
from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.plpython.pg.second_connection import libpq_names
from linkgate.server import temporary_server
from tests.support.clusters import until
from tests.support.links import TABLE, audit, claim, insert, key, upsert
from tests.support.servers import SETTINGS, VERSION

AUDIT_BACKENDS = (
    "FROM pg_stat_activity WHERE application_name = 'linkgate audit'"
    " AND datname = current_database()"
)


def blocks_then(ending, blocks=20):
    """One statement, whose row after the blocked ones evaluates `ending`."""
    return f"""
        INSERT INTO {TABLE} (source_id, target_id, confidence_score)
        SELECT 'a:' || n, 'b:' || n, CASE WHEN n <= {blocks} THEN 10 ELSE {ending} END
        FROM generate_series(1, {blocks + 1}) AS n"""


def audited_keys(db):
    until(lambda: not scalar(db, f"SELECT count(*) {AUDIT_BACKENDS}"))
    return [row["record_id"] for row in audit(db)]


@pytest.mark.parametrize(
    ("ending", "sqlstate"),
    [
        ("1 / (n - n)", "22012"),
        ("pg_cancel_backend(pg_backend_pid())::int + length(pg_sleep(9)::text)", "57014"),
        ("pg_terminate_backend(pg_backend_pid())::int + length(pg_sleep(9)::text)", "57P01"),
    ],
)
def test_every_block_is_kept_however_the_statement_ends(db, role, ending, sqlstate):
    with role("writer") as writer, pytest.raises(psycopg.Error) as raised:
        writer.execute(blocks_then(ending))
    assert raised.value.sqlstate == sqlstate
    assert audited_keys(db) == [key(n) for n in range(1, 21)]
    assert verify(db).ok


def test_a_writer_ended_while_its_audit_is_held_up_loses_none(db, dsn, role):
    writer, pause = role("writer"), "length(pg_advisory_lock(1)::text) * 0"
    statement = blocks_then("1").replace("THEN 10", f"THEN CASE n WHEN 9 THEN {pause} ELSE 10 END")
    waits = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = %s"
    with connect(dsn) as holder, ThreadPoolExecutor() as pool:
        holder.execute("SELECT pg_advisory_lock(1)")
        writing = pool.submit(writer.execute, statement)
        until(lambda: scalar(db, waits, ["advisory"]) and len(audit(db)) == 8)
        with holder.transaction():
            holder.execute("LOCK linkgate.confidence_audit IN SHARE MODE")
            holder.execute("SELECT pg_advisory_unlock(1), pg_sleep(0.5)")
            db.execute("SELECT pg_terminate_backend(%s), pg_sleep(0.3)", [writer.info.backend_pid])
        assert writing.exception().sqlstate == "57P01"
    # The ninth was on its way, and the tenth was waiting for it. After a pause there is no tenth.
    assert audited_keys(db) in ([key(n) for n in range(1, last)] for last in (10, 11))


def test_a_block_after_the_connection_was_closed_for_idling_is_kept(db, dsn):
    closing = f"(SELECT count(pg_terminate_backend(pid, 5000))::int {AUDIT_BACKENDS})"
    pause = f"CASE n WHEN 8 THEN {closing} + length(pg_sleep(1.1)::text) ELSE 10 END"
    with connect(dsn) as writer, pytest.raises(psycopg.errors.DivisionByZero):
        writer.execute(blocks_then("1 / (n - n)", blocks=8).replace("THEN 10", f"THEN {pause}"))
    assert audited_keys(db) == [key(n) for n in range(1, 9)]


def test_event_ids_follow_the_order_of_the_decisions(db):
    insert(db, *(claim(n) for n in range(0, 40, 2)))
    upsert(db, *(claim(n, 10) for n in range(40)))
    logged = db.execute(
        "SELECT kind, link_key FROM linkgate.lineage"
        " WHERE kind IN ('queue', 'hold', 'stage') ORDER BY id"
    )
    kinds = (["queue", "hold"], ["stage"])
    assert logged.fetchall() == [(kind, key(n)) for n in range(40) for kind in kinds[n % 2]]


@pytest.fixture(scope="module")
def small_server():
    """Four ordinary slots, and a WAL writer too slow to save a commit that did not wait."""
    reserved = {"superuser_reserved_connections": "3"}
    if VERSION >= 16:
        reserved = {"superuser_reserved_connections": "1", "reserved_connections": "2"}
    settings = {**SETTINGS, **reserved, "max_connections": "7", "wal_writer_delay": "10s"}
    with temporary_server(VERSION, settings) as server:
        with connect(server.dsn()) as db:
            install(db, starter=True)
            db.execute("CREATE ROLE app LOGIN; GRANT USAGE ON SCHEMA db2 TO app")
            db.execute(f"GRANT ALL ON {TABLE} TO app")
        yield server


def test_a_block_is_on_disk_before_the_client_hears(small_server):
    with connect(small_server.dsn()) as db, db.transaction(force_rollback=True):
        insert(db, *(claim(n, 10) for n in range(20)))
        before = scalar(db, "SELECT pg_current_wal_insert_lsn()")
        insert(db, claim(20, 10))
        assert scalar(db, "SELECT pg_current_wal_flush_lsn() > %s", [before])


def test_audit_connections_leave_the_reserved_slots_free(small_server):
    clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    with ExitStack() as stack:
        db = stack.enter_context(connect(small_server.dsn()))
        until(lambda: scalar(db, clients) == 1)
        first, second = (stack.enter_context(connect(small_server.dsn(user="app"))) for _ in "12")
        assert insert(first, claim(1, 10)) == 0
        with pytest.raises(psycopg.Error, match="reserved") as raised:
            insert(second, claim(2, 10))
        assert raised.value.sqlstate == "LG010"
        until(lambda: scalar(db, clients) == 4, seconds=5)

        first.close()
        until(lambda: scalar(db, clients) == 2)
        assert insert(second, claim(3, 10)) == 0
        assert [row["record_id"] for row in audit(db)[-3:]] == [key(1), key(2), key(3)]


def test_a_distributions_private_libpq_is_found(tmp_path):
    for name in ("lib64/libpq.so.private16-5", "lib64/libpqxx.so.7", "lib/libpq.a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = [str(tmp_path / "lib64/libpq.so.private16-5"), "libpq.so.5", "libpq.5.dylib"]
    assert list(libpq_names([str(tmp_path)])) == found
