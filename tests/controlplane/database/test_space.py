import json

import pytest

from linkgate.database import connect, scalar
from linkgate.database.space import LARGE_JOB, reclaim
from linkgate.lifecycle.install import install
from linkgate.server import temporary_server
from tests.support.links import TABLE, claim, insert, key
from tests.support.servers import SETTINGS, VERSION, temporary_database

QUEUES = ("linkgate.review_items", "linkgate.outcome_inbox")


@pytest.fixture(scope="module")
def quiet_server():
    """Autovacuum's lock would make a table be passed over."""
    with temporary_server(VERSION, SETTINGS | {"autovacuum": "off"}) as server:
        yield server


@pytest.fixture
def dsn(quiet_server):
    with temporary_database(quiet_server) as dsn:
        with connect(dsn) as connection:
            install(connection, starter=True)
        yield dsn


def size(db, table):
    return scalar(db, "SELECT pg_total_relation_size(%s)", [table])


def vacuums(db, table=TABLE):
    query = "SELECT vacuum_count FROM pg_stat_user_tables WHERE relid = %s::regclass"
    return scalar(db, query, [table])


def oid(db, table=TABLE):
    return scalar(db, "SELECT %s::regclass::int8", [table])


@pytest.fixture
def emptied(db):
    """A queue that has held many items."""
    db.execute(
        "INSERT INTO linkgate.review_items"
        " SELECT n, 'db2.entity_links', to_jsonb(md5(n::text)), n FROM generate_series(1, 9000) n;"
        "DELETE FROM linkgate.review_items"
    )
    return QUEUES[0]


def test_a_night_vacuums_what_it_churned_and_still_verifies(db, cli, tmp_path):
    insert(db, *map(claim, range(LARGE_JOB)))
    outcomes = tmp_path / "outcomes.jsonl"
    lines = (json.dumps(key(n) | {"outcome": "failure"}) for n in range(LARGE_JOB))
    outcomes.write_text("\n".join(lines))

    assert cli("outcomes", outcomes, "--table", TABLE).exit_code == 0
    assert vacuums(db) == 1
    assert scalar(db, "SELECT count(*) FROM linkgate.review_queue") == LARGE_JOB
    assert cli("reconcile", "--table", TABLE).exit_code == 0
    assert vacuums(db) == 1
    assert cli("reconcile", "--table", TABLE, "--apply", "-m", "Nightly").exit_code == 0
    assert (vacuums(db), vacuums(db, "linkgate.unsealed")) == (2, 2)
    assert cli("seal").exit_code == 0
    assert (vacuums(db), vacuums(db, "linkgate.unsealed")) == (2, 3)
    assert [cli(command).exit_code for command in ("verify", "status")] == [0, 0]


def test_an_emptied_queue_gives_back_its_indexes(db, emptied):
    assert size(db, emptied) > 10**6
    reclaim(db, LARGE_JOB)
    assert size(db, emptied) < 10**5


def test_an_old_snapshot_still_sees_the_queue_as_it_was(db, dsn, emptied):
    db.execute(f"VACUUM {emptied}")
    insert(db, claim(requires_review=True))
    with connect(dsn) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute(f"DELETE FROM {emptied}")
        reclaim(db, LARGE_JOB)
        assert size(db, emptied) < 10**5
        assert scalar(reader, f"SELECT count(*) FROM {emptied}") == 1


def test_a_small_job_or_a_small_part_of_a_table_is_left_to_autovacuum(db):
    db.execute(f"CREATE TABLE big AS SELECT generate_series(1, {6 * LARGE_JOB}); ANALYZE big")
    reclaim(db, LARGE_JOB - 1, oid(db))
    reclaim(db, LARGE_JOB, oid(db, "big"))
    assert (vacuums(db), vacuums(db, "big")) == (0, 0)
    reclaim(db, 2 * LARGE_JOB, oid(db, "big"))
    assert vacuums(db, "big") == 1


def test_it_waits_for_no_lock(db, dsn):
    with connect(dsn) as other, other.transaction():
        other.execute(f"LOCK {TABLE} IN SHARE MODE")
        reclaim(db, LARGE_JOB, oid(db))
    assert (vacuums(db), vacuums(db, QUEUES[0])) == (0, 1)


def test_a_reviewer_who_may_not_vacuum_hears_nothing_of_it(db, role):
    reviewer, heard = role("linkgate_reviewer"), []
    reviewer.add_notice_handler(heard.append)
    reclaim(reviewer, LARGE_JOB, oid(db))
    assert (heard, vacuums(db)) == ([], 0)


def test_the_databases_owner_needs_no_other_right(db, role, emptied):
    owner = role()
    db.execute(f"ALTER DATABASE {db.info.dbname} OWNER TO {owner.info.user}")
    reclaim(owner, LARGE_JOB)
    assert size(db, emptied) < 10**5


def test_a_name_that_needs_quotes(db):
    name = '"50% ""sure""; --"'
    db.execute(f"CREATE TABLE {name} ()".encode())
    reclaim(db, LARGE_JOB, oid(db, name))
    assert vacuums(db, name) == 1
