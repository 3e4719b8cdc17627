import json

from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.lifecycle.starter import starter_sql
from tests.support.links import TABLE, deploy

REMOVED = "db2.identity_matches"


def test_a_table_that_an_amendment_removed_stays_out(db, cli):
    deploy(db, tables={REMOVED: None})
    for exists in (True, False):
        result = cli("install", "--starter")
        assert f"Left out {REMOVED}, which a policy removed" in result.stdout
        assert "Policy version 2 is in force" in result.stdout
        assert scalar(db, "SELECT to_regclass(%s) IS NOT NULL", [REMOVED]) is exists
        db.execute(f"DROP TABLE IF EXISTS {REMOVED}")


def test_a_guarded_table_that_is_gone_is_not_replaced_by_an_empty_one(db, cli):
    db.execute("SELECT linkgate.detach(%s, 'test')", [REMOVED])
    db.execute(f"DROP TABLE {REMOVED} CASCADE")
    assert cli("install", "--starter").exit_code == 0
    assert f"{REMOVED} is gone" in cli("status").stdout


def test_only_tables_that_were_never_guarded_are_added(empty_database, cli):
    own = {"key": ["source_id", "target_id"], "on_delete": "record"}
    with connect(empty_database) as db:
        install(db)
        db.execute(starter_sql([TABLE]))
        policy = json.dumps({"tables": {TABLE: own}})
        db.execute("SELECT linkgate.deploy_policy(%s, 'Our own')", [policy])
        printed = cli("install", "--starter", "--dsn", empty_database).stdout
        assert f"Added to the policy: {REMOVED}, db2.cross_platform_connections." in printed
        latest = scalar(db, "SELECT document FROM linkgate.policies WHERE version = 2")
        assert own.items() <= latest["tables"][TABLE].items()
        assert install(db, starter=True).starter.added == []
