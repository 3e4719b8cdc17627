"""Where no link has rivals, a reconcile reads each link once and needs no plan."""

from concurrent.futures import ThreadPoolExecutor
from time import sleep

import psycopg
import pytest

from linkgate.database import connect, scalar
from linkgate.review.reconcile import reconcile
from tests.support.links import (
    TABLE,
    db1,
    insert,
    on_pair,
    pair,
    published,
    set_factor,
    set_table,
    upsert,
)

pytestmark = pytest.mark.usefixtures("verified")


def state(db):
    rows = db.execute(f"SELECT xmin::text, xmax::text FROM {TABLE} ORDER BY id").fetchall()
    return scalar(db, "SELECT max(id) FROM linkgate.lineage"), rows


@pytest.mark.parametrize("batch_size", [1, 5, 1000])
def test_it_does_what_it_foresaw_and_visits_each_link_once(db, batch_size):
    links = [pair(f"s{n}", "t", score) for n, score in enumerate([100, 85, 55, 30] * 3)]
    insert(db, *links[:6])
    db.execute("SELECT setval('linkgate.event_ids', nextval('linkgate.event_ids') + 1000000000)")
    upsert(db, pair("s0", "t", 99), *links[6:])
    on_pair(db, "record_outcome", "s4", "t", "failure")
    set_factor(db, 0.9)
    planned, visited = [], []

    foreseen = reconcile(db, TABLE, prepare=lambda stage, n: planned.append((stage, n)))
    done = reconcile(db, TABLE, "nightly", batch_size, visited.append)

    assert (planned, sum(visited)) == ([("Calibrating", 1), ("Planning", 12)], 12)
    assert done.changes == foreseen.changes
    assert [done.links(each) for each in ("rescored", "moved", "removed")] == [2, 3, 4]
    assert (done.published_before, done.published_after, len(published(db))) == (8, 5, 5)
    before = state(db)
    assert (reconcile(db, TABLE, "again").changes, state(db)) == ([], before)


def test_a_link_that_changes_before_it_is_locked_is_read_again(db, dsn):
    insert(db, pair("a", "x", 55), pair("b", "y", 55))
    set_factor(db, 0.9)
    with connect(dsn) as writer, connect(dsn) as reviewer, ThreadPoolExecutor(1) as pool:
        with writer.transaction():
            upsert(writer, pair("a", "x", 90))
            running = pool.submit(reconcile, reviewer, TABLE, "nightly")
            blockers, pid = "SELECT pg_blocking_pids(%s)", reviewer.info.backend_pid
            while not (running.done() or scalar(db, blockers, [pid])):
                sleep(0.01)
        assert running.result().links("removed") == 1
    assert (published(db), db1(db)) == ({("a", "x")}, {("b", "y"): "speculative"})


def test_a_link_may_need_one_on_a_later_page_to_go_first(db):
    db.execute(f"ALTER TABLE {TABLE} ADD UNIQUE (source_id)")
    insert(db, pair("a", "x"))
    on_pair(db, "retract", "a", "x")
    on_pair(db, "reinstate", "a", "x")
    insert(db, pair("a", "y"))
    on_pair(db, "record_outcome", "a", "y", "failure")

    assert reconcile(db, TABLE, "nightly", batch_size=1).refused == 0
    assert published(db) == {("a", "x")}


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_connections_share_the_links_and_each_is_changed_once(db, dsn, isolation):
    insert(db, *(pair(f"s{n}", "t", score) for n, score in enumerate([100, 85, 55, 30] * 30)))
    set_factor(db, 0.9)
    foreseen, visited = reconcile(db, TABLE), []
    with connect(dsn) as second, connect(dsn) as third:
        for number, each in enumerate([db, second, third]):
            each.execute(f"SET default_transaction_isolation = '{isolation}'")
            each.execute(f"SET linkgate.run = '{number}'")
        done = reconcile(db, TABLE, "nightly", 5, visited.append, others=[second, third])

    def counted(result):
        return [(each.change, each.why, each.links) for each in result.changes]

    assert (counted(done), sum(visited), len(published(db))) == (counted(foreseen), 120, 60)
    reviews = "SELECT count(*), count(DISTINCT link_key), count(DISTINCT body ->> 'run')"
    found = db.execute(f"{reviews} FROM linkgate.lineage WHERE kind = 'review'").fetchone()
    assert found == (90, 90, 3)


def test_stopping_it_ends_a_batch_that_waits_for_a_writer(db, dsn):
    insert(db, *(pair(f"s{n}", "t", 55) for n in range(2)))
    set_factor(db, 0.9)
    in_second_part = scalar(
        db,
        "SELECT link_key ->> 'source_id' FROM linkgate.lineage"
        " WHERE kind = 'application' AND id % 2 = 1",
    )

    def interrupt(links):
        while not scalar(db, "SELECT pg_blocking_pids(%s)", [second.info.backend_pid]):
            sleep(0.01)
        raise KeyboardInterrupt

    with connect(dsn) as writer, connect(dsn) as second, writer.transaction():
        writer.execute(f"SELECT FROM {TABLE} WHERE source_id = %s FOR UPDATE", [in_second_part])
        with pytest.raises(KeyboardInterrupt):
            reconcile(db, TABLE, "nightly", 1, interrupt, others=[second])
    assert published(db) == {(in_second_part, "t")}
    assert reconcile(db, TABLE, "again").links("removed") == 1


def test_pages_refuse_a_bad_place_and_a_table_with_rivals(db):
    call = "SELECT linkgate.reconcile_page(%s, 'nightly', after => %s)"
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="no place"):
        db.execute(call, [TABLE, "7"])
    for share in ("0, 1", "3, 2", "NULL, 2", "1, NULL"):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="part is out of range"):
            db.execute(f"SELECT linkgate.reconcile_page(%s, 'nightly', 9, NULL, {share})", [TABLE])
    set_table(db, symmetric=True)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="need a plan"):
        db.execute(call, [TABLE, None])
