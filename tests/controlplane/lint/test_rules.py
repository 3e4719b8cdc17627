"""In these scripts @t is a guarded table, @cols its key and claim, and @vals a row for them."""

import random

import pytest

from linkgate.lint import Guarded, Linter
from linkgate.lint.tokens import Scanner
from linkgate.plpython.rules.policy import parse

POLICY = parse(
    {
        "tables": {
            "db2.links": {"key": ["a", "b"]},
            '"Art Data"."Entity-Links"': {
                "key": ["id"],
                "on_delete": "record",
                "columns": {"confidence_score": "Conf"},
            },
        }
    }
)
REST = "confidence_tier, evidence, match_method, last_reviewed, requires_review"
WORDS = {
    "@t": "db2.links",
    "@art": '"Art Data"."Entity-Links"',
    "@cols": f"a, b, confidence_score, {REST}",
    "@rest": REST,
    "@gate": '"~linkgate_gate"',
    "@late": '"~~last"',
    "@vals": "1, 2, 90, 'VERIFIED', '[]'::jsonb, 'exact', now(), false",
}

REPORTED = {
    "trigger": [
        "ALTER TABLE @t DISABLE TRIGGER ALL",
        "alter table if exists only links disable trigger user",
        "ALTER TABLE @t ADD note text, DISABLE TRIGGER @gate",
        "ALTER TABLE @t ENABLE REPLICA TRIGGER @gate",
        "ALTER TABLE @t ENABLE TRIGGER ALL",
        "DROP TRIGGER IF EXISTS @gate ON @art CASCADE",
        "ALTER TRIGGER @gate ON @t RENAME TO aaa",
        "CREATE OR REPLACE TRIGGER @gate BEFORE INSERT ON @t EXECUTE FUNCTION f()",
        "CREATE TRIGGER @late BEFORE INSERT OR UPDATE OF a ON @t FOR EACH ROW EXECUTE FUNCTION f()",
        "CREATE TRIGGER x AFTER INSERT ON mine EXECUTE FUNCTION linkgate.gate()",
        "ALTER EVENT TRIGGER linkgate_guard DISABLE",
        "DROP EVENT TRIGGER IF EXISTS mine, linkgate_guard",
        "SET event_triggers = off",
    ],
    "replica-mode": [
        "SET session_replication_role = replica",
        """SET LOCAL "Session_Replication_Role" TO 'replica'""",
        "SET session_replication_role = :mode",
        "SELECT pg_catalog.set_config('session_replication_role', 'replica', false)",
        "SELECT set_config('session_replication_role', 'origin' || x, false)",
        "ALTER ROLE loader IN DATABASE d SET session_replication_role = replica",
        "ALTER SYSTEM SET session_replication_role TO replica",
        "CREATE FUNCTION f() RETURNS int SET session_replication_role = replica RETURN 1",
        "GRANT SET ON PARAMETER session_replication_role TO loader",
    ],
    "truncate": [
        "TRUNCATE @t",
        "TRUNCATE TABLE other, ONLY @art RESTART IDENTITY",
        'TRUNCATE prod . /* x /* nested */ y */ DB2."links"',
        "DO $x$ <<l>> BEGIN IF CASE WHEN a THEN b END THEN TRUNCATE @t; END IF; END $x$",
        "DO 'BEGIN EXECUTE ''TRUNCATE @t''; END' LANGUAGE plpgsql",
        "DO $$ BEGIN EXCEPTION WHEN others THEN FOR i IN 1..2 LOOP TRUNCATE @t; END LOOP; END $$",
        "DO E'BEGIN \\x54RUNCATE\\tlinks; END'",
        "DO 'BEGIN TRUN'\n'CATE links; END'",
        "CREATE PROCEDURE p() LANGUAGE sql AS $$ TRUNCATE @t $$",
        "SELECT dblink_exec('dbname=x', 'TRUNCATE @t')",
        "SELECT 'it''s \\'; TRUNCATE @t",
        "SELECT 1 AS a$b$; TRUNCATE @t; SELECT 1 AS c$b$",
        "SELECT 1 \\gset\nTRUNCATE @t",
        "\\echo it's \\\\ TRUNCATE @t",
        "TRUNCATE\n\\echo hello\n@t",
        "CREATE TABLE p1 PARTITION OF @t DEFAULT; TRUNCATE p1",
    ],
    "delete": [
        "DELETE FROM @t WHERE a = %s",
        "DELETE FROM ONLY links l USING other o WHERE o.a = l.a RETURNING *",
        "WITH links AS (SELECT 1) DELETE FROM links",
        "WITH gone AS (DELETE FROM @t RETURNING *) INSERT INTO archive SELECT * FROM gone",
        "CREATE TABLE x AS WITH d AS (DELETE FROM @t RETURNING a) TABLE d",
        "EXPLAIN (ANALYZE) DELETE FROM @t",
        "PREPARE p (int) AS DELETE FROM @t WHERE a = $1",
        "COPY (DELETE FROM @t RETURNING *) TO STDOUT",
        "MERGE INTO @t l USING s ON l.a = s.a WHEN MATCHED THEN DELETE",
        "CREATE FUNCTION f() RETURNS void BEGIN ATOMIC DELETE FROM @t; END",
        "CREATE RULE r AS ON INSERT TO other DO ALSO (NOTIFY x; DELETE FROM @t)",
        "DO $$ BEGIN FOR r IN DELETE FROM @t RETURNING a LOOP NULL; END LOOP; END $$",
        "SELECT cron.schedule('0 3 * * *', $$DELETE FROM @t$$)",
    ],
    "key-change": [
        "UPDATE @t SET a = 5",
        "UPDATE @t l SET note = 1, (B, note) = (1, 2)",
        "UPDATE @t l SET a = o.a FROM other o",
        "UPDATE @t SET a = a OR b",
        "INSERT INTO @t (@cols) VALUES (@vals) ON CONFLICT (id) DO UPDATE SET a = excluded.a",
        "MERGE INTO @t l USING s ON true WHEN MATCHED THEN UPDATE SET b = s.b",
    ],
    "missing-column": [
        "UPDATE @t SET evidence = NULL",
        "INSERT INTO @t (a, b) VALUES (1, 2)",
        "INSERT INTO @t DEFAULT VALUES",
        "INSERT INTO @art (id, Conf, @rest) SELECT * FROM s",
        "INSERT INTO @t (@cols) VALUES (@vals), (1, 2, 3, 'x', NULL::jsonb, 'y', now(), false)",
        "INSERT INTO @t (@cols) VALUES (1, 2, 3, 'x', '[]', 'y', DEFAULT, false)",
        "MERGE INTO @t USING s ON true WHEN NOT MATCHED THEN INSERT (a, b) VALUES (1, 2)",
        "MERGE INTO @t USING s ON true WHEN NOT MATCHED THEN INSERT DEFAULT VALUES",
        "COPY @t (a, b) FROM '/claims.csv' CSV",
        "\\copy @t (a, b) from claims.csv csv",
    ],
    "column": [
        "ALTER TABLE @t ADD note text, ALTER a TYPE bigint",
        "ALTER TABLE @t ALTER a DROP NOT NULL",
        "ALTER TABLE @t ALTER claimed_score SET NOT NULL",
        "ALTER TABLE @t ALTER confidence_score TYPE int USING 100",
        'ALTER TABLE @art ALTER COLUMN "Conf" SET DATA TYPE numeric(5, 2)',
        "ALTER TABLE @t ALTER a TYPE bigint USING a + 1",
        "ALTER TABLE @t DROP COLUMN IF EXISTS evidence",
        "ALTER TABLE @t RENAME claimed_score TO x",
    ],
    "table": [
        "ALTER TABLE @t INHERIT other",
        "DROP TABLE IF EXISTS other, @t",
        "DROP SCHEMA db2 CASCADE",
        "ALTER SCHEMA db2 RENAME TO x",
        "ALTER TABLE @t RENAME TO old",
        "ALTER TABLE @t SET SCHEMA x",
        "ALTER TABLE @t SET UNLOGGED",
        "ALTER TABLE @t DETACH PARTITION p",
        "ALTER TABLE child INHERIT @t",
        "CREATE TABLE child (x int) INHERITS (other, @t)",
        "CREATE RULE r AS ON INSERT TO @t DO INSTEAD NOTHING",
    ],
    "gate-object": [
        "REVOKE ALL ON @t FROM app, linkgate_proxy",
        "REVOKE USAGE ON SCHEMA db2 FROM linkgate_reader",
        "UPDATE linkgate.lineage SET body = '{}'",
        'INSERT INTO "linkgate".lineage VALUES (1)',
        "COPY linkgate.lineage FROM '/x'",
        "TRUNCATE linkgate.confidence_audit",
        "SET search_path = public, linkgate; DELETE FROM lineage",
        "ALTER TABLE linkgate.lineage DISABLE TRIGGER ALL",
        "CREATE OR REPLACE FUNCTION linkgate.gate() RETURNS int RETURN 1",
        "ALTER FUNCTION linkgate.gate() RESET ALL",
        "DROP FUNCTION f(int, text), linkgate.gate() CASCADE",
        "DROP SCHEMA linkgate CASCADE",
        "DROP EXTENSION plpython3u CASCADE",
        "DROP VIEW db2.links_published",
        "DROP VIEW db2.links_entities",
        "GRANT ALL ON ALL TABLES IN SCHEMA linkgate TO app",
        "GRANT linkgate_owner TO app",
        'GRANT "linkgate_proxy" TO app',
    ],
    "unjudged": [
        "INSERT INTO @t VALUES (@vals)",
        "DELETE FROM @t WHERE )(((",
        "UPDATE @t SET :column = 1",
        "ALTER TABLE @t FROBNICATE",
        "ALTER TABLE @t ALTER evidence SET EXPRESSION AS ('[]')",
        "ALTER TABLE @t DROP CONSTRAINT links_pkey",
        "ALTER TABLE @t ATTACH PARTITION p DEFAULT",
        "ALTER TYPE tier RENAME VALUE 'PROBABLE' TO 'x'",
        "FROBNICATE @t",
        "TRUNCATE other CASCADE",
        "DROP TYPE tier CASCADE",
        "DROP OWNED BY app",
        "UPDATE pg_trigger SET tgenabled = 'D'",
        "CREATE VIEW v AS SELECT * FROM @t; DELETE FROM v",
        'TRUNCATE :"name"',
        "DELETE FROM db2.li:suffix",
        "DELETE FROM ${schema}.links",
        "DELETE FROM links_${year}",
        "DROP TABLE {{ name }}",
        'TRUNCATE U&"link\\0073"',
        ":statement",
        "DO :'body'",
        "\\set x '1; TRUNCATE links'",
        "SELECT format('TRUNCATE %I', n) FROM names \\gexec",
        "\\! psql -f other.sql",
        "\\i absent.sql",
        "DO $$ BEGIN EXECUTE format('TRUNCATE %I', n); END $$",
        "DO $$ BEGIN EXECUTE 'TRUNCATE ' || n; END $$",
        "DO LANGUAGE plpython3u $$ plpy.execute(query) $$",
        "SELECT set_config(name, 'replica', false) FROM names",
        "SET standard_conforming_strings = off",
        "SELECT 'open; TRUNCATE @t",
        "SELECT $a$ open $b$; TRUNCATE @t",
        "/* open /* */ TRUNCATE @t",
        "COPY other FROM STDIN;\nTRUNCATE @t;",
    ],
}

CLEAN = [
    "",
    "BEGIN; COMMIT;;",
    "SELECT * FROM @t JOIN linkgate.lineage USING (id) FOR UPDATE OF links",
    "SELECT linkgate.submit('@t', '{}'); CALL linkgate.tick()",
    "SELECT 'TRUNCATE @t', $q$; DELETE FROM @t$q$, E'\\'; TRUNCATE @t' -- ; TRUNCATE @t",
    "INSERT INTO @t (@cols) OVERRIDING SYSTEM VALUE VALUES (@vals) RETURNING a",
    "INSERT INTO @t AS l (@cols) VALUES (%s, %(b)s, $1, :'x', :y, ?, now(), false)",
    "INSERT INTO @t (@cols) SELECT * FROM s ON CONFLICT (a, b) DO UPDATE SET a = excluded.a",
    'INSERT INTO @art (id, "Conf", @rest) SELECT * FROM s ON CONFLICT DO NOTHING',
    "ALTER TABLE @t ALTER evidence SET DEFAULT '[]'; INSERT INTO @t (confidence_score, "
    "confidence_tier, match_method, last_reviewed, requires_review) SELECT * FROM s",
    "UPDATE @t l SET a = l.a, b = b, note = a, requires_review = x OR y WHERE e->>'k' = 'v'",
    "MERGE INTO @t l USING s ON l.a = s.a WHEN MATCHED AND s.x THEN DO NOTHING WHEN MATCHED THEN "
    "UPDATE SET note = 1 WHEN NOT MATCHED THEN INSERT (@cols) VALUES (@vals)",
    "DELETE FROM @art",
    'DELETE FROM staging.links; TRUNCATE "Links", db2.links_old; DROP TABLE "db2.links"',
    "DELETE FROM other USING @t",
    "COPY @t (@cols) FROM stdin;\nit's\t$$\nTRUNCATE @t;\n\\.\nCOPY @t TO STDOUT",
    "\\copy other from stdin\nit's\n\\.\n",
    "\\set ON_ERROR_STOP on\n\\echo TRUNCATE @t\n\\restrict abc",
    "ALTER TABLE @t ADD note numeric(5, 2), ALTER id TYPE bigint, DROP old",
    "ALTER TABLE @t ALTER a TYPE bigint; REVOKE ALL ON @t FROM app",
    "SELECT cron.schedule_in_database('linkgate', '10 seconds', 'CALL linkgate.tick()', 'links')",
    "ALTER TABLE @t ADD FOREIGN KEY (a) REFERENCES x ON UPDATE RESTRICT ON DELETE SET NULL",
    "ALTER TABLE @t DISABLE TRIGGER audit, ENABLE ROW LEVEL SECURITY, OWNER TO app",
    "ALTER TABLE @t ENABLE ALWAYS TRIGGER @gate",
    "ALTER TABLE other DISABLE TRIGGER ALL",
    "CREATE UNIQUE INDEX CONCURRENTLY ON @t (a); COMMENT ON TABLE @t IS 'x'; VACUUM ANALYZE @t",
    "CREATE TRIGGER update_stamp BEFORE UPDATE ON @t FOR EACH ROW EXECUTE FUNCTION f()",
    "CREATE TRIGGER @late AFTER UPDATE OR DELETE ON @t FOR EACH ROW EXECUTE FUNCTION f()",
    "CREATE EVENT TRIGGER mine ON ddl_command_end EXECUTE FUNCTION f()",
    "CREATE POLICY p ON @t FOR UPDATE TO app USING (true)",
    "CREATE VIEW v AS SELECT * FROM linkgate.review_queue",
    "GRANT SELECT, INSERT, UPDATE, DELETE ON @t TO app; GRANT linkgate_reader TO app",
    "SET session_replication_role = DEFAULT; SELECT set_config('search_path', '', false)",
    "DO $$ DECLARE r @t%ROWTYPE; BEGIN SELECT * INTO r FROM @t; RAISE NOTICE 'TRUNCATE @t'; "
    "UPDATE @t SET note = 1 RETURNING a INTO x; EXECUTE 'SELECT 1' INTO x; END $$",
]


def lint(script):
    for word, meaning in WORDS.items():
        script = script.replace(word, meaning)
    return Linter(Guarded.from_policy(POLICY)).lint(script.encode(), "test.sql")


@pytest.mark.parametrize(
    ("rule", "script"), [(rule, each) for rule, scripts in REPORTED.items() for each in scripts]
)
def test_reported(rule, script):
    assert [finding.rule for finding in lint(script)] == [rule]


@pytest.mark.parametrize("script", CLEAN)
def test_clean(script):
    assert lint(script) == []


def test_lines_are_counted_through_strings_data_and_bodies():
    script = """/* 1
        2 */ SELECT '2
        3'; COPY other FROM stdin; TRUNCATE @t;
4
\\.
        DO $$
        BEGIN
          TRUNCATE @t;
        END $$;
        WITH gone AS (
          DELETE FROM @t RETURNING a) TABLE gone;"""
    assert [finding.line for finding in lint(script)] == [3, 8, 11]


def test_missing_columns_are_named_as_the_table_names_them():
    (finding,) = lint("INSERT INTO @art (id, @rest) SELECT * FROM s")
    assert finding.message.startswith("No value for Conf,")


def test_a_comment_allows_only_its_rules_on_the_next_line():
    script = (
        "-- linkgate: allow delete, table (agreed)\nDELETE FROM @t; TRUNCATE @t;\nDROP TABLE @t"
    )
    assert [finding.allowed for finding in lint(script)] == [True, False, False]


def test_damaged_scripts_never_crash_it():
    scripts = [*CLEAN, *(each for scripts in REPORTED.values() for each in scripts)]
    chance = random.Random(1)
    for _ in range(2000):
        words = chance.choice(scripts).split(" ")
        start = chance.randrange(len(words))
        words[start : start + chance.randrange(3)] = chance.choice(scripts).split(" ")[-2:][
            : chance.randrange(3)
        ]
        assert all(finding.line >= 1 for finding in lint(" ".join(words)))


@pytest.mark.parametrize(
    ("literal", "text"),
    [
        (r"E'\x54\101\u0042\q\'\\'", "TABq'\\"),
        (r"E'caf\xc3\xa9'", "café"),
        ("E'\\x4'\n'1'", "\x041"),
    ],
)
def test_escapes_read_as_the_server_reads_them(literal, text):
    assert [token.value for statement in Scanner(literal) for token in statement] == [text]
