"""The database that each release made is restored, upgraded by `install`, and used.

The make.py beside each dump tells the stories of the links that are named here by number.
"""

import gzip
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

import pytest
from psycopg import sql
from psycopg.types.json import Jsonb

from linkgate.database import connect, scalar
from linkgate.lifecycle import scripts
from linkgate.lifecycle.install import Installed, install
from linkgate.retention.erase import erase
from linkgate.review.rekey import rekey
from linkgate.server import Server, temporary_server
from tests.support.clusters import linkgate
from tests.support.ddl import drift
from tests.support.histories import decide
from tests.support.links import TABLE, claim, insert, stored, submit
from tests.support.outcomes import factor, judged
from tests.support.retention import dump
from tests.support.schemas import client, schema_of
from tests.support.servers import SETTINGS, VERSION, temporary_database

SAMPLES = sorted(Path(__file__).parent.glob("[0-9]*/database"))
WORKS = '"Art Data"."Works"'
# An install rewrites these, which describe the installation and hold no history.
REWRITTEN = {"linkgate.locks", "linkgate.manifest", "linkgate.settings"}
# It adds its own rows to these.
APPENDED = {"linkgate.lineage", "linkgate.migrations", "linkgate.unsealed"}
# 0.1.0 published links whose outcome was a failure. That is no result to keep.
PUBLISHED = {"db2.entity_links_published", "crosswalk", "everything_published"}
NOT_KNOWN_FALSE = """ WHERE source_id NOT IN (
    SELECT link_key ->> 'source_id' FROM linkgate.review_queue WHERE reason = 'failed_outcome')"""
COLUMNS = """
    SELECT oid::regclass::text, array_agg(attname::text ORDER BY attnum)
    FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND NOT attisdropped
    WHERE relkind IN ('r', 'p', 'v') AND NOT (relkind = 'v' AND starts_with(relname, '_'))
      AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
    GROUP BY oid"""
IN_THE_WAY = "CREATE VIEW db2.identity_matches_entities AS SELECT 'the user''s own'"
BOUND_TO_SUBMIT = """
    CREATE FUNCTION public.send(link jsonb) RETURNS jsonb
    RETURN linkgate.submit('db2.entity_links', link);
    CREATE PROCEDURE public.send_all(links jsonb)
    BEGIN ATOMIC SELECT linkgate.submit_many('db2.entity_links', links); END;
    CREATE VIEW public.sent WITH (security_barrier) AS
    SELECT linkgate.submit_many('db2.entity_links', '[1]') AS report"""


@dataclass
class Upgrade:
    sample: Path
    server: Server
    columns: dict  # of each table and view, as the release had them
    rows: dict  # as they were restored
    installed: Installed


def read_rows(db, columns):
    def rows(name):
        listed = sql.SQL(", ").join(map(sql.Identifier, columns[name]))
        query = sql.SQL("SELECT ROW({})::text FROM {}").format(listed, sql.SQL(name))
        if "source_id" in columns[name] and name in PUBLISHED:
            query += sql.SQL(NOT_KNOWN_FALSE)
        return Counter(row for (row,) in db.execute(query))

    return {name: rows(name) for name in columns.keys() - REWRITTEN}


@pytest.fixture(scope="module", params=SAMPLES, ids=lambda sample: sample.parent.name)
def upgrade(request):
    """On a server of its own, where the only roles are those that the release made."""
    text = gzip.decompress((request.param / "dump.sql.gz").read_bytes()).decode()
    with temporary_server(VERSION, SETTINGS) as server:
        client(server, "createdb", "--maintenance-db", server.dsn(), "upgraded")
        dsn = server.dsn("upgraded")
        client(server, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", dsn, input=text)
        with connect(dsn) as db:
            columns = dict(db.execute(COLUMNS).fetchall())
            rows = read_rows(db, columns)
            db.execute(BOUND_TO_SUBMIT)
            db.execute(IN_THE_WAY)
            installed = install(db)
        yield Upgrade(request.param, server, columns, rows, installed)


@pytest.fixture
def dsn(upgrade):
    with temporary_database(upgrade.server, "upgraded") as copy:
        yield copy


def verify(upgrade, *options):
    checkpoint, key = upgrade.sample / "log.checkpoint", upgrade.sample / "audit.key.pub"
    return linkgate("verify", "--checkpoint", checkpoint, "--public-key", key, *options)


def published(db, view="db2.entity_links_published"):
    return {int(name[2:]) for (name,) in db.execute(f"SELECT source_id FROM {view}")}


def test_every_row_is_unchanged(upgrade, db):
    before, after = upgrade.rows, read_rows(db, upgrade.columns)
    assert {name: after[name] & before[name] for name in before} == before
    assert {name for name in before if after[name] != before[name]} <= APPENDED


def test_the_sample_has_something_of_each_kind(upgrade, db):
    views = ("review_queue", "db1_links", "retracted_links", "confidence_audit", "seals")
    assert all(upgrade.rows[f"linkgate.{name}"] for name in (*views, "outcome_inbox", "unsealed"))
    reasons = scalar(db, "SELECT array_agg(DISTINCT reason) FROM linkgate.review_queue")
    assert set(reasons) >= {"score_drop", "verified_downgrade", "failed_outcome", "flagged"}
    assert scalar(db, f"SELECT count(*) FROM {WORKS} WHERE link_legacy") == 2
    assert factor(db, "matcher:hasty") < factor(db, "matcher:careful")


def test_it_takes_the_migrations_that_came_later_and_a_repeat_does_nothing(upgrade, db):
    taken = len(upgrade.rows["linkgate.migrations"])
    assert upgrade.installed.migrations == [each.name for each in scripts.migrations()[taken:]]
    latest = "SELECT body ->> 'code' FROM linkgate.lineage WHERE kind = 'install' ORDER BY id DESC"
    assert (scalar(db, latest), drift(db)) == (scripts.code_hash(), [])
    again = install(db)
    assert (again.migrations, again.code_changed, again.repairs) == ([], False, [])
    assert upgrade.installed.repairs == []


def test_each_table_gets_its_entities_unless_the_name_is_taken(db):
    members = {record for (record,) in db.execute("SELECT record FROM db2.entity_links_entities")}
    assert members >= {f"a:{n}" for n in published(db)} != set()
    assert scalar(db, "TABLE db2.identity_matches_entities") == "the user's own"


def test_what_users_bound_to_submit_still_works(db):
    assert scalar(db, "SELECT public.send(%s)", [Jsonb(claim(9001))])["status"] == "PASSED"
    db.execute("CALL public.send_all(%s)", [Jsonb([claim(9002)])])
    assert stored(db, 9002)
    assert scalar(db, "TABLE public.sent")["reason"] == "invalid_fields"
    options = "SELECT reloptions FROM pg_class WHERE relname = 'sent'"
    assert scalar(db, options) == ["security_barrier=true"]


def test_the_proxy_has_lost_its_rights(db):
    held = """SELECT count(*) FROM pg_shdepend JOIN pg_database ON pg_database.oid = dbid
              WHERE refobjid = 'linkgate_proxy'::regrole AND deptype IN ('a', 'o')
                AND datname = current_database()"""
    assert scalar(db, held) == 0


def test_the_old_checkpoint_and_export_verify(upgrade, dsn, tmp_path):
    verify(upgrade, "--dsn", dsn)
    verify(upgrade, "--file", upgrade.sample / "lineage.jsonl.gz")
    linkgate("seal", "--dsn", dsn)
    linkgate("export", tmp_path / "today.jsonl", "--dsn", dsn)
    verify(upgrade, "--file", tmp_path / "today.jsonl")


def test_what_was_waiting_can_still_be_decided(upgrade, db, dsn):
    db.execute("SET ROLE curator")
    decide(db, "approve", 2)
    decide(db, "reject", 3)
    decide(db, "reject", 7)
    decide(db, "retract", 8)
    decide(db, "reinstate", 6)
    held_work = "SELECT id FROM linkgate.review_queue WHERE link_table = %s AND held"
    db.execute(f"SELECT linkgate.approve(({held_work}), 'checked')", [WORKS])
    db.execute("RESET ROLE")
    links = [stored(db, n) for n in (2, 3, 7)]
    assert [(link["confidence_score"], link["requires_review"]) for link in links] == [
        (55, False),
        (90, False),
        (90, False),
    ]
    assert scalar(db, f'SELECT score FROM {WORKS} WHERE "Left" = 4') == 55
    assert (stored(db, 8), insert(db, claim(6))) == (None, 1)
    verify(upgrade, "--dsn", dsn)


def test_the_gate_goes_on_from_the_old_history(upgrade, db, dsn):
    tightened = factor(db, "matcher:hasty")
    db.execute("SET ROLE loader")
    assert submit(db, claim(20, 94, matcher="hasty"))["score"] == 94 * tightened // 10_000
    assert submit(db, claim(6, matcher="careful"))["reason"] == "retracted"
    assert submit(db, claim(1, 55, matcher="careful"))["held"]
    db.execute("RESET ROLE")
    judged(db, range(200, 220), "failure", matcher="hasty")
    db.execute("CALL linkgate.tick()")
    assert factor(db, "matcher:hasty") < tightened
    verify(upgrade, "--dsn", dsn)


def test_a_users_grants_and_views_still_work(db):
    insert(db, claim(20))
    db.execute("SET ROLE analyst")
    assert published(db) == published(db, "public.crosswalk") >= {1, 4, 5, 9, 20}
    assert not published(db) & {6, 10, 11, 12}


def test_an_upgraded_schema_equals_a_fresh_one(upgrade, db, dsn):
    policy = scalar(db, "SELECT document FROM linkgate.policies ORDER BY version DESC")
    with temporary_database(upgrade.server) as fresh, connect(fresh) as connection:
        connection.execute(f"CREATE SCHEMA db2; {IN_THE_WAY}")
        install(connection, starter=True)
        connection.execute((upgrade.sample / "tables.sql").read_text())
        connection.execute("SELECT linkgate.deploy_policy(%s, 'The same', true)", [Jsonb(policy)])
        connection.execute((upgrade.sample / "dependants.sql").read_text())
        connection.execute(BOUND_TO_SUBMIT)
        # The user's * stood for the columns of its day.
        for each in (db, connection):
            each.execute("DROP VIEW public.everything_published")
        ours, theirs = (set(schema_of(upgrade.server, each)) for each in (dsn, fresh))
    assert "".join(sorted(ours - theirs)) == "".join(sorted(theirs - ours))


def test_its_links_can_be_rekeyed_and_then_erased(upgrade, db, dsn):
    rows = f"SELECT target_id, confidence_score, requires_review FROM {TABLE}_published ORDER BY 1"
    before = db.execute(rows).fetchall()
    ids = [
        id for (id,) in db.execute(f"SELECT source_id FROM {TABLE} WHERE link_stamp IS NOT NULL")
    ]
    rekey(db, TABLE, "source_id", [(id, f"new {id}") for id in (*ids, "a:6")], "Renumbered")
    assert db.execute(rows).fetchall() == before
    erase(db, TABLE, "new a:4", "Asked")
    assert "a:4" not in re.findall(r"\ba:\d+", dump(upgrade.server, dsn))
    verify(upgrade, "--dsn", dsn)


def test_its_events_can_be_erased_and_archived(upgrade, dsn, tmp_path):
    for n in (2, 4, 6, 9, 10, 11, 12, 100):
        linkgate("--dsn", dsn, "erase", "--table", TABLE, "--record", f"a:{n}", "-m", "x", "--yes")
        assert f"b:{n}" not in re.findall(r"b:\d+", dump(upgrade.server, dsn))
    for n, record in ((2, "2"), (4, str(UUID(int=4)).replace("-", ""))):
        linkgate("--dsn", dsn, "erase", "--table", WORKS, "--record", record, "-m", "x", "--yes")
        assert str(UUID(int=n)) not in dump(upgrade.server, dsn)
    assert "10 recorded erasures" in verify(upgrade, "--dsn", dsn).output
    with connect(dsn) as db:
        assert submit(db, claim(14, 93, matcher="hasty"))["status"] == "PASSED"
    assert (
        "Freed" in linkgate("--dsn", dsn, "archive", "--before=2999-01-01", "-o", tmp_path).output
    )
    verify(upgrade, "--dsn", dsn)
    verify(upgrade, "--dsn", dsn, "--archive", tmp_path)
