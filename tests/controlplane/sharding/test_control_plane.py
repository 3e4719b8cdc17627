import json
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from linkgate.database import scalar
from linkgate.policy.file import starter_policy
from tests.support.clusters import linkgate
from tests.support.links import TABLE, audit, claim, insert, key, stored, upsert
from tests.support.outcomes import factor


def write_lines(cluster, rows):
    path = cluster.folder / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def load(cluster, command, rows, *options, table=TABLE, expect=0):
    path = write_lines(cluster, rows)
    result = cluster.run(command, path, "--table", table, "--json", *options, expect=expect)
    return {(r["status"], r["reason"]): r["rows"] for r in json.loads(result.stdout)["results"]}


@contextmanager
def down(cluster, name):
    cluster.nodes[name].server.stop()
    try:
        yield
    finally:
        cluster.nodes[name].start()


def test_load_agrees_with_the_coordinator_and_accounts_for_every_row(cluster):
    rows = [claim(n, 90 if n % 10 else 20) for n in range(300)]
    rows += [claim(1, 55), claim(2, source_id="Zoë 東京 \\ '%s'")]
    wanted = {("passed", None): 271, ("blocked", "speculative"): 30, ("skipped", "repeated_key"): 1}
    hub = cluster.coordinator()
    assert load(cluster, "load", rows, "--dry-run") == wanted
    assert scalar(hub, f"SELECT count(*) FROM {TABLE}") == 0
    rejects = cluster.folder / "rejects.jsonl"
    assert load(cluster, "load", rows, "--rejects", rejects) == wanted
    lines = [json.loads(line)["linkgate_line"] for line in rejects.read_text().splitlines()]
    assert lines == [*range(1, 300, 10)]
    for dry_run in (["--dry-run"], []):
        assert load(cluster, "load", [claim(1, 55)], *dry_run) == {("held", "score_drop"): 1}

    keys = [(row["source_id"], row["target_id"]) for row in [*rows[:300], rows[-1]]]
    # Given a whole key, the coordinator asks only the shard that it would have chosen.
    pruned = f"SELECT count(*) FROM {TABLE} WHERE (source_id, target_id) = (%s, %s)"
    plan = [line for (line,) in hub.execute(f"EXPLAIN {pruned}", keys[0])]
    assert sum("Foreign Scan" in line for line in plan) == 1
    assert sum(scalar(hub, pruned, each) for each in keys) == 271


def test_a_link_cannot_start_again_on_another_shard(cluster):
    load(cluster, "load", [claim(500)])
    others = [db for db in cluster.connections().values() if not stored(db, 500)]
    assert len(others) == 2
    for db in others:
        before = len(audit(db))
        db.execute("SET session_replication_role = replica")
        for write, score in ((insert, 55), (upsert, 55), (insert, 20)):
            with pytest.raises(psycopg.Error, match="belongs on another shard") as refusal:
                write(db, claim(500, score))
            assert refusal.value.sqlstate == "23L02"
        assert len(audit(db)) == before

    path = write_lines(cluster, [claim(n) for n in range(510, 520)])
    result = linkgate("load", path, "--table", TABLE, "--dsn", cluster.dsns["east"], expect=1)
    assert "belongs on another shard" in result.stderr


def test_the_shards_trigger_is_guarded_and_its_loss_is_found(cluster):
    east, west = cluster.connect("east"), cluster.connect("west")
    disable = f'ALTER TABLE {TABLE} DISABLE TRIGGER "~linkgate_home"'
    with pytest.raises(psycopg.Error) as refusal:
        east.execute(disable)
    assert refusal.value.sqlstate == "LG009"

    load(cluster, "load", [claim(n) for n in range(550, 570)])
    n = next(n for n in range(550, 570) if stored(west, n))
    # As a superuser could, past the DDL guard.
    east.execute("UPDATE pg_trigger SET tgenabled = 'D' WHERE tgname = '~linkgate_home'")
    east = cluster.connect("east")
    insert(east, claim(n))
    assert "~linkgate_home" in cluster.json("status", expect=1)["east"]["problems"][0]
    assert cluster.json("verify", expect=1)["east"]["strays"] == {TABLE: 1}
    assert "Repaired" in cluster.run("shards", "install").stdout
    east.execute("SELECT linkgate.retract(%s, %s, 'a stray')", [TABLE, json.dumps(key(n))])
    cluster.run("shards", "verify")


def test_a_list_that_contradicts_the_shards_is_refused(cluster):
    swapped = cluster.write_list(
        cluster.folder / "swapped.toml", east={"remainder": 1}, west={"remainder": 0}
    )
    path = write_lines(cluster, [claim(600)])
    for words in (["shards", "install"], ["load", path, "--table", TABLE]):
        result = cluster.run(*words, path=swapped, expect=2)
        assert (
            "is shard west, remainder 1 of 3, but is listed as west, remainder 0" in result.stderr
        )


def test_a_partial_rollout_is_reported_and_resumed(cluster):
    versions = [entry["version"] for entry in cluster.deploy().values()]
    stricter = starter_policy().replace("score_drop = 20", "score_drop = 15")
    assert all(entry["changed"] for entry in cluster.deploy(stricter, "--dry-run").values())

    # One shard's refusal, even the last one's, leaves them all alone.
    for name in ("east", "west"):
        cluster.connect(name).execute(f"CREATE TABLE db2.extra (LIKE {TABLE} INCLUDING ALL)")
    extra = cluster.folder / "extra.toml"
    extra.write_text(stricter + '[tables."db2.extra"]\nkey = ["source_id", "target_id"]\n')
    refused = cluster.run("shards", "deploy", extra, "-m", "test", "--amend", expect=1)
    assert "No shard was changed.\nShard north: table db2.extra does not exist" in refused.stderr
    latest = "SELECT max(version) FROM linkgate.policies"
    assert [scalar(db, latest) for db in cluster.connections().values()] == versions

    with down(cluster, "north"):
        partial = cluster.deploy(stricter, expect=1)
        assert [entry["ok"] for entry in partial.values()] == [True, True, False]
        assert "Cannot connect" in partial["north"]["error"]
        path = write_lines(cluster, [claim(700)])
        assert "Shard north" in cluster.run("load", path, "--table", TABLE, expect=3).stderr
    behind = cluster.run("shards", "status", expect=1)
    assert "PROBLEM: Its policy is not that of shard west" in behind.stdout
    assert "need attention: north." in behind.stderr
    assert [entry["changed"] for entry in cluster.deploy(stricter).values()] == [False, False, True]
    assert len({entry["policy_digest"] for entry in cluster.json("status").values()}) == 1


def test_each_outcome_counts_once_on_every_shard(cluster):
    def outcomes():
        query = "SELECT count(*) FROM linkgate.lineage WHERE kind = 'outcome'"
        return [scalar(db, query) for db in cluster.connections().values()]

    cluster.deploy()
    numbers = range(1000, 1120)
    load(cluster, "load", [claim(n) for n in numbers])
    rows = [{**key(n), "outcome": "failure" if n % 2 else "success"} for n in numbers]
    assert load(cluster, "outcomes", rows) == {
        ("recorded", "success"): 60,
        ("recorded", "failure"): 60,
    }
    own = outcomes()
    assert sum(own) == 120

    with down(cluster, "north"):
        partial = cluster.json("share", expect=1)
    assert (partial["east"]["outcomes"], list(partial["east"]["missed"])) == (own[1], ["north"])
    assert "lacks bundles of shard east" in cluster.run("shards", "status").stdout
    assert cluster.json("share")["north"]["outcomes"] == own[0] + own[1]
    assert all(factor(db) < 9000 for db in cluster.connections().values())

    (cluster.folder / "east.pem").rename(cluster.folder / "east.old")
    cluster.run("shards", "keygen")
    assert "does not list" in cluster.json("share", expect=1)["east"]["error"]
    cluster.deploy()
    assert [entry["outcomes"] for entry in cluster.json("share").values()] == [0, 0, 0]
    assert outcomes() == [120, 120, 120]


def test_verify_uses_each_shards_checkpoints_and_names_the_damaged_one(cluster):
    signing = cluster.folder / "audit.key"
    linkgate("checkpoint", "--key", signing, "--new-key", "example.org/links")
    for name in cluster.nodes:
        folder = cluster.folder / name
        linkgate("checkpoint", "--key", signing, "--dir", folder, "--dsn", cluster.dsns[name])

    def listed(**folders):
        public = {"checkpoint_public_key": "audit.key.pub"}
        changes = {name: {"checkpoints": folder, **public} for name, folder in folders.items()}
        return cluster.write_list(cluster.folder / "audited.toml", **changes)

    verified = cluster.json("verify", path=listed(east="east", west="west", north="north"))
    assert [entry["verification"]["checkpoints"] for entry in verified.values()] == [1, 1, 1]
    failed = cluster.run("shards", "verify", path=listed(west="north"), expect=1)
    assert "need attention: west." in failed.stderr


def test_tables_of_other_shapes(bare):
    columns = """confidence_score int, confidence_tier text, evidence jsonb, match_method text,
                 last_reviewed timestamptz, requires_review boolean"""
    shards = bare.connections()
    for db in shards.values():
        db.execute(
            f"""CREATE DOMAIN work_id AS bigint;
            CREATE TABLE "Odd Links" (
                work work_id, "Other Id" uuid, price numeric(6, 2), {columns},
                PRIMARY KEY (work, "Other Id", price)) PARTITION BY HASH (work);
            CREATE TABLE odd_0 PARTITION OF "Odd Links" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE odd_1 PARTITION OF "Odd Links" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            CREATE TYPE side AS ENUM ('left');
            CREATE TABLE by_enum (side side PRIMARY KEY, {columns});
            CREATE TABLE filled (n int PRIMARY KEY, {columns});
            INSERT INTO filled SELECT generate_series(1, 20)"""
        )
    twice = bare.write_list(bare.folder / "twice.toml", west={"dsn": bare.dsns["east"]})
    assert "same database" in bare.run("shards", "install", path=twice, expect=2).stderr
    assert "shards install" in bare.run("shards", "status", expect=3).stdout
    bare.run("shards", "install")

    policy = bare.folder / "refused.toml"
    for table, column, why in (
        ("by_enum", "side", "hash that type"),
        ("filled", "n", "another shard"),
    ):
        policy.write_text(f'[tables."public.{table}"]\nkey = ["{column}"]\n')
        assert why in bare.run("shards", "deploy", policy, "-m", "test", expect=1).stderr

    bare.deploy("""[tables.'public."Odd Links"']\nkey = ["work", "Other Id", "price"]\n""")
    fields = {name: value for name, value in claim().items() if name not in key()}
    rows = [{"work": n, "Other Id": f"{n:032X}", "price": "1.005", **fields} for n in range(40)]
    rows[7]["Other Id"] = "no uuid"
    results = load(bare, "load", rows, table='"Odd Links"', expect=1)
    assert results.pop(("passed", None)) == 39
    assert [(status, count) for (status, _), count in results.items()] == [("failed", 1)]

    bare.connect("hub").execute("CREATE DOMAIN work_id AS bigint")
    hub = bare.coordinator()
    pruned = 'SELECT count(*) FROM "Odd Links" WHERE work = %s AND "Other Id" = %s AND price = 1.01'
    assert sum(scalar(hub, pruned, [n, f"{n:032X}"]) for n in range(40)) == 39
    with pytest.raises(psycopg.Error, match="does not allow updates"):
        hub.execute('UPDATE "Odd Links" SET last_reviewed = now()')
    assert all(entry["ok"] for entry in bare.json("verify").values())

    bare.deploy("[gate]\n")  # out of the gate, the table takes any link
    shards["east"].execute(
        'INSERT INTO "Odd Links" SELECT n, gen_random_uuid(), 1 FROM generate_series(1, 20) AS n'
    )
    assert not scalar(shards["east"], "SELECT count(*) FROM pg_class WHERE relname ^@ '_route_'")


def test_a_shard_restored_from_before_a_share_is_named(bare):
    bare.run("shards", "install", "--starter")
    bare.deploy()
    load(bare, "load", [claim(n) for n in range(30)])
    east = bare.dsns["east"]
    name = conninfo_to_dict(east)["dbname"]
    with bare.nodes["east"].connect() as admin:
        admin.execute(f"CREATE DATABASE {name}_backup TEMPLATE {name}")
    load(bare, "outcomes", [{**key(n), "outcome": "success"} for n in range(30)])
    bare.json("share")
    bare.write_list(bare.path, east={"dsn": east.replace(name, f"{name}_backup")})
    assert "no longer has the bundle" in bare.json("share", expect=1)["west"]["missed"]["east"]
    assert "lost bundles that it gave" in bare.json("status")["east"]["warnings"][-1]


def test_the_coordinator_says_what_a_wider_key_needs(bare):
    shards = bare.connections().values()
    for db in shards:
        db.execute(
            "CREATE TABLE links (n int PRIMARY KEY, confidence_score int, confidence_tier text,"
            " evidence jsonb, match_method text, last_reviewed timestamptz, requires_review bool)"
        )
    bare.run("shards", "install")
    bare.deploy('[tables."public.links"]\nkey = ["n"]\n')
    hub = bare.coordinator()
    for db in shards:
        db.execute(
            "SELECT linkgate.detach('links', 'wider'); ALTER TABLE links ALTER n TYPE bigint;"
            " SELECT linkgate.attach('links', 'wider')"
        )
    refused = bare.run("shards", "coordinator", "--apply", bare.dsns["hub"], expect=2)
    assert "Drop that table and its published twin" in refused.stderr
    hub.execute("DROP TABLE links, links_published")
    fields = {name: value for name, value in claim().items() if name not in key()}
    assert insert(bare.coordinator(), {"n": 2**40, **fields}, table="links") == 1
