import json
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest

from linkgate.audit.verify import verify
from linkgate.database import connect, records, scalar
from linkgate.lifecycle.detaching import attach, detach
from linkgate.lifecycle.install import install
from linkgate.lifecycle.renaming import rename
from linkgate.lifecycle.starter import starter_sql
from linkgate.lifecycle.status import status
from linkgate.lifecycle.uninstall import uninstall
from linkgate.policy.sweeps import adopt
from tests.support.ddl import assert_refused, drift
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    insert,
    key,
    queue,
    set_factor,
    stored,
    submit,
    upsert,
)
from tests.support.outcomes import record, record_many

NEW = '"Art Data".links'
KEYED = {"key": list(key())}


@pytest.fixture
def past(db, cli, signing_key, tmp_path):
    """A table with something of every kind, and a check against the checkpoint made of it."""
    db.execute('CREATE SCHEMA "Art Data"')
    set_factor(db, 0.85)
    dated = [{"signal_name": n, "weight": 0.5, "observed_at": "2020-01-01"} for n in "ab"]
    insert(db, *(claim(n, 100) for n in range(1, 7)), claim(7, 20), claim(8, evidence=dated))
    upsert(db, claim(2, 65))
    db.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [TABLE, json.dumps(key(3))])
    record(db, 4, "success")
    record(db, 5, "failure")
    folder = ("--dir", tmp_path / "checkpoints")
    assert cli("checkpoint", "--key", tmp_path / "audit.key", *folder).exit_code == 0

    def assert_verifies():
        public = ("--public-key", tmp_path / "audit.key.pub")
        result = cli("verify", "--checkpoint", folder[1], *public)
        assert (result.exit_code, drift(db)) == (0, []), result.output

    return assert_verifies


def views_of(db, table):
    """The table's rows in every public view that names tables."""
    names = scalar(
        db,
        "SELECT array_agg(relname) FROM pg_class JOIN pg_attribute ON attrelid = oid"
        " WHERE relnamespace = 'linkgate'::regnamespace AND relkind = 'v' AND relname !~ '^_'"
        " AND attname = 'link_table'",
    )
    select = "SELECT (to_jsonb(v) - 'link_table')::text FROM linkgate.{} v WHERE link_table = %s"
    return {name: sorted(db.execute(select.format(name), [table])) for name in names}


def test_a_renamed_table_keeps_its_whole_history(db, cli, role, past):
    reader = role()
    db.execute(f"GRANT SELECT ON {TABLE}_published TO {reader.info.user}")
    db.execute(f"CREATE VIEW public.mine AS TABLE {TABLE}_entities")
    rows, views = records(db, f"TABLE {TABLE}"), views_of(db, TABLE)
    story = json.loads(cli("explain", TABLE, json.dumps(key(2)), "--json").stdout)

    planned = cli("rename", TABLE, NEW, "-m", "Tidy", "--dry-run").stdout
    assert "would become" in planned
    assert f"Grant USAGE on the new schema to {reader.info.user}," in planned
    db.execute(f'GRANT USAGE ON SCHEMA "Art Data" TO {reader.info.user}')
    assert views_of(db, TABLE) == views
    done = cli("rename", TABLE, NEW, "-m", "Tidy").stdout
    assert ("is now" in done, "USAGE" in done) == (True, False), done
    assert "already" in cli("rename", TABLE, NEW, "-m", "Tidy").stdout

    assert (records(db, f"TABLE {NEW}"), views_of(db, NEW)) == (rows, views)
    assert not any(views_of(db, TABLE).values())
    assert json.loads(cli("explain", NEW, json.dumps(key(2)), "--json").stdout) == story | {
        "table": NEW
    }
    assert NEW in cli("explain", TABLE, json.dumps(key(2))).stderr
    assert scalar(reader, f"SELECT max(confidence_score) FROM {NEW}_published") == 85
    assert db.execute("TABLE public.mine").fetchall()
    past()

    reports = [submit(db, claim(n, 100), NEW) for n in (1, 2, 3, 9)]
    assert [(each["table"], each.get("reason")) for each in reports] == [
        (NEW, reason) for reason in (None, "pending_review", "retracted", None)
    ]
    assert record_many(db, [{"key": key(4), "outcome": "success"}], NEW)[0]["status"] == "unchanged"
    assert cli("review", "approve", queue(db)[0]["id"], "-m", "Fine").exit_code == 0
    assert_refused(db, [f"ALTER TABLE {NEW} DISABLE TRIGGER USER", f"DROP VIEW {NEW}_published"])
    assert (install(db).repairs, status(db).tables[0].name) == ([], NEW)
    past()


def test_no_command_or_error_shows_the_old_name(db, cli, past, tmp_path):
    rename(db, TABLE, NEW, "Tidy")
    link, policy = json.dumps(key(1)), tmp_path / "policy.toml"
    policy.write_text(cli("policy", "show").stdout)
    for command in (
        ("status",),
        ("review", "list", "--table", NEW),
        ("review", "sample", "--table", NEW),
        ("review", "retract", "--table", NEW, "--key", link, "-m", "No"),
        ("review", "reinstate", "--table", NEW, "--key", link, "-m", "Yes"),
        ("rescore", "--dry-run"),
        ("policy", "plan", policy),
        ("export", "--format", "csv", "--table", NEW),
        ("detach", NEW, "-m", "Why"),
        ("attach", NEW, "-m", "Why"),
    ):
        result = cli(*command)
        assert result.exit_code == 0, result.output
        assert result.stdout.strip()
        assert TABLE not in result.output.replace(f'""table"":""{TABLE}', ""), command
    for statement in (
        f"DELETE FROM {NEW}",
        f"TRUNCATE {NEW}",
        f"UPDATE {NEW} SET source_id = 'other'",
        f"ALTER TABLE {NEW} DROP evidence",
        f"SELECT linkgate.retract('{NEW}', '{{}}', 'No')",
        f"SELECT linkgate.promote('{NEW}', '{link}', 'No')",
    ):
        with pytest.raises(psycopg.Error) as refusal:
            db.execute(statement)
        assert NEW in str(refusal.value)


def test_the_old_name_starts_afresh_and_a_name_can_come_back(db, past):
    views = views_of(db, TABLE)
    rename(db, TABLE, "retired", "Make room")
    db.execute(starter_sql([TABLE]).encode())
    deploy(db, tables={TABLE: KEYED})
    assert not any(views_of(db, TABLE).values())
    assert insert(db, claim(3)) == 1
    assert insert(db, claim(3), table="db2.retired") == 0
    past()

    deploy(db, tables={TABLE: None})
    db.execute(f"DROP TABLE {TABLE}")
    rename(db, "db2.retired", TABLE, "Back again")
    assert views_of(db, TABLE)["stored_claims"] == views["stored_claims"]
    assert insert(db, claim(3)) == 0
    left = scalar(
        db, "SELECT name FROM linkgate.table_names WHERE lineage_name = %s", [TABLE + "#2"]
    )
    story = scalar(db, "SELECT linkgate.explain_by_name(%s, %s)", [left, json.dumps(key(3))])
    assert story["state"] == "unguarded"
    past()


def test_a_table_that_a_migration_renamed_while_detached(db, past):
    views = views_of(db, TABLE)
    detach(db, TABLE, "Migrate")
    db.execute(f"ALTER TABLE {TABLE} RENAME TO moved")
    rename(db, TABLE, "moved", "Migrate")
    attach(db, "db2.moved", "Done")
    assert views_of(db, "db2.moved") == views
    past()


def test_an_uninstall_forgets_no_name(db, past):
    rename(db, TABLE, NEW, "Tidy")
    uninstall(db)
    install(db)
    adopt(db, NEW)
    assert (stored(db, 1, NEW)["confidence_score"], insert(db, claim(3), table=NEW)) == (85, 0)
    past()


def test_a_rename_that_cannot_be_made_changes_nothing(db, cli, role, past):
    for name, cause in {
        "db2.identity_matches": "the policy has",
        "nowhere.links": "no schema",
        "linkgate.links": "reserved",
        "x" * 60: "_published",
        "a b": "not a table name",
        "entity_links_pkey": "already exists",
    }.items():
        result = cli("rename", TABLE, name, "-m", "Try")
        assert (result.exit_code > 0, cause in result.stderr) == (True, True), result.stderr
    assert "does not guard" in cli("rename", "db2.nothing", "links", "-m", "Try").stderr
    assert "note" in cli("rename", TABLE, "links", "-m", " ").stderr
    admin = role("linkgate_admin")
    with pytest.raises(psycopg.Error, match="does not own"):
        rename(admin, TABLE, NEW, "Try")
    db.execute(f"ALTER TABLE {TABLE} OWNER TO {admin.info.user}")
    with pytest.raises(psycopg.Error, match="lacks CREATE"):
        rename(admin, TABLE, NEW, "Try")
    assert scalar(db, "TABLE linkgate._renamed") is None
    past()


def test_a_rename_waits_for_writers_and_loses_none(db, dsn, past):
    with connect(dsn) as writer, connect(dsn) as old, ThreadPoolExecutor() as pool:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with writer.transaction():
            insert(writer, claim(20, 100))
            renamed = pool.submit(rename, db, TABLE, NEW, "Tidy")
            assert wait([renamed], 0.1).not_done
        assert renamed.result()["changed"]
        assert insert(writer, claim(21, 100), table=NEW) == 1
        with pytest.raises(psycopg.errors.SerializationFailure):
            insert(old, claim(22), table=NEW)
    assert [stored(db, n, NEW)["confidence_score"] for n in (20, 21)] == [85, 85]
    past()


def test_a_partitioned_table(db, guarded):
    name = guarded(
        "db2.parts", "source_id text, target_id text", then="PARTITION BY LIST (source_id)"
    )
    db.execute(f"CREATE TABLE db2.rest PARTITION OF {name} DEFAULT")
    insert(db, claim(1), table=name)
    rename(db, name, "whole", "Tidy")
    db.execute("CREATE TABLE db2.two PARTITION OF db2.whole FOR VALUES IN ('a:2')")
    assert insert(db, claim(2), table="db2.two") == 1
    assert (drift(db), verify(db).problems) == ([], [])
