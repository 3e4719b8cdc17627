"""Wherever the gate makes a table's own code run, that code gains no rights by it."""

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.database import connect, scalar
from tests.support.links import TABLE, claim, deploy, insert, key, queue, stored, submit, upsert

MINE = "mine.links"
# Each piece of the code says who it runs as.
SETUP = f"""
    CREATE FUNCTION mine.seen(place text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RAISE NOTICE 'seen % as %', place, current_user; RETURN true; END $$;
    CREATE DOMAIN mine.score AS integer CHECK (mine.seen('domain'));
    CREATE DOMAIN mine.part AS text CHECK (mine.seen('key'));
    CREATE TABLE {MINE} (
        source_id mine.part[] NOT NULL, target_id text NOT NULL, confidence_score mine.score,
        confidence_tier text, evidence jsonb, match_method text, last_reviewed timestamptz,
        requires_review boolean, UNIQUE (source_id, target_id));
    CREATE INDEX ON {MINE} (target_id) WHERE mine.seen('index');
    CREATE FUNCTION mine.watch() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM mine.seen('trigger'); RETURN NULL; END $$;
    CREATE TRIGGER watch AFTER UPDATE OR DELETE ON {MINE} EXECUTE FUNCTION mine.watch();
    GRANT USAGE ON SCHEMA mine TO PUBLIC; GRANT SELECT, INSERT, UPDATE ON {MINE} TO PUBLIC"""


@pytest.fixture
def owner(db, role):
    connection = role()
    db.execute(f"CREATE SCHEMA mine AUTHORIZATION {connection.info.user}")
    connection.execute(SETUP)
    return connection


def mine(n, score):
    return claim(n, score, source_id=["a", str(n)])


def watch(connection):
    seen = set()
    connection.add_notice_handler(lambda notice: seen.add(notice.message_primary))
    return lambda: {tuple(each.split()[1::2]) for each in seen if each.startswith("seen ")}


@pytest.mark.parametrize("forced", [False, True])
def test_it_runs_as_the_tables_owner_or_as_the_writer(db, role, owner, forced):
    writer, name = role(), owner.info.user
    insert(owner, mine(0, 90), table=MINE)
    if forced:
        owner.execute(
            f"ALTER TABLE {MINE} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
            f"CREATE POLICY open ON {MINE} USING (true);"
            f"CREATE POLICY shut ON {MINE} AS RESTRICTIVE TO {name} USING (false)"
        )
    by_admin, by_writer = watch(db), watch(writer)
    deploy(db, tables={MINE: {"key": ["source_id", "target_id"]}})
    deploy(db, classes={"standard": {"ceiling": 0.98}})
    db.execute("SELECT linkgate.adopt_batch(%s)", [MINE])

    upsert(writer, mine(1, 95), mine(2, 10), table=MINE)
    upsert(writer, mine(1, 10), table=MINE)
    assert [item["held"] for item in queue(db)] == [True]
    gone = key(1) | {"source_id": "{a,1}"}
    db.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [MINE, Jsonb(gone)])
    assert upsert(writer, mine(1, 95), table=MINE) == 0

    assert by_admin() == {(place, name) for place in ("domain", "key", "index", "trigger")}
    assert {who for _, who in by_writer()} == {name, writer.info.user}
    assert scalar(db, f"SELECT array_agg(claimed_score) FROM {MINE}") == [90]


def test_a_search_path_that_it_sets_does_not_reach_the_gates_queries(db, role, owner):
    deploy(db, tables={MINE: {"key": ["source_id", "target_id"]}})
    insert(owner, mine(1, 90), table=MINE)
    owner.execute(
        """CREATE FUNCTION mine.nextval(regclass) RETURNS bigint LANGUAGE sql
           RETURN pg_catalog.nextval($1) + 0 * mine.seen('path')::int;
           CREATE OR REPLACE FUNCTION mine.watch() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN SET search_path = mine, pg_catalog; RETURN NULL; END $$"""
    )
    reviewer = role("linkgate_reviewer")
    seen, path = watch(reviewer), scalar(reviewer, "SHOW search_path")
    gone = key(1) | {"source_id": "{a,1}"}
    reviewer.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [MINE, Jsonb(gone)])
    assert {who for _, who in seen()} == {owner.info.user}
    assert scalar(reviewer, "SHOW search_path") == path


def test_an_old_snapshot_does_not_lend_a_former_owners_rights(db, dsn, role):
    heir = role()
    with connect(dsn) as writer:
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute(f"ALTER TABLE {TABLE} OWNER TO {heir.info.user}")
        with pytest.raises(psycopg.errors.SerializationFailure):
            insert(writer, claim(1, 10))
        writer.execute("ROLLBACK")
        assert insert(writer, claim(1, 10)) == 0  # the guard let the heir into the schema


def test_submit_gives_the_tables_triggers_the_callers_path(db, role):
    db.execute(
        f"""CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.context := current_setting('search_path'); RETURN NEW; END $$;
        CREATE TRIGGER note BEFORE INSERT ON {TABLE} FOR EACH ROW EXECUTE FUNCTION public.note()"""
    )
    writer = role("writer")
    writer.execute("SET search_path = db2, public")
    assert submit(writer, claim())["status"] == "PASSED"
    assert stored(db)["context"] == scalar(writer, "SHOW search_path") == "db2, public"
