import json

import pytest
from click.testing import CliRunner

from linkgate.cli import main
from linkgate.database import connect
from linkgate.lifecycle.install import install

SCRIPT = "-- é\nSELECT 1;\nTRUNCATE db2.links;\n"


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINKGATE_DSN", f"host={tmp_path}")  # where no server listens
    (tmp_path / "policy.toml").write_text('[tables."db2.links"]\nkey = ["a"]\n')

    def lint(data, *options):
        (tmp_path / "m.sql").write_bytes(data)
        return CliRunner().invoke(main, ["lint", "m.sql", *options], catch_exceptions=False)

    return lint


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(lint, encoding, newline):
    result = lint(SCRIPT.replace("\n", newline).encode(encoding), "--policy", "policy.toml")
    assert result.exit_code == 1
    assert result.stdout.startswith("m.sql:3: truncate: ")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le"])
def test_an_unknown_encoding_is_not_passed(lint, encoding):
    result = lint(SCRIPT.encode(encoding), "--policy", "policy.toml")
    assert result.exit_code == 2
    assert "as UTF-8" in result.stderr


def test_allowed_findings_pass_but_stay_in_the_json(lint):
    result = lint(b"-- linkgate: allow truncate\nTRUNCATE links", "--policy=policy.toml", "--json")
    assert result.exit_code == 0
    (finding,) = json.loads(result.stdout)
    assert (finding["line"], finding["rule"], finding["allowed"]) == (2, "truncate", True)


def test_included_files_are_read_even_in_a_cycle(lint, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/one.sql").write_text("\\ir 'two 2.sql'\n")
    (tmp_path / "parts/two 2.sql").write_text("\\i m.sql\nDELETE FROM links;")
    result = lint(b"\\i parts/one.sql", "--policy", "policy.toml")
    assert result.stdout.startswith("parts/two 2.sql:2: delete: ")


@pytest.mark.usefixtures("lint")
def test_standard_input():
    result = CliRunner().invoke(main, ["lint", "--policy", "policy.toml", "-"], input=SCRIPT)
    assert result.stdout.startswith("<stdin>:3: truncate: ")


def test_with_neither_policy_nor_database(lint):
    result = lint(b"")
    assert result.exit_code == 3
    assert "--policy FILE" in result.stderr


def test_a_database_supplies_partitions_defaults_and_column_order(lint, empty_database):
    with connect(empty_database) as connection:
        connection.execute("""
            CREATE SCHEMA db2;
            CREATE TABLE db2.links (
                a int PRIMARY KEY, confidence_score int, confidence_tier text, evidence jsonb,
                match_method text, last_reviewed timestamptz DEFAULT now(),
                requires_review bool DEFAULT false, CONSTRAINT small CHECK (a < 9)
            ) PARTITION BY RANGE (a);
            CREATE TABLE public.low PARTITION OF db2.links DEFAULT""")
    script = b"""TRUNCATE low;
        INSERT INTO db2.links VALUES (1, 60, 'PROBABLE', '[]', 'exact');
        INSERT INTO db2.links VALUES (1, 60, 'PROBABLE', '[]');
        ALTER TABLE db2.links DROP CONSTRAINT small;
        ALTER TABLE db2.links DROP CONSTRAINT links_pkey;"""
    result = lint(script, "--policy", "policy.toml", "--dsn", empty_database, "--json")
    found = [(finding["line"], finding["rule"]) for finding in json.loads(result.stdout)]
    assert found == [(1, "truncate"), (3, "missing-column"), (5, "table")]


def test_the_deployed_policy_and_its_real_triggers(lint, empty_database):
    with connect(empty_database) as connection:
        install(connection, starter=True)
        drops = connection.execute("""
            SELECT format('DROP TRIGGER %I ON db2.entity_links;', tgname) FROM pg_trigger
            WHERE tgrelid = 'db2.entity_links'::regclass AND NOT tgisinternal
            UNION ALL SELECT format('DROP EVENT TRIGGER %I;', evtname) FROM pg_event_trigger
            """).fetchall()
    script = "\n".join(["TRUNCATE db2.identity_matches;", *(drop for (drop,) in drops)])
    result = lint(script.encode(), "--dsn", empty_database, "--json")
    assert drops
    found = [finding["rule"] for finding in json.loads(result.stdout)]
    assert found == ["truncate"] + ["trigger"] * len(drops)
