"""What docs/sharding.md says of statements through postgres_fdw."""

import json

import psycopg
import pytest
from psycopg import errors

from linkgate.database import scalar
from linkgate.policy.file import starter_policy
from tests.support.clusters import PASSWORD
from tests.support.links import TABLE, audit, claim, insert, stored, upsert


@pytest.fixture(scope="module")
def hub(cluster):
    policy = starter_policy().replace(
        '[tables."db2.identity_matches"]', '[tables."db2.identity_matches"]\non_block = "reject"'
    )
    cluster.deploy(policy + "[classes.standard]\nceiling = 0.9\n")
    return cluster.coordinator()


@pytest.fixture(scope="module")
def shards(cluster):
    return cluster.connections().values()


def mixed(numbers):
    """Every third is speculative."""
    return [claim(n, 100 if n % 3 else 20) for n in numbers]


def audited(shards, n):
    return [row for db in shards for row in audit(db) if row["record_id"]["source_id"] == f"a:{n}"]


def test_insert_and_copy_are_judged_once_and_count_what_was_stored(hub, shards):
    notices = []
    hub.add_notice_handler(notices.append)
    assert insert(hub, *mixed(range(3000))) == 2000  # more than one batch for each shard
    with hub.cursor() as cursor:
        with cursor.copy(f"COPY {TABLE} ({', '.join(claim())}) FROM STDIN") as copy:
            for link in mixed(range(3000, 3090)):
                copy.write_row([*{**link, "evidence": json.dumps(link["evidence"])}.values()])
        assert cursor.rowcount == 60
    hub.remove_notice_handler(notices.append)

    assert notices == []  # postgres_fdw keeps the gate's warnings from the client
    scores = f"SELECT confidence_score, count(*) FROM {TABLE}_published GROUP BY 1"
    assert hub.execute(scores).fetchall() == [(90, 2060)]
    assert all(scalar(db, f"SELECT count(*) FROM {TABLE}") > 500 for db in shards)
    assert sum(len(audit(db)) for db in shards) == 1030


def test_returning_gives_the_verdict_and_leaves_out_blocked_rows(hub):
    rows = hub.execute(
        f"INSERT INTO {TABLE} SELECT * FROM jsonb_populate_recordset(NULL::{TABLE}, %s)"
        " RETURNING source_id, claimed_score, confidence_score",
        [json.dumps([claim(4001, 100), claim(4002, 20)])],
    )
    assert rows.fetchall() == [("a:4001", 100, 90)]


@pytest.mark.parametrize(("n", "also"), [(4010, ""), (4011, ", last_reviewed = now()")])
def test_updates_meet_the_history_rules(hub, n, also):
    """postgres_fdw sends the first whole, and the second, for its now(), row by row."""

    def update(changes):
        query = f"UPDATE {TABLE} SET {changes}{also} WHERE source_id = 'a:{n}'"
        return hub.execute(f"{query} RETURNING confidence_score, requires_review").fetchall()

    insert(hub, claim(n, 90))
    assert update("confidence_score = 100") == [(90, False)]
    assert update("evidence = '[]'") == []
    assert update("confidence_score = 60, confidence_tier = 'PROBABLE'") == [(90, True)]


def test_only_the_plainest_on_conflict_works_and_merge_does_not(hub):
    insert(hub, claim(4020))
    assert insert(hub, claim(4020, 100), claim(4021), then="ON CONFLICT DO NOTHING") == 1
    assert stored(hub, 4020)["claimed_score"] == 90
    with pytest.raises(errors.UniqueViolation):
        insert(hub, claim(4020))
    with pytest.raises(errors.InvalidColumnReference):
        insert(hub, claim(4020), then="ON CONFLICT (source_id, target_id) DO NOTHING")
    with pytest.raises(errors.InvalidColumnReference):
        upsert(hub, claim(4020))
    with pytest.raises(errors.FeatureNotSupported):
        hub.execute(
            f"MERGE INTO {TABLE} USING (SELECT 'a:4020' AS wanted) AS given ON source_id = wanted"
            " WHEN MATCHED THEN UPDATE SET confidence_score = 99"
        )


def test_no_statement_sheds_a_links_history(hub):
    insert(hub, claim(4030))
    for statement in (
        f"UPDATE {TABLE} SET target_id = 'elsewhere' WHERE source_id = 'a:4030'",
        f"UPDATE {TABLE} SET target_id = random()::text WHERE source_id = 'a:4030'",
        f"DELETE FROM {TABLE} WHERE source_id = 'a:4030'",
        f"TRUNCATE {TABLE}",
    ):
        with pytest.raises(psycopg.Error) as refusal:
            hub.execute(statement)
        assert refusal.value.sqlstate == "LG002"
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        hub.execute(f"DELETE FROM {TABLE}_published")


def test_a_reject_arrives_whole_and_its_audit_row_outlives_it(hub, shards):
    table = "db2.identity_matches"
    with pytest.raises(psycopg.Error) as refusal:
        insert(hub, *(claim(n) for n in range(4040, 4050)), claim(4050, 20), table=table)
    assert refusal.value.sqlstate == "23L01"
    assert json.loads(refusal.value.diag.message_detail)["reason"] == "speculative"
    assert scalar(hub, f"SELECT count(*) FROM {table}") == 0
    assert len(audited(shards, 4050)) == 1


def test_the_lineage_names_the_mapped_role_and_no_run(cluster, hub, shards):
    for server in {*cluster.nodes.values()}:
        with server.connect() as connection:
            connection.execute(f"CREATE ROLE etl_on_shard LOGIN PASSWORD '{PASSWORD}'")
    for db in shards:
        db.execute("GRANT USAGE ON SCHEMA db2 TO etl_on_shard")
        db.execute(f"GRANT SELECT, INSERT, UPDATE ON {TABLE} TO etl_on_shard")
    hub.execute(f"CREATE ROLE etl LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA db2 TO etl")
    hub.execute(f"GRANT SELECT, INSERT, UPDATE ON {TABLE} TO etl")
    cluster.map_user(hub, "etl", "etl_on_shard")
    etl = cluster.connect("hub", "etl")
    etl.execute("SET linkgate.run = 'tonight'")
    assert insert(etl, claim(4060)) == 1
    query = (
        "SELECT body ->> 'role', body ->> 'run' FROM linkgate.lineage"
        " WHERE link_key ->> 'source_id' = 'a:4060'"
    )
    assert [row for db in shards for row in db.execute(query)] == [("etl_on_shard", None)]


def test_two_transactions_that_update_one_link_must_retry(cluster, hub):
    insert(hub, claim(4070))
    update = f"UPDATE {TABLE} SET confidence_score = %s WHERE source_id = 'a:4070'"
    other = cluster.connect("hub")
    with other.transaction(force_rollback=True):
        stored(other, 4070)
        hub.execute(update, [95])
        with pytest.raises(errors.SerializationFailure):
            other.execute(update, [99])


def test_the_script_can_be_run_again_for_a_new_column(cluster, hub, shards):
    for db in shards:
        db.execute(f"ALTER TABLE {TABLE} ADD COLUMN \"Note; --\" text DEFAULT '100% new'")
        if db is next(iter(shards)):
            assert "differs" in cluster.run("shards", "coordinator", expect=1).stderr
    hub.execute(cluster.run("shards", "coordinator").stdout)
    insert(hub, claim(4080))
    assert stored(hub, 4080)["Note; --"] == "100% new"
    assert all(entry["ok"] for entry in cluster.json("verify").values())


def test_the_script_follows_changed_defaults_names_and_types(cluster, hub, shards):
    def on_shards(*changes):
        for db in shards:
            for change in changes:
                db.execute(f"ALTER TABLE {TABLE} {change}")
        hub.execute(cluster.run("shards", "coordinator").stdout)

    on_shards("ADD kind text DEFAULT 'old', ADD draft int, ADD size int DEFAULT 1")
    on_shards(
        "ALTER kind SET DEFAULT 'new', ALTER size TYPE text, ALTER size DROP DEFAULT",
        "RENAME draft TO final",
    )
    insert(hub, claim(4090))
    insert(hub, claim(4091, size="large"))
    row = stored(hub, 4090)
    assert (row["kind"], row["final"], row["size"], "draft" in row) == ("new", None, None, False)
    assert stored(hub, 4091)["size"] == "large"

    on_shards("ADD cost numeric(6, 1)")
    on_shards("ALTER cost TYPE numeric(10, 4)")
    insert(hub, claim(4092, cost=1.2345))
    assert str(stored(hub, 4092)["cost"]) == "1.2345"
