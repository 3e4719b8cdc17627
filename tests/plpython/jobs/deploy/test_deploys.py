"""Deploys beside writers, and beside each other."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from linkgate.database import connect, scalar
from linkgate.errors import Refused
from linkgate.plpython.rules.policy import parse
from linkgate.policy.deploy import deploy, deploy_script
from linkgate.policy.versions import current_version, read_version
from tests.support.links import claim, insert, stored

NEW_TABLE = {"public.more": {"key": ["source_id", "target_id"]}}


def changed(db, tables=(), **gate):
    document = read_version(db).document
    tables = document["tables"] | dict(tables)
    return parse(document | {"gate": document["gate"] | gate, "tables": tables})


def await_a_lock_wait(db):
    deadline = time.monotonic() + 30
    while not scalar(db, "SELECT count(*) FROM pg_locks WHERE NOT granted"):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_deploy_governs_each_writers_next_statement(db, dsn):
    with connect(dsn) as idle, connect(dsn) as busy, connect(dsn) as frozen:
        busy.execute("BEGIN")
        frozen.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        for n, writer in enumerate((idle, busy, frozen)):
            insert(writer, claim(n, 85))
            assert stored(writer, n)["confidence_tier"] == "VERIFIED"

        deploy(db, changed(db, verified_from=90), "stricter", patience=0)
        for n, writer in enumerate((idle, busy), 10):
            insert(writer, claim(n, 85))
            assert stored(writer, n)["confidence_tier"] == "PROBABLE"
        with pytest.raises(psycopg.errors.SerializationFailure):
            insert(frozen, claim(20, 85))
        frozen.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
        insert(frozen, claim(20, 85))
        assert stored(frozen, 20)["confidence_tier"] == "PROBABLE"


def test_of_two_deploys_at_once_the_second_is_refused(db, dsn):
    one, other = changed(db, verified_from=90), changed(db, score_drop=5)
    with connect(dsn) as first, connect(dsn) as second, ThreadPoolExecutor() as pool:
        with first.transaction():
            first.execute(deploy_script(one, "first").encode())
            late = pool.submit(deploy, second, other, "second", amend=True)
            await_a_lock_wait(db)
        with pytest.raises(psycopg.Error) as refusal:
            late.result()
    assert refusal.value.sqlstate == "LG006"
    assert (current_version(db), read_version(db).document) == (2, one.document)


def test_a_deploy_that_fails_halfway_leaves_nothing(db):
    db.execute("CREATE TABLE public.more (LIKE db2.entity_links INCLUDING INDEXES)")
    events = scalar(db, "SELECT count(*) FROM linkgate.lineage")
    with pytest.raises(psycopg.Error, match=r"public\.z does not exist"):
        deploy(db, changed(db, {**NEW_TABLE, "public.z": {"key": ["id"]}}, verified_from=90), "x")
    with pytest.raises(psycopg.Error, match="not valid"):
        db.execute("""SELECT linkgate.deploy_policy('{"gate": {"score_dorp": 1}}', 'x', true)""")
    assert scalar(db, "SELECT count(*) FROM linkgate.lineage") == events
    assert not scalar(db, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'more'::regclass")
    insert(db, claim(1, 85))
    assert stored(db)["confidence_tier"] == "VERIFIED"


@pytest.mark.parametrize("by_script", [False, True])
def test_guarding_gives_way_to_writers_and_tries_again(db, dsn, by_script):
    db.execute("CREATE TABLE public.more (LIKE db2.entity_links INCLUDING ALL)")
    policy = changed(db, NEW_TABLE)

    def run(connection, patience):
        if by_script:
            connection.execute(deploy_script(policy, "guard", patience=patience).encode())
        else:
            deploy(connection, policy, "guard", patience=patience)

    with connect(dsn) as long, connect(dsn) as deployer, ThreadPoolExecutor() as pool:
        with long.transaction():
            insert(long, claim(1), table="more")
            with pytest.raises(psycopg.errors.LockNotAvailable if by_script else Refused):
                run(deployer, 0)
            deploying = pool.submit(run, deployer, 60)
            await_a_lock_wait(db)
            db.execute("SET lock_timeout = '20s'")
            assert insert(db, claim(2), table="more") == 1
            assert current_version(db) == 1
        deploying.result()
    assert insert(db, claim(3, evidence=[]), table="more") == 0
