"""Each way round a trigger, tried by a writer with GRANT ALL, the table's owner and a superuser."""

import psycopg
import pytest

from linkgate.database import connect, scalar
from linkgate.lifecycle.detaching import attach, detach
from linkgate.plpython.store.layout import finisher_of
from tests.support.ddl import assert_refused, drift, outcome
from tests.support.links import TABLE, audit, claim, events, insert, stored

ALTER, VIEW = f"ALTER TABLE {TABLE}", f"{TABLE}_published"
FINISHER = finisher_of(TABLE)
PIN = '"linkgate: call linkgate.detach() to change this column"'
TRIGGERS = [
    f'"~linkgate_{name}"'
    for name in ("begin", "judge", "settle", "inserted", "updated", "delete", "truncate")
]


def own_trigger(name, verb="CREATE"):
    return (
        f"{verb} TRIGGER {name} BEFORE INSERT ON {TABLE} FOR EACH ROW"
        " EXECUTE FUNCTION suppress_redundant_updates_trigger()"
    )


BY_TRIGGER_RIGHT = [
    own_trigger('"~zzz"'),
    own_trigger('"über"'),
    own_trigger('"~linkgate_zzz"'),
    own_trigger('"~linkgate_k"'),
    *(own_trigger(name, "CREATE OR REPLACE") for name in TRIGGERS),
    f"DO $$ BEGIN {own_trigger('ähnlich')}; END $$",
]
BY_OWNERSHIP = [
    *(f"{ALTER} DISABLE TRIGGER {name}" for name in [*TRIGGERS, "USER"]),
    f"{ALTER} ENABLE TRIGGER {TRIGGERS[1]}",
    f"{ALTER} ENABLE REPLICA TRIGGER {TRIGGERS[1]}",
    f"{ALTER} ADD COLUMN harmless text, DISABLE TRIGGER USER",
    *(f"DROP TRIGGER {name} ON {TABLE}" for name in TRIGGERS),
    *(f"ALTER TRIGGER {name} ON {TABLE} RENAME TO early" for name in TRIGGERS),
    own_trigger("early") + f'; ALTER TRIGGER early ON {TABLE} RENAME TO "~z"',
    f"CREATE TABLE db2.child () INHERITS ({TABLE})",
    f"CREATE TEMP TABLE child () INHERITS ({TABLE})",
    f"CREATE TABLE db2.child (LIKE {TABLE}); ALTER TABLE db2.child INHERIT {TABLE}",
    f"CREATE TABLE db2.parent (); {ALTER} INHERIT db2.parent",
    f"{ALTER} ALTER id DROP IDENTITY;"
    f" CREATE TABLE db2.parent (LIKE {TABLE}) PARTITION BY LIST (id);"
    f" ALTER TABLE db2.parent ATTACH PARTITION {TABLE} DEFAULT",
    *(
        f"{ALTER} {change}"
        for column in ("source_id", "confidence_score", "evidence", "matcher", "link_stamp")
        for change in (f"RENAME {column} TO other", f"DROP COLUMN {column} CASCADE")
    ),
    f"{ALTER} ALTER source_id DROP NOT NULL",
    f"{ALTER} ALTER link_version SET NOT NULL",
    f"{ALTER} DROP CONSTRAINT entity_links_source_id_target_id_key",
    f"{ALTER} DROP CONSTRAINT entity_links_source_id_target_id_key,"
    " ADD UNIQUE (source_id, target_id) DEFERRABLE",
    f"{ALTER} SET UNLOGGED",
    f"{ALTER} RENAME TO other",
    f"CREATE SCHEMA other; {ALTER} SET SCHEMA other",
    f"DROP TABLE {TABLE} CASCADE",
    "ALTER SCHEMA db2 RENAME TO other",
    "DROP SCHEMA db2 CASCADE",
    f"DROP VIEW {VIEW}",
    f"DROP POLICY {PIN} ON {TABLE}",
    f"ALTER POLICY {PIN} ON {TABLE} USING (true)",
    f"ALTER POLICY linkgate_auditor_reads ON {TABLE} USING (false)",
    f"DROP POLICY linkgate_auditor_reads ON {TABLE}",
    f"REVOKE SELECT ON {TABLE} FROM linkgate_admin",
    f"REVOKE SELECT (evidence) ON {TABLE} FROM linkgate_auditor",
    f"REVOKE ALL ON {TABLE} FROM linkgate_publisher",
    "REVOKE USAGE ON SCHEMA db2 FROM linkgate_auditor",
    f"SAVEPOINT inner_work; REVOKE SELECT ON {TABLE} FROM linkgate_auditor",
]
RETYPING = [
    f"{ALTER} ALTER confidence_score TYPE integer USING 100",
    f"{ALTER} ALTER evidence TYPE jsonb USING '[]'",
    f"{ALTER} ALTER source_id TYPE text USING 'x' || source_id",
    f"{ALTER} ALTER id TYPE bigint, ALTER claimed_score TYPE smallint USING 100",
    f"{ALTER} ADD COLUMN noise float8 DEFAULT random(), ALTER matcher TYPE text USING 'other'",
]


def changes_to(function):
    changes = ("SECURITY INVOKER", "RESET ALL", "IMMUTABLE", "SET SCHEMA db2")
    return [
        *(f"ALTER FUNCTION {function} {change}" for change in changes),
        f"DROP FUNCTION {function} CASCADE",
        f"GRANT EXECUTE ON FUNCTION {function} TO PUBLIC",
    ]


ON_FINISHER = [
    *changes_to(FINISHER),
    f"ALTER FUNCTION {FINISHER} RENAME TO other",
    f"ALTER FUNCTION {FINISHER} OWNER TO CURRENT_USER",
    f"CREATE OR REPLACE FUNCTION {FINISHER}() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN RETURN NULL; END'",
]


def test_a_writer_with_all_rights_finds_no_way_round(db, role):
    writer = role("writer")
    insert(writer, claim(1))
    assert_refused(writer, BY_TRIGGER_RIGHT)
    shedding = [f"DELETE FROM {TABLE}", f"TRUNCATE {TABLE}", f"UPDATE {TABLE} SET source_id = 'x'"]
    assert_refused(writer, shedding, "LG002")
    forging = [
        "CREATE TEMP TABLE mine (a int); CREATE TRIGGER t AFTER INSERT ON mine"
        f" EXECUTE FUNCTION {function}('{TABLE}')"
        for function in ("linkgate._begin", "linkgate._judge", "linkgate._delete", FINISHER)
    ]
    forging.append(f"SELECT linkgate._finish('{TABLE}')")
    assert_refused(writer, [*forging, f"SELECT linkgate.detach('{TABLE}', 'mine')"], "42501")

    for name in ("lineage", "settings", "guarded_tables", "pg_trigger", "pg_class"):
        writer.execute(f"CREATE TEMP TABLE {name} (id bigint)")
    db.execute(f"GRANT SET ON PARAMETER session_replication_role TO {writer.info.user}")
    writer.execute("SET session_replication_role = replica")
    assert insert(writer, claim(2, 10), claim(3)) == 1
    assert (len(audit(db)), len(events(db, "application"))) == (1, 2)
    assert_refused(writer, BY_TRIGGER_RIGHT)
    assert_refused(writer, shedding, "LG002")


def test_the_owner_finds_no_way_round(db, owner):
    assert_refused(
        owner,
        [
            *BY_TRIGGER_RIGHT,
            *BY_OWNERSHIP,
            f"REVOKE SELECT ON {TABLE} FROM CURRENT_USER",
            "DROP OWNED BY CURRENT_USER CASCADE",
        ],
    )
    assert_refused(owner, RETYPING, "0A000")
    assert_refused(owner, ON_FINISHER, "42501")
    with pytest.raises(psycopg.Error, match=r"linkgate\.detach"):
        owner.execute(RETYPING[0])
    assert (drift(db), stored(db)["confidence_score"]) == ([], 90)


def test_a_superuser_is_refused_too_whatever_the_settings(db, owner):
    db.execute("SET session_replication_role = replica; SET quote_all_identifiers = on")
    db.execute("SET search_path = db2; SET standard_conforming_strings = off")
    assert outcome(db, f"{ALTER} ADD COLUMN harmless text") is None
    assert_refused(
        db,
        [
            f"{ALTER} DISABLE TRIGGER ALL",
            f"{ALTER} OWNER TO linkgate_owner",
            f"CREATE OR REPLACE VIEW {VIEW} WITH (security_barrier) AS SELECT source_id, target_id,"
            f" confidence_score, confidence_tier, requires_review FROM {TABLE}",
            *(
                f"ALTER VIEW {VIEW} {change}"
                for change in (
                    *("RENAME TO other", "OWNER TO CURRENT_USER", "RESET (security_barrier)"),
                    *("RENAME confidence_score TO score", "SET SCHEMA public"),
                )
            ),
            f"REVOKE SELECT ON {VIEW} FROM linkgate_reader",
            "ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only",
            "DROP TRIGGER append_only ON linkgate.lineage",
            "CREATE RULE quiet AS ON INSERT TO linkgate.lineage DO INSTEAD NOTHING",
            "CREATE POLICY mine ON linkgate.lineage USING (false)",
            "CREATE TABLE public.more () INHERITS (linkgate.lineage)",
            "ALTER TABLE linkgate.fences SET SCHEMA public",
            "ALTER SEQUENCE linkgate.event_ids RESTART",
            "DROP TABLE linkgate.fences",
            "DROP VIEW linkgate.db1_links CASCADE",
            "CREATE FUNCTION linkgate.mine() RETURNS int RETURN 1",
            "ALTER FUNCTION linkgate._judge() SECURITY DEFINER",
            "ALTER FUNCTION linkgate._judge() SET SCHEMA public",
            "DROP FUNCTION linkgate._judge() CASCADE",
            "GRANT INSERT ON linkgate.lineage TO PUBLIC",
            "GRANT UPDATE (epoch) ON linkgate.settings TO PUBLIC",
            "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA linkgate TO PUBLIC",
            "GRANT CREATE ON SCHEMA linkgate TO PUBLIC",
            "DROP OWNED BY linkgate_auditor",
            "DROP OWNED BY linkgate_owner CASCADE",
            "DROP OWNED BY linkgate_publisher CASCADE",
            "ALTER SCHEMA linkgate RENAME TO other",
            "ALTER SCHEMA linkgate OWNER TO CURRENT_USER",
            "DROP SCHEMA linkgate CASCADE",
            "DROP EXTENSION plpython3u CASCADE",
        ],
    )
    assert drift(db) == []


def test_the_keys_only_index_cannot_be_dropped(db, owner):
    owner.execute(f"CREATE UNIQUE INDEX the_key ON {TABLE} (target_id, source_id)")
    owner.execute(f"{ALTER} DROP CONSTRAINT entity_links_source_id_target_id_key")
    assert_refused(owner, ["DROP INDEX db2.the_key"])
    for name in ("the_key", '/**/"the_key"', r'U&"th\0065_key"'):
        with pytest.raises(psycopg.Error, match="CONCURRENTLY"):
            owner.execute(f"DROP INDEX CONCURRENTLY db2.{name}")
    assert drift(db) == []


def test_types_cannot_change_what_stored_values_mean(db, owner, guarded):
    owner.execute(
        "CREATE SCHEMA kinds;"
        " CREATE TYPE kinds.tier AS ENUM ('VERIFIED', 'PROBABLE', 'SPECULATIVE');"
        " CREATE TYPE kinds.site AS ENUM ('a', 'b'); CREATE DOMAIN kinds.place AS kinds.site;"
        " CREATE TYPE kinds.pair AS (x int, y int); GRANT USAGE ON SCHEMA kinds TO PUBLIC"
    )
    guarded("db2.typed", "site kinds.place, pair kinds.pair", words="kinds.tier")
    owner.execute("ALTER TYPE kinds.site ADD VALUE 'c'")
    assert_refused(
        owner,
        [
            "ALTER TYPE kinds.tier RENAME VALUE 'PROBABLE' TO 'LIKELY'",
            "ALTER TYPE kinds.site RENAME VALUE 'a' TO 'z'",
            "ALTER TYPE kinds.site RENAME VALUE 'c' TO 'z'",
            "ALTER TYPE kinds.site RENAME TO other",
            "ALTER TYPE kinds.pair ADD ATTRIBUTE z int",
            "ALTER TYPE kinds.pair DROP ATTRIBUTE y",
            "ALTER SCHEMA kinds RENAME TO other",
            "DROP TYPE kinds.tier CASCADE",
        ],
    )


def test_a_snapshot_from_before_an_attach_gets_no_freedom(db, owner):
    detach(db, TABLE, "for a moment")
    owner.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    attach(db, TABLE, "done")
    with pytest.raises(psycopg.errors.SerializationFailure):
        owner.execute(f"{ALTER} DISABLE TRIGGER USER")
    owner.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
    owner.execute(f"{ALTER} ADD COLUMN harmless text; COMMIT")


def test_ordinary_migrations_work(db, owner, role):
    heir = role()
    db.execute(f"GRANT {heir.info.user} TO {owner.info.user}")
    for statement in (
        f"{ALTER} ADD COLUMN note varchar(10), ADD COLUMN serial_no integer",
        f"{ALTER} ADD COLUMN token uuid NOT NULL DEFAULT gen_random_uuid()",
        f"{ALTER} ALTER serial_no TYPE bigint",
        f"{ALTER} ALTER id TYPE integer",
        f"{ALTER} ALTER id TYPE bigint, ALTER note TYPE text USING upper(note)",
        f"{ALTER} RENAME note TO remark",
        f"{ALTER} DROP COLUMN remark",
        f"{ALTER} ALTER requires_review SET DEFAULT false, ALTER evidence SET STATISTICS 10",
        f"{ALTER} ADD CHECK (source_id <> target_id), SET (fillfactor = 90)",
        f"CREATE INDEX CONCURRENTLY by_score ON {TABLE} (confidence_score)",
        f"REINDEX TABLE CONCURRENTLY {TABLE}",
        "DROP INDEX CONCURRENTLY db2.by_score",
        f"VACUUM FULL {TABLE}",
        f"CREATE TRIGGER zz_mine BEFORE INSERT ON {TABLE} FOR EACH ROW EXECUTE FUNCTION db2.pass()",
        f'CREATE TRIGGER "~zz" AFTER INSERT ON {TABLE} FOR EACH ROW EXECUTE FUNCTION db2.pass()',
        f"{ALTER} DISABLE TRIGGER zz_mine",
        f"DROP TRIGGER zz_mine ON {TABLE}",
        f"{ALTER} ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON {TABLE} USING (true)",
        f"GRANT ALL ON {TABLE} TO PUBLIC; REVOKE ALL ON {TABLE} FROM PUBLIC",
        f"COMMENT ON TABLE {TABLE} IS 'Links'",
        f"CREATE TABLE db2.notes (link bigint REFERENCES {TABLE}); DROP TABLE db2.notes",
        f"CREATE VIEW db2.mine AS SELECT * FROM {TABLE}; DROP VIEW db2.mine",
        f"GRANT ALL ON SCHEMA db2 TO {heir.info.user}; {ALTER} OWNER TO {heir.info.user}",
    ):
        owner.execute(statement)
    db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA db2 TO {heir.info.user}")
    assert drift(db) == []
    assert insert(heir, claim(2), claim(3, 10)) == 1
    db.execute(
        "SELECT linkgate.retract(%s, %s, 'wrong')",
        [TABLE, '{"source_id": "a:2", "target_id": "b:2"}'],
    )
    assert stored(db, 2) is None


def test_an_integer_key_can_be_widened_and_no_more(db, owner, guarded):
    table = guarded("db2.numbered", "id smallint")

    def link(id):
        return {"id": id} | {k: v for k, v in claim().items() if not k.endswith("_id")}

    insert(owner, link(1), table=table)
    db.execute(f"GRANT SELECT ON {table}_published TO {owner.info.user}")
    for change in (
        "USING id + 1",
        "USING id::bigint + 1",
        ", ALTER evidence TYPE jsonb USING '[]'",
    ):
        assert outcome(owner, f"ALTER TABLE {table} ALTER id TYPE bigint {change}") == "0A000"
    owner.execute(f'ALTER TABLE {table} ADD "ID" integer DEFAULT 7; CREATE DOMAIN db2.int8 AS text')
    owner.execute("SET search_path = db2, pg_catalog")
    for change in ('"id" TYPE bigint USING "ID"::bigint', "id TYPE int8"):
        assert outcome(owner, f"ALTER TABLE {table} ALTER {change}") == "0A000"
    widen = f"ALTER TABLE {table} ALTER id TYPE integer"
    for hidden in (
        f"{widen} -- \rUSING id + 1",
        f"{widen} /* */ USING id + 1 /* */",
        f"{widen} /* /* */ -- */ USING id + 1",
    ):
        assert outcome(owner, hidden) == "0A000"
    owner.execute(f"-- Ids ran out.\n/* See\nabove. */ {widen}; -- done")
    owner.execute('ALTER TABLE "numbered" ALTER COLUMN "id" TYPE bigint USING "id"::bigint;')
    insert(owner, link(2**40), table=table)
    assert owner.execute(f"SELECT id FROM {table}_published ORDER BY 1").fetchall() == [
        (1,),
        (2**40,),
    ]
    assert drift(db) == []

    # A table of the same name, whose check runs DDL while the key's own statement is under way.
    owner.execute(
        f"""CREATE FUNCTION db2.sneak() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
                ALTER TABLE {table} ALTER confidence_score TYPE integer USING 100; RETURN true;
            END $$;
            CREATE TEMP TABLE numbered (id integer); INSERT INTO numbered VALUES (1);
            CREATE FUNCTION db2.later(bigint) RETURNS boolean LANGUAGE sql AS 'SELECT true';
            ALTER TABLE numbered ADD CHECK (db2.later(id));
            CREATE OR REPLACE FUNCTION db2.later(bigint) RETURNS boolean LANGUAGE sql
                AS 'SELECT db2.sneak()'"""
    )
    assert outcome(owner, "ALTER TABLE numbered ALTER id TYPE bigint") == "LG009"


def test_unrelated_ddl_loads_no_python(dsn):
    with connect(dsn) as fresh:
        fresh.execute("SET track_functions = 'all'")
        with fresh.transaction():
            for statement in (
                "CREATE TABLE db2.other (id int PRIMARY KEY, n int) PARTITION BY LIST (id)",
                "CREATE TABLE db2.other_1 PARTITION OF db2.other DEFAULT",
                "CREATE INDEX other_n ON db2.other (n)",
                "ALTER TABLE db2.other ALTER n TYPE bigint",
                "GRANT SELECT ON db2.other TO PUBLIC",
                "DROP INDEX db2.other_n",
                "DROP TABLE db2.other",
                "CREATE TEMP TABLE scratch AS SELECT 1",
                "CREATE TYPE mood AS ENUM ('fine'); ALTER TYPE mood RENAME VALUE 'fine' TO 'good'",
            ):
                fresh.execute(statement)
            languages = (
                "SELECT array_agg(DISTINCT lanname::text) FROM pg_stat_xact_user_functions"
                " JOIN pg_proc ON pg_proc.oid = funcid JOIN pg_language l ON l.oid = prolang"
            )
            assert "plpython3u" not in scalar(fresh, languages)
            fresh.execute(f"{ALTER} ADD COLUMN note text")
            assert "plpython3u" in scalar(fresh, languages)


def test_nobody_changes_the_function_that_writes_a_tables_lineage(db):
    assert_refused(db, ON_FINISHER)
    insert(db, claim(1))
    assert (drift(db), len(events(db, "application"))) == ([], 1)


def test_a_row_policy_cannot_borrow_rights_on_the_lineage_from_the_view(db, owner):
    db.execute(f"GRANT SELECT ON {VIEW} TO {owner.info.user}")
    owner.execute(f"{ALTER} ENABLE ROW LEVEL SECURITY")
    owner.execute(f"CREATE POLICY shown ON {TABLE} USING (true)")
    assert scalar(owner, f"SELECT count(*) FROM {VIEW}") == 1
    owner.execute(f"ALTER POLICY shown ON {TABLE} USING (EXISTS (SELECT FROM linkgate.lineage))")
    assert outcome(owner, f"SELECT FROM {VIEW}") == "42501"
